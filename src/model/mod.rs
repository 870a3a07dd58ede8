//! What a checkpoint's tensors mean: the graph beside it, and what that states about its tables.

pub mod facts;
pub mod graph;

/// Undoes the escapes in a segment of an object's path: `..` for `.` and `.S` for `/`.
pub fn unescape(segment: &str) -> String {
    segment.split("..").map(|part| part.replace(".S", "/")).collect::<Vec<_>>().join(".")
}
