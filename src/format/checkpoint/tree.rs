//! A checkpoint as a tree: its object graph, or without one the scopes in its names.
//!
//! Each node has one parent, where its bytes count. Every other edge to it is a reference, so shared nodes count
//! once and cycles end. A slot's parent is its variable, and its optimizer refers to it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::sizes::{self, Sizes};
use super::{Checkpoint, Item};
use crate::array::DType;
use crate::format::TensorKind;
use crate::format::tensorflow::bundle::{short_name, unescape};
use crate::format::tensorflow::model::tracked::{self, OBJECT_GRAPH};
use crate::text;

/// Names are cut into this many scopes at most.
const DEEPEST_SCOPE: usize = 32;

/// An object, a scope, a tensor or a table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Node {
    /// What its parent calls it.
    pub name: String,
    /// What it is.
    pub kind: String,
    /// Whether it has a `__call__`.
    pub callable: bool,
    /// Its parent; `None` for the root.
    pub parent: Option<usize>,
    /// The edges from it.
    pub children: Vec<Edge>,
    /// The table or tensor that holds its data.
    pub item: Option<String>,
    /// Its type and shape, or what else describes it.
    pub detail: String,
    /// Its bytes, with those of all below it.
    pub bytes: Sizes,
}

impl Node {
    /// Its kind, and whether it is callable.
    pub fn label(&self) -> String {
        format!("{}{}", self.kind, if self.callable { ", callable" } else { "" })
    }
}

/// An edge to a node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    /// Its name.
    pub name: String,
    /// The node.
    pub node: usize,
    /// Whether the node's place in the tree is elsewhere.
    pub reference: bool,
}

/// One line of a tree as it is shown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TreeLine<'a> {
    /// 0 for the root's children.
    pub depth: usize,
    /// The edge.
    pub edge: &'a Edge,
}

/// Nodes by number. The first is the root, and those of an object graph keep their numbers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tree {
    /// Whether it comes from an object graph.
    pub tracked: bool,
    /// The nodes.
    pub nodes: Vec<Node>,
}

impl Tree {
    /// The tree of `checkpoint`.
    pub fn of(checkpoint: &Checkpoint) -> Self {
        let tree = Self { tracked: !checkpoint.objects.nodes.is_empty(), nodes: Vec::new() };
        let mut builder = Builder { checkpoint, tree, named: HashMap::new(), keyed: HashMap::new() };
        builder.add_objects();
        builder.add_items();
        let mut tree = builder.tree;
        let order: Vec<usize> =
            tree.lines(|_, _| true).filter(|l| !l.edge.reference).map(|l| l.edge.node).collect();
        for number in order.into_iter().rev() {
            let parent = tree.nodes[number].parent.unwrap_or(0);
            let bytes = tree.nodes[number].bytes;
            tree.nodes[parent].bytes.merge(bytes);
        }
        tree
    }

    /// The names from the root to a node.
    pub fn path(&self, number: usize) -> String {
        tracked::path(number, |number| Some((self.nodes[number].parent?, &*self.nodes[number].name)))
    }

    /// Whether `edge` leads to stored data that counts there.
    pub fn stores(&self, edge: &Edge) -> bool {
        let node = &self.nodes[edge.node];
        !edge.reference && node.bytes.total() > 0
    }

    /// The lines from top to bottom. Nodes are entered if `open` says so of their number and depth.
    pub fn lines(&self, open: impl Fn(usize, usize) -> bool) -> impl Iterator<Item = TreeLine<'_>> {
        let mut stack = vec![self.nodes[0].children.iter()];
        std::iter::from_fn(move || {
            while stack.last()?.len() == 0 {
                stack.pop();
            }
            let line = TreeLine { depth: stack.len() - 1, edge: stack.last_mut()?.next()? };
            if !line.edge.reference && open(line.edge.node, line.depth) {
                stack.push(self.nodes[line.edge.node].children.iter());
            }
            Some(line)
        })
    }
}

