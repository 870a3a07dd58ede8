//! DeepRec's EmbeddingVariable: groups of plain tensors that share a stem, one group for each part and slot.

mod group;
mod names;
mod ssd;

use std::collections::BTreeMap;
use std::sync::Arc;

use group::StemTensors;
use names::Member;

use super::{Evidence, Found};
use crate::array::DType;
use crate::format::tensorflow::graph::GraphNode;
use crate::ids::FeatureHash;
use crate::problem::{Problem, ProblemKind};
use crate::table::{
    Column, Counting, Gap, Markers, Mishap, MoreParts, Outcome, Outcomes, Partition, Restore, Role, Routing,
    Rule, Run, Search, ShardHash, Spread, Store, Table, VALUES,
};
use crate::{error, text};

const FAMILY: &str = "DeepRec EmbeddingVariable";
const BUCKETS: u64 = 1000;
/// The values of `storage_type` that have a tier on SSD, and in LevelDB. [`settings`] names each.
const SSD_STORAGE: [i64; 4] = [4, 12, 101, 102];
const LEVELDB_STORAGE: [i64; 2] = [5, 14];

/// The groups of one column, each with its part.
type Parts<'a> = Vec<(usize, StemTensors<'a>)>;

/// What DeepRec's restore of an EmbeddingVariable does with each fault. It logs errors and goes on.
pub(crate) fn outcomes() -> Outcomes {
    // From release 2310 a row and its slots share one allocation, and each stem fills only its own section.
    let uninitialised = Outcome::error(
        "A restore raises no error, and from DeepRec 2310 leaves the rest of such an id's row as uninitialised memory, \
         which later shows as 1e38 or NaN. A save during training does this. Restore a step that passes this check.",
    );
    Outcomes {
        damaged_bytes: Outcome::error(
            "DeepRec does not check an EmbeddingVariable's checksums, and would load the damage silently.",
        ),
        missing_file: Some(Outcome::error(
            "DeepRec only logs an error for an EmbeddingVariable that it cannot read, and goes on without these rows. \
             Put the real file beside the index; the other shards can still be read here.",
        )),
        missing_table: Outcome::error(
            "DeepRec only logs an error, and the table starts empty. Use an earlier checkpoint, or the graph that wrote \
             this one.",
        ),
        missing_column: Outcome::error(
            "DeepRec only logs an error, and from release 2310 leaves this slot as uninitialised memory in every row. \
             Use an earlier checkpoint, or the graph that wrote this one.",
        ),
        missing_part: Outcome::error(
            "A restore stops at the first part that is missing, and silently goes without it and every later one. Use \
             an earlier checkpoint.",
        ),
        column_mismatch: Outcome::error(
            "DeepRec reads ids and rows by position and does not compare their numbers, so it may load rows under the \
             wrong ids. Use an earlier checkpoint.",
        ),
        misplaced_id: Outcome::warning(
            "The run that saved it never found such a row. A restore deals every bucket to its own part, so the row \
             comes back, and may replace a newer copy. Check how ids were routed.",
        ),
        slot_lacks_ids: uninitialised.clone(),
        slot_extra_ids: uninitialised,
        ..Outcomes::default()
    }
}

