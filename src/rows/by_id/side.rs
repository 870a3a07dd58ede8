//! One side of a join by id, and the streaming of its rows.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::array::{Array, Keys};
use crate::rows::batch::{self, Batch};
use crate::run::{Context, plan};
use crate::table::{ColumnAt, Run, Span, Store, Table};

/// What is loaded at a time where columns cannot be streamed in step.
const LOADED_BYTES: u64 = 4 << 20;
/// What an id takes in a set: its code, and its share of the slots.
const SET_BYTES: u64 = 24;
const POSITION_BYTES: u64 = 8;

/// Some runs and columns of a table, with what a task holds of each row.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Side {
    pub table: Arc<Table>,
    pub columns: Vec<ColumnAt>,
    /// The runs, in order.
    pub runs: Vec<usize>,
    /// Whether rows that are dealt keep their positions.
    pub(super) keeps_positions: bool,
    holding: Holding,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Holding {
    /// So many bytes for each row.
    Bytes(u64),
    /// Its id, in a set.
    Id,
    /// Its id in a set, its position and its columns.
    Row,
}

/// Consecutive stored rows, or dealt ones.
pub(crate) struct RowBlock {
    pub rows: Batch,
    pub positions: Vec<u64>,
}

/// The numbers in a block of the rows that a task is to look at.
pub(crate) type RowNumbers = Vec<usize>;

/// `Vec::retain` without a branch, which a hash would make unpredictable.
#[inline]
pub(crate) fn retain(selected: &mut RowNumbers, mut keep: impl FnMut(usize) -> bool) {
    let all = &mut selected[..];
    let mut kept = 0;
    for at in 0..all.len() {
        let row = all[at];
        all[kept] = row;
        kept += usize::from(keep(row));
    }
    selected.truncate(kept);
}

impl Side {
    /// All rows of `table`, with `columns`. A task holds nothing of them.
    pub fn new(table: Arc<Table>, columns: Vec<ColumnAt>) -> Self {
        let runs = (0..table.primary().runs.len()).collect();
        Self { table, columns, runs, keeps_positions: true, holding: Holding::Bytes(0) }
    }

    /// The ids of store `number` of `table`.
    pub fn of_store(table: &Table, number: usize) -> Self {
        Self::new(Arc::new(table.store_alone(number)), Vec::new())
    }

    /// With these columns of its store.
    pub fn with_columns(self, columns: impl Iterator<Item = usize>) -> Self {
        Self { columns: columns.map(|column| ColumnAt { store: 0, column }).collect(), ..self }
    }

    /// Without the runs that are not `wanted`.
    pub fn only(mut self, wanted: impl Fn(&Run) -> bool) -> Self {
        self.runs.retain(|run| wanted(&self.table.primary().runs[*run]));
        self
    }

    /// Without the runs that are known to be damaged.
    pub fn undamaged(mut self, context: &Context) -> Self {
        self.runs.retain(|run| {
            let mut cells = batch::cells_behind(&self.table, *run, &self.columns).into_iter();
            cells.all(|(cells, _)| context.reader.ledger.of(cells).require_undamaged().is_ok())
        });
        self
    }

    pub fn without_positions(self) -> Self {
        Self { keeps_positions: false, ..self }
    }

    pub fn holding_bytes(self, bytes: u64) -> Self {
        Self { holding: Holding::Bytes(bytes), ..self }
    }

    pub fn holding_ids(self) -> Self {
        Self { holding: Holding::Id, ..self }
    }

    pub fn holding_rows(self) -> Self {
        Self { holding: Holding::Row, ..self }
    }

    pub fn store(&self) -> &Store {
        self.table.primary()
    }

    /// All its rows.
    pub fn spans(&self) -> Vec<Span> {
        self.runs.iter().map(|run| self.store().span(*run)).filter(|span| !span.is_empty()).collect()
    }

    /// The bytes that a task holds for a row of `run`.
    pub fn held_bytes(&self, run: usize) -> u64 {
        let keys = &self.store().runs[run].keys;
        // Strings are appended to a list that doubles as it grows.
        let text = if keys.dtype.size().is_none() { 2 * (8 + plan::row_bytes(keys, keys.len)) } else { 0 };
        match self.holding {
            Holding::Bytes(bytes) => bytes,
            Holding::Id => SET_BYTES + text,
            Holding::Row => SET_BYTES + text + POSITION_BYTES + self.column_bytes(run),
        }
    }

    fn column_bytes(&self, run: usize) -> u64 {
        self.row_bytes(run) - batch::row_bytes(&self.table, run, &[])
    }

    /// About the bytes that a row of `run` takes in a frame.
    pub(super) fn dealt_bytes(&self, run: usize) -> u64 {
        const OFFSET_BYTES: u64 = 4;
        let keys = &self.store().runs[run].keys;
        let id = if keys.dtype.size().is_none() { plan::row_bytes(keys, keys.len) + 2 } else { 8 };
        id + if self.keeps_positions { OFFSET_BYTES } else { 0 } + self.column_bytes(run)
    }

