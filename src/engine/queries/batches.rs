//! Rows as batches of columns, for arrays, DataFrames and Arrow.

use serde::{Deserialize, Serialize};

use super::export::{Delivery, Export};
use crate::Result;
use crate::engine::{Job, LongQuery, Query};
use crate::job::export::{ExportPlan, ExportReport};
use crate::rows::columns::{Columns, Heading};

/// Reads the rows of an export, in the types of its format. With [`Delivery::Stream`] each batch is verified before it
/// is sent; otherwise all are by the time of the reply.
#[derive(Serialize, Deserialize)]
pub struct Batches(pub Export);

/// A piece of the answer to [`Batches`].
#[derive(Serialize, Deserialize)]
pub enum BatchChunk {
    /// It comes first.
    Outline(BatchOutline),
    /// The next rows.
    Rows(Columns),
}

/// What batches will hold.
#[derive(Serialize, Deserialize)]
pub struct BatchOutline {
    /// Their columns.
    pub headings: Vec<Heading>,
    /// Their rows in all.
    pub rows: u64,
    /// How many partitions the table has.
    pub partitions: usize,
    /// What a salvage leaves out, and why.
    pub left_out: Vec<String>,
}

impl BatchOutline {
    fn of(plan: &ExportPlan) -> Self {
        Self {
            headings: plan.headings(),
            rows: plan.rows(),
            partitions: plan.partitions(),
            left_out: plan.left_out.clone(),
        }
    }
}

impl Query for Batches {
    type Reply = ExportReport;

    async fn answer(self, job: &Job) -> Result<ExportReport> {
        let (plan, _, note) = self.0.outline(job).await?;
        job.send(BatchChunk::Outline(BatchOutline::of(&plan))).await?;
        let plan = plan.aligned(&job.context).await?;
        let send = async |rows| job.send(BatchChunk::Rows(rows)).await;
        let mut report = plan.batches(&job.context, self.0.delivery == Delivery::Stream, send).await?;
        report.notes.extend(note);
        Ok(report)
    }
}

impl LongQuery for Batches {
    type Chunk = BatchChunk;
}

/// What [`Batches`] would give, or why it cannot. Only conditions and a salvage read rows for this.
#[derive(Serialize, Deserialize)]
pub struct OutlineBatches(pub Export);

impl Query for OutlineBatches {
    type Reply = BatchOutline;

    async fn answer(self, job: &Job) -> Result<BatchOutline> {
        Ok(BatchOutline::of(&self.0.outline(job).await?.0))
    }
}
