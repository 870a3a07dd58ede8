//! The questions that users ask, each written once for the page and the command.
//!
//! A job is an async function that plans [`Round`]s and merges their results. A round is independent tasks over
//! byte ranges, which an [`Executor`] runs on threads or in workers. Tasks are cut without regard to how many of
//! those there are, and merged in order, so an answer never depends on the machine. To cancel a job, drop it.

pub mod batch;
pub mod buckets;
mod census;
pub mod check;
pub mod diff;
mod errands;
pub mod export;
pub mod fetch;
pub mod heatmap;
pub mod history;
mod join;
mod locate;
pub mod lookup;
pub mod open;
mod plan;
pub mod prepare;
pub mod query;
mod rounds;
mod runner;
mod selection;
pub mod sparse;
pub mod stats;
#[cfg(not(target_arch = "wasm32"))]
mod threads;
pub mod verify;
pub mod what_if;
pub mod window;

pub use rounds::{AnyOutput, AnyRound};
pub use runner::{Context, Done, Executor, News, Progress, Round};
pub use selection::Selection;
#[cfg(not(target_arch = "wasm32"))]
pub use threads::Threads;
