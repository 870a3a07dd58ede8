//! What a graph states about tables, by the names that they have in the checkpoint.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use super::{Attr, Graph, GraphNode};
use crate::array::{DType, Keys};
use crate::format::tensorflow::names;
use crate::limits;
use crate::storage::split_path;

/// One tensor, or group of tensors, that a save op writes.
#[derive(Clone, Debug)]
pub struct Saved<'a> {
    /// The op.
    pub op: &'a GraphNode,
    /// Its place among what the op writes.
    pub index: usize,
    /// The name.
    pub name: String,
    /// The slice string; empty for a whole tensor.
    pub slice: String,
}

/// The stems of the EmbeddingVariables that `op` lists apart from its tensors.
pub(crate) fn variables_saved_by(op: &GraphNode) -> impl Iterator<Item = String> {
    const EV_NAMES: usize = 3;
    let names = op.constant(EV_NAMES).filter(|_| op.op == "SaveV3");
    names.into_iter().flat_map(|names| names.iter()).map(|name| name.to_string())
}

/// The tensors that the graph's savers write.
pub fn saved(graph: &Graph) -> impl Iterator<Item = Saved<'_>> {
    graph.ops(|op| op.starts_with("Save")).flat_map(|op| {
        let slices = op.constant(2).filter(|_| op.op != "Save");
        let names = op.constant(1).into_iter().flat_map(|names| names.iter()).enumerate();
        names.map(move |(index, name)| {
            let slice =
                slices.filter(|slices| index < slices.len()).map(|slices| slices.get(index).to_string());
            Saved { op, index, name: name.to_string(), slice: slice.unwrap_or_default() }
        })
    })
}

/// A DeepRec hash table, as its save ops describe it.
#[derive(Clone, Debug, Default)]
pub struct HashTable {
    /// The number of buckets.
    pub modulus: u64,
    /// Every partition's buckets and server, empty partitions included.
    pub partitions: Vec<(Range<u64>, Option<String>)>,
    /// The tables that share one physical table with it, itself included; empty if it is not coalesced.
    pub siblings: Arc<[String]>,
    /// Its index among those, which training keeps in the top bits of its ids.
    pub child: Option<u64>,
}

/// Facts by name.
#[derive(Clone, Debug, Default)]
pub struct Facts<'a> {
    /// Hash tables, by table name.
    pub hash_tables: HashMap<String, HashTable>,
    /// The op that initialises each EmbeddingVariable, by stem.
    pub embedding_variables: HashMap<&'a str, &'a GraphNode>,
    /// How many parts each partitioned EmbeddingVariable has, by its name.
    pub parts: HashMap<String, u64>,
    /// The server of each EmbeddingVariable, by stem.
    pub servers: HashMap<&'a str, String>,
    /// Key type, value type and width of each TFRA variable, by flattened name.
    pub tfra_types: HashMap<&'a str, (DType, DType, u64)>,
    /// The flattened names of the TFRA variables that are kept in Redis.
    pub in_redis: HashSet<&'a str>,
    /// The empty and deleted marker keys of each `DenseHashTable`, by node name and shared name.
    pub markers: HashMap<&'a str, Keys>,
}

impl<'a> Facts<'a> {
    /// Collects the facts in `graph`.
    pub fn of(graph: &'a Graph) -> Self {
        let mut facts = Self::default();
        saved(graph).for_each(|saved| _ = facts.add_hash_partition(&saved));
        for node in &graph.nodes {
            match node.op.as_str() {
                "HashTableInitializeOp" => facts.add_children(node),
                "KvVarHandleOp" => facts.servers.extend(server(node).map(|server| (&*node.name, server))),
                op if op.starts_with("InitializeKvVariable") => {
                    if let Some(handle) = node.inputs.first() {
                        facts.embedding_variables.insert(&handle.node, node);
                    }
                }
                op if op.starts_with("TFRA>") && op.ends_with("TableOfTensors") => {
                    let Some((variable, _)) = names::tfra_shard(split_path(&node.name).1) else { continue };
                    if op.contains("Redis") {
                        facts.in_redis.insert(variable);
                    }
                    if let Some(types) = tfra_type(node) {
                        facts.tfra_types.insert(variable, types);
                    }
                }
                op if op.contains("MutableDenseHashTable") => {
                    if let Some(markers) = markers(node) {
                        let names = [Some(&*node.name), node.text("shared_name")];
                        facts.markers.extend(names.into_iter().flatten().map(|name| (name, markers.clone())));
                    }
                }
                _ => {}
            }
        }
        let initialised = facts.embedding_variables.keys().map(|stem| stem.to_string());
        for stem in initialised.chain(graph.nodes.iter().flat_map(variables_saved_by)) {
            if let Some((name, rest)) = stem.rsplit_once("/part_")
                && let Some(part) = rest.split('/').next().and_then(names::digits::<u64>)
                && part < limits::SLICES
            {
                let count = facts.parts.entry(name.into()).or_default();
                *count = (part + 1).max(*count);
            }
        }
        facts
    }

    /// Reads the name `T/ids;T;T/slots/S|U/ids;…` and the slice `<modulus> <begin>,<length>`.
    fn add_hash_partition(&mut self, saved: &Saved<'_>) -> Option<()> {
        let (modulus, range) = saved.slice.split_once(' ')?;
        let (begin, length) = range.split_once(',')?;
        let modulus: u64 = names::digits(modulus).filter(|m| *m > 0)?;
        let begin: u64 = names::digits(begin)?;
        let buckets = begin..begin.checked_add(names::digits(length)?)?;
        let table_of = |columns: &str| Some(columns.split_once(';')?.0.strip_suffix("/ids")?.to_owned());
        let tables: Arc<[String]> = saved.name.split('|').map(table_of).collect::<Option<_>>()?;
        for name in tables.iter() {
            let table = self.hash_tables.entry(name.clone()).or_default();
            table.modulus = modulus;
            table.partitions.push((buckets.clone(), server(saved.op)));
            if tables.len() > 1 && table.siblings.is_empty() {
                table.siblings = tables.clone();
            }
        }
        Some(())
    }

    fn add_children(&mut self, node: &GraphNode) {
        let Some(Attr::Texts(children)) = node.attrs.get("children") else { return };
        for (index, child) in (0..).zip(children) {
            if let Some(table) = self.hash_tables.get_mut(child) {
                table.child = Some(index);
            }
        }
    }
}

/// `/job:ps/task:0` from `/job:ps/task:0/device:CPU:0`.
fn server(node: &GraphNode) -> Option<String> {
    node.device.split("/device:").next().filter(|server| !server.is_empty()).map(String::from)
}

fn tfra_type(node: &GraphNode) -> Option<(DType, DType, u64)> {
    let width = node
        .shape("value_shape")?
        .iter()
        .try_fold(1u64, |width, size| width.checked_mul((*size).try_into().ok()?))?;
    Some((node.dtype("key_dtype")?, node.dtype("value_dtype")?, width))
}

fn markers(node: &GraphNode) -> Option<Keys> {
    let mut markers = Keys::default();
    for input in 0..node.inputs.len() {
        let key = node.constant(input).filter(|key| key.len() == 1 && key.dtype.is_key())?;
        markers.push_from(&Keys::from(key), 0);
    }
    (!markers.is_empty()).then_some(markers)
}
