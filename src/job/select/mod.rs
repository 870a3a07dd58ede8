//! Filters rows, ranks them, and finds nearest neighbours: all are one scan that measures each row.

mod copies;
mod measure;
mod parse;
mod scan;

use std::sync::Arc;

pub use measure::Metric;
pub(crate) use measure::{Condition, ListedFigures, Measure};
use roaring::RoaringTreemap;
use scan::{RankKey, select};
pub(crate) use scan::{Select, filter};
use serde::{Deserialize, Serialize};

use super::lookup::{self, Answer, Status};
use super::map::Components;
use super::stats;
use crate::array::{DType, Id, KeySet};
use crate::ids::Labels;
use crate::kernel::{Decoder, Real, with_numbers};
use crate::rows::align::{self, Aligned};
use crate::rows::{Examples, Selection};
use crate::run::Context;
use crate::table::{ColumnAt, Counting, KeyedBy, Role, Span, Store, Table};
use crate::{Error, Result, bail, error, limits};

/// Which rows are wanted, in words. `docs/commands.md` has the grammar.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Criteria {
    /// Conditions such as `norm > 5 and frequency < 3`; empty for all rows.
    pub filter: String,
    /// How to rank them. Without this they stay in stored order.
    pub ranking: Option<Ranking>,
    /// Words that a row's labels or its own key must all have, in any letter case.
    pub search: String,
    /// For neighbours: the table that has the id, if that is another.
    pub origin: Option<(String, KeyedBy)>,
    /// For neighbours: whether their optimizer state is shown.
    pub with_slots: bool,
    /// Whether every copy of each id is listed, one after another.
    pub with_copies: bool,
}

impl Criteria {
    /// Whether it asks for the neighbours of an id.
    pub fn is_for_neighbours(&self) -> bool {
        matches!(self.ranking, Some(Ranking { by: By::Nearest(..), .. }))
    }

    /// Whether it measures rows along the principal components.
    pub(crate) fn needs_components(&self) -> bool {
        let ranked = self.ranking.as_ref().and_then(|ranking| ranking.by.score_name()).unwrap_or_default();
        let mut words = self.filter.split(|c: char| !c.is_alphanumeric() && c != '_').chain([ranked]);
        words.any(|word| word.eq_ignore_ascii_case("pc1") || word.eq_ignore_ascii_case("pc2"))
    }
}

/// What [`Criteria`] may refer to, besides their table.
#[derive(Default)]
pub struct Inputs {
    /// The checkpoint's step, for ages.
    pub step: Option<u64>,
    /// The labels of the table's ids.
    pub labels: Option<Arc<Labels>>,
    /// The table that [`Criteria::origin`] names.
    pub origin: Option<Arc<Table>>,
    /// The table's principal components.
    pub components: Option<Components>,
}

/// The top rows by some measure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ranking {
    /// What they are ranked by.
    pub by: By,
    /// How many are kept.
    pub count: u64,
}

/// What rows are ranked by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum By {
    /// The largest of a measure such as `norm` or `values[3]`.
    Largest(String),
    /// The smallest.
    Smallest(String),
    /// The nearest to this id's row, which is itself left out.
    Nearest(Id, Metric),
}

impl By {
    /// What to call the figure that rows are ranked by. Ids have none, because as floats they would be rounded.
    pub fn score_name(&self) -> Option<&str> {
        match self {
            Self::Largest(name) | Self::Smallest(name) => {
                Some(name.trim()).filter(|name| !name.eq_ignore_ascii_case("id"))
            }
            Self::Nearest(_, metric) => Some(metric.name()),
        }
    }
}

/// The rows that a query found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Matches {
    /// The rows.
    pub selection: Selection,
    /// How many rows pass the filter.
    pub matching: u64,
    /// What was damaged or missing. Rows there may be wrongly in the list, or wrongly out of it.
    pub doubts: Vec<Error>,
    /// The columns that the rows were chosen by.
    pub measured: Vec<ColumnAt>,
}

impl Matches {
    /// How many they are, and the first few. They are rows of `store`.
    pub(crate) fn examples(&self, store: &Store) -> Examples {
        let positions = self.selection.positions(store, 0..Examples::MOST as u64);
        Examples { count: self.matching, positions, all: None }
    }
}

/// The table whose rows `query` finds: `table`, or a slot of it that has its own ids.
pub fn listed(table: &Arc<Table>, query: &Criteria) -> Result<Arc<Table>> {
    Ok(match parse::faults(table, &query.filter)?.0.first().map(|fault| fault.store()) {
        None | Some(0) => table.clone(),
        Some(slot) => Arc::new(table.store_alone(slot)),
    })
}

