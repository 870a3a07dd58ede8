//! Rows as they lie in the buckets of a shuffle.

use serde::{Deserialize, Serialize};

use super::RowBlock;
use crate::array::{Array, DType, Keys};
use crate::rows::batch::BatchColumn;
use crate::run::shuffle::Dealt;

/// The rows that one task has dealt to one bucket.
#[derive(Serialize, Deserialize)]
pub(crate) struct Frame {
    rows: usize,
    /// Their ids, if those are kept.
    ids: Array,
    /// Their positions, if those are kept, as `u32` counted from `first`.
    offsets: Array,
    first: u64,
    columns: Vec<BatchColumn>,
}

impl Frame {
    /// Replaces the rows of `block` with these.
    pub fn unpack(self, block: &mut RowBlock) {
        let offsets = self.offsets.bytes.as_chunks().0.iter();
        block.positions.clear();
        block.positions.extend(offsets.map(|offset| self.first + u64::from(u32::from_le_bytes(*offset))));
        block.rows.keys.load(&self.ids);
        block.rows.columns = self.columns;
    }

    fn bytes(&self) -> usize {
        const LENGTHS_BYTES: usize = 32;
        let arrays = self.columns.iter().map(|column| &column.values).chain([&self.ids, &self.offsets]);
        arrays.map(|array| array.bytes.len() + 4 * array.ends.len() + LENGTHS_BYTES).sum()
    }
}

/// A frame for each bucket, while a task fills them.
pub(crate) struct Frames {
    frames: Vec<Frame>,
    /// About how many rows each will get.
    expected: usize,
    /// For the block being added: its rows in order of their buckets, and where each bucket's end.
    order: Vec<usize>,
    ends: Vec<usize>,
}

impl Frames {
    /// A frame's positions must be less than twice this past its first.
    pub const REACH: u64 = 1 << 31;

    /// So many frames, for about so many `rows` like those of `model`. `first` gives each one's least position.
    pub fn new(model: &RowBlock, buckets: usize, rows: usize, first: impl Fn(usize) -> u64) -> Self {
        let mean = rows / buckets.max(1);
        let expected = mean + mean / 8;
        let frame = |bucket| {
            let mut columns = model.rows.columns.clone();
            columns.iter_mut().for_each(|column| column.values.reserve(expected * column.width));
            let ids = Array::new(DType::Int64);
            Frame { rows: 0, ids, offsets: Array::new(DType::UInt32), first: first(bucket), columns }
        };
        Self { frames: (0..buckets).map(frame).collect(), expected, order: Vec::new(), ends: Vec::new() }
    }

    /// Adds each of the `selected` rows of a block to the frame of its `bucket`.
    #[inline]
    pub fn add(
        &mut self,
        selected: &[usize],
        bucket: impl Fn(usize) -> usize,
        keys: Option<&Keys>,
        positions: Option<&[u64]>,
        columns: &[BatchColumn],
    ) {
        self.sort(selected, bucket);
        let mut start = 0;
        for (frame, end) in self.frames.iter_mut().zip(&self.ends) {
            let rows = &self.order[std::mem::replace(&mut start, *end)..*end];
            if rows.is_empty() {
                continue;
            }
            let room = if frame.rows == 0 { self.expected } else { 0 };
            match keys {
                Some(Keys { text: Some(text), .. }) => {
                    frame.ids.dtype = DType::String;
                    frame.ids.extend_with_rows(text, 1, rows);
                }
                Some(Keys { codes, .. }) => {
                    frame.ids.reserve(room);
                    frame.ids.extend_with(rows.iter().map(|row| codes[*row].to_le_bytes()));
                }
                None => {}
            }
            if let Some(positions) = positions {
                let offset = |row: &usize| ((positions[*row] - frame.first) as u32).to_le_bytes();
                frame.offsets.reserve(room);
                frame.offsets.extend_with(rows.iter().map(offset));
            }
            for (column, theirs) in frame.columns.iter_mut().zip(columns) {
                column.extend_with_rows(frame.rows, theirs, rows);
            }
            frame.rows += rows.len();
        }
    }

    /// A counting sort, so that each frame is appended to once for a block.
    #[inline]
    fn sort(&mut self, selected: &[usize], bucket: impl Fn(usize) -> usize) {
        self.ends.clear();
        self.ends.resize(self.frames.len(), 0);
        selected.iter().for_each(|row| self.ends[bucket(*row)] += 1);
        let mut start = 0;
        for count in &mut self.ends {
            start += std::mem::replace(count, start);
        }
        self.order.resize(selected.len(), 0);
        for row in selected {
            let next = &mut self.ends[bucket(*row)];
            self.order[*next] = *row;
            *next += 1;
        }
    }

    /// Puts the frames that have rows in `dealt`, for the buckets from `first_bucket` on.
    pub fn finish(self, first_bucket: usize, dealt: &mut Dealt) {
        dealt.reserve(self.frames.iter().map(Frame::bytes).sum());
        for (bucket, frame) in (first_bucket..).zip(self.frames).filter(|(_, frame)| frame.rows > 0) {
            dealt.push(bucket, &frame);
        }
    }
}
