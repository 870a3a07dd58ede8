//! A table, or a tensor as a table: its heading, and the tab in view.

use std::rc::Rc;

use super::{keys, map};
use ckptscope::array::DType;
use ckptscope::engine::views::entries::Entry;
use ckptscope::engine::views::table::Describe;
use ckptscope::engine::views::table::{DescribeIds, IdFacts};
use ckptscope::engine::{RowSet, TableAt};
use ckptscope::format::Types;
use ckptscope::format::short_name;
use ckptscope::table::KeyedBy;
use ckptscope::table::{Column, Summary};
use ckptscope::text;
use yew::prelude::*;

use super::export::ExportForm;
use super::{compare, history, lookup, partitions, query, rows, statistics, tensor, what_if};
use crate::app::ask::use_query;
use crate::app::{Env, use_env, widgets};

/// The route's tab, and the title. The first is the default.
const TABLE_TABS: &[(&str, &str)] = &[
    ("partitions", "Partitions"),
    ("rows", "Rows"),
    ("lookup", "Lookup"),
    ("statistics", "Statistics"),
    ("query", "Query"),
    ("map", "Map"),
    ("compare", "Compare"),
    ("history", "History"),
    ("what-if", "What if"),
    ("export", "Export"),
];
const TENSOR_TABS: &[(&str, &str)] = &[
    ("values", "Values"),
    ("heatmap", "Heatmap"),
    ("slices", "Slices"),
    ("rows", "Rows"),
    ("lookup", "Lookup"),
    ("statistics", "Statistics"),
    ("query", "Query"),
    ("map", "Map"),
    ("compare", "Compare"),
    ("history", "History"),
    ("export", "Export"),
];

/// The tabs that show a tensor as such, and not as a table.
const ELEMENT_TABS: [&str; 3] = ["values", "heatmap", "slices"];

/// The tabs that show or take ids.
const ID_TABS: [&str; 7] = ["rows", "lookup", "query", "map", "compare", "history", "export"];

/// What each tab is given.
#[derive(Clone, Properties)]
pub(super) struct TabProps {
    pub table: TableAt,
    pub summary: Rc<Summary>,
    pub ids: Rc<IdFacts>,
}

impl PartialEq for TabProps {
    fn eq(&self, other: &Self) -> bool {
        self.table == other.table && Rc::ptr_eq(&self.summary, &other.summary) && self.ids == other.ids
    }
}

impl TabProps {
    pub fn columns(&self) -> Rc<[Column]> {
        self.summary.columns.as_slice().into()
    }
}

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub entry: Entry,
}

