//! What takes a checkpoint's space: by purpose, by table, and as a map.

use std::cmp::Reverse;

use ckptscope::engine::views::entries::Entry;
use ckptscope::engine::views::sizes::{Space, TableBalance};
use ckptscope::format::short_name;
use ckptscope::format::sizes::{Purpose, Sizes};
use ckptscope::text;
use yew::prelude::*;

use crate::app::Env;
use crate::app::widgets::{self, treemap};

/// The map's width over its height.
const ASPECT: f64 = 5.0;
/// An entry under this share of the total is too thin to draw.
const THINNEST: u64 = 500;

/// The class that gives a purpose its colour.
pub(super) fn class(purpose: Purpose) -> &'static str {
    match purpose {
        Purpose::Weights => "for-weights",
        Purpose::Optimizer => "for-optimizer",
        Purpose::Ids => "for-ids",
        Purpose::Other => "for-other",
    }
}

/// A purpose in a legend.
pub(super) fn key(purpose: Purpose) -> Html {
    html! { <><span class={classes!("dot", class(purpose))} />{ purpose.label() }</> }
}

pub(super) fn sections(env: &Env, Space { sizes, bookkeeping, largest, tables }: &Space) -> Html {
    let unlisted = env.overview.table_count.saturating_sub(tables.len());
    html! {
        <>
            if sizes.total() > 0 {
                <h2>{ "What takes the space" }</h2>
                { split(*sizes, *bookkeeping) }
                { widgets::maybe(map(env, largest, sizes.total())) }
            }
            if !tables.is_empty() {
                <h2>{ if unlisted > 0 { "The largest tables" } else { "Tables" } }</h2>
                { spreads(env, tables) }
                { widgets::unlisted(unlisted, "ls") }
            }
        </>
    }
}

fn split(sizes: Sizes, bookkeeping: u64) -> Html {
    let bar = |(purpose, bytes)| html! { <div class={class(purpose)} style={format!("flex:{bytes}")} /> };
    let share = |(purpose, bytes)| {
        html! { <li>{ key(purpose) }{ " " }<strong>{ text::bytes(bytes) }</strong>{ " " }<span class="muted">{ text::percent(bytes, sizes.total()) }</span></li> }
    };
    html! {
        <div class="split">
            <div class="parts">{ for sizes.shares().map(bar) }</div>
            <ul aria-label="Size by purpose">{ for sizes.shares().map(share) }</ul>
            if bookkeeping > 0 {
                <p class="muted">
                    { format!("The files hold {} more that only repeats or indexes the tables, such as a slot's copy of the counters. Check verifies that too.", text::bytes(bookkeeping)) }
                </p>
            }
        </div>
    }
}

fn spreads(env: &Env, tables: &[TableBalance]) -> Html {
    let line = |table: &TableBalance| {
        let fullest = table.fullest.map(|(number, ratio)| format!("#{number}, {ratio:.2} × the mean"));
        vec![
            env.link(env.route().item(&table.name), widgets::path(&table.name)),
            table.rows.clone().into(),
            text::bytes(table.bytes).into(),
            text::count(table.partitions as u64).into(),
            widgets::maybe(fullest),
        ]
    };
    widgets::table(
        "Tables",
        &["Table", ">Rows", ">Size", ">Partitions", ">Fullest partition"],
        tables.iter().map(line),
    )
}

/// The largest entries as rectangles, unless that would only be one.
fn map(env: &Env, largest: &[Entry], total: u64) -> Option<Html> {
    let visible = largest.iter().filter(|entry| entry.bytes > total / THINNEST);
    let mut blocks: Vec<_> = visible.map(|entry| (entry.bytes, Some(entry))).collect();
    if blocks.len() < 2 {
        return None;
    }
    let others = (env.overview.table_count + env.overview.tensor_count).saturating_sub(blocks.len());
    let others = text::counted(others as u64, "smaller item");
    let rest = blocks.iter().fold(total, |rest, (bytes, _)| rest.saturating_sub(*bytes));
    blocks.extend((rest > 0).then_some((rest, None)));
    blocks.sort_by_key(|(bytes, _)| Reverse(*bytes));
    let areas: Vec<f64> = blocks.iter().map(|(bytes, _)| *bytes as f64).collect();
    let rectangles = treemap::layout(&areas, [0.0, 0.0, 100.0 * ASPECT, 100.0]);
    let draw = |((bytes, entry), [left, top, width, height]): ((u64, Option<&Entry>), treemap::Rectangle)| {
        let style = format!(
            "left:{:.3}%;top:{top:.3}%;width:{:.3}%;height:{height:.3}%",
            left / ASPECT,
            width / ASPECT
        );
        let (name, label) = entry.map_or((&others, &others), |entry| (&entry.shown_name, &entry.label));
        let size = format!("{} · {}", text::bytes(bytes), text::percent(bytes, total));
        let title = format!("{}: {size}", text::printable(name));
        let caption = html! { <><strong>{ widgets::label(if width > 4.0 * name.len() as f64 { short_name(name) } else { label }) }</strong><span class="size">{ size }</span></> };
        match entry {
            Some(entry) => {
                let class = if entry.is_table() { "table" } else { "tensor" };
                let onclick = env.router.to(env.route().item(&entry.name));
                html! { <button {class} {style} {title} {onclick}>{ caption }</button> }
            }
            None => html! { <div {style} {title}>{ caption }</div> },
        }
    };
    Some(html! {
        <figure aria-label="Map of the largest tables and tensors">
            <div class="treemap" style={format!("aspect-ratio:{ASPECT}")}>{ for blocks.into_iter().zip(rectangles).map(draw) }</div>
            <figcaption class="legend muted"><span class="dot table" />{ "table" }<span class="dot tensor" />{ "tensor" }</figcaption>
        </figure>
    })
}
