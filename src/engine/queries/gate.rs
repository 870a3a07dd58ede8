//! Whether a checkpoint may take the place of an earlier one.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::turnover::{self, Wanted};
use crate::engine::command::path;
use crate::engine::{At, CommandLine, Ignored, Job, Query};
use crate::job::check::CheckReport;
use crate::job::gate::{self, Judgement, Limits};
use crate::job::turnover::Turnover;
use crate::json::{json_form, number};
use crate::problem::Severity;
use crate::{ErrorKind, Result, text};

/// Holds a new checkpoint's tables and embeddings against an old one's.
#[derive(Default, Serialize, Deserialize)]
pub struct Gate {
    /// The old and the new.
    pub sides: [At; 2],
    /// The user's limits.
    pub limits: Limits,
    /// The tables that are left out.
    pub ignored: Ignored,
}

/// What the gate says.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct GateReport {
    /// The old checkpoint's label.
    pub against: String,
    /// The rules that are broken, and those that could not be tested.
    pub judgement: Judgement,
    /// What was measured.
    pub tables: Vec<Turnover>,
}

impl GateReport {
    /// The headings of [`GateReport::lines`].
    pub const HEADINGS: [&str; 7] =
        ["Table", ">Ids before", ">Added", ">Removed", ">Scale", ">Drift", "Note"];

    /// Whether every rule was tested, and none is broken.
    pub fn is_within_limits(&self) -> bool {
        self.judgement.failures.is_empty() && self.judgement.doubts.is_empty()
    }

    /// The outcome in one line, and how much it matters. Limits alone do not pass a checkpoint: its `check` must too.
    pub fn verdict(&self, check: Option<&CheckReport>) -> (Option<Severity>, String) {
        let against = &self.against;
        let tables = text::counted(self.tables.len() as u64, "table");
        let (severity, words) =
            match (self.judgement.failures.len() as u64, check.map(|check| check.count(Severity::Error))) {
                (failures @ 1.., _) => (
                    Severity::Error,
                    format!("Fails against {against}, on {}.", text::counted(failures, "limit")),
                ),
                _ if !self.is_within_limits() => {
                    (Severity::Error, format!("Not everything could be compared with {against}."))
                }
                (_, Some(1..)) => (
                    Severity::Error,
                    format!("Fails its own check, though it keeps to the limits against {against}."),
                ),
                (_, None) => (
                    Severity::Warning,
                    format!("Keeps to the limits against {against}, in {tables}. It is yet to be checked."),
                ),
                _ => return (None, format!("Passes against {against}, in {tables}.")),
            };
        (Some(severity), words)
    }

    /// The figures of each table as text. Those that break a rule come first.
    pub fn lines(&self) -> Vec<Vec<String>> {
        let line = |table: &Turnover| {
            let change = table.change.clone().ok().flatten();
            let counts =
                change.map(|change| [change.ids_before, change.added, change.removed].map(text::count));
            let figures = [
                change.and_then(|change| change.scale.ratio()),
                change.and_then(|change| change.scale.drift()),
            ];
            let note = match (&table.change, table.pair.present) {
                (Err(_), _) => "not compared".into(),
                (_, [false, _]) => "new".into(),
                (_, [_, false]) => "gone".into(),
                _ => {
                    let zeroed = change.map(|change| change.scale.zeroed).filter(|rows| *rows > 0);
                    let zeroed = zeroed.map(|rows| format!("{} zeroed", text::counted(rows, "row")));
                    let moved = table
                        .rekeying
                        .as_ref()
                        .map(|moved| format!("other rows for {}", moved.values_text()));
                    text::join(table.pair.changes.iter().map(ToString::to_string).chain(zeroed).chain(moved))
                }
            };
            let figures =
                figures.map(|figure| figure.map(|figure| text::rounded(figure, 4)).unwrap_or_default());
            [table.pair.shown_name()]
                .into_iter()
                .chain(counts.unwrap_or_default())
                .chain(figures)
                .chain([note])
                .collect()
        };
        let failed = std::collections::HashSet::<&String>::from_iter(
            self.judgement.failures.iter().map(|failure| &failure.name),
        );
        let (failed, others): (Vec<_>, Vec<_>) =
            self.tables.iter().partition(|table| failed.contains(&table.pair.name));
        failed.into_iter().chain(others).map(line).collect()
    }

    fn to_json(&self) -> Value {
        let table = |table: &Turnover| {
            let change = table.change.as_ref().ok().and_then(Option::as_ref);
            json!({
                "name": table.pair.name, "alias": table.pair.alias, "present": table.pair.present,
                "ids_before": change.map(|change| change.ids_before),
                "added": change.map(|change| change.added), "removed": change.map(|change| change.removed),
                "scale": change.and_then(|change| change.scale.ratio()).map(number),
                "drift": change.and_then(|change| change.scale.drift()).map(number),
            })
        };
        json!({
            "against": self.against, "within_limits": self.is_within_limits(), "failures": self.judgement.failures,
            "doubts": self.judgement.doubts, "tables": self.tables.iter().map(table).collect::<Value>(),
        })
    }
}

json_form!(GateReport);

impl Query for Gate {
    type Reply = GateReport;

    fn command(&self) -> Option<CommandLine> {
        let percent =
            |share: Option<f64>| share.map(|share| format!("{}%", text::rounded(100.0 * share, 12)));
        let line =
            CommandLine::of_checkpoint("check", &self.sides[1])?.word("--against").word(path(&self.sides[0]));
        let line = line
            .option("--max-removed", percent(self.limits.removed))
            .option("--max-added", percent(self.limits.added));
        Some(
            line.option("--max-drift", self.limits.drift)
                .option("--max-scale", self.limits.scale)
                .ignoring(&self.ignored),
        )
    }

    async fn answer(self, job: &Job) -> Result<GateReport> {
        let sides = self.sides.map(|side| side.with_graph());
        let against = sides[0].label.clone();
        Ok(match turnover::between(job, sides.each_ref(), Wanted::AllBut(&self.ignored)).await {
            Ok(tables) => {
                GateReport { against, judgement: gate::judge(&tables, self.limits), tables: tables.to_vec() }
            }
            Err(reason) if reason.kind == ErrorKind::Damaged => GateReport {
                against,
                judgement: Judgement { failures: Vec::new(), doubts: vec![reason] },
                tables: Vec::new(),
            },
            Err(reason) => return Err(reason),
        })
    }
}
