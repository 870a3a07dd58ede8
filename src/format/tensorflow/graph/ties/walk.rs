//! Walks back from a gather, and builds the formula for the row of one element.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::calls::{Calls, Node, Source};
use super::state::State;
use super::{Gathers, ops};
use crate::array::{DType, Id, Keys};
use crate::table::tie::{Binary, Formula, Function, Gather, Op};

/// How many ops may lie between an input and a gather. Real graphs have a few dozen.
const DEEPEST: usize = 200;

/// Where a walk began.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Origin {
    pub name: String,
    /// The op that could not be followed, unless this is an input of the model.
    pub ended_at: Option<String>,
}

/// One element of a tensor.
#[derive(Clone, Copy)]
struct Element {
    /// The number of the operation that gives it.
    op: usize,
    /// Unless it is constant: the number of its origin, and that of the way in which its elements have been moved.
    /// Operands must agree in both, or they are not of one value.
    lineage: Option<(usize, usize)>,
    /// Whether a table, a hash or a choice of slice has been passed since the origin.
    is_telling: bool,
    /// The length of the longest chain of operations that leads to it.
    height: usize,
}

pub(super) struct Walk<'a> {
    calls: &'a Calls<'a>,
    state: &'a State<'a>,
    /// The names that signatures give to placeholders.
    inputs: HashMap<Source, &'a str>,
    ops: Vec<Op>,
    op_numbers: HashMap<Op, usize>,
    elements: HashMap<Source, Element>,
    /// Each with why the walk ended there, if it did.
    origins: Vec<(Origin, Option<String>)>,
    arrangements: HashMap<(usize, Source), usize>,
    key_types: HashMap<usize, DType>,
    depth: usize,
}

impl<'a> Walk<'a> {
    pub fn new(calls: &'a Calls<'a>, state: &'a State<'a>) -> Self {
        let inputs = calls.meta.signatures.values().rev().flat_map(|signature| &signature.inputs);
        let named = |(name, input): (&'a String, &crate::proto::TensorInfo)| {
            let tensor = input.coo_sparse.as_ref().map_or(&input.name, |sparse| &sparse.values);
            Some((calls.resolve(0, tensor)?, &**name))
        };
        Self {
            calls,
            state,
            inputs: inputs.filter_map(named).collect(),
            ops: Vec::new(),
            op_numbers: HashMap::default(),
            elements: HashMap::default(),
            origins: Vec::new(),
            arrangements: HashMap::default(),
            key_types: HashMap::default(),
            depth: 0,
        }
    }

    /// The operation that gives the rows which `gather` takes, and its origin; or why they are unknown.
    pub fn rows_of(&mut self, gather: &Node) -> Result<(usize, Origin), String> {
        if self.calls.is_cut_short {
            return Err("the graph has too many calls to follow".into());
        } else if self.calls.is_conditional(gather) {
            return Err("its rows are taken inside a condition or a loop".into());
        }
        let source = self.calls.input(gather, 1).filter(|_| ops::gathers_rows(self.calls, gather));
        let element = self.element(source.ok_or("the model does not take whole rows of it")?);
        let (origin, _) = element.lineage.ok_or("the model takes a fixed row of it")?;
        match &self.origins[origin] {
            (_, Some(reason)) if !element.is_telling => Err(reason.clone()),
            (origin, _) => Ok((element.op, origin.clone())),
        }
    }

    /// `gathers`, grouped into those that give a value one row: the slices of one lookup, or a gather alone.
    pub fn lookups(&self, gathers: Gathers) -> Vec<Gathers> {
        let mut lookups: BTreeMap<Vec<usize>, Gathers> = BTreeMap::new();
        for (op, rows) in gathers {
            let mut source = &self.ops[op];
            while let Function::Cast(_) = source.function {
                source = &self.ops[source.operands[0]];
            }
            let lookup =
                if let Function::Slice(_) = source.function { source.operands.clone() } else { vec![op] };
            lookups.entry(lookup).or_default().push((op, rows));
        }
        lookups.into_values().collect()
    }

    /// The formula that has only what `gathers` need, and the tables that its vocabularies are.
    pub fn formula(&self, mut gathers: Gathers) -> (Formula, Vec<(usize, DType)>) {
        gathers.sort_by_key(|(op, rows)| (rows.start, *op));
        gathers.dedup();
        let mut formula = Formula::default();
        let mut tables = Vec::new();
        let mut numbers = BTreeMap::new();
        for (op, rows) in gathers {
            let op = self.copy(op, &mut formula.ops, &mut numbers, &mut tables);
            formula.gathers.push(Gather { op, rows });
        }
        let key_type = |table: usize| self.key_types.get(&table).copied().unwrap_or(DType::String);
        (formula, tables.into_iter().map(|table| (table, key_type(table))).collect())
    }

