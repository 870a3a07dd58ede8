//! The rows of a group's first side, held in memory for the other sides to meet.

use std::collections::HashMap;

use super::{Groups, RowBlock, Side};
use crate::Result;
use crate::array::{KeySet, PREFETCH_LOADS, prefetch};
use crate::rows::batch::BatchColumn;
use crate::run::Context;

/// Rows whose waits for memory are overlapped.
const OVERLAP: usize = if PREFETCH_LOADS { 256 } else { 16 };
const CACHE_LINE: usize = 64;
/// Past this much of a row, the processor reads ahead by itself.
const PREFETCHED_BYTES: usize = 512;

/// The rows, numbered as their ids are.
pub(crate) struct Held {
    pub ids: KeySet,
    pub rows: RowBlock,
    /// For each id that is stored again, the number in `copies` of the row that counts, unless that is its first.
    replaced: HashMap<usize, usize>,
    copies: RowBlock,
    /// The rows that there is room for.
    room: usize,
}

/// The old and the new bytes of a column that is laid out alike on both sides, and the size of a row.
pub(crate) type Alike<'a> = (&'a [u8], &'a [u8], usize);

impl Held {
    pub fn new(side: &Side) -> Self {
        Self {
            ids: KeySet::with_capacity(0),
            rows: side.block(),
            replaced: HashMap::new(),
            copies: side.block(),
            room: 0,
        }
    }

    /// Replaces the rows with those of the first side of `group`. `again` is given the number and the position of
    /// each id that was there already.
    pub async fn fill(
        &mut self,
        context: &Context,
        groups: &Groups,
        group: usize,
        mut again: impl FnMut(usize, u64),
    ) -> Result<()> {
        self.reset(groups.groups[group].rows[0] as usize);
        groups
            .feed(context, group, 0, &mut |block, selected| {
                self.add(&groups.sides[0], block, selected, &mut again)
            })
            .await
    }

    /// The number of distinct ids.
    pub fn len(&self) -> usize {
        self.ids.keys().len()
    }

    /// Calls `found` with each of the `selected` rows of `block`, and the number of its id if that is held.
    #[inline]
    pub fn find(&self, block: &RowBlock, selected: &[usize], mut found: impl FnMut(usize, Option<usize>)) {
        let keys = &block.rows.keys;
        let sized = |column: &BatchColumn| column.width * column.values.dtype.size().unwrap_or(0);
        let columns: Vec<(&[u8], usize)> =
            self.rows.rows.columns.iter().map(|column| (&column.values.bytes[..], sized(column))).collect();
        let guess = |row: usize| {
            self.ids.look_ahead(keys, row);
            self.ids.guess(keys.codes[row])
        };
        let mut settle = |row: usize, guess: Option<usize>| {
            let is_wrong = guess.is_some_and(|guess| !self.ids.keys().same(guess, keys, row));
            found(row, if is_wrong { self.ids.find(keys, row) } else { guess });
        };
        let mut guesses = [None; OVERLAP];
        if PREFETCH_LOADS {
            for rows in selected.chunks(OVERLAP) {
                guesses.iter_mut().zip(rows).for_each(|(place, row)| *place = guess(*row));
                guesses[..rows.len()].iter().for_each(|guess| self.prefetch(&columns, guess.unwrap_or(0)));
                rows.iter().zip(guesses).for_each(|(row, guess)| settle(*row, guess));
            }
            return;
        }
        // A later row is fetched while each is worked on.
        for turn in 0..selected.len() + OVERLAP {
            let next = selected.get(turn).and_then(|row| guess(*row));
            self.prefetch(&columns, next.unwrap_or(0));
            let due = std::mem::replace(&mut guesses[turn % OVERLAP], next);
            if let Some(earlier) = turn.checked_sub(OVERLAP) {
                settle(selected[earlier], due);
            }
        }
    }

    /// Prefetches the id with this `number`, and its row in `columns` or else its position.
    #[inline(always)]
    fn prefetch(&self, columns: &[(&[u8], usize)], number: usize) {
        prefetch(&self.ids.keys().codes, number);
        if columns.is_empty() {
            prefetch(&self.rows.positions, number);
        }
        for (bytes, size) in columns {
            let end = number * size + PREFETCHED_BYTES.min(*size);
            let mut line = number * size / CACHE_LINE * CACHE_LINE;
            while line < end {
                prefetch(bytes, line);
                line += CACHE_LINE;
            }
        }
    }

    /// Removes all rows and makes room for about `rows`, keeping the memory.
    fn reset(&mut self, rows: usize) {
        // Groups come out a little uneven. Growing for each would move to new memory, and WebAssembly returns none.
        if !(self.room / 2..self.room - self.room / 64).contains(&rows) {
            self.room = rows + rows / 32;
        }
        self.ids.reset(self.room);
        self.rows.reset(self.room);
        self.replaced.clear();
        self.copies.reset(0);
    }

    fn add(&mut self, side: &Side, block: &RowBlock, selected: &[usize], note: &mut impl FnMut(usize, u64)) {
        let keys = &block.rows.keys;
        let mut new = Vec::with_capacity(selected.len());
        let mut again = Vec::new();
        for row in selected.iter().copied() {
            self.ids.look_ahead(keys, row);
            match self.ids.insert(keys, row) {
                (_, true) => new.push(row),
                (number, false) => again.push((number, row)),
            }
        }
        self.rows.extend_without_ids(block, &new);
        for (number, row) in again {
            note(number, block.positions[row]);
            let (held, at) = self.row(number);
            if side.rank(keys.codes[row], block.positions[row])
                > side.rank(keys.codes[row], held.positions[at])
            {
                self.replaced.insert(number, self.copies.positions.len());
                self.copies.extend_without_ids(block, &[row]);
            }
        }
        if self.copies.positions.len() > 2 * self.replaced.len() {
            self.drop_outranked_copies(side);
        }
    }

    /// A file of zeros holds one id millions of times.
    fn drop_outranked_copies(&mut self, side: &Side) {
        let all = std::mem::replace(&mut self.copies, side.block());
        for copy in self.replaced.values_mut() {
            let row = std::mem::replace(copy, self.copies.positions.len());
            self.copies.extend_without_ids(&all, &[row]);
        }
    }

    /// Every column, if equal bytes are enough to show that a row of `block` is unchanged.
    pub(crate) fn alike_columns<'a>(&'a self, block: &'a RowBlock) -> Option<Vec<Alike<'a>>> {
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
    pub fn row(&self, number: usize) -> (&RowBlock, usize) {
        match if self.replaced.is_empty() { None } else { self.replaced.get(&number) } {
            Some(copy) => (&self.copies, *copy),
            None => (&self.rows, number),
        }
    }
}
