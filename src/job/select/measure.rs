//! What can be measured of a row, and conditions on that.
//!
//! Measures give *keys*: integers as they are, and floats as integers that sort the same way. So ids and counts
//! compare exactly, and one comparison serves both.

use std::ops::RangeInclusive;
use std::sync::Arc;

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::array::{Array, DType, KeySet, Keys};
use crate::job::map::Axis;
use crate::kernel::{self, Decoder, Real, with_numbers};
use crate::rows::batch::Batch;
use crate::run::{Context, plan};
use crate::table::{ColumnAt, Role, Span, Table};

/// The bytes of a column with its own ids that are joined at a time.
const JOINED_BYTES: u64 = 4 << 20;

/// How near two rows are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(all(feature = "cli", not(target_arch = "wasm32")), derive(clap::ValueEnum))]
pub enum Metric {
    /// The cosine of their angle.
    #[default]
    Cosine,
    /// Their dot product.
    Dot,
    /// Their Euclidean distance.
    #[cfg_attr(all(feature = "cli", not(target_arch = "wasm32")), value(alias = "l2", alias = "euclidean"))]
    Distance,
}

impl Metric {
    /// All of them.
    pub const ALL: [Self; 3] = [Self::Cosine, Self::Dot, Self::Distance];

    /// Its name.
    pub fn name(self) -> &'static str {
        ["cosine", "dot", "distance"][self as usize]
    }
}

/// Something to measure of each row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Measure {
    Id,
    Norm(ColumnAt),
    Element(ColumnAt, usize),
    /// Every element: a row meets a condition if any does.
    Each(ColumnAt),
    /// The largest finite size among the elements.
    Peak(ColumnAt),
    /// How many elements of these columns are NaN or infinite.
    NotFinite(Vec<ColumnAt>),
    /// How long before this step or time the row was updated.
    Age(ColumnAt, i64),
    Likeness(ColumnAt, Metric, Vec<f64>),
    /// 1 if all elements are one finite number, and else 0.
    Uniform(ColumnAt),
    /// The place along a principal component.
    Place(ColumnAt, Axis),
    /// The figure that is listed for the id, if any is.
    Listed(Arc<ListedFigures>),
    /// 1 if each word is in the id's own text or the id is in that word's set, and else 0.
    Words(Arc<Vec<(String, KeySet)>>),
    /// 1 if the row's position is among these, and else 0.
    Among(Arc<RoaringTreemap>),
}

/// A figure for each of some ids.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ListedFigures {
    pub ids: KeySet,
    pub figures: Vec<f64>,
}

/// A float's key; NaN has none.
#[inline]
pub(super) fn float_key(value: f64) -> Option<i64> {
    (!value.is_nan()).then(|| (value + 0.0).key())
}

impl Measure {
    pub fn columns(&self) -> Vec<ColumnAt> {
        use Measure as M;
        match self {
            M::Id | M::Listed(_) | M::Words(_) | M::Among(_) => Vec::new(),
            M::NotFinite(columns) => columns.clone(),
            M::Norm(at)
            | M::Element(at, _)
            | M::Each(at)
            | M::Peak(at)
            | M::Uniform(at)
            | M::Place(at, _)
            | M::Age(at, _)
            | M::Likeness(at, ..) => vec![*at],
        }
    }

    pub(super) fn reads_ids(&self) -> bool {
        matches!(self, Self::Id | Self::Listed(_) | Self::Words(_))
    }

    /// Whether its keys are the integers themselves. Doubles hold all narrower integers exactly.
    pub(crate) fn is_integer(&self, table: &Table) -> bool {
        match self {
            Self::Element(at, _) | Self::Each(at) => table.column(*at).dtype == DType::Int64,
            other => matches!(other, Self::Id),
        }
    }

    /// The figure that a key stands for.
    pub fn figure(&self, table: &Table, key: i64) -> f64 {
        if self.is_integer(table) { key as f64 } else { f64::from_key(key) }
    }

