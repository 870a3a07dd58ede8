//! One row in full: every value exactly, each column's norm and shape, and how the id got there.

use std::rc::Rc;

use ckptscope::array::{Array, Scalar};
use ckptscope::job::fetch::Cell;
use ckptscope::table::Column;
use ckptscope::text;
use yew::prelude::*;

use super::{CopyButton, name, sentence};
use crate::app::{use_env, views};
use crate::queries::TableAt;
use crate::queries::compare::Which;
use crate::queries::rows::Line;

/// Values that are listed until the user asks for more.
const PAGE: usize = 256;

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub line: Line,
    pub table: TableAt,
    pub columns: Rc<[Column]>,
    pub close: Callback<MouseEvent>,
}

#[component]
pub(super) fn RowDetail(Props { line, table, columns, close }: &Props) -> Html {
    let (env, listed) = (use_env(), use_state(|| PAGE));
    let section = |(column, cell): (&Column, &Cell)| {
        let body = match cell {
            Cell::Missing => html! { <p class="muted">{ "missing: this column has nothing for the id" }</p> },
            Cell::Unreadable(_) => html! { <p class="state damaged">{ "unreadable" }</p> },
            Cell::Stored(array, integrity) => {
                let value = |(index, value): (usize, Scalar<'_>)| html! { <li><span>{ index }</span>{ name(&value.to_string()) }</li> };
                let (more, wide) =
                    (listed.clone(), array.dtype.size().is_none_or(|size| size > 4).then_some("wide"));
                html! {
                    <>
                        if cell.sound().is_none() {
                            <p class="state damaged">{ "damaged: any of these values may be wrong" }</p>
                        }
                        { sparkline(array) }
                        <ol class={classes!("values", wide, integrity.name())}>{ for array.iter().enumerate().take(*listed).map(value) }</ol>
                        if array.len() > *listed {
                            <button onclick={move |_| more.set(*more * 4)}>{ format!("Show more of the {} values", text::count(array.len() as u64)) }</button>
                        }
                    </>
                }
            }
        };
        let norm = cell
            .sound()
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
            line.row.as_ref().map(|row| row.to_json_line(line.id.as_ref(), &columns)).unwrap_or_default()
        })
    };
    let id = line.id.as_ref().map(ToString::to_string);
    html! {
        <aside class="row-detail" aria-label="Selected row" tabindex="0">
            <div class="title">
                <h2 class="mono">{ id.as_deref().map_or(html! { "unreadable id" }, name) }</h2>
                <button class="dismiss" aria-label="Close the row" onclick={close}>{ "×" }</button>
            </div>
            <p>
                if let Some(status) = line.status {
                    <span class={classes!("badge", status.name())}>{ status.name() }</span>
                }
                if let Some(integrity) = line.row.as_ref().map(|row| row.integrity()) {
                    <span class={classes!("badge", integrity.name())}>{ integrity.label() }</span>
                }
            </p>
            if let Some(reason) = &line.reason {
                <p class="reason">{ sentence(reason) }</p>
            }
            <ol class="route">{ for line.route.iter().map(|step| html! { <li>{ &*text::printable(step) }</li> }) }</ol>
            if let Some(row) = &line.row {
                <div class="toolbar">
                    <CopyButton title="Copy as JSON" text={as_json} />
                    { id.filter(|_| !table.filtered).map(|id| views::row_links(&env, &table.name, &id)) }
                </div>
                if let Some(id) = line.id.clone().filter(|_| env.route().get("tab") == Some("compare")) {
                    <views::SideBySide name={table.name.clone()} id={Which::Stored(id)} />
                } else {
                    { for columns.iter().zip(&row.cells).map(section) }
                }
            }
        </aside>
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
