//! Every weight of a model, as files that other tools read.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::export::{Chunks, ExportChunk};
use crate::Result;
use crate::engine::{At, Job, LongQuery, Query};
use crate::job::export::{self, Format, Sink, WeightsReport, Zip};
use crate::json::json_form;

/// Writes every table's values and every other weight.
#[derive(Serialize, Deserialize)]
pub struct ExportWeights {
    /// The checkpoint.
    pub at: At,
    /// For a file each, the format of the tables; tensors are `.npy`. `None` is one `.npz`, and safetensors is one
    /// file too.
    pub tables: Option<Format>,
    /// Whether to leave out what damage touches, rather than fail.
    pub salvage: bool,
}

/// What [`ExportWeights`] wrote.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct ExportedWeights {
    /// Where the client has put the file or the folder. The engine leaves this empty.
    pub files: Vec<String>,
    /// Their size.
    pub bytes: u64,
    /// What is in them.
    pub report: WeightsReport,
}

impl ExportedWeights {
    fn to_json(&self) -> Value {
        let WeightsReport { written, integrity, left_out } = &self.report;
        let weights: Value =
            written.iter().map(|(name, called)| json!({ "name": name, "as": called })).collect();
        json!({ "files": self.files, "bytes": self.bytes, "weights": weights, "integrity": integrity.name(), "left_out": left_out })
    }
}

json_form!(ExportedWeights);

impl Query for ExportWeights {
    type Reply = ExportedWeights;

    async fn answer(self, job: &Job) -> Result<ExportedWeights> {
        let checkpoint = job.checkpoint(&self.at).await?;
        let mut tied = Vec::new();
        for name in job.tied_matrices(&self.at).await? {
            for at in job.by_each_input(&self.at, &name).await? {
                tied.push(job.table(&at).await?);
            }
        }
        let mut chunks = Chunks { job, takes_splices: false, bytes: 0 };
        let write = async |sink: &mut dyn Sink| {
            export::write_weights(&job.context, &checkpoint, &tied, self.tables, self.salvage, sink).await
        };
        let report = if self.tables.is_some() {
            write(&mut chunks).await?
        } else {
            chunks.start("").await?;
            let mut zip = Zip::new(&mut chunks);
            let report = write(&mut zip).await?;
            zip.finish().await?;
            report
        };
        Ok(ExportedWeights { files: Vec::new(), bytes: chunks.bytes, report })
    }
}

impl LongQuery for ExportWeights {
    type Chunk = ExportChunk;
}
