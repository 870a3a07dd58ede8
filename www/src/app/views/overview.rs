//! A checkpoint at a glance: its size, what takes the space, and what is already known to be wrong.

use ckptscope::bundle::short_name;
use ckptscope::source::split_path;
use ckptscope::text;
use yew::prelude::*;

use crate::app::widgets::{self, treemap};
use crate::app::{Env, use_env};

/// The map's width over its height.
const ASPECT: f64 = 2.8;

#[component]
pub(super) fn OverviewView() -> Html {
    let env = use_env();
    let overview = &env.overview;
    let count = |count: usize| Some(text::count(count as u64));
    let facts = [
        ("Step", overview.step.map(text::count)),
        ("Total size", Some(text::bytes(overview.bytes))),
        ("Shards", count(overview.shards)),
        ("Tables", count(overview.tables.len())),
        ("Tensors", count(overview.tensors)),
    ];
    let wanted: Vec<&str> = overview.missing_files.iter().map(|path| split_path(path).1).collect();
    html! {
        <div class="page scrolls">
            <div class="toolbar">
                <h1 class="grow">{ widgets::name(&env.at.label) }</h1>
                <button class="primary" onclick={env.router.to(env.route().tab("check").with("run", "all"))}>{ "Check this checkpoint" }</button>
            </div>
            { widgets::facts(facts.into_iter().filter_map(|(name, value)| Some((name, value?)))) }
            if overview.bytes > 0 { <super::sizes::SizeSplit /> }
            { widgets::notes(&overview.notes) }
            if !wanted.is_empty() {
                <div class="notice warning">{ widgets::sentence(&format!("To read all values, drop {} on this page", text::examples(&wanted))) }</div>
            }
            if !overview.problems.is_empty() {
                <h2>{ "Found on opening" }</h2>
                { widgets::problems(&env.router, &overview.problems) }
                if overview.unlisted_problems > 0 {
                    <p class="muted">{ format!("{} more; the command lists them all.", text::count(overview.unlisted_problems as u64)) }</p>
                }
            }
            if overview.bytes > 0 {
                <h2>{ "What takes the space" }<span class="legend muted"><span class="dot table" />{ "table" }<span class="dot tensor" />{ "tensor" }</span></h2>
                { space(&env) }
            }
        </div>
    }
}

fn space(env: &Env) -> Html {
    let (largest, total) = (&env.overview.largest, env.overview.bytes);
    // Anything thinner than a line joins the rest.
    let mut blocks: Vec<_> = largest
        .iter()
        .filter(|entry| entry.bytes > total / 2000)
        .map(|entry| (entry.bytes, Some(entry)))
        .collect();
    let (drawn, rest) = (blocks.len(), total.saturating_sub(blocks.iter().map(|(bytes, _)| bytes).sum()));
    blocks.extend((rest > 0).then_some((rest, None)));
    blocks.sort_by_key(|(bytes, _)| std::cmp::Reverse(*bytes));
    let rectangles = treemap::layout(
        &blocks.iter().map(|(bytes, _)| *bytes as f64).collect::<Vec<_>>(),
        [0.0, 0.0, 100.0 * ASPECT, 100.0],
    );
    let draw = |((bytes, entry), [left, top, width, height]): (
        (u64, Option<&crate::queries::checkpoint::Entry>),
        treemap::Rectangle,
    )| {
        let style = format!(
            "left:{:.3}%;top:{top:.3}%;width:{:.3}%;height:{height:.3}%",
            left / ASPECT,
            width / ASPECT
        );
        let others =
            text::counted((env.overview.tables.len() + env.overview.tensors - drawn) as u64, "smaller item");
        let (name, size) = (
            entry.map_or(&others, |entry| &entry.name),
            format!("{} · {}", text::bytes(bytes), text::percent(bytes, total)),
        );
        let title = format!("{}: {size}", text::printable(name));
        let caption = (width > 22.0 && height > 11.0).then(|| html! { <><strong>{ widgets::name(short_name(name)) }</strong><span>{ size }</span><span>{ entry.map(|entry| entry.detail.clone()) }</span></> });
        match entry {
            Some(entry) => {
                let class = if entry.kind.is_none() { "table" } else { "tensor" };
                html! { <button {class} {style} {title} onclick={env.router.to(env.route().item(&entry.name))}>{ caption }</button> }
            }
            None => html! { <div {style} {title}>{ caption }</div> },
        }
    };
    html! { <div class="treemap" style={format!("aspect-ratio:{ASPECT}")}>{ for blocks.into_iter().zip(rectangles).map(draw) }</div> }
}
