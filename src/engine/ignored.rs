//! The names that a user leaves out of a check.

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::format::Checkpoint;
use crate::problem::{Problem, ProblemKind};

/// Patterns with `*` and `?`. One fits a name if it fits whole parts of that, so a variable's covers its slots.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ignored(pub Vec<String>);

/// Whether `pattern` fits `name`.
fn fits(pattern: &str, name: &str) -> bool {
    WildMatch::new(&format!("*/{}/*", pattern.trim_matches('/'))).matches(&format!("/{name}/"))
}

impl Ignored {
    /// Whether any pattern fits `name`.
    pub(super) fn has(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| fits(pattern, name))
    }

    /// The same for what `checkpoint` stores as `name`, under any of its names or those of its variable.
    pub(super) fn has_in(&self, checkpoint: &Checkpoint, name: &str) -> bool {
        let variable = checkpoint.slots.held_by(name).map_or(name, |slot| &slot.variable);
        let has = |name: &str| {
            self.0.iter().any(|pattern| fits(&checkpoint.as_path(pattern), &checkpoint.as_path(name)))
        };
        [name, variable].into_iter().any(|name| has(name) || has(checkpoint.aliases.shown(name)))
    }

    /// Whether `problem` is left out. Damage to files never is, since it spoils a restore whatever it touches.
    pub(super) fn hides(&self, checkpoint: &Checkpoint, problem: &Problem) -> bool {
        let is_damage =
            problem.file.is_some() || matches!(problem.kind, ProblemKind::Unreadable | ProblemKind::BadEntry);
        !is_damage && problem.name.as_ref().is_some_and(|name| self.has_in(checkpoint, name))
    }

    /// The patterns that fit nothing in `checkpoint`.
    pub(super) fn unmatched(&self, checkpoint: &Checkpoint) -> impl Iterator<Item = &String> {
        self.0.iter().filter(|pattern| {
            let alone = Self(vec![pattern.to_string()]);
            !checkpoint.items().any(|item| alone.has_in(checkpoint, item.name()))
        })
    }

    /// What the variables of `checkpoint` that are left out are called.
    pub(super) fn among(&self, checkpoint: &Checkpoint) -> Vec<String> {
        let names = checkpoint
            .items()
            .map(|item| item.name())
            .filter(|name| checkpoint.slots.held_by(name).is_none());
        names
            .filter(|name| self.has_in(checkpoint, name))
            .map(|name| checkpoint.aliases.shown(name).into())
            .collect()
    }
}
