//! The header of a safetensors file.
//!
//! ```text
//! u64 length | JSON: {name: {dtype, shape, data_offsets}, "__metadata__": {…}} | data
//! ```

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::array::DType;
use crate::storage::File;
use crate::stored::{Cells, DataFile, Layout, Reader, Segment};
use crate::{Result, bail, error, limits, text};

const LENGTH_BYTES: u64 = 8;
/// The bytes that [`is_one`] needs.
pub(in crate::format) const MARK_BYTES: u64 = LENGTH_BYTES + 1;
/// The key that is no tensor.
pub const METADATA: &str = "__metadata__";

/// Each type's name.
pub const DTYPES: [(&str, DType); 18] = [
    ("F64", DType::Float64),
    ("F32", DType::Float32),
    ("F16", DType::Float16),
    ("BF16", DType::BFloat16),
    ("F8_E4M3", DType::Float8E4M3Fn),
    ("F8_E5M2", DType::Float8E5M2),
    ("F8_E4M3FNUZ", DType::Float8E4M3Fnuz),
    ("F8_E5M2FNUZ", DType::Float8E5M2Fnuz),
    ("I64", DType::Int64),
    ("I32", DType::Int32),
    ("I16", DType::Int16),
    ("I8", DType::Int8),
    ("U64", DType::UInt64),
    ("U32", DType::UInt32),
    ("U16", DType::UInt16),
    ("U8", DType::UInt8),
    ("BOOL", DType::Bool),
    ("C64", DType::Complex64),
];

/// Whether bytes that start with `head` look like a header. There is no magic number.
pub(in crate::format) fn is_one(head: &[u8]) -> bool {
    head.get(4..MARK_BYTES as usize) == Some(b"\0\0\0\0{")
}

/// What a header lists.
pub struct Header {
    /// The tensors, by name.
    pub entries: BTreeMap<String, Entry>,
    /// What its writer noted.
    pub metadata: BTreeMap<String, String>,
    /// Where the data starts in the file.
    start: u64,
}

/// One tensor.
pub struct Entry {
    /// Its type.
    pub dtype: DType,
    /// Its shape.
    pub shape: Vec<u64>,
    /// Where it is in the file.
    bytes: Range<u64>,
}

#[derive(Deserialize)]
struct StoredEntry {
    dtype: String,
    shape: Vec<u64>,
    data_offsets: [u64; 2],
}

impl Header {
    /// Reads the header at `offset` of `file`.
    pub(in crate::format) async fn read(reader: &Reader, file: &File, offset: u64) -> Result<Self> {
        let head = reader.source.read(file, offset..file.size.min(offset + MARK_BYTES)).await?;
        let Some(length) = head.first_chunk().filter(|_| is_one(&head)) else {
            bail!(Damaged, "expected the length of a safetensors header and then `{{`, found other bytes");
        };
        let len = u64::from_le_bytes(*length);
        let json = offset + LENGTH_BYTES..offset + LENGTH_BYTES + len;
        if json.end > file.size {
            bail!(
                Damaged,
                "expected a header of {}, but the file is cut short at {}",
                text::counted(len, "byte"),
                text::count(file.size)
            );
        }
        limits::check("bytes in a JSON index", len, limits::JSON_BYTES)?;
        Self::parse(&reader.source.read(file, json.clone()).await?, json.end)
    }

    /// Parses the `json` of a header whose data starts at `start`.
    pub fn parse(json: &[u8], start: u64) -> Result<Self> {
        let stored: BTreeMap<String, &RawValue> = serde_json::from_slice(json)?;
        let mut header = Self { entries: BTreeMap::new(), metadata: BTreeMap::new(), start };
        for (name, about) in stored {
            limits::check("bytes in a name", name.len() as u64, limits::NAME_BYTES)?;
            if name == METADATA {
                header.metadata = serde_json::from_str::<Option<_>>(about.get())?.unwrap_or_default();
            } else {
                let entry = Entry::parse(about.get(), start).map_err(|reason| reason.within(&name))?;
                header.entries.insert(name, entry);
            }
        }
        Ok(header)
    }

    /// Where the data ends in the file.
    pub(in crate::format) fn end(&self) -> u64 {
        self.entries.values().map(|entry| entry.bytes.end).fold(self.start, u64::max)
    }

    /// Fails unless the tensors follow each other with no gap or overlap.
    pub fn require_contiguous(&self) -> Result<()> {
        let mut entries = Vec::from_iter(&self.entries);
        entries.sort_by_key(|(_, entry)| (entry.bytes.start, entry.bytes.end));
        let mut end = self.start;
        for (name, Entry { bytes, .. }) in entries {
            if bytes.start != end {
                bail!(
                    Damaged,
                    "expected {name} to start at byte {end}, where the one before it ends, found {}",
                    bytes.start
                );
            }
            end = bytes.end;
        }
        Ok(())
    }
}

impl Entry {
    fn parse(json: &str, data_start: u64) -> Result<Self> {
        let StoredEntry { dtype, shape, data_offsets: [start, end] } = serde_json::from_str(json)?;
        limits::check("dimensions", shape.len() as u64, limits::RANK)?;
        // RecIS writes `bool`.
        let known = DTYPES.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(&dtype));
        let dtype = known.map_or(DType::UNNAMED, |(_, dtype)| dtype);
        if start > end || end >= 1 << 62 || dtype.elements_in(&shape).is_none() {
            bail!(
                Damaged,
                "expected a shape and offsets that a file can have, found {} at {start}..{end}",
                text::shape(&shape)
            );
        }
        Ok(Self { dtype, shape, bytes: data_start + start..data_start + end })
    }

    /// Its elements in `data`, where it is called `name`.
    pub(in crate::format) fn cells(&self, name: &Arc<str>, data: &Arc<DataFile>) -> Result<Cells> {
        let segment = Segment {
            tensor: name.clone(),
            data: data.clone(),
            ..Segment::part_of(&data.file, self.bytes.clone())
        };
        let len = self.shape.iter().product();
        match self.dtype.size().map(|size| len * size as u64) {
            None => Ok(Cells::undecodable(segment, len)),
            Some(bytes) if bytes == segment.len => {
                Ok(Cells { dtype: self.dtype, len, layout: Layout::Packed(segment) })
            }
            Some(bytes) => Err(error!(
                Damaged,
                "expected {bytes} bytes for {}{}, found {}",
                self.dtype,
                text::shape(&self.shape),
                segment.len
            )),
        }
    }
}