    fn copy(
        &self,
        op: usize,
        ops: &mut Vec<Op>,
        numbers: &mut BTreeMap<usize, usize>,
        tables: &mut Vec<usize>,
    ) -> usize {
        if let Some(number) = numbers.get(&op) {
            return *number;
        }
        let Op { mut function, operands } = self.ops[op].clone();
        let operands = operands.into_iter().map(|operand| self.copy(operand, ops, numbers, tables)).collect();
        if let Function::Find(table) | Function::Size(table) = &mut function {
            if !tables.contains(table) {
                tables.push(*table);
            }
            *table = tables.iter().position(|known| known == table).unwrap_or_default();
        }
        ops.push(Op { function, operands });
        numbers.insert(op, ops.len() - 1);
        ops.len() - 1
    }

    fn element(&mut self, source: Source) -> Element {
        if let Some(element) = self.elements.get(&source) {
            return *element;
        }
        let producer = self.calls.producer(source);
        self.depth += 1;
        let followed = match (source, &producer) {
            (Source::Argument { frame, index }, _)
                if let Some((name, dtype)) = self.calls.user_argument(frame, index) =>
            {
                Ok(self.input(name, Some(dtype)))
            }
            (_, Some((node, index))) if self.depth < DEEPEST => self.follow(node, *index),
            _ => Err(None),
        };
        self.depth -= 1;
        let element = followed.unwrap_or_else(|reason| {
            let (name, op) = producer.map_or(("loop".into(), "a loop".into()), |(node, _)| {
                (node.def.name.clone(), node.def.op.clone())
            });
            let reason = reason
                .unwrap_or_else(|| format!("its rows are chosen by {op} ({name}), which is not followed"));
            self.origin(Origin { name, ended_at: Some(op) }, Some(reason))
        });
        self.elements.insert(source, element);
        element
    }

    fn origin(&mut self, origin: Origin, reason: Option<String>) -> Element {
        self.origins.push((origin, reason));
        let op = self.add(Function::Input, Vec::new());
        Element { op, lineage: Some((self.origins.len() - 1, 0)), is_telling: false, height: 0 }
    }

    fn input(&mut self, name: String, dtype: Option<DType>) -> Element {
        let mut element = self.origin(Origin { name, ended_at: None }, None);
        // Keras takes ids as floats unless it is told otherwise, and so rounds large ones.
        if dtype == Some(DType::Float32) {
            element.op = self.add(Function::Cast(DType::Float32), vec![element.op]);
        }
        element
    }

    fn add(&mut self, function: Function, operands: Vec<usize>) -> usize {
        *self.op_numbers.entry(Op { function, operands }).or_insert_with_key(|op| {
            self.ops.push(op.clone());
            self.ops.len() - 1
        })
    }

    fn constant(&mut self, function: Function) -> Element {
        Element { op: self.add(function, Vec::new()), lineage: None, is_telling: false, height: 0 }
    }

    fn operand(&mut self, node: &Node, index: usize) -> Followed {
        Ok(self.element(self.calls.input(node, index).ok_or(None)?))
    }

    /// `element` after `mover` has rearranged its tensor.
    fn moved(&mut self, element: Element, mover: Source) -> Element {
        let next = self.arrangements.len() + 1;
        let lineage = element.lineage.map(|(origin, arrangement)| {
            (origin, *self.arrangements.entry((arrangement, mover)).or_insert(next))
        });
        Element { lineage, ..element }
    }

    fn apply(&mut self, function: Function, operands: &[Element]) -> Followed {
        let mut lineages = operands.iter().filter_map(|operand| operand.lineage);
        let lineage = lineages.next();
        if lineages.any(|other| Some(other) != lineage) {
            let ended = |operand: &Element| self.origins[operand.lineage?.0].1.clone();
            return Err(operands
                .iter()
                .find_map(ended)
                .or(Some("its rows depend on several tensors at once".into())));
        }
        let height = 1 + operands.iter().map(|operand| operand.height).max().unwrap_or(0);
        if height > DEEPEST {
            return Err(None);
        }
        let is_telling = matches!(function, Function::Find(_) | Function::Hash(..) | Function::Slice(_))
            || operands.iter().any(|operand| operand.is_telling);
        Ok(Element {
            op: self.add(function, operands.iter().map(|operand| operand.op).collect()),
            lineage,
            is_telling,
            height,
        })
    }

