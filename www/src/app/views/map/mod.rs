//! A table's rows on their first two principal components.

mod canvas;
mod palette;

use ckptscope::engine::queries::map::{Map, MapMarks};
use ckptscope::engine::views::lines::Count;
use ckptscope::engine::{Ids, RowSet};
use ckptscope::job::map::{Colour, Window};
use ckptscope::job::select::Criteria;
use ckptscope::table::{IdKind, Role};
use ckptscope::text;
use yew::prelude::*;

use self::canvas::MapCanvas;
use super::row_list::RowList;
use super::table::TabProps;
use crate::app::ask::use_query;
use crate::app::env::use_env;
use crate::app::widgets;

/// How much one step zooms.
const FACTOR: f64 = 3.0;
const NEIGHBOURS: u64 = 10;
/// How a label's heading starts among the route's colours.
const LABEL: &str = "label:";

fn parse(text: &str) -> Option<Window> {
    let numbers: Vec<f64> = text.split('_').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    let [left, right, bottom, top] = numbers[..] else { return None };
    (left < right && bottom < top).then_some([[left, right], [bottom, top]])
}

/// With no more digits than a pointer can mean.
fn spell(window: Window) -> String {
    let ends = window.map(|[low, high]| {
        let digits = 4.0 + (low.abs().max(high.abs()) / (high - low)).log10().clamp(0.0, 12.0);
        [low, high].map(|end| text::rounded(end, digits as usize))
    });
    ends.as_flattened().join("_")
}

/// `window` around `centre`, with sides that are `factor` times as long.
fn scaled(window: Window, centre: [f64; 2], factor: f64) -> Window {
    [0, 1].map(|axis| {
        [-0.5, 0.5].map(|side| centre[axis] + side * factor * (window[axis][1] - window[axis][0]))
    })
}

fn centre(window: Window) -> [f64; 2] {
    window.map(|[low, high]| low.midpoint(high))
}

/// The ways to colour a table: each one's name in the route, and its title.
fn colours(props: &TabProps) -> Vec<(String, String)> {
    let has = |roles: &[Role]| props.summary.columns.iter().any(|column| roles.contains(&column.role));
    let headings = props
        .ids
        .labels
        .iter()
        .flat_map(|(headings, _)| headings)
        .filter(|_| props.summary.id_kind == props.ids.sought);
    let measures = [
        ("frequency", has(&[Role::Frequency])),
        ("age", has(&[Role::Version, Role::Timestamp])),
        ("norm", true),
        ("partition", props.summary.partitions.len() > 1),
    ];
    let mut colours = vec![(String::new(), "nothing".into())];
    colours.extend(headings.map(|heading| (format!("{LABEL}{heading}"), heading.clone())));
    colours.extend(
        measures.into_iter().filter(|(_, is_there)| *is_there).map(|(name, _)| (name.into(), name.into())),
    );
    colours
}

#[component]
pub(super) fn MapTab(props: &TabProps) -> Html {
    let env = use_env();
    let (route, router) = (env.route(), &env.router);
    let colours = colours(props);
    let chosen = route
        .get("colour")
        .filter(|chosen| colours.iter().any(|(name, _)| name == chosen))
        .unwrap_or_default();
    let colour = match chosen {
        "" => Colour::None,
        "partition" => Colour::Partition,
        name => name
            .strip_prefix(LABEL)
            .map_or(Colour::Measure(name.into()), |heading| Colour::Label(heading.into())),
    };
    let asked = use_query(Some(Map {
        table: props.table.clone(),
        window: route.get("view").and_then(parse),
        colour,
    }));
    let ids = route.get("ids").filter(|ids| !ids.trim().is_empty() && asked.latest.is_some());
    let ids = ids.map(|ids| Ids {
        pasted: Some(ids.into()),
        features: route.get("features").is_some(),
        ..Ids::default()
    });
    let marks =
        use_query(ids.map(|ids| MapMarks { table: props.table.clone(), ids, neighbours: NEIGHBOURS }));
    let region = route.get("region").and_then(parse);
    let list = region.map(|[[left, right], [bottom, top]]| {
        let filter = format!("{left} <= pc1 <= {right} and {bottom} <= pc2 <= {top}");
        RowSet::Matching(Criteria { filter, ..Criteria::default() })
    });
    let counted = use_query(list.clone().map(|list| Count(props.table.clone(), list)));
    let Some(mapped) = asked.latest.clone().filter(|_| asked.standing.error.is_none()) else {
        return asked.standing.view("Finding the components");
    };

    let window = mapped.drawing.window;
    let on_view = router.setting("view").reform(spell);
    let on_region = router.setting("region").reform(spell);
    let on_point = {
        let router = router.clone();
        let route = if mapped.id_kind == IdKind::RowNumbers { route.by_row() } else { route.clone() };
        Callback::from(move |id| {
            router.go(route.with("ids", route.lookup(&[id]).get("ids").unwrap_or_default()))
        })
    };
    let button = |title: &'static str, on: &Callback<Window>, target: Window| html! { <button onclick={on.reform(move |_| target)}>{ title }</button> };
    let marked = marks.reply.as_ref().and_then(|marks| marks.ids.first()).map(|point| point.place);
    let closer = region.filter(|region| spell(*region) != spell(window)).unwrap_or(scaled(
        window,
        marked.unwrap_or(centre(window)),
        1.0 / FACTOR,
    ));
    let remarks = marks.reply.iter().flat_map(|marks| marks.remarks.iter().take(3).cloned());
    let remarks: Vec<String> = remarks
        .chain(marks.standing.error.iter().map(|reason| format!("Nothing is marked: {reason}.")))
        .collect();
    html! {
        <>
            <div class="toolbar">
                <span class="buttons">
                    { button("Zoom in", &on_view, closer) }
                    { button("Zoom out", &on_view, scaled(window, centre(window), FACTOR)) }
                    { button("Whole", &on_view, mapped.drawing.extent) }
                </span>
                <label>{ "Colour by" }{ widgets::select("Colour by", colours, chosen, router.setting("colour")) }</label>
                if region.is_some() {
                    <button onclick={router.to(route.with("region", ""))}>{ "Clear the selection" }</button>
                } else {
                    { button("List the rows in view", &on_region, window) }
                }
                <span class="grow">{ asked.standing.view("Drawing") }</span>
            </div>
            <p role="status">{ mapped.caption() }{ " " }<span class="muted">{ widgets::name(&remarks.join(" ")) }</span></p>
            <MapCanvas {mapped} marks={marks.reply} {region} {on_view} {on_region} {on_point} />
            { counted.standing.view("Selecting") }
            if let Some((list, counted)) = list.zip(counted.reply) {
                <p role="status">{ format!("{} selected.", text::counted(counted.rows, "row")) }</p>
                if counted.rows > 0 {
                    <RowList table={props.table.clone()} columns={props.columns()} {list} rows={counted.rows} />
                }
            }
        </>
    }
}
