//! Which bytes of each data file belong to what.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Checkpoint;
use super::sizes::{self, Purpose};
use crate::stored::{Checksum, DataFile, Segment};
use crate::text;

/// A range of a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    /// Where it starts.
    pub offset: u64,
    /// Its length.
    pub bytes: u64,
    /// The stored tensor or side file that it holds; `None` if no entry claims it.
    pub tensor: Option<Arc<str>>,
    /// The table that this is part of.
    pub table: Option<Arc<str>>,
    /// What it is for.
    pub purpose: Option<Purpose>,
    /// Whether it shares bytes with an earlier one.
    pub overlaps: bool,
    /// Whether the file ends before it does.
    pub cut: bool,
}

impl Extent {
    /// The table or tensor that it belongs to.
    pub fn item(&self) -> Option<&str> {
        self.table.as_deref().or(self.tensor.as_deref())
    }
    /// Its offset, length, tensor, table, purpose and faults, as text.
    pub fn cells(&self) -> Vec<String> {
        let faults = [self.overlaps.then_some("overlaps another"), self.cut.then_some("past the file's end")];
        vec![
            text::count(self.offset),
            text::count(self.bytes),
            self.tensor.as_deref().unwrap_or("(no tensor)").into(),
            self.table.as_deref().unwrap_or_default().into(),
            self.purpose.map(Purpose::label).unwrap_or_default().into(),
            text::join(faults.into_iter().flatten()),
        ]
    }
}

/// One data file, from its first byte to its last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileMap {
    /// Its path.
    pub path: Arc<str>,
    /// Its number among the shards.
    pub shard: Option<u32>,
    /// Its size.
    pub bytes: u64,
    /// Why it cannot be read at all.
    pub unusable: Option<crate::Error>,
    /// Its ranges, in order.
    pub extents: Vec<Extent>,
}

impl FileMap {
    /// Where the file or its last extent ends.
    pub fn end(&self) -> u64 {
        self.extents.iter().map(|extent| extent.offset + extent.bytes).fold(self.bytes, u64::max)
    }
}

/// Maps the shards and side files of `checkpoint`, in order of their paths.
pub fn maps(checkpoint: &Checkpoint) -> Vec<FileMap> {
    let place = |segment: &Segment| (segment.data.file.path.clone(), segment.offset, segment.tensor.clone());
    let mut claims = HashMap::new();
    for (tensor, kind) in checkpoint.bundle.tensors.iter().zip(&checkpoint.kinds) {
        let purpose = Purpose::of(checkpoint, tensor, *kind);
        claims.extend(tensor.segments().map(|segment| (place(segment), (segment, None, purpose))));
    }
    for table in &checkpoint.tables {
        let name: Arc<str> = table.name.as_str().into();
        // Where columns share a file of records, the first names its purpose.
        for (cells, purpose) in sizes::parts(table).into_iter().rev() {
            claims.extend(
                cells
                    .segments()
                    .into_iter()
                    .map(|segment| (place(segment), (segment, Some(name.clone()), purpose))),
            );
        }
    }
    let mut claims: Vec<_> = claims.into_iter().filter(|(_, (segment, ..))| segment.len > 0).collect();
    claims.sort_by(|a, b| a.0.cmp(&b.0));
    let blank = |data: &DataFile| {
        let path = data.file.path.clone();
        let bytes = data.file.size;
        (FileMap { path, shard: data.shard, bytes, unusable: data.unusable.clone(), extents: Vec::new() }, 0)
    };
    let unclaimed = |offset: u64, end: u64| {
        let bytes = end.saturating_sub(offset);
        (bytes > 0).then_some(Extent {
            offset,
            bytes,
            tensor: None,
            table: None,
            purpose: None,
            overlaps: false,
            cut: false,
        })
    };
    let mut maps: BTreeMap<_, (FileMap, u64)> =
        checkpoint.bundle.shards.iter().map(|data| (data.file.path.clone(), blank(data))).collect();
    for ((path, offset, tensor), (segment, table, purpose)) in claims {
        let (map, reached) = maps.entry(path).or_insert_with(|| blank(&segment.data));
        let bytes = segment.len;
        let end = offset + segment.len;
        // In the older format, small tensors share a block by design.
        let overlaps = offset < *reached && segment.checksum != Checksum::Inline;
        map.extents.extend(unclaimed(*reached, offset));
        let cut = end > map.bytes;
        map.extents.push(Extent {
            offset,
            bytes,
            tensor: Some(tensor),
            table,
            purpose: Some(purpose),
            overlaps,
            cut,
        });
        *reached = end.max(*reached);
    }
    let close = |(mut map, reached): (FileMap, u64)| {
        map.extents.extend(unclaimed(reached, map.bytes));
        map
    };
    maps.into_values().map(close).collect()
}
