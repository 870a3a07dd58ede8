//! Matches a store that lists nearly the same ids as its table, in nearly the same order.
//!
//! The two lists are read side by side. Where they differ, both are followed to the nearest id that they share.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use futures::StreamExt;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::array::Array;
use crate::rows::fetch;
use crate::rows::locate::locate;
use crate::run::{Context, Round};
use crate::stored::Reader;
use crate::table::{CommonRows, Run, Span, Store, Table};

/// If more than one row in this many is out of order, searching for those is slower than a shuffle.
const DISORDER: u64 = 16;
/// So few are searched for in a table of any size.
const FEW_ROWS: u64 = 16;
/// The most ids of each list that are read at a time.
const STEP_IDS: usize = 1 << 18;

/// A table and one of its stores, matched.
pub(crate) struct Matched {
    /// The rows that are in the same order in both.
    pub common: Vec<CommonRows>,
    /// The positions of the other live rows: the table's, and the store's.
    pub others: [Vec<u64>; 2],
    /// Whether every id is at the same row number in both.
    pub is_row_for_row: bool,
}

/// Whether the ids and rows of store `number` can be read in parts, and its rows put in place.
pub(crate) fn is_possible(table: &Table, number: usize) -> bool {
    let store = &table.stores[number];
    let keys = table.primary().runs.iter().map(|run| &run.keys);
    store.columns.iter().all(|column| column.dtype.size().is_some())
        && store.runs.iter().flat_map(Run::all_cells).chain(keys).all(|cells| cells.is_seekable())
}

/// Matches store `number` to the table within `partitions`, unless too many rows are out of order.
pub(crate) async fn compare(
    context: &Context,
    table: &Arc<Table>,
    number: usize,
    partitions: &[usize],
) -> Result<Option<Matched>> {
    let stores = [table.primary(), &table.stores[number]];
    let runs = stores.map(|store| partitions.iter().flat_map(|partition| store.runs_of(*partition)));
    let rows: u64 = runs[0].clone().map(|run| stores[0].runs[run].rows()).sum();
    let most = super::most_searched(context).min((rows / DISORDER + FEW_ROWS) as usize);
    let twins = runs[0].clone().filter_map(|run| Some([run, stores[1].twin_of(&stores[0].runs[run])?]));
    let step = super::most_searched(context).clamp(2, STEP_IDS);
    let round = MatchIds { table: table.clone(), store: number, twins: twins.collect(), step, most };
    let mut results = context.run(round);
    let mut common = Vec::new();
    while let Some(found) = results.next().await.transpose()? {
        match found {
            Some(found) if common.len() <= most + stores[0].runs.len() => common.extend(found),
            _ => return Ok(None),
        }
    }
    let start = [|rows: &CommonRows| rows.position, |rows: &CommonRows| rows.there];
    let others = [0, 1].map(|side| {
        let matched = common.iter().map(|rows| start[side](rows)..start[side](rows) + rows.len).collect();
        let all = runs[side].clone().map(|run| stores[side].runs[run].positions());
        let live = gaps(all, matched).into_iter().flatten().filter(|row| !stores[side].is_hidden(*row));
        live.take(most + 1).collect::<Vec<u64>>()
    });
    if others[0].len() + others[1].len() > most {
        return Ok(None);
    }
    let is_whole_run = |rows: &CommonRows| {
        [0, 1].iter().all(|side| {
            let (run, row) = stores[*side].at(start[*side](rows));
            row == 0 && stores[*side].runs[run].rows() == rows.len
        })
    };
    let is_row_for_row = others.iter().all(Vec::is_empty) && common.iter().all(is_whole_run);
    Ok(Some(Matched { common, others, is_row_for_row }))
}

/// The parts of `all`, which are in order, that none of `matched` covers. Each of those lies within one of `all`.
fn gaps(all: impl Iterator<Item = Range<u64>>, mut matched: Vec<Range<u64>>) -> Vec<Range<u64>> {
    matched.sort_unstable_by_key(|rows| rows.start);
    let mut matched = matched.into_iter().peekable();
    let mut gaps = Vec::new();
    for rows in all {
        let mut reached = rows.start;
        while let Some(next) = matched.next_if(|next| next.start < rows.end) {
            gaps.push(reached..next.start);
            reached = reached.max(next.end);
        }
        gaps.push(reached..rows.end);
    }
    gaps
}

impl Matched {
    /// The table's rows that have to be searched for: the others, and those whose ids the store holds again.
    pub(super) async fn unsure_rows(&self, context: &Context, table: &Arc<Table>, number: usize) -> Vec<u64> {
        let surplus = fetch::keys(context, &table.stores[number], &self.others[1]).await.ids;
        let in_table = locate(context, table, 0, &surplus).await.into_iter().flat_map(|found| found.copies);
        in_table.chain(self.others[0].iter().copied()).collect()
    }
}

/// Finds the common rows of pairs of runs.
#[derive(Serialize, Deserialize)]
pub(crate) struct MatchIds {
    table: Arc<Table>,
    store: usize,
    /// A run of the table, and one of the store.
    twins: Vec<[usize; 2]>,
    /// How many ids are read at a time, and how far ahead a match is looked for.
    step: usize,
    /// A task gives up once it has passed over more rows than this.
    most: usize,
}

impl Round for MatchIds {
    type Output = Option<Vec<CommonRows>>;

