//! Reads the rows at given positions, column by column, each with what is known of its soundness.

use std::ops::Range;
use std::sync::Arc;

use futures::future::join_all;
use futures::{StreamExt, stream};

use super::batch::BatchColumn;
pub use super::row::{Place, Row, RowValue};
use super::{align, verify};
use crate::array::{Array, DType, Id, Keys};
use crate::run::{Context, plan};
use crate::stored::{Cells, Gathered, Integrity};
use crate::table::{ColumnAt, Run, Store, Table};
use crate::{Error, Result, error};

/// Runs that are read at once, to hide latency.
const OVERLAP: usize = 8;

/// What there is of one column of a row.
#[derive(Clone, PartialEq)]
pub(crate) enum State {
    Stored(Integrity),
    Missing,
    Unreadable(Error),
}

/// One column of some rows, which are known by their indexes in the list of positions.
pub(crate) struct Fetched {
    /// The elements of the stored rows, in the order in which they were read, and the number of those rows.
    values: Array,
    stored: usize,
    width: usize,
    states: Vec<State>,
    /// For each row, the number of its state, and its number in `values`.
    rows: Vec<(u32, u32)>,
}

impl Fetched {
    /// So many rows, which are all missing.
    fn new(dtype: DType, width: u64, rows: usize) -> Self {
        let values = Array::new(dtype);
        Self {
            values,
            stored: 0,
            width: width as usize,
            states: vec![State::Missing],
            rows: vec![(0, 0); rows],
        }
    }

    /// Gives the number of `state`.
    pub(super) fn add_state(&mut self, state: State) -> usize {
        if self.states.last() != Some(&state) {
            self.states.push(state);
        }
        self.states.len() - 1
    }

    /// Adds the elements of so many `rows`, and gives the number of the first.
    pub(super) fn add_values(&mut self, values: &Array, rows: usize) -> usize {
        self.values.extend_from(values, 0..values.len());
        self.stored += rows;
        self.stored - rows
    }

    pub(super) fn set(&mut self, index: usize, state: usize, number: usize) {
        self.rows[index] = (state as u32, number as u32);
    }

    fn state(&self, index: usize) -> &State {
        &self.states[self.rows[index].0 as usize]
    }

    /// The number in `values` of the row at `index`, if it has one, or else why it cannot be trusted.
    fn number_of(&self, index: usize) -> Result<Option<usize>, &Error> {
        match self.state(index) {
            State::Stored(Integrity::Damaged(reason)) | State::Unreadable(reason) => Err(reason),
            State::Stored(_) => Ok(Some(self.rows[index].1 as usize)),
            State::Missing => Ok(None),
        }
    }

    fn elements(&self, number: usize) -> Range<usize> {
        number * self.width..(number + 1) * self.width
    }

    pub fn get(&self, index: usize) -> RowValue {
        match self.state(index) {
            State::Stored(integrity) => {
                let values = self.values.slice(self.elements(self.rows[index].1 as usize));
                RowValue::Stored(values, integrity.clone())
            }
            State::Missing => RowValue::Missing,
            State::Unreadable(reason) => RowValue::Unreadable(reason.clone()),
        }
    }

    /// All rows in order. Fails if any is known to be damaged.
    pub fn to_column(&self) -> Result<BatchColumn> {
        let mut values = Array::new(self.values.dtype);
        let mut present = Vec::with_capacity(self.rows.len());
        for index in 0..self.rows.len() {
            let number = self.number_of(index).map_err(Clone::clone)?;
            match number {
                Some(number) => values.extend_from(&self.values, self.elements(number)),
                None => values.push_blank(self.width),
            }
            present.push(number.is_some());
        }
        let present = present.contains(&false).then_some(present);
        Ok(BatchColumn { values, width: self.width, present, stored_at: None })
    }
}

/// The ids at some positions.
pub(crate) struct IdsAt {
    /// In the order in which they were read.
    pub ids: Keys,
    fetched: Fetched,
}

impl IdsAt {
    /// The number in `ids` of the id at `index` of the positions, or else why it cannot be trusted.
    pub fn number_of(&self, index: usize) -> Result<usize, &Error> {
        self.fetched.number_of(index).map(Option::unwrap_or_default)
    }

    /// The ids in the order of the positions. Fails if any is known to be damaged.
    pub fn in_order(&self) -> Result<Keys> {
        Ok(Keys::from(&self.fetched.to_column()?.values))
    }
}

/// Some columns of some rows.
pub(crate) struct FetchedRows {
    table: Arc<Table>,
    positions: Vec<u64>,
    pub keys: IdsAt,
    pub columns: Vec<Fetched>,
}

