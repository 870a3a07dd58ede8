//! What became of a table between two checkpoints, in a few figures. Trends and the gate are made of these.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::diff::{self, DiffOptions, ItemPair, Scale, TableDiff};
use crate::array::Id;
use crate::rows::norms::Norms;
use crate::run::Context;
use crate::table::tie::Tied;
use crate::table::{Run, Table, VALUES};
use crate::{Result, bail, text};

/// Regularisation may zero most of a partition that has fewer rows than this.
const FEWEST_ZEROED: u64 = 20;

/// A table or a matrix of embeddings, of either checkpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turnover {
    /// Its names, and which checkpoints have it.
    pub pair: ItemPair,
    /// Whether it holds vectors of floats.
    pub is_embedding: bool,
    /// How its ids and rows changed, if both have it.
    pub change: Result<Option<Change>>,
    /// For a matrix, the values that lead to other rows than before.
    pub rekeying: Option<Rekeying>,
}

/// How the ids and rows of a table changed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// The distinct ids that the old table has.
    pub ids_before: u64,
    /// The ids that only the new table has.
    pub added: u64,
    /// Those that only the old one has.
    pub removed: u64,
    /// The rows of the others.
    pub scale: Scale,
    /// The first partition in which most rows were zeroed, and their share.
    pub zeroed_partition: Option<(usize, f64)>,
    /// The norms of the new rows, if the comparison measured them.
    pub norms: Option<Norms>,
}

impl Change {
    /// What `diff` comes to. It was made with [`options`], and `new` is its new table.
    pub fn of(diff: &TableDiff, new: &Table) -> Self {
        let store = new.primary();
        let if_zeroed = |partition: usize| {
            let runs = &store.runs[store.runs_of(partition)];
            let rows: u64 = runs.iter().map(Run::rows).sum();
            let zeroed: u64 = runs.iter().map(|run| diff.changed.range_cardinality(run.positions())).sum();
            (zeroed >= FEWEST_ZEROED && zeroed * 2 > rows).then(|| (partition, zeroed as f64 / rows as f64))
        };
        let zeroed_partition = (0..new.partitions.len()).find_map(if_zeroed);
        let removed = diff.removed.len();
        Self {
            ids_before: diff.unchanged + removed,
            added: diff.added.len(),
            removed,
            scale: diff.scale,
            zeroed_partition,
            norms: diff.norms,
        }
    }
}

/// Values of a matrix's input that lead to other rows than before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rekeying {
    /// How many, if they can be listed. Those of a hash cannot, and a spread of values stands for them.
    pub values: Option<u64>,
    /// One of them.
    pub example: Id,
    /// How far their vectors are from their own old ones, if any are finite.
    pub from_own: Option<f64>,
    /// How far they are from the old vectors of the rows that they now lead to.
    pub from_place: Option<f64>,
    /// How many numbers those distances rest on.
    pub elements: u64,
}

impl Rekeying {
    /// The values in words.
    pub fn values_text(&self) -> String {
        let values = self.values.map_or("values".into(), |values| text::counted(values, "value"));
        format!("{values}, such as {:?}", self.example.to_string())
    }
}

/// The comparison that a [`Change`] needs.
pub fn options() -> DiffOptions {
    DiffOptions { columns: vec![VALUES.into()], tolerance: None, only_scale: true, with_norms: false }
}

/// The values that lead to other rows under `new` than under `old`, if there are any.
pub async fn rekeying(context: &Context, [old, new]: [&Arc<Tied>; 2]) -> Result<Option<Rekeying>> {
    let is_listed = old.has_vocabulary() && new.has_vocabulary();
    if !is_listed && old.tie.disagreement(&new.tie).is_none() {
        return Ok(None);
    } else if !is_listed && old.tie.key != new.tie.key {
        bail!(
            Damaged,
            "its input took {} and now takes {}, so values cannot be compared",
            old.tie.key,
            new.tie.key
        );
    }
    let moved = new.moved_since(old);
    let Some(example) = moved.first().cloned() else { return Ok(None) };
    let distance = async |before: Table, now: Arc<Table>| {
        let diff = diff::tables(context, Arc::new(before), now, &options()).await?;
        Ok::<_, crate::Error>(diff.scale.distance())
    };
    let in_place = Arc::new(Tied { tie: new.tie.clone(), matrix: old.matrix.clone() });
    let now = Arc::new(new.of_values(&moved));
    let from_own = distance(old.of_values(&moved), now.clone()).await?;
    let from_place = match distance(in_place.of_values(&moved), now).await? {
        // The values lead to rows that the old matrix does not have, so the other rows stand in.
        None => distance(old.matrix.clone(), Arc::new(new.matrix.clone())).await?,
        found => found,
    };
    let store = new.matrix.primary();
    let rows = store.stored_rows().min(moved.len() as u64);
    Ok(Some(Rekeying {
        values: is_listed.then_some(moved.len() as u64),
        example,
        from_own,
        from_place,
        elements: rows.saturating_mul(store.columns[0].width()),
    }))
}
