//! Elements that lie at even strides within others, as those of a transposed or sliced tensor do.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::whole::WholeEncoding;
use super::{Cells, Checksum, Layout, Reader, Segment};
use crate::array::{Array, DType};
use crate::{Result, bail, text};

/// Stored elements are read in one piece if at least one in this many is wanted.
const SPARSEST: u64 = 4;

/// Element `(i, j, …)` is number `offset + i * strides[0] + j * strides[1] + …` of `base`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    /// The stored elements.
    pub base: Cells,
    offset: u64,
    /// There is at least one.
    axes: Vec<Axis>,
    negated: Negated,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Axis {
    len: u64,
    stride: u64,
}

/// Which parts of each float are stored with the opposite sign.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Negated {
    /// The real part.
    pub real: bool,
    /// The imaginary part, if there is one.
    pub imaginary: bool,
}

impl Cells {
    /// A [`View`] of these cells.
    pub fn view(&self, offset: u64, shape: &[u64], strides: &[u64], negated: Negated) -> Result<Self> {
        let dtype = self.dtype;
        if shape.contains(&0) {
            return Ok(Self::empty(dtype));
        }
        let axes = shape.iter().zip(strides).map(|(len, stride)| Axis { len: *len, stride: *stride });
        let last = axes
            .clone()
            .try_fold(offset, |last, axis| last.checked_add((axis.len - 1).checked_mul(axis.stride)?));
        let is_inside = shape.len() == strides.len() && last.is_some_and(|last| last < self.len);
        let Some(len) = dtype.elements_in(shape).filter(|_| is_inside) else {
            bail!(
                Damaged,
                "expected a view within {}, found the shape {} with strides {} from element {offset}",
                text::counted(self.len, "stored element"),
                text::shape(shape),
                text::shape(strides)
            );
        };
        if negated != Negated::default()
            && !dtype.is_complex()
            && !matches!(dtype, DType::Float16 | DType::BFloat16 | DType::Float32 | DType::Float64)
        {
            bail!(Damaged, "expected floats in a negated view, found {dtype}");
        }
        let axes = merged(axes);
        let is_stretch = matches!(axes[..], [Axis { stride: 1, .. }]) && negated == Negated::default();
        let layout = match &self.layout {
            _ if is_stretch && len == self.len => self.layout.clone(),
            // No element of these can be read, whichever is meant.
            Layout::Unreadable(_) | Layout::Whole(_, WholeEncoding::Unknown) => self.layout.clone(),
            // A checksum covers the whole segment, so only one without can be cut.
            Layout::Packed(segment) if is_stretch && segment.checksum == Checksum::None => {
                let size = dtype.size().unwrap_or(1) as u64;
                Layout::Packed(Segment {
                    offset: segment.offset + offset * size,
                    len: len * size,
                    ..segment.clone()
                })
            }
            _ => Layout::View(Box::new(View { base: self.clone(), offset, axes, negated })),
        };
        Ok(Self { dtype, len, layout })
    }

    /// The elements in `range`.
    pub(crate) fn stretch(&self, range: Range<u64>) -> Result<Self> {
        self.view(range.start, &[range.end - range.start], &[1], Negated::default())
    }
}

/// `axes` without those of one element, and with those that continue each other as one.
fn merged(axes: impl Iterator<Item = Axis>) -> Vec<Axis> {
    let mut merged: Vec<Axis> = Vec::new();
    for axis in axes.filter(|axis| axis.len > 1) {
        match merged.last_mut() {
            Some(outer) if Some(outer.stride) == axis.len.checked_mul(axis.stride) => {
                *outer = Axis { len: outer.len * axis.len, ..axis };
            }
            _ => merged.push(axis),
        }
    }
    if merged.is_empty() { vec![Axis { len: 1, stride: 1 }] } else { merged }
}

impl View {
    /// How many elements are best read at once: few enough for the cache if they are stored in order, and else many.
    pub(super) fn window(&self) -> u64 {
        if self.axes.is_sorted_by_key(|axis| std::cmp::Reverse(axis.stride)) { 1 << 18 } else { 1 << 22 }
    }

