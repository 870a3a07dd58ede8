//! PyTorch's distributed checkpoints. The index leads to items, and each item is a `torch.save` file of its own.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::archive::{Archive, SavedTensor};
use super::metadata::{self, Chunk, Entry, Item};
use super::pickle::Pickle;
use crate::array::DType;
use crate::format::discover::foreign::StandIn;
use crate::format::saves::{Contents, Save, data_files};
use crate::format::{Folder, names, safetensors};
use crate::problem::ProblemKind;
use crate::storage::{File, Source};
use crate::stored::{Cells, DataFile, Layout, Reader, Segment, Tile};
use crate::table::{StoredSlice, Tensor};
use crate::{Error, Result, bail, error, limits, text};

/// The name of the index, and how those of single ranks end.
pub(in crate::format) const INDEX: &str = ".metadata";
/// So much of each end of an item holds all but its elements.
const END_BYTES: u64 = 1536;
/// Items whose ends are read ahead together.
const TOGETHER: usize = 512;
/// How many such groups are read at once, to hide latency.
const OVERLAP: usize = 4;
/// A larger value that is no tensor is verified by a check, but not shown.
const SHOWN_BYTES: u64 = 1 << 20;

/// The rank in the name of a data file, `__<rank>_<number>.distcp`.
pub(in crate::format) fn rank_of_data(name: &str) -> Option<u32> {
    names::digits(name.strip_suffix(".distcp")?.strip_prefix("__")?.split_once('_')?.0)
}

/// The rank in the name of one rank's index, `__<rank>.metadata`.
pub(in crate::format) fn rank_of_index(name: &str) -> Option<u32> {
    names::digits(name.strip_suffix(INDEX)?.strip_prefix("__")?)
}

/// Lists what `save` holds.
pub(in crate::format) async fn open(reader: &Reader, folder: &Folder, save: &Save) -> Result<Contents> {
    let mut contents = Contents::default();
    let entries = entries(reader, folder, save, &mut contents).await?;
    let mut wanted: Vec<Wanted<'_>> = Vec::new();
    for (name, entry) in &entries {
        match entry {
            Entry::Opaque(item) => wanted.push(Wanted { name, item, chunk: None }),
            Entry::Tensor { dtype, chunks, .. } => {
                wanted.extend(chunks.iter().map(|chunk| Wanted {
                    name,
                    item: &chunk.item,
                    chunk: Some((*dtype, chunk)),
                }));
            }
        }
    }
    wanted.sort_by_key(|wanted| (&wanted.item.file, wanted.item.bytes.start));
    let mut groups = Vec::new();
    for items in wanted.chunk_by(|a, b| a.item.file == b.item.file) {
        let name = &items[0].item.file;
        let end = items.iter().map(|wanted| wanted.item.bytes.end).max().unwrap_or(0);
        let data = data_files::listed(
            reader,
            folder,
            &data_files::beside(&save.place, name)?,
            rank_of_data(name),
            end,
            &mut contents,
        )
        .await;
        groups.extend(items.chunks(TOGETHER).map(|items| (data.clone(), items)));
    }
    let located = stream::iter(&groups).map(|(data, items)| locate(reader, data, items)).buffered(OVERLAP);
    let located: Vec<Vec<Result<Located>>> = located.try_collect().await?;
    let mut slices: HashMap<&str, Vec<StoredSlice>> = HashMap::new();
    for ((data, items), located) in groups.iter().zip(located) {
        for (wanted, located) in items.iter().zip(located) {
            let cells = add(&mut contents, data, wanted, located)?;
            if let Some((cells, (_, Chunk { start, shape, .. }))) = cells.zip(wanted.chunk) {
                let tile = Tile { start: start.clone(), shape: shape.clone(), cells };
                slices.entry(wanted.name).or_default().push(StoredSlice { tile, buckets: None });
            }
        }
    }
    for (name, entry) in &entries {
        if let Entry::Tensor { dtype, shape, .. } = entry {
            let slices = slices.remove(&**name).unwrap_or_default();
            contents.bundle.tensors.push(Tensor::of_slices(name.clone(), *dtype, shape, slices));
        }
    }
    Ok(contents)
}

