//! A table described for people: what `ls` prints and the partition view draws.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Column, IdKind, Partition, Rule, Table};
use crate::array::DType;
use crate::stored::{Cells, Ledger};
use crate::{Error, text};

/// A table without the means to read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// Its name.
    pub name: String,
    /// The name that its author gave it, if it is stored under another.
    pub alias: Option<String>,
    /// The kind of table.
    pub family: String,
    /// What its ids are.
    pub id_kind: IdKind,
    /// The type of its ids.
    pub key_dtype: DType,
    /// Its live rows, if they have been counted and can be known.
    pub rows: Option<u64>,
    /// The ids that its admission filter holds back, once the rows are counted.
    pub filtered_rows: u64,
    /// The bytes that it takes in files.
    pub bytes: u64,
    /// Its columns.
    pub columns: Vec<Column>,
    /// Its rule, in words.
    pub routing: String,
    /// Its rule.
    pub rule: Option<Rule>,
    /// The number of buckets.
    pub modulus: Option<u64>,
    /// Whether that was inferred from ids.
    pub modulus_inferred: bool,
    /// Its partitions.
    pub partitions: Vec<PartitionSummary>,
    /// Ranges of buckets that two partitions own.
    pub overlaps: Vec<Stretch>,
    /// Parts that are missing, so that `rows` counts too few.
    pub missing: Vec<Error>,
    /// Whether its types are a guess.
    pub types_guessed: bool,
    /// What a user should know of it.
    pub notes: Vec<String>,
    /// What its graph states.
    pub settings: Vec<(String, String)>,
}

impl Summary {
    /// The number of rows, in words that say when it is not the whole truth.
    pub fn rows_text(&self) -> String {
        match self.rows {
            None if self.missing.is_empty() => "uncounted".into(),
            Some(rows) if self.missing.is_empty() => text::count(rows),
            None | Some(0) => "unknown".into(),
            Some(rows) => format!("at least {}", text::count(rows)),
        }
    }

    /// The largest of several partitions: its number, its rows, and those over the mean.
    pub fn fullest(&self) -> Option<(usize, u64, f64)> {
        let (number, rows) = self
            .partitions
            .iter()
            .map(|partition| partition.rows)
            .enumerate()
            .rev()
            .max_by_key(|(_, rows)| *rows)?;
        let (rows, all) = rows.zip(self.rows).filter(|(_, all)| *all > 0 && self.partitions.len() > 1)?;
        Some((number, rows, rows as f64 * self.partitions.len() as f64 / all as f64))
    }

    /// How the largest partition compares with the mean, if there are several.
    pub fn skew(&self) -> Option<String> {
        let ((number, rows, ratio), all) = self.fullest().zip(self.rows)?;
        Some(format!(
            "Partition {number} is the largest, with {} of the rows: {ratio:.2} times the mean.",
            text::percent(rows, all)
        ))
    }
}

/// A range of buckets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stretch {
    /// The first.
    pub begin: u64,
    /// How many.
    pub length: u64,
}

impl From<Range<u64>> for Stretch {
    fn from(range: Range<u64>) -> Self {
        Self { begin: range.start, length: range.end - range.start }
    }
}

/// One partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartitionSummary {
    /// What the checkpoint calls it.
    pub label: Option<String>,
    /// Its first bucket.
    pub begin: Option<u64>,
    /// How many buckets it owns.
    pub length: Option<u64>,
    /// The number of its first row in the table.
    pub first_row: Option<u64>,
    /// Its live rows.
    pub rows: Option<u64>,
    /// The bytes that it takes in files.
    pub bytes: u64,
    /// The server that wrote it.
    pub server: Option<String>,
    /// Where its ids and columns lie.
    pub segments: Vec<SegmentSummary>,
}

/// Where the ids or one column of a partition lie.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SegmentSummary {
    /// The column, `ids`, or a slot's own ids.
    pub column: String,
    /// The layer, unless it is the checkpoint proper.
    pub origin: Option<String>,
    /// The file's name, if it is one file.
    pub file: Option<String>,
    /// The file's number among the shards.
    pub shard: Option<u32>,
    /// Where in the file.
    pub offset: Option<u64>,
    /// Its size.
    pub bytes: u64,
    /// `verified`, `unchecked`, `no-checksum` or `damaged`.
    pub integrity: String,
    /// What is wrong with it.
    pub damage: Option<Error>,
}

