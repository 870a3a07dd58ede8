//! The hash join: a task holds one group's old rows, and streams the new ones past them.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use futures::StreamExt;
use serde::{Deserialize, Serialize};

use super::distance::{self, Differences, Tolerance, equal};
use super::slices::{Grid, Meetings};
use super::{DiffOptions, TableDiff};
use crate::Result;
use crate::array::{KeySet, Sieve};
use crate::kernel::{self, Decoder, with_numbers};
use crate::rows::batch::BatchColumn;
use crate::rows::by_id::{Alike, Groups, Held, RowBlock, retain};
use crate::rows::norms::{NormList, NormTally};
use crate::rows::positions::{Ascending, Union};
use crate::run::{Context, Round};
use crate::stored::Cells;

/// What a join is to find out.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum JoinGoal {
    Everything,
    /// Which ids are added and removed, and where the others meet.
    Ids(Grid),
    /// How the rows of those others differ.
    Rows,
}

/// Joins the old and the new side of `groups`.
pub(super) async fn run(
    context: &Context,
    groups: Groups,
    goal: JoinGoal,
    options: &DiffOptions,
) -> Result<(TableDiff, Meetings)> {
    let mut whole = TableDiff::empty(&groups.sides);
    let mut meetings = Meetings::default();
    let mut lists = <[Union; 3]>::default();
    let mut tally = None;
    if measures_norms(&groups, goal, options) {
        tally = Some(NormTally::new(context, groups.sides[1].table.primary().stored_rows()).await?);
    }
    let mut parts = context.run(JoinRows { goal, groups, options: options.clone(), spare: Mutex::default() });
    while let Some((mut part, met, norms)) = parts.next().await.transpose()? {
        if let Some(tally) = &mut tally {
            tally.add(&norms)?;
        }
        for (all, list) in lists.iter_mut().zip([&mut part.added, &mut part.removed, &mut part.changed]) {
            all.add(std::mem::take(list));
        }
        whole.merge(part);
        meetings.merge(met);
    }
    [whole.added, whole.removed, whole.changed] = lists.map(Union::finish);
    if let Some(tally) = tally {
        whole.norms = Some(tally.finish(context).await?);
    }
    Ok((whole, meetings))
}

fn measures_norms(groups: &Groups, goal: JoinGoal, options: &DiffOptions) -> bool {
    let new = &groups.sides[1];
    let is_of_vectors = new.columns.first().is_some_and(|at| at.store == 0 && new.table.vectors() == Ok(*at));
    options.with_norms && matches!(goal, JoinGoal::Everything) && is_of_vectors
}

#[derive(Serialize, Deserialize)]
pub(crate) struct JoinRows {
    goal: JoinGoal,
    groups: Groups,
    options: DiffOptions,
    /// The memory of finished tasks. Fresh pages cost about as much as the join itself.
    #[serde(skip)]
    spare: Mutex<Vec<Held>>,
}

impl Round for JoinRows {
    type Output = (TableDiff, Meetings, NormList);

    fn costs(&self) -> Vec<u64> {
        self.groups.costs()
    }

    fn task_memory(&self) -> u64 {
        self.groups.task_memory()
    }

    fn cells(&self, task: usize) -> Vec<&Cells> {
        self.groups.cells(task)
    }

    async fn run(&self, task: usize, context: &Context) -> Result<Self::Output> {
        let spare = || self.spare.lock().unwrap_or_else(PoisonError::into_inner);
        let mut held = spare().pop().unwrap_or_else(|| Held::new(&self.groups.sides[0]));
        let mut duplicates = 0;
        held.fill(context, &self.groups, task, |_, _| duplicates += 1).await?;
        // A slice meets many ids of other slices.
        let sieve = matches!(self.goal, JoinGoal::Rows).then(|| Sieve::of(&held.ids.keys().codes));
        // A later copy of a new id may be the one that counts, so if there is any, the new side is streamed again.
        let mut best_copies = HashMap::new();
        let mut diff = loop {
            let known = best_copies.len();
            let mut probe = NewRowsPass::new(self, &held, &mut best_copies);
            self.groups
                .feed(context, task, 1, &mut |block, selected| {
                    if let Some(sieve) = &sieve {
                        retain(selected, |row| sieve.may_have(block.rows.keys.codes[row]));
                    }
                    probe.compare(block, selected)
                })
                .await?;
            let diff = probe.finish();
            if best_copies.len() == known {
                break diff;
            }
        };
        diff.0.duplicates[0] = duplicates;
        spare().push(held);
        Ok(diff)
    }
}

