//! Exact statistics of a table's columns, from one pass that also verifies them.

mod report;
mod tally;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::StreamExt;
pub use report::{ColumnStats, Extreme, Figures, Stats};
use serde::{Deserialize, Serialize};
use tally::Tallier;
pub(crate) use tally::Tally;

use crate::rows::{prepare, verify};
use crate::run::table_jobs::{self, TableJob};
use crate::run::{Context, Round, plan};
use crate::stored::Cells;
use crate::table::{ColumnAt, Role, Run, Span, Table};
use crate::{Error, Result};

/// Is offered a result so far, which is worked out only if it is taken.
pub type Offer<'a, T> = &'a dyn Fn(&dyn Fn() -> T);

/// One column, as far as it has been read.
#[derive(Clone)]
pub(crate) struct Scanned {
    pub at: ColumnAt,
    /// Over the runs that are sound.
    pub total: Tally,
    pub partitions: Vec<Figures>,
    /// Each task of those runs, with the size of its largest finite number.
    pub peaks: Vec<(Span, f64)>,
    /// Why the other runs are left out.
    pub skipped: Vec<Error>,
    /// What ages count back from.
    pub now: Option<i64>,
}

/// Statistics of `columns`. A damaged run is left out, and named. `step` is the checkpoint's, for ages.
pub async fn of(
    context: &Context,
    table: &Arc<Table>,
    columns: &[ColumnAt],
    step: Option<u64>,
    partial: Offer<'_, Stats>,
) -> Stats {
    context.progress.expect(columns.iter().map(|at| table.column_bytes(*at)).fold(0, u64::saturating_add));
    let mut timed = Vec::new();
    for at in columns {
        timed.push((*at, now(context, table, *at, step).await));
    }
    let scanned = scan(context, table, &timed, &|so_far| partial(&|| Stats::new(table, &so_far()))).await;
    Stats::new(table, &scanned).with_ids(context, table, &scanned).await
}

