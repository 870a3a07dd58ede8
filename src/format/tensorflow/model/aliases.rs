//! The names that a model's author gave its variables. An object-based checkpoint stores them under others, such as
//! `layer_with_weights-5/embeddings`.

use std::collections::HashMap;
use std::sync::Arc;

use super::tracked::Tracked;
use crate::format::checkpoint::aliases::Aliases;
use crate::format::tensorflow::bundle::{Bundle, VARIABLE_VALUE, short_name};
use crate::format::tensorflow::names;

impl Aliases {
    /// Takes each variable's own name, and its path among the objects.
    pub fn find(bundle: &Bundle, objects: &Tracked) -> Self {
        let mut found: Vec<(String, &Arc<str>)> = Vec::new();
        for number in 0..objects.nodes.len() {
            let Some(value) = objects.value(number) else { continue };
            let Some(tensor) = bundle.tensor(&value.checkpoint_key) else { continue };
            if !is_default(&value.full_name) {
                found.push((value.full_name.clone(), &tensor.name));
            }
            found.push((objects.path(number), &tensor.name));
        }
        let mut owners: HashMap<&str, Option<&Arc<str>>> = HashMap::new();
        for (name, tensor) in &found {
            let owner = owners.entry(name).or_insert(Some(tensor));
            *owner = owner.filter(|owner| owner == tensor);
        }
        let mut aliases = Self::default();
        let mut settled = None;
        for (name, tensor) in found.iter().filter(|(name, _)| !name.is_empty() && owners[&**name].is_some()) {
            let is_stored = [name.clone(), format!("{name}{VARIABLE_VALUE}")]
                .iter()
                .any(|name| bundle.position(name).is_some());
            if !is_stored {
                aliases.stored.insert(name.clone(), Arc::clone(tensor));
            }
            // A variable's first usable name is the one to show, even if that is what it is stored under.
            let is_usable = !is_stored || name == short_name(tensor);
            if is_usable && settled != Some(tensor) {
                settled = Some(tensor);
                if !is_stored {
                    aliases.shown.insert(Arc::clone(tensor), name.clone());
                }
            }
        }
        aliases
    }
}

/// Whether TensorFlow made the name up, as it does for a variable that is given none.
pub(super) fn is_default(name: &str) -> bool {
    let stem = name.rsplit_once('_').filter(|(_, number)| names::digits::<u64>(number).is_some());
    stem.map_or(name, |(stem, _)| stem) == "Variable"
}
