//! `ckptscope stats`

use super::session::{OpenArgs, Session};
use super::{Outcome, Output};
use crate::engine::At;
use crate::engine::queries::stats::{AllStatistics, SomeStats, Statistics, TableStats};
use crate::job::stats::{ColumnStats, Figures};
use crate::kernel::Bin;
use crate::table::IdKind;
use crate::{Result, text};

/// Exact statistics of a table's columns, of a tensor, or of all of them
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ckptscope stats runs/ctr\n  ckptscope stats runs/ctr user_id\n  ckptscope stats runs/ctr user_id --columns values --partitions\n  ckptscope stats runs/ctr dnn/kernel --json"
)]
pub(super) struct Args {
    /// A checkpoint's prefix, any of its files, or its folder
    path: String,
    /// The table or tensor. Without it, every table and weight is summarised
    name: Option<String>,
    /// Only these columns
    #[arg(long, value_delimiter = ',', num_args = 1.., requires = "name")]
    columns: Vec<String>,
    /// Print each partition's figures too (JSON always has them)
    #[arg(long, requires = "name")]
    partitions: bool,
    #[command(flatten)]
    open: OpenArgs,
}

pub(super) fn run(args: Args, out: &mut Output) -> Result<Outcome> {
    let (session, at) = Session::open(&args.path, &args.open, out)?;
    let Some(name) = &args.name else { return summarise_all(&session, at, out) };
    let stats = session.ask(Statistics { table: at.table(name), columns: args.columns }, out)?;
    if out.json {
        out.json(&stats);
    } else {
        let line = |name: String, figures: &Figures| [&[name][..], &figures.cells()].concat();
        let headings = |first| [&[first][..], &Figures::HEADINGS].concat();
        out.table(
            &headings("column"),
            stats.columns.iter().map(|stats| line(stats.column.name.clone(), &stats.figures)),
        );
        let id_kind = &stats.id_kind;
        for stats in stats.columns.iter().filter(|stats| stats.figures.range.is_some()) {
            print(stats, id_kind, out);
            if args.partitions {
                let partitions = stats.partitions.iter().enumerate();
                out.table(
                    &headings(">partition"),
                    partitions.map(|(number, figures)| line(number.to_string(), figures)),
                );
            }
        }
    }
    let skipped = stats.columns.iter().flat_map(|stats| &stats.skipped);
    Ok(Outcome::found_if(out.errors("the figures leave out some rows", skipped)))
}

fn summarise_all(session: &Session, at: At, out: &mut Output) -> Result<Outcome> {
    let mut json = None;
    let mut is_at_tensors = false;
    let mut lines = Vec::new();
    let mut skipped = Vec::new();
    let head = serde_json::json!({ "checkpoint": at.label });
    let failures = session.stream(AllStatistics(at), out, |SomeStats { are_tables, stats }, out| {
        skipped
            .extend(stats.iter().flat_map(|stats| &stats.columns).flat_map(|column| column.skipped.clone()));
        if !out.json {
            for TableStats { name, alias, columns, .. } in &stats {
                let name = alias.as_ref().unwrap_or(name);
                lines.extend(columns.iter().map(|stats| {
                    [&[name.clone(), stats.column.name.clone()][..], &stats.figures.cells()].concat()
                }));
            }
            return Ok(());
        }
        let list = json.get_or_insert_with(|| out.start_json_list(&head, "tables"));
        if !are_tables && !std::mem::replace(&mut is_at_tensors, true) {
            list.follow_with(out, "tensors");
        }
        list.push_all(out, &stats, |stats| stats);
        Ok(())
    })?;
    if out.json {
        let mut list = json.unwrap_or_else(|| out.start_json_list(&head, "tables"));
        if !is_at_tensors {
            list.follow_with(out, "tensors");
        }
        list.end(out);
    }
    out.table(&[&["name", "column"][..], &Figures::HEADINGS].concat(), lines);
    Ok(Outcome::found_if(out.errors("the figures leave out some rows", failures.iter().chain(&skipped))))
}

fn print(stats: &ColumnStats, id_kind: &IdKind, out: &mut Output) {
    out.line("");
    out.line(&stats.column.name);
    let wide = stats.dimensions.len() > 1;
    let charts = [
        ("values", Some(&stats.values)),
        ("norms", wide.then_some(&stats.norms)),
        ("ages", stats.ages.as_ref().map(|(_, bins)| bins)),
    ];
    for (name, bins) in charts.into_iter().filter_map(|(name, bins)| Some((name, bins?))) {
        sketch(bins).inspect(|sketch| out.line(format!("  {name:7} {sketch}")));
    }
    if wide {
        let largest = stats.largest.iter().take(3).filter_map(|(norm, id)| {
            Some(format!("{} ({})", id_kind.spell(id.as_ref()?), text::rounded(*norm, 4)))
        });
        out.line(format!("  largest norms: {}", text::join(largest)));
        if !stats.dead_dimensions().is_empty() {
            out.line(format!(
                "  dimensions with one value in every row: {}",
                text::examples(&stats.dead_dimensions())
            ));
        }
    }
}

/// A histogram in one line, on an even axis.
fn sketch(bins: &[Bin]) -> Option<String> {
    const WIDTH: usize = 48;
    let core: Vec<&Bin> = bins.iter().filter(|bin| !bin.tail).collect();
    let (low, high) = (core.first()?.low, core.last()?.high);
    let place = |value: f64| (value - low) / (high - low).max(f64::MIN_POSITIVE) * (WIDTH as f64 - 0.01);
    let mut heights = [0.0; WIDTH];
    for (bin, (from, to)) in core.iter().map(|bin| (bin, (place(bin.low), place(bin.high) + 0.001))) {
        for (left, height) in (0..).map(f64::from).zip(&mut heights) {
            *height += bin.count as f64 * (to.min(left + 1.0) - from.max(left)).max(0.0) / (to - from);
        }
    }
    let tallest = heights.iter().copied().fold(0.0, f64::max);
    let bars: String = heights
        .iter()
        .filter_map(|height| " ▁▂▃▄▅▆▇█".chars().nth((height / tallest * 8.0).ceil() as usize))
        .collect();
    let beyond: u64 = bins.iter().filter(|bin| bin.tail).map(|bin| bin.count).sum();
    let beyond = if beyond > 0 { format!(", and {} far beyond", text::count(beyond)) } else { String::new() };
    Some(format!("{:>9} {bars} {}{beyond}", text::rounded(low, 3), text::rounded(high, 3)))
}
