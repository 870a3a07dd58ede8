//! The application layer, which the page, the command, the server and Rust programs all use.
//!
//! A [`Query`] is plain data with a reply type. A [`Client`] takes one to an [`Engine`], in this process or on a
//! host, and brings back [`Event`]s. The engine finds and opens checkpoints, runs jobs, and keeps their results
//! for as long as the files stay the same.

mod cache;
#[cfg(native)]
mod client;
mod command;
#[cfg(native)]
pub(crate) mod destination;
#[doc(hidden)]
pub mod dropped;
#[doc(hidden)]
pub mod finder;
#[doc(hidden)]
pub mod frames;
#[cfg(native)]
mod handle;
mod ignored;
mod job;
mod keying;
mod opening;
pub mod queries;
mod query;
mod registry;

mod run;
mod subject;
#[cfg(native)]
pub(crate) mod thread;
#[doc(hidden)]
pub mod views;

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use cache::Cache;
#[cfg(native)]
pub use client::Client;
pub use command::CommandLine;
#[cfg(native)]
#[doc(hidden)]
pub use destination::Destination;
use finder::Finder;
use futures::stream::LocalBoxStream;
#[cfg(native)]
pub use handle::{CheckpointHandle, IdRow, open};
pub use ignored::Ignored;
#[doc(hidden)]
pub use job::Job;
pub use query::{Event, LongQuery, Query, Request, name_of};
pub use subject::{At, Attachment, Ids, IdsFile, LabelsFile, Pair, RowSet, TableAt, TensorAt};

use crate::run::{Budget, Executor};
use crate::storage::Source;
use crate::storage::scratch::Scratch;
use crate::stored::Ledger;

/// The bytes of open checkpoints that are kept, and again of results.
const CACHE_BYTES: u64 = 256 << 20;
/// The verdicts on checksums are forgotten once there are this many.
const MOST_VERDICTS: usize = 1 << 20;

/// What an engine may use. No query can change this.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The bytes that a job may hold. `None` is 160 MB, and 400 MB for a comparison.
    pub memory: Option<u64>,
    /// Where a job spills what does not fit; the system's temporary folder if `None`.
    pub temp_dir: Option<PathBuf>,
}

/// Answers queries. All that it remembers can be worked out again, so an engine that dies loses only time.
pub struct Engine {
    finder: Rc<dyn Finder>,
    memory: Option<u64>,
    scratch: Rc<dyn Scratch>,
    ledger: RefCell<Rc<Ledger>>,
    /// Listings, checkpoints, tables, and what follows from an index.
    opened: Cache,
    /// What scans have found. They are kept apart, so that browsing does not push them out.
    results: Cache,
    /// The texts that users have attached.
    attachments: Cache,
}

impl Engine {
    /// An engine for the checkpoints that `finder` finds. `memory` is that of [`Settings`].
    #[doc(hidden)]
    pub fn new(finder: Rc<dyn Finder>, memory: Option<u64>, scratch: Rc<dyn Scratch>) -> Rc<Self> {
        let [opened, results, attachments] = [CACHE_BYTES; 3].map(Cache::new);
        Rc::new(Self { finder, memory, scratch, ledger: RefCell::default(), opened, results, attachments })
    }

    /// The budget of a job that takes so many bytes unless the user says otherwise.
    fn budget(&self, usual: u64) -> Budget {
        Budget::new(self.memory.unwrap_or(usual), self.scratch.clone())
    }

    /// Answers `request`, reading from `source`. The work advances only as events are taken, and dropping the
    /// stream cancels it.
    #[doc(hidden)]
    pub fn ask(
        self: &Rc<Self>,
        request: Request,
        source: Arc<dyn Source>,
        executor: Option<Rc<dyn Executor>>,
    ) -> LocalBoxStream<'static, Event> {
        if self.ledger.borrow().segments() > MOST_VERDICTS {
            self.ledger.take();
        }
        Job::new(self.clone(), source, executor).run(async move |job| registry::answer(request, job).await)
    }
}
