//! What a checkpoint's tensors mean: its objects, slots and sparse tensors, and the graph beside it.

pub mod facts;
pub mod files;
pub mod graph;
pub mod message;
pub mod meta;
pub mod picks;
pub mod saver;
pub mod shares;
pub mod sizes;
pub mod slots;
pub mod sparse;
pub mod tracked;
pub mod tree;
pub mod unsaved;

/// How the name of a variable's tensor ends in an object-based checkpoint.
pub const VARIABLE_VALUE: &str = "/.ATTRIBUTES/VARIABLE_VALUE";

/// A tensor's name without [`VARIABLE_VALUE`].
pub fn short_name(name: &str) -> &str {
    name.strip_suffix(VARIABLE_VALUE).unwrap_or(name)
}

/// Undoes the escapes in a segment of an object's path: `..` for `.` and `.S` for `/`.
pub fn unescape(segment: &str) -> String {
    segment.split("..").map(|part| part.replace(".S", "/")).collect::<Vec<_>>().join(".")
}
