//! The hash join: a task holds its share of the old rows, and streams the new ones past them.

use std::collections::HashMap;
use std::hint::black_box;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::distance::{self, Spread, Tolerance};
use super::feed::{self, Block, Picked, Side};
use super::plan::{self, Input, Task};
use super::{Options, TableDiff};
use crate::Result;
use crate::array::KeySet;
use crate::job::batch::BatchColumn;
use crate::job::{Context, Round};

/// Rows whose waits for memory are overlapped.
const OVERLAP: usize = 256;

#[derive(Serialize, Deserialize)]
pub(crate) struct JoinRows {
    sides: [Side; 2],
    tasks: Vec<Task>,
    tolerance: Option<Tolerance>,
    memory: u64,
    /// The memory of finished tasks. Fresh pages cost about as much as the join itself.
    #[serde(skip)]
    spare: Mutex<Vec<Held>>,
}

/// A task's old rows, numbered as their ids are.
struct Held {
    ids: KeySet,
    rows: Block,
    /// For each id that is stored again, the number in `copies` of the row that counts, unless that is its first.
    replaced: HashMap<usize, usize>,
    copies: Block,
}

impl JoinRows {
    pub(super) fn new(sides: [Side; 2], tasks: Vec<Task>, options: &Options) -> Self {
        Self { sides, tasks, tolerance: options.tolerance, memory: options.memory, spare: Mutex::default() }
    }

    /// Calls `visit` with the rows of one side that `task` owns, in stored order.
    async fn feed(
        &self,
        context: &Context,
        task: &Task,
        side: usize,
        visit: &mut dyn FnMut(&Block, &[usize]),
    ) -> Result<()> {
        let (old, own) = (&self.sides[0].table, &self.sides[side]);
        match &task.inputs[side] {
            Input::Spilled(None) => {}
            Input::Spilled(Some(file)) => {
                feed::unspill(context, file, &mut |block, picked| visit(block, picked)).await?
            }
            Input::Runs(runs) => {
                for (run, mixed) in runs {
                    let router = old.router().filter(|_| *mixed);
                    let mut narrow = |block: &Block, picked: &mut Picked| {
                        let codes = &block.rows.keys.codes;
                        if task.share.of > 1 {
                            retain(picked, |row| task.share.has(codes[row]));
                        }
                        if let Some(router) = &router {
                            retain(picked, |row| plan::group_of(router, old, codes[row]) == task.group);
                        }
                        visit(block, picked);
                    };
                    own.stream(context, &own.table.primary().span(*run), &mut narrow).await?;
                }
            }
        }
        Ok(())
    }
}

/// `Vec::retain` without a branch, which a hash would make unpredictable.
fn retain(picked: &mut Picked, keep: impl Fn(usize) -> bool) {
    let mut kept = 0;
    for at in 0..picked.len() {
        picked[kept] = picked[at];
        kept += usize::from(keep(picked[at]));
    }
    picked.truncate(kept);
}

impl Round for JoinRows {
    type Output = TableDiff;

    fn costs(&self) -> Vec<u64> {
        self.tasks.iter().map(|task| task.cost).collect()
    }

    fn most_at_once(&self) -> usize {
        let largest = self.tasks.iter().map(|task| task.memory).max().unwrap_or(0);
        (self.memory / (largest + largest / 16 + (4 << 20))).clamp(1, 1 << 10) as usize
    }

    async fn run(&self, task: usize, context: &Context) -> Result<TableDiff> {
        let (task, spare) = (&self.tasks[task], || self.spare.lock().unwrap_or_else(PoisonError::into_inner));
        let fresh = || Held {
            ids: KeySet::with_capacity(0),
            rows: self.sides[0].block(),
            replaced: HashMap::new(),
            copies: self.sides[0].block(),
        };
        let mut held = spare().pop().unwrap_or_else(fresh);
        // Shares by hash come out a little uneven.
        held.reset((task.share.ids + task.share.ids / 32) as usize + 16);
        let mut duplicates = 0;
        self.feed(context, task, 0, &mut |block, picked| {
            duplicates += held.add(&self.sides[0], block, picked)
        })
        .await?;
        // A later copy of a new id may be the one that counts, so if there is any, the new side is streamed again.
        let mut best_copies = HashMap::new();
        let mut diff = loop {
            let (known, mut probe) = (best_copies.len(), Probe::new(self, &held, &mut best_copies));
            self.feed(context, task, 1, &mut |block, picked| {
                picked.chunks(OVERLAP).for_each(|rows| probe.compare(block, rows))
            })
            .await?;
            let diff = probe.finish();
            if best_copies.len() == known {
                break diff;
            }
        };
        diff.duplicates[0] = duplicates;
        spare().push(held);
        Ok(diff)
    }
}