impl FetchedRows {
    /// Reads `columns` of the rows at `positions`.
    pub async fn read(
        context: &Context,
        table: &Arc<Table>,
        positions: Vec<u64>,
        columns: &[ColumnAt],
    ) -> Self {
        let keys = keys(context, table.primary(), &positions).await;
        let joins = (0..table.stores.len()).map(async |store| {
            let is_joined = store > 0 && columns.iter().any(|at| at.store == store);
            if is_joined {
                align::positions_in(context, table, store, &positions, &keys).await
            } else {
                Vec::new()
            }
        });
        let joins = join_all(joins).await;
        let read = columns.iter().map(async |at| match at.store {
            0 => column_at(context, table, *at, positions.iter().copied().map(Some)).await,
            _ => joined_column(context, table, *at, &positions, &joins[at.store]).await,
        });
        let columns = join_all(read).await;
        Self { table: table.clone(), positions, keys, columns }
    }

    /// Reads every column of the rows at `positions`.
    pub async fn read_whole(context: &Context, table: &Arc<Table>, positions: Vec<u64>) -> Self {
        let columns: Vec<ColumnAt> = table.columns().map(|(at, _)| at).collect();
        Self::read(context, table, positions, &columns).await
    }

    /// The rows, in order.
    pub fn into_rows(self) -> impl Iterator<Item = Row> {
        (0..self.positions.len()).map(move |index| Row {
            key: self.keys.fetched.get(index),
            cells: self.columns.iter().map(|column| column.get(index)).collect(),
            place: Place::of(self.table.primary(), self.positions[index]),
            number: self.table.row_number(self.positions[index]),
        })
    }
}

/// How many rows of `table` fit in `bytes`, if each cell takes `cell_bytes` besides its elements.
fn rows_fitting(table: &Table, bytes: u64, cell_bytes: u64) -> u64 {
    /// Strings are copied a few times on their way.
    const STRING_COPIES: u64 = 4;
    let fixed: u64 = table.columns().map(|(_, column)| column.row_bytes() + cell_bytes).sum();
    let strings = |run: &Run| {
        let strings = run.all_cells().filter(|cells| cells.dtype.size().is_none());
        strings.map(|cells| plan::row_bytes(cells, run.rows())).sum::<u64>()
    };
    let text: u64 = table.stores.iter().filter_map(|store| store.runs.iter().map(strings).max()).sum();
    (bytes / (fixed + cell_bytes).saturating_add(text.saturating_mul(STRING_COPIES))).max(1)
}

/// How many [`Row`]s of `table` to hold at a time.
pub(crate) fn rows_at_a_time(table: &Table) -> u64 {
    rows_fitting(table, 4 << 20, 128)
}

/// How many rows of `table` to read at a time. The more there are, the more of them share a read.
pub(crate) fn rows_in_one_read(context: &Context, table: &Table) -> u64 {
    rows_fitting(table, context.budget.memory / 2, 24).min(crate::limits::IDS)
}

/// Reads every column of the rows at `positions`.
pub async fn rows(context: &Context, table: &Arc<Table>, positions: &[u64]) -> Vec<Row> {
    FetchedRows::read_whole(context, table, positions.to_vec()).await.into_rows().collect()
}

/// The ids at `positions` of `store`, where they can be read and are not known to be damaged.
pub async fn ids(context: &Context, store: &Store, positions: &[u64]) -> Vec<Option<Id>> {
    let keys = keys(context, store, positions).await;
    (0..positions.len()).map(|index| Some(keys.ids.get(keys.number_of(index).ok()?))).collect()
}

/// Reads the ids at `positions` of `store`.
pub(crate) async fn keys(context: &Context, store: &Store, positions: &[u64]) -> IdsAt {
    let are_strings = store.runs.first().is_some_and(|run| run.keys.dtype == DType::String);
    let dtype = if are_strings { DType::String } else { DType::Int64 };
    let mut fetched = Fetched::new(dtype, 1, positions.len());
    read_into(context, store, positions.iter().copied().map(Some), |run| Some(&run.keys), &mut fetched).await;
    IdsAt { ids: Keys::from(&fetched.values), fetched }
}

/// Reads one column at positions of its own store.
pub(crate) async fn column_at(
    context: &Context,
    table: &Table,
    at: ColumnAt,
    positions: impl ExactSizeIterator<Item = Option<u64>>,
) -> Fetched {
    let column = table.column(at);
    let mut fetched = Fetched::new(column.dtype, column.width(), positions.len());
    read_into(context, &table.stores[at.store], positions, |run| run.cells[at.column].as_ref(), &mut fetched)
        .await;
    fetched
}

