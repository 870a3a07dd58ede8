//! Holds a large scan of remote files until the user has agreed to the download. It stands in front of the pool, so
//! no job has to know of it.

use std::cell::RefCell;
use std::collections::HashMap;

use ckptscope::run::{Executor, News, Task};
use futures::channel::oneshot;
use futures::future::Shared;
use futures::stream::LocalBoxStream;
use futures::{FutureExt, StreamExt};
use wasm_bindgen::JsValue;

use super::pool::Pool;
use super::{network, report};
use crate::wire::Report;

/// A query that plans to fetch more than this asks first.
const FREE_BYTES: u64 = 100_000_000;

thread_local! {
    static WAITING: RefCell<HashMap<u32, oneshot::Sender<()>>> = RefCell::default();
}

/// Lets the query `id` go on.
pub fn give(id: u32) {
    if let Some(consent) = WAITING.with_borrow_mut(|waiting| waiting.remove(&id)) {
        _ = consent.send(());
    }
}

/// The pool, for one query.
pub struct WithConsent {
    pool: Pool,
    id: u32,
    consent: RefCell<Option<Shared<oneshot::Receiver<()>>>>,
}

impl WithConsent {
    pub fn new(pool: Pool, id: u32) -> Self {
        Self { pool, id, consent: RefCell::default() }
    }

    fn ask(&self, bytes: u64) -> Shared<oneshot::Receiver<()>> {
        let (sender, receiver) = oneshot::channel();
        WAITING.with_borrow_mut(|waiting| waiting.insert(self.id, sender));
        report(&Report::Costly { id: self.id, bytes }, &JsValue::NULL);
        receiver.shared()
    }
}

impl Drop for WithConsent {
    fn drop(&mut self) {
        WAITING.with_borrow_mut(|waiting| waiting.remove(&self.id));
    }
}

impl Executor for WithConsent {
    fn width(&self) -> usize {
        self.pool.width()
    }

    fn joins_tasks(&self) -> bool {
        self.pool.joins_tasks()
    }

    fn spawn(&self, task: Task) -> LocalBoxStream<'_, News> {
        if task.planned <= FREE_BYTES || network::open().is_none() {
            return self.pool.spawn(task);
        }
        let consent = self.consent.borrow_mut().get_or_insert_with(|| self.ask(task.planned)).clone();
        let given = consent.into_stream().filter_map(async |consent| consent.ok());
        given.flat_map(move |()| self.pool.spawn(task.clone())).boxed_local()
    }
}
