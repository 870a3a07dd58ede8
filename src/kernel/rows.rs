//! One sum for each row.

use super::Real;

const LANES: usize = 4;

/// Replaces `out` with, for each row, the sum of `term` of each value and its counterpart in `vector`.
#[inline(always)]
fn sums<T: Real>(values: &[T], vector: &[f64], out: &mut Vec<f64>, term: impl Fn(f64, f64) -> f64) {
    out.resize(values.len() / vector.len().max(1), 0.0);
    if let [only] = vector {
        return out.iter_mut().zip(values).for_each(|(sum, value)| *sum = term((*value).into(), *only));
    }
    let (others, other_rest) = vector.as_chunks::<{ 2 * LANES }>();
    for (sum, row) in out.iter_mut().zip(values.chunks_exact(vector.len().max(1))) {
        let (chunks, rest) = row.as_chunks::<{ 2 * LANES }>();
        let mut lanes = [0.0; LANES];
        for (chunk, other) in chunks.iter().zip(others) {
            let terms: [f64; 2 * LANES] = std::array::from_fn(|lane| term(chunk[lane].into(), other[lane]));
            lanes = std::array::from_fn(|lane| lanes[lane] + (terms[lane] + terms[lane + LANES]));
        }
        // Stored whole, or the compiler would split the lanes to suit the sum below.
        let [a, b, c, d] = std::hint::black_box(lanes);
        *sum = rest
            .iter()
            .zip(other_rest)
            .fold((a + c) + (b + d), |sum, (value, other)| sum + term((*value).into(), *other));
    }
}

/// The squared norm of each row. `width` is any slice as long as a row.
#[cfg_attr(target_arch = "x86_64", multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2")))]
pub(crate) fn squared_norms<T: Real>(values: &[T], width: &[f64], out: &mut Vec<f64>) {
    sums(values, width, out, |value, _| value * value);
}

/// Each row's dot product with `vector`.
#[cfg_attr(target_arch = "x86_64", multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2")))]
pub(crate) fn dot_products<T: Real>(values: &[T], vector: &[f64], out: &mut Vec<f64>) {
    sums(values, vector, out, |value, other| value * other);
}

/// Each row's squared distance from `vector`.
#[cfg_attr(target_arch = "x86_64", multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2")))]
pub(crate) fn squared_distances<T: Real>(values: &[T], vector: &[f64], out: &mut Vec<f64>) {
    sums(values, vector, out, |value, other| (value - other) * (value - other));
}
