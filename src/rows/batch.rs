//! Many rows at once, column by column, with every column joined to the ids.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::align;
use super::fetch::{self, FetchedRows};
use crate::Result;
use crate::array::{Array, Keys};
use crate::run::{Context, plan};
use crate::storage::File;
use crate::stored::Cells;
use crate::table::{ColumnAt, Span, Table};

/// Rows in columns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    /// Their ids.
    pub keys: Keys,
    /// The columns that were asked for.
    pub columns: Vec<BatchColumn>,
}

/// One column of a [`Batch`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BatchColumn {
    /// Every row's elements; blank where the column lacks the row.
    pub values: Array,
    /// Elements per row.
    pub width: usize,
    /// Whether the column has each row; `None` if it has them all.
    pub present: Option<Vec<bool>>,
    /// The file and the position at which the bytes of `values` lie as they are, if there is such a place.
    pub stored_at: Option<(File, u64)>,
}

impl BatchColumn {
    /// A column with no rows.
    pub fn empty(table: &Table, at: ColumnAt) -> Self {
        let column = table.column(at);
        Self {
            values: Array::new(column.dtype),
            width: column.width() as usize,
            present: None,
            stored_at: None,
        }
    }

    /// Whether the column has `row`.
    #[inline]
    pub fn has(&self, row: usize) -> bool {
        self.present.as_ref().is_none_or(|present| present[row])
    }

    /// The numbers of the elements of `rows`.
    #[inline]
    pub fn elements(&self, rows: Range<usize>) -> Range<usize> {
        rows.start * self.width..rows.end * self.width
    }

    /// Appends `rows` of `other` to the `len` rows that are here.
    pub(crate) fn extend_from(&mut self, len: usize, other: &Self, rows: Range<usize>) {
        self.values.extend_from(&other.values, other.elements(rows.clone()));
        self.stored_at = None;
        if self.present.is_some() || other.present.is_some() {
            self.present.get_or_insert_with(|| vec![true; len]).extend(rows.map(|row| other.has(row)));
        }
    }

    /// Appends the given `rows` of `other` to the `len` rows that are here.
    #[inline]
    pub(crate) fn extend_with_rows(&mut self, len: usize, other: &Self, rows: &[usize]) {
        self.values.extend_with_rows(&other.values, other.width, rows);
        if self.present.is_some() || other.present.is_some() {
            self.present
                .get_or_insert_with(|| vec![true; len])
                .extend(rows.iter().map(|row| other.has(*row)));
        }
    }
}

impl Batch {
    /// A batch of `columns` with no rows.
    pub fn empty(table: &Table, columns: &[ColumnAt]) -> Self {
        Self {
            keys: Keys::default(),
            columns: columns.iter().map(|at| BatchColumn::empty(table, *at)).collect(),
        }
    }

    /// Appends `rows` of `other`, which has the same columns.
    pub(crate) fn extend_from(&mut self, other: &Self, rows: Range<usize>) {
        for (column, other) in self.columns.iter_mut().zip(&other.columns) {
            column.extend_from(self.keys.len(), other, rows.clone());
        }
        rows.for_each(|row| self.keys.push_from(&other.keys, row));
    }

