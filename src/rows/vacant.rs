//! Finds the rows that no id owns, in a table whose remapper marks them.

use std::sync::Arc;

use futures::StreamExt;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::positions::Ascending;
use crate::Result;
use crate::array::{Array, Keys};
use crate::problem::{Problem, ProblemKind};
use crate::run::{Context, Round, plan};
use crate::stored::RowBits;
use crate::table::{Gap, Markers, Table};

/// `table` with its vacant rows hidden. A run whose ids are damaged is hidden whole, and becomes a gap.
pub(super) async fn hide(context: &Context, table: &Arc<Table>) -> Result<Table> {
    let mut counted = Table::clone(table);
    let mut hidden = RoaringTreemap::new();
    let mut results = context.run(FindVacant(table.clone()));
    for run in &table.primary().runs {
        let vacant = results.next().await.unwrap_or_else(|| Ok(RoaringTreemap::new()));
        let sound = context.reader.ledger.of(&run.keys).require_undamaged();
        match sound.clone().and(vacant) {
            Ok(vacant) => hidden |= vacant,
            Err(reason) if reason.is_read_failure() => return Err(reason),
            Err(reason) => {
                if sound.is_ok() {
                    let advice = "A restore raises no error, and ids then share rows or read another's.";
                    counted.problems.push(
                        Problem::error(ProblemKind::ColumnMismatch, &reason, advice).about(&table.name),
                    );
                }
                hidden.insert_range(run.positions());
                counted.gaps.push(Gap { store: 0, partition: Some(run.partition), reason });
            }
        }
    }
    counted.stores[0].hidden = Some(Arc::new(hidden));
    Ok(counted)
}

/// Has a task for each run.
#[derive(Serialize, Deserialize)]
pub(crate) struct FindVacant(Arc<Table>);

impl Round for FindVacant {
    type Output = RoaringTreemap;

    fn costs(&self) -> Vec<u64> {
        let runs = self.0.primary().runs.iter();
        runs.map(|run| {
            run.keys.segments().iter().fold(0, |sum: u64, segment| sum.saturating_add(segment.len))
        })
        .collect()
    }

    async fn run(&self, task: usize, context: &Context) -> Result<RoaringTreemap> {
        let store = self.0.primary();
        let run = &store.runs[task];
        // Without stored bytes, nothing bounds the number of rows.
        if let Some(fault) = run.keys.fault() {
            return Err(fault);
        }
        let Markers::Known(Keys { codes: markers, .. }) = &store.markers else {
            return Ok(RoaringTreemap::new());
        };
        let marker = markers[0];
        let mut positions = Ascending::default();
        let Some(permuted) = run.keys.permuted() else {
            plan::scan_keys(&context.reader, store, &store.span(task), |step, keys| {
                let ids = (store.position_of(&step)..).zip(&keys.codes);
                ids.filter(|(_, id)| **id == marker).for_each(|(position, _)| positions.push(position));
            })
            .await?;
            return Ok(positions.finish());
        };
        let mut all = RowBits::new(run.rows());
        let mut vacant = RowBits::new(run.rows());
        let mut ids = Keys::default();
        let visit = |numbers: &[i64], elements: &Array| {
            ids.load(elements);
            for (number, id) in numbers.iter().zip(&ids.codes) {
                let row = permuted.row(*number)?;
                all.insert(row);
                if *id == marker {
                    vacant.insert(row);
                }
            }
            Ok(())
        };
        permuted.scan(&context.reader, visit).await?;
        if !all.is_each_once() {
            return Err(permuted.not_a_permutation());
        }
        vacant.iter().for_each(|row| positions.push(run.first + row));
        Ok(positions.finish())
    }
}
