//! A restore that asks for each variable by name, as a v1 Saver does.

use std::collections::{HashMap, HashSet};

use super::tables::if_missing;
use super::{Consequence, Forecast, Mismatch};
use crate::format::TensorKind;
use crate::format::checkpoint::{Checkpoint, Item};
use crate::format::tensorflow::bundle::short_name;
use crate::format::tensorflow::graph::Graph;
use crate::format::tensorflow::graph::facts::Facts;
use crate::format::tensorflow::model::saver::renames::{self, ShapedName, SpareNames, without_parts};
use crate::format::tensorflow::model::saver::{self, Misfit, Unmet};
use crate::format::tensorflow::model::tracked::OBJECT_GRAPH;
use crate::stored::Checksum;
use crate::table::{Column, Outcome, Table, Tensor};
use crate::{Result, bail, text};

const NOT_FOUND: &str = "The restore fails with \"not found in checkpoint\".";
const BY_SAVER: &str = "The model restores by name, as a v1 Saver does.";

/// A name that the model asks for in vain.
struct Missing<'a> {
    name: ShapedName<'a>,
    consequence: Consequence,
    /// That in words.
    outcome: &'a str,
}

impl<'a> Missing<'a> {
    fn with(name: ShapedName<'a>, outcome: &'a Outcome) -> Self {
        let consequence = if_missing(outcome);
        Self {
            name,
            consequence,
            outcome: if consequence == Consequence::Fails { NOT_FOUND } else { &outcome.advice },
        }
    }
}

/// The tensors of `checkpoint` that a restore loads into variables.
pub(super) fn variables(checkpoint: &Checkpoint) -> impl Iterator<Item = &Tensor> {
    let is_variable = |(tensor, kind): &(&Tensor, TensorKind)| {
        // Objects other than variables keep attributes too, such as an iterator's state.
        let is_other_attribute = short_name(&tensor.name).contains("/.ATTRIBUTES/");
        *kind == TensorKind::Dense
            && !is_other_attribute
            && ![OBJECT_GRAPH, "save_counter"].contains(&short_name(&tensor.name))
    };
    checkpoint.tensors().filter(is_variable).map(|(tensor, _)| tensor)
}

/// What its author calls `tensor`, which is of `checkpoint`.
pub(super) fn name_of<'a>(checkpoint: &'a Checkpoint, tensor: &'a Tensor) -> &'a str {
    short_name(checkpoint.aliases.shown(&tensor.name))
}

/// The tensor that answers to `name`. An object-based checkpoint answers to its variables' own names too.
pub(super) fn answering<'a>(checkpoint: &'a Checkpoint, name: &str) -> Option<&'a Tensor> {
    checkpoint.bundle.tensor(checkpoint.aliases.stored(name).unwrap_or(name))
}

/// Restores `checkpoint` into the model that saved `model`.
pub(super) fn into_saved(checkpoint: &Checkpoint, model: &Checkpoint) -> Forecast {
    let has_objects = !model.objects.nodes.is_empty();
    let mut forecast = Forecast::default();
    forecast.notes.push(match has_objects {
        true => {
            "Variables are matched by their own names, because the two have no objects in common to go by."
                .into()
        }
        false => BY_SAVER.into(),
    });
    // Only a graph tells whether a restore checks a variable's shape.
    let graph = model.graph.as_deref().filter(|_| !has_objects);
    let misfits = graph
        .map(|graph| saver::unmet(graph, &Facts::of(graph), &checkpoint.bundle, &[]).mismatches)
        .unwrap_or_default();
    let stated: HashMap<&str, Consequence> =
        misfits.iter().map(|misfit| (&*misfit.name, consequence_of(misfit))).collect();
    let mut used = HashSet::new();
    let mut missing = Vec::new();
    for wanted in variables(model) {
        let name = name_of(model, wanted);
        let shaped = ShapedName { name, ..ShapedName::of(wanted) };
        match answering(checkpoint, name) {
            Some(stored) => {
                used.insert(&*stored.name);
                let if_reshaped = if has_objects { Consequence::Fails } else { Consequence::FailsOrSpoils };
                forecast.load(name, wanted, stored, stated.get(name).copied().unwrap_or(if_reshaped));
            }
            None if has_objects => missing.push(Missing {
                name: shaped,
                consequence: Consequence::Initialises,
                outcome: "It keeps its initial values.",
            }),
            None => {
                missing.push(Missing { name: shaped, consequence: Consequence::Fails, outcome: NOT_FOUND })
            }
        }
    }
    for wanted in &model.tables {
        match checkpoint.item(&wanted.name) {
            Ok(Item::Table(stored)) if stored.name == wanted.name => {
                used.insert(&stored.name);
                forecast.load_table(wanted, stored);
            }
            _ => {
                let name = ShapedName { name: &wanted.name, shape: None };
                missing.push(Missing::with(name, &wanted.restore.outcomes.missing_table));
            }
        }
    }
    forecast.add_rest(checkpoint, &used, missing);
    forecast
}

