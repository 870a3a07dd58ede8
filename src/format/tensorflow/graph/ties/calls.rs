//! A graph with its calls seen through. One function can serve several matrices, so each call has a frame.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::HashMap;
use prost::Message;

use crate::array::{Array, DType, Keys};
use crate::format::tensorflow::bundle::message;
use crate::format::tensorflow::graph::scope::Scope;
use crate::proto::attr::Value;
use crate::proto::saved_object::Kind;
use crate::{limits, proto};

/// How many copies and calls may lie between a tensor and its source. A cycle ends here too.
const MOST_HOPS: usize = 10_000;
const COPIES: [&str; 5] = ["Identity", "IdentityN", "StopGradient", "EnsureShape", "Snapshot"];

/// One node in one frame.
#[derive(Clone)]
pub(super) struct Node {
    pub frame: usize,
    pub number: usize,
    pub def: Rc<proto::Node>,
}

/// Where a tensor comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Source {
    /// An output of a node, which is no copy or call.
    Output { frame: usize, node: usize, index: usize },
    /// An argument whose value is not in the graph.
    Argument { frame: usize, index: usize },
    /// An object of a SavedModel.
    Object(usize),
}

enum Caller<'a> {
    /// The top graph.
    None,
    /// A node whose inputs from this one on are the arguments.
    Call(Node, usize),
    /// A loop, which passes its resources on unchanged.
    Loop(Node),
    /// The model's user. These objects are the last arguments.
    User(&'a [i32]),
}

struct Frame<'a> {
    scope: usize,
    caller: Caller<'a>,
    /// Whether it runs only under a condition.
    is_conditional: bool,
}

pub(super) struct Calls<'a> {
    pub meta: &'a proto::MetaGraph,
    scopes: &'a [Scope<'a>],
    frames: Vec<Frame<'a>>,
    /// The frame that each call opens.
    callees: HashMap<(usize, usize), usize>,
    decoded: RefCell<HashMap<(usize, usize), Rc<proto::Node>>>,
    /// Whether there were too many calls to follow.
    pub is_cut_short: bool,
}

impl Node {
    pub fn op(&self) -> &str {
        &self.def.op
    }

    pub fn attr(&self, name: &str) -> Option<&Value> {
        self.def.attr.get(name)?.value.as_ref()
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        if let Value::I(value) = self.attr(name)? { Some(*value) } else { None }
    }

    /// A string attribute; empty if it is left out.
    pub fn text(&self, name: &str) -> &[u8] {
        if let Some(Value::S(value)) = self.attr(name) { value } else { &[] }
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        if let Value::B(value) = self.attr(name)? { Some(*value) } else { None }
    }

    pub fn dtype(&self, name: &str) -> Option<DType> {
        if let Value::Dtype(code) = self.attr(name)? { Some(DType::from_code(*code)) } else { None }
    }

    pub fn output(&self, index: usize) -> Source {
        Source::Output { frame: self.frame, node: self.number, index }
    }

    /// How many sparse features a `ParseExample` has.
    pub fn sparse_features(&self) -> usize {
        self.int("num_sparse")
            .or(self.int("Nsparse"))
            .and_then(|count| u16::try_from(count).ok())
            .unwrap_or(0)
            .into()
    }

    /// In a function an output has a name. This is the number of the first of that name, for the ops that are
    /// followed and have several.
    fn first_output(&self, name: &str) -> usize {
        match (self.op(), name) {
            ("ParseExample" | "ParseExampleV2", "sparse_values") => self.sparse_features(),
            ("ParseExample" | "ParseExampleV2", "dense_values") => 3 * self.sparse_features(),
            ("StringSplitV2", "values")
            | ("SparseFillEmptyRows", "output_values")
            | ("TopKV2", "indices") => 1,
            ("ParseExample" | "ParseExampleV2", _) | (_, "idx" | "count") => usize::from(u16::MAX) << 4,
            _ => 0,
        }
    }
}

