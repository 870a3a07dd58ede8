//! Runs tasks on this machine's cores.

use std::sync::Arc;

use futures::StreamExt;
use futures::channel::mpsc;
use futures::executor::block_on;
use futures::stream::LocalBoxStream;

use super::{Done, Executor, News, Task};
use crate::storage::Source;

/// Runs tasks on rayon's global pool, whose size `RAYON_NUM_THREADS` sets.
pub struct Threads(pub Arc<dyn Source + Send + Sync>);

impl Executor for Threads {
    fn width(&self) -> usize {
        rayon::current_num_threads()
    }

    fn spawn(&self, task: Task) -> LocalBoxStream<'_, News> {
        let (sender, receiver) = mpsc::unbounded();
        let source = self.0.clone();
        rayon::spawn_fifo(move || {
            if !sender.is_closed() {
                let meter = sender.clone();
                let tell = move |bytes| meter.unbounded_send(News::Read(bytes)).is_ok();
                let done = block_on(Done::by_running(&task.round, task.numbers, source, tell));
                _ = sender.unbounded_send(News::Ended(Ok(done)));
            }
        });
        receiver.boxed_local()
    }
}