/// One pass over a task's new rows.
struct NewRowsPass<'a> {
    held: &'a Held,
    round: &'a JoinRows,
    /// A bit for each old id that has been met.
    met: Vec<u64>,
    /// The ids that are not old. They are numbered on from the old ones.
    added: KeySet,
    /// For each id that is stored again, the position of the best copy so far.
    best_copies: &'a mut HashMap<usize, u64>,
    /// Whether `best_copies` has met every copy but the first of each id.
    second: bool,
    meetings: Meetings,
    /// The positions of the added rows, and of the changed ones.
    added_rows: Ascending,
    changed_rows: Ascending,
    floor: f64,
    diff: TableDiff,
    /// The norms of the new rows, if they are wanted.
    norms: Option<NormList>,
    decoder: Decoder,
    /// The squared norm of each row of the block, where only the scale is wanted.
    squares: Vec<f64>,
}

impl<'a> NewRowsPass<'a> {
    fn new(round: &'a JoinRows, held: &'a Held, best_copies: &'a mut HashMap<usize, u64>) -> Self {
        Self {
            held,
            round,
            met: vec![0; held.len().div_ceil(64)],
            added: KeySet::with_capacity(0),
            second: !best_copies.is_empty(),
            best_copies,
            meetings: Meetings::default(),
            added_rows: Ascending::default(),
            changed_rows: Ascending::default(),
            floor: 0.0,
            diff: TableDiff::empty(&round.groups.sides),
            norms: measures_norms(&round.groups, round.goal, &round.options).then(NormList::default),
            decoder: Decoder::default(),
            squares: Vec::new(),
        }
    }