struct Builder<'a> {
    checkpoint: &'a Checkpoint,
    tree: Tree,
    /// Nodes by a parent and its name for them.
    named: HashMap<(usize, String), usize>,
    /// Nodes by the name of their tensor.
    keyed: HashMap<&'a str, usize>,
}

impl Builder<'_> {
    fn link(&mut self, parent: usize, name: &str, node: usize, home: bool) {
        if home {
            self.tree.nodes[node].parent = Some(parent);
            self.tree.nodes[node].name = name.into();
        }
        self.named.insert((parent, name.into()), node);
        self.tree.nodes[parent].children.push(Edge { name: name.into(), node, reference: !home });
    }

    fn add(&mut self, parent: usize, name: &str) -> usize {
        self.tree.nodes.push(Node { kind: "scope".into(), ..Node::default() });
        self.link(parent, name, self.tree.nodes.len() - 1, true);
        self.tree.nodes.len() - 1
    }

    fn add_objects(&mut self) {
        let objects = &self.checkpoint.objects;
        let stated = self.checkpoint.graph.iter().flat_map(|graph| &graph.objects);
        // Kinds from another model's graph would be wrong.
        let agree = |(stated, node): (&(String, usize), &crate::proto::TrackedObject)| {
            stated.1 == node.children.len()
        };
        let fits = stated.clone().zip(&objects.nodes).all(agree);
        let mut stated = stated.filter(|_| fits).map(|(kind, _)| &**kind);
        for (number, node) in objects.nodes.iter().enumerate() {
            let is_list =
                (0..).zip(&node.children).all(|(at, child): (u64, _)| child.local_name.parse() == Ok(at));
            let kind = match stated.next().filter(|kind| !kind.is_empty()) {
                _ if objects.is_optimizer(number) => "optimizer",
                Some(kind) => kind,
                None if objects.value(number).is_some() => "variable",
                None if is_list && !node.children.is_empty() => "list",
                None => "object",
            };
            let callable = node.children.iter().any(|child| child.local_name == "__call__");
            self.tree.nodes.push(Node { kind: kind.into(), callable, ..Node::default() });
            if let Some(value) = objects.value(number) {
                self.keyed.insert(&value.checkpoint_key, number);
            }
        }
        if objects.nodes.is_empty() {
            self.tree.nodes.push(Node { kind: "scope".into(), ..Node::default() });
        }
        let reached = |number: usize| number == 0 || objects.homes[number].is_some();
        for (number, node) in objects.nodes.iter().enumerate().filter(|(number, _)| reached(*number)) {
            for (place, child) in node.children.iter().enumerate() {
                let id = child.node_id as usize;
                self.link(number, &child.local_name, id, objects.homes[id] == Some((number, place)));
            }
        }
        for (optimizer, node) in objects.nodes.iter().enumerate().filter(|(number, _)| reached(*number)) {
            for slot in &node.slot_variables {
                let variable = slot.original_variable_node_id as usize;
                let id = slot.slot_variable_node_id as usize;
                if reached(variable) && id != 0 && self.tree.nodes[id].parent.is_none() {
                    self.link(variable, &slot.slot_name, id, true);
                    self.link(
                        optimizer,
                        &format!("{} of {}", slot.slot_name, objects.name(variable)),
                        id,
                        false,
                    );
                }
            }
        }
        let nodes = &self.tree.nodes;
        self.keyed.retain(|_, number| *number == 0 || nodes[*number].parent.is_some());
    }

    /// The node that `name` leads to. Scopes are made where there is none, if `make`.
    fn follow(&mut self, name: &str, make: bool) -> Option<usize> {
        let escaped = self.tree.tracked || name.contains("/.ATTRIBUTES/");
        let path = self.checkpoint.as_path(short_name(name));
        let mut segments = path.splitn(DEEPEST_SCOPE, '/').filter(|segment| *segment != ".ATTRIBUTES");
        segments.try_fold(0, |parent, segment| {
            let segment = if escaped { unescape(segment) } else { segment.into() };
            let known = self.named.get(&(parent, segment.clone())).copied();
            known.or_else(|| make.then(|| self.add(parent, &segment)))
        })
    }

    /// A new node for a table whose name is no path, next to the object that is its first shard.
    fn beside_shards(&mut self, item: Item<'_>) -> Option<usize> {
        let Item::Table(table) = item else { return None };
        let (path, _) = table.primary().runs.first()?.keys.segment()?.tensor.split_once("/.ATTRIBUTES/")?;
        let shard = self.follow(path, false).filter(|_| path != table.name)?;
        Some(self.add(self.tree.nodes[shard].parent?, &table.name))
    }

    fn add_items(&mut self) {
        let checkpoint = self.checkpoint;
        let mut items: Vec<Item<'_>> = checkpoint.items().collect();
        items.sort_by(|a, b| natord::compare(a.name(), b.name()));
        for item in items {
            let name = item.name();
            let known = self.keyed.get(name).copied().or_else(|| self.beside_shards(item));
            let known = known.or_else(|| self.follow(name, true));
            let mut number = known.unwrap_or(0);
            if number == 0 || self.tree.nodes[number].item.is_some() {
                number = self.add(number, name);
            }
            let (kind, detail) = describe(checkpoint, item);
            let node = &mut self.tree.nodes[number];
            node.kind = kind;
            node.detail = detail;
            node.item = Some(name.into());
            node.bytes = Sizes::of_item(checkpoint, item);
        }
        for sparse in &checkpoint.sparse {
            if let Some(number) = self.follow(&sparse.name, false) {
                let node = &mut self.tree.nodes[number];
                node.kind = "sparse tensor".into();
                node.detail = sparse.form.label().into();
                node.item = Some(sparse.name.clone());
            }
        }
        if checkpoint.objects.nodes.is_empty() {
            return;
        }
        // A table's shards and slots may be objects of their own.
        for table in &checkpoint.tables {
            for segment in sizes::parts(table).into_iter().flat_map(|(cells, _)| cells.segments()) {
                let object =
                    segment.tensor.split_once("/.ATTRIBUTES/").and_then(|(path, _)| self.follow(path, false));
                if let Some(node) =
                    object.map(|number| &mut self.tree.nodes[number]).filter(|n| n.item.is_none())
                {
                    node.kind = TensorKind::InTable.label().into();
                    node.item = Some(table.name.clone());
                    node.detail = table.name.clone();
                }
            }
        }
    }
}

