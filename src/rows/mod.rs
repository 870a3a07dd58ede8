//! Finding, joining and reading rows, for all jobs.

pub(crate) mod align;
pub mod batch;
pub mod buckets;
pub(crate) mod by_id;
mod examples;
pub mod fetch;
pub(crate) mod hidden;
pub mod locate;
pub(crate) mod positions;
pub mod prepare;
pub(crate) mod repeats;
mod row;
mod selection;
pub mod verify;
pub mod window;

pub(crate) use examples::Examples;
pub use selection::Selection;
