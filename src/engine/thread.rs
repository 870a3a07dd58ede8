//! An engine on a thread of its own, behind a handle that any thread can use.

use std::cell::RefCell;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};

use async_lock::{Semaphore, SemaphoreGuardArc};
use futures::channel::{mpsc, oneshot};
use futures::future::{LocalBoxFuture, Shared, select};
use futures::stream::LocalBoxStream;
use futures::{FutureExt, SinkExt, Stream, StreamExt};

use super::finder::NativeFinder;
use super::{Engine, Event, Request, Settings};
use crate::run::{Executor, News, Task, Threads};
use crate::storage::scratch::LocalScratch;
use crate::{Error, Result, error};

/// Jobs that may fill their budgets of memory at once. Others wait their turn.
const HEAVY_JOBS: usize = 2;
const STACK_BYTES: usize = 8 << 20;

/// Dropping it cancels all queries. It does not wait for the thread, which can take long to free a large index.
pub(crate) struct EngineThread {
    orders: mpsc::UnboundedSender<Order>,
    _stop: oneshot::Sender<()>,
}

struct Order {
    request: Request,
    /// Whether its job waits for a turn before it takes much memory.
    takes_turns: bool,
    events: mpsc::Sender<Event>,
    cancelled: oneshot::Receiver<()>,
}

/// The events of one query. Dropping this cancels it.
pub(crate) struct Events {
    events: mpsc::Receiver<Event>,
    _wanted: oneshot::Sender<()>,
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: std::pin::Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        self.events.poll_next_unpin(context)
    }
}

impl EngineThread {
    pub fn start(finder: impl NativeFinder, settings: Settings) -> Result<Self> {
        let (orders, incoming) = mpsc::unbounded();
        let (stop, stopped) = oneshot::channel();
        let run = move || {
            _ = futures::executor::block_on(select(serve(finder, settings, incoming).boxed_local(), stopped))
        };
        let thread = std::thread::Builder::new().name("engine".into()).stack_size(STACK_BYTES).spawn(run);
        thread.map_err(|cause| error!(Unreachable, "no thread could be started: {cause}"))?;
        Ok(Self { orders, _stop: stop })
    }

    /// Starts a query. One whose chunks are taken slowly should not `take_turns`, or it would hold up others.
    pub fn ask(&self, request: Request, takes_turns: bool) -> Events {
        let (sender, events) = mpsc::channel(1);
        let (wanted, cancelled) = oneshot::channel();
        _ = self.orders.unbounded_send(Order { request, takes_turns, events: sender, cancelled });
        Events { events, _wanted: wanted }
    }
}

async fn serve(finder: impl NativeFinder, settings: Settings, orders: mpsc::UnboundedReceiver<Order>) {
    let finder = Rc::new(finder);
    let engine =
        Engine::new(finder.clone(), settings.memory, Rc::new(LocalScratch { folder: settings.temp_dir }));
    let turns = Arc::new(Semaphore::new(HEAVY_JOBS));
    let answer = |order: Order| {
        let source = finder.source();
        let turns = order.takes_turns.then(|| turns.clone());
        let executor = InTurn { threads: Threads(source.clone()), turns, turn: RefCell::default() };
        let events = engine.ask(order.request, source, Some(Rc::new(executor)));
        let events = AssertUnwindSafe(events).catch_unwind();
        let events =
            events.map(|event| event.unwrap_or_else(|panic| Event::End(Err(Error::of_panic(&*panic)))));
        select(forward(events.boxed_local(), order.events).boxed_local(), order.cancelled).map(drop)
    };
    orders.for_each_concurrent(None, answer).await;
}

/// Progress and partial replies are dropped while the client is behind, so that they never hold up a job.
async fn forward(mut events: LocalBoxStream<'static, Event>, mut client: mpsc::Sender<Event>) {
    while let Some(event) = events.next().await {
        match event {
            Event::Progress { .. } | Event::Partial(_) => _ = client.try_send(event),
            _ => _ = client.feed(event).await,
        }
    }
}

type Turn = Shared<LocalBoxFuture<'static, Rc<SemaphoreGuardArc>>>;

/// Threads, for a job that waits for its turn before its first heavy round.
struct InTurn {
    threads: Threads,
    turns: Option<Arc<Semaphore>>,
    turn: RefCell<Option<Turn>>,
}

impl Executor for InTurn {
    fn width(&self) -> usize {
        self.threads.width()
    }

    fn spawn(&self, task: Task) -> LocalBoxStream<'_, News> {
        let Some(turns) = self.turns.as_ref().filter(|_| task.round.is_heavy()) else {
            return self.threads.spawn(task);
        };
        let mut turn = self.turn.borrow_mut();
        let turn = turn.get_or_insert_with(|| turns.acquire_arc().map(Rc::new).boxed_local().shared());
        turn.clone().map(move |_| self.threads.spawn(task)).flatten_stream().boxed_local()
    }

    fn stand_aside(&self) {
        self.turn.take();
    }
}
