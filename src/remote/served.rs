//! What `ckptscope serve` and its readers agree on.

use serde::{Deserialize, Serialize};

use super::{Part, Remote, Transport, version};
use crate::source::{File, split_path};
use crate::{Result, error, limits};

/// Files lie under this, after any prefix of a proxy. The folder itself gives a JSON list of [`Entry`].
const FILES: &str = "/~files/";
/// The query parameter for the token. Jupyter takes one called `token` for its own.
pub const TOKEN_PARAMETER: &str = "access";
const LISTING_BYTES: u64 = 256 << 20;

/// A file in a listing.
#[derive(Serialize, Deserialize)]
pub struct Entry {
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

/// Splits a path into the served folder and the rest, if it lies in one.
pub fn split(path: &str) -> Option<(&str, &str)> {
    Some(path.split_at(path.find(FILES)? + FILES.len()))
}

impl<T: Transport> Remote<T> {
    /// The files that the served folder `root` has now.
    pub async fn served_files(&self, root: &str) -> Result<Vec<File>> {
        let listing = self.document(root, self.request(root, Part::Whole(LISTING_BYTES))).await?;
        let entries: Vec<Entry> = serde_json::from_str(&listing)
            .map_err(|_| error!("{root} is not a listing from `ckptscope serve`. Check any proxy between"))?;
        limits::check("files", entries.len() as u64, limits::FILES)?;
        let file = |entry: Entry| File {
            version: version(&entry.etag),
            ..File::new(format!("{root}{}", entry.path), entry.size)
        };
        Ok(entries.into_iter().map(file).collect())
    }
}
