//! The tensors of one stem, in a full checkpoint or a delta, and the runs that they make.

use super::{BUCKETS, Parts};
use crate::array::DType;
use crate::format::found::{Found, TensorKind};
use crate::format::tensorflow::family::Evidence;
use crate::stored::{Cells, Layout};
use crate::table::{Column, Markers, Role, Run, Store, Tensor};
use crate::{Result, error};

/// The endings of the keys, values, frequencies, versions and bucket offsets.
const FULL: [&str; 5] = ["-keys", "-values", "-freqs", "-versions", "-partition_offset"];
const DELTA: [&str; 5] = [
    "-sparse_incr_keys",
    "-sparse_incr_values",
    "-sparse_incr_freqs",
    "-sparse_incr_versions",
    "-incr_partition_offset",
];
const FILTERED: [&str; 4] =
    ["-keys_filtered", "-freqs_filtered", "-versions_filtered", "-partition_filter_offset"];
pub(super) const COUNTERS: [(&str, Role); 2] = [("frequency", Role::Frequency), ("version", Role::Version)];

/// Ids with their frequencies and versions.
struct Ids<'a> {
    keys: &'a Tensor,
    counters: [Option<&'a Tensor>; 2],
    offsets: Option<&'a Tensor>,
}

/// The tensors of one stem.
pub(super) struct StemTensors<'a> {
    pub stem: &'a str,
    delta: bool,
    ids: Ids<'a>,
    values: &'a Tensor,
    /// For int8 values, what each dimension is multiplied by.
    scale: Option<Result<Vec<f32>>>,
    filtered: Option<Ids<'a>>,
}

impl StemTensors<'_> {
    pub(crate) fn is_full(&self) -> bool {
        !self.delta
    }

    /// Whether it has a frequency and a version for each id.
    pub(crate) fn has_counters(&self) -> bool {
        (0..COUNTERS.len()).all(|index| self.ids.counter(index).is_some())
    }

    fn dtype(&self) -> DType {
        if self.scale.is_some() { DType::Float32 } else { self.values.dtype }
    }
}

impl Ids<'_> {
    /// A counter's cells, if it has one for each id.
    fn counter(&self, index: usize) -> Option<Cells> {
        self.counters[index]
            .filter(|counter| counter.shape == self.keys.shape && counter.dtype == DType::Int64)
            .map(Tensor::cells)
    }

    /// Drops the counters that are all zeros, which is what a delta writes for those that are not recorded.
    fn without_placeholders(mut self) -> Self {
        for counter in &mut self.counters {
            counter.take_if(|counter| counter.cells().repeats(&0i64.to_le_bytes()));
        }
        self
    }

    fn run(&self, part: usize, cells: Vec<Option<Cells>>) -> Run {
        let offsets =
            self.offsets.filter(|offsets| offsets.shape == [BUCKETS + 1] && offsets.dtype == DType::Int32);
        Run {
            bucket_starts: offsets.map(|offsets| offsets.cells().into()),
            ..Run::new(part, self.keys.cells(), cells)
        }
    }
}

/// Claims every group.
pub(super) async fn find<'a>(evidence: &Evidence<'a>, found: &mut Found) -> Vec<StemTensors<'a>> {
    let bundle = evidence.bundle;
    let is_ids =
        |tensor: &&Tensor| tensor.shape.len() == 1 && matches!(tensor.dtype, DType::Int32 | DType::Int64);
    let mut groups = Vec::new();
    for keys in found.unclaimed(bundle).into_iter().filter(is_ids) {
        let named = |endings: [&'static str; 5]| Some((keys.name.strip_suffix(endings[0])?, endings));
        let Some((stem, endings)) = named(DELTA).or_else(|| named(FULL)) else { continue };
        let tensor = |ending: &str| bundle.tensor(&format!("{stem}{ending}"));
        let delta = endings == DELTA;
        let [_, values, freqs, versions, offsets] = endings.map(tensor);
        // Stock lookup tables also save `-keys` and `-values`, but nothing else.
        let ours = delta || versions.or(offsets).is_some();
        let Some(values) = values.filter(|values| ours && values.shape.len() == 2) else { continue };
        let filtered = if delta { [None; 4] } else { FILTERED.map(tensor) };
        let scale = stem
            .strip_suffix("/int8_data")
            .filter(|_| values.dtype == DType::Int8)
            .map(|stem| format!("{stem}/int8_scale"));
        let scale_tensor = scale.as_ref().and_then(|name| bundle.tensor(name));
        for tensor in [Some(keys), Some(values), freqs, versions, offsets, scale_tensor]
            .into_iter()
            .chain(filtered)
            .flatten()
        {
            found.claim(bundle, tensor, TensorKind::InTable);
        }
        let scale = match scale {
            Some(name) => Some(read_scale(evidence, &name, values).await),
            None => None,
        };
        let [filtered_keys, filtered_freqs, filtered_versions, filtered_offsets] = filtered;
        let filtered = filtered_keys.filter(is_ids).map(|keys| Ids {
            keys,
            counters: [filtered_freqs, filtered_versions],
            offsets: filtered_offsets,
        });
        let ids = Ids { keys, counters: [freqs, versions], offsets };
        let ids = if delta { ids.without_placeholders() } else { ids };
        groups.push(StemTensors { stem, delta, ids, values, scale, filtered });
    }
    groups
}