/// The statistics of every column of each of `tables`, in order.
pub async fn of_all(context: &Context, tables: Vec<Arc<Table>>, step: Option<u64>) -> Vec<Result<Stats>> {
    let mut all = BTreeMap::new();
    let jobs = tables.into_iter().map(|table| TableSummary { table, step });
    table_jobs::run(
        context,
        jobs,
        async |job| job.run(context).await,
        |number, stats| _ = all.insert(number, stats.flatten()),
    )
    .await;
    all.into_values().collect()
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TableSummary {
    table: Arc<Table>,
    step: Option<u64>,
}

impl TableJob for TableSummary {
    type Output = Result<Stats>;

    fn cells(&self) -> Vec<&Cells> {
        self.table.stores.iter().flat_map(|store| &store.runs).flat_map(Run::all_cells).collect()
    }

    async fn run(&self, context: &Context) -> Result<Stats> {
        let table = prepare::for_scan(context, self.table.clone()).await?;
        Ok(of(context, &table, &table.columns_named(&[])?, self.step, &|_| {}).await)
    }
}

/// What a column of versions or timestamps counts ages back from: the checkpoint's step, or the column's latest
/// value if that is later.
pub(crate) async fn now(
    context: &Context,
    table: &Arc<Table>,
    at: ColumnAt,
    step: Option<u64>,
) -> Option<i64> {
    let role = Some(table.column(at).role).filter(|role| matches!(role, Role::Version | Role::Timestamp))?;
    let latest = scan(context, table, &[(at, None)], &|_| {})
        .await
        .pop()?
        .total
        .integer_range
        .map(|(_, latest)| latest as i64);
    latest.max(step.filter(|_| role == Role::Version).map(|step| step as i64))
}

/// Reads each of `columns`, which come with what their ages count back from.
pub(crate) async fn scan(
    context: &Context,
    table: &Arc<Table>,
    columns: &[(ColumnAt, Option<i64>)],
    partial: Offer<'_, Vec<Scanned>>,
) -> Vec<Scanned> {
    let task_bytes =
        plan::task_bytes(columns.iter().map(|(at, _)| table.column_bytes(*at)).fold(0, u64::saturating_add));
    let mut all = Vec::new();
    let mut tasks = Vec::new();
    for (number, (at, now)) in columns.iter().copied().enumerate() {
        let store = &table.stores[at.store];
        let partitions = vec![Figures::default(); table.partitions.len()];
        let mut skipped: Vec<Error> =
            table.gaps.iter().filter(|gap| gap.store == at.store).map(|gap| gap.reason.clone()).collect();
        for (run, stored) in store.runs.iter().enumerate() {
            let Some(cells) = &stored.cells[at.column] else { continue };
            match context.reader.ledger.of(cells).require_undamaged() {
                Ok(()) => tasks.extend(
                    store
                        .span(run)
                        .chunks(plan::rows_per_task(cells, stored.rows(), task_bytes))
                        .map(|span| (number, span)),
                ),
                Err(reason) => skipped.push(reason),
            }
        }
        all.push(Scanned { at, total: Tally::default(), partitions, peaks: Vec::new(), skipped, now });
    }
    let mut results =
        context.run(Summarise { table: table.clone(), columns: columns.to_vec(), tasks: tasks.clone() });
    // A run's verdict comes with its last task, so until then it is kept apart.
    for run_tasks in tasks.chunk_by(|a, b| (a.0, a.1.run) == (b.0, b.1.run)) {
        let number = run_tasks[0].0;
        let mut sum = Tally::default();
        let mut peaks = Vec::new();
        let mut failed = None;
        for (_, span) in run_tasks {
            match results.next().await {
                Some(Ok(tally)) => {
                    peaks.push((span.clone(), tally.range.0.abs().max(tally.range.1.abs())));
                    sum.merge(&tally);
                }
                other => failed = failed.or(other.and_then(Result::err)),
            }
            partial(&|| {
                let mut so_far = all.clone();
                so_far[number].total.merge(&sum);
                so_far
            });
        }
        let column = &mut all[number];
        let run = &table.stores[column.at.store].runs[run_tasks[0].1.run];
        let cells = run.cells[column.at.column].as_ref();
        verify::unverified_by_reading(context, cells).await;
        let damage = cells.and_then(|cells| context.reader.ledger.of(cells).require_undamaged().err());
        if let Some(reason) = damage.or(failed) {
            column.skipped.push(reason);
        } else {
            column.partitions[run.partition].merge(&sum.figures());
            column.total.merge(&sum);
            column.peaks.extend(peaks);
        }
    }
    all
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Summarise {
    table: Arc<Table>,
    columns: Vec<(ColumnAt, Option<i64>)>,
    /// The number of one of those columns, and some rows of its store.
    tasks: Vec<(usize, Span)>,
}

impl Round for Summarise {
    type Output = Tally;

    fn costs(&self) -> Vec<u64> {
        self.tasks
            .iter()
            .map(|(number, span)| span.len() * self.table.column(self.columns[*number].0).row_bytes())
            .collect()
    }

    fn task_memory(&self) -> u64 {
        let widest = self.columns.iter().map(|(at, _)| self.table.column(*at).width()).max().unwrap_or(0);
        (1 << 20) + 64 * widest
    }

    fn cells(&self, task: usize) -> Vec<&Cells> {
        let (number, span) = &self.tasks[task];
        let at = self.columns[*number].0;
        self.table.stores[at.store].runs[span.run].cells[at.column].iter().collect()
    }

    async fn run(&self, task: usize, context: &Context) -> Result<Tally> {
        let (number, span) = &self.tasks[task];
        let (at, now) = self.columns[*number];
        let store = &self.table.stores[at.store];
        let column = self.table.column(at);
        let run = &store.runs[span.run];
        let mut tallier = Tallier::new(column, now);
        if let Some(cells) = &run.cells[at.column] {
            plan::scan(&context.reader, cells, column.width(), span.rows.clone(), |rows, array| {
                tallier.add(
                    array,
                    run.first + rows.start,
                    &store.live_stretches(&Span { run: span.run, rows }),
                );
            })
            .await?;
        }
        Ok(tallier.finish())
    }
}
