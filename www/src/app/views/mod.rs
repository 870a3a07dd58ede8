//! One file for each view, and the lists of pages and tabs that lead to them.

mod check;
mod compare;
mod files;
mod graph;
mod history;
mod lookup;
mod objects;
mod overview;
mod partitions;
mod query;
mod rows;
mod sizes;
mod sparse;
pub mod start;
mod statistics;
mod table;
mod tensor;
mod values;
mod what_if;

use ckptscope::source::split_path;
pub(super) use compare::SideBySide;
use yew::prelude::*;

use super::ask::use_query;
use super::route::Route;
use super::{Env, use_env};
use crate::queries::checkpoint::Identify;

/// The pages about a whole checkpoint: the route's tab, and the title.
pub const PAGES: &[(&str, &str)] = &[
    ("", "Overview"),
    ("check", "Check"),
    ("compare", "Compare"),
    ("objects", "Objects"),
    ("graph", "Graph"),
    ("files", "Files"),
];

/// The view that the route names.
#[component]
pub fn Current() -> Html {
    let env = use_env();
    let name = env.route().get("name");
    let entry = use_query(name.map(|name| Identify(env.at.clone(), name.into())));
    match (name, entry.reply) {
        (Some(_), Some(entry)) if entry.sparse => {
            html! { <sparse::SparseView key={entry.name.clone()} name={entry.name.clone()} /> }
        }
        (Some(_), Some(entry)) => {
            html! { <table::TableView key={entry.name.clone()} entry={(*entry).clone()} /> }
        }
        (Some(_), None) => entry.standing.view("Opening"),
        (None, _) => match env.route().get("tab") {
            Some("check") => html! { <check::CheckView /> },
            Some("compare") => html! { <compare::CompareView /> },
            Some("objects") => html! { <objects::ObjectsView key={env.at.label.clone()} /> },
            Some("graph") => html! { <graph::GraphView /> },
            Some("files") => html! { <files::FilesView /> },
            _ => html! { <overview::OverviewView /> },
        },
    }
}

/// The route to a table or tensor, on the tab that is in view if that is one of an item's.
pub fn item_route(route: &Route, name: &str) -> Route {
    route.item(name).with("tab", route.get("name").and(route.get("tab")).unwrap_or_default())
}

/// A checkpoint's label, without the folders that all of `steps` share.
pub fn step_name<'a>(steps: &[String], label: &'a str) -> &'a str {
    let mut shared = split_path(label.split(" + ").next().unwrap_or(label)).0;
    while !steps.iter().all(|other| other.starts_with(shared))
        || label[shared.len()..] == *"variables" && !shared.is_empty()
    {
        shared = split_path(&shared[..shared.len() - 1]).0;
    }
    &label[shared.len()..]
}

/// Where else one row leads.
pub(super) fn row_links(env: &Env, table: &str, id: &str) -> Html {
    let lookup = env.route().item(table).with("tab", "lookup").with("features", "").with("ids", id);
    let neighbours = env.route().item(table).with("tab", "query").with("near", id);
    html! {
        <>
            if env.route().get("tab") != Some("lookup") {
                { env.router.link(lookup, "", false, html! { "Look up" }) }
            }
            { env.router.link(neighbours, "", false, html! { "Neighbours" }) }
            if env.steps.len() > 1 {
                { env.router.link(env.route().item(table).with("tab", "history").with("id", id), "", false, html! { "History" }) }
            }
        </>
    }
}
