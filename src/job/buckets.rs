//! Rows per bucket, for tables that store their rows grouped by bucket.

use futures::{StreamExt, stream};

use super::Context;
use crate::array::Keys;
use crate::table::{Run, Table};

/// The stored rows in each bucket, if every run of the checkpoint proper says where its buckets start.
pub async fn counts(context: &Context, table: &Table) -> Option<Vec<u64>> {
    let runs = table.primary().runs.iter();
    let layer = runs.clone().map(|run| run.layer).min_by_key(|layer| layer.unsigned_abs())?;
    let mut all =
        stream::iter(runs.filter(|run| run.layer == layer)).map(|run| starts(context, run)).buffered(16);
    let mut counts = Vec::new();
    while let Some(starts) = all.next().await {
        let starts = starts?;
        counts.resize(starts.len() - 1, 0);
        counts
            .iter_mut()
            .zip(starts.windows(2))
            .for_each(|(count, ends)| *count += (ends[1] - ends[0]) as u64);
    }
    Some(counts)
}

/// A run's bucket boundaries, if they are sound and describe all its rows.
pub(super) async fn starts(context: &Context, run: &Run) -> Option<Vec<i64>> {
    let starts = Keys::from(&context.reader.read_all(run.bucket_starts.as_ref()?).await.ok()?).codes;
    (starts.len() > 1 && starts[0] == 0 && starts.is_sorted() && starts.last() == Some(&(run.rows() as i64)))
        .then_some(starts)
}
