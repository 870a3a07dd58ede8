//! Reads segments only to verify them. The verdicts go to the ledger.

use std::ops::Range;

use foldhash::HashSet;
use futures::StreamExt;
use serde::{Deserialize, Serialize};

use crate::array::DType;
use crate::run::{Context, Round, plan};
use crate::stored::whole::WholeEncoding;
use crate::stored::{Cells, Checksum, Integrity, Layout, Reader};
use crate::table::{ColumnAt, Table, steps};
use crate::{Error, Result};

/// A segment under this size is verified whole as soon as any of it is shown.
pub(crate) const SMALL_BYTES: u64 = 4 << 20;
/// Segments under this size are read ahead together…
const TINY_BYTES: u64 = 256 << 10;
/// …this many at a time.
pub(crate) const TINY_SEGMENTS: usize = 64;

/// `reader`, with those of `cells` that are tiny read ahead.
pub(crate) async fn holding_tiny<'a>(reader: &Reader, cells: impl Iterator<Item = &'a Cells>) -> Reader {
    reader.holding(cells.filter_map(Cells::segment).filter(|segment| segment.len < TINY_BYTES)).await
}

/// Verifies the small segments among `leaves` (see [`Cells::leaves`]) that have not been yet.
pub async fn small<'a>(context: &Context, leaves: impl IntoIterator<Item = &'a Cells>) {
    let small = |leaf: &&Cells| leaf.segment().is_some_and(|segment| segment.len < SMALL_BYTES);
    // A read that fails here fails again, and is reported, when the rows are read.
    _ = all(context, leaves.into_iter().filter(small)).await;
}

/// Fails if the ids or `columns` of `table`, which have just been scanned, are damaged.
pub(crate) async fn after_scan(context: &Context, table: &Table, columns: &[ColumnAt]) -> Result<()> {
    let scanned = columns
        .iter()
        .flat_map(|at| table.stores[at.store].runs.iter().flat_map(|run| &run.cells[at.column]));
    unverified_by_reading(context, scanned).await;
    table.require_undamaged(&context.reader.ledger, columns)
}

/// Verifies those of `scanned` that a scan leaves unverified, since they are only a part of what is stored.
pub(crate) async fn unverified_by_reading<'a>(
    context: &Context,
    scanned: impl IntoIterator<Item = &'a Cells>,
) {
    let parts = scanned.into_iter().filter(|cells| !cells.is_verified_by_reading());
    let leaves: Vec<&Cells> = parts.flat_map(|cells| cells.leaves(0..cells.len)).collect();
    if !leaves.is_empty() {
        // A read that fails ends the job.
        _ = all(context, leaves).await;
    }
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
    let cut = |(number, leaf): (usize, &Cells)| {
        let unindexed = matches!(leaf.layout, Layout::Strings(_, None));
        let per_task = if unindexed { leaf.len } else { plan::rows_per_task(leaf, leaf.len, task_bytes) };
        let len = leaf.len;
        let size = plan::row_bytes(leaf, leaf.len);
        let part =
            move |rows: Range<u64>| ((rows.end - rows.start) * size, (number, rows.start..rows.end.min(len)));
        steps(0..len.max(1), per_task).map(part)
    };
    let round = Verify { tasks: plan::pack(leaves.iter().enumerate().flat_map(cut), task_bytes), leaves };
    context.run(round).map(|failed| failed.unwrap_or_else(|reason| vec![reason])).concat().await
}

/// Cells that cover the same segment and need no decoding, where its checksum is over its plain bytes.
fn as_bytes(leaf: &Cells) -> Cells {
    match &leaf.layout {
        Layout::Packed(segment) | Layout::Whole(segment, WholeEncoding::Unknown) => {
            Cells { dtype: DType::UInt8, len: segment.len, layout: Layout::Packed(segment.clone()) }
        }
        _ => leaf.clone(),
    }
}

/// Some elements of the leaf with this number.
type LeafRange = (usize, Range<u64>);

#[derive(Serialize, Deserialize)]
pub(crate) struct Verify {
    leaves: Vec<Cells>,
    /// Each task's cost and parts.
    tasks: Vec<(u64, Vec<LeafRange>)>,
}

impl Round for Verify {
    type Output = Vec<Error>;

    fn costs(&self) -> Vec<u64> {
        self.tasks.iter().map(|(cost, _)| *cost).collect()
    }

    async fn run(&self, task: usize, context: &Context) -> Result<Vec<Error>> {
        let mut failed = Vec::new();
        for parts in self.tasks[task].1.chunks(TINY_SEGMENTS) {
            let reader =
                holding_tiny(&context.reader, parts.iter().map(|(leaf, _)| &self.leaves[*leaf])).await;
            for (leaf, range) in parts {
                failed.extend(
                    plan::scan(&reader, &self.leaves[*leaf], 1, range.clone(), |_, _| {}).await.err(),
                );
            }
        }
        Ok(failed)
    }
}
