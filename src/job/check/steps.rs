//! The checks of a run's steps side by side, and the step to go back to.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{CheckReport, Finding};
use crate::format::{Candidate, Checkpoint, short_name};
use crate::json::json_form;
use crate::problem::{ProblemKind, Severity};
use crate::text;

/// The row of the grid for what is neither a weight nor a table, such as counters. It is there only if one has a fault.
const OTHERS: &str = "(other tensors)";

/// The state of one variable at one step. The worst sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mark {
    /// Some of its bytes are missing or wrong.
    Damaged,
    /// It, or a slot of it, holds a NaN or an infinity.
    NonFinite,
    /// It holds absurd values.
    Extreme,
    /// Ids are repeated, misplaced or lacking.
    Ids,
    /// Any other error.
    Error,
    /// A warning.
    Warning,
    /// The step cannot be opened, or its rows are kept elsewhere.
    Unknown,
    /// Nothing is wrong with it.
    Fine,
    /// The step does not have it.
    Absent,
}

impl Mark {
    fn of(finding: &Finding) -> Self {
        use ProblemKind as K;
        match finding.kind {
            _ if finding.severity == Severity::Warning => Self::Warning,
            K::NonFinite => Self::NonFinite,
            K::ExtremeValues => Self::Extreme,
            K::DuplicateId | K::MisplacedId | K::SlotLacksIds | K::SlotExtraIds | K::RowsOutsideOffsets => {
                Self::Ids
            }
            K::MissingShard
            | K::ShortShard
            | K::LfsPointer
            | K::NotData
            | K::ChecksumMismatch
            | K::MixedSaves => Self::Damaged,
            K::MissingSideFile | K::ShortSideFile | K::Unreadable => Self::Damaged,
            _ => Self::Error,
        }
    }

    /// What a cell of the grid says.
    pub fn label(self) -> &'static str {
        ["damaged", "NaN", "huge", "ids", "error", "warning", "?", "ok", "-"][self as usize]
    }

    /// How much it matters, if it is a fault.
    pub fn severity(self) -> Option<Severity> {
        (self <= Self::Warning).then_some(if self == Self::Warning {
            Severity::Warning
        } else {
            Severity::Error
        })
    }

    /// Whether training may have done it, so that it is passed on from step to step.
    fn is_from_training(self) -> bool {
        matches!(self, Self::NonFinite | Self::Extreme)
    }
}

/// The check of one step, in brief.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepCheck {
    /// Its label.
    pub checkpoint: String,
    /// Its training step.
    pub step: Option<u64>,
    /// Its errors and warnings, without what they touch.
    pub findings: Vec<Finding>,
    /// What was not read.
    pub unread: Vec<String>,
    /// Whether its save came to an end.
    is_finished: bool,
    /// Its variables, unless it cannot be opened. The grid takes them.
    variables: Option<Vec<(String, Mark)>>,
}

impl StepCheck {
    /// The brief form of `report`, which is on `candidate`.
    pub fn of(candidate: &Candidate, checkpoint: Option<&Checkpoint>, report: CheckReport) -> Self {
        let faults = || report.findings.iter().filter(|finding| finding.severity != Severity::Info);
        let variables = checkpoint.map(|checkpoint| {
            let tables = checkpoint.tables.iter();
            let tables = tables.map(|table| {
                (&*table.name, if table.elsewhere.is_some() { Mark::Unknown } else { Mark::Fine })
            });
            let weights =
                checkpoint.weights().map(|tensor| (checkpoint.aliases.shown(&tensor.name), Mark::Fine));
            let mut marks: BTreeMap<&str, Mark> = tables.chain(weights).collect();
            marks.retain(|name, _| !report.ignored.iter().any(|ignored| ignored == name));
            for finding in faults() {
                for variable in finding.effects.iter().filter_map(|effect| effect.variable.as_deref()) {
                    let row = if marks.contains_key(variable) { variable } else { OTHERS };
                    let mark = marks.entry(row).or_insert(Mark::Fine);
                    *mark = Mark::of(finding).min(*mark);
                }
            }
            marks.into_iter().map(|(name, mark)| (short_name(name).into(), mark)).collect()
        });
        Self {
            checkpoint: candidate.label.clone(),
            step: checkpoint.map_or(candidate.step, |checkpoint| checkpoint.step),
            findings: faults().map(|finding| Finding { effects: Vec::new(), ..finding.clone() }).collect(),
            unread: report.unread.clone(),
            is_finished: candidate.is_finished(),
            variables,
        }
    }

