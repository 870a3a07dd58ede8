//! Reading cells in order.

use std::collections::BTreeMap;
use std::ops::Range;

use super::indirect::IndirectCursor;
use super::strings::StringCursor;
use super::{Cells, Checksum, Layout, PERMUTED_AT_ONCE, Patch, Reader, Segment, tiles, whole};
use crate::array::{Array, DType, Keys};
use crate::storage::ByteStream;
use crate::{Result, limits};

impl Reader {
    /// Starts to read the elements in `range` of `cells`. Reading them all adds their checksum to the ledger.
    pub async fn cursor<'a>(&'a self, cells: &'a Cells, range: Range<u64>) -> Result<Cursor<'a>> {
        self.note_cells(cells);
        let size = cells.dtype.size().unwrap_or(1) as u64;
        let state = match &cells.layout {
            Layout::Packed(segment) => {
                CursorState::Packed(self.summing(segment, range.start * size..range.end * size)?)
            }
            Layout::Strings(segment, index) => CursorState::Strings(
                StringCursor::open(self, segment, index.as_deref(), cells.len, &range).await?,
            ),
            Layout::Whole(segment, encoding) => {
                CursorState::Decoded(whole::read(self, cells, segment, encoding).await?)
            }
            Layout::Scaled(stored, scale) => {
                let stored = Box::pin(self.cursor(stored, range.clone())).await?;
                CursorState::Scaled(Box::new(stored), scale)
            }
            Layout::Patched(base, patch) => {
                let rows = Box::pin(self.patched_rows(patch, &range)).await?;
                CursorState::Patched(Box::new(Box::pin(self.cursor(base, range.clone())).await?), rows)
            }
            Layout::Tiles(shape, all) => {
                CursorState::Tiles(Box::pin(tiles::TileCursor::open(self, shape, all, &range)).await?)
            }
            // Records are in no order, so fetching many at once lets neighbours share a read.
            Layout::Records(records) => {
                CursorState::Window(range.start, Box::pin(self.records(cells, records, &range)).await?)
            }
            Layout::Indirect(indirect) => {
                CursorState::Indirect(Box::new(Box::pin(IndirectCursor::open(self, indirect, &range)).await?))
            }
            Layout::Permuted(permuted) if let Some(copy) = &permuted.copy => {
                return Box::pin(self.cursor(copy, range)).await;
            }
            Layout::View(_) | Layout::Permuted(_) => CursorState::Rearranged(Rearranged {
                reader: self,
                cells,
                window: Array::new(cells.dtype),
                held: range.start..range.start,
                end: range.end,
            }),
            Layout::Counting(first, step) => CursorState::Counting(*first, *step),
            Layout::Listed(all) => CursorState::Listed(all),
            Layout::Unreadable(reason) => return Err(reason.clone()),
        };
        Ok(Cursor { dtype: cells.dtype, left: range, state })
    }

    /// Reads the elements in `range` of `cells`.
    pub async fn read(&self, cells: &Cells, range: Range<u64>) -> Result<Array> {
        let mut array = Array::new(cells.dtype);
        let count = range.end - range.start;
        self.cursor(cells, range).await?.next(count, &mut array).await?;
        Ok(array)
    }

    /// Reads all of `cells`, which must be few, and fails unless they are sound.
    pub(crate) async fn read_all(&self, cells: &Cells) -> Result<Array> {
        let array = self.read(cells, 0..cells.len).await?;
        self.ledger.of(cells).require_undamaged()?;
        Ok(array)
    }

    /// Starts to read `range` of the bytes of `segment`.
    pub(super) fn summing<'a>(&'a self, segment: &'a Segment, range: Range<u64>) -> Result<Summing<'a>> {
        let stream = self.source.stream(&segment.data.file, segment.locate(range.clone())?);
        Ok(Summing { reader: self, segment, stream, done: range.start, range, crc: 0 })
    }

    /// The replacement rows that touch the elements in `range`, by their first element.
    async fn patched_rows(&self, patch: &Patch, range: &Range<u64>) -> Result<BTreeMap<u64, Array>> {
        let numbers = Keys::from(&self.read_all(&patch.rows).await?).codes;
        let start_of = |number: i64| {
            let start = u64::try_from(number).ok().filter(|row| *row < patch.count)? * patch.width;
            (start < range.end && start + patch.width > range.start).then_some(start)
        };
        let (wanted, starts): (Vec<u64>, Vec<u64>) =
            (0..).zip(numbers).filter_map(|(index, number)| Some((index, start_of(number)?))).unzip();
        let rows = self.gather(&patch.values, patch.width, &wanted).await.complete()?;
        let width = patch.width as usize;
        let row = |number: usize| rows.slice(number * width..(number + 1) * width);
        Ok(starts.into_iter().enumerate().map(|(number, start)| (start, row(number))).collect())
    }
}

/// Bytes of a segment in order, with their running checksum.
pub(super) struct Summing<'a> {
    reader: &'a Reader,
    segment: &'a Segment,
    stream: Box<dyn ByteStream + 'a>,
    range: Range<u64>,
    done: u64,
    crc: u32,
}

impl Summing<'_> {
    /// Replaces `bytes` with the next `len`.
    pub(super) async fn next(&mut self, len: u64, bytes: &mut Vec<u8>) -> Result<()> {
        limits::check("bytes in one piece", len, limits::WHOLE_BYTES)
            .map_err(|e| e.within(&self.segment.tensor))?;
        bytes.resize(len as usize, 0);
        if len == 0 {
            return Ok(());
        }
        self.stream.fill(bytes).await?;
        if self.reader.sums && self.segment.checksum != Checksum::None {
            self.crc = self.segment.checksum.extend(self.crc, bytes);
            self.done += len;
            if self.done == self.range.end {
                self.reader.ledger.record(self.segment, self.range.clone(), self.crc);
            }
        }
        Ok(())
    }
}

