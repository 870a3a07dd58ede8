//! DeepRec's HashTable: flagged tensors `T/ids`, `T` and `T/slots/S`, each with one slice for each partition.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;

use super::optimizers::without_scopes;
use super::{Evidence, Found, TensorKind};
use crate::array::DType;
use crate::format::tensorflow::graph::facts;
use crate::ids::{CHILD_BITS, FeatureHash};
use crate::problem::{Problem, ProblemKind};
use crate::stored::Cells;
use crate::table::{
    Column, Markers, Outcome, Outcomes, Partition, Restore, Role, Routing, Rule, Run, Search, Spread, Store,
    StoredSlice, Table, Tensor, VALUES, partitions, summary,
};
use crate::{error, text};

/// How many coalesced children the top bits of an id tell apart.
const MOST_CHILDREN: u64 = 1 << (64 - CHILD_BITS);

/// What DeepRec's restore of a hash table does with each fault.
pub(crate) fn outcomes() -> Outcomes {
    Outcomes {
        damaged_bytes: Outcome::error(
            "DeepRec does not check a hash table's checksums, and would load the damage silently.",
        ),
        missing_table: Outcome::warning(
            "A restore with this graph has no rows to load into the table. Use the graph that wrote the checkpoint, or \
             leave this table out of the saver.",
        ),
        missing_column: Outcome::error(
            "DeepRec only logs this, and leaves the column as uninitialised memory in every row. Use an earlier \
             checkpoint, or the graph that wrote this one.",
        ),
        column_mismatch: Outcome::error(
            "A restore fails, or for a coalesced child only logs this and skips it. Use an earlier checkpoint.",
        ),
        misplaced_id: Outcome::error(
            "Training never finds such a row, and a restore drops it unless the new ranges happen to overlap. Check \
             how ids were routed, or export the rows and load them again.",
        ),
        ..Outcomes::default()
    }
}

struct HashedColumns<'a> {
    ids: &'a Tensor,
    columns: Vec<&'a Tensor>,
}

pub(super) fn recognise(evidence: &Evidence<'_>, found: &mut Found) {
    let bundle = evidence.bundle;
    let mut flagged: Vec<&Tensor> =
        bundle.tensors.iter().filter(|tensor| tensor.hashed && !tensor.shape.is_empty()).collect();
    // Longest first: `a/ids` is the values of a table when there is an `a/ids/ids`.
    flagged.sort_by_key(|tensor| std::cmp::Reverse(tensor.name.len()));
    let mut tables: HashMap<&str, HashedColumns<'_>> = HashMap::default();
    flagged.retain(|ids| {
        let is_slot = |name: &str| name.contains("/slots") && bundle.tensor(name).is_none();
        let Some(name) = ids.name.strip_suffix("/ids") else { return true };
        let is_ids = ids.dtype == DType::Int64
            && ids.shape.len() == 1
            && !tables.contains_key(&*ids.name)
            && !is_slot(name);
        if is_ids {
            tables.insert(name, HashedColumns { ids, columns: Vec::new() });
        }
        !is_ids
    });
    for tensor in flagged {
        let kind = match owner(&tables, tensor).and_then(|name| tables.get_mut(name)) {
            Some(parts) => {
                parts.columns.push(tensor);
                TensorKind::InTable
            }
            None if is_bloom_filter(tensor) => TensorKind::BloomFilter,
            None => TensorKind::UnattachedColumn,
        };
        found.claim(bundle, tensor, kind);
    }
    let mut tables: Vec<_> = tables.into_iter().collect();
    tables.sort_unstable_by_key(|(name, _)| *name);
    for (name, parts) in tables {
        found.claim(bundle, parts.ids, TensorKind::InTable);
        if !found.admits(parts.ids.slices.len(), parts.columns.iter().map(|column| column.slices.len())) {
            continue;
        }
        let stored = parts.ids.slices.len();
        let table = build(name, parts, evidence.facts.hash_tables.get(name), &mut found.problems);
        if found.admits(table.partitions.len(), [stored].into_iter()) {
            found.tables.push(table);
        } else {
            return;
        }
    }
}

