//! Tables whose ids are stored in another order than their rows: finding ids, and a copy in row order.

use std::ops::Range;
use std::sync::Arc;

use futures::StreamExt;
use serde::{Deserialize, Serialize};

use super::locate::{Sightings, locate};
use super::{sorted, verify};
use crate::array::{Array, Keys};
use crate::run::{Context, Round, Spill};
use crate::stored::{Cells, Layout, PERMUTED_AT_ONCE, Segment};
use crate::table::{ColumnAt, Table, steps};
use crate::{ErrorKind, Result};

/// Finds `ids`. Gives `table` with what it takes to read those rows quickly, and where the ids are in it.
pub(crate) async fn find(context: &Context, table: &Table, ids: &Keys) -> (Arc<Table>, Vec<Sightings>) {
    let mut found = locate(context, &Arc::new(table.ids_as_stored()), 0, ids).await;
    let store = table.primary();
    let mut indexes = vec![Vec::new(); store.runs.len()];
    for (run, index) in found.iter().flat_map(|found| &found.copies).map(|position| store.at(*position)) {
        indexes[run].push(index);
    }
    let mut rows = Vec::new();
    for (run, indexes) in store.runs.iter().zip(&mut indexes) {
        indexes.sort_unstable();
        rows.push(rows_of(context, &run.keys, indexes).await);
    }
    for found in &mut found {
        for position in std::mem::take(&mut found.copies) {
            let (run, index) = store.at(position);
            match &rows[run] {
                Ok(rows) => found
                    .copies
                    .push(store.runs[run].first + rows[indexes[run].partition_point(|other| *other < index)]),
                Err(reason) => found.doubt = Some(reason.clone()),
            }
        }
    }
    let known = |(rows, indexes): (Result<Vec<u64>>, Vec<u64>)| {
        let mut pairs: Vec<(u64, u64)> = rows.unwrap_or_default().into_iter().zip(indexes).collect();
        pairs.sort_unstable();
        Arc::from(pairs)
    };
    let known: Vec<Arc<[_]>> = rows.into_iter().zip(indexes).map(known).collect();
    let mut table = table.clone();
    table.permuted_mut().for_each(|(run, permuted)| permuted.known = known[run].clone());
    (Arc::new(table), found)
}

/// The rows of the stored `keys` at `indexes`.
async fn rows_of(context: &Context, keys: &Cells, indexes: &[u64]) -> Result<Vec<u64>> {
    let Some(permuted) = keys.permuted().filter(|_| !indexes.is_empty()) else { return Ok(indexes.into()) };
    verify::small(context, permuted.rows.leaves(0..permuted.rows.len)).await;
    context.reader.ledger.of(&permuted.rows).require_undamaged()?;
    let numbers = context.reader.gather(&permuted.rows, 1, indexes).await.complete()?;
    Keys::from(&numbers).codes.into_iter().map(|number| permuted.row(number)).collect()
}

/// The position of the row that a lookup of the marker `code` itself matches: that of the first vacant place.
pub(crate) async fn first_vacant(context: &Context, table: &Table, code: i64) -> Option<u64> {
    let store = table.primary();
    let run = store.runs[store.runs_of(table.home(code)?)].first()?;
    let index = sorted::first_from(&context.reader, &run.keys.permuted()?.base, code).await.ok()?;
    let rows = rows_of(context, &run.keys, &[Some(index).filter(|index| *index < run.rows())?]).await;
    Some(run.first + rows.ok()?[0])
}

/// `table`, in whose `partitions` the ids and `columns` can be read in small steps for as long as the spill is kept.
///
/// What is damaged is not copied, and is left for the reading of those rows to report.
pub(crate) async fn copied(
    context: &Context,
    table: &Table,
    columns: &[ColumnAt],
    partitions: &[usize],
) -> Result<(Arc<Table>, Spill)> {
    let store = table.primary();
    let mut wanted = Vec::new();
    for run in partitions.iter().flat_map(|partition| &store.runs[store.runs_of(*partition)]) {
        let cells = columns.iter().filter(|at| at.store == 0).filter_map(|at| run.cells[at.column].as_ref());
        wanted.extend(std::iter::once(&run.keys).chain(cells).filter(|cells| cells.permuted().is_some()));
    }
    let bytes = |cells: &Cells| cells.len * cells.dtype.size().unwrap_or(0) as u64;
    let mut spill = context.lasting_spill(wanted.iter().map(|cells| bytes(cells)).sum()).await?;
    let windows = |cells: &Cells| steps(0..cells.len, PERMUTED_AT_ONCE);
    let tasks = wanted.iter().flat_map(|cells| windows(cells).map(|rows| (Cells::clone(cells), rows)));
    let mut results = context.run(PutInOrder(tasks.collect()));
    let mut copies = Vec::new();
    let mut end = 0;
    for cells in wanted {
        let start = end;
        for _ in windows(cells) {
            match results.next().await {
                Some(Ok(array)) => {
                    spill.write_at(end, &array.bytes)?;
                    end += array.bytes.len() as u64;
                }
                Some(Err(reason)) if reason.kind != ErrorKind::Damaged => return Err(reason),
                _ => {}
            }
        }
        if end - start == bytes(cells) {
            copies.extend(cells.permuted().map(|permuted| (permuted, start..end)));
        }
    }
    let file = spill.finish().await?;
    let mut table = table.clone();
    // Both lists are in the order of the runs.
    let mut rest = &copies[..];
    for (_, permuted) in table.permuted_mut() {
        rest = &rest[rest.partition_point(|(copied, _)| copied.first < permuted.first)..];
        let mut of_run = rest.iter().take_while(|(copied, _)| copied.first == permuted.first);
        if let Some((_, bytes)) = of_run.find(|(copied, _)| copied.base == permuted.base) {
            let layout = Layout::Packed(Segment::temporary(&file, bytes.clone()));
            permuted.copy = Some(Cells { layout, ..permuted.base });
        }
    }
    Ok((Arc::new(table), spill))
}

/// Reads some rows of permuted cells.
#[derive(Serialize, Deserialize)]
pub(crate) struct PutInOrder(Vec<(Cells, Range<u64>)>);

impl Round for PutInOrder {
    type Output = Array;

    fn costs(&self) -> Vec<u64> {
        self.0.iter().map(|(cells, _)| 2 * cells.stored_bytes()).collect()
    }

    fn task_memory(&self) -> u64 {
        self.0.iter().map(|(_, rows)| 8 * (rows.end - rows.start)).max().unwrap_or(0)
    }

    async fn run(&self, task: usize, context: &Context) -> Result<Array> {
        let (cells, rows) = &self.0[task];
        context.reader.read(cells, rows.clone()).await
    }
}
