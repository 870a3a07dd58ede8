//! Which checkpoint tensor each variable is, and what fills each lookup table.

use std::ops::Range;

use foldhash::HashMap;
use prost::Message;
use prost::bytes::Bytes;

use super::calls::{Calls, Node, Source};
use super::{TableSource, TextFile, Variable};
use crate::format::tensorflow::graph::meta;
use crate::proto;
use crate::proto::attr::Value;
use crate::proto::saved_object::Kind;

const VARIABLES: [&str; 3] = ["VarHandleOp", "VariableV2", "Variable"];
const TABLES: [&str; 4] = ["HashTableV2", "MutableHashTableV2", "HashTable", "MutableHashTable"];

/// A variable or a lookup table. Nodes with one shared name are one.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Resource {
    Shared(Bytes),
    Unshared(Source),
}

/// A variable's place in the checkpoint.
pub(super) struct Stored {
    pub variable: Variable,
    /// Its rows in the tensor, and how many that has; or why they are unknown.
    pub rows: Result<(Range<u64>, u64), String>,
}

pub(super) struct State<'a> {
    calls: &'a Calls<'a>,
    /// The names and slice strings under which each variable is restored.
    restored: HashMap<Resource, Vec<(String, String)>>,
    /// The asset that a variable holds the path of.
    paths: HashMap<Resource, String>,
    /// The file of each node that stands for an asset's path.
    assets: HashMap<Source, String>,
    /// For each lookup table, the number of its source, or why it has none.
    tables: HashMap<Resource, Result<usize, &'static str>>,
    sources: Vec<TableSource>,
}

impl<'a> State<'a> {
    pub fn of(calls: &'a Calls<'a>) -> Self {
        let older =
            calls.meta.collections.get("saved_model_assets").into_iter().flat_map(|all| &all.any_list);
        let older =
            older.flat_map(|list| &list.value).filter_map(|any| proto::Asset::decode(any.value.clone()).ok());
        let named = |asset: proto::Asset| Some((calls.resolve(0, &asset.tensor?.name)?, asset.filename));
        let mut state = Self {
            calls,
            restored: HashMap::default(),
            paths: HashMap::default(),
            assets: calls.meta.assets.iter().cloned().chain(older).filter_map(named).collect(),
            tables: HashMap::default(),
            sources: Vec::new(),
        };
        for node in calls.nodes(|op| matches!(op, "Assign" | "AssignVariableOp")) {
            state.note_assignment(&node);
        }
        let writes = |op: &str| {
            ["InitializeTable", "LookupTableImport", "LookupTableInsert", "LookupTableRemove"]
                .iter()
                .any(|start| op.starts_with(start))
        };
        for node in calls.nodes(writes) {
            state.note_write(&node);
        }
        state
    }

    /// The resource that `source` is, or is read from, and its node.
    fn resource(&self, mut source: Source, ops: &[&str]) -> Option<(Resource, Option<Node>)> {
        if let Some((read, _)) = self.calls.producer(source).filter(|(node, _)| node.op() == "ReadVariableOp")
        {
            source = self.calls.input(&read, 0)?;
        }
        if let Source::Object(_) = source {
            return Some((Resource::Unshared(source), None));
        }
        let (node, _) = self.calls.producer(source).filter(|(node, _)| ops.contains(&node.op()))?;
        let resource = match node.attr("shared_name") {
            Some(Value::S(name)) if !name.is_empty() => Resource::Shared(name.clone()),
            _ => Resource::Unshared(source),
        };
        Some((resource, Some(node)))
    }

    fn note_assignment(&mut self, node: &Node) -> Option<()> {
        let (variable, _) = self.resource(self.calls.input(node, 0)?, &VARIABLES)?;
        let value = self.calls.input(node, 1)?;
        if let Some(file) = self.assets.get(&value) {
            self.paths.insert(variable, file.clone());
        } else {
            let name = self.restored_as(value)?;
            let names = self.restored.entry(variable).or_default();
            if !names.contains(&name) {
                names.push(name);
            }
        }
        Some(())
    }

    /// The name and the slice string of `source`, if the graph's own saver reads it from the checkpoint. Another
    /// restore may start the model from another checkpoint.
    fn restored_as(&self, source: Source) -> Option<(String, String)> {
        let (node, index) = self.calls.producer(source).filter(|(node, _)| node.op() == "RestoreV2")?;
        let saver = self.calls.meta.saver.as_ref().and_then(|saver| saver.restore_op_name.rsplit_once('/'));
        if node.frame == 0 && saver.is_some_and(|(scope, _)| !node.def.name.starts_with(&format!("{scope}/")))
        {
            return None;
        }
        Some((self.calls.text_at(&node, 1, index)?, self.calls.text_at(&node, 2, index)?))
    }