fn layout(slice: &StoredSlice) -> (Option<Range<u64>>, u64) {
    (slice.buckets.clone(), slice.tile.shape[0])
}

fn same_slices(a: &Tensor, b: &Tensor) -> bool {
    a.slices.iter().map(layout).eq(b.slices.iter().map(layout))
}

/// The table whose name is the column's longest prefix and whose slices match. Failing that, the table that
/// the column's name plainly belongs to, so that the mismatch is reported.
fn owner<'a>(tables: &HashMap<&str, HashedColumns<'_>>, column: &'a Tensor) -> Option<&'a str> {
    let name = &*column.name;
    if tables.contains_key(name) {
        return Some(name);
    }
    let prefixes =
        || name.rmatch_indices('/').map(|(at, _)| &name[..at]).filter(|prefix| tables.contains_key(prefix));
    let matching = prefixes().find(|prefix| same_slices(tables[prefix].ids, column));
    let scoped = || {
        let mut variables = without_scopes(name.rsplit_once("/slots/")?.0).map(|(_, variable)| variable);
        variables.find(|variable| tables.get(variable).is_some_and(|table| same_slices(table.ids, column)))
    };
    matching.or_else(|| prefixes().find(|prefix| name[prefix.len()..].starts_with("/slots/"))).or_else(scoped)
}

fn is_bloom_filter(tensor: &Tensor) -> bool {
    let equal_groups = |slice: &StoredSlice| {
        slice
            .buckets
            .as_ref()
            .is_some_and(|buckets| slice.tile.cells.len.is_multiple_of(buckets.end - buckets.start))
    };
    tensor.dtype == DType::Int8 && tensor.shape.len() == 1 && tensor.slices.iter().all(equal_groups)
}

fn build(
    name: &str,
    HashedColumns { ids, mut columns }: HashedColumns<'_>,
    stated: Option<&facts::HashTable>,
    problems: &mut Vec<Problem>,
) -> Table {
    columns.sort_by(|a, b| {
        (*a.name != *name).cmp(&(*b.name != *name)).then_with(|| natord::compare(&a.name, &b.name))
    });
    let outcomes = outcomes();
    let mut report = |problem: Problem| problems.push(problem.about(name));
    if columns.first().is_none_or(|first| *first.name != *name) {
        report(
            outcomes
                .missing_column
                .problem(ProblemKind::MissingColumn, format!("{name} has ids but no tensor of values")),
        );
    }
    for column in columns.iter().filter(|column| !same_slices(ids, column)) {
        let message = format!(
            "the slices of {} differ from those of {} in number, hash range or rows",
            column.name, ids.name
        );
        report(outcomes.column_mismatch.problem(ProblemKind::ColumnMismatch, message));
    }
    // A graph from another run of training states other ranges, and is not believed.
    let stated = stated.filter(|stated| {
        let listed: std::collections::HashSet<_> =
            stated.partitions.iter().map(|(buckets, _)| buckets).collect();
        ids.slices.iter().all(|slice| slice.buckets.as_ref().is_some_and(|buckets| listed.contains(buckets)))
    });
    let (partitions, inferred) = partitions(ids, stated);
    let mut number = 0;
    let mut runs = Vec::new();
    for (place, slice) in ids.slices.iter().enumerate() {
        number +=
            partitions[number..].iter().position(|partition| partition.buckets == slice.buckets).unwrap_or(0);
        let cells = columns.iter().map(|column| Some(cells_beside(column, place, slice)));
        runs.push(Run::new(number, slice.tile.cells.clone(), cells.collect()));
        number += 1;
    }
    for overlap in summary::coverage(&partitions, None).1 {
        let message = format!(
            "two partitions of {name} own buckets {}..{}",
            overlap.begin,
            overlap.begin + overlap.length
        );
        let advice = "A restore reads both, and either copy of an id may win. The parts may come from different saves.";
        report(Problem::error(ProblemKind::OverlappingSlices, message, advice));
    }
    let routing = match stated {
        Some(facts::HashTable { modulus, child: Some(child), .. }) => {
            Routing::stated(Some(Rule::Ranges { modulus: *modulus, child: *child % MOST_CHILDREN }))
        }
        _ => Routing::pending(Search::Modulus(stated.map(|stated| stated.modulus))),
    };
    let store =
        Store::new(columns.iter().map(|column| describe(name, column)).collect(), runs, Markers::None);
    let mut table = Table::new(name, "DeepRec hash table", DType::Int64, partitions, routing, vec![store]);
    table.restore = Restore { spread: Spread::Overlapping, outcomes, ..Restore::default() };
    let is_child = stated.is_some_and(|stated| stated.child.is_some() || !stated.siblings.is_empty());
    table.feature_hash = Some(if is_child { FeatureHash::Child } else { FeatureHash::Signed });
    if !inferred.is_empty() {
        table.notes.push(partitions::note_on_empty(&inferred));
    }
    if let Some(stated) = stated {
        table.settings.push(("modulus".into(), stated.modulus.to_string()));
        if !stated.siblings.is_empty() {
            table.settings.push(("coalesced children".into(), text::join(&*stated.siblings)));
        }
    }
    table
}

