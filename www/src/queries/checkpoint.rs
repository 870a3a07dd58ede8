//! Queries about the files and a whole checkpoint.

use std::collections::HashSet;
use std::ops::Range;

use ckptscope::checkpoint::{Checkpoint, Item};
use ckptscope::model::sparse::Sparse;
use ckptscope::problem::Problem;
use ckptscope::remote::is_url;
use ckptscope::table::family::Kind;
use ckptscope::{Result, synth, text};
use js_sys::{Array, Uint8Array};
use serde::{Deserialize, Serialize};

use super::{At, Query};
use crate::wire::js_error;
use crate::worker::Job;

/// How many of the largest entries the overview draws.
const LARGEST: usize = 80;
/// How many findings the overview lists.
const MOST_PROBLEMS: usize = 200;

/// Writes the sample. The reply is its paths, with its files attached.
#[derive(Serialize, Deserialize)]
pub struct Sample;

impl Query for Sample {
    type Reply = Vec<String>;

    async fn answer(self, job: &Job) -> Result<Vec<String>> {
        let (files, sample) = (Array::new(), synth::sample()?.0);
        for (path, bytes) in &sample {
            let file =
                web_sys::File::new_with_u8_array_sequence(&Array::of1(&Uint8Array::from(&bytes[..])), path);
            files.push(&file.map_err(|thrown| js_error(&thrown))?.into());
        }
        job.attachment.replace(files.into());
        Ok(sample.into_keys().map(|path| format!("sample/{path}")).collect())
    }
}

/// The labels of the checkpoints among the files of this drop, newest first.
#[derive(Serialize, Deserialize)]
pub struct Steps(pub u32);

impl Query for Steps {
    type Reply = Vec<String>;

    async fn answer(self, job: &Job) -> Result<Vec<String>> {
        let folder = job.folder().await?;
        folder.newest()?;
        Ok(folder.candidates.iter().map(|candidate| candidate.label.clone()).collect())
    }
}

/// A table or tensor, in brief.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    /// What kind of tensor it is; `None` for a table.
    pub kind: Option<Kind>,
    /// Its rows, or its type and shape.
    pub detail: String,
    pub bytes: u64,
    /// Whether it stands for the tensors that store a sparse one.
    pub sparse: bool,
}

impl Entry {
    fn of_sparse(checkpoint: &Checkpoint, sparse: &Sparse) -> Self {
        let stored = sparse.tensors.iter().filter_map(|name| checkpoint.bundle.tensor(name));
        let bytes = stored.map(|tensor| tensor.stored_bytes()).fold(0, u64::saturating_add);
        Self {
            name: sparse.name.clone(),
            kind: Some(Kind::Dense),
            detail: "sparse tensor".into(),
            bytes,
            sparse: true,
        }
    }
}

impl From<Item<'_>> for Entry {
    fn from(item: Item<'_>) -> Self {
        let (kind, detail) = match item {
            Item::Table(table) => {
                let rows = table.primary().live_rows().filter(|_| table.gaps.is_empty());
                (None, rows.map_or_else(|| table.family.clone(), |rows| text::counted(rows, "row")))
            }
            Item::Tensor(tensor, Kind::Dense) => {
                (Some(Kind::Dense), format!("{}{}", tensor.dtype, text::shape(&tensor.shape)))
            }
            Item::Tensor(_, kind) => (Some(kind), kind.label().into()),
        };
        Self { name: item.name().into(), kind, detail, bytes: item.stored_bytes(), sparse: false }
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
    /// The names of the tables.
    pub tables: Vec<String>,
    pub tensors: usize,
    pub largest: Vec<Entry>,
    pub problems: Vec<Problem>,
    pub unlisted_problems: usize,
    pub notes: Vec<String>,
    /// The paths of the data files that are still to be dropped.
    pub missing_files: Vec<String>,
    /// Whether a graph is still to be read.
    pub graph_pending: bool,
}

impl Query for Open {
    type Reply = Overview;

    async fn answer(self, job: &Job) -> Result<Overview> {
        let checkpoint = job.checkpoint(&self.0).await?;
        let mut sized: Vec<(u64, Item<'_>)> =
            checkpoint.items().map(|item| (item.stored_bytes(), item)).collect();
        sized.sort_by_key(|(bytes, _)| std::cmp::Reverse(*bytes));
        Ok(Overview {
            step: checkpoint.step,
            shards: checkpoint.bundle.shards.len(),
            bytes: checkpoint.stored_bytes(),
            tables: checkpoint.tables.iter().map(|table| table.name.clone()).collect(),
            tensors: sized.len() - checkpoint.tables.len(),
            largest: sized.iter().take(LARGEST).map(|(_, item)| (*item).into()).collect(),
            problems: checkpoint.problems.iter().take(MOST_PROBLEMS).cloned().collect(),
            unlisted_problems: checkpoint.problems.len().saturating_sub(MOST_PROBLEMS),
            notes: checkpoint.notes.clone(),
            missing_files: checkpoint
                .missing_files()
                .map(|file| file.path.to_string())
                .filter(|path| !is_url(path))
                .collect(),
            graph_pending: !self.0.graph && job.graph_is_slow(&self.0).await?,
        })
    }
}

/// Some of the entries whose names hold every word of `search`.
#[derive(Serialize, Deserialize)]
pub struct Entries {
    pub at: At,
    pub search: String,
    pub range: Range<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct EntryPage {
    pub total: u64,
    pub first: u64,
    pub entries: Vec<Entry>,
}

impl Query for Entries {
    type Reply = EntryPage;

    async fn answer(self, job: &Job) -> Result<EntryPage> {
        let checkpoint = job.checkpoint(&self.at).await?;
        let names = job
            .session
            .results
            .get(&(&self.at, &self.search), async { Ok(matching(&checkpoint, &self.search)) })
            .await?;
        let wanted =
            names.0.iter().skip(self.range.start as usize).take((self.range.end - self.range.start) as usize);
        let entry =
            |item: Item<'_>| match checkpoint.sparse.iter().find(|sparse| sparse.tensors[0] == item.name()) {
                Some(sparse) => Entry::of_sparse(&checkpoint, sparse),
                None => item.into(),
            };
        let entries = wanted.map(|number| entry(checkpoint.item_at(*number))).collect();
        Ok(EntryPage { total: names.0.len() as u64, first: self.range.start, entries })
    }
}

/// The numbers of some of a checkpoint's items.
struct Matches(Vec<usize>);

fn matching(checkpoint: &Checkpoint, search: &str) -> Matches {
    let search = search.to_lowercase();
    // A sparse tensor is listed once, in the place of the first that stores it.
    let further: HashSet<&str> =
        checkpoint.sparse.iter().flat_map(|sparse| &sparse.tensors[1..]).map(String::as_str).collect();
    let fits = |item: Item<'_>| {
        let name = if search.is_empty() { String::new() } else { item.name().to_lowercase() };
        !further.contains(item.name()) && search.split_whitespace().all(|word| name.contains(word))
    };
    Matches(checkpoint.item_numbers().filter(|number| fits(checkpoint.item_at(*number))).collect())
}

/// The entry of this name.
#[derive(Serialize, Deserialize)]
pub struct Identify(pub At, pub String);

impl Query for Identify {
    type Reply = Entry;

    async fn answer(self, job: &Job) -> Result<Entry> {
        let checkpoint = job.checkpoint(&self.0).await?;
        match checkpoint.sparse_named(&self.1) {
            Some(sparse) => Ok(Entry::of_sparse(&checkpoint, sparse)),
            None => Ok(checkpoint.item(&self.1)?.into()),
        }
    }
}
