//! The whole diagnosis of a checkpoint. Values are read once, for checksums and findings together.

mod causes;
mod checksums;
mod findings;
mod ids;
mod steps;
mod values;

use std::sync::Arc;

pub use causes::by_cause;
pub use findings::{Effect, Finding};
use serde::{Deserialize, Serialize};
pub use steps::{GridRow, Mark, RunCheck, StepCheck};

use values::Subject;

use crate::format::{Candidate, Checkpoint, Item};
use crate::problem::{Problem, ProblemKind, Severity};
use crate::rows::{Examples, fetch, prepare};
use crate::run::Context;
use crate::run::table_jobs::{self, TableJob};
use crate::stored::Cells;
use crate::table::{IdKind, Store, Table, dense};
use crate::{Error, ErrorKind, Result, text};

/// A table is called skewed when its largest partition has this many times the mean, and this many rows.
const SKEW_RATIO: u64 = 2;
const SKEW_ROWS: u64 = 1000;

/// What a check found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CheckReport {
    /// All that is wrong, the worst first.
    pub problems: Vec<Problem>,
    /// The same by cause.
    pub findings: Vec<Finding>,
    /// How many segments match their checksums.
    pub verified_segments: u64,
    /// Their bytes.
    pub verified_bytes: u64,
    /// The tables and files that were not read, of which the findings say nothing.
    pub unread: Vec<String>,
    /// The variables that the user has left out.
    pub ignored: Vec<String>,
    /// Whether ids and values were left unexamined.
    pub checksums_only: bool,
    /// The checkpoint's label.
    pub checkpoint: String,
}

impl CheckReport {
    /// How many findings have `severity`.
    pub fn count(&self, severity: Severity) -> u64 {
        self.findings.iter().filter(|finding| finding.severity == severity).count() as u64
    }

    /// Whether all of it was read, and no finding is [fatal](Finding::is_fatal).
    pub fn is_sound(&self) -> bool {
        self.unread.is_empty() && !self.findings.iter().any(Finding::is_fatal)
    }

    /// The outcome in one line.
    pub fn verdict(&self) -> String {
        let (errors, warnings) = (self.count(Severity::Error), self.count(Severity::Warning));
        let found = match errors + warnings {
            0 if self.unread.is_empty() => "No faults found".into(),
            0 => "Nothing is wrong in the part that was read".into(),
            _ => {
                format!("Found {} and {}", text::counted(errors, "error"), text::counted(warnings, "warning"))
            }
        };
        let unread = match &self.unread[..] {
            [] => String::new(),
            unread => format!(" Not read: {}.", text::examples(unread)),
        };
        let ignored = match &self.ignored[..] {
            [] => String::new(),
            ignored => format!(" Ignored: {}.", text::examples(ignored)),
        };
        if self.verified_segments == 0 {
            return format!("{found}.{unread}{ignored} No checksum vouches for any of it.");
        }
        format!(
            "{found}.{unread}{ignored} Checksums match for {} in {}.",
            text::bytes(self.verified_bytes),
            text::counted(self.verified_segments, "segment")
        )
    }
}

/// Checks `checkpoint`: every checksum and, unless `checksums_only`, its ids and values.
/// `partial` is offered the findings so far.
pub async fn run(
    context: &Context,
    checkpoint: &Checkpoint,
    checksums_only: bool,
    partial: &dyn Fn(&[Problem]),
) -> CheckReport {
    context.progress.expect(checkpoint.stored_bytes());
    let mut problems = checkpoint.problems.clone();
    let examination = |item| match item {
        Item::Table(table) => {
            Some(Examination { table: table.clone(), subject: Subject::Table, with_slots: None })
        }
        // A flaw in the slices is reported already, and would only fail the read again.
        Item::Tensor(tensor, _) => {
            let floats = tensor.dtype.is_float() || tensor.dtype.is_complex();
            (floats && tensor.elements() > 0 && tensor.flaw().is_none()).then(|| {
                let subject = Subject::of(checkpoint, tensor);
                let with_slots =
                    (subject == Subject::Matrix).then(|| checkpoint.table(&tensor.name).ok()).flatten();
                Examination { table: Arc::new(dense::table(tensor)), subject, with_slots }
            })
        }
    };
    let examinations: Vec<_> =
        if checksums_only { Vec::new() } else { checkpoint.items().filter_map(examination).collect() };
    let names: Vec<String> = examinations.iter().map(|examination| examination.table.name.clone()).collect();
    // The number of the examination that each problem comes from, to put them in order.
    let mut sources = vec![None; problems.len()];
    let note = |number: usize, found: Result<Vec<Problem>>| {
        problems.extend(found.unwrap_or_else(|reason| vec![not_examined(&names[number], &reason)]));
        sources.resize(problems.len(), Some(number));
        partial(&problems);
    };
    table_jobs::run(context, examinations, async |examination| examination.run(context).await, note).await;
    let mut problems: Vec<_> = sources.into_iter().zip(problems).collect();
    problems.sort_by_key(|(source, _)| *source);
    let mut report = checksums::examine(context, checkpoint, checksums_only).await;
    for (place, names) in crate::format::tables_elsewhere(checkpoint.tables.iter().map(|table| &**table)) {
        report.unread.push(match names[..] {
            [name] => format!("{name} in {place}"),
            _ => format!("{} tables in {place}", names.len()),
        });
    }
    report.unread.extend(checkpoint.unread_files.clone());
    report.problems.splice(0..0, problems.into_iter().map(|(_, problem)| problem));
    report
        .problems
        .iter_mut()
        .filter(|problem| problem.alias.is_none())
        .for_each(|problem| checkpoint.aliases.restate(problem));
    report.problems.sort_by_key(|problem| problem.severity);
    report.findings = by_cause(checkpoint, &report.problems);
    CheckReport { checksums_only, checkpoint: checkpoint.candidate.label.clone(), ..report }
}

