//! Fixtures taken apart, so that an input can change them and still have its lengths and checksums right.

use std::collections::{BTreeMap, HashSet};
use std::sync::{LazyLock, OnceLock};

use ckptscope::array::DType;
use ckptscope::format::tensorflow::bundle::slice_key;
use ckptscope::format::{Graph, names};
use ckptscope::proto::{self, Dim, Entry, Header, Shape, Slice};
use ckptscope::storage::{Memory, disk};
use ckptscope::stored::{checksum, sstable, whole};
use prost::Message;
use prost::bytes::Bytes;
use prost::encoding::decode_varint;

pub const STRING: i32 = 7;
pub const VARIANT: i32 = 21;

#[derive(Clone)]
pub struct Fixture {
    pub indexes: Vec<Index>,
    /// The other files.
    pub files: Vec<(String, Vec<u8>)>,
}

#[derive(Clone)]
pub struct Index {
    pub prefix: String,
    pub header: Header,
    pub tensors: Vec<Tensor>,
}

#[derive(Clone)]
pub struct Tensor {
    pub name: Vec<u8>,
    /// Its entry, without the list of slices.
    pub head: Entry,
    pub slices: Vec<(Slice, Entry)>,
}

/// Tests run in the project's folder, and the fuzzer one below.
fn root() -> &'static str {
    if std::path::Path::new("tests").exists() { "tests/fixtures/" } else { "../tests/fixtures/" }
}

static LOADED: LazyLock<BTreeMap<String, OnceLock<Fixture>>> = LazyLock::new(|| {
    let case = |path: &str| Some(path.strip_prefix(root())?.strip_suffix("/expected.json")?.to_owned());
    let files = disk::list(root(), &|_| true).unwrap().files;
    files.iter().filter_map(|file| Some((case(&file.path)?, OnceLock::new()))).collect()
});

fn is_save(name: &&str) -> bool {
    ["dcp/", "torch", "safetensors/", "recis/", "dynamicemb/"].iter().any(|folder| name.starts_with(folder))
}

/// Every fixture of TensorFlow's, as `folder/case`.
pub fn names() -> Vec<&'static str> {
    LOADED.keys().map(String::as_str).filter(|name| !is_save(name)).collect()
}

/// Every fixture of the PyTorch stacks.
pub fn saves() -> Vec<&'static str> {
    LOADED.keys().map(String::as_str).filter(is_save).collect()
}

/// A fixture's files as they are on disk.
pub fn files(name: &str) -> Memory {
    let folder = format!("{}{name}/", root());
    let files = disk::list(&folder, &|_| true).unwrap().files.into_iter().filter(|file| {
        !file.path.ends_with(".json") || is_save(&name) && !file.name().starts_with("expected")
    });
    Memory(
        files.map(|file| (file.path[folder.len()..].into(), std::fs::read(&*file.path).unwrap())).collect(),
    )
}

impl Fixture {
    pub fn named(name: &[u8]) -> Option<Self> {
        let name = str::from_utf8(name).ok()?;
        Some(LOADED.get(name)?.get_or_init(|| Self::read(files(name))).clone())
    }

    fn read(files: Memory) -> Self {
        let mut fixture = Self { indexes: Vec::new(), files: Vec::new() };
        for (path, bytes) in files.0 {
            match names::index_file(&path) {
                Some(prefix) => fixture.indexes.push(Index::read(prefix, &bytes)),
                None if is_graph(&path) => fixture.files.push((path.clone(), trimmed(&path, bytes))),
                None => fixture.files.push((path, bytes)),
            }
        }
        fixture
    }

    pub fn of_one_tensor(dtype: i32, count: u8, stored: &[u8]) -> Self {
        let shape = Some(Shape { dim: vec![Dim { size: count.into() }], unknown_rank: false });
        let head = Entry { dtype, shape, size: stored.len() as i64, ..Entry::default() };
        let tensors = vec![Tensor { name: "t".into(), head, slices: Vec::new() }];
        let header = Header { num_shards: 1, ..Header::default() };
        let files = vec![("m.data-00000-of-00001".into(), stored.to_vec())];
        Self { indexes: vec![Index { prefix: "m".into(), header, tensors }], files }
    }

    /// Gives each entry the checksum of the bytes that it points at.
    pub fn write(mut self) -> Memory {
        let mut written = Memory::default();
        for index in &mut self.indexes {
            for entry in index.tensors.iter_mut().flat_map(Tensor::entries) {
                if let Some(stored) = stored(&mut self.files, &index.prefix, entry) {
                    entry.crc32c = checksum::mask(mend(entry, stored).unwrap_or(0));
                }
            }
            written.0.insert(format!("{}.index", index.prefix), index.write());
        }
        written.0.extend(self.files);
        written
    }
}

/// The data file that `entry` names.
pub fn shard<'a>(files: &'a mut [(String, Vec<u8>)], prefix: &str, entry: &Entry) -> Option<&'a mut Vec<u8>> {
    let start = format!("{prefix}.data-{:05}", entry.shard_id);
    files.iter_mut().find(|(path, _)| path.starts_with(&start)).map(|(_, bytes)| bytes)
}

/// The bytes that `entry` points at.
pub fn stored<'a>(files: &'a mut [(String, Vec<u8>)], prefix: &str, entry: &Entry) -> Option<&'a mut [u8]> {
    shard(files, prefix, entry)?.get_mut(entry.offset as usize..)?.get_mut(..entry.size as usize)
}

