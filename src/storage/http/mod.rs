//! Checkpoints by URL. Retrying, noticing a changed file and finding files are done here for both targets, each
//! of which supplies a [`Transport`].

pub(crate) mod address;

#[cfg(native)]
pub(crate) mod network;

pub mod served;
mod transport;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use address::{Address, is_bucket, is_in_store, is_url, public_url, split_origin, unescape};
use futures::future::LocalBoxFuture;
use futures::stream::LocalBoxStream;
use futures::{FutureExt, StreamExt, stream};
pub use transport::{Failure, LONGEST_SILENCE, Refusal, Reply, Request, Transport, Wanted, version};

use super::{ByteStream, File, Source};
use crate::{Error, ErrorKind, Result, bail, error};

/// Milliseconds to wait before each new attempt.
const PAUSES: [u32; 5] = [50, 200, 600, 1500, 3000];
/// The longest `Retry-After` that is obeyed, in seconds.
const LONGEST_PAUSE: u32 = 20;
/// Long ranges are fetched in pieces, each read to its end at once. A response left waiting would hold one of a
/// browser's six connections, and a scan of more columns than that would never finish.
pub(crate) const WINDOW_BYTES: u64 = 4 << 20;
/// Pieces of one range in flight.
const WINDOWS: usize = 2;
/// See [`Source::seek_cost`].
pub(crate) const SEEK_COST: u64 = 64 << 10;
/// Small requests in flight.
pub(crate) const OVERLAP: usize = 32;
/// The budget for indexes and state files, which are read once to find files and again to open them.
const KEPT_BYTES: usize = 64 << 20;

/// What a format says of a file, by its path.
#[derive(Clone, Copy, PartialEq)]
pub enum FileRole {
    /// It describes other files, and is read whole.
    Description,
    /// Another file has checksums for it.
    Checksummed,
    /// Neither.
    Plain,
}

/// Files on servers, known by their URLs without secrets.
pub struct Remote<T> {
    /// What carries the requests.
    pub transport: T,
    role: fn(&str) -> FileRole,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    addresses: Vec<Address>,
    kept: HashMap<Arc<str>, (u64, Vec<u8>)>,
    kept_bytes: usize,
    /// Whether the last request to end had used up its attempts.
    down: bool,
}

