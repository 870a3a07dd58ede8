//! Two checkpoints side by side: the choice of the other one, which all of these views share.

mod id;
mod item;
mod survey;

use ckptscope::engine::TableAt;
use ckptscope::engine::{At, Pair};
use ckptscope::job::diff::Tolerance;
use ckptscope::table::KeyedBy;
pub use id::SideBySide;
pub(super) use item::CompareTab;
pub(super) use survey::CompareView;
use yew::prelude::*;

use crate::app::{Env, steps, widgets};

/// The tolerance that was typed, if any.
fn tolerance(env: &Env) -> Option<Result<f64, ()>> {
    env.route()
        .get("tolerance")
        .map(|typed| typed.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0).ok_or(()))
}

/// The open checkpoint and the one that the route says it is compared with: by default, the step before.
fn pair(env: &Env) -> Option<Pair> {
    let others = || env.steps.steps.iter().filter(|step| step.label != env.at.label);
    let named = |label: Option<&str>| others().find(|step| Some(&*step.label) == label);
    let before = env.steps.named(&env.at.label)?.before.as_deref();
    let next_listed = env.steps.steps.iter().skip_while(|step| step.label != env.at.label).nth(1);
    let old = named(env.route().get("since")).or(named(before)).or(next_listed).or(others().next_back())?;
    Some(Pair {
        sides: [At { label: old.label.clone(), version: old.version, ..env.at.clone() }, env.at.clone()],
        columns: env.route().get("column").map(String::from).into_iter().collect(),
        tolerance: tolerance(env).transpose().ok()?.map(|absolute| Tolerance { absolute, relative: 0.0 }),
        old_name: None,
        keyed_by: KeyedBy::Model,
    })
}

/// The same, for one table or matrix.
fn pair_for(env: &Env, table: &TableAt) -> Option<Pair> {
    Some(Pair { keyed_by: table.keyed_by.clone(), ..pair(env)? })
}

/// The controls that every comparison has, with `more` after them.
fn toolbar(env: &Env, more: Html) -> Html {
    if !env.has_several_steps() {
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
            if let Some(gone) = route.get("since").filter(|since| env.steps.named(since).is_none()) {
                <span class="state damaged" role="alert">{ widgets::name(&format!("{gone} is not there any more.")) }</span>
            }
        </div>
    }
}

fn short(figure: Option<f64>) -> String {
    figure.map(widgets::cell::short).unwrap_or_default()
}
