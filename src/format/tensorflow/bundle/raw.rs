//! An index's entries as they are stored, with nothing grouped or checked.

use serde::{Deserialize, Serialize};

use super::index;
use crate::array::DType;
use crate::format::discover::{Candidate, Form};
use crate::storage::Source;
use crate::{Result, bail, proto, text};

/// One entry of an index.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RawEntry {
    /// The name of the index file.
    pub index: String,
    /// Its key. Bytes that are no text, as in a slice's key, are written `\x00`.
    pub key: String,
    /// Its type.
    pub dtype: DType,
    /// Its shape.
    pub shape: Vec<i64>,
    /// Its shard.
    pub shard: i32,
    /// Where its bytes start.
    pub offset: i64,
    /// How many there are.
    pub size: i64,
    /// Their masked CRC32C.
    pub crc32c: u32,
    /// The slices that it lists, each as `start,length` or `-` for every axis, and its hash range if it has one.
    pub slices: Vec<String>,
    /// DeepRec's flag.
    pub is_hash_table: bool,
}

/// The entries of each index of `candidate`, in key order. Those in damaged blocks are left out.
pub async fn raw_entries(source: &dyn Source, candidate: &Candidate) -> Result<Vec<RawEntry>> {
    let files = match &candidate.form {
        Form::Bundle(index) => std::slice::from_ref(index),
        Form::Parts(indexes) => indexes,
        Form::Saves(_) => {
            bail!(BadRequest, "raw entries are those of a TensorFlow index, and {} has none", candidate.label)
        }
        Form::V1(_) | Form::SideFiles => {
            bail!(BadRequest, "{} is in a format that has no index", candidate.label)
        }
    };
    let mut all = Vec::new();
    for file in files.iter().chain(&candidate.delta) {
        let index = index::read(source, file).await.map_err(|e| e.within(file.name()))?;
        let mut entries = index.entries().map_err(|e| e.within(file.name()))?;
        entries.sort_by_key(|(key, _)| *key);
        all.extend(entries.into_iter().map(|(key, entry)| RawEntry {
            index: file.name().into(),
            key: match str::from_utf8(key) {
                Ok(name) if !name.starts_with('\0') => name.into(),
                _ => key.escape_ascii().to_string(),
            },
            dtype: DType::from_code(entry.dtype),
            shape: entry.shape.iter().flat_map(|shape| &shape.dim).map(|dim| dim.size).collect(),
            shard: entry.shard_id,
            offset: entry.offset,
            size: entry.size,
            crc32c: entry.crc32c,
            slices: entry.slices.iter().map(|slice| spell(slice, entry.is_hash_table)).collect(),
            is_hash_table: entry.is_hash_table,
        }));
    }
    Ok(all)
}

fn spell(slice: &proto::Slice, hashed: bool) -> String {
    let extent =
        |extent: &proto::Extent| extent.length.map_or("-".into(), |len| format!("{},{len}", extent.start));
    let extents = slice.extent.iter().map(extent).collect::<Vec<String>>().join(":");
    if hashed {
        format!("{extents} hash {},{}", slice.hash_slice_begin, slice.hash_slice_length)
    } else {
        extents
    }
}

impl RawEntry {
    /// The headings of [`RawEntry::cells`].
    pub const HEADINGS: [&str; 8] = ["key", "dtype", "shape", "shard", "offset", "size", "crc32c", "slices"];

    /// Its fields as text.
    pub fn cells(&self) -> Vec<String> {
        let numbers = [self.shard.into(), self.offset, self.size].map(|number: i64| number.to_string());
        let head = [self.key.clone(), self.dtype.to_string(), text::shape(&self.shape)];
        [&head[..], &numbers, &[format!("{:08x}", self.crc32c), self.slices.join("; ")]].concat()
    }
}