/// Runs `query` on `table`, whose live rows are counted. The rows are those of [`listed`].
pub async fn run(
    context: &Context,
    table: &Arc<Table>,
    query: &Criteria,
    inputs: &Inputs,
) -> Result<Matches> {
    let (faults, clauses) = parse::faults(table, &query.filter)?;
    let mut faulty: Option<RoaringTreemap> = None;
    for fault in faults {
        let rows = fault.rows(context, table).await?;
        faulty = Some(faulty.map_or_else(|| rows.clone(), |faulty| faulty & &rows));
    }
    let table = &listed(table, query)?;
    let matches = measured(context, table, query, &clauses, faulty, inputs).await?;
    if query.with_copies { copies::of(context, table, matches).await } else { Ok(matches) }
}

/// The rows that meet `clauses` and the rest of `query`, `among` some rows or all.
async fn measured(
    context: &Context,
    table: &Arc<Table>,
    query: &Criteria,
    clauses: &[String],
    among: Option<RoaringTreemap>,
    inputs: &Inputs,
) -> Result<Matches> {
    let (mut conditions, partition) = parse::filter(table, clauses, inputs)?;
    conditions.extend(search(table, &query.search, inputs.labels.as_deref())?);
    let mut order = match &query.ranking {
        Some(ranking) => Some(order(context, table, ranking, inputs).await?),
        None => None,
    };
    for condition in &conditions {
        require_true_counts(table, &condition.measure, |counts| counts.can_tell(&condition.keys))?;
    }
    if let Some(order) = &order {
        require_true_counts(table, &order.measure, |counts| counts.caveat().is_none())?;
    }
    for measure in conditions
        .iter_mut()
        .map(|condition| &mut condition.measure)
        .chain(order.as_mut().map(|order| &mut order.measure))
    {
        date(context, table, measure, inputs).await;
    }
    let store = table.primary();
    if conditions.is_empty() && order.is_none() && partition.is_none() {
        let doubts = table.gaps.iter().map(|gap| gap.reason.clone()).collect();
        let selection = among.map_or(Selection::All, Selection::Set);
        return Ok(Matches { matching: selection.count(store), selection, doubts, measured: Vec::new() });
    }
    conditions.extend(among.map(|rows| Condition::at_least(Measure::Among(Arc::new(rows)), 1.0)));
    let runs = partition.map_or(0..store.runs.len(), |partition| store.runs_of(partition));
    let partitions = runs.clone().map(|run| store.runs[run].partition);
    let aligned = aligned_for(context, table, measures(&conditions, order.as_ref()), partitions).await?;
    Ok(select(context, &aligned.table, conditions, order, runs.map(|run| store.span(run)).collect()).await)
}

/// Readies `table` for taking `measures` of most rows in `partitions`.
pub(crate) async fn aligned_for<'a>(
    context: &Context,
    table: &Arc<Table>,
    mut measures: impl Iterator<Item = &'a Measure> + Clone,
    partitions: impl IntoIterator<Item = usize>,
) -> Result<Aligned> {
    let columns: Vec<ColumnAt> = measures.clone().flat_map(Measure::columns).collect();
    if table.has_permuted_ids() && !table.has_permuted(&columns) && !measures.any(Measure::reads_ids) {
        return Ok(table.clone().into());
    }
    align::partitions(context, table, &columns, partitions).await
}

/// Tells a measure of age what to count back from.
async fn date(context: &Context, table: &Arc<Table>, measure: &mut Measure, inputs: &Inputs) {
    if let Measure::Age(at, now) = measure {
        *now = stats::now(context, table, *at, inputs.step).await.unwrap_or(0);
    }
}

/// The measure called `name`, which gives one figure for each row.
pub(crate) async fn measure(
    context: &Context,
    table: &Arc<Table>,
    name: &str,
    inputs: &Inputs,
) -> Result<Measure> {
    let mut measure = parse::ranking(table, name, inputs)?;
    require_true_counts(table, &measure, |counts| counts.caveat().is_none())?;
    date(context, table, &mut measure, inputs).await;
    Ok(measure)
}

/// The condition that a row's labels or key have all the words in `text`, if that has any.
fn search(table: &Table, text: &str, labels: Option<&Labels>) -> Result<Option<Condition>> {
    let words = text.split_whitespace().map(str::to_lowercase);
    let with_ids = |word: String| {
        let ids = labels.map(|labels| labels.ids_with(&word)).unwrap_or_default();
        (word, KeySet::from(ids))
    };
    let words: Vec<_> = words.map(with_ids).collect();
    if !words.is_empty() && labels.is_none() && table.key != DType::String {
        bail!(
            BadRequest,
            "{} has no text to search: its ids are numbers. Give it labels",
            table.shown_name()
        );
    }
    Ok((!words.is_empty()).then(|| Condition::at_least(Measure::Words(Arc::new(words)), 1.0)))
}

