//! A tensor that is stored in slices, read as if it were whole.
//!
//! Row-major order within a slice agrees with row-major order in the whole. So any flat range of the whole
//! takes one flat range of each slice, and slices are read in order however they cut the tensor.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Cells, Cursor, Reader};
use crate::array::Array;
use crate::{Result, bail};

/// A box within a tensor, and its elements.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tile {
    /// Its first index on each axis.
    pub start: Vec<u64>,
    /// Its length on each axis.
    pub shape: Vec<u64>,
    /// Its elements, row-major.
    pub cells: Cells,
}

impl Tile {
    /// The tile's own elements that fall in the flat `range` of a tensor of shape `whole`.
    pub(super) fn elements_within(&self, whole: &[u64], range: &Range<u64>) -> Range<u64> {
        self.elements_before(whole, range.start)..self.elements_before(whole, range.end)
    }

    fn elements_before(&self, whole: &[u64], mut flat: u64) -> u64 {
        if self.cells.len == 0 {
            return 0;
        }
        if flat >= whole.iter().product() {
            return self.cells.len;
        }
        let mut whole_stride = whole.iter().product::<u64>();
        let mut stride = self.cells.len;
        let mut before = 0;
        for ((dim, start), len) in whole.iter().zip(&self.start).zip(&self.shape) {
            whole_stride /= dim;
            stride /= len;
            let index = flat / whole_stride;
            flat %= whole_stride;
            before += index.saturating_sub(*start).min(*len) * stride;
            if !(*start..start + len).contains(&index) {
                break;
            }
        }
        before
    }

    /// The flat index in the whole of the tile's element number `number`.
    fn flat_index(&self, whole: &[u64], mut number: u64) -> u64 {
        let (mut flat, mut stride) = (0, 1);
        for ((dim, start), len) in whole.iter().zip(&self.start).zip(&self.shape).rev() {
            flat += (start + number % len) * stride;
            number /= len;
            stride *= dim;
        }
        flat
    }

    /// How many of the tile's elements at a time are neighbours in the whole.
    fn line_len(&self, whole: &[u64]) -> u64 {
        let cut = whole.iter().zip(&self.shape).rposition(|(dim, len)| dim != len).unwrap_or(0);
        self.shape[cut..].iter().product()
    }
}

/// A position in a sliced tensor.
pub(super) struct TileCursor<'a> {
    whole: &'a [u64],
    tiles: Vec<(&'a Tile, Cursor<'a>, Array)>,
}

impl<'a> TileCursor<'a> {
    pub(super) async fn open(
        reader: &'a Reader,
        whole: &'a [u64],
        all: &'a [Tile],
        range: &Range<u64>,
    ) -> Result<Self> {
        let mut tiles = Vec::new();
        for tile in all {
            let elements = tile.elements_within(whole, range);
            if !elements.is_empty() {
                tiles.push((tile, reader.cursor(&tile.cells, elements).await?, Array::new(tile.cells.dtype)));
            }
        }
        Ok(Self { whole, tiles })
    }

    pub(super) async fn next(&mut self, range: Range<u64>, array: &mut Array) -> Result<()> {
        for (tile, cursor, read) in &mut self.tiles {
            let elements = tile.elements_within(self.whole, &range);
            cursor.next(elements.end - elements.start, read).await?;
        }
        match self.side_by_side(&range) {
            Some(parts) => {
                interleave(&parts, ((range.end - range.start) / self.whole[1]) as usize, array);
                Ok(())
            }
            None => self.join_lines(range, array),
        }
    }

    /// What the tiles read, from left to right, if `range` is whole rows of a matrix and each has some columns of all.
    fn side_by_side(&self, range: &Range<u64>) -> Option<Vec<&Array>> {
        let &[_, width] = self.whole else { return None };
        if range.is_empty() || !range.start.is_multiple_of(width) || !range.end.is_multiple_of(width) {
            return None;
        }
        let rows = (range.end - range.start) / width;
        let mut tiles: Vec<_> = self.tiles.iter().filter(|(_, _, read)| !read.is_empty()).collect();
        tiles.sort_by_key(|(tile, ..)| tile.start[1]);
        let mut column = 0;
        for (tile, _, read) in &tiles {
            read.dtype.size()?;
            if tile.start[1] != column || read.len() as u64 != rows * tile.shape[1] {
                return None;
            }
            column += tile.shape[1];
        }
        (column == width).then(|| tiles.iter().map(|(_, _, read)| read).collect())
    }

    /// Fills `array` with what the tiles read of `range`, however they cut it.
    fn join_lines(&self, range: Range<u64>, array: &mut Array) -> Result<()> {
        // Each line is its flat index in the whole, its tile, and its place among what that tile read.
        let mut lines = Vec::new();
        for (number, (tile, ..)) in self.tiles.iter().enumerate() {
            let elements = tile.elements_within(self.whole, &range);

            let line_len = tile.line_len(self.whole);
            let mut at = elements.start;
            while at < elements.end {
                let end = elements.end.min((at / line_len + 1) * line_len);
                lines.push((
                    tile.flat_index(self.whole, at),
                    number,
                    (at - elements.start) as usize..(end - elements.start) as usize,
                ));
                at = end;
            }
        }
        lines.sort_by_key(|line| line.0);
        array.clear();
        let mut next = range.start;
        for (flat, number, part) in lines {
            if flat < next {
                bail!(Damaged, "two slices hold element {flat}, so its value is ambiguous");
            } else if flat > next {
                break;
            }
            next += part.len() as u64;
            array.extend_from(&self.tiles[number].2, part);
        }
        if next < range.end {
            bail!(Damaged, "no slice holds element {next}");
        }
        Ok(())
    }
}

/// Fills `array` with so many `rows`, each of which is that row of every one of `parts` in turn.
fn interleave(parts: &[&Array], rows: usize, array: &mut Array) {
    #[inline(always)]
    fn spread(part: &[u8], line_bytes: usize, target: &mut [u8], row_bytes: usize) {
        for (row, line) in target.chunks_mut(row_bytes).zip(part.chunks_exact(line_bytes)) {
            row[..line_bytes].copy_from_slice(line);
        }
    }
    let row_bytes = parts.iter().map(|part| part.bytes.len()).sum::<usize>() / rows;
    array.bytes.resize(rows * row_bytes, 0);
    let mut offset = 0;
    for Array { bytes, .. } in parts {
        let target = &mut array.bytes[offset..];
        // A copy of a known size needs no call to `memcpy`.
        match bytes.len() / rows {
            16 => spread(bytes, 16, target, row_bytes),
            32 => spread(bytes, 32, target, row_bytes),
            64 => spread(bytes, 64, target, row_bytes),
            128 => spread(bytes, 128, target, row_bytes),
            other => spread(bytes, other, target, row_bytes),
        }
        offset += bytes.len() / rows;
    }
}
