//! Rows that were on SSD at the save. A bundle `<prefix>-<stem>-ssd_record` points into `.emb` files of records:
//!
//! ```text
//! from release 2310:  row of each column | int64 frequency | int64 version
//! 2212 to 2306:       48-bit version | mask of initialised rows | 00 | int64 frequency | row of each column
//! ```
//! Rows are float32, usually padded to a multiple of 16 bytes. Nothing marks which layout a file has.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::group::{COUNTERS, StemTensors};
use super::{FAMILY, SSD_STORAGE, has_storage};
use crate::array::{DType, Keys};
use crate::format::tensorflow::bundle::Bundle;
use crate::format::tensorflow::family::{Evidence, Found};
use crate::format::tensorflow::graph::GraphNode;
use crate::format::tensorflow::names;
use crate::problem::{Problem, ProblemKind};
use crate::storage::File;
use crate::stored::{self, Cells, Layout, Segment};
use crate::table::{Column, Gap, Markers, Partition, Role, Routing, Run, Store, Table};
use crate::{Error, Result, bail, error};

const COUNTER_BYTES: u64 = 16;
const SAMPLED_RECORDS: u64 = 64;
const FLOAT_BYTES: u64 = 4;
const ROW_ALIGNMENT: u64 = 16;
/// In the older layout, the size of the version, which the mask follows.
const OLD_VERSION_BYTES: usize = 6;
/// What a real frequency or version can be. Floats that are read as an int64 are seldom in it.
const PLAUSIBLE_COUNTERS: std::ops::Range<i64> = -1..1 << 40;

/// The index of each record bundle that no table has taken yet, by flattened stem.
pub(super) type RecordIndexes<'a> = BTreeMap<String, &'a File>;

pub(super) fn records<'a>(evidence: &Evidence<'a>) -> RecordIndexes<'a> {
    let start = format!("{}-", evidence.candidate.prefix);
    let stem = |file: &File| {
        Some(file.path[start.len()..].strip_suffix(".index")?.strip_suffix(names::SSD_RECORD)?.to_owned())
    };
    // With the prefix `model`, the records of `model-10` start the same way.
    let others: Vec<&str> = evidence
        .folder
        .candidates
        .iter()
        .map(|other| &*other.prefix)
        .filter(|other| other.starts_with(&start))
        .collect();
    let is_of_candidate = |file: &&File| {
        !others.iter().any(|other| file.path.strip_prefix(other).is_some_and(|rest| rest.starts_with('-')))
    };
    evidence
        .folder
        .starting_with(&start)
        .iter()
        .filter(is_of_candidate)
        .filter_map(|file| Some((stem(file)?, file)))
        .collect()
}

/// An opened record bundle.
struct Tier {
    keys: Cells,
    pointers: stored::Records,
    /// A file that is present, and the size of its records.
    example: Option<(Segment, u64)>,
}

async fn open(evidence: &Evidence<'_>, index: &File, found: &mut Found) -> Result<Tier> {
    let bundle = Bundle::open(&*evidence.reader.source, evidence.folder, index).await?;
    found.problems.extend(bundle.problems.iter().cloned());
    let cells = |name: &str| {
        let tensor = bundle
            .tensor(name)
            .filter(|tensor| tensor.shape.len() == 1 && matches!(tensor.dtype, DType::Int32 | DType::Int64));
        tensor
            .map(|tensor| tensor.cells())
            .ok_or_else(|| error!(Damaged, "{} has no integer vector {name}", index.name()))
    };
    let (keys, file_numbers, offsets) = (cells("keys")?, cells("keys_file_id")?, cells("keys_offset")?);
    if keys.len != file_numbers.len || keys.len != offsets.len {
        bail!(
            Damaged,
            "{} has {} ids, {} file ids and {} offsets",
            index.name(),
            keys.len,
            file_numbers.len,
            offsets.len
        );
    }
    let numbers = Keys::from(&evidence.reader.read_all(&cells("files")?).await?).codes;
    let counts = Keys::from(&evidence.reader.read_all(&cells("record_count")?).await?).codes;
    let folder = index.path.replace(&format!("{}.index", names::SSD_RECORD), names::SSD_FOLDER);
    let mut files = Vec::new();
    let mut sizes = Vec::new();
    for (number, count) in numbers.into_iter().zip(counts) {
        let path = format!("{folder}/{number}.emb");
        let segment = match evidence.folder.file(&path) {
            Some(file) => Segment::side_file(file.clone(), None),
            None => {
                let reason = error!(Damaged, "{path} is missing. Add the folder beside the index");
                let advice = "A restore loses the rows in it. Copy the whole checkpoint folder.";
                found
                    .problems
                    .push(Problem::error(ProblemKind::MissingSideFile, &reason, advice).in_file(&path));
                Segment::side_file(File::new(path, 0), Some(reason))
            }
        };
        if count > 0 && segment.data.unusable.is_none() {
            sizes.push((segment.clone(), count as u64));
        }
        files.push((number, segment));
    }
    files.sort_by_key(|(number, _)| *number);
    let whole = sizes.iter().filter(|(file, count)| file.len.is_multiple_of(*count));
    let example = whole.map(|(file, count)| (file.clone(), file.len / count)).max_by_key(|(_, size)| *size);
    for (file, count) in
        sizes.iter().filter(|(file, count)| example.as_ref().is_none_or(|(_, size)| file.len / count < *size))
    {
        let message =
            format!("{} is cut short: {} bytes cannot be its {count} records", file.data.file.path, file.len);
        found.problems.push(
            Problem::error(ProblemKind::ShortSideFile, message, "A restore loses rows. Copy the file again.")
                .in_file(&file.data.file.path),
        );
    }
    let pointers = stored::Records {
        file_numbers,
        offsets,
        files: Arc::from(files),
        field_offset: 0,
        narrowed_to: None,
        width: 1,
    };
    Ok(Tier { keys, pointers, example })
}

