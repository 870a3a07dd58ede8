//! Compares two checkpoints: their structure from the indexes, tables by id, and tensors element by element.

mod dense;
mod distance;
mod feed;
mod ids;
mod join;
mod outcome;
mod plan;
mod spill;
mod structure;

use std::sync::Arc;

pub(super) use dense::CompareTensors;
pub use dense::{TensorDiff, tensors};
pub use distance::{Tolerance, between};
use feed::Side;
use futures::StreamExt;
pub use ids::{CellDiff, IdDiff, ids};
pub(super) use join::JoinRows;
pub use outcome::{ColumnDiff, List, Movement, Mover, TableDiff};
pub(super) use plan::FindGroups;
use serde::{Deserialize, Serialize};
pub(super) use spill::Scatter;
pub use spill::Scratch;
pub use structure::{Change, Entry, Structure};

use super::{Context, batch, prepare};
use crate::table::{ColumnAt, Table};
use crate::{Result, text};

/// The memory for the rows being joined, unless the user says otherwise.
pub const MEMORY: u64 = 400_000_000;

/// How to compare.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Options {
    /// The columns of tables to compare, or none for all that both sides have.
    pub columns: Vec<String>,
    /// How far apart equal numbers may be. Without one, equal means equal bits.
    pub tolerance: Option<Tolerance>,
    /// The bytes that all tasks together may hold.
    pub memory: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { columns: Vec::new(), tolerance: None, memory: MEMORY }
    }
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
/// Tables too large for `options.memory` are read in several passes, or spilled to `scratch` if that is cheaper.
/// The lists of the result are positions in the tables as [`prepare::for_scan`] gives them.
pub async fn tables(
    context: &Context,
    old: Arc<Table>,
    new: Arc<Table>,
    options: &Options,
    scratch: Option<&dyn Scratch>,
) -> Result<TableDiff> {
    let (old_columns, new_columns) = common_columns(&old, &new, &options.columns);
    let side = async |table: Arc<Table>, columns: Vec<ColumnAt>| {
        table.sound(&context.reader.ledger, &columns)?;
        Ok::<_, crate::Error>(Side { table: prepare::for_scan(context, table).await?, columns })
    };
    let sides = [side(old, old_columns).await?, side(new, new_columns).await?];
    let joined = join(context, &sides, options, scratch).await;
    scratch.inspect(|scratch| scratch.clear());
    let diff = joined?;
    for Side { table, columns } in &sides {
        batch::verify(context, table, 0..table.primary().runs.len(), columns).await?;
    }
    Ok(diff)
}

async fn join(
    context: &Context,
    sides: &[Side; 2],
    options: &Options,
    scratch: Option<&dyn Scratch>,
) -> Result<TableDiff> {
    let tasks = plan::tasks(context, sides, options.memory, scratch).await?;
    let (mut whole, mut parts) =
        (TableDiff::empty(sides), context.run(JoinRows::new(sides.clone(), tasks, options)));
    while let Some(part) = parts.next().await.transpose()? {
        whole.merge(part);
    }
    Ok(whole)
}
