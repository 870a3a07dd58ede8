//! The ways in which tables are stored. Each family looks through the tensors that no earlier one has claimed,
//! and builds [`Table`]s from those that it recognises.

mod elsewhere;
mod embedding_variable;
mod hash_table;
mod lookup_table;
pub mod optimizers;
mod tfra;

pub(crate) use embedding_variable::outcomes as variable_outcomes;
pub(crate) use hash_table::outcomes as hash_table_outcomes;
pub(crate) use lookup_table::DENSE_HASH_TABLE;

pub(crate) use tfra::side_file_variables;

use super::bundle::Bundle;
use super::graph::facts::Facts;
use crate::format::discover::{Candidate, Folder};
use crate::format::found::{Found, TensorKind, Types};
use crate::stored::Reader;
use crate::table::Tensor;

/// What families may consult.
pub struct Evidence<'a> {
    /// For the few small tensors that say how to read a table.
    pub reader: &'a Reader,
    /// All files.
    pub folder: &'a Folder,
    /// The checkpoint among them.
    pub candidate: &'a Candidate,
    /// Its tensors.
    pub bundle: &'a Bundle,
    /// What its graph states.
    pub facts: Facts<'a>,
    /// What the user states.
    pub types: &'a [Types],
}

/// Finds every table.
pub(crate) async fn recognise(evidence: &Evidence<'_>) -> Found {
    let mut found = Found::among(evidence.bundle);
    hash_table::recognise(evidence, &mut found);
    embedding_variable::recognise(evidence, &mut found).await;
    tfra::recognise(evidence, &mut found).await;
    lookup_table::recognise(evidence, &mut found);
    elsewhere::recognise(evidence, &mut found);
    found.tables.sort_by(|a, b| a.name.cmp(&b.name));
    found
}

/// The keys and values tensors of the pair that `keys` starts, and their common stem.
fn key_value_pair<'a>(bundle: &'a Bundle, keys: &'a Tensor) -> Option<(&'a str, &'a Tensor)> {
    let stem = keys.name.strip_suffix("-keys").filter(|_| keys.dtype.is_key() && !keys.shape.is_empty())?;
    Some((stem, bundle.tensor(&format!("{stem}-values")).filter(|values| !values.shape.is_empty())?))
}