/// The number of elements that `entry` declares.
pub fn elements(entry: &Entry) -> i64 {
    entry.shape.iter().flat_map(|shape| &shape.dim).fold(1, |count, dim| count.wrapping_mul(dim.size))
}

/// The checksum of a tensor's bytes. Strings also have one inside, which is put right.
fn mend(entry: &Entry, stored: &mut [u8]) -> Option<u32> {
    match DType::from_code(entry.dtype) {
        DType::Variant => whole::variants(stored, elements(entry) as u64).ok().map(|(_, crc)| crc),
        DType::String => {
            let (mut rest, mut crc) = (&*stored, 0);
            for _ in 0..elements(entry) {
                crc = checksum::extend(crc, &(decode_varint(&mut rest).ok()? as u32).to_le_bytes());
            }
            let start = stored.len() - rest.len();
            *stored[start..].first_chunk_mut()? = checksum::mask(crc).to_le_bytes();
            Some(checksum::extend(crc, &stored[start..]))
        }
        _ => Some(checksum::extend(0, stored)),
    }
}

impl Tensor {
    pub fn entries(&mut self) -> impl Iterator<Item = &mut Entry> {
        std::iter::once(&mut self.head).chain(self.slices.iter_mut().map(|(_, entry)| entry))
    }

    fn key_of(&self, slice: &Slice) -> Vec<u8> {
        let rows = self.head.shape.as_ref().and_then(|shape| Some(shape.dim.first()?.size));
        match self.head.is_hash_table && rows == Some(0) {
            true => slice_key::encode(&self.name, [(slice.hash_slice_begin, slice.hash_slice_length)]),
            false => slice_key::of(&self.name, slice),
        }
    }
}

impl Index {
    fn read(prefix: String, bytes: &[u8]) -> Self {
        let part = |range: std::ops::Range<u64>| &bytes[range.start as usize..range.end as usize];
        let mut records = BTreeMap::new();
        for (_, block) in sstable::data_blocks(part(sstable::index_block(bytes).unwrap())).unwrap() {
            let keep = |key: &[u8], value: &[u8]| Ok(_ = records.insert(key.to_vec(), value.to_vec()));
            sstable::for_each_record(&sstable::open_block(part(block), u64::MAX).unwrap(), keep).unwrap();
        }
        let entry = |key: &[u8]| Entry::decode(&records[key][..]).unwrap();
        let tensor = |name: &Vec<u8>| {
            let mut tensor = Tensor { name: name.clone(), head: entry(name), slices: Vec::new() };
            for slice in std::mem::take(&mut tensor.head.slices) {
                tensor.slices.push((slice.clone(), entry(&tensor.key_of(&slice))));
            }
            tensor
        };
        let tensors = records.keys().filter(|key| key.first() > Some(&0)).map(tensor).collect();
        Self { prefix, header: Header::decode(&records[&b""[..]][..]).unwrap(), tensors }
    }

    fn write(&self) -> Vec<u8> {
        let mut records = vec![(Vec::new(), self.header.encode_to_vec())];
        for tensor in &self.tensors {
            let slices = tensor.slices.iter().map(|(slice, _)| slice.clone()).collect();
            records.push((tensor.name.clone(), Entry { slices, ..tensor.head.clone() }.encode_to_vec()));
            records.extend(
                tensor.slices.iter().map(|(slice, entry)| (tensor.key_of(slice), entry.encode_to_vec())),
            );
        }
        records.sort();
        sstable::write(records.iter().map(|(key, value)| (&key[..], &value[..])), Default::default())
    }
}

pub fn is_graph(path: &str) -> bool {
    path.ends_with(".meta") || path.ends_with("saved_model.pb")
}

/// A graph without the nodes that only compute, in which most mutations would be wasted.
fn trimmed(path: &str, bytes: Vec<u8>) -> Vec<u8> {
    let saved_model = path.ends_with(".pb");
    let state = Graph::parse(bytes.clone(), saved_model).unwrap().nodes;
    let trim = |encoded: &mut Vec<Bytes>| {
        let nodes: Vec<proto::Node> = encoded.drain(..).map(|node| Message::decode(node).unwrap()).collect();
        let mut wanted: HashSet<&str> = state.iter().map(|node| &*node.name).collect();
        // Inputs come before their users.
        for node in nodes.iter().rev() {
            if wanted.contains(&*node.name) {
                let passes_on =
                    node.op.starts_with("Save") || node.op.contains("Dense") || node.input.len() == 1;
                wanted.extend(
                    node.input.iter().filter(|_| passes_on).flat_map(|input| input.split(':').next()),
                );
                encoded.insert(0, node.encode_to_vec().into());
            }
        }
    };
    let trim_meta = |meta: &mut proto::MetaGraph| {
        let graph = meta.graph.as_mut().unwrap();
        trim(&mut graph.node);
        graph
            .library
            .iter_mut()
            .flat_map(|library| &mut library.function)
            .for_each(|own| trim(&mut own.node));
    };
    if saved_model {
        let mut model = proto::SavedModel::decode(&bytes[..]).unwrap();
        model.meta_graphs.iter_mut().for_each(trim_meta);
        return model.encode_to_vec();
    }
    let mut meta = proto::MetaGraph::decode(&bytes[..]).unwrap();
    trim_meta(&mut meta);
    meta.encode_to_vec()
}
