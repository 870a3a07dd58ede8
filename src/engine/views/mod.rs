//! The queries that only the page asks: what fits on a screen, out of something larger.

pub mod compare;
pub mod entries;
pub mod files;
pub mod graph;
pub mod lines;
pub mod objects;
pub mod overview;
mod page;
mod short_names;
pub mod sizes;
pub mod table;
pub mod tensor;
pub mod text_lines;

pub use page::Page;
