//! safetensors: one file, several with an index, or a file of chunks from each rank.

mod header;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, stream};
pub use header::{DTYPES, Header, METADATA};
pub(super) use header::{MARK_BYTES, is_one};
use serde::Deserialize;

use super::discover::foreign::StandIn;
use super::saves::{Contents, Save, data_files};
use super::{Folder, names};
use crate::problem::{Problem, ProblemKind};
use crate::storage::{File, Source, split_path};
use crate::stored::{Cells, Reader, Tile};
use crate::table::{StoredSlice, Tensor};
use crate::{Result, bail, error, limits, text};

/// How its files' names end.
pub(super) const ENDING: &str = ".safetensors";
/// How the name of an index ends.
pub(super) const INDEX_ENDING: &str = ".safetensors.index.json";
/// The key of the metadata that says where each chunk starts.
const SHARDING: &str = "DCP_SHARDING_INFO";
/// Headers that are read at once, to hide latency.
const OVERLAP: usize = 16;

/// Which file each tensor is in.
#[derive(Deserialize)]
pub(super) struct Index {
    weight_map: BTreeMap<String, String>,
    /// Has the name under which each tensor is stored that shared its memory with another.
    #[serde(default)]
    metadata: Option<BTreeMap<String, serde_json::Value>>,
}

impl Index {
    pub async fn read(source: &dyn Source, file: &File) -> Result<Self> {
        data_files::json(source, file).await
    }

    /// The paths of its files, which lie in `place`.
    pub fn paths(&self, place: &str) -> Result<Vec<String>> {
        let path = |name: &String| match name.ends_with(ENDING) {
            true => data_files::beside(place, name),
            false => bail!(Damaged, "expected the index to name {ENDING} files, found {name:?}"),
        };
        BTreeSet::from_iter(self.weight_map.values()).into_iter().map(path).collect()
    }
}

/// Whether the file called `name` holds one rank's chunks, as `shard-00002-model-00001-of-00001.safetensors` does.
pub(super) fn holds_chunks(name: &str) -> bool {
    let rank = name.strip_prefix("shard-").and_then(|rest| rest.split_once('-'));
    rank.is_some_and(|(rank, _)| names::digits::<u32>(rank).is_some()) && name.ends_with(ENDING)
}

