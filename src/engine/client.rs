//! Takes queries to an engine: one in this process, or that of a `ckptscope serve`.

use std::io::Read;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use super::finder::AnyPath;
use super::frames::{self, Decoder};
use super::queries::batches::Batches;
use super::thread::EngineThread;
use super::{Event, LongQuery, Query, Request, Settings, name_of};
use crate::storage::http::{self, Address, Reply, network, served};
use crate::storage::stores::Store;
use crate::{Result, bail, error};

/// A line to an engine. Its calls block.
pub struct Client(Line);

enum Line {
    Here(EngineThread),
    Host(Address, ureq::Agent),
}

impl Client {
    /// Starts an engine in this process, which reads paths, URLs and object stores.
    pub fn local(settings: Settings) -> Result<Self> {
        Self::with_mounts(settings, Vec::new())
    }

    /// The same with file systems, each for the paths that start with its `fsspec+NAME://`.
    #[doc(hidden)]
    pub fn with_mounts(settings: Settings, mounts: Vec<(String, Arc<dyn Store>)>) -> Result<Self> {
        Ok(Self(Line::Here(EngineThread::start(AnyPath::new(mounts), settings)?)))
    }

    /// The client for all of `paths`, and what to call each in queries.
    ///
    /// Links to one `ckptscope serve` are answered on its host. If that is another build, this process answers,
    /// and fetches the bytes that it needs.
    pub fn for_paths(paths: &[&str], settings: Settings) -> Result<(Self, Vec<String>)> {
        if let Some(addresses) = on_one_host(paths) {
            let agent = network::agent();
            if is_same_build(&addresses[0], &agent) {
                let paths = addresses.iter().map(|address| address.path.clone()).collect();
                return Ok((Self(Line::Host(addresses[0].clone(), agent)), paths));
            }
        }
        Ok((Self::local(settings)?, paths.iter().map(|path| (*path).into()).collect()))
    }

    /// Whether its queries are answered by a server.
    pub fn is_remote(&self) -> bool {
        matches!(self.0, Line::Host(..))
    }

    /// The reply to `query`.
    pub fn ask<Q: Query>(&self, query: Q) -> Result<Q::Reply> {
        self.ask_with(query, |_| Ok(()))
    }

    /// The reply to `query`, after `take` has been given each chunk. It stops the query by failing.
    pub fn stream<Q: LongQuery>(
        &self,
        query: Q,
        mut take: impl FnMut(Q::Chunk) -> Result<()>,
    ) -> Result<Q::Reply> {
        self.ask_with(
            query,
            |event| if let Event::Chunk(chunk) = event { take(chunk.take()?) } else { Ok(()) },
        )
    }

    /// The reply to `query`, after `listen` has been given every other event. It stops the query by failing.
    pub fn ask_with<Q: Query>(
        &self,
        query: Q,
        mut listen: impl FnMut(Event) -> Result<()>,
    ) -> Result<Q::Reply> {
        let hear = |event: Event| match event {
            Event::End(reply) => ControlFlow::Break(reply),
            other => {
                listen(other).map_or_else(|reason| ControlFlow::Break(Err(reason)), ControlFlow::Continue)
            }
        };
        let end = match &self.0 {
            Line::Here(engine) => {
                // A program may hold many streams of batches, and read them in any order.
                let takes_turns = name_of::<Q>() != name_of::<Batches>();
                futures::executor::block_on_stream(engine.ask(Request::of(query), takes_turns))
                    .try_for_each(hear)
            }
            Line::Host(address, agent) => post(address, agent, Request::of(query))?.try_for_each(hear),
        };
        end.break_value().ok_or_else(|| error!(Unreachable, "the engine has stopped"))??.take()
    }
}

fn on_one_host(paths: &[&str]) -> Option<Vec<Address>> {
    let addresses: Vec<Address> =
        paths.iter().map(|path| Address::parse(path).ok()).collect::<Option<_>>()?;
    let host = |address: &Address| Some(served::query_request(address, "", false)?.url);
    let first = host(addresses.first()?)?;
    addresses.iter().all(|address| host(address).as_ref() == Some(&first)).then_some(addresses)
}

/// Asks for a query with no name. Any other failure is met again, and explained, when bytes are fetched.
fn is_same_build(address: &Address, agent: &ureq::Agent) -> bool {
    post(address, agent, Request { name: String::new(), query: crate::payload::Payload::of(()) }).is_ok()
}

/// The events of `request`. They always close with an end, which tells of any failure on the way.
fn post(
    address: &Address,
    agent: &ureq::Agent,
    request: Request,
) -> Result<impl Iterator<Item = Event> + use<>> {
    let host = address.path.clone();
    let Some(target) = served::query_request(address, &request.name, false) else {
        bail!(BadRequest, "{host} is not a link to `ckptscope serve`");
    };
    let mut call = agent.post(&target.url);
    for (name, value) in served::QUERY_HEADERS {
        call = call.header(name, value);
    }
    if let Some(credentials) = target.authorization() {
        call = call.header("authorization", credentials);
    }
    let answer =
        call.send(request.query.into_bytes()).map_err(|cause| network::classify(cause).explain(&host))?;
    if answer.status() != 200 {
        return Err(Reply::new(answer.status().as_u16(), |_| None).explain(&host));
    }
    let mut body = answer.into_body().into_reader();
    let mut decoder = Decoder::default();
    let mut buffer = vec![0; 256 << 10];
    let mut last_read = Instant::now();
    let mut has_stalled = false;
    let mut next = move || loop {
        if let Some(event) = decoder.pop() {
            return event;
        }
        has_stalled |= last_read.elapsed() >= served::STALLED_TIME;
        match body.read(&mut buffer).map_err(|cause| network::classify(cause.into())) {
            Ok(length @ 1..) => decoder.push(&buffer[..length]),
            Err(silent @ http::Failure::Silent) => return Err(silent.explain(&host)),
            _ if has_stalled => bail!(
                Unreachable,
                "{host} hung up, because its answer went unread for over {} s. Write it to a file, and read that",
                served::STALLED_TIME.as_secs()
            ),
            _ => return Err(frames::cut_short(&host)),
        }
        last_read = Instant::now();
    };
    Ok(std::iter::repeat_with(move || next().unwrap_or_else(|reason| Event::End(Err(reason)))))
}
