//! Joins wide rows that do not fit in memory, after their ids have been joined alone.
//!
//! Dealing them would take as much disk as both tables. A slice is consecutive old rows instead, and the join of the
//! ids has shown in which chunks of the new table each slice's ids are. Two saves of one hash table mostly keep
//! their order, and then all rows are read about once, where they lie.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use crate::rows::batch;
use crate::rows::by_id::{Group, Groups, Side};
use crate::table::{Run, Span, Store, steps};

/// A slice is about as long as this many chunks.
const CHUNKS: u64 = 32;
/// With more meetings than this, the order is lost and the tables are so large that slices gain nothing.
const MOST_MEETINGS: usize = 1 << 19;

/// Rows that are narrower than this many times their ids are as quickly dealt whole.
const WIDE: u64 = 8;
/// Reading the rows more often than this, on average, is slower than dealing them.
const MOST_PASSES: u64 = 2;

/// How positions are cut into slices of the old table and chunks of the new.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Grid {
    slice_rows: u64,
    chunk_rows: u64,
}

/// Each slice with each chunk that has one of its ids, until there are too many.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Meetings(HashSet<(u64, u64)>);

impl Meetings {
    /// Notes that the rows at these positions have the same id.
    #[inline]
    pub(super) fn note(&mut self, grid: Grid, old: u64, new: u64) {
        if self.0.len() <= MOST_MEETINGS {
            self.0.insert((old / grid.slice_rows, new / grid.chunk_rows));
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        if self.0.len() <= MOST_MEETINGS {
            self.0.extend(other.0);
        }
    }
}

impl Grid {
    /// Slices of which two fit in `memory`, unless the rows are narrow or some can only be read whole.
    pub fn new(sides: &[Side; 2], memory: u64) -> Option<Self> {
        let is_suited = |side: &Side| {
            side.runs.iter().all(|run| {
                let mut cells = batch::cells_behind(&side.table, *run, &side.columns).into_iter();
                side.row_bytes(*run) >= WIDE * batch::row_bytes(&side.table, *run, &[])
                    && cells.all(|(cells, _)| cells.is_seekable())
            })
        };
        let row_bytes = sides[0].runs.iter().map(|run| sides[0].held_bytes(*run)).max()?;
        let slice_rows = (memory.min(super::MEMORY) / 5 * 2 / row_bytes).max(1);
        sides.iter().all(is_suited).then_some(Self { slice_rows, chunk_rows: slice_rows.div_ceil(CHUNKS) })
    }

    /// Groups that hold the rows of the ids that both sides have, if `meetings` shows that their order is kept.
    pub fn slices(self, [old, new]: &[Side; 2], meetings: Meetings) -> Option<Groups> {
        let chunks = new.store().stored_rows().div_ceil(self.chunk_rows);
        if meetings.0.len() > MOST_MEETINGS || meetings.0.len() as u64 > MOST_PASSES * chunks {
            return None;
        }
        let sides = vec![old.clone(), new.clone().holding_bytes(0)];
        let mut slices = BTreeMap::<u64, Vec<u64>>::new();
        meetings.0.into_iter().for_each(|(slice, chunk)| slices.entry(slice).or_default().push(chunk));
        let group = |(slice, mut chunks): (u64, Vec<u64>)| {
            chunks.sort_unstable();
            let old = spans(old.store(), slice * self.slice_rows..(slice + 1) * self.slice_rows);
            let new = chunks.chunk_by(|a, b| a + 1 == *b).flat_map(|row| {
                spans(new.store(), row[0] * self.chunk_rows..(row[row.len() - 1] + 1) * self.chunk_rows)
            });
            Group::of_spans(&sides, vec![old, new.collect()])
        };
        Some(Groups { groups: slices.into_iter().map(group).collect(), sides })
    }
}

/// Groups for two tensors. Their ids are their positions, so each group is the same rows of both.
pub(super) fn by_row_number(sides: &[Side; 2], memory: u64) -> Groups {
    const GROUP_BYTES: u64 = 8 << 20;
    let row_bytes = sides[0].runs.iter().map(|run| sides[0].held_bytes(*run)).max().unwrap_or(1);
    let rows = sides.iter().map(|side| side.store().stored_rows()).max().unwrap_or(0);
    let group = |positions: Range<u64>| {
        let within = |side: &Side| match positions.start < side.store().stored_rows() {
            true => spans(side.store(), positions.clone()),
            false => Vec::new(),
        };
        Group::of_spans(sides, sides.iter().map(within).collect())
    };
    Groups {
        groups: steps(0..rows, GROUP_BYTES.min(memory / 4) / row_bytes).map(group).collect(),
        sides: sides.to_vec(),
    }
}

/// The stored rows at `positions`.
fn spans(store: &Store, positions: Range<u64>) -> Vec<Span> {
    let runs = store.runs.iter().enumerate().skip(store.at(positions.start).0);
    let within = |(number, run): (usize, &Run)| Span {
        run: number,
        rows: positions.start.saturating_sub(run.first)..run.rows().min(positions.end - run.first),
    };
    runs.take_while(|(_, run)| run.first < positions.end)
        .map(within)
        .filter(|span| !span.is_empty())
        .collect()
}