#[component]
pub(super) fn TableView(Props { entry }: &Props) -> Html {
    let env = use_env();
    let keyed_by = if entry.is_table() { KeyedBy::Model } else { env.route().keyed_by() };
    let facts = use_query(Some(DescribeIds(TableAt { keyed_by, ..env.table(&entry.name) })));
    let keyed_by = if entry.is_table() {
        Some(KeyedBy::Model)
    } else {
        facts.reply.as_ref().map(|facts| facts.keyed_by.clone())
    };
    let table = keyed_by.map(|keyed_by| TableAt { keyed_by, ..env.table(&entry.name) });
    let tabs = if entry.is_table() { TABLE_TABS } else { TENSOR_TABS };
    let tab =
        tabs.iter().map(|(tab, _)| *tab).find(|tab| env.route().get("tab") == Some(tab)).unwrap_or(tabs[0].0);
    let described = use_query(table.clone().map(|table| Describe(TableAt { labels: None, ..table })));
    let content = table.zip(described.reply.clone()).zip(facts.reply.clone()).map(|((table, summary), ids)| {
        let props = TabProps { table, summary, ids };
        match tab {
            "partitions" => html! { <partitions::PartitionsTab ..props /> },
            _ if ELEMENT_TABS.contains(&tab) => {
                html! { <tensor::TensorTab name={entry.name.clone()} {tab} /> }
            }
            "lookup" => html! { <lookup::LookupTab ..props /> },
            "statistics" => html! { <statistics::StatisticsTab ..props /> },
            "query" => html! { <query::QueryTab ..props /> },
            "map" => html! { <map::MapTab ..props /> },
            "compare" => html! { <compare::CompareTab ..props /> },
            "history" => html! { <history::HistoryTab ..props /> },
            "export" => html! {
                <ExportForm columns={props.columns()} table={props.table} list={RowSet::All} partitions={props.summary.partitions.len()} />
            },
            "what-if" => html! { <what_if::WhatIfTab ..props /> },
            _ => html! { <rows::RowsTab ..props /> },
        }
    });
    let link = |(key, title): &(&str, &'static str)| {
        env.router.link(env.route().tab(key), *key == tab, (*title).into())
    };
    // These tabs do not go by the list of a matrix's values.
    let lookup_notes = facts
        .reply
        .as_ref()
        .map(|facts| &facts.notes)
        .filter(|_| !entry.is_table() && matches!(tab, "lookup" | "history" | "statistics"));
    let summary = described.reply.as_deref();
    let about =
        summary.map(|summary| match entry.kind {
            Some(kind) => {
                let stored = (entry.shown_name != entry.name)
                    .then(|| format!(" · stored as {}", short_name(&entry.name)));
                format!(
                    "{} · {} · {}{}",
                    kind.label(),
                    entry.detail,
                    text::bytes(entry.bytes),
                    stored.unwrap_or_default()
                )
            }
            None => {
                let columns =
                    text::join(summary.columns.iter().map(|column| {
                        format!("{} {}{}", column.name, column.dtype, text::shape(&column.shape))
                    }));
                format!(
                    "{} · {} {} · {} · {} ids · {columns}",
                    summary.family,
                    summary.rows_text(),
                    if summary.rows == Some(1) { "row" } else { "rows" },
                    text::bytes(summary.bytes),
                    summary.key_dtype
                )
            }
        });
    html! {
        <div class="page">
            <h1>{ widgets::path(&entry.shown_name) }</h1>
            <p class="muted about">{ about.map(|about| text::printable(&about).into_owned()) }</p>
            <nav class="tabs" aria-label="Views">{ for tabs.iter().map(link) }</nav>
            if ID_TABS.contains(&tab) || facts.standing.error.is_some() {
                { keys::bar(&env, entry, facts.reply.as_deref()) }
            }
            { widgets::maybe(described.standing.error.is_none().then(|| facts.standing.view("Opening"))) }
            { described.standing.view("Counting rows") }
            if let Some(summary) = summary.filter(|_| !ELEMENT_TABS.contains(&tab)) {
                { summary.missing.first().map(|reason| widgets::failure(&reason.clone().within("This table is incomplete"))) }
                { widgets::notes(lookup_notes.unwrap_or(&summary.notes).iter().take(4)) }
                if summary.types_guessed { { type_choice(&env, summary) } }
            }
            { content }
        </div>
    }
}

/// Lets the user correct the types of files that do not state them.
fn type_choice(env: &Env, summary: &Summary) -> Html {
    let now = Types {
        table: Some(summary.name.clone()),
        key: Some(summary.key_dtype),
        value: summary.columns.first().map(|column| column.dtype),
    };
    let choice = |label, options: &[DType], chosen: Option<DType>, set: fn(Types, Option<DType>) -> Types| {
        let now = now.clone();
        let options = options.iter().map(|dtype| (dtype.to_string(), dtype.to_string()));
        let on_choose = env.set_types.reform(move |name: String| set(now.clone(), name.parse().ok()));
        html! { <label>{ label }{ widgets::select(label, options, &chosen.map(String::from).unwrap_or_default(), on_choose) }</label> }
    };
    let values = [
        DType::Float32,
        DType::Float16,
        DType::BFloat16,
        DType::Float64,
        DType::Int8,
        DType::Int32,
        DType::Int64,
        DType::Bool,
    ];
    html! {
        <div class="toolbar">
            { choice("Type of the ids", &[DType::Int64, DType::Int32], now.key, |types, key| Types { key, ..types }) }
            { choice("Type of the values", &values, now.value, |types, value| Types { value, ..types }) }
        </div>
    }
}
