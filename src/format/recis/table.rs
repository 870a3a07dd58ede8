//! Makes tables of blocks. A block's key is `<table>@<slot>^<begin>@<end>@<modulus>`, and its name can mislead.

use std::collections::{BTreeMap, BTreeSet};

use crate::array::DType;
use crate::format::names;
use crate::format::saves::Contents;
use crate::problem::{Problem, ProblemKind};
use crate::stored::Cells;
use crate::table::partitions::empty_ones;
use crate::table::{
    Column, Gap, Markers, Outcome, Outcomes, Partition, Role, Routing, Rule, Run, Spread, Store, Table,
    Tensor, VALUES,
};
use crate::{Error, Result, error, limits, text};

const IDS: &str = "id";
const EMBEDDING: &str = "embedding";
const USUAL_MODULUS: u64 = 65536;

/// The ids whose unsigned remainders are from `begin` up to `end`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Slice {
    begin: u64,
    end: u64,
    modulus: u64,
}

/// A table's blocks, or why they are lost, by slice and slot.
type Blocks<'a> = BTreeMap<Slice, BTreeMap<&'a str, Result<&'a Tensor>>>;

/// The table, the slot and the slice in `key`.
fn parse(key: &str) -> Option<(&str, &str, Slice)> {
    let (names, numbers) = key.rsplit_once('^')?;
    let (table, slot) = names.rsplit_once('@')?;
    let numbers: Option<Vec<u32>> = numbers.split('@').map(names::digits).collect();
    let [begin, end, modulus] = <[u32; 3]>::try_from(numbers?).ok()?.map(u64::from);
    (begin < end && end <= modulus).then_some((table, slot, Slice { begin, end, modulus }))
}

fn outcomes() -> Outcomes {
    Outcomes {
        missing_part: Outcome::error(
            "The ids of that slice are lost: no file has their rows. Use an earlier checkpoint.",
        ),
        missing_column: Outcome::error("That slice has no such state to restore. Use an earlier checkpoint."),
        misplaced_id: Outcome::error(
            "A restore on as many ranks drops these ids, and raises no error. RecIS's CPU kernel sends negative ids to the \
             wrong slice. Export them from here, or restore on one rank, which reads every slice.",
        ),
        ..Outcomes::default()
    }
}

/// Adds the tables that `keys` describe to `contents`.
pub(super) fn recognise(
    keys: &BTreeMap<String, String>,
    blocks: &BTreeMap<String, Tensor>,
    lost: &BTreeMap<&str, Error>,
    contents: &mut Contents,
) -> Result<()> {
    let mut tables: BTreeMap<&str, Blocks<'_>> = BTreeMap::new();
    for (block, key) in keys {
        match parse(key) {
            Some((table, slot, slice)) => {
                let tensor = blocks.get(block).ok_or_else(|| lost[&**block].clone());
                tables.entry(table).or_default().entry(slice).or_default().insert(slot, tensor);
            }
            None => {
                let reason = error!(
                    Damaged,
                    "expected a key such as table@slot^0@65536@65536 for {block}, found {key:?}"
                );
                contents.lose(ProblemKind::DamagedIndex, super::KEYS, reason)?;
            }
        }
    }
    let mut missing = 0;
    for (name, blocks) in &tables {
        let columns = columns(blocks);
        let partitions = partitions(blocks);
        let stored: usize = blocks.values().map(BTreeMap::len).sum();
        missing += (partitions.len() * (columns.len() + 1)).saturating_sub(stored) as u64;
        limits::check("missing partitions", missing, limits::MISSING_PARTITIONS)?;
        let table = build(name, blocks, columns, partitions, &mut contents.bundle.problems);
        contents.tables.push(table);
    }
    Ok(())
}

