//! Skims a `.meta` or `saved_model.pb` file for the few nodes that concern stored state.

pub mod facts;
pub mod meta;
mod scope;
pub mod ties;
pub mod unsaved;

use std::collections::{BTreeMap, HashMap, HashSet};

use prost::Message;
use prost::bytes::Bytes;
use serde::{Deserialize, Serialize};

use self::meta::Meta;
use self::scope::Scope;
use self::ties::GraphTies;
use super::bundle::message;
use crate::array::{Array, DType};
use crate::format::discover::foreign;
use crate::proto::attr::Value;
use crate::storage::{File, Source};
use crate::{Result, bail, error, proto};

/// A graph, without the nodes that only compute.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Graph {
    /// The nodes that save or hold state, from the main graph and from functions.
    pub nodes: Vec<GraphNode>,
    /// What each of the file's meta graphs says of itself.
    pub metas: Vec<Meta>,
    /// For each object of a SavedModel, its kind and how many children it has.
    pub objects: Vec<(String, usize)>,
    /// The node that its own saver restores by; may be empty.
    pub restore_op: String,
    /// How its inputs lead to the rows of its matrices.
    pub ties: GraphTies,
}

/// One op.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GraphNode {
    /// Its name.
    pub name: String,
    /// Its kind.
    pub op: String,
    /// The device that it was placed on; may be empty.
    pub device: String,
    /// Its data inputs.
    pub inputs: Vec<Input>,
    /// Its attributes.
    pub attrs: BTreeMap<String, Attr>,
}

/// One input of a [`GraphNode`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    /// The name of the node that it comes from.
    pub node: String,
    /// Its value, if that node is a constant and the op's meaning depends on it.
    pub constant: Option<Array>,
    /// Its shape, if it is a variable that is being saved and the graph states one. -1 is an unknown size.
    pub shape: Option<Vec<i64>>,
    /// Whether that is a resource variable, whose assignment takes a value of any shape.
    pub is_resource: bool,
}

/// An attribute's value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Attr {
    /// A string.
    Text(String),
    /// A list of strings.
    Texts(Vec<String>),
    /// An integer.
    Int(i64),
    /// A float.
    Float(f32),
    /// A boolean.
    Bool(bool),
    /// A type.
    Type(DType),
    /// A list of types.
    Types(Vec<DType>),
    /// A shape, with -1 for an unknown size.
    Shape(Vec<i64>),
}

impl GraphNode {
    /// The integer attribute `name`.
    pub(crate) fn int(&self, name: &str) -> Option<i64> {
        if let Attr::Int(value) = self.attrs.get(name)? { Some(*value) } else { None }
    }

    /// The boolean attribute `name`.
    pub(crate) fn flag(&self, name: &str) -> Option<bool> {
        if let Attr::Bool(value) = self.attrs.get(name)? { Some(*value) } else { None }
    }

    /// The float attribute `name`.
    pub(crate) fn float(&self, name: &str) -> Option<f32> {
        if let Attr::Float(value) = self.attrs.get(name)? { Some(*value) } else { None }
    }

    /// The string attribute `name`, unless it is empty.
    pub fn text(&self, name: &str) -> Option<&str> {
        if let Attr::Text(value) = self.attrs.get(name)? {
            Some(&**value).filter(|text| !text.is_empty())
        } else {
            None
        }
    }

    /// The type attribute `name`.
    pub fn dtype(&self, name: &str) -> Option<DType> {
        if let Attr::Type(value) = self.attrs.get(name)? { Some(*value) } else { None }
    }

    /// The shape attribute `name`.
    pub fn shape(&self, name: &str) -> Option<&[i64]> {
        if let Attr::Shape(value) = self.attrs.get(name)? { Some(value) } else { None }
    }

    /// The value of input number `index`, if it is a constant.
    pub fn constant(&self, index: usize) -> Option<&Array> {
        self.inputs.get(index)?.constant.as_ref()
    }
}

