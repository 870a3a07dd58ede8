//! Rows: all of a table's, those that meet conditions, or those of some ids.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::diff;
pub use super::line_columns::LineColumns;
pub use super::lines::{Line, Lines};
use crate::array::{DType, Id};
use crate::engine::{CommandLine, Ids, Job, LongQuery, Query, RowSet, TableAt};
use crate::ids::{Labels, Parsed};
use crate::job::lookup::{self, Sought};
use crate::job::select::{self, Criteria, Inputs, Matches};
use crate::json::{self, json_form};
use crate::rows::Selection;
use crate::rows::align::{self, Aligned};
use crate::rows::columns::Heading;
use crate::rows::fetch::{self, FetchedRows, Row};
use crate::table::{Column, IdKind, KeyedBy, Table, steps};
use crate::{Error, Result};

/// Reads rows.
#[derive(Serialize, Deserialize)]
pub struct Rows {
    /// The table or tensor.
    pub table: TableAt,
    /// Which of its rows.
    pub set: RowSet,
    /// Which of those, by their numbers in the set.
    pub range: Range<u64>,
}

/// A piece of the answer to [`Rows`]. The command's JSON is the head, with all lines under `rows`.
#[derive(Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "chunks are few, and not kept")]
pub enum RowsChunk {
    /// It comes first.
    Head(RowsHead),
    /// The next lines.
    Lines(Lines),
}

/// What is known of a set of rows before they are read.
#[derive(Clone, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct RowsHead {
    checkpoint: String,
    table: String,
    alias: Option<String>,
    id_kind: IdKind,
    routing: String,
    notes: Vec<String>,
    is_lookup: bool,
    /// The heading of the ids.
    pub(super) ids: Heading,
    pub(super) columns: Vec<Column>,
    pub(super) label_headings: Vec<String>,
    /// How many there are in the set.
    pub count: u64,
    /// How many rows meet the conditions. A ranking holds fewer.
    pub matching: u64,
    /// The damage that may have kept rows out of the set.
    pub doubts: Vec<Error>,
    /// What they are ranked by.
    pub score_name: Option<String>,
}

impl RowsHead {
    fn to_json(&self) -> Value {
        let names = json!({ "alias": self.alias, "id_kind": self.id_kind });
        let head = match self.is_lookup {
            true => {
                json!({ "checkpoint": self.checkpoint, "table": self.table, "routing": self.routing, "notes": self.notes })
            }
            false => json!({ "name": self.table, "matching": self.matching, "doubts": self.doubts }),
        };
        json::merged([head, names])
    }
}

json_form!(RowsHead);

/// A set of rows, worked out.
#[derive(Serialize)]
pub(crate) struct FoundRows {
    /// The table that the positions are in.
    pub table: Arc<Table>,
    pub members: Members,
    pub score_name: Option<String>,
    /// Whether the lines leave out optimizer state.
    hides_slots: bool,
    /// They are cached by themselves.
    #[serde(skip)]
    pub labels: Option<Arc<Labels>>,
}

#[derive(Serialize)]
pub(crate) enum Members {
    Stored(Matches),
    Sought(Vec<Sought>, Parsed),
}

impl FoundRows {
    pub async fn of(job: &Job, at: &TableAt, set: &RowSet) -> Result<Rc<Self>> {
        let stored = |table: Arc<Table>, selection: Selection, score_name| {
            let matches = Matches {
                matching: selection.count(table.primary()),
                selection,
                doubts: Vec::new(),
                measured: Vec::new(),
            };
            Self { score_name, ..Self::new(table, Members::Stored(matches)) }
        };
        let table = job.table(at).await?;
        let find = async |job: &Job| {
            let found = match set {
                RowSet::All => stored(job.counted_table(at).await?, Selection::All, None),
                RowSet::Matching(criteria) => Self::matching(job, at, criteria).await?,
                RowSet::Ids(ids) => Self::of_ids(job, &table, ids.parse(&table)?).await?,
                RowSet::Compared(pair, list) => {
                    let selection = diff::table_diff(job, pair, &table.name).await?.list(*list);
                    let side = diff::listed_sides(job, pair, &table.name).await?[list.side()].clone();
                    stored(job.counted_table(&side).await?, selection, list.score())
                }
            };
            Ok(Self { labels: job.labels(at, &found.table).await?, ..found })
        };
        let found = job.result(&(at, set), find).await?;
        found.tell_notes(job);
        Ok(found)
    }

    fn new(table: Arc<Table>, members: Members) -> Self {
        Self { table, members, score_name: None, hides_slots: false, labels: None }
    }

