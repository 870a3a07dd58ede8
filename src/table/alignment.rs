//! Where a table's rows are in a store that has ids of its own.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::stored::{Cells, Integrity};

/// Where the table's rows are in one of its other stores. It holds for one job.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Alignment {
    /// The partitions whose live rows it knows in `bulk`, in order.
    pub partitions: Vec<usize>,
    /// Where most of those rows are.
    pub bulk: Bulk,
    /// Rows that were searched for singly, in order: each one's position in the table, and in the store if that has
    /// its id. These come before `bulk`.
    pub searched: Vec<(u64, Result<Option<u64>>)>,
}

/// Where most rows are.
#[derive(Debug, Serialize, Deserialize)]
pub enum Bulk {
    /// In the same order as in the table.
    InOrder(Vec<CommonRows>),
    /// In a temporary copy of each column, which has been put in the table's order.
    Copied {
        /// The table's position of the copy's first row.
        first: u64,
        /// The store's columns. Those that are not needed are left out.
        columns: Vec<Option<CopiedColumn>>,
    },
}

impl Default for Bulk {
    fn default() -> Self {
        Self::InOrder(Vec::new())
    }
}

/// Consecutive rows that have the same ids in the table and in a store.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommonRows {
    /// The position of the first in the table.
    pub position: u64,
    /// Its position in the store.
    pub there: u64,
    /// How many there are.
    pub len: u64,
}

/// A column in the table's order.
#[derive(Debug, Serialize, Deserialize)]
pub struct CopiedColumn {
    /// Its elements.
    pub values: Cells,
    /// For each row, whether the column has it. `None` if it has all.
    pub present: Option<Cells>,
    /// What is known of the bytes that it was copied from.
    pub integrity: Integrity,
}

impl Alignment {
    /// Whether `bulk` knows the rows of `partition`.
    pub fn covers(&self, partition: usize) -> bool {
        self.partitions.binary_search(&partition).is_ok()
    }

    /// The searched rows from `position` on.
    pub fn searched_from(&self, position: u64) -> &[(u64, Result<Option<u64>>)] {
        &self.searched[self.searched.partition_point(|(searched, _)| *searched < position)..]
    }

    /// The rows in order that end after `position`.
    pub fn common_from(&self, position: u64) -> &[CommonRows] {
        match &self.bulk {
            Bulk::InOrder(all) => &all[all.partition_point(|rows| rows.position + rows.len <= position)..],
            Bulk::Copied { .. } => &[],
        }
    }
}
