//! Traces how a graph turns its inputs into rows of its matrices.
//!
//! [`calls`] sees through function calls, [`state`] names the variables and fills the lookup tables, and [`walk`] goes
//! back from each gather and builds a formula for the row of one value. Nothing is taken from names or shapes.

mod calls;
mod ops;
mod state;
mod walk;

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use self::calls::{Calls, Source};
use self::state::State;
use self::walk::{Origin, Walk};
use super::scope::Scope;
use crate::array::{Array, DType, Id};
use crate::proto;
use crate::table::tie::{Binary, Formula, Function, Op};

const GATHERS: [&str; 3] = ["ResourceGather", "Gather", "GatherV2"];

/// What a graph shows of its matrices' rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GraphTies {
    /// One for each matrix and input.
    pub traced: Vec<Traced>,
    /// Where the keys and values of their lookup tables come from.
    pub tables: Vec<TableSource>,
    /// The matrices that are gathered from in a way that could not be followed, and why.
    pub untraced: Vec<(Variable, String)>,
    /// Matrices of candidates, each with the variable that names its rows.
    pub candidates: Vec<(Variable, Variable)>,
    /// Where the graph has no gather at all: the Keras layers that hold state, by their numbers among the objects.
    pub layers: BTreeMap<usize, LayerState>,
}

/// What a Keras layer holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LayerState {
    /// A matrix.
    Embeddings(Variable),
    /// The lookup table with this number in [`GraphTies::tables`].
    Table(usize),
}

/// What the checkpoint calls a variable.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Variable {
    /// Its tensor's name.
    Key(String),
    /// Its number among the objects.
    Object(usize),
}

/// The way from one input to the rows of one matrix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Traced {
    /// The matrix.
    pub variable: Variable,
    /// How many rows the graph gives it.
    pub rows: u64,
    /// The input's name, or that of the node at which the walk ended.
    pub input: String,
    /// The op of that node, if the walk did not reach an input of the model.
    pub ended_at: Option<String>,
    /// The type of the values: int64 or string.
    pub key: DType,
    /// The formula.
    pub formula: Formula,
    /// The formula's vocabularies: each one's number in [`GraphTies::tables`], and the type of its keys.
    pub tables: Vec<(usize, DType)>,
}

/// What fills a lookup table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TableSource {
    /// These keys and values.
    Constants(Array, Array),
    /// The checkpoint's tensors of these names.
    Tensors(String, String),
    /// The lines of a file.
    File(TextFile),
}

/// A file that fills a lookup table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TextFile {
    /// Its name among a SavedModel's assets, or else its path on the machine that wrote the graph.
    pub name: String,
    /// Whether it is an asset.
    pub is_asset: bool,
    /// The columns of the keys and of the values. -2 is the whole line, and -1 its number.
    pub columns: [i64; 2],
    /// What parts the columns.
    pub delimiter: u8,
    /// What is added to a line's number.
    pub offset: i64,
    /// How many lines are taken, if not all.
    pub lines: Option<u64>,
}

/// The gathers that one input has on one matrix: each one's result in the walk, and its rows.
type Gathers = Vec<(usize, Range<u64>)>;

impl GraphTies {
    pub(super) fn trace(meta: &proto::MetaGraph, scopes: &[Scope<'_>]) -> Self {
        if !scopes.iter().flat_map(|scope| &scope.nodes).any(|node| GATHERS.contains(&node.op())) {
            return Self::of_layers(meta, scopes);
        }
        let calls = Calls::of(meta, scopes);
        let state = State::of(&calls);
        let mut ties = Self::default();
        let mut walk = Walk::new(&calls, &state);
        let mut found: BTreeMap<(Variable, u64, Origin), Gathers> = BTreeMap::new();
        for node in calls.nodes(|op| GATHERS.contains(&op)) {
            let Some(stored) = calls.input(&node, 0).and_then(|source| state.variable(source)) else {
                continue;
            };
            if let Some(matrix) = state.searched_matrix(&node) {
                ties.candidates.push((matrix, stored.variable));
                continue;
            }
            match walk.rows_of(&node).and_then(|traced| Ok((traced, stored.rows.clone()?))) {
                Ok(((result, origin), (rows, all))) => {
                    found.entry((stored.variable, all, origin)).or_default().push((result, rows));
                }
                Err(reason) => ties.untraced.push((stored.variable, reason)),
            }
        }
        let mut numbers = BTreeMap::new();
        let mut lookups = Vec::new();
        for ((variable, rows, origin), gathers) in found {
            // An input that is looked up in several ways counts as several.
            for (number, gathers) in (1..).zip(walk.lookups(gathers)) {
                let name = if number > 1 { format!("{}#{number}", origin.name) } else { origin.name.clone() };
                lookups.push((variable.clone(), rows, Origin { name, ..origin.clone() }, gathers));
            }
        }
        for (variable, rows, origin, gathers) in lookups {
            let (formula, tables) = walk.formula(gathers);
            let key = key_type(&formula, &tables);
            let number = |(table, key): &(usize, DType)| {
                let number = numbers.entry(*table).or_insert_with(|| {
                    ties.tables.push(state.source(*table).clone());
                    ties.tables.len() - 1
                });
                (*number, *key)
            };
            let tables = tables.iter().map(number).collect();
            let Origin { name: input, ended_at } = origin;
            ties.traced.push(Traced { variable, rows, input, ended_at, key, formula, tables });
        }
        ties.candidates.sort();
        ties.candidates.dedup();
        ties
    }

    /// For a Keras model that was saved without its traces, what its config refers to.
    fn of_layers(meta: &proto::MetaGraph, scopes: &[Scope<'_>]) -> Self {
        let objects = || meta.objects.iter().flat_map(|objects| objects.nodes.iter().enumerate());
        let with_child = |name: &'static str| {
            objects().filter_map(move |(layer, object)| {
                Some((layer, object.children.iter().find(|child| child.local_name == name)?.node_id as usize))
            })
        };
        let matrices = with_child("embeddings")
            .map(|(layer, matrix)| (layer, LayerState::Embeddings(Variable::Object(matrix))));
        let mut ties = Self { layers: matrices.collect(), ..Self::default() };
        if !ties.layers.is_empty() {
            let calls = Calls::of(meta, scopes);
            let state = State::of(&calls);
            for (layer, table) in with_child("lookup_table") {
                if let Ok(table) = state.table(Source::Object(table)) {
                    ties.layers.insert(layer, LayerState::Table(ties.tables.len()));
                    ties.tables.push(state.source(table).clone());
                }
            }
        }
        ties
    }
}

/// The type of a formula's input, which shows in what is done with it.
fn key_type(formula: &Formula, tables: &[(usize, DType)]) -> DType {
    let mut is_input = Vec::new();
    for Op { function, operands } in &formula.ops {
        let takes_input = operands.iter().any(|operand| is_input[*operand]);
        let is_text =
            |operand: &usize| matches!(formula.ops[*operand].function, Function::Constant(Id::Text(_)));
        let needs_text = match function {
            Function::Hash(..) | Function::Lower(_) | Function::StripPunctuation | Function::Word => true,
            Function::Find(table) => is_input[operands[0]] && tables[*table].1 == DType::String,
            _ => operands.iter().any(is_text),
        };
        if takes_input && needs_text {
            return DType::String;
        }
        is_input.push(match function {
            Function::Input => true,
            Function::Keep => is_input[operands[0]],
            Function::Select | Function::Binary(Binary::Add) => takes_input,
            _ => false,
        });
    }
    DType::Int64
}
