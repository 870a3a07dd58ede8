//! One table or tensor in two checkpoints.

use std::rc::Rc;
use std::sync::Arc;

use ckptscope::engine::TableAt;
use ckptscope::engine::queries::diff::{Compared, ItemDiff, TableChanges};
use ckptscope::engine::views::compare::Survey;
use ckptscope::engine::views::table::Describe;
use ckptscope::engine::{Ids, Pair, Query, RowSet, TensorAt};
use ckptscope::job::diff::{self, ItemPair, TensorDiff};
use ckptscope::table::{IdKind, KeyedBy};
use ckptscope::{error, text};
use yew::prelude::*;

use super::{SideBySide, pair_for, short, toolbar};
use crate::app::ask::use_query;
use crate::app::views::row_list::RowList;
use crate::app::views::table::TabProps;
use crate::app::widgets::bars::{self, Bar};
use crate::app::widgets::heatmap::HeatmapView;
use crate::app::widgets::slicer::slicer;
use crate::app::widgets::{self};
use crate::app::{Env, use_env};

/// The most bars in the histogram of movement.
const BINS: usize = 40;

#[component]
pub(in crate::app::views) fn CompareTab(props: &TabProps) -> Html {
    let env = use_env();
    let name = &props.table.name;
    let route = env.route();
    let pair = pair_for(&env, &props.table);
    let survey = || pair.clone().map(|pair| Survey { pair, name: Some(name.clone()), structure_only: false });
    let asked = use_query(survey());
    let command = asked.standing.error.as_ref().and_then(|_| survey()?.command());
    let columns =
        props.summary.columns.iter().map(|column| (column.name.clone(), format!("only {}", column.name)));
    let columns = [(String::new(), "all columns".to_owned())].into_iter().chain(columns);
    let is_by_row = route.get("by").map_or(props.summary.id_kind != IdKind::RowNumbers, |by| by == "rows");
    let more = html! {
    <>
            if env.entry.as_ref().is_some_and(|entry| entry.is_matrix) {
                { widgets::select("Compare by", [("rows".into(), format!("by {}", props.summary.id_kind.heading())), ("elements".into(), "by element".into())], if is_by_row { "rows" } else { "elements" }, env.router.setting("by")) }
            }
            if is_by_row {
                if props.summary.columns.len() > 1 {
                    { widgets::select("Columns", columns, route.get("column").unwrap_or_default(), env.router.setting("column")) }
                }
                <span class="id-field">{ widgets::field("Show an id", route.get("id").unwrap_or_default(), "any id", env.router.setting("id")) }</span>
            }
            </>
        };
    let typed = route.get("id").filter(|_| pair.is_some());
    html! {
        <>
            { toolbar(&env, more) }
            if let Some(id) = typed {
                <div class="toolbar">
                    <h2 class="mono">{ widgets::name(id) }</h2>
                    { env.link(route.with("id", ""), "Back to all ids") }
                </div>
                <SideBySide table={props.table.clone()} id={Ids::typed(id)} />
            } else {
                { asked.standing.view("Comparing") }
                { command.map(widgets::command) }
                { asked.reply.zip(pair).map(|(found, pair)| differences(&env, &props.table, pair, &found, is_by_row, asked.standing.running)) }
            }
        </>
    }
}

fn differences(
    env: &Env,
    table: &TableAt,
    pair: Pair,
    found: &Compared,
    is_by_row: bool,
    is_running: bool,
) -> Html {
    let name = &*table.name;
    let changes: Vec<String> =
        found.pairs().flat_map(|item| &item.changes).map(ToString::to_string).collect();
    let doubt = |doubt| widgets::failure(&error!(Damaged, "What seems added or removed may not be: {doubt}"));
    html! {
        <>
            { for found.doubts.iter().map(doubt) }
            if !changes.is_empty() { <div class="notice">{ widgets::name(&changes.join("; ")) }</div> }
            if let Some(failure) = found.failures().next() {
                { widgets::failure(failure) }
                { Survey { pair, name: Some(name.into()), structure_only: false }.command().map(widgets::command) }
            } else if let Some((item, counts)) = found.tables.first().and_then(|item| Some((item, item.known()?))).filter(|_| is_by_row || found.tensors.is_empty()) {
                <Rows table={table.clone()} old_name={item.pair.name_on(0).to_owned()} pair={Arc::new(pair)} counts={counts.clone()} />
            } else if let Some(diff) = found.tensors.first().and_then(ItemDiff::known) {
                { tensor(env, name, &pair, diff, found.drawable.as_deref()) }
            } else if found.pairs().all(ItemPair::is_common) && !is_running {
                <p class="empty">{ "The two shapes have no elements in common." }</p>
            }
        </>
    }
}

