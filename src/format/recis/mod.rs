//! RecIS: blocks in safetensors files, an index of which file has each, and keys that make tables of them.

mod table;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::found::TensorKind;
use super::saves::{Contents, Save, data_files};
use super::{Folder, names, safetensors};
use crate::problem::{Problem, ProblemKind};
use crate::storage::{File, Source, split_path};
use crate::stored::Reader;
use crate::table::Tensor;
use crate::{Error, Result, error, text};

/// The file that is written last.
pub(super) const INDEX: &str = "index";
/// The file with the key of each block. That of one rank has the rank before this.
pub(super) const KEYS: &str = "tensorkey.json";
/// How the name of a plain tensor's block ends.
const PLAIN: &str = "^ ";

#[derive(Deserialize)]
struct Index {
    /// A number for each file.
    #[serde(default)]
    file_index: BTreeMap<String, u64>,
    /// The number of each block's file.
    #[serde(default)]
    block_index: BTreeMap<String, u64>,
}

/// Whether `name` is that of one rank's index, which is JSON and not TensorFlow's.
fn is_rank_index(name: &str) -> bool {
    let rank = name.strip_prefix("ckpt-").and_then(|rest| rest.strip_suffix(".index"));
    rank.is_some_and(|rank| rank.len() == 7 && names::digits::<u32>(rank).is_some())
}

