//! Reads an index file into its entries.

use std::ops::Range;

use prost::Message;

use crate::format::discover::foreign;
use crate::storage::{File, Source};
use crate::stored::sstable;
use crate::{Error, Result, bail, error, limits, proto};

/// The newest version of the format that this reader knows.
const CONSUMER_VERSION: i32 = 1;

/// An index's entries, as stored.
#[derive(Default)]
pub(super) struct Index {
    pub header: proto::Header,
    /// All keys and encoded entries. Millions of small lists would take longer to make than the rest of opening.
    bytes: Vec<u8>,
    /// The entries of tensors.
    heads: Vec<Record>,
    /// The entries of slices, sorted by key.
    slices: Vec<Record>,
    /// Why some blocks could not be read.
    pub lost: Vec<Error>,
}

/// One entry, with where its key and its encoded form are in the index's bytes.
struct Record {
    key: Range<u32>,
    value: Range<u32>,
    place: proto::EntryPlace,
}

impl Index {
    fn keep(&mut self, bytes: &[u8]) -> Range<u32> {
        self.bytes.extend_from_slice(bytes);
        (self.bytes.len() - bytes.len()) as u32..self.bytes.len() as u32
    }

    fn kept(&self, range: &Range<u32>) -> &[u8] {
        &self.bytes[range.start as usize..range.end as usize]
    }

    fn decode<'a>(&'a self, record: &'a Record) -> (&'a [u8], Result<proto::Entry>, &'a proto::EntryPlace) {
        (
            self.kept(&record.key),
            proto::Entry::decode(self.kept(&record.value)).map_err(Into::into),
            &record.place,
        )
    }

    /// Each tensor's name, entry and place.
    pub fn heads(&self) -> impl ExactSizeIterator<Item = (&[u8], Result<proto::Entry>, &proto::EntryPlace)> {
        self.heads.iter().map(|record| self.decode(record))
    }

    /// Every key with its entry.
    pub fn entries(&self) -> Result<Vec<(&[u8], proto::Entry)>> {
        let all = self.slices.iter().chain(&self.heads).map(|record| self.decode(record));
        all.map(|(key, entry, _)| Ok((key, entry?))).collect()
    }

    /// The place of the slice with this `key`. Slices are mostly asked for in order, so the `next` is tried first.
    pub fn slice(&self, key: &[u8], next: &mut usize) -> Option<&proto::EntryPlace> {
        let is_at = |number: usize| self.slices.get(number).is_some_and(|other| self.kept(&other.key) == key);
        let search = || self.slices.binary_search_by(|other| self.kept(&other.key).cmp(key)).ok();
        let found = if is_at(*next) { *next } else { search()? };
        *next = found + 1;
        Some(&self.slices[found].place)
    }

    /// The entries that point at bytes.
    pub fn segments(&self) -> impl Iterator<Item = &proto::EntryPlace> {
        let whole = self.heads.iter().map(|head| &head.place).filter(|place| place.slices.is_none());
        whole.chain(self.slices.iter().map(|slice| &slice.place)).filter(|place| place.size > 0)
    }

    /// A sound index is sorted already. Of entries with one key, the last counts.
    fn sort_slices(&mut self) {
        let mut slices = std::mem::take(&mut self.slices);
        if !slices.is_sorted_by(|a, b| self.kept(&a.key) < self.kept(&b.key)) {
            slices.reverse();
            slices.sort_by_key(|slice| self.kept(&slice.key));
            slices.dedup_by_key(|slice| self.kept(&slice.key));
        }
        self.slices = slices;
    }
}

pub(super) async fn read(source: &dyn Source, file: &File) -> Result<Index> {
    limits::check("bytes in an index", file.size, limits::INDEX_BYTES)?;
    parse(&source.read(file, 0..file.size).await?)
}

fn parse(bytes: &[u8]) -> Result<Index> {
    if !sstable::has_magic(bytes)
        && let Some(what) = foreign::identify("", bytes)
    {
        bail!(NotFound, "it is {what}");
    } else if bytes.is_empty() {
        bail!(Damaged, "it has 0 bytes, as when a save runs out of space or is cut off");
    } else if let Some(stand_in) = foreign::StandIn::of(bytes) {
        bail!(Damaged, "it is {stand_in}");
    }
    let stored = |block: Range<u64>| {
        let found =
            (block.end <= bytes.len() as u64).then(|| &bytes[block.start as usize..block.end as usize]);
        found.ok_or_else(|| {
            error!(Damaged, "expected a block at bytes {block:?}, but the file ends at {}", bytes.len())
        })
    };
    let blocks = sstable::index_block(bytes).and_then(stored).and_then(sstable::data_blocks);
    let blocks = blocks.map_err(|what| error!(Damaged, "{what}. Copy the file again"))?;
    // Everything is counted before anything is decoded, so that a refusal is quick.
    let mut index = Index::default();
    let mut header = None;
    let mut opened = Vec::new();
    let mut expanded = 0;
    let mut entries = 0;
    for (_, block) in blocks {
        let contents = match stored(block).and_then(|stored| sstable::open_block(stored, limits::INDEX_BYTES))
        {
            Ok(contents) => contents,
            Err(damage) => {
                index.lost.push(damage);
                continue;
            }
        };
        expanded += contents.len() as u64;
        sstable::for_each_record(&contents, |key, _| {
            expanded += key.len() as u64;
            entries += u64::from(!key.is_empty());
            limits::check("entries", entries, limits::INDEX_ENTRIES)?;
            limits::check("bytes in a decompressed index", expanded, limits::INDEX_BYTES)
        })?;
        limits::check("bytes in a decompressed index", expanded, limits::INDEX_BYTES)?;
        opened.push(contents);
    }
    index.bytes.reserve_exact(expanded as usize);

    for contents in opened {
        sstable::for_each_record(&contents, |key, value| {
            if key.is_empty() {
                header = Some(proto::Header::decode(value)?);
                return Ok(());
            }
            let record = Record {
                place: proto::EntryPlace::decode(value)?,
                key: index.keep(key),
                value: index.keep(value),
            };
            if key[0] == 0 {
                index.slices.push(record)
            } else {
                index.heads.push(record)
            }
            Ok(())
        })?;
    }
    index.sort_slices();
    // Without the header the byte order is unknown, so no value could be trusted.
    index.header = match (header, index.lost.first()) {
        (Some(header), _) => header,
        (None, Some(damage)) => bail!(Damaged, "its first block is damaged: {damage}. Copy the file again"),
        (None, None) => bail!(NotFound, "it has no header, so it is not a checkpoint index"),
    };
    let needed = index.header.version.map_or(0, |version| version.min_consumer);
    if needed > CONSUMER_VERSION {
        bail!(
            BadRequest,
            "it needs a reader of format version {needed}, and this one reads version {CONSUMER_VERSION}"
        );
    }
    limits::check("shards", u64::from(index.header.num_shards.unsigned_abs()), limits::SLICES)?;
    Ok(index)
}