    fn note_write(&mut self, node: &Node) -> Option<()> {
        let (table, _) = self.resource(self.calls.input(node, 0)?, &TABLES)?;
        let source = match node.op() {
            op if op.starts_with("InitializeTableFromTextFile") => {
                self.file(node).ok_or("its file is not named")
            }
            op if op.starts_with("InitializeTable") || op.starts_with("LookupTableImport") => {
                self.keys_and_values(node).ok_or("its keys are fed when the model starts, and are in no file")
            }
            _ => Err("the model changes it as it runs"),
        };
        let number = match (source, self.tables.get(&table)) {
            (Err(reason), _) | (_, Some(&Err(reason))) => Err(reason),
            (Ok(source), Some(Ok(number))) if source == self.sources[*number] => Ok(*number),
            (Ok(_), Some(Ok(_))) => Err("it is filled in two ways"),
            (Ok(source), None) => {
                self.sources.push(source);
                Ok(self.sources.len() - 1)
            }
        };
        self.tables.insert(table, number);
        Some(())
    }

    fn keys_and_values(&self, node: &Node) -> Option<TableSource> {
        let (keys, values) = (self.calls.input(node, 1)?, self.calls.input(node, 2)?);
        if let Some(((keys, _), (values, _))) = self.restored_as(keys).zip(self.restored_as(values)) {
            return Some(TableSource::Tensors(keys, values));
        }
        Some(TableSource::Constants(self.calls.constant(keys)?.1, self.calls.constant(values)?.1))
    }

    fn file(&self, node: &Node) -> Option<TableSource> {
        let path = self.calls.input(node, 1)?;
        let bound = || {
            let (Resource::Unshared(Source::Object(object)), _) = self.resource(path, &[])? else {
                return None;
            };
            let Kind::Asset(asset) = self.calls.object(object)?.kind.as_ref()? else { return None };
            Some(&self.calls.meta.assets.get(asset.index as usize)?.filename)
        };
        let asset = self
            .assets
            .get(&path)
            .or_else(|| self.paths.get(&self.resource(path, &VARIABLES)?.0))
            .or_else(bound);
        Some(TableSource::File(TextFile {
            name: asset.cloned().or_else(|| self.calls.text_at(node, 1, 0))?,
            is_asset: asset.is_some(),
            columns: [node.int("key_index")?, node.int("value_index")?],
            delimiter: node.text("delimiter").first().copied().unwrap_or(b'\t'),
            offset: node.int("offset").unwrap_or(0),
            lines: node.int("vocab_size").and_then(|size| u64::try_from(size).ok()).filter(|size| *size > 0),
        }))
    }

    /// The number of what fills the lookup table `source`, or why that is unknown.
    pub fn table(&self, source: Source) -> Result<usize, &'static str> {
        let table = self.resource(source, &TABLES).and_then(|(table, _)| self.tables.get(&table).copied());
        table.unwrap_or(Err("nothing in the graph fills it"))
    }

    pub fn source(&self, table: usize) -> &TableSource {
        &self.sources[table]
    }

    /// How many rows the graph gives the variable `source`.
    pub fn rows(&self, source: Source) -> Option<u64> {
        let shape = match self.resource(source, &VARIABLES)? {
            (_, Some(ref node)) if let Value::Shape(shape) = node.attr("shape")? => meta::sizes(shape),
            (Resource::Unshared(Source::Object(object)), _)
                if let Kind::Variable(variable) = self.calls.object(object)?.kind.as_ref()? =>
            {
                meta::sizes(variable.shape.as_ref()?)
            }
            _ => None,
        };
        u64::try_from(*shape?.first()?).ok()
    }

    /// The place in the checkpoint of `source`, if it is a variable.
    pub fn variable(&self, source: Source) -> Option<Stored> {
        let whole = || {
            self.rows(source).map(|rows| (0..rows, rows)).ok_or("the graph does not state its shape".into())
        };
        match self.resource(source, &VARIABLES)?.0 {
            Resource::Unshared(Source::Object(object)) => {
                Some(Stored { variable: Variable::Object(object), rows: whole() })
            }
            resource => {
                let [(name, slice)] = &self.restored.get(&resource)?[..] else { return None };
                let rows = if slice.is_empty() {
                    whole()
                } else {
                    sliced_rows(slice).ok_or("it is sliced by column".into())
                };
                Some(Stored { variable: Variable::Key(name.clone()), rows })
            }
        }
    }

    /// If `gather` picks the names of the best matches of a search, the matrix that is searched.
    pub fn searched_matrix(&self, gather: &Node) -> Option<Variable> {
        let (top, 1) =
            self.calls.producer(self.calls.input(gather, 1)?).filter(|(node, _)| node.op() == "TopKV2")?
        else {
            return None;
        };
        let scores = self
            .calls
            .input_from(&top, 0, &["MatMul"])
            .filter(|node| node.flag("transpose_b") == Some(true))?;
        Some(self.variable(self.calls.input(&scores, 1)?)?.variable)
    }
}

/// Reads a slice string such as `11 4 0,4:-`, unless it cuts more than the first axis.
fn sliced_rows(slice: &str) -> Option<(Range<u64>, u64)> {
    let (shape, extents) = slice.rsplit_once(' ')?;
    let mut axes = shape.split(' ').zip(extents.split(':')).map(|(size, extent)| {
        let size: u64 = size.parse().ok()?;
        let Some((start, len)) = extent.split_once(',') else { return Some((0..size, size)) };
        let start: u64 = start.parse().ok()?;
        Some((start..start.checked_add(len.parse().ok()?).filter(|end| *end <= size)?, size))
    });
    let rows = axes.next()??;
    axes.all(|axis| axis.is_some_and(|(range, size)| range == (0..size))).then_some(rows)
}
