//! The page's transport, and the address that this worker reads from.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use ckptscope::format::names;
use ckptscope::storage::http::{
    self, Address, Failure, LONGEST_SILENCE, Remote, Reply, Request, Transport, Wanted,
};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use gloo::events::EventListener;
use gloo::timers::future::TimeoutFuture;
use js_sys::Date;
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::spawn_local;
use web_sys::{BroadcastChannel, RequestInit, RequestMode};

use super::scope;
use crate::fetch::{Cut, Exchange};
use crate::wire;

/// Milliseconds for which a request may wait behind others.
const LONGEST_QUEUE: f64 = 120_000.0;
/// Milliseconds between two notices that a server is sending.
const NOTICE_INTERVAL: f64 = 1000.0;

thread_local! {
    static OPEN: RefCell<Option<(Address, Arc<Remote<Fetch>>)>> = RefCell::default();
}

/// Reads from `address` from now on, or from dropped files again.
pub fn set_address(address: Option<Address>) {
    OPEN.set(address.map(|address| {
        let remote = Remote::new(Fetch::for_origin(http::split_origin(&address.path).0), names::file_role);
        remote.admit(&address);
        #[expect(
            clippy::arc_with_non_send_sync,
            reason = "only a source that threads share has to be `Send`"
        )]
        (address, Arc::new(remote))
    }));
}

/// The address that is open, and its files.
pub fn open() -> Option<(Address, Arc<Remote<Fetch>>)> {
    OPEN.with_borrow(Clone::clone)
}

/// All workers share the browser's few connections to a server, so they tell each other when it sends. A request
/// with no answer is then known to be either queued or ignored.
#[derive(Clone)]
pub struct Fetch {
    last_heard: Rc<Cell<f64>>,
    others: Option<Rc<(BroadcastChannel, EventListener)>>,
}

impl Fetch {
    fn for_origin(origin: &str) -> Self {
        let last_heard = Rc::new(Cell::new(0.0));
        let heard = last_heard.clone();
        let others = BroadcastChannel::new(&format!("ckptscope {origin}")).ok().map(|channel| {
            let listener = EventListener::new(&channel, "message", move |_| heard.set(Date::now()));
            Rc::new((channel, listener))
        });
        Self { last_heard, others }
    }

    fn note_sending(&self) {
        if Date::now() - self.last_heard.get() > NOTICE_INTERVAL {
            self.last_heard.set(Date::now());
            if let Some((channel, _)) = self.others.as_deref() {
                _ = channel.post_message(&JsValue::NULL);
            }
        }
    }

    /// The answer is read as it comes, whether or not it is waited for yet. Otherwise Chromium would buffer it, in
    /// memory that it is slow to free.
    async fn exchange(&self, request: &Request, mode: RequestMode) -> Result<Reply, Cut> {
        let (fetch, request) = (self.clone(), request.clone());
        let (reading, reply) = async move { fetch.read(&request, mode).await }.remote_handle();
        spawn_local(reading);
        reply.await
    }

    async fn read(&self, request: &Request, mode: RequestMode) -> Result<Reply, Cut> {
        let init = RequestInit::new();
        init.set_method(if let Wanted::Head = request.part { "HEAD" } else { "GET" });
        init.set_mode(mode);
        let sent = Date::now();
        let is_queued = || {
            Date::now() - self.last_heard.get() < LONGEST_SILENCE.as_millis() as f64
                && Date::now() - sent < LONGEST_QUEUE
        };
        let exchange = Exchange::start(request, init, &[], is_queued).await?;
        let mut reply =
            Reply::new(exchange.response.status(), |name| exchange.response.headers().get(name).ok()?);
        let Some(limit) = request.body_limit(&reply) else { return Ok(reply) };
        if let Wanted::Bytes(range) = &request.part {
            reply.body.reserve_exact((range.end - range.start).min(limit) as usize);
        }
        while reply.body.len() as u64 <= limit
            && let Some(chunk) = exchange.next().await?
        {
            self.note_sending();
            let start = reply.body.len();
            reply.body.resize(start + chunk.length() as usize, 0);
            chunk.copy_to(&mut reply.body[start..]);
            wire::free(&chunk);
        }
        Ok(reply)
    }
}

impl Transport for Fetch {
    fn send(&self, request: Request) -> LocalBoxFuture<'_, Result<Reply, Failure>> {
        async move {
            match self.exchange(&request, RequestMode::Cors).await {
                Ok(reply) => return Ok(reply),
                Err(Cut::Silent) => return Err(Failure::Silent),
                Err(_) => {}
            }
            let page = scope().origin();
            let origin = http::split_origin(&request.url).0;
            // A browser fails the same way for a server that is down and for one that CORS hides. Only the second
            // answers a request whose answer is not to be read.
            let blind = Request { part: Wanted::Head, login: None, ..request.clone() };
            if page != origin && self.exchange(&blind, RequestMode::NoCors).await.is_ok() {
                return self.exchange(&request, RequestMode::Cors).await.map_err(|cut| match cut {
                    Cut::BeforeAnswer => Failure::Blocked,
                    Cut::Silent => Failure::Silent,
                    Cut::Otherwise => Failure::Transient("the connection failed".into()),
                });
            }
            let is_mixed = page.starts_with("https:") && origin.starts_with("http:");
            let hint = if is_mixed { " (a page on https:// may not read http://)" } else { "" };
            Err(Failure::Transient(format!("the connection failed{hint}")))
        }
        .boxed_local()
    }

    fn pause(&self, milliseconds: u32) -> LocalBoxFuture<'_, ()> {
        TimeoutFuture::new(milliseconds).boxed_local()
    }
}
