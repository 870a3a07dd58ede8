//! A table's rows on its first two principal components.
//!
//! One pass sums the covariance of every row, and another [draws](draw) them. Neither holds more than a few rows.

mod colours;
mod draw;

use std::sync::Arc;

pub use colours::{Colour, Legend};
pub(super) use draw::PlotRows;
pub use draw::{Density, Drawing, Point, Window, draw};
use futures::StreamExt;
use nalgebra::{DMatrix, SymmetricEigen};
use serde::{Deserialize, Serialize};

use crate::array::Array;
use crate::kernel::{self, Decoder, Real, Scatter, ScatterSums, with_numbers};
use crate::rows::verify;
use crate::run::{Context, Round, plan};
use crate::stored::Cells;
use crate::table::{ColumnAt, Span, Table};
use crate::{Result, bail, error, limits};

/// A task keeps a colour for each row of a span.
const MOST_ROWS_IN_SPAN: u64 = 1 << 20;

/// The two directions in which a table's rows vary most.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Components {
    pub(crate) column: ColumnAt,
    /// The rows that they are of.
    pub rows: u64,
    /// The rows that are left out, because they hold a NaN or an infinity.
    pub non_finite: u64,
    /// The mean row.
    pub mean: Vec<f64>,
    /// The first and the second.
    pub axes: [Axis; 2],
}

/// One principal component.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Axis {
    /// A unit vector, whose element of the largest size is positive.
    pub direction: Vec<f64>,
    /// The variance of the rows along it, with one less than their number as the divisor.
    pub variance: f64,
    /// That as a share of the variance in all directions.
    pub share: f64,
    /// The mean's place along the direction, from which places are counted.
    origin: f64,
}

impl Axis {
    /// Replaces `out` with the place of each row in `values`. That of a row which is not finite is not either.
    pub(crate) fn places<T: Real>(&self, values: &[T], out: &mut Vec<f64>) {
        kernel::dot_products(values, &self.direction, out);
        out.iter_mut().for_each(|place| *place -= self.origin);
    }
}

impl Components {
    /// Where one row lies, if it is finite and as wide as the table's.
    pub fn place(&self, row: &Array) -> Option<[f64; 2]> {
        let mut out = Vec::new();
        let place = self.axes.each_ref().map(|axis| {
            with_numbers!(Decoder::default().decode(row), values => axis.places(values, &mut out));
            out.first().copied().unwrap_or(f64::NAN)
        });
        (row.len() == self.mean.len() && place.iter().all(|place| place.is_finite())).then_some(place)
    }
}

/// The components of `table`, whose live rows are counted.
pub async fn components(context: &Context, table: &Arc<Table>) -> Result<Components> {
    let column = table.vectors()?;
    let name = table.shown_name();
    let width = table.column(column).width();
    limits::check("dimensions in a map", width, limits::MAPPED_WIDTH)
        .map_err(|reason| reason.within(name))?;
    if width < 2 || column.store > 0 {
        bail!(BadRequest, "a map needs rows of two or more values, and {name} has none");
    }
    table.require_undamaged(&context.reader.ledger, &[column])?;
    let mut scatter = Scatter::default();
    let mut parts = context.run(SumScatter(Scan::of(table, column)));
    while let Some(part) = parts.next().await.transpose()? {
        scatter.merge(part);
    }
    verify::after_scan(context, table, &[column]).await?;
    let Scatter { rows, non_finite, mean, products } = scatter;
    let total: f64 = products.iter().step_by(width as usize + 1).sum();
    if rows < 2 || total <= 0.0 {
        bail!(BadRequest, "{name} has no two finite rows that differ, so there is nothing to map");
    }
    let scaled =
        DMatrix::from_iterator(mean.len(), mean.len(), products.iter().map(|product| product / total));
    let eigen =
        total.is_finite().then(|| SymmetricEigen::try_new(scaled, f64::EPSILON, 100 * mean.len())).flatten();
    let eigen = eigen.ok_or_else(|| error!(BadRequest, "the values of {name} are too large to map"))?;
    let mut order: Vec<usize> = (0..mean.len()).collect();
    order.sort_by(|a, b| eigen.eigenvalues[*b].total_cmp(&eigen.eigenvalues[*a]));
    let axes = [order[0], order[1]].map(|number| {
        let vector = eigen.eigenvectors.column(number);
        let sign = vector[vector.iamax()].signum();
        let direction: Vec<f64> = vector.iter().map(|element| element * sign).collect();
        let share = eigen.eigenvalues[number].max(0.0);
        let origin = direction.iter().zip(&mean).map(|(a, b)| a * b).sum();
        Axis { direction, variance: share * total / (rows - 1) as f64, share, origin }
    });
    Ok(Components { column, rows, non_finite, mean, axes })
}

/// One column of all of a table's rows, cut into tasks.
#[derive(Serialize, Deserialize)]
struct Scan {
    table: Arc<Table>,
    column: ColumnAt,
    /// Each one's cost and rows.
    tasks: Vec<(u64, Vec<Span>)>,
}

impl Scan {
    fn of(table: &Arc<Table>, column: ColumnAt) -> Self {
        let store = table.primary();
        let row_bytes = table.column(column).row_bytes();
        let task_bytes = plan::task_bytes(store.stored_rows().saturating_mul(row_bytes));
        let spans = store.runs.iter().enumerate().filter_map(|(number, run)| {
            let rows = plan::rows_per_task(run.cells[column.column].as_ref()?, run.rows(), task_bytes);
            Some(store.span(number).chunks(rows.min(MOST_ROWS_IN_SPAN)))
        });
        let tasks = plan::pack(spans.flatten().map(|span| (span.len() * row_bytes, span)), task_bytes);
        Self { table: table.clone(), column, tasks }
    }

    fn costs(&self) -> Vec<u64> {
        self.tasks.iter().map(|(cost, _)| *cost).collect()
    }

    fn width(&self) -> usize {
        self.table.column(self.column).width() as usize
    }

    fn cells(&self, span: &Span) -> Option<&Cells> {
        self.table.primary().runs[span.run].cells[self.column.column].as_ref()
    }

    /// Calls `visit` with each stretch of live rows in `span`: the number in the span of its first, and its numbers.
    async fn read(
        &self,
        context: &Context,
        span: &Span,
        mut visit: impl FnMut(usize, kernel::Numbers<'_>),
    ) -> Result<()> {
        let Some(cells) = self.cells(span) else { return Ok(()) };
        let width = self.width();
        let mut decoder = Decoder::default();
        plan::scan(&context.reader, cells, width as u64, span.rows.clone(), |rows, array| {
            let first = (rows.start - span.rows.start) as usize;
            let numbers = decoder.decode(array);
            for live in self.table.primary().live_stretches(&Span { run: span.run, rows }) {
                visit(first + live.start, numbers.slice(live.start * width..live.end * width));
            }
        })
        .await
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SumScatter(Scan);

impl Round for SumScatter {
    type Output = Scatter;

    fn costs(&self) -> Vec<u64> {
        self.0.costs()
    }

    fn task_memory(&self) -> u64 {
        (1 << 20) + 2 * (self.0.width().pow(2) * size_of::<f64>()) as u64
    }

    async fn run(&self, task: usize, context: &Context) -> Result<Scatter> {
        let mut sums = ScatterSums::new(self.0.width());
        for span in &self.0.tasks[task].1 {
            self.0
                .read(context, span, |_, numbers| with_numbers!(numbers, values => sums.add(values)))
                .await?;
        }
        Ok(sums.finish())
    }
}
