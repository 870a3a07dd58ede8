//! One id across the steps of a run.

use ckptscope::engine::queries::history::History;
use ckptscope::engine::{Ids, RowSet};
use ckptscope::job::history::{Event, Point};
use ckptscope::job::lookup::Status;
use ckptscope::table::IdKind;
use ckptscope::{error, text};
use yew::prelude::*;

use super::table::TabProps;
use crate::app::ask::use_query;
use crate::app::{use_env, widgets};

/// A figure of a point, and what to call it.
type Series = (&'static str, fn(&Point) -> Option<f64>);

const SERIES: [Series; 3] = [
    ("Norm", |point| point.norm),
    ("Movement since the step before", |point| point.movement),
    ("Frequency", |point| point.frequency.map(|count| count as f64)),
];

fn step(point: &Point) -> String {
    point.step.map_or_else(|| point.checkpoint.clone(), text::count)
}

#[component]
pub(super) fn HistoryTab(props: &TabProps) -> Html {
    let env = use_env();
    let typed = env.route().get("id").unwrap_or_default();
    let asked = use_query(
        (!typed.is_empty())
            .then(|| History { table: props.table.clone(), set: RowSet::Ids(Ids::typed(typed)) }),
    );
    let (label, placeholder) = match props.ids.sought {
        IdKind::Stored => ("Follow an id", "any id"),
        IdKind::RowNumbers => ("Follow a row", "its number"),
        IdKind::Values(_) => ("Follow a value", "any value"),
    };
    let line = |point: &Point| {
        let route = env.route().lookup_typed(typed).with("step", &point.checkpoint);
        let short = |figure: Option<f64>| widgets::maybe(figure.map(|figure| text::rounded(figure, 6)));
        vec![
            env.link(route, widgets::name(&step(point))),
            html! { <span class={classes!("badge", widgets::status_class(point.status))}>{ point.status.name() }</span> },
            short(point.norm),
            short(point.movement),
            widgets::maybe(point.frequency.map(|count| count.to_string())),
            widgets::name(&point.remarks()),
        ]
    };
    html! {
        <>
            <div class="toolbar id-field">{ widgets::field(label, typed, placeholder, env.router.setting("id")) }</div>
            { asked.standing.view("Searching each step") }
            if asked.reply.as_ref().is_some_and(|histories| histories.ids.len() > 1) {
                { widgets::failure(&error!(BadRequest, "Expected one id, found {typed:?}")) }
            } else if let Some(points) = asked.reply.as_ref().and_then(|histories| Some(&histories.ids.first()?.steps)) {
                if points.len() == 1 {
                    <div class="notice">{ "This is the only step of its run here. Add the folder with the others." }</div>
                } else {
                    <div class="trends">{ for SERIES.iter().filter_map(|series| chart(points, *series)) }</div>
                }
                { widgets::table("Steps", &["Step", "Status", ">Norm", ">Moved", ">Frequency", "What happened"], points.iter().map(line)) }
            } else if typed.is_empty() {
                <p class="empty">{ "Type an id to see its norm, movement and frequency at every step in the folder." }</p>
            }
        </>
    }
}

/// A line through the finite figures, from zero up, with a mark at each event. `None` if there are none.
fn chart(points: &[Point], (title, figure): Series) -> Option<Html> {
    let finite = |point: &Point| figure(point).filter(|value| value.is_finite());
    let top = points.iter().filter_map(finite).reduce(f64::max)?;
    let (first, last) = (points.first()?, points.last()?);
    let span = (last.step? - first.step?).max(1) as f64;
    let across = |point: &Point| 100.0 * (point.step.unwrap_or(0) - first.step.unwrap_or(0)) as f64 / span;
    let place = |point: &Point| {
        Some((
            format!("{:.2}%", across(point)),
            format!("{:.2}%", 100.0 - 100.0 * finite(point)? / top.max(f64::MIN_POSITIVE)),
        ))
    };
    let link = |pair: &[Point]| {
        let ((x1, y1), (x2, y2)) = (place(&pair[0])?, place(&pair[1])?);
        Some(html! { <line {x1} {y1} {x2} {y2} /> })
    };
    let dot = |point: &Point| {
        let (cx, cy) = place(point)?;
        Some(
            html! { <circle {cx} {cy} r="3.5"><title>{ format!("Step {}: {}", step(point), text::rounded(finite(point)?, 6)) }</title></circle> },
        )
    };
    let mark = |point: &Point| {
        let (class, label) = match point.events.last() {
            Some(Event::Appeared) => ("found", Event::Appeared.label()),
            Some(Event::Evicted) => ("warning", Event::Evicted.label()),
            Some(Event::NonFinite) => ("error", Event::NonFinite.label()),
            Some(Event::AlreadyNonFinite) => ("error", "already non-finite"),
            None => ("info", (point.status == Status::Unknown).then_some("unknown")?),
        };
        let x = format!("{:.2}%", across(point));
        let anchor = if across(point) > 60.0 { "end" } else { "start" };
        Some(
            html! { <g class={classes!("event", class)}><line x1={x.clone()} x2={x.clone()} y1="0" y2="100%" /><text {x} y="-8" text-anchor={anchor}>{ label }</text></g> },
        )
    };
    Some(html! {
        <figure class="trend">
            <figcaption>{ title }</figcaption>
            <div class="ends"><span>{ (top > 0.0).then(|| text::rounded(top, 3)) }</span><span>{ "0" }</span></div>
            <svg role="img" aria-label={format!("{title}, by step")}>
                { for points.iter().filter_map(mark) }
                { for points.windows(2).filter_map(link) }
                { for points.iter().filter_map(dot) }
            </svg>
            <div class="steps muted"><span>{ format!("step {}", step(first)) }</span><span>{ step(last) }</span></div>
        </figure>
    })
}
