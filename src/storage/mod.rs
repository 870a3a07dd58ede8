//! Bytes by range: the one I/O trait, and the places that bytes come from.

#[cfg(native)]
pub(crate) mod anywhere;
#[cfg(not(target_arch = "wasm32"))]
pub mod disk;
pub mod http;
mod layers;
mod memory;
pub mod scratch;
#[cfg(native)]
pub mod stores;
#[cfg(native)]
pub(crate) mod temporary;

use std::ops::Range;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, ready};
pub(crate) use layers::{Metered, Prefetched};
pub use memory::Memory;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, bail, error, limits};

/// A file that a [`Source`] can read.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct File {
    /// Its path, with `/` between folders. The source knows the file by this.
    pub path: Arc<str>,
    /// Its size when it was listed.
    pub size: u64,
    /// A digest of what tells this version of it from others, such as its `ETag`; 0 if nothing does.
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

    /// The error for when it is no longer the version that was listed.
    pub fn changed(&self) -> Error {
        let path = &self.path;
        error!(
            Changed,
            "{path} was changed or removed while it was open. Wait for the save to end and open it again"
        )
    }
}

/// Splits a path into its folder, with the closing `/` if there is one, and its last part.
pub fn split_path(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

/// A name as it stands in a path. Each byte that is not UTF-8 becomes U+FFFD and two hex digits, and so do the
/// bytes of U+FFFD itself, so that the name can be had back.
pub fn spell_name(name: &[u8]) -> String {
    let spell = |bytes: &[u8]| bytes.iter().map(|byte| format!("\u{fffd}{byte:02X}")).collect::<String>();
    let mark = spell("\u{fffd}".as_bytes());
    name.utf8_chunks()
        .map(|chunk| chunk.valid().replace('\u{fffd}', &mark) + &spell(chunk.invalid()))
        .collect()
}

/// The bytes of a path whose names were spelled by `spell_name`.
pub fn path_bytes(path: &str) -> Vec<u8> {
    let mut pieces = path.split('\u{fffd}');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => bytes.extend([byte].into_iter().chain(piece[2..].bytes())),
            None => bytes.extend("\u{fffd}".bytes().chain(piece.bytes())),
        }
    }
    bytes
}

/// A set of files that can be read by range.
pub trait Source {
    /// Starts to read `range` of `file`. Errors surface when the stream is filled.
    fn stream(&self, file: &File, range: Range<u64>) -> Box<dyn ByteStream + '_>;

    /// Starts to read several `ranges` one after another, if that is much faster than reading each.
    fn stream_joined(&self, _ranges: &[(File, Range<u64>)]) -> Option<Box<dyn ByteStream + '_>> {
        None
    }

    /// How many unwanted bytes cost as much as one more read. Ranges closer than this are read together.
    fn seek_cost(&self) -> u64 {
        4 << 10
    }

    /// Fails if `file` is no longer the version that was listed. A source whose every read tests that need not.
    fn confirm(&self, _file: &File) -> Result<()> {
        Ok(())
    }

    /// Asks anew whether `file` is the version that was listed, before an earlier result is used again. It fails if
    /// it is not, and is false if only reading can tell.
    fn is_current<'a>(&'a self, file: &'a File) -> LocalBoxFuture<'a, Result<bool>> {
        ready(self.confirm(file).map(|()| true)).boxed_local()
    }

    /// Whether a stream of `file` can [meet another version](ByteStream::met_other_version) and go on.
    fn has_replicas(&self, _file: &File) -> bool {
        false
    }
}

/// A range of a file, read in order.
pub trait ByteStream {
    /// Fills all of `buffer` with the next bytes.
    fn fill<'a>(&'a mut self, buffer: &'a mut [u8]) -> LocalBoxFuture<'a, Result<()>>;

    /// Whether the last fill took bytes that came under another version of the same size. A checksum must then
    /// show that they are the listed file's.
    fn met_other_version(&self) -> bool {
        false
    }
}

/// The files in a folder, as far as it could be listed.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// The files.
    pub files: Vec<File>,
    /// The paths that could not be looked into, and why.
    pub unread: Vec<(String, Error)>,
}

impl From<Vec<File>> for Listing {
    fn from(files: Vec<File>) -> Self {
        Self { files, unread: Vec::new() }
    }
}

impl dyn Source + '_ {
    /// Reads `range` of `file` into memory. This is where declared lengths are checked before allocating.
    pub async fn read(&self, file: &File, range: Range<u64>) -> Result<Vec<u8>> {
        if range.start > range.end || range.end > file.size {
            bail!(Damaged, "{}: expected bytes {range:?}, but the file ends at {}", file.name(), file.size);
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
