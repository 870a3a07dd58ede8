//! How large the rows are that two tables share, and how far they have moved in all.

use serde::{Deserialize, Serialize};

use super::distance::equal;
use crate::array::DType;
use crate::rows::batch::BatchColumn;

/// Sums over the ids that both tables have, and whose rows are finite in both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scale {
    /// How many those are.
    pub rows: u64,
    /// How many of them were not all zeros in the old table.
    pub were_nonzero: u64,
    /// How many of those are all zeros in the new one.
    pub zeroed: u64,
    /// The sums of the squares of their old values, of their new ones, and of the differences.
    squares: [f64; 3],
    /// Whether they are alike in the old table, and in the new one.
    likeness: [Likeness; 2],
}

/// Whether some rows are all the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Likeness {
    #[default]
    NoRows,
    /// All have this fingerprint.
    Same(u64),
    Distinct,
}

impl Likeness {
    #[inline]
    fn and(self, other: impl FnOnce() -> Self) -> Self {
        if self == Self::Distinct {
            return self;
        }
        match (self, other()) {
            (Self::NoRows, only) | (only, Self::NoRows) => only,
            (ours, theirs) if ours == theirs => ours,
            _ => Self::Distinct,
        }
    }
}

impl Scale {
    /// The norm of all differences over the norm of the old rows. It is infinite if those were zeros and have moved.
    pub fn drift(&self) -> Option<f64> {
        let [old, _, differences] = self.squares;
        (self.rows > 0).then(|| if differences == 0.0 { 0.0 } else { (differences / old).sqrt() })
    }

    /// The norm of the new rows over that of the old ones, unless those were zeros.
    pub fn ratio(&self) -> Option<f64> {
        let [old, new, _] = self.squares;
        (old > 0.0).then(|| (new / old).sqrt())
    }

    /// Whether rows that differed have all become the same.
    pub fn has_collapsed(&self) -> bool {
        matches!(self.likeness, [Likeness::Distinct, Likeness::Same(_)])
    }

    /// The root mean square of the distances that the rows have moved.
    pub fn distance(&self) -> Option<f64> {
        (self.rows > 0).then(|| (self.squares[2] / self.rows as f64).sqrt())
    }

    /// Adds a pair of rows, of which the new one has the squared norm `square`. Says whether the row was zeroed.
    #[inline]
    pub(super) fn add(
        &mut self,
        old: &BatchColumn,
        old_row: usize,
        new: &BatchColumn,
        row: usize,
        square: f64,
    ) -> bool {
        let are_numbers = old.values.dtype.is_real() && new.values.dtype.is_real();
        if !(are_numbers && old.has(old_row) && new.has(row) && old.width == new.width) {
            return false;
        }
        let before = old.elements(old_row..old_row + 1);
        let after = new.elements(row..row + 1);
        let bytes = [old.values.bytes_of(before.clone()), new.values.bytes_of(after.clone())];
        let squares = if old.values.dtype == new.values.dtype && equal(bytes[0], bytes[1]) {
            [square, square, 0.0]
        } else if (old.values.dtype, new.values.dtype) == (DType::Float32, DType::Float32) {
            squares_of_singles(bytes[0], bytes[1])
        } else {
            let number = |column: &BatchColumn, at| column.values.get(at).to_f64().unwrap_or(f64::NAN);
            before
                .zip(after)
                .map(|(before, after)| terms(number(old, before), number(new, after)))
                .fold([0.0; 3], sum)
        };
        if !(squares[0] + squares[1]).is_finite() {
            return false;
        }
        let was_nonzero = squares[0] > 0.0;
        let is_zeroed = was_nonzero && squares[1] == 0.0;
        self.rows += 1;
        self.were_nonzero += u64::from(was_nonzero);
        self.zeroed += u64::from(is_zeroed);
        self.squares = sum(self.squares, squares);
        for (likeness, bytes) in self.likeness.iter_mut().zip(bytes) {
            *likeness = likeness.and(|| Likeness::Same(farmhash2::fingerprint64(bytes)));
        }
        is_zeroed
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        self.were_nonzero += other.were_nonzero;
        self.zeroed += other.zeroed;
        self.squares = sum(self.squares, other.squares);
        self.likeness = [0, 1].map(|side| self.likeness[side].and(|| other.likeness[side]));
    }
}

#[inline(always)]
fn terms(old: f64, new: f64) -> [f64; 3] {
    [old * old, new * new, (new - old) * (new - old)]
}

#[inline(always)]
fn sum(a: [f64; 3], b: [f64; 3]) -> [f64; 3] {
    std::array::from_fn(|index| a[index] + b[index])
}

/// The sums of [`terms`] over two rows of float32, in lanes that the compiler vectorises.
#[inline]
fn squares_of_singles(old: &[u8], new: &[u8]) -> [f64; 3] {
    const LANES: usize = 4;
    let widen = |bytes: &[u8; 4]| f64::from(f32::from_le_bytes(*bytes));
    let (old, old_rest) = old.as_chunks::<4>().0.as_chunks::<LANES>();
    let (new, new_rest) = new.as_chunks::<4>().0.as_chunks::<LANES>();
    let mut lanes = [[0.0; LANES]; 3];
    for (old, new) in old.iter().zip(new) {
        for lane in 0..LANES {
            let terms = terms(widen(&old[lane]), widen(&new[lane]));
            (0..3).for_each(|index| lanes[index][lane] += terms[index]);
        }
    }
    let rest = old_rest.iter().zip(new_rest).map(|(old, new)| terms(widen(old), widen(new)));
    rest.fold(lanes.map(|[a, b, c, d]| (a + c) + (b + d)), sum)
}
