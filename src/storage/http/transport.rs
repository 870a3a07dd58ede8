//! What a target supplies to reach the network, and what the answers mean.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use futures::future::LocalBoxFuture;

use super::{address, served};
use crate::{Error, error};

/// Enough of an error's body to find a store's code for it.
const ERROR_BYTES: u64 = 4 << 10;

/// A server may answer a request for a range with the whole file. One up to this size is taken.
pub(crate) const SMALL_FILE_BYTES: u64 = 256 << 10;

/// How long a server may stay silent.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(20);

/// Sends single requests. It neither retries nor judges the answers.
pub trait Transport {
    /// Sends `request`, and reads the body as far as [`Request::body_limit`] allows.
    fn send(&self, request: Request) -> LocalBoxFuture<'_, Result<Reply, Failure>>;

    /// Waits without blocking the thread.
    fn pause(&self, milliseconds: u32) -> LocalBoxFuture<'_, ()>;
}

/// One `GET` or `HEAD`.
#[derive(Clone)]
pub struct Request {
    /// The URL, with its query.
    pub url: String,
    /// The escaped `user:password` for basic authentication.
    pub login: Option<String>,
    /// What is wanted of it.
    pub part: Wanted,
}

/// What a request asks for.
#[derive(Clone)]
pub enum Wanted {
    /// The headers alone.
    Head,
    /// A range that is not empty.
    Bytes(Range<u64>),
    /// All of it, up to this many bytes.
    Whole(u64),
}

impl Wanted {
    /// How much of the body of `reply` may be read. With `None` it is longer, so hang up.
    pub fn body_limit(&self, reply: &Reply) -> Option<u64> {
        let limit = match self {
            _ if !matches!(reply.status, 200 | 206) => ERROR_BYTES,
            Self::Head => 0,
            Self::Bytes(range) if reply.status == 200 => SMALL_FILE_BYTES.max(range.end - range.start),
            Self::Bytes(range) => range.end - range.start,
            Self::Whole(most) => *most,
        };
        reply.length().is_none_or(|length| length <= limit).then_some(limit)
    }
}

impl Request {
    /// The value of the `Range` header.
    pub fn range(&self) -> Option<String> {
        let Wanted::Bytes(range) = &self.part else { return None };
        Some(format!("bytes={}-{}", range.start, range.end - 1))
    }

    /// The value of the `Authorization` header.
    pub fn authorization(&self) -> Option<String> {
        let login = address::unescape(self.login.as_ref()?);
        Some(format!("Basic {}", base64::Engine::encode(&base64::prelude::BASE64_STANDARD, login)))
    }

    /// See [`Wanted::body_limit`].
    pub fn body_limit(&self, reply: &Reply) -> Option<u64> {
        self.part.body_limit(reply)
    }

    /// Whether all of the body of `reply` has been read.
    pub(crate) fn got_all_of(&self, reply: &Reply) -> bool {
        self.body_limit(reply).is_some_and(|limit| reply.body.len() as u64 <= limit)
    }
}

/// Why there is no reply. The words never hold the URL.
#[derive(Clone, Debug)]
pub enum Failure {
    /// It may work next time.
    Transient(String),
    /// The server said nothing for [`LONGEST_SILENCE`].
    Silent,
    /// It will not work next time either.
    Lasting(String),
    /// The server answered, but the browser hides the answer.
    Blocked,
}

/// Why an attempt did not give what was wanted.
#[derive(Clone)]
pub enum Refusal {
    /// The server gave this instead.
    Answered(Box<Reply>),
    /// There is no answer.
    Failed(Failure),
}

impl Refusal {
    pub(crate) fn into_reply(self) -> Result<Reply, Failure> {
        match self {
            Self::Answered(reply) => Ok(*reply),
            Self::Failed(failure) => Err(failure),
        }
    }

    /// What it means for `path`, and what to do.
    pub fn explain(&self, path: &str) -> Error {
        match self {
            Self::Answered(reply) => reply.explain(path),
            Self::Failed(failure) => failure.explain(path),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.explain("a request").fmt(f)
    }
}

/// A reply's body may hold secrets.
impl fmt::Debug for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Refusal {}

/// A server's answer.
#[derive(Clone)]
pub struct Reply {
    /// The HTTP status.
    pub status: u16,
    /// The values of [`Reply::HEADERS`].
    headers: [Option<String>; 7],
    /// The body, or nothing if it was too long.
    pub body: Vec<u8>,
}

impl Reply {
    const HEADERS: [&str; 7] = [
        "content-length",
        "content-range",
        "content-type",
        "etag",
        "last-modified",
        "retry-after",
        "x-amz-bucket-region",
    ];

    /// A reply with no body yet. `header` looks one up by its name in lower case.
    pub fn new(status: u16, header: impl Fn(&str) -> Option<String>) -> Self {
        // Some S3 servers send a range as 200.
        let status = if status == 200 && header("content-range").is_some() { 206 } else { status };
        Self { status, headers: Self::HEADERS.map(header), body: Vec::new() }
    }

