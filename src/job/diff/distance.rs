//! Whether elements are equal, and how far apart they are.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::array::{Array, DType, Scalar};

/// Numbers are equal if `|new − old| ≤ absolute + relative × |old|`, as in NumPy's `isclose`. NaN equals NaN.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tolerance {
    /// The difference that is always allowed.
    pub absolute: f64,
    /// The share of the old value that is allowed besides.
    pub relative: f64,
}

/// How some pairs of elements differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Differences {
    /// The pairs that are not equal.
    pub changed: u64,
    /// The sum of their squared differences.
    pub squares: f64,
    /// Their largest difference; NaN if any is.
    pub largest: f64,
}

impl Differences {
    #[inline]
    pub fn add(&mut self, gap: f64) {
        self.changed += 1;
        self.squares += gap * gap;
        self.largest = larger(self.largest, gap);
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.changed += other.changed;
        self.squares += other.squares;
        self.largest = larger(self.largest, other.largest);
    }
}

/// For rows this short, a call to `memcmp` costs more than the comparison.
#[inline]
pub(super) fn equal(a: &[u8], b: &[u8]) -> bool {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let ((a_words, a_rest), (b_words, b_rest)) = (a_rest.as_chunks::<4>(), b_rest.as_chunks::<4>());
    a.iter().zip(b).all(|(a, b)| a == b)
        && a_words.iter().zip(b_words).all(|(a, b)| a == b)
        && a_rest.iter().zip(b_rest).all(|(a, b)| a == b)
}

/// Unlike `f64::max`, this keeps a NaN.
#[inline]
pub(super) fn larger(a: f64, b: f64) -> f64 {
    // The first is a selection, where a branch would often be mispredicted.
    let larger = if b > a { b } else { a };
    if b.is_nan() { b } else { larger }
}

impl Tolerance {
    #[inline]
    fn allows(self, gap: f64, old: f64, new: f64) -> bool {
        gap == 0.0
            || gap.is_finite() && gap <= self.absolute + self.relative * old.abs()
            || !old.is_finite() && (old == new || old.is_nan() && new.is_nan())
    }
}

/// Calls `changed` with the number and the difference of each unequal pair, among the `elements` of `old` and as
/// many of `new` from `start`. Strings that differ are 0 apart. Where the types differ, values are compared.
#[inline]
pub(super) fn compare(
    old: &Array,
    elements: Range<usize>,
    new: &Array,
    start: usize,
    tolerance: Option<Tolerance>,
    mut changed: impl FnMut(usize, f64),
) {
    let same_type = old.dtype == new.dtype;
    let len = elements.len();
    if same_type && old.dtype == DType::Float32 {
        let old = old.bytes_of(elements).as_chunks().0;
        let new = new.bytes_of(start..start + len).as_chunks().0;
        for (number, (old, new)) in old.iter().zip(new).enumerate().filter(|(_, (old, new))| old != new) {
            let (old, new) = (f64::from(f32::from_le_bytes(*old)), f64::from(f32::from_le_bytes(*new)));
            if !tolerance.is_some_and(|tolerance| tolerance.allows((new - old).abs(), old, new)) {
                changed(number, (new - old).abs());
            }
        }
        return;
    }
    let tolerance = tolerance.or((!same_type).then_some(Tolerance::default()));
    for (number, (at, new_at)) in elements.zip(start..).enumerate() {
        if same_type && old.bytes_of(at..at + 1) == new.bytes_of(new_at..new_at + 1) {
            continue;
        }
        let (old, new) = (old.get(at), new.get(new_at));
        let size = |value: Scalar<'_>| value.to_f64().or(value.magnitude()).unwrap_or_default();
        match new.distance(old) {
            Some(gap) if tolerance.is_some_and(|tolerance| tolerance.allows(gap, size(old), size(new))) => {}
            gap => changed(number, gap.unwrap_or_default()),
        }
    }
}

/// Whether any of these `elements` is NaN or infinite.
#[inline]
pub(super) fn has_non_finite(array: &Array, elements: Range<usize>) -> bool {
    match array.dtype {
        DType::Float32 => array
            .bytes_of(elements)
            .as_chunks()
            .0
            .iter()
            .fold(false, |any, bytes| any | !f32::from_le_bytes(*bytes).is_finite()),
        dtype if dtype.is_float() || dtype.is_complex() => {
            elements.into_iter().any(|at| array.get(at).magnitude().is_some_and(|size| !size.is_finite()))
        }
        _ => false,
    }
}

/// The Euclidean distance between two rows of numbers, if they are as long as each other. A NaN or an infinity
/// that stays as it was makes it NaN.
pub fn between(old: &Array, new: &Array) -> Option<f64> {
    (old.len() == new.len() && old.dtype.size().and(new.dtype.size()).is_some()).then(|| {
        let mut spread = Differences::default();
        compare(old, 0..old.len(), new, 0, None, |_, gap| spread.add(gap));
        if spread.squares.is_finite() && has_non_finite(new, 0..new.len()) {
            f64::NAN
        } else {
            spread.squares.sqrt()
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unequal(old: &Array, new: &Array, tolerance: Option<Tolerance>) -> Vec<usize> {
        let mut numbers = Vec::new();
        compare(old, 0..old.len(), new, 0, tolerance, |number, _| numbers.push(number));
        numbers
    }

    fn floats(values: &[f32]) -> Array {
        Array::from_bytes(DType::Float32, values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    #[test]
    fn equal_means_equal_bits_unless_there_is_a_tolerance() {
        let old = floats(&[0.0, f32::NAN, f32::NAN, 1.0, 100.0, f32::INFINITY, f32::INFINITY, 1.0]);
        let new = floats(&[-0.0, f32::NAN, -f32::NAN, 1.25, 101.0, f32::INFINITY, 1.0, f32::NAN]);
        assert_eq!(unequal(&old, &new, None), [0, 2, 3, 4, 6, 7]);
        assert_eq!(unequal(&old, &new, Some(Tolerance { absolute: 0.25, relative: 0.0 })), [4, 6, 7]);
        assert_eq!(unequal(&old, &new, Some(Tolerance { absolute: 0.0, relative: 0.02 })), [3, 6, 7]);
    }

    #[test]
    fn large_integers_and_other_types_are_compared_exactly() {
        let int = |value: i64| Array::from_bytes(DType::Int64, value.to_le_bytes().into());
        assert_eq!(between(&int(1 << 60), &int((1 << 60) + 1)), Some(1.0));
        let doubles = Array::from_bytes(
            DType::Float64,
            [0.5f64, 0.1].iter().flat_map(|value| value.to_le_bytes()).collect(),
        );
        assert_eq!(unequal(&floats(&[0.5, 0.1]), &doubles, None), [1]);
    }
}
