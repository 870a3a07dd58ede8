//! The round that reads rows and encodes them.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::fields::{self, Field, Origin};
use super::rows::EncodeTask;
use super::{Splice, numpy, parquet, text};
use crate::Result;
use crate::array::{Array, DType};
use crate::ids::Labels;
use crate::rows::Selection;
use crate::rows::batch::{self, Batch, BatchColumn};
use crate::run::{Context, Round};
use crate::stored::Cells;
use crate::table::{ColumnAt, Span, Table};

/// About how many bytes a task writes. This is also the size of a Parquet row group.
const CHUNK_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
pub(super) enum Encoding {
    /// Only the tallies.
    Nothing,
    /// The columns as they are.
    Columns,
    /// With or without [`Splice`]s.
    Parquet(bool),
    /// Records, in which each field's strings are padded to this length.
    Numpy(Vec<usize>),
    Jsonl,
    Text(text::Dialect),
}

impl Encoding {
    /// How many bytes of rows make a chunk.
    pub(crate) fn task_bytes(&self, table: &Table, columns: &[ColumnAt]) -> u64 {
        // These are widened to four bytes.
        let narrow = columns.iter().any(|at| table.column(*at).dtype.size().is_some_and(|size| size < 4));
        let growth = match self {
            Self::Jsonl | Self::Text(_) => 4,
            // One long string pads all the others.
            Self::Numpy(longest) => 1 + longest.iter().max().map_or(0, |longest| *longest as u64 / 16),
            Self::Parquet(_) | Self::Columns if narrow => 4,
            Self::Parquet(_) | Self::Columns | Self::Nothing => 1,
        };
        CHUNK_BYTES / growth
    }
}

/// What one field held in some rows.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct FieldCounts {
    /// The rows that lack it.
    pub missing: u64,
    /// Whether any string is not UTF-8.
    pub binary: bool,
    /// The length of the longest string.
    pub longest: usize,
    /// The size of its Parquet column chunk.
    pub bytes: u64,
}

impl FieldCounts {
    pub fn of(column: &BatchColumn) -> Self {
        let strings = (0..column.values.ends.len()).map(|at| column.values.bytes_of(at..at + 1));
        Self {
            missing: column.present.iter().flatten().filter(|present| !**present).count() as u64,
            binary: strings.clone().any(|string| str::from_utf8(string).is_err()),
            longest: strings.map(<[u8]>::len).max().unwrap_or(0),
            bytes: 0,
        }
    }

    /// Each field's tally over all `chunks`.
    pub(crate) fn totals(fields: &[Field], chunks: &[Chunk]) -> Vec<Self> {
        let add = |a: Self, b: Self| Self {
            missing: a.missing + b.missing,
            binary: a.binary || b.binary,
            longest: a.longest.max(b.longest),
            bytes: a.bytes + b.bytes,
        };
        (0..fields.len())
            .map(|field| chunks.iter().map(|chunk| chunk.tallies[field]).fold(Self::default(), add))
            .collect()
    }
}

/// Encoded rows.
#[derive(Serialize, Deserialize)]
pub(crate) struct Chunk {
    #[serde(with = "serde_bytes")]
    pub(super) bytes: Vec<u8>,
    pub(super) splices: Vec<Splice>,
    /// For [`Encoding::Columns`], in place of the bytes.
    pub(super) columns: Vec<BatchColumn>,
    pub(super) rows: u64,
    pub(super) tallies: Vec<FieldCounts>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Encode {
    pub(super) table: Arc<Table>,
    pub(super) selection: Arc<Selection>,
    pub(super) fields: Vec<Field>,
    pub(super) labels: Option<Arc<Labels>>,
    pub(super) encoding: Encoding,
    pub(super) tasks: Vec<(u64, EncodeTask)>,
}

impl Round for Encode {
    type Output = Chunk;

    fn costs(&self) -> Vec<u64> {
        self.tasks.iter().map(|(cost, _)| *cost).collect()
    }

    fn task_memory(&self) -> u64 {
        // A task holds its rows and their encoding, and the allocator keeps some of what was freed.
        CHUNK_BYTES * 3
    }

    fn cells(&self, task: usize) -> Vec<&Cells> {
        let EncodeTask::Among(span) = &self.tasks[task].1 else { return Vec::new() };
        let behind = batch::cells_behind(&self.table, span.run, &fields::columns(&self.fields));
        behind.into_iter().map(|(cells, _)| cells).collect()
    }