impl<'a> Calls<'a> {
    /// Follows the top graph, which in a SavedModel calls every signature, initialiser and the restore. With no
    /// signature, it follows the functions of the objects instead.
    pub fn of(meta: &'a proto::MetaGraph, scopes: &'a [Scope<'a>]) -> Self {
        let named =
            scopes.iter().zip(0..).filter_map(|(scope, number)| Some((&*scope.signature()?.name, number)));
        let functions: HashMap<&str, usize> = named.collect();
        let mut calls = Self {
            meta,
            scopes,
            frames: vec![Frame { scope: 0, caller: Caller::None, is_conditional: false }],
            callees: HashMap::default(),
            decoded: RefCell::default(),
            is_cut_short: false,
        };
        if meta.signatures.keys().all(|name| name.starts_with("__")) {
            calls.frames.extend(meta.objects.iter().flat_map(entrances).filter_map(|(name, bound)| {
                Some(Frame {
                    scope: *functions.get(name)?,
                    caller: Caller::User(bound),
                    is_conditional: false,
                })
            }));
        }
        let mut nodes = 0;
        let mut frame = 0;
        while frame < calls.frames.len() {
            let scope = &scopes[calls.frames[frame].scope];
            nodes += scope.nodes.len() as u64 + 1;
            if nodes > limits::TRACED_NODES {
                calls.is_cut_short = true;
                calls.frames.truncate(frame);
                calls.callees.retain(|_, callee| *callee < frame);
                break;
            }
            for (number, head) in scope.nodes.iter().enumerate() {
                let op = head.op();
                if op.ends_with("PartitionedCall")
                    || op.ends_with("If")
                    || op.ends_with("While")
                    || functions.contains_key(op)
                {
                    calls.add_callees(frame, number, &functions);
                }
            }
            frame += 1;
        }
        calls
    }

    fn add_callees(&mut self, frame: usize, number: usize, functions: &HashMap<&str, usize>) {
        let Some(node) = self.node(frame, number) else { return };
        let scope_of = |attr: &str| {
            let Value::Func(function) = node.attr(attr)? else { return None };
            functions.get(&*function.name).copied()
        };
        if let Some(scope) = scope_of("f").or(functions.get(node.op()).copied()) {
            self.callees.insert((frame, number), self.frames.len());
            self.frames.push(Frame {
                scope,
                caller: Caller::Call(node.clone(), 0),
                is_conditional: self.frames[frame].is_conditional,
            });
        }
        // A branch takes the inputs after the condition. What it gives is not followed.
        for scope in ["then_branch", "else_branch"].into_iter().filter_map(scope_of) {
            self.frames.push(Frame { scope, caller: Caller::Call(node.clone(), 1), is_conditional: true });
        }
        self.frames.extend(scope_of("body").map(|scope| Frame {
            scope,
            caller: Caller::Loop(node.clone()),
            is_conditional: true,
        }));
    }

    fn scope(&self, frame: usize) -> &'a Scope<'a> {
        &self.scopes[self.frames[frame].scope]
    }

    fn node(&self, frame: usize, number: usize) -> Option<Node> {
        let place = (self.frames[frame].scope, number);
        let known = self.decoded.borrow().get(&place).cloned();
        let def = known.or_else(|| {
            let def = Rc::new(proto::Node::decode(self.scope(frame).nodes[number].encoded.clone()).ok()?);
            self.decoded.borrow_mut().insert(place, def.clone());
            Some(def)
        })?;
        Some(Node { frame, number, def })
    }

    /// Whether `node` is in a branch or a loop.
    pub fn is_conditional(&self, node: &Node) -> bool {
        self.frames[node.frame].is_conditional
    }

    /// The nodes in all frames whose op `matches`.
    pub fn nodes(&self, matches: impl Fn(&str) -> bool) -> Vec<Node> {
        let mut found = Vec::new();
        for frame in 0..self.frames.len() {
            let heads = self.scope(frame).nodes.iter().enumerate().filter(|(_, head)| matches(head.op()));
            found.extend(heads.filter_map(|(number, _)| self.node(frame, number)));
        }
        found
    }

    /// The node that gives `source`, and the number of that output.
    pub fn producer(&self, source: Source) -> Option<(Node, usize)> {
        let Source::Output { frame, node, index } = source else { return None };
        Some((self.node(frame, node)?, index))
    }

    /// The node that gives input number `index` of `node`, if its op is one of `ops`.
    pub fn input_from(&self, node: &Node, index: usize, ops: &[&str]) -> Option<Node> {
        Some(self.producer(self.input(node, index)?)?.0).filter(|producer| ops.contains(&producer.op()))
    }

    /// Where input number `index` of `node` comes from.
    pub fn input(&self, node: &Node, index: usize) -> Option<Source> {
        self.resolve(node.frame, node.def.input.get(index)?)
    }

    /// Where the tensor called `name` in `frame` comes from.
    pub fn resolve(&self, mut frame: usize, name: &str) -> Option<Source> {
        let mut name = name.to_owned();
        for _ in 0..MOST_HOPS {
            let scope = self.scope(frame);
            let arguments = scope.signature().map_or(&[][..], |signature| &signature.input_arg);
            if let Some(index) = arguments.iter().position(|argument| argument.name == name) {
                let (call, input) = match &self.frames[frame].caller {
                    Caller::Call(call, first) => (call, first + index),
                    Caller::Loop(call) if DType::from_code(arguments[index].dtype) == DType::Resource => {
                        (call, index)
                    }
                    Caller::User(bound)
                        if let Some(object) = (index + bound.len()).checked_sub(arguments.len()) =>
                    {
                        let object = usize::try_from(bound[object]).ok()?;
                        let Some(Kind::Constant(constant)) = self.object(object)?.kind.as_ref() else {
                            return Some(Source::Object(object));
                        };
                        (frame, name) = (0, constant.node.clone());
                        continue;
                    }
                    _ => return Some(Source::Argument { frame, index }),
                };
                (frame, name) = (call.frame, call.def.input.get(input)?.clone());
                continue;
            }
            // An input is `node` or `node:k`, and in a function `node:output:k`.
            let parts: Vec<&str> = name.split(':').collect();
            let node = self.node(frame, scope.position(parts[0])?)?;
            let index = match parts[1..] {
                [] => 0,
                [index] => index.parse::<u32>().ok()? as usize,
                [output, index] => self.first_output(&node, output) + usize::from(index.parse::<u16>().ok()?),
                _ => return None,
            };
            if let Some(callee) = self.callees.get(&(frame, node.number)) {
                let function = self.scope(*callee).function?;
                name = function.ret.get(&function.signature.as_ref()?.output_arg.get(index)?.name)?.clone();
                frame = *callee;
            } else if COPIES.contains(&node.op()) {
                name = node.def.input.get(index)?.clone();
            } else {
                return Some(node.output(index));
            }
        }
        None
    }

    /// A node whose op is a function has that function's names for its outputs.
    fn first_output(&self, node: &Node, name: &str) -> usize {
        let callee = self.callees.get(&(node.frame, node.number)).filter(|_| node.attr("f").is_none());
        let outputs =
            callee.and_then(|callee| self.scope(*callee).signature()).map(|signature| &signature.output_arg);
        outputs
            .and_then(|outputs| outputs.iter().position(|output| output.name == name))
            .unwrap_or(node.first_output(name))
    }

    pub fn object(&self, number: usize) -> Option<&'a proto::SavedObject> {
        self.meta.objects.as_ref()?.nodes.get(number)
    }