impl SegmentSummary {
    /// Describes `cells`.
    pub fn of(column: String, origin: Option<String>, cells: &Cells, ledger: &Ledger) -> Self {
        let segment = cells.permuted().map_or(cells, |permuted| &permuted.base).segment();
        let integrity = ledger.of(cells);
        Self {
            column,
            origin,
            file: segment.map(|segment| segment.data.file.name().into()),
            shard: segment.and_then(|segment| segment.data.shard),
            offset: segment.map(|segment| segment.offset),
            bytes: cells.stored_bytes(),
            integrity: integrity.name().into(),
            damage: integrity.require_undamaged().err(),
        }
    }
}

impl Table {
    /// The ranges of buckets that two partitions own.
    pub fn overlaps(&self) -> Vec<Stretch> {
        coverage(&self.partitions, None).1
    }

    /// Describes the table, with what `ledger` knows of its segments.
    pub fn summary(&self, ledger: &Ledger) -> Summary {
        Summary {
            name: self.name.clone(),
            alias: self.alias.clone(),
            family: self.family.clone(),
            id_kind: self.id_kind.clone(),
            key_dtype: self.key,
            rows: self.primary().live_rows().filter(|_| self.elsewhere.is_none()),
            filtered_rows: self
                .filtered
                .as_ref()
                .and_then(|filtered| filtered.primary().live_rows())
                .unwrap_or(0),
            bytes: self.stored_bytes(),
            columns: self.columns().map(|(_, column)| column.clone()).collect(),
            routing: self.routing_text(),
            rule: self.routing.rule,
            modulus: self.routing.modulus(),
            modulus_inferred: self.routing.modulus_is_inferred(),
            partitions: (0..self.partitions.len())
                .map(|number| self.partition_summary(number, ledger))
                .collect(),
            overlaps: self.overlaps(),
            missing: self.gaps.iter().map(|gap| gap.reason.clone()).collect(),
            types_guessed: self.types_guessed,
            notes: self.notes.clone(),
            settings: self.settings.clone(),
        }
    }

    fn partition_summary(&self, number: usize, ledger: &Ledger) -> PartitionSummary {
        let mut segments = Vec::new();
        for (index, store) in self.stores.iter().enumerate() {
            let ids = match store.columns.first() {
                Some(slot) if index > 0 => format!("{} ids", slot.name),
                _ => "ids".into(),
            };
            for run in &store.runs[store.runs_of(number)] {
                let columns = store
                    .columns
                    .iter()
                    .zip(&run.cells)
                    .filter_map(|(column, cells)| Some((&column.name, cells.as_ref()?)));
                let stored = std::iter::once((&ids, &run.keys))
                    .chain(columns)
                    .filter(|(_, cells)| !cells.is_implicit());
                segments.extend(stored.map(|(name, cells)| {
                    SegmentSummary::of(name.clone(), run.origin.clone(), cells, ledger)
                }));
            }
        }
        let primary = self.primary();
        let Partition { label, buckets, server } = self.partitions[number].clone();
        let live_before = |run: usize| {
            primary.live_before(primary.runs.get(run).map_or(primary.stored_rows(), |run| run.first))
        };
        let runs = primary.runs_of(number);
        PartitionSummary {
            label,
            begin: buckets.as_ref().map(|buckets| buckets.start),
            length: buckets.as_ref().map(|buckets| buckets.end - buckets.start),
            first_row: live_before(runs.start),
            rows: live_before(runs.start).zip(live_before(runs.end)).map(|(start, end)| end - start),
            bytes: segments.iter().fold(0, |sum, segment| sum.saturating_add(segment.bytes)),
            server,
            segments,
        }
    }
}

/// The buckets that no partition owns, and those that two own.
pub(crate) fn coverage(partitions: &[Partition], modulus: Option<u64>) -> (Vec<Stretch>, Vec<Stretch>) {
    let mut unowned = Vec::new();
    let mut overlaps = Vec::new();
    let mut end = 0;
    for range in partitions.iter().flat_map(|partition| &partition.buckets) {
        if range.start > end {
            unowned.push((end..range.start).into());
        } else if range.start < end.min(range.end) {
            overlaps.push((range.start..end.min(range.end)).into());
        }
        end = end.max(range.end);
    }
    if let Some(modulus) = modulus
        && (1..modulus).contains(&end)
    {
        unowned.push((end..modulus).into());
    }
    (unowned, overlaps)
}
