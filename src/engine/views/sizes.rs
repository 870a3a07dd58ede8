//! What takes a checkpoint's space.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::entries::{Entry, labelled};
use crate::Result;
use crate::engine::{At, Job, Query};
use crate::format::Item;
use crate::format::sizes::{self, Sizes};
use crate::table::Summary;

/// How many of the largest entries are drawn.
const MOST_DRAWN: usize = 80;
/// How many of the largest tables are listed.
const MOST_TABLES: usize = 50;

#[derive(Serialize, Deserialize)]
pub struct SpaceUsed(pub At);

#[derive(Serialize, Deserialize)]
pub struct Space {
    pub sizes: Sizes,
    /// See [`sizes::bookkeeping`].
    pub bookkeeping: u64,
    /// The largest entries, from the largest down.
    pub largest: Vec<Entry>,
    /// The largest tables, likewise.
    pub tables: Vec<TableBalance>,
}

/// A table, and how evenly its rows are spread.
#[derive(Serialize, Deserialize)]
pub struct TableBalance {
    pub name: String,
    pub rows: String,
    pub bytes: u64,
    pub partitions: usize,
    /// The fullest partition's number, and its rows over the mean. Unknown if any part of the table is missing.
    pub fullest: Option<(usize, f64)>,
}

impl From<Summary> for TableBalance {
    fn from(summary: Summary) -> Self {
        let fullest = summary.fullest().filter(|_| summary.missing.is_empty());
        Self {
            rows: summary.rows_text(),
            bytes: summary.bytes,
            partitions: summary.partitions.len(),
            fullest: fullest.map(|(number, _, ratio)| (number, ratio)),
            name: summary.name,
        }
    }
}

impl Query for SpaceUsed {
    type Reply = Space;

    async fn answer(self, job: &Job) -> Result<Space> {
        let (checkpoint, labels) = labelled(job, &self.0).await?;
        let mut items: Vec<Item<'_>> = checkpoint.items().collect();
        items.sort_by_cached_key(|item| Reverse(item.stored_bytes()));
        let spread = |item: &Item<'_>| match item {
            Item::Table(table) => Some(table.summary(&job.context.reader.ledger).into()),
            Item::Tensor(..) => None,
        };
        Ok(Space {
            sizes: Sizes::of(&checkpoint),
            bookkeeping: sizes::bookkeeping(&checkpoint),
            largest: items
                .iter()
                .take(MOST_DRAWN)
                .map(|item| Entry::of(&checkpoint, *item, &labels))
                .collect(),
            tables: items.iter().filter_map(spread).take(MOST_TABLES).collect(),
        })
    }
}
