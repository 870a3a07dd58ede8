//! The engine behind HTTP, with the page and the checkpoints' bytes.
//!
//! One thread holds all connections, one runs the engine, and the engine's tasks take the cores.

mod access;
mod connections;
mod download;
mod files;
mod in_store;
pub(crate) mod page;
mod queries;
mod ranges;

use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(crate) use access::Access;
use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use download::Tickets;
pub(crate) use files::ServedFiles;
use queries::Queries;

use crate::engine::Settings;
use crate::engine::thread::EngineThread;
use crate::storage::http::served::{Resource, Target};
use crate::{Result, error};

/// Threads that read files for ranges and listings.
const READING_THREADS: usize = 8;

/// Sent with every answer.
const HEADERS: [(&str, &str); 4] = [
    ("cache-control", "no-store"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

struct Server {
    access: Access,
    files: Arc<ServedFiles>,
    queries: Queries,
    tickets: Tickets,
}

/// Serves `files` on `listener`, until the process ends.
pub(crate) fn run(
    listener: TcpListener,
    access: Access,
    files: ServedFiles,
    settings: Settings,
) -> Result<()> {
    let files = Arc::new(files);
    let queries = Queries::new(EngineThread::start(files.clone(), settings)?);
    let server = Arc::new(Server { access, files, queries, tickets: Tickets::default() });
    // Paths are told apart by their ends, since a proxy may put anything before them.
    let router = Router::new().fallback(answer).with_state(server);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(READING_THREADS)
        .build();
    let served = runtime.and_then(|runtime| runtime.block_on(connections::accept(listener, router)));
    served.map_err(|cause| error!(Unreachable, "cannot listen: {cause}"))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn refusal(status: StatusCode, message: &str) -> Response {
    (status, format!("{message}\n")).into_response()
}

async fn answer(State(server): State<Arc<Server>>, request: Request) -> Response {
    let framing = HeaderValue::from_static(server.access.framing());
    let mut response = route(server, request).await;
    response.headers_mut().insert(header::CONTENT_SECURITY_POLICY, framing);
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn route(server: Arc<Server>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let target = Target::parse(head.uri.path_and_query().map_or("", |target| target.as_str()));
    if let Err(reason) = server.access.admit(&head.headers, &target) {
        return refusal(StatusCode::FORBIDDEN, reason);
    }
    match (&head.method, &target.resource) {
        (&Method::POST, Resource::Query(name)) => {
            queries::answer(server, name, &target, &head.headers, body).await
        }
        (method, _) if !matches!(*method, Method::GET | Method::HEAD) => {
            let refusal = refusal(StatusCode::METHOD_NOT_ALLOWED, "This server is read-only.");
            ([(header::ALLOW, "GET, HEAD")], refusal).into_response()
        }
        (_, Resource::Page(path)) => match page::asset(path) {
            Some((kind, bytes)) => ([(header::CONTENT_TYPE, kind)], Body::from(bytes)).into_response(),
            None if path.ends_with('/') => refusal(StatusCode::SERVICE_UNAVAILABLE, page::MISSING),
            None => refusal(StatusCode::NOT_FOUND, "Not found."),
        },
        (_, Resource::Listing) => ranges::listing(server.files.clone()).await,
        (_, Resource::File(name)) => ranges::file(server.files.clone(), name.clone(), &head.headers).await,
        (&Method::GET, Resource::Download(ticket)) => server.tickets.redeem(ticket),
        _ => refusal(StatusCode::NOT_FOUND, "Not found."),
    }
}
