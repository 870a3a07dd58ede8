//! Figures and charts for each column. They fill in as the scan runs, and each bar leads to its rows.

use ckptscope::engine::queries::stats::Statistics;
use ckptscope::job::stats::{ColumnStats, Figures};
use ckptscope::kernel::{Bin, Moments};
use ckptscope::table::IdKind;
use ckptscope::table::Role;
use ckptscope::text;
use yew::prelude::*;

use super::table::TabProps;
use crate::app::ask::use_query;
use crate::app::widgets::bars::{self, Bar};
use crate::app::widgets::{self};
use crate::app::{Env, use_env};

/// The share of a chart's width that a tail takes.
const TAIL: f64 = 0.05;
/// More dimensions than this share bars, and more partitions than this are cut off.
const MOST: usize = 256;

#[component]
pub(super) fn StatisticsTab(props: &TabProps) -> Html {
    let env = use_env();
    let asked = use_query(Some(Statistics { table: props.table.clone(), columns: Vec::new() }));
    let columns = asked.reply.as_ref().map_or(&[][..], |stats| &stats.columns);
    let chosen = columns
        .iter()
        .find(|stats| env.route().get("column") == Some(&stats.column.name))
        .or(columns.first());
    let line = |stats: &ColumnStats| {
        let name = &stats.column.name;
        let current = chosen.is_some_and(|chosen| chosen.column == stats.column);
        figures(
            env.router.link(env.route().with("column", name), current, widgets::name(name)),
            &stats.figures,
        )
    };
    let skipped = columns.iter().flat_map(|stats| &stats.skipped).take(3);
    html! {
        <>
            { asked.standing.view("Reading every row; the figures so far are below") }
            { for skipped.map(|reason| widgets::failure(&reason.clone().within("The figures leave out some rows"))) }
            if let Some(stats) = chosen {
                { widgets::table("Columns", &[&["Column"][..], &Figures::HEADINGS].concat(), columns.iter().map(line)) }
                if stats.figures.range.is_some() {
                    { charts(&env, stats, !asked.standing.running) }
                } else if !asked.standing.running {
                    <p class="empty">{ "This column has no finite numbers to draw." }</p>
                }
            }
        </>
    }
}

fn figures(name: Html, figures: &Figures) -> Vec<Html> {
    let alarming = |index: usize| index == 6 && figures.nan > 0 || index == 7 && figures.infinite > 0;
    let cell = |(index, cell): (usize, String)| html! { <span class={alarming(index).then_some("state damaged")}>{ cell }</span> };
    std::iter::once(name).chain(figures.cells().into_iter().enumerate().map(cell)).collect()
}

/// The long table of partitions waits until the scan has `ended`, because each report of progress redraws all this.
fn charts(env: &Env, stats: &ColumnStats, ended: bool) -> Html {
    let name = &stats.column.name;
    let wide = stats.dimensions.len() > 1;
    let card = |title: String, content: Html| html! { <section><h3>{ &*text::printable(&title) }</h3>{ content }</section> };
    let unit = if stats.column.role == Role::Timestamp { "seconds before" } else { "steps before step" };
    let is_table = env.entry.as_ref().is_some_and(|entry| entry.is_table());
    let (route, id_kind) = if is_table {
        (env.route().clone(), IdKind::Stored)
    } else {
        (env.route().by_row(), IdKind::RowNumbers)
    };
    let largest = stats.largest.iter().filter_map(|(norm, id)| {
        let id = id.as_ref()?;
        Some(vec![
            env.link(
                route.lookup(std::slice::from_ref(id)),
                html! { <span class="mono">{ widgets::name(&id_kind.spell(id)) }</span> },
            ),
            html! { text::rounded(*norm, 6) },
        ])
    });
    let partition = |(number, partition): (usize, &Figures)| {
        figures(env.link(env.route().partition(number), html! { number }), partition)
    };
    let dead = stats.dead_dimensions();
    let dead = if dead.is_empty() {
        String::new()
    } else {
        format!(" (none in dimension {})", text::examples(&dead))
    };
    html! {
        <>
            <div class="cards">
                { card(format!("Distribution of {name}"), histogram(env, name, "value", &stats.values, stats.column.role == Role::Frequency)) }
                { stats.ages.as_ref().map(|(now, bins)| card(format!("Age, in {unit} {now}"), histogram(env, "age", "row", bins, false))) }
                if wide {
                    { card(format!("Row norms of {name}"), histogram(env, &format!("norm({name})"), "row", &stats.norms, false)) }
                    { card(format!("Deviation of each dimension{dead}"), dimensions(env, stats, Moments::std)) }
                    { card("Mean of each dimension".into(), dimensions(env, stats, |moments| moments.mean)) }
                }
            </div>
            <div class="beside top">
                if wide && !stats.largest.is_empty() {
                    { card("Largest norms".into(), widgets::table("Largest norms", &["Id", ">Norm"], largest)) }
                }
                if ended && stats.partitions.len() > 1 {
                    { card(
                        format!("{name} in each partition{}", if stats.partitions.len() > MOST { format!(" (the first {MOST}; the command has all)") } else { String::new() }),
                        widgets::table("Partitions", &[&["Partition"][..], &Figures::HEADINGS].concat(), stats.partitions.iter().enumerate().take(MOST).map(partition)),
                    ) }
                }
            </div>
        </>
    }
}

