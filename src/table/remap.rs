//! Tables with a fixed number of rows, which a remapper hands out to ids.

use serde::{Deserialize, Serialize};

use super::{ColumnAt, IdKind, Markers, Partition, Role, Routing, Rule, Store, Table};
use crate::stored::{Cells, Layout, Permuted};

/// Which row the model reads for an id that it does not find.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fallback {
    /// The last row of the id's partition.
    LastRow,
    /// The row in the id's bucket that its MurmurHash3 picks. Each bucket has so many rows.
    Hashed(u64),
}

impl Fallback {
    /// What the choice of the row rests on.
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::LastRow => {
                "the last of its partition, which all such ids share. This assumes the default input_hash_size, which is not saved"
            }
            Self::Hashed(_) => {
                "which its hash picks and another id may own. This assumes even buckets and no reserved rows, which are not saved"
            }
        }
    }
}

impl Cells {
    /// How they are permuted, if they are.
    pub(crate) fn permuted(&self) -> Option<&Permuted> {
        if let Layout::Permuted(permuted) = &self.layout { Some(permuted) } else { None }
    }
}

impl Table {
    /// The position of the row that the model reads for the id with this code if it does not find it.
    pub(crate) fn fallback_position(&self, code: i64) -> Option<u64> {
        let store = self.primary();
        match self.fallback? {
            Fallback::LastRow => store.runs[store.runs_of(self.home(code)?)].last()?.positions().next_back(),
            Fallback::Hashed(rows) => {
                let (low, high) = mur3::murmurhash3_x64_128(&u128::from(code as u64).to_le_bytes(), 0);
                Some(self.routing.rule?.bucket(code) * rows + (low ^ high) % rows)
            }
        }
    }

    /// Its values and slots by row number, whether or not an id owns the row.
    pub(crate) fn numbered_rows(&self) -> Self {
        let mut table = self.with_columns(|column| matches!(column.role, Role::Values | Role::Slot));
        let Store { columns, mut runs, .. } = table.stores.swap_remove(0);
        for run in &mut runs {
            run.keys = Cells::counting(run.positions());
        }
        Self {
            partitions: runs
                .iter()
                .map(|run| Partition { buckets: Some(run.positions()), ..Partition::default() })
                .collect(),
            stores: vec![Store::new(columns, runs, Markers::None)],
            routing: Routing::stated(Some(Rule::RowNumbers)),
            id_kind: IdKind::RowNumbers,
            is_remapped: false,
            fallback: None,
            ..table
        }
    }

    /// Whether its ids are stored in another order than its rows.
    pub(crate) fn has_permuted_ids(&self) -> bool {
        self.primary().runs.iter().any(|run| run.keys.permuted().is_some())
    }

    /// Whether any of `columns` is stored in another order than the rows.
    pub(crate) fn has_permuted(&self, columns: &[ColumnAt]) -> bool {
        let runs = |at: &ColumnAt| self.stores[at.store].runs.iter();
        columns.iter().any(|at| {
            runs(at).any(|run| run.cells[at.column].as_ref().is_some_and(|cells| cells.permuted().is_some()))
        })
    }

    /// Its ids alone, in the order in which they are stored. That is the quick way to go through permuted ones.
    pub(crate) fn ids_as_stored(&self) -> Self {
        let mut table = self.with_columns(|_| false);
        let store = &mut table.stores[0];
        store.hidden = None;
        for run in &mut store.runs {
            if let Some(permuted) = run.keys.permuted() {
                run.keys = permuted.base.clone();
            }
        }
        table
    }

    /// Every one of its first store's cells that is permuted, with the number of its run.
    pub(crate) fn permuted_mut(&mut self) -> impl Iterator<Item = (usize, &mut Permuted)> {
        self.stores[0].runs.iter_mut().enumerate().flat_map(|(number, run)| {
            let all = std::iter::once(&mut run.keys).chain(run.cells.iter_mut().flatten());
            all.filter_map(move |cells| match &mut cells.layout {
                Layout::Permuted(permuted) => Some((number, &mut **permuted)),
                _ => None,
            })
        })
    }
}
