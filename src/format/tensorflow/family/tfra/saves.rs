//! Which side files in a folder are of one save.
//!
//! A file's name has the number of shards in each process, and the number of processes. A save with other numbers
//! leaves the older files in place. And the ranks of one save can disagree on the number of processes.

use std::collections::{BTreeMap, BTreeSet};

use super::variable::{Variable, VariableShard, Variables};
use crate::format::tensorflow::names::{self, SideFile};
use crate::problem::{Problem, ProblemKind};
use crate::storage::{File, split_path};
use crate::table::Mishap;
use crate::{limits, text};

/// The numbers in the names of one save's files.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    per_rank: u32,
    ranks: u32,
}

impl std::fmt::Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "*of{}_rank*_size{}-*", self.per_rank, self.ranks)
    }
}

/// One variable's files.
type Sets<'a> = BTreeMap<Shape, Vec<(SideFile<'a>, &'a File)>>;

/// The side files of one folder.
pub(super) struct Saves<'a> {
    /// By the variable's flattened name.
    variables: BTreeMap<&'a str, Sets<'a>>,
    /// The true shape of a save whose ranks disagree on it.
    disputed: Option<Shape>,
    folder: &'a str,
}

impl<'a> Saves<'a> {
    pub fn of(files: &[&'a File]) -> Self {
        let mut variables: BTreeMap<&str, Sets<'_>> = BTreeMap::new();
        for (side, file) in files.iter().filter_map(|file| Some((names::side_file(file.name())?, *file))) {
            let shape = Shape { per_rank: side.shard.of, ranks: side.rank.of };
            if u64::from(shape.per_rank) * u64::from(shape.ranks) <= limits::SLICES {
                variables.entry(side.variable).or_default().entry(shape).or_default().push((side, file));
            }
        }
        let folder = files.first().map_or("", |file| split_path(&file.path).0);
        let folder = split_path(folder.trim_end_matches('/')).1;
        Self { disputed: variables.values().find_map(disputed_shape), variables, folder }
    }

    /// Gives each variable its files. Where several saves could be the checkpoint's, it is the one numbered
    /// `choice`. Gives how many choices there are.
    pub(crate) fn assign(&self, variables: &mut Variables<'a>, choice: usize) -> usize {
        let mut choices = 1;
        for (flat, sets) in &self.variables {
            let stated = variables.get(*flat).map(|variable| variable.per_rank);
            let variable = variables.entry((*flat).into()).or_insert_with(|| Variable::new(flat, 1));
            if variable.tensors().is_some() {
                continue;
            }
            if let Some(shape) =
                self.disputed.filter(|shape| sets.keys().all(|other| other.per_rank == shape.per_rank))
            {
                // The files with the true shape come last, and so win.
                take(variable, shape, sets.range(..=shape).flat_map(|(_, files)| files));
                variable.mishap = (!is_whole(sets, shape)).then(|| only_first_rank(shape));
                continue;
            }
            let likely = likely_shapes(sets, stated);
            let shape = likely[choice.min(likely.len() - 1)];
            take(variable, shape, &sets[&shape]);
            variable.save = (likely.len() > 1 && choice < likely.len()).then(|| shape.to_string());
            variable.mishap = (sets.len() > 1).then(|| Mishap::Mixed(self.mixture(sets)));
            choices = choices.max(likely.len());
        }
        choices
    }

    fn mixture(&self, sets: &Sets<'_>) -> String {
        format!("{} holds the side files of {} saves: {}", self.folder, sets.len(), text::join(sets.keys()))
    }

    /// What is wrong with the folder. `variables` have been given their files.
    pub fn problem(&self, variables: &Variables<'_>) -> Option<Problem> {
        let (variable, mishap) =
            variables.values().find_map(|variable| Some((variable, variable.mishap.as_ref()?)))?;
        let shape = Shape { per_rank: variable.per_rank, ranks: variable.ranks };
        let problem = match mishap {
            Mishap::Partial { .. } => {
                let message = format!(
                    "the side files in {} are one save, but its ranks disagree on the number of processes: {}",
                    self.folder,
                    text::join(self.variables[&*variable.flat].keys())
                );
                let advice = format!(
                    "TFRA raises no error, and one process restores only the rows of rank 0. Keep every file: it may be \
                     the only copy of its rows, and all can be read here. In a copy of the folder, rename them all to \
                     size{}.",
                    shape.ranks
                );
                Problem::error(ProblemKind::RanksDisagree, message, &advice)
            }
            Mishap::Mixed(mixture) => {
                let shown = match variable.save {
                    Some(_) => {
                        "Nothing says which is this checkpoint's, so each is shown as a table of its own"
                            .into()
                    }
                    None => format!("This checkpoint's are {shape}, which are shown here"),
                };
                let advice = "TFRA raises no error and can load both saves, so evicted ids return and rows go stale. \
                              Copy the checkpoint with only its own side files to a new folder, and restore from there.";
                Problem::error(ProblemKind::MixedSideFiles, format!("{mixture}. {shown}"), advice)
            }
        };
        Some(problem.about(&variable.name))
    }
}

fn take<'a, 'b>(
    variable: &mut Variable<'a>,
    shape: Shape,
    files: impl IntoIterator<Item = &'b (SideFile<'a>, &'a File)>,
) where
    'a: 'b,
{
    variable.per_rank = shape.per_rank;
    variable.ranks = shape.ranks;
    for (side, file) in files {
        let number = (side.rank.number * shape.per_rank + side.shard.number) as usize;
        if let VariableShard::Files(keys, values) =
            variable.shards.entry(number).or_insert(VariableShard::Files(None, None))
        {
            *(if side.keys { keys } else { values }) = Some(file);
        }
    }
}

fn is_whole(sets: &Sets<'_>, shape: Shape) -> bool {
    sets.get(&shape).is_some_and(|files| files.len() as u32 == 2 * shape.per_rank * shape.ranks)
}

/// The shapes that could be the checkpoint's: those with the number of shards that it states, and then the whole ones.
fn likely_shapes(sets: &Sets<'_>, stated: Option<u32>) -> Vec<Shape> {
    let mut shapes: Vec<Shape> = sets.keys().copied().collect();
    let is_stated = |shape: &Shape| Some(shape.per_rank) == stated;
    for test in [&is_stated as &dyn Fn(&Shape) -> bool, &|shape| is_whole(sets, *shape)] {
        if shapes.iter().any(test) {
            shapes.retain(test);
        }
    }
    shapes
}

/// The largest of several shapes, if their files together have each of its ranks once.
fn disputed_shape(sets: &Sets<'_>) -> Option<Shape> {
    let largest = *sets.keys().next_back().filter(|_| sets.len() > 1)?;
    let ranks_of = |files: &Vec<(SideFile<'_>, _)>| {
        files.iter().map(|(side, _)| side.rank.number).collect::<BTreeSet<_>>()
    };
    let mut ranks: Vec<u32> = sets.values().flat_map(ranks_of).collect();
    ranks.sort_unstable();
    let same_shards = sets.keys().all(|shape| shape.per_rank == largest.per_rank);
    (same_shards && ranks.into_iter().eq(0..largest.ranks)).then_some(largest)
}

/// One process finds all the files that it expects among those of rank 0, and looks no further.
fn only_first_rank(shape: Shape) -> Mishap {
    Mishap::Partial {
        servers: Some(shape.per_rank.into()),
        loaded: (0..shape.per_rank as usize).collect(),
        cause: "The ranks of this save disagree on the number of processes, so one process loads only rank 0's files.".into(),
    }
}
