//! Whether the checkpoint is sound.

use ckptscope::problem::Severity;
use ckptscope::text;
use yew::prelude::*;

use crate::app::ask::use_query;
use crate::app::{use_env, widgets};
use crate::queries::health::Check;

/// More findings than this would stall the page.
const MOST_SHOWN: usize = 200;

#[component]
pub(super) fn CheckView() -> Html {
    let env = use_env();
    let depth = env.route().get("run");
    let check =
        use_query(depth.map(|depth| Check { at: env.at.clone(), checksums_only: depth == "checksums" }));
    let problems = check.reply.as_ref().map_or(&env.overview.problems, |report| &report.problems);
    let verdict = check.reply.as_ref().filter(|_| !check.standing.running).map(|report| {
        let worst = report.problems.first().map(|problem| problem.severity).filter(|worst| *worst != Severity::Info);
        let rest = if depth == Some("checksums") { " Ids and values were not examined." } else { "" };
        html! { <div class={classes!("notice", worst.map_or("verified", Severity::name))} role="status"><strong>{ report.verdict() }{ rest }</strong></div> }
    });
    let button = |depth: &str| env.router.to(env.route().with("run", depth));
    html! {
        <div class="page">
            <h1>{ "Check" }</h1>
            <p class="muted about">
                { format!("Reads all {} once: checksums, duplicate and misplaced ids, slots, NaN and absurd values.", text::bytes(env.overview.bytes)) }
            </p>
            if depth != Some("all") {
                <div class="toolbar">
                    <button class="primary" onclick={button("all")}>{ "Check everything" }</button>
                    if depth.is_none() { <button onclick={button("checksums")}>{ "Checksums only" }</button> }
                </div>
            }
            { check.standing.view("Checking") }
            { verdict }
            if depth.is_none() {
                <h2>{ "What the index and the file sizes show" }</h2>
                if problems.is_empty() { <p class="muted">{ "Nothing wrong so far." }</p> }
            }
            if !problems.is_empty() {
                { widgets::problems(&env.router, &problems[..problems.len().min(MOST_SHOWN)]) }
            }
            if problems.len() > MOST_SHOWN {
                <p class="muted">{ format!("{} more; `ckptscope check` lists them.", text::count((problems.len() - MOST_SHOWN) as u64)) }</p>
            }
        </div>
    }
}
