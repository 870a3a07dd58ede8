//! Columns that share one list of ids.

use std::ops::Range;
use std::sync::Arc;

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::{Alignment, Column};
use crate::array::Keys;
use crate::stored::Cells;

/// Columns that share one list of ids.
///
/// A stored row has a *position*: its number when the runs are laid end to end. Some stored rows are not rows of
/// the table, because a later layer replaces them or they are vacant buckets; the others are *live*.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Store {
    /// The columns.
    pub columns: Vec<Column>,
    /// The stored rows, by partition and then by layer.
    pub runs: Vec<Run>,
    /// Which ids stand for vacant buckets.
    pub markers: Markers,
    /// The positions that are not live. `None` until they have been counted.
    pub hidden: Option<Arc<RoaringTreemap>>,
    /// Where the table's rows are in it, if a job has found that out.
    pub alignment: Option<Arc<Alignment>>,
}

/// Which ids stand for vacant buckets rather than rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Markers {
    /// None do.
    None,
    /// These.
    Known(Keys),
    /// Those that occur more than once.
    Repeated,
    /// Those in a layer above 0, which only cancels rows.
    Cancelled,
}

/// Rows that are stored together, in the same order in every column.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    /// The partition that they belong to.
    pub partition: usize,
    /// Where an id is in several layers, the highest holds its row.
    pub layer: i8,
    /// What to call the layer, unless it is the checkpoint proper.
    pub origin: Option<String>,
    /// The position of the first row.
    pub first: u64,
    /// The ids.
    pub keys: Cells,
    /// For each column of the store, its elements, unless these rows lack it.
    pub cells: Vec<Option<Cells>>,
    /// Where the rows are grouped by `id mod n`, the `n + 1` row numbers at which groups start and end.
    pub bucket_starts: Option<Box<Cells>>,
    /// Whether the ids should be stored in ascending order. That only speeds up a search.
    pub is_sorted: bool,
    /// Whether a restore finds these rows by their partition's name, and so cannot move them to another.
    pub is_bound_by_name: bool,
}

/// Consecutive rows of one run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// The run's number in its store.
    pub run: usize,
    /// The rows, counted within the run.
    pub rows: Range<u64>,
}

impl Span {
    /// The number of rows.
    pub fn len(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Cuts the span into pieces of at most `rows`.
    pub fn chunks(&self, rows: u64) -> impl Iterator<Item = Span> + use<> {
        let run = self.run;
        steps(self.rows.clone(), rows).map(move |rows| Span { run, rows })
    }
}

/// Cuts `range` into pieces that are at most `len` long.
pub(crate) fn steps(range: Range<u64>, len: u64) -> impl Iterator<Item = Range<u64>> {
    let end = range.end;
    let len = len.max(1);
    let starts = std::iter::successors(Some(range.start), move |start| start.checked_add(len));
    starts.take_while(move |start| *start < end).map(move |start| start..end.min(start.saturating_add(len)))
}

impl Run {
    /// Rows of the checkpoint proper.
    pub fn new(partition: usize, keys: Cells, cells: Vec<Option<Cells>>) -> Self {
        Self {
            partition,
            layer: 0,
            origin: None,
            first: 0,
            keys,
            cells,
            bucket_starts: None,
            is_sorted: false,
            is_bound_by_name: false,
        }
    }

    /// The number of stored rows.
    pub fn rows(&self) -> u64 {
        self.keys.len
    }

    /// The positions of its rows.
    pub fn positions(&self) -> Range<u64> {
        self.first..self.first.saturating_add(self.rows())
    }

    /// The ids, then each column's elements.
    pub(crate) fn all_cells(&self) -> impl Iterator<Item = &Cells> {
        std::iter::once(&self.keys).chain(self.cells.iter().flatten())
    }

    /// The bytes that it takes in files.
    pub fn stored_bytes(&self) -> u64 {
        self.all_cells().map(Cells::stored_bytes).fold(0, u64::saturating_add)
    }
}

impl Store {
    /// Orders the runs and numbers their rows.
    pub fn new(columns: Vec<Column>, mut runs: Vec<Run>, markers: Markers) -> Self {
        runs.sort_by_key(|run| (run.partition, run.layer));
        let mut next = 0;
        for run in &mut runs {
            run.first = next;
            next = run.positions().end;
        }
        let mut store = Self { columns, runs, markers, hidden: None, alignment: None };
        if store.markers == Markers::None && !store.is_layered() {
            store.hidden = Some(Arc::default());
        }
        store
    }

