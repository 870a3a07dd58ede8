//! Places every row on a map: as a density where they are many, and as points where they are few.

use std::sync::Arc;

use futures::StreamExt;
use serde::{Deserialize, Serialize};

use super::colours::{self, Colour, Legend, Paint};
use super::{Axis, Components, MOST_ROWS_IN_SPAN, Scan};
use crate::Result;
use crate::array::Id;
use crate::job::select::{self, Inputs};
use crate::kernel::with_numbers;
use crate::rows::fetch;
use crate::run::{Context, Round};
use crate::table::{Span, Table};

/// More rows than this in view are drawn as a density.
const MOST_POINTS: usize = 5000;
/// The columns and lines of a density's cells.
const GRID: [usize; 2] = [240, 160];
/// Up to this many rows, a pass is spent on fitting the first view to them.
const MOST_FITTED: u64 = 1 << 20;
/// How many standard deviations the first view of a large table reaches from the mean.
const DEVIATIONS: f64 = 4.0;

/// The least and the greatest place along each component.
pub type Window = [[f64; 2]; 2];

const EVERYWHERE: Window = [[f64::MIN, f64::MAX]; 2];
const NOWHERE: Window = [[f64::MAX, f64::MIN]; 2];

/// The rows within a window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drawing {
    /// The window.
    pub window: Window,
    /// The smallest window that has every row.
    pub extent: Window,
    /// How many rows are in the window.
    pub rows: u64,
    /// What the colours stand for.
    pub legend: Legend,
    /// Each of those rows, if they are few.
    pub points: Vec<Point>,
    /// Their density, if they are many.
    pub density: Option<Density>,
}

/// One row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// Its id, if that could be read.
    pub id: Option<Id>,
    /// Its place along the two components.
    pub place: [f64; 2],
    /// Its colour, if it has one.
    pub colour: Option<f64>,
    /// Its first label; may be empty.
    pub label: String,
}

/// Rows by cell. Lines go from the least of the second component upwards.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Density {
    /// The cells in a line.
    pub columns: usize,
    /// The rows in each cell.
    pub counts: Vec<u64>,
    /// For each cell the mean figure or the commonest class; NaN if it has none. Empty if nothing is coloured.
    pub colours: Vec<f64>,
}

/// Draws the rows of `table` that lie in `window`, or in a first view.
pub async fn draw(
    context: &Context,
    table: &Arc<Table>,
    components: &Components,
    window: Option<Window>,
    colour: &Colour,
    inputs: &Inputs,
) -> Result<Drawing> {
    let (paint, legend) = colours::paint(context, table, colour, inputs).await?;
    let measure = if let Paint::Measure(measure) = &paint { Some(measure) } else { None };
    let mut columns = measure.map(|measure| measure.columns()).unwrap_or_default();
    let aligned = select::aligned_for(context, table, measure.into_iter(), 0..table.partitions.len()).await?;
    let plot = async |window: Window, paint: Paint, sums: CellSums| {
        let scan = Scan::of(&aligned.table, components.column);
        let mut all = Plotted::new(sums);
        let mut parts = context.run(PlotRows { scan, axes: components.axes.clone(), window, paint, sums });
        while let Some(part) = parts.next().await.transpose()? {
            all.merge(part);
        }
        Result::<_>::Ok(all)
    };
    let reach = components.axes.each_ref().map(|axis| DEVIATIONS * axis.variance.sqrt());
    let within = match window {
        Some(window) => window,
        None if components.rows <= MOST_POINTS as u64 => EVERYWHERE,
        None if components.rows <= MOST_FITTED => {
            let extent = plot(NOWHERE, Paint::None, CellSums::None).await?.extent;
            widened([0, 1].map(|axis| extent[axis].map(|end| end.clamp(-reach[axis], reach[axis]))))
        }
        None => widened(reach.map(|reach| [-reach, reach])),
    };
    let sums = match &legend {
        Legend::None => CellSums::None,
        Legend::Figures => CellSums::Figures,
        Legend::Classes(classes) => CellSums::Classes(classes.len()),
    };
    let all = plot(within, paint, sums).await?;
    columns.push(components.column);
    table.require_undamaged(&context.reader.ledger, &columns)?;

    let rows = all.counts.iter().sum();
    let window = if within == EVERYWHERE { widened(all.extent) } else { within };
    let mut drawing =
        Drawing { window, extent: widened(all.extent), rows, legend, points: Vec::new(), density: None };
    if rows > MOST_POINTS as u64 {
        drawing.density =
            Some(Density { columns: GRID[0], colours: sums.colours(&all.sums), counts: all.counts });
        return Ok(drawing);
    }
    let positions: Vec<u64> = all.points.iter().map(|(position, ..)| *position).collect();
    for (id, (_, place, colour)) in
        fetch::ids(context, table.primary(), &positions).await.into_iter().zip(all.points)
    {
        let labels = inputs.labels.as_ref().zip(id.as_ref()).map(|(labels, id)| labels.of(id));
        let label = labels.into_iter().flatten().next().unwrap_or_default();
        drawing.points.push(Point {
            id,
            place,
            colour: Some(colour).filter(|colour| colour.is_finite()),
            label,
        });
    }
    Ok(drawing)
}

/// `window` with a margin, which also gives it a height where all rows lie on one line.
fn widened(window: Window) -> Window {
    let longest = window.iter().map(|[low, high]| high - low).fold(0.0, f64::max);
    window.map(|[low, high]| {
        let margin = (high - low).max(longest / 1e6) * 0.03;
        [low - margin, high + margin]
    })
}

