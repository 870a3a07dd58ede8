//! Takes queries to the engine, and sends their events back. A client that hangs up cancels its query.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::{Server, download, refusal};
use crate::engine::queries::batches::Batches;
use crate::engine::queries::export::Export;
use crate::engine::queries::rows::Rows;
use crate::engine::queries::show::Show;
use crate::engine::thread::EngineThread;
use crate::engine::{Event, Request, RowSet, frames, name_of};
use crate::payload::{Payload, decode};
use crate::storage::http::served::{OTHER_BUILD, STALLED_TIME, Target};
use crate::{limits, text};

/// Queries that run at once. Others wait their turn.
const MOST_QUERIES: usize = 32;
/// The same for those whose answers are long, and hold memory for as long as a client takes to read them.
const MOST_LONG_QUERIES: usize = 3;
/// The same for those that are themselves larger than [`SMALL_QUERY_BYTES`].
const MOST_LARGE_QUERIES: usize = 2;
const SMALL_QUERY_BYTES: u64 = 1 << 20;
/// So many rows are no long answer, nor are those of the ids that fit in so many bytes.
const FEW_ROWS: u64 = 1000;
const BRIEF_QUERY_BYTES: usize = 16 << 10;
/// A silence this long is broken, so that a client can tell a slow job from a dead server.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(4);

pub(super) struct Queries {
    engine: EngineThread,
    short: Arc<Semaphore>,
    long: Arc<Semaphore>,
    large: Arc<Semaphore>,
}

impl Queries {
    pub fn new(engine: EngineThread) -> Self {
        let [short, long, large] =
            [MOST_QUERIES, MOST_LONG_QUERIES, MOST_LARGE_QUERIES].map(|most| Arc::new(Semaphore::new(most)));
        Self { engine, short, long, large }
    }
}

pub(super) async fn answer(
    server: Arc<Server>,
    name: &str,
    target: &Target<'_>,
    headers: &HeaderMap,
    body: Body,
) -> Response {
    if !target.is_of_this_build() {
        let status = StatusCode::from_u16(OTHER_BUILD).unwrap_or(StatusCode::BAD_REQUEST);
        return refusal(status, "This server is another build of ckptscope.");
    }
    let too_large = || {
        let message = format!("A query may have {}.", text::bytes(limits::QUERY_BYTES));
        refusal(StatusCode::PAYLOAD_TOO_LARGE, &message)
    };
    let room = match headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok())
    {
        Some(..=SMALL_QUERY_BYTES) => None,
        Some(length) if length > limits::QUERY_BYTES => return too_large(),
        _ => server.queries.large.clone().acquire_owned().await.ok(),
    };
    let query = match timeout(STALLED_TIME, to_bytes(body, limits::QUERY_BYTES as usize)).await {
        Ok(Ok(bytes)) => bytes,
        Ok(Err(_)) => return too_large(),
        Err(_) => return refusal(StatusCode::REQUEST_TIMEOUT, "The query did not arrive."),
    };
    let is_long = may_be_long(name, &query);
    let request = Request { name: name.into(), query: Payload::encoded(query.into()) };
    let mut events = events(server.clone(), request, is_long, room);
    if target.is_for_download() {
        events = download::divert(server, events);
    }
    let next_frame = async |mut events: BoxStream<'static, Event>| {
        let frame = match timeout(HEARTBEAT_INTERVAL, events.next()).await {
            Ok(event) => frames::encode(&event?),
            Err(_) => frames::HEARTBEAT.into(),
        };
        Some((Ok::<_, Infallible>(frame), events))
    };
    // The second header keeps nginx from holding events back.
    let headers = [("content-type", "application/octet-stream"), ("x-accel-buffering", "no")];
    (headers, Body::from_stream(stream::unfold(events, next_frame))).into_response()
}

/// Whether the answer to the query called `name` may be long.
fn may_be_long(name: &str, query: &[u8]) -> bool {
    let is_brief = query.len() <= BRIEF_QUERY_BYTES;
    if name == name_of::<Rows>() {
        let has_few_rows = |Rows { set, range, .. }| {
            matches!(set, RowSet::Ids(_)) || range.end.saturating_sub(range.start) <= FEW_ROWS
        };
        !(is_brief && decode(query).is_ok_and(has_few_rows))
    } else if name == name_of::<Show>() {
        !(is_brief && decode(query).is_ok_and(|show: Show| show.is_preview))
    } else {
        name == name_of::<Export>() || name == name_of::<Batches>()
    }
}

/// The events of `request`, which starts when its turn comes.
fn events(
    server: Arc<Server>,
    request: Request,
    is_long: bool,
    room: Option<OwnedSemaphorePermit>,
) -> BoxStream<'static, Event> {
    let turns = if is_long { &server.queries.long } else { &server.queries.short };
    let waiting = (turns.available_permits() == 0)
        .then(|| Event::Note("The server is busy, so this waits its turn.".into()));
    let start = move |server: Arc<Server>, turn| {
        let held = (turn, room);
        server.queries.engine.ask(request, !is_long).inspect(move |_| _ = &held)
    };
    let events = turns.clone().acquire_owned().map(move |turn| start(server, turn)).flatten_stream();
    stream::iter(waiting).chain(events).boxed()
}
