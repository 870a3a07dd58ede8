//! Runs rounds of tasks, in order, with progress and under a memory budget.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use futures::future::{join, ready};
use futures::stream::LocalBoxStream;
use futures::{StreamExt, stream};

use super::round::SHORT_TASK_BYTES;
use super::{AnyRound, Budget, Done, Executor, News, Progress, Registered, Task};
use crate::payload::Payload;
use crate::storage::Source;
use crate::stored::{Ledger, Reader, Segment};
use crate::{Result, error};

/// A round that reads less than this is done sooner in place than it is handed over.
const INLINE_BYTES: u64 = 256 << 10;
/// Short tasks are joined up to this.
const JOINED_BYTES: u64 = 16 << 20;
/// Tasks in flight in a round that runs in place, to hide latency.
const INLINE_OVERLAP: usize = 8;

/// What a job runs with.
#[derive(Clone)]
pub struct Context {
    /// For small reads, and for what is known of checksums.
    pub reader: Reader,
    /// Where tasks run; in place if `None`.
    pub executor: Option<Rc<dyn Executor>>,
    /// How far the job has come.
    pub progress: Rc<Progress>,
    /// The memory and the temporary space that it may use.
    pub budget: Budget,
}

impl Context {
    /// A context for one job, which shares `ledger` with others.
    pub fn new(
        source: Arc<dyn Source>,
        ledger: Rc<Ledger>,
        executor: Option<Rc<dyn Executor>>,
        progress: Rc<Progress>,
    ) -> Self {
        Self { reader: Reader::with_ledger(source, ledger), executor, progress, budget: Budget::default() }
    }

    /// A context that runs every task in place.
    pub fn inline(source: Arc<dyn Source>) -> Self {
        Self::new(source, Rc::default(), None, Rc::default())
    }

    /// A context for a part of this job that is confirmed on its own.
    pub(crate) fn fresh(&self) -> Self {
        Self { reader: self.reader.fresh(self.reader.ledger.clone()), ..self.clone() }
    }

    /// The result of `job`, once it is [confirmed](Reader::confirm).
    pub(crate) async fn confirmed<T>(&self, job: impl Future<Output = Result<T>>) -> Result<T> {
        let result = job.await;
        self.reader.confirm().await.and(result)
    }

