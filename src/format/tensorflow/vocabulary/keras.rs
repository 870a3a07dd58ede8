//! Keras 2 can save a model without tracing it (`save_traces=False`). The graph then only fills the lookup tables,
//! and the config says which layer feeds which.

use std::collections::{BTreeMap, HashMap};

use prost::Message;
use serde_json::Value;

use crate::array::{DType, Id};
use crate::format::tensorflow::graph::ties::{LayerState, Traced, Variable};
use crate::table::tie::{Binary, BucketHash, Formula, Function, Gather, Op};
use crate::{Result, proto};

pub(crate) const METADATA: &str = "keras_metadata.pb";

/// Layers that pass each value on as it is.
const MOVERS: [&str; 2] = ["Flatten", "Reshape"];
/// How many layers may lie between an input and a matrix.
const DEEPEST: usize = 32;

struct Layer {
    /// Its number among the objects.
    object: usize,
    class: String,
    config: Value,
}

/// The layers by name, unless several have it, and the layers that feed each; `None` for the input of a model.
struct Model {
    layers: HashMap<String, Option<Layer>>,
    feeders: HashMap<String, Vec<Option<String>>>,
}

/// The ways from inputs to the matrix of the `Embedding` layer that `is_it` accepts, which has so many `rows`.
pub(super) fn trace(
    metadata: &[u8],
    states: &BTreeMap<usize, LayerState>,
    is_it: impl Fn(&Variable) -> bool,
    rows: u64,
) -> Result<Vec<Traced>> {
    let model = Model::parse(metadata)?;
    let mut traced = Vec::new();
    for (name, layer) in &model.layers {
        let Some(layer) = layer.as_ref().filter(|layer| layer.class == "Embedding") else { continue };
        let Some(LayerState::Embeddings(variable)) = states.get(&layer.object) else { continue };
        for feeder in model.feeders.get(name).into_iter().flatten().flatten().filter(|_| is_it(variable)) {
            traced.extend(model.follow(feeder, states, variable, rows));
        }
    }
    traced.sort_by(|a, b| a.input.cmp(&b.input));
    traced.dedup();
    Ok(traced)
}

impl Model {
    fn parse(metadata: &[u8]) -> Result<Self> {
        let mut model = Self { layers: HashMap::new(), feeders: HashMap::new() };
        for node in proto::KerasMetadata::decode(metadata)?.nodes {
            // Python writes `Infinity`, which is no JSON. Such a layer is unknown, and ends a way.
            let Ok(mut about) = serde_json::from_str::<Value>(&node.metadata) else { continue };
            let [class, name] =
                ["class_name", "name"].map(|field| about[field].as_str().unwrap_or_default().to_owned());
            let Some(config) = about.get_mut("config").map(Value::take) else { continue };
            model.add_feeders(&class, &config);
            let layer = Layer { object: node.node_id as usize, class, config };
            model.layers.entry(name).and_modify(|twin| *twin = None).or_insert(Some(layer));
        }
        Ok(model)
    }

    fn add_feeders(&mut self, class: &str, config: &Value) {
        let mut before = None;
        for layer in config["layers"].as_array().into_iter().flatten() {
            let name = layer["config"]["name"].as_str().unwrap_or_default();
            let feeders = self.feeders.entry(name.into()).or_default();
            if class == "Sequential" {
                feeders.push(before.replace(name.to_owned()));
            }
            // Each call lists its inputs, each as the name of a layer and some numbers.
            let calls = layer["inbound_nodes"].as_array().into_iter().flatten();
            feeders.extend(
                calls.map(|inputs| inputs[0][0].as_str().filter(|_| inputs[1].is_null()).map(String::from)),
            );
        }
    }

    /// The one layer that feeds the one called `name`.
    fn feeder(&self, name: &str) -> Option<&str> {
        if let [only] = &self.feeders.get(name)?[..] { only.as_deref() } else { None }
    }

    fn layer(&self, name: &str) -> Option<&Layer> {
        self.layers.get(name)?.as_ref()
    }