    /// The name and the type of an argument, if it is one that the model's user gives.
    pub fn user_argument(&self, frame: usize, index: usize) -> Option<(String, DType)> {
        let Caller::User(_) = self.frames[frame].caller else { return None };
        let scope = self.scope(frame);
        let argument = scope.signature()?.input_arg.get(index)?;
        let attrs = scope.function?.arg_attr.get(&(index as u32)).cloned().unwrap_or_default();
        let name = match proto::ArgumentAttrs::decode(attrs)
            .ok()?
            .attr
            .remove("_user_specified_name")
            .and_then(|attr| attr.value)
        {
            Some(Value::S(name)) => String::from_utf8_lossy(&name).into(),
            _ => argument.name.clone(),
        };
        Some((name, DType::from_code(argument.dtype)))
    }

    /// The shape and the elements of `source`, if it is a constant. Integers come as int64 if they are computed.
    pub fn constant(&self, source: Source) -> Option<(Vec<u64>, Array)> {
        self.fold(source, 0)
    }

    /// The same for an input of `node`.
    pub fn constant_input(&self, node: &Node, index: usize) -> Option<Array> {
        Some(self.constant(self.input(node, index)?)?.1)
    }

    /// Element number `element` of an input of `node`, if that is a constant of strings. A restore has thousands.
    pub fn text_at(&self, node: &Node, index: usize, element: usize) -> Option<String> {
        let constant = self.input_from(node, index, &["Const"])?;
        let Value::Tensor(tensor) = constant.attr("value")? else { return None };
        // A list that is too short repeats its last value, and an empty one stands for empty strings.
        let text = tensor.string_val.get(element).or(tensor.string_val.last());
        Some(text.map(|text| String::from_utf8_lossy(text).into()).unwrap_or_default())
    }

