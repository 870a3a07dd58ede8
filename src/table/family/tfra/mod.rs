//! TensorFlow Recommenders Addons: each table, slot and counter is a variable with shards and ids of its own.

mod naming;
mod side_files;
mod variable;

use std::collections::BTreeMap;

use variable::{Shard, Variable};

use super::{Evidence, Found, Kind};
use crate::array::DType;
use crate::problem::Problem;
use crate::table::{
    Column, Gap, Markers, Partition, Restore, Role, Routing, Rule, Run, Search, ShardHash, Store, Table,
    VALUES,
};
use crate::{error, text};
pub(crate) use variable::side_file_variables;

pub(super) fn recognise(evidence: &Evidence<'_>, found: &mut Found) {
    let mut variables = variable::in_bundle(evidence, found);
    side_files::add(evidence, &mut variables, found);
    if variables.is_empty() {
        return;
    }
    let mut tables: BTreeMap<&str, Vec<(&Variable<'_>, String, Role)>> = BTreeMap::new();
    for (key, variable) in &variables {
        match naming::owner(variable, &variables) {
            Some((owner, name, role)) => tables.entry(owner).or_default().push((variable, name, role)),
            None => tables.entry(key).or_default().insert(0, (variable, VALUES.into(), Role::Values)),
        }
    }
    for mut members in tables.into_values() {
        members.sort_by_key(|(_, _, role)| *role as u8);
        if !found.admits(members[0].0.partitions(), members.iter().map(|(own, ..)| own.shards.len())) {
            continue;
        }
        let table = build(evidence, &members, found);
        found.tables.push(table);
    }
    // A Keras layer and its optimizer keep empty tensors where a dense embedding would have its weights.
    for tensor in found.unclaimed(evidence.bundle) {
        if tensor.shape.first() == Some(&0)
            && (tensor.name.contains("shadow") || tensor.name.contains("/_variables/"))
        {
            found.claim(evidence.bundle, tensor, Kind::Placeholder);
        }
    }
}

fn build(evidence: &Evidence<'_>, members: &[(&Variable<'_>, String, Role)], found: &mut Found) -> Table {
    let primary = members[0].0;
    let (name, mut notes, mut gaps) = (&primary.name, Vec::new(), Vec::new());
    let types = side_files::types(
        evidence,
        primary,
        members.iter().find(|(.., role)| !matches!(role, Role::Values | Role::Slot)).map(|member| member.0),
    );
    let mut stores = Vec::new();
    for (variable, label, role) in members {
        let (dtype, shape) = match (variable.tensors(), role) {
            (Some((_, values)), _) => (values.dtype, values.row_shape().to_vec()),
            (None, Role::Values | Role::Slot) => (types.value, vec![types.width]),
            (None, _) => (DType::Int32, vec![1]),
        };
        let column = Column::new(label, *role, dtype, &shape);
        let (mut runs, mut lost) = (Vec::new(), Vec::new());
        for number in 0..primary.partitions() {
            let cells = match variable.shards.get(&number) {
                Some(Shard::Tensors(keys, values))
                    if keys.dtype == types.key && values.dtype == dtype && values.row_shape() == shape =>
                {
                    Ok((keys.cells(), found.aligned(name, keys, values)))
                }
                Some(Shard::Tensors(_, values)) => {
                    Err(error!("{} differs from the other shards in type or width", values.name))
                }
                Some(Shard::Files(keys, values)) => {
                    side_files::cells(variable, keys.as_deref(), values.as_deref(), types.key, &column)
                }
                None => Err(variable.missing(number)),
            };
            match cells {
                Ok((keys, values)) => runs.push(Run::new(number, keys, vec![Some(values)])),
                Err(reason) => lost.push(Gap { store: stores.len(), partition: Some(number), reason }),
            }
        }
        if let Some(first) = lost.first() {
            let message = format!(
                "{} lacks {} of {}: {}",
                variable.name,
                lost.len(),
                text::counted(primary.partitions() as u64, "shard"),
                first.reason
            );
            let advice = "TFRA restores what it finds and raises no error, so these rows would be lost. Copy the whole checkpoint folder.";
            let kind = if variable.tensors().is_some() { "missing-part" } else { "missing-side-file" };
            found.problems.push(Problem::error(kind, message, advice).about(name));
        }
        gaps.extend(lost);
        stores.push(Store::new(vec![column], runs, Markers::None));
    }
    notes.extend(types.note.clone());
    let (shards, ranks) = (u64::from(primary.per_rank), u64::from(primary.ranks));
    let hashes: &[ShardHash] = match types.key {
        DType::String => &[ShardHash::Fingerprint],
        DType::Int32 => &[ShardHash::Floored],
        _ => &[ShardHash::Masked, ShardHash::Floored],
    };
    let routing = match shards * ranks {
        1 => Routing::stated(None),
        _ => Routing::pending(Search::Among(
            hashes.iter().map(|hash| Rule::Shards { hash: *hash, shards, ranks }).collect(),
        )),
    };
    let partitions = (0..primary.partitions())
        .map(|number| Partition { label: Some(primary.label(number)), ..Partition::default() });
    let table = Table::new(name, "TFRA dynamic embedding", types.key, partitions.collect(), routing, stores);
    let restore = match (primary.tensors(), primary.object) {
        (None, _) => Restore::Rehashed(hashes[0]),
        (Some(_), Some(_)) => Restore::ShardToShard(hashes[0]),
        (Some(_), None) => Restore::SameShards(hashes[0]),
    };
    Table { restore, notes, gaps, types_guessed: types.guessed, ..table }
}
