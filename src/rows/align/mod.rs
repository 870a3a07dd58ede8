//! The join from a table's rows to their rows in a store that has ids of its own, such as a slot.
//!
//! A few rows are [searched for](search). A job that reads many has the table aligned first: a store that is
//! [nearly in order](in_order) is matched in one pass over the ids, and any other is [copied](copy) into order.

mod copy;
pub(crate) mod in_order;
mod load;
mod search;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use copy::{JoinStores, PlaceRows};
pub(super) use load::{add_copied_rows, covering, load_column};
pub(super) use search::{complete, positions_in, twin};

use super::{Selection, fetch, remapped};
use crate::run::{Context, Spill};
use crate::table::{Alignment, Bulk, ColumnAt, Table};
use crate::{ErrorKind, Result};

/// A table whose stores are aligned, as long as this is kept.
pub(crate) struct Aligned {
    pub table: Arc<Table>,
    _copies: Option<Spill>,
}

impl From<Arc<Table>> for Aligned {
    fn from(table: Arc<Table>) -> Self {
        Self { table, _copies: None }
    }
}

/// The most rows of a store that are searched for at once.
pub(crate) fn most_searched(context: &Context) -> usize {
    const BYTES_EACH: u64 = 256;
    (context.budget.memory / BYTES_EACH) as usize
}

/// The stores of `columns` whose rows may be elsewhere than the table's.
fn unaligned(table: &Table, columns: &[ColumnAt]) -> BTreeSet<usize> {
    let is_unaligned = |number: &usize| {
        let store = &table.stores[*number];
        *number > 0 && store.alignment.is_none() && !store.has_checksums_of(table.primary())
    };
    columns.iter().map(|at| at.store).filter(is_unaligned).collect()
}

/// Readies `table`, whose live rows are counted, for reading `columns` of the rows with these `numbers` in `selection`.
pub(crate) async fn selection(
    context: &Context,
    table: &Arc<Table>,
    columns: &[ColumnAt],
    selection: &Selection,
    numbers: &[Range<u64>],
) -> Result<Aligned> {
    /// Searching for a row takes about as long as aligning this many.
    const SEARCH_COST: u64 = 16;
    let store = table.primary();
    let count: u64 = numbers.iter().map(|numbers| numbers.end - numbers.start).sum();
    let is_few = count <= most_searched(context) as u64 && count * SEARCH_COST < store.stored_rows();
    if is_few || matches!(selection, Selection::Ranked(_)) {
        let positions =
            || numbers.iter().flat_map(|numbers| selection.positions(store, numbers.clone())).collect();
        return Ok(rows(context, table, columns, positions).await);
    }
    let partition = |number: u64| {
        let position = selection.positions(store, number..number + 1);
        position.first().map_or(0, |position| store.runs[store.at(*position).0].partition)
    };
    let reached = numbers.iter().filter(|numbers| !numbers.is_empty());
    let reached = reached.flat_map(|numbers| partition(numbers.start)..=partition(numbers.end - 1));
    partitions(context, table, columns, reached).await
}

/// Readies `table` for reading `columns` of the rows at `positions`, in any number of steps.
pub(crate) async fn rows(
    context: &Context,
    table: &Arc<Table>,
    columns: &[ColumnAt],
    positions: impl FnOnce() -> Vec<u64>,
) -> Aligned {
    let mut aligned = table.clone();
    let stores = unaligned(table, columns);
    let positions = if stores.is_empty() { Vec::new() } else { positions() };
    for number in stores {
        let searched = search_for(context, table, number, positions.clone()).await;
        Arc::make_mut(&mut aligned).stores[number].alignment =
            Some(Arc::new(Alignment { searched, ..Alignment::default() }));
    }
    aligned.into()
}

async fn search_for(
    context: &Context,
    table: &Arc<Table>,
    store: usize,
    mut positions: Vec<u64>,
) -> Vec<(u64, Result<Option<u64>>)> {
    positions.sort_unstable();
    positions.dedup();
    let ids = fetch::keys(context, table.primary(), &positions).await;
    let found = positions_in(context, table, store, &positions, &ids).await;
    positions.into_iter().zip(found).collect()
}

/// Readies `table`, whose live rows are counted, for reading `columns` of most rows in `partitions`.
///
/// What is damaged stays unaligned, for the reading of those rows to report.
pub(crate) async fn partitions(
    context: &Context,
    table: &Arc<Table>,
    columns: &[ColumnAt],
    partitions: impl IntoIterator<Item = usize>,
) -> Result<Aligned> {
    if table.has_permuted_ids() {
        let partitions = sound(context, table, columns, BTreeSet::from_iter(partitions));
        let (table, copies) = remapped::copied(context, table, columns, &partitions).await?;
        return Ok(Aligned { table, _copies: Some(copies) });
    }
    let stores: Vec<usize> =
        unaligned(table, columns).into_iter().filter(|store| in_order::is_possible(table, *store)).collect();
    if stores.is_empty() {
        return Ok(table.clone().into());
    }
    let partitions: BTreeSet<usize> = partitions.into_iter().collect();
    let partitions = sound(context, table, columns, partitions);
    match align(context, table, columns, &stores, &partitions).await {
        Err(reason) if reason.kind == ErrorKind::Damaged => Ok(table.clone().into()),
        aligned => aligned,
    }
}

/// Those of `partitions` whose ids and `columns` are not known to be damaged.
fn sound(
    context: &Context,
    table: &Table,
    columns: &[ColumnAt],
    partitions: impl IntoIterator<Item = usize>,
) -> Vec<usize> {
    let is_sound = |partition: &usize| {
        let runs = table.primary().runs_of(*partition);
        let mut cells = runs.flat_map(|run| super::batch::cells_behind(table, run, columns));
        cells.all(|(cells, _)| context.reader.ledger.of(cells).require_undamaged().is_ok())
    };
    partitions.into_iter().filter(is_sound).collect()
}

async fn align(
    context: &Context,
    table: &Arc<Table>,
    columns: &[ColumnAt],
    stores: &[usize],
    partitions: &[usize],
) -> Result<Aligned> {
    let mut found = Vec::new();
    let mut scrambled = Vec::new();
    for number in stores.iter().copied() {
        match in_order::compare(context, table, number, partitions).await? {
            Some(matched) if matched.is_row_for_row => {}
            Some(matched) => {
                let unsure = matched.unsure_rows(context, table, number).await;
                found.push((number, Bulk::InOrder(matched.common), unsure));
            }
            None => scrambled.push(number),
        }
    }
    let mut copies = None;
    if !scrambled.is_empty() {
        let (copied, spill) = copy::into_order(context, table, columns, &scrambled, partitions).await?;
        found.extend(copied);
        copies = Some(spill);
    }
    // Reading may have shown more damage.
    let partitions = sound(context, table, columns, partitions.iter().copied());
    let mut aligned = table.clone();
    for (number, bulk, unsure) in found {
        let searched = search_for(context, table, number, unsure).await;
        let alignment = Alignment { partitions: partitions.clone(), bulk, searched };
        Arc::make_mut(&mut aligned).stores[number].alignment = Some(Arc::new(alignment));
    }
    Ok(Aligned { table: aligned, _copies: copies })
}