    /// Replaces the rows with all stored rows of `span`, live or not, keeping the memory. The batch was made for
    /// the same `columns`. Checksums go to the ledger: ask [`Table::require_undamaged`] when all
    /// spans are read.
    pub async fn load(
        &mut self,
        context: &Context,
        table: &Arc<Table>,
        span: &Span,
        columns: &[ColumnAt],
    ) -> Result<()> {
        let reader = &context.reader;
        let run = &table.primary().runs[span.run];
        self.keys.load(&reader.read(&run.keys, span.rows.clone()).await?);
        for store in 0..table.stores.len() {
            let mut wanted =
                columns.iter().zip(&mut self.columns).filter(|(at, _)| at.store == store).peekable();
            if wanted.peek().is_none() {
                continue;
            }
            let runs = &table.stores[store].runs;
            if let Some(alignment) = align::covering(table, store, run.partition) {
                for (at, column) in wanted {
                    align::load_column(context, table, alignment, span, *at, column).await?;
                }
                continue;
            }
            let found = match store {
                0 => Found::Same(span.run),
                _ => find(context, table, store, span, &self.keys).await?,
            };
            for (at, column) in wanted {
                match &found {
                    Found::Same(run) => {
                        let width = column.width as u64;
                        let rows = span.len() as usize;
                        let cells = runs[*run].cells[at.column].as_ref();
                        column.present = cells.is_none().then(|| vec![false; rows]);
                        column.stored_at = cells.and_then(|cells| cells.verbatim_at(span.rows.start * width));
                        if let Some(cells) = cells {
                            let mut cursor =
                                reader.cursor(cells, span.rows.start * width..span.rows.end * width).await?;
                            cursor.next(span.len() * width, &mut column.values).await?;
                        } else {
                            column.values.clear();
                            column.values.push_blank(rows * column.width);
                        }
                    }
                    Found::Scattered(positions) => {
                        *column = fetch::column_at(context, table, *at, positions.iter().copied())
                            .await
                            .to_column()?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Reads the rows at `positions`, in that order. Fails if any is known to be damaged.
    pub async fn gather(
        context: &Context,
        table: &Arc<Table>,
        positions: &[u64],
        columns: &[ColumnAt],
    ) -> Result<Self> {
        let rows = FetchedRows::read(context, table, positions.to_vec(), columns).await;
        let keys = rows.keys.in_order()?;
        Ok(Self {
            keys,
            columns: rows.columns.iter().map(|column| column.to_column()).collect::<Result<_>>()?,
        })
    }
}

/// What loading `columns` for the rows of `run` reads: its ids, and those of its partition in other stores, with
/// their elements. Each comes with its number of rows.
pub(crate) fn cells_behind<'a>(table: &'a Table, run: usize, columns: &[ColumnAt]) -> Vec<(&'a Cells, u64)> {
    let partition = table.primary().runs[run].partition;
    let mut cells = Vec::new();
    for (number, store) in table.stores.iter().enumerate() {
        let wanted = || columns.iter().filter(|at| at.store == number);
        let runs = match number {
            0 => run..run + 1,
            _ if wanted().next().is_some() => store.runs_of(partition),
            _ => continue,
        };
        for run in &store.runs[runs] {
            let elements = wanted().filter_map(|at| run.cells[at.column].as_ref());
            cells.extend(std::iter::once(&run.keys).chain(elements).map(|cells| (cells, run.rows())));
        }
    }
    cells
}

/// The bytes that one row of `run` takes in a batch of `columns`.
pub(crate) fn row_bytes(table: &Table, run: usize, columns: &[ColumnAt]) -> u64 {
    let strings =
        cells_behind(table, run, columns).into_iter().filter(|(cells, _)| cells.dtype.size().is_none());
    let text: u64 = strings.map(|(cells, rows)| plan::row_bytes(cells, rows)).sum();
    8 + text + columns.iter().map(|at| table.column(*at).row_bytes()).sum::<u64>()
}

/// How many rows of `run` to load at a time, for a batch of about `bytes`.
pub(crate) fn rows_fitting(table: &Table, run: usize, columns: &[ColumnAt], bytes: u64) -> u64 {
    /// Rows that are in another order in another store are gathered, at a cost in memory for each.
    const MOST_GATHERED: u64 = 1 << 16;
    let cells = cells_behind(table, run, columns);
    let rows = table.primary().runs[run].rows();
    if cells.iter().any(|(cells, _)| !cells.is_seekable()) {
        return rows;
    }
    let in_step = |at: &ColumnAt| {
        let store = &table.stores[at.store];
        let is_aligned = align::covering(table, at.store, table.primary().runs[run].partition).is_some();
        at.store == 0 || is_aligned || store.has_checksums_of(table.primary())
    };
    let most = if columns.iter().all(in_step) { u64::MAX } else { MOST_GATHERED };
    let by_layout = cells.iter().map(|(cells, rows)| plan::rows_per_task(cells, *rows, u64::MAX));
    by_layout.fold((bytes / row_bytes(table, run, columns)).clamp(1, most), u64::min)
}

/// Verifies whatever of `columns` in `runs` has not been yet, and fails if any of it is damaged.
pub(crate) async fn verify(
    context: &Context,
    table: &Table,
    runs: impl Iterator<Item = usize>,
    columns: &[ColumnAt],
) -> Result<()> {
    let cells: Vec<&Cells> =
        runs.flat_map(|run| cells_behind(table, run, columns)).map(|(cells, _)| cells).collect();
    let leaves = cells.iter().flat_map(|cells| cells.leaves(0..cells.len));
    // Inline checksums are checked by every read.
    let due = leaves.filter(|leaf| context.reader.ledger.of(leaf) == crate::stored::Integrity::Unchecked);
    let failed = super::verify::all(context, due).await;
    cells.iter().try_for_each(|cells| context.reader.ledger.of(cells).require_undamaged())?;
    failed.into_iter().next().map_or(Ok(()), Err)
}

/// Where a span's rows are in another store that is not aligned.
enum Found {
    /// At the same row numbers of this run.
    Same(usize),
    /// At these positions.
    Scattered(Vec<Option<u64>>),
}

async fn find(
    context: &Context,
    table: &Arc<Table>,
    number: usize,
    span: &Span,
    ids: &Keys,
) -> Result<Found> {
    let store = &table.stores[number];
    let mut guesses = Vec::new();
    if let Some(twin) = align::twin(table, store, span.run) {
        let run = &store.runs[twin];
        let rows = span.rows.start.min(run.rows())..span.rows.end.min(run.rows());
        let there = Keys::from(&context.reader.read(&run.keys, rows).await?);
        if there == *ids
            && store.live_stretches(&Span { run: twin, ..span.clone() })
                == table.primary().live_stretches(span)
        {
            return Ok(Found::Same(twin));
        }
        guesses.extend(
            (0..there.len())
                .map(|row| there.same(row, ids, row).then(|| run.first + span.rows.start + row as u64)),
        );
    }
    guesses.resize(ids.len(), None);
    Ok(Found::Scattered(
        align::complete(context, table, number, ids, guesses).await.into_iter().collect::<Result<_>>()?,
    ))
}