/// Reads a column of another store for the table's rows at `positions`, which were `found` there.
async fn joined_column(
    context: &Context,
    table: &Table,
    at: ColumnAt,
    positions: &[u64],
    found: &[Result<Option<u64>>],
) -> Fetched {
    let there = found.iter().map(|found| *found.as_ref().unwrap_or(&None));
    let mut fetched = column_at(context, table, at, there).await;
    let copied = align::add_copied_rows(context, table, at, positions, &mut fetched).await;
    for (index, found) in found.iter().enumerate() {
        if let Some(reason) = found.as_ref().err().or(copied.as_ref().err()) {
            let state = fetched.add_state(State::Unreadable(reason.clone()));
            fetched.set(index, state, 0);
        }
    }
    fetched
}

/// The wanted rows of one run, in order.
struct Wanted<'a> {
    cells: &'a Cells,
    rows: Vec<u64>,
    indexes: Vec<u32>,
}

/// Reads, at each position, one row of the cells that `cells_of` chooses from its run.
async fn read_into(
    context: &Context,
    store: &Store,
    positions: impl Iterator<Item = Option<u64>>,
    cells_of: impl Fn(&Run) -> Option<&Cells>,
    fetched: &mut Fetched,
) {
    let width = fetched.width as u64;
    let elements = |row: u64| row * width..(row + 1) * width;
    let by_run = by_run(store, positions, cells_of);
    fetched.values.reserve(by_run.iter().map(|wanted| wanted.rows.len() * fetched.width).sum());
    // Where the cells are one segment, all their rows are as sound as the first.
    let telling = |wanted: &Wanted<'_>| if wanted.cells.segment().is_some() { 1 } else { wanted.rows.len() };
    let touched = by_run.iter().flat_map(|wanted| {
        wanted.rows[..telling(wanted)].iter().flat_map(|row| wanted.cells.leaves(elements(*row)))
    });
    verify::small(context, touched).await;
    let gather = async |wanted| {
        let Wanted { cells, rows, .. } = &wanted;
        (context.reader.gather(cells, width, rows).await, wanted)
    };
    let mut gathered = stream::iter(by_run).map(gather).buffer_unordered(OVERLAP);
    while let Some((read, wanted)) = gathered.next().await {
        let read = as_type(read, fetched.values.dtype, wanted.rows.len(), fetched.width);
        let first = fetched.add_values(&read.values, wanted.rows.len());
        let mut state = 0;
        for (number, (row, index)) in wanted.rows.iter().zip(&wanted.indexes).enumerate() {
            if number < telling(&wanted) {
                state = fetched
                    .add_state(State::Stored(context.reader.ledger.of_range(wanted.cells, elements(*row))));
            }
            fetched.set(*index as usize, state, first + number);
        }
        for (number, reason) in read.failed {
            let state = fetched.add_state(State::Unreadable(reason));
            fetched.set(wanted.indexes[number] as usize, state, 0);
        }
    }
}

/// `read` as `dtype`. The runs of one table may have ids of different widths.
fn as_type(read: Gathered, dtype: DType, rows: usize, width: usize) -> Gathered {
    let found = read.values.dtype;
    let mut values = Array::new(dtype);
    if found == dtype {
        return read;
    } else if (found, dtype) == (DType::Int32, DType::Int64) {
        values.extend_with(Keys::from(&read.values).codes.iter().map(|id| id.to_le_bytes()));
        return Gathered { values, ..read };
    }
    let reason = error!(Damaged, "expected {dtype}, as in the table's other rows, found {found}");
    Gathered::all_failed(dtype, width, rows, &reason)
}

fn by_run(
    store: &Store,
    positions: impl Iterator<Item = Option<u64>>,
    cells_of: impl Fn(&Run) -> Option<&Cells>,
) -> Vec<Wanted<'_>> {
    let mut sorted: Vec<(u64, u32)> =
        positions.zip(0..).filter_map(|(at, index)| Some((at?, index))).collect();
    sorted.sort_unstable_by_key(|(position, _)| *position);
    let mut rest = &sorted[..];
    let mut by_run = Vec::new();
    while let Some((position, _)) = rest.first() {
        let run = &store.runs[store.at(*position).0];
        let (within, later) = rest.split_at(rest.partition_point(|(at, _)| *at < run.positions().end));
        rest = later;
        if let Some(cells) = cells_of(run) {
            let (rows, indexes) =
                within.iter().map(|(position, index)| (position - run.first, *index)).unzip();
            by_run.push(Wanted { cells, rows, indexes });
        }
    }
    by_run
}
