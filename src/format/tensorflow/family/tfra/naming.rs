//! Which variables are slots and counters of which, going by names that may have lost their slashes.

use super::variable::{Variable, Variables};
use crate::array::DType;
use crate::format::tensorflow::names::digits;
use crate::table::Role;

/// The slots of TensorFlow's and Keras's optimizers.
const SLOTS: [&str; 18] = [
    "m",
    "v",
    "vhat",
    "accumulator",
    "momentum",
    "accum",
    "linear",
    "rms",
    "mg",
    "ms",
    "mom",
    "velocity",
    "norm",
    "accum_grad",
    "accum_var",
    "accum_update",
    "gradient_accumulator",
    "gradient_squared_accumulator",
];
/// The words that may stand before a table's name in a slot's, and after it.
const MOST_WORDS: usize = 32;
/// How many of a variable's pairs of side files are compared in size with another's.
const COMPARED_PAIRS: usize = 4;
const COUNTERS: [(&str, Role); 2] = [("frequency", Role::Frequency), ("timestamp", Role::Timestamp)];

/// A variable's name and last segment, as far as its op's `scope` gives them away. The scope ends in the
/// variable's last segment, and often in all of its name, with `_1` or so added if that was taken.
pub(super) fn unflatten(flat: &str, scope: &str) -> (String, Option<String>) {
    let unnumbered =
        scope.rsplit_once('_').filter(|(_, number)| digits::<u32>(number).is_some()).map(|(scope, _)| scope);
    let tails = [Some(scope), unnumbered].into_iter().flatten().flat_map(|scope| {
        std::iter::once(scope).chain(scope.match_indices('/').map(|(at, _)| &scope[at + 1..]))
    });
    let ends_name = |tail: &&str| {
        flat.strip_suffix(&tail.replace('/', "_")).is_some_and(|rest| rest.is_empty() || rest.ends_with('_'))
    };
    match tails.filter(|tail| !tail.is_empty()).filter(ends_name).max_by_key(|tail| tail.len()) {
        Some(tail) => {
            let name = if tail.len() == flat.len() { tail } else { flat };
            (name.into(), tail.rsplit('/').next().map(String::from))
        }
        None => (flat.into(), None),
    }
}

/// The key of the table that `variable` belongs to, and its name and role there.
pub(super) fn owner<'a>(variable: &Variable<'_>, all: &'a Variables<'_>) -> Option<(&'a str, String, Role)> {
    let table = |flat: &str| {
        let (key, table) = all.get_key_value(flat)?;
        let same_shards = (table.per_rank, table.ranks) == (variable.per_rank, variable.ranks)
            || variable.shards.len() < table.partitions() && variable.partitions() <= table.partitions();
        let same_key = table.tensors().zip(variable.tensors()).is_none_or(|(a, b)| a.0.dtype == b.0.dtype);
        (same_shards && same_key && owner(table, all).is_none()).then_some((&**key, table))
    };
    let before = |ending: &str| {
        let rest = variable.flat.strip_suffix(ending)?.strip_suffix('_')?;
        variable.last_segment.as_ref().is_none_or(|last| last == ending).then_some(rest)
    };
    let one_int = variable
        .tensors()
        .is_none_or(|(_, values)| values.dtype == DType::Int32 && values.row_shape() == [1]);
    if one_int {
        for (name, role) in COUNTERS {
            if let Some((key, _)) = before(name).and_then(|rest| tails(rest).find_map(table)) {
                return Some((key, name.into(), role));
            }
        }
    }
    let under_optimizer = variable.object.is_some_and(|object| object.contains("optimizer"));
    let custom = if under_optimizer { variable.last_segment.as_deref() } else { None };
    let known = SLOTS.into_iter().chain(custom);
    let (slot, rest) =
        known.filter_map(|slot| Some((slot, before(slot)?))).min_by_key(|(_, rest)| rest.len())?;
    let (key, _) =
        tails(rest).flat_map(heads).filter_map(table).find(|(_, table)| same_rows(table, variable))?;
    Some((key, slot.into(), Role::Slot))
}

/// `flat`, and then with more and more of its start left out. Graph mode puts scopes before a table's name.
fn tails(flat: &str) -> impl Iterator<Item = &str> {
    std::iter::once(flat).chain(flat.match_indices('_').take(MOST_WORDS).map(|(at, _)| &flat[at + 1..]))
}

/// `flat`, and then with more and more of its end left out.
fn heads(flat: &str) -> impl Iterator<Item = &str> {
    std::iter::once(flat).chain(flat.rmatch_indices('_').take(MOST_WORDS).map(|(at, _)| &flat[..at]))
}

fn same_rows(a: &Variable<'_>, b: &Variable<'_>) -> bool {
    match (a.tensors(), b.tensors()) {
        (Some((_, a)), Some((_, b))) => a.dtype == b.dtype && a.row_shape() == b.row_shape(),
        (None, None) => {
            let same_ratio = |a: (u64, u64), b: (u64, u64)| {
                u128::from(a.0) * u128::from(b.1) == u128::from(b.0) * u128::from(a.1)
            };
            // Any one pair may be cut short.
            let mut pairs = a
                .file_sizes()
                .take(COMPARED_PAIRS)
                .flat_map(|a| b.file_sizes().take(COMPARED_PAIRS).map(move |b| same_ratio(a, b)))
                .peekable();
            pairs.peek().is_none() || pairs.any(|same| same)
        }
        _ => false,
    }
}