/// The stored partitions, and the empty ones that the graph lists or the ranges imply. With them, the numbers of
/// those that are only implied.
fn partitions(ids: &Tensor, stated: Option<&facts::HashTable>) -> (Vec<Partition>, Vec<usize>) {
    let bounds = |buckets: &Range<u64>| (buckets.start, buckets.end);
    let listed = stated.iter().flat_map(|stated| &stated.partitions);
    let mut unstored: BTreeMap<_, _> =
        listed.map(|(buckets, server)| (bounds(buckets), server.clone())).collect();
    let stored = ids.slices.iter().map(|slice| {
        let server = slice.buckets.as_ref().and_then(|buckets| unstored.remove(&bounds(buckets))).flatten();
        Partition { label: None, buckets: slice.buckets.clone(), server }
    });
    let mut partitions: Vec<Partition> = stored.collect();
    partitions.extend(unstored.into_iter().map(|((begin, end), server)| Partition {
        label: None,
        buckets: Some(begin..end),
        server,
    }));
    let begin = |partition: &Partition| partition.buckets.as_ref().map(|buckets| buckets.start);
    partitions.sort_by_key(begin);
    let implied = partitions::empty_ones(&partitions, None);
    partitions.extend(implied.iter().cloned());
    partitions.sort_by_key(begin);
    let numbers =
        implied.iter().map(|empty| partitions.partition_point(|other| begin(other) < begin(empty))).collect();
    (partitions, numbers)
}

/// The part of `column` that goes with `ids`, which is slice number `place` of the ids.
fn cells_beside(column: &Tensor, place: usize, ids: &StoredSlice) -> Cells {
    let matches =
        |slice: &&StoredSlice| layout(slice) == layout(ids) && slice.tile.shape[1..] == *column.row_shape();
    let begin = |slice: &StoredSlice| slice.buckets.as_ref().map(|buckets| buckets.start);
    let later = || &column.slices[column.slices.partition_point(|slice| begin(slice) < begin(ids))..];
    let elsewhere = || later().iter().take_while(|slice| begin(slice) == begin(ids)).find(matches);
    match column.slices.get(place).filter(matches).or_else(elsewhere) {
        Some(slice) => slice.tile.cells.clone(),
        None => {
            let rows = ids.tile.shape[0];
            let buckets = ids.buckets.clone().unwrap_or_default();
            let reason = error!(
                Damaged,
                "{} has no slice of {rows} rows for buckets {buckets:?}, as the ids have", column.name
            );
            Cells::unreadable(column.dtype, rows.saturating_mul(column.row_shape().iter().product()), reason)
        }
    }
}

fn describe(table: &str, column: &Tensor) -> Column {
    if *column.name == *table {
        return Column::new(VALUES, Role::Values, column.dtype, column.row_shape());
    }
    let slot = column.name.split_once(&format!("{table}/slots/")).map(|(_, slot)| slot);
    let name = slot.or(column.name.get(table.len() + 1..)).unwrap_or(&column.name);
    Column::new(name, Role::Slot, column.dtype, column.row_shape())
}
