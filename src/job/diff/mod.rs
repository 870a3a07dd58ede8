//! Compares two checkpoints: their structure from the indexes, tables by id, and tensors element by element.

mod counterparts;
mod dense;
mod distance;

mod ids;
mod join;
mod outcome;

mod scale;
mod slices;

mod structure;

use std::sync::Arc;

pub use counterparts::{counterpart, counterpart_by_name, old_names};
pub(super) use dense::CompareTensors;
pub use dense::{TensorDiff, tensors};
pub use distance::{Tolerance, between};
pub use ids::{CellDiff, IdChange, IdDiff, ids};
use join::JoinGoal;
pub(super) use join::JoinRows;
pub use outcome::{ColumnDiff, DiffList, Movement, Mover, TableDiff};
pub use scale::Scale;
use serde::{Deserialize, Serialize};
use slices::Grid;
pub use structure::{Change, ChangeKind, ItemPair, Structure, metadata_changes};

use super::select::{self, Condition, Measure};
use crate::rows::by_id::{Groups, Homes, Plan, Side};
use crate::rows::{Selection, align, batch, fetch, prepare};
use crate::run::Context;
use crate::run::table_jobs::{self, TableJob};
use crate::stored::Cells;
use crate::table::{ColumnAt, IdKind, Table};
use crate::{Result, text};

/// The bytes that a comparison may hold, unless the user says otherwise.
pub const MEMORY: u64 = 400_000_000;

/// How to compare.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DiffOptions {
    /// The columns of tables to compare, or none for all that both sides have.
    pub columns: Vec<String>,
    /// How far apart equal numbers may be. Without one, equal means equal bits.
    pub tolerance: Option<Tolerance>,
    /// Whether common ids only add to [`TableDiff::scale`], and all count as unchanged.
    pub only_scale: bool,
    /// Whether to measure [`TableDiff::norms`] on the way, where the join meets every new row.
    pub with_norms: bool,
}

/// The columns to compare, on the old side and on the new. With none, only the ids are compared.
fn common_columns(old: &Table, new: &Table, names: &[String]) -> (Vec<ColumnAt>, Vec<ColumnAt>) {
    let twin =
        |at: ColumnAt| Some((old.columns().find(|(_, column)| column.name == new.column(at).name)?.0, at));
    let pairs: Vec<_> = new.columns().filter_map(|(at, _)| twin(at)).collect();
    let known: Vec<&str> = pairs.iter().map(|(_, at)| &*new.column(*at).name).collect();
    let chosen: Vec<usize> = names.iter().filter_map(|name| text::position_of_name(&known, name)).collect();
    (0..pairs.len())
        .filter(|number| names.is_empty() || chosen.contains(number))
        .map(|number| pairs[number])
        .unzip()
}

/// Compares two tables by id. Where an id is stored more than once, the copy that a lookup shows counts.
///
/// The lists of the result are positions in the tables as [`prepare::for_scan`] gives them.
pub async fn tables(
    context: &Context,
    old: Arc<Table>,
    new: Arc<Table>,
    options: &DiffOptions,
) -> Result<TableDiff> {
    let (old_columns, new_columns) = common_columns(&old, &new, &options.columns);
    let side = async |table: Arc<Table>, columns: Vec<ColumnAt>| {
        let table = prepare::for_lookup(context, prepare::by_value(table)).await;
        table.require_undamaged(&context.reader.ledger, &columns)?;
        let table = prepare::for_scan(context, table).await?;
        Ok::<_, crate::Error>((
            align::partitions(context, &table, &columns, 0..table.partitions.len()).await?,
            columns,
        ))
    };
    let both = [side(old, old_columns).await?, side(new, new_columns).await?];
    let [old, new] =
        both.each_ref().map(|(aligned, columns)| Side::new(aligned.table.clone(), columns.clone()));
    // A new row's id is held if it turns out to be added.
    let sides = [old.holding_rows(), new.holding_ids()];
    let diff = join(context, &sides, options).await?;
    for Side { table, columns, .. } in &sides {
        batch::verify(context, table, 0..table.primary().runs.len(), columns).await?;
    }
    Ok(diff)
}