/// The entries of its index, or those of all ranks' indexes together.
async fn entries(
    reader: &Reader,
    folder: &Folder,
    save: &Save,
    contents: &mut Contents,
) -> Result<BTreeMap<Arc<str>, Entry>> {
    if save.indexes.is_empty() {
        bail!(
            Damaged,
            "{}{INDEX} is missing, and without it the .distcp files have no names or shapes. It is a hidden file, so a copy \
             or a drop may have skipped it: bring it together with them. If there is none, the save did not finish",
            save.place
        );
    }
    let mut entries = BTreeMap::new();
    let mut parsed = stream::iter(&save.indexes)
        .map(|index| read_index(&*reader.source, index))
        .buffered(OVERLAP)
        .zip(stream::iter(&save.indexes));
    let mut failures = Vec::new();
    while let Some((listed, index)) = parsed.next().await {
        let merged = listed.and_then(|listed| {
            listed.into_iter().try_for_each(|(name, entry)| {
                merge(&mut entries, format!("{}{name}", save.prefix).into(), entry)
            })
        });
        failures.extend(merged.err().map(|reason| (index, data_files::damaged(reason, index.name()))));
    }
    if failures.len() == save.indexes.len() {
        return Err(failures.swap_remove(0).1);
    }
    failures
        .into_iter()
        .try_for_each(|(index, reason)| contents.lose(ProblemKind::DamagedIndex, &index.path, reason))?;
    let ranks: BTreeSet<u32> = save.indexes.iter().filter_map(|index| rank_of_index(index.name())).collect();
    if !ranks.is_empty() {
        let writers: BTreeSet<u32> =
            save.files(folder).into_iter().filter_map(|file| rank_of_data(file.name())).collect();
        for rank in writers.difference(&ranks) {
            let path = format!("{}__{rank}{INDEX}", save.place);
            contents.lose(
                ProblemKind::MissingPart,
                &path,
                error!(Damaged, "{path} is missing, so what rank {rank} saved has no names"),
            )?;
        }
        contents.notes.push(
            "Each rank has an index of its own. Restore it with as many ranks: one process fills only rank 0's chunks, and raises no error.".into(),
        );
    }
    Ok(entries)
}

/// The paths of the data files that the indexes of `save` name, as far as those can be read.
pub(in crate::format) async fn data_paths(source: &dyn Source, save: &Save) -> Vec<String> {
    let mut names = BTreeSet::new();
    for index in &save.indexes {
        for (_, entry) in read_index(source, index).await.unwrap_or_default() {
            match entry {
                Entry::Opaque(item) => _ = names.insert(item.file),
                Entry::Tensor { chunks, .. } => names.extend(chunks.into_iter().map(|chunk| chunk.item.file)),
            }
        }
    }
    names.iter().filter_map(|name| data_files::beside(&save.place, name).ok()).collect()
}

async fn read_index(source: &dyn Source, index: &File) -> Result<Vec<(String, Entry)>> {
    limits::check("bytes in a pickle", index.size, limits::PICKLE_BYTES)?;
    let bytes = source.read(index, 0..index.size).await?;
    match StandIn::of(&bytes) {
        Some(text) => bail!(Damaged, "it is {text}"),
        None => metadata::parse(&bytes),
    }
}

/// Adds one rank's `entry`. Of the copies that several ranks keep, the first counts.
fn merge(entries: &mut BTreeMap<Arc<str>, Entry>, name: Arc<str>, entry: Entry) -> Result<()> {
    match (entries.get_mut(&name), entry) {
        (None, entry) => _ = entries.insert(name, entry),
        (Some(Entry::Opaque(_)), Entry::Opaque(_)) => {}
        (
            Some(Entry::Tensor { dtype, shape, chunks }),
            Entry::Tensor { dtype: its_dtype, shape: its_shape, chunks: mut more },
        ) if (*dtype, &*shape) == (its_dtype, &its_shape) => {
            chunks.append(&mut more);
            chunks.sort_by(|a, b| a.start.cmp(&b.start));
            chunks.dedup_by(|a, b| (&a.start, &a.shape) == (&b.start, &b.shape));
            limits::check("chunks", chunks.len() as u64, limits::SLICES)?;
        }
        _ => bail!(Damaged, "expected {name} to have the type and shape that another rank gives it"),
    }
    Ok(())
}

/// An item, and what it should hold.
struct Wanted<'a> {
    name: &'a Arc<str>,
    item: &'a Item,
    /// `None` for an opaque value.
    chunk: Option<(DType, &'a Chunk)>,
}

enum Located {
    Elements(Cells),
    /// An opaque value, as text.
    Shown(String),
    /// The members of one that is too large for that.
    Large(Vec<Segment>),
}

