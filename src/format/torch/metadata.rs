//! The index of a distributed checkpoint: a pickle that gives each chunk of each tensor a range of a data file.

use std::ops::Range;

use foldhash::HashMap;

use super::archive::dtype_named;
use super::pickle::{Content, Pickle, Value};
use crate::array::DType;
use crate::{Result, bail, error, limits, text};

/// Something with a name.
pub(super) enum Entry {
    Tensor {
        dtype: DType,
        shape: Vec<u64>,
        chunks: Vec<Chunk>,
    },
    /// Any other value.
    Opaque(Item),
}

/// A box of a tensor that has elements.
pub(super) struct Chunk {
    pub start: Vec<u64>,
    pub shape: Vec<u64>,
    pub item: Item,
}

/// Where a chunk or an opaque value is stored.
#[derive(Clone)]
pub(super) struct Item {
    /// The name of the data file.
    pub file: String,
    pub bytes: Range<u64>,
}

/// A name, and the start of a chunk.
type Key = (String, Option<Vec<u64>>);
type Items = HashMap<Key, Item>;

/// The entries of the index in `bytes`.
pub(super) fn parse(bytes: &[u8]) -> Result<Vec<(String, Entry)>> {
    let pickle = Pickle::parse(bytes)?;
    let [entries, storage] = pickle.root().required(["state_dict_metadata", "storage_data"])?;
    let storage = storage.entries()?;
    limits::check("entries", storage.len() as u64, limits::INDEX_ENTRIES)?;
    let mut items = storage.into_iter().map(item).collect::<Result<Items>>()?;
    let named = |(name, about): (Value<'_>, Value<'_>)| {
        let name = name.text()?.into_owned();
        limits::check("bytes in a name", name.len() as u64, limits::NAME_BYTES)?;
        let entry = entry(&name, about, &mut items).map_err(|reason| reason.within(&name))?;
        Ok((name, entry))
    };
    entries.entries()?.into_iter().map(named).collect()
}

fn item((key, place): (Value<'_>, Value<'_>)) -> Result<(Key, Item)> {
    let [name] = key.required(["fqn"])?;
    let [start] = key.attributes(["offset"])?;
    let [file, offset, len] = place.required(["relative_path", "offset", "length"])?;
    if let [Some(transforms)] = place.attributes(["transform_descriptors"])?
        && let Some(transform) = transforms.items()?.first()
    {
        let transform = transform.text()?;
        let what =
            if transform.starts_with("stream.zstd") { "compressed with Zstandard" } else { "transformed" };
        bail!(
            BadRequest,
            "its items are {what} ({transform}), which ckptscope does not read. Load it with torch, and save it without that extension"
        );
    }
    let offset = offset.number()?;
    let item = Item { file: file.text()?.into(), bytes: offset..offset + len.number()? };
    Ok(((name.text()?.into(), start.map(Value::numbers).transpose()?), item))
}

fn entry(name: &str, about: Value<'_>, items: &mut Items) -> Result<Entry> {
    // Each item is used once, so the chunks are no more than the items.
    let mut take = |start: Option<&Vec<u64>>| {
        about.charge(name.len())?;
        let what = || start.map_or("it".into(), |start| format!("its chunk at {}", text::shape(start)));
        items
            .remove(&(name.into(), start.cloned()))
            .ok_or_else(|| error!(Damaged, "expected a place for {}, found none", what()))
    };
    if about.object()?.class == "BytesStorageMetadata" {
        return take(None).map(Entry::Opaque);
    }
    let [properties, shape, listed] = about.required(["properties", "size", "chunks"])?;
    let dtype = match properties.object()?.state.map(Value::content).transpose()? {
        Some(Content::Sequence(fields)) if !fields.is_empty() => fields[0],
        _ => properties.required(["dtype"])?[0],
    };
    let dtype = dtype_named(&dtype.global()?);
    let whole = shape.numbers()?;
    if dtype.elements_in(&whole).is_none() {
        bail!(Damaged, "expected a shape whose elements can be counted, found {}", text::shape(&whole));
    }
    let listed = listed.items()?;
    limits::check("chunks", listed.len() as u64, limits::SLICES)?;
    let mut chunks = Vec::new();
    for chunk in listed {
        let [start, shape] = chunk.required(["offsets", "sizes"])?.map(Value::numbers);
        let (start, shape) = (start?, shape?);
        if shape.contains(&0) {
            continue;
        }
        let mut axes = start.iter().zip(&shape).zip(&whole);
        if start.len() != whole.len()
            || shape.len() != whole.len()
            || axes.any(|((start, len), whole)| start + len > *whole)
        {
            bail!(
                Damaged,
                "expected chunks within {}, found {} at {}",
                text::shape(&whole),
                text::shape(&shape),
                text::shape(&start)
            );
        }
        chunks.push(Chunk { item: take(Some(&start))?, start, shape });
    }
    Ok(Entry::Tensor { dtype, shape: whole, chunks })
}
