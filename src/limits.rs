//! Limits on input, set above what real models need. `docs/limits.md` lists them for users.

use crate::{Result, bail, text};

/// Bytes in an index file, and in all of its blocks once decompressed.
pub(crate) const INDEX_BYTES: u64 = 512 << 20;
/// Bytes in a JSON index or header. The safetensors library has the same limit.
pub(crate) const JSON_BYTES: u64 = 100_000_000;
/// Bytes in a pickle.
pub(crate) const PICKLE_BYTES: u64 = 256 << 20;
/// Values in a pickle.
pub(crate) const PICKLE_VALUES: u64 = 30_000_000;
/// Levels of nesting in a pickle.
pub(crate) const PICKLE_DEPTH: u64 = 200;
/// How many times its own size a pickle may unfold to, through values that it shares.
pub(crate) const PICKLE_SHARING: u64 = 64;
/// Entries in an index, slices included.
pub(crate) const INDEX_ENTRIES: u64 = 5_000_000;
/// Bytes in a tensor's name.
pub(crate) const NAME_BYTES: u64 = 16 << 10;
/// Dimensions of a tensor. TensorFlow's own limit is 254.
pub(crate) const RANK: u64 = 254;
/// Slices of one tensor, partitions of one table, and shards of one checkpoint.
pub(crate) const SLICES: u64 = 200_000;
/// Partitions that a checkpoint's names or slices imply and that it lacks, counted once for each column.
pub(crate) const MISSING_PARTITIONS: u64 = 500_000;
/// Objects on the path from an object graph's root to any of them.
pub(crate) const GRAPH_DEPTH: u64 = 1_000;
/// Bytes in the paths of an object graph, counted once for each edge.
pub(crate) const GRAPH_PATH_BYTES: u64 = 256 << 20;
/// Bytes in something that can only be decoded whole: a graph, a variant tensor, a block of a V1 file.
pub(crate) const WHOLE_BYTES: u64 = 1 << 30;
/// Rows in a table, or in a tensor that is scanned as one.
pub(crate) const ROWS: u64 = 1_000_000_000_000;
/// Rows or elements that a scanned tensor declares beyond what its slices hold.
pub(crate) const UNSTORED_ELEMENTS: u64 = 1 << 20;
/// Bytes in one row of one column.
pub(crate) const ROW_BYTES: u64 = 64 << 20;
/// Elements of a tensor that are held at once.
pub(crate) const WINDOW_ELEMENTS: u64 = 16 << 20;
/// Ids in one lookup.
pub(crate) const IDS: u64 = 1_000_000;
/// Ids times tables, in one search of every table.
pub(crate) const FOUND: u64 = 100_000_000;
/// Bytes in a file of ids, with whatever columns stand beside them.
pub const IDS_FILE_BYTES: u64 = 256 << 20;
/// Bytes of a query to a server, which may hold a file of ids.
pub const QUERY_BYTES: u64 = IDS_FILE_BYTES + (1 << 20);
/// Bytes in a temporary file of a browser that gives the page no private folder.
pub const HELD_SPILL_BYTES: u64 = 1_000_000_000;
/// Bytes in an export that the page has to hold, because the browser cannot stream it to disk.
pub const HELD_EXPORT_BYTES: u64 = 1_000_000_000;
/// Nodes of a graph, counted once for each call of their function, in the search for what ties its matrices.
pub(crate) const TRACED_NODES: u64 = 20_000_000;
/// Values in a vocabulary.
pub(crate) const VOCABULARY_VALUES: u64 = 50_000_000;
/// Bytes in a file of values or of labels.
pub const SHEET_BYTES: u64 = IDS_FILE_BYTES;
/// Dimensions of a table that is mapped.
pub(crate) const MAPPED_WIDTH: u64 = 2048;
/// Rows in a ranking, or neighbours of an id.
pub(crate) const RANKED: u64 = 100_000;
/// Files in an opened folder.
pub const FILES: u64 = 1_000_000;

/// Refuses `found` of `what` when that is more than `limit`.
pub fn check(what: &str, found: u64, limit: u64) -> Result<()> {
    if found > limit {
        bail!(
            PastLimit,
            "{} {what} are past ckptscope's limit of {}",
            text::count(found),
            text::count(limit)
        );
    }
    Ok(())
}
