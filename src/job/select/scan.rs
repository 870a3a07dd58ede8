//! The pass over a table's rows that tests conditions and ranks.

use std::sync::Arc;

use futures::StreamExt;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::{Condition, Matches, Measure, measures, unrecorded};
use crate::rows::{Selection, batch, verify};
use crate::run::{Context, Round, plan};
use crate::stored::Cells;
use crate::table::{ColumnAt, Span, Table};
use crate::{Error, Result};

/// A task keeps a flag for each of its rows.
const MOST_ROWS_PER_TASK: u64 = 1 << 22;

/// How to rank: by a measure's key, or its inverse.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct RankKey {
    pub measure: Measure,
    pub ascending: bool,
    pub count: usize,
    /// The positions of rows that are left out.
    pub except: Vec<u64>,
}

/// The live rows within `spans` that meet all `conditions`.
pub(crate) async fn filter(
    context: &Context,
    table: &Arc<Table>,
    conditions: Vec<Condition>,
    spans: Vec<Span>,
) -> Matches {
    select(context, table, conditions, None, spans).await
}

pub(super) async fn select(
    context: &Context,
    table: &Arc<Table>,
    conditions: Vec<Condition>,
    order: Option<RankKey>,
    mut spans: Vec<Span>,
) -> Matches {
    let measures = measures(&conditions, order.as_ref());
    let mut doubts: Vec<Error> =
        measures.clone().filter_map(|measure| unrecorded(table, measure, &spans)).collect();
    let columns: Vec<ColumnAt> = measures.flat_map(Measure::columns).collect();
    let row_bytes = columns.iter().map(|at| table.column(*at).row_bytes()).sum::<u64>().max(8);
    // Rows that no file holds may be declared in any number, so they get no tasks.
    spans.retain(|span| {
        let run = &table.primary().runs[span.run];
        let needed = |column: &usize| {
            columns.is_empty() && run.keys.is_implicit()
                || columns.contains(&ColumnAt { store: 0, column: *column })
        };
        let read = (0..run.cells.len()).filter(needed).filter_map(|column| run.cells[column].as_ref());
        let Some(fault) = read.chain([&run.keys]).find_map(|cells| cells.fault()) else { return true };
        doubts.push(fault);
        false
    });
    let task_bytes = plan::task_bytes(spans.iter().map(Span::len).sum::<u64>().saturating_mul(row_bytes));
    let cut = |span: Span| {
        let run = &table.primary().runs[span.run];
        let read = columns.iter().filter(|at| at.store == 0).filter_map(|at| run.cells[at.column].as_ref());
        let rows = read.map(|cells| plan::rows_per_task(cells, run.rows(), task_bytes)).min();
        span.chunks(rows.unwrap_or(task_bytes / row_bytes).min(MOST_ROWS_PER_TASK))
    };
    let spans = spans.into_iter().flat_map(cut).collect();
    let mut results =
        context.run(Select { table: table.clone(), conditions, order: order.clone(), spans, row_bytes });
    let mut all = Selected::default();
    while let Some(result) = results.next().await {
        match result {
            Ok(part) => {
                all.matching += part.matching;
                all.positions |= part.positions;
                all.best.extend(part.best);
                if let Some(order) = &order {
                    keep_best(&mut all.best, order.count);
                }
            }
            Err(reason) => doubts.push(reason),
        }
    }
    doubts.extend(verify::after_scan(context, table, &columns).await.err());
    doubts.sort_by(|a, b| a.message.cmp(&b.message));
    doubts.dedup();
    all.best.sort_unstable();
    let selection = match order {
        Some(order) => Selection::Ranked(
            all.best
                .iter()
                .map(|(rank, position)| (*position, order.measure.figure(table, order.rank(*rank))))
                .collect(),
        ),
        None => Selection::Set(all.positions),
    };
    Matches { selection, matching: all.matching, doubts, measured: columns }
}

impl RankKey {
    /// From a key to a number that is least for the best row, and back.
    fn rank(&self, key: i64) -> i64 {
        if self.ascending { key } else { !key }
    }
}

/// Keeps the `count` least. Of equal ranks the earlier position wins.
fn keep_best(best: &mut Vec<(i64, u64)>, count: usize) {
    if best.len() > count {
        best.select_nth_unstable(count);
        best.truncate(count);
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Select {
    table: Arc<Table>,
    conditions: Vec<Condition>,
    order: Option<RankKey>,
    spans: Vec<Span>,
    row_bytes: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Selected {
    matching: u64,
    positions: RoaringTreemap,
    /// Ranks and positions.
    best: Vec<(i64, u64)>,
}

impl Round for Select {
    type Output = Selected;

    fn costs(&self) -> Vec<u64> {
        self.spans.iter().map(|span| span.len() * self.row_bytes).collect()
    }

    fn task_memory(&self) -> u64 {
        4 * MOST_ROWS_PER_TASK
    }

    fn cells(&self, task: usize) -> Vec<&Cells> {
        let columns: Vec<ColumnAt> =
            measures(&self.conditions, self.order.as_ref()).flat_map(Measure::columns).collect();
        let behind = batch::cells_behind(&self.table, self.spans[task].run, &columns);
        behind.into_iter().map(|(cells, _)| cells).collect()
    }

    async fn run(&self, task: usize, context: &Context) -> Result<Selected> {
        let table = &self.table;
        let span = &self.spans[task];
        let first = table.primary().runs[span.run].first + span.rows.start;
        let mut kept = vec![false; span.len() as usize];
        table.primary().live_stretches(span).into_iter().for_each(|rows| kept[rows].fill(true));
        for condition in &self.conditions {
            condition.apply(context, table, span, &mut kept).await?;
        }
        let mut selected =
            Selected { matching: kept.iter().filter(|kept| **kept).count() as u64, ..Selected::default() };
        let Some(order) = &self.order else {
            _ = selected
                .positions
                .append((first..).zip(kept).filter(|(_, kept)| *kept).map(|(position, _)| position));
            return Ok(selected);
        };
        for position in order.except.iter().filter(|position| (first..first + span.len()).contains(position))
        {
            kept[(position - first) as usize] = false;
        }
        let best = &mut selected.best;
        let mut bar = i64::MAX;
        let visit = |row: usize, key: Option<i64>| {
            if let Some(rank) = key.map(|key| order.rank(key)).filter(|rank| *rank <= bar && kept[row]) {
                best.push((rank, first + row as u64));
                if best.len() > 2 * order.count + 64 {
                    keep_best(best, order.count);
                    bar = best.iter().map(|(rank, _)| *rank).max().unwrap_or(i64::MIN);
                }
            }
        };
        order.measure.scan(context, table, span, visit).await?;
        keep_best(best, order.count);
        Ok(selected)
    }
}
