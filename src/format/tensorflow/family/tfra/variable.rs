//! TFRA variables, as the bundle's tensors name them.
//!
//! ```text
//! by name:   <scope>/<flat name>_mht_<i>of<N>-keys                          i from 1
//! by object: <path>/tables_of_<escaped name>/<i>/.ATTRIBUTES/table-keys     i from 0
//! ```
//! Where the rows are in side files, a marker ending in `-shard_upsert_restore` stands in place of `-keys`.

use std::collections::BTreeMap;

use super::naming;
use crate::format::found::{Found, TensorKind};
use crate::format::tensorflow::bundle::Bundle;
use crate::format::tensorflow::family::{Evidence, key_value_pair};
use crate::format::tensorflow::names;
use crate::storage::{File, split_path};
use crate::table::{Mishap, Tensor};
use crate::{Error, error, limits};

const MARKER: &str = "-shard_upsert_restore";

/// Variables by flattened name, which is all that side files know of them.
pub(super) type Variables<'a> = BTreeMap<String, Variable<'a>>;

#[derive(Clone)]
pub(super) struct Variable<'a> {
    /// Its name, with the slashes that could be recovered.
    pub name: String,
    pub flat: String,
    /// Its name's last segment, where the bundle shows it.
    pub last_segment: Option<String>,
    /// In an object-based bundle, the path of the object that owns it.
    pub object: Option<&'a str>,
    pub per_rank: u32,
    pub ranks: u32,
    /// By `rank * per_rank + shard`.
    pub shards: BTreeMap<usize, VariableShard<'a>>,
    /// How its side files mislead a restore.
    pub mishap: Option<Mishap>,
    /// Which save its side files are of, if several could be the checkpoint's.
    pub save: Option<String>,
}

#[derive(Clone)]
pub(super) enum VariableShard<'a> {
    Tensors(&'a Tensor, &'a Tensor),
    Files(Option<&'a File>, Option<&'a File>),
}

impl<'a> Variable<'a> {
    pub fn new(name: &str, per_rank: u32) -> Self {
        Self {
            name: name.into(),
            flat: name.replace('/', "_"),
            last_segment: None,
            object: None,
            per_rank,
            ranks: 1,
            shards: BTreeMap::new(),
            mishap: None,
            save: None,
        }
    }

    pub fn partitions(&self) -> usize {
        (self.per_rank * self.ranks) as usize
    }

    /// The keys and values of its first shard, if it is in the bundle.
    pub fn tensors(&self) -> Option<(&'a Tensor, &'a Tensor)> {
        self.shards.values().find_map(|shard| {
            if let VariableShard::Tensors(keys, values) = shard { Some((*keys, *values)) } else { None }
        })
    }

    /// The sizes of its pairs of side files.
    pub(crate) fn file_sizes(&self) -> impl Iterator<Item = (u64, u64)> {
        self.shards.values().filter_map(|shard| match shard {
            VariableShard::Files(Some(keys), Some(values)) if keys.size > 0 => Some((keys.size, values.size)),
            _ => None,
        })
    }

    pub fn label(&self, partition: usize) -> String {
        let (rank, shard) = (partition as u32 / self.per_rank, partition as u32 % self.per_rank + 1);
        let shard = format!("{shard}of{}", self.per_rank);
        if self.ranks > 1 { format!("{shard}_rank{rank}") } else { shard }
    }

    pub fn missing(&self, partition: usize) -> Error {
        match self.tensors() {
            Some(_) => {
                error!(Unreachable, "the tensors of shard {} are not in the index", self.label(partition))
            }
            None => error!(
                Unreachable,
                "the side files {}_mht_{}* are missing. Add the {} folder",
                self.flat,
                self.label(partition),
                names::TFRA_FOLDER
            ),
        }
    }
}

/// Claims the variables that have tensors or markers in the bundle.
pub(super) fn in_bundle<'a>(evidence: &Evidence<'a>, found: &mut Found) -> Variables<'a> {
    let bundle = evidence.bundle;
    let mut variables = Variables::new();
    for tensor in found.unclaimed(bundle) {
        let pair = key_value_pair(bundle, tensor).filter(|_| tensor.shape.len() == 1);
        let stem = pair.map(|(stem, _)| stem).or(tensor.name.strip_suffix(MARKER));
        let Some((variable, number)) = stem.and_then(|stem| by_object(stem).or_else(|| by_name(stem))) else {
            if tensor.name.ends_with("-prev_global_shard_num") {
                found.claim(bundle, tensor, TensorKind::Placeholder);
            }
            continue;
        };
        // Two variables can flatten to one name. Their shards must not be mixed.
        let mut key = variable.flat.clone();
        while variables
            .get(&key)
            .is_some_and(|other| other.name != variable.name || other.shards.contains_key(&number))
        {
            key.push('\'');
        }
        let per_rank = variable.per_rank;
        let variable = variables.entry(key).or_insert(variable);
        variable.per_rank = variable.per_rank.max(per_rank);
        found.claim(
            bundle,
            tensor,
            if pair.is_some() { TensorKind::InTable } else { TensorKind::Placeholder },
        );
        if let Some((_, values)) = pair {
            found.claim(bundle, values, TensorKind::InTable);
            variable.shards.insert(number, VariableShard::Tensors(tensor, values));
        }
    }
    variables
}

/// The flat name of each variable that `bundle` marks as being in side files, and its shards in each process.
pub(crate) fn side_file_variables(bundle: &Bundle) -> BTreeMap<String, u32> {
    let stems = bundle.tensors.iter().filter_map(|tensor| tensor.name.strip_suffix(MARKER));
    let mut variables = BTreeMap::new();
    for (variable, _) in stems.filter_map(|stem| by_object(stem).or_else(|| by_name(stem))) {
        let shards = variables.entry(variable.flat).or_insert(0);
        *shards = variable.per_rank.max(*shards);
    }
    variables
}

fn by_object(stem: &str) -> Option<(Variable<'_>, usize)> {
    let (path, number) = stem.strip_suffix("/.ATTRIBUTES/table")?.rsplit_once('/')?;
    let (object, last) = split_path(path);
    let name = crate::format::tensorflow::bundle::unescape(last.strip_prefix("tables_of_")?);
    let number: u32 = names::digits(number).filter(|number| u64::from(*number) < limits::SLICES)?;
    let last_segment = Some(split_path(&name).1.into());
    Some((
        Variable { object: Some(object), last_segment, ..Variable::new(&name, number + 1) },
        number as usize,
    ))
}

fn by_name(stem: &str) -> Option<(Variable<'_>, usize)> {
    let (scope, last) = stem.rsplit_once('/').unwrap_or(("", stem));
    let (flat, shard) = names::tfra_shard(last).filter(|(_, shard)| u64::from(shard.of) <= limits::SLICES)?;
    let (name, last_segment) = naming::unflatten(flat, scope);
    Some((Variable { last_segment, ..Variable::new(&name, shard.of) }, shard.number as usize))
}
