//! How the norms of rows are spread. The percentiles are exact and take two passes, so the norms are kept for the second.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::Result;
use crate::kernel::Quantiles;
use crate::run::Context;
use crate::run::shuffle::{Dealt, Shuffle};

/// The quantiles of the norm that are given, as percentages.
pub const PERCENTILES: [u64; 5] = [0, 5, 50, 95, 100];

/// The norms of a table's live rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Norms {
    /// How many are finite.
    pub finite: u64,
    /// The [`PERCENTILES`] of those, if there are any.
    pub percentiles: Option<[f64; PERCENTILES.len()]>,
}

/// The finite norms that one task has met, as little-endian float32.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct NormList(ByteBuf);

impl NormList {
    /// Adds the rows that have these squared norms.
    #[inline]
    pub fn extend(&mut self, squares: impl Iterator<Item = f64>) {
        for square in squares.filter(|square| square.is_finite()) {
            self.0.extend_from_slice(&(square.sqrt() as f32).to_le_bytes());
        }
    }
}

/// Gathers the lists of all tasks.
pub(crate) struct NormTally {
    kept: Shuffle,
    quantiles: Quantiles,
}

impl NormTally {
    /// A tally for about so many `rows`.
    pub async fn new(context: &Context, rows: u64) -> Result<Self> {
        let kept = Shuffle::new(context, [rows * size_of::<f32>() as u64]).await?;
        Ok(Self { kept, quantiles: Quantiles::default() })
    }

    pub fn add(&mut self, NormList(norms): &NormList) -> Result<()> {
        self.quantiles.count(norms.as_chunks().0);
        let mut dealt = Dealt::default();
        dealt.push(0, norms);
        self.kept.add(&dealt)
    }

    pub async fn finish(mut self, context: &Context) -> Result<Norms> {
        let (buckets, _spill) = self.kept.finish().await?;
        let mut narrowed = self.quantiles.narrow(PERCENTILES);
        buckets[0].read(&context.reader, |norms: ByteBuf| narrowed.count(norms.as_chunks().0)).await?;
        Ok(Norms { finite: self.quantiles.total(), percentiles: narrowed.finish() })
    }
}