    fn before_movers<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        let names = std::iter::successors(Some(name), |name| self.feeder(name));
        names.take(DEEPEST).find(|name| self.layer(name).is_none_or(|layer| !MOVERS.contains(&&*layer.class)))
    }

    /// The way through the layer that feeds a matrix, if that is one that turns values into rows.
    fn follow(
        &self,
        feeder: &str,
        states: &BTreeMap<usize, LayerState>,
        variable: &Variable,
        rows: u64,
    ) -> Option<Traced> {
        let name = self.before_movers(feeder)?;
        let Layer { object, class, config } = self.layer(name)?;
        let source = self.feeder(name).and_then(|feeder| self.before_movers(feeder));
        let source = source.and_then(|source| Some((source, self.layer(source)?)));
        let input = source.filter(|(_, layer)| layer.class == "InputLayer");
        if config["output_mode"] != "int" || config["invert"] == true {
            return None;
        }
        let mut builder = Builder(vec![Op { function: Function::Input, operands: Vec::new() }]);
        let (key, op, tables) = match (&**class, states.get(object)) {
            ("StringLookup" | "IntegerLookup", Some(LayerState::Table(table))) => {
                let key = if class == "StringLookup" { DType::String } else { DType::Int64 };
                (key, builder.lookup(config, key)?, vec![(*table, key)])
            }
            ("Hashing", _) => {
                let key = if input?.1.config["dtype"] == "string" { DType::String } else { DType::Int64 };
                (key, builder.hashing(config, key)?, Vec::new())
            }
            _ => return None,
        };
        Some(Traced {
            variable: variable.clone(),
            rows,
            input: source.map_or(name, |(source, _)| source).into(),
            ended_at: input.is_none().then(|| source.map_or(class, |(_, layer)| &layer.class).clone()),
            key,
            formula: Formula { ops: builder.0, gathers: vec![Gather { op, rows: 0..rows }] },
            tables,
        })
    }
}

/// Operations, of which the first is the input.
struct Builder(Vec<Op>);

const INPUT: usize = 0;

impl Builder {
    fn add(&mut self, function: Function, operands: &[usize]) -> usize {
        self.0.push(Op { function, operands: operands.into() });
        self.0.len() - 1
    }

    fn constant(&mut self, value: impl Into<Id>) -> usize {
        self.add(Function::Constant(value.into()), &[])
    }

    fn with(&mut self, function: Binary, operand: usize, constant: impl Into<Id>) -> usize {
        let constant = self.constant(constant);
        self.add(Function::Binary(function), &[operand, constant])
    }

    /// Row 0 for `mask`, if there is one, and `row` for any other value.
    fn masked(&mut self, mask: &Value, row: usize) -> usize {
        let Some(mask) = mask.as_str().map(Id::from).or(mask.as_i64().map(Id::from)) else { return row };
        let is_mask = self.with(Binary::Equal, INPUT, mask);
        let zero = self.constant(0);
        self.add(Function::Select, &[is_mask, zero, row])
    }

    /// The mask, the rows for unknown values, and then the table's, which are already offset.
    fn lookup(&mut self, config: &Value, key: DType) -> Option<usize> {
        let buckets = config["num_oov_indices"].as_i64()?;
        let first = i64::from(!config["mask_token"].is_null());
        let fallback = match (buckets, key) {
            (..=0, _) => self.constant(-1),
            (1, _) => self.constant(first),
            _ => {
                let bucket = match key {
                    DType::String => self.add(Function::Hash(BucketHash::Farm, buckets as u64), &[INPUT]),
                    _ => self.with(Binary::Remainder, INPUT, buckets),
                };
                self.with(Binary::Add, bucket, first)
            }
        };
        let row = self.add(Function::Find(0), &[INPUT, fallback]);
        Some(self.masked(&config["mask_token"], row))
    }

    fn hashing(&mut self, config: &Value, key: DType) -> Option<usize> {
        let bins = config["num_bins"].as_i64().filter(|bins| *bins > 0)?;
        let mask = if bins > 1 { &config["mask_value"] } else { &Value::Null };
        // A tuple is written as an object.
        let salt = config["salt"].get("items").unwrap_or(&config["salt"]);
        let hash = match (salt.as_u64(), salt[0].as_u64().zip(salt[1].as_u64())) {
            (Some(salt), _) => BucketHash::Sip(salt, salt),
            (_, Some((first, second))) => BucketHash::Sip(first, second),
            _ => salt.is_null().then_some(BucketHash::Farm)?,
        };
        let first = i64::from(!mask.is_null());
        let text = if key == DType::String { INPUT } else { self.add(Function::Decimal, &[INPUT]) };
        let bucket = self.add(Function::Hash(hash, (bins - first) as u64), &[text]);
        let row = self.with(Binary::Add, bucket, first);
        Some(self.masked(mask, row))
    }
}
