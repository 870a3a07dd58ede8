//! An embedding at one step, in a few figures: its rows, how their norms are spread, and how many are unusable.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::StreamExt;
use serde::{Deserialize, Serialize};

use super::select::{self, Condition};
use crate::Result;
use crate::kernel::{self, Decoder, with_numbers};
use crate::rows::norms::{NormList, NormTally, Norms, PERCENTILES};
use crate::rows::prepare;
use crate::rows::verify;
use crate::run::table_jobs::{self, TableJob};
use crate::run::{Context, Round, plan};
use crate::stored::Cells;
use crate::table::{ColumnAt, Run, Span, Table};

/// A task returns a norm for each of its rows.
const MOST_ROWS_PER_TASK: u64 = 1 << 19;

/// The figures of one embedding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// Its live rows.
    pub rows: u64,
    /// Those with a NaN or an infinity among their values.
    pub non_finite: u64,
    /// The [`PERCENTILES`] of the norms of the others, if there are any.
    pub norms: Option<[f64; PERCENTILES.len()]>,
    /// The rows whose slots show no gradient, if it has slots that can tell.
    pub untrained: Result<Option<u64>>,
}

/// The profile of each of `tables`, in order. The values of one whose norms are known are not read.
pub async fn of_all(context: &Context, tables: Vec<(Arc<Table>, Option<Norms>)>) -> Vec<Result<Profile>> {
    let jobs = tables.into_iter().map(|(table, norms)| Profiling { table, norms });
    let mut all = BTreeMap::new();
    let note = |number, profile: Result<Result<Profile>>| _ = all.insert(number, profile.flatten());
    table_jobs::run(context, jobs, async |job| job.run(context).await, note).await;
    all.into_values().collect()
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Profiling {
    table: Arc<Table>,
    norms: Option<Norms>,
}

impl TableJob for Profiling {
    type Output = Result<Profile>;

    fn cells(&self) -> Vec<&Cells> {
        self.table.stores.iter().flat_map(|store| &store.runs).flat_map(Run::all_cells).collect()
    }

    async fn run(&self, context: &Context) -> Result<Profile> {
        let values = self.table.vectors()?;
        self.table.require_undamaged(&context.reader.ledger, &[values])?;
        let table = prepare::for_scan(context, self.table.clone()).await?;
        let norms = match self.norms {
            Some(known) => known,
            None => norms(context, &table, values).await?,
        };
        verify::after_scan(context, &table, &[values]).await?;
        let live = |store: usize| table.stores[store].live_rows().unwrap_or_default();
        Ok(Profile {
            rows: live(0),
            non_finite: live(values.store) - norms.finite,
            norms: norms.percentiles,
            untrained: untrained(context, &table).await,
        })
    }
}

async fn norms(context: &Context, table: &Arc<Table>, values: ColumnAt) -> Result<Norms> {
    let store = &table.stores[values.store];
    let task_bytes = plan::task_bytes(table.column_bytes(values));
    let cut = |(number, run): (usize, &Run)| {
        let rows = plan::rows_per_task(run.cells[values.column].as_ref()?, run.rows(), task_bytes);
        Some(store.span(number).chunks(rows.min(MOST_ROWS_PER_TASK)))
    };
    let spans = store.runs.iter().enumerate().filter_map(cut).flatten().collect();
    let mut tally = NormTally::new(context, store.stored_rows()).await?;
    let mut tasks = context.run(MeasureNorms { table: table.clone(), values, spans });
    while let Some(norms) = tasks.next().await.transpose()? {
        tally.add(&norms)?;
    }
    tally.finish(context).await
}

async fn untrained(context: &Context, table: &Arc<Table>) -> Result<Option<u64>> {
    let conditions = Condition::untrained(table);
    if conditions.is_empty() {
        return Ok(None);
    }
    let measures = conditions.iter().map(|condition| &condition.measure);
    let aligned = select::aligned_for(context, table, measures, 0..table.partitions.len()).await?;
    let store = aligned.table.primary();
    let spans = (0..store.runs.len()).map(|run| store.span(run)).collect();
    let matches = select::filter(context, &aligned.table, conditions, spans).await;
    matches.doubts.into_iter().next().map_or(Ok(Some(matches.matching)), Err)
}

#[derive(Serialize, Deserialize)]
pub(crate) struct MeasureNorms {
    table: Arc<Table>,
    values: ColumnAt,
    spans: Vec<Span>,
}

impl Round for MeasureNorms {
    type Output = NormList;

    fn costs(&self) -> Vec<u64> {
        self.spans.iter().map(|span| span.len() * self.table.column(self.values).row_bytes()).collect()
    }

    fn task_memory(&self) -> u64 {
        3 * MOST_ROWS_PER_TASK * size_of::<f32>() as u64
    }

    fn cells(&self, task: usize) -> Vec<&Cells> {
        self.table.stores[self.values.store].runs[self.spans[task].run].cells[self.values.column]
            .iter()
            .collect()
    }

    async fn run(&self, task: usize, context: &Context) -> Result<NormList> {
        let span = &self.spans[task];
        let store = &self.table.stores[self.values.store];
        let width = self.table.column(self.values).width();
        let row = vec![0.0; width as usize];
        let mut norms = NormList::default();
        let mut decoder = Decoder::default();
        let mut squares = Vec::new();
        for cells in self.cells(task) {
            plan::scan(&context.reader, cells, width, span.rows.clone(), |rows, array| {
                with_numbers!(decoder.decode(array), values => kernel::squared_norms(values, &row, &mut squares));
                squares.resize((rows.end - rows.start) as usize, 0.0);
                for live in store.live_stretches(&Span { run: span.run, rows }) {
                    norms.extend(squares[live].iter().copied());
                }
            })
            .await?;
        }
        Ok(norms)
    }
}
