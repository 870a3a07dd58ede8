//! Runs tasks on this machine's cores.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use futures::StreamExt;
use futures::channel::mpsc;
use futures::executor::block_on;
use futures::stream::LocalBoxStream;

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::{Done, Executor, News, Task};
use crate::Error;
use crate::storage::Source;

/// Threads mostly wait when they read from a network, so there are at least this many then.
const NETWORK_THREADS: usize = 12;

/// The threads that all engines share, and the process that has them. After a fork, the child starts its own.
static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);

/// A pool of at least `least` threads. Otherwise it has one for each core, or `RAYON_NUM_THREADS`.
fn pool(least: usize) -> Arc<ThreadPool> {
    let mut shared = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    let process = std::process::id();
    match &*shared {
        Some((owner, pool)) if *owner == process && pool.current_num_threads() >= least => {
            return pool.clone();
        }
        // Stopping it would take locks that its lost threads may have held.
        Some((owner, _)) if *owner != process => std::mem::forget(shared.take()),
        _ => {}
    }
    let pool = ThreadPoolBuilder::new().num_threads(least).build().expect("threads can be started");
    shared.insert((process, Arc::new(pool))).1.clone()
}

/// Runs tasks on the process's threads.
pub struct Threads(pub Arc<dyn Source + Send + Sync>);

impl Threads {
    /// Starts more threads than there are cores, unless the user has chosen their number.
    pub fn expect_latency() {
        if std::env::var_os("RAYON_NUM_THREADS").is_none() {
            pool(std::thread::available_parallelism().map_or(1, usize::from).max(NETWORK_THREADS));
        }
    }
}

impl Executor for Threads {
    fn width(&self) -> usize {
        pool(0).current_num_threads()
    }

    fn spawn(&self, task: Task) -> LocalBoxStream<'_, News> {
        let (sender, receiver) = mpsc::unbounded();
        let source = self.0.clone();
        pool(0).spawn_fifo(move || {
            if !sender.is_closed() {
                let meter = sender.clone();
                let tell = move |bytes| meter.unbounded_send(News::Read(bytes)).is_ok();
                let run = || block_on(Done::by_running(&task.round, task.numbers, source, tell));
                let done = catch_unwind(AssertUnwindSafe(run)).map_err(|panic| Error::of_panic(&*panic));
                _ = sender.unbounded_send(News::Ended(done));
            }
        });
        receiver.boxed_local()
    }
}
