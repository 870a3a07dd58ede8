//! Two checkpoints side by side: the choice of the other one, and the page that surveys both.

mod id;
mod item;

use ckptscope::job::diff::{Entry, List, Options, TensorDiff, Tolerance};
use ckptscope::{Error, text};
pub use id::SideBySide;
pub(super) use item::CompareTab;
use yew::prelude::*;

use crate::app::ask::use_query;
use crate::app::{Env, steps, use_env, widgets};
use crate::queries::At;
use crate::queries::compare::{Compared, Counts, Pair, Survey};

/// The tolerance that was typed, if any.
fn tolerance(env: &Env) -> Option<Result<f64, ()>> {
    env.route()
        .get("tolerance")
        .map(|typed| typed.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0).ok_or(()))
}

/// The open checkpoint and the one that the route says it is compared with: by default, the step before.
fn pair(env: &Env) -> Option<Pair> {
    let others = || env.steps.iter().filter(|label| **label != env.at.label);
    let before = env.steps.iter().skip_while(|label| **label != env.at.label).nth(1);
    let old =
        others().find(|label| env.route().get("since") == Some(label)).or(before).or(others().next_back())?;
    let options = Options {
        columns: env.route().get("column").map(String::from).into_iter().collect(),
        tolerance: tolerance(env).transpose().ok()?.map(|absolute| Tolerance { absolute, relative: 0.0 }),
        ..Options::default()
    };
    Some(Pair { sides: [At { label: old.clone(), ..env.at.clone() }, env.at.clone()], options })
}

/// The controls that every comparison has, with `more` after them.
fn toolbar(env: &Env, more: Html) -> Html {
    if env.steps.len() < 2 {
        return html! { <p class="empty">{ "There is only one checkpoint here. Drop another onto the page, or add its files or folder." }</p> };
    }
    let route = env.route();
    let old = pair(env)
        .map(|pair| pair.sides[0].label.clone())
        .or(route.get("since").map(String::from))
        .unwrap_or_default();
    let (new, choices): (Vec<_>, Vec<_>) =
        steps::named(&env.steps).into_iter().partition(|(label, _)| *label == env.at.label);
    html! {
        <div class="toolbar pair">
            <label>{ "From" }{ widgets::select("Old checkpoint", choices, &old, env.router.setting("since")) }</label>
            <span>{ "to " }<strong>{ for new.iter().map(|(_, name)| widgets::name(name)) }</strong></span>
            <button onclick={env.router.to(route.with("step", &old).with("since", &env.at.label))}>{ "Swap" }</button>
            { widgets::field("Tolerance", route.get("tolerance").unwrap_or_default(), "equal bits", env.router.setting("tolerance")) }
            if tolerance(env).is_some_and(|typed| typed.is_err()) {
                <span class="state damaged" role="alert">{ "Expected a number from 0 up, such as 1e-6." }</span>
            }
            { more }
        </div>
    }
}

fn short(figure: Option<f64>) -> String {
    figure.map(widgets::cell::short).unwrap_or_default()
}

/// A table's ids as one bar.
fn shares(counts: &Counts) -> Html {
    let parts = [List::Added, List::Removed, List::Changed].map(|list| (list.name(), counts.of_list(list)));
    let part = |(class, rows): (&'static str, u64)| html! { <span {class} style={format!("flex:{rows}")} title={format!("{} {class}", text::count(rows))} /> };
    html! { <div class="shares" aria-hidden="true">{ for parts.into_iter().chain([("unchanged", counts.unchanged)]).filter(|(_, rows)| *rows > 0).map(part) }</div> }
}

#[component]
pub(super) fn CompareView() -> Html {
    let env = use_env();
    let pair = pair(&env);
    let structure = use_query(pair.clone().map(|pair| Survey(pair, false)));
    let content =
        use_query(pair.clone().filter(|_| structure.reply.is_some()).map(|pair| Survey(pair, true)));
    let line = |entry: &Entry, figures: Vec<Html>, failure: Option<&Error>, remark: Option<&String>| {
        let name = widgets::path(&entry.name);
        let link = if entry.present[1] {
            env.link(env.route().item(&entry.name).with("tab", "compare"), name)
        } else {
            name
        };
        let changes = entry.changes.iter().map(ToString::to_string).chain(remark.cloned());
        let named = html! {
            <>
                { link }
                { for changes.map(|change| html! { <div class="muted">{ widgets::name(&change) }</div> }) }
                { failure.map(|reason| html! { <div class="state damaged">{ widgets::sentence(&reason.0) }</div> }) }
            </>
        };
        [named].into_iter().chain(figures).collect::<Vec<Html>>()
    };
    let table = |(entry, counts): &Compared<Counts>| {
        let known = counts.as_ref().ok().and_then(Option::as_ref);
        let figures = known.map_or(Vec::new(), |counts| {
            let lists = [List::Added, List::Removed, List::Changed].map(|list| counts.of_list(list));
            lists
                .into_iter()
                .chain([counts.unchanged])
                .map(|rows| text::count(rows).into())
                .chain([shares(counts)])
                .collect()
        });
        line(entry, figures, counts.as_ref().err(), known.and_then(|counts| counts.remark.as_ref()))
    };
    let tensor = |(entry, diff): &Compared<TensorDiff>| {
        let figures = |diff: &TensorDiff| {
            [text::percent(diff.changed(), diff.elements), short(diff.largest()), short(diff.relative())]
        };
        let figures = diff.as_ref().ok().and_then(Option::as_ref).map(figures).unwrap_or_default();
        line(entry, figures.map(Html::from).into(), diff.as_ref().err(), None)
    };
    let key = ["added", "removed", "changed", "unchanged"]
        .map(|class| html! { <><span class={classes!("dot", class)} />{ class }</> });
    html! {
        <div class="page compare">
            <h1>{ "Compare" }</h1>
            { toolbar(&env, Html::default()) }
            { structure.standing.view("Reading the indexes") }
            { content.standing.view("Comparing") }
            if let Some(found) = content.reply.or(structure.reply) {
                { for found.doubts.iter().map(|doubt| widgets::failure(&Error(format!("What seems added or removed may not be: {doubt}")))) }
                if !found.tables.is_empty() {
                    <h2>{ "Tables" }<span class="legend muted">{ for key }</span></h2>
                    { widgets::table("Tables", &["Table", ">Added", ">Removed", ">Changed", ">Unchanged", "Share of ids"], found.tables.iter().map(table)) }
                    if found.unlisted[0] > 0 { <p class="muted">{ "Only these tables are compared here. Each of the others has its own Compare tab." }</p> }
                    { widgets::unlisted(found.unlisted[0], "diff") }
                }
                if !found.tensors.is_empty() || found.equal_tensors > 0 { <h2>{ "Tensors" }</h2> }
                if !found.tensors.is_empty() {
                    { widgets::table("Tensors", &["Tensor", ">Elements changed", ">Largest change", ">Relative change"], found.tensors.iter().map(tensor)) }
                    { widgets::unlisted(found.unlisted[1], "diff") }
                }
                if found.equal_tensors > 0 { <p class="muted">{ format!("{} unchanged.", text::counted(found.equal_tensors as u64, "tensor")) }</p> }
                { pair.and_then(|pair| pair.command(&[])).map(widgets::command) }
            }
        </div>
    }
}
