//! Ties an optimizer's state to its weights. In a state dict that is `state.<weights>.<slot>`, under any keys.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::format::slots::Slot;
use crate::format::{Bundle, name_endings, names};
use crate::table::Tensor;

const STATE: &str = "state.";
/// What counts an optimizer's steps, and belongs to no row.
const COUNTERS: [&str; 2] = ["step", "iter"];

/// The state in a bundle.
#[derive(Default)]
pub(in crate::format) struct State {
    /// What is kept for each of some weights, whatever its shape. The names are all that follows the weights'.
    pub slots: Vec<Slot>,
    /// The rest.
    pub unattached: HashSet<Arc<str>>,
}

/// What follows the first `state.` in `name`.
fn after_state(name: &str) -> Option<&str> {
    name_endings(name).filter_map(|ending| ending.strip_prefix(STATE)).last()
}

/// Whether `name` ends as what one of `torch.optim`'s optimizers keeps.
fn is_usual_slot(name: &str) -> bool {
    const SLOTS: &str = "step exp_avg exp_avg_sq max_exp_avg_sq exp_inf momentum_buffer sum square_avg grad_avg \
                         acc_delta mu_product ax eta mu prev step_size row_var col_var variance";
    SLOTS.split(' ').any(|slot| name.rsplit('.').next() == Some(slot))
}

pub(in crate::format) fn find(bundle: &Bundle) -> State {
    let states =
        Vec::from_iter(bundle.tensors.iter().filter_map(|tensor| Some((tensor, after_state(&tensor.name)?))));
    let mut state = State::default();
    if states.is_empty() {
        return state;
    }
    let mut by_ending: HashMap<&str, Vec<&Tensor>> = HashMap::new();
    for tensor in &bundle.tensors {
        name_endings(&tensor.name).for_each(|ending| by_ending.entry(ending).or_default().push(tensor));
    }
    for (tensor, rest) in states {
        let keys = &tensor.name[..tensor.name.len() - rest.len() - STATE.len()];
        // An optimizer's own state dict numbers its weights, and nothing says in which order.
        let is_numbered = rest
            .split_once('.')
            .is_some_and(|(first, slot)| names::digits::<u64>(first).is_some() && !slot.contains('.'));
        let mut splits = rest.rmatch_indices('.').take(2).map(|(at, _)| (&rest[..at], &rest[at + 1..]));
        let owner = splits.find_map(|(ending, slot)| Some((weights(by_ending.get(ending)?, ending), slot)));
        match owner.filter(|_| !is_numbered) {
            Some((Some(weights), name)) if !COUNTERS.contains(&name.rsplit('.').next().unwrap_or(name)) => {
                state.slots.push(Slot {
                    variable: weights.name.clone(),
                    name: name.into(),
                    tensor: tensor.name.clone(),
                    optimizer: Some(String::new()),
                    inferred: true,
                })
            }
            Some(_) => _ = state.unattached.insert(tensor.name.clone()),
            None if keys.contains("optim") || is_numbered && is_usual_slot(rest) => {
                _ = state.unattached.insert(tensor.name.clone())
            }
            None => {}
        }
    }
    state
}

/// Which of the tensors whose names have `ending` are the trained weights. An average of them may be saved too.
fn weights<'a>(all: &[&'a Tensor], ending: &str) -> Option<&'a Tensor> {
    /// More than this are parts of one model that end alike.
    const MOST_NAMESAKES: usize = 64;
    let keys = |tensor: &'a Tensor| &tensor.name[..tensor.name.len() - ending.len()];
    let under =
        |wanted: &[&str]| all.iter().take(MOST_NAMESAKES).find(|tensor| wanted.contains(&keys(tensor)));
    if let [only] = all { Some(only) } else { under(&["model.", "model/"]).or_else(|| under(&[""])).copied() }
}