/// The report on a checkpoint that did not open for `reason`, if that is a fault of its own.
pub(crate) fn unopened(candidate: &Candidate, reason: Error) -> Result<CheckReport> {
    if reason.kind != ErrorKind::Damaged {
        return Err(reason);
    }
    let advice = "A restore fails, and without the index nothing in the data files can be read.";
    let problem = Problem::error(ProblemKind::DamagedIndex, reason, advice).in_file(&candidate.index_path());
    Ok(CheckReport {
        findings: vec![(&problem).into()],
        problems: vec![problem],
        checkpoint: candidate.label.clone(),
        ..CheckReport::default()
    })
}

/// The look at the ids and values of one table, or at the values of one tensor.
#[derive(Serialize, Deserialize)]
pub(crate) struct Examination {
    table: Arc<Table>,
    subject: Subject,
    /// For a matrix of embeddings, the same with its slots.
    with_slots: Option<Arc<Table>>,
}

impl TableJob for Examination {
    type Output = Vec<Problem>;

    fn cells(&self) -> Vec<&Cells> {
        let runs =
            self.with_slots.as_ref().unwrap_or(&self.table).stores.iter().flat_map(|store| &store.runs);
        runs.flat_map(|run| run.all_cells().chain(run.bucket_starts.as_deref())).collect()
    }

    async fn run(&self, context: &Context) -> Vec<Problem> {
        if self.subject != Subject::Table {
            let mut problems = values::examine(context, &self.table, self.subject).await;
            if let Some(matrix) = &self.with_slots {
                problems.extend(values::untrained(context, matrix).await);
            }
            return problems;
        }
        let table = match prepare::for_scan(context, self.table.clone()).await {
            Ok(table) => table,
            Err(reason) => return vec![not_examined(&self.table.name, &reason)],
        };
        let mut problems = table.problems.clone();
        problems.extend(ids::examine(context, &table).await);
        problems.extend(values::examine(context, &table, Subject::Table).await);
        problems.extend(skew(context, &table));
        problems
    }
}

fn not_examined(name: &str, reason: &Error) -> Problem {
    let message = format!("the ids and values of {name} could not be examined: {reason}");
    Problem::error(ProblemKind::NotExamined, message, "Mend that, and check again.").about(name)
}

fn skew(context: &Context, table: &Table) -> Option<Problem> {
    let summary =
        (table.primary().stored_rows() >= SKEW_ROWS).then(|| table.summary(&context.reader.ledger))?;
    let largest = summary.partitions.iter().filter_map(|partition| partition.rows).max()?;
    let skewed = largest >= SKEW_ROWS
        && largest.saturating_mul(summary.partitions.len() as u64) / SKEW_RATIO >= summary.rows?;
    let advice = "Not a fault, but that server needs more memory than the others.";
    Some(
        Problem::info(
            ProblemKind::Skew,
            format!("{}: {}", table.name, summary.skew().filter(|_| skewed)?),
            advice,
        )
        .about(&table.name),
    )
}

/// `problem`, tied to some rows of `store`.
async fn with_rows(
    context: &Context,
    problem: Problem,
    table: &Table,
    store: &Store,
    rows: &Examples,
) -> Problem {
    let ids = fetch::ids(context, store, &rows.positions).await.into_iter().flatten().collect();
    let ids_are_rows = table.id_kind == IdKind::RowNumbers;
    Problem { ids, ids_are_rows, count: Some(rows.count), ..problem.about(&table.name) }
}

/// A read that failed for a reason that no other finding gives.
fn unreadable(reason: &Error) -> Problem {
    Problem::error(
        ProblemKind::Unreadable,
        reason,
        "These bytes were not checked. Make sure that the file is whole and readable, and check again.",
    )
}
