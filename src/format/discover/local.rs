//! Discovery on a disk and in stores, where folders can be listed.

use super::discovery::inside;
use super::{Candidate, Discovery, Folder, Form, names, state};
use crate::storage::disk::{self, Disk};
use crate::storage::http::Remote;
use crate::storage::http::network::Network;
use crate::storage::{File, Listing, Source, split_path, stores};
use crate::stored::sstable;
use crate::{Result, bail};

/// Whether a subfolder called `name` is searched for checkpoints.
fn is_searched(name: &str) -> bool {
    !matches!(name, ".git" | "node_modules")
}

/// Whether `path` means a folder. A prefix wins over a folder of the same name, as it does in TensorFlow.
pub(crate) fn is_folder(path: &str) -> bool {
    disk::os_path(path).is_dir() && !disk::os_path(&format!("{path}.index")).exists()
}

/// The files in the folder `path`, or else those around it.
pub(crate) fn list(path: &str, is_folder: bool) -> Result<Listing> {
    match is_folder {
        true => disk::list(&inside(path), &is_searched),
        false => disk::list(Discovery::folder_around(path), &names::is_companion_folder),
    }
}

pub(crate) async fn on_disk(path: &str) -> Result<Discovery> {
    let is_folder = is_folder(path);
    let mut listing = list(path, is_folder)?;
    if !is_folder {
        return Ok(Discovery::of_prefix(&Disk::default(), listing, path).await);
    }
    if let Some(model) = Discovery::model_above(&inside(path)) {
        let beside = disk::list(model, &|name| name == "assets")?.files.into_iter();
        listing.files.extend(beside.filter(|file| Discovery::is_beside_variables(model, file)));
    }
    Ok(Discovery::of_folder(&Disk::default(), listing, path).await)
}

/// The files in and around `path`, since a store does not tell whether that is a folder.
pub(crate) async fn list_in_store(remote: &Remote<Network>, path: &str) -> Result<Listing> {
    let inside = inside(path);
    let mut listing = stores::list(remote, &inside, &is_searched).await?;
    if path != inside {
        match stores::list(remote, Discovery::folder_around(path), &names::is_companion_folder).await {
            Ok(around) => listing.files.extend(around.files),
            // A policy may allow listing the folder alone.
            Err(_) if !listing.files.is_empty() => {}
            Err(reason) => return Err(reason),
        }
    } else if let Some(model) = Discovery::model_above(&inside) {
        listing.files.extend(stores::list(remote, model, &|name| name == "assets").await?.files);
    }
    listing.files.sort();
    listing.files.dedup_by(|a, b| a.path == b.path);
    Ok(listing)
}

/// Those of `files` that are part of a checkpoint: of the one that `only` names, or of any. Then those that
/// [may be its vocabularies](Candidate::vocabulary_files).
pub async fn checkpoint_files(
    source: &dyn Source,
    files: Vec<File>,
    only: Option<&str>,
) -> Result<[Vec<File>; 2]> {
    let folder = Folder::scan(source, files).await;
    let candidates = match only {
        Some(path) => std::slice::from_ref(standing_alone(folder.named(source, path).await?, &folder)?),
        None => &folder.candidates,
    };
    let mut found = Vec::new();
    let mut vocabularies = Vec::new();
    for candidate in candidates {
        if is_genuine(source, &folder, candidate).await {
            found.extend(candidate.files(&folder).into_iter().cloned());
            vocabularies.extend(candidate.vocabulary_files(&folder).into_iter().cloned());
        }
    }
    if candidates.is_empty() {
        // They show that it is the index that is missing.
        found.extend(folder.files().iter().filter(|file| names::data_file(&file.path).is_some()).cloned());
    }
    if only.is_none() {
        for file in folder.files().iter().filter(|file| file.name() == "checkpoint") {
            if matches!(state::newest(source, file).await, Ok(Some(_))) {
                found.push(file.clone());
            }
        }
    }
    Ok([found, vocabularies])
}

/// Refuses a step whose side files are a later step's. Without that step, they would be taken for its own.
fn standing_alone<'a>(candidate: &'a Candidate, folder: &Folder) -> Result<&'a Candidate> {
    let (side_files, is_per_step) = candidate.side_files(folder);
    let name = split_path(&candidate.prefix).1;
    if !is_per_step
        && !side_files.is_empty()
        && let [newest, _, ..] = candidate.sharers_of_side_files(folder)[..]
        && newest != name
    {
        bail!(
            Damaged,
            "the side files beside {name} were overwritten by {newest}, so its tables' rows are gone. Serve the \
             folder to read the rest of it"
        );
    }
    Ok(candidate)
}

/// Other programs write `.index` and `.pth` files too. A damaged index still counts if it has data files.
async fn is_genuine(source: &dyn Source, folder: &Folder, candidate: &Candidate) -> bool {
    let index = match &candidate.form {
        Form::Bundle(index) => index,
        Form::Saves(saves) => return saves[0].is_genuine(source).await,
        _ => return true,
    };
    let footer = index.size.saturating_sub(sstable::FOOTER_BYTES)..index.size;
    !folder.shards_of(&candidate.prefix).is_empty()
        || source.read(index, footer).await.is_ok_and(|footer| sstable::has_magic(&footer))
}

/// Whether the file at `path` is part of a checkpoint.
pub async fn is_checkpoint_file(path: &str) -> bool {
    let Ok(listing) = list(path, false) else { return false };
    let folder = Folder::scan(&Disk::default(), listing).await;
    folder.file(path).is_some() && folder.is_checkpoint_file(path)
}
