//! A count of rows, with a few of them to show.

use serde::{Deserialize, Serialize};

/// How many rows there are of some kind, and the least of their positions, in order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Examples {
    pub count: u64,
    pub positions: Vec<u64>,
}

impl Examples {
    pub const MOST: usize = 100;

    pub fn push(&mut self, position: u64) {
        self.count += 1;
        self.list(position);
    }

    #[inline]
    fn list(&mut self, position: u64) {
        if self.positions.len() < Self::MOST || self.positions.last() > Some(&position) {
            self.positions.insert(self.positions.partition_point(|listed| *listed < position), position);
            self.positions.truncate(Self::MOST);
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.count += other.count;
        other.positions.iter().for_each(|position| self.list(*position));
    }
}