/// What each cell sums of its rows' colours.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum CellSums {
    None,
    /// How many have a figure, and those figures.
    Figures,
    /// How many are of each of so many classes.
    Classes(usize),
}

impl CellSums {
    fn len(self) -> usize {
        match self {
            Self::None => 0,
            Self::Figures => 2,
            Self::Classes(classes) => classes,
        }
    }

    fn colours(self, sums: &[f64]) -> Vec<f64> {
        let colour = |cell: &[f64]| match self {
            Self::Figures => cell[1] / cell[0],
            _ => {
                let commonest = (0..cell.len()).rev().max_by(|a, b| cell[*a].total_cmp(&cell[*b]));
                commonest.filter(|class| cell[*class] > 0.0).map_or(f64::NAN, |class| class as f64)
            }
        };
        sums.chunks(self.len().max(1)).map(colour).collect()
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Plotted {
    counts: Vec<u64>,
    sums: Vec<f64>,
    extent: Window,
    /// The first rows' positions, places and colours.
    points: Vec<(u64, [f64; 2], f64)>,
}

impl Plotted {
    fn new(sums: CellSums) -> Self {
        let cells = GRID[0] * GRID[1];
        Self {
            counts: vec![0; cells],
            sums: vec![0.0; cells * sums.len()],
            extent: NOWHERE,
            points: Vec::new(),
        }
    }

    fn merge(&mut self, other: Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(ours, theirs)| *ours += theirs);
        self.sums.iter_mut().zip(other.sums).for_each(|(ours, theirs)| *ours += theirs);
        for (ours, theirs) in self.extent.iter_mut().zip(other.extent) {
            *ours = [ours[0].min(theirs[0]), ours[1].max(theirs[1])];
        }
        self.points.extend(other.points);
        self.points.truncate(MOST_POINTS);
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PlotRows {
    scan: Scan,
    axes: [Axis; 2],
    window: Window,
    paint: Paint,
    sums: CellSums,
}

impl PlotRows {
    /// The colour of each row in `span`; none if nothing is coloured.
    async fn colours(&self, context: &Context, span: &Span) -> Result<Vec<f64>> {
        let table = &self.scan.table;
        Ok(match &self.paint {
            Paint::None => Vec::new(),
            Paint::Partition => vec![table.primary().runs[span.run].partition as f64; span.len() as usize],
            Paint::Measure(measure) => {
                let mut colours = vec![f64::NAN; span.len() as usize];
                let note = |row: usize, key: Option<i64>| {
                    colours[row] = key.map_or(f64::NAN, |key| measure.figure(table, key))
                };
                measure.scan(context, table, span, note).await?;
                colours
            }
        })
    }

    /// Adds the rows that start at `position`.
    fn plot(&self, plotted: &mut Plotted, position: u64, [xs, ys]: &[Vec<f64>; 2], colours: &[f64]) {
        let [[left, right], [bottom, top]] = self.window;
        let scale = [GRID[0] as f64 / (right - left), GRID[1] as f64 / (top - bottom)];
        let mut extent = plotted.extent;
        for (row, (x, y)) in xs.iter().copied().zip(ys.iter().copied()).enumerate() {
            let [[least_x, greatest_x], [least_y, greatest_y]] = extent;
            if !(least_x <= x && x <= greatest_x && least_y <= y && y <= greatest_y)
                && x.is_finite()
                && y.is_finite()
            {
                extent = [[least_x.min(x), greatest_x.max(x)], [least_y.min(y), greatest_y.max(y)]];
            }
            if !(left <= x && x <= right && bottom <= y && y <= top) {
                continue;
            }
            let column = (((x - left) * scale[0]) as u32 as usize).min(GRID[0] - 1);
            let cell = (((y - bottom) * scale[1]) as u32 as usize).min(GRID[1] - 1) * GRID[0] + column;
            let colour = colours.get(row).copied().unwrap_or(f64::NAN);
            plotted.counts[cell] += 1;
            match self.sums {
                CellSums::Figures if colour.is_finite() => {
                    plotted.sums[2 * cell] += 1.0;
                    plotted.sums[2 * cell + 1] += colour;
                }
                CellSums::Classes(classes) if colour.is_finite() => {
                    plotted.sums[classes * cell + colour as usize] += 1.0
                }
                _ => {}
            }
            if plotted.points.len() < MOST_POINTS {
                plotted.points.push((position + row as u64, [x, y], colour));
            }
        }
        plotted.extent = extent;
    }
}

impl Round for PlotRows {
    type Output = Plotted;

    fn costs(&self) -> Vec<u64> {
        self.scan.costs()
    }

    fn task_memory(&self) -> u64 {
        let colours = if let Paint::None = self.paint { 0 } else { MOST_ROWS_IN_SPAN as usize };
        (size_of::<f64>() * (colours + GRID[0] * GRID[1] * (1 + self.sums.len()))) as u64
    }

    async fn run(&self, task: usize, context: &Context) -> Result<Plotted> {
        let mut plotted = Plotted::new(self.sums);
        let mut places = [Vec::new(), Vec::new()];
        for span in &self.scan.tasks[task].1 {
            let colours = self.colours(context, span).await?;
            let start = self.scan.table.primary().position_of(span);
            self.scan
                .read(context, span, |first, numbers| {
                    for (axis, places) in self.axes.iter().zip(&mut places) {
                        with_numbers!(numbers, values => axis.places(values, places));
                    }
                    self.plot(
                        &mut plotted,
                        start + first as u64,
                        &places,
                        colours.get(first..).unwrap_or_default(),
                    );
                })
                .await?;
        }
        Ok(plotted)
    }
}
