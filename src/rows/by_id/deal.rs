//! Groups that are dealt into buckets by the hash of their ids.

use futures::StreamExt;
use serde::{Deserialize, Serialize};

use super::{Frames, Group, Place, Side};
use crate::Result;
use crate::rows::batch;
use crate::run::shuffle::{Dealt, Shuffle};
use crate::run::{Context, Round, Spill, plan};
use crate::table::Span;

/// A group of this size is joined in the cache…
const CACHED_BYTES: u64 = 4 << 20;
/// …but more buckets than this would get only a few rows from each task, and so are made only to fit the memory.
const MANY_BUCKETS: u64 = 256;
/// The most that one task deals.
const TASK_BYTES: u64 = 8 << 20;

/// The sum over all rows of `side` of what `bytes` gives for their run.
fn total(side: &Side, bytes: impl Fn(usize) -> u64) -> u64 {
    side.spans().iter().map(|span| span.len().saturating_mul(bytes(span.run))).fold(0, u64::saturating_add)
}

fn side_bytes(side: &Side) -> u64 {
    total(side, |run| side.dealt_bytes(run))
}

/// About the bytes that `sides` take once they are dealt.
pub(super) fn bytes(sides: &[Side]) -> u64 {
    sides.iter().map(side_bytes).fold(0, u64::saturating_add)
}

/// Deals the rows of `sides`.
pub(super) async fn groups(context: &Context, sides: &[Side]) -> Result<(Vec<Group>, Spill)> {
    let dealt = bytes(sides);
    let held = sides.iter().map(|side| total(side, |run| side.held_bytes(run))).fold(0, u64::saturating_add);
    // A task may read its bucket ahead.
    let memory = held.saturating_add(dealt);
    let room = (context.budget.memory / 4).max(1);
    let rows: Vec<u64> = sides.iter().map(|side| total(side, |_| 1)).collect();
    let fitting = memory.div_ceil(room).min(rows.iter().sum());
    let count = fitting.max(memory.div_ceil(CACHED_BYTES).clamp(1, MANY_BUCKETS));
    let task_bytes = (context.budget.memory / 32).min(TASK_BYTES);
    let round = DealRows { sides: sides.to_vec(), buckets: count as usize, tasks: tasks(sides, task_bytes) };
    context.progress.expect(dealt.saturating_mul(2));
    let expected = sides.iter().flat_map(|side| std::iter::repeat_n(side_bytes(side) / count, round.buckets));
    let mut shuffle = Shuffle::new(context, expected).await?;
    let mut results = context.run(round);
    while let Some(dealt) = results.next().await.transpose()? {
        shuffle.add(&dealt)?;
    }
    let (buckets, spill) = shuffle.finish().await?;

    let group = |number: usize| {
        let buckets = buckets[number..].iter().step_by(count as usize);
        Group {
            cost: buckets.clone().map(|bucket| bucket.bytes()).sum(),
            places: buckets.cloned().map(Place::Dealt).collect(),
            rows: rows.iter().map(|rows| rows / count).collect(),
            memory: memory / count,
        }
    };
    Ok(((0..count as usize).map(group).collect(), spill))
}

/// Some rows of one side.
#[derive(Serialize, Deserialize)]
struct DealTask {
    side: usize,
    spans: Vec<Span>,
    cost: u64,
}

fn tasks(sides: &[Side], bytes: u64) -> Vec<DealTask> {
    let mut tasks = Vec::new();
    for (number, side) in sides.iter().enumerate() {
        let cut = |span: Span| span.chunks(batch::rows_fitting(&side.table, span.run, &side.columns, bytes));
        let spans: Vec<Span> = side.spans().into_iter().flat_map(cut).collect();
        let window = |span: &Span| side.store().position_of(span) / Frames::REACH;
        for near in spans.chunk_by(|a, b| window(a) == window(b)) {
            let parts = near.iter().map(|span| (span.len() * side.dealt_bytes(span.run), span.clone()));
            let packed = plan::pack(parts, bytes).into_iter();
            tasks.extend(packed.map(|(cost, spans)| DealTask { side: number, spans, cost }));
        }
    }
    tasks
}

/// Which one of so many `buckets` has the id with this code.
#[inline]
fn bucket_of(code: i64, buckets: usize) -> usize {
    // Another multiplier than a set's, or each bucket would crowd into one part of its table.
    ((((code as u64).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32) * buckets as u64) >> 32) as usize
}

/// Deals rows. Each side has buckets of its own, numbered on from those of the side before.
#[derive(Serialize, Deserialize)]
pub(crate) struct DealRows {
    sides: Vec<Side>,
    buckets: usize,
    tasks: Vec<DealTask>,
}

impl Round for DealRows {
    type Output = Dealt;

    fn costs(&self) -> Vec<u64> {
        self.tasks.iter().map(|task| task.cost).collect()
    }

    fn task_memory(&self) -> u64 {
        // Its frames, their encoding, and the copies that take that from a worker.
        8 * self.tasks.iter().map(|task| task.cost).max().unwrap_or(0)
    }

    async fn run(&self, task: usize, context: &Context) -> Result<Dealt> {
        let task = &self.tasks[task];
        let side = &self.sides[task.side];
        let first = side.store().position_of(&task.spans[0]);
        let rows: u64 = task.spans.iter().map(Span::len).sum();
        let mut frames = Frames::new(&side.block(), self.buckets, rows as usize, |_| first);
        for span in &task.spans {
            side.stream(context, span, &mut |block, selected| {
                let codes = &block.rows.keys.codes;
                let positions = side.keeps_positions.then_some(&block.positions[..]);
                let bucket = |row: usize| bucket_of(codes[row], self.buckets);
                frames.add(selected, bucket, Some(&block.rows.keys), positions, &block.rows.columns);
            })
            .await?;
        }
        let mut dealt = Dealt::default();
        frames.finish(task.side * self.buckets, &mut dealt);
        Ok(dealt)
    }
}
