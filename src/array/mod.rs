//! Decoded data in memory: element types, single values, flat arrays and ids.

mod dtype;
mod keys;
mod scalar;
mod set;

use std::ops::Range;

pub use dtype::DType;
pub(crate) use keys::fingerprint;
pub use keys::{Id, Keys};
pub use scalar::Scalar;
use serde::{Deserialize, Serialize, Serializer};
pub use set::KeySet;
pub(crate) use set::{PREFETCH_LOADS, Sieve, prefetch};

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

    /// Appends the `rows` of `other`, which has the same type and `width` elements in a row.
    #[inline]
    pub(crate) fn extend_with_rows(&mut self, other: &Array, width: usize, rows: &[usize]) {
        // For rows this short, a call to `memcpy` costs more than the copy.
        match self.dtype.size().map(|size| size * width) {
            Some(4) => self.extend_with(rows.iter().map(|row| other.bytes.as_chunks::<4>().0[*row])),
            Some(8) => self.extend_with(rows.iter().map(|row| other.bytes.as_chunks::<8>().0[*row])),
            _ => rows.iter().for_each(|row| self.extend_from(other, row * width..(row + 1) * width)),
        }
    }

    /// Appends `pieces` of the bytes of a type of fixed size.
    #[inline]
    pub(crate) fn extend_with<const N: usize>(&mut self, pieces: impl ExactSizeIterator<Item = [u8; N]>) {
        let start = self.bytes.len();
        self.bytes.resize(start + pieces.len() * N, 0);
        self.bytes[start..]
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(pieces)
            .for_each(|(place, piece)| *place = piece);
    }

    /// Makes room for `count` more elements, if their size is fixed.
    pub(crate) fn reserve(&mut self, count: usize) {
        self.bytes.reserve_exact(count * self.dtype.size().unwrap_or(0));
    }

    /// Replaces the elements from `index` on with those in `range` of `other`, which has the same type of fixed size.
    #[inline]
    pub(crate) fn overwrite(&mut self, index: usize, other: &Array, range: Range<usize>) {
        let start = self.start_of(index);
        let new = other.bytes_of(range);
        self.bytes[start..][..new.len()].copy_from_slice(new);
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

    /// The same as [`Array::to_json`], without building it first.
    pub fn as_json(&self) -> impl Serialize {
        ArrayJson(self)
    }

    /// The elements as a JSON array.
    pub fn to_json(&self) -> serde_json::Value {
        self.iter().map(Scalar::to_json).collect()
    }
}

struct ArrayJson<'a>(&'a Array);

impl Serialize for ArrayJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let floats = self.0.bytes.as_chunks().0.iter().map(|bytes| f64::from(f32::from_le_bytes(*bytes)));
        match self.0.dtype == DType::Float32 && floats.clone().all(f64::is_finite) {
            true => serializer.collect_seq(floats),
            false => serializer.collect_seq(self.0.iter().map(Scalar::to_json)),
        }
    }
}