fn tensor(env: &Env, name: &str, pair: &Pair, diff: &TensorDiff, drawable: Option<&[u64]>) -> Html {
    let changed = format!(
        "{} of {} ({})",
        text::count(diff.changed()),
        text::count(diff.elements),
        text::percent(diff.changed(), diff.elements)
    );
    let facts = [
        ("elements changed", changed),
        ("largest change", short(diff.largest())),
        ("relative change, ‖new − old‖ / ‖old‖", short(diff.relative())),
    ];
    let heatmap = drawable.map(|shape| {
        let (plane, controls) = slicer(&env.router, shape);
        let tensor = TensorAt { at: env.at.clone(), name: name.into() };
        html! {
            <>
                { controls }
                if plane.count() > 0 { <HeatmapView {tensor} minus={pair.sides[0].clone()} {plane}><span class="muted">{ "New minus old." }</span></HeatmapView> }
            </>
        }
    });
    html! { <>{ widgets::facts(facts.into_iter().filter(|(_, value)| !value.is_empty())) }{ heatmap }</> }
}

#[derive(PartialEq, Properties)]
struct RowsProps {
    table: TableAt,
    old_name: String,
    pair: Arc<Pair>,
    counts: TableChanges,
}

#[component]
fn Rows(RowsProps { table, old_name, pair, counts }: &RowsProps) -> Html {
    let env = use_env();
    let named = diff::DiffList::ALL.into_iter().find(|list| env.route().get("list") == Some(list.name()));
    let list = named
        .or(diff::DiffList::ALL.into_iter().find(|list| counts.count(*list) > 0))
        .unwrap_or(diff::DiffList::Changed);
    let side = pair.sides[list.side()].table([old_name, &table.name][list.side()]);
    let keyed_by = if env.entry.as_ref().is_some_and(|entry| entry.is_table()) {
        KeyedBy::Model
    } else {
        KeyedBy::RowNumbers
    };
    let rows = counts.count(list);
    let described = use_query(Some(Describe(TableAt { keyed_by, ..side })));
    let choice = |offered: diff::DiffList| {
        let title = if offered == diff::DiffList::Movers { "largest movers" } else { offered.name() };
        let content = html! { <><span>{ title }</span>{ " " }<strong>{ text::count(counts.count(offered)) }</strong></> };
        env.router.link(env.route().with("list", offered.name()), offered == list, content)
    };
    let column = |column: &diff::ColumnDiff| {
        vec![
            widgets::name(&column.name),
            text::count(column.changed).into(),
            short(Some(column.largest)).into(),
        ]
    };
    html! {
        <>
            { widgets::notes(&counts.remark) }
            if counts.count(diff::DiffList::Changed) > 0 {
                <div class="changes">
                    { widgets::table("Changes by column", &["Column", ">Rows changed", ">Largest change"], counts.columns.iter().map(column)) }
                    { movement(counts) }
                </div>
            }
            <nav class="lists" aria-label="Lists of ids">
                { for diff::DiffList::ALL.map(choice) }
                <span><span>{ "unchanged" }</span>{ " " }<strong>{ text::count(counts.unchanged) }</strong></span>
            </nav>
            if rows == 0 {
                <p class="empty">{ if !counts.differs() { "No id was added, removed or changed." } else { "This list is empty." } }</p>
            } else if let Some(summary) = described.reply {
                <RowList table={table.clone()} columns={Rc::from(summary.columns.as_slice())} list={RowSet::Compared(pair.clone(), list)} {rows}  score={list.score().map(AttrValue::from)} />
            }
        </>
    }
}

/// The histogram of how far rows moved.
fn movement(counts: &TableChanges) -> Html {
    let bins = counts.movement.labelled(BINS);
    let measured = counts.columns.iter().filter(|column| column.measured).map(|column| &column.name);
    let most = bins.iter().map(|(_, rows)| *rows).max().unwrap_or(1);
    let roomy = bins.len() <= 12;
    let bar = |(index, (label, rows)): (usize, &(String, u64))| Bar {
        class: match &**label {
            "not finite" => "error",
            "none" => "info",
            _ => "",
        },
        caption: (roomy && *rows > 0).then(|| text::count(*rows)),
        ..Bar::nth(
            index,
            bins.len(),
            *rows as f64 / most as f64,
            format!("{label}: {}", text::counted(*rows, "row")),
        )
    };
    let marks = bins.iter().enumerate().filter(|(index, _)| roomy || *index == 0 || *index == bins.len() - 1);
    let marks: Vec<String> = marks.map(|(_, (label, _))| label.clone()).collect();
    html! {
        <div class={classes!("movement", roomy.then_some("roomy"))}>
            <h3 class="muted">{ widgets::name(&format!("Changed rows, by the distance that {} moved", text::join(measured))) }</h3>
            { bars::chart("How far rows moved", "", bins.iter().enumerate().map(bar).collect(), None, &marks) }
        </div>
    }
}