/// Finds what each of `items`, which are in `data`, holds.
async fn locate(reader: &Reader, data: &Arc<DataFile>, items: &[Wanted<'_>]) -> Result<Vec<Result<Located>>> {
    let ends = |Range { start, end }: Range<u64>| {
        [start..end.min(start + END_BYTES), start.max(end.saturating_sub(END_BYTES))..end]
    };
    let ends = items.iter().flat_map(|wanted| ends(wanted.item.bytes.clone()));
    let held =
        reader.holding(Vec::from_iter(ends.map(|bytes| Segment::part_of(&data.file, bytes))).iter()).await;
    let mut block = None;
    let mut all = Vec::new();
    for wanted in items {
        all.push(match item_segment(data, wanted).fault() {
            Some(fault) => Err(fault),
            None => locate_one(&held, data, wanted, &mut block).await,
        });
    }
    reader.failure().map(|()| all)
}

fn item_segment(data: &Arc<DataFile>, wanted: &Wanted<'_>) -> Segment {
    Segment {
        tensor: wanted.name.clone(),
        data: data.clone(),
        ..Segment::part_of(&data.file, wanted.item.bytes.clone())
    }
}

/// `block` is the last safetensors header that was read, with its offset.
async fn locate_one(
    reader: &Reader,
    data: &Arc<DataFile>,
    wanted: &Wanted<'_>,
    block: &mut Option<(u64, safetensors::Header)>,
) -> Result<Located> {
    let Wanted { name, item: Item { bytes, .. }, chunk } = wanted;
    let Some((dtype, chunk)) = chunk else {
        let archive = Archive::open(reader, data, bytes.clone()).await?;
        return Ok(match bytes.end - bytes.start {
            ..=SHOWN_BYTES => Located::Shown(Pickle::parse(&archive.pickle(reader).await?)?.root().shown()?),
            _ => Located::Large(archive.segments(reader, name).await?),
        });
    };
    let head = reader
        .source
        .read(&data.file, bytes.start..data.file.size.min(bytes.start + safetensors::MARK_BYTES))
        .await?;
    let (shape, cells) = if safetensors::is_one(&head) {
        let (_, header) = match block.take().filter(|(offset, _)| *offset == bytes.start) {
            Some(same) => block.insert(same),
            None => {
                block.insert((bytes.start, safetensors::Header::read(reader, &data.file, bytes.start).await?))
            }
        };
        // The block has the name without the prefix that this save's names have here.
        let names = [&***name, name.split_once('/').map_or("", |(_, own)| own)];
        let entry = names.iter().find_map(|name| header.entries.get(*name));
        let entry =
            entry.ok_or_else(|| error!(Damaged, "expected it in the safetensors header, found none"))?;
        (entry.shape.clone(), entry.cells(name, data)?)
    } else {
        let archive = Archive::open(reader, data, bytes.clone()).await?;
        let pickle = archive.pickle(reader).await?;
        let pickle = Pickle::parse(&pickle)?;
        let saved =
            SavedTensor::of(pickle.root())?.ok_or_else(|| pickle.root().unexpected("a dense tensor"))?;
        let cells = archive.cells(reader, &saved, name).await?;
        (saved.shape, cells)
    };
    if (cells.dtype, &shape) != (*dtype, &chunk.shape) {
        bail!(
            Damaged,
            "expected {dtype}{}, as the index has it, found {}{}",
            text::shape(&chunk.shape),
            cells.dtype,
            text::shape(&shape)
        );
    }
    cells.fault().map_or(Ok(Located::Elements(cells)), Err)
}

/// Notes what was `located` for an item. Gives the elements of a chunk.
fn add(
    contents: &mut Contents,
    data: &Arc<DataFile>,
    wanted: &Wanted<'_>,
    located: Result<Located>,
) -> Result<Option<Cells>> {
    let name = wanted.name;
    let segment = item_segment(data, wanted);
    let reason: Error = match located {
        Ok(Located::Elements(cells)) => return Ok(Some(cells)),
        Ok(Located::Shown(text)) => {
            contents.metadata.push((name.to_string(), text));
            return Ok(None);
        }
        Ok(Located::Large(members)) => {
            contents
                .metadata
                .push((name.to_string(), format!("<{}, too large to show>", text::bytes(segment.len))));
            contents.add_opaque(name, members);
            return Ok(None);
        }
        // The file is missing or short, which has been reported.
        Err(reason) if segment.fault().is_some() => data.unusable.clone().unwrap_or(reason),
        Err(reason) => contents.bad_entry(name, &data.file, reason)?,
    };
    let Some((dtype, chunk)) = wanted.chunk else {
        contents.metadata.push((name.to_string(), "<unreadable>".into()));
        return Ok(None);
    };
    let len: u64 = chunk.shape.iter().product();
    let data = Arc::new(DataFile { unusable: Some(reason), ..DataFile::clone(data) });
    let segment = Segment { data, len: len * dtype.size().unwrap_or(1) as u64, ..segment };
    Ok(Some(Cells { dtype, len, layout: Layout::Packed(segment) }))
}
