//! Which rows go out, and how they are cut into tasks.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ExportOptions, Share};
use crate::rows::{Selection, batch};
use crate::table::{ColumnAt, Span, Table, steps};
use crate::{Result, bail};

/// A run is read whole, and so verified, if one row in this many is selected.
const DENSE: u64 = 256;
/// Rows that one task gathers singly.
const MOST_GATHERED: u64 = 1 << 14;

/// The stored rows that the partition and the part of `request` leave.
pub(super) fn windows(table: &Table, request: &ExportOptions) -> Result<Vec<Span>> {
    let store = table.primary();
    let partitions = table.partitions.len();
    let runs = match request.partition {
        Some(number) if number >= partitions => {
            bail!(
                NotFound,
                "{} has {}, numbered from 0, so there is no partition {number}",
                table.name,
                crate::text::counted(partitions as u64, "partition")
            )
        }
        Some(number) => store.runs_of(number),
        None => 0..store.runs.len(),
    };
    let first = store.runs.get(runs.start).map_or(0, |run| run.first);
    let total: u128 = store.runs[runs.clone()].iter().map(|run| u128::from(run.rows())).sum();
    let share = request.part.map(Share::checked).transpose()?.map_or(0..u64::MAX, |part| {
        let edge = |number: u32| first + (total * u128::from(number) / u128::from(part.of)) as u64;
        edge(part.number - 1)..edge(part.number)
    });
    let window = |run: usize| {
        let within =
            |position: u64| position.saturating_sub(store.runs[run].first).min(store.runs[run].rows());
        Span { run, rows: within(share.start)..within(share.end) }
    };
    Ok(runs.map(window).filter(|window| !window.is_empty()).collect())
}

/// The rows that one task encodes.
#[derive(Serialize, Deserialize)]
pub(super) enum EncodeTask {
    /// The selected ones among these.
    Among(Span),
    /// Those with these numbers in the selection.
    Numbered(Range<u64>),
}

/// The selected rows within some windows.
pub(super) struct Rows<'a> {
    table: &'a Table,
    selection: &'a Selection,
    windows: &'a [Span],
}

impl<'a> Rows<'a> {
    pub fn new(table: &'a Table, selection: &'a Selection, windows: &'a [Span]) -> Self {
        Self { table, selection, windows }
    }

    fn positions(&self, window: &Span) -> Range<u64> {
        let first = self.table.primary().runs[window.run].first;
        first + window.rows.start..first + window.rows.end
    }

    /// How many selected rows are stored before `position`.
    fn before(&self, position: u64) -> u64 {
        match self.selection {
            Selection::All => self.table.primary().live_before(position).unwrap_or_default(),
            Selection::Set(set) => position.checked_sub(1).map_or(0, |last| set.rank(last)),
            Selection::Ranked(rows) => rows.iter().filter(|(stored, _)| *stored < position).count() as u64,
        }
    }

    /// The numbers in the selection of the rows in `window`.
    pub(super) fn numbers(&self, window: &Span) -> Range<u64> {
        let positions = self.positions(window);
        self.before(positions.start)..self.before(positions.end)
    }

    pub(crate) fn count_in(&self, window: &Span) -> u64 {
        let numbers = self.numbers(window);
        numbers.end - numbers.start
    }

    pub fn count(&self) -> u64 {
        self.windows.iter().map(|window| self.count_in(window)).sum()
    }

    pub(crate) fn is_read_whole(&self, window: &Span) -> bool {
        match self.selection {
            Selection::All => true,
            Selection::Set(_) => self.count_in(window).saturating_mul(DENSE) >= window.len(),
            Selection::Ranked(_) => false,
        }
    }

    /// A ranked selection without the rows outside the windows. Its tasks count rows of this.
    pub(crate) fn narrowed(&self) -> Option<Arc<Selection>> {
        let Selection::Ranked(rows) = self.selection else { return None };
        let inside = |position: u64| {
            let next = self.windows.partition_point(|window| self.positions(window).end <= position);
            self.windows.get(next).is_some_and(|window| self.positions(window).contains(&position))
        };
        Some(Arc::new(Selection::Ranked(
            rows.iter().copied().filter(|(position, _)| inside(*position)).collect(),
        )))
    }

    /// Tasks of about `bytes`, each with the bytes that it reads.
    pub fn tasks(&self, columns: &[ColumnAt], bytes: u64) -> Vec<(u64, EncodeTask)> {
        let numbered = |numbers: Range<u64>, row_bytes: u64| {
            let chunks = steps(numbers, (bytes / row_bytes).min(MOST_GATHERED));
            chunks.map(move |chunk| ((chunk.end - chunk.start) * row_bytes, EncodeTask::Numbered(chunk)))
        };
        let row_bytes = |window: &Span| batch::row_bytes(self.table, window.run, columns);
        if let Selection::Ranked(_) = self.selection {
            return numbered(0..self.count(), self.windows.iter().map(row_bytes).max().unwrap_or(1))
                .collect();
        }
        let mut tasks = Vec::new();
        for window in self.windows {
            let row_bytes = row_bytes(window);
            if self.is_read_whole(window) {
                let spans = window.chunks(batch::rows_fitting(self.table, window.run, columns, bytes));
                tasks.extend(spans.map(|span| (span.len() * row_bytes, EncodeTask::Among(span))));
            } else {
                tasks.extend(numbered(self.numbers(window), row_bytes));
            }
        }
        tasks
    }

    /// The bytes that reading `columns` takes.
    pub fn costs(&self, columns: &[ColumnAt]) -> u64 {
        self.tasks(columns, u64::MAX).iter().map(|(cost, _)| cost).sum()
    }
}
