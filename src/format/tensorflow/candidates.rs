//! Which files make up each of TensorFlow's checkpoints.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};

use super::{names, state, vocabulary};
use crate::format::discover::{Candidate, Folder, Form};
use crate::storage::{File, Source, split_path};
use crate::stored::sstable;
use crate::{Error, ErrorKind};

/// Files with no telling name whose ends are read to see if they are V1 checkpoints.
const MOST_PROBES: usize = 256;
/// How many of those are read at once, to hide latency.
const OVERLAP: usize = 16;

impl Candidate {
    /// The names of the saves in its folder that have no side files of their own, the newest first.
    pub(crate) fn sharers_of_side_files<'a>(&self, folder: &'a Folder) -> Vec<&'a str> {
        let shares = |other: &&Self| {
            matches!(other.form, Form::Bundle(_))
                && split_path(&other.prefix).0 == split_path(&self.prefix).0
                && !other.side_files(folder).1
        };
        folder.candidates.iter().filter(shares).map(|other| split_path(&other.prefix).1).collect()
    }

    /// Whether it is an incremental checkpoint on its own.
    pub(crate) fn is_delta(&self) -> bool {
        split_path(&self.prefix).0.trim_end_matches('/').ends_with(names::DELTA_FOLDER)
    }

    /// The folder of the SavedModel, if it is one's variables.
    pub fn saved_model(&self) -> Option<&str> {
        let folder = self.prefix.strip_suffix("variables")?;
        Some(folder.strip_suffix("variables/").unwrap_or(folder))
    }

    /// The file that holds its graph, if there is one.
    pub(crate) fn graph_file<'a>(&self, folder: &'a Folder) -> Option<&'a File> {
        if matches!(self.form, Form::Saves(_)) {
            return None;
        }
        let meta = |prefix: &str| folder.file(&format!("{prefix}.meta"));
        let saved_model = || folder.file(&format!("{}saved_model.pb", self.saved_model()?));
        meta(&self.prefix).or_else(|| meta(names::split_copy_mark(&self.prefix).0)).or_else(saved_model)
    }

    /// Its SavedModel's graph in text form, which is not read.
    pub(crate) fn text_graph_file<'a>(&self, folder: &'a Folder) -> Option<&'a File> {
        folder.file(&format!("{}saved_model.pbtxt", self.saved_model()?))
    }

    /// The TFRA side files that would belong to it, and whether their folder is named for its step alone.
    pub fn side_files<'a>(&self, folder: &'a Folder) -> (Vec<&'a File>, bool) {
        let inside = |place: String| folder.side_files_in(&place);
        match self.form {
            Form::SideFiles => return (inside(self.prefix.clone()), true),
            Form::Saves(_) => return (Vec::new(), true),
            _ => {}
        }
        let beside = split_path(&self.prefix).0;
        let of_step = self
            .step
            .map(|step| inside(format!("{beside}{}-{step}/", names::TFRA_FOLDER)))
            .unwrap_or_default();
        if !of_step.is_empty() {
            return (of_step, true);
        }
        let shared = inside(format!("{beside}{}/", names::TFRA_FOLDER));
        (if shared.is_empty() { inside(beside.into()) } else { shared }, false)
    }

    /// The files in which other trainers keep its tables, each with that trainer and the table's name.
    pub(crate) fn foreign_tables<'a>(
        &self,
        folder: &'a Folder,
    ) -> impl Iterator<Item = (&'a File, &'static str, String)> {
        let assets =
            self.saved_model().map_or(format!("{}.assets/", self.prefix), |model| format!("{model}assets/"));
        let monolith = folder.starting_with(&assets).iter();
        let easyrec = folder.starting_with(&format!("{}{}/", self.prefix, names::EASYREC_FOLDER)).iter();
        let monolith =
            monolith.filter_map(|file| Some((file, "Monolith", names::monolith_table(file.name())?)));
        monolith.chain(easyrec.filter_map(|file| Some((file, "EasyRec", names::easyrec_table(file.name())?))))
    }

    /// The files that its graph, or a Projector's config, may name as vocabularies. They are read only if it does.
    pub fn vocabulary_files<'a>(&self, folder: &'a Folder) -> Vec<&'a File> {
        let beside = split_path(&self.prefix).0;
        let mut files = Vec::from_iter(
            self.saved_model().into_iter().flat_map(|model| folder.starting_with(&format!("{model}assets/"))),
        );
        files.extend(
            self.saved_model()
                .and_then(|model| folder.file(&format!("{model}{}", vocabulary::KERAS_METADATA))),
        );
        if let Some(config) = folder.file(&format!("{beside}{}", vocabulary::PROJECTOR_CONFIG)) {
            let is_text = |file: &&File| {
                [".tsv", ".txt", ".csv"].iter().any(|ending| file.path.to_lowercase().ends_with(ending))
            };
            files.push(config);
            files.extend(
                folder
                    .starting_with(beside)
                    .iter()
                    .filter(|file| split_path(&file.path).0 == beside)
                    .filter(is_text),
            );
        }
        files
    }

    /// All its files.
    pub(in crate::format) fn bundle_files<'a>(&'a self, folder: &'a Folder) -> Vec<&'a File> {
        let listed = match &self.form {
            Form::Bundle(index) => std::slice::from_ref(index),
            Form::Parts(files) | Form::V1(files) => files,
            Form::SideFiles | Form::Saves(_) => &[],
        };
        let beside = folder.starting_with(&format!("{}-", self.prefix));
        let record = format!("{}.index", names::SSD_RECORD);
        let rows = format!("{}/", names::SSD_FOLDER);
        let records = beside.iter().filter(|file| file.path.ends_with(&record));
        let mut files: Vec<&File> = listed.iter().chain(&self.delta).chain(records).collect();
        let shards = |index: &&File| folder.shards_of(&names::prefix_of_index(&index.path)).into_values();
        files.extend(files.iter().flat_map(shards).collect::<Vec<_>>());
        let graph = self.graph_file(folder).or_else(|| self.text_graph_file(folder));
        let holds_rows =
            |file: &&File| split_path(&file.path).0.ends_with(&rows) && file.path.ends_with(".emb");
        files.extend(beside.iter().filter(holds_rows).chain(graph).chain(self.side_files(folder).0));
        files.extend(self.foreign_tables(folder).map(|(file, ..)| file));
        files
    }

    /// Whether the file at `path` is one of its own.
    pub(in crate::format) fn owns_in_bundle(&self, folder: &Folder, path: &str) -> bool {
        let is = |file: &File| *file.path == *path;
        let holds_tensors = match &self.form {
            Form::Bundle(_) => folder.shards_of(&self.prefix).into_values().any(is),
            Form::Parts(_) => path.strip_prefix(&self.label).is_some_and(|rest| rest.starts_with('/')),
            Form::V1(files) => files.iter().any(is),
            Form::SideFiles | Form::Saves(_) => false,
        };
        let ssd = path.contains(names::SSD_RECORD) || path.contains(names::SSD_FOLDER);
        holds_tensors
            || ssd && path.starts_with(&format!("{}-", self.prefix))
            || self.graph_file(folder).is_some_and(is)
            || self.saved_model().is_some_and(|model| split_path(path).0 == model && path.contains(".pb"))
            || self.side_files(folder).0.into_iter().any(is)
            || self.foreign_tables(folder).any(|(file, ..)| is(file))
    }
}

