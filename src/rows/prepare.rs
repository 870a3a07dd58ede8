//! Learns what opening leaves out: a table's rule, where its strings start, and which of its rows are live.
//! Each step is skipped when it has been done, so callers may keep the result and ask again.

use std::sync::Arc;

use futures::StreamExt;
use futures::future::join_all;
use serde::{Deserialize, Serialize};

use super::{hidden, vacant};
use crate::Result;
use crate::array::Keys;
use crate::run::{Context, Round};
use crate::stored::{Cells, Layout, Segment, StringIndex};
use crate::table::{Basis, Counting, IdKind, Markers, Role, Run, Table};

/// The sample is this many runs, spread over the table…
const SAMPLED_RUNS: usize = 8;
/// …and this many ids from the start, the middle and the end of each.
const SAMPLED_IDS: u64 = 32;
/// So many ids are not all seen equally often by chance.
const TELLING_ROWS: u64 = 32;

/// Readies `table` for lookups. What cannot be read is left for the lookup to report.
pub async fn for_lookup(context: &Context, mut table: Arc<Table>) -> Arc<Table> {
    index_strings(context, &mut table).await;
    if table.routing.basis == Basis::Pending {
        let mut sample = sample(context, &table).await;
        if table.larger_count_fitting(&sample).is_some() {
            sample.extend(spread_sample(context, &table).await);
        }
        Arc::make_mut(&mut table).learn_from(&sample);
    }
    if table.counts == Counting::Untested {
        let counts = shared_count(context, &table).await.map_or(Counting::Exact, Counting::StopAt);
        let table = Arc::make_mut(&mut table);
        table.counts = counts;
        if let Some(caveat) = counts.caveat() {
            table.notes.push(format!("All frequencies are equal, so it is inferred that {caveat}."));
        }
    }
    table
}

/// The frequency that every row has, if that looks like an admission filter's threshold.
async fn shared_count(context: &Context, table: &Table) -> Option<i64> {
    let at = table.column_for(&[Role::Frequency])?;
    let runs = table.stores[at.store].runs.iter().filter(|run| run.rows() > 0);
    let stored: Vec<&Cells> = runs.filter_map(|run| run.cells[at.column].as_ref()).collect();
    let first = context.reader.read(stored.first()?, 0..1).await.ok()?;
    let count = i64::try_from(first.get(0).to_int()?).ok()?;
    // Rows behind pointers have no checksum to go by.
    let summed = stored.iter().filter(|cells| cells.segment().is_some());
    let rows: u64 = summed.clone().map(|cells| cells.len).sum();
    let is_telling = table.filtered.is_some() || count > 1 && rows >= TELLING_ROWS;
    (is_telling && rows > 0 && summed.into_iter().all(|cells| cells.repeats(&first.bytes))).then_some(count)
}

/// For a matrix that is tied to an input, the table of that input's values. Any other table stays as it is.
pub fn by_value(table: Arc<Table>) -> Arc<Table> {
    match &table.tied {
        Some(tied) if table.id_kind == IdKind::RowNumbers => Arc::new(tied.listing()),
        _ => table,
    }
}

/// Readies `table` for jobs that go through its rows: also counts the live ones, where that takes a scan.
pub async fn for_scan(context: &Context, table: Arc<Table>) -> Result<Arc<Table>> {
    for store in &table.stores {
        crate::limits::check("rows", store.stored_rows(), crate::limits::ROWS)
            .map_err(|e| e.within(&table.name))?;
    }
    // Row numbers are not read, so no file bounds how many a shape may declare.
    for run in table.primary().runs.iter().filter(|run| matches!(run.keys.layout, Layout::Counting(..))) {
        let declared = run.all_cells().map(|cells| cells.len).max().unwrap_or(0);
        let unstored = declared.saturating_sub(run.stored_bytes());
        crate::limits::check(
            "elements or rows with no stored bytes",
            unstored,
            crate::limits::UNSTORED_ELEMENTS,
        )
        .map_err(|e| e.within(&table.name))?;
    }
    let mut table = for_lookup(context, by_value(table)).await;
    if table.is_remapped && table.primary().hidden.is_none() {
        table = Arc::new(vacant::hide(context, &table).await?);
    }
    for store in 0..table.stores.len() {
        if table.stores[store].hidden.is_none() {
            let hidden = hidden::find(context, &table, store).await?;
            Arc::make_mut(&mut table).stores[store].hidden = Some(Arc::new(hidden));
        }
    }
    if let Some(filtered) = table.filtered.clone().filter(|filtered| filtered.primary().hidden.is_none()) {
        Arc::make_mut(&mut table).filtered = Some(Box::pin(for_scan(context, filtered)).await?);
    }
    Ok(table)
}

