//! TensorFlow Recommenders Addons: each table, slot and counter is a variable with shards and ids of its own.

mod naming;
mod redis;
mod saves;
mod side_files;
mod variable;

use std::collections::BTreeMap;

pub(crate) use variable::side_file_variables;
use variable::{Variable, VariableShard, Variables};

use super::{Evidence, Found, TensorKind};
use crate::array::DType;
use crate::problem::ProblemKind;
use crate::table::{
    Column, Gap, Markers, MoreParts, Outcome, Outcomes, Partition, Restore, Role, Routing, Rule, Run, Search,
    ShardHash, Spread, Store, Table, VALUES,
};
use crate::{Error, error, text};

/// How TFRA restores `variable`, whose ids `hash` routes. It reads a bundle as TensorFlow does.
fn restore(variable: &Variable<'_>, hash: ShardHash) -> Restore {
    let spread = match (variable.tensors(), variable.object) {
        (None, _) => Spread::Rehashed(hash),
        (Some(_), Some(_)) => Spread::ShardToShard(hash),
        (Some(_), None) => Spread::SameShards(hash),
    };
    let mut outcomes = Outcomes::default();
    if !matches!(spread, Spread::SameShards(_)) {
        outcomes.missing_part = Outcome::error(
            "TFRA restores what it finds and raises no error, so these rows would be lost. Copy the whole checkpoint \
             folder, or use an earlier one.",
        );
    }
    Restore { spread, outcomes, mishap: variable.mishap.clone(), ..Restore::default() }
}

/// A table's variables, each with the name and role of its column. The embedding comes first.
type Members<'v, 'a> = Vec<(&'v Variable<'a>, String, Role)>;

fn tables_among<'v, 'a>(variables: &'v Variables<'a>) -> Vec<Members<'v, 'a>> {
    let mut tables: BTreeMap<&str, Members<'_, '_>> = BTreeMap::new();
    for (key, variable) in variables {
        match naming::owner(variable, variables) {
            Some((owner, name, role)) => tables.entry(owner).or_default().push((variable, name, role)),
            None => tables.entry(key).or_default().insert(0, (variable, VALUES.into(), Role::Values)),
        }
    }
    tables.values_mut().for_each(|members| members.sort_by_key(|(_, _, role)| *role as u8));
    tables.into_values().collect()
}

pub(super) async fn recognise(evidence: &Evidence<'_>, found: &mut Found) {
    /// More saves in one folder than this are not told apart.
    const MOST_SAVES: usize = 8;
    let in_bundle = variable::in_bundle(evidence, found);
    let (saves, overwritten) = side_files::find(evidence, &in_bundle, found);
    for choice in 0..MOST_SAVES {
        let mut variables = in_bundle.clone();
        let choices = saves.assign(&mut variables, choice);
        if variables.is_empty() {
            return;
        } else if choice == 0 {
            found.problems.extend(saves.problem(&variables));
        }
        for members in tables_among(&variables) {
            let primary = members[0].0;
            let is_new = choice == 0 || primary.save.is_some();
            if is_new
                && found.admits(primary.partitions(), members.iter().map(|(member, ..)| member.shards.len()))
            {
                let table = build(evidence, &members, overwritten.as_ref(), found);
                found.tables.push(match redis::place_of(evidence, primary, &table).await {
                    Some(place) => table.kept_in(place.into()),
                    None => table,
                });
            }
        }
        if choice + 1 == choices {
            break;
        }
    }
    // A Keras layer and its optimizer keep empty tensors where a dense embedding would have its weights.
    for tensor in found.unclaimed(evidence.bundle) {
        if tensor.shape.first() == Some(&0)
            && (tensor.name.contains("shadow") || tensor.name.contains("/_variables/"))
        {
            found.claim(evidence.bundle, tensor, TensorKind::Placeholder);
        }
    }
}