/// Compares each of many pairs of tables, and calls `done` with its number and result, in no fixed order.
pub async fn all_tables(
    context: &Context,
    pairs: impl IntoIterator<Item = [Arc<Table>; 2]>,
    options: &DiffOptions,

    mut done: impl FnMut(usize, Result<TableDiff>),
) {
    let jobs = pairs.into_iter().map(|pair| Comparison { pair, options: options.clone() });
    let alone = async |Comparison { pair: [old, new], .. }| tables(context, old, new, options).await;
    table_jobs::run(context, jobs, alone, |number, diff| done(number, diff.flatten())).await;
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Comparison {
    pair: [Arc<Table>; 2],
    options: DiffOptions,
}

impl TableJob for Comparison {
    type Output = Result<TableDiff>;

    fn cells(&self) -> Vec<&Cells> {
        let [old, new] = &self.pair;
        let columns: [_; 2] = common_columns(old, new, &self.options.columns).into();
        let runs =
            (0..2).flat_map(|side| (0..self.pair[side].primary().runs.len()).map(move |run| (side, run)));
        let cells = runs.flat_map(|(side, run)| batch::cells_behind(&self.pair[side], run, &columns[side]));
        cells.map(|(cells, _)| cells).collect()
    }

    async fn run(&self, context: &Context) -> Result<TableDiff> {
        let [old, new] = self.pair.clone();
        tables(context, old, new, &self.options).await
    }
}

async fn join(context: &Context, sides: &[Side; 2], options: &DiffOptions) -> Result<TableDiff> {
    if sides.iter().all(|side| side.table.id_kind == IdKind::RowNumbers) {
        let groups = slices::by_row_number(sides, context.budget.memory);
        return Ok(join::run(context, groups, JoinGoal::Everything, options).await?.0);
    }
    let plan = Plan::new(context, sides.to_vec(), Homes::Untested).await?;
    if plan.uses_disk(context)
        && let Some(diff) = join_in_slices(context, sides, options).await?
    {
        return Ok(diff);
    }
    let (groups, _spill) = plan.carry_out(context).await?;
    Ok(join::run(context, groups, JoinGoal::Everything, options).await?.0)
}

/// Joins the ids alone and then the rows in [`slices`], if that spares writing wide rows to disk.
async fn join_in_slices(
    context: &Context,
    sides: &[Side; 2],
    options: &DiffOptions,
) -> Result<Option<TableDiff>> {
    let Some(grid) = Grid::new(sides, context.budget.memory) else { return Ok(None) };
    let bare = sides.iter().map(|side| side.clone().with_columns(std::iter::empty())).collect();
    let (ids, meetings) = {
        let (groups, _spill) = Groups::of(context, bare, Homes::Untested).await?;
        join::run(context, groups, JoinGoal::Ids(grid), options).await?
    };
    // Copies of one id could be in different slices.
    let Some(slices) = grid.slices(sides, meetings).filter(|_| ids.duplicates == [0, 0]) else {
        return Ok(None);
    };
    let rows = join::run(context, slices, JoinGoal::Rows, options).await?.0;
    let mut diff = TableDiff { added: ids.added, removed: ids.removed, ..rows };
    if !options.only_scale {
        diff.merge(added_non_finite(context, sides, &diff).await?);
    }
    Ok(Some(diff))
}

/// The added rows of `diff` that hold a NaN or an infinity, for a join that has read only their ids.
async fn added_non_finite(context: &Context, sides: &[Side; 2], diff: &TableDiff) -> Result<TableDiff> {
    let Side { table, columns, .. } = &sides[1];
    let store = table.primary();
    let mut found = TableDiff::empty(sides);
    let measured: Vec<ColumnAt> =
        columns.iter().zip(&diff.columns).filter(|(_, column)| column.measured).map(|(at, _)| *at).collect();
    if measured.is_empty() || diff.added.is_empty() {
        return Ok(found);
    }
    let spans = (0..store.runs.len()).map(|run| store.span(run)).collect();
    let matches =
        select::filter(context, table, vec![Condition::at_least(Measure::NotFinite(measured), 1.0)], spans)
            .await;
    let Selection::Set(positions) = matches.selection else { return Ok(found) };
    let positions = positions & &diff.added;
    let first: Vec<u64> = positions.iter().take(outcome::MOVERS).collect();
    for (position, id) in first.iter().zip(fetch::ids(context, store, &first).await) {
        let id = id.ok_or_else(|| crate::error!(Damaged, "the ids of {} cannot be read", table.name))?;
        found.note_added_non_finite(*position, || id);
    }
    found.movement.non_finite = positions.len();
    found.movement.added_non_finite = positions.len();
    Ok(found)
}