    fn follow(&mut self, node: &Node, index: usize) -> Followed {
        let calls = self.calls;
        let output = node.output(index);
        if let Some(value) = self.scalar(node) {
            return Ok(self.constant(Function::Constant(value)));
        } else if let Some(input) = ops::moved_input(node, index) {
            let element = self.operand(node, input)?;
            return Ok(self.moved(element, output));
        } else if let Some(name) = ops::parsed_feature(calls, node, index) {
            return Ok(self.input(name, None));
        } else if let Some(test) = self.filter_of(node) {
            let operands = [self.operand(node, 0)?, self.operand(&test, 0)?];
            let kept = self.apply(Function::Keep, &operands)?;
            return Ok(self.moved(kept, test.output(0)));
        } else if let Some((function, inputs)) = ops::elementwise(calls, node) {
            let operands =
                inputs.iter().map(|input| self.operand(node, *input)).collect::<Result<Vec<_>, _>>()?;
            let may_overflow =
                matches!(function, Function::Binary(Binary::Add | Binary::Subtract | Binary::Multiply));
            let result = self.apply(function, &operands)?;
            return match node.dtype("T") {
                Some(DType::Int32) if may_overflow => self.apply(Function::Cast(DType::Int32), &[result]),
                _ => Ok(result),
            };
        }
        match (node.op(), index) {
            ("Placeholder", _) => {
                let name = self.inputs.get(&output).map_or(node.def.name.clone(), |name| (*name).into());
                Ok(self.input(name, node.dtype("dtype")))
            }
            ("Fill", _) => self.operand(node, 1).ok().filter(|value| value.lineage.is_none()).ok_or(None),
            ("LookupTableSize" | "LookupTableSizeV2", _) => {
                let table = self.table(node)?;
                Ok(self.constant(Function::Size(table)))
            }
            ("LookupTableFind" | "LookupTableFindV2", _) if node.dtype("Tout") != Some(DType::String) => {
                let table = self.table(node)?;
                self.key_types.extend(node.dtype("Tin").map(|key| (table, key)));
                let operands = [self.operand(node, 1)?, self.operand(node, 2)?];
                self.apply(Function::Find(table), &operands)
            }
            ("DynamicPartition", _) => {
                let operands = [self.operand(node, 0)?, self.operand(node, 1)?];
                let part = self.apply(Function::Slice(index as i64), &operands)?;
                Ok(self.moved(part, output))
            }
            ("StringSplitV2", 1)
                if calls.text_at(node, 1, 0).is_some_and(|separator| separator.is_empty())
                    && node.int("maxsplit").unwrap_or(-1) < 0 =>
            {
                let text = self.operand(node, 0)?;
                let word = self.apply(Function::Word, &[text])?;
                Ok(self.moved(word, output))
            }
            _ => Err(None),
        }
    }

    /// The one value that all elements of `node` have, if that is plain to see.
    fn scalar(&self, node: &Node) -> Option<Id> {
        match node.op() {
            "ZerosLike" if node.dtype("T") != Some(DType::String) => Some(Id::Int(0)),
            "OnesLike" => Some(Id::Int(1)),
            "Const" => match self.calls.constant(node.output(0)).filter(|(_, array)| array.len() == 1)?.1 {
                array if array.dtype.is_key() => Some(Keys::from(&array).get(0)),
                array if array.dtype == DType::Bool => Some(Id::Int(array.bytes[0].into())),
                _ => None,
            },
            "StridedSlice" => {
                let begin = self.calls.constant_input(node, 1)?;
                if node.int("shrink_axis_mask") != Some(1)
                    || begin.len() != 1
                    || begin.get(0).to_int() != Some(0)
                {
                    return None;
                }
                let rows = match self.calls.input_from(node, 0, &["Shape", "VariableShape"]) {
                    Some(shape) => self.state.rows(self.calls.input(&shape, 0)?)?.into(),
                    // A shape that is known may have become a constant.
                    None => self
                        .calls
                        .constant(self.calls.input(node, 0)?)
                        .filter(|(shape, _)| shape.len() == 1)?
                        .1
                        .iter()
                        .next()?
                        .to_int()?,
                };
                Some(Id::Int(rows.try_into().ok()?))
            }
            _ => None,
        }
    }

    /// If `node` keeps the elements for which a condition holds, the `Where` of that condition.
    fn filter_of(&self, node: &Node) -> Option<Node> {
        let is_gather = node.op() == "GatherNd"
            || matches!(node.op(), "Gather" | "GatherV2") && ops::gathers_rows(self.calls, node);
        let indices =
            self.calls.input_from(node, 1, &["Where", "Reshape", "Squeeze"]).filter(|_| is_gather)?;
        if indices.op() == "Where" { Some(indices) } else { self.calls.input_from(&indices, 0, &["Where"]) }
    }

    fn table(&self, node: &Node) -> Result<usize, Option<String>> {
        let table = self.state.table(self.calls.input(node, 0).ok_or(None)?);
        table.map_err(|reason| Some(format!("its rows come from a lookup table, and {reason}")))
    }
}

/// An element, or else that the walk ends, with the reason if there is more to say than the op.
type Followed = Result<Element, Option<String>>;
