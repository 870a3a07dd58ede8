//! Elements where they lie in files: how they are laid out, read and verified.
//!
//! [`Cells`] describes a flat sequence of elements. A [`Reader`] streams it through a [`Cursor`] or gathers
//! scattered rows of it, and its [`Ledger`] learns from every streamed byte which [`Segment`]s are sound.

pub mod checksum;
mod cursor;
mod gather;
mod indirect;
mod ledger;
mod permuted;
mod reads;
mod replicas;
mod segment;
pub mod sstable;
mod strings;
mod tiles;
mod view;
pub mod whole;

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

pub use cursor::Cursor;
pub use gather::Gathered;
pub use indirect::{Indirect, RowMap};
pub use ledger::{Integrity, Ledger, Piece};
pub use permuted::Permuted;
pub(crate) use permuted::{PERMUTED_AT_ONCE, RowBits};
pub(crate) use reads::Reads;
pub use segment::{Checksum, DataFile, Segment};
use serde::{Deserialize, Serialize};
pub use strings::StringIndex;
pub use tiles::Tile;
pub use view::{Negated, View};

use crate::Error;
use crate::array::{Array, DType};
use crate::storage::{File, Source};

/// Reads [`Cells`] from a source and keeps account of their checksums.
#[derive(Clone)]
pub struct Reader {
    /// Where the bytes come from.
    pub source: Arc<dyn Source>,
    /// What is known of the checksums so far.
    pub ledger: Rc<Ledger>,
    /// Whether what it streams adds to that.
    sums: bool,
    reads: Rc<RefCell<Reads>>,
    /// The source, for reads that are not the job's own.
    unwatched: Arc<dyn Source>,
}

impl Reader {
    /// A reader that has verified nothing yet.
    pub fn new(source: Arc<dyn Source>) -> Self {
        Self::with_ledger(source, Rc::default())
    }

    /// A reader that shares `ledger` with others.
    pub(crate) fn with_ledger(source: Arc<dyn Source>, ledger: Rc<Ledger>) -> Self {
        let reads = Rc::<RefCell<Reads>>::default();
        #[expect(
            clippy::arc_with_non_send_sync,
            reason = "only a source that threads share has to be `Send`"
        )]
        let watched = Arc::new(reads::Watched { source: source.clone(), reads: reads.clone() });
        Self { source: watched, ledger, sums: true, reads, unwatched: source }
    }

    /// This reader, for bytes whose checksums are summed elsewhere.
    pub(crate) fn without_sums(&self) -> Self {
        Self { sums: false, ..self.clone() }
    }
}

/// A flat sequence of stored elements.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cells {
    /// The type that they are read as.
    pub dtype: DType,
    /// How many there are.
    pub len: u64,
    /// Where and how they lie.
    pub layout: Layout,
}

/// Where and how [`Cells`] lie.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Layout {
    /// Fixed-size elements, back to back.
    Packed(Segment),
    /// All lengths, then all contents. The index spares a reader the lengths before the part that it wants.
    Strings(Segment, Option<Arc<StringIndex>>),
    /// Messages that can only be decoded together.
    Whole(Segment, whole::WholeEncoding),
    /// A tensor of the given shape, put together from slices.
    Tiles(Vec<u64>, Vec<Tile>),
    /// Rows reached through pointers.
    Records(Box<Records>),
    /// int8 rows that are multiplied by a scale for each dimension.
    Scaled(Box<Cells>, Vec<f32>),
    /// Rows of which some are replaced.
    Patched(Box<Cells>, Box<Patch>),
    /// Rows that are picked from others.
    Indirect(Box<Indirect>),
    /// Elements at even strides within others.
    View(Box<View>),
    /// Elements that are stored in another order.
    Permuted(Box<Permuted>),
    /// The int64 numbers from the first upwards, in steps of the second. Nothing is stored.
    Counting(i64, i64),
    /// Elements that are held in memory.
    Listed(Arc<Array>),
    /// Elements that should exist but cannot be had.
    Unreadable(Error),
}

