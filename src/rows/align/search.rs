//! Finds some of a table's rows in a store that has ids of its own.
//!
//! The two nearly always list the same ids in the same order, so the same row number is tried first and its id
//! compared. Whatever misses is resolved by one search.

use std::ops::Range;
use std::sync::Arc;

use crate::Result;
use crate::array::Keys;
use crate::rows::fetch::{self, IdsAt};
use crate::rows::locate::locate;
use crate::run::Context;
use crate::table::{Store, Table};

/// The run of `store` in which a row of the table's run `run` is most likely at the same row number.
pub(in crate::rows) fn twin(table: &Table, store: &Store, run: usize) -> Option<usize> {
    twins(table, store, run..run + 1)[0]
}

/// The position in store `number` of each of the table's rows at `positions`, whose `ids` have been read. It is
/// `None` where the store lacks the id, or the row is to be read from a copy.
pub(in crate::rows) async fn positions_in(
    context: &Context,
    table: &Arc<Table>,
    number: usize,
    positions: &[u64],
    ids: &IdsAt,
) -> Vec<Result<Option<u64>>> {
    let store = &table.stores[number];
    let mut found = vec![Ok(None); positions.len()];
    let mut open = Vec::new();
    for (index, position) in positions.iter().enumerate() {
        match (ids.number_of(index), aligned(table, store, *position)) {
            (Err(reason), _) => found[index] = Err(reason.clone()),
            (_, Some(known)) => found[index] = known,
            (Ok(id), None) => open.push((index, id)),
        }
    }
    if open.is_empty() {
        return found;
    }
    let twins = twins(table, store, 0..table.primary().runs.len());
    let same_row = |(index, _): &(usize, usize)| {
        let (run, row) = table.primary().at(positions[*index]);
        let twin = &store.runs[twins[run]?];
        (row < twin.rows()).then(|| twin.first + row)
    };
    let mut guesses: Vec<Option<u64>> = open.iter().map(same_row).collect();
    let there = fetch::keys(context, store, &guesses.iter().flatten().copied().collect::<Vec<_>>()).await;
    let mut wanted = Keys::default();
    let mut tried = 0..;
    for ((_, id), guess) in open.iter().zip(&mut guesses) {
        wanted.push_from(&ids.ids, *id);
        let other = guess.and_then(|_| there.number_of(tried.next()?).ok());
        guess.take_if(|_| !other.is_some_and(|other| ids.ids.same(*id, &there.ids, other)));
    }
    for ((index, _), position) in open.iter().zip(complete(context, table, number, &wanted, guesses).await) {
        found[*index] = position;
    }
    found
}

/// The [`twin`] of each of the table's `runs`.
fn twins(table: &Table, store: &Store, runs: Range<usize>) -> Vec<Option<usize>> {
    // Until the live rows are counted, a match in a lower layer may be one that is replaced.
    let top = store.runs.iter().map(|run| run.layer).max();
    let is_sure = |twin: &usize| store.hidden.is_some() || Some(store.runs[*twin].layer) == top;
    table.primary().runs[runs].iter().map(|run| store.twin_of(run).filter(is_sure)).collect()
}

/// What the alignment of `store` says of the table's row at `position`, if anything.
fn aligned(table: &Table, store: &Store, position: u64) -> Option<Result<Option<u64>>> {
    let alignment = store.alignment.as_ref()?;
    if let Some((_, found)) = alignment.searched_from(position).first().filter(|(next, _)| *next == position)
    {
        return Some(found.clone());
    }
    let primary = table.primary();
    let is_known =
        alignment.covers(primary.runs[primary.at(position).0].partition) && !primary.is_hidden(position);
    let common = alignment.common_from(position).first().filter(|rows| rows.position <= position);
    is_known.then(|| Ok(common.map(|rows| rows.there + position - rows.position)))
}

/// The position in store `number` of each of `ids`; `None` where the store lacks the id. `guesses` has the
/// positions at which the same id was already seen.
pub(in crate::rows) async fn complete(
    context: &Context,
    table: &Arc<Table>,
    number: usize,
    ids: &Keys,
    guesses: impl IntoIterator<Item = Option<u64>>,
) -> Vec<Result<Option<u64>>> {
    let live = |position: &u64| !table.stores[number].is_hidden(*position);
    let mut positions: Vec<Result<Option<u64>>> =
        guesses.into_iter().map(|guess| Ok(guess.filter(live))).collect();
    let missed: Vec<usize> = (0..ids.len()).filter(|index| positions[*index] == Ok(None)).collect();
    if !missed.is_empty() {
        let keys = ids.pick(&missed);
        for (index, located) in missed.into_iter().zip(locate(context, table, number, &keys).await) {
            positions[index] = located.doubt.clone().map_or(Ok(located.position()), Err);
        }
    }
    positions
}
