//! Served files that lie in an object store.

use std::ops::Range;
use std::sync::Arc;

use futures::FutureExt;
use futures::executor::block_on;
use futures::future::LocalBoxFuture;

use super::files::ServedFiles;
use crate::Result;
use crate::format::{local, names};
use crate::run::Threads;
use crate::storage::disk::Disk;
use crate::storage::http::Remote;
use crate::storage::http::network::Network;
use crate::storage::{ByteStream, File, Listing, Source};

#[derive(Clone)]
pub(super) struct InStore(Arc<Remote<Network>>);

impl InStore {
    pub fn new() -> Self {
        Threads::expect_latency();
        Self(Arc::new(Remote::new(Network::default(), names::file_role)))
    }

    /// This blocks.
    pub fn list(&self, path: &str) -> Result<Listing> {
        block_on(local::list_in_store(&self.0, path))
    }

    pub fn source(&self) -> &(dyn Source + 'static) {
        &*self.0
    }
}

/// Reads files by their served names. Any other is a job's temporary file, or is refused, as on disk.
pub(super) struct ByName {
    pub files: Arc<ServedFiles>,
    pub store: InStore,
    pub spills: Disk,
}

impl ByName {
    fn locate(&self, file: &File) -> (&dyn Source, File) {
        match self.files.in_store(file) {
            Some(stored) => (self.store.source(), stored),
            None => (&self.spills, file.clone()),
        }
    }
}

impl Source for ByName {
    fn stream(&self, file: &File, range: Range<u64>) -> Box<dyn ByteStream + '_> {
        let (source, file) = self.locate(file);
        source.stream(&file, range)
    }

    fn seek_cost(&self) -> u64 {
        self.store.source().seek_cost()
    }

    fn is_current<'a>(&'a self, file: &'a File) -> LocalBoxFuture<'a, Result<bool>> {
        let (source, file) = self.locate(file);
        async move { source.is_current(&file).await }.boxed_local()
    }

    fn has_replicas(&self, file: &File) -> bool {
        let (source, file) = self.locate(file);
        source.has_replicas(&file)
    }
}