enum CursorState<'a> {
    Packed(Summing<'a>),
    Strings(StringCursor<'a>),
    Decoded(Array),
    /// Elements from this one on.
    Window(u64, Array),
    Scaled(Box<Cursor<'a>>, &'a [f32]),
    Patched(Box<Cursor<'a>>, BTreeMap<u64, Array>),
    Tiles(tiles::TileCursor<'a>),
    Indirect(Box<IndirectCursor<'a>>),
    Rearranged(Rearranged<'a>),
    Counting(i64, i64),
    Listed(&'a Array),
}

/// Elements that are not stored in order. They are put in order a large window at a time, since each window
/// may take a pass over all that is stored.
struct Rearranged<'a> {
    reader: &'a Reader,
    cells: &'a Cells,
    window: Array,
    /// The elements in the window.
    held: Range<u64>,
    end: u64,
}

impl Rearranged<'_> {
    async fn next(&mut self, mut range: Range<u64>, array: &mut Array) -> Result<()> {
        array.clear();
        while !range.is_empty() {
            if range.start == self.held.end {
                self.read_window().await?;
            }
            let end = range.end.min(self.held.end);
            if self.held == (range.start..end) && array.is_empty() {
                std::mem::swap(array, &mut self.window);
            } else {
                array.extend_from(
                    &self.window,
                    (range.start - self.held.start) as usize..(end - self.held.start) as usize,
                );
            }
            range.start = end;
        }
        Ok(())
    }

    async fn read_window(&mut self) -> Result<()> {
        let start = self.held.end;
        let next = |len: u64| start..self.end.min(start + len);
        self.window = Array::new(self.cells.dtype);
        self.window = match &self.cells.layout {
            Layout::View(view) => view.read(self.reader, next(view.window())).await?,
            Layout::Permuted(permuted) => permuted.read(self.reader, next(PERMUTED_AT_ONCE)).await?,
            _ => unreachable!("other layouts are stored in order"),
        };
        self.held = next(self.window.len() as u64);
        Ok(())
    }
}

/// A position in some [`Cells`].
pub struct Cursor<'a> {
    dtype: DType,
    left: Range<u64>,
    state: CursorState<'a>,
}

impl Cursor<'_> {
    /// The elements that are still to be read.
    pub fn left(&self) -> Range<u64> {
        self.left.clone()
    }

    /// Replaces `array` with the next `count` elements, or with all that are left if those are fewer.
    pub async fn next(&mut self, count: u64, array: &mut Array) -> Result<()> {
        let count = count.min(self.left.end - self.left.start);
        let range = self.left.start..self.left.start + count;
        let size = self.dtype.size().unwrap_or(1);
        limits::check("bytes in one piece", count.saturating_mul(size as u64), limits::WHOLE_BYTES)?;
        self.left.start = range.end;
        array.dtype = self.dtype;
        array.ends.clear();
        match &mut self.state {
            CursorState::Packed(bytes) => {
                bytes.next(count * size as u64, &mut array.bytes).await?;
                to_little_endian(bytes.segment, array);
            }
            CursorState::Strings(strings) => strings.next(count as usize, array).await?,
            CursorState::Decoded(all) => *array = all.slice(range.start as usize..range.end as usize),
            CursorState::Window(first, all) => {
                *array = all.slice((range.start - *first) as usize..(range.end - *first) as usize);
            }
            CursorState::Scaled(stored, scale) => {
                Box::pin(stored.next(count, array)).await?;
                *array = dequantise(array, scale, range.start);
            }
            CursorState::Patched(base, rows) => {
                Box::pin(base.next(count, array)).await?;
                let straddling = rows.range(..range.start).next_back();
                for (start, row) in straddling.into_iter().chain(rows.range(range.clone())) {
                    let (from, to) = (range.start.max(*start), range.end.min(start + row.len() as u64));
                    if from < to {
                        let new = row.bytes_of((from - start) as usize..(to - start) as usize);
                        array.bytes[(from - range.start) as usize * size..][..new.len()].copy_from_slice(new);
                    }
                }
            }
            CursorState::Tiles(tiles) => Box::pin(tiles.next(range, array)).await?,
            CursorState::Indirect(rows) => Box::pin(rows.next(range, array)).await?,
            CursorState::Rearranged(elements) => Box::pin(elements.next(range, array)).await?,
            CursorState::Listed(all) => *array = all.slice(range.start as usize..range.end as usize),
            CursorState::Counting(first, step) => {
                array.bytes.resize(count as usize * size, 0);
                for (bytes, number) in array.bytes.as_chunks_mut().0.iter_mut().zip(range.start as i64..) {
                    *bytes = first.wrapping_add(number.wrapping_mul(*step)).to_le_bytes();
                }
            }
        }
        Ok(())
    }
}

pub(super) fn to_little_endian(segment: &Segment, array: &mut Array) {
    if segment.data.big_endian {
        array.swap_byte_order();
    }
}

/// Real values from the int8 `stored`, which starts at element number `first`.
pub(super) fn dequantise(stored: &Array, scale: &[f32], first: u64) -> Array {
    let scales = scale.iter().cycle().skip((first % scale.len().max(1) as u64) as usize);
    let values = stored.bytes.iter().zip(scales).map(|(byte, scale)| f32::from(*byte as i8) * scale);
    Array::from_bytes(DType::Float32, values.flat_map(f32::to_le_bytes).collect())
}
