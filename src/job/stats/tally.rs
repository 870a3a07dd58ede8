//! What one task learns of one column, and how tasks' results merge.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Figures;
use crate::array::{Array, DType};
use crate::kernel::{self, BinCounts, Decoder, Histogram, Moments, Real, Sums, with_numbers};
use crate::rows::Examples;
use crate::table::Column;

/// How many rows with the largest norms are kept.
const LARGEST: usize = 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub rows: u64,
    /// Of the finite numbers; reversed if there are none.
    pub range: (f64, f64),
    /// The same without rounding, for integers.
    pub integer_range: Option<(i128, i128)>,
    pub zeros: u64,
    pub nan: u64,
    pub infinite: u64,
    pub dimensions: Vec<Moments>,
    pub values: Histogram,
    pub norms: Histogram,
    pub ages: Histogram,
    pub zero_rows: Examples,
    pub not_finite_rows: Examples,
    /// Norms and positions, the largest first.
    pub largest: Vec<(f64, u64)>,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            rows: 0,
            range: (f64::INFINITY, f64::NEG_INFINITY),
            integer_range: None,
            zeros: 0,
            nan: 0,
            infinite: 0,
            dimensions: Vec::new(),
            values: Histogram::default(),
            norms: Histogram::default(),
            ages: Histogram::default(),
            zero_rows: Examples::default(),
            not_finite_rows: Examples::default(),
            largest: Vec::new(),
        }
    }
}

fn span_of(a: Option<(i128, i128)>, b: Option<(i128, i128)>) -> Option<(i128, i128)> {
    a.into_iter().chain(b).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

impl Tally {
    pub(crate) fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        self.range = (self.range.0.min(other.range.0), self.range.1.max(other.range.1));
        self.integer_range = span_of(self.integer_range, other.integer_range);
        self.zeros += other.zeros;
        self.nan += other.nan;
        self.infinite += other.infinite;
        self.dimensions.resize(self.dimensions.len().max(other.dimensions.len()), Moments::default());
        self.dimensions.iter_mut().zip(&other.dimensions).for_each(|(sum, other)| sum.merge(other));
        self.values.merge(&other.values);
        self.norms.merge(&other.norms);
        self.ages.merge(&other.ages);
        self.zero_rows.merge(&other.zero_rows);
        self.not_finite_rows.merge(&other.not_finite_rows);
        other.largest.iter().for_each(|(norm, position)| self.rank(*norm, *position));
    }

    fn rank(&mut self, norm: f64, position: u64) {
        self.largest.insert(self.largest.partition_point(|(other, _)| *other >= norm), (norm, position));
        self.largest.truncate(LARGEST);
    }

    pub fn figures(&self) -> Figures {
        let mut moments = Moments::default();
        self.dimensions.iter().for_each(|dimension| moments.merge(dimension));
        Figures::new(self, moments)
    }
}

/// Builds a [`Tally`].
pub(super) struct Tallier {
    decoder: Decoder,
    dtype: DType,
    /// Stored elements in a row.
    elements: usize,
    /// The live rows of a step that has others too.
    live: Array,
    numbers: NumberTallier,
}

#[derive(Default)]
struct NumberTallier {
    tally: Tally,
    now: Option<i64>,
    /// As long as a row.
    row: Vec<f64>,
    sums: Option<Sums>,
    values: BinCounts,
    norms: BinCounts,
    ages: Option<BinCounts>,
    scratch: Vec<f64>,
}

impl Tallier {
    pub fn new(column: &Column, now: Option<i64>) -> Self {
        let numbers = NumberTallier {
            now,
            row: vec![0.0; Decoder::count(column.dtype, column.width())],
            ages: now.map(|_| BinCounts::default()),
            ..NumberTallier::default()
        };
        Self {
            decoder: Decoder::default(),
            dtype: column.dtype,
            elements: column.width() as usize,
            live: Array::new(column.dtype),
            numbers,
        }
    }

