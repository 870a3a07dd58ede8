//! Whether a checkpoint is sound.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::engine::cache::Key;
use crate::engine::{At, CommandLine, Job, Query};
use crate::job::check::{self, CheckReport};
use crate::run::Context;

/// Checks a checkpoint.
#[derive(Serialize, Deserialize)]
pub struct Check {
    /// The checkpoint.
    pub at: At,
    /// Whether to leave ids and values unexamined.
    pub checksums_only: bool,
    /// Whether to read it even if an earlier check of the same files has been kept.
    pub again: bool,
}

/// A check always takes the graph into account.
fn with_graph(at: &At) -> At {
    At { waits_for_graph: true, ..at.bare() }
}

impl Query for Check {
    type Reply = CheckReport;

    fn command(&self) -> Option<CommandLine> {
        Some(CommandLine::of_checkpoint("check", &self.at)?.flag("--checksums-only", self.checksums_only))
    }

    async fn answer(self, job: &Job) -> Result<CheckReport> {
        let inputs = (with_graph(&self.at), self.checksums_only);
        if self.again {
            job.engine.results.remove(&Key::of::<CheckReport>(&inputs));
        }
        let checkpoint = match job.checkpoint(&inputs.0).await {
            Ok(checkpoint) => checkpoint,
            Err(reason) => return check::unopened(&job.located(&self.at).await?.candidate, reason),
        };
        let run = async |job: &Job| {
            // With no verdicts to start from, every byte is read now.
            let context = Context { reader: job.context.reader.fresh(Rc::default()), ..job.context.clone() };
            let checking = job.with(context);
            let partial = |problems: &[_]| {
                checking
                    .offer_partial(|| CheckReport { problems: problems.to_vec(), ..CheckReport::default() })
            };
            let report = check::run(&checking.context, &checkpoint, self.checksums_only, &partial).await;
            checking.context.reader.confirm().await?;
            job.context.reader.add_reads(checking.context.reader.take_reads());
            job.context.reader.ledger.absorb(&checking.context.reader.ledger);
            Ok(report)
        };
        Ok(Rc::unwrap_or_clone(job.result(&inputs, run).await?))
    }
}

/// The report of the fullest check of a checkpoint that has been kept, by whomever it was run.
#[derive(Serialize, Deserialize)]
pub struct LastCheck(pub At);

impl Query for LastCheck {
    type Reply = Option<CheckReport>;

    async fn answer(self, job: &Job) -> Result<Self::Reply> {
        job.checkpoint(&self.0).await?;
        for checksums_only in [false, true] {
            let key = Key::of::<CheckReport>(&(with_graph(&self.0), checksums_only));
            if let Some(report) = job.kept(&job.engine.results, &key).await? {
                return Ok(Some(Rc::unwrap_or_clone(report)));
            }
        }
        Ok(None)
    }
}
