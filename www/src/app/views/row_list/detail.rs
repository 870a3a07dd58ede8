//! One row in full: every value exactly, each column's norm and shape, and how the id got there.

use std::rc::Rc;

use ckptscope::array::{Array, Id, Scalar};
use ckptscope::engine::queries::rows::Line;
use ckptscope::engine::{Ids, TableAt};
use ckptscope::rows::fetch::RowValue;
use ckptscope::table::Column;
use ckptscope::table::IdKind;
use ckptscope::text;
use yew::prelude::*;

use crate::app::views::compare::SideBySide;
use crate::app::widgets::{self, CopyButton, name, sentence};
use crate::app::{Env, use_env};

/// Values that are listed until the user asks for more.
const PAGE: usize = 256;

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub line: Line,
    /// How it got where it is.
    pub route: Vec<String>,
    pub id_kind: IdKind,
    pub label_headings: Vec<String>,
    pub table: TableAt,
    pub columns: Rc<[Column]>,
    pub close: Callback<MouseEvent>,
}

#[component]
pub(super) fn RowDetail(
    Props { line, route, id_kind, label_headings, table, columns, close }: &Props,
) -> Html {
    let env = use_env();
    let listed = use_state(|| PAGE);
    let section = |(column, cell): (&Column, &RowValue)| {
        let body = match cell {
            RowValue::Missing => {
                html! { <p class="muted">{ "missing: this column has nothing for the id" }</p> }
            }
            RowValue::Unreadable(_) => html! { <p class="state damaged">{ "unreadable" }</p> },
            RowValue::Stored(array, integrity) => {
                let value = |(index, value): (usize, Scalar<'_>)| html! { <li><span>{ index }</span>{ name(&value.to_string()) }</li> };
                let wide = array.dtype.size().is_none_or(|size| size > 4).then_some("wide");
                html! {
                    <>
                        if cell.undamaged().is_none() {
                            <p class="state damaged">{ "damaged: any of these values may be wrong" }</p>
                        }
                        { sparkline(array) }
                        <ol class={classes!("values", wide, integrity.name())}>{ for array.iter().enumerate().take(*listed).map(value) }</ol>
                        { widgets::show_more(&listed, array.len()) }
                    </>
                }
            }
        };
        let norm = cell
            .undamaged()
            .filter(|array| array.len() > 1)
            .and_then(Array::norm)
            .map(|norm| format!(" · norm {}", text::rounded(norm, 6)));
        html! {
            <section>
                <h3>{ name(&column.name) }<span class="muted">{ format!(" {}{}", column.dtype, text::shape(&column.shape)) }{ norm }</span></h3>
                { body }
            </section>
        }
    };
    let as_json = {
        let (line, columns) = (line.clone(), columns.clone());
        Callback::from(move |()| {
            line.row().map(|row| row.to_json_line(line.id().as_ref(), &columns)).unwrap_or_default()
        })
    };
    let title = line.id().as_ref().map_or(
        "unreadable id".into(),
        |id| html! { <span class="mono">{ name(&id_kind.spell(id)) }</span> },
    );
    let content = html! {
        <>
            <p>
                if let Some(status) = line.answer().map(|answer| answer.status) {
                    <span class={classes!("badge", widgets::status_class(status))}>{ status.name() }</span>
                }
                if let Some(integrity) = line.row().map(|row| row.integrity()) {
                    <span class={classes!("badge", integrity.name())}>{ integrity.label() }</span>
                }
            </p>
            if let Some(reason) = &line.reason() {
                <p class="reason">{ sentence(reason) }</p>
            }
            <ol class="route">{ for route.iter().map(|step| html! { <li>{ &*text::printable(step) }</li> }) }</ol>
            if !line.labels().is_empty() {
                <dl class="labels">{ for label_headings.iter().zip(line.labels()).map(|(heading, label)| html! { <><dt>{ name(heading) }</dt><dd>{ name(label) }</dd></> }) }</dl>
            }
            if let Some(fallback) = line.fallback() {
                <h3>{ "What the model uses instead" }</h3>
                { for columns.iter().zip(&fallback.cells).map(section) }
            }
            if let Some(row) = line.row() {
                <div class="toolbar">
                    <CopyButton title="Copy as JSON" text={as_json} />
                    { line.id().as_ref().filter(|_| !table.filtered).map(|id| links(&env, table, id_kind, id)) }
                </div>
                if let Some(id) = line.id().filter(|_| env.route().get("tab") == Some("compare")) {
                    <SideBySide table={table.clone()} id={Ids { given: vec![id], ..Ids::default() }} />
                } else {
                    { for columns.iter().zip(&row.cells).map(section) }
                }
            }
        </>
    };
    widgets::panel("Selected row", title, ("Close the row", close.clone()), content)
}

/// Where else a row of `table` leads.
fn links(env: &Env, table: &TableAt, id_kind: &IdKind, id: &Id) -> Html {
    let is_in_view = env.entry.as_ref().is_some_and(|entry| entry.name == table.name);
    let route = if is_in_view { env.route().clone() } else { env.route().item(&table.name) };
    let route = if *id_kind == IdKind::RowNumbers { route.by_row() } else { route };
    html! {
        <>
            if route.get("tab") != Some("lookup") { { env.link(route.lookup(std::slice::from_ref(id)), "Look up") } }
            { env.link(route.tab("query").with("near", id), "Neighbours") }
            { env.link(route.lookup(std::slice::from_ref(id)).tab("map"), "Map") }
            if env.has_several_steps() { { env.link(route.tab("history").with("id", id), "History") } }
        </>
    }
}

/// The values as bars about zero.
fn sparkline(array: &Array) -> Option<Html> {
    let values: Vec<f64> = array
        .iter()
        .map(Scalar::to_f64)
        .collect::<Option<_>>()
        .filter(|values: &Vec<f64>| (2..=4096).contains(&values.len()))?;
    let largest = values
        .iter()
        .filter(|value| value.is_finite())
        .fold(f64::MIN_POSITIVE, |largest, value| value.abs().max(largest));
    let path = |class: &'static str, wanted: fn(f64) -> bool| {
        let bar = |(index, value): (usize, &f64)| match value.is_finite() {
            true => format!("M{index}.1 0v{:.3}h.8V0z", -value / largest),
            false => format!("M{index}.1 -1v2h.8V-1z"),
        };
        html! { <path {class} d={values.iter().enumerate().filter(|(_, value)| wanted(**value)).map(bar).collect::<String>()} /> }
    };
    Some(html! {
        <svg class="sparkline" viewBox={format!("0 -1 {} 2", values.len())} preserveAspectRatio="none" role="img" aria-label="The values as bars">
            { path("above", |value| value.is_finite() && value >= 0.0) }
            { path("below", |value| value.is_finite() && value < 0.0) }
            { path("not-finite", |value| !value.is_finite()) }
        </svg>
    })
}
