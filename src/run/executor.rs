//! What runs tasks away from their job: threads or workers.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use futures::stream::LocalBoxStream;
use serde::{Deserialize, Serialize};

use super::{AnyRound, Context};
use crate::Result;
use crate::payload::Payload;
use crate::storage::{Metered, Source};
use crate::stored::{Ledger, Piece, Reads};

/// Threads or workers.
pub trait Executor {
    /// How many tasks it runs at once.
    fn width(&self) -> usize;

    /// Has [`Done::by_running`] called somewhere else. Dropping the stream gives the task up.
    fn spawn(&self, task: Task) -> LocalBoxStream<'_, News>;

    /// Whether it is worth giving it many short tasks as one, because each read takes long to open.
    fn joins_tasks(&self) -> bool {
        false
    }

    /// Is told that its job is about to wait for another, and so must not keep that one from running.
    fn stand_aside(&self) {}
}

/// One task of a round, or several short ones.
#[derive(Clone)]
pub struct Task {
    /// The round.
    pub round: Arc<AnyRound>,
    /// Their numbers in the round.
    pub numbers: Range<usize>,
    /// The bytes that its whole job plans to read.
    pub planned: u64,
}

/// What is heard of a running task.
pub enum News {
    /// It has read this many bytes so far.
    Read(u64),
    /// It is over. An error means that the executor itself failed.
    Ended(Result<Done>),
}

/// What a task sends back.
#[derive(Serialize, Deserialize)]
pub struct Done {
    pub(super) outputs: Vec<Result<Payload>>,
    pub(super) pieces: Vec<Piece>,
    pub(super) reads: Reads,
}

impl Done {
    /// Runs `tasks` here. This is all that a thread or a worker does. Now and then `tell` is given the bytes read
    /// so far, and says whether to go on.
    pub async fn by_running(
        round: &AnyRound,
        tasks: Range<usize>,
        source: Arc<dyn Source>,
        tell: impl Fn(u64) -> bool + 'static,
    ) -> Self {
        let source = Arc::new(Metered::new(source, tell));
        let context = Context::new(source, Rc::new(Ledger::for_task()), None, Rc::default());
        let outputs = round.run(tasks, &context).await;
        Self { outputs, pieces: context.reader.ledger.take_journal(), reads: context.reader.take_reads() }
    }
}
