//! What a checkpoint's bytes are for.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{Checkpoint, Item};
use crate::array::DType;
use crate::format::TensorKind;
use crate::format::tensorflow::bundle::short_name;
use crate::format::tensorflow::model::tracked::OBJECT_GRAPH;
use crate::stored::Cells;
use crate::table::{Role, Table, Tensor};

/// What some bytes are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    /// Embeddings and variables.
    Weights,
    /// Slots, their own ids, and optimizers' counters.
    Optimizer,
    /// Tables' ids, frequencies, versions and admission filters.
    Ids,
    /// The object graph, step counters, iterators.
    Other,
}

impl Purpose {
    /// Every one.
    pub const ALL: [Self; 4] = [Self::Weights, Self::Optimizer, Self::Ids, Self::Other];

    /// What to call it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Weights => "weights",
            Self::Optimizer => "optimizer state",
            Self::Ids => "ids and counters",
            Self::Other => "other",
        }
    }

    /// What a tensor that is in no table is for.
    pub fn of(checkpoint: &Checkpoint, tensor: &Tensor, kind: TensorKind) -> Self {
        let name = short_name(&tensor.name);
        let is_metric = name.starts_with("keras_api/metrics/")
            || name.split('/').any(|part| matches!(part, "_metrics" | "_compile_metrics" | "_loss_tracker"));
        let bookkeeping = is_metric || [OBJECT_GRAPH, "global_step", "save_counter"].contains(&name);
        match kind {
            TensorKind::BloomFilter | TensorKind::InTable => Self::Ids,
            TensorKind::Dense if checkpoint.slots.is_state(&tensor.name) => Self::Optimizer,
            // An object's other attributes hold its configuration or an iterator's position.
            TensorKind::Dense if short_name(&tensor.name).contains("/.ATTRIBUTES/") => Self::Other,
            TensorKind::Dense if !bookkeeping && tensor.dtype != DType::Variant => Self::Weights,
            _ => Self::Other,
        }
    }
}

/// All that `table` stores, and what each part is for.
pub fn parts(table: &Table) -> Vec<(&Cells, Purpose)> {
    let mut found = Vec::new();
    for (number, store) in table.stores.iter().enumerate() {
        let only_slots = number > 0 && store.columns.iter().all(|column| column.role == Role::Slot);
        for run in &store.runs {
            found.push((&run.keys, if only_slots { Purpose::Optimizer } else { Purpose::Ids }));
            found.extend(run.cells.iter().zip(&store.columns).filter_map(|(cells, column)| {
                let purpose = match column.role {
                    Role::Values => Purpose::Weights,
                    Role::Slot => Purpose::Optimizer,
                    Role::Frequency | Role::Version | Role::Timestamp | Role::Eviction => Purpose::Ids,
                };
                Some((cells.as_ref()?, purpose))
            }));
        }
    }
    let filtered = table.filtered.iter().flat_map(|filtered| parts(filtered));
    found.extend(filtered.map(|(cells, _)| (cells, Purpose::Ids)));
    found
}

/// The bytes of the tensors that belong to a table and hold none of its [`parts`]: a slot's copy of the counters, or
/// the offsets of buckets. [`Sizes`] leaves them out.
pub fn bookkeeping(checkpoint: &Checkpoint) -> u64 {
    let cells = checkpoint.tables.iter().flat_map(|table| parts(table));
    let used: HashSet<&str> =
        cells.flat_map(|(cells, _)| cells.segments()).map(|segment| &*segment.tensor).collect();
    let tensors = checkpoint.bundle.tensors.iter().zip(&checkpoint.kinds);
    tensors
        .filter(|(tensor, kind)| {
            matches!(kind, TensorKind::InTable | TensorKind::Placeholder) && !used.contains(&*tensor.name)
        })
        .fold(0, |sum, (tensor, _)| sum.saturating_add(tensor.stored_bytes()))
}

/// How many numbers a model has learnt: the floats in its weights and in its tables' values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameters {
    /// The number.
    pub count: u64,
    /// Whether every table's rows are known. If not, its stored rows are counted.
    pub is_exact: bool,
}