/// Whether an op's constant inputs say something about the checkpoint.
fn needs_constants(op: &str) -> bool {
    matches!(op, "SaveV2" | "SaveV3" | "Save" | "SaveSlices") || op.contains("MutableDenseHashTable")
}

fn concerns_state(op: &str) -> bool {
    const MARKS: [&str; 5] = ["Table", "KvVar", "BloomFilterInitialize", "TensorsMap", "Queue"];
    needs_constants(op)
        || MARKS.iter().any(|mark| op.contains(mark)) && !op.starts_with("Read") && !op.starts_with("Assign")
}

impl Graph {
    /// Reads the graph in `file`.
    pub async fn read(source: &dyn Source, file: &File) -> Result<Self> {
        let bytes = source.read(file, 0..file.size).await?;
        Self::parse(bytes, file.name().ends_with(".pb"))
            .map_err(|what| error!(Damaged, "{} is no readable graph: {what}", file.name()))
    }

    /// Parses a SavedModel's graph, or else a `.meta` file.
    pub fn parse(bytes: Vec<u8>, saved_model: bool) -> Result<Self> {
        if let Some(what) = foreign::identify("", &bytes) {
            bail!(Damaged, "it is {what}");
        }
        let mut allowance = Allowance((bytes.len() as u64 + SPARE_BYTES) * REREADS);
        let metas = match saved_model {
            true => proto::SavedModel::decode(Bytes::from(bytes))?.meta_graphs,
            false => vec![proto::MetaGraph::decode(Bytes::from(bytes))?],
        };

        // Further meta graphs are other views of the same variables.
        let Some(main) = metas.first().and_then(|meta| meta.graph.as_ref()) else {
            bail!(Damaged, "it holds no graph")
        };
        let objects = metas[0].objects.iter().flat_map(|objects| &objects.nodes);
        let scopes = Scope::all(main)?;
        let mut graph = Self {
            ties: GraphTies::trace(&metas[0], &scopes),
            nodes: Vec::new(),
            metas: metas.iter().map(Meta::from).collect(),
            objects: objects.map(|object| (meta::kind(object), object.children.len())).collect(),
            restore_op: metas[0].saver.clone().unwrap_or_default().restore_op_name,
        };
        for scope in &scopes {
            graph.nodes.extend(skim(scope, &mut allowance)?);
        }
        Ok(graph)
    }

    /// The nodes whose op `matches`.
    pub fn ops(&self, matches: impl Fn(&str) -> bool) -> impl Iterator<Item = &GraphNode> {
        self.nodes.iter().filter(move |node| matches(&node.op))
    }
}

/// Following inputs may decode this many times a graph's size. Real savers need less than once.
const REREADS: u64 = 16;
/// Added to that size, so that a tiny graph is not refused.
const SPARE_BYTES: u64 = 64 << 10;

/// The bytes that following inputs may still decode. Many can lead to one large node.
struct Allowance(u64);

impl Allowance {
    /// A node, or `None` if it is malformed.
    fn decode(&mut self, node: &Bytes) -> Result<Option<proto::Node>> {
        let left = self.0.checked_sub(node.len() as u64);
        self.0 = left.ok_or_else(|| {
            error!(PastLimit, "its savers' inputs take over {REREADS} times its size to follow")
        })?;
        Ok(proto::Node::decode(node.clone()).ok())
    }
}

