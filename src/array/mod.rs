//! Decoded data in memory: element types, single values, flat arrays and ids.

mod dtype;
mod keys;
mod scalar;
mod set;

use std::ops::Range;

pub use dtype::DType;
pub use keys::{Id, Keys};
pub use scalar::Scalar;
use serde::{Deserialize, Serialize};
pub use set::KeySet;
pub(crate) use set::Sieve;

/// A flat run of elements of one type, little-endian.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Array {
    /// The elements' type.
    pub dtype: DType,
    /// The elements, back to back.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// Where each element ends in `bytes`. Empty for types of fixed size.
    pub ends: Vec<usize>,
}

impl Array {
    /// An array with no elements.
    pub fn new(dtype: DType) -> Self {
        Self::from_bytes(dtype, Vec::new())
    }

    /// An array of a fixed-size type from its little-endian bytes.
    pub fn from_bytes(dtype: DType, bytes: Vec<u8>) -> Self {
        Self { dtype, bytes, ends: Vec::new() }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.dtype.size().map_or(self.ends.len(), |size| self.bytes.len() / size)
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Removes all elements and keeps the memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    /// The bytes of the elements in `range`.
    #[inline]
    pub fn bytes_of(&self, range: Range<usize>) -> &[u8] {
        &self.bytes[self.start_of(range.start)..self.start_of(range.end)]
    }

    #[inline]
    fn start_of(&self, index: usize) -> usize {
        match self.dtype.size() {
            Some(size) => index * size,
            None => index.checked_sub(1).map_or(0, |before| self.ends[before]),
        }
    }

    /// The element at `index`.
    pub fn get(&self, index: usize) -> Scalar<'_> {
        Scalar::decode(self.dtype, self.bytes_of(index..index + 1))
    }

    /// All elements in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Scalar<'_>> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Appends one element from its bytes.
    pub fn push(&mut self, element: &[u8]) {
        self.bytes.extend_from_slice(element);
        if self.dtype.size().is_none() {
            self.ends.push(self.bytes.len());
        }
    }

    /// Appends `count` zeros, or empty strings.
    pub fn push_blank(&mut self, count: usize) {
        match self.dtype.size() {
            Some(size) => self.bytes.resize(self.bytes.len() + count * size, 0),
            None => self.ends.resize(self.ends.len() + count, self.bytes.len()),
        }
    }

    /// Appends the elements in `range` of `other`, which has the same type.
    #[inline]
    pub fn extend_from(&mut self, other: &Array, range: Range<usize>) {
        if self.dtype.size().is_none() {
            let (from, to) = (other.start_of(range.start), self.bytes.len());
            self.ends.extend(other.ends[range.clone()].iter().map(|end| end - from + to));
        }
        self.bytes.extend_from_slice(other.bytes_of(range));
    }

    /// A copy of the elements in `range`.
    pub fn slice(&self, range: Range<usize>) -> Array {
        let mut part = Array::new(self.dtype);
        part.extend_from(self, range);
        part
    }

    /// Reverses the bytes of each number.
    pub fn swap_byte_order(&mut self) {
        if let Some(size) = self.dtype.size() {
            let part = if self.dtype.is_complex() { size / 2 } else { size };
            self.bytes.chunks_exact_mut(part).for_each(<[u8]>::reverse);
        }
    }

    /// The Euclidean norm, if the elements are numbers.
    pub fn norm(&self) -> Option<f64> {
        self.iter().try_fold(0.0, |norm: f64, value| {
            // `hypot` does not overflow, but it lets an infinity hide a NaN.
            let value = value.magnitude()?;
            Some(if norm.is_nan() || value.is_nan() { f64::NAN } else { norm.hypot(value) })
        })
    }

    /// The elements as a JSON array.
    pub fn to_json(&self) -> serde_json::Value {
        self.iter().map(Scalar::to_json).collect()
    }
}
