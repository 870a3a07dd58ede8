//! Findings about values: NaN and infinity, absurd sizes, rows of zeros.

use std::sync::Arc;

use super::with_rows;
use crate::job::Context;
use crate::job::query::{self, Condition, Measure};
use crate::job::stats::{self, Examples, Scanned};
use crate::kernel::Histogram;
use crate::problem::Problem;
use crate::table::{ColumnAt, Role, Table};
use crate::text;

/// A minority of values is absurd if it is at least this large…
const LEAST_ABSURD: f64 = 1e6;
/// …and this many times all the others, with nothing between.
const GAP: f64 = 1e5;
/// No training leaves this in a table, however many rows have it.
const ALWAYS_ABSURD: f64 = 1e20;

/// The size from which a column's values are absurd, if any are.
fn absurd_from(values: &Histogram, is_table: bool) -> Option<f64> {
    let sizes = values.by_size();
    let (total, mut below) = (sizes.iter().map(|(_, count)| count).sum::<u64>(), 0);
    for (index, (size, count)) in sizes.iter().enumerate() {
        let (minority, after_gap) = (below * 2 >= total, index > 0 && *size >= sizes[index - 1].0 * GAP);
        if *size >= LEAST_ABSURD && minority && after_gap || *size >= ALWAYS_ABSURD && is_table {
            return Some(*size);
        }
        below += count;
    }
    None
}

pub(super) async fn examine(context: &Context, table: &Arc<Table>, is_table: bool) -> Vec<Problem> {
    // SSD records have no checksum, so reading them is the only test that they are there.
    let floats = table.columns().filter(|(_, column)| column.dtype.is_float() || column.dtype.is_complex());
    let columns: Vec<(ColumnAt, Option<i64>)> = floats.map(|(at, _)| (at, None)).collect();
    let mut problems = Vec::new();
    for scanned in stats::scan(context, table, &columns, &|_| {}).await {
        let Scanned { at, total, skipped, .. } = &scanned;
        let (column, store) = (table.column(*at), &table.stores[at.store]);
        let place = if is_table { format!("{} of {}", column.name, table.name) } else { table.name.clone() };
        let mut found = Vec::new();
        if total.not_finite_rows.count > 0 {
            let rows = text::counted(total.not_finite_rows.count, "row");
            let message = format!(
                "{place} has {} NaN and {} infinite values, in {rows}",
                text::count(total.nan),
                text::count(total.infinite)
            );
            let advice = "They restore without an error and spread to whatever uses them. Go back to a step without them, or reset these rows.";
            found.push((Problem::error("non-finite", message, advice), total.not_finite_rows.clone()));
        }
        if let Some(least) = absurd_from(&total.values, is_table) {
            let (rows, peak) = (
                absurd_rows(context, table, &scanned, least).await,
                total.range.0.abs().max(total.range.1.abs()),
            );
            let message = format!(
                "{place} has values as large as {}, absurdly far from its others, in {}",
                text::rounded(peak, 3),
                text::counted(rows.count, "row")
            );
            let advice = "They restore without an error. In optimizer state they freeze or blow up those rows' training. Reset these rows.";
            found.push((Problem::error("extreme-values", message, advice), rows));
        }
        if is_table && column.role == Role::Values && column.width() > 1 && total.zero_rows.count > 0 {
            let message = format!("{place} is all zeros in {}", text::counted(total.zero_rows.count, "row"));
            found.push((
                Problem::info(
                    "zero-rows",
                    message,
                    "Not a fault: they may be untrained, or regularised to nothing.",
                ),
                total.zero_rows.clone(),
            ));
        }
        for (problem, rows) in found {
            problems.push(Problem {
                column: Some(column.name.clone()),
                ..with_rows(context, problem, table, store, &rows).await
            });
        }
        let all_sound = store
            .runs
            .iter()
            .flat_map(|run| &run.cells[at.column])
            .all(|cells| context.reader.ledger.of(cells).sound().is_ok());
        problems.extend(
            skipped
                .first()
                .filter(|_| all_sound && table.gaps.is_empty())
                .map(|reason| super::unreadable(reason).about(&table.name)),
        );
    }
    problems
}

/// Reads again only the parts that are known to hold such values.
async fn absurd_rows(
    context: &Context,
    table: &Table,
    Scanned { at, peaks, .. }: &Scanned,
    least: f64,
) -> Examples {
    let alone = Arc::new(Table { stores: vec![table.stores[at.store].clone()], ..table.clone() });
    let spans = peaks.iter().filter(|(_, peak)| *peak >= least).map(|(span, _)| span.clone()).collect();
    let condition = Condition::at_least(Measure::Peak(ColumnAt { store: 0, ..*at }), least);
    let matches = query::filter(context, &alone, vec![condition], spans).await;
    Examples {
        count: matches.matching,
        positions: matches.selection.positions(alone.primary(), 0..Examples::MOST as u64),
    }
}