fn is_keys(name: &str) -> bool {
    name.strip_suffix(KEYS).is_some_and(|rank| rank.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Whether a file called `name` would list blocks or their keys.
pub(super) fn is_index(name: &str) -> bool {
    name == INDEX || is_rank_index(name) || is_keys(name)
}

/// Whether `name` is that of a data file, whose numbers have six digits.
pub(super) fn is_data(name: &str) -> bool {
    let stem =
        name.strip_suffix(safetensors::ENDING).filter(|stem| stem.len() == "model-000000-of-000000".len());
    stem.and_then(names::shard_suffix).is_some_and(|(stem, _)| stem == "model")
}

/// Whether `files`, which are in one folder, are a save.
pub(super) fn is_folder(files: &[&File]) -> bool {
    files.iter().any(|file| is_keys(file.name()) || is_data(file.name()))
}

/// The folders that a run's file `checkpoint` names, the newest first. TensorFlow's has fields, and gives none.
pub(super) async fn listed_steps(source: &dyn Source, file: &File) -> Result<Vec<String>> {
    const MOST_BYTES: u64 = 4 << 20;
    let bytes = source.head(file, MOST_BYTES).await?;
    let is_name = |line: &&str| {
        !line.is_empty()
            && line.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
            && !line.starts_with('.')
    };
    Ok(str::from_utf8(&bytes)
        .unwrap_or_default()
        .lines()
        .map(str::trim)
        .filter(is_name)
        .rev()
        .map(String::from)
        .collect())
}

/// What the indexes and keys of a save say.
#[derive(Default)]
struct Listed {
    /// The path of each block's file.
    files: BTreeMap<String, String>,
    /// The key of each block of a table.
    keys: BTreeMap<String, String>,
}

impl Listed {
    async fn add(&mut self, source: &dyn Source, file: &File) -> Result<()> {
        if is_keys(file.name()) {
            let keys: Option<BTreeMap<String, String>> = data_files::json(source, file).await?;
            self.keys.extend(keys.into_iter().flatten());
        } else if let Some(index) = data_files::json::<Option<Index>>(source, file).await? {
            let names: BTreeMap<u64, &String> =
                index.file_index.iter().map(|(name, number)| (*number, name)).collect();
            for (block, number) in index.block_index {
                let name = names
                    .get(&number)
                    .ok_or_else(|| error!(Damaged, "expected a file with the number {number}, found none"));
                let path = name.and_then(|name| data_files::beside(split_path(&file.path).0, name));
                self.files.insert(block, path.map_err(|reason| data_files::damaged(reason, file.name()))?);
            }
        }
        Ok(())
    }
}

/// The paths of the data files that the indexes of `save` name, as far as those can be read.
pub(super) async fn data_paths(source: &dyn Source, save: &Save) -> Vec<String> {
    let mut listed = Listed::default();
    for file in save.indexes.iter().filter(|file| !is_keys(file.name())) {
        _ = listed.add(source, file).await;
    }
    Vec::from_iter(BTreeSet::from_iter(listed.files.into_values()))
}

/// Lists what `save` holds.
pub(super) async fn open(reader: &Reader, folder: &Folder, save: &Save) -> Result<Contents> {
    let mut contents = Contents::default();
    let mut listed = Listed::default();
    let is_finished = save.is_finished();
    // The files of single ranks are what is left of a save that did not get to merge them.
    for file in save.indexes.iter().filter(|file| !is_finished || [INDEX, KEYS].contains(&file.name())) {
        if let Err(reason) = listed.add(&*reader.source, file).await {
            contents.lose(ProblemKind::DamagedIndex, &file.path, reason)?;
        }
    }
    let mut paths: BTreeSet<String> = listed.files.values().cloned().collect();
    if !is_finished || !contents.bundle.gaps.is_empty() {
        paths.extend(
            save.files(folder)
                .into_iter()
                .filter(|file| is_data(file.name()))
                .map(|file| file.path.to_string()),
        );
    }
    if !is_finished {
        let reason = error!(
            Damaged,
            "{} is missing, so the save did not finish, or was copied in part",
            save.index_path()
        );
        let advice = "RecIS cannot restore it. Restore the previous checkpoint; what the ranks did write can be read here.";
        contents
            .bundle
            .problems
            .push(Problem::error(ProblemKind::UnfinishedSave, &reason, advice).in_file(&save.index_path()));
        contents.bundle.gaps.push(reason);
    }
    let mut blocks = BTreeMap::new();
    for file in safetensors::read_files(reader, folder, &Vec::from_iter(paths), &mut contents).await? {
        let is_home = |tensor: &Tensor| listed.files.get(&*tensor.name).is_none_or(|path| *path == file.path);
        blocks
            .extend(file.tensors.into_iter().filter(is_home).map(|tensor| (tensor.name.to_string(), tensor)));
    }
    let lost = lost_blocks(&listed, &blocks, &mut contents)?;
    let keyless = Vec::from_iter(
        blocks.keys().filter(|name| !name.ends_with(PLAIN) && !listed.keys.contains_key(*name)),
    );
    if !keyless.is_empty() {
        let path = format!("{}{KEYS}", save.place);
        let state = if folder.file(&path).is_some() { "has no key for them" } else { "is missing" };
        let reason = error!(Damaged, "{} are in no table, because {KEYS} {state}", text::examples(&keyless));
        contents.lose(ProblemKind::DamagedIndex, &path, reason)?;
    }
    table::recognise(&listed.keys, &blocks, &lost, &mut contents)?;
    for (name, tensor) in blocks {
        let name = name.strip_suffix(PLAIN).map_or(tensor.name.clone(), Into::into);
        if listed.keys.contains_key(&*name) {
            contents.kinds.push((name.clone(), TensorKind::InTable));
        } else if name.starts_with("sparse_ada") {
            contents.optimizer_state.push(name.clone());
        }
        contents.bundle.tensors.push(Tensor { name, ..tensor });
    }
    Ok(contents)
}

/// Why each listed block that is not among `blocks` is not.
fn lost_blocks<'a>(
    listed: &'a Listed,
    blocks: &BTreeMap<String, Tensor>,
    contents: &mut Contents,
) -> Result<BTreeMap<&'a str, Error>> {
    let unusable = contents
        .bundle
        .shards
        .iter()
        .filter_map(|data| Some((data.file.path.to_string(), data.unusable.clone()?)));
    let unusable: BTreeMap<String, Error> = unusable.collect();
    let mut lost = BTreeMap::new();
    for block in BTreeSet::from_iter(listed.files.keys().chain(listed.keys.keys()))
        .into_iter()
        .filter(|block| !blocks.contains_key(*block))
    {
        let path = listed.files.get(block);
        let reason = match path.and_then(|path| unusable.get(path)) {
            Some(reason) => error!(Damaged, "{block} cannot be read: {reason}"),
            None => {
                let path = path.map_or(INDEX, String::as_str);
                let reason =
                    error!(Damaged, "expected the block {block} in {}, found none", split_path(path).1);
                contents.lose(ProblemKind::BadEntry, path, reason.clone())?;
                reason
            }
        };
        lost.insert(&**block, reason);
    }
    Ok(lost)
}