fn measures<'a>(
    conditions: &'a [Condition],
    order: Option<&'a RankKey>,
) -> impl Iterator<Item = &'a Measure> + Clone {
    conditions.iter().map(|condition| &condition.measure).chain(order.map(|order| &order.measure))
}

/// Refuses to measure frequencies where they are no true counts, unless they `suffice` all the same.
fn require_true_counts(table: &Table, measure: &Measure, suffice: impl Fn(Counting) -> bool) -> Result<()> {
    match (measure, table.counts.caveat()) {
        (Measure::Each(at), Some(caveat))
            if table.column(*at).role == Role::Frequency && !suffice(table.counts) =>
        {
            bail!(BadRequest, "the frequencies of {} cannot answer this: {caveat}", table.name)
        }
        _ => Ok(()),
    }
}

/// Why some of the rows in `spans` cannot be tested for `measure`, if it is of a counter that they lack.
fn unrecorded(table: &Table, measure: &Measure, spans: &[Span]) -> Option<Error> {
    let (Measure::Each(at) | Measure::Age(at, _)) = measure else { return None };
    let runs = spans.iter().filter(|span| !span.is_empty()).map(|span| &table.primary().runs[span.run]);
    let run = runs.into_iter().find(|run| at.store == 0 && run.cells[at.column].is_none())?;
    let origin = run.origin.as_deref().unwrap_or("full checkpoint");
    Some(error!(
        BadRequest,
        "{} is not recorded for the rows of {} in the {origin}",
        table.column(*at).name,
        table.name
    ))
}

async fn order(
    context: &Context,
    table: &Arc<Table>,
    Ranking { by, count }: &Ranking,
    inputs: &Inputs,
) -> Result<RankKey> {
    limits::check("ranked rows", *count, limits::RANKED)?;
    let (measure, ascending, except) = match by {
        By::Largest(name) | By::Smallest(name) => {
            (parse::ranking(table, name, inputs)?, matches!(by, By::Smallest(_)), Vec::new())
        }
        By::Nearest(id, metric) => {
            let origin = inputs.origin.as_ref().unwrap_or(table);
            let found = lookup::search(context, origin, std::slice::from_ref(id)).await?;
            let answer =
                lookup::answers(context, &found.table, &found.sought).await.collect::<Vec<_>>().remove(0);
            let except = match &answer.way {
                _ if origin.name != table.name => Vec::new(),
                Some(way) => way.rows().iter().flat_map(|row| table.positions_of_row(*row)).collect(),
                None => found.sought[0].rows.copies.clone(),
            };
            (likeness(table, origin, answer, *metric)?, *metric == Metric::Distance, except)
        }
    };
    Ok(RankKey { measure, ascending, count: *count as usize, except })
}

/// The nearness of the rows of `table` to `answer`, which is from `origin`.
fn likeness(table: &Table, origin: &Table, answer: Answer, metric: Metric) -> Result<Measure> {
    let (at, theirs) = (table.vectors()?, origin.vectors()?);
    let [width, their_width] = [table.column(at), origin.column(theirs)].map(|column| column.width());
    if width != their_width {
        bail!(
            BadRequest,
            "rows of {} have {their_width} values and those of {} have {width}, so they cannot be compared",
            origin.shown_name(),
            table.shown_name()
        );
    }
    let id = &answer.id;
    let cell = answer
        .row
        .as_ref()
        .filter(|row| row.key.undamaged().is_some())
        .and_then(|row| row.cells.get(theirs.column));
    let Some(array) = cell.and_then(|cell| cell.undamaged()).filter(|_| answer.status != Status::Absent)
    else {
        bail!(
            NotFound,
            "{id} is {} in {}, so it has no neighbours. {}",
            answer.status.name(),
            origin.shown_name(),
            answer.reason.unwrap_or_default()
        );
    };
    let vector: Vec<f64> = with_numbers!(Decoder::default().decode(array), values => values.iter().map(|value| Real::widen(*value)).collect());
    if !vector.iter().all(|value| value.is_finite()) {
        bail!(BadRequest, "the row of {id} holds NaN or infinity, so nothing is near it");
    } else if metric == Metric::Cosine && vector.iter().all(|value| *value == 0.0) {
        bail!(
            BadRequest,
            "the row of {id} is all zeros, so it has no direction. Compare by distance instead"
        );
    }
    Ok(Measure::Likeness(at, metric, vector))
}
