//! Cuts a join into tasks that fit in memory.
//!
//! A task owns some ids, by a function of the id alone, and meets every row that has one of them. That function
//! is the old table's routing, or a hash, or both. No rule is trusted to say where rows are: a first pass over
//! the ids finds which runs hold each group, so a misplaced id or another rule on the new side only adds reading.

use std::collections::BTreeMap;

use futures::StreamExt;
use serde::{Deserialize, Serialize};

use super::feed::Side;
use super::spill::{self, Scratch};
use crate::job::census::{self, Share};
use crate::job::{Context, Round, plan};
use crate::source::File;
use crate::table::{Router, Span, Table};
use crate::{Result, bail, limits, text};

/// A join of less than this is one task.
const SMALL_BYTES: u64 = 4 << 20;
/// Spilling costs about as much as reading the tables this many times.
const SPILL_PASSES: u64 = 6;

/// Where a task finds one side's rows.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Input {
    /// In these runs, each with whether it also holds other groups.
    Runs(Vec<(usize, bool)>),
    Spilled(Option<File>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Task {
    pub inputs: [Input; 2],
    /// The [`group_of`] its ids.
    pub group: usize,
    /// Its ids' share of the group, and about how many old rows that is.
    pub share: Share,
    /// The bytes that it holds.
    pub memory: u64,
    /// The bytes that it reads.
    pub cost: u64,
}

/// The partition of the old table that should hold an id, or else the number after the last.
#[inline]
pub(super) fn group_of(router: &Router<'_>, old: &Table, code: i64) -> usize {
    router.home(code).unwrap_or(old.partitions.len())
}

/// The bytes that joining takes for a row of `run`. An old row is held with its position; a new one's id is held
/// if it turns out to be added.
pub(super) fn held_bytes(sides: &[Side; 2], side: usize, run: usize) -> u64 {
    let id = 8 + census::set_bytes(&sides[side].table.primary().runs[run]);
    if side == 0 { id + sides[0].row_bytes(run) } else { id }
}

/// How many rows of a group are in which runs, on each side.
type Members = [BTreeMap<usize, u64>; 2];

/// The tasks for one group, each holding at most about `budget`.
fn shares(
    sides: &[Side; 2],
    group: usize,
    members: &Members,
    budget: u64,
) -> impl Iterator<Item = Task> + use<> {
    let each = || (0..2).flat_map(|side| members[side].iter().map(move |(run, rows)| (side, *run, *rows)));
    let memory = each()
        .map(|(side, run, rows)| rows.saturating_mul(held_bytes(sides, side, run)))
        .fold(0, u64::saturating_add);
    let cost = each().map(|(side, run, _)| sides[side].cost(run)).fold(0, u64::saturating_add);
    let inputs = [0, 1].map(|side| {
        let runs = &sides[side].table.primary().runs;
        Input::Runs(members[side].iter().map(|(run, rows)| (*run, *rows < runs[*run].rows())).collect())
    });
    let (of, rows) = (memory.div_ceil(budget).max(1), members[0].values().sum::<u64>());
    (0..of).map(move |number| Task {
        inputs: inputs.clone(),
        group,
        share: Share { runs: 0..0, number, of, ids: rows / of },
        memory: memory / of,
        cost,
    })
}

/// The bytes that `tasks` read, found without listing them.
fn total_cost(mut tasks: impl Iterator<Item = Task>) -> u64 {
    tasks.next().map_or(0, |task| task.cost.saturating_mul(task.share.of))
}

/// The cheapest tasks that keep within `memory`.
pub(super) async fn tasks(
    context: &Context,
    sides: &[Side; 2],
    memory: u64,
    scratch: Option<&dyn Scratch>,
) -> Result<Vec<Task>> {
    // Two tasks of this size run at once, with room for their buffers and results.
    let budget = (memory.saturating_mul(2) / 5).clamp(1, super::MEMORY * 2 / 5);
    let everything: Members = sides
        .each_ref()
        .map(|side| side.table.primary().runs.iter().map(|run| run.rows()).enumerate().collect());
    let once = total_cost(shares(sides, 0, &everything, u64::MAX));
    let by_hash = total_cost(shares(sides, 0, &everything, budget));
    let routed = sides[0].table.router().is_some()
        && sides[0].table.partitions.len() > 1
        && by_hash > SMALL_BYTES.min(once);
    let groups = if routed { find_groups(context, sides).await? } else { BTreeMap::new() };
    let by_group = groups
        .iter()
        .map(|(group, members)| total_cost(shares(sides, *group, members, budget)))
        .fold(0, u64::saturating_add);
    // Groups run side by side, which is worth some rereading.
    let (groups, cost) = if routed && by_group / 2 <= by_hash {
        (groups, by_group)
    } else {
        (BTreeMap::from([(0, everything.clone())]), by_hash)
    };
    match scratch {
        Some(scratch) if cost / SPILL_PASSES > once => {
            let buckets = shares(sides, 0, &everything, budget)
                .next()
                .map(|task| Task { inputs: [Input::Spilled(None), Input::Spilled(None)], ..task });
            spill::tasks(context, sides, buckets, scratch).await
        }
        None if cost.saturating_sub(once) > limits::REREAD_BYTES => bail!(
            "comparing {} without a disk to spill to would reread {}, past the limit of {}. Compare fewer columns, or use the command",
            sides[1].table.name,
            text::bytes(cost - once),
            text::bytes(limits::REREAD_BYTES)
        ),
        _ => Ok(groups.iter().flat_map(|(group, members)| shares(sides, *group, members, budget)).collect()),
    }
}

async fn find_groups(context: &Context, sides: &[Side; 2]) -> Result<BTreeMap<usize, Members>> {
    let spans = |side: usize| {
        let store = sides[side].table.primary();
        plan::key_tasks(store, (0..store.runs.len()).map(|run| store.span(run)).collect())
            .into_iter()
            .map(move |span| (side, span))
    };
    let spans: Vec<(usize, Span)> = spans(0).chain(spans(1)).collect();
    let (mut groups, mut results) = (
        BTreeMap::<_, Members>::new(),
        context.run(FindGroups { sides: sides.clone(), spans: spans.clone() }),
    );
    for (side, span) in spans {
        for (group, rows) in results.next().await.transpose()?.unwrap_or_default() {
            *groups.entry(group).or_default()[side].entry(span.run).or_default() += rows;
        }
    }
    Ok(groups)
}

/// Counts the stored ids of each group in each span.
#[derive(Serialize, Deserialize)]
pub(crate) struct FindGroups {
    sides: [Side; 2],
    spans: Vec<(usize, Span)>,
}

impl Round for FindGroups {
    type Output = Vec<(usize, u64)>;

    fn costs(&self) -> Vec<u64> {
        self.spans
            .iter()
            .flat_map(|(side, span)| {
                plan::key_costs(self.sides[*side].table.primary(), std::slice::from_ref(span))
            })
            .collect()
    }

    async fn run(&self, task: usize, context: &Context) -> Result<Self::Output> {
        let ((side, span), old) = (&self.spans[task], &self.sides[0].table);
        let (Some(router), Some(rule)) = (old.router(), old.routing.rule) else { return Ok(Vec::new()) };
        let ranges = old.partitions.iter().filter_map(|partition| partition.buckets.as_ref());
        let disjoint = ranges.flat_map(|buckets| [buckets.start, buckets.end]).is_sorted();
        let (mut counts, mut usual) = (vec![0; old.partitions.len() + 1], 0);
        plan::scan_keys(&context.reader, self.sides[*side].table.primary(), span, |_, keys| {
            // Nearly always the ids are all in the same group as those before, which is quicker to test.
            if disjoint
                && old
                    .partitions
                    .get(usual)
                    .is_some_and(|partition| keys.codes.iter().all(|code| rule.fits(*code, usual, partition)))
            {
                return counts[usual] += keys.len() as u64;
            }
            for code in &keys.codes {
                usual = group_of(&router, old, *code);
                counts[usual] += 1;
            }
        })
        .await?;
        Ok(counts.into_iter().enumerate().filter(|(_, rows)| *rows > 0).collect())
    }
}
