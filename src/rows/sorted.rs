//! Searches ids that are stored in ascending order.

use crate::Result;
use crate::array::Keys;
use crate::stored::{Cells, Reader};
use crate::table::steps;

/// The ids that are read at once. Each round of reads narrows the search as many times.
const PROBES: u64 = 16;

/// The index of the first of `keys` that is at least `code`, or else their number.
pub(super) async fn first_from(reader: &Reader, keys: &Cells, code: i64) -> Result<u64> {
    let mut left = 0..keys.len;
    while !left.is_empty() {
        let indexes: Vec<u64> =
            steps(left.clone(), (left.end - left.start).div_ceil(PROBES)).map(|step| step.start).collect();
        let ids = Keys::from(&reader.gather(keys, 1, &indexes).await.complete()?);
        let below = ids.codes.partition_point(|id| *id < code);
        let start = indexes[..below].last().map_or(left.start, |index| index + 1);
        left = start..indexes.get(below).copied().unwrap_or(left.end);
    }
    Ok(left.start)
}
