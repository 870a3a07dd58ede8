//! What a checkpoint holds.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Result;
use crate::array::DType;
use crate::engine::{At, CommandLine, Job, Query};
use crate::format::sizes::{Parameters, Sizes};
use crate::format::sparse::Sparse;
use crate::format::{Item, TensorKind};
use crate::job::check::{self, Finding};
use crate::json::{self, json_form};
use crate::problem::Problem;
use crate::rows::prepare;
use crate::stored::Ledger;
use crate::table::{SegmentSummary, StoredSlice, Stretch, Summary, Table, Tensor, VALUES};

/// Tables that are readied at once, so that a server's latency is not paid for each.
const OVERLAP: usize = 16;

/// Lists a checkpoint's tables and tensors.
#[derive(Serialize, Deserialize)]
pub struct List {
    /// The checkpoint.
    pub at: At,
    /// Only this table or tensor.
    pub name: Option<String>,
}

/// A checkpoint's tables and tensors. The manual describes the fields, under `ls`.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Listing {
    pub checkpoint: String,
    pub step: Option<u64>,
    pub shards: usize,
    pub bytes: u64,
    pub bytes_by_purpose: Sizes,
    pub parameters: u64,
    pub parameters_are_exact: bool,
    pub tables: Vec<Summary>,
    pub tensors: Vec<ListedTensor>,
    pub sparse: Vec<Sparse>,
    pub metadata: Vec<(String, String)>,
    pub problems: Vec<Problem>,
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
}

/// A tensor in a [`Listing`].
#[derive(Serialize, Deserialize)]
#[serde(remote = "Self")]
#[allow(missing_docs)]
pub struct ListedTensor {
    pub name: Arc<str>,
    pub alias: Option<String>,
    /// Each input that is tied to it, and how.
    pub inputs: Vec<(String, String)>,
    pub dtype: DType,
    pub shape: Vec<u64>,
    pub kind: TensorKind,
    pub bytes: u64,
    /// Given if there are several, or if the tensor was asked for by name.
    pub slices: Vec<ListedSlice>,
}

/// A stored slice of a [`ListedTensor`].
#[derive(Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct ListedSlice {
    pub start: Vec<u64>,
    pub shape: Vec<u64>,
    pub buckets: Option<Stretch>,
    pub segment: SegmentSummary,
}

impl ListedTensor {
    fn of(tensor: &Tensor, kind: TensorKind, in_full: bool, ledger: &Ledger) -> Self {
        let slice = |StoredSlice { tile, buckets }: &StoredSlice| ListedSlice {
            start: tile.start.clone(),
            shape: tile.shape.clone(),
            buckets: buckets.clone().map(Stretch::from),
            segment: SegmentSummary::of(VALUES.into(), None, &tile.cells, ledger),
        };
        let slices = if in_full || tensor.slices.len() > 1 {
            tensor.slices.iter().map(slice).collect()
        } else {
            Vec::new()
        };
        let name = tensor.name.clone();
        let shape = tensor.shape.clone();
        Self {
            name,
            alias: None,
            inputs: Vec::new(),
            dtype: tensor.dtype,
            shape,
            kind,
            bytes: tensor.stored_bytes(),
            slices,
        }
    }

    fn to_json(&self) -> impl Serialize {
        let Self { name, alias, inputs, dtype, shape, kind, bytes, slices } = self;
        let mut fields =
            json!({ "name": name, "dtype": dtype, "shape": shape, "kind": kind, "bytes": bytes });
        let slice = |ListedSlice { start, shape, buckets, segment }: &ListedSlice| {
            json::merged([json!({ "start": start, "shape": shape, "buckets": buckets }), json!(segment)])
        };
        if let Some(alias) = alias {
            fields["alias"] = json!(alias);
        }
        if !inputs.is_empty() {
            fields["inputs"] = inputs.iter().map(|(name, way)| json!({ "name": name, "way": way })).collect();
        }
        if !slices.is_empty() {
            fields["slices"] = slices.iter().map(slice).collect();
        }
        fields
    }
}

json_form!(ListedTensor);

/// The summary of a table whose rows have been `counted`, or else of `table` with the reason.
pub(crate) fn summary(table: &Table, counted: Result<Arc<Table>>, ledger: &Ledger) -> Summary {
    let mut summary = counted.as_deref().unwrap_or(table).summary(ledger);
    summary.missing.extend(counted.err());
    summary
}

impl Query for List {
    type Reply = Listing;

    fn command(&self) -> Option<CommandLine> {
        match &self.name {
            Some(name) => CommandLine::of_table("ls", &self.at.table(name)),
            None => CommandLine::of_checkpoint("ls", &self.at),
        }
    }

    async fn answer(self, job: &Job) -> Result<Listing> {
        let checkpoint = job.checkpoint(&self.at).await?;
        let context = &job.context;
        let named = self.name.as_ref().map(|name| checkpoint.item(job.full_name(&checkpoint, name)));
        let (tables, tensors) = match named.transpose()? {
            Some(Item::Table(table)) => (vec![table.clone()], Vec::new()),
            Some(Item::Tensor(tensor, kind)) => (Vec::new(), vec![(tensor, kind)]),
            None => (checkpoint.tables.clone(), checkpoint.tensors().collect()),
        };
        let mut readied =
            stream::iter(tables).map(|table| prepare::for_lookup(context, table)).buffered(OVERLAP);
        let mut problems = checkpoint.problems.clone();
        let mut summaries = Vec::new();
        let mut parameters = Parameters::of_tensors(&checkpoint);
        while let Some(table) = readied.next().await {
            problems.extend_from_slice(&table.problems);
            let counted = prepare::for_scan(context, table.clone()).await;
            parameters.add_table(counted.as_ref().unwrap_or(&table));
            summaries.push(summary(&table, counted, &context.reader.ledger));
        }
        problems.sort_by_key(|problem| problem.severity);
        if self.name.is_some() {
            parameters = Parameters::of(&checkpoint);
        }
        let tied = match (&self.name, &tensors[..]) {
            (None, _) => job.tied_matrices(&self.at).await?,
            (Some(_), tensors) => tensors.iter().map(|(tensor, _)| tensor.name.to_string()).collect(),
        };
        let mut inputs = HashMap::new();
        for name in tied {
            let ties = job.ties(&self.at, &name).await?;
            inputs.insert(name, Vec::from_iter(ties.all().map(|tie| (tie.input.clone(), tie.describe()))));
        }
        let describe = |(tensor, kind): (&Tensor, _)| ListedTensor {
            alias: checkpoint.aliases.of(&tensor.name).map(String::from),
            inputs: inputs.remove(&*tensor.name).unwrap_or_default(),
            ..ListedTensor::of(tensor, kind, self.name.is_some(), &context.reader.ledger)
        };
        Ok(Listing {
            checkpoint: checkpoint.candidate.label.clone(),
            step: checkpoint.step,
            shards: checkpoint.bundle.shards.len(),
            bytes: checkpoint.stored_bytes(),
            bytes_by_purpose: Sizes::of(&checkpoint),
            parameters: parameters.count,
            parameters_are_exact: parameters.is_exact,
            tables: summaries,
            tensors: tensors.into_iter().map(describe).collect(),
            sparse: checkpoint.sparse.clone(),
            metadata: if self.name.is_none() { checkpoint.metadata.clone() } else { Vec::new() },
            findings: check::by_cause(&checkpoint, &problems),
            problems,
            notes: checkpoint.notes.clone(),
        })
    }
}
