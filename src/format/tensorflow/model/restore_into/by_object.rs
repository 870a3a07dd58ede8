//! A restore that walks the model's objects and the checkpoint's side by side, as `tf.train.Checkpoint` does.
//!
//! It goes by the names of attributes and the order of layers, never by a variable's own name. So an inserted layer
//! takes the weights of the one that was in its place.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use super::by_name::{name_of, variables};
use super::{Consequence, Forecast, Mismatch, by_order, misfit};
use crate::format::checkpoint::Checkpoint;
use crate::format::tensorflow::bundle::short_name;
use crate::format::tensorflow::model::aliases::is_default;
use crate::format::tensorflow::model::tracked::Tracked;
use crate::table::Tensor;
use crate::text;

/// Children that an object has only in a SavedModel, and that a restore into live objects cannot follow.
const ONLY_WHEN_EXPORTED: [&str; 5] =
    ["variables", "trainable_variables", "non_trainable_variables", "_all_variables", "keras_api"];

/// What Keras calls a layer that is given no name, before it adds a number.
const UNNAMED_LAYERS: [&str; 12] = [
    "dense",
    "embedding",
    "conv1d",
    "conv2d",
    "batch_normalization",
    "layer_normalization",
    "normalization",
    "lstm",
    "gru",
    "sequential",
    "multi_head_attention",
    "cross",
];

/// Restores `checkpoint` into the model that saved `model`.
pub(super) fn restore(checkpoint: &Checkpoint, model: &Checkpoint) -> Forecast {
    let is_exported = model.candidate.saved_model().is_some();
    let walk = |root| Walk::from(root, &checkpoint.objects, &model.objects, is_exported);
    let mut forecast = Forecast::default();
    forecast.notes.push(
        "The model restores by its objects: by the names of attributes, and the order of layers.".into(),
    );
    let mut best = (walk(0), None);
    if is_exported {
        // A SavedModel's root is the model, which a training checkpoint keeps under a name.
        for child in &checkpoint.objects.nodes[0].children {
            let other = walk(child.node_id as usize);
            if best.0.loads.is_empty() && !other.loads.is_empty()
                || best.1.is_some() && other.loads.len() > best.0.loads.len()
            {
                best = (other, Some(&child.local_name));
            }
        }
        if best.0.loads.is_empty() && model.tables.is_empty() {
            return by_order::restore(checkpoint, model);
        }
    }
    let (walk, root) = best;
    forecast.notes.extend(
        root.map(|root| format!("It is inferred that the model is the checkpoint's object `{root}`.")),
    );
    let sides = Sides::new(checkpoint, model, walk.loads);
    let prefix = root.map(|root| format!("{root}/")).unwrap_or_default();
    let used_tables = forecast.load_tables(checkpoint, model, &prefix);
    let wanted = variables(model).filter(|tensor| !is_exported || walk.live.contains(&*tensor.name));
    let mut used = sides.loaded.clone();
    let is_unrelated =
        sides.loads.keys().all(|name| short_name(name) == "save_counter") && used_tables.is_empty();
    let is_table = |name: &str| checkpoint.tables.iter().any(|table| table.name == name);
    let mut new_state = 0;
    for wanted in wanted {
        let name = name_of(model, wanted);
        let own = sides.own(wanted);
        used.extend(own.map(|own| &*own.name));
        match (sides.loads.get(&*wanted.name), own) {
            (Some(stored), _)
                if sides.is_anothers(wanted, stored)
                    || sides.is_another_slot(checkpoint, model, wanted, stored) =>
            {
                let theirs = name_of(checkpoint, stored);
                let (consequence, outcome) = match misfit(wanted, stored) {
                    Some(misfit) => (Consequence::Fails, format!("{misfit}, so the restore fails.")),
                    None => {
                        (Consequence::LoadsWrong, "The restore loads that instead, with no error.".into())
                    }
                };
                let (kind, place) = match own {
                    Some(own) => (Mismatch::Moved, format!("It is stored at {}, and", short_name(&own.name))),
                    None => (Mismatch::Missing, "It is new, and".into()),
                };
                forecast.add(kind, name, consequence, format!("{place} its place has {theirs}. {outcome}"));
            }
            (Some(stored), _)
                if sides.names_differ(wanted, stored).is_some()
                    && !model.slots.is_state(&wanted.name)
                    && misfit(wanted, stored).is_none() =>
            {
                forecast.matched += 1;
                let detail = format!(
                    "It loads {}, which is in its place. That is taken to be its old name.",
                    name_of(checkpoint, stored)
                );
                forecast.add(Mismatch::Moved, name, Consequence::Harmless, detail);
            }
            (Some(stored), _) => forecast.load(name, wanted, stored, Consequence::Fails),
            (None, Some(own)) => {
                let detail = format!(
                    "It is stored at {}, and sought at {}. It keeps its initial values.",
                    short_name(&own.name),
                    short_name(&wanted.name)
                );
                forecast.add(Mismatch::Moved, name, Consequence::LosesValues, detail);
            }
            (None, None) if is_table(&format!("{prefix}{}", short_name(&wanted.name))) => {
                forecast.add_reshaped(
                    name,
                    "The model has a variable, and the checkpoint a table",
                    Consequence::Fails,
                );
            }
            (None, None) if model.slots.is_state(&wanted.name) => new_state += 1,
            (None, None) if is_unrelated => forecast.add(
                Mismatch::Missing,
                name,
                Consequence::LosesValues,
                "Nothing at all is found, so it keeps its initial values.",
            ),
            (None, None) => {
                let detail = "It keeps its initial values, unless the code asserts that all objects matched.";
                forecast.add(Mismatch::Missing, name, Consequence::Initialises, detail);
            }
        }
    }
    let (unused_state, unused): (Vec<&Tensor>, Vec<&Tensor>) = variables(checkpoint)
        .filter(|tensor| !used.contains(&*tensor.name))
        .partition(|tensor| checkpoint.slots.is_state(&tensor.name));
    unused.into_iter().for_each(|tensor| forecast.add_unused(name_of(checkpoint, tensor)));
    for table in checkpoint.tables.iter().filter(|table| !used_tables.contains(&*table.name)) {
        forecast.add_unused(table.shown_name());
    }
    forecast.note_state(new_state, unused_state.len() as u64);
    if forecast.differences.iter().any(|difference| difference.kind == Mismatch::Reshaped) {
        forecast
            .notes
            .push("It is assumed that no variable was made with an open shape, such as [None, 4].".into());
    }
    let is_unnamed = |tensor: &Tensor| {
        sides.names[1].get(&*tensor.name).is_none_or(|name| without_made_up_numbers(name).is_some())
    };
    if !forecast.differences.is_empty() && model.weights().any(is_unnamed) {
        forecast.notes.push("Some variables have no names of their own, so it cannot be told whether they get another's values.".into());
    }
    forecast
}

