//! Which checkpoints there are.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::engine::dropped::Arrival;
use crate::engine::{At, Job, Query};
use crate::format::Candidate;
use crate::json::json_form;
use crate::{Error, Result, bail, text};

/// Looks anew for the checkpoints in or around a path.
#[derive(Serialize, Deserialize)]
pub struct Steps {
    /// A prefix, any file of a checkpoint, or a folder.
    pub path: String,
}

/// The checkpoints in or around a path.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct StepList {
    path: String,
    /// The newest first.
    pub steps: Vec<Step>,
    /// Which one the path means.
    meant: Result<usize>,
    /// Whether the path is a folder.
    pub is_folder: bool,
    /// What could not be searched.
    pub notes: Vec<String>,
    #[doc(hidden)]
    pub arrival: Option<Arrival>,
}

/// One checkpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// What it is called.
    pub label: String,
    /// Its training step, going by its name.
    pub step: Option<u64>,
    /// The size of its files.
    pub bytes: u64,
    /// See [`At::version`].
    pub version: u64,
    /// The same for all steps of one run.
    pub run: String,
    /// Whether a graph is among its files.
    pub has_graph: bool,
    /// The label of the step before it.
    pub before: Option<String>,
}

impl StepList {
    /// The checkpoint that the path means.
    pub fn meant(&self) -> Result<&Step> {
        Ok(&self.steps[self.meant.as_ref().copied().map_err(Error::clone)?])
    }

    /// The checkpoint called `label`.
    pub fn named(&self, label: &str) -> Option<&Step> {
        self.steps.iter().find(|step| step.label == label)
    }

    /// The checkpoint of this training `step`: in a folder any, and beside a prefix that of its run.
    pub fn numbered(&self, step: u64) -> Result<&Step> {
        let run = self.meant().ok().filter(|_| !self.is_folder).map(|meant| &meant.run);
        let all: Vec<&Step> = self.steps.iter().filter(|one| run.is_none_or(|run| one.run == *run)).collect();
        let fitting: Vec<&Step> = all.iter().copied().filter(|one| one.step == Some(step)).collect();
        let labels = |steps: &[&Step]| text::examples(&Vec::from_iter(steps.iter().map(|step| &step.label)));
        match fitting[..] {
            [only] => Ok(only),
            [] if all.is_empty() => self.meant(),
            [] => bail!(NotFound, "no checkpoint there is named for step {step}. There are {}", labels(&all)),
            _ => {
                bail!(BadRequest, "several checkpoints are of step {step}. Name one of {}", labels(&fitting))
            }
        }
    }

    /// What other queries call `step`.
    pub fn at(&self, step: &Step) -> At {
        let Step { label, version, .. } = step.clone();
        At { path: self.path.clone(), label, version, waits_for_graph: true, ..At::default() }
    }

    fn to_json(&self) -> Value {
        let step = |step: &Step| json!({ "checkpoint": step.label, "step": step.step, "bytes": step.bytes });
        json!({ "checkpoints": self.steps.iter().map(step).collect::<Value>() })
    }
}

json_form!(StepList);

impl Query for Steps {
    type Reply = StepList;

    async fn answer(self, job: &Job) -> Result<StepList> {
        let discovery = job.discover_anew(&self.path).await?;
        let folder = &discovery.folder;
        let runs = folder.runs();
        let mut places = HashMap::new();
        for (run, steps) in &runs {
            places.extend(
                steps.iter().enumerate().map(|(number, step)| (&step.label, (run, &steps[..number]))),
            );
        }
        let describe = |candidate: &Candidate| {
            let (run, earlier) = places[&candidate.label];
            Step {
                label: candidate.label.clone(),
                step: candidate.step,
                bytes: candidate.files(folder).iter().map(|file| file.size).fold(0, u64::saturating_add),
                version: candidate.version(folder),
                run: run.clone(),
                has_graph: candidate.graph_file(folder).is_some(),
                before: earlier
                    .iter()
                    .rfind(|step| candidate.can_follow(step))
                    .map(|before| before.label.clone()),
            }
        };
        let position =
            |meant: Candidate| folder.candidates.iter().position(|other| *other == meant).unwrap_or(0);
        let unread: Vec<&String> = folder.unread.iter().map(|(path, _)| path).collect();
        let unread = (!unread.is_empty()).then(|| {
            format!("Not searched for checkpoints, because they cannot be read: {}", text::examples(&unread))
        });
        Ok(StepList {
            steps: folder.candidates.iter().map(describe).collect(),
            meant: discovery.meant.clone().map(position),
            is_folder: discovery.is_folder,
            notes: unread.into_iter().collect(),
            arrival: job.engine.finder.last_arrival(),
            path: self.path,
        })
    }
}
