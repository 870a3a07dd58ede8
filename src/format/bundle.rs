//! The stored tensors of a checkpoint, whatever its format.

use crate::problem::Problem;
use crate::stored::DataFile;
use crate::table::Tensor;

/// What one or more indexes list.
#[derive(Clone, Debug, Default)]
pub struct Bundle {
    /// The tensors, sorted by name.
    pub tensors: Vec<Tensor>,
    /// The data files, present or not.
    pub shards: Vec<std::sync::Arc<DataFile>>,
    /// What the index and the file sizes prove to be wrong.
    pub problems: Vec<Problem>,
    /// Why the list of tensors may be incomplete.
    pub gaps: Vec<crate::Error>,
}

impl Bundle {
    /// Adds all of `other`. The tensors are then to be sorted.
    pub(super) fn append(&mut self, other: Self) {
        self.tensors.extend(other.tensors);
        self.shards.extend(other.shards);
        self.problems.extend(other.problems);
        self.gaps.extend(other.gaps);
    }

    /// The tensor called `name`.
    pub fn tensor(&self, name: &str) -> Option<&Tensor> {
        self.position(name).map(|position| &self.tensors[position])
    }

    /// Where the tensor called `name` is in [`Bundle::tensors`].
    pub fn position(&self, name: &str) -> Option<usize> {
        self.tensors.binary_search_by(|tensor| (*tensor.name).cmp(name)).ok()
    }
}
