//! Where an engine finds its checkpoints.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, ready};

use super::dropped::Arrival;
use crate::Result;
use crate::format::{Candidate, Discovery, Folder};
use crate::run::Context;
use crate::storage::http::{Address, Remote, Transport};

use crate::storage::File;

/// Turns a query's path into files. A query can reach no others.
pub trait Finder {
    /// What `path` leads to now.
    fn find<'a>(&'a self, path: &'a str, context: &'a Context) -> LocalBoxFuture<'a, Result<Discovery>>;

    /// Where there is no listing: `folder` with the other files of `candidate`, and notes on what could not be
    /// looked for.
    fn complete<'a>(&'a self, _folder: &'a Folder, _candidate: &'a Candidate) -> Completion<'a> {
        ready(Ok(None)).boxed_local()
    }

    /// Where there is no listing: the file at `path`, if there is one.
    fn unlisted<'a>(&'a self, _path: &'a str) -> LocalBoxFuture<'a, Result<Option<File>>> {
        ready(Ok(None)).boxed_local()
    }

    /// Where files are dropped: what the last drop did.
    fn last_arrival(&self) -> Option<Arrival> {
        None
    }
}

/// See [`Finder::complete`].
pub type Completion<'a> = LocalBoxFuture<'a, Result<Option<(Folder, Vec<String>)>>>;

/// The checkpoints at one URL, whatever the path.
pub struct OneUrl<T>(pub Address, pub Arc<Remote<T>>);

impl<T: Transport> Finder for OneUrl<T> {
    fn find<'a>(&'a self, _: &'a str, _: &'a Context) -> LocalBoxFuture<'a, Result<Discovery>> {
        async { Ok(self.1.find(&self.0).await?.with_short_labels(&self.0.path)) }.boxed_local()
    }

    fn complete<'a>(&'a self, folder: &'a Folder, candidate: &'a Candidate) -> Completion<'a> {
        self.1.complete(folder, candidate).boxed_local()
    }

    fn unlisted<'a>(&'a self, path: &'a str) -> LocalBoxFuture<'a, Result<Option<File>>> {
        self.1.unlisted(path).boxed_local()
    }
}

#[cfg(native)]
pub(crate) use native::{AnyPath, NativeFinder};

#[cfg(native)]
mod native {
    use super::*;
    use crate::bail;
    use crate::format::{local, names};
    use crate::run::Threads;
    use crate::storage::Source;
    use crate::storage::anywhere::Anywhere;
    use crate::storage::disk::{self, Disk};
    use crate::storage::http::network::Network;
    use crate::storage::http::{is_in_store, is_url};
    use crate::storage::stores::Store;

    /// A finder for an engine with threads.
    pub(crate) trait NativeFinder: Finder + Send + 'static {
        /// What one query reads from. Its files are closed when it ends, so a deleted step frees its space.
        fn source(&self) -> Arc<dyn Source + Send + Sync>;
    }

    /// Whatever this process may read: any path on disk, URL or key in a store.
    pub(crate) struct AnyPath(Arc<Remote<Network>>);

    impl AnyPath {
        pub fn new(mounts: Vec<(String, Arc<dyn Store>)>) -> Self {
            let network = Network::default();
            mounts.into_iter().for_each(|(scheme, store)| network.mount(scheme, store));
            Self(Arc::new(Remote::new(network, names::file_role)))
        }
    }

    impl NativeFinder for AnyPath {
        fn source(&self) -> Arc<dyn Source + Send + Sync> {
            Arc::new(Anywhere { disk: Disk::default(), remote: self.0.clone() })
        }
    }

    impl Finder for AnyPath {
        fn find<'a>(&'a self, path: &'a str, _: &'a Context) -> LocalBoxFuture<'a, Result<Discovery>> {
            async move {
                if is_url(path) {
                    Threads::expect_latency();
                    let address = Address::parse(path)?;
                    return match is_in_store(path) {
                        true => self.0.choose(local::list_in_store(&self.0, &address.path).await?, &address.path).await,
                        false => self.0.find(&address).await,
                    };
                }
                if let Some((scheme, _)) = path.split_once("://") && !disk::os_path(path).exists() {
                    bail!(
                        BadRequest,
                        "ckptscope reads http://, https://, s3://, gs://, az:// and abfs:// URLs, not {scheme}://. For a store \
                         like S3, such as OSS, use s3:// and set AWS_ENDPOINT_URL. In Python, install fsspec's driver for it"
                    );
                }
                local::on_disk(&if cfg!(windows) { path.replace('\\', "/") } else { path.into() }).await
            }
            .boxed_local()
        }

        fn complete<'a>(&'a self, folder: &'a Folder, candidate: &'a Candidate) -> Completion<'a> {
            self.0.complete(folder, candidate).boxed_local()
        }

        fn unlisted<'a>(&'a self, path: &'a str) -> LocalBoxFuture<'a, Result<Option<File>>> {
            self.0.unlisted(path).boxed_local()
        }
    }
}