    /// The reply with the bytes from `start` of a file that has this `size` and version `tag`.
    pub fn of_range(body: Vec<u8>, start: u64, size: u64, tag: &str) -> Self {
        let header = |name: &str| match name {
            "content-range" => {
                Some(format!("bytes {start}-{}/{size}", (start + body.len() as u64).saturating_sub(1)))
            }
            "etag" => Some(tag.into()),
            _ => None,
        };
        let reply = Self::new(206, header);
        Self { body, ..reply }
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers[Self::HEADERS.iter().position(|known| *known == name)?].as_deref()
    }

    pub(crate) fn length(&self) -> Option<u64> {
        self.header("content-length")?.parse().ok()
    }

    /// From `Content-Range: bytes 5-9/100`, the 5 and the 100.
    pub(crate) fn start_and_size(&self) -> (Option<u64>, Option<u64>) {
        let range = self.header("content-range").and_then(|range| range.strip_prefix("bytes "));
        let (span, size) = range.and_then(|range| range.split_once('/')).unwrap_or_default();
        (span.split_once('-').and_then(|(start, _)| start.parse().ok()), size.parse().ok())
    }

    pub(crate) fn version(&self) -> u64 {
        self.header("etag").or(self.header("last-modified")).map_or(0, version)
    }

    /// Sites answer with a page for folders, for signing in, and often for what is missing.
    pub(crate) fn is_web_page(&self) -> bool {
        self.header("content-type").is_some_and(|kind| kind.starts_with("text/html"))
    }

    pub(crate) fn is_transient(&self) -> bool {
        matches!(self.status, 408 | 429 | 500 | 502 | 503 | 504)
    }

    /// The status, and a store's code for it.
    pub(crate) fn status_text(&self) -> String {
        // The rest of a store's message repeats the access key and the signature.
        let body = String::from_utf8_lossy(&self.body);
        let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
        let code = code.map(|(code, _)| code).filter(|code| code.chars().all(char::is_alphabetic));
        code.map_or(self.status.to_string(), |code| format!("{} {code}", self.status))
    }

    /// What this status means for `path`, and what to do.
    pub fn explain(&self, path: &str) -> Error {
        error!(Unreachable, "{path}: {}", self.words(path))
    }

    /// The same without the path.
    pub(crate) fn words(&self, path: &str) -> String {
        let advice = match (self.status, path.split_once("://").unwrap_or_default().0) {
            (301 | 307, "s3" | "s3a") => "Check AWS_REGION and the endpoint",
            (400 | 401 | 403, "s3" | "s3a") => {
                "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_PROFILE, the region and the endpoint, \
                 and that the credentials allow s3:ListBucket and s3:GetObject"
            }
            (401 | 403, "gs") => {
                "Check GOOGLE_APPLICATION_CREDENTIALS, and that the account may list and get objects"
            }
            (401 | 403 | 409, _) if address::is_bucket(path) => {
                "Check AZURE_STORAGE_ACCOUNT and its key, token or identity, and that this may list and read blobs"
            }
            (401 | 403, _) if served::split(path).is_some() => {
                "Use the whole link that `ckptscope serve` printed, with its token. Under another host name, \
                 start it with --allow-host"
            }
            (401 | 403, _) => {
                "Access was refused. Check the spelling and the permissions, and that any token or signature in \
                 the URL is current and covers the whole folder"
            }
            (served::OTHER_BUILD, _) if served::split(path).is_some() => {
                "It is another build of ckptscope than this page. Reload; in a checkout, build both again"
            }
            (404 | 410, _) => "Check the spelling, and that training has not removed this step",
            _ if self.is_transient() => "It did so on every attempt. Try again later",
            _ => "Check that the URL leads to the checkpoint's own files",
        };
        format!("the server answered {}. {advice}", self.status_text())
    }
}

/// The [`File::version`](crate::storage::File::version) for an `ETag` or a date.
pub fn version(validator: &str) -> u64 {
    match validator.trim_start_matches("W/").trim_matches('"') {
        "" => 0,
        tag => farmhash2::fingerprint64(tag.as_bytes()) | 1,
    }
}

impl Failure {
    pub fn explain(&self, path: &str) -> Error {
        let origin = address::split_origin(path).0;
        match self {
            Self::Transient(cause) => error!(
                Unreachable,
                "{path}: {cause}, on every attempt. Check that {origin} is up and can be reached from here"
            ),
            Self::Silent => error!(
                Unreachable,
                "{path}: the server did not answer for {} seconds. Check that it is running, and any tunnel between",
                LONGEST_SILENCE.as_secs()
            ),
            Self::Lasting(cause) => error!(Unreachable, "{path}: {cause}"),
            Self::Blocked => error!(
                Unreachable,
                "{origin} answers, but does not let this page read {} (CORS). Have it send \
                 Access-Control-Allow-Origin with every status, allow the Range header, and expose Content-Range \
                 and ETag. Or run `ckptscope serve` beside the files, or use the command, which needs none of this",
                address::split_origin(path).1
            ),
        }
    }
}
