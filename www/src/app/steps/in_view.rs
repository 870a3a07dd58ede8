//! Which checkpoint is in view, and what the user is told when it is rewritten or removed.

use std::cell::RefCell;
use std::rc::Rc;

use ckptscope::engine::queries::steps::{Step, StepList};
use ckptscope::format::names::base_of;
use ckptscope::storage::split_path;
use yew::prelude::*;

use crate::app::client::{self, Place};
use crate::app::route::Router;

pub struct InView {
    /// `None` if the route's step is gone, and its run with it.
    pub step: Option<Step>,
    pub notice: Option<String>,
    /// A SavedModel that has been dropped to give the step in view its vocabularies.
    pub model: Option<String>,
}

/// What the route says.
#[derive(Clone, PartialEq)]
struct Wanted {
    step: Option<String>,
    since: Option<String>,
    is_comparing: bool,
    lacks_vocabulary: bool,
}

/// What the page has shown so far.
#[derive(Default)]
struct Seen {
    /// The step in view, and the one that it is compared with.
    steps: Vec<Step>,
    /// The number of the last drop.
    arrival: usize,
    /// See [`InView::model`].
    model: Option<String>,
    /// A notice, and the label of the step that it goes with.
    notice: Option<(String, String)>,
}

/// The newest step of the run that the one called `label` was of: in its folder, or else in one beside that.
fn successor<'a>(steps: &'a StepList, label: &str, run: Option<&str>) -> Option<&'a Step> {
    let pattern = |label: &str| base_of(label).unwrap_or(label).replace(|c: char| c.is_ascii_digit(), "");
    let alike = || steps.steps.iter().filter(|step| pattern(&step.label) == pattern(label));
    let beside = alike().find(|step| split_path(&step.label).0 == split_path(label).0);
    beside.or_else(|| alike().find(|step| Some(&*step.run) == run))
}

impl Seen {
    /// The step that a new drop brings into view.
    fn arrival<'a>(&mut self, steps: &'a StepList, wanted: &Wanted) -> Option<&'a Step> {
        let arrival = steps.arrival.as_ref().filter(|arrival| arrival.number != self.arrival)?;
        self.arrival = arrival.number;
        let kept = wanted.step.as_ref().and_then(|label| steps.named(label));
        let brought = arrival.label.as_ref().and_then(|label| steps.named(label));
        let is_after_reload = self.steps.is_empty();
        let is_old_side = wanted.is_comparing
            && wanted.since.is_none()
            && kept.is_some_and(|kept| kept.before == arrival.label);
        self.model = brought
            .filter(|step| wanted.lacks_vocabulary && step.has_graph && kept != Some(step))
            .map(|step| step.label.clone());
        if is_after_reload || is_old_side || self.model.is_some() {
            kept.or(brought)
        } else {
            brought.or(kept)
        }
        .or(steps.steps.first())
    }

    fn choose(&mut self, steps: &StepList, route: &Wanted) -> InView {
        let wanted = route.step.as_deref();
        let first = steps.meant().ok().or(steps.steps.first());
        let step = match (self.arrival(steps, route), wanted) {
            (Some(step), _) => Some(step),
            (None, None) => first,
            (None, Some(label)) => steps.named(label).or_else(|| {
                let run = self.steps.iter().find(|seen| seen.label == label).map(|seen| &*seen.run);
                let next = successor(steps, label, run)?;
                let notice =
                    format!("{label} is not there any more. This is {}, of the same run.", next.label);
                self.notice = Some((notice, next.label.clone()));
                Some(next)
            }),
        };
        let Some(step) = step else {
            return InView {
                step: None,
                model: None,
                notice: wanted.map(|label| format!("{label} is not there any more.")),
            };
        };
        let old = route.since.as_deref().or(step.before.as_deref()).and_then(|label| steps.named(label));
        let now: Vec<Step> = [step].into_iter().chain(old).cloned().collect();
        let is_rewritten = |step: &&Step| {
            self.steps.iter().any(|seen| seen.label == step.label && seen.version != step.version)
        };
        // A drop says for itself what it has replaced.
        if let Some(rewritten) = now.iter().find(is_rewritten)
            && client::place() != Place::Dropped
        {
            let notice = format!(
                "The files of {} have been rewritten or completed. This shows them as they are now.",
                rewritten.label
            );
            self.notice = Some((notice, step.label.clone()));
        }
        self.notice.take_if(|(_, label)| *label != step.label);
        self.steps = now;
        InView {
            step: Some(step.clone()),
            model: self.model.take(),
            notice: self.notice.clone().map(|(notice, _)| notice),
        }
    }
}

/// The step to show, which the route is then made to name, so that a newer one does not take its place.
#[hook]
pub fn use_step_in_view(
    router: &Router,
    steps: Option<&Rc<StepList>>,
    is_at_matrix: &RefCell<bool>,
) -> Rc<InView> {
    let seen = use_mut_ref(Seen::default);
    let [source, step, since] =
        ["source", "step", "since"].map(|name| router.route.get(name).map(String::from));
    use_memo((source, client::place() == Place::Dropped && steps.is_none()), |_| seen.take());
    let is_comparing = router.route.get("tab") == Some("compare");
    let has_graph = steps
        .zip(step.as_ref())
        .and_then(|(steps, label)| steps.named(label))
        .is_none_or(|step| step.has_graph);
    let lacks_vocabulary = !has_graph && !is_comparing && *is_at_matrix.borrow();
    let wanted = Wanted { step: step.clone(), since, is_comparing, lacks_vocabulary };
    let in_view = use_memo((steps.cloned(), wanted), |(steps, wanted)| match steps {
        Some(steps) => seen.borrow_mut().choose(steps, wanted),
        None => InView { step: None, notice: None, model: None },
    });
    let label =
        in_view.step.as_ref().map(|step| step.label.clone()).filter(|label| Some(label) != step.as_ref());
    let router = router.clone();
    use_effect_with((label, in_view.model.clone()), move |(label, model)| {
        if let Some(model) = model {
            router.amend(|route| route.with("model", model));
        }
        if let Some(label) = label {
            router.amend(|route| route.with("step", label));
        }
    });
    in_view
}
