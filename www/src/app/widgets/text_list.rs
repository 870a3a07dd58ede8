//! A long list of text in columns, whose lines may lead to a table or tensor.

use ckptscope::text;
use yew::prelude::*;

use super::grid::{Grid, ROW_HEIGHT, Window};
use super::{name, setter};
use crate::app::ask::use_query;
use crate::app::use_env;
use crate::queries::listing::{Listed, TextLines};

#[derive(PartialEq, Properties)]
pub struct Props {
    pub label: &'static str,
    pub listed: Listed,
    /// Each column's heading and share of the width. A heading that starts with `>` is over figures.
    pub columns: &'static [(&'static str, u32)],
}

#[component]
pub fn TextList(Props { label, listed, columns }: &Props) -> Html {
    let (env, window, selected) = (use_env(), use_state_eq(Window::default), use_state_eq(|| None));
    let asked = use_query(Some(TextLines(listed.clone(), window.with_margin())));
    let total = asked.latest.as_ref().map_or(0, |page| page.total);
    let page = asked.latest.clone();
    let line = move |number: u64| {
        page.as_ref()?.lines.get(number.checked_sub(page.as_ref()?.first)? as usize).cloned()
    };
    let cells = |cells: &[String], role: &'static str| -> Html {
        let cell = |(cell, (heading, share)): (&String, &(&str, u32))| {
            let class = classes!("cell", (!heading.starts_with('>')).then_some("text"));
            html! { <div {class} {role} style={format!("flex:{share} 0 0")} title={text::printable(cell).into_owned()}>{ name(cell) }</div> }
        };
        cells.iter().zip(*columns).map(cell).collect()
    };
    let open = {
        let (router, line, selected) = (env.router.clone(), line.clone(), selected.clone());
        Callback::from(move |number| match line(number).and_then(|(_, item)| item) {
            Some(item) => router.go(router.route.item(&item)),
            None => selected.set(Some(number)),
        })
    };
    let draw = |number: u64| {
        let (own, item) = line(number).unwrap_or_default();
        html! {
            <div class={classes!("line", item.is_none().then_some("plain"))} role="row" aria-selected={(*selected == Some(number)).to_string()} onclick={open.reform(move |_| number)}>
                { cells(&own, "gridcell") }
            </div>
        }
    };
    let body: Html = window.rows.clone().take_while(|number| *number < total).map(draw).collect();
    let headings: Vec<String> =
        columns.iter().map(|(heading, _)| heading.trim_start_matches('>').into()).collect();
    html! {
        <div class="listing text-list">
            if asked.latest.is_none() { { asked.standing.view("Reading") } }
            <Grid label={*label} rows={total} head_height={ROW_HEIGHT} selected={*selected} on_window={setter(&window)} on_select={setter(&selected).reform(Some)} on_open={&open}>
                <div class="line head last" role="row">{ cells(&headings, "columnheader") }</div>
                { body }
            </Grid>
            if let Some((cells, _)) = selected.and_then(&line) {
                <p class="in-full mono">{ name(&cells.join("  ")) }</p>
            }
            <span class="legend muted">{ asked.latest.as_ref().map(|_| format!("{label}: {}", text::count(total))) }</span>
        </div>
    }
}
