//! The whole diagnosis of a checkpoint. Values are read once, for checksums and findings together.

mod checksums;
mod ids;
mod values;

use std::sync::Arc;

pub(crate) use ids::{CompareIds, FindMisplaced};
use serde::{Deserialize, Serialize};

use super::stats::Examples;
use super::{Context, fetch, prepare};
use crate::checkpoint::{Checkpoint, Item};
use crate::problem::{Problem, Severity};
use crate::table::family::dense;
use crate::table::{Store, Table};
use crate::text;

/// A table is called skewed when its largest partition has this many times the mean, and this many rows.
const SKEW: (u64, u64) = (2, 1000);

/// What a check found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The findings, the worst first.
    pub problems: Vec<Problem>,
    /// How many segments match their checksums.
    pub verified_segments: u64,
    /// Their bytes.
    pub verified_bytes: u64,
}

impl Report {
    /// How many findings have `severity`.
    pub fn count(&self, severity: Severity) -> u64 {
        self.problems.iter().filter(|problem| problem.severity == severity).count() as u64
    }

    /// The outcome in one line.
    pub fn verdict(&self) -> String {
        let (errors, warnings) = (self.count(Severity::Error), self.count(Severity::Warning));
        let found = match errors + warnings {
            0 => "No faults found".into(),
            _ => {
                format!("Found {} and {}", text::counted(errors, "error"), text::counted(warnings, "warning"))
            }
        };
        format!(
            "{found}. Checksums match for {} in {}.",
            text::bytes(self.verified_bytes),
            text::counted(self.verified_segments, "segment")
        )
    }
}

/// Checks `checkpoint`: every checksum and, unless `checksums_only`, its ids and values.
/// `partial` is offered the findings so far.
pub async fn run(
    context: &Context,
    checkpoint: &Checkpoint,
    checksums_only: bool,
    partial: &dyn Fn(&[Problem]),
) -> Report {
    context.progress.expect(checkpoint.stored_bytes());
    let mut problems = checkpoint.problems.clone();
    for item in checkpoint.items().filter(|_| !checksums_only) {
        match item {
            Item::Table(table) => examine(context, table, &mut problems).await,
            Item::Tensor(tensor, _) if tensor.dtype.is_float() || tensor.dtype.is_complex() => {
                // A flaw in the slices is reported already, and would only fail the read again.
                if tensor.elements() > 0 && tensor.flaw().is_none() {
                    problems.extend(values::examine(context, &Arc::new(dense::table(tensor)), false).await);
                }
            }
            Item::Tensor(..) => {}
        }
        partial(&problems);
    }
    let mut report = checksums::examine(context, checkpoint).await;
    report.problems.splice(0..0, problems);
    report.problems.sort_by_key(|problem| problem.severity);
    report
}

async fn examine(context: &Context, table: &Arc<Table>, problems: &mut Vec<Problem>) {
    let table = match prepare::for_scan(context, table.clone()).await {
        Ok(table) => table,
        Err(reason) => {
            let message = format!("the ids and values of {} could not be examined: {reason}", table.name);
            return problems.push(
                Problem::error("not-examined", message, "Mend that, and check again.").about(&table.name),
            );
        }
    };
    problems.extend(ids::examine(context, &table).await);
    problems.extend(values::examine(context, &table, true).await);
    let summary = table.summary(&context.reader.ledger);
    let largest = summary.partitions.iter().filter_map(|partition| partition.rows).max().unwrap_or(0);
    if largest >= SKEW.1
        && largest.saturating_mul(summary.partitions.len() as u64) / SKEW.0 >= summary.rows.unwrap_or(0)
    {
        let advice = "Not a fault, but that server needs more memory than the others.";
        problems.extend(
            summary.skew().map(|skew| {
                Problem::info("skew", format!("{}: {skew}", table.name), advice).about(&table.name)
            }),
        );
    }
}

/// `problem`, tied to some rows of `store`.
async fn with_rows(
    context: &Context,
    problem: Problem,
    table: &Table,
    store: &Store,
    rows: &Examples,
) -> Problem {
    let ids = fetch::ids(context, store, &rows.positions).await.into_iter().flatten().collect();
    Problem { ids, count: Some(rows.count), ..problem.about(&table.name) }
}

/// A read that failed for a reason that no other finding gives.
fn unreadable(reason: &crate::Error) -> Problem {
    Problem::error(
        "unreadable",
        reason,
        "These bytes were not checked. Make sure that the file is whole and readable, and check again.",
    )
}