    /// Reads the elements in `range`.
    pub(super) async fn read(&self, reader: &Reader, range: Range<u64>) -> Result<Array> {
        let mut boxes = Vec::new();
        cut_into_boxes(self.offset, &self.axes, range, &mut boxes);
        let mut array = Array::new(self.base.dtype);
        for (offset, mut axes) in boxes {
            let stored = reader.read_runs(&self.base, &runs(offset, &mut axes)).await?;
            copy(&stored, 0, &axes, &mut array);
        }
        self.negated.apply(&mut array);
        Ok(array)
    }
}

/// Adds the boxes that make up the flat `range`, in order, each as its offset and axes.
fn cut_into_boxes(offset: u64, axes: &[Axis], range: Range<u64>, boxes: &mut Vec<(u64, Vec<Axis>)>) {
    let Some((outer, inner)) = axes.split_first().filter(|_| !range.is_empty()) else { return };
    let per_index: u64 = inner.iter().map(|axis| axis.len).product();
    let head_end = range.start.next_multiple_of(per_index).min(range.end);
    let tail_start = (range.end / per_index * per_index).max(head_end);
    let start_of = |flat: u64| offset + flat / per_index * outer.stride;
    let within = |part: Range<u64>| part.start % per_index..part.start % per_index + (part.end - part.start);
    if range.start < head_end {
        cut_into_boxes(start_of(range.start), inner, within(range.start..head_end), boxes);
    }
    if head_end < tail_start {
        let whole = Axis { len: (tail_start - head_end) / per_index, ..*outer };
        boxes.push((start_of(head_end), [&[whole], inner].concat()));
    }
    if tail_start < range.end {
        cut_into_boxes(start_of(tail_start), inner, within(tail_start..range.end), boxes);
    }
}

/// The runs of stored elements that hold a box. Its strides become those within the runs laid end to end.
fn runs(offset: u64, axes: &mut [Axis]) -> Vec<Range<u64>> {
    let mut by_stride: Vec<&mut Axis> = axes.iter_mut().filter(|axis| axis.stride > 0).collect();
    by_stride.sort_by_key(|axis| axis.stride);
    let mut starts = vec![offset];
    let mut span = 1;
    let mut wanted = 1;
    for axis in by_stride {
        let wider = span + (axis.len - 1) * axis.stride;
        if starts.len() == 1 && wider <= SPARSEST * wanted * axis.len {
            span = wider;
            wanted *= axis.len;
        } else {
            let stride = std::mem::replace(&mut axis.stride, span * starts.len() as u64);
            starts = (0..axis.len)
                .flat_map(|index| starts.iter().map(move |start| start + index * stride))
                .collect();
        }
    }
    starts.into_iter().map(|start| start..start + span).collect()
}

/// Appends the box of `stored` that starts at `offset`, in row-major order.
fn copy(stored: &Array, offset: u64, axes: &[Axis], array: &mut Array) {
    let start = offset as usize;
    match axes {
        [] => {}
        [Axis { len, stride: 1 }] => array.extend_from(stored, start..start + *len as usize),
        [Axis { len, stride }] => {
            let elements = Vec::from_iter((0..*len).map(|index| (offset + index * stride) as usize));
            array.extend_with_rows(stored, 1, &elements);
        }
        [outer, inner @ ..] => {
            (0..outer.len).for_each(|index| copy(stored, offset + index * outer.stride, inner, array));
        }
    }
}

impl Negated {
    fn apply(self, array: &mut Array) {
        const SIGN: u8 = 0x80;
        let Some(size) = array.dtype.size().filter(|_| self != Self::default()) else { return };
        let is_complex = array.dtype.is_complex();
        let real_size = if is_complex { size / 2 } else { size };
        for element in array.bytes.chunks_exact_mut(size) {
            if self.real {
                element[real_size - 1] ^= SIGN;
            }
            if self.imaginary && is_complex {
                element[size - 1] ^= SIGN;
            }
        }
    }
}
