//! Errors, notes and findings.

use ckptscope::problem::Problem;
use ckptscope::{Error, text};
use yew::prelude::*;

use crate::app::Env;

/// A message as a sentence, with anything unprintable spelled out.
pub fn sentence(message: &str) -> String {
    let message = text::printable(message);
    if message.ends_with(['.', '?']) { message.into() } else { format!("{message}.") }
}

pub fn failure(error: &Error) -> Html {
    html! { <div class="notice error" role="alert">{ sentence(&error.message) }</div> }
}

pub fn failure_with_retry(error: &Error, retry: Callback<MouseEvent>) -> Html {
    html! {
        <div class="notice error" role="alert">
            <span>{ sentence(&error.message) }</span>
            <button onclick={retry}>{ "Try again" }</button>
        </div>
    }
}

pub fn notes<'a>(notes: impl IntoIterator<Item = &'a String>) -> Html {
    notes.into_iter().map(|note| html! { <div class="notice">{ sentence(note) }</div> }).collect()
}

/// Says that a list is cut short by `count` items, which the subcommand `verb` lists.
pub fn unlisted(count: usize, verb: &str) -> Html {
    html! {
        if count > 0 {
            <p class="muted">{ format!("{} more; ", text::count(count as u64)) }<code>{ "ckptscope " }{ verb }</code>{ " lists them all." }</p>
        }
    }
}

/// Findings, each with a link to what it concerns.
pub fn problems(env: &Env, problems: &[Problem]) -> Html {
    let item = |problem: &Problem| {
        let link = problem.name.as_ref().map(|name| {
            let route = env.route().item(name);
            match (&problem.ids[..], problem.partition) {
                ([], None) => env.link(route, "Open"),
                ([], Some(partition)) => env.link(route.partition(partition), "Show the rows"),
                (ids, _) if problem.ids_are_rows => env.link(route.by_row().lookup(ids), "Show the rows"),
                (ids, _) => env.link(route.lookup(ids), "Show the rows"),
            }
        });
        html! {
            <li class={problem.severity.name()}>
                <span class={classes!("badge", problem.severity.name())}>{ problem.severity.name() }</span>
                <div>
                    <strong>{ sentence(&problem.message) }</strong>
                    if !problem.ids.is_empty() {
                        <p class="mono">{ if problem.ids_are_rows { "rows " } else { "" } }{ &*text::printable(&text::examples(&problem.ids)) }</p>
                    }
                    <p class="muted">{ &*text::printable(&problem.advice) }</p>
                </div>
                { link }
            </li>
        }
    };
    html! { <ul class="problems" aria-label="Findings">{ for problems.iter().map(item) }</ul> }
}