async fn read_scale(evidence: &Evidence<'_>, name: &str, values: &Tensor) -> Result<Vec<f32>> {
    let fits = |scale: &&Tensor| scale.dtype == DType::Float32 && scale.elements() == values.shape[1];
    let missing = || {
        error!(
            Damaged,
            "{} is quantised, but there is no float32 tensor {name} of {} scales",
            values.name,
            values.shape[1]
        )
    };
    let scale = evidence
        .reader
        .read_all(&evidence.bundle.tensor(name).filter(fits).ok_or_else(missing)?.cells())
        .await?;
    Ok(scale.bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect())
}

/// The columns and runs of the embedding or of one slot. Slots repeat the embedding's counters, so only the
/// `primary` shows them.
pub(super) fn rows(
    table: &str,
    label: &str,
    role: Role,
    parts: &Parts<'_>,
    primary: bool,
    notes: &mut Vec<String>,
    found: &mut Found,
) -> (Vec<Column>, Vec<Run>) {
    let model = &parts[0].1;
    let column = Column::new(label, role, model.dtype(), model.values.row_shape());
    let (counters, counter_columns) = if primary {
        recorded_counters(parts.iter().map(|(_, group)| &group.ids))
    } else {
        (Vec::new(), Vec::new())
    };
    let mut runs = Vec::new();
    for (part, group) in parts {
        let StemTensors { ids, values, .. } = group;
        let stored = found.aligned(table, ids.keys, values, &super::outcomes());
        let unreadable =
            |reason| Cells::unreadable(column.dtype, ids.keys.rows().saturating_mul(column.width()), reason);
        let cells = match &group.scale {
            _ if group.dtype() != column.dtype || values.row_shape() != column.shape => unreadable(error!(
                Damaged,
                "{} differs from {} in type or width", values.name, model.values.name
            )),
            Some(Ok(scale)) => Cells {
                dtype: DType::Float32,
                len: stored.len,
                layout: Layout::Scaled(Box::new(stored), scale.clone()),
            },
            Some(Err(reason)) => unreadable(reason.clone()),
            None => stored,
        };
        for counter in ids.counters.iter().flatten() {
            if primary && ![0, ids.keys.rows()].contains(&counter.rows()) {
                notes.push(format!(
                    "{} has {} entries for {} ids, as older writers leave it, so it cannot be matched with them and is not shown.",
                    counter.name,
                    counter.rows(),
                    ids.keys.rows()
                ));
            }
        }
        if group.scale.is_some() {
            notes.push("Stored as int8. The values shown are multiplied by their scale.".into());
        }
        let run = ids.run(
            *part,
            std::iter::once(Some(cells)).chain(counters.iter().map(|index| ids.counter(*index))).collect(),
        );
        runs.push(if group.delta { Run { layer: 1, origin: Some("delta".into()), ..run } } else { run });
    }
    (std::iter::once(column).chain(counter_columns).collect(), runs)
}

/// The counters that any of `lists` records, by index and as columns.
fn recorded_counters<'a>(lists: impl Iterator<Item = &'a Ids<'a>> + Clone) -> (Vec<usize>, Vec<Column>) {
    let recorded =
        |index: &usize| lists.clone().any(|ids| ids.counter(*index).is_some_and(|cells| cells.len > 0));
    let column = |index: usize| (index, Column::new(COUNTERS[index].0, COUNTERS[index].1, DType::Int64, &[]));
    (0..COUNTERS.len()).filter(recorded).map(column).unzip()
}

/// The ids that the admission filter holds back, if there are any.
pub(super) fn filtered(parts: &Parts<'_>) -> Option<Store> {
    let lists = || parts.iter().filter_map(|(part, group)| Some((*part, group.filtered.as_ref()?)));
    let (counters, columns) = recorded_counters(lists().map(|(_, ids)| ids));
    let runs =
        lists().map(|(part, ids)| ids.run(part, counters.iter().map(|index| ids.counter(*index)).collect()));
    let mut runs: Vec<Run> = runs.collect();
    if runs.iter().all(|run| run.rows() == 0) {
        return None;
    }
    // An id that a delta lists has been admitted since.
    let deltas = parts.iter().filter(|(_, group)| group.delta);
    runs.extend(
        deltas.map(|(part, group)| Run { layer: 1, ..group.ids.run(*part, vec![None; columns.len()]) }),
    );
    let markers = if runs.iter().any(|run| run.layer > 0) { Markers::Cancelled } else { Markers::None };
    Some(Store::new(columns, runs, markers))
}