    /// Calls `visit` with the number in `span`, and the key, of each row that has the column.
    pub async fn scan(
        &self,
        context: &Context,
        table: &Arc<Table>,
        span: &Span,
        mut visit: impl FnMut(usize, Option<i64>),
    ) -> Result<()> {
        match self.columns()[..] {
            [] if let Self::Among(rows) = self => {
                let positions = (table.primary().position_of(span)..).take(span.len() as usize);
                positions
                    .enumerate()
                    .for_each(|(row, position)| visit(row, float_key(rows.contains(position).into())));
                Ok(())
            }
            [] => {
                let each = |step: Span, keys: &Keys| {
                    let first = (step.rows.start - span.rows.start) as usize;
                    (0..keys.len()).for_each(|index| visit(first + index, self.of_id(keys, index)))
                };
                plan::scan_keys(&context.reader, table.primary(), span, each).await
            }
            [at] => self.scan_column(context, table, span, at, visit).await,
            ref several => {
                let mut sums = vec![0u32; span.len() as usize];
                for at in several {
                    let add =
                        |row: usize, key: Option<i64>| sums[row] += key.map_or(0.0, f64::from_key) as u32;
                    self.scan_column(context, table, span, *at, add).await?;
                }
                sums.into_iter().enumerate().for_each(|(row, sum)| visit(row, float_key(sum.into())));
                Ok(())
            }
        }
    }

    /// The key of the id at `index` of `keys`, for a measure that needs no column.
    #[inline]
    fn of_id(&self, keys: &Keys, index: usize) -> Option<i64> {
        match self {
            Self::Listed(listed) => float_key(listed.figures[listed.ids.find(keys, index)?]),
            Self::Words(words) => {
                let own = keys
                    .text_of(index)
                    .map(|text| String::from_utf8_lossy(text).to_lowercase())
                    .unwrap_or_default();
                let has =
                    |(word, ids): &(String, KeySet)| own.contains(word) || ids.find(keys, index).is_some();
                float_key(u8::from(words.iter().all(has)).into())
            }
            _ => Some(keys.codes[index]),
        }
    }

    async fn scan_column(
        &self,
        context: &Context,
        table: &Arc<Table>,
        span: &Span,
        at: ColumnAt,
        mut visit: impl FnMut(usize, Option<i64>),
    ) -> Result<()> {
        let store = table.primary();
        let within = |row: u64| (row - span.rows.start) as usize;
        let column = table.column(at);
        let mut gauge = Gauge {
            decoder: Decoder::default(),
            row: vec![0.0; Decoder::count(column.dtype, column.width())],
            figures: Default::default(),
        };
        let integer = self.is_integer(table);
        if at.store == 0 {
            let Some(cells) = &store.runs[span.run].cells[at.column] else { return Ok(()) };
            let each = |rows: std::ops::Range<u64>, array: &Array| {
                gauge.read(self, integer, array, |row, key| visit(within(rows.start) + row, key))
            };
            return plan::scan(&context.reader, cells, column.width(), span.rows.clone(), each).await;
        }
        let mut batch = Batch::empty(table, &[at]);
        for part in span.chunks(JOINED_BYTES / (column.row_bytes() + 8)) {
            batch.load(context, table, &part, &[at]).await?;
            let joined = &batch.columns[0];
            gauge.read(self, integer, &joined.values, |row, key| {
                if joined.has(row) {
                    visit(within(part.rows.start) + row, key);
                }
            });
        }
        Ok(())
    }
}

/// The memory that measuring reuses.
struct Gauge {
    decoder: Decoder,
    /// As long as a row.
    row: Vec<f64>,
    figures: [Vec<f64>; 2],
}

impl Gauge {
    #[inline]
    fn read(
        &mut self,
        measure: &Measure,
        integer: bool,
        array: &Array,
        mut visit: impl FnMut(usize, Option<i64>),
    ) {
        let width = self.row.len().max(1);
        let is_measured = |index: &usize| {
            if let Measure::Element(_, element) = measure { index % width == *element } else { true }
        };
        if integer {
            let words = array.bytes.as_chunks().0;
            for index in (0..words.len()).filter(is_measured) {
                visit(index / width, Some(i64::from_le_bytes(words[index])));
            }
            return;
        }
        with_numbers!(self.decoder.decode(array), values => figures(measure, values, &self.row, &mut self.figures));
        match measure {
            Measure::Each(_) => {
                for (row, values) in self.figures[0].chunks(width).enumerate() {
                    values.iter().for_each(|value| visit(row, float_key(*value)));
                }
            }
            _ => self.figures[0].iter().enumerate().for_each(|(row, figure)| visit(row, float_key(*figure))),
        }
    }
}

