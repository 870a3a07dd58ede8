//! A whole checkpoint in brief.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::entries::labelled;
use crate::engine::{At, Job, Query};
use crate::format::sizes::Parameters;

use crate::job::check::{self, Finding};
use crate::problem::ProblemKind;
use crate::{Result, synth};

/// How many tables the box for ids offers. More would be slow to open; the sidebar reaches the rest.
const MOST_OFFERED: usize = 200;
/// How many findings, and how many values that are no tensors, the overview lists.
const MOST_LISTED: usize = 200;

/// Makes up the sample's files.
#[derive(Serialize, Deserialize)]
pub struct Sample;

#[derive(Serialize, Deserialize)]
pub struct SampleFiles {
    /// Their paths and bytes.
    pub files: Vec<(String, ByteBuf)>,
    /// A matrix, and the name and the text of its labels.
    pub labels: (String, String, String),
}

impl Query for Sample {
    type Reply = SampleFiles;

    async fn answer(self, _: &Job) -> Result<SampleFiles> {
        let mut files = synth::sample()?.0;
        let labels = files.remove(synth::SAMPLE_LABELS).unwrap_or_default();
        Ok(SampleFiles {
            files: files.into_iter().map(|(path, bytes)| (format!("sample/{path}"), bytes.into())).collect(),
            labels: (
                synth::MATRIX.into(),
                synth::SAMPLE_LABELS.into(),
                String::from_utf8_lossy(&labels).into(),
            ),
        })
    }
}

/// Opens a checkpoint.
#[derive(Serialize, Deserialize)]
pub struct Open(pub At);

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub step: Option<u64>,
    pub shards: usize,
    pub bytes: u64,
    pub parameters: Parameters,
    pub table_count: usize,
    pub tensor_count: usize,
    /// The names and labels of the largest tables and embedding matrices, from the largest down.
    pub largest_tables: Vec<(String, String)>,
    pub findings: Vec<Finding>,
    pub unlisted_findings: usize,
    pub notes: Vec<String>,
    /// The first of the values that are saved beside the tensors, and how many more there are.
    pub metadata: Vec<(String, String)>,
    pub unlisted_metadata: usize,
    /// The names of the data files that are not there.
    pub missing_files: Vec<String>,
    /// Whether it has an object graph.
    pub has_objects: bool,
    /// Whether there is a graph among the files, readable or not.
    pub has_graph: bool,
    /// Whether a graph is still to be read.
    pub graph_pending: bool,
}

impl Query for Open {
    type Reply = Overview;

    async fn answer(self, job: &Job) -> Result<Overview> {
        let (checkpoint, labels) = labelled(job, &self.0).await?;
        let tables = &checkpoint.tables;

        let mut largest: Vec<_> = checkpoint.items().filter(|item| checkpoint.has_ids(*item)).collect();
        largest.sort_by_cached_key(|item| std::cmp::Reverse(item.stored_bytes()));
        let offered = largest
            .iter()
            .take(MOST_OFFERED)
            .map(|item| (item.name().into(), labels.of(checkpoint.aliases.shown(item.name()))));
        let graph_pending = !self.0.waits_for_graph && job.located(&self.0).await?.has_slow_graph();
        let unreadable_graph =
            checkpoint.problems.iter().any(|problem| problem.kind == ProblemKind::UnreadableGraph);
        let findings = check::by_cause(&checkpoint, &checkpoint.problems);
        Ok(Overview {
            step: checkpoint.step,
            shards: checkpoint.bundle.shards.len(),
            bytes: checkpoint.stored_bytes(),
            parameters: Parameters::of(&checkpoint),
            table_count: tables.len(),
            tensor_count: checkpoint.items().count() - tables.len(),
            largest_tables: offered.collect(),
            unlisted_findings: findings.len().saturating_sub(MOST_LISTED),
            findings: findings.into_iter().take(MOST_LISTED).collect(),
            notes: checkpoint.notes.clone(),
            metadata: checkpoint.metadata.iter().take(MOST_LISTED).cloned().collect(),
            unlisted_metadata: checkpoint.metadata.len().saturating_sub(MOST_LISTED),
            missing_files: checkpoint.missing_files().map(|file| file.name().into()).collect(),
            has_objects: !checkpoint.objects.nodes.is_empty(),
            has_graph: checkpoint.graph.is_some() || graph_pending || unreadable_graph,
            graph_pending,
        })
    }
}