    async fn matching(job: &Job, at: &TableAt, criteria: &Criteria) -> Result<Self> {
        let table = job.counted_table(at).await?;
        let mut inputs = inputs(job, at, &table).await?;
        if let Some((name, keyed_by)) = &criteria.origin {
            inputs.origin =
                Some(job.table(&TableAt { keyed_by: keyed_by.clone(), ..at.at.table(name) }).await?);
        }
        if criteria.needs_components() {
            inputs.components = Some(Rc::unwrap_or_clone(super::map::components(job, at).await?));
        }
        let matches = select::run(&job.context, &table, criteria, &inputs).await?;
        let score_name = criteria
            .ranking
            .as_ref()
            .and_then(|ranking| ranking.by.score_name())
            .filter(|_| !criteria.with_copies);
        Ok(Self {
            score_name: score_name.map(String::from),
            hides_slots: criteria.is_for_neighbours() && !criteria.with_slots,
            ..Self::new(select::listed(&table, criteria)?, Members::Stored(matches))
        })
    }

    /// The same for a set that is not needed again. A file of ids may be large, so it is not kept once it is read.
    async fn taking(job: &Job, at: &TableAt, set: RowSet) -> Result<Rc<Self>> {
        let RowSet::Ids(ids @ Ids { file: Some(_), .. }) = set else { return Self::of(job, at, &set).await };
        let table = job.table(at).await?;
        let parsed = ids.parse(&table)?;
        drop(ids);
        let mut found = Self::of_ids(job, &table, parsed).await?;
        found.labels = job.labels(at, &found.table).await?;
        found.tell_notes(job);
        Ok(Rc::new(found))
    }

    async fn of_ids(job: &Job, table: &Arc<Table>, parsed: Parsed) -> Result<Self> {
        let lookup::Search { table, sought } = lookup::search(&job.context, table, &parsed.ids).await?;
        Ok(Self::new(table, Members::Sought(sought, parsed)))
    }

    /// The table with the columns that the lines have.
    pub fn shown(&self) -> Arc<Table> {
        if self.hides_slots { Arc::new(self.table.without_slots()) } else { self.table.clone() }
    }

    fn tell_notes(&self, job: &Job) {
        if let Members::Sought(_, parsed) = &self.members {
            job.note(&parsed.notes);
        }
        job.note(&self.table.notes);
        job.note(self.labels.iter().flat_map(|labels| &labels.notes));
    }

    pub fn count(&self) -> u64 {
        match &self.members {
            Members::Stored(matches) => matches.selection.count(self.table.primary()),
            Members::Sought(sought, _) => sought.len() as u64,
        }
    }

    /// The part of `range` that the set has.
    fn within(&self, range: Range<u64>) -> Range<u64> {
        range.start.min(range.end).min(self.count())..range.end.min(self.count())
    }

    /// Reads the lines in `range`, as far as there are any.
    pub async fn read(&self, job: &Job, range: Range<u64>) -> Lines {
        let range = self.within(range);
        let table = self.shown();
        self.lines(&table, range.start, self.read_from(job, &table, range).await.collect())
    }

    /// Sends the lines in `range`, in chunks.
    async fn send(&self, job: &Job, range: Range<u64>) -> Result<()> {
        let range = self.within(range);
        let reads: Vec<_> =
            steps(range.clone(), fetch::rows_in_one_read(&job.context, &self.table)).collect();
        let aligned = if reads.len() > 1 { self.align(job, range).await? } else { self.shown().into() };
        let per_chunk = fetch::rows_at_a_time(&self.table) as usize;
        for read in reads {
            let mut lines = self.read_from(job, &aligned.table, read.clone()).await;
            for first in read.step_by(per_chunk) {
                job.send(RowsChunk::Lines(self.lines(
                    &aligned.table,
                    first,
                    lines.by_ref().take(per_chunk).collect(),
                )))
                .await?;
            }
        }
        Ok(())
    }

    async fn align(&self, job: &Job, range: Range<u64>) -> Result<Aligned> {
        let table = self.shown();
        match &self.members {
            Members::Stored(Matches { selection, .. }) => {
                let columns = table.columns().map(|(at, _)| at).collect::<Vec<_>>();
                align::selection(&job.context, &table, &columns, selection, &[range]).await
            }
            Members::Sought(sought, _) => {
                Ok(lookup::align(&job.context, &table, &sought[range.start as usize..range.end as usize])
                    .await)
            }
        }
    }

