//! Statistics as they are shown.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Scanned, Tally};
use crate::Error;
use crate::array::{Id, Scalar};
use crate::kernel::{Bin, Moments};
use crate::rows::fetch;
use crate::run::Context;
use crate::table::{Column, Role, Table};

/// A least or greatest value, exactly.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Extreme {
    /// Of integers.
    Integer(i128),
    /// Of floats.
    Float(f64),
}

impl Extreme {
    /// The value, as the narrowest scalar that holds it.
    pub(crate) fn scalar(self) -> Scalar<'static> {
        match self {
            Self::Integer(value) => i64::try_from(value).map_or(Scalar::UInt(value as u64), Scalar::Int),
            Self::Float(value) if f64::from(value as f32) == value => Scalar::F32(value as f32),
            Self::Float(value) => Scalar::F64(value),
        }
    }
}

/// Figures over some rows. Extremes, mean and deviation are of the finite values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    /// How many rows.
    pub rows: u64,
    /// The least and the greatest value.
    pub range: Option<(Extreme, Extreme)>,
    /// The count, mean and deviation.
    pub moments: Moments,
    /// How many values are zero.
    pub zeros: u64,
    /// How many are NaN.
    pub nan: u64,
    /// How many are infinite.
    pub infinite: u64,
}

impl Figures {
    pub(super) fn new(tally: &Tally, moments: Moments) -> Self {
        let floats =
            (moments.count > 0).then_some((Extreme::Float(tally.range.0), Extreme::Float(tally.range.1)));
        let range = tally
            .integer_range
            .map(|(least, greatest)| (Extreme::Integer(least), Extreme::Integer(greatest)))
            .or(floats);
        Self {
            rows: tally.rows,
            range,
            moments,
            zeros: tally.zeros,
            nan: tally.nan,
            infinite: tally.infinite,
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        let widest = |a: (Extreme, Extreme), b: (Extreme, Extreme)| {
            (if b.0 < a.0 { b.0 } else { a.0 }, if b.1 > a.1 { b.1 } else { a.1 })
        };
        self.range = self.range.into_iter().chain(other.range).reduce(widest);
        self.moments.merge(&other.moments);
        self.rows += other.rows;
        self.zeros += other.zeros;
        self.nan += other.nan;
        self.infinite += other.infinite;
    }

    /// The headings of [`Figures::cells`].
    pub const HEADINGS: [&str; 8] =
        [">Rows", ">Min", ">Max", ">Mean", ">Deviation", ">Zeros", ">NaN", ">Infinite"];

    /// The figures as text, for a table.
    pub fn cells(&self) -> [String; 8] {
        use crate::text::{count, rounded};
        let of_finite =
            |cell: &dyn Fn((Extreme, Extreme)) -> String| self.range.map(cell).unwrap_or_default();
        let least = of_finite(&|range| range.0.scalar().to_string());
        let greatest = of_finite(&|range| range.1.scalar().to_string());
        let mean = of_finite(&|_| rounded(self.moments.mean, 6));
        let std = of_finite(&|_| rounded(self.moments.std(), 6));
        [
            count(self.rows),
            least,
            greatest,
            mean,
            std,
            count(self.zeros),
            count(self.nan),
            count(self.infinite),
        ]
    }

    /// The figures as JSON fields; null where there is no finite value.
    pub fn to_json(&self) -> Value {
        let computed = |figure: f64| self.range.map(|_| Scalar::F64(figure).to_json());
        json!({
            "rows": self.rows,
            "count": self.moments.count + self.nan + self.infinite,
            "min": self.range.map(|range| range.0.scalar().to_json()),
            "max": self.range.map(|range| range.1.scalar().to_json()),
            "mean": computed(self.moments.mean),
            "std": computed(self.moments.std()),
            "zeros": self.zeros,
            "nan": self.nan,
            "infinite": self.infinite,
            "non_finite": self.nan + self.infinite,
        })
    }
}

/// Statistics of one column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnStats {
    /// The column.
    pub column: Column,
    /// Over all its rows.
    pub figures: Figures,
    /// Over each partition's.
    pub partitions: Vec<Figures>,
    /// For each element of a row.
    pub dimensions: Vec<Moments>,
    /// How its values are spread; for frequencies, by powers of two.
    pub values: Vec<Bin>,
    /// How its rows' norms are spread.
    pub norms: Vec<Bin>,
    /// For versions and timestamps, what ages count back from, and how they are spread.
    pub ages: Option<(i64, Vec<Bin>)>,
    /// How many rows are all zeros.
    pub zero_rows: u64,
    /// The largest finite norms, with their ids where those could be read.
    pub largest: Vec<(f64, Option<Id>)>,
    /// Why some rows are left out.
    pub skipped: Vec<Error>,
}

impl ColumnStats {
    /// The dimensions that have one value in every row.
    pub fn dead_dimensions(&self) -> Vec<usize> {
        let dead = |dimension: &usize| {
            self.dimensions[*dimension].count > 1 && self.dimensions[*dimension].std() == 0.0
        };
        (0..self.dimensions.len()).filter(dead).collect()
    }
}

/// Statistics of a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    /// For each column that was asked for.
    pub columns: Vec<ColumnStats>,
}

impl Stats {
    pub(super) fn new(table: &Table, scanned: &[Scanned]) -> Self {
        let describe = |Scanned { at, total, partitions, skipped, now, .. }: &Scanned| {
            let column = table.column(*at).clone();
            ColumnStats {
                figures: total.figures(),
                partitions: partitions.clone(),
                dimensions: total.dimensions.clone(),
                values: if column.role == Role::Frequency {
                    total.values.by_octave()
                } else {
                    total.values.even(total.integer_range.is_some())
                },
                norms: total.norms.even(false),
                ages: now.map(|now| (now, total.ages.even(true))),
                zero_rows: total.zero_rows.count,
                largest: Vec::new(),
                skipped: skipped.clone(),
                column,
            }
        };
        Self { columns: scanned.iter().map(describe).collect() }
    }

    pub(super) async fn with_ids(
        mut self,
        context: &Context,
        table: &Arc<Table>,
        scanned: &[Scanned],
    ) -> Self {
        // One read for all columns of a store, since permuted ids take a pass for each.
        for (number, store) in table.stores.iter().enumerate() {
            let in_store = |scanned: &&Scanned| scanned.at.store == number;
            let largest = scanned.iter().filter(in_store).flat_map(|scanned| &scanned.total.largest);
            let positions: Vec<u64> = largest.map(|(_, position)| *position).collect();
            let mut ids = fetch::ids(context, store, &positions).await.into_iter();
            for (stats, scanned) in
                self.columns.iter_mut().zip(scanned).filter(|(_, scanned)| in_store(scanned))
            {
                stats.largest = scanned.total.largest.iter().map(|(norm, _)| *norm).zip(&mut ids).collect();
            }
        }
        self
    }
}