    fn fold(&self, source: Source, depth: usize) -> Option<(Vec<u64>, Array)> {
        const DEEPEST: usize = 6;
        let (node, _) = self.producer(source).filter(|_| depth < DEEPEST)?;
        let operand = |index: usize| self.fold(self.input(&node, index)?, depth + 1);
        let scalar = |index: usize| i64::try_from(operand(index)?.1.iter().next()?.to_int()?).ok();
        let integers = |codes: Vec<i64>| Keys { codes, text: None }.into_array(DType::Int64);
        match node.op() {
            "Const" => {
                let Value::Tensor(tensor) = node.attr("value")? else { return None };
                message::tensor(tensor, &mut { message::MOST_IMPLIED_BYTES }).ok()
            }
            "Cast" if node.dtype("DstT") == Some(DType::Int64) => {
                let (shape, array) =
                    operand(0).filter(|(_, array)| array.dtype.is_key() && array.dtype != DType::String)?;
                Some((shape, integers(Keys::from(&array).codes)))
            }
            "Size" => Some((Vec::new(), integers(vec![operand(0)?.1.len() as i64]))),
            "Range" if scalar(2)? == 1 => {
                let range = scalar(0)?..scalar(1)?;
                let len = u64::try_from(range.end.checked_sub(range.start)?).ok()?;
                (len <= limits::VOCABULARY_VALUES).then(|| (vec![len], integers(range.collect())))
            }
            _ => None,
        }
    }
}

/// The functions of the outermost `__call__` and those that fill resources, each with its bound objects. An inner
/// layer's own function would take row numbers.
fn entrances(objects: &proto::SavedObjects) -> Vec<(&str, &[i32])> {
    let functions_of = |object: &proto::SavedObject, name: &str| {
        let child = object.children.iter().find(|child| child.local_name == name)?;
        let Kind::Function(function) = objects.nodes.get(child.node_id as usize)?.kind.as_ref()? else {
            return None;
        };
        Some(&function.concrete_functions).filter(|names| !names.is_empty())
    };
    let mut names: Vec<&String> =
        objects.nodes.iter().filter_map(|object| functions_of(object, "_initialize")).flatten().collect();
    let mut seen = vec![false; objects.nodes.len()];
    let mut queue = VecDeque::from([0]);
    while let Some(number) = queue.pop_front() {
        if seen.get_mut(number).is_none_or(|seen| std::mem::replace(seen, true)) {
            continue;
        }
        if let Some(functions) = functions_of(&objects.nodes[number], "__call__") {
            names.extend(functions);
            break;
        }
        queue.extend(objects.nodes[number].children.iter().map(|child| child.node_id as usize));
    }
    names
        .into_iter()
        .filter_map(|name| Some((&**name, &objects.concrete_functions.get(name)?.bound_inputs[..])))
        .collect()
}