/// Lists what `save` holds.
pub(super) async fn open(reader: &Reader, folder: &Folder, save: &Save) -> Result<Contents> {
    let mut contents = Contents::default();
    let mut listed = BTreeMap::new();
    let mut paths = save.data.clone();
    if let [file] = &save.indexes[..] {
        let index = Index::read(&*reader.source, file).await?;
        paths = index.paths(&save.place).map_err(|reason| reason.within(file.name()))?;
        let tied = index
            .metadata
            .into_iter()
            .flatten()
            .filter_map(|(name, stored)| Some((name, stored.as_str()?.to_owned())));
        contents.tied = tied
            .filter(|(name, stored)| {
                index.weight_map.contains_key(stored) && !index.weight_map.contains_key(name)
            })
            .collect();
        listed = index.weight_map;
    } else if let Some((stem, last)) = names::shard_suffix(paths[0].trim_end_matches(ENDING))
        .filter(|_| !holds_chunks(split_path(&paths[0]).1))
    {
        limits::check("shards", last.of.into(), limits::SLICES)?;
        if last.of > 1 {
            let index = format!("{stem}{INDEX_ENDING}");
            let advice =
                "A loader needs it to find the files. Add it beside them; they can be read here without it.";
            contents.bundle.problems.push(
                Problem::warning(ProblemKind::UnfinishedSave, format!("{index} is missing"), advice)
                    .in_file(&index),
            );
        }
        let all = (1..=last.of).map(|number| format!("{stem}-{number:05}-of-{:05}{ENDING}", last.of));
        paths = if paths.len() < last.of as usize {
            BTreeSet::from_iter(all.chain(paths.clone())).into_iter().collect()
        } else {
            paths.clone()
        };
    }
    let files = read_files(reader, folder, &paths, &mut contents).await?;
    if let ([], Some(reason)) = (&files[..], contents.bundle.gaps.first()) {
        return Err(reason.clone());
    }
    // A lost file may have had the last chunk of any tensor, so those that are left do not tell a shape.
    let is_partial = !contents.bundle.gaps.is_empty();
    let mut tensors: BTreeMap<Arc<str>, Tensor> = BTreeMap::new();
    for SafeFile { path, tensors: stored, mut metadata } in files {
        let file = split_path(&path).1;
        let starts = metadata.remove(SHARDING).map(|json| serde_json::from_str(&json)).transpose();
        let starts: Option<BTreeMap<String, ChunkStart>> =
            starts.map_err(|reason| data_files::damaged(reason.into(), file))?;
        // A loader goes by the index, so a stale copy in another file does not count.
        for mut tensor in
            stored.into_iter().filter(|tensor| listed.get(&*tensor.name).is_none_or(|home| home == file))
        {
            let mut start = starts.as_ref().and_then(|starts| starts.get(&*tensor.name));
            if is_partial && let Some(ChunkStart { saved_offsets }) = start.take() {
                tensor.name = format!("{} at {}", tensor.name, text::shape(saved_offsets)).into();
            }
            add(&mut tensors, tensor, start).map_err(|reason| data_files::damaged(reason, file))?;
        }
        contents.metadata.extend(metadata.into_iter().map(|(key, value)| (key, format!("{value:?}"))));
    }
    report_unfound(&listed, &tensors, save, &mut contents)?;
    if paths.iter().any(|path| holds_chunks(split_path(path).1)) {
        contents.notes.push(match is_partial {
true => "With a file lost, no whole shape is known, so each chunk is listed as a tensor.".into(),
false => "Whole shapes are inferred from the chunks, so the loss of the last rank's file would not show.".into(),
});
    }
    contents.bundle.tensors = tensors
        .into_values()
        .map(|tensor| Tensor::of_slices(tensor.name, tensor.dtype, &tensor.shape, tensor.slices))
        .collect();
    Ok(contents)
}

#[derive(Deserialize)]
struct ChunkStart {
    saved_offsets: Vec<u64>,
}

/// Adds `tensor` to `all`, as the chunk at `start` if that is given.
fn add(all: &mut BTreeMap<Arc<str>, Tensor>, mut tensor: Tensor, start: Option<&ChunkStart>) -> Result<()> {
    let name = tensor.name.clone();
    if let Some(ChunkStart { saved_offsets: start }) = start {
        tensor.shape =
            start.iter().zip(&tensor.shape).map(|(start, len)| start.saturating_add(*len)).collect();
        let tile = &mut tensor.slices[0].tile;
        if start.len() != tile.shape.len() {
            bail!(
                Damaged,
                "expected {name} to start on each axis of {}, found {}",
                text::shape(&tile.shape),
                text::shape(start)
            );
        } else if tile.cells.len == 0 {
            // Its start means nothing.
            tensor.shape.clone_from(&tile.shape);
        } else {
            tile.start.clone_from(start);
        }
    }
    let whole = all.entry(name.clone()).or_insert_with(|| Tensor { slices: Vec::new(), ..tensor.clone() });
    if (whole.dtype, whole.shape.len()) != (tensor.dtype, tensor.shape.len()) {
        bail!(Damaged, "expected {name} to have the type and the axes that it has in another file");
    }
    whole.shape.iter_mut().zip(tensor.shape).for_each(|(whole, end)| *whole = end.max(*whole));
    if whole.dtype.elements_in(&whole.shape).is_none() {
        bail!(
            Damaged,
            "expected {name} to have a shape whose elements can be counted, found {}",
            text::shape(&whole.shape)
        );
    }
    whole.slices.extend(
        tensor.slices.into_iter().filter(|StoredSlice { tile: Tile { cells, .. }, .. }| cells.len > 0),
    );
    limits::check("chunks", whole.slices.len() as u64, limits::SLICES)
}