/// Replaces the first of `out` with `measure` of the rows in `values`, each as long as `row`.
fn figures<T: Real>(measure: &Measure, values: &[T], row: &[f64], [out, spare]: &mut [Vec<f64>; 2]) {
    let rows = || {
        values.chunks_exact(row.len().max(1)).map(|row| row.iter().map(|value| -> f64 { (*value).into() }))
    };
    let root = |out: &mut Vec<f64>| out.iter_mut().for_each(|figure| *figure = figure.sqrt());
    if !matches!(measure, Measure::Norm(_) | Measure::Likeness(..) | Measure::Place(..)) {
        out.clear();
    }
    match measure {
        Measure::Id | Measure::Listed(_) | Measure::Words(_) | Measure::Among(_) | Measure::Each(_) => {
            out.extend(rows().flatten())
        }
        Measure::Uniform(_) => out.extend(
            values
                .chunks_exact(row.len().max(1))
                .map(|row| f64::from(row.iter().all(|value| *value == row[0]) && row[0].widen().is_finite())),
        ),
        Measure::Place(_, axis) => axis.places(values, out),
        Measure::Element(_, element) => out.extend(rows().filter_map(|mut row| row.nth(*element))),
        Measure::Peak(_) => {
            out.extend(rows().map(|row| {
                row.filter(|value| value.is_finite()).fold(0.0, |peak, value| value.abs().max(peak))
            }))
        }
        Measure::NotFinite(_) => {
            out.extend(rows().map(|row| row.filter(|value| !value.is_finite()).count() as f64))
        }
        Measure::Age(_, now) => {
            out.extend(rows().flatten().map(|then| if then < 0.0 { f64::NAN } else { *now as f64 - then }))
        }
        Measure::Norm(_) => {
            kernel::squared_norms(values, row, out);
            root(out);
        }
        Measure::Likeness(_, Metric::Dot, vector) => kernel::dot_products(values, vector, out),
        Measure::Likeness(_, Metric::Distance, vector) => {
            kernel::squared_distances(values, vector, out);
            root(out);
        }
        Measure::Likeness(_, Metric::Cosine, vector) => {
            let vector_squared: f64 = vector.iter().map(|value| value * value).sum();
            kernel::dot_products(values, vector, out);
            kernel::squared_norms(values, row, spare);
            out.iter_mut().zip(spare).for_each(|(dot, squared)| *dot /= (*squared * vector_squared).sqrt());
        }
    }
    if matches!(measure, Measure::Likeness(..) | Measure::Place(..)) {
        // A row with an infinity in it is near nothing.
        out.iter_mut().for_each(|figure| *figure = if figure.is_finite() { *figure } else { f64::NAN });
    }
}

/// A measure, and the keys that pass.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Condition {
    pub measure: Measure,
    pub keys: RangeInclusive<i64>,
    /// Whether it is the other keys that pass.
    pub negated: bool,
}

impl Condition {
    /// `measure`, which is not an integer one, from `least` up.
    pub(crate) fn at_least(measure: Measure, least: f64) -> Self {
        Self { measure, keys: float_key(least).unwrap_or(0)..=i64::MAX, negated: false }
    }

    /// The conditions under which no slot of a row shows a gradient: each still has one value in every dimension.
    /// There are none if the table has no slot that could tell.
    pub(crate) fn untrained(table: &Table) -> Vec<Self> {
        let slots = table
            .columns()
            .filter(|(_, column)| column.role == Role::Slot && column.dtype.is_float() && column.width() > 1);
        slots.map(|(at, _)| Self::at_least(Measure::Uniform(at), 1.0)).collect()
    }

    /// Clears the flag of each row in `span` that fails.
    pub(super) async fn apply(
        &self,
        context: &Context,
        table: &Arc<Table>,
        span: &Span,
        kept: &mut [bool],
    ) -> Result<()> {
        let mut passed = vec![false; kept.len()];
        let test = |row: usize, key: Option<i64>| {
            passed[row] |= key.is_some_and(|key| self.keys.contains(&key)) != self.negated
        };
        self.measure.scan(context, table, span, test).await?;
        kept.iter_mut().zip(passed).for_each(|(kept, passed)| *kept &= passed);
        Ok(())
    }
}
