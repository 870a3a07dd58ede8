//! How a table is spread: a strip over its hash space, and where each segment lies.

use ckptscope::engine::views::table::{Buckets, Describe};
use ckptscope::table::{PartitionSummary, Stretch, Summary};
use ckptscope::text;
use yew::prelude::*;

use super::table::TabProps;
use crate::app::ask::use_query;
use crate::app::widgets::bars::{self, Bar};
use crate::app::widgets::grid::{Grid, ROW_HEIGHT, Viewport};
use crate::app::widgets::{self, cell};
use crate::app::{Env, use_env};

/// More partitions than this share bars.
const MOST_BARS: usize = 256;
/// Gaps, and overlaps, that the strip marks.
const MOST_MARKED: usize = 1000;

fn range(begin: Option<u64>, length: Option<u64>) -> String {
    match begin.zip(length) {
        Some((begin, length @ 1..)) => format!("{begin} – {}", begin + length - 1),
        _ => String::new(),
    }
}

#[component]
pub(super) fn PartitionsTab(props: &TabProps) -> Html {
    let env = use_env();
    // Other tabs verify segments, so their states are asked for anew.
    let summary = use_query(Some(Describe(props.table.clone()))).reply.unwrap_or(props.summary.clone());
    let buckets = use_query(Some(Buckets(props.table.clone()))).reply;
    let modulus = summary
        .modulus
        .map(|modulus| format!("{modulus}{}", if summary.modulus_inferred { " (inferred)" } else { "" }));
    let mut facts = vec![("Partitions".to_owned(), text::count(summary.partitions.len() as u64))];
    facts.extend(modulus.map(|modulus| ("Modulus".into(), modulus)));
    facts.extend(summary.settings.iter().cloned());
    html! {
        <>
            <div class="beside">
                { widgets::facts(facts) }
                <p class="muted">{ widgets::sentence(&format!("Routing: {}", summary.routing)) }<br />{ summary.skew() }</p>
            </div>
            if summary.partitions.is_empty() {
                <p class="empty">{ "This table has no ids, so the checkpoint stores no partition of it." }</p>
            } else {
                if summary.partitions.len() > 1 { { strip(&env, &summary) } }
                { buckets.as_deref().and_then(Option::as_ref).map(|counts| bucket_chart(counts)) }
                <Segments table={props.table.clone()} summary={summary.clone()} ids={props.ids.clone()} />
                if summary.partitions.iter().flat_map(|partition| &partition.segments).any(|segment| segment.integrity == "unchecked") {
                    <span class="legend muted">{ "A segment is unchecked until something has read all of it, as Check does." }</span>
                }
            }
        </>
    }
}

fn strip(env: &Env, summary: &Summary) -> Html {
    let all = &summary.partitions;
    let count = summary.partitions.len();
    let rows = |partition: &PartitionSummary| partition.rows.unwrap_or(0);
    let space = all
        .iter()
        .filter_map(|partition| Some(partition.begin? + partition.length?))
        .max()
        .map(|end| end.max(summary.modulus.unwrap_or(0)).max(1));
    let tallest = all.iter().map(rows).max().unwrap_or(0).max(1) as f64;
    let place = |stretch: Stretch, space: u64| {
        (stretch.begin as f64 / space as f64, (stretch.begin + stretch.length) as f64 / space as f64)
    };
    let span = |number: usize| match (all[number].begin.zip(all[number].length), space) {
        (Some((begin, length)), Some(space)) => place(Stretch { begin, length }, space),
        _ => (number as f64 / count as f64, (number + 1) as f64 / count as f64),
    };
    let fullest = summary.fullest().map(|(number, ..)| number);
    let per_bar = count.div_ceil(MOST_BARS);
    let bar = |first: usize| {
        let last = (first + per_bar).min(count) - 1;
        let number = (first..=last).max_by_key(|number| rows(&all[*number])).unwrap_or(first);
        let partition = &all[number];
        let buckets = range(partition.begin, partition.length);
        let among = if per_bar > 1 { format!(", the largest of {first} to {last}") } else { String::new() };
        let damaged = all[first..=last]
            .iter()
            .flat_map(|partition| &partition.segments)
            .any(|segment| segment.damage.is_some());
        let details = [
            Some(text::counted(rows(partition), "row")),
            partition.begin.is_some().then(|| format!("buckets {buckets}")),
            partition.server.clone(),
            damaged.then(|| "damaged".into()),
        ];
        Bar {
            span: (span(first).0, span(last).1),
            height: rows(partition) as f64 / tallest,
            class: if damaged {
                "damaged"
            } else if fullest == Some(number) {
                "fullest"
            } else {
                ""
            },
            title: format!("Partition {number}{among}: {}", text::join(details.into_iter().flatten())),
            caption: (count <= 32).then(|| format!("#{number}\n{}", text::count(rows(partition)))),
            onclick: Some(env.router.to(env.route().partition(number))),
        }
    };
    let mut bars: Vec<Bar> = (0..count).step_by(per_bar).map(bar).collect();
    if let Some(space) = space {
        bars.extend(summary.overlaps.iter().take(MOST_MARKED).map(|stretch| {
            let buckets = range(Some(stretch.begin), Some(stretch.length));
            Bar {
                span: place(*stretch, space),
                class: "overlap",
                caption: (stretch.length > space / 12).then(|| "two partitions".into()),
                ..Bar::nth(0, 1, 0.0, format!("Two partitions: buckets {buckets}"))
            }
        }));
    }
    let mean =
        summary.rows.filter(|rows| *rows > 0 && count > 1).map(|rows| rows as f64 / count as f64 / tallest);
    let axis = match space {
        Some(space) => vec!["bucket 0".into(), (space / 2).to_string(), space.to_string()],
        None => vec!["partition 0".into(), (count - 1).to_string()],
    };
    bars::chart("Rows in each partition", "strip", bars, mean, &axis)
}

