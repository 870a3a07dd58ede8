//! Rows that are picked from other cells, as a vocabulary picks a matrix's.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Cells, Cursor, Reader};
use crate::Result;
use crate::array::Array;

/// The elements of the base that are held at a time.
const BLOCK_ELEMENTS: u64 = 32 << 10;

/// Row `i` is row `map.get(i)` of `base`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Indirect {
    /// The stored rows.
    pub base: Cells,
    /// Elements per row. It is not 0.
    pub width: u64,
    /// Which are picked.
    pub map: Arc<RowMap>,
}

/// Row numbers that never go down, so that reading them in order reads the base in order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RowMap {
    /// For each stretch of consecutive rows, its first index and its first row.
    stretches: Vec<(u64, u64)>,
    len: u64,
}

impl FromIterator<u64> for RowMap {
    fn from_iter<I: IntoIterator<Item = u64>>(rows: I) -> Self {
        let mut map = Self::default();
        for row in rows {
            if map.stretches.last().is_none_or(|(index, first)| first + (map.len - index) != row) {
                map.stretches.push((map.len, row));
            }
            map.len += 1;
        }
        map
    }
}

impl RowMap {
    /// The row at `index`.
    pub fn get(&self, index: u64) -> u64 {
        let (start, row) = self.stretches[self.stretches.partition_point(|(start, _)| *start <= index) - 1];
        row + (index - start)
    }
}

impl Indirect {
    /// The number in the base of the element at `index`.
    pub(super) fn element(&self, index: u64) -> u64 {
        self.map.get(index / self.width) * self.width + index % self.width
    }

    /// The elements of the base to read for `range`. They include the rows that are not picked, so that
    /// neighbouring ranges meet, and reading all of them verifies the base.
    fn covering(&self, range: &Range<u64>) -> Range<u64> {
        if range.is_empty() {
            return 0..0;
        }
        let rows = range.start / self.width..range.end.div_ceil(self.width);
        let start = rows.start.checked_sub(1).map_or(0, |before| self.map.get(before) + 1);
        let end = match rows.end == self.map.len {
            true => self.base.len,
            false => (self.map.get(rows.end - 1) + 1) * self.width,
        };
        start.min(self.map.get(rows.start)) * self.width..end
    }
}

pub(super) struct IndirectCursor<'a> {
    indirect: &'a Indirect,
    base: Cursor<'a>,
    /// The whole rows of the base that were read last.
    block: Array,
    end: u64,
}

impl<'a> IndirectCursor<'a> {
    pub async fn open(reader: &'a Reader, indirect: &'a Indirect, range: &Range<u64>) -> Result<Self> {
        let base = reader.cursor(&indirect.base, indirect.covering(range)).await?;
        Ok(Self { indirect, base, block: Array::new(indirect.base.dtype), end: range.end })
    }

    async fn read_block(&mut self) -> Result<()> {
        self.base.next(BLOCK_ELEMENTS.next_multiple_of(self.indirect.width), &mut self.block).await
    }

    /// Replaces `array` with the elements in `range`, which follows the last one.
    pub async fn next(&mut self, range: Range<u64>, array: &mut Array) -> Result<()> {
        let width = self.indirect.width;
        array.clear();
        let mut index = range.start;
        while index < range.end {
            let element = self.indirect.element(index);
            while element >= self.base.left().start {
                self.read_block().await?;
            }
            let start = self.block.len() - (self.base.left().start - element) as usize;
            let len = (width - index % width).min(range.end - index);
            array.extend_from(&self.block, start..start + len as usize);
            index += len;
        }
        while range.end == self.end && !self.base.left().is_empty() {
            self.read_block().await?;
        }
        Ok(())
    }
}
