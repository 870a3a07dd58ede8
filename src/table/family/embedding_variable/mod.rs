//! DeepRec's EmbeddingVariable: groups of plain tensors that share a stem, one group for each part and slot.

mod group;
mod names;
mod ssd;

use std::collections::BTreeMap;
use std::sync::Arc;

use group::Group;
use names::Member;

use super::{Evidence, Found};
use crate::array::DType;
use crate::graph::Node;
use crate::problem::Problem;
use crate::table::{
    Column, Gap, Markers, Partition, Role, Routing, Rule, Run, Search, ShardHash, Store, Table, VALUES,
};
use crate::{error, text};

const FAMILY: &str = "DeepRec EmbeddingVariable";
const BUCKETS: u64 = 1000;

/// The groups of one column, each with its part.
type Parts<'a> = Vec<(usize, Group<'a>)>;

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
    for (name, (partitioned, members)) in tables {
        let count = members.values().flatten().map(|(part, _)| part + 1).max().unwrap_or(1);
        if !found.admits(count, members.values().map(Vec::len)) {
            continue;
        }
        let table = build(evidence, &name, partitioned.then_some(count), members, &mut records, found).await;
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
    records: &mut ssd::Records<'_>,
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
    let (mut gaps, mut partitions) = (Vec::new(), vec![Partition::default(); count]);
    for (part, group) in primary {
        partitions[*part].server = evidence.facts.servers.get(group.stem).cloned();
        let tiered =
            matches!(stated(primary).and_then(|node| node.int("storage_type")), Some(4 | 12 | 101 | 102));
        let missing = ssd::attach(
            evidence,
            records,
            group.stem,
            *part,
            tiered && group.is_full(),
            &mut layouts,
            &mut notes,
            found,
        )
        .await;
        gaps.extend(missing.map(|reason| Gap { store: 0, partition: Some(*part), reason }));
    }
    if named_parts.is_some() {
        partitions
            .iter_mut()
            .enumerate()
            .for_each(|(part, partition)| partition.label = Some(format!("part_{part}")));
    }
    // A delta lists only the parts that were trained.
    if primary.iter().any(|(_, group)| group.is_full()) {
        gaps.extend(missing_parts(name, count, primary, found));
    } else {
        notes.push(
            "This is a delta: it holds only the ids that changed since the last full checkpoint.".into(),
        );
    }
    if members.iter().any(|(member, _)| member.block > 0) {
        notes.push("A dynamic-dimension table: `values` is block 0, and an id's vector goes on in the block columns that it has.".into());
    }
    let parts = count as u64;
    let dealt = Rule::Dealt { modulus: BUCKETS, parts };
    let routing = match count {
        1 => Routing::stated(Some(dealt)),
        _ => Routing::pending(Search::Among(vec![
            dealt,
            Rule::Shards { hash: ShardHash::Floored, shards: parts, ranks: 1 },
        ])),
    };
    let key = layouts[0].1.first().map_or(DType::Int64, |run| run.keys.dtype);
    let stores =
        layouts.into_iter().map(|(columns, runs)| Store::new(columns, runs, Markers::None)).collect();
    let mut table = Table::new(name, FAMILY, key, partitions, routing, stores);
    table.filtered = group::filtered(primary).map(|store| {
        let filtered = Table::new(
            name,
            "filtered ids",
            key,
            table.partitions.clone(),
            table.routing.clone(),
            vec![store],
        );
        Arc::new(filtered)
    });
    notes.dedup();
    table.settings = stated(primary).map(|node| settings(node, &members)).unwrap_or_default();
    Table { gaps, notes, restore: crate::table::Restore::Dealt(BUCKETS), drops_negative_ids: true, ..table }
}

fn missing_parts(name: &str, count: usize, primary: &Parts<'_>, found: &mut Found) -> Vec<Gap> {
    let mut missing = vec![true; count];
    primary.iter().filter(|(_, group)| group.is_full()).for_each(|(part, _)| missing[*part] = false);
    let missing: Vec<usize> = (0..count).filter(|part| missing[*part]).collect();
    if !missing.is_empty() {
        let message =
            format!("{name} has parts up to {}, but lacks part {}", count - 1, text::examples(&missing));
        let advice = "A restore stops at the first gap and silently loses every later part. Use an earlier checkpoint.";
        found.problems.push(Problem::error("missing-part", message, advice).about(name));
    }
    let gap = |part| Gap {
        store: 0,
        partition: Some(part),
        reason: error!("the tensor {name}/part_{part}-keys is missing"),
    };
    missing.into_iter().map(gap).collect()
}

fn settings(node: &Node, members: &[(Member, Parts<'_>)]) -> Vec<(String, String)> {
    let int = |name| node.int(name).unwrap_or(0);
    let bloom =
        node.float("false_positive_probability").filter(|rate| *rate != -1.0 && int("max_element_size") != 0);
    let filter = match (int("filter_freq"), bloom) {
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