/// Rows that are each one field of a record somewhere in a set of files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Records {
    /// For each row, the number of its file.
    pub file_numbers: Cells,
    /// For each row, where its record starts.
    pub offsets: Cells,
    /// The files, sorted by number.
    pub files: Arc<[(i64, Segment)]>,
    /// Where the field starts in a record.
    pub field_offset: u64,
    /// The field's size, if it is a signed integer stored in fewer bytes than its type has.
    pub narrowed_to: Option<usize>,
    /// Elements per row.
    pub width: u64,
}

/// Replacement rows for [`Layout::Patched`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Patch {
    /// How many rows the patched cells have. Row numbers past these are ignored, as in a restore.
    pub count: u64,
    /// Elements per row.
    pub width: u64,
    /// Which rows are replaced.
    pub rows: Cells,
    /// What replaces them.
    pub values: Cells,
}

impl Cells {
    /// Cells that cannot be read, because of `reason`.
    pub fn unreadable(dtype: DType, len: u64, reason: Error) -> Self {
        Self { dtype, len, layout: Layout::Unreadable(reason) }
    }

    /// No cells.
    pub(crate) fn empty(dtype: DType) -> Self {
        Self { dtype, len: 0, layout: Layout::Listed(Array::new(dtype).into()) }
    }

    /// So many elements in `segment`, of a type that cannot be decoded.
    pub(crate) fn undecodable(segment: Segment, len: u64) -> Self {
        Self { dtype: DType::UNNAMED, len, layout: Layout::Whole(segment, whole::WholeEncoding::Unknown) }
    }

    /// The `numbers`, as int64.
    pub(crate) fn counting(numbers: Range<u64>) -> Self {
        Self {
            dtype: DType::Int64,
            len: numbers.end - numbers.start,
            layout: Layout::Counting(numbers.start as i64, 1),
        }
    }

    /// The segments that hold any of the cells.
    pub fn segments(&self) -> Vec<&Segment> {
        self.leaves(0..self.len).into_iter().flat_map(Cells::leaf_segments).collect()
    }

    /// The bytes that the cells take in files.
    pub fn stored_bytes(&self) -> u64 {
        match &self.layout {
            // The files hold other columns too.
            Layout::Records(_) | Layout::Unreadable(_) => {
                self.len.saturating_mul(self.dtype.size().unwrap_or(0) as u64)
            }
            // So does a block of a V1 file.
            Layout::Whole(_, whole::WholeEncoding::V1Block(_)) if let Some(size) = self.dtype.size() => {
                self.len.saturating_mul(size as u64)
            }
            Layout::View(view) => {
                view.base.stored_bytes().min(self.len * self.dtype.size().unwrap_or(0) as u64)
            }
            Layout::Permuted(permuted) => permuted.base.stored_bytes(),
            Layout::Tiles(_, tiles) => {
                tiles.iter().map(|tile| tile.cells.stored_bytes()).fold(0, u64::saturating_add)
            }
            _ => self.segments().iter().fold(0, |sum, segment| sum.saturating_add(segment.len)),
        }
    }

    /// Why some of the cells are known to be unreadable, without reading any.
    pub fn fault(&self) -> Option<Error> {
        self.leaves(0..self.len).into_iter().find_map(Cells::leaf_fault)
    }

    /// Whether every element is `element`, going by the index's checksum alone.
    pub fn repeats(&self, element: &[u8]) -> bool {
        let Layout::Packed(segment) = &self.layout else { return false };
        segment.fault().is_none()
            && segment.checksum == Checksum::Masked(checksum::mask(checksum::of_repeated(element, self.len)))
    }

    /// Whether the elements are known without reading.
    pub(crate) fn is_implicit(&self) -> bool {
        matches!(self.layout, Layout::Counting(..) | Layout::Listed(_))
    }