    /// Whether a row in one run can replace a row in another.
    pub(crate) fn is_layered(&self) -> bool {
        let mut layers = self.runs.iter().filter(|run| run.rows() > 0).map(|run| run.layer);
        layers.next().is_some_and(|first| layers.any(|layer| layer != first))
    }

    /// The numbers of the runs of `partition`.
    pub(crate) fn runs_of(&self, partition: usize) -> Range<usize> {
        self.runs.partition_point(|run| run.partition < partition)
            ..self.runs.partition_point(|run| run.partition <= partition)
    }

    /// The number of the run in this store that most likely lists the same ids, in the same order, as `other`.
    pub(crate) fn twin_of(&self, other: &Run) -> Option<usize> {
        self.runs_of(other.partition).find(|run| self.runs[*run].layer == other.layer)
    }

    /// Whether the index gives each run's ids the same length and checksum as those of `other`.
    pub(crate) fn has_checksums_of(&self, other: &Store) -> bool {
        let sum = |run: &Run| Some((run.partition, run.layer, run.rows(), run.keys.segment()?.checksum));
        let same =
            |(a, b)| sum(a) == sum(b) && sum(a).is_some_and(|(.., checksum)| checksum.stated().is_some());
        self.runs.len() == other.runs.len() && self.runs.iter().zip(&other.runs).all(same)
    }

    /// All rows of a run.
    pub fn span(&self, run: usize) -> Span {
        Span { run, rows: 0..self.runs[run].rows() }
    }

    /// The position of the first row of `span`.
    pub(crate) fn position_of(&self, span: &Span) -> u64 {
        self.runs[span.run].first + span.rows.start
    }

    /// The number of stored rows, live or not.
    pub(crate) fn stored_rows(&self) -> u64 {
        self.runs.last().map_or(0, |run| run.positions().end)
    }

    /// The run and row of `position`.
    pub fn at(&self, position: u64) -> (usize, u64) {
        let run = self.runs.partition_point(|run| run.positions().end <= position);
        (run, position - self.runs[run].first)
    }

    /// How many live rows come before `position`, once they are counted.
    pub(crate) fn live_before(&self, position: u64) -> Option<u64> {
        let hidden = self.hidden.as_ref()?;
        Some(position - position.checked_sub(1).map_or(0, |last| hidden.rank(last)))
    }

    /// The number of live rows, once they are counted.
    pub(crate) fn live_rows(&self) -> Option<u64> {
        self.live_before(self.stored_rows())
    }

    /// Whether the row at `position` is known not to be live.
    #[inline]
    pub fn is_hidden(&self, position: u64) -> bool {
        self.hidden.as_ref().is_some_and(|hidden| hidden.contains(position))
    }

    /// The stretches of `span` whose rows are live, counted from its start.
    pub(crate) fn live_stretches(&self, span: &Span) -> Vec<Range<usize>> {
        let start = self.position_of(span);
        let mut stretches = Vec::new();
        let mut from = 0;
        if let Some(hidden) = self.hidden.as_ref().filter(|hidden| !hidden.is_empty()) {
            let mut hidden = hidden.iter();
            hidden.advance_to(start);
            for row in
                hidden.take_while(|position| *position < start + span.len()).map(|at| (at - start) as usize)
            {
                stretches.push(from..row);
                from = row + 1;
            }
        }
        stretches.push(from..span.len() as usize);
        stretches.retain(|stretch| !stretch.is_empty());
        stretches
    }

    /// The positions of the live rows whose numbers are in `range`.
    pub fn live_positions(&self, range: Range<u64>) -> Vec<u64> {
        let (mut low, mut high) = (range.start.min(self.stored_rows()), self.stored_rows());
        while low < high {
            let middle = low + (high - low) / 2;
            if self.live_before(middle + 1) > Some(range.start) { high = middle } else { low = middle + 1 }
        }
        let live = (low..self.stored_rows()).filter(|position| !self.is_hidden(*position));
        live.take(range.end.saturating_sub(range.start) as usize).collect()
    }
}