    fn costs(&self) -> Vec<u64> {
        self.twins.iter().map(|[run, _]| 2 * self.table.primary().runs[*run].keys.stored_bytes()).collect()
    }

    fn task_memory(&self) -> u64 {
        const BYTES_EACH: u64 = 128;
        self.step as u64 * BYTES_EACH
    }

    async fn run(&self, task: usize, context: &Context) -> Result<Self::Output> {
        let [run, twin] = self.twins[task];
        let mut ours = IdList::new(self.table.primary(), run);
        let mut theirs = IdList::new(&self.table.stores[self.store], twin);
        let mut common = Vec::new();
        let mut passed = 0;
        while passed <= self.most {
            ours.refill(&context.reader, self.step).await?;
            theirs.refill(&context.reader, self.step).await?;
            if ours.left() == 0 || theirs.left() == 0 {
                return Ok(Some(common));
            }
            let steps = match equal_ids(&ours, &theirs) {
                0 => next_match(&ours, &theirs, self.step / 2),
                equal => {
                    note_common(&ours, &theirs, equal, &mut common);
                    ours.next += equal;
                    theirs.next += equal;
                    continue;
                }
            };
            ours.next += steps[0];
            theirs.next += steps[1];
            passed += steps[0] + steps[1];
        }
        Ok(None)
    }
}

/// A run's ids, read some way ahead.
struct IdList<'a> {
    store: &'a Store,
    run: usize,
    ids: Array,
    /// The row number of the first of `ids`.
    first: u64,
    /// The number in `ids` of the next one.
    next: usize,
}

impl<'a> IdList<'a> {
    fn new(store: &'a Store, run: usize) -> Self {
        Self { store, run, ids: Array::new(store.runs[run].keys.dtype), first: 0, next: 0 }
    }

    fn left(&self) -> usize {
        self.ids.len() - self.next
    }

    /// The bytes of the ids at these distances ahead.
    fn ahead(&self, distances: Range<usize>) -> &[u8] {
        self.ids.bytes_of(self.next + distances.start..self.next + distances.end)
    }

    /// The next `len` rows.
    fn span(&self, len: usize) -> Span {
        let start = self.first + self.next as u64;
        Span { run: self.run, rows: start..start + len as u64 }
    }

    /// Reads `step` more ids, if fewer than half as many are left.
    async fn refill(&mut self, reader: &Reader, step: usize) -> Result<()> {
        let keys = &self.store.runs[self.run].keys;
        let read = self.first + self.ids.len() as u64;
        if self.left() < step / 2 && read < keys.len {
            let mut ids = reader.read(keys, read..keys.len.min(read + step as u64)).await?;
            if self.left() > 0 {
                let new = std::mem::replace(&mut ids, self.ids.slice(self.next..self.ids.len()));
                ids.extend_from(&new, 0..new.len());
            }
            self.first += std::mem::take(&mut self.next) as u64;
            self.ids = ids;
        }
        Ok(())
    }
}

/// How many of the next ids are equal.
fn equal_ids(ours: &IdList<'_>, theirs: &IdList<'_>) -> usize {
    const AT_ONCE: usize = 256;
    let len = ours.left().min(theirs.left());
    let are_equal = |ids: Range<usize>| ours.ahead(ids.clone()) == theirs.ahead(ids);
    let mut equal = 0;
    if ours.ids.dtype != theirs.ids.dtype {
        return 0;
    }
    while ours.ids.dtype.size().is_some() && equal + AT_ONCE <= len && are_equal(equal..equal + AT_ONCE) {
        equal += AT_ONCE;
    }
    (equal..len).find(|id| !are_equal(*id..id + 1)).unwrap_or(len)
}

/// How many ids of each list to pass over, to reach the nearest that both have within `reach`, or else all of those.
fn next_match(ours: &IdList<'_>, theirs: &IdList<'_>, reach: usize) -> [usize; 2] {
    let lists = [ours, theirs];
    let reaches = lists.map(|list| list.left().min(reach));
    let mut seen = [HashMap::default(), HashMap::default()];
    for distance in 0..reaches[0].max(reaches[1]) {
        for side in [0, 1].into_iter().filter(|side| distance < reaches[*side]) {
            let id = lists[side].ahead(distance..distance + 1);
            match seen[1 - side].get(id) {
                Some(other) if distance > 0 && side == 0 => return [distance, *other],
                Some(other) if distance > 0 => return [*other, distance],
                _ => _ = seen[side].entry(id).or_insert(distance),
            }
        }
    }
    reaches
}

/// Adds the next `len` rows to `common`, except those that are live on one side only.
fn note_common(ours: &IdList<'_>, theirs: &IdList<'_>, len: usize, common: &mut Vec<CommonRows>) {
    let [position, there] = [ours, theirs].map(|list| list.store.position_of(&list.span(len)));
    let mut push = |rows: CommonRows| match common.last_mut() {
        Some(last) if (last.position + last.len, last.there + last.len) == (rows.position, rows.there) => {
            last.len += rows.len
        }
        _ => common.push(rows),
    };
    if ours.store.live_stretches(&ours.span(len)) == theirs.store.live_stretches(&theirs.span(len)) {
        return push(CommonRows { position, there, len: len as u64 });
    }
    for (position, there) in (position..).zip(there..).take(len) {
        if ours.store.is_hidden(position) == theirs.store.is_hidden(there) {
            push(CommonRows { position, there, len: 1 });
        }
    }
}