    /// Reads the rows of the lines in `range` from `table`, which is the set's. Each line is made when it is taken.
    async fn read_from<'a>(
        &'a self,
        job: &Job,
        table: &'a Arc<Table>,
        range: Range<u64>,
    ) -> Box<dyn Iterator<Item = Line> + 'a> {
        let labels_of = |id: &Id| self.labels.as_ref().map(|labels| labels.of(id)).unwrap_or_default();
        match &self.members {
            Members::Stored(Matches { selection, .. }) => {
                let positions = selection.positions(table.primary(), range.clone());
                let rows = FetchedRows::read_whole(&job.context, table, positions).await.into_rows();
                let score = |number| selection.score(number).filter(|_| self.score_name.is_some());
                let line = move |(number, row): (u64, Row)| {
                    let labels = self
                        .labels
                        .as_ref()
                        .and_then(|_| row.id())
                        .map(|id| labels_of(&id))
                        .unwrap_or_default();
                    Line::Row { row, score: score(number), labels }
                };
                Box::new(range.zip(rows).map(line))
            }
            Members::Sought(sought, parsed) => {
                let numbers = range.start as usize..range.end as usize;
                let answers = lookup::answers(&job.context, table, &sought[numbers.clone()]).await;
                let feature = |number: usize| parsed.features.get(number).cloned();
                Box::new(numbers.zip(answers).map(move |(number, answer)| Line::Id {
                    labels: labels_of(&answer.id),
                    answer,
                    feature: feature(number),
                }))
            }
        }
    }

    fn label_headings(&self) -> Vec<String> {
        self.labels.as_ref().map(|labels| labels.headings.clone()).unwrap_or_default()
    }

    fn lines(&self, table: &Table, first: u64, lines: Vec<Line>) -> Lines {
        Lines {
            id_kind: table.id_kind.clone(),
            label_headings: self.label_headings(),
            columns: table.columns().map(|(_, column)| column.clone()).collect(),
            modulus_is_inferred: self.table.routing.modulus_is_inferred(),
            first,
            lines,
        }
    }
}

/// What a measure of the rows of `table`, which is the one at `at`, may refer to.
pub(super) async fn inputs(job: &Job, at: &TableAt, table: &Table) -> Result<Inputs> {
    Ok(Inputs {
        step: job.checkpoint(&at.at).await?.step,
        labels: job.labels(at, table).await?,
        ..Inputs::default()
    })
}

/// The command that lists `set`.
pub(crate) fn command_for(table: &TableAt, set: &RowSet) -> Option<CommandLine> {
    Some(match set {
        RowSet::All => CommandLine::of_table("rows", table)?,
        RowSet::Matching(criteria @ Criteria { origin: Some((name, keyed_by)), .. }) => {
            let origin = TableAt { name: name.clone(), keyed_by: keyed_by.clone(), ..table.clone() };
            let input = if let KeyedBy::Input(input) = &table.keyed_by { Some(input) } else { None };
            let line = CommandLine::of_table("similar", &origin)?.criteria(criteria);
            line.word("--among").word(&table.name).option("--among-input", input)
        }
        RowSet::Matching(criteria) => {
            CommandLine::of_table(if criteria.is_for_neighbours() { "similar" } else { "rows" }, table)?
                .criteria(criteria)
        }
        RowSet::Ids(ids) => CommandLine::of_table("get", table)?.ids(ids),
        RowSet::Compared(pair, list) => CommandLine::of_pair(pair, Some(&table.name))?
            .word("--list")
            .word(list.name())
            .word("-o")
            .word("-"),
    })
}

impl Query for Rows {
    type Reply = RowsHead;

    fn command(&self) -> Option<CommandLine> {
        command_for(&self.table, &self.set).filter(|_| self.range == (0..u64::MAX))
    }

    async fn answer(self, job: &Job) -> Result<RowsHead> {
        let found = FoundRows::taking(job, &self.table, self.set).await?;
        let table = &found.table;
        let matches = if let Members::Stored(matches) = &found.members { Some(matches) } else { None };
        let head = RowsHead {
            checkpoint: self.table.at.label.clone(),
            table: table.name.clone(),
            alias: table.alias.clone(),
            id_kind: table.id_kind.clone(),
            routing: table.routing_text(),
            notes: table.notes.clone(),
            is_lookup: matches.is_none(),
            ids: Heading::scalar(
                table.id_name(),
                if table.key == DType::String { DType::String } else { DType::Int64 },
            ),
            columns: found.shown().columns().map(|(_, column)| column.clone()).collect(),
            label_headings: found.label_headings(),
            count: found.count(),
            matching: matches.map_or(found.count(), |matches| matches.matching),
            doubts: matches.map(|matches| matches.doubts.clone()).unwrap_or_default(),
            score_name: found.score_name.clone(),
        };
        job.send(RowsChunk::Head(head.clone())).await?;
        found.send(job, self.range).await?;
        Ok(head)
    }
}

impl LongQuery for Rows {
    type Chunk = RowsChunk;
}

/// Reads ids as a table spells them.
#[derive(Serialize, Deserialize)]
pub struct ParseIds(pub TableAt, pub Ids);

impl Query for ParseIds {
    type Reply = Vec<Id>;

    async fn answer(self, job: &Job) -> Result<Vec<Id>> {
        let parsed = self.1.parse(&*job.table(&self.0).await?)?;
        job.note(parsed.notes);
        Ok(parsed.ids)
    }
}
