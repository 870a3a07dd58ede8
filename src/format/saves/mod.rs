//! The checkpoints of the PyTorch stacks. Each is one or more saves, which may be in different formats.

pub(super) mod data_files;
pub(super) mod find;
mod probe;

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::join_all;
use serde::{Deserialize, Serialize};

use super::checkpoint::slots::Slots;
use super::found::{Found, TensorKind, slice_problem};
use super::{
    Bundle, Candidate, Checkpoint, Folder, OpenOptions, dynamicemb, recis, safetensors, torch, torchrec,
};
use crate::array::DType;
use crate::problem::{Problem, ProblemKind};
use crate::storage::{File, split_path};
use crate::stored::{Cells, Layout, Reader, Segment, Tile};
use crate::table::{StoredSlice, Table, Tensor};
use crate::{Error, ErrorKind, Result, error, limits, text};

/// The files that one writer made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Save {
    pub(super) format: SaveFormat,
    /// What stands before its names, to tell them from those of the checkpoint's other saves.
    pub(super) prefix: String,
    /// Its folder, with the closing `/`.
    pub(super) place: String,
    /// The files that list what it holds.
    pub(super) indexes: Vec<File>,
    /// The paths of its other files, where their names do not tell that they are its own.
    pub(super) data: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum SaveFormat {
    Safetensors,
    TorchSave,
    Distributed,
    Recis,
    DynamicEmb,
}

impl Save {
    /// Those of its files that `folder` has.
    pub(super) fn files<'a>(&'a self, folder: &'a Folder) -> Vec<&'a File> {
        let is_own: fn(&str) -> bool = match self.format {
            SaveFormat::Safetensors | SaveFormat::TorchSave => {
                return self
                    .indexes
                    .iter()
                    .chain(self.data.iter().filter_map(|path| folder.file(path)))
                    .collect();
            }
            SaveFormat::Distributed => |name| name.ends_with(".distcp"),
            SaveFormat::Recis => recis::is_data,
            SaveFormat::DynamicEmb => dynamicemb::is_own,
        };
        let beside =
            folder.starting_with(&self.place).iter().filter(|file| split_path(&file.path).0 == self.place);
        let listed = self.data.iter().filter_map(|path| folder.file(path));
        self.indexes.iter().chain(listed).chain(beside.filter(|file| is_own(file.name()))).collect()
    }

    /// The file without which it cannot be restored.
    pub(super) fn index_path(&self) -> String {
        match self.format {
            SaveFormat::Distributed if self.indexes.is_empty() => {
                format!("{}{}", self.place, torch::distributed::INDEX)
            }
            SaveFormat::Recis => format!("{}{}", self.place, recis::INDEX),
            _ => self
                .indexes
                .first()
                .map(|index| index.path.to_string())
                .or(self.data.first().cloned())
                .unwrap_or(self.place.clone()),
        }
    }

    pub(super) fn is_finished(&self) -> bool {
        match self.format {
            SaveFormat::Distributed => !self.indexes.is_empty(),
            SaveFormat::Recis => self.indexes.iter().any(|index| index.name() == recis::INDEX),
            _ => true,
        }
    }

    /// Whether it is more than a file that has the ending of one.
    #[cfg(native)]
    pub(super) async fn is_genuine(&self, source: &dyn crate::storage::Source) -> bool {
        self.format != SaveFormat::TorchSave
            || source
                .head(&self.indexes[0], super::discover::foreign::HEAD_BYTES)
                .await
                .is_ok_and(|head| torch::save::is_one(&head))
    }

    async fn open(&self, reader: &Reader, folder: &Folder, options: &OpenOptions) -> Result<Contents> {
        match self.format {
            SaveFormat::Safetensors => safetensors::open(reader, folder, self).await,
            SaveFormat::TorchSave => torch::save::open(reader, &self.indexes[0], &self.prefix).await,
            SaveFormat::Distributed => torch::distributed::open(reader, folder, self).await,
            SaveFormat::Recis => recis::open(reader, folder, self).await,
            SaveFormat::DynamicEmb => dynamicemb::open(reader, folder, self, &options.types).await,
        }
    }
}

/// What one or more saves hold.
#[derive(Default)]
pub(super) struct Contents {
    /// Its tensors are in any order.
    pub bundle: Bundle,
    /// The tables that the format itself states.
    pub tables: Vec<Table>,
    /// The tensors that are not [dense](TensorKind::Dense) ones of their own.
    pub kinds: Vec<(Arc<str>, TensorKind)>,
    /// Tensors that are an optimizer's, whatever their names.
    pub optimizer_state: Vec<Arc<str>>,
    /// Names that stand for stored ones.
    pub tied: Vec<(String, String)>,
    pub metadata: Vec<(String, String)>,
    pub notes: Vec<String>,
}

impl Contents {
    /// Notes that what the file at `path` lists is lost, unless `reason` is no damage.
    pub fn lose(&mut self, kind: ProblemKind, path: &str, reason: Error) -> Result<()> {
        if reason.kind != ErrorKind::Damaged {
            return Err(reason);
        }
        let advice = "A restore fails. The other files can still be read here.";
        self.bundle.problems.push(Problem::error(kind, &reason, advice).in_file(path));
        self.bundle.gaps.push(reason);
        Ok(())
    }

