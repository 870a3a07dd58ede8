//! The optimizer state among a checkpoint's dense tensors. A table's slots are its columns instead.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A tensor that is kept for a variable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    /// The variable's tensor.
    pub variable: Arc<str>,
    /// The slot's name, such as `m` or `Adam_1`.
    pub name: String,
    /// The slot's tensor.
    pub tensor: Arc<str>,
    /// The optimizer. `None` for what is only named and shaped like a slot, such as a moving average.
    pub optimizer: Option<String>,
    /// Whether the tie follows from names, and is not stated by the object graph.
    pub inferred: bool,
}

/// A checkpoint's dense optimizer state.
#[derive(Clone, Debug, Default)]
pub struct Slots {
    /// The slots, sorted by variable.
    pub all: Vec<Slot>,
    by_tensor: HashMap<Arc<str>, usize>,
    /// Optimizers' tensors that serve no one variable, such as step counters.
    pub(in crate::format) unattached: HashSet<Arc<str>>,
}

impl Slots {
    /// The slots `all`, and optimizers' tensors that are `unattached` to any variable.
    pub(in crate::format) fn new(mut all: Vec<Slot>, unattached: HashSet<Arc<str>>) -> Self {
        all.sort_by(|a, b| (&a.variable, &a.optimizer, &a.name).cmp(&(&b.variable, &b.optimizer, &b.name)));
        all.dedup();
        let by_tensor = all.iter().enumerate().map(|(at, slot)| (slot.tensor.clone(), at)).collect();
        Self { all, by_tensor, unattached }
    }

    /// The slots of the tensor `variable`.
    pub fn of(&self, variable: &str) -> &[Slot] {
        let rest = &self.all[self.all.partition_point(|slot| *slot.variable < *variable)..];
        &rest[..rest.partition_point(|slot| *slot.variable == *variable)]
    }

    /// The slot that `tensor` is.
    pub(crate) fn held_by(&self, tensor: &str) -> Option<&Slot> {
        self.by_tensor.get(tensor).map(|at| &self.all[*at])
    }

    /// Whether `tensor` is an optimizer's state.
    pub(crate) fn is_state(&self, tensor: &str) -> bool {
        self.held_by(tensor).is_some_and(|slot| slot.optimizer.is_some())
            || self.unattached.contains(tensor)
            || tensor.contains("/.OPTIMIZER_SLOT/")
    }
}
