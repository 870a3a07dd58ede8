//! Groups files into checkpoints and ranks them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::Folder;
use crate::format::recis;
use crate::format::saves::{self, Save};
use crate::format::tensorflow::{self, names};
use crate::storage::{File, Source, split_path};
use crate::{Error, payload};

/// A checkpoint that could be opened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    /// What to call it; no two in a folder have the same.
    pub label: String,
    /// The path that its files' names start with.
    pub prefix: String,
    /// The training step, or a SavedModel's version, going by its name.
    pub step: Option<u64>,
    /// Which files make it up.
    pub form: Form,
    /// The index of an incremental checkpoint to apply on top.
    pub delta: Option<File>,
}

/// The files that make up a checkpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Form {
    /// An index, with data files beside it.
    Bundle(File),
    /// The indexes of a save that stopped before its merge.
    Parts(Vec<File>),
    /// Files of the older format.
    V1(Vec<File>),
    /// TFRA side files with no bundle. The prefix is their folder.
    SideFiles,
    /// The saves of a PyTorch stack. The prefix is their folder, or the one file.
    Saves(Vec<Save>),
}

impl Candidate {
    pub(in crate::format) fn new(label: &str, prefix: &str, form: Form) -> Self {
        Self { label: label.into(), prefix: prefix.into(), step: names::step(prefix), form, delta: None }
    }

    /// What the steps of a run have in common: how deep they lie, and their names without numbers.
    pub(super) fn pattern(&self) -> String {
        let name = split_path(&self.prefix).1.replace(|c: char| c.is_ascii_digit(), "");
        format!("{name} {} {} {}", self.prefix.matches('/').count(), self.step.is_some(), self.is_delta())
    }

    /// Whether its save came to an end.
    pub fn is_finished(&self) -> bool {
        match &self.form {
            Form::Saves(saves) => saves.iter().all(Save::is_finished),
            form => !matches!(form, Form::Parts(_)),
        }
    }

    /// The path of the file without which nothing of it can be read.
    pub(crate) fn index_path(&self) -> String {
        match &self.form {
            Form::Saves(saves) => saves[0].index_path(),
            _ => format!("{}.index", self.prefix),
        }
    }

    /// Whether `earlier`, which comes before it in its run, is a step that it can be compared with.
    pub(crate) fn can_follow(&self, earlier: &Self) -> bool {
        earlier.is_finished() && (earlier.step.is_none() || earlier.step < self.step)
    }

    /// A digest that changes when any of its files is added, removed or rewritten.
    pub fn version(&self, folder: &Folder) -> u64 {
        // Side files that steps share belong to the newest of them.
        let (side_files, is_per_step) = self.side_files(folder);
        let is_beside = |other: &&Self| split_path(&other.prefix).0 == split_path(&self.prefix).0;
        let shares = !is_per_step && !side_files.is_empty();
        let mut beside = folder.candidates.iter().filter(is_beside);
        let sharers = shares.then(|| (beside.next().map(|newest| &newest.prefix), beside.count()));
        let unlisted = folder.require_listed(self).err();
        farmhash2::fingerprint64(&payload::encode(&(
            self.files(folder),
            self.vocabulary_files(folder),
            sharers,
            unlisted,
        )))
    }

    /// All its files.
    pub fn files<'a>(&'a self, folder: &'a Folder) -> Vec<&'a File> {
        match &self.form {
            Form::Saves(saves) => saves.iter().flat_map(|save| save.files(folder)).collect(),
            _ => self.bundle_files(folder),
        }
    }

    /// Whether the file at `path` is one of its own.
    pub(super) fn owns(&self, folder: &Folder, path: &str) -> bool {
        match &self.form {
            Form::Saves(_) => self.files(folder).iter().any(|file| *file.path == *path),
            _ => self.owns_in_bundle(folder, path),
        }
    }
}

/// The checkpoints in `folder`. The files that had to be read and could not be are added to `unread`.
pub(super) async fn find(
    source: &dyn Source,
    folder: &Folder,
    unread: &mut Vec<(String, Error)>,
) -> Vec<Candidate> {
    let mut newest = BTreeSet::new();
    let saves = saves::find::candidates(source, folder).await;
    // Their names can look like TensorFlow's.
    let taken: HashSet<&File> = saves.iter().flat_map(|candidate| candidate.files(folder)).collect();
    let files: Vec<&File> = folder.files().iter().filter(|file| !taken.contains(file)).collect();
    let mut found = tensorflow::candidates::find(source, folder, &files, &mut newest, unread).await;
    for place in BTreeSet::from_iter(saves.iter().map(|candidate| split_path(&candidate.prefix).0)) {
        if let Some(state) = folder.file(&format!("{place}checkpoint")) {
            let steps = recis::listed_steps(source, state).await.unwrap_or_default();
            newest.extend(steps.first().map(|step| format!("{place}{step}")));
        }
    }
    found.extend(saves);
    found.sort_by(|a, b| rank(a, &newest).cmp(&rank(b, &newest)).then_with(|| by_name(b, a)));
    tensorflow::candidates::apply_deltas(found, &newest)
}

/// TensorFlow's first, and single files last, since a run's folder often has a stray one. Then finished saves; among
/// those the shallowest, the one that its state file names, the latest step, and the model itself.
fn rank(candidate: &Candidate, newest: &BTreeSet<String>) -> impl Ord {
    let stack = match &candidate.form {
        Form::Saves(saves) if saves[0].place.len() < candidate.prefix.len() => 2,
        Form::Saves(_) => 1,
        _ => 0,
    };
    let lesser = !candidate.is_finished() || candidate.form == Form::SideFiles || candidate.is_delta();
    let depth = candidate.prefix.matches('/').count();
    let is_extra = stack > 0 && !split_path(&candidate.prefix).1.contains("model");
    (stack, lesser, depth, !newest.contains(&candidate.prefix), Reverse(candidate.step), is_extra)
}

fn by_name(a: &Candidate, b: &Candidate) -> std::cmp::Ordering {
    natord::compare(&a.label, &b.label)
}