    /// Adds the `live` stretches of the rows in `array`, of which the first is at `position`.
    pub fn add(&mut self, array: &Array, position: u64, live: &[Range<usize>]) {
        let Self { decoder, dtype, elements, live: joined, numbers } = self;
        let count = live.iter().map(Range::len).sum::<usize>();
        numbers.tally.rows += count as u64;
        let width = numbers.row.len();
        if dtype.size().is_none() || width == 0 || count == 0 {
            return;
        }
        // The kernels are quick only on long stretches.
        let elements = *elements;
        let array = if count * elements == array.len() {
            array
        } else {
            joined.clear();
            live.iter()
                .for_each(|rows| joined.extend_from(array, rows.start * elements..rows.end * elements));
            joined
        };
        let positions = live.iter().flat_map(Range::clone).map(|row| position + row as u64);
        with_numbers!(decoder.decode(array), values => numbers.add(values, positions));
        let words = || array.bytes.as_chunks().0.iter().copied();
        let exact = match dtype {
            DType::Int64 => words()
                .map(i64::from_le_bytes)
                .min()
                .zip(words().map(i64::from_le_bytes).max())
                .map(|(a, b)| (a.into(), b.into())),
            DType::UInt64 => words()
                .map(u64::from_le_bytes)
                .min()
                .zip(words().map(u64::from_le_bytes).max())
                .map(|(a, b)| (a.into(), b.into())),
            _ => None,
        };
        numbers.tally.integer_range = span_of(numbers.tally.integer_range, exact);
    }

    pub fn finish(self) -> Tally {
        let NumberTallier { mut tally, sums, values, norms, ages, .. } = self.numbers;
        if let Some(sums) = sums {
            tally.range = sums.range;
            tally.zeros = sums.zeros;
            tally.dimensions = sums.dimensions();
            let whole = self.dtype.is_real() && !self.dtype.is_float();
            tally.integer_range =
                tally.integer_range.or(whole.then_some((sums.range.0 as i128, sums.range.1 as i128)));
        }
        Tally {
            values: values.finish(),
            norms: norms.finish(),
            ages: ages.map(|ages| ages.finish()).unwrap_or_default(),
            ..tally
        }
    }
}

impl NumberTallier {
    fn add<T: Real>(&mut self, values: &[T], positions: impl Iterator<Item = u64> + Clone) {
        let tally = &mut self.tally;
        let width = self.row.len();
        self.values.add(values);
        let all_finite = self.values.not_finite() == tally.nan + tally.infinite;
        self.sums.get_or_insert_with(|| Sums::starting_at(&values[..width])).add(values, all_finite);
        if !all_finite {
            for (row, elements) in positions.clone().zip(values.chunks_exact(width)) {
                let count = |test: fn(f64) -> bool| {
                    elements.iter().filter(|value| test((**value).into())).count() as u64
                };
                let (nan, infinite) = (count(f64::is_nan), count(f64::is_infinite));
                tally.nan += nan;
                tally.infinite += infinite;
                if nan + infinite > 0 {
                    tally.not_finite_rows.push(row);
                }
            }
        }
        kernel::squared_norms(values, &self.row, &mut self.scratch);
        self.scratch.iter_mut().for_each(|norm| *norm = norm.sqrt());
        self.norms.add(&self.scratch);
        let mut bar = tally.largest.get(LARGEST - 1).map_or(-1.0, |(norm, _)| *norm);
        // Nearly every step has no row worth noting, and this test of that is vectorised.
        let notable = self.scratch.iter().fold(false, |any, norm| any | (*norm == 0.0) | (*norm > bar));
        if notable {
            for (row, norm) in positions.zip(&self.scratch) {
                if *norm == 0.0 {
                    tally.zero_rows.push(row);
                }
                if *norm > bar && norm.is_finite() {
                    tally.rank(*norm, row);
                    bar = tally.largest.get(LARGEST - 1).map_or(-1.0, |(norm, _)| *norm);
                }
            }
        }
        if let Some((ages, now)) = self.ages.as_mut().zip(self.now) {
            self.scratch.clear();
            self.scratch.extend(
                values
                    .iter()
                    .map(|value| (*value).into())
                    .filter(|then: &f64| *then >= 0.0)
                    .map(|then| now as f64 - then),
            );
            ages.add(&self.scratch);
        }
    }
}
