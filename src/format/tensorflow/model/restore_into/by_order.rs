//! A restore into a SavedModel that keeps no layers, as those of Keras 3 do not.
//!
//! The model's code restores by the order of its layers. The export has only its variables' names and their order.

use std::collections::{BTreeMap, HashSet};

use super::by_name::{self, answering, name_of, variables};
use super::{Consequence, Forecast, Mismatch, misfit};
use crate::format::checkpoint::Checkpoint;
use crate::table::Tensor;

pub(super) fn restore(checkpoint: &Checkpoint, model: &Checkpoint) -> Forecast {
    let mut forecast = by_name::into_saved(checkpoint, model);
    forecast.lacks_layers = true;
    let state: HashSet<&str> = variables(checkpoint)
        .filter(|tensor| checkpoint.slots.is_state(&tensor.name))
        .map(|tensor| name_of(checkpoint, tensor))
        .collect();
    forecast.differences.retain(|difference| !state.contains(&*difference.name));

    // The order of two variables is known on both sides if their keys differ only in their places in lists.
    let mut lists: BTreeMap<_, Vec<(&Tensor, &Tensor)>> = BTreeMap::new();
    for wanted in model.weights() {
        if let Some(own) = answering(checkpoint, name_of(model, wanted)) {
            lists.entry([wanted, own].map(without_places)).or_default().push((wanted, own));
        }
    }
    for mut pairs in lists.into_values() {
        let mut in_places = Vec::from_iter(pairs.iter().map(|(_, own)| *own));
        in_places.sort_by(|a, b| natord::compare(&a.name, &b.name));
        pairs.sort_by(|a, b| natord::compare(&a.0.name, &b.0.name));
        for ((wanted, own), stored) in
            pairs.into_iter().zip(in_places).filter(|(pair, stored)| pair.1.name != stored.name)
        {
            let consequence = misfit(wanted, stored).map_or(Consequence::LoadsWrong, |_| Consequence::Fails);
            let detail = format!(
                "The layers are in another order, so it is inferred that its place has {}.",
                name_of(checkpoint, stored)
            );
            forecast.add(Mismatch::Moved, name_of(model, wanted), consequence, detail);
            forecast.matched -= u64::from(misfit(wanted, own).is_none());
        }
    }
    forecast
}

fn without_places(tensor: &Tensor) -> Vec<&str> {
    tensor.name.split('/').filter(|part| part.parse::<u64>().is_err()).collect()
}
