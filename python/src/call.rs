//! One query under way. Whoever waits for it does so without the GIL, and heeds Ctrl-C.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use ckptscope::engine::{Client, Event, LongQuery, Query};
use ckptscope::payload::Payload;
use ckptscope::{Error, Result, error};
use pyo3::prelude::*;

use crate::errors::raise;

/// How often Python's signal handlers get to run.
const SIGNAL_PERIOD: Duration = Duration::from_millis(50);

/// Dropping it cancels the query.
pub struct Call<Q> {
    events: Receiver<Event>,
    last_checked: Instant,
    /// What the engine has said besides the result.
    pub notes: Vec<String>,
    query: std::marker::PhantomData<fn() -> Q>,
}

/// Why a wait has ended early.
pub enum Stop {
    Engine(Error),
    /// A signal's handler has raised this.
    Python(PyErr),
}

impl From<Error> for Stop {
    fn from(reason: Error) -> Self {
        Self::Engine(reason)
    }
}

impl From<Stop> for PyErr {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Engine(reason) => raise(reason),
            Stop::Python(exception) => exception,
        }
    }
}

/// What comes next of a query.
pub enum Next<Q: Query> {
    Chunk(Payload),
    Reply(Q::Reply),
}

impl<Q: Query> Call<Q> {
    pub fn start(client: &Arc<Client>, query: Q) -> Result<Self, Stop> {
        let (sender, events) = sync_channel(1);
        let client = client.clone();
        let ask = move || {
            let pass_on = |event| sender.send(event).map_err(|_| error!(Cancelled, "no one is waiting"));
            let reply = client.ask_with(query, pass_on);
            _ = sender.send(Event::End(reply.map(Payload::of)));
        };
        let thread = std::thread::Builder::new().name("ckptscope call".into()).spawn(ask);
        thread.map_err(|cause| error!(Unreachable, "no thread could be started: {cause}"))?;
        Ok(Self { events, last_checked: Instant::now(), notes: Vec::new(), query: std::marker::PhantomData })
    }

    /// Waits for a chunk or the reply. Only a thread of Python's own may heed signals, since that takes the GIL.
    pub fn next(&mut self, heeds_signals: bool) -> Result<Next<Q>, Stop> {
        loop {
            if heeds_signals && self.last_checked.elapsed() >= SIGNAL_PERIOD {
                Python::attach(|py| py.check_signals()).map_err(Stop::Python)?;
                self.last_checked = Instant::now();
            }
            match self.events.recv_timeout(SIGNAL_PERIOD) {
                Ok(Event::Chunk(chunk)) => return Ok(Next::Chunk(chunk)),
                Ok(Event::End(reply)) => return Ok(Next::Reply(reply?.take()?)),
                Ok(Event::Note(note)) if !self.notes.contains(&note) => self.notes.push(note),
                Ok(_) | Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(error!(Internal, "the query's thread has failed").into());
                }
            }
        }
    }

    /// The reply and the notes.
    pub fn finish(mut self) -> PyResult<(Q::Reply, Vec<String>)> {
        loop {
            if let Next::Reply(reply) = self.next(true)? {
                return Ok((reply, self.notes));
            }
        }
    }

    /// The same, after `take` has been given each chunk.
    pub fn stream(mut self, mut take: impl FnMut(Q::Chunk) -> Result<()>) -> PyResult<(Q::Reply, Vec<String>)>
    where
        Q: LongQuery,
    {
        loop {
            match self.next(true)? {
                Next::Chunk(chunk) => chunk.take().and_then(&mut take).map_err(raise)?,
                Next::Reply(reply) => return Ok((reply, self.notes)),
            }
        }
    }
}