fn bucket_chart(counts: &[u64]) -> Html {
    let tallest = counts.iter().copied().max().unwrap_or(0);
    let bar = |(bucket, rows): (usize, &u64)| {
        Bar::nth(
            bucket,
            counts.len(),
            *rows as f64 / tallest.max(1) as f64,
            format!("Bucket {bucket}: {}", text::counted(*rows, "row")),
        )
    };
    let axis = [
        "bucket 0".into(),
        format!("stored rows in each of the {} buckets, up to {}", counts.len(), text::count(tallest)),
        (counts.len() - 1).to_string(),
    ];
    bars::chart("Rows in each bucket", "low", counts.iter().enumerate().map(bar).collect(), None, &axis)
}

#[component]
fn Segments(TabProps { summary, .. }: &TabProps) -> Html {
    let env = use_env();
    let window = use_state_eq(Viewport::default);
    let selected = use_state_eq(|| None);
    let numbered = summary.partitions.iter().enumerate();
    let lines: Vec<(usize, usize)> = numbered
        .flat_map(|(number, partition)| {
            (0..partition.segments.len().max(1)).map(move |segment| (number, segment))
        })
        .collect();
    let any = |has: fn(&PartitionSummary) -> bool| summary.partitions.iter().any(has);
    let digits = |number: Option<u64>| text::count(number.unwrap_or(0)).len();
    let offsets = summary
        .partitions
        .iter()
        .flat_map(|partition| &partition.segments)
        .filter_map(|segment| segment.offset);
    let most_rows = summary.partitions.iter().filter_map(|partition| partition.rows).max();
    // Two long numbers would crowd out the rest.
    let ranged = summary.rows < Some(10_000_000);
    // Each column's heading, the characters that it needs, whether it holds text, and whether it is shown.
    let headings = [
        ("Partition", 7, true, true),
        ("Server", 14, true, any(|partition| partition.server.is_some())),
        ("Hash range", 14, false, any(|partition| partition.begin.is_some())),
        if ranged {
            ("Row range", 2 * digits(summary.rows).max(4) + 2, false, true)
        } else {
            ("First row", digits(summary.rows), false, true)
        },
        ("Rows", digits(most_rows).max(4), false, true),
        ("Share", 6, false, true),
        ("Segment", 12, true, true),
        ("Size", 7, false, true),
        ("Shard", 5, false, true),
        ("Byte offset", digits(offsets.max()).max(9), false, true),
        ("State", 10, true, true),
    ];
    let cells = |role: &'static str, cells: [Html; 11]| -> Html {
        let draw = |(content, (_, length, wordy, shown)): (Html, (&str, usize, bool, bool))| {
            // Where room is short, long text gives way.
            let style = format!("flex:1 {} {}px", u8::from(wordy && length > 10), cell::width(length));
            shown.then(|| html! { <div class={classes!("cell", wordy.then_some("text"))} {role} {style}>{ content }</div> })
        };
        cells.into_iter().zip(headings).filter_map(draw).collect()
    };
    let draw = |(line, (number, index)): (u64, &(usize, usize))| {
        let partition = &summary.partitions[*number];
        let leads = *index == 0 || line == window.rows.start;
        let segment = partition.segments.get(*index);
        let lead =
            |text: Option<String>| widgets::maybe(text.filter(|_| leads).map(|text| widgets::name(&text)));
        let state = segment.map(|segment| {
            let title = segment.damage.as_ref().map(|damage| damage.message.clone());
            html! { <span class={classes!("state", &segment.integrity)} {title}>{ segment.integrity.replace('-', " ") }</span> }
        });
        let column = segment.map(|segment| {
            segment.origin.iter().fold(segment.column.clone(), |name, origin| format!("{name} ({origin})"))
        });
        html! {
            <div class={classes!("line", (*index == 0).then_some("leads"))} role="row" aria-selected={(*selected == Some(line)).to_string()}
                title={segment.and_then(|segment| segment.file.clone())} onclick={env.router.to(env.route().partition(*number))}>
                { cells("gridcell", [
                    lead(Some(partition.label.clone().unwrap_or(number.to_string()))),
                    lead(partition.server.clone()),
                    lead(Some(range(partition.begin, partition.length))),
                    lead(partition.first_row.zip(partition.rows).filter(|(_, rows)| *rows > 0).map(|(first, rows)| if ranged { format!("{} – {}", text::count(first), text::count(first + rows - 1)) } else { text::count(first) })),
                    lead(partition.rows.map(text::count)),
                    lead(partition.rows.zip(summary.rows).map(|(rows, all)| text::percent(rows, all))),
                    widgets::maybe(column.map(|column| widgets::name(&column))),
                    widgets::maybe(segment.map(|segment| text::bytes(segment.bytes))),
                    widgets::maybe(segment.and_then(|segment| segment.shard)),
                    widgets::maybe(segment.and_then(|segment| segment.offset).map(text::count)),
                    widgets::maybe(state),
                ]) }
            </div>
        }
    };
    let body: Html =
        window.rows.clone().zip(lines.iter().skip(window.rows.start as usize)).map(draw).collect();
    let rows = lines.len() as u64;
    let opener = env.clone();
    html! {
        <div class="segments">
            <Grid label="Segments" {rows} head_height={ROW_HEIGHT} selected={*selected} on_window={widgets::setter(&window)}
                on_select={widgets::setter(&selected).reform(Some)} on_open={move |line| opener.router.go(opener.route().partition(lines[line as usize].0))}>
                <div class="line head last" role="row">{ cells("columnheader", headings.map(|(heading, ..)| html! { heading })) }</div>
                { body }
            </Grid>
        </div>
    }
}