impl Forecast {
    /// Loads the tables of `model`, whose stored names start with `prefix`. Gives those names.
    fn load_tables<'a>(
        &mut self,
        checkpoint: &'a Checkpoint,
        model: &Checkpoint,
        prefix: &str,
    ) -> HashSet<&'a str> {
        let by_name: HashMap<&str, _> = checkpoint.tables.iter().map(|table| (&*table.name, table)).collect();
        let mut used = HashSet::new();
        for wanted in &model.tables {
            match by_name.get(&*format!("{prefix}{}", wanted.name)).or(by_name.get(&*wanted.name)) {
                Some(stored) => {
                    used.insert(&*stored.name);
                    self.load_table(wanted, stored);
                }
                None => self.add(
                    Mismatch::Missing,
                    wanted.shown_name(),
                    Consequence::LosesValues,
                    "It stays empty.",
                ),
            }
        }
        used
    }

    /// An optimizer makes its state at its first step, so a fresh model has less of it than a trained one.
    fn note_state(&mut self, new: u64, unused: u64) {
        if new > 0 {
            self.notes.push(format!(
                "Optimizer state that is not stored starts afresh: {}.",
                text::counted(new, "tensor")
            ));
        }
        if unused > 0 {
            self.notes.push(format!(
                "Optimizer state that the model does not have, or not yet, is not compared: {}.",
                text::counted(unused, "tensor")
            ));
        }
    }
}

/// Where a restore leads.
struct Walk<'a> {
    /// For each variable of the model that is given a value, the key of that. Variables go by their own keys.
    loads: BTreeMap<&'a str, &'a str>,
    /// The keys of the model's variables that its live objects lead to.
    live: HashSet<&'a str>,
}

impl<'a> Walk<'a> {
    /// Starts with the object `root` of `stored` as the root of `model`. Each stored object is bound once, to the first
    /// of the model's that is met.
    fn from(root: usize, stored: &'a Tracked, model: &'a Tracked, is_exported: bool) -> Self {
        let children = |node: usize| {
            let all = model.nodes[node].children.iter();
            all.filter(move |child| !is_exported || !ONLY_WHEN_EXPORTED.contains(&&*child.local_name))
        };
        let mut bound = HashMap::new();
        let mut order = Vec::new();
        let mut queue = VecDeque::from([(root, 0)]);
        while let Some((theirs, ours)) = queue.pop_front() {
            if bound.contains_key(&theirs) {
                continue;
            }
            bound.insert(theirs, ours);
            order.push((theirs, ours));
            let ours: HashMap<&str, usize> =
                children(ours).map(|child| (&*child.local_name, child.node_id as usize)).collect();
            let met = stored.nodes[theirs].children.iter();
            queue.extend(
                met.filter_map(|child| Some((child.node_id as usize, *ours.get(&*child.local_name)?))),
            );
        }
        let mut slots = Vec::new();
        for (theirs, ours) in &order {
            let ours = model.nodes[*ours].slot_variables.iter();
            let ours: HashMap<_, _> =
                ours.map(|slot| ((slot.original_variable_node_id as usize, &slot.slot_name), slot)).collect();
            slots.extend(stored.nodes[*theirs].slot_variables.iter().filter_map(|slot| {
                let variable = *bound.get(&(slot.original_variable_node_id as usize))?;
                Some((
                    slot.slot_variable_node_id as usize,
                    ours.get(&(variable, &slot.slot_name))?.slot_variable_node_id as usize,
                ))
            }));
        }
        let key = |objects: &'a Tracked, node: usize| Some(&*objects.value(node)?.checkpoint_key);
        let mut loads = BTreeMap::new();
        for (ours, theirs) in order
            .into_iter()
            .chain(slots)
            .filter_map(|(theirs, ours)| key(model, ours).zip(key(stored, theirs)))
        {
            loads.entry(ours).or_insert(theirs);
        }
        let mut reached = HashSet::from([0]);
        let mut waiting = vec![0];
        while let Some(node) = waiting.pop() {
            waiting.extend(
                children(node).map(|child| child.node_id as usize).filter(|child| reached.insert(*child)),
            );
        }
        Self { loads, live: reached.into_iter().filter_map(|node| key(model, node)).collect() }
    }
}

