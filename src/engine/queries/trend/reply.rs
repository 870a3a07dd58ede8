//! What a trend finds, and its forms as text, JSON and files.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::array::{Array, DType};
use crate::job::export::{self, Format};
use crate::json::{self, json_form};
use crate::rows::norms::PERCENTILES;
use crate::{Error, Result, text};

/// Embeddings across steps.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Trends {
    /// The label and the training step of each checkpoint, from the oldest on.
    pub steps: Vec<(String, Option<u64>)>,
    /// The embeddings, in the order in which they first appear.
    pub embeddings: Vec<Series>,
}

/// One embedding across steps.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Series {
    /// Its stored name, at the latest step that has it.
    pub name: String,
    /// What to call it.
    pub shown_name: String,
    /// From the first step that has it to the first that does not.
    pub points: Vec<TrendPoint>,
}

/// One embedding at one step. A figure is `None` if it does not apply, or if `doubt` says why it is unknown.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TrendPoint {
    /// The number of the step in [`Trends::steps`].
    pub at: usize,
    /// Its live rows.
    pub rows: Option<u64>,
    /// The ids that the step before does not have.
    pub added: Option<u64>,
    /// The ids that only the step before has.
    pub removed: Option<u64>,
    /// The [`PERCENTILES`] of the norms of its finite rows.
    pub norms: Option<[f64; PERCENTILES.len()]>,
    /// [How far](crate::job::diff::Scale::drift) the other ids' rows have moved.
    pub drift: Option<f64>,
    /// The rows with a NaN or an infinity.
    pub non_finite: Option<u64>,
    /// The rows whose slots show no gradient.
    pub untrained: Option<u64>,
    /// Why some figures are unknown.
    pub doubt: Option<Error>,
}

/// The names of the percentiles in JSON and in files.
const NORM_FIELDS: [&str; PERCENTILES.len()] = ["norm_min", "norm_p5", "norm_p50", "norm_p95", "norm_max"];

impl Trends {
    /// The headings of [`Trends::cells`].
    pub const HEADINGS: [&str; 12] = [
        ">Step",
        ">Rows",
        ">Added",
        ">Removed",
        ">Norm 5%",
        ">Median",
        ">95%",
        ">Max",
        ">Drift",
        ">Non-finite",
        ">Untrained",
        "Note",
    ];

    /// What to call the step with this `number`.
    pub fn heading(&self, number: usize) -> String {
        text::step(&self.steps[number].0, self.steps[number].1)
    }

    /// The figures of `point` as text.
    pub fn cells(&self, point: &TrendPoint) -> Vec<String> {
        let count = |count: Option<u64>| count.map(text::count).unwrap_or_default();
        let short = |figure: Option<f64>| figure.map(|figure| text::rounded(figure, 4)).unwrap_or_default();
        let mut cells = vec![self.heading(point.at)];
        cells.extend([point.rows, point.added, point.removed].map(count));
        cells.extend((1..PERCENTILES.len()).map(|number| short(point.norms.map(|norms| norms[number]))));
        cells.extend([short(point.drift), count(point.non_finite), count(point.untrained)]);
        cells.push(point.doubt.as_ref().map(ToString::to_string).unwrap_or_default());
        cells
    }

    /// The embeddings, first those that have had non-finite rows, and then from the largest down.
    pub fn by_interest(&self) -> Vec<&Series> {
        let mut all: Vec<&Series> = self.embeddings.iter().collect();
        all.sort_by_cached_key(|series| {
            let is_spoilt = series.points.iter().any(|point| point.non_finite > Some(0));
            std::cmp::Reverse((is_spoilt, series.points.iter().filter_map(|point| point.rows).max()))
        });
        all
    }

    /// Why some figures are unknown.
    pub fn doubts(&self) -> impl Iterator<Item = &Error> {
        self.points().filter_map(|(_, point)| point.doubt.as_ref())
    }

    fn points(&self) -> impl Iterator<Item = (&Series, &TrendPoint)> {
        self.embeddings.iter().flat_map(|series| series.points.iter().map(move |point| (series, point)))
    }

    /// Each field of a row, with its type and its value in JSON.
    fn fields(&self, series: &Series, point: &TrendPoint) -> Vec<(&'static str, DType, Value)> {
        let (checkpoint, step) = &self.steps[point.at];
        let alias = Some(&series.shown_name).filter(|shown| **shown != series.name);
        let count = |name, count: Option<u64>| (name, DType::Int64, json!(count));
        let figure = |name, figure: Option<f64>| (name, DType::Float64, json!(figure.map(json::number)));
        let mut fields = vec![
            ("name", DType::String, json!(series.name)),
            ("alias", DType::String, json!(alias)),
            ("checkpoint", DType::String, json!(checkpoint)),
            count("step", *step),
            count("rows", point.rows),
            count("added", point.added),
            count("removed", point.removed),
        ];
        fields.extend(
            NORM_FIELDS
                .iter()
                .enumerate()
                .map(|(number, name)| figure(*name, point.norms.map(|norms| norms[number]))),
        );
        fields.extend([
            figure("drift", point.drift),
            count("non_finite", point.non_finite),
            count("untrained", point.untrained),
        ]);
        fields.push(("doubt", DType::String, json!(point.doubt.as_ref().map(ToString::to_string))));
        fields
    }

    fn to_json(&self) -> Value {
        let row = |(series, point)| {
            self.fields(series, point).into_iter().map(|(name, _, value)| (name, value)).collect::<Value>()
        };
        json!({ "rows": self.points().map(row).collect::<Value>() })
    }

    /// The rows of its JSON as a CSV or Parquet file.
    pub fn to_file(&self, format: Format) -> Result<Vec<u8>> {
        let mut columns: Vec<(&str, Array, Vec<bool>)> = Vec::new();
        for (series, point) in self.points() {
            for (number, (name, dtype, value)) in self.fields(series, point).into_iter().enumerate() {
                if number == columns.len() {
                    columns.push((name, Array::new(dtype), Vec::new()));
                }
                let (_, values, present) = &mut columns[number];
                present.push(!value.is_null());
                match dtype {
                    DType::String => values.push(value.as_str().unwrap_or_default().as_bytes()),
                    DType::Int64 => values.push(&value.as_u64().unwrap_or_default().to_le_bytes()),
                    // JSON has no number for an infinite drift.
                    _ => values.push(&value.as_f64().unwrap_or(f64::INFINITY).to_le_bytes()),
                }
            }
        }
        export::small_file("trend", columns, format)
    }
}

json_form!(Trends);
