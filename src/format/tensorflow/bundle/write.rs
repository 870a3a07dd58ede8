//! Writes bundles that TensorFlow can read, for samples, tests and benchmarks.

use std::collections::BTreeMap;
use std::ops::Range;

use prost::Message;
use prost::encoding::encode_varint;

use super::slice_key;
use crate::array::{Array, DType};
use crate::format::tensorflow::names::{self, Shard};
use crate::storage::Memory;
use crate::stored::{checksum, sstable};
use crate::{Result, proto};

/// Somewhere to write files.
pub trait FileSink {
    /// Appends `bytes` to the file at `path`, which the first call creates.
    fn append(&mut self, path: &str, bytes: &[u8]) -> Result<()>;

    /// Appends `len` zeros, as a hole where the sink can.
    fn skip(&mut self, path: &str, len: u64) -> Result<()> {
        crate::limits::check("bytes of zeros", len, crate::limits::WHOLE_BYTES)?;
        self.append(path, &vec![0; len as usize])
    }
}

impl FileSink for Memory {
    fn append(&mut self, path: &str, bytes: &[u8]) -> Result<()> {
        self.0.entry(path.into()).or_default().extend_from_slice(bytes);
        Ok(())
    }
}

/// What is being written, and where.
#[derive(Clone, Debug)]
pub struct Placement<'a> {
    /// The tensor's name.
    pub name: &'a str,
    /// Its type.
    pub dtype: DType,
    /// The shape of the whole tensor.
    pub shape: Vec<u64>,
    /// The shard to write to.
    pub shard: u32,
    /// For a slice, its range on the leading axes. It has the whole of the others.
    pub extents: Option<Vec<Range<u64>>>,
    /// For a slice of a hash table, its buckets.
    pub buckets: Option<Range<u64>>,
}

impl<'a> Placement<'a> {
    /// A tensor that is stored whole.
    pub fn whole(name: &'a str, dtype: DType, shape: &[u64], shard: u32) -> Self {
        Self { name, dtype, shape: shape.to_vec(), shard, extents: None, buckets: None }
    }
}

/// Writes one bundle.
pub struct BundleWriter<'a> {
    /// Where the files go.
    pub sink: &'a mut dyn FileSink,
    /// How the index is laid out.
    pub style: sstable::Style,
    /// Whether elements are written big-endian.
    pub big_endian: bool,
    prefix: String,
    shard_sizes: Vec<u64>,
    entries: BTreeMap<Vec<u8>, proto::Entry>,
}

impl<'a> BundleWriter<'a> {
    /// Starts the bundle `prefix`, with `shards` data files.
    pub fn new(sink: &'a mut dyn FileSink, prefix: &str, shards: u32) -> Self {
        let shard_sizes = vec![0; shards as usize];
        Self {
            sink,
            style: Default::default(),
            big_endian: false,
            prefix: prefix.into(),
            shard_sizes,
            entries: BTreeMap::new(),
        }
    }

    /// The path of the data file with this number.
    pub(crate) fn data_path(&self, number: u32) -> String {
        names::data_path(&self.prefix, Shard { number, of: self.shard_sizes.len() as u32 })
    }

    /// Writes a tensor or a slice from `chunks` of its elements. Strings must come as one chunk.
    pub fn add(&mut self, placement: &Placement<'_>, chunks: impl IntoIterator<Item = Array>) -> Result<()> {
        let path = self.data_path(placement.shard);
        let mut size = 0;
        let mut crc = 0;
        for mut chunk in chunks {
            if chunk.dtype == DType::String {
                let (head, head_crc) = string_head(&chunk, self.big_endian);
                self.sink.append(&path, &head)?;
                size = head.len() as u64;
                crc = head_crc;
            } else if self.big_endian {
                chunk.swap_byte_order();
            }
            self.sink.append(&path, &chunk.bytes)?;
            size += chunk.bytes.len() as u64;
            crc = checksum::extend(crc, &chunk.bytes);
        }
        self.list(placement, size, crc);
        Ok(())
    }

    /// Lists the next `size` bytes of a shard, which the caller provides, and which have the checksum `crc`.
    pub fn list(&mut self, placement: &Placement<'_>, size: u64, crc: u32) {
        let Placement { name, dtype, shape, shard, extents, buckets } = placement;
        let entry_of = |dims: &[u64]| {
            let dim = dims.iter().map(|size| proto::Dim { size: *size as i64 }).collect();
            let shape = Some(proto::Shape { dim, unknown_rank: false });
            proto::Entry { dtype: dtype.code(), shape, ..Default::default() }
        };
        let mut key = name.as_bytes().to_vec();
        let mut stored_shape = shape.clone();
        if let Some(extents) = extents {
            let mut slice =
                proto::Slice { extent: vec![Default::default(); shape.len()], ..Default::default() };
            for (axis, range) in extents.iter().enumerate() {
                stored_shape[axis] = range.end - range.start;
                slice.extent[axis] =
                    proto::Extent { start: range.start as i64, length: Some(stored_shape[axis] as i64) };
            }
            if let Some(buckets) = buckets {
                slice.hash_slice_begin = buckets.start as i64;
                slice.hash_slice_length = (buckets.end - buckets.start) as i64;
                slice.hash_slice_size = slice.hash_slice_length;
            }
            let head = self.entries.entry(key).or_insert_with(|| entry_of(shape));
            key = slice_key::of(name.as_bytes(), &slice);
            head.is_hash_table = buckets.is_some();
            // DeepRec's merge drops a partition that has no rows.
            if head.is_hash_table && stored_shape[0] == 0 {
                return;
            }
            head.slices.push(slice);
        }
        let offset = self.shard_sizes[*shard as usize];
        self.shard_sizes[*shard as usize] += size;
        let entry = proto::Entry {
            shard_id: *shard as i32,
            offset: offset as i64,
            size: size as i64,
            crc32c: checksum::mask(crc),
            ..entry_of(&stored_shape)
        };
        self.entries.insert(key, entry);
    }

    /// Writes the index.
    pub fn finish(self) -> Result<()> {
        for shard in 0..self.shard_sizes.len() as u32 {
            self.sink.append(&self.data_path(shard), &[])?;
        }
        let header = proto::Header {
            num_shards: self.shard_sizes.len() as i32,
            endianness: self.big_endian.into(),
            version: Some(proto::Version { producer: 1, min_consumer: 0 }),
        };
        let mut records = vec![(&[][..], header.encode_to_vec())];
        records.extend(self.entries.iter().map(|(key, entry)| (&key[..], entry.encode_to_vec())));
        let index = sstable::write(records.iter().map(|(key, value)| (*key, &value[..])), self.style);
        self.sink.append(&format!("{}.index", self.prefix), &index)
    }
}

/// What stands before the contents of a string tensor, and the entry's checksum up to there.
fn string_head(strings: &Array, big_endian: bool) -> (Vec<u8>, u32) {
    let word = if big_endian { u32::to_be_bytes } else { u32::to_le_bytes };
    let mut head = Vec::new();
    let mut widened = Vec::new();
    for index in 0..strings.len() {
        let len = strings.bytes_of(index..index + 1).len();
        encode_varint(len as u64, &mut head);
        widened.extend(word(len as u32));
    }
    let crc = checksum::extend(0, &widened);
    let stored = word(checksum::mask(crc));
    head.extend(stored);
    (head, checksum::extend(crc, &stored))
}
