//! What a table's own restore does: with each kind of fault, and onto another number of servers.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Partition, Rule, Run, ShardHash, Table};
use crate::problem::{Problem, ProblemKind, Severity};
use crate::{Result, bail};

/// How a table is restored. Each family states this once, and findings and what-ifs follow it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Restore {
    /// How its ids are spread over servers.
    pub spread: Spread,
    /// What becomes of each kind of fault.
    pub outcomes: Outcomes,
    /// Whether, onto one server, it reads all rows and not bucket by bucket.
    pub reads_whole: bool,
    /// How these very files mislead it, if they do.
    pub mishap: Option<Mishap>,
    /// If, onto as many servers, it may keep only the ids that another rule than the table's leaves in place: that
    /// rule, and when it is used.
    pub keeps_by: Option<(Rule, String)>,
    /// What else a user should know before restoring it.
    pub caveat: Option<String>,
}

/// How a restore spreads ids over servers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Spread {
    /// The table is not spread over servers.
    #[default]
    Whole,
    /// A server reads the stored ranges that overlap its own, and keeps the ids that are its own.
    Overlapping,
    /// Buckets of this modulus are dealt anew.
    Dealt(u64),
    /// Onto another number of shards every id is hashed anew; by this hash, unless the stored ids show another.
    Rehashed(ShardHash),
    /// Each shard is loaded into the shard of the same number, whatever ids it holds.
    ShardToShard(ShardHash),
    /// The same, but any other number of shards is an error.
    SameShards(ShardHash),
    /// Each server keeps the ids that are its own: of all files, or of its own file if there are as many.
    Filtered,
    /// Each server takes an equal range of rows.
    ByRows,
    /// The same, with each row's id, but a range that starts within a stored one is an error.
    ByWholePartitions,
    /// It is not known.
    Unknown,
}

/// A way in which a table's names or files mislead its restore.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Mishap {
    /// It loads only some partitions.
    Partial {
        /// The number of servers onto which it does so; `None` for any.
        servers: Option<u64>,
        /// The partitions that it loads.
        loaded: Vec<usize>,
        /// Why.
        cause: String,
    },
    /// It loads rows that are not the table's too, as this says.
    Mixed(String),
}

/// What a restore does with one kind of fault.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    severity: Severity,
    /// Whether the restore stops with an error. It is known only for what is not found.
    pub is_refusal: bool,
    /// What happens, and what to do.
    pub advice: Cow<'static, str>,
}

impl Outcome {
    /// Rows are lost or spoilt, as `advice` says.
    pub fn error(advice: &'static str) -> Self {
        Self { severity: Severity::Error, is_refusal: false, advice: advice.into() }
    }

    /// No row is lost or spoilt, but the restore fails or surprises, as `advice` says.
    pub fn warning(advice: &'static str) -> Self {
        Self { severity: Severity::Warning, is_refusal: false, advice: advice.into() }
    }

    /// A finding that has this outcome.
    pub fn problem(&self, kind: ProblemKind, message: impl ToString) -> Problem {
        Problem::new(self.severity, kind, message, &self.advice)
    }
}

/// What a restore does with each kind of fault. The default is a restore that checks what it reads, and then
/// inserts it in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcomes {
    /// Bytes fail their checksum.
    pub damaged_bytes: Outcome,
    /// A data file is not there, unless the restore then simply fails.
    pub missing_file: Option<Outcome>,
    /// A whole table is not there.
    pub missing_table: Outcome,
    /// A column is not there.
    pub missing_column: Outcome,
    /// A partition is not there.
    pub missing_part: Outcome,
    /// A column has another number of rows than the ids.
    pub column_mismatch: Outcome,
    /// An id is stored twice.
    pub duplicate_id: Outcome,
    /// An id is outside the partition that should hold it.
    pub misplaced_id: Outcome,
    /// A slot lacks ids that the table has.
    pub slot_lacks_ids: Outcome,
    /// A slot has ids that the table lacks.
    pub slot_extra_ids: Outcome,
}

