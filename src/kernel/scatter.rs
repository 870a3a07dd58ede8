//! The mean of rows, and the sums of products of their deviations from it.

use serde::{Deserialize, Serialize};

use super::Real;

/// Products are summed in tiles of this many rows and columns, which stay in registers.
const TILE_ROWS: usize = 4;
const TILE_COLUMNS: usize = 8;
/// The rows that each tile is summed over at a time.
const BLOCK_ROWS: usize = 128;

/// What the covariance of some rows follows from. Rows with a NaN or an infinity are only counted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scatter {
    /// The finite rows.
    pub rows: u64,
    /// The others.
    pub non_finite: u64,
    /// The mean of each dimension.
    pub mean: Vec<f64>,
    /// For each pair of dimensions, row by row.
    pub products: Vec<f64>,
}

impl Scatter {
    /// Adds the rows of `other`.
    pub fn merge(&mut self, other: Self) {
        let non_finite = self.non_finite + other.non_finite;
        if self.rows == 0 {
            *self = other;
        } else if other.rows > 0 {
            let share = other.rows as f64 / (self.rows + other.rows) as f64;
            let gaps: Vec<f64> =
                other.mean.iter().zip(&self.mean).map(|(theirs, ours)| theirs - ours).collect();
            for (index, (ours, theirs)) in self.products.iter_mut().zip(other.products).enumerate() {
                *ours +=
                    theirs + gaps[index / gaps.len()] * gaps[index % gaps.len()] * self.rows as f64 * share;
            }
            self.mean.iter_mut().zip(gaps).for_each(|(mean, gap)| *mean += gap * share);
            self.rows += other.rows;
        }
        self.non_finite = non_finite;
    }
}

/// Sums a [`Scatter`].
pub struct ScatterSums {
    width: usize,
    /// The width, rounded up to whole tiles.
    stride: usize,
    /// The first finite row. Sums of what is left after it is subtracted lose no digits to a large mean.
    origin: Vec<f64>,
    sums: Vec<f64>,
    /// The tiles on and above the diagonal.
    products: Vec<f64>,
    block: Vec<f64>,
    rows: u64,
    non_finite: u64,
}

impl ScatterSums {
    /// For rows of `width` numbers, which is not 0.
    pub fn new(width: usize) -> Self {
        let stride = width.next_multiple_of(TILE_COLUMNS);
        let [sums, products, block] = [1, stride, BLOCK_ROWS].map(|rows| vec![0.0; rows * stride]);
        Self { width, stride, origin: Vec::new(), sums, products, block, rows: 0, non_finite: 0 }
    }

    /// Adds whole rows.
    pub fn add<T: Real>(&mut self, values: &[T]) {
        if self.origin.is_empty() {
            let first =
                values.chunks_exact(self.width).find(|row| row.iter().all(|value| value.widen().is_finite()));
            self.origin.extend(first.into_iter().flatten().map(|value| value.widen()));
        }
        for rows in values.chunks(BLOCK_ROWS * self.width) {
            let count = rows.len() / self.width;
            let finite = if self.origin.is_empty() { 0 } else { add_block(self, rows) };
            self.rows += finite as u64;
            self.non_finite += (count - finite) as u64;
        }
    }

    /// The result.
    pub fn finish(self) -> Scatter {
        let Self { width, stride, rows, non_finite, .. } = self;
        let offset = |dimension: usize| self.sums[dimension] / rows as f64;
        let product = |index: usize| {
            let (a, b) = (index / width, index % width);
            self.products[a.min(b) * stride + a.max(b)] - offset(a.min(b)) * self.sums[a.max(b)]
        };
        let mean =
            self.origin.iter().enumerate().map(|(dimension, origin)| origin + offset(dimension)).collect();
        Scatter { rows, non_finite, mean, products: (0..width * width).map(product).collect() }
    }
}

/// Adds at most [`BLOCK_ROWS`], and gives how many were finite.
#[cfg_attr(target_arch = "x86_64", multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2")))]
fn add_block<T: Real>(this: &mut ScatterSums, values: &[T]) -> usize {
    let ScatterSums { width, stride, .. } = *this;
    let is_finite = |values: &[T]| values.iter().fold(true, |all, value| all & value.widen().is_finite());
    let all_are_finite = is_finite(values);
    let mut count = 0;
    for row in values.chunks_exact(width).filter(|row| all_are_finite || is_finite(row)) {
        let (places, place_rest) = this.block[count * stride..][..width].as_chunks_mut::<TILE_COLUMNS>();
        let (chunks, rest) = row.as_chunks::<TILE_COLUMNS>();
        let (origins, origin_rest) = this.origin.as_chunks::<TILE_COLUMNS>();
        for ((place, chunk), origin) in places.iter_mut().zip(chunks).zip(origins) {
            *place = std::array::from_fn(|lane| chunk[lane].widen() - origin[lane]);
        }
        for ((place, value), origin) in place_rest.iter_mut().zip(rest).zip(origin_rest) {
            *place = value.widen() - origin;
        }
        count += 1;
    }
    let block = &this.block[..count * stride];
    for left in (0..stride).step_by(TILE_COLUMNS) {
        let mut sums = [0.0; TILE_COLUMNS];
        for row in block.chunks_exact(stride) {
            sums.iter_mut().zip(&row[left..][..TILE_COLUMNS]).for_each(|(sum, value)| *sum += value);
        }
        this.sums[left..].iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
        for top in (0..width.min(left + TILE_COLUMNS)).step_by(TILE_ROWS) {
            let mut tile = [[0.0; TILE_COLUMNS]; TILE_ROWS];
            for row in block.chunks_exact(stride) {
                let down = row.as_chunks::<TILE_ROWS>().0[top / TILE_ROWS];
                let across = row.as_chunks::<TILE_COLUMNS>().0[left / TILE_COLUMNS];
                for line in 0..TILE_ROWS {
                    tile[line] = std::array::from_fn(|lane| tile[line][lane] + down[line] * across[lane]);
                }
            }
            for (line, sums) in std::hint::black_box(tile).into_iter().enumerate() {
                this.products[(top + line) * stride + left..]
                    .iter_mut()
                    .zip(sums)
                    .for_each(|(total, sum)| *total += sum);
            }
        }
    }
    count
}
