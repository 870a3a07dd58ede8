//! Sources that stand in front of another.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, ready};

use super::memory::Unread;
use super::{ByteStream, File, Source};
use crate::{Result, error};

/// Answers from ranges that have been read ahead, where it can.
pub(crate) struct Prefetched {
    pub source: Arc<dyn Source>,
    /// Each range's file, start and bytes, in that order.
    pub pieces: Vec<(File, u64, Vec<u8>)>,
}

impl Source for Prefetched {
    fn stream(&self, file: &File, range: Range<u64>) -> Box<dyn ByteStream + '_> {
        let after = self.pieces.partition_point(|(held, start, _)| (held, *start) <= (file, range.start));
        match self.pieces[..after].last() {
            Some((held, start, bytes)) if held == file && range.end - start <= bytes.len() as u64 => {
                let bytes = &bytes[(range.start - start) as usize..(range.end - start) as usize];
                Box::new(Unread { file: file.clone(), bytes })
            }
            _ => self.source.stream(file, range),
        }
    }

    fn seek_cost(&self) -> u64 {
        self.source.seek_cost()
    }

    fn has_replicas(&self, file: &File) -> bool {
        self.source.has_replicas(file)
    }
}

/// Tells how many bytes have been read in all, every few megabytes, and stops if that is answered with false.
pub(crate) struct Metered<F> {
    source: Arc<dyn Source>,
    read: Cell<u64>,
    tell: F,
}

impl<F: Fn(u64) -> bool> Metered<F> {
    const INTERVAL: u64 = 8 << 20;

    pub fn new(source: Arc<dyn Source>, tell: F) -> Self {
        Self { source, read: Cell::new(0), tell }
    }
}

impl<F: Fn(u64) -> bool> Source for Metered<F> {
    fn stream(&self, file: &File, range: Range<u64>) -> Box<dyn ByteStream + '_> {
        Box::new((self, self.source.stream(file, range)))
    }

    fn stream_joined(&self, ranges: &[(File, Range<u64>)]) -> Option<Box<dyn ByteStream + '_>> {
        Some(Box::new((self, self.source.stream_joined(ranges)?)))
    }

    fn seek_cost(&self) -> u64 {
        self.source.seek_cost()
    }

    fn has_replicas(&self, file: &File) -> bool {
        self.source.has_replicas(file)
    }
}

impl<F: Fn(u64) -> bool> ByteStream for (&Metered<F>, Box<dyn ByteStream + '_>) {
    fn fill<'a>(&'a mut self, buffer: &'a mut [u8]) -> LocalBoxFuture<'a, Result<()>> {
        let (Metered { read, tell, .. }, stream) = self;
        let before = read.replace(read.get() + buffer.len() as u64);
        if before / Metered::<F>::INTERVAL < read.get() / Metered::<F>::INTERVAL && !tell(before) {
            return ready(Err(error!(Cancelled, "the job was cancelled"))).boxed_local();
        }
        stream.fill(buffer)
    }

    fn met_other_version(&self) -> bool {
        self.1.met_other_version()
    }
}
