//! Groups that are read where they lie: the ids that each partition of the first side should hold.
//!
//! A pass over the ids finds which runs hold each group, so a misplaced id only adds a run to read.

use std::collections::BTreeMap;

use futures::StreamExt;
use serde::{Deserialize, Serialize};

use super::{Group, Homes, Side};
use crate::Result;
use crate::run::{Context, Round, plan};
use crate::stored::Cells;
use crate::table::{Router, Span, Table};

/// Reading the runs more often than this, on average, is slower than dealing them.
const MOST_PASSES: f64 = 1.6;

/// The partition of `table` that should hold an id, or else the number after the last.
#[inline]
pub(super) fn home_of(router: &Router<'_>, table: &Table, code: i64) -> usize {
    router.home(code).unwrap_or(table.partitions.len())
}

/// The groups, unless one needs more than `room`, or they would read much more than `once`, the bytes of all sides.
pub(super) async fn groups(
    context: &Context,
    sides: &[Side],
    homes: Homes,
    room: u64,
    once: u64,
) -> Result<Option<Vec<Group>>> {
    let table = &sides[0].table;
    if table.router().is_none() || table.partitions.len() < 2 {
        return Ok(None);
    }
    let fit = |groups: &Vec<Group>| groups.iter().all(|group| group.memory <= room);
    // Other sides may be partitioned otherwise, but if this one is too large there is no need to look.
    let known = if homes == Homes::Verified { sides.len() } else { 1 };
    let by_partition = Some(by_partition(sides, known)).filter(fit);
    if homes == Homes::Verified || by_partition.is_none() {
        return Ok(by_partition);
    }
    Ok(by_home(context, sides, (once as f64 * MOST_PASSES) as u64).await?.filter(fit))
}

/// A group for each partition of the first `count` sides.
fn by_partition(sides: &[Side], count: usize) -> Vec<Group> {
    let mut groups = BTreeMap::new();
    for (number, side) in sides.iter().enumerate().take(count) {
        for span in side.spans() {
            let partition = side.store().runs[span.run].partition;
            let group = groups.entry(partition).or_insert_with(|| Group::empty(sides));
            group.add(sides, number, span.len(), span, None);
        }
    }
    groups.into_values().collect()
}

/// A group for each home, unless they would read more than `most` bytes.
async fn by_home(context: &Context, sides: &[Side], most: u64) -> Result<Option<Vec<Group>>> {
    let cut = |(number, side): (usize, &Side)| {
        plan::key_tasks(side.store(), side.spans()).into_iter().map(move |span| (number, span))
    };
    let tasks: Vec<(usize, Span)> = sides.iter().enumerate().flat_map(cut).collect();
    let mut results = context.run(FindHomes { sides: sides.to_vec(), tasks: tasks.clone() });
    let mut groups = BTreeMap::new();
    let mut cost = 0u64;
    for run_tasks in tasks.chunk_by(|a, b| (a.0, a.1.run) == (b.0, b.1.run)) {
        let mut counts = BTreeMap::<usize, u64>::new();
        for _ in run_tasks {
            for (home, rows) in results.next().await.transpose()?.unwrap_or_default() {
                *counts.entry(home).or_default() += rows;
            }
        }
        let side = run_tasks[0].0;
        let span = sides[side].store().span(run_tasks[0].1.run);
        cost += counts.len() as u64 * span.len() * sides[side].row_bytes(span.run);
        if cost > most {
            return Ok(None);
        }
        let is_mixed = counts.len() > 1;
        for (home, rows) in counts {
            let group = groups.entry(home).or_insert_with(|| Group::empty(sides));
            group.add(sides, side, rows, span.clone(), is_mixed.then_some(home));
        }
    }
    Ok(Some(groups.into_values().collect()))
}

/// Counts the live ids of each home in each span.
#[derive(Serialize, Deserialize)]
pub(crate) struct FindHomes {
    sides: Vec<Side>,
    tasks: Vec<(usize, Span)>,
}

impl Round for FindHomes {
    type Output = Vec<(usize, u64)>;

    fn costs(&self) -> Vec<u64> {
        let cost = |(side, span): &(usize, Span)| {
            plan::key_costs(self.sides[*side].store(), std::slice::from_ref(span))
        };
        self.tasks.iter().flat_map(cost).collect()
    }

    fn cells(&self, task: usize) -> Vec<&Cells> {
        let (side, span) = &self.tasks[task];
        vec![&self.sides[*side].store().runs[span.run].keys]
    }

    async fn run(&self, task: usize, context: &Context) -> Result<Self::Output> {
        let (side, span) = &self.tasks[task];
        let table = &self.sides[0].table;
        let (Some(router), Some(rule)) = (table.router(), table.routing.rule) else { return Ok(Vec::new()) };
        let ranges = table.partitions.iter().filter_map(|partition| partition.buckets.as_ref());
        let disjoint = ranges.flat_map(|buckets| [buckets.start, buckets.end]).is_sorted();
        let mut counts = vec![0; table.partitions.len() + 1];
        let store = self.sides[*side].store();
        plan::scan_keys(&context.reader, store, span, |step, keys| {
            for codes in store.live_stretches(&step).into_iter().map(|rows| &keys.codes[rows]) {
                // Nearly always the ids all have the first one's home, which is quicker to test.
                let first = home_of(&router, table, codes[0]);
                let partition = table.partitions.get(first).filter(|_| disjoint);
                if partition.is_some_and(|partition| rule.all_fit(codes, first, partition)) {
                    counts[first] += codes.len() as u64;
                } else {
                    codes.iter().for_each(|code| counts[home_of(&router, table, *code)] += 1);
                }
            }
        })
        .await?;
        Ok(counts.into_iter().enumerate().filter(|(_, rows)| *rows > 0).collect())
    }
}
