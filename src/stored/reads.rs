//! What one job has read, so that its result can be held to those files.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use serde::{Deserialize, Serialize};

use super::segment::Location;
use super::{Cells, Ledger, Reader, checksum, replicas};
use crate::storage::{ByteStream, File, Source, scratch};
use crate::{Error, Result};

/// The files that were read, and the first failure to read one.
///
/// Jobs go on past damage, so they handle errors in many places. A failure to read is not damage, and must end
/// the job however it was handled. So it is noted here, where every read passes.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Reads {
    /// Each file, and whether it has been read since it was last confirmed.
    files: HashMap<File, bool>,
    failure: Option<Error>,

    /// The bytes that came under another version than the listed one.
    unsure: Vec<replicas::Unsure>,
    /// Where that can happen, the cells that were read, whose checksums can settle it.
    leaves: HashMap<Location, Cells>,
}

impl Reader {
    /// The first failure to read, as an error.
    pub(crate) fn failure(&self) -> Result<()> {
        self.reads.borrow().failure.clone().map_or(Ok(()), Err)
    }

    /// Whether all reads so far have gone well, so that a result so far may be shown.
    pub(crate) fn is_sure(&self) -> bool {
        let reads = self.reads.borrow();
        reads.failure.is_none() && reads.unsure.is_empty()
    }

    /// Keeps `error` if it is the first failure to read.
    pub(crate) fn note_error(&self, error: &Error) {
        self.reads.borrow_mut().note_error(error);
    }

    /// Ends the job with `error`, of whatever kind, as a failure to read does.
    pub(crate) fn fail(&self, error: &Error) {
        self.reads.borrow_mut().failure.get_or_insert_with(|| error.clone());
    }

    /// Notes that some of `cells` are being read.
    pub(super) fn note_cells(&self, cells: &Cells) {
        if let Some(segment) = cells.segment().filter(|segment| self.source.has_replicas(&segment.data.file))
        {
            self.reads.borrow_mut().leaves.entry(segment.location()).or_insert_with(|| cells.clone());
        }
    }

    /// Takes what has been noted, to pass it from a task to its job.
    pub(crate) fn take_reads(&self) -> Reads {
        self.reads.take()
    }

    /// The files with versions that have been read.
    pub(crate) fn files_read(&self) -> Vec<File> {
        self.reads.borrow().files.keys().filter(|file| file.version != 0).cloned().collect()
    }

    /// Notes that the job relies on what was read from `files` earlier.
    pub(crate) fn add_files_read(&self, files: &[File]) {
        let mut reads = self.reads.borrow_mut();
        for file in files {
            reads.files.entry(file.clone()).or_insert(false);
        }
    }

    /// A reader of the same source that has read nothing yet, and shares `ledger`.
    pub(crate) fn fresh(&self, ledger: Rc<Ledger>) -> Self {
        Self::with_ledger(self.unwatched.clone(), ledger)
    }

    /// The source, for reads whose failure does not end the job.
    pub(crate) fn unwatched(&self) -> &dyn Source {
        &*self.unwatched
    }

    /// See [`Source::is_current`]. A failure ends the job.
    pub(crate) async fn is_current(&self, file: &File) -> Result<bool> {
        self.unwatched.is_current(file).await.inspect_err(|error| self.note_error(error))
    }

    /// Adds the reads of a task.
    pub(crate) fn add_reads(&self, task: Reads) {
        let mut reads = self.reads.borrow_mut();

        reads.files.extend(task.files);
        reads.unsure.extend(task.unsure);
        reads.leaves.extend(task.leaves);
        reads.failure = reads.failure.take().or(task.failure);
    }

    /// Fails if any read has failed, or if a file that was read is no longer the one that was listed. No result
    /// may be shown or kept before this has passed.
    pub(crate) async fn confirm(&self) -> Result<()> {
        self.reads.borrow_mut().files.values_mut().for_each(|is_due| *is_due = true);
        self.confirm_recent().await
    }

    /// The same for what has been read since the last call, which is enough between two parts of a long result.
    pub(crate) async fn confirm_recent(&self) -> Result<()> {
        self.failure()?;
        let outcome = async {
            for (file, is_due) in &mut self.reads.borrow_mut().files {
                if std::mem::take(is_due) {
                    self.source.confirm(file)?;
                }
            }
            let unsure = std::mem::take(&mut self.reads.borrow_mut().unsure);
            if unsure.is_empty() {
                return Ok(());
            }
            let leaves: Vec<Cells> = self.reads.borrow().leaves.values().cloned().collect();
            let settled = replicas::settle(self, &unsure, &leaves).await;
            if settled.is_err() {
                let files: HashSet<&File> = unsure.iter().map(|read| &read.file).collect();
                self.ledger.forget(&files);
            }
            settled
        };
        outcome.await.inspect_err(|error| self.note_error(error))
    }
}

impl Reads {
    fn note_error(&mut self, error: &Error) {
        if error.is_read_failure() && self.failure.is_none() {
            self.failure = Some(error.clone());
        }
    }
}

/// A source whose reads are noted. After a failure, every read fails at once.
pub(super) struct Watched {
    pub source: Arc<dyn Source>,
    pub reads: Rc<RefCell<Reads>>,
}

impl Source for Watched {
    fn stream(&self, file: &File, range: Range<u64>) -> Box<dyn ByteStream + '_> {
        let offset = range.start;
        let stream = if file.is_temporary() {
            scratch::stream(file, range.clone()).unwrap_or_else(|| self.source.stream(file, range))
        } else {
            self.reads.borrow_mut().files.insert(file.clone(), true);
            self.source.stream(file, range)
        };
        Box::new(WatchedStream { stream, reads: &self.reads, file: file.clone(), offset })
    }

    /// A failure does not tell which file it is of. It is noted when that is read alone.
    fn stream_joined(&self, ranges: &[(File, Range<u64>)]) -> Option<Box<dyn ByteStream + '_>> {
        if ranges.iter().any(|(file, _)| file.is_temporary()) {
            return None;
        }
        self.reads.borrow_mut().files.extend(ranges.iter().map(|(file, _)| (file.clone(), true)));
        self.source.stream_joined(ranges)
    }

    fn seek_cost(&self) -> u64 {
        self.source.seek_cost()
    }

    fn confirm(&self, file: &File) -> Result<()> {
        self.source.confirm(file)
    }

    fn has_replicas(&self, file: &File) -> bool {
        !file.is_temporary() && self.source.has_replicas(file)
    }
}

struct WatchedStream<'a> {
    stream: Box<dyn ByteStream + 'a>,
    reads: &'a RefCell<Reads>,
    file: File,
    offset: u64,
}

impl ByteStream for WatchedStream<'_> {
    fn fill<'a>(&'a mut self, buffer: &'a mut [u8]) -> LocalBoxFuture<'a, Result<()>> {
        async move {
            if let Some(failure) = &self.reads.borrow().failure {
                return Err(failure.clone());
            }
            self.stream.fill(buffer).await.inspect_err(|error| self.reads.borrow_mut().note_error(error))?;
            let range = self.offset..self.offset + buffer.len() as u64;
            self.offset = range.end;

            if self.stream.met_other_version() {
                let crc = checksum::extend(0, buffer);
                self.reads.borrow_mut().unsure.push(replicas::Unsure { file: self.file.clone(), range, crc });
            }
            Ok(())
        }
        .boxed_local()
    }

    fn met_other_version(&self) -> bool {
        self.stream.met_other_version()
    }
}
