//! A checkpoint's tables and tensors, in brief.

use std::collections::HashSet;
use std::ops::Range;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::Page;
use super::short_names::ShortNames;
use crate::engine::{At, Job, Query};
use crate::format::sparse::Sparse;
use crate::format::vocabulary;
use crate::format::{Checkpoint, Item, TensorKind};
use crate::{Result, text};

/// A table or tensor.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    /// The name that its author gave it, or else the stored one.
    pub shown_name: String,
    /// That name, for narrow places.
    pub label: String,
    /// What kind of tensor it is; `None` for a table.
    pub kind: Option<TensorKind>,
    /// Its rows, or its type and shape.
    pub detail: String,
    pub bytes: u64,
    /// Whether it stands for the tensors that store a sparse one.
    pub sparse: bool,
    /// Whether it is a tensor with rows that values could be tied to.
    pub is_matrix: bool,
}

impl Entry {
    pub(super) fn of(checkpoint: &Checkpoint, item: Item<'_>, labels: &ShortNames) -> Self {
        let (kind, detail) = match item {
            Item::Table(table) => {
                let rows = table.primary().live_rows().filter(|_| table.gaps.is_empty());
                (None, rows.map_or_else(|| table.family.clone(), |rows| text::counted(rows, "row")))
            }
            Item::Tensor(tensor, TensorKind::Dense) => {
                (Some(TensorKind::Dense), format!("{}{}", tensor.dtype, text::shape(&tensor.shape)))
            }
            Item::Tensor(_, kind) => (Some(kind), kind.label().into()),
        };
        let is_matrix = matches!(item, Item::Tensor(tensor, _) if tensor.shape.len() > 1 && vocabulary::can_be_tied(checkpoint, tensor));
        let name = item.name().into();
        let shown_name = checkpoint.aliases.shown(item.name());
        Self {
            name,
            shown_name: shown_name.into(),
            label: labels.of(shown_name),
            kind,
            detail,
            bytes: item.stored_bytes(),
            sparse: false,
            is_matrix,
        }
    }

    fn of_sparse(checkpoint: &Checkpoint, sparse: &Sparse, labels: &ShortNames) -> Self {
        let stored = sparse.tensors.iter().filter_map(|name| checkpoint.bundle.tensor(name));
        Self {
            name: sparse.name.clone(),
            shown_name: sparse.name.clone(),
            label: labels.of(&sparse.name),
            kind: Some(TensorKind::Dense),
            detail: "sparse tensor".into(),
            bytes: stored.map(|tensor| tensor.stored_bytes()).fold(0, u64::saturating_add),
            sparse: true,
            is_matrix: false,
        }
    }

    pub fn is_table(&self) -> bool {
        self.kind.is_none()
    }
}

/// A checkpoint, and the labels of its entries.
pub(super) async fn labelled(job: &Job, at: &At) -> Result<(Rc<Checkpoint>, Rc<ShortNames>)> {
    let checkpoint = job.checkpoint(at).await?;
    let labels = job
        .derived(at, async |_: &Job| {
            Ok(ShortNames::among(checkpoint.items().map(|item| checkpoint.aliases.shown(item.name()))))
        })
        .await?;
    Ok((checkpoint, labels))
}

/// Some of the entries whose names hold every word of `search`.
#[derive(Serialize, Deserialize)]
pub struct Entries {
    pub at: At,
    pub search: String,
    pub range: Range<u64>,
}

impl Query for Entries {
    type Reply = Page<Entry>;

    async fn answer(self, job: &Job) -> Result<Self::Reply> {
        let (checkpoint, labels) = labelled(job, &self.at).await?;
        let matches = matches(job, &self.at, &self.search).await?;
        Ok(Page::of(&matches.0, &self.range).map(|number| {
            let item = checkpoint.item_at(*number);
            match checkpoint.sparse.iter().find(|sparse| sparse.tensors[0] == item.name()) {
                Some(sparse) => Entry::of_sparse(&checkpoint, sparse, &labels),
                None => Entry::of(&checkpoint, item, &labels),
            }
        }))
    }
}

/// Where the entry of this name is among all [`Entries`].
#[derive(Serialize, Deserialize)]
pub struct Locate(pub At, pub String);

impl Query for Locate {
    type Reply = Option<u64>;

    async fn answer(self, job: &Job) -> Result<Option<u64>> {
        let Self(at, name) = &self;
        let checkpoint = job.checkpoint(at).await?;
        let matches = matches(job, at, "").await?;
        let stored = checkpoint.sparse_named(name).map_or(name, |sparse| &sparse.tensors[0]);
        Ok(matches
            .0
            .iter()
            .position(|number| checkpoint.item_at(*number).name() == stored)
            .map(|line| line as u64))
    }
}

/// The numbers of some of a checkpoint's items.
#[derive(Serialize)]
struct ItemNumbers(Vec<usize>);

async fn matches(job: &Job, at: &At, search: &str) -> Result<Rc<ItemNumbers>> {
    job.derived(&(at, search), async |job: &Job| Ok(matching(&*job.checkpoint(at).await?, search))).await
}

fn matching(checkpoint: &Checkpoint, search: &str) -> ItemNumbers {
    let search = search.to_lowercase();
    // A sparse tensor is listed once, in the place of the first that stores it.
    let further: HashSet<&str> =
        checkpoint.sparse.iter().flat_map(|sparse| &sparse.tensors[1..]).map(String::as_str).collect();
    let fits = |item: Item<'_>| {
        let name = if search.is_empty() {
            String::new()
        } else {
            format!("{} {}", item.name(), checkpoint.aliases.of(item.name()).unwrap_or_default())
                .to_lowercase()
        };
        !further.contains(item.name()) && search.split_whitespace().all(|word| name.contains(word))
    };
    let fitting = checkpoint.item_numbers().filter(|number| fits(checkpoint.item_at(*number)));
    let (with_ids, others): (Vec<usize>, _) =
        fitting.partition(|number| checkpoint.has_ids(checkpoint.item_at(*number)));
    ItemNumbers([with_ids, others].concat())
}

/// The entry of this name.
#[derive(Serialize, Deserialize)]
pub struct Identify(pub At, pub String);

impl Query for Identify {
    type Reply = Entry;

    async fn answer(self, job: &Job) -> Result<Entry> {
        let (checkpoint, labels) = labelled(job, &self.0).await?;
        Ok(match checkpoint.sparse_named(&self.1) {
            Some(sparse) => Entry::of_sparse(&checkpoint, sparse, &labels),
            None => Entry::of(&checkpoint, checkpoint.item(&self.1)?, &labels),
        })
    }
}