fn sampled_runs(table: &Table) -> impl Iterator<Item = &Run> {
    let runs: Vec<&Run> =
        table.primary().runs.iter().filter(|run| run.rows() > 0 && run.keys.fault().is_none()).collect();
    let count = runs.len().min(SAMPLED_RUNS);
    (0..count).map(move |number| runs[number * (runs.len() - 1) / (count - 1).max(1)])
}

/// A [`sample`] of ids that lie far apart. Where rows are grouped by bucket, neighbours say nothing new.
async fn spread_sample(context: &Context, table: &Table) -> Vec<(i64, usize)> {
    let read = async |run: &Run| {
        let count = 3 * SAMPLED_IDS;
        let rows: Vec<u64> =
            (0..count).map(|number| number * run.rows().min(crate::limits::ROWS) / count).collect();
        let ids = context.reader.gather(&run.keys, 1, &rows).await.complete().map(|ids| Keys::from(&ids));
        ids.unwrap_or_default().codes.into_iter().map(|code| (code, run.partition)).collect::<Vec<_>>()
    };
    join_all(sampled_runs(table).filter(|run| run.rows() > 3 * SAMPLED_IDS).map(read)).await.concat()
}

/// Some ids' codes, each with the partition that holds it.
pub(crate) async fn sample(context: &Context, table: &Table) -> Vec<(i64, usize)> {
    let windows = sampled_runs(table).flat_map(|run| {
        let rows = run.rows();
        let len = if run.rows() > 3 * SAMPLED_IDS { SAMPLED_IDS } else { run.rows() };
        let mut starts = vec![0, (rows - len) / 2, rows - len];
        starts.dedup();
        starts.into_iter().map(move |start| (run, start..start + len))
    });
    let read = async |(run, rows): (&Run, _)| {
        let keys = run.keys.permuted().map_or(&run.keys, |permuted| &permuted.base);
        let codes = context.reader.read(keys, rows).await.map(|array| Keys::from(&array).codes);
        codes.unwrap_or_default().into_iter().map(|code| (code, run.partition)).collect::<Vec<_>>()
    };
    let mut sample = join_all(windows.map(read)).await.concat();
    if let Markers::Known(markers) = &table.primary().markers {
        sample.retain(|(code, _)| !markers.codes.contains(code));
    }
    sample
}

async fn index_strings(context: &Context, table: &mut Arc<Table>) {
    let unindexed = |cells: &Cells| match &cells.layout {
        Layout::Strings(segment, None) if cells.len > 1 => Some((segment.clone(), cells.len)),
        _ => None,
    };
    let all = table.stores.iter().flat_map(|store| &store.runs).flat_map(Run::all_cells);
    let strings: Vec<_> = all.filter_map(unindexed).collect();
    if strings.is_empty() {
        return;
    }
    let built: Vec<_> = context.run(IndexStrings(strings)).collect().await;
    let runs = Arc::make_mut(table).stores.iter_mut().flat_map(|store| &mut store.runs);
    let all = runs.flat_map(|run| std::iter::once(&mut run.keys).chain(run.cells.iter_mut().flatten()));
    for (cells, built) in all.filter(|cells| unindexed(cells).is_some()).zip(built) {
        if let Layout::Strings(_, index) = &mut cells.layout {
            *index = built.ok().map(Arc::new);
        }
    }
}

/// String tensors, each with its number of elements.
#[derive(Serialize, Deserialize)]
pub(crate) struct IndexStrings(Vec<(Segment, u64)>);

impl Round for IndexStrings {
    type Output = StringIndex;

    fn costs(&self) -> Vec<u64> {
        self.0.iter().map(|(_, count)| *count).collect()
    }

    async fn run(&self, task: usize, context: &Context) -> Result<StringIndex> {
        StringIndex::build(&context.reader, &self.0[task].0, self.0[task].1).await
    }
}