    fn compare(&mut self, block: &RowBlock, rows: &[usize]) {
        let held = self.held;
        let alike = held.alike_columns(block);
        if self.round.options.only_scale
            && let Some(values) = block.rows.columns.first()
        {
            self.measure(values, block.positions.len(), rows);
        }
        held.find(block, rows, |row, found| {
            let Some(number) = found else { return self.note_added(block, row) };
            let word = &mut self.met[number / 64];
            let bit = 1 << (number % 64);
            let first = std::mem::replace(word, *word | bit) & bit == 0;
            let same_bytes = |(old, new, size): &Alike<'_>| {
                equal(&old[number * size..][..*size], &new[row * size..][..*size])
            };
            if !self.counts(number, first, block, row) {
                return;
            }
            if let JoinGoal::Ids(grid) = self.round.goal {
                self.meetings.note(grid, held.rows.positions[number], block.positions[row]);
            } else if self.round.options.only_scale {
                self.diff.unchanged += 1;
                let (old, old_row) = held.row(number);
                if let Some((old, new)) = old.rows.columns.first().zip(block.rows.columns.first())
                    && self.diff.scale.add(old, old_row, new, row, self.squares[row])
                {
                    self.changed_rows.push(block.positions[row]);
                }
            } else if alike.as_ref().is_some_and(|columns| columns.iter().all(same_bytes)) {
                self.diff.unchanged += 1;
            } else {
                self.compare_row(held.row(number), block, row);
            }
        });
    }

    /// Finds the squared norms of the `len` rows in `values`, and notes those of the `selected` ones.
    fn measure(&mut self, values: &BatchColumn, len: usize, selected: &[usize]) {
        self.squares.clear();
        if values.values.dtype.is_real() {
            let row = vec![0.0; values.width];
            with_numbers!(self.decoder.decode(&values.values), numbers => kernel::squared_norms(numbers, &row, &mut self.squares));
        }
        self.squares.resize(len, 0.0);
        if let Some(norms) = &mut self.norms {
            norms.extend(selected.iter().filter(|row| values.has(**row)).map(|row| self.squares[*row]));
        }
    }

    #[inline]
    fn note_added(&mut self, block: &RowBlock, row: usize) {
        if !matches!(self.round.goal, JoinGoal::Rows) {
            let (number, first) = self.added.insert(&block.rows.keys, row);
            if self.counts(self.held.len() + number, first, block, row) {
                self.added_rows.push(block.positions[row]);
                if !self.round.options.only_scale && self.is_non_finite(block, row) {
                    self.diff.note_added_non_finite(block.positions[row], || block.rows.keys.get(row));
                }
            }
        }
    }

    /// Whether a new row has a NaN or an infinity where its distance is measured.
    #[inline]
    fn is_non_finite(&self, block: &RowBlock, row: usize) -> bool {
        let mut columns = block.rows.columns.iter().zip(&self.diff.columns);
        columns.any(|(cells, column)| {
            column.measured && distance::has_non_finite(&cells.values, cells.elements(row..row + 1))
        })
    }

    /// Whether `row` is the copy that counts of the id with this number, as far as is known.
    #[inline]
    fn counts(&mut self, number: usize, first: bool, block: &RowBlock, row: usize) -> bool {
        let repeated = !first || self.second && self.best_copies.contains_key(&number);
        let counts = !repeated || self.is_best_copy(number, block.rows.keys.codes[row], block.positions[row]);
        self.diff.duplicates[1] += u64::from(!counts);
        counts
    }

    #[cold]
    fn is_best_copy(&mut self, number: usize, code: i64, position: u64) -> bool {
        let side = &self.round.groups.sides[1];
        let best = self.best_copies.entry(number).or_insert(position);
        *best = side.rank(code, *best).max(side.rank(code, position)).1;
        *best == position
    }

    #[inline]
    fn compare_row(&mut self, (old, old_row): (&RowBlock, usize), new: &RowBlock, row: usize) {
        let mut changed = false;
        let mut squares = 0.0f64;
        for ((before, after), column) in
            old.rows.columns.iter().zip(&new.rows.columns).zip(&mut self.diff.columns)
        {
            if let Some(spread) = compare_cell(before, old_row, after, row, self.round.options.tolerance) {
                changed = true;
                column.changed += 1;
                column.largest = distance::larger(column.largest, spread.largest);
                squares += if column.measured { spread.squares } else { 0.0 };
            }
        }
        if !changed {
            self.diff.unchanged += 1;
            return;
        }
        // A NaN that stays as it was adds nothing to the sum, but the row has not stood still.
        let distance =
            if squares.is_finite() && self.is_non_finite(new, row) { f64::NAN } else { squares.sqrt() };
        self.changed_rows.push(new.positions[row]);
        self.diff.note_change(new.positions[row], distance, &mut self.floor, || new.rows.keys.get(row));
    }

    fn finish(mut self) -> (TableDiff, Meetings, NormList) {
        let words = (0..).step_by(64).zip(&self.met).filter(|(_, word)| **word != u64::MAX);
        let unmet = words.flat_map(|(first, word)| {
            (0..64).filter(move |bit| word >> bit & 1 == 0).map(move |bit| first + bit)
        });
        let position = |number| {
            let (block, row) = self.held.row(number);
            block.positions[row]
        };
        let mut removed = Ascending::default();
        unmet
            .take_while(|number| *number < self.held.len())
            .for_each(|number| removed.push(position(number)));
        self.diff.removed = removed.finish();
        self.diff.added = self.added_rows.finish();
        self.diff.changed = self.changed_rows.finish();
        (self.diff, self.meetings, self.norms.unwrap_or_default())
    }
}

/// How a row of one column differs, if it does. The spread is that of all its elements, whatever the tolerance.
#[inline]
fn compare_cell(
    old: &BatchColumn,
    old_row: usize,
    new: &BatchColumn,
    row: usize,
    tolerance: Option<Tolerance>,
) -> Option<Differences> {
    if !(old.has(old_row) && new.has(row) && old.width == new.width) {
        return (old.has(old_row) || new.has(row)).then(Differences::default);
    }
    let (before, after) = (old.elements(old_row..old_row + 1), new.elements(row..row + 1));
    let fixed = old.values.dtype == new.values.dtype && old.values.dtype.size().is_some();
    if fixed && old.values.bytes_of(before.clone()) == new.values.bytes_of(after.clone()) {
        return None;
    }
    let spread = |tolerance| {
        let mut spread = Differences::default();
        distance::compare(&old.values, before.clone(), &new.values, after.start, tolerance, |_, gap| {
            spread.add(gap)
        });
        Some(spread).filter(|spread| spread.changed > 0)
    };
    if tolerance.is_some() { spread(tolerance).and_then(|_| spread(None)) } else { spread(None) }
}