/// Where a record's fields are.
struct Fields {
    rows: Vec<u64>,
    frequency: u64,
    version: (u64, Option<usize>),
}

/// Works out the layout of records that hold float32 rows of these `widths`.
async fn fields(evidence: &Evidence<'_>, tier: &Tier, widths: &[u64]) -> Result<Fields> {
    let Some((file, size)) = &tier.example else {
        bail!(Damaged, "none of the .emb files is present and whole. Add their folder")
    };
    let starts = |alignment: u64| {
        let ends = widths.iter().scan(0, |end: &mut u64, width| {
            *end = end.saturating_add((FLOAT_BYTES * width).next_multiple_of(alignment));
            Some(*end)
        });
        std::iter::once(0).chain(ends).collect::<Vec<u64>>()
    };
    let Some(rows) = [starts(ROW_ALIGNMENT), starts(FLOAT_BYTES)]
        .into_iter()
        .find(|starts| size.checked_sub(COUNTER_BYTES) == starts.last().copied())
    else {
        bail!(
            Damaged,
            "{} has records of {size} bytes, which rows of widths {widths:?} do not explain",
            file.data.file.path
        );
    };
    let sample = evidence.reader.source.head(&file.data.file, size.saturating_mul(SAMPLED_RECORDS)).await?;
    let records = || sample.chunks_exact(*size as usize);
    let small = |bytes: &[u8]| {
        bytes.as_chunks().0.iter().all(|word| PLAUSIBLE_COUNTERS.contains(&i64::from_le_bytes(*word)))
    };
    let new = records().all(|record| small(&record[record.len() - COUNTER_BYTES as usize..]));
    let old = records().all(|record| {
        let mask = record[OLD_VERSION_BYTES];
        mask & 1 == 1
            && u32::from(mask) >> widths.len().min(8) == 0
            && record[OLD_VERSION_BYTES + 1] == 0
            && small(&record[8..16])
    });
    match (new, old) {
        (true, false) => Ok(Fields { frequency: size - COUNTER_BYTES, version: (size - 8, None), rows }),
        // Rows that end in zeros look like small counters, but floats never look like the old header.
        (_, true) => Ok(Fields {
            frequency: 8,
            version: (0, Some(OLD_VERSION_BYTES)),
            rows: rows.iter().map(|start| start + COUNTER_BYTES).collect(),
        }),
        (false, false) => bail!(
            Damaged,
            "the records in {} fit neither known layout, so only their ids are shown",
            file.data.file.path
        ),
    }
}

fn run(part: usize, keys: &Cells, cells: Vec<Option<Cells>>) -> Run {
    Run {
        layer: -1,
        origin: Some("SSD".into()),
        is_bound_by_name: true,
        ..Run::new(part, keys.clone(), cells)
    }
}

/// Whether a part should have a record.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RecordNeed {
    No,
    /// Its graph names an SSD tier, but its writer may be one that put those rows in the bundle.
    Perhaps,
    Yes,
}

impl RecordNeed {
    /// For `group`, which `node` initialises. Before release 2212 the rows on SSD were appended to the bundle's.
    pub fn of(node: Option<&GraphNode>, group: &StemTensors<'_>, others_have_records: bool) -> Self {
        let Some(node) = node.filter(|node| has_storage(node, &SSD_STORAGE)) else {
            return Self::No;
        };
        match group.is_full() {
            true if others_have_records || node.op.contains("V2") => Self::Yes,
            // Writers with records fill both counters for a table of several tiers.
            true if group.has_counters() => Self::Perhaps,
            _ => Self::No,
        }
    }
}