/// An item's kind and detail.
fn describe(checkpoint: &Checkpoint, item: Item<'_>) -> (String, String) {
    let (tensor, kind) = match item {
        Item::Table(table) => {
            return (table.family.clone(), text::join(table.columns().map(|(_, column)| &column.name)));
        }
        Item::Tensor(tensor, kind) => (tensor, kind),
    };
    let detail = format!("{}{}", tensor.dtype, text::shape(&tensor.shape));
    let Some(slot) = checkpoint.slots.held_by(&tensor.name) else {
        let is_variable = kind == TensorKind::Dense
            && tensor.dtype != DType::Variant
            && !short_name(&tensor.name).contains("/.ATTRIBUTES/");
        let kind = if is_variable && *tensor.name != *OBJECT_GRAPH { "variable" } else { kind.label() };
        return (kind.into(), detail);
    };
    let optimizer =
        slot.optimizer.iter().filter(|name| !name.is_empty()).map(|name| format!(", kept by {name}"));
    let named = if slot.inferred && slot.tensor.starts_with(&*slot.variable) {
        " (by name)".into()
    } else if slot.inferred {
        format!(" for {} (by name)", short_name(&slot.variable))
    } else {
        String::new()
    };
    ("slot".into(), format!("{detail}{}{named}", optimizer.collect::<String>()))
}
