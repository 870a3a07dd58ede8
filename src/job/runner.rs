//! Runs rounds of tasks, in order, with progress and under a memory budget.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use futures::future::LocalBoxFuture;
use futures::stream::LocalBoxStream;
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{AnyOutput, AnyRound};
use crate::source::Source;
use crate::stored::{Ledger, Piece, Reader};
use crate::{Result, error};

/// What all running tasks and unmerged results together may hold, unless a round says otherwise.
const MEMORY_BUDGET: u64 = 160 << 20;
/// A round that reads less than this is done sooner in place than it is handed over.
const INLINE_BYTES: u64 = 256 << 10;
/// Tasks in flight in a round that runs in place, to hide latency.
const INLINE_OVERLAP: usize = 8;

/// Independent tasks, as plain data. List each new one in `rounds.rs`.
#[allow(async_fn_in_trait)]
pub trait Round {
    /// One task's result.
    type Output;

    /// For each task, roughly how many bytes it reads.
    fn costs(&self) -> Vec<u64>;

    /// How many tasks may be running or waiting to be merged at once, if memory limits that.
    fn most_at_once(&self) -> usize {
        Context::fitting(1 << 20)
    }

    /// Runs task number `task`.
    async fn run(&self, task: usize, context: &Context) -> Result<Self::Output>;
}

/// A round that `rounds.rs` lists.
pub(crate) trait Listed: Round {
    fn erase(self) -> AnyRound;
    fn output(any: AnyOutput) -> Option<Self::Output>;
}

/// What a task sends back.
#[derive(Serialize, Deserialize)]
pub struct Done {
    output: Result<AnyOutput>,
    pieces: Vec<Piece>,
}

impl Done {
    /// Runs one task here. This is all that a thread or a worker does.
    pub async fn by_running(round: &AnyRound, task: usize, source: Arc<dyn Source>) -> Self {
        let reader = Reader { source, ledger: Rc::new(Ledger::for_task()) };
        let context = Context { reader, executor: None, progress: Rc::default() };
        let output = round.run(task, &context).await;
        Self { output, pieces: context.reader.ledger.take_journal() }
    }
}

/// Threads or workers.
pub trait Executor {
    /// How many tasks it runs at once.
    fn width(&self) -> usize;

    /// Has [`Done::by_running`] called somewhere else. An error means that the executor itself failed.
    fn spawn(&self, round: Arc<AnyRound>, task: usize) -> LocalBoxFuture<'_, Result<Done>>;
}

/// How far a job has come, in bytes.
#[derive(Default)]
pub struct Progress {
    done: Cell<u64>,
    planned: Cell<u64>,
    expected: Cell<u64>,
    observer: Option<Box<dyn Fn(u64, u64)>>,
}

impl Progress {
    /// Calls `observer` with the bytes done and the bytes in all, whenever either changes.
    pub fn observed(observer: impl Fn(u64, u64) + 'static) -> Rc<Self> {
        Rc::new(Self { observer: Some(Box::new(observer)), ..Self::default() })
    }

    /// Announces the bytes that the coming rounds will read, so that the bar does not restart with each.
    pub fn expect(&self, bytes: u64) {
        self.expected.set(self.expected.get().max(self.planned.get().saturating_add(bytes)));
    }

    fn add(&self, counter: &Cell<u64>, bytes: u64) {
        counter.set(counter.get().saturating_add(bytes));
        if let Some(observer) = &self.observer {
            observer(self.done.get(), self.planned.get().max(self.expected.get()));
        }
    }
}

/// What a job runs with.
#[derive(Clone)]
pub struct Context {
    /// For small reads, and for what is known of checksums.
    pub reader: Reader,
    /// Where tasks run; in place if `None`.
    pub executor: Option<Rc<dyn Executor>>,
    /// How far the job has come.
    pub progress: Rc<Progress>,
}

impl Context {
    /// A context that runs every task in place.
    pub fn inline(source: Arc<dyn Source>) -> Self {
        Self { reader: Reader::new(source), executor: None, progress: Rc::default() }
    }

    /// How many tasks that hold `bytes` each fit the usual memory budget.
    pub fn fitting(bytes: u64) -> usize {
        (MEMORY_BUDGET / bytes.max(1)).max(1) as usize
    }

    /// The results of a round's tasks, in order. Tasks start only as results are taken.
    pub(crate) fn run<R: Listed + 'static>(&self, round: R) -> LocalBoxStream<'_, Result<R::Output>> {
        let costs = round.costs();
        let total = costs.iter().fold(0u64, |sum, cost| sum.saturating_add(*cost));
        self.progress.add(&self.progress.planned, total);
        let executor = self.executor.as_deref().filter(|_| total > INLINE_BYTES);
        // Spare tasks keep every thread busy while the oldest one holds up the merge.
        let at_once = executor
            .map_or(if total > INLINE_BYTES { 1 } else { INLINE_OVERLAP }, |executor| 4 * executor.width());
        let at_once = at_once.min(round.most_at_once());
        let round = Arc::new(round.erase());
        let start = move |(task, cost)| {
            let round = round.clone();
            async move {
                let done = match executor {
                    Some(executor) => executor.spawn(round, task).await,
                    None => Ok(Done::by_running(&round, task, self.reader.source.clone()).await),
                };
                self.progress.add(&self.progress.done, cost);
                done
            }
        };
        let merge = |done: Result<Done>| {
            let Done { output, pieces } = done?;
            pieces.into_iter().for_each(|piece| self.reader.ledger.add(piece));
            R::output(output?).ok_or_else(|| error!("a task answered with the wrong kind of result"))
        };
        stream::iter(costs.into_iter().enumerate()).map(start).buffered(at_once).map(merge).boxed_local()
    }
}