/// Adds the SSD rows of the part whose stem is `stem` to each column's runs. Gives what is missing, if anything.
#[allow(clippy::too_many_arguments)]
pub(super) async fn attach(
    evidence: &Evidence<'_>,
    records: &mut RecordIndexes<'_>,
    stem: &str,
    part: usize,
    expected: RecordNeed,
    layouts: &mut [(Vec<Column>, Vec<Run>)],
    notes: &mut Vec<String>,
    found: &mut Found,
) -> Option<Error> {
    let flat = stem.replace('/', "_");
    let start = format!("{}-{flat}", evidence.candidate.prefix);
    let traces = [names::SSD_RECORD, names::SSD_FOLDER]
        .map(|end| evidence.folder.starting_with(&format!("{start}{end}")).len());
    let record = format!("{start}{}.index", names::SSD_RECORD);
    let tier = match records.remove(&flat) {
        Some(index) => open(evidence, index, found).await,
        None if expected == RecordNeed::Yes || traces != [0, 0] => {
            Err(error!(Damaged, "{stem} kept rows on SSD, but {record} is missing"))
        }
        None if expected == RecordNeed::Perhaps => {
            let reason = error!(Damaged, "{stem} has an SSD tier, and there is no {record}");
            let advice = "From release 2212, DeepRec keeps those rows apart, and a restore silently goes without \
                          them: copy the whole checkpoint folder. An older one put them all in the bundle.";
            found.problems.push(Problem::warning(ProblemKind::MissingSideFile, &reason, advice));
            return Some(reason);
        }
        None => return None,
    };
    let tier = match tier {
        Ok(tier) => tier,
        Err(reason) => return Some(report(reason, found)),
    };
    let widths: Vec<u64> = layouts.iter().map(|(columns, _)| columns[0].width()).collect();
    let fields =
        match layouts.iter().map(|(columns, _)| columns[0].dtype).find(|dtype| *dtype != DType::Float32) {
            Some(other) => Err(error!(
                Damaged,
                "{stem} has a column of {other}, and only SSD records of float32 can be read"
            )),
            None => fields(evidence, &tier, &widths).await,
        };
    // Every record has both counters, even when no row in memory does.
    let (columns, runs) = &mut layouts[0];
    for (name, role) in COUNTERS {
        if !columns.iter().any(|column| column.role == role) {
            columns.push(Column::new(name, role, DType::Int64, &[]));
            runs.iter_mut().for_each(|run| run.cells.push(None));
        }
    }
    for (index, (columns, runs)) in layouts.iter_mut().enumerate() {
        let cells = |column: &Column| {
            let layout = fields.as_ref().map_or_else(
                |reason| Layout::Unreadable(reason.clone()),
                |fields| {
                    let (field_offset, narrowed_to) = match column.role {
                        Role::Frequency => (fields.frequency, None),
                        Role::Version => fields.version,
                        _ => (fields.rows[index], None),
                    };
                    Layout::Records(Box::new(stored::Records {
                        field_offset,
                        narrowed_to,
                        width: column.width(),
                        ..tier.pointers.clone()
                    }))
                },
            );
            Some(Cells { dtype: column.dtype, len: tier.keys.len.saturating_mul(column.width()), layout })
        };
        runs.push(run(part, &tier.keys, columns.iter().map(cells).collect()));
    }
    notes.push("Includes the rows that were on SSD. Their files have no checksum, and their record layout is inferred.".into());
    None
}

fn report(reason: Error, found: &mut Found) -> Error {
    let advice = "The bundle alone holds only the rows that were in memory, and a restore silently goes without the others. Copy the whole checkpoint folder.";
    found.problems.push(Problem::error(ProblemKind::MissingSideFile, &reason, advice));
    reason
}

/// A table that lived on SSD alone. Nothing records its width, so only its ids can be shown.
pub(super) async fn ids_only(evidence: &Evidence<'_>, name: &str, index: &File, found: &mut Found) -> Table {
    let tier = open(evidence, index, found).await;
    let runs: Vec<Run> = tier.iter().map(|tier| run(0, &tier.keys, Vec::new())).collect();
    let key = runs.first().map_or(DType::Int64, |run| run.keys.dtype);
    let stores = vec![Store::new(Vec::new(), runs, Markers::None)];
    let mut table = Table::new(name, FAMILY, key, vec![Partition::default()], Routing::stated(None), stores);
    if let Err(reason) = tier {
        table.gaps.push(Gap { store: 0, partition: Some(0), reason: report(reason, found) });
    }
    table.elsewhere = Some("SSD files of an unknown width".into());
    table.restore.outcomes = super::outcomes();
    table.notes.push(
        "This table lived on SSD alone. The checkpoint does not record its width, so only its ids are shown."
            .into(),
    );
    table
}