    /// How many findings have `severity`.
    pub fn count(&self, severity: Severity) -> u64 {
        self.findings.iter().filter(|finding| finding.severity == severity).count() as u64
    }

    /// What to call it beside the others.
    pub fn heading(&self) -> String {
        text::step(&self.checkpoint, self.step)
    }

    /// Whether it can be restored, and has no error. If `strict`, it has no warning either.
    pub fn is_sound(&self, strict: bool) -> bool {
        self.is_finished && !self.findings.iter().any(|finding| strict || finding.is_fatal())
    }
}

/// A variable at every step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GridRow {
    /// What it is called.
    pub name: String,
    /// Its state at each step.
    pub steps: Vec<Mark>,
}

impl GridRow {
    /// Whether there is nothing to say of it.
    pub fn is_fine(&self) -> bool {
        self.steps.iter().all(|mark| mark.severity().is_none())
    }
}

/// The checks of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct RunCheck {
    /// From the oldest on.
    pub steps: Vec<StepCheck>,
    /// Its variables. Those with a fault come first.
    pub grid: Vec<GridRow>,
    /// What is wrong with the later steps that cannot be checked at all.
    pub lost: Vec<String>,
    /// Whether a step with a warning is unsound.
    pub strict: bool,
    /// Whether ids and values were left unexamined.
    pub checksums_only: bool,
}

impl RunCheck {
    /// Adds the next step.
    pub fn push(&mut self, mut step: StepCheck) {
        let variables = step.variables.as_mut().map(std::mem::take);
        let blank = |name: &str, step: &StepCheck| match step.variables {
            None => Mark::Unknown,
            Some(_) if name == OTHERS => Mark::Fine,
            Some(_) => Mark::Absent,
        };
        let mut marks: HashMap<String, Mark> = variables.into_iter().flatten().collect();
        for row in &mut self.grid {
            row.steps.push(marks.remove(&row.name).unwrap_or(blank(&row.name, &step)));
        }
        for (name, mark) in marks {
            let steps = self.steps.iter().map(|step| blank(&name, step)).chain([mark]).collect();
            self.grid.push(GridRow { name, steps });
        }
        self.grid.sort_by_cached_key(|row| (row.is_fine(), row.name.clone()));
        self.steps.push(step);
    }

    /// The latest step that is sound.
    pub fn last_sound(&self) -> Option<&StepCheck> {
        self.steps.iter().rfind(|step| step.is_sound(self.strict))
    }

    /// How much it matters: it is an error if the newest step is unsound, and a warning if any has a fault.
    pub fn severity(&self) -> Option<Severity> {
        match self.steps.last() {
            Some(newest) if !newest.is_sound(self.strict) => Some(Severity::Error),
            _ => self.steps.iter().any(|step| !step.findings.is_empty()).then_some(Severity::Warning),
        }
    }