impl Default for Outcomes {
    fn default() -> Self {
        let not_found = Outcome::warning(
            "A restore with this graph fails with \"not found in checkpoint\". Use the graph that wrote the \
             checkpoint, or leave this variable out of the saver.",
        );
        let not_found = Outcome { is_refusal: true, ..not_found };
        Self {
            damaged_bytes: Outcome::error("A restore checks this too, and fails."),
            missing_file: None,
            missing_table: not_found.clone(),
            missing_column: not_found,
            missing_part: Outcome::error(
                "A restore fails with \"not found in checkpoint\". Use an earlier checkpoint.",
            ),
            column_mismatch: Outcome::error(
                "Rows cannot be matched with ids, and a restore fails. Use an earlier checkpoint.",
            ),
            duplicate_id: Outcome::error(
                "A restore keeps one copy and silently drops the others. Look the ids up to compare their copies.",
            ),
            misplaced_id: Outcome::error(
                "A restore onto as many shards leaves such a row where it is, and training never finds it. Check \
                 how ids were routed, or export the rows and load them again.",
            ),
            slot_lacks_ids: Outcome::warning(
                "A save during training can do this. After a restore, an id without its slot starts that state afresh.",
            ),
            slot_extra_ids: Outcome::warning(
                "A save during training can do this. After a restore, such an id gets a new row beside its old state.",
            ),
        }
    }
}

/// A restore onto some servers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RestoreTarget {
    /// How many.
    pub servers: u64,
    rule: Rule,
    /// Whether every id is routed anew, wherever it is stored.
    rerouted: bool,
    /// The only partitions that are loaded, if not all are.
    loaded: Option<Vec<usize>>,
    /// Where ids move with their rows, the rows of each server.
    rows_each: Option<u64>,
}

impl RestoreTarget {
    /// The server on which the id with this code, stored at `position` in `run` of `partition`, could be looked up.
    #[inline]
    pub fn server(&self, code: i64, position: u64, run: &Run, partition: &Partition) -> Option<u64> {
        if let Some(rows) = self.rows_each {
            let server = position / rows;
            return (self.rule == Rule::RowNumbers || self.rule.fits(code, server as usize, partition))
                .then_some(server);
        }
        if self.loaded.as_ref().is_some_and(|loaded| !loaded.contains(&run.partition)) {
            return None;
        }
        let bucket = self.rule.bucket(code);
        match self.rule {
            Rule::Ranges { modulus, .. } => {
                let server = Rule::usual_part(modulus, self.servers, bucket);
                let wanted = Rule::usual_range(modulus, self.servers, server);
                let stored = partition.buckets.as_ref()?;
                (wanted.start < stored.end && stored.start < wanted.end).then_some(server)
            }
            Rule::Dealt { .. } if run.is_bound_by_name => {
                let keeps_its_name = partition.label.is_some() || self.servers == 1;
                Some(bucket % self.servers).filter(|server| keeps_its_name && *server == run.partition as u64)
            }
            Rule::Dealt { .. } => Some(bucket % self.servers),
            _ => (self.rerouted || bucket == run.partition as u64).then_some(bucket),
        }
    }
}

impl Table {
    /// The restore onto `servers`, with notes on how it works and what is assumed.
    pub(crate) fn destination(&self, servers: u64) -> Result<(RestoreTarget, Vec<String>)> {
        if servers == 0 {
            bail!(BadRequest, "expected at least one server");
        }
        let (rule, how, rerouted) = self.rule_onto(servers)?;
        let inferred = if self.routing.modulus_is_inferred() { " (modulus inferred)" } else { "" };
        let mut notes = vec![format!("Rule: {rule}{inferred}."), how.into()];
        notes.extend(self.restore.caveat.clone());
        if self.primary().runs.iter().any(|run| run.is_bound_by_name) {
            notes.push(
                "Rows on SSD are not dealt anew: a part loads only the record with its own name, so those that now \
                 belong to another part are lost."
                    .into(),
            );
        }
        let loaded = match &self.restore.mishap {
            Some(Mishap::Mixed(cause)) => {
                bail!(BadRequest, "a restore of {} cannot be foretold: {cause}", self.name)
            }
            Some(Mishap::Partial { servers: only, loaded, cause })
                if only.is_none_or(|only| only == servers) =>
            {
                notes.push(cause.clone());
                Some(loaded.clone())
            }
            _ => None,
        };
        let goes_by_rows = matches!(self.restore.spread, Spread::ByRows | Spread::ByWholePartitions);
        let rows_each = goes_by_rows.then(|| self.rows_each(servers));
        Ok((RestoreTarget { servers, rule, rerouted, loaded, rows_each }, notes))
    }