/// `overwritten` is why the side files are not this checkpoint's, if so.
fn build(
    evidence: &Evidence<'_>,
    members: &Members<'_, '_>,
    overwritten: Option<&Error>,
    found: &mut Found,
) -> Table {
    let primary = members[0].0;
    let name = &match &primary.save {
        Some(save) => format!("{} ({save})", primary.name),
        None => primary.name.clone(),
    };
    let mut gaps = Vec::new();
    let types = side_files::types(
        evidence,
        primary,
        members.iter().find(|(.., role)| !matches!(role, Role::Values | Role::Slot)).map(|member| member.0),
    );
    let hashes: &[ShardHash] = match types.key {
        DType::String => &[ShardHash::Fingerprint],
        DType::Int32 => &[ShardHash::Floored],
        _ => &[ShardHash::Masked, ShardHash::Floored],
    };
    let restore = restore(primary, hashes[0]);
    let mut stores = Vec::new();
    for (variable, label, role) in members {
        let (dtype, shape) = match (variable.tensors(), role) {
            (Some((_, values)), _) => (values.dtype, values.row_shape().to_vec()),
            (None, Role::Values | Role::Slot) => (types.value, vec![types.width]),
            (None, _) => (DType::Int32, vec![1]),
        };
        let column = Column::new(label, *role, dtype, &shape);
        let mut runs = Vec::new();
        let mut lost = Vec::new();
        for number in 0..primary.partitions() {
            let cells = match variable.shards.get(&number) {
                Some(VariableShard::Tensors(keys, values))
                    if keys.dtype == types.key && values.dtype == dtype && values.row_shape() == shape =>
                {
                    Ok((keys.cells(), found.aligned(name, keys, values, &restore.outcomes)))
                }
                Some(VariableShard::Tensors(_, values)) => {
                    Err(error!(Damaged, "{} differs from the other shards in type or width", values.name))
                }
                Some(VariableShard::Files(..)) if let Some(reason) = overwritten => Err(reason.clone()),
                Some(VariableShard::Files(keys, values)) => {
                    side_files::cells(keys.as_deref(), values.as_deref(), types.key, &column)
                }
                None => Err(variable.missing(number)),
            };
            match cells {
                Ok((keys, values)) => runs.push(Run::new(number, keys, vec![Some(values)])),
                Err(reason) => lost.push(Gap { store: stores.len(), partition: Some(number), reason }),
            }
        }
        if let Some(first) = lost.first().filter(|gap| Some(&gap.reason) != overwritten) {
            let message = format!(
                "{} lacks {} of {}: {}",
                variable.name,
                lost.len(),
                text::counted(primary.partitions() as u64, "shard"),
                first.reason
            );
            let kind = if variable.tensors().is_some() {
                ProblemKind::MissingPart
            } else {
                ProblemKind::MissingSideFile
            };
            found.problems.push(restore.outcomes.missing_part.problem(kind, message).about(name));
        }
        gaps.extend(lost);
        stores.push(Store::new(vec![column], runs, Markers::None));
    }
    let (shards, ranks) = (u64::from(primary.per_rank), u64::from(primary.ranks));
    let mut routing = match shards * ranks {
        1 => Routing::stated(None),
        _ => Routing::pending(Search::Among(
            hashes.iter().map(|hash| Rule::Shards { hash: *hash, shards, ranks }).collect(),
        )),
    };
    // Only an object's tensors do not have the number of shards in their names.
    if shards > 1 && matches!(restore.spread, Spread::ShardToShard(_)) {
        routing.more_parts = MoreParts::Maybe;
    }
    let partitions = (0..primary.partitions())
        .map(|number| Partition { label: Some(primary.label(number)), ..Partition::default() });
    let table = Table::new(name, "TFRA dynamic embedding", types.key, partitions.collect(), routing, stores);
    Table { restore, notes: Vec::from_iter(types.note), gaps, types_guessed: types.guessed, ..table }
}