/// The old and the new bytes of a column that is laid out alike on both sides, and the size of a row.
type Alike<'a> = (&'a [u8], &'a [u8], usize);

/// For rows this short, a call to `memcmp` costs more than the comparison.
#[inline]
fn equal(a: &[u8], b: &[u8]) -> bool {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    a.iter().zip(b).all(|(a, b)| a == b) && a_rest.iter().eq(b_rest)
}

impl Held {
    fn reset(&mut self, rows: usize) {
        self.ids.reset(rows);
        self.rows.reset(rows);
        self.replaced.clear();
        self.copies.reset(0);
    }

    /// Adds the `picked` rows, and gives how many of their ids were there already.
    fn add(&mut self, side: &Side, block: &Block, picked: &[usize]) -> u64 {
        let (keys, mut new, mut again) = (&block.rows.keys, Vec::with_capacity(picked.len()), Vec::new());
        for rows in picked.chunks(OVERLAP) {
            self.ids.warm(rows.iter().map(|row| keys.codes[*row]));
            for row in rows {
                match self.ids.insert(keys, *row) {
                    (_, true) => new.push(*row),
                    (number, false) => again.push((number, *row)),
                }
            }
        }
        self.rows.extend_without_ids(block, &new);
        for (number, row) in again {
            let (held, at) = self.row(number);
            if side.rank(keys.codes[row], block.positions[row])
                > side.rank(keys.codes[row], held.positions[at])
            {
                self.replaced.insert(number, self.copies.positions.len());
                self.copies.extend_without_ids(block, &[row]);
            }
        }
        (picked.len() - new.len()) as u64
    }

    /// Every column, if equal bytes are enough to show that a row of `block` is unchanged.
    fn alike_columns<'a>(&'a self, block: &'a Block) -> Option<Vec<Alike<'a>>> {
        let alike = |(old, new): (&'a BatchColumn, &'a BatchColumn)| {
            let whole = self.replaced.is_empty() && old.present.is_none() && new.present.is_none();
            let size = old
                .values
                .dtype
                .size()
                .filter(|_| whole && (old.values.dtype, old.width) == (new.values.dtype, new.width))?;
            Some((&old.values.bytes[..], &new.values.bytes[..], size * old.width))
        };
        self.rows.rows.columns.iter().zip(&block.rows.columns).map(alike).collect()
    }

    /// The row of the id with this number.
    #[inline]
    fn row(&self, number: usize) -> (&Block, usize) {
        match if self.replaced.is_empty() { None } else { self.replaced.get(&number) } {
            Some(copy) => (&self.copies, *copy),
            None => (&self.rows, number),
        }
    }
}

/// One pass over a task's new rows.
struct Probe<'a> {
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
    found: Vec<Option<usize>>,
    floor: f64,
    diff: TableDiff,
}

impl<'a> Probe<'a> {
    fn new(round: &'a JoinRows, held: &'a Held, best_copies: &'a mut HashMap<usize, u64>) -> Self {
        Self {
            held,
            round,
            met: vec![0; held.ids.keys().len().div_ceil(64)],
            added: KeySet::with_capacity(0),
            second: !best_copies.is_empty(),
            best_copies,
            found: Vec::with_capacity(OVERLAP),
            floor: 0.0,
            diff: TableDiff::empty(&round.sides),
        }
    }

