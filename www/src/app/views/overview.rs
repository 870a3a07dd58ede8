//! A checkpoint at a glance: its size, and what is already known to be wrong.

use ckptscope::engine::views::sizes::SpaceUsed;
use ckptscope::text;
use yew::prelude::*;

use super::sizes;
use crate::app::ask::use_query;
use crate::app::client::{self, Place};
use crate::app::{use_env, widgets};

#[component]
pub(super) fn OverviewView() -> Html {
    let env = use_env();
    let overview = &env.overview;
    let space = use_query(Some(SpaceUsed(env.at.clone())));
    let count = |count: usize| Some(text::count(count as u64));
    let facts = [
        ("Step", overview.step.map(text::count)),
        ("Total size", Some(text::bytes(overview.bytes))),
        (
            "Parameters",
            Some(format!(
                "{}{}",
                if overview.parameters.is_exact { "" } else { "about " },
                text::count(overview.parameters.count)
            )),
        ),
        ("Shards", count(overview.shards)),
        ("Tables", count(overview.table_count)),
        ("Tensors", count(overview.tensor_count)),
    ];
    let wanted = if client::place() == Place::Dropped { &overview.missing_files[..] } else { &[] };
    let metadata = overview.metadata.iter().map(|(name, value)| vec![name.clone(), value.clone()]);
    let check = env.route().tab("check").with("run", "all");
    html! {
        <div class="page">
            <div class="heading">
                <h1>{ widgets::path(&env.at.label) }</h1>
                if env.report().is_none_or(|report| report.checksums_only) {
                    <button class="primary" onclick={env.router.to(check)}>{ "Check this checkpoint" }</button>
                }
            </div>
            { widgets::facts(facts.into_iter().filter_map(|(name, value)| Some((name, value?)))) }
            if let Some(report) = env.report() { { super::check::verdict(report, env.link(env.route().tab("check"), "Show the findings")) } }
            { widgets::notes(&overview.notes) }
            if !wanted.is_empty() {
                <div class="notice warning">{ widgets::sentence(&format!("To read all values, drop {} on this page", text::examples(wanted))) }</div>
            }
            if !overview.findings.is_empty() {
                <h2>{ "Found on opening" }</h2>
                { widgets::findings(&env, &overview.findings) }
                { widgets::unlisted(overview.unlisted_findings, "check") }
            }
            { space.standing.view("Adding up the sizes") }
            { widgets::maybe(space.reply.map(|space| sizes::sections(&env, &space))) }
            if !overview.metadata.is_empty() {
                <h2>{ "Other saved values" }</h2>
                { widgets::text_table("Other saved values", &["Name", "Value"], metadata) }
                { widgets::unlisted(overview.unlisted_metadata, "ls") }
            }
        </div>
    }
}
