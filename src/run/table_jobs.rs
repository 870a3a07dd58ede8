//! One job for each of many tables.
//!
//! A model can have thousands of small tables, each too small to share out and each a dozen reads. So small ones
//! go to the executor in batches, and a batch reads all its bytes at once.

use futures::StreamExt;
use serde::{Deserialize, Serialize};

use super::{Context, Registered, Round};
use crate::Result;
use crate::stored::{Cells, Segment};

/// A job that reads more than this, or a good part of the job's memory, runs alone.
const BATCH_BYTES: u64 = 8 << 20;
/// Tiny segments take more time than their bytes say.
const BATCH_SEGMENTS: usize = 4096;

/// A whole job, as plain data. List `TableJobs` of each new one in `rounds.rs`.
#[allow(async_fn_in_trait)]
pub(crate) trait TableJob {
    type Output;

    /// The cells that it reads.
    fn cells(&self) -> Vec<&Cells>;

    async fn run(&self, context: &Context) -> Self::Output;
}

fn segments(job: &impl TableJob) -> impl Iterator<Item = &Segment> {
    job.cells().into_iter().flat_map(Cells::segments)
}

/// Runs `jobs`, and calls `done` with the number and the result of each, the small ones first. The others are
/// passed to `alone`, one at a time.
pub(crate) async fn run<E: TableJob + 'static>(
    context: &Context,
    jobs: impl IntoIterator<Item = E>,
    alone: impl AsyncFn(E) -> E::Output,
    mut done: impl FnMut(usize, Result<E::Output>),
) where
    TableJobs<E>: Registered<Output = Vec<E::Output>>,
{
    let mut large = Vec::new();
    let mut batches = Vec::<(Vec<usize>, TableJobs<E>)>::new();
    for (number, job) in jobs.into_iter().enumerate() {
        let (count, bytes) = segments(&job)
            .fold((0, 0u64), |(count, bytes), segment| (count + 1, bytes.saturating_add(segment.len)));
        if bytes > BATCH_BYTES.min(context.budget.memory / 16) {
            large.push((number, job));
            continue;
        }
        let has_room = |(_, batch): &(_, TableJobs<E>)| {
            batch.bytes + bytes <= BATCH_BYTES && batch.segments + count <= BATCH_SEGMENTS
        };
        if !batches.last().is_some_and(has_room) {
            batches.push((Vec::new(), TableJobs { jobs: Vec::new(), bytes: 0, segments: 0 }));
        }
        if let Some((numbers, batch)) = batches.last_mut() {
            numbers.push(number);
            batch.jobs.push(job);
            batch.bytes += bytes;
            batch.segments += count;
        }
    }
    let (numbers, batches): (Vec<_>, Vec<_>) = batches.into_iter().unzip();
    let mut results = context.run_apart(batches).zip(futures::stream::iter(numbers));
    while let Some((outputs, numbers)) = results.next().await {
        match outputs {
            Ok(outputs) => {
                numbers.into_iter().zip(outputs).for_each(|(number, output)| done(number, Ok(output)))
            }
            Err(reason) => numbers.into_iter().for_each(|number| done(number, Err(reason.clone()))),
        }
    }
    for (number, job) in large {
        done(number, Ok(alone(job).await));
    }
}

/// A round of one task.
#[derive(Serialize, Deserialize)]
pub(crate) struct TableJobs<E> {
    jobs: Vec<E>,
    bytes: u64,
    segments: usize,
}

impl<E: TableJob> Round for TableJobs<E> {
    type Output = Vec<E::Output>;

    fn costs(&self) -> Vec<u64> {
        vec![self.bytes]
    }

    fn task_memory(&self) -> u64 {
        3 * BATCH_BYTES
    }

    async fn run(&self, _: usize, context: &Context) -> Result<Self::Output> {
        let context = context.holding(self.jobs.iter().flat_map(segments)).await;
        let mut outputs = Vec::with_capacity(self.jobs.len());
        for job in &self.jobs {
            outputs.push(job.run(&context).await);
        }
        Ok(outputs)
    }
}