pub(super) async fn recognise(evidence: &Evidence<'_>, found: &mut Found) {
    let groups = group::find(evidence, found).await;
    let stems = groups.iter().map(|group| group.stem).collect();
    let mut tables: BTreeMap<String, (bool, BTreeMap<Member, Parts<'_>>)> = BTreeMap::new();
    for group in groups {
        let place = names::place(group.stem, &stems);
        let (partitioned, members) = tables.entry(place.table).or_default();
        *partitioned |= place.part.is_some();
        members.entry(place.member).or_default().push((place.part.unwrap_or(0), group));
    }
    let mut records = ssd::records(evidence);
    let has_records = !records.is_empty();
    for (name, (partitioned, members)) in tables {
        let count = members.values().flatten().map(|(part, _)| part + 1).max().unwrap_or(1);
        if !found.admits(count, members.values().map(Vec::len)) {
            continue;
        }
        let table =
            build(evidence, &name, partitioned.then_some(count), members, &mut records, has_records, found)
                .await;
        found.tables.push(table);
    }
    for (name, record) in records {
        let table = ssd::ids_only(evidence, &name, record, found).await;
        found.tables.push(table);
    }
}

async fn build(
    evidence: &Evidence<'_>,
    name: &str,
    named_parts: Option<usize>,
    members: BTreeMap<Member, Parts<'_>>,
    records: &mut ssd::RecordIndexes<'_>,
    has_records: bool,
    found: &mut Found,
) -> Table {
    let mut members: Vec<(Member, Parts<'_>)> = members.into_iter().collect();
    let stated = |parts: &Parts<'_>| evidence.facts.embedding_variables.get(parts[0].1.stem).copied();
    // SSD records hold the slots in the order of their creation.
    members.sort_by_key(|(member, parts)| {
        (member.slot.is_some(), stated(parts).and_then(|node| node.int("slot_index")))
    });
    let count = named_parts.unwrap_or(1);
    let mut layouts: Vec<(Vec<Column>, Vec<Run>)> = Vec::new();
    let mut notes = Vec::new();
    for (index, (member, parts)) in members.iter().enumerate() {
        let role = if member.slot.is_some() { Role::Slot } else { Role::Values };
        let label = if index == 0 && role == Role::Values { VALUES.into() } else { member.label() };
        layouts.push(group::rows(name, &label, role, parts, index == 0, &mut notes, found));
    }
    let primary = &members[0].1;
    let mut gaps = Vec::new();
    let mut partitions = vec![Partition::default(); count];
    for (part, group) in primary {
        partitions[*part].server = evidence.facts.servers.get(group.stem).cloned();
        let expected = ssd::RecordNeed::of(stated(primary), group, has_records);
        let missing =
            ssd::attach(evidence, records, group.stem, *part, expected, &mut layouts, &mut notes, found)
                .await;
        if let Some(reason) = missing {
            gaps.push(Gap { store: 0, partition: Some(*part), reason });
        }
    }
    if named_parts.is_some() {
        for (part, partition) in partitions.iter_mut().enumerate() {
            partition.label = Some(format!("part_{part}"));
        }
    }
    // A delta lists only the parts that were trained.
    let is_full = primary.iter().any(|(_, group)| group.is_full());
    let missing = if is_full { missing_parts(name, count, primary, found) } else { Vec::new() };
    gaps.extend(missing.iter().cloned());
    if !is_full {
        notes.push(
            "This is a delta: it holds only the ids that changed since the last full checkpoint.".into(),
        );
    }
    if members.iter().any(|(member, _)| member.block > 0) {
        notes.push("A dynamic-dimension table: `values` is block 0, and an id's vector goes on in the block columns that it has.".into());
    }
    let more_parts = match evidence.facts.parts.get(name) {
        _ if !is_full || named_parts.is_none() => MoreParts::No,
        Some(stated) if *stated > count as u64 => MoreParts::InGraph(*stated),
        Some(_) => MoreParts::No,
        None => MoreParts::Maybe,
    };
    let routing = routing(count as u64, more_parts);
    let key = layouts[0].1.first().map_or(DType::Int64, |run| run.keys.dtype);
    let stores =
        layouts.into_iter().map(|(columns, runs)| Store::new(columns, runs, Markers::None)).collect();
    let mut table = Table::new(name, FAMILY, key, partitions, routing, stores);
    table.feature_hash = (key == DType::Int64).then_some(FeatureHash::Positive);
    table.restore = Restore {
        spread: Spread::Dealt(BUCKETS),
        outcomes: outcomes(),
        reads_whole: named_parts.is_none() && stated(primary).is_some_and(appends_lower_tiers),
        mishap: misread_name(evidence, name, primary, found),
        ..Restore::default()
    };
    table.filtered = group::filtered(primary).map(|store| {
        let filtered = Table::new(
            name,
            "filtered ids",
            key,
            table.partitions.clone(),
            table.routing.clone(),
            vec![store],
        );
        Arc::new(Table { gaps: missing, feature_hash: table.feature_hash, ..filtered })
    });
    if table.column_for(&[Role::Frequency]).is_some() {
        table.counts = counts(stated(primary));
        notes.extend(table.counts.caveat().map(|caveat| format!("Its {caveat}.")));
    }
    notes.dedup();
    table.settings = stated(primary).map(|node| settings(node, &members)).unwrap_or_default();
    Table { gaps, notes, drops_negative_ids: true, ..table }
}

fn routing(parts: u64, more_parts: MoreParts) -> Routing {
    let dealt = Rule::Dealt { modulus: BUCKETS, parts };
    let floored = Rule::Shards { hash: ShardHash::Floored, shards: parts, ranks: 1 };
    match (parts, more_parts) {
        (1, MoreParts::No) => Routing::stated(Some(dealt)),
        (1, _) => Routing { more_parts, ..Routing::pending(Search::Among(vec![dealt])) },
        _ => Routing { more_parts, ..Routing::pending(Search::Among(vec![dealt, floored])) },
    }
}

/// Whether `node` is of a writer from 2022 that has rows on SSD or in LevelDB. It appends those after the buckets,
/// and restores a table that has no parts without going by the offsets.
fn appends_lower_tiers(node: &GraphNode) -> bool {
    !node.op.contains("V2") && (has_storage(node, &SSD_STORAGE) || has_storage(node, &LEVELDB_STORAGE))
}

fn has_storage(node: &GraphNode, types: &[i64]) -> bool {
    node.int("storage_type").is_some_and(|code| types.contains(&code))
}

/// How far frequencies are true counts, going by the op that initialises the variable.
fn counts(node: Option<&GraphNode>) -> Counting {
    let Some((node, threshold)) = node.and_then(|node| Some((node, node.int("filter_freq")?))) else {
        return Counting::Untested;
    };
    match node.flag("record_freq") {
        _ if threshold <= 0 => Counting::Exact,
        _ if bloom_rate(node).is_some() => Counting::StartLate,
        Some(true) => Counting::Exact,
        Some(false) => Counting::StopAt(threshold),
        None => Counting::Untested,
    }
}

/// The false-positive rate of the variable's Bloom filter, if its filter is one.
fn bloom_rate(node: &GraphNode) -> Option<f32> {
    node.float("false_positive_probability")
        .filter(|rate| *rate != -1.0 && node.int("max_element_size").unwrap_or(0) != 0)
}

/// Reports a name that holds `part_` before its part's number, so that a restore looks for tensors that are not there.
fn misread_name(
    evidence: &Evidence<'_>,
    name: &str,
    primary: &Parts<'_>,
    found: &mut Found,
) -> Option<Mishap> {
    let (part, group) = primary.iter().find(|(_, group)| group.is_full() && name.contains("part_"))?;
    let sought = names::first_part_sought(group.stem, *part)?;
    if evidence.bundle.tensor(&format!("{sought}-keys")).is_some() {
        return None;
    }
    let cause = format!(
        "DeepRec takes the \"part_\" in {name} for a part's number, looks for {sought}, and restores nothing"
    );
    let advice = "It only logs an error, and the table starts empty. Export the rows, and load them into a variable \
                  whose name has no \"part_\".";
    found.problems.push(Problem::error(ProblemKind::MisreadName, &cause, advice).about(name));
    Some(Mishap::Partial { servers: None, loaded: Vec::new(), cause: cause + "." })
}

fn missing_parts(name: &str, count: usize, primary: &Parts<'_>, found: &mut Found) -> Vec<Gap> {
    let mut missing = vec![true; count];
    primary.iter().filter(|(_, group)| group.is_full()).for_each(|(part, _)| missing[*part] = false);
    let missing: Vec<usize> = (0..count).filter(|part| missing[*part]).collect();
    if !missing.is_empty() {
        let message =
            format!("{name} has parts up to {}, but lacks part {}", count - 1, text::examples(&missing));
        found.problems.push(outcomes().missing_part.problem(ProblemKind::MissingPart, message).about(name));
    }
    let gap = |part| Gap {
        store: 0,
        partition: Some(part),
        reason: error!(Damaged, "the tensor {name}/part_{part}-keys is missing"),
    };
    missing.into_iter().map(gap).collect()
}

fn settings(node: &GraphNode, members: &[(Member, Parts<'_>)]) -> Vec<(String, String)> {
    let int = |name| node.int(name).unwrap_or(0);
    let filter = match (int("filter_freq"), bloom_rate(node)) {
        (0, _) => "none".into(),
        (threshold, None) => format!("counter, filter_freq {threshold}"),
        (threshold, Some(rate)) => {
            format!(
                "Bloom, filter_freq {threshold}, sized for {} ids at a false-positive rate of {rate}",
                int("max_element_size")
            )
        }
    };
    let lifetime = match int("steps_to_live") {
        ..=0 => "unlimited".into(),
        steps => format!("steps_to_live {steps}"),
    };
    let storage = node.int("storage_type").map(|code| match code {
        1 => "DRAM".into(),
        2 | 3 => "PMEM".into(),
        4 => "SSD".into(),
        5 => "LevelDB".into(),
        11 => "DRAM + PMEM".into(),
        12 => "DRAM + SSD".into(),
        13 => "HBM + DRAM".into(),
        14 => "DRAM + LevelDB".into(),
        101 => "DRAM + PMEM + SSD".into(),
        102 => "HBM + DRAM + SSD".into(),
        other => format!("type {other}"),
    });
    let slots = text::join(members.iter().filter_map(|(member, _)| member.slot.as_ref()));
    let settings = [
        ("filter", Some(filter)),
        ("lifetime", Some(lifetime)),
        (
            "evicts below norm",
            node.float("l2_weight_threshold").filter(|norm| *norm != -1.0).map(|norm| norm.to_string()),
        ),
        ("storage", storage),
        ("storage path", node.text("storage_path").map(String::from)),
        ("slots", Some(slots).filter(|slots| !slots.is_empty())),
    ];
    settings.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
}
