//! Means and spreads for each dimension, with the extremes and zeros over all.

use serde::{Deserialize, Serialize};

use super::Real;

/// The count, mean and summed squared deviation of some numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moments {
    /// How many.
    pub count: u64,
    /// Their mean; 0 if there are none.
    pub mean: f64,
    deviation: f64,
}

impl Moments {
    /// Adds `other`'s numbers (Chan, Golub and LeVeque's update).
    pub(crate) fn merge(&mut self, other: &Self) {
        if self.count == 0 {
            *self = *other;
        } else if other.count > 0 {
            let step = other.mean - self.mean;
            let share = other.count as f64 / (self.count + other.count) as f64;
            self.deviation += other.deviation + step * step * share * self.count as f64;
            self.mean += step * share;
            self.count += other.count;
        }
    }

    /// The population standard deviation.
    pub fn std(&self) -> f64 {
        (self.deviation / self.count.max(1) as f64).sqrt()
    }
}

/// Narrow rows are taken several at a time, to fill at least this many lanes.
const FEWEST_LANES: usize = 128;
/// Lines of lanes that are added up before the sums are stored.
const BLOCK: usize = 4;

/// Running sums over the finite numbers in rows of one width.
pub struct Sums {
    width: usize,
    /// Sums are taken from a number of the same dimension, so that a large mean does not swamp a small spread.
    origins: Vec<f64>,
    sums: Vec<f64>,
    squares: Vec<f64>,
    counts: Vec<u64>,
    /// The least and the greatest.
    pub range: (f64, f64),
    /// How many are zero.
    pub zeros: u64,
}

impl Sums {
    /// Sums for rows like `first`.
    pub(crate) fn starting_at<T: Real>(first: &[T]) -> Self {
        let lanes = first.len() * FEWEST_LANES.div_ceil(first.len().max(1));
        let origins = first
            .iter()
            .map(|value| (*value).into())
            .map(|value: f64| if value.is_finite() { value } else { 0.0 });
        Self {
            width: first.len(),
            origins: origins.cycle().take(lanes).collect(),
            sums: vec![0.0; lanes],
            squares: vec![0.0; lanes],
            counts: vec![0; lanes],
            range: (f64::INFINITY, f64::NEG_INFINITY),
            zeros: 0,
        }
    }

    /// Adds whole rows. It is much faster if they are known to be `all_finite`.
    pub fn add<T: Real>(&mut self, values: &[T], all_finite: bool) {
        let lanes = self.origins.len().max(1);
        let (blocks, rest) =
            values.split_at(if all_finite { values.len() - values.len() % (BLOCK * lanes) } else { 0 });
        if !blocks.is_empty() {
            add_blocks(blocks, &self.origins, &mut self.sums, &mut self.squares);
            let (least, greatest, zeros) = extremes(blocks);
            self.counts.iter_mut().for_each(|count| *count += (blocks.len() / lanes) as u64);
            self.range = (self.range.0.min(least), self.range.1.max(greatest));
            self.zeros += zeros;
        }
        for (lane, value) in (0..lanes).cycle().zip(rest.iter().map(|value| (*value).into())) {
            if f64::is_finite(value) {
                let offset = value - self.origins[lane];
                self.sums[lane] += offset;
                self.squares[lane] += offset * offset;
                self.counts[lane] += 1;
                self.range = (self.range.0.min(value), self.range.1.max(value));
                self.zeros += u64::from(value == 0.0);
            }
        }
    }

    /// The moments of each dimension.
    pub fn dimensions(&self) -> Vec<Moments> {
        let mut dimensions = vec![Moments::default(); self.width];
        for (lane, count) in self.counts.iter().copied().enumerate().filter(|(_, count)| *count > 0) {
            let offset = self.sums[lane] / count as f64;
            let deviation = (self.squares[lane] - offset * self.sums[lane]).max(0.0);
            dimensions[lane % self.width].merge(&Moments {
                count,
                mean: self.origins[lane] + offset,
                deviation,
            });
        }
        dimensions
    }
}

#[cfg_attr(target_arch = "x86_64", multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2")))]
fn add_blocks<T: Real>(values: &[T], origins: &[f64], sums: &mut [f64], squares: &mut [f64]) {
    let lanes = origins.len();
    let (sums, squares) = (&mut sums[..lanes], &mut squares[..lanes]);
    for block in values.chunks_exact(BLOCK * lanes) {
        let line = |number: usize| &block[number * lanes..][..lanes];
        let (a, b, c, d) = (line(0), line(1), line(2), line(3));
        for lane in 0..lanes {
            let offset = |line: &[T]| line[lane].into() - origins[lane];
            let (a, b, c, d) = (offset(a), offset(b), offset(c), offset(d));
            sums[lane] += (a + b) + (c + d);
            squares[lane] += (a * a + b * b) + (c * c + d * d);
        }
    }
}

/// The least and greatest of some finite numbers, and how many are zero.
#[cfg_attr(target_arch = "x86_64", multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2")))]
fn extremes<T: Real>(values: &[T]) -> (f64, f64, u64) {
    let mut least = values[0].key();
    let mut greatest = values[0].key();
    let mut zeros = 0u32;
    for value in values {
        (least, greatest) = (least.min(value.key()), greatest.max(value.key()));
        zeros += u32::from(*value == T::default());
    }
    (T::from_key(least).into(), T::from_key(greatest).into(), zeros.into())
}
