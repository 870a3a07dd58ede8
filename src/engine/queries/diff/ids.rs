//! Ids' old and new rows, side by side.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::sides;
use crate::Result;
use crate::engine::{CommandLine, Ids, Job, Pair, Query};
use crate::job::diff::{self, CellDiff, IdDiff};
use crate::json::{json_form, number};
use crate::table::IdKind;

/// Looks ids up in an old and a new table.
#[derive(Serialize, Deserialize)]
pub struct DiffIds {
    /// The checkpoints.
    pub pair: Pair,
    /// The table's name in the new one.
    pub name: String,
    /// The ids.
    pub ids: Ids,
}

/// How the rows of some ids differ.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct ComparedIds {
    /// The table's name.
    pub table: String,
    /// What the ids are.
    pub id_kind: IdKind,
    /// The ids, in order.
    pub ids: Vec<IdDiff>,
}

impl ComparedIds {
    fn to_json(&self) -> Value {
        let column = |column: &CellDiff| {
            let [old, new] = column.sides.each_ref().map(|side| side.as_ref().map(|array| array.to_json()));
            let difference = column.differences().map(|gaps| gaps.into_iter().map(number).collect::<Value>());
            let distance = column.distance().map(number);
            let fields = json!({ "changed": column.changed, "old": old, "new": new, "difference": difference, "distance": distance });
            (column.name.clone(), fields)
        };
        let id = |diff: &IdDiff| {
            let columns: Value = diff.columns.iter().map(column).collect();
            json!({ "id": diff.id, "status": diff.status().name(), "reason": diff.doubt, "columns": columns })
        };
        json!({ "table": self.table, "ids": self.ids.iter().map(id).collect::<Value>() })
    }
}

json_form!(ComparedIds);

impl Query for DiffIds {
    type Reply = ComparedIds;

    fn command(&self) -> Option<CommandLine> {
        let ids = self.ids.given.iter().map(ToString::to_string).chain(self.ids.arguments.iter().cloned());
        Some(ids.fold(CommandLine::of_pair(&self.pair, Some(&self.name))?, |line, id| {
            line.word(format!("--id={id}"))
        }))
    }

    async fn answer(self, job: &Job) -> Result<ComparedIds> {
        let tables = sides::tables(job, &sides::sides(job, &self.pair, &self.name).await?).await?;
        for column in self.pair.columns.iter().filter(|column| tables[0].column_named(column).is_err()) {
            tables[1].column_named(column)?;
        }
        let table = tables[1].name.clone();
        let parsed = self.ids.parse(&tables[1])?;
        job.note(&parsed.notes);
        Ok(ComparedIds {
            table,
            id_kind: tables[1].sought_kind(),
            ids: diff::ids(&job.context, tables, &parsed.ids, &super::options(&self.pair)).await?,
        })
    }
}