/// Decodes the nodes that concern state among those of one graph or function.
fn skim(scope: &Scope<'_>, allowance: &mut Allowance) -> Result<Vec<GraphNode>> {
    let mut nodes = Vec::new();
    let mut constants = Vec::new();
    let mut relays = HashMap::new();
    for head in &scope.nodes {
        let bytes = head.encoded;
        match head.op() {
            "Const" => constants.push((head.name.clone(), bytes)),
            "Identity" | "ReadVariableOp" | "Variable" | "VariableV2" | "VarHandleOp" => {
                _ = relays.insert(head.name.clone(), bytes)
            }
            op if concerns_state(op) => nodes.push(convert(proto::Node::decode(bytes.clone())?)),
            _ => {}
        }
    }
    let inputs = nodes.iter().filter(|node| needs_constants(&node.op)).flat_map(|node| &node.inputs);
    let wanted: HashSet<&[u8]> = inputs.map(|input| input.node.as_bytes()).collect();
    let values: HashMap<Bytes, &Bytes> =
        constants.into_iter().filter(|(name, _)| wanted.contains(&name[..])).collect();
    for input in nodes.iter_mut().filter(|node| needs_constants(&node.op)).flat_map(|node| &mut node.inputs) {
        if let Some(bytes) = values.get(input.node.as_bytes()) {
            input.constant = allowance.decode(bytes)?.and_then(|node| constant(node, &mut allowance.0));
        }
        follow_to_variable(&relays, input, allowance)?;
    }
    Ok(nodes)
}

fn constant(mut node: proto::Node, spare: &mut u64) -> Option<Array> {
    match node.attr.remove("value")?.value? {
        Value::Tensor(tensor) => Some(message::tensor(&tensor, spare).ok()?.1),
        _ => None,
    }
}

/// Notes what variable `input` comes from, if any. `relays` has the variables and what passes them on.
fn follow_to_variable(
    relays: &HashMap<Bytes, &Bytes>,
    input: &mut Input,
    allowance: &mut Allowance,
) -> Result<()> {
    /// Savers put a read and a few copies between a variable and the op.
    const MOST_HOPS: usize = 8;
    let mut name = input.node.clone();
    for _ in 0..MOST_HOPS {
        let Some(bytes) = relays.get(name.as_bytes()) else { break };
        let Some(mut node) = allowance.decode(bytes)? else { break };
        input.is_resource |= node.op == "ReadVariableOp";
        let mut attr = |name: &str| node.attr.remove(name)?.value;
        match (attr("shape"), attr("_output_shapes")) {
            // The oldest op writes an unknown shape as a scalar's.
            (Some(Value::Shape(shape)), _) => {
                input.shape = meta::sizes(&shape).filter(|sizes| node.op != "Variable" || !sizes.is_empty());
                break;
            }
            // Inside a function the variable is an argument, and only its read has a shape.
            (_, Some(Value::List(list))) if node.op == "ReadVariableOp" => {
                input.shape = list.shape.first().and_then(meta::sizes);
            }
            _ => {}
        }
        let Some(next) = node.input.first().and_then(|input| input.split(':').next()) else { break };
        name = next.into();
    }
    Ok(())
}

fn convert(node: proto::Node) -> GraphNode {
    let text = |bytes: &Bytes| String::from_utf8_lossy(bytes).into_owned();
    let attr = |attr: proto::Attr| {
        Some(match attr.value? {
            Value::S(bytes) => Attr::Text(text(&bytes)),
            Value::I(value) => Attr::Int(value),
            Value::F(value) => Attr::Float(value),
            Value::B(value) => Attr::Bool(value),
            Value::Dtype(code) => Attr::Type(DType::from_code(code)),
            Value::Shape(shape) => Attr::Shape(meta::sizes(&shape)?),
            Value::List(list) if !list.s.is_empty() => Attr::Texts(list.s.iter().map(text).collect()),
            Value::List(list) if !list.dtype.is_empty() => {
                Attr::Types(list.dtype.into_iter().map(DType::from_code).collect())
            }
            _ => return None,
        })
    };
    // An input is `node`, `node:0` or `node:output:0`; `^node` only orders ops.
    let data_inputs = node.input.iter().filter(|input| !input.starts_with('^'));
    let inputs = data_inputs.map(|input| Input {
        node: input.split(':').next().unwrap_or_default().into(),
        constant: None,
        shape: None,
        is_resource: false,
    });
    GraphNode {
        inputs: inputs.collect(),
        attrs: node.attr.into_iter().filter_map(|(name, value)| Some((name, attr(value)?))).collect(),
        name: node.name,
        op: node.op,
        device: node.device,
    }
}