/// The checkpoints among `files` of `folder`. The prefixes that state files name are added to `newest`, and the files
/// that had to be read and could not be to `unread`.
pub(in crate::format) async fn find(
    source: &dyn Source,
    folder: &Folder,
    files: &[&File],
    newest: &mut BTreeSet<String>,
    unread: &mut Vec<(String, Error)>,
) -> Vec<Candidate> {
    let mut found = Vec::new();
    let mut parts: BTreeMap<String, Vec<File>> = BTreeMap::new();
    let mut side_folders = BTreeSet::new();
    let mut unknown = Vec::new();
    for file in files.iter().copied() {
        let (place, name) = split_path(&file.path);
        if let Some(prefix) = names::index_file(&file.path) {
            match names::part_of_save(&prefix) {
                Some((save, _)) => parts.entry(save.into()).or_default().push(file.clone()),
                None if prefix.ends_with(names::SSD_RECORD) => {}
                None => found.push(Candidate::new(&prefix, &prefix, Form::Bundle(file.clone()))),
            }
        } else if names::side_file(name).is_some() {
            side_folders.insert(place);
        } else if names::split_copy_mark(name).0 == "checkpoint" {
            match state::newest(source, file).await {
                Ok(name) => newest.extend(name.map(|name| format!("{place}{name}"))),
                Err(reason) => unread.push((file.path.to_string(), reason)),
            }
        } else if could_be_v1(file) {
            unknown.push(file);
        }
    }
    for (save, indexes) in parts {
        found.push(Candidate::new(&save, names::intended_prefix(&save), Form::Parts(indexes)));
    }
    for (prefix, files) in v1_files(source, unknown, unread).await {
        // TensorFlow reads the newer format where both share a prefix.
        if !found.iter().any(|candidate| candidate.prefix == prefix) {
            found.push(Candidate::new(prefix, prefix, Form::V1(files)));
        }
    }
    if !side_folders.is_empty() {
        for file in found.iter().flat_map(|candidate| candidate.side_files(folder).0.into_iter().next()) {
            side_folders.remove(split_path(&file.path).0);
        }
    }
    for place in side_folders {
        let label = if place.is_empty() { "side files" } else { place.trim_end_matches('/') };
        found.push(Candidate { step: names::step(label), ..Candidate::new(label, place, Form::SideFiles) });
    }
    found
}