    /// Whether a part can be read without decoding all.
    pub(crate) fn is_seekable(&self) -> bool {
        !self.leaves(0..self.len).iter().any(|leaf| matches!(leaf.layout, Layout::Whole(..)))
    }

    /// Whether reading all of them verifies their segments.
    pub(crate) fn is_verified_by_reading(&self) -> bool {
        match &self.layout {
            Layout::View(_) => false,
            Layout::Tiles(_, tiles) => tiles.iter().all(|tile| tile.cells.is_verified_by_reading()),
            Layout::Permuted(permuted) => {
                permuted.base.is_verified_by_reading() && permuted.rows.is_verified_by_reading()
            }
            _ => true,
        }
    }

    /// The cells that own the stored bytes behind the elements in `range`.
    pub fn leaves(&self, range: Range<u64>) -> Vec<&Cells> {
        match &self.layout {
            Layout::Tiles(shape, tiles) => {
                let parts = tiles.iter().map(|tile| (tile, tile.elements_within(shape, &range)));
                parts
                    .filter(|(_, part)| !part.is_empty())
                    .flat_map(|(tile, part)| tile.cells.leaves(part))
                    .collect()
            }
            Layout::Records(records) => vec![self, &records.file_numbers, &records.offsets],
            Layout::Scaled(stored, _) => stored.leaves(range),
            Layout::Indirect(indirect) => indirect.base.leaves(0..indirect.base.len),
            Layout::View(view) => view.base.leaves(0..view.base.len),
            Layout::Permuted(permuted) => {
                [&permuted.base, &permuted.rows].into_iter().flat_map(|all| all.leaves(0..all.len)).collect()
            }
            Layout::Patched(base, patch) => {
                base.leaves(range).into_iter().chain([&patch.rows, &patch.values]).collect()
            }
            _ => vec![self],
        }
    }

    fn leaf_segments(&self) -> Vec<&Segment> {
        match &self.layout {
            Layout::Packed(segment) | Layout::Strings(segment, _) | Layout::Whole(segment, _) => {
                vec![segment]
            }
            Layout::Records(records) => records.files.iter().map(|(_, segment)| segment).collect(),
            _ => Vec::new(),
        }
    }

    /// A missing file of records concerns only the rows in it, so it is left to the reads of those rows.
    fn leaf_fault(&self) -> Option<Error> {
        match &self.layout {
            Layout::Unreadable(reason) => Some(reason.clone()),
            Layout::Records(_) => None,
            _ => self.leaf_segments().first()?.fault(),
        }
    }

    /// The segment that the cells lie in back to back, if they do.
    pub fn segment(&self) -> Option<&Segment> {
        match &self.layout {
            Layout::Packed(segment) | Layout::Strings(segment, _) | Layout::Whole(segment, _) => {
                Some(segment)
            }
            Layout::Scaled(stored, _) => stored.segment(),
            Layout::Indirect(indirect) => indirect.base.segment(),
            _ => None,
        }
    }

    /// The file and the position from which the elements from `index` on lie just as they are read.
    pub(crate) fn verbatim_at(&self, index: u64) -> Option<(File, u64)> {
        let Layout::Packed(Segment { data, .. }) = &self.layout else { return None };
        self.offset_of(index).filter(|_| !data.big_endian).map(|offset| (data.file.clone(), offset))
    }

    /// The position in its file of the element at `index`, where that follows from the index alone.
    pub fn offset_of(&self, index: u64) -> Option<u64> {
        match &self.layout {
            Layout::Packed(segment) => Some(segment.offset + index * self.dtype.size()? as u64),
            Layout::Scaled(stored, _) => stored.offset_of(index),
            Layout::Indirect(indirect) => indirect.base.offset_of(indirect.element(index)),
            _ => None,
        }
    }

    /// The number that `row` has where it is stored.
    pub(crate) fn stored_row(&self, row: u64) -> u64 {
        if let Layout::Indirect(indirect) = &self.layout { indirect.map.get(row) } else { row }
    }
}
