//! What the names of TensorFlow 1's slots say.

use crate::format::tensorflow::names;

/// The default names of optimizers in TensorFlow, Keras and DeepRec.
const OPTIMIZERS: [&str; 20] = [
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "AdagradDA",
    "AdagradDecay",
    "AdagradDecayV2",
    "Adam",
    "AdamAsync",
    "Adamax",
    "AdamW",
    "AdamWeightDecayOptimizer",
    "Ftrl",
    "LAMB",
    "LazyAdam",
    "Momentum",
    "Nadam",
    "ProximalAdagrad",
    "RMSProp",
    "SGD",
    "Lion",
];
/// Scopes that may stand before a variable's name in its slot's.
const MOST_SCOPES: usize = 8;

/// The optimizer in `Adam`, `Adam_1` or `adam_m`.
pub(crate) fn optimizer_named(segment: &str) -> Option<&'static str> {
    let (stem, ending) = segment.split_once('_').unwrap_or((segment, "0"));
    let known = OPTIMIZERS.into_iter().find(|name| name.eq_ignore_ascii_case(stem));
    known.filter(|_| names::digits::<u64>(ending).is_some() || matches!(ending, "m" | "v"))
}

/// Each way to split `name` into leading scopes and a variable's name, the fewest scopes first. An optimizer that
/// is made inside a scope puts that before the names of its slots.
pub(crate) fn without_scopes(name: &str) -> impl Iterator<Item = (&str, &str)> {
    let starts = std::iter::once(0).chain(name.match_indices('/').map(|(at, _)| at + 1));
    starts.take(MOST_SCOPES).map(|start| name.split_at(start))
}