    /// This context, with `segments` read ahead into memory.
    pub(crate) async fn holding<'a>(&self, segments: impl Iterator<Item = &'a Segment>) -> Self {
        Self { reader: self.reader.holding(segments).await, ..self.clone() }
    }

    /// This context, for reading bytes whose checksums are summed elsewhere.
    pub(crate) fn trusting(&self) -> Self {
        Self { reader: self.reader.without_sums(), ..self.clone() }
    }

    /// The results of a round's tasks, in order. Tasks start only as results are taken.
    pub(crate) fn run<R: Registered>(&self, round: R) -> LocalBoxStream<'_, Result<R::Output>> {
        let costs = round.costs();
        let large = self.plan(&costs) > INLINE_BYTES;
        let executor = self.executor.as_deref().filter(|_| large);
        let tasks = tasks(&costs, executor);
        let memory = round.task_memory().max(if tasks.len() < costs.len() { 2 * JOINED_BYTES } else { 0 });
        let at_once = executor
            .map_or(if large { 1 } else { INLINE_OVERLAP }, in_flight)
            .min(self.budget.tasks_fitting(memory));
        let round = Arc::new(AnyRound::new(round, at_once));
        let tasks = tasks.into_iter().map(move |(numbers, cost)| (round.clone(), numbers, cost));
        self.merged(Box::new(tasks), executor, at_once).map(|output| output?.take()).boxed_local()
    }

    /// The results of `rounds` of one task each, in order. A worker is sent only the round that it runs.
    pub(crate) fn run_apart<R: Registered>(&self, rounds: Vec<R>) -> LocalBoxStream<'_, Result<R::Output>> {
        let costs: Vec<u64> = rounds.iter().flat_map(R::costs).collect();
        let large = self.plan(&costs) > INLINE_BYTES || costs.len() > 1;
        let executor = self.executor.as_deref().filter(|_| large);
        let largest = rounds.iter().map(R::task_memory).max().unwrap_or(0);
        let at_once = executor.map_or(1, in_flight).min(self.budget.tasks_fitting(largest));
        let tasks = rounds
            .into_iter()
            .zip(costs)
            .map(|(round, cost)| (Arc::new(AnyRound::new(round, 1)), 0..1, cost));
        self.merged(Box::new(tasks), executor, at_once).map(|output| output?.take()).boxed_local()
    }

    /// Adds `costs` to the bytes in all, and gives their sum.
    fn plan(&self, costs: &[u64]) -> u64 {
        let total = costs.iter().copied().fold(0, u64::saturating_add);
        self.progress.add_planned(total);
        total
    }

    /// Runs each round's tasks of the given numbers and cost, and enters their checksums in the ledger.
    fn merged<'a>(
        &'a self,
        tasks: Box<dyn Iterator<Item = (Arc<AnyRound>, Range<usize>, u64)> + 'a>,
        executor: Option<&'a dyn Executor>,
        at_once: usize,
    ) -> LocalBoxStream<'a, Result<Payload>> {
        let start = move |(round, numbers, cost): (Arc<AnyRound>, Range<usize>, u64)| async move {
            self.reader.failure()?;
            let mut counted = 0;
            let mut count = |bytes: u64| {
                let before = std::mem::replace(&mut counted, bytes.min(cost));
                self.progress.add_done(counted - before);
            };
            let done = match executor {
                None => Ok(Done::by_running(&round, numbers, self.reader.source.clone(), |_| true).await),
                Some(executor) => {
                    let mut news = executor.spawn(Task { round, numbers, planned: self.progress.total() });
                    loop {
                        match news.next().await {
                            Some(News::Read(bytes)) => count(bytes),
                            Some(News::Ended(done)) => break done,
                            None => break Err(error!(Unreachable, "a task stopped without a result")),
                        }
                    }
                }
            };
            count(cost);
            done
        };
        let merge = |(count, done): (usize, Result<Done>)| match done {
            Ok(Done { outputs, pieces, reads }) => {
                self.reader.add_reads(reads);
                pieces.into_iter().for_each(|piece| self.reader.ledger.add(piece));
                outputs
            }
            Err(failure) => {
                self.reader.note_error(&failure);
                (0..count).map(|_| Err(failure.clone())).collect()
            }
        };
        let counted = move |task: (_, Range<usize>, _)| join(ready(task.1.len()), start(task));
        stream::iter(tasks).map(counted).buffered(at_once).map(merge).flat_map(stream::iter).boxed_local()
    }
}

/// The numbers of the tasks that run as one, with their cost.
fn tasks(costs: &[u64], executor: Option<&dyn Executor>) -> Vec<(Range<usize>, u64)> {
    let room = match executor.filter(|executor| executor.joins_tasks()) {
        Some(executor) => {
            JOINED_BYTES.min(costs.iter().copied().fold(0, u64::saturating_add) / in_flight(executor) as u64)
        }
        None => 0,
    };
    let mut tasks: Vec<(Range<usize>, u64)> = Vec::new();
    for (number, cost) in costs.iter().copied().enumerate() {
        match tasks
            .last_mut()
            .filter(|(_, total)| cost <= SHORT_TASK_BYTES && total.saturating_add(cost) < room)
        {
            Some((numbers, total)) => {
                numbers.end += 1;
                *total += cost;
            }
            None => tasks.push((number..number + 1, cost)),
        }
    }
    tasks
}

/// Spare tasks keep every thread busy while the oldest one holds up the merge.
fn in_flight(executor: &dyn Executor) -> usize {
    4 * executor.width()
}
