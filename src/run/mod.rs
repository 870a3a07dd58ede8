//! How jobs run.
//!
//! A job is an async function that plans rounds and merges their results. A round is independent tasks over
//! byte ranges, which an [`Executor`] runs on threads or in workers. Tasks are cut without regard to how many of
//! those there are, and merged in order, so an answer never depends on the machine. To cancel a job, drop it.

mod budget;
mod context;
mod executor;
pub(crate) mod plan;
mod progress;
mod round;
pub(crate) mod shuffle;
pub(crate) mod table_jobs;
#[cfg(not(target_arch = "wasm32"))]
mod threads;

pub(crate) use budget::Spill;
pub use budget::{Budget, USUAL_MEMORY};
pub use context::Context;
pub use executor::{Done, Executor, News, Task};
pub use progress::Progress;
pub use round::AnyRound;
pub(crate) use round::{Registered, Round};
#[cfg(not(target_arch = "wasm32"))]
pub use threads::Threads;