/// Bins on an even axis, where height is density; or, for `octaves`, side by side with heights on a log scale.
fn histogram(env: &Env, measure: &str, noun: &str, bins: &[Bin], octaves: bool) -> Html {
    let core: Vec<&Bin> = bins.iter().filter(|bin| !bin.tail).collect();
    let (Some(first), Some(last)) = (core.first(), core.last()) else {
        return html! { <p class="muted">{ "Nothing to draw." }</p> };
    };
    // A bin of whole numbers is one wider than its bounds.
    let step = f64::from(u8::from(core.iter().all(|bin| bin.low.fract() == 0.0 && bin.high.fract() == 0.0)));
    let margin = |bin: Option<&Bin>| if bin.is_some_and(|bin| bin.tail) { TAIL } else { 0.0 };
    let left = margin(bins.first());
    let right = margin(bins.last());
    let width = last.high + step - first.low;
    let place = |value: f64| left + (value - first.low) / width * (1.0 - left - right);
    let size = |bin: &Bin| {
        if octaves {
            (bin.count as f64).ln_1p()
        } else {
            bin.count as f64 / (bin.high + step - bin.low).max(width / 100.0)
        }
    };
    let tallest = core.iter().map(|bin| size(bin)).fold(0.0, f64::max);
    let bar = |(index, bin): (usize, &Bin)| {
        let title = format!(
            "{} to {}: {}",
            text::rounded(bin.low, 4),
            text::rounded(bin.high, 4),
            text::counted(bin.count, noun)
        );
        let filter = format!("{:?} <= {measure} <= {:?}", bin.low, bin.high).replace(".0 ", " ");
        let even = Bar {
            onclick: Some(env.router.to(env.route().tab("query").with("where", filter))),
            ..Bar::nth(index, bins.len(), size(bin) / tallest, title)
        };
        match bin.tail {
            _ if octaves => even,
            true => Bar {
                span: if index == 0 { (0.0, TAIL * 0.6) } else { (1.0 - TAIL * 0.6, 1.0) },
                height: 0.08,
                class: "warning",
                ..even
            },
            false => Bar { span: (place(bin.low), place(bin.high + step)), ..even },
        }
    };
    let far: u64 = bins.iter().filter(|bin| bin.tail).map(|bin| bin.count).sum();
    let middle = if octaves {
        "both axes are logarithmic".into()
    } else if far > 0 {
        format!("{} far beyond, drawn apart", text::counted(far, noun))
    } else {
        "choose a bar to list its rows".into()
    };
    bars::chart(
        &format!("Histogram of {measure}"),
        "",
        bins.iter().enumerate().map(bar).collect(),
        None,
        &[text::rounded(first.low, 3), middle, text::rounded(last.high, 3)],
    )
}

/// One figure for each dimension. Where dimensions share a bar, it is the one with the least spread.
fn dimensions(env: &Env, stats: &ColumnStats, figure: fn(&Moments) -> f64) -> Html {
    let all = &stats.dimensions;
    let per_bar = stats.dimensions.len().div_ceil(MOST);
    let quietest = |first: usize| {
        (first..all.len().min(first + per_bar)).min_by(|a, b| all[*a].std().total_cmp(&all[*b].std()))
    };
    let shown: Vec<usize> = (0..all.len()).step_by(per_bar).filter_map(quietest).collect();
    let largest =
        shown.iter().map(|dimension| figure(&all[*dimension]).abs()).fold(f64::MIN_POSITIVE, f64::max);
    let signed = shown.iter().any(|dimension| figure(&all[*dimension]) < 0.0);
    let bar = |(index, dimension): (usize, &usize)| {
        let moments = &all[*dimension];
        let by = format!("{}[{dimension}]", stats.column.name);
        let title = format!(
            "Dimension {dimension}: mean {}, deviation {}",
            text::rounded(moments.mean, 4),
            text::rounded(moments.std(), 4)
        );
        let class = if moments.std() == 0.0 {
            "gap warning"
        } else if figure(moments) < 0.0 {
            "negative"
        } else if signed {
            "positive"
        } else {
            ""
        };
        Bar {
            class,
            onclick: Some(env.router.to(env.route().tab("query").with("by", by))),
            ..Bar::nth(index, shown.len(), figure(moments).abs() / largest, title)
        }
    };
    let shared = if per_bar > 1 { format!("; each bar is the quietest of {per_bar}") } else { String::new() };
    let axis = [
        "dimension 0".into(),
        format!("up to {}{}{shared}", if signed { "±" } else { "" }, text::rounded(largest, 3)),
        (all.len() - 1).to_string(),
    ];
    bars::chart(
        "Dimensions",
        if signed { "signed" } else { "" },
        shown.iter().enumerate().map(bar).collect(),
        None,
        &axis,
    )
}
