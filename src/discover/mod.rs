//! From a heap of file names to the checkpoints among them.

mod candidates;
pub mod foreign;
pub mod names;
mod nothing;
pub(crate) mod state;

use std::collections::BTreeMap;

pub use candidates::{Candidate, Form};
use names::Shard;

use crate::source::{File, Source, split_path};
use crate::{Error, Result, error, text};

/// A set of files, and the checkpoints in it.
#[derive(Clone, Debug)]
pub struct Folder {
    /// Sorted by path, without leftovers.
    files: Vec<File>,
    /// The checkpoints, the one to open by default first, then from newest to oldest.
    pub candidates: Vec<Candidate>,
    /// If there are none, what the files are instead.
    nothing: Option<Error>,
}

impl Folder {
    /// Finds the checkpoints among `files`. Reads only state files, and the ends of files with no known name.
    pub async fn scan(source: &dyn Source, mut files: Vec<File>) -> Self {
        files.retain(|file| !names::is_leftover(&file.path));
        files.sort_by(|a, b| a.path.cmp(&b.path));
        let mut folder = Self { files, candidates: Vec::new(), nothing: None };
        folder.candidates = candidates::find(source, &folder).await;
        if folder.candidates.is_empty() {
            folder.nothing = Some(nothing::explain(source, &folder.files).await);
        }
        folder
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
    pub fn starting_with(&self, start: &str) -> &[File] {
        let rest = &self.files[self.files.partition_point(|file| *file.path < *start)..];
        &rest[..rest.partition_point(|file| file.path.starts_with(start))]
    }

    /// The data files of the bundle `prefix`. One that a browser renamed counts, unless it has its own index.
    pub fn shards_of(&self, prefix: &str) -> BTreeMap<Shard, &File> {
        let stem = names::split_copy_mark(prefix).0;
        let mut shards = BTreeMap::new();
        for file in [".data-", " (", "("].iter().flat_map(|next| self.starting_with(&format!("{stem}{next}")))
        {
            let Some((own, shard)) = names::data_file(&file.path) else { continue };
            if own == prefix {
                shards.insert(shard, file);
            } else if names::split_copy_mark(&own).0 == stem && self.file(&format!("{own}.index")).is_none() {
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

    /// The checkpoint to open when the user names none.
    pub fn newest(&self) -> Result<&Candidate> {
        self.candidates
            .first()
            .ok_or_else(|| self.nothing.clone().unwrap_or_else(|| error!("no files were given")))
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
                    Err(error!("{path}: no such file, folder or checkpoint prefix{hint}"))
                }
                files => Err(nothing::explain(source, files).await),
            },
        }
    }
}