    pub fn block(&self) -> RowBlock {
        RowBlock { rows: Batch::empty(&self.table, &self.columns), positions: Vec::new() }
    }

    pub fn row_bytes(&self, run: usize) -> u64 {
        batch::row_bytes(&self.table, run, &self.columns)
    }

    /// Of an id's copies, the one with the highest rank counts, as in a lookup: the last where it belongs, or
    /// else the last of all.
    #[cold]
    pub fn rank(&self, code: i64, position: u64) -> (bool, u64) {
        let store = self.table.primary();
        (self.table.home(code) == Some(store.runs[store.at(position).0].partition), position)
    }

    /// Calls `visit` with the rows of `span`, a few at a time, and the numbers of the live ones.
    pub async fn stream(
        &self,
        context: &Context,
        span: &Span,
        visit: &mut dyn FnMut(&RowBlock, &mut RowNumbers),
    ) -> Result<()> {
        let table = &self.table;
        let mut selected = RowNumbers::new();
        let mut deliver = |block: &mut RowBlock, step: &Span| {
            let first = table.primary().position_of(step);
            block.positions.clear();
            block.positions.extend(first..first + step.len());
            selected.clear();
            table.primary().live_stretches(step).into_iter().for_each(|rows| selected.extend(rows));
            visit(block, &mut selected);
        };
        for part in span.chunks(batch::rows_fitting(table, span.run, &self.columns, u64::MAX)) {
            let streamed = self.stream_in_step(context, &part, &mut deliver).await?;
            let rest = Span { run: part.run, rows: streamed..part.rows.end };
            let mut block = self.block();
            for step in rest.chunks(batch::rows_fitting(table, span.run, &self.columns, LOADED_BYTES)) {
                block.rows.load(context, table, &step, &self.columns).await?;
                deliver(&mut block, &step);
            }
        }
        Ok(())
    }

    /// Streams `span` with one open read for each column, in steps that stay in the cache, for as long as every
    /// store lists the same ids. Gives the row at which it stopped.
    async fn stream_in_step(
        &self,
        context: &Context,
        span: &Span,
        deliver: &mut impl FnMut(&mut RowBlock, &Span),
    ) -> Result<u64> {
        let table = &self.table;
        let reader = &context.reader;
        let primary = &self.table.primary().runs[span.run];
        let mut ids = reader.cursor(&primary.keys, span.rows.clone()).await?;
        let mut others = Vec::new();
        let mut cursors = Vec::new();
        for (number, at) in self.columns.iter().enumerate() {
            let store = &table.stores[at.store];
            let width = table.column(*at).width();
            let twin = if at.store == 0 { Some(span.run) } else { store.twin_of(primary) };
            let aligned = |run: &usize| {
                store.alignment.is_none()
                    && store.runs[*run].rows() == primary.rows()
                    && store.live_stretches(&Span { run: *run, ..span.clone() })
                        == table.primary().live_stretches(span)
            };
            let Some(run) = twin.filter(|run| at.store == 0 || aligned(run)).map(|run| &store.runs[run])
            else {
                return Ok(span.rows.start);
            };
            let Some(cells) = &run.cells[at.column] else { return Ok(span.rows.start) };
            if at.store != 0 && self.columns[..number].iter().all(|earlier| earlier.store != at.store) {
                others.push(reader.cursor(&run.keys, span.rows.clone()).await?);
            }
            cursors.push(reader.cursor(cells, span.rows.start * width..span.rows.end * width).await?);
        }
        let mut block = self.block();
        let mut stored = Array::new(primary.keys.dtype);
        let mut other = Array::new(primary.keys.dtype);
        for step in span.chunks(2 * plan::STEP_BYTES / self.row_bytes(span.run)) {
            ids.next(step.len(), &mut stored).await?;
            for cursor in &mut others {
                cursor.next(step.len(), &mut other).await?;
                if other != stored {
                    return Ok(step.rows.start);
                }
            }
            block.rows.keys.load(&stored);
            for (cursor, column) in cursors.iter_mut().zip(&mut block.rows.columns) {
                cursor.next(step.len() * column.width as u64, &mut column.values).await?;
            }
            deliver(&mut block, &step);
        }
        Ok(span.rows.end)
    }
}

impl RowBlock {
    /// Appends all but the ids of the `selected` rows of `other`.
    pub(crate) fn extend_without_ids(&mut self, other: &RowBlock, selected: &[usize]) {
        for stretch in selected.chunk_by(|a, b| a + 1 == *b) {
            let rows = stretch[0]..stretch[0] + stretch.len();
            for (column, theirs) in self.rows.columns.iter_mut().zip(&other.rows.columns) {
                column.extend_from(self.positions.len(), theirs, rows.clone());
            }
            self.positions.extend_from_slice(&other.positions[rows]);
        }
    }

    /// Removes all rows and makes room for `rows`, keeping the memory.
    pub fn reset(&mut self, rows: usize) {
        self.rows.keys = Keys::default();
        self.positions.clear();
        self.positions.reserve_exact(rows);
        for column in &mut self.rows.columns {
            column.present = None;
            column.values.clear();
            column.values.reserve(rows * column.width);
        }
    }
}
