//! A worker. The first one holds the engine, which answers queries; it starts the others, which only run tasks.

mod blob;
mod consent;
mod network;
mod pool;
mod saving;
mod spill;

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use ckptscope::Result;
use ckptscope::engine::dropped::Drops;
use ckptscope::engine::finder::{Finder, OneUrl};
use ckptscope::engine::queries::export::Export;
use ckptscope::engine::{Engine, Event, Request, name_of};
use ckptscope::job::decode_round;
use ckptscope::run::{AnyRound, Done};
use ckptscope::storage::Source;
use consent::WithConsent;
use futures::future::{AbortHandle, abortable};
use futures::{FutureExt, StreamExt};
use gloo::events::EventListener;
use pool::Pool;
use saving::Saving;
use spill::PrivateFolder;
use wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_futures::spawn_local;
use web_sys::DedicatedWorkerGlobalScope;

use crate::wire::{self, Order, Report};

fn scope() -> DedicatedWorkerGlobalScope {
    js_sys::global().unchecked_into()
}

/// Reads whatever this worker has been given.
fn source() -> Arc<dyn Source> {
    network::open().map_or_else(blob::source, |(_, remote)| blob::beside(remote))
}

fn report(report: &Report, attachment: &JsValue) {
    let (message, moved) = wire::pack(report, attachment);
    _ = scope().post_message_with_transfer(&message, &moved);
}

#[derive(Default)]
struct Worker {
    pool: Pool,
    drops: Rc<Drops>,
    scratch: OnceCell<Rc<PrivateFolder>>,
    /// Started by the first query for an address, or for dropped files.
    engine: RefCell<Option<Rc<Engine>>>,
    running: RefCell<HashMap<u32, AbortHandle>>,
    round: RefCell<Option<Rc<AnyRound>>>,
}

/// Listens for orders.
pub fn start() {
    std::panic::set_hook(Box::new(|panic| {
        report(&Report::Died(wire::stopped(&panic.to_string())), &JsValue::NULL)
    }));
    let worker = Rc::new(Worker::default());
    EventListener::new(&scope(), "message", move |event| {
        if let Err(reason) =
            wire::unpack(event).and_then(|(order, attachment)| worker.clone().obey(order, &attachment))
        {
            report(&Report::Died(reason), &JsValue::NULL);
        }
    })
    .forget();
    // Running out of memory traps without a panic, and inside a promise that reaches no `error` listener.
    EventListener::new(&scope(), "unhandledrejection", |_| {
        report(&Report::Died(wire::stopped("it may be out of memory")), &JsValue::NULL)
    })
    .forget();
    report(&Report::Ready { build: wire::BUILD_ID.into() }, &JsValue::NULL);
}

impl Worker {
    fn obey(self: Rc<Self>, order: Order, attachment: &JsValue) -> Result<()> {
        match order {
            Order::Lead => {
                self.pool.fill();
                spawn_local(spill::clean_up().map(drop));
            }
            Order::Temporary(number) => blob::set_temporary(number, attachment),
            Order::Drop(files) => {
                self.pool.send_all(&Order::Drop(Vec::new()), attachment);
                blob::add(attachment.unchecked_ref());
                if !files.is_empty() {
                    self.drops.add(files);
                }
            }
            Order::Address(address) => {
                self.pool.send_all(&Order::Address(address.clone()), attachment);
                network::set_address(address);
                self.engine.take();
            }
            Order::Proceed { id } => consent::give(id),
            Order::Cancel { id } => {
                if let Some(running) = self.running.borrow_mut().remove(&id) {
                    running.abort();
                }
            }
            Order::Ask { id, request } => {
                let (worker, file) = (self.clone(), attachment.clone());
                self.start(id, async move {
                    if let Err(reason) = worker.answer(id, request, file).await {
                        report(&Report::Query { id, event: Event::End(Err(reason)) }, &JsValue::NULL);
                    }
                });
            }
            Order::Run { id, round, tasks } => {
                if let Some(round) = round {
                    self.round.take();
                    self.round.replace(Some(Rc::new(decode_round(&round)?)));
                }
                let round =
                    self.round.borrow().clone().ok_or_else(|| wire::stopped("it was given no round"))?;
                let tell = move |bytes| {
                    report(&Report::TaskRead { id, bytes }, &JsValue::NULL);
                    true
                };
                self.start(id, async move {
                    let done = Box::new(Done::by_running(&round, tasks, source(), tell).await);
                    report(&Report::TaskDone { id, done }, &JsValue::NULL);
                });
            }
        }
        Ok(())
    }

    /// Runs `work`, unless it is cancelled first.
    fn start(self: Rc<Self>, id: u32, work: impl Future<Output = ()> + 'static) {
        let (work, handle) = abortable(work);
        self.running.borrow_mut().insert(id, handle);
        spawn_local(async move {
            _ = work.await;
            self.running.borrow_mut().remove(&id);
        });
    }

    fn engine(&self) -> Rc<Engine> {
        let finder = || -> Rc<dyn Finder> {
            match network::open() {
                Some((address, remote)) => Rc::new(OneUrl(address, remote)),
                None => self.drops.clone(),
            }
        };
        let scratch = self.scratch.get_or_init(|| Rc::new(PrivateFolder::new(self.pool.clone())));
        self.engine.borrow_mut().get_or_insert_with(|| Engine::new(finder(), None, scratch.clone())).clone()
    }

    /// Reports the events of `request`. An export's bytes stay here, and go to `file` or into a `Blob`.
    async fn answer(&self, id: u32, request: Request, file: JsValue) -> Result<()> {
        let mut saving =
            if request.name == name_of::<Export>() { Some(Saving::to(file).await?) } else { None };
        let executor = Rc::new(WithConsent::new(self.pool.clone(), id));
        let mut events = self.engine().ask(request, source(), Some(executor));
        while let Some(event) = events.next().await {
            match (event, &mut saving) {
                (Event::Chunk(chunk), Some(saving)) => saving.take(chunk.take()?).await?,
                (event @ Event::End(Ok(_)), Some(saving)) => {
                    report(&Report::Query { id, event }, &saving.finish().await?)
                }
                (event, _) => report(&Report::Query { id, event }, &JsValue::NULL),
            }
        }
        Ok(())
    }
}
