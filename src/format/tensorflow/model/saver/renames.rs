//! Finds the stored name that fits a missing one, and gathers the names that one renaming explains.

use std::collections::{BTreeMap, HashMap};

use crate::format::tensorflow::names::digits;
use crate::table::Tensor;
use crate::text;

/// A name that more stored ones than this could fit is given none.
const MOST_CANDIDATES: usize = 64;

/// A name that is expected or stored, with its shape if that is known. -1 is any size.
pub(crate) struct ShapedName<'a> {
    pub name: &'a str,
    pub shape: Option<Vec<i64>>,
}

impl<'a> ShapedName<'a> {
    pub fn of(tensor: &'a Tensor) -> Self {
        Self { name: &tensor.name, shape: Some(tensor.shape.iter().map(|size| *size as i64).collect()) }
    }
}

/// Whether a tensor of the shape `stored` has the shape `expected`.
pub(crate) fn fits(expected: &[i64], stored: &[i64]) -> bool {
    expected.len() == stored.len()
        && expected.iter().zip(stored).all(|(expected, stored)| *expected < 0 || expected == stored)
}

/// `name` without its segments `part_N`.
pub(crate) fn without_parts(name: &str) -> String {
    let is_part = |segment: &&str| segment.strip_prefix("part_").and_then(digits::<u64>).is_some();
    name.split('/').filter(|segment| !is_part(segment)).collect::<Vec<_>>().join("/")
}

/// How stored names differ from the expected ones.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    /// One side has a tensor for each part of this variable, and the other has slices of it or other parts.
    Parts(String),
    /// The first segments stand where the second are expected. The flag says whether they start the names.
    Renamed(String, String, bool),
    /// Nothing fits this name.
    Unknown(String),
}

/// Groups the `missing` names by what explains them, and says so. `spare` are stored, and not expected.
pub(crate) fn explain<'a>(
    missing: impl Iterator<Item = ShapedName<'a>>,
    spare: &[ShapedName<'_>],
) -> Vec<(Vec<&'a str>, String)> {
    let index = SpareNames::of(spare);
    let mut groups: BTreeMap<Cause, (Vec<&str>, Vec<&str>)> = BTreeMap::new();
    for expected in missing {
        let whole = without_parts(expected.name);
        let (cause, stored) = if let Some(parts) = index.by_whole.get(&whole) {
            (Cause::Parts(whole), &parts[..])
        } else if let Some(stored) = index.best_fit(&expected) {
            (renaming(expected.name, stored[0].name), stored)
        } else {
            (Cause::Unknown(expected.name.into()), &[][..])
        };
        let (names, fitting) = groups.entry(cause).or_default();
        names.push(expected.name);
        if fitting.last() != stored.last().map(|stored| &stored.name) {
            fitting.extend(stored.iter().map(|stored| stored.name));
        }
    }
    let describe = |(cause, (names, stored)): (Cause, (Vec<&'a str>, Vec<&str>))| {
        let message = format!(
            "the graph's saver expects {}, {}",
            text::examples(&names),
            remark(&cause, &names, &stored)
        );
        (names, message)
    };
    groups.into_iter().map(describe).collect()
}

fn remark(cause: &Cause, names: &[&str], stored: &[&str]) -> String {
    let examples = text::examples(stored);
    let these = match names.len() {
        1 => "it is".into(),
        count => format!("these {} names are", text::count(count as u64)),
    };
    match cause {
        Cause::Unknown(_) => "which the checkpoint does not have".into(),
        Cause::Parts(whole) if stored == [whole] => {
            format!("but the checkpoint has no parts by name: it stores {whole}")
        }
        Cause::Parts(_) => format!(
            "whole or in slices, but the checkpoint stores a separate tensor for each part: {examples}"
        ),
        Cause::Renamed(found, expected, true) if found.is_empty() => {
            format!("but {these} stored without the leading {expected}/, as {examples}")
        }
        Cause::Renamed(found, expected, true) if expected.is_empty() => {
            format!("but {these} stored with a leading {found}/, as {examples}")
        }
        Cause::Renamed(..) => format!(
            "which the checkpoint does not have. Going by names and shapes, {these} stored as {examples}"
        ),
    }
}

/// The segments in which two names differ, between those that they start and end with.
fn renaming(expected: &str, stored: &str) -> Cause {
    let mut expected: Vec<&str> = expected.split('/').collect();
    let mut stored: Vec<&str> = stored.split('/').collect();
    while !stored.is_empty() && expected.last() == stored.last() {
        expected.pop();
        stored.pop();
    }
    let shared = expected.iter().zip(&stored).take_while(|(a, b)| a == b).count();
    Cause::Renamed(stored[shared..].join("/"), expected[shared..].join("/"), shared == 0)
}

/// The spare names, by the things that they can share with a missing one.
#[derive(Default)]
pub(crate) struct SpareNames<'s, 'a> {
    by_whole: HashMap<String, Vec<&'s ShapedName<'a>>>,
    by_ending: HashMap<&'a str, Vec<&'s ShapedName<'a>>>,
    by_scope: HashMap<&'a str, Vec<&'s ShapedName<'a>>>,
}

/// `name`, and then with more and more of its leading segments left out.
fn endings(name: &str) -> impl Iterator<Item = &str> {
    const MOST_SEGMENTS: usize = 32;
    std::iter::once(name).chain(name.match_indices('/').take(MOST_SEGMENTS).map(|(at, _)| &name[at + 1..]))
}

fn scope(name: &str) -> &str {
    name.rsplit_once('/').map_or("", |(scope, _)| scope)
}

impl<'s, 'a> SpareNames<'s, 'a> {
    pub fn of(spare: &'s [ShapedName<'a>]) -> Self {
        let mut index = Self::default();
        for stored in spare {
            index.by_whole.entry(without_parts(stored.name)).or_default().push(stored);
            index.by_scope.entry(scope(stored.name)).or_default().push(stored);
            endings(stored.name).for_each(|ending| index.by_ending.entry(ending).or_default().push(stored));
        }
        index
    }

    /// The spare names that hold what `expected` should: its parts, or the one that fits it best.
    pub fn holding(&self, expected: &ShapedName<'_>) -> &[&'s ShapedName<'a>] {
        let parts = self.by_whole.get(&without_parts(expected.name)).map(Vec::as_slice);
        parts.or_else(|| self.best_fit(expected)).unwrap_or_default()
    }

    /// The one spare name of the right shape that shares the longest ending with `expected`, or else its scope.
    fn best_fit(&self, expected: &ShapedName<'_>) -> Option<&[&'s ShapedName<'a>]> {
        let same_shape =
            |stored: &ShapedName<'_>| Some(fits(expected.shape.as_ref()?, stored.shape.as_ref()?));
        let by_ending =
            endings(expected.name).filter_map(|ending| self.by_ending.get(ending)).map(|all| (all, true));
        // A shared scope says little, so there the shapes must be known.
        let by_scope = self.by_scope.get(scope(expected.name)).map(|all| (all, false));
        for (candidates, unknown_fits) in
            by_ending.chain(by_scope).filter(|(all, _)| all.len() <= MOST_CANDIDATES)
        {
            let mut fitting = candidates.iter().filter(|stored| same_shape(stored).unwrap_or(unknown_fits));
            if let Some(first) = fitting.next() {
                return fitting.next().is_none().then_some(std::slice::from_ref(first));
            }
        }
        None
    }
}
