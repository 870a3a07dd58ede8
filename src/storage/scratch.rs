//! Files that a job writes for its own later use.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::FutureExt;
use futures::future::{LocalBoxFuture, ready};

use super::{ByteStream, File};
use crate::{Result, error};

/// No listed file has this path.
const PATH: &str = "\0";

/// In the numbers of a [`LocalScratch`]. A worker reads both its own files and its engine's, which count apart.
const LOCAL: u64 = 1 << 63;

/// Makes temporary files that all tasks of a job can read.
pub trait Scratch {
    /// A new file for about `bytes`. It fails at once if there is no room for them.
    fn create(&self, bytes: u64, in_memory: bool) -> LocalBoxFuture<'_, Result<Box<dyn TempFile>>>;
}

/// A file that is written, finished and then read. Dropping this removes it.
pub trait TempFile {
    /// Writes `bytes` at `offset`. Gaps read as zeros.
    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<()>;

    /// Ends the writing, and gives the number by which the file is read. See [`File::temporary`].
    fn finish(&mut self) -> LocalBoxFuture<'_, Result<u64>>;
}

impl File {
    /// The finished [`TempFile`] with this `number`.
    pub fn temporary(number: u64, size: u64) -> Self {
        Self { path: PATH.into(), size, version: number }
    }

    /// Whether it is a [`TempFile`].
    pub fn is_temporary(&self) -> bool {
        &*self.path == PATH
    }
}

/// A number that no other temporary file of this process has, and none that a [`LocalScratch`] has made elsewhere.
pub fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Temporary files for tasks in this process. Those on disk have no name, so not even a crash leaves one behind.
#[derive(Default)]
pub struct LocalScratch {
    /// Their folder; the system's temporary one if `None`.
    pub folder: Option<PathBuf>,
}

impl Scratch for LocalScratch {
    fn create(&self, bytes: u64, in_memory: bool) -> LocalBoxFuture<'_, Result<Box<dyn TempFile>>> {
        let content = match in_memory {
            #[cfg(native)]
            false => super::temporary::Unnamed::within(self.folder.clone(), bytes).map(Content::Disk),
            #[cfg(not(native))]
            false => {
                Err(error!(PastLimit, "this job needs {bytes} bytes of temporary space, and has no disk"))
            }
            true => Ok(Content::Memory(vec![0; bytes as usize])),
        };
        let file =
            |content| Box::new(LocalFile { number: LOCAL | next_number(), unfinished: Some(content) }) as _;
        ready(content.map(file)).boxed_local()
    }
}

enum Content {
    Memory(Vec<u8>),
    #[cfg(native)]
    Disk(super::temporary::Unnamed),
}

fn finished() -> MutexGuard<'static, BTreeMap<u64, Arc<Content>>> {
    static FINISHED: Mutex<BTreeMap<u64, Arc<Content>>> = Mutex::new(BTreeMap::new());
    FINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

struct LocalFile {
    number: u64,
    unfinished: Option<Content>,
}

impl TempFile for LocalFile {
    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        match &mut self.unfinished {
            Some(Content::Memory(all)) => {
                let place = offset as usize..offset as usize + bytes.len();
                all.resize(all.len().max(place.end), 0);
                all[place].copy_from_slice(bytes);
                Ok(())
            }
            #[cfg(native)]
            Some(Content::Disk(file)) => file.write_at(offset, bytes),
            None => Err(error!(BadRequest, "a temporary file was written after its end")),
        }
    }

    fn finish(&mut self) -> LocalBoxFuture<'_, Result<u64>> {
        finished().extend(self.unfinished.take().map(|content| (self.number, Arc::new(content))));
        ready(Ok(self.number)).boxed_local()
    }
}

impl Drop for LocalFile {
    fn drop(&mut self) {
        // Freeing a large file is slow, so it happens after the lock is released.
        let _content = finished().remove(&self.number);
    }
}

/// Starts to read `range` of a temporary file, if a [`LocalScratch`] has it.
pub(crate) fn stream(file: &File, range: Range<u64>) -> Option<Box<dyn ByteStream>> {
    Some(Box::new(Position { content: finished().get(&file.version)?.clone(), offset: range.start }))
}

struct Position {
    content: Arc<Content>,
    offset: u64,
}

impl ByteStream for Position {
    fn fill<'a>(&'a mut self, buffer: &'a mut [u8]) -> LocalBoxFuture<'a, Result<()>> {
        let read = match &*self.content {
            Content::Memory(all) => all
                .get(self.offset as usize..self.offset as usize + buffer.len())
                .map(|bytes| buffer.copy_from_slice(bytes))
                .ok_or_else(|| error!(Unreachable, "a temporary file was read past its end")),
            #[cfg(native)]
            Content::Disk(file) => file.read_at(self.offset, buffer),
        };
        self.offset += buffer.len() as u64;
        ready(read).boxed_local()
    }
}
