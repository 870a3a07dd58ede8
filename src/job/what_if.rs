//! What a restore onto other servers, or an eviction, would do. Counted from the real ids.

use std::sync::Arc;

use futures::StreamExt;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::select::{self, Criteria};
use crate::array::Id;
use crate::rows::{Examples, Selection, buckets, fetch};
use crate::run::{Context, Round, plan};
use crate::table::{RestoreTarget, Span, Table};
use crate::{Result, bail, limits};

/// Rows, and the bytes of their ids and all their columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Load {
    /// How many rows.
    pub rows: u64,
    /// Their bytes, without any hash table's own overhead. Strings count at their mean length.
    pub bytes: u64,
}

impl Load {
    fn of(table: &Table, rows: u64) -> Self {
        let store = table.primary();
        let mean = |stored: u64| stored as f64 / store.stored_rows().max(1) as f64;
        let key = table.key.size().map_or_else(
            || mean(store.runs.iter().map(|run| run.keys.stored_bytes()).sum()),
            |size| size as f64,
        );
        let columns = table.columns().map(|(at, column)| {
            if column.dtype.size().is_some() {
                column.row_bytes() as f64
            } else {
                mean(table.column_bytes(at))
            }
        });
        Self { rows, bytes: (rows as f64 * (key + columns.sum::<f64>())).round() as u64 }
    }
}

/// A table after a restore.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restored {
    /// What each server would hold and be able to look up.
    pub servers: Vec<Load>,
    /// How many rows no lookup would reach.
    pub lost: u64,
    /// The ids of some of those.
    pub lost_ids: Vec<Id>,
    /// How the restore works, and what is assumed.
    pub notes: Vec<String>,
}

/// Restores `table` onto `servers`, by its family's rule.
pub async fn restore(context: &Context, table: &Arc<Table>, servers: u64) -> Result<Restored> {
    limits::check("servers", servers, limits::SLICES)?;
    let (destination, notes) = table.destination(servers)?;
    let store = table.primary();
    table.require_undamaged(&context.reader.ledger, &[])?;
    let spans = plan::key_tasks(store, (0..store.runs.len()).map(|run| store.span(run)).collect());
    let mut rows = vec![0; servers as usize];
    let mut lost = Examples::default();
    let mut results = context.run(RouteIds { table: table.clone(), destination, spans });
    while let Some((counts, examples)) = results.next().await.transpose()? {
        rows.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
        lost.merge(&examples);
    }
    table.require_undamaged(&context.reader.ledger, &[])?;
    let lost_ids = fetch::ids(context, store, &lost.positions).await.into_iter().flatten().collect();
    Ok(Restored {
        servers: rows.into_iter().map(|rows| Load::of(table, rows)).collect(),
        lost: lost.count,
        lost_ids,
        notes,
    })
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RouteIds {
    table: Arc<Table>,
    destination: RestoreTarget,
    spans: Vec<Span>,
}

impl Round for RouteIds {
    /// Rows for each server, and the lost ones.
    type Output = (Vec<u64>, Examples);

    fn costs(&self) -> Vec<u64> {
        plan::key_costs(self.table.primary(), &self.spans)
    }

    async fn run(&self, task: usize, context: &Context) -> Result<Self::Output> {
        let store = self.table.primary();
        let span = &self.spans[task];
        let run = &store.runs[span.run];
        let partition = &self.table.partitions[run.partition];
        let servers = self.destination.servers as usize;
        let buckets = buckets::stated_rows(context, run)
            .await
            .filter(|_| servers > 1 || !self.table.restore.reads_whole);
        // Where rows are grouped by bucket, a server reads only the rows of its own buckets.
        let is_read_by = |server: usize, code: i64, row: u64| {
            buckets.as_ref().is_none_or(|buckets| {
                buckets[code.rem_euclid(buckets.len() as i64) as usize].contains(&row)
                    || buckets.iter().skip(server).step_by(servers).any(|rows| rows.contains(&row))
            })
        };
        let mut counts = vec![0; servers];
        let mut lost = Examples::default();
        plan::scan_keys(&context.reader, store, span, |step, keys| {
            for index in store.live_stretches(&step).into_iter().flatten() {
                let code = keys.codes[index];
                let row = step.rows.start + index as u64;
                match self.destination.server(code, run.first + row, run, partition) {
                    Some(server) if is_read_by(server as usize, code, row) => counts[server as usize] += 1,
                    _ => lost.push(run.first + row),
                }
            }
        })
        .await?;
        Ok((counts, lost))
    }
}

/// What an eviction would do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evicted {
    /// What it would free.
    pub freed: Load,
    /// What would be left.
    pub kept: Load,
}

/// Evicts the rows seen fewer than `min_frequency` times, and those not updated for more than `max_age`.
pub async fn evict(
    context: &Context,
    table: &Arc<Table>,
    min_frequency: Option<u64>,
    max_age: Option<u64>,
    step: Option<u64>,
) -> Result<Evicted> {
    let filters = [
        min_frequency.map(|least| format!("frequency < {least}")),
        max_age.map(|most| format!("age > {most}")),
    ];
    let mut evicted = RoaringTreemap::new();
    for filter in filters.into_iter().flatten() {
        let matches = select::run(
            context,
            table,
            &Criteria { filter, ..Default::default() },
            &select::Inputs { step, ..Default::default() },
        )
        .await?;
        match (matches.doubts.first(), matches.selection) {
            (Some(doubt), _) => bail!(Damaged, "{} cannot be counted: {doubt}", table.name),
            (None, Selection::Set(positions)) => evicted |= positions,
            (None, _) => {}
        }
    }
    Ok(Evicted {
        freed: Load::of(table, evicted.len()),
        kept: Load::of(table, Selection::All.count(table.primary()) - evicted.len()),
    })
}
