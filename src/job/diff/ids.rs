//! Single ids, old beside new.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{DiffOptions, common_columns, distance};
use crate::Result;
use crate::array::{Array, DType, Id};
use crate::job::lookup::{self, Answer, Status};
use crate::rows::prepare;
use crate::run::Context;
use crate::table::{ColumnAt, Table};

/// One column of one id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CellDiff {
    /// The column's name.
    pub name: String,
    /// The old and the new elements, where they are stored and sound.
    pub sides: [Option<Array>; 2],
    /// Whether they are not equal.
    pub changed: bool,
}

impl CellDiff {
    fn pair(&self) -> Option<(&Array, &Array)> {
        self.sides[0].as_ref().zip(self.sides[1].as_ref()).filter(|(old, new)| old.len() == new.len())
    }

    /// Each element's `new − old`, if they are real numbers and as many on both sides.
    pub fn differences(&self) -> Option<Vec<f64>> {
        let (old, new) = self.pair()?;
        let same = |at: usize| {
            old.dtype == new.dtype
                && old.dtype.is_real()
                && !distance::has_non_finite(old, at..at + 1)
                && old.bytes_of(at..at + 1) == new.bytes_of(at..at + 1)
        };
        (0..old.len()).map(|at| if same(at) { Some(0.0) } else { new.get(at).minus(old.get(at)) }).collect()
    }

    /// The Euclidean distance between the two.
    pub fn distance(&self) -> Option<f64> {
        self.pair().and_then(|(old, new)| distance::between(old, new))
    }
}

/// One id in two tables.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IdDiff {
    /// The id.
    pub id: Id,
    /// Whether each table has a row for it.
    pub present: [bool; 2],
    /// Why that, or the row, cannot be trusted.
    pub doubt: Option<String>,
    /// The compared columns.
    pub columns: Vec<CellDiff>,
}

/// What became of an id between two checkpoints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum IdChange {
    Added,
    Removed,
    Changed,
    Unchanged,
    Absent,
    Unknown,
}

impl IdChange {
    /// The name in JSON.
    pub fn name(self) -> &'static str {
        ["added", "removed", "changed", "unchanged", "absent", "unknown"][self as usize]
    }
}

impl IdDiff {
    /// What became of the id.
    pub fn status(&self) -> IdChange {
        match self.present {
            _ if self.doubt.is_some() => IdChange::Unknown,
            [false, false] => IdChange::Absent,
            [false, true] => IdChange::Added,
            [true, false] => IdChange::Removed,
            _ if self.columns.iter().any(|column| column.changed) => IdChange::Changed,
            _ => IdChange::Unchanged,
        }
    }
}

/// Looks `ids` up in an old and a new table, and compares their rows.
pub async fn ids(
    context: &Context,
    [old, new]: [Arc<Table>; 2],
    ids: &[Id],
    options: &DiffOptions,
) -> Result<Vec<IdDiff>> {
    let (old_columns, new_columns) = common_columns(&old, &new, &options.columns);
    let look = async |table: &Arc<Table>| match ids
        .iter()
        .all(|id| matches!(id, Id::Text(_)) == (table.sought_type() == DType::String))
    {
        true => lookup::get(context, &prepare::for_lookup(context, table.clone()).await, ids).await,
        false => Ok(Vec::new()),
    };
    let answers = [look(&old).await?, look(&new).await?];
    let cell = |table: &Table, at: ColumnAt, answer: Option<&Answer>| {
        let row = answer
            .filter(|answer| !answer.copies.is_empty())?
            .row
            .as_ref()
            .filter(|row| row.key.undamaged().is_some())?;
        row.cells[table.columns().position(|(column, _)| column == at)?].undamaged().cloned()
    };
    let compare = |(number, id): (usize, &Id)| {
        let pair = answers.each_ref().map(|answers| answers.get(number));
        let column = |(before, after): (&ColumnAt, &ColumnAt)| {
            let sides = [cell(&old, *before, pair[0]), cell(&new, *after, pair[1])];
            let mut changed = sides[0].as_ref().map(Array::len) != sides[1].as_ref().map(Array::len);
            if !changed && let [Some(old), Some(new)] = &sides {
                distance::compare(old, 0..old.len(), new, 0, options.tolerance, |_, _| changed = true);
            }
            CellDiff { name: new.column(*after).name.clone(), sides, changed }
        };
        IdDiff {
            id: id.clone(),
            present: pair.map(|answer| answer.is_some_and(|answer| !answer.copies.is_empty())),
            doubt: pair
                .iter()
                .flatten()
                .find(|answer| answer.status == Status::Unknown)
                .and_then(|answer| answer.reason.clone()),
            columns: old_columns.iter().zip(&new_columns).map(column).collect(),
        }
    };
    Ok(ids.iter().enumerate().map(compare).collect())
}