    fn rows_each(&self, servers: u64) -> u64 {
        self.primary().stored_rows().div_ceil(servers).max(1)
    }

    /// The first row at which one of `servers` would start within a stored partition.
    fn cut_within_partition(&self, servers: u64) -> Option<u64> {
        let store = self.primary();
        let mut starts = super::steps(0..store.stored_rows(), self.rows_each(servers)).map(|rows| rows.start);
        starts.find(|start| store.at(*start).1 > 0)
    }

    /// The rule after a restore onto `servers`, how the ids get there, and whether they are routed anew.
    fn rule_onto(&self, servers: u64) -> Result<(Rule, &str, bool)> {
        const SHARD_TO_SHARD: &str = "Each shard is loaded into the shard of the same number, with no error. An id in \
            a shard that no longer exists, or that the rule now looks for elsewhere, is lost. The checkpoint does not \
            save the rule, so it is assumed.";
        let as_many = servers == self.partitions.len() as u64;
        let hashed = |usual: ShardHash| {
            let hash = if let Some(Rule::Shards { hash, .. }) = self.routing.rule { hash } else { usual };
            Rule::Shards { hash, shards: servers, ranks: 1 }
        };
        Ok(match (self.restore.spread, self.routing.rule) {
            (Spread::Whole, _) => {
                bail!(
                    BadRequest,
                    "{} is not spread over servers by id, so a restore puts it in one place",
                    self.name
                )
            }
            (Spread::Overlapping, Some(rule @ Rule::Ranges { .. })) => {
                let how = "The usual partitioner gives each server a range of buckets. A server reads only the stored \
                           partitions that overlap its range, so a misplaced id can be lost.";
                (rule, how, false)
            }
            (Spread::Overlapping, _) => {
                bail!(
                    BadRequest,
                    "the modulus of {} is unknown. Add the checkpoint's .meta file, which states it",
                    self.name
                )
            }
            (Spread::ByWholePartitions, _) if let Some(row) = self.cut_within_partition(servers) => bail!(
                BadRequest,
                "a rank of {servers} would start at row {row} of {}, within a stored partition, so the restore fails with \
 AssertionError. Only a boundary that an earlier run had passes, and what is lost then cannot be foretold. \
 Choose a number of ranks whose boundaries are among the stored ones",
                self.name
            ),
            (Spread::ByRows | Spread::ByWholePartitions, Some(rule)) => {
                let how = match rule {
                    Rule::RowNumbers => {
                        "Any sharding restores every row. These are the ranks of a row-wise one."
                    }
                    _ => {
                        "Each rank takes a range of rows with their ids, and raises no error. An id that is then sent to another \
      rank is lost: it gets the fallback row, and may be admitted a second time."
                    }
                };
                (rule.over(servers), how, false)
            }
            (Spread::Filtered, _) if as_many && let Some((rule, when)) = &self.restore.keeps_by => {
                (*rule, &**when, false)
            }
            (Spread::Filtered, Some(rule)) => {
                (rule.over(servers), "Each rank keeps the ids that are its own.", !as_many)
            }
            (Spread::Unknown | Spread::Filtered | Spread::ByRows | Spread::ByWholePartitions, _) => {
                bail!(
                    BadRequest,
                    "the files do not tell how a restore spreads the ids of {}, so it cannot be foretold",
                    self.name
                )
            }
            (Spread::Dealt(modulus), _) => {
                let how =
                    "Each new part takes its buckets from every stored part, going by the stored offsets.";
                (Rule::Dealt { modulus, parts: servers }, how, true)
            }
            (Spread::SameShards(_), _) if !as_many => bail!(
                BadRequest,
                "{} was saved by name in {} shards, so a restore onto {servers} fails with NotFoundError. Export it, \
                 or save it in side files",
                self.name,
                self.partitions.len()
            ),
            (Spread::Rehashed(_), Some(rule)) if as_many => (rule, SHARD_TO_SHARD, false),
            (Spread::Rehashed(usual), _) => {
                let how = "Every id is routed anew. The checkpoint does not save the rule, so it is assumed.";
                (hashed(usual), how, true)
            }
            (Spread::ShardToShard(usual) | Spread::SameShards(usual), _) => {
                (hashed(usual), SHARD_TO_SHARD, false)
            }
        })
    }
}
