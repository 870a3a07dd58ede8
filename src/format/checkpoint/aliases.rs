//! Other names for stored tensors.

use std::collections::HashMap;
use std::sync::Arc;

use crate::problem::Problem;

/// Each name stands for one tensor, and none is a stored name.
#[derive(Clone, Debug, Default)]
pub struct Aliases {
    /// The one to show, by stored name.
    pub(in crate::format) shown: HashMap<Arc<str>, String>,
    /// The stored name of each.
    pub(in crate::format) stored: HashMap<String, Arc<str>>,
}

impl Aliases {
    /// What the author calls the tensor that is stored as `name`, if that differs.
    pub fn of(&self, name: &str) -> Option<&str> {
        self.shown.get(name).map(String::as_str)
    }

    /// What to call the table or tensor that is stored as `name`.
    pub fn shown<'a>(&'a self, name: &'a str) -> &'a str {
        self.of(name).unwrap_or(name)
    }

    /// The stored name that `alias` stands for.
    pub(crate) fn stored(&self, alias: &str) -> Option<&str> {
        self.stored.get(alias).map(|name| &**name)
    }

    /// Has `problem` call its tensor by the author's name.
    pub(crate) fn restate(&self, problem: &mut Problem) {
        if let Some((name, alias)) = problem.name.as_ref().and_then(|name| Some((name, self.of(name)?))) {
            problem.message = problem.message.replace(name, alias);
            problem.alias = Some(alias.into());
        }
    }
}