impl Parameters {
    /// Of `checkpoint`, as far as its index tells.
    pub fn of(checkpoint: &Checkpoint) -> Self {
        let mut this = Self::of_tensors(checkpoint);
        checkpoint.tables.iter().for_each(|table| this.add_table(table));
        this
    }

    /// Of its tensors alone.
    pub(crate) fn of_tensors(checkpoint: &Checkpoint) -> Self {
        let weights = checkpoint.weights().filter(|tensor| tensor.dtype.is_float());
        Self {
            count: weights.map(Tensor::elements).fold(0, u64::saturating_add),
            is_exact: checkpoint.bundle.gaps.is_empty(),
        }
    }

    pub(crate) fn add_table(&mut self, table: &Table) {
        for (at, column) in
            table.columns().filter(|(_, column)| column.role == Role::Values && column.dtype.is_float())
        {
            let store = &table.stores[at.store];
            let rows = store.live_rows().unwrap_or(store.stored_rows());
            self.count = self.count.saturating_add(rows.saturating_mul(column.width()));
            self.is_exact &= store.live_rows().is_some() && table.gaps.is_empty();
        }
    }
}

impl std::fmt::Display for Parameters {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let about = if self.is_exact { "" } else { "about " };
        write!(f, "{about}{}", crate::text::counted(self.count, "parameter"))
    }
}

impl Checkpoint {
    /// The tensors that are weights, and in no table.
    pub fn weights(&self) -> impl Iterator<Item = &Tensor> {
        let is_weight =
            |(tensor, kind): &(&Tensor, TensorKind)| Purpose::of(self, tensor, *kind) == Purpose::Weights;
        self.tensors().filter(is_weight).map(|(tensor, _)| tensor)
    }
}

/// Bytes by [`Purpose`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sizes {
    weights: u64,
    optimizer: u64,
    ids: u64,
    other: u64,
}

impl Sizes {
    /// The sizes of all tables and tensors. They add up to [`Checkpoint::stored_bytes`].
    pub fn of(checkpoint: &Checkpoint) -> Self {
        let mut sizes = Self::default();
        checkpoint.items().for_each(|item| sizes.merge(Self::of_item(checkpoint, item)));
        sizes
    }

    /// The sizes of one table or tensor.
    pub(crate) fn of_item(checkpoint: &Checkpoint, item: Item<'_>) -> Self {
        let mut sizes = Self::default();
        match item {
            Item::Table(table) => {
                parts(table)
                    .into_iter()
                    .for_each(|(cells, purpose)| sizes.add(purpose, cells.stored_bytes()));
            }
            Item::Tensor(tensor, kind) => {
                sizes.add(Purpose::of(checkpoint, tensor, kind), tensor.stored_bytes())
            }
        }
        sizes
    }

    /// The bytes for `purpose`.
    pub fn get(mut self, purpose: Purpose) -> u64 {
        *self.field(purpose)
    }

    /// All bytes.
    pub fn total(self) -> u64 {
        Purpose::ALL.into_iter().fold(0, |sum, purpose| sum.saturating_add(self.get(purpose)))
    }

    /// The purposes that take any bytes.
    pub fn shares(self) -> impl Iterator<Item = (Purpose, u64)> {
        Purpose::ALL.into_iter().map(move |purpose| (purpose, self.get(purpose))).filter(|share| share.1 > 0)
    }

    pub(super) fn merge(&mut self, other: Self) {
        other.shares().for_each(|(purpose, bytes)| self.add(purpose, bytes));
    }

    fn add(&mut self, purpose: Purpose, bytes: u64) {
        *self.field(purpose) = self.get(purpose).saturating_add(bytes);
    }

    fn field(&mut self, purpose: Purpose) -> &mut u64 {
        match purpose {
            Purpose::Weights => &mut self.weights,
            Purpose::Optimizer => &mut self.optimizer,
            Purpose::Ids => &mut self.ids,
            Purpose::Other => &mut self.other,
        }
    }
}
