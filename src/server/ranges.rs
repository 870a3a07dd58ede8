//! The list of files and their bytes, for a reader that runs its own engine.

use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use tokio::task::spawn_blocking;

use super::files::{ServedFiles, etag};
use super::in_store::InStore;
use super::refusal;
use crate::storage::File;
use crate::storage::http::served::byte_range;

/// What a stalled reader holds is about two of these.
const CHUNK_BYTES: u64 = 16 << 10;
/// From a store, each is a request.
const STORE_CHUNK_BYTES: u64 = 1 << 20;

/// A served file.
pub(super) enum Opened {
    Disk(fs::File),
    Store(InStore, File),
}

impl Opened {
    /// The first chunk of `range`. This blocks.
    fn read(&mut self, range: &Range<u64>) -> io::Result<Vec<u8>> {
        match self {
            Self::Disk(handle) => {
                let mut chunk = vec![0; CHUNK_BYTES.min(range.end - range.start) as usize];
                handle.seek(SeekFrom::Start(range.start))?;
                handle.read_exact(&mut chunk).map(|()| chunk)
            }
            Self::Store(store, file) => {
                let chunk = range.start..range.end.min(range.start + STORE_CHUNK_BYTES);
                futures::executor::block_on(store.source().read(file, chunk)).map_err(io::Error::other)
            }
        }
    }
}

pub(super) async fn listing(files: Arc<ServedFiles>) -> Response {
    let entries = move || files.list().map(|served| serde_json::json!(served.entries()).to_string());
    match spawn_blocking(entries).await {
        Ok(Ok(entries)) => ([(header::CONTENT_TYPE, "application/json")], entries).into_response(),
        Ok(Err(reason)) => refusal(StatusCode::INTERNAL_SERVER_ERROR, &reason.message),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

pub(super) async fn file(files: Arc<ServedFiles>, name: String, headers: &HeaderMap) -> Response {
    let Ok(Some((opened, file))) = spawn_blocking(move || files.open(&name)).await else {
        return refusal(StatusCode::NOT_FOUND, "No such checkpoint file.");
    };
    let asked = headers.get(header::RANGE).and_then(|range| byte_range(range.to_str().ok()?, file.size));
    let range = asked.clone().unwrap_or(0..file.size);
    if asked.is_some() && range.is_empty() {
        let whole = [(header::CONTENT_RANGE, format!("bytes */{}", file.size))];
        return (whole, refusal(StatusCode::RANGE_NOT_SATISFIABLE, "No such range.")).into_response();
    }
    let length = range.end - range.start;
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_LENGTH, length.to_string()),
        (header::ETAG, etag(&file)),
    ];
    let body = Body::from_stream(futures::stream::try_unfold((opened, range.clone()), next_chunk));
    match asked {
        None => (headers, body).into_response(),
        Some(_) => {
            let sent =
                [(header::CONTENT_RANGE, format!("bytes {}-{}/{}", range.start, range.end - 1, file.size))];
            (StatusCode::PARTIAL_CONTENT, sent, headers, body).into_response()
        }
    }
}

type Rest = (Opened, Range<u64>);

async fn next_chunk((mut opened, range): Rest) -> io::Result<Option<(Vec<u8>, Rest)>> {
    if range.is_empty() {
        return Ok(None);
    }
    let read = move || {
        let chunk = opened.read(&range)?;
        let rest = range.start + chunk.len() as u64..range.end;
        Ok(Some((chunk, (opened, rest))))
    };
    spawn_blocking(read).await?
}
