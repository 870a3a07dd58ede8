//! A table's rows on their first two principal components.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::rows::{self, FoundRows, Line};
use crate::engine::{CommandLine, Ids, Job, Query, RowSet, TableAt};
use crate::job::map::{self, Axis, Colour, Components, Drawing, Legend, Point, Window};
use crate::job::select::{By, Criteria, Metric, Ranking};
use crate::json::{json_form, number};
use crate::table::IdKind;
use crate::{Result, bail, limits, text};

/// How many ids can be marked.
const MOST_MARKED: u64 = 1000;

/// Draws a map.
#[derive(Serialize, Deserialize)]
pub struct Map {
    /// The table or matrix.
    pub table: TableAt,
    /// The part to draw, or `None` for a first view.
    pub window: Option<Window>,
    /// What to colour by.
    pub colour: Colour,
}

/// A map.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Mapped {
    name: String,
    /// What the points' ids are.
    pub id_kind: IdKind,
    /// Its axes.
    pub components: Components,
    /// Its rows.
    pub drawing: Drawing,
}

impl Mapped {
    /// What it shows, in sentences.
    pub fn caption(&self) -> String {
        let Components { rows, non_finite, axes: [first, second], .. } = &self.components;
        let percent = |share: f64| format!("{}%", text::rounded(100.0 * share, 3));
        let mut caption = format!(
            "The two components show {} of the variance of {}: {} and {}.",
            percent(first.share + second.share),
            text::counted(*rows, "row"),
            percent(first.share),
            percent(second.share)
        );
        if self.drawing.rows < *rows {
            caption += &format!(" In view: {}.", text::counted(self.drawing.rows, "row"));
        }
        if *non_finite > 0 {
            caption += &format!(" Left out, for NaN or infinity: {}.", text::counted(*non_finite, "row"));
        }
        caption
    }

    fn to_json(&self) -> Value {
        let Components { rows, non_finite, mean, axes, .. } = &self.components;
        let Drawing { window, extent, legend, points, density, .. } = &self.drawing;
        let axis = |axis: &Axis| json!({ "direction": axis.direction, "variance": axis.variance, "share": axis.share });
        let point = |point: &Point| json!({ "id": point.id, "pc1": point.place[0], "pc2": point.place[1], "colour": point.colour });
        let density = density.as_ref().map(|density| {
            let colours = density.colours.chunks(density.columns).map(|line| line.iter().copied().map(number).collect::<Value>());
            json!({ "counts": Vec::from_iter(density.counts.chunks(density.columns)), "colours": colours.collect::<Value>() })
        });
        json!({
            "name": self.name, "rows": rows, "non_finite": non_finite, "mean": mean,
            "components": axes.iter().map(axis).collect::<Value>(),
            "window": window, "extent": extent, "rows_in_window": self.drawing.rows,
            "classes": if let Legend::Classes(classes) = legend { Some(classes) } else { None },
            "points": density.is_none().then(|| points.iter().map(point).collect::<Value>()),
            "density": density,
        })
    }
}

json_form!(Mapped);

pub(super) async fn components(job: &Job, at: &TableAt) -> Result<Rc<Components>> {
    let table = job.counted_table(at).await?;
    let find = async |job: &Job| map::components(&job.context, &table).await;
    job.result(&TableAt { labels: None, ..at.clone() }, find).await
}

impl Query for Map {
    type Reply = Mapped;

    fn command(&self) -> Option<CommandLine> {
        let window = self
            .window
            .map(|window| format!("--window={}", text::join(window.as_flattened()).replace(' ', "")));
        let colour = match &self.colour {
            Colour::None => None,
            Colour::Partition => Some("partition"),
            Colour::Measure(name) | Colour::Label(name) => Some(&**name),
        };
        Some(
            window
                .into_iter()
                .fold(CommandLine::of_table("map", &self.table)?, CommandLine::word)
                .option("--colour", colour),
        )
    }

    async fn answer(self, job: &Job) -> Result<Mapped> {
        if self.window.iter().flatten().any(|[low, high]| low >= high || !(high - low).is_finite()) {
            bail!(
                BadRequest,
                "expected a window from a lesser to a greater finite number along each component"
            );
        }
        let table = job.counted_table(&self.table).await?;
        job.note(&table.notes);
        let inputs = rows::inputs(job, &self.table, &table).await?;
        let draw = async |job: &Job| {
            let components = Rc::unwrap_or_clone(components(job, &self.table).await?);
            let drawing =
                map::draw(&job.context, &table, &components, self.window, &self.colour, &inputs).await?;
            Ok(Mapped { name: table.name.clone(), id_kind: table.id_kind.clone(), components, drawing })
        };
        Ok(Rc::unwrap_or_clone(job.result(&self, draw).await?))
    }
}

/// Where some ids lie on a table's map, and the nearest neighbours of the first.
#[derive(Serialize, Deserialize)]
pub struct MapMarks {
    /// The table or matrix.
    pub table: TableAt,
    /// The ids.
    pub ids: Ids,
    /// How many neighbours, by cosine.
    pub neighbours: u64,
}

/// Ids on a map.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Marks {
    /// Those that were asked for.
    pub ids: Vec<Point>,
    /// The neighbours of the first.
    pub neighbours: Vec<Point>,
    /// Why some have no place.
    pub remarks: Vec<String>,
}

impl Query for MapMarks {
    type Reply = Marks;

    async fn answer(self, job: &Job) -> Result<Marks> {
        let components = components(job, &self.table).await?;
        let lines = async |set: RowSet| {
            let found = FoundRows::of(job, &self.table, &set).await?;
            limits::check("marked ids", found.count(), MOST_MARKED)?;
            Result::<_>::Ok(found.read(job, 0..MOST_MARKED).await.lines)
        };
        let point = |line: &Line| {
            let place = components.place(line.row()?.cells.get(components.column.column)?.undamaged()?)?;
            Some(Point {
                id: line.id(),
                place,
                colour: None,
                label: line.labels().first().cloned().unwrap_or_default(),
            })
        };
        let mut marks = Marks::default();
        for line in lines(RowSet::Ids(self.ids.clone())).await? {
            match (point(&line), line.answer()) {
                (Some(point), _) => marks.ids.push(point),
                (None, Some(answer)) if answer.row.is_none() => {
                    marks.remarks.push(format!("{} is {}.", answer.id, answer.status.name()))
                }
                (None, answer) => marks
                    .remarks
                    .extend(answer.map(|answer| format!("{} has no sound, finite row.", answer.id))),
            }
        }
        if let Some(id) = marks.ids.first().and_then(|point| point.id.clone()).filter(|_| self.neighbours > 0)
        {
            let ranking = Ranking { by: By::Nearest(id, Metric::Cosine), count: self.neighbours };
            match lines(RowSet::Matching(Criteria { ranking: Some(ranking), ..Criteria::default() })).await {
                Ok(lines) => marks.neighbours.extend(lines.iter().filter_map(point)),
                Err(reason) => marks.remarks.push(reason.message),
            }
        }
        Ok(marks)
    }
}
