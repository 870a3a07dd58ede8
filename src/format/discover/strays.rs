//! Files that arrive apart from their index: where each would lie, by its name.

use super::{Candidate, Folder, Form, names};
use crate::storage::{File, split_path};

/// What must hold, besides its name, for a stray file to be a checkpoint's.
pub(crate) enum Proof {
    /// It matches the checksums in this index.
    Checksums(File),
    /// The checkpoint lacks side files.
    LacksSideFiles,
    /// Nothing more can be known.
    Name,
}

/// Whether the file at `path` could be part of some checkpoint, without making one.
pub(crate) fn is_stray(path: &str) -> bool {
    let name = names::split_copy_mark(split_path(path).1).0;
    names::is_index_or_data(path)
        || [".meta", ".emb", "saved_model.pb", "saved_model.pbtxt"]
            .iter()
            .any(|ending| name.ends_with(ending))
        || path.contains(&format!("{}/", names::EASYREC_FOLDER))
}

/// Whether the file at `path` can be read without an index.
pub(crate) fn opens_alone(path: &str) -> bool {
    names::side_file(split_path(path).1).is_some()
}

/// Whether the name of the file at `path` says nothing of its checkpoint, so that only its folder can.
pub(crate) fn is_named_by_number(path: &str) -> bool {
    path.ends_with(".emb") && !path.contains('/')
}

/// Whether the file at `path` says which of a folder's checkpoints is the newest.
pub(crate) fn is_state_file(path: &str) -> bool {
    names::split_copy_mark(split_path(path).1).0 == "checkpoint"
}

/// Whether some index has checksums for the file at `path`.
pub(crate) fn has_checksums(path: &str) -> bool {
    names::data_file(path).is_some_and(|(prefix, _)| !prefix.ends_with(names::SSD_RECORD))
}

/// The indexes of `candidate`, which other files join.
pub(crate) fn indexes(candidate: &Candidate) -> &[File] {
    match &candidate.form {
        Form::Bundle(index) => std::slice::from_ref(index),
        Form::Parts(indexes) => indexes,
        Form::V1(_) | Form::SideFiles | Form::Saves(_) => &[],
    }
}

/// Whether `candidate` is side files and nothing else, so that an index may yet claim them.
pub(crate) fn is_only_strays(candidate: &Candidate) -> bool {
    candidate.form == Form::SideFiles
}

/// The free place in `folder` where the file at `stray` would lie if it were one of `candidate`.
pub(crate) fn place_for(stray: &str, candidate: &Candidate, folder: &Folder) -> Option<(String, Proof)> {
    let (beside, stem) = split_path(&candidate.prefix);
    let stem = names::split_copy_mark(stem).0;
    let (stray_folder, name) = split_path(stray);
    let (place, proof) = if has_checksums(stray) {
        data_place(name, candidate, folder)?
    } else if indexes(candidate).is_empty() {
        return None;
    } else if names::side_file(name).is_some() {
        (side_folder(stray_folder, candidate, folder)? + name, Proof::LacksSideFiles)
    } else if let Some(start) = named_after(stray, stem) {
        (format!("{beside}{}", &stray[start..]), Proof::Name)
    } else if candidate.graph_file(folder).is_some() {
        return None;
    } else if names::split_copy_mark(name).0.strip_suffix(".meta") == Some(stem) {
        (format!("{}.meta", candidate.prefix), Proof::Name)
    } else if name.starts_with("saved_model.pb") {
        (format!("{}{}", candidate.saved_model()?, names::split_copy_mark(name).0), Proof::Name)
    } else {
        return None;
    };
    folder.file(&place).is_none().then_some((place, proof))
}

fn data_place(name: &str, candidate: &Candidate, folder: &Folder) -> Option<(String, Proof)> {
    let (stem, shard) = names::data_file(name)?;
    indexes(candidate).iter().find_map(|index| {
        let prefix = names::prefix_of_index(&index.path);
        let fits = names::split_copy_mark(split_path(&prefix).1).0 == names::split_copy_mark(&stem).0;
        let is_free = || !folder.shards_of(&prefix).contains_key(&shard);
        (fits && is_free()).then(|| (names::data_path(&prefix, shard), Proof::Checksums(index.clone())))
    })
}

/// The folder for the side files of `candidate`, unless those in `stray_folder` are marked as another step's.
fn side_folder(stray_folder: &str, candidate: &Candidate, folder: &Folder) -> Option<String> {
    let name = split_path(stray_folder.trim_end_matches('/')).1;
    let step = names::step(name).filter(|_| name.starts_with(names::TFRA_FOLDER));
    if step.is_some() && step != candidate.step {
        return None;
    }
    let beside = split_path(&candidate.prefix).0;
    Some(match (candidate.side_files(folder).0.first(), step) {
        (Some(present), _) => split_path(&present.path).0.into(),
        (None, Some(_)) => format!("{beside}{name}/"),
        (None, None) => format!("{beside}{}/", names::TFRA_FOLDER),
    })
}

/// Where, in `path`, the name of an SSD file or an EasyRec folder of the checkpoint `stem` starts.
fn named_after(path: &str, stem: &str) -> Option<usize> {
    let start =
        path.rfind(&format!("{stem}-")).filter(|start| *start == 0 || path[..*start].ends_with('/'))?;
    let name = path[start + stem.len()..].split('/').next()?;
    (name.contains(names::SSD_RECORD) || name.ends_with(names::SSD_FOLDER) || name == names::EASYREC_FOLDER)
        .then_some(start)
}