impl<T: Transport> Remote<T> {
    /// Sends nothing until a file is asked for.
    pub fn new(transport: T, role: fn(&str) -> FileRole) -> Self {
        Self { transport, role, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Uses the secrets of `address` for the files around it.
    pub fn admit(&self, address: &Address) {
        let addresses = &mut self.state().addresses;
        addresses.retain(|known| known.path != address.path);
        addresses.push(address.clone());
    }

    /// A request with the secrets of the nearest address on the same origin.
    pub(crate) fn request(&self, path: &str, part: Wanted) -> Request {
        let state = self.state();
        let same_origin =
            state.addresses.iter().filter(|given| split_origin(&given.path).0 == split_origin(path).0);
        let shared =
            |given: &&Address| given.path.bytes().zip(path.bytes()).take_while(|(a, b)| a == b).count();
        let nearest = same_origin.max_by_key(shared);
        let query = nearest.and_then(|given| given.query.as_ref()).map_or(String::new(), |q| format!("?{q}"));
        Request { url: public_url(path) + &query, login: nearest.and_then(|given| given.login.clone()), part }
    }

    /// Sends `request` until there is an answer that another attempt would not change.
    pub(crate) async fn send(&self, request: Request) -> Result<Reply, Failure> {
        let attempt = async || match self.transport.send(request.clone()).await {
            Ok(reply) if reply.is_transient() => Err(Refusal::Answered(reply.into())),
            outcome => outcome.map_err(Refusal::Failed),
        };
        self.persist(attempt).await.or_else(Refusal::into_reply)
    }

    /// Makes `attempt` until it works, or is refused in a way that another would not change.
    pub(crate) async fn persist<R>(
        &self,
        attempt: impl AsyncFn() -> Result<R, Refusal>,
    ) -> Result<R, Refusal> {
        // A scan has thousands of requests, which must not each wait for a server that is gone.
        let mut pauses = PAUSES.into_iter().take(if self.state().down { 1 } else { PAUSES.len() });
        let mut was_silent = false;
        loop {
            let outcome = attempt().await;
            let (transient, asked) = match &outcome {
                Ok(_) => (false, None),
                Err(Refusal::Answered(reply)) => {
                    (reply.is_transient(), reply.header("retry-after").and_then(|s| s.parse().ok()))
                }
                Err(Refusal::Failed(Failure::Silent)) => (!std::mem::replace(&mut was_silent, true), None),
                Err(Refusal::Failed(failure)) => (matches!(failure, Failure::Transient(_)), None),
            };
            let Some(pause) = pauses.next().filter(|_| transient) else {
                self.state().down = transient;
                return outcome;
            };
            self.transport.pause(pause.max(LONGEST_PAUSE.min(asked.unwrap_or(0)) * 1000)).await;
        }
    }

    /// The text that `request` gives, such as a listing of `path`.
    pub async fn document(&self, path: &str, request: Request) -> Result<String> {
        match self.send(request).await.map_err(|failure| failure.explain(path))? {
            reply if reply.status == 200 => Ok(String::from_utf8_lossy(&reply.body).into()),
            reply => Err(reply.explain(path)),
        }
    }

    /// Fetches `range`, in as many answers as the server likes to give it in.
    async fn window(&self, file: &File, range: Range<u64>) -> Result<Fetched> {
        let mut window = self.start_of(file, range.clone()).await?;
        while (window.bytes.len() as u64) < range.end - range.start {
            let more = self.start_of(file, range.start + window.bytes.len() as u64..range.end).await?;
            window.bytes.extend(more.bytes);
            window.other_version |= more.other_version;
        }
        Ok(window)
    }

    /// Fetches the start of `range` or all of it, and makes sure that it is that of the file that was listed.
    async fn start_of(&self, file: &File, range: Range<u64>) -> Result<Fetched> {
        let path = &*file.path;
        let request = self.request(path, Wanted::Bytes(range.clone()));
        let mut reply = self.send(request.clone()).await.map_err(|failure| failure.explain(path))?;
        let (start, size) = match reply.status {
            206 => reply.start_and_size(),
            200 if request.got_all_of(&reply) => (None, Some(reply.body.len() as u64)),
            200 => return Err(ignores_range(path)),
            404 | 410 | 416 => return Err(file.changed()),
            _ => return Err(reply.explain(path)),
        };
        let other_version = file.version != 0 && ![0, file.version].contains(&reply.version());
        // An index or a graph that comes whole in one answer is of one save, whichever that is.
        let stands_alone = (self.role)(path) == FileRole::Description && reply.body.len() as u64 == file.size;
        if other_version && !stands_alone && !self.has_replicas(file)
            || size.is_some_and(|size| size != file.size)
        {
            return Err(file.changed());
        }
        if reply.status == 200 {
            reply.body = reply.body[range.start as usize..range.end as usize].to_vec();
        }
        let sent = reply.body.len() as u64;
        if start.is_some_and(|start| start != range.start) || !(1..=range.end - range.start).contains(&sent) {
            bail!(
                Unreachable,
                "{path}: asked for bytes {range:?}, but the server sent {sent} bytes from {}. Check any proxy between",
                start.unwrap_or(range.start)
            );
        }
        Ok(Fetched { bytes: reply.body, other_version: other_version && !stands_alone })
    }

    pub(crate) fn remember(&self, file: &File, bytes: Vec<u8>) {
        let mut state = self.state();
        if state.kept_bytes + bytes.len() > KEPT_BYTES {
            (state.kept, state.kept_bytes) = Default::default();
        }
        state.kept_bytes += bytes.len();
        state.kept.insert(file.path.clone(), (file.version, bytes));
    }

    fn recall(&self, file: &File, range: &Range<u64>) -> Option<Vec<u8>> {
        let state = self.state();
        let (version, bytes) = state.kept.get(&file.path)?;
        let same = *version == file.version && bytes.len() as u64 == file.size;
        Some(bytes.get(range.start as usize..range.end as usize).filter(|_| same)?.to_vec())
    }

    /// Fetches `file` now, if it is small enough, for the reads to come.
    pub(crate) async fn keep(&self, file: &File) -> Result<()> {
        if file.size <= KEPT_BYTES as u64 / 2 && self.recall(file, &(0..0)).is_none() {
            self.remember(file, (self as &dyn Source).read(file, 0..file.size).await?);
        }
        Ok(())
    }
}

pub(crate) fn ignores_range(path: &str) -> Error {
    error!(
        Unreachable,
        "{path}: the server ignores Range and offers the whole file, which was not downloaded. Use one that \
         serves ranges, such as `ckptscope serve` or nginx"
    )
}

impl<T: Transport> Source for Remote<T> {
    fn stream(&self, file: &File, range: Range<u64>) -> Box<dyn ByteStream + '_> {
        let kept = self.recall(file, &range);
        let step =
            if (self.role)(&file.path) == FileRole::Description { file.size.max(1) } else { WINDOW_BYTES };
        let end = range.end;
        let to_fetch = if kept.is_some() { end..end } else { range };
        let starts = to_fetch.step_by(step as usize);
        let file = file.clone();
        let fetch = move |start: u64| {
            let file = file.clone();
            async move { self.window(&file, start..end.min(start + step)).await }
        };
        Box::new(Windows {
            coming: stream::iter(starts).map(fetch).buffered(WINDOWS).boxed_local(),
            current: Fetched { bytes: kept.unwrap_or_default(), other_version: false },
            taken: 0,
            met_other_version: false,
        })
    }

    fn seek_cost(&self) -> u64 {
        SEEK_COST
    }

    fn is_current<'a>(&'a self, file: &'a File) -> LocalBoxFuture<'a, Result<bool>> {
        async move {
            if file.size == 0 {
                return Ok(true);
            }
            match (self.start_of(file, 0..1).await, self.recall(file, &(0..file.size))) {
                // A replica may tag the same bytes differently.
                (Err(reason), Some(kept)) if reason.kind == ErrorKind::Changed => {
                    if self.window(file, 0..file.size).await?.bytes == kept { Ok(true) } else { Err(reason) }
                }
                (fetched, _) => Ok(!fetched?.other_version),
            }
        }
        .boxed_local()
    }

    fn has_replicas(&self, file: &File) -> bool {
        (self.role)(&file.path) == FileRole::Checksummed && served::split(&file.path).is_none()
    }
}

struct Fetched {
    bytes: Vec<u8>,
    other_version: bool,
}

struct Windows<'a> {
    coming: LocalBoxStream<'a, Result<Fetched>>,
    current: Fetched,
    taken: usize,
    met_other_version: bool,
}

impl ByteStream for Windows<'_> {
    fn fill<'a>(&'a mut self, mut buffer: &'a mut [u8]) -> LocalBoxFuture<'a, Result<()>> {
        async move {
            self.met_other_version = false;
            while !buffer.is_empty() {
                if self.taken == self.current.bytes.len() {
                    let next = self
                        .coming
                        .next()
                        .await
                        .ok_or_else(|| error!(Unreachable, "read past the end of a range"))?;
                    // Later pieces must not slide into the place of one that failed.
                    self.current = next.inspect_err(|failure| {
                        let failure = failure.clone();
                        self.coming = stream::repeat_with(move || Err(failure.clone())).boxed_local();
                    })?;
                    self.taken = 0;
                }
                let len = buffer.len().min(self.current.bytes.len() - self.taken);
                buffer[..len].copy_from_slice(&self.current.bytes[self.taken..][..len]);
                buffer = &mut buffer[len..];
                self.taken += len;
                self.met_other_version |= self.current.other_version;
            }
            Ok(())
        }
        .boxed_local()
    }

    fn met_other_version(&self) -> bool {
        self.met_other_version
    }
}
