//! A stored tensor and its slices.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::array::DType;
use crate::stored::{Cells, Layout, Segment, Tile};

/// A tensor that an index lists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tensor {
    /// Its stored name.
    pub name: Arc<str>,
    /// The type of its elements.
    pub dtype: DType,
    /// The shape of the whole.
    pub shape: Vec<u64>,
    /// Whether DeepRec flagged it as part of a hash table.
    pub hashed: bool,
    /// Whether it is in the layout that hash tables have before a save's merge.
    pub unmerged: bool,
    /// Its slices, in order. A tensor that is stored whole has one.
    pub slices: Vec<StoredSlice>,
}

/// One stored piece of a tensor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredSlice {
    /// Its place in the tensor, and its elements.
    pub tile: Tile,
    /// For a hash table, the buckets whose rows it holds.
    pub buckets: Option<Range<u64>>,
}

impl StoredSlice {
    /// The only slice of a tensor that is stored whole.
    pub fn whole(shape: &[u64], cells: Cells) -> Self {
        Self { tile: Tile { start: vec![0; shape.len()], shape: shape.to_vec(), cells }, buckets: None }
    }
}

/// A way in which slices fail to cover their tensor exactly once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Flaw {
    /// These two slices share elements.
    Overlap(usize, usize),
    /// This many elements are in no slice.
    Hole(u64),
}

impl Tensor {
    /// A tensor of which only the name and type are known, because of `reason`.
    pub(crate) fn unreadable(name: Arc<str>, dtype: DType, reason: Error) -> Self {
        let slices = vec![StoredSlice::whole(&[], Cells::unreadable(dtype, 1, reason))];
        Self { name, dtype, shape: Vec::new(), hashed: false, unmerged: false, slices }
    }

    /// A tensor that is stored whole.
    pub(crate) fn whole(name: Arc<str>, shape: &[u64], cells: Cells) -> Self {
        Self::of_slices(name, cells.dtype, shape, vec![StoredSlice::whole(shape, cells)])
    }

    /// A tensor of `slices`, which are in any order. One without elements needs none.
    pub(crate) fn of_slices(
        name: Arc<str>,
        dtype: DType,
        shape: &[u64],
        mut slices: Vec<StoredSlice>,
    ) -> Self {
        if shape.contains(&0) {
            slices = vec![StoredSlice::whole(shape, Cells::empty(dtype))];
        }
        let mut tensor = Self { name, dtype, shape: shape.to_vec(), hashed: false, unmerged: false, slices };
        tensor.order_slices();
        tensor
    }

    /// The number of elements.
    pub fn elements(&self) -> u64 {
        self.shape.iter().product()
    }

    /// The length of the first dimension; 1 for a scalar.
    pub fn rows(&self) -> u64 {
        self.shape.first().copied().unwrap_or(1)
    }

    /// The shape without its first dimension.
    pub(crate) fn row_shape(&self) -> &[u64] {
        self.shape.get(1..).unwrap_or_default()
    }

    /// All elements in row-major order, however the tensor is sliced.
    pub fn cells(&self) -> Cells {
        match &self.slices[..] {
            [only] if only.tile.shape == self.shape => only.tile.cells.clone(),
            slices => {
                let tiles = slices.iter().map(|slice| slice.tile.clone()).collect();
                Cells {
                    dtype: self.dtype,
                    len: self.elements(),
                    layout: Layout::Tiles(self.shape.clone(), tiles),
                }
            }
        }
    }

    /// The segments that hold it.
    pub fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.slices.iter().flat_map(|slice| slice.tile.cells.segments())
    }

    /// The bytes that it takes in files.
    pub fn stored_bytes(&self) -> u64 {
        self.slices.iter().fold(0, |sum, slice| sum.saturating_add(slice.tile.cells.stored_bytes()))
    }

    /// Whether the slices are whole rows that follow each other from the first to the last, as they usually are.
    fn is_cut_by_rows(&self) -> bool {
        let end = self.slices.iter().try_fold(0, |row, StoredSlice { tile, .. }| {
            let follows = tile.start.first() == Some(&row) && tile.shape[1..] == *self.row_shape();
            follows.then(|| row + tile.shape[0])
        });
        end == Some(self.rows())
    }

    /// How the slices fail to cover the tensor exactly once, if they do.
    pub fn flaw(&self) -> Option<Flaw> {
        if self.is_cut_by_rows() {
            return None;
        }
        let tiles: Vec<&Tile> = self.slices.iter().map(|slice| &slice.tile).collect();
        // Sweeping along the axis with the most distinct starts keeps the pairs to compare few.
        let distinct = |axis: &usize| {
            tiles.iter().map(|tile| tile.start[*axis]).collect::<std::collections::HashSet<_>>().len()
        };
        let mut order: Vec<usize> = (0..tiles.len()).filter(|number| tiles[*number].cells.len > 0).collect();
        if order.len() > 1 {
            let Some(axis) = (0..self.shape.len()).max_by_key(distinct) else {
                return Some(Flaw::Overlap(0, 1));
            };
            order.sort_by_key(|number| tiles[*number].start[axis]);
            let meet = |a: &Tile, b: &Tile, axis: usize| {
                a.start[axis] < b.start[axis] + b.shape[axis] && b.start[axis] < a.start[axis] + a.shape[axis]
            };
            for (place, a) in order.iter().enumerate() {
                let mut near = order[place + 1..].iter().take_while(|b| meet(tiles[*a], tiles[**b], axis));
                if let Some(b) =
                    near.find(|b| (0..self.shape.len()).all(|axis| meet(tiles[*a], tiles[**b], axis)))
                {
                    return Some(Flaw::Overlap(*a, *b));
                }
            }
        }
        let covered = tiles.iter().fold(0u64, |sum, tile| sum.saturating_add(tile.cells.len));
        (covered < self.elements()).then(|| Flaw::Hole(self.elements() - covered))
    }

    /// Sorts the slices. Before the merge each starts at row 0, so they are numbered on as the merge would.
    pub(crate) fn order_slices(&mut self) {
        let begin = |slice: &StoredSlice| slice.buckets.as_ref().map(|buckets| buckets.start);
        self.slices.sort_by(|a, b| (begin(a), &a.tile.start).cmp(&(begin(b), &b.tile.start)));
        if self.unmerged {
            self.shape[0] = 0;
            for StoredSlice { tile, .. } in &mut self.slices {
                tile.start[0] = self.shape[0];
                self.shape[0] = self.shape[0].saturating_add(tile.shape[0]);
            }
        }
    }

    /// Takes the slices of `other` if it is another part's share of this tensor.
    pub(crate) fn absorb(&mut self, other: &mut Tensor) -> bool {
        let same_shape = match self.unmerged || other.unmerged {
            true => self.shape.len() == other.shape.len() && self.row_shape() == other.row_shape(),
            false => self.shape == other.shape,
        };
        let same = self.name == other.name && self.dtype == other.dtype && same_shape;
        if same {
            self.unmerged |= other.unmerged;
            self.slices.append(&mut other.slices);
        }
        same
    }
}
