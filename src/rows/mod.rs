//! Finding, joining and reading rows, for all jobs.

pub(crate) mod align;
pub mod batch;
pub mod buckets;
pub(crate) mod by_id;
pub mod columns;
mod examples;
pub(crate) mod faults;
pub mod fetch;
pub(crate) mod hidden;
pub mod locate;
pub(crate) mod misplaced;
pub mod norms;
pub(crate) mod positions;
pub mod prepare;
pub(crate) mod remapped;
pub(crate) mod repeats;
mod row;
mod selection;
pub(crate) mod slot_ids;
mod sorted;
pub(crate) mod vacant;
pub mod verify;
pub mod window;

pub(crate) use examples::{Examples, Keep};
pub use selection::Selection;
