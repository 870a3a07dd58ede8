//! Verifies whatever has not been read yet, and reports each segment that fails.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::CheckReport;
use crate::format::Checkpoint;
use crate::problem::{Problem, ProblemKind};
use crate::rows::verify;
use crate::run::Context;
use crate::stored::{Cells, Checksum, Integrity, Layout};
use crate::text;

/// Past this many, failed segments are only counted.
const MOST_LISTED: usize = 1000;

/// Stored cells, with the table or tensor, column and partition that they are.
pub(super) struct NamedCells<'a> {
    pub cells: &'a Cells,
    pub name: &'a str,
    pub column: Option<&'a str>,
    pub partition: Option<usize>,
}

/// Those of tables come first. Each is there again under the name of the tensor that stores it.
pub(super) fn pieces(checkpoint: &Checkpoint) -> Vec<NamedCells<'_>> {
    let mut pieces = Vec::new();
    for table in checkpoint.tables.iter().flat_map(|table| std::iter::once(table).chain(&table.filtered)) {
        for (store, run) in
            table.stores.iter().flat_map(|store| store.runs.iter().map(move |run| (store, run)))
        {
            let columns = store
                .columns
                .iter()
                .zip(&run.cells)
                .filter_map(|(column, cells)| Some((Some(&*column.name), cells.as_ref()?)));
            for (column, cells) in std::iter::once((None, &run.keys)).chain(columns) {
                pieces.extend(cells.leaves(0..cells.len).into_iter().map(|cells| NamedCells {
                    cells,
                    name: &table.name,
                    column,
                    partition: Some(run.partition),
                }));
            }
        }
    }
    for tensor in &checkpoint.bundle.tensors {
        let leaves = tensor.slices.iter().flat_map(|slice| slice.tile.cells.leaves(0..slice.tile.cells.len));
        pieces.extend(leaves.map(|cells| NamedCells {
            cells,
            name: &tensor.name,
            column: None,
            partition: None,
        }));
    }
    pieces
}

/// With `checksums_only`, what has no checksum has not been read by any other step.
pub(super) async fn examine(context: &Context, checkpoint: &Checkpoint, checksums_only: bool) -> CheckReport {
    let pieces = pieces(checkpoint);
    let mut report = CheckReport::default();
    let failed_reads = verify::all(context, pieces.iter().map(|piece| piece.cells)).await;
    let mut seen = HashSet::new();
    let mut said = HashSet::new();
    let mut unsummed = BTreeSet::new();
    // The files that hold their own checksums, which say nothing of the index.
    let mut self_checked = HashSet::new();
    // For each file, how many of its segments fail, and how many it has.
    let mut files: BTreeMap<&str, (u64, u64)> = BTreeMap::new();
    for NamedCells { cells, name, column, partition } in pieces {
        if let Layout::Unreadable(reason) = &cells.layout {
            let known = checkpoint.problems.iter().any(|problem| {
                problem.name.as_deref() == Some(name) || problem.message.contains(&reason.message)
            });
            if !known && said.insert(reason.message.clone()) {
                report.problems.push(super::unreadable(reason).about(name));
            }
        }
        if matches!(cells.layout, Layout::Records(_)) {
            unsummed.insert(name);
        }
        // A missing or short file was reported on opening.
        let Some(segment) = cells.segment().filter(|segment| segment.len > 0 && segment.fault().is_none())
        else {
            continue;
        };
        if !seen.insert((&*segment.data.file.path, segment.offset, segment.len)) {
            continue;
        }
        if let Checksum::Zip(_) = segment.checksum {
            self_checked.insert(&*segment.data.file.path);
        }
        let (failed, all) = files.entry(&segment.data.file.path).or_default();
        *all += 1;
        match context.reader.ledger.of_segment(segment) {
            Integrity::Verified => {
                report.verified_segments += 1;
                report.verified_bytes += segment.len;
            }
            Integrity::NoChecksum => _ = unsummed.insert(name),
            Integrity::Unchecked => {}
            Integrity::Damaged(reason) => {
                *failed += 1;
                let place =
                    partition.map(|partition| format!("partition {partition} of ")).unwrap_or_default();
                let problem = checkpoint
                    .outcomes(name)
                    .damaged_bytes
                    .problem(ProblemKind::ChecksumMismatch, format!("{place}{reason}"))
                    .about(name)
                    .in_file(&segment.data.file.path);
                let rows = checkpoint.table(name).ok().zip(partition).map(|(table, partition)| {
                    table.primary().runs[table.primary().runs_of(partition)]
                        .iter()
                        .map(|run| run.rows())
                        .sum()
                });
                if said.len() < MOST_LISTED {
                    report.problems.push(Problem {
                        column: column.map(String::from),
                        partition,
                        count: rows,
                        ..problem
                    });
                }
                said.insert(reason.message);
            }
        }
    }
    let failed: u64 = files.values().map(|(failed, _)| failed).sum();
    if said.len() > MOST_LISTED {
        let message = format!(
            "{} segments fail their checksums in all; only the first are listed",
            text::count(failed)
        );
        report.problems.push(Problem {
            count: Some(failed),
            ..Problem::error(ProblemKind::ChecksumMismatch, message, "Copy the checkpoint again.")
        });
    }
    // Stray damage hits a segment or two. Most of a file failing at once is another file.
    for (path, (failed, all)) in files
        .into_iter()
        .filter(|(path, (failed, all))| *failed >= 2 && failed * 2 > *all && !self_checked.contains(path))
    {
        let message = format!(
            "{failed} of the {all} segments in {path} fail their checksums, so it and the index seem to come from different saves"
        );
        let advice = "A restore fails, or loads rows under the wrong ids. Copy the index and all data files again, from one finished save.";
        report.problems.insert(0, Problem::error(ProblemKind::MixedSaves, message, advice).in_file(path));
    }
    report.problems.extend(
        failed_reads
            .iter()
            .filter(|reason| said.insert(reason.message.clone()))
            .take(MOST_LISTED)
            .map(super::unreadable),
    );
    if checksums_only {
        report.unread.extend(unsummed.iter().map(|name| format!("{name} in files that have no checksums")));
    }
    if !unsummed.is_empty() {
        let message =
            format!("the files of {} have no checksums", text::examples(&Vec::from_iter(&unsummed)));
        report.problems.push(Problem::info(
            ProblemKind::NoChecksums,
            message,
            "Only their sizes, ids and values can be checked.",
        ));
    }
    report
}