/// Puts "full checkpoint plus delta" before each folder's newest full checkpoint, where a restore would apply one.
pub(in crate::format) fn apply_deltas(
    mut found: Vec<Candidate>,
    newest: &BTreeSet<String>,
) -> Vec<Candidate> {
    let deltas: Vec<Candidate> =
        found.iter().filter(|delta| delta.is_delta() && newest.contains(&delta.prefix)).cloned().collect();
    for delta in deltas {
        let place = split_path(split_path(&delta.prefix).0.trim_end_matches('/')).0;
        let is_base =
            |base: &Candidate| matches!(base.form, Form::Bundle(_)) && split_path(&base.prefix).0 == place;
        if let (Some(at), Form::Bundle(index)) = (found.iter().position(is_base), delta.form)
            && found[at].step.is_some()
            && delta.step > found[at].step
        {
            let label = [&*found[at].label, split_path(&delta.prefix).1].join(names::WITH_DELTA);
            found.insert(at, Candidate { label, step: delta.step, delta: Some(index), ..found[at].clone() });
        }
    }
    found
}

fn could_be_v1(file: &File) -> bool {
    const LONGEST_EXTENSION: usize = 7;
    let ending = file.name().rsplit_once('.').map_or("", |(_, ending)| ending);
    let other = ending.starts_with("data-")
        || !ending.is_empty()
            && ending.len() <= LONGEST_EXTENSION
            && ending.bytes().all(|byte| byte.is_ascii_alphabetic())
            && !matches!(ending, "ckpt" | "model" | "chkp" | "chk");
    file.size > sstable::FOOTER_BYTES
        && !other
        && !file.path.contains("assets/")
        && !file.name().contains("tfevents")
}

async fn v1_files<'a>(
    source: &dyn Source,
    mut unknown: Vec<&'a File>,
    unread: &mut Vec<(String, Error)>,
) -> BTreeMap<&'a str, Vec<File>> {
    unknown.sort_by_key(|file| (!file.name().contains("ckpt"), file.path.matches('/').count()));
    let probe =
        async |file: &'a File| (file, source.read(file, file.size - sstable::FOOTER_BYTES..file.size).await);
    let probed: Vec<_> =
        stream::iter(unknown.into_iter().take(MOST_PROBES)).map(probe).buffered(OVERLAP).collect().await;
    let mut by_prefix: BTreeMap<_, Vec<File>> = BTreeMap::new();
    for (file, tail) in probed {
        match tail {
            Ok(tail) if sstable::has_magic(&tail) => {
                let prefix = names::shard_suffix(&file.path).map_or(&*file.path, |(stem, _)| stem);
                by_prefix.entry(prefix).or_default().push(file.clone());
            }
            // One that is being written, such as a log, is no finished checkpoint.
            Err(reason) if reason.kind != ErrorKind::Changed => unread.push((file.path.to_string(), reason)),
            _ => {}
        }
    }
    by_prefix
}