/// Reports the tensors that an index lists and that their files do not have.
fn report_unfound(
    listed: &BTreeMap<String, String>,
    tensors: &BTreeMap<Arc<str>, Tensor>,
    save: &Save,
    contents: &mut Contents,
) -> Result<()> {
    let mut by_file: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (name, file) in listed.iter().filter(|(name, _)| !tensors.contains_key(name.as_str())) {
        by_file.entry(file).or_default().push(name);
    }
    for (file, names) in by_file {
        let path = format!("{}{file}", save.place);
        match contents.bundle.problems.iter_mut().find(|problem| problem.file.as_ref() == Some(&path)) {
            Some(problem) => problem.message += &format!(". It should hold {}", text::examples(&names)),
            None => {
                let reason = error!(
                    Damaged,
                    "expected {} in {file}, as the index says, found none",
                    text::examples(&names)
                );
                contents.lose(ProblemKind::MissingTensor, &path, reason)?;
            }
        }
    }
    Ok(())
}

/// What one file holds.
pub(super) struct SafeFile {
    pub path: String,
    pub tensors: Vec<Tensor>,
    pub metadata: BTreeMap<String, String>,
}

/// Reads the headers of the files at `paths`. Those that are missing or damaged are noted in `contents`.
pub(super) async fn read_files(
    reader: &Reader,
    folder: &Folder,
    paths: &[String],
    contents: &mut Contents,
) -> Result<Vec<SafeFile>> {
    let read = async |path: &String| {
        let file = folder.file(path)?;
        Some(match Header::read(reader, file, 0).await {
            Err(_) if let Some(text) = StandIn::read(&*reader.source, file).await => {
                Err((text.kind(), error!(Damaged, "{} is {text}", file.name())))
            }
            header => {
                header.map_err(|reason| (ProblemKind::DamagedIndex, data_files::damaged(reason, file.name())))
            }
        })
    };
    let mut headers = stream::iter(paths).map(read).buffered(OVERLAP).zip(stream::iter(paths));
    let mut files = Vec::new();
    while let Some((header, path)) = headers.next().await {
        let missing =
            || Err((ProblemKind::MissingShard, error!(Damaged, "{} is missing", split_path(path).1)));
        match header.unwrap_or_else(missing) {
            Ok(header) => files.push(tensors_of(reader, folder, path, header, contents).await?),
            Err((kind, reason)) => {
                contents.bundle.shards.push(data_files::unusable(folder, path, None, reason.clone()));
                contents.lose(kind, path, reason)?;
            }
        }
    }
    Ok(files)
}

async fn tensors_of(
    reader: &Reader,
    folder: &Folder,
    path: &str,
    header: Header,
    contents: &mut Contents,
) -> Result<SafeFile> {
    let data = data_files::listed(reader, folder, path, None, header.end(), contents).await;
    let name = data.file.name();
    if let Err(reason) = header.require_contiguous() {
        let advice = "The safetensors library refuses the file, and tensors that overlap have wrong values. Copy it again.";
        contents
            .bundle
            .problems
            .push(Problem::error(ProblemKind::BadEntry, reason.within(name), advice).in_file(path));
    } else if data.file.size > header.end() {
        let message = format!(
            "{name} is longer than its tensors: they end at {}, and it has {} bytes",
            text::count(header.end()),
            text::count(data.file.size)
        );
        let advice =
            "The safetensors library refuses the file. It may have been written over another; copy it again.";
        contents
            .bundle
            .problems
            .push(Problem::error(ProblemKind::OversizedShard, message, advice).in_file(path));
    }
    let mut tensors = Vec::new();
    for (name, entry) in header.entries {
        let name = name.into();
        let cells = match entry.cells(&name, &data) {
            Ok(cells) => cells,
            Err(reason) => Cells::unreadable(
                entry.dtype,
                entry.shape.iter().product(),
                contents.bad_entry(&name, &data.file, reason)?,
            ),
        };
        tensors.push(Tensor::whole(name, &entry.shape, cells));
    }
    Ok(SafeFile { path: path.into(), tensors, metadata: header.metadata })
}
