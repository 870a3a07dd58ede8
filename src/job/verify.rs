//! Reads segments only to verify them. The verdicts go to the ledger.

use std::ops::Range;

use foldhash::HashSet;
use futures::StreamExt;
use serde::{Deserialize, Serialize};

use super::{Context, Round, plan};
use crate::array::DType;
use crate::stored::whole::Encoding;
use crate::stored::{Cells, Checksum, Integrity, Layout};
use crate::table::Span;
use crate::{Error, Result};

/// A segment under this size is verified whole as soon as any of it is shown.
pub const SMALL_BYTES: u64 = 4 << 20;
/// Segments under this size are read ahead together…
const TINY_BYTES: u64 = 256 << 10;
/// …this many at a time.
const TINY_SEGMENTS: usize = 64;

/// Verifies the small segments among `leaves` (see [`Cells::leaves`]) that have not been yet.
pub async fn small<'a>(context: &Context, leaves: impl IntoIterator<Item = &'a Cells>) {
    let small = |leaf: &&Cells| leaf.segment().is_some_and(|segment| segment.len < SMALL_BYTES);
    // A read that fails here fails again, and is reported, when the rows are read.
    _ = all(context, leaves.into_iter().filter(small)).await;
}

/// Verifies the segments of `leaves` that have not been yet. Gives the errors of reads that failed.
pub async fn all<'a>(context: &Context, leaves: impl IntoIterator<Item = &'a Cells>) -> Vec<Error> {
    let mut seen = HashSet::default();
    let due = |leaf: &&'a Cells| {
        leaf.segment().is_some_and(|segment| {
            let state = context.reader.ledger.of_segment(segment);
            let due = state == Integrity::Unchecked
                || segment.checksum == Checksum::Inline && state == Integrity::Verified;
            due && seen.insert((&*segment.data.file.path, segment.offset, segment.len))
        })
    };
    let mut leaves: Vec<Cells> = leaves.into_iter().filter(due).map(as_bytes).collect();
    // In file order, tiny tensors share reads.
    leaves.sort_by(|a, b| {
        a.segment()
            .map(|s| (&s.data.file.path, s.offset))
            .cmp(&b.segment().map(|s| (&s.data.file.path, s.offset)))
    });
    let task_bytes = plan::task_bytes(leaves.iter().map(Cells::stored_bytes).fold(0, u64::saturating_add));
    let mut round = Verify { leaves, tasks: Vec::new() };
    for (number, leaf) in round.leaves.iter().enumerate() {
        let per_task = if matches!(leaf.layout, Layout::Strings(_, None)) {
            leaf.len
        } else {
            plan::rows_per_task(leaf, leaf.len, task_bytes)
        };
        for Span { rows, .. } in (Span { run: 0, rows: 0..leaf.len.max(1) }).chunks(per_task) {
            let (cost, part) = (
                (rows.end - rows.start) * plan::row_bytes(leaf, leaf.len),
                (number, rows.start..rows.end.min(leaf.len)),
            );
            match round
                .tasks
                .last_mut()
                .filter(|(total, parts)| total + cost <= task_bytes && parts.len() < 4096)
            {
                Some((total, parts)) => (*total, _) = (*total + cost, parts.push(part)),
                None => round.tasks.push((cost, vec![part])),
            }
        }
    }
    context.run(round).map(|failed| failed.unwrap_or_else(|reason| vec![reason])).concat().await
}

/// Cells that cover the same segment and need no decoding, where its checksum is over its plain bytes.
fn as_bytes(leaf: &Cells) -> Cells {
    match &leaf.layout {
        Layout::Packed(segment) | Layout::Whole(segment, Encoding::Unknown) => {
            Cells { dtype: DType::UInt8, len: segment.len, layout: Layout::Packed(segment.clone()) }
        }
        _ => leaf.clone(),
    }
}

/// Some elements of the leaf with this number.
type Part = (usize, Range<u64>);

#[derive(Serialize, Deserialize)]
pub(crate) struct Verify {
    leaves: Vec<Cells>,
    /// Each task's cost and parts.
    tasks: Vec<(u64, Vec<Part>)>,
}

impl Round for Verify {
    type Output = Vec<Error>;

    fn costs(&self) -> Vec<u64> {
        self.tasks.iter().map(|(cost, _)| *cost).collect()
    }

    async fn run(&self, task: usize, context: &Context) -> Result<Vec<Error>> {
        let mut failed = Vec::new();
        for parts in self.tasks[task].1.chunks(TINY_SEGMENTS) {
            let segments = parts.iter().filter_map(|(leaf, _)| self.leaves[*leaf].segment());
            let reader = context.reader.holding(segments.filter(|segment| segment.len < TINY_BYTES)).await;
            for (leaf, range) in parts {
                failed.extend(
                    plan::scan(&reader, &self.leaves[*leaf], 1, range.clone(), |_, _| {}).await.err(),
                );
            }
        }
        Ok(failed)
    }
}
