//! Bytes by range: the one I/O trait, and the places that bytes come from.

#[cfg(not(target_arch = "wasm32"))]
pub mod disk;
mod layers;
mod memory;

use std::ops::Range;
use std::sync::Arc;

use futures::future::LocalBoxFuture;
pub(crate) use layers::{Metered, Prefetched};
pub use memory::Memory;
use serde::{Deserialize, Serialize};

use crate::{Result, bail, limits};

/// A file that a [`Source`] can read.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct File {
    /// Its path, with `/` between folders. The source knows the file by this.
    pub path: Arc<str>,
    /// Its size when it was listed.
    pub size: u64,
    /// A digest of what its server called this version of it, or 0.
    pub version: u64,
}

impl File {
    /// A file of no known version.
    pub fn new(path: impl Into<Arc<str>>, size: u64) -> Self {
        Self { path: path.into(), size, version: 0 }
    }
    /// The path's last part.
    pub fn name(&self) -> &str {
        split_path(&self.path).1
    }
}

/// Splits a path into its folder, with the closing `/` if there is one, and its last part.
pub fn split_path(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

/// A set of files that can be read by range.
pub trait Source {
    /// Starts to read `range` of `file`. Errors surface when the stream is filled.
    fn stream(&self, file: &File, range: Range<u64>) -> Box<dyn ByteStream + '_>;

    /// How many unwanted bytes cost as much as one more read. Ranges closer than this are read together.
    fn seek_cost(&self) -> u64 {
        4 << 10
    }
}

/// A range of a file, read in order.
pub trait ByteStream {
    /// Fills all of `buffer` with the next bytes.
    fn fill<'a>(&'a mut self, buffer: &'a mut [u8]) -> LocalBoxFuture<'a, Result<()>>;
}

impl dyn Source + '_ {
    /// Reads `range` of `file` into memory. This is where declared lengths are checked before allocating.
    pub async fn read(&self, file: &File, range: Range<u64>) -> Result<Vec<u8>> {
        if range.start > range.end || range.end > file.size {
            bail!("{}: expected bytes {range:?}, but the file ends at {}", file.name(), file.size);
        }
        let len = range.end - range.start;
        limits::check("bytes in one piece", len, limits::WHOLE_BYTES).map_err(|e| e.within(file.name()))?;
        let mut bytes = vec![0; len as usize];
        if len > 0 {
            self.stream(file, range).fill(&mut bytes).await?;
        }
        Ok(bytes)
    }

    /// Reads the first `len` bytes of `file`, or all of a shorter file.
    pub async fn head(&self, file: &File, len: u64) -> Result<Vec<u8>> {
        self.read(file, 0..len.min(file.size)).await
    }
}
