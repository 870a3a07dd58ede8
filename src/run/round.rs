//! Rounds of tasks, with and without their types.

use std::ops::Range;

use futures::FutureExt;
use futures::future::LocalBoxFuture;

use super::Context;
use crate::Result;
use crate::payload::{self, Message, Payload};
use crate::stored::Cells;

/// What a task holds, unless its round says otherwise.
const USUAL_TASK_BYTES: u64 = 1 << 20;

/// A task that reads no more than this is short.
pub(super) const SHORT_TASK_BYTES: u64 = 4 << 20;

/// Independent tasks, as plain data. List each new one in `job/rounds.rs`.
pub(crate) trait Round {
    /// One task's result.
    type Output;

    /// For each task, roughly how many bytes it reads.
    fn costs(&self) -> Vec<u64>;

    /// The most bytes that a task holds, while it runs or its result waits to be merged.
    fn task_memory(&self) -> u64 {
        USUAL_TASK_BYTES
    }

    /// The cells that task number `task` reads. Where [short tasks are run together](super::Executor::joins_tasks),
    /// the small ones among these are read ahead in one go.
    fn cells(&self, _task: usize) -> Vec<&Cells> {
        Vec::new()
    }

    /// Runs task number `task`.
    async fn run(&self, task: usize, context: &Context) -> Result<Self::Output>;
}

/// A round that a worker knows by name, since it cannot be sent code.
pub(crate) trait Registered: Round<Output: Message> + Message + Sync {
    const NAME: &str;
}

trait Untyped: Send + Sync {
    fn encode(&self, at_once: usize) -> Vec<u8>;
    fn is_heavy(&self) -> bool;
    fn cells_of(&self, task: usize) -> Vec<&Cells>;
    fn run_untyped<'a>(&'a self, task: usize, context: &'a Context) -> LocalBoxFuture<'a, Result<Payload>>;
}

impl<R: Registered> Untyped for R {
    fn encode(&self, at_once: usize) -> Vec<u8> {
        payload::encode(&(R::NAME, at_once, self))
    }

    fn is_heavy(&self) -> bool {
        self.task_memory() > USUAL_TASK_BYTES
    }

    fn cells_of(&self, task: usize) -> Vec<&Cells> {
        self.cells(task)
    }

    fn run_untyped<'a>(&'a self, task: usize, context: &'a Context) -> LocalBoxFuture<'a, Result<Payload>> {
        self.run(task, context).map(|output| output.map(Payload::of)).boxed_local()
    }
}

/// A round of any kind.
pub struct AnyRound {
    round: Box<dyn Untyped>,
    at_once: usize,
}

impl AnyRound {
    pub(crate) fn new(round: impl Registered, at_once: usize) -> Self {
        Self { round: Box::new(round), at_once }
    }

    /// How many of its tasks may hold memory at once.
    pub fn at_once(&self) -> usize {
        self.at_once
    }

    /// Whether it may fill a job's whole budget of memory.
    pub fn is_heavy(&self) -> bool {
        self.round.is_heavy()
    }

    /// Its name, [`at_once`](Self::at_once) and data, for a worker.
    pub fn encode(&self) -> Vec<u8> {
        self.round.encode(self.at_once)
    }

    /// Runs `tasks`, one after another.
    pub(super) async fn run(&self, tasks: Range<usize>, context: &Context) -> Vec<Result<Payload>> {
        let mut context = context.clone();
        if tasks.len() > 1 {
            let segments =
                tasks.clone().flat_map(|task| self.round.cells_of(task)).filter_map(Cells::segment);
            context = context.holding(segments.filter(|segment| segment.len <= SHORT_TASK_BYTES)).await;
        }
        let mut outputs = Vec::new();
        for task in tasks {
            outputs.push(self.round.run_untyped(task, &context).await);
        }
        outputs
    }
}
