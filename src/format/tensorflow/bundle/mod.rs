//! The tensor bundle: from an index and its data files to a list of tensors and where their bytes lie.

mod entries;
mod index;
pub mod message;
mod object_path;
mod raw;
mod shards;
pub mod slice_key;
mod v1;
pub mod write;

pub use crate::format::Bundle;
use futures::future::join_all;
pub use object_path::{VARIABLE_VALUE, short_name, unescape};
pub use raw::{RawEntry, raw_entries};

use crate::Result;
use crate::format::discover::Folder;
use crate::problem::{Problem, ProblemKind};
use crate::storage::{File, Source};
use crate::table::Tensor;

impl Bundle {
    /// Reads `index`, and finds its data files in `folder`.
    pub async fn open(source: &dyn Source, folder: &Folder, index: &File) -> Result<Self> {
        let listed = index::read(source, index).await.map_err(|e| e.within(index.name()))?;
        let mut bundle = Self::default();
        for damage in &listed.lost {
            let reason = crate::error!(
                Damaged,
                "part of {} is damaged, so some tensors are not listed: {damage}",
                index.name()
            );
            let advice = "A restore fails. Copy the index again; the other tensors can still be read here.";
            bundle
                .problems
                .push(Problem::error(ProblemKind::DamagedIndex, &reason, advice).in_file(&index.path));
            bundle.gaps.push(reason);
        }
        bundle.shards = shards::find(source, folder, index, &listed, &mut bundle.problems).await;
        bundle.tensors = entries::tensors(&listed, &bundle.shards, index, &mut bundle.problems);
        Ok(bundle)
    }

    /// Reads the parts of a save that stopped before its merge, as the bundle that the merge would have made.
    pub(crate) async fn open_parts(source: &dyn Source, folder: &Folder, indexes: &[File]) -> Result<Self> {
        let parts = join_all(indexes.iter().map(|index| Self::open(source, folder, index))).await;
        Self::merge(parts, indexes)
    }

    /// Reads a checkpoint in the older format, in which each of `files` holds both index and data.
    pub(crate) async fn open_v1(source: &dyn Source, files: &[File]) -> Result<Self> {
        let open = async |(number, file): (u32, &File)| {
            v1::open(source, file, number).await.map_err(|e| e.within(file.name()))
        };
        Self::merge(join_all((0..).zip(files).map(open)).await, files)
    }

    fn merge(parts: Vec<Result<Self>>, files: &[File]) -> Result<Self> {
        if parts.iter().all(Result::is_err)
            && let Some(Err(reason)) = parts.first()
        {
            return Err(reason.clone());
        }
        let mut whole = Self::default();
        for (part, file) in parts.into_iter().zip(files) {
            match part {
                Ok(part) => whole.append(part),
                Err(reason) => {
                    let advice = "Its tensors are lost. The other parts can still be read here.";
                    whole
                        .problems
                        .push(Problem::error(ProblemKind::DamagedIndex, &reason, advice).in_file(&file.path));
                    whole.gaps.push(reason);
                }
            }
        }
        whole.tensors.sort_by(|a, b| a.name.cmp(&b.name));
        whole.tensors.dedup_by(|later, first| first.absorb(later));
        whole.tensors.iter_mut().for_each(Tensor::order_slices);
        Ok(whole)
    }
}