    fn compare(&mut self, block: &Block, rows: &[usize]) {
        let (keys, held) = (&block.rows.keys, self.held);
        held.ids.warm(rows.iter().map(|row| keys.codes[*row]));
        self.found.clear();
        self.found.extend(rows.iter().map(|row| held.ids.guess(keys.codes[*row])));
        black_box(self.found.iter().flatten().fold(0, |all, number| all ^ held.ids.keys().codes[*number]));
        for column in &held.rows.rows.columns {
            // A row's first and last bytes: it may lie across two cache lines.
            let (bytes, size) =
                (&column.values.bytes, column.width * column.values.dtype.size().unwrap_or(0));
            let ends = self
                .found
                .iter()
                .flatten()
                .filter(|_| size > 0)
                .map(|number| bytes[number * size] ^ bytes[number * size + size - 1]);
            black_box(ends.fold(0, |all, byte| all ^ byte));
        }
        let alike = held.alike_columns(block);
        for (index, row) in rows.iter().copied().enumerate() {
            let confirm = |number| {
                if held.ids.keys().same(number, keys, row) { Some(number) } else { held.ids.find(keys, row) }
            };
            let (found, position) = (self.found[index].and_then(confirm), block.positions[row]);
            let same_bytes = |(old, new, size): &Alike<'_>, number: usize| {
                equal(&old[number * size..][..*size], &new[row * size..][..*size])
            };
            let (number, first) = match found {
                Some(number) => {
                    let (word, bit) = (&mut self.met[number / 64], 1 << (number % 64));
                    (number, std::mem::replace(word, *word | bit) & bit == 0)
                }
                None => {
                    let (number, first) = self.added.insert(keys, row);
                    (held.ids.keys().len() + number, first)
                }
            };
            let repeated = !first || self.second && self.best_copies.contains_key(&number);
            if repeated && !self.is_best_copy(number, keys.codes[row], position) {
                self.diff.duplicates[1] += 1;
            } else if found.is_none() {
                self.diff.added.insert(position);
            } else if alike
                .as_ref()
                .is_some_and(|columns| columns.iter().all(|column| same_bytes(column, number)))
            {
                self.diff.unchanged += 1;
            } else {
                self.compare_row(held.row(number), block, row);
            }
        }
    }

    #[cold]
    fn is_best_copy(&mut self, number: usize, code: i64, position: u64) -> bool {
        let (side, best) = (&self.round.sides[1], self.best_copies.entry(number).or_insert(position));
        *best = side.rank(code, *best).max(side.rank(code, position)).1;
        *best == position
    }

    #[inline]
    fn compare_row(&mut self, (old, old_row): (&Block, usize), new: &Block, row: usize) {
        let (mut changed, mut squares) = (false, 0.0);
        for ((before, after), column) in
            old.rows.columns.iter().zip(&new.rows.columns).zip(&mut self.diff.columns)
        {
            if let Some(spread) = compare_cell(before, old_row, after, row, self.round.tolerance) {
                changed = true;
                column.changed += 1;
                column.largest = distance::larger(column.largest, spread.largest);
                squares += if column.measured { spread.squares } else { 0.0 };
            }
        }
        match changed {
            true => self.diff.note_change(new.positions[row], f64::sqrt(squares), &mut self.floor, || {
                new.rows.keys.get(row)
            }),
            false => self.diff.unchanged += 1,
        }
    }

    fn finish(mut self) -> TableDiff {
        for number in
            (0..self.held.ids.keys().len()).filter(|number| self.met[number / 64] >> (number % 64) & 1 == 0)
        {
            let (block, row) = self.held.row(number);
            self.diff.removed.insert(block.positions[row]);
        }
        self.diff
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
) -> Option<Spread> {
    if !(old.has(old_row) && new.has(row) && old.width == new.width) {
        return (old.has(old_row) || new.has(row)).then(Spread::default);
    }
    let (before, after) = (old.elements(old_row..old_row + 1), new.elements(row..row + 1));
    let fixed = old.values.dtype == new.values.dtype && old.values.dtype.size().is_some();
    if fixed && old.values.bytes_of(before.clone()) == new.values.bytes_of(after.clone()) {
        return None;
    }
    let spread = |tolerance| {
        let mut spread = Spread::default();
        distance::compare(&old.values, before.clone(), &new.values, after.start, tolerance, |_, gap| {
            spread.add(gap)
        });
        Some(spread).filter(|spread| spread.changed > 0)
    };
    if tolerance.is_some() { spread(tolerance).and_then(|_| spread(None)) } else { spread(None) }
}
