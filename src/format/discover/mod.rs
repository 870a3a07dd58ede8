//! From a heap of file names to the checkpoints among them.

mod candidates;
pub(crate) mod discovery;
pub mod foreign;
#[cfg(native)]
pub mod local;

mod nothing;
pub(super) mod probe;
pub(crate) mod strays;

use std::collections::{BTreeMap, BTreeSet};

pub use candidates::{Candidate, Form};
pub use discovery::Discovery;

use super::tensorflow::names::{self, Shard};
use super::tensorflow::state;
use crate::storage::{File, Listing, Source, split_path};
use crate::{Error, Result, error, text};

/// Whether the name of the file at `path` is that of an index or of stored data, in any format.
#[cfg(all(native, feature = "cli"))]
pub(crate) fn is_index_or_data(path: &str) -> bool {
    names::is_index_or_data(path) || super::saves::find::is_index_or_data(split_path(path).1)
}

/// A set of files, and the checkpoints in it.
#[derive(Clone, Debug)]
pub struct Folder {
    /// Sorted by path, without leftovers.
    files: Vec<File>,
    /// The numbers of the side files among them, by their folder.
    side_files: BTreeMap<String, Vec<usize>>,
    /// The checkpoints, the one to open by default first, then from newest to oldest.
    pub candidates: Vec<Candidate>,
    /// If there are none, what the files are instead.
    nothing: Option<Error>,
    /// The paths that could not be looked into, and why.
    pub unread: Vec<(String, Error)>,
}

impl Folder {
    /// Finds the checkpoints in `listing`. Reads only state files, and the ends of files with no known name.
    pub async fn scan(source: &dyn Source, listing: impl Into<Listing>) -> Self {
        let Listing { mut files, mut unread } = listing.into();
        files.retain(|file| !names::is_leftover(&file.path));
        files.sort_by(|a, b| a.path.cmp(&b.path));
        let mut side_files: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (number, file) in
            files.iter().enumerate().filter(|(_, file)| names::side_file(file.name()).is_some())
        {
            side_files.entry(split_path(&file.path).0.into()).or_default().push(number);
        }
        let mut folder =
            Self { files, side_files, candidates: Vec::new(), nothing: None, unread: Vec::new() };
        folder.candidates = candidates::find(source, &folder, &mut unread).await;
        if folder.candidates.is_empty() {
            folder.nothing = Some(match unread.first() {
                Some((_, reason)) => reason.clone(),
                None => nothing::explain(source, &folder.files).await,
            });
        }
        Self { unread, ..folder }
    }

    /// Fails if something that may be part of `candidate` could not be looked into, and so would seem missing.
    pub(crate) fn require_listed(&self, candidate: &Candidate) -> Result<()> {
        let beside = split_path(&candidate.prefix).0;
        let model = candidate.saved_model().unwrap_or(beside);
        let concerns = |path: &str| {
            let has_prefix = path.strip_prefix(&candidate.prefix).is_some_and(|rest| {
                rest.starts_with(['.', '-'])
                    || rest.starts_with('/') && matches!(candidate.form, Form::Saves(_))
            });
            let first = |folder: &str| path.strip_prefix(folder)?.split('/').next();
            has_prefix
                || first(beside).is_some_and(|name| name.starts_with(names::TFRA_FOLDER))
                || first(model).is_some_and(|name| name == "saved_model.pb")
        };
        self.unread.iter().find(|(path, _)| concerns(path)).map_or(Ok(()), |(_, reason)| Err(reason.clone()))
    }

    /// All files, sorted by path.
    pub fn files(&self) -> &[File] {
        &self.files
    }

    /// The file at `path`.
    pub fn file(&self, path: &str) -> Option<&File> {
        self.starting_with(path).first().filter(|file| *file.path == *path)
    }

    /// The files whose paths start with `start`.
    pub(crate) fn starting_with(&self, start: &str) -> &[File] {
        let rest = &self.files[self.files.partition_point(|file| *file.path < *start)..];
        &rest[..rest.partition_point(|file| file.path.starts_with(start))]
    }

    pub(super) fn side_files_in(&self, place: &str) -> Vec<&File> {
        self.side_files.get(place).into_iter().flatten().map(|number| &self.files[*number]).collect()
    }

    /// The data files of the bundle `prefix`. One that a browser renamed counts, unless it has its own index.
    pub(crate) fn shards_of(&self, prefix: &str) -> BTreeMap<Shard, &File> {
        let stem = names::split_copy_mark(prefix).0;
        let mut shards = BTreeMap::new();
        for file in [".data-", " (", "("].iter().flat_map(|next| self.starting_with(&format!("{stem}{next}")))
        {
            let Some((file_prefix, shard)) = names::data_file(&file.path) else { continue };
            if file_prefix == prefix {
                shards.insert(shard, file);
            } else if names::split_copy_mark(&file_prefix).0 == stem
                && self.file(&format!("{file_prefix}.index")).is_none()
            {
                shards.entry(shard).or_insert(file);
            }
        }
        shards
    }

