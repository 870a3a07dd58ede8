//! Messages between the page and its workers, and a handle on a worker.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use ckptscope::engine::dropped::DroppedFile;
use ckptscope::engine::{Event, Request};
use ckptscope::payload::{decode, encode};
use ckptscope::run::Done;
use ckptscope::storage::http::Address;
use ckptscope::{Error, Result, error};
use gloo::events::EventListener;
use gloo::timers::callback::Timeout;
use js_sys::{Array, Date, Uint8Array};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use wasm_bindgen::{JsCast, JsValue};
use web_sys::{MessageChannel, MessageEvent, MessagePort, Worker};

/// The same in an app and a worker that were built together.
pub const BUILD_ID: &str = env!("BUILD_ID");

/// The longest that the page goes on with a slow chore before it lets itself be drawn.
pub const TURN_MILLISECONDS: f64 = 15.0;

/// To a worker.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Be the engine: start the workers that will scan.
    Lead,
    /// These files have been dropped. Their `Blob`s are attached to this, or to the drops of no files just before it.
    Drop(Vec<DroppedFile>),
    /// Read from this address, or from the dropped files again.
    Address(Option<Address>),
    /// The temporary file with this number can be read from the attached `Blob`, or is gone if that is null.
    Temporary(u64),
    /// Go on with a query that was reported as costly.
    Proceed { id: u32 },
    /// Answer a query. An export's file handle may be attached.
    Ask { id: u32, request: Request },
    /// Stop a query or a task.
    Cancel { id: u32 },
    /// Run tasks of the given round, or else of the last one given.
    Run { id: u32, round: Option<ByteBuf>, tasks: Range<usize> },
}

/// From a worker.
#[derive(Serialize, Deserialize)]
pub enum Report {
    /// It has started. Orders sent before this would be lost.
    Ready { build: String },
    /// News of a query. The end of an export may have its `Blob` attached.
    Query { id: u32, event: Event },
    /// A query would fetch this many bytes, and waits.
    Costly { id: u32, bytes: u64 },
    /// A task has read this many bytes.
    TaskRead { id: u32, bytes: u64 },
    /// A task is over.
    TaskDone { id: u32, done: Box<Done> },
    /// It can do no more.
    Died(Error),
}

/// A message, and the list of what posting it may move rather than copy.
type Packed = (JsValue, JsValue);

/// Packs a message with an attachment, such as `File`s.
pub fn pack(message: &impl Serialize, attachment: &JsValue) -> Packed {
    let bytes = Uint8Array::from(&encode(message)[..]);
    (Array::of2(&bytes, attachment).into(), Array::of1(&bytes.buffer()).into())
}

pub fn unpack<T: DeserializeOwned>(event: &web_sys::Event) -> Result<(T, JsValue)> {
    let parts: Array = event.unchecked_ref::<MessageEvent>().data().unchecked_into();
    let sent: Uint8Array = parts.get(0).unchecked_into();
    let bytes = sent.to_vec();
    free(&sent);
    Ok((decode(&bytes)?, parts.get(1)))
}

/// Frees the buffer of `bytes` now. A browser collects garbage only once there are hundreds of megabytes of it, but
/// drops at once what is moved to a closed port.
pub fn free(bytes: &Uint8Array) {
    thread_local! {
        static CLOSED: Option<MessagePort> = MessageChannel::new().ok().map(|channel| channel.port1()).inspect(MessagePort::close);
    }
    CLOSED.with(|port| {
        if let Some(port) = port {
            _ = port.post_message_with_transferable(&JsValue::NULL, &Array::of1(&bytes.buffer()));
        }
    });
}

/// What a JavaScript exception says.
pub fn js_error(thrown: &JsValue) -> Error {
    match thrown.dyn_ref::<js_sys::Error>() {
        Some(error) => error!(Unreachable, "{}", error.message()),
        None => error!(Unreachable, "{thrown:?}"),
    }
}

/// Orders on their way to a worker.
struct Outbox {
    worker: Worker,
    waiting: RefCell<VecDeque<Packed>>,
    /// Whether they wait for the worker to be ready, or for the page to be drawn.
    is_paused: Cell<bool>,
}

impl Outbox {
    /// Posts the orders. Posting a `File` takes a call to another process, so a long drop is posted in turns.
    fn resume(self: &Rc<Self>) {
        self.is_paused.set(false);
        let started = Date::now();
        while let Some((message, moved)) = self.waiting.borrow_mut().pop_front() {
            _ = self.worker.post_message_with_transfer(&message, &moved);
            if Date::now() - started > TURN_MILLISECONDS {
                self.is_paused.set(true);
                let outbox = self.clone();
                Timeout::new(0, move || outbox.resume()).forget();
                break;
            }
        }
    }
}

/// A running worker, which stops when this is dropped.
pub struct Link {
    outbox: Rc<Outbox>,
    _listeners: [EventListener; 2],
}

impl Link {
    /// Starts a worker. `on_report` gets everything but [`Report::Ready`].
    pub fn start(on_report: impl Fn(Report, JsValue) + 'static) -> Result<Self> {
        let worker = Worker::new("./worker_loader.js")
            .map_err(|thrown| js_error(&thrown).within("cannot start a worker"))?;
        let outbox =
            Rc::new(Outbox { worker: worker.clone(), waiting: RefCell::default(), is_paused: true.into() });
        let on_report = Rc::new(on_report);
        let (queue, report) = (outbox.clone(), on_report.clone());
        let messages = EventListener::new(&worker, "message", move |event| match unpack(event) {
            Ok((Report::Ready { build }, _)) if build == BUILD_ID => queue.resume(),
            Ok((Report::Ready { .. }, _)) => {
                report(
                    Report::Died(error!(
                        Unreachable,
                        "the browser has cached part of an older ckptscope. Reload with Shift held"
                    )),
                    JsValue::NULL,
                );
            }
            Ok((other, attachment)) => report(other, attachment),
            Err(reason) => report(Report::Died(reason), JsValue::NULL),
        });
        let errors = EventListener::new_with_options(
            &worker,
            "error",
            gloo::events::EventListenerOptions::enable_prevent_default(),
            move |event| {
                event.prevent_default();
                let cause = event
                    .dyn_ref::<web_sys::ErrorEvent>()
                    .map_or("it did not load".into(), web_sys::ErrorEvent::message);
                on_report(Report::Died(stopped(&cause)), JsValue::NULL);
            },
        );
        Ok(Self { outbox, _listeners: [messages, errors] })
    }

    pub fn send(&self, order: &Order, attachment: &JsValue) {
        self.outbox.waiting.borrow_mut().push_back(pack(order, attachment));
        if !self.outbox.is_paused.get() {
            self.outbox.resume();
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.outbox.worker.terminate();
    }
}

/// The error for a worker that died of `cause`.
pub fn stopped(cause: &str) -> Error {
    error!(Unreachable, "a worker stopped ({cause}). It has been replaced, so you can try again")
}
