//! Runs tasks on this machine's cores.

use std::sync::Arc;

use futures::FutureExt;
use futures::channel::oneshot;
use futures::executor::block_on;
use futures::future::LocalBoxFuture;

use super::{AnyRound, Done, Executor};
use crate::source::Source;
use crate::{Result, error};

/// Runs tasks on rayon's global pool, whose size `RAYON_NUM_THREADS` sets.
pub struct Threads(pub Arc<dyn Source + Send + Sync>);

impl Executor for Threads {
    fn width(&self) -> usize {
        rayon::current_num_threads()
    }

    fn spawn(&self, round: Arc<AnyRound>, task: usize) -> LocalBoxFuture<'_, Result<Done>> {
        let ((sender, receiver), source) = (oneshot::channel(), self.0.clone());
        rayon::spawn_fifo(move || {
            if !sender.is_canceled() {
                _ = sender.send(block_on(Done::by_running(&round, task, source)));
            }
        });
        receiver.map(|done| done.map_err(|_| error!("a reading thread stopped"))).boxed_local()
    }
}
