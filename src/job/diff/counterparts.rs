//! Which tensor of an old checkpoint each one of a new checkpoint continues.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use crate::format::{Checkpoint, names, short_name};
use crate::stored::Checksum;
use crate::table::Tensor;

/// Names are compared by up to this many of their last parts.
const MOST_PARTS: usize = 16;

/// The tensors that are not yet paired, on the old side and on the new, and the pairs.
struct Pairing<'a> {
    left: [Vec<&'a Tensor>; 2],
    pairs: Vec<[Option<&'a Tensor>; 2]>,
}

impl<'a> Pairing<'a> {
    /// Pairs the tensors that are the only one on each side with their key.
    fn pair_by<K: Hash + Eq>(&mut self, key: impl Fn(usize, &'a Tensor) -> Option<K>) {
        if self.left.iter().any(Vec::is_empty) {
            return;
        }
        // For each key and side, how many tensors have it, and the last of them.
        let mut groups: HashMap<K, [(usize, usize); 2]> = HashMap::new();
        for (side, tensors) in self.left.iter().enumerate() {
            for (number, key) in
                tensors.iter().enumerate().filter_map(|(number, tensor)| Some((number, key(side, tensor)?)))
            {
                let group = &mut groups.entry(key).or_default()[side];
                *group = (group.0 + 1, number);
            }
        }
        let mut left = self.left.each_ref().map(|tensors| Vec::from_iter(tensors.iter().copied().map(Some)));
        for group in groups.into_values() {
            if let [(1, old), (1, new)] = group {
                self.pairs.push([left[0][old].take(), left[1][new].take()]);
            }
        }
        self.left = left.map(|tensors| tensors.into_iter().flatten().collect());
    }
}

/// The tensors of both checkpoints, side by side and sorted by name.
///
/// The author's names come before the stored ones, which inserting a layer changes. Stored names are next. What is
/// left may have been renamed, which shows in equal bytes, or in one shape and the end of a name.
pub fn tensors<'a>(old: &'a Checkpoint, new: &'a Checkpoint) -> Vec<[Option<&'a Tensor>; 2]> {
    let sides = [old, new];
    let left = sides.map(|side| side.tensors().map(|(tensor, _)| tensor).collect());
    let mut pairing = Pairing { left, pairs: Vec::new() };
    let shown = |side: usize, tensor: &'a Tensor| short_name(sides[side].aliases.shown(&tensor.name));
    // Keras numbers the layers that have no name, so inserting one renames the later ones.
    pairing.pair_by(|side, tensor| {
        let alias = sides[side].aliases.of(&tensor.name)?;
        Some((without_numbers(alias), &tensor.shape, telling_checksums(tensor)?))
    });
    pairing.pair_by(|side, tensor| Some(shown(side, tensor)));
    pairing.pair_by(|_, tensor| Some(&tensor.name));
    // Where a part of the index is lost, a tensor that seems gone may only be there.
    if sides.iter().all(|side| side.bundle.gaps.is_empty()) {
        pairing.pair_by(|_, tensor| Some((tensor.dtype, &tensor.shape, telling_checksums(tensor)?)));
        for parts in (1..=MOST_PARTS).rev() {
            pairing.pair_by(|side, tensor| {
                let ending: Vec<&str> = shown(side, tensor).rsplit('/').take(parts).collect();
                (ending.len() == parts && !tensor.shape.is_empty()).then_some((
                    tensor.dtype,
                    &tensor.shape,
                    ending,
                ))
            });
        }
    }
    let Pairing { left: [removed, added], mut pairs } = pairing;
    pairs.extend(
        removed
            .into_iter()
            .map(|old| [Some(old), None])
            .chain(added.into_iter().map(|new| [None, Some(new)])),
    );
    pairs.sort_by_key(|[old, new]| (new.or(*old).map(|tensor| &tensor.name), new.is_some()));
    pairs
}

/// The parts of `name`, without the `_2` that makes each unique.
fn without_numbers(name: &str) -> Vec<&str> {
    let stems = name.split('/').map(|part| {
        part.rsplit_once('_')
            .filter(|(_, number)| names::digits::<u64>(number).is_some())
            .map_or(part, |(stem, _)| stem)
    });
    stems.collect()
}

/// The checksums of `tensor`, unless unrelated tensors are likely to have the same because they start so.
fn telling_checksums(tensor: &Tensor) -> Option<Vec<u32>> {
    let starts = [vec![0; tensor.dtype.size()?], 1f32.to_le_bytes().into(), 0.1f32.to_le_bytes().into()];
    let is_untouched =
        starts.iter().any(|start| tensor.slices.first().is_some_and(|slice| slice.tile.cells.repeats(start)));
    let sums = tensor
        .segments()
        .map(|segment| if let Checksum::Masked(sum) = segment.checksum { Some(sum) } else { None });
    (tensor.elements() > 1 && !is_untouched).then(|| sums.collect())?
}

/// The names in `old` of the tensors that `new` stores under others.
pub fn old_names(old: &Checkpoint, new: &Checkpoint) -> HashMap<Arc<str>, Arc<str>> {
    let pairs =
        tensors(old, new).into_iter().filter_map(|[old, new]| Some((new?.name.clone(), old?.name.clone())));
    pairs.filter(|(new, old)| new != old).collect()
}

/// The tensor of `old` that the one which `new` stores as `name` continues.
pub fn counterpart<'a>(old: &'a Checkpoint, new: &'a Checkpoint, name: &str) -> Option<&'a Tensor> {
    let has_aliases = old.aliases.of(name).or(new.aliases.of(name)).is_some();
    let namesake = old.bundle.tensor(name).filter(|_| !has_aliases);
    namesake.or_else(|| {
        tensors(old, new).into_iter().find(|[_, new]| new.is_some_and(|new| *new.name == *name))?[0]
    })
}

/// The same by names alone. A stored name is only a place among the layers, so it does not count against the authors'
/// names, unless Keras made those up.
pub fn counterpart_by_name<'a>(old: &'a Checkpoint, new: &Checkpoint, name: &str) -> Option<&'a Tensor> {
    let shown = short_name(new.aliases.shown(name));
    let is_made_up = |alias: &str| without_numbers(alias) == ["embedding", "embeddings"];
    let agrees = match (old.aliases.of(name), new.aliases.of(name)) {
        (Some(old), Some(new)) => old == new || is_made_up(old) && is_made_up(new),
        _ => true,
    };
    let by_place = old.bundle.tensor(name).filter(|_| agrees);
    let by_author = old.bundle.tensor(old.aliases.stored(shown).unwrap_or(shown));
    if is_made_up(shown) { by_place.or(by_author) } else { by_author.or(by_place) }
}