    /// Whether the file at `path` is part of any of the checkpoints.
    pub fn is_checkpoint_file(&self, path: &str) -> bool {
        split_path(path).1 == "checkpoint"
            || names::index_file(path).is_some()
            || self.candidates.iter().any(|candidate| candidate.owns(self, path))
    }

    /// The runs, each under a name that lasts while steps come and go, with its steps from the oldest on.
    ///
    /// A run is the checkpoints in one folder whose names differ only in numbers. Those that are alone in their
    /// folders are a run together, since each step then has a folder of its own.
    pub fn runs(&self) -> BTreeMap<String, Vec<&Candidate>> {
        let mut by_folder: BTreeMap<(String, &str), Vec<&Candidate>> = BTreeMap::new();
        for candidate in &self.candidates {
            by_folder
                .entry((candidate.pattern(), split_path(&candidate.prefix).0))
                .or_default()
                .push(candidate);
        }
        let mut runs: BTreeMap<String, Vec<&Candidate>> = BTreeMap::new();
        for ((pattern, place), steps) in by_folder {
            let is_alone = steps.iter().all(|step| step.prefix == steps[0].prefix);
            runs.entry(if is_alone { pattern } else { format!("{place}{pattern}") })
                .or_default()
                .extend(steps);
        }
        for steps in runs.values_mut() {
            steps.sort_by(|a, b| a.step.cmp(&b.step).then_with(|| natord::compare(&a.label, &b.label)));
        }
        runs
    }

    /// The finished steps of the same run as `one`, and `one` itself, oldest first.
    pub fn steps_of(&self, one: &Candidate) -> Vec<&Candidate> {
        let mut steps = self.runs().into_values().find(|steps| steps.contains(&one)).unwrap_or_default();
        steps.retain(|step| *step == one || step.is_finished());
        steps
    }

    /// Those of [its run's steps](Self::steps_of) that are earlier than `one`.
    pub(crate) fn steps_before(&self, one: &Candidate) -> Vec<&Candidate> {
        let steps = self.steps_of(one).into_iter().take_while(|step| *step != one);
        steps.filter(|step| one.can_follow(step)).collect()
    }

    /// The prefixes of the later steps of the run of `one` that have data files and no index.
    pub(crate) fn lost_after(&self, one: &Candidate) -> BTreeSet<String> {
        let without_digits = |prefix: &str| prefix.replace(|c: char| c.is_ascii_digit(), "");
        let lost = |file: &File| {
            let (prefix, _) = names::data_file(&file.path)?;
            let is_later =
                names::step(&prefix) > one.step && without_digits(&prefix) == without_digits(&one.prefix);
            let has_index =
                || self.file(&format!("{prefix}.index")).is_some() || self.is_checkpoint_file(&file.path);
            (is_later && !has_index()).then_some(prefix)
        };
        self.files.iter().filter_map(lost).collect()
    }

    /// The checkpoint to open when the user names none.
    pub fn newest(&self) -> Result<&Candidate> {
        let Some(newest) = self.candidates.first() else {
            return Err(self.nothing.clone().unwrap_or_else(|| error!(NotFound, "no files were given")));
        };
        // The state files beside it decide which is the newest.
        let decides = |path: &str| {
            let name = path.strip_prefix(split_path(&newest.prefix).0);
            name.is_some_and(|name| name == "checkpoint" || name.starts_with(names::DELTA_FOLDER))
        };
        self.unread
            .iter()
            .find(|(path, _)| decides(path))
            .map_or(Ok(newest), |(_, reason)| Err(reason.clone()))
    }

    /// The checkpoint that `path` is the prefix of, or a file of.
    pub async fn named(&self, source: &dyn Source, path: &str) -> Result<&Candidate> {
        let (folder, name) = split_path(path);
        let prefix = names::index_file(path)
            .or_else(|| Some(names::data_file(path)?.0))
            .unwrap_or_else(|| path.into());
        let alone = || self.candidates.iter().filter(|candidate| candidate.delta.is_none());
        let exact = alone()
            .find(|candidate| candidate.label == prefix)
            .or_else(|| alone().find(|candidate| candidate.prefix == prefix));
        if let Some(candidate) = exact.or_else(|| alone().find(|candidate| candidate.owns(self, path))) {
            return Ok(candidate);
        }
        if let Some((_, reason)) = self.unread.iter().find(|(unread, _)| unread.starts_with(&prefix)) {
            return Err(reason.clone());
        }
        let mut beside = self.candidates.iter().filter(|candidate| split_path(&candidate.prefix).0 == folder);
        match self.file(path) {
            Some(_)
                if name == "checkpoint"
                    && let Some(newest) = beside.next() =>
            {
                Ok(newest)
            }
            Some(file) => Err(nothing::explain(source, std::slice::from_ref(file)).await),
            None => match self.starting_with(&format!("{path}.")) {
                [] => {
                    let near: Vec<_> = beside.map(|candidate| split_path(&candidate.label).1).collect();
                    let hint = if near.is_empty() {
                        String::new()
                    } else {
                        format!(". Its folder has {}", text::examples(&near))
                    };
                    Err(error!(NotFound, "{path}: no such file, folder or checkpoint prefix{hint}"))
                }
                files => Err(nothing::explain(source, files).await),
            },
        }
    }
}