    /// Notes that the elements of `name` cannot be found in `file`, unless `reason` is no damage. Gives the whole reason.
    pub fn bad_entry(&mut self, name: &str, file: &File, reason: Error) -> Result<Error> {
        if reason.kind != ErrorKind::Damaged {
            return Err(reason.within(name));
        }
        let reason = error!(Damaged, "{name} is damaged in {}: {reason}", file.name());
        let advice =
            "A restore fails, or loads wrong values. Copy the file again, or use an earlier checkpoint.";
        self.bundle
            .problems
            .push(Problem::error(ProblemKind::BadEntry, &reason, advice).about(name).in_file(&file.path));
        Ok(reason)
    }

    /// Adds the `segments` of a value that is not decoded, so that a check verifies them.
    pub fn add_opaque(&mut self, name: &Arc<str>, segments: Vec<Segment>) {
        let mut end = 0;
        let slice = |segment: Segment| {
            let len = segment.len;
            end += len;
            let cells = Cells { dtype: DType::UInt8, len, layout: Layout::Packed(segment) };
            StoredSlice { tile: Tile { start: vec![end - len], shape: vec![len], cells }, buckets: None }
        };
        let slices = segments.into_iter().map(slice).collect();
        self.bundle.tensors.push(Tensor::of_slices(name.clone(), DType::UInt8, &[end], slices));
        self.kinds.push((name.clone(), TensorKind::Placeholder));
    }

    fn append(&mut self, other: Self) {
        self.bundle.append(other.bundle);
        self.tables.extend(other.tables);
        self.kinds.extend(other.kinds);
        self.optimizer_state.extend(other.optimizer_state);
        self.tied.extend(other.tied);
        self.metadata.extend(other.metadata);
        self.notes.extend(other.notes);
    }
}

/// What `saves` hold together, and the files that are in a form that is not read. One that fails spares the others.
async fn contents(
    reader: &Reader,
    folder: &Folder,
    saves: &[Save],
    options: &OpenOptions,
) -> Result<(Contents, Vec<String>)> {
    let opened = join_all(saves.iter().map(|save| save.open(reader, folder, options))).await;
    if opened.iter().all(Result::is_err)
        && let Some(Err(reason)) = opened.first()
    {
        return Err(reason.clone());
    }
    let mut all = Contents::default();
    let mut unread = Vec::new();
    for (save, contents) in saves.iter().zip(opened) {
        match contents {
            Ok(contents) => all.append(contents),
            Err(reason) if matches!(reason.kind, ErrorKind::BadRequest | ErrorKind::PastLimit) => {
                unread.push(save.index_path());
                all.notes.push(format!("{reason}."));
                all.bundle.gaps.push(reason);
            }
            Err(reason) => all.lose(ProblemKind::DamagedIndex, &save.index_path(), reason)?,
        }
    }
    limits::check("entries", all.bundle.tensors.len() as u64, limits::INDEX_ENTRIES)?;
    all.bundle.tensors.sort_by(|a, b| a.name.cmp(&b.name));
    Ok((all, unread))
}

/// Opens `candidate`, which consists of `saves`.
pub(super) async fn open(
    reader: &Reader,
    folder: &Folder,
    candidate: &Candidate,
    saves: &[Save],
    options: &OpenOptions,
) -> Result<Checkpoint> {
    folder.require_listed(candidate)?;
    let (contents, unread_files) = contents(reader, folder, saves, options).await?;
    let Contents { bundle, tables, kinds, optimizer_state, tied, mut metadata, mut notes } = contents;
    let mut found = Found { tables, problems: bundle.problems.clone(), ..Found::among(&bundle) };
    for (name, kind) in kinds {
        bundle.tensor(&name).inspect(|tensor| found.claim(&bundle, tensor, kind));
    }
    let mut state = torch::state::find(&bundle);
    torchrec::recognise(reader, saves, &bundle, &mut state, &mut found).await?;
    found.disband_wide_tables(&bundle);
    found.tables.sort_by(|a, b| a.name.cmp(&b.name));
    found.problems.extend(bundle.tensors.iter().filter_map(slice_problem));
    found.problems.sort_by_key(|problem| problem.severity);
    metadata.sort();
    metadata.dedup();
    let step = candidate.step.or_else(|| stated_step(&metadata));
    let ties = Vec::from_iter(tied.iter().map(|(name, stored)| format!("{name} as {stored}")));
    notes
        .extend((!ties.is_empty()).then(|| {
            format!("Tensors that shared their memory are stored once: {}.", text::examples(&ties))
        }));
    state.unattached.extend(optimizer_state);
    let mut checkpoint = Checkpoint {
        step,
        slots: Slots::new(state.slots, state.unattached),
        outcomes: torch::outcomes(),
        has_dotted_names: true,
        metadata,
        unread_files,
        notes,
        ..Checkpoint::new(candidate, bundle, found)
    };
    checkpoint.aliases.stored = tied.into_iter().map(|(name, stored)| (name, stored.into())).collect();
    Ok(checkpoint)
}

/// The step that the values beside the tensors state, if they agree.
fn stated_step(metadata: &[(String, String)]) -> Option<u64> {
    let stated = metadata.iter().filter(|(name, _)| matches!(split_path(name).1, "step" | "global_step"));
    let steps: BTreeSet<u64> = stated.filter_map(|(_, value)| value.trim_matches('"').parse().ok()).collect();
    steps.first().copied().filter(|_| steps.len() == 1)
}
