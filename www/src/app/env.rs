//! What the shell hands to every view.

use std::rc::Rc;

use super::sheets::{Attached, Purpose};
use ckptscope::engine::queries::steps::StepList;
use ckptscope::engine::views::entries::Entry;
use ckptscope::engine::views::overview::Overview;
use ckptscope::engine::{At, TableAt};
use ckptscope::format::Types;
use ckptscope::job::check::CheckReport;
use yew::prelude::*;

use super::route::{Route, Router};

/// What every view of an open checkpoint can reach.
#[derive(Clone)]
pub struct Env {
    pub router: Router,
    pub at: At,
    /// All checkpoints among the files.
    pub steps: Rc<StepList>,
    pub overview: Rc<Overview>,
    /// The table or tensor that the route names, once it has been found.
    pub entry: Option<Rc<Entry>>,
    /// The reply to `LastCheck`, once it has come.
    pub checked: Option<Rc<Option<CheckReport>>>,
    /// To be called when a check has ended.
    pub on_checked: Callback<()>,
    pub set_types: Callback<Types>,
    pub attached: Attached,
    pub set_attached: Callback<Attached>,
    /// Attaches a file to the table in view.
    pub add_sheet: Callback<(web_sys::File, Option<Purpose>)>,
}

impl PartialEq for Env {
    fn eq(&self, other: &Self) -> bool {
        (&self.router, &self.at, &self.entry) == (&other.router, &other.at, &other.entry)
            && self.attached == other.attached
            && self.checked.as_ref().map(Rc::as_ptr) == other.checked.as_ref().map(Rc::as_ptr)
            && Rc::ptr_eq(&self.steps, &other.steps)
            && Rc::ptr_eq(&self.overview, &other.overview)
    }
}

impl Env {
    pub fn route(&self) -> &Route {
        &self.router.route
    }

    /// The report of the fullest check that has been run.
    pub fn report(&self) -> Option<&CheckReport> {
        self.checked.as_deref()?.as_ref()
    }

    pub fn has_several_steps(&self) -> bool {
        self.steps.steps.len() > 1
    }

    /// The table called `name`, with its labels.
    pub fn table(&self, name: &str) -> TableAt {
        let labels =
            self.attached.labels.iter().find(|(table, _)| table == name).map(|(_, labels)| labels.clone());
        TableAt { labels, ..self.at.table(name) }
    }

    /// A link to `route`.
    pub fn link(&self, route: Route, content: impl Into<Html>) -> Html {
        self.router.link(route, false, content.into())
    }
}

#[hook]
pub fn use_env() -> Env {
    use_context().expect("views are drawn inside the shell")
}