/// Restores `checkpoint` by the saver of `graph`.
pub(super) fn into_graph(checkpoint: &Checkpoint, graph: &Graph) -> Result<Forecast> {
    if !graph.objects.is_empty() {
        bail!(
            BadRequest,
            "this SavedModel restores by its objects, and its folder `variables` has their names. Add that"
        );
    } else if saver::expected_names(graph) == 0 {
        bail!(
            BadRequest,
            "the graph has no saver that lists its tensors. Give a checkpoint that the model has written"
        );
    }
    let facts = Facts::of(graph);
    let tables: Vec<&Table> = checkpoint.tables.iter().map(|table| &**table).collect();
    let Unmet { asked, missing: unmet, mismatches, .. } =
        saver::unmet(graph, &facts, &checkpoint.bundle, &tables);
    let mut forecast = Forecast { notes: vec![BY_SAVER.into()], ..Forecast::default() };
    let mut used: HashSet<&str> =
        variables(checkpoint).map(|tensor| &*tensor.name).filter(|name| asked.contains(*name)).collect();
    forecast.matched = used.len().saturating_sub(mismatches.len()) as u64;
    for misfit in &mismatches {
        let words = format!("The model wants {}, and the checkpoint has {}", misfit.expected, misfit.found);
        forecast.add_reshaped(&misfit.name, &words, consequence_of(misfit));
    }
    let shapes: HashMap<String, &[i64]> = facts
        .embedding_variables
        .iter()
        .filter_map(|(stem, op)| Some((without_parts(stem), op.shape("shape")?)))
        .collect();
    let mut unmeasured = Vec::new();
    for table in tables.into_iter().filter(|table| is_asked_for(table, &asked)) {
        used.insert(&table.name);
        let before = forecast.differences.len();
        let Ok(stored) = table.vectors().map(|at| table.column(at)) else {
            forecast.matched += 1;
            continue;
        };
        let of_variable =
            shapes.get(&table.name).map(|shape| (stored.dtype, shape.iter().product::<i64>() as u64));
        let of_tfra =
            facts.tfra_types.get(&*table.name.replace('/', "_")).map(|(_, dtype, width)| (*dtype, *width));
        match of_variable.or(of_tfra) {
            Some((dtype, width)) => forecast.load_column(
                &table.name,
                &Column { dtype, shape: vec![width], ..stored.clone() },
                stored,
            ),
            None => unmeasured.push(&table.name),
        }
        forecast.matched += u64::from(forecast.differences.len() == before);
    }
    if !unmeasured.is_empty() {
        forecast.notes.push(format!(
            "Widths are not compared for {}, because the graph does not state them. A checkpoint of the model does.",
            text::examples(&unmeasured)
        ));
    }
    let mut missing = Vec::new();
    for (name, (shape, outcome)) in &unmet {
        let Some(stored) = answering(checkpoint, name) else {
            missing.push(Missing::with(ShapedName { name, shape: shape.clone() }, outcome));
            continue;
        };
        used.insert(&stored.name);
        match (shape, ShapedName::of(stored).shape) {
            (Some(wants), Some(has)) if !renames::fits(wants, &has) => {
                let [wants, has] = [wants, &has].map(|shape| text::shape(shape));
                let misfit = format!("The model wants {wants}, and the checkpoint has {has}");
                forecast.add_reshaped(name, &misfit, Consequence::FailsOrSpoils);
            }
            _ => forecast.matched += 1,
        }
    }
    forecast.add_rest(checkpoint, &used, missing);
    Ok(forecast)
}

fn consequence_of(misfit: &Misfit) -> Consequence {
    if misfit.unchecked { Consequence::LoadsWrong } else { Consequence::Fails }
}

/// Whether a saver that has `asked` for these names restores `table`. It does not list what lies in side files.
fn is_asked_for(table: &Table, asked: &HashSet<String>) -> bool {
    let segments = table.primary().runs.iter().flat_map(|run| run.keys.segments());
    let tensors: Vec<&str> = segments
        .filter(|segment| segment.checksum != Checksum::None)
        .map(|segment| &*segment.tensor)
        .collect();
    asked.contains(&table.name) || tensors.is_empty() || tensors.into_iter().any(|name| asked.contains(name))
}

impl Forecast {
    /// Notes the `missing` names, which may have moved, and what else `checkpoint` has besides the `used` names.
    fn add_rest(&mut self, checkpoint: &Checkpoint, used: &HashSet<&str>, missing: Vec<Missing<'_>>) {
        let tensors = variables(checkpoint).filter(|tensor| !used.contains(&*tensor.name));
        let tensors =
            tensors.map(|tensor| ShapedName { name: name_of(checkpoint, tensor), ..ShapedName::of(tensor) });
        let tables = checkpoint.tables.iter().filter(|table| !used.contains(&*table.name));
        let spare: Vec<ShapedName<'_>> =
            tensors.chain(tables.map(|table| ShapedName { name: &table.name, shape: None })).collect();
        let index = SpareNames::of(&spare);
        let mut moved = HashSet::new();
        for Missing { name, consequence, outcome } in missing {
            let stored: Vec<&str> = index.holding(&name).iter().map(|stored| stored.name).collect();
            if stored.is_empty() {
                self.add(Mismatch::Missing, name.name, consequence, outcome);
            } else {
                let detail = format!(
                    "Going by names and shapes, it is stored as {}. {outcome}",
                    text::examples(&stored)
                );
                self.add(Mismatch::Moved, name.name, consequence.min(Consequence::LosesValues), detail);
                moved.extend(stored);
            }
        }
        spare
            .iter()
            .filter(|stored| !moved.contains(stored.name))
            .for_each(|stored| self.add_unused(stored.name));
    }
}
