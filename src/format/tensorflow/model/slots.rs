//! Ties each dense optimizer slot to its variable and optimizer.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::shares;
use super::tracked::Tracked;
use crate::format::TensorKind;
use crate::format::checkpoint::slots::{Slot, Slots};
use crate::format::tensorflow::bundle::{Bundle, VARIABLE_VALUE, short_name, unescape};
use crate::format::tensorflow::family::optimizers::{optimizer_named, without_scopes};
use crate::table::Tensor;

impl Slots {
    /// Finds the slots among the dense tensors of `bundle`.
    pub fn find(bundle: &Bundle, kinds: &[TensorKind], objects: &Tracked) -> Self {
        let dense = |name: &str| {
            bundle.position(name).filter(|at| kinds[*at] == TensorKind::Dense).map(|at| &bundle.tensors[at])
        };
        let mut slots = Self::default();
        slots.add_tracked(objects, &dense);
        let known: HashSet<Arc<str>> = slots.all.iter().map(|slot| slot.tensor.clone()).collect();
        let tensors = bundle.tensors.iter().zip(kinds);
        for (tensor, _) in
            tensors.filter(|(tensor, kind)| **kind == TensorKind::Dense && !known.contains(&tensor.name))
        {
            if tensor.name.contains("/.ATTRIBUTES/") {
                slots.all.extend(by_path(tensor, &dense));
            } else if let Some(slot) = by_name(bundle, tensor, &dense) {
                slots.all.push(slot);
            } else if is_optimizer_state(tensor.name.rsplit('/').next().unwrap_or_default()) {
                slots.unattached.insert(tensor.name.clone());
            }
        }
        Self::new(slots.all, slots.unattached)
    }

    fn add_tracked<'a>(&mut self, objects: &Tracked, dense: &impl Fn(&str) -> Option<&'a Tensor>) {
        let tensor = |number: usize| dense(&objects.value(number)?.checkpoint_key);
        let variables = || (0..objects.nodes.len()).filter_map(|n| Some((n, objects.value(n)?, tensor(n)?)));
        // Newer Keras optimizers keep no references. Their variables' own names lead to the weights, if unique.
        let mut weights: HashMap<String, Option<&Tensor>> = HashMap::new();
        for (_, value, tensor) in variables().filter(|(number, ..)| objects.owners[*number].is_none()) {
            weights
                .entry(value.full_name.replace('/', "_"))
                .and_modify(|twin| *twin = None)
                .or_insert(Some(tensor));
        }
        for (number, value, state) in variables() {
            let Some(optimizer) = objects.owners[number] else { continue };
            // Keras 2 writes `Adam/m/dense/kernel`, or `m/dense/kernel` outside `fit`. Keras 3 writes
            // `adam/dense_kernel_momentum`.
            let rest = value.full_name.split_once('/').map_or("", |(_, rest)| rest);
            let ends = rest.rmatch_indices('_').take(3).map(|(at, _)| (&rest[at + 1..], &rest[..at]));
            let starts = [rest, &value.full_name].into_iter().filter_map(|name| name.split_once('/'));
            let tie = starts.chain(ends).find_map(|(name, weight)| {
                let weight = (*weights.get(&weight.replace('/', "_"))?)?;
                (weight.shape == state.shape)
                    .then(|| slot(weight, name, state, Some(objects.path(optimizer))))
            });
            self.all.extend(tie);
            self.unattached.insert(state.name.clone());
        }
        for (number, node) in
            objects.nodes.iter().enumerate().filter(|(_, node)| !node.slot_variables.is_empty())
        {
            let optimizer = objects.path(number);
            self.all.extend(node.slot_variables.iter().filter_map(|stated| {
                let variable = tensor(stated.original_variable_node_id as usize)?;
                let state = tensor(stated.slot_variable_node_id as usize)?;
                Some(Slot {
                    inferred: false,
                    ..slot(variable, &stated.slot_name, state, Some(optimizer.clone()))
                })
            }));
        }
    }
}

fn slot(variable: &Tensor, name: &str, tensor: &Tensor, optimizer: Option<String>) -> Slot {
    Slot {
        variable: variable.name.clone(),
        name: name.into(),
        tensor: tensor.name.clone(),
        optimizer,
        inferred: true,
    }
}

/// Reads `<variable>/.OPTIMIZER_SLOT/<optimizer>/<slot>`, for when the object graph is lost.
fn by_path<'a>(tensor: &Tensor, dense: &impl Fn(&str) -> Option<&'a Tensor>) -> Option<Slot> {
    let (variable, rest) = short_name(&tensor.name).split_once("/.OPTIMIZER_SLOT/")?;
    let (optimizer, name) = rest.rsplit_once('/').unwrap_or(("", rest));
    Some(slot(
        dense(&format!("{variable}{VARIABLE_VALUE}"))?,
        &unescape(name),
        tensor,
        Some(unescape(optimizer)),
    ))
}

/// Reads `[scopes/]<variable>[/part_0]/<slot>`, and Mesh TensorFlow's `<variable>_slot_<slot>`.
fn by_name<'a>(
    bundle: &Bundle,
    tensor: &Tensor,
    dense: &impl Fn(&str) -> Option<&'a Tensor>,
) -> Option<Slot> {
    if let Some((variable, name)) = tensor.name.rsplit_once("_slot_")
        && matches!(name, "m" | "v" | "vr" | "vc")
    {
        return Some(slot(dense(variable)?, name, tensor, Some("Adafactor".into())));
    }
    let (stem, name) = tensor.name.rsplit_once('/')?;
    let whole = shares::variable_of(bundle, tensor).map(|variable| &*variable.name);
    [Some(stem), whole].into_iter().flatten().find_map(|stem| {
        without_scopes(stem).find_map(|(scopes, variable)| {
            let variable = dense(variable)?;
            let optimizer = std::iter::once(name).chain(scopes.split('/')).find_map(optimizer_named);
            let fits = match optimizer {
                Some(_) => variable.shape.starts_with(&tensor.shape),
                None => {
                    (scopes.is_empty() || name == "ExponentialMovingAverage")
                        && !tensor.shape.is_empty()
                        && variable.shape == tensor.shape
                }
            };
            fits.then(|| slot(variable, name, tensor, optimizer.map(String::from)))
        })
    })
}

/// Adam's powers, and slots whose variable was not saved.
fn is_optimizer_state(name: &str) -> bool {
    ["beta1_power", "beta2_power"].iter().any(|power| name.starts_with(power))
        || optimizer_named(name).is_some_and(|optimizer| name.starts_with(optimizer))
}