/// Each slot with its column, the embedding first.
fn columns<'a>(blocks: &Blocks<'a>) -> Vec<(&'a str, Column)> {
    let mut examples: BTreeMap<(bool, &str), Option<&Tensor>> = BTreeMap::new();
    for (slot, block) in blocks.values().flatten().filter(|(slot, _)| **slot != IDS) {
        let example = examples.entry((*slot != EMBEDDING, slot)).or_default();
        // An empty block need not have the width.
        if example.is_none_or(|tensor| tensor.rows() == 0)
            && let Ok(block) = block
        {
            *example = Some(block);
        }
    }
    let column = |((_, slot), example): ((bool, &'a str), Option<&Tensor>)| {
        let (dtype, shape) =
            example.map_or((DType::UNNAMED, &[][..]), |tensor| (tensor.dtype, tensor.row_shape()));
        let column = match slot {
            EMBEDDING => Column::new(VALUES, Role::Values, dtype, shape),
            "step_filter" if shape == [1] => Column::new(slot, Role::Version, dtype, &[]),
            _ => Column::new(slot, Role::Slot, dtype, shape),
        };
        (slot, column)
    };
    examples.into_iter().map(column).collect()
}

/// A partition for each slice, and for each that must be missing since nothing covers its buckets.
fn partitions(blocks: &Blocks<'_>) -> Vec<(Partition, Option<Slice>)> {
    let stored = Vec::from_iter(
        blocks
            .keys()
            .map(|slice| Partition { buckets: Some(slice.begin..slice.end), ..Partition::default() }),
    );
    let missing = empty_ones(&stored, modulus(blocks));
    let mut all: Vec<_> = stored
        .into_iter()
        .zip(blocks.keys().copied().map(Some))
        .chain(missing.into_iter().map(|partition| (partition, None)))
        .collect();
    all.sort_by_key(|(partition, _)| partition.buckets.as_ref().map(|buckets| buckets.start));
    all
}

/// The modulus, if all slices have the same.
fn modulus(blocks: &Blocks<'_>) -> Option<u64> {
    let first = blocks.keys().next()?.modulus;
    blocks.keys().all(|slice| slice.modulus == first).then_some(first)
}

fn build(
    name: &str,
    blocks: &Blocks<'_>,
    columns: Vec<(&str, Column)>,
    partitions: Vec<(Partition, Option<Slice>)>,
    problems: &mut Vec<Problem>,
) -> Table {
    let outcomes = outcomes();
    let mut runs = Vec::new();
    let mut gaps = Vec::new();
    for (number, (partition, slice)) in partitions.iter().enumerate() {
        let mut report = |outcome: &Outcome, kind, message: String| {
            problems.push(Problem { partition: Some(number), ..outcome.problem(kind, &message).about(name) });
            error!(Damaged, "{message}")
        };
        let slots = slice.map(|slice| &blocks[&slice]);
        let ids = match slots.and_then(|slots| slots.get(IDS)) {
            Some(Ok(ids)) if ids.dtype == DType::Int64 && ids.shape.len() == 1 => Ok(*ids),
            Some(Ok(ids)) => {
                let message = format!(
                    "expected int64 ids in {}, found {}{}",
                    ids.name,
                    ids.dtype,
                    text::shape(&ids.shape)
                );
                Err(report(&outcomes.column_mismatch, ProblemKind::ColumnMismatch, message))
            }
            Some(Err(reason)) => Err(reason.clone()),
            None => {
                let buckets = partition.buckets.clone().unwrap_or_default();
                Err(report(
                    &outcomes.missing_part,
                    ProblemKind::MissingPart,
                    format!("{name} lacks partition {number}, the slice of buckets {buckets:?}"),
                ))
            }
        };
        let ids = match ids {
            Ok(ids) => ids,
            Err(reason) => {
                gaps.push(Gap { store: 0, partition: Some(number), reason });
                continue;
            }
        };
        let cells = |(slot, column): &(&str, Column)| {
            let len = ids.rows().saturating_mul(column.width());
            let reason = match slots?.get(slot) {
                Some(Ok(block))
                    if (block.dtype, block.rows(), block.elements()) == (column.dtype, ids.rows(), len) =>
                {
                    return Some(block.cells());
                }
                Some(Ok(block)) => {
                    let expected = format!(
                        "{} of {}{}",
                        text::counted(ids.rows(), "row"),
                        column.dtype,
                        text::shape(&column.shape)
                    );
                    let message = format!(
                        "expected {expected} in {}, found {}{}",
                        block.name,
                        block.dtype,
                        text::shape(&block.shape)
                    );
                    report(&outcomes.column_mismatch, ProblemKind::ColumnMismatch, message)
                }
                Some(Err(reason)) => reason.clone(),
                None => report(
                    &outcomes.missing_column,
                    ProblemKind::MissingColumn,
                    format!("partition {number} of {name} lacks {slot}"),
                ),
            };
            Some(Cells::unreadable(column.dtype, len, reason))
        };
        runs.push(Run::new(number, ids.cells(), columns.iter().map(cells).collect()));
    }
    let modulus = modulus(blocks);
    let routing = Routing::stated(modulus.map(|modulus| Rule::Ranges { modulus, child: 0 }));
    let stores =
        vec![Store::new(columns.into_iter().map(|(_, column)| column).collect(), runs, Markers::None)];
    let partitions = partitions.into_iter().map(|(partition, _)| partition).collect();
    let mut table = Table::new(name, "RecIS hash table", DType::Int64, partitions, routing, stores);
    table.gaps = gaps;
    table.may_be_coalesced = true;
    table.restore.spread = if modulus.is_some() { Spread::Overlapping } else { Spread::Unknown };
    table.restore.outcomes = outcomes;
    table.restore.caveat = modulus.map(|modulus| format!("This assumes that the model's modulus is {modulus} too. With another, the table stays empty, and there is no error."));
    problems.extend(slice_problem(&table, blocks).map(|problem| problem.about(name)));
    table
}

/// What is wrong with the slices themselves.
fn slice_problem(table: &Table, blocks: &Blocks<'_>) -> Option<Problem> {
    let name = &table.name;
    match Vec::from_iter(BTreeSet::from_iter(blocks.keys().map(|slice| slice.modulus)))[..] {
        [_] if let Some(overlap) = table.overlaps().first() => {
            let message = format!("two slices of {name} own bucket {}", overlap.begin);
            Some(Problem::error(
                ProblemKind::OverlappingSlices,
                message,
                "They may come from two saves. Use another checkpoint.",
            ))
        }
        [USUAL_MODULUS] => None,
        [modulus] => {
            let message = format!("{name} has the modulus {modulus}, and not the usual {USUAL_MODULUS}");
            Some(Problem::warning(
                ProblemKind::OtherModulus,
                message,
                "In a model with another modulus the table stays empty after a restore, and there is no error.",
            ))
        }
        ref moduli => {
            let message = format!("the slices of {name} have the moduli {}", text::examples(moduli));
            Some(Problem::error(
                ProblemKind::OtherModulus,
                message,
                "A restore skips those that are not the model's, and raises no error. Use another checkpoint.",
            ))
        }
    }
}