    /// What went wrong and when, in order.
    pub fn events(&self) -> Vec<String> {
        let mut events = Vec::new();
        for (number, step) in self.steps.iter().enumerate() {
            events.extend(self.what_went_bad(number));
            let is_gone = |row: &&GridRow| {
                number > 0
                    && row.steps[number] == Mark::Absent
                    && !matches!(row.steps[number - 1], Mark::Absent | Mark::Unknown)
            };
            let gone = Vec::from_iter(self.grid.iter().filter(is_gone).map(|row| &row.name));
            events.extend(
                (!gone.is_empty())
                    .then(|| format!("At {}, gone: {}.", step.heading(), text::examples(&gone))),
            );
            let before =
                number.checked_sub(1).map(|before| &self.steps[before].findings[..]).unwrap_or_default();
            let is_news = |finding: &&Finding| {
                !Mark::of(finding).is_from_training()
                    && before.iter().all(|earlier| earlier.message != finding.message)
            };
            for finding in step.findings.iter().filter(is_news) {
                events.push(format!(
                    "At {}, {}: {}.",
                    step.heading(),
                    finding.severity.name(),
                    finding.message.trim_end_matches('.')
                ));
            }
        }
        events.extend_from_slice(&self.lost);
        events
    }

    /// Which variables training has spoilt since each was last seen to be fine, by the step with this `number`.
    fn what_went_bad(&self, number: usize) -> Option<String> {
        let last_known = |row: &GridRow| {
            row.steps[..number].iter().rposition(|mark| !matches!(mark, Mark::Damaged | Mark::Unknown))
        };
        let is_new = |row: &&GridRow| {
            row.steps[number].is_from_training()
                && last_known(row).is_none_or(|before| !row.steps[before].is_from_training())
        };
        let rows: Vec<&GridRow> = self.grid.iter().filter(is_new).collect();
        let since = rows.iter().map(|row| last_known(row)).min()?;
        let names = text::examples(&Vec::from_iter(rows.iter().map(|row| &row.name)));
        let now = self.steps[number].heading();
        let when = match since {
            Some(since) => format!("Between {} and {now}", self.steps[since].heading()),
            None => format!("By {now}, the earliest step that can be read"),
        };
        Some(match rows.len() {
            1 => format!("{when}, {names} went bad."),
            count => format!(
                "{when}, {} variables went bad: {names}. Their order cannot be known, because no save lies between them.",
                text::count(count as u64)
            ),
        })
    }

    /// The step to go back to, in words.
    pub fn verdict(&self) -> String {
        let Some(sound) = self.last_sound() else {
            return "No step is sound.".into();
        };
        let mut cautions = Vec::new();
        if self.checksums_only {
            cautions.push("Ids and values were not examined.".into());
        }
        if !sound.unread.is_empty() {
            cautions.push(format!("Not read: {}.", text::examples(&sound.unread)));
        }
        if !sound.findings.is_empty() {
            let clean = self.steps.iter().rfind(|step| step.is_sound(true));
            let clean =
                clean.map(|clean| format!("; the last with none is {}", clean.heading())).unwrap_or_default();
            cautions
                .push(format!("It has {}{clean}.", text::counted(sound.findings.len() as u64, "warning")));
        }
        let is_newest =
            self.lost.is_empty() && self.steps.last().is_some_and(|last| last.checkpoint == sound.checkpoint);
        let verdict = format!(
            "The last sound step is {}{}.",
            sound.checkpoint,
            if is_newest { ", the newest" } else { "" }
        );
        [verdict].into_iter().chain(cautions).collect::<Vec<_>>().join(" ")
    }

    fn to_json(&self) -> Value {
        let finding = |finding: &Finding| json!({ "kind": finding.kind, "severity": finding.severity, "message": finding.message, "advice": finding.advice });
        let step = |step: &StepCheck| {
            json!({
                "checkpoint": step.checkpoint, "step": step.step,
                "errors": step.count(Severity::Error), "warnings": step.count(Severity::Warning),
                "sound": step.is_sound(self.strict), "unread": step.unread,
                "findings": step.findings.iter().map(finding).collect::<Value>(),
            })
        };
        json!({
            "steps": self.steps.iter().map(step).collect::<Value>(), "variables": self.grid, "events": self.events(),
            "checksums_only": self.checksums_only, "last_sound": self.last_sound().map(|step| &step.checkpoint),
        })
    }
}

json_form!(RunCheck);
