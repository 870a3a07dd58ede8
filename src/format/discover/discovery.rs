//! What a path leads to: the files around it, and the checkpoint that it means.

use super::{Candidate, Folder, names};
use crate::storage::{File, Listing, Source, split_path};
use crate::{Result, payload};

/// The checkpoints in or around a path.
#[derive(Clone)]
pub struct Discovery {
    /// The files.
    pub folder: Folder,
    /// The checkpoint that the path means, or why there is none.
    pub meant: Result<Candidate>,
    /// Whether the path is a folder, which means its newest checkpoint.
    pub is_folder: bool,
    /// What a user should know of how the files were found.
    pub notes: Vec<String>,
}

impl Discovery {
    /// For a `listing` of the folder `path`.
    pub(crate) async fn of_folder(source: &dyn Source, listing: Listing, path: &str) -> Self {
        let folder = Folder::scan(source, listing).await;
        let meant = folder
            .newest()
            .cloned()
            .map_err(|reason| if path.is_empty() { reason } else { reason.within(path) });
        let lost = meant.iter().flat_map(|newest| folder.lost_after(newest));
        let notes = lost.map(|prefix| without_index(&prefix)).collect();
        Self { folder, meant, is_folder: true, notes }
    }

    /// For a `listing` of [what is around](Self::folder_around) the prefix or file `path`.
    pub(crate) async fn of_prefix(source: &dyn Source, listing: Listing, path: &str) -> Self {
        let folder = Folder::scan(source, listing).await;
        let meant = folder.named(source, path).await.cloned();
        Self { folder, meant, is_folder: false, notes: Vec::new() }
    }

    /// For a `listing` that holds `path`, whatever that is, and perhaps much else.
    pub(crate) async fn among(source: &dyn Source, mut listing: Listing, path: &str) -> Self {
        if !Self::keep_folder(&mut listing.files, path) {
            return Self::of_prefix(source, listing, path).await;
        }
        Self::of_folder(source, listing, path).await
    }

    /// Whether `path` is a folder among `files`. If so, those that cannot belong to it are removed.
    pub(crate) fn keep_folder(files: &mut Vec<File>, path: &str) -> bool {
        let inside = inside(path);
        let index = format!("{path}.index");
        let is_folder = path == inside
            || files.iter().all(|file| *file.path != index)
                && files.iter().any(|file| file.path.starts_with(&inside));
        if is_folder {
            let model = Self::model_above(&inside);
            files.retain(|file| {
                file.path.starts_with(&inside)
                    || model.is_some_and(|model| Self::is_beside_variables(model, file))
            });
        }
        is_folder
    }

    /// A digest of what an open checkpoint may remark on besides its own files: the notes, and unfinished saves.
    pub(crate) fn surroundings(&self) -> u64 {
        let unfinished = self.folder.candidates.iter().filter(|candidate| !candidate.is_finished());
        let labels: Vec<&String> = unfinished.map(|candidate| &candidate.label).collect();
        farmhash2::fingerprint64(&payload::encode(&(&self.notes, labels)))
    }

    /// Leaves out of the labels where `path` is, so that a link to a step holds under another port or proxy.
    pub(crate) fn with_short_labels(mut self, path: &str) -> Self {
        let place = if self.is_folder { inside(path) } else { split_path(path).0.into() };
        for candidate in self.folder.candidates.iter_mut().chain(&mut self.meant) {
            candidate.label = candidate.label.strip_prefix(&place).unwrap_or(&candidate.label).into();
        }
        self
    }

    /// The folder to list for the prefix or file `path`. A checkpoint may reach beyond the folder of one of its files.
    pub fn folder_around(path: &str) -> &str {
        let place = split_path(path).0;
        let (above, name) = split_path(place.trim_end_matches('/'));
        let is_companion = names::is_companion_folder(name) && name != names::DELTA_FOLDER;
        if is_companion && !above.ends_with("://") { above } else { place }
    }

    /// Whether `file` is the graph, the config or an asset of the SavedModel in the folder `model`.
    pub(crate) fn is_beside_variables(model: &str, file: &File) -> bool {
        file.path.strip_prefix(model).is_some_and(|name| {
            name.starts_with("saved_model.pb")
                || name == crate::format::vocabulary::KERAS_METADATA
                || name.starts_with("assets/")
        })
    }

    /// The SavedModel of which `folder` is the variables.
    pub(crate) fn model_above(folder: &str) -> Option<&str> {
        folder.strip_suffix("variables/").filter(|model| model.is_empty() || model.ends_with('/'))
    }
}

/// What to say of the step `prefix`, which has data files and no index.
pub(crate) fn without_index(prefix: &str) -> String {
    format!(
        "{prefix} has data files but no index, so it cannot be restored: its save has not ended, or the index is lost."
    )
}

/// How the paths in the folder `path` start.
pub fn inside(path: &str) -> String {
    if path.is_empty() { String::new() } else { format!("{}/", path.trim_end_matches('/')) }
}
