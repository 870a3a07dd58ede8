//! Which steps of a run are sound.

use std::rc::Rc;

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::check::Check;
use super::steps::{Step, StepList, Steps};
use crate::engine::run::{RunStep, bytes_of};
use crate::engine::{At, CommandLine, Ignored, Job, Query};
use crate::format::{Checkpoint, OpenOptions, without_index};
use crate::job::check::{self, Finding, RunCheck, StepCheck};
use crate::json::json_form;

use crate::{ErrorKind, Result};

/// Indexes that are read at once, to hide latency.
const OVERLAP: usize = 4;

/// Checks every step of a run. A step that has been checked is not read again.
#[derive(Default, Serialize, Deserialize)]
pub struct CheckRun {
    /// Any of its steps.
    pub at: At,
    /// Whether to leave ids and values unexamined.
    pub checksums_only: bool,
    /// Whether a step with a warning is unsound.
    pub strict: bool,
    /// The variables whose ids and values give no findings.
    pub ignored: Ignored,
}

impl CheckRun {
    async fn check(&self, job: &Job, RunStep { at, candidate, .. }: &RunStep) -> Result<Rc<StepCheck>> {
        let check = async |job: &Job| {
            let part = job.apart();
            let query = Check {
                at: at.clone(),
                checksums_only: self.checksums_only,
                again: false,
                ignored: self.ignored.clone(),
            };
            let report = part.ask(query).await?;
            let checkpoint = part.checkpoint_without_notes(at).await.ok();
            job.rejoin(&part).await?;
            Ok(StepCheck::of(candidate, checkpoint.as_deref(), report))
        };
        job.result(&(at.bare(), self.checksums_only, &self.ignored), check).await
    }
}

impl Query for CheckRun {
    type Reply = RunCheck;

    fn command(&self) -> Option<CommandLine> {
        let line = CommandLine::of_checkpoint("check", &self.at)?.word("--all-steps");
        Some(
            line.flag("--checksums-only", self.checksums_only)
                .flag("--strict", self.strict)
                .ignoring(&self.ignored),
        )
    }

    async fn answer(self, job: &Job) -> Result<RunCheck> {
        let steps = job.run_of(&self.at).await?;
        let mut run =
            RunCheck { strict: self.strict, checksums_only: self.checksums_only, ..RunCheck::default() };
        let discovery = job.discovery(&self.at.path).await?;
        let lost = steps.last().into_iter().flat_map(|last| discovery.folder.lost_after(&last.candidate));
        run.lost = lost.map(|prefix| without_index(&prefix)).collect();
        for (number, step) in steps.iter().enumerate() {
            job.context.progress.expect(bytes_of(&steps[number..]));
            run.push(Rc::unwrap_or_clone(self.check(job, step).await?));
            job.offer_partial(|| run.clone());
            if step.at.label != self.at.label {
                job.close(&step.at).await?;
            }
        }
        Ok(run)
    }
}

/// Lists the checkpoints in or around a path, with what their indexes and the sizes of their files prove.
#[derive(Serialize, Deserialize)]
pub struct GlanceAtSteps(pub Steps);

/// What is known of a checkpoint without reading its data.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Glance {
    /// Nothing is wrong so far.
    Whole,
    /// It is broken, for this reason.
    Broken(String),
    /// It cannot be looked into, for this reason.
    Unknown(String),
}

/// Checkpoints, the newest first, each with what is known of it.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Glances(pub Vec<(Step, Glance)>);

impl Glances {
    fn to_json(&self) -> Value {
        let step = |(step, glance): &(Step, Glance)| {
            let (broken, reason) = match glance {
                Glance::Whole => (Some(false), None),
                Glance::Broken(reason) => (Some(true), Some(reason)),
                Glance::Unknown(reason) => (None, Some(reason)),
            };
            json!({ "checkpoint": step.label, "step": step.step, "bytes": step.bytes, "broken": broken, "reason": reason })
        };
        json!({ "checkpoints": self.0.iter().map(step).collect::<Value>() })
    }
}

json_form!(Glances);

impl Query for GlanceAtSteps {
    type Reply = Glances;

    async fn answer(self, job: &Job) -> Result<Glances> {
        let path = self.0.path.clone();
        let list = job.ask(self.0).await?;
        list.meant()?;
        job.note(&job.discovery(&path).await?.notes);
        job.note(&list.notes);
        let glance = async |step: &Step| (step.clone(), glance(job, &list, step).await);
        Ok(Glances(stream::iter(&list.steps).map(glance).buffered(OVERLAP).collect().await))
    }
}

/// One step that cannot be read, or that is removed meanwhile, does not spoil the list.
async fn glance(job: &Job, list: &StepList, step: &Step) -> Glance {
    let part = job.apart();
    let open = async {
        let located = part.located(&list.at(step)).await?;
        Checkpoint::open(&part.context.reader, located.folder(), &located.candidate, &OpenOptions::default())
            .await
    };
    match part.context.confirmed(open).await {
        Ok(checkpoint) => {
            let findings = check::by_cause(&checkpoint, &checkpoint.problems);
            let fatal = findings.into_iter().find(Finding::is_fatal);
            fatal.map_or(Glance::Whole, |finding| Glance::Broken(finding.message))
        }
        Err(reason) if reason.kind == ErrorKind::Damaged => Glance::Broken(reason.message),
        Err(reason) => Glance::Unknown(reason.message),
    }
}