    async fn run(&self, task: usize, context: &Context) -> Result<Chunk> {
        let table = &self.table;
        let task = &self.tasks[task].1;
        let wanted = fields::columns(&self.fields);
        let batch = match task {
            EncodeTask::Numbered(_) => Batch::gather(context, table, &self.positions(task), &wanted).await?,
            EncodeTask::Among(span) => {
                let mut stored = Batch::empty(table, &wanted);
                let mut kept = Batch::empty(table, &wanted);
                stored.load(context, table, span, &wanted).await?;
                match &self.stretches(span)[..] {
                    [all] if all.len() == stored.keys.len() => kept = stored,
                    some => some.iter().for_each(|rows| kept.extend_from(&stored, rows.clone())),
                }
                kept
            }
        };
        let rows = batch.keys.len();
        let columns = self.columns(batch, task);
        let mut tallies: Vec<FieldCounts> = columns.iter().map(FieldCounts::of).collect();
        let mut splices = Vec::new();
        let mut unencoded = Vec::new();
        let bytes = match &self.encoding {
            Encoding::Nothing => Vec::new(),
            Encoding::Columns => {
                unencoded = columns;
                Vec::new()
            }
            Encoding::Parquet(spliced) => {
                parquet::row_group(&self.fields, columns, rows, &mut tallies, spliced.then_some(&mut splices))
            }
            Encoding::Numpy(longest) => numpy::records(&self.fields, columns, rows, longest)?,
            Encoding::Jsonl => text::json_lines(&self.fields, &columns, rows),
            Encoding::Text(dialect) => text::delimited(&columns, rows, *dialect)?,
        };
        Ok(Chunk { bytes, splices, columns: unencoded, rows: rows as u64, tallies })
    }
}

impl Encode {
    /// The selected rows of `span`, counted from its start.
    fn stretches(&self, span: &Span) -> Vec<Range<usize>> {
        let Selection::Set(set) = &*self.selection else { return self.table.primary().live_stretches(span) };
        let start = self.table.primary().runs[span.run].first + span.rows.start;
        let mut positions = set.iter();
        positions.advance_to(start);
        let rows = positions
            .take_while(|position| *position < start + span.len())
            .map(|position| (position - start) as usize);
        rows.map(|row| row..row + 1).collect()
    }

    /// The positions of the rows of `task`.
    fn positions(&self, task: &EncodeTask) -> Vec<u64> {
        match task {
            EncodeTask::Numbered(numbers) => self.selection.positions(self.table.primary(), numbers.clone()),
            EncodeTask::Among(span) => {
                let start = self.table.primary().position_of(span);
                self.stretches(span).into_iter().flatten().map(|row| start + row as u64).collect()
            }
        }
    }

    /// A column for each field.
    fn columns(&self, batch: Batch, task: &EncodeTask) -> Vec<BatchColumn> {
        let keys = batch.keys;
        let mut stored = batch.columns.into_iter();
        let rows = keys.len();
        let column = |field: &Field| {
            let mut present = None;
            let mut stored_at = None;
            let values = match field.origin {
                Origin::Id => keys.clone().into_array(field.dtype),
                Origin::Row => {
                    let numbers = self
                        .positions(task)
                        .into_iter()
                        .filter_map(|position| self.table.row_number(position));
                    Array::from_bytes(DType::Int64, numbers.flat_map(u64::to_le_bytes).collect())
                }
                Origin::Partition => {
                    let store = self.table.primary();
                    let partition = |position| store.runs[store.at(position).0].partition as u64;
                    let partitions = self.positions(task).into_iter().map(partition);
                    Array::from_bytes(DType::Int64, partitions.flat_map(u64::to_le_bytes).collect())
                }
                Origin::Label(column) => {
                    let labels = self.labels.as_ref()?;
                    let mut texts = Array::new(DType::String);
                    for number in (0..rows).map(|row| labels.ids().find(&keys, row)) {
                        texts.push(number.map_or("", |number| labels.get(number, column)).as_bytes());
                    }
                    texts
                }
                Origin::Column(_) => {
                    let column = stored.next()?;
                    present = column.present;
                    stored_at = column.stored_at.filter(|_| column.values.dtype == field.dtype);
                    fields::widen(column.values, field.dtype)
                }
                Origin::Presence(_) => {
                    let column = stored.next()?;
                    Array::from_bytes(DType::Bool, (0..rows).map(|row| column.has(row).into()).collect())
                }
                Origin::Score => {
                    let first = if let EncodeTask::Numbered(numbers) = task { numbers.start } else { 0 };
                    let scores =
                        (first..).take(rows).map(|number| self.selection.score(number).unwrap_or(f64::NAN));
                    Array::from_bytes(DType::Float64, scores.flat_map(f64::to_le_bytes).collect())
                }
            };
            Some(BatchColumn { values, width: field.width() as usize, present, stored_at })
        };
        self.fields.iter().filter_map(column).collect()
    }
}
