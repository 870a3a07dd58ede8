//! What a user is told: one finding for each cause.

use serde::{Deserialize, Serialize};

use crate::array::Id;
use crate::problem::{Problem, ProblemKind, Severity};
use crate::{limits, text};

/// One cause, with all that it touches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// What it is about.
    pub kind: ProblemKind,
    /// How much it matters.
    pub severity: Severity,
    /// What is wrong.
    pub message: String,
    /// What it means for a restore, and what to do.
    pub advice: String,
    /// What it touches.
    pub effects: Vec<Effect>,
}

/// What a [`Finding`] does to one table, tensor or file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    /// That in words. It is the finding's own message if there is no more to say.
    pub message: String,
    /// The stored name of the table or tensor.
    pub name: Option<String>,
    /// What its author calls that, if it differs.
    pub alias: Option<String>,
    /// What to call it, or for a slot its variable.
    pub variable: Option<String>,
    /// Ids of some of the rows.
    pub ids: Vec<Id>,
    /// Whether rows go by their numbers in a tensor.
    pub ids_are_rows: bool,
    /// The condition that lists all the rows. It is empty if they are all of the table's.
    pub condition: Option<String>,
    /// Whether they are best listed with the other copies of their ids.
    pub with_copies: bool,
}

impl From<&Problem> for Effect {
    fn from(problem: &Problem) -> Self {
        let has_copies = matches!(problem.kind, ProblemKind::DuplicateId | ProblemKind::MisplacedId);
        Self {
            message: problem.message.clone(),
            name: problem.name.clone(),
            alias: problem.alias.clone(),
            variable: problem.alias.clone().or(problem.name.clone()),
            ids: problem.ids.clone(),
            ids_are_rows: problem.ids_are_rows,
            condition: problem.condition.clone(),
            // Each row brings at least one copy, and a ranking holds only so many.
            with_copies: has_copies && problem.count.is_some_and(|rows| rows <= limits::RANKED / 4),
        }
    }
}

impl Effect {
    /// A few of its ids in words, if it has any.
    pub fn examples(&self) -> Option<String> {
        const SHOWN: usize = 5;
        let more = if self.ids.len() > SHOWN { ", …" } else { "" };
        let noun = if self.ids_are_rows { "rows" } else { "ids" };
        (!self.ids.is_empty()).then(|| format!("{noun}: {}{more}", text::join(self.ids.iter().take(SHOWN))))
    }
}

impl From<&Problem> for Finding {
    fn from(problem: &Problem) -> Self {
        Self {
            kind: problem.kind,
            severity: problem.severity,
            message: problem.message.clone(),
            advice: problem.advice.clone(),
            effects: vec![problem.into()],
        }
    }
}

impl Finding {
    /// Whether it makes a checkpoint unsound: it is an error, or it stops a restore.
    pub fn is_fatal(&self) -> bool {
        self.severity == Severity::Error
            || matches!(self.kind, ProblemKind::UnfinishedSave | ProblemKind::ShardCount)
    }

    /// Its only effect, if that says no more than the finding itself.
    pub fn sole_effect(&self) -> Option<&Effect> {
        self.effects.first().filter(|effect| self.effects.len() == 1 && effect.message == self.message)
    }
}
