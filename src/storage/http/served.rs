//! What `ckptscope serve` and its readers agree on.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::address::shown_name;
use super::{Address, Remote, Request, Transport, Wanted, public_url, unescape, version};
use crate::storage::{File, split_path};
use crate::{Result, bail, error, limits};

/// Files lie under this, after any prefix of a proxy. The folder itself gives a JSON list of [`ListedFile`].
const FILES: &str = "/~files/";
/// A query is posted to its name under this.
const QUERIES: &str = "/~query/";
/// An export is fetched by its ticket under this.
const DOWNLOADS: &str = "/~download/";
/// The type of a query's body. A form cannot send it, and another origin's script would have to ask first.
pub const QUERY_TYPE: &str = "application/x-ckptscope-query";
/// The headers of a query. Jupyter's proxy holds an answer back to its end unless it is asked for as events.
pub const QUERY_HEADERS: [(&str, &str); 2] = [("content-type", QUERY_TYPE), ("accept", "text/event-stream")];
/// The status with which a server refuses a query from another build.
pub(crate) const OTHER_BUILD: u16 = 409;
/// The query parameter for the token. Jupyter takes one called `token` for its own.
pub(super) const TOKEN_PARAMETER: &str = "access";
/// How long a client may leave an answer unread, or a body unsent.
pub const STALLED_TIME: Duration = Duration::from_secs(60);
const LISTING_BYTES: u64 = 256 << 20;

/// A file in a listing.
#[derive(Serialize, Deserialize)]
pub struct ListedFile {
    /// Its path within the served folder.
    pub path: String,
    /// Its size in bytes.
    pub size: u64,
    /// The `ETag` that it is served with.
    pub etag: String,
}

/// The served folder that goes with the page at `page`.
pub fn root(page: &str) -> String {
    format!("{}{FILES}", split_path(page).0.trim_end_matches('/'))
}

/// What a link that has a token means: the folder of the page at `path`, or the part of it that `path` names.
pub(super) fn linked(path: &str) -> Result<String> {
    match split_path(path).1 {
        _ if split(path).is_some() => Ok(path.into()),
        "" | "index.html" => Ok(root(path)),
        _ => bail!(
            BadRequest,
            "Expected a / before #token, found {path}. For one run or step, put {}NAME before #token in the printed link",
            &FILES[1..]
        ),
    }
}

/// Splits a path into the served folder and the rest, if it lies in one.
pub fn split(path: &str) -> Option<(&str, &str)> {
    Some(path.split_at(path.find(FILES)? + FILES.len()))
}

/// The request that posts the query called `name` to the server of `address`, if that is one.
pub fn query_request(address: &Address, name: &str, as_download: bool) -> Option<Request> {
    let mut url = format!("{}{QUERIES}{name}?build={}", base(address)?, env!("ENGINE_ID"));
    if as_download {
        url += "&download=1";
    }
    if let Some(token) = &address.query {
        url += &format!("&{token}");
    }
    Some(Request { url, login: address.login.clone(), part: Wanted::Head })
}

/// The URL from which the export with this `ticket` is downloaded.
pub fn download_url(address: &Address, ticket: &str) -> Option<String> {
    Some(format!("{}{DOWNLOADS}{ticket}", base(address)?))
}

fn base(address: &Address) -> Option<String> {
    Some(public_url(split(&address.path)?.0.strip_suffix(FILES)?))
}

/// What a request's target asks the server for.
pub struct Target<'a> {
    /// What its path names.
    pub resource: Resource,
    parameters: &'a str,
}

/// What a path names, after any prefix of a proxy.
pub enum Resource {
    /// The page's file at this path.
    Page(String),
    /// The list of served files.
    Listing,
    /// The served file of this name.
    File(String),
    /// The query of this name.
    Query(String),
    /// The export with this ticket.
    Download(String),
}

impl<'a> Target<'a> {
    /// Reads a path and its query.
    pub fn parse(target: &'a str) -> Self {
        let (path, parameters) = target.split_once('?').unwrap_or((target, ""));
        let path = unescape(path);
        let after = |mark: &str| path.split_once(mark).map(|(_, rest)| rest.to_owned());
        let resource = match (after(FILES), after(QUERIES), after(DOWNLOADS)) {
            (Some(name), ..) if name.is_empty() => Resource::Listing,
            (Some(name), ..) => Resource::File(name),
            (_, Some(name), _) => Resource::Query(name),
            (.., Some(ticket)) => Resource::Download(ticket),
            _ => Resource::Page(path),
        };
        Self { resource, parameters }
    }

    fn parameter(&self, name: &str) -> Option<&'a str> {
        self.parameters.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    /// The token that came with it; empty if none did.
    pub fn token(&self) -> &'a str {
        self.parameter(TOKEN_PARAMETER).unwrap_or_default()
    }

    /// The invitation that came with it; empty if none did.
    pub fn invitation(&self) -> &'a str {
        self.parameter("invitation").unwrap_or_default()
    }

    /// Whether the client encodes queries as this build does.
    pub fn is_of_this_build(&self) -> bool {
        self.parameter("build") == Some(env!("ENGINE_ID"))
    }

    /// Whether an export's bytes are to be fetched apart from its events.
    pub fn is_for_download(&self) -> bool {
        self.parameter("download").is_some()
    }
}

/// A `Host` header without its port, which forwarding may change.
pub fn host_name(host: &str) -> String {
    let name = host.rsplit_once(':').filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()));
    name.map_or(host, |(name, _)| name).to_ascii_lowercase()
}

/// The one range that a `Range` header asks for, cut to `size`. HTTP has other headers ignored.
pub fn byte_range(header: &str, size: u64) -> Option<Range<u64>> {
    Some(match header.strip_prefix("bytes=")?.split_once('-')? {
        ("", last) => size.saturating_sub(last.parse().ok()?)..size,
        (start, "") => start.parse().ok()?..size,
        (start, last) => start.parse().ok()?..size.min(last.parse::<u64>().ok()?.saturating_add(1)),
    })
}

impl<T: Transport> Remote<T> {
    /// The files that the served folder `root` has now.
    pub(crate) async fn served_files(&self, root: &str) -> Result<Vec<File>> {
        let listing = self.document(root, self.request(root, Wanted::Whole(LISTING_BYTES))).await?;
        let entries: Vec<ListedFile> = serde_json::from_str(&listing).map_err(|_| {
            error!(Unreachable, "{root} is not a listing from `ckptscope serve`. Check any proxy between")
        })?;
        limits::check("files", entries.len() as u64, limits::FILES)?;
        let file = |entry: ListedFile| File {
            version: version(&entry.etag),
            ..File::new(format!("{root}{}", shown_name(&entry.path)), entry.size)
        };
        Ok(entries.into_iter().map(file).collect())
    }
}