/// The checkpoint and the model, with what their authors call their variables.
struct Sides<'a> {
    /// The stored tensor that each variable of the model is given, by the key of the variable.
    loads: HashMap<&'a str, &'a Tensor>,
    /// The keys of those tensors.
    loaded: HashSet<&'a str>,
    /// On each side, the names that only one variable has, by its key.
    names: [HashMap<&'a str, &'a str>; 2],
    /// The same the other way round.
    named: [HashMap<&'a str, &'a Tensor>; 2],
}

impl<'a> Sides<'a> {
    fn new(checkpoint: &'a Checkpoint, model: &'a Checkpoint, loads: BTreeMap<&'a str, &'a str>) -> Self {
        let named = [checkpoint, model].map(|side| {
            let mut named: HashMap<&str, Option<&Tensor>> = HashMap::new();
            for value in (0..side.objects.nodes.len()).filter_map(|node| side.objects.value(node)) {
                let tensor =
                    side.bundle.tensor(&value.checkpoint_key).filter(|_| !is_default(&value.full_name));
                named.entry(&value.full_name).and_modify(|other| *other = None).or_insert(tensor);
            }
            HashMap::from_iter(named.into_iter().filter_map(|(name, tensor)| Some((name, tensor?))))
        });
        let names =
            named.each_ref().map(|named| named.iter().map(|(name, tensor)| (&*tensor.name, *name)).collect());
        let loaded = loads.values().copied().collect();
        let loads = loads
            .into_iter()
            .filter_map(|(ours, theirs)| Some((ours, checkpoint.bundle.tensor(theirs)?)))
            .collect();
        Self { loads, loaded, names, named }
    }

    /// The stored tensor that has the name of the model's variable `wanted`, unless Keras may have made that up for another.
    fn own(&self, wanted: &Tensor) -> Option<&'a Tensor> {
        let name = self.names[1].get(&*wanted.name)?;
        let own = self.named[0].get(name).copied()?;
        (without_made_up_numbers(name).is_none() || !self.loaded.contains(&*own.name)).then_some(own)
    }

    /// The names of the model's variable `wanted` and of `stored`, if they differ in more than Keras's numbers.
    fn names_differ(&self, wanted: &Tensor, stored: &Tensor) -> Option<(&'a str, &'a str)> {
        let ours = *self.names[1].get(&*wanted.name)?;
        let theirs = *self.names[0].get(&*stored.name)?;
        let only_numbers_differ =
            without_made_up_numbers(ours).is_some_and(|ours| Some(ours) == without_made_up_numbers(theirs));
        (ours != theirs && !only_numbers_differ).then_some((ours, theirs))
    }

    /// Whether the model's slot `wanted` is given `stored`, which is of another kind or for another variable.
    fn is_another_slot(
        &self,
        checkpoint: &Checkpoint,
        model: &Checkpoint,
        wanted: &Tensor,
        stored: &Tensor,
    ) -> bool {
        model.slots.held_by(&wanted.name).zip(checkpoint.slots.held_by(&stored.name)).is_some_and(
            |(ours, theirs)| {
                ours.name != theirs.name
                    || self.loads.get(&*ours.variable).is_some_and(|loaded| loaded.name != theirs.variable)
            },
        )
    }

    /// Whether the names show that `stored`, which the model's variable `wanted` is given, is another variable's.
    fn is_anothers(&self, wanted: &Tensor, stored: &Tensor) -> bool {
        self.names_differ(wanted, stored).is_some_and(|(ours, theirs)| {
            self.named[0].contains_key(ours) || self.named[1].contains_key(theirs)
        })
    }
}

/// The parts of `name` without their numbers, if it is that of a variable in a layer that Keras has named.
fn without_made_up_numbers(name: &str) -> Option<Vec<&str>> {
    let stem = |part| {
        UNNAMED_LAYERS
            .into_iter()
            .find(|layer| str::strip_prefix(part, layer).is_some_and(is_number_or_nothing))
    };
    let layer = name.rsplit('/').nth(1)?;
    stem(layer).map(|_| name.split('/').map(|part| stem(part).unwrap_or(part)).collect())
}

fn is_number_or_nothing(ending: &str) -> bool {
    ending.is_empty() || ending.strip_prefix('_').is_some_and(|number| number.parse::<u64>().is_ok())
}
