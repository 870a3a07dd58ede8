//! What the stored tensors of a checkpoint are: parts of tables, or tensors of their own.

use serde::{Deserialize, Serialize};

use super::{Bundle, sizes};
use crate::array::DType;
use crate::problem::{Problem, ProblemKind};
use crate::stored::Cells;
use crate::table::{Flaw, Outcomes, Table, Tensor};
use crate::{error, limits, text};

/// What a stored tensor is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TensorKind {
    /// An ordinary tensor.
    Dense,
    /// Part of a table.
    InTable,
    /// A hash table's admission counters.
    BloomFilter,
    /// A hash table's column whose name does not lead to a table.
    UnattachedColumn,
    /// A marker or an empty helper that holds no data.
    Placeholder,
}

impl TensorKind {
    /// What to call it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Dense => "tensor",
            Self::InTable => "part of a table",
            Self::BloomFilter => "Bloom filter",
            Self::UnattachedColumn => "column with no table",
            Self::Placeholder => "placeholder",
        }
    }
}

/// The user's word on the types in files that do not state them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Types {
    /// The table that this is for; all if `None`.
    pub table: Option<String>,
    /// The type of the ids.
    pub key: Option<DType>,
    /// The type of the values.
    pub value: Option<DType>,
}

/// The tables that have been found among the tensors of a bundle.
pub struct Found {
    /// The tables, sorted by name.
    pub tables: Vec<Table>,
    /// What each of the bundle's tensors is.
    pub kinds: Vec<TensorKind>,
    /// What is wrong with the tables, as far as names and shapes show.
    pub problems: Vec<Problem>,
    /// How many partitions of columns the tables lack. Past the limit, some tables were not built.
    pub missing: u64,
}

impl Found {
    /// Nothing so far.
    pub(super) fn among(bundle: &Bundle) -> Self {
        let kinds = vec![TensorKind::Dense; bundle.tensors.len()];
        Self { tables: Vec::new(), kinds, problems: Vec::new(), missing: 0 }
    }

    /// Jobs hold whole rows, so a table whose rows are too large is left as the tensors that store it.
    pub(super) fn disband_wide_tables(&mut self, bundle: &Bundle) {
        self.tables.retain(|table| {
            let widest = table.columns().map(|(_, column)| column.row_bytes()).max().unwrap_or(0);
            let Err(reason) = limits::check("bytes in a row", widest, limits::ROW_BYTES) else { return true };
            let segments = sizes::parts(table).into_iter().flat_map(|(cells, _)| cells.segments());
            for at in segments.filter_map(|segment| bundle.position(&segment.tensor)) {
                self.kinds[at] = TensorKind::Dense;
            }
            let advice = "It is not read as a table. Its tensors can still be read here, by name.";
            self.problems.push(Problem::warning(ProblemKind::PastLimit, reason.within(&table.name), advice));
            false
        });
    }

    /// Whether a table with these `columns`, each given by how many of the `partitions` it has, may be built.
    /// A few bytes can declare any number, and each that is missing takes memory.
    pub(super) fn admits(&mut self, partitions: usize, columns: impl Iterator<Item = usize>) -> bool {
        self.missing += columns.map(|present| partitions.saturating_sub(present) as u64).sum::<u64>();
        self.missing <= crate::limits::MISSING_PARTITIONS
    }

    /// The tensors that no family has claimed.
    pub(super) fn unclaimed<'a>(&self, bundle: &'a Bundle) -> Vec<&'a Tensor> {
        bundle
            .tensors
            .iter()
            .zip(&self.kinds)
            .filter(|(_, kind)| **kind == TensorKind::Dense)
            .map(|(tensor, _)| tensor)
            .collect()
    }

    pub(super) fn claim(&mut self, bundle: &Bundle, tensor: &Tensor, kind: TensorKind) {
        if let Some(position) = bundle.tensors.element_offset(tensor) {
            self.kinds[position] = kind;
        }
    }

    /// The cells of `values` if it has a row for each of `keys`; else a problem, and cells that say why not.
    pub(super) fn aligned(
        &mut self,
        table: &str,
        keys: &Tensor,
        values: &Tensor,
        outcomes: &Outcomes,
    ) -> Cells {
        if keys.rows() == values.rows() {
            return values.cells();
        }
        let reason = error!(
            Damaged,
            "{} has {} rows, but {} has {} ids",
            values.name,
            values.rows(),
            keys.name,
            keys.rows()
        );
        self.problems
            .push(outcomes.column_mismatch.problem(ProblemKind::ColumnMismatch, &reason).about(table));
        Cells::unreadable(
            values.dtype,
            keys.rows().saturating_mul(values.row_shape().iter().product()),
            reason,
        )
    }
}

/// How the slices of `tensor` fail to cover it, if they do.
pub(super) fn slice_problem(tensor: &Tensor) -> Option<Problem> {
    let start = |slice: usize| text::shape(&tensor.slices[slice].tile.start);
    let (kind, what) = match tensor.flaw()? {
        Flaw::Overlap(a, b) => {
            (ProblemKind::OverlappingSlices, format!("its slices at {} and {} overlap", start(a), start(b)))
        }
        Flaw::Hole(elements) => (
            ProblemKind::MissingSlice,
            format!(
                "{} of its {} elements are in no slice",
                text::count(elements),
                text::count(tensor.elements())
            ),
        ),
    };
    let advice = "A restore of this tensor fails. A server may have been left out of the save; use an earlier checkpoint.";
    Some(Problem::error(kind, format!("{}: {what}", tensor.name), advice).about(&tensor.name))
}
