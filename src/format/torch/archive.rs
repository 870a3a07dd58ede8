//! What `torch.save` writes: a zip with a pickle, and a member for each storage that its tensors are views of.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::pickle::{Content, Value};
use super::zip::{self, Member};
use crate::array::DType;
use crate::stored::{Cells, Checksum, DataFile, Layout, Negated, Reader, Segment, checksum};
use crate::{Result, bail, error, limits, text};

const PICKLE: &str = "data.pkl";

/// An archive within a file.
pub(super) struct Archive {
    data: Arc<DataFile>,
    bytes: Range<u64>,
    members: HashMap<String, Member>,
    /// Whether its writer computed checksums. If not, all are 0.
    is_summed: bool,
}

impl Archive {
    /// Reads the directory of the archive in `bytes` of `data`.
    pub async fn open(reader: &Reader, data: &Arc<DataFile>, bytes: Range<u64>) -> Result<Self> {
        let len = bytes.end - bytes.start;
        let mut archive = Self { data: data.clone(), bytes, members: HashMap::new(), is_summed: true };
        let directory =
            zip::directory(&archive.read(reader, len.saturating_sub(zip::END_BYTES)..len).await?, len)?;
        limits::check("bytes in a zip directory", directory.end - directory.start, limits::INDEX_BYTES)?;
        let members = zip::members(&archive.read(reader, directory).await?)?;
        archive.members = members.into_iter().map(|member| (member.name.clone(), member)).collect();
        archive.is_summed = archive.member(PICKLE)?.crc != 0;
        if archive.members.contains_key("byteorder")
            && archive.read_member(reader, "byteorder").await? == b"big"
        {
            archive.data = Arc::new(DataFile { big_endian: true, ..DataFile::clone(data) });
        }
        Ok(archive)
    }

    async fn read(&self, reader: &Reader, range: Range<u64>) -> Result<Vec<u8>> {
        reader
            .source
            .read(&self.data.file, self.bytes.start + range.start..self.bytes.start + range.end)
            .await
    }

    fn member(&self, name: &str) -> Result<&Member> {
        self.members
            .get(name)
            .ok_or_else(|| error!(Damaged, "expected {name} in its zip archive, found none"))
    }

    fn header_of(&self, member: &Member) -> Range<u64> {
        let len = self.bytes.end - self.bytes.start;
        member.header.min(len)..member.header.saturating_add(zip::HEADER_BYTES).min(len)
    }

    /// The local header of each member, for reading them ahead.
    pub fn headers(&self) -> impl Iterator<Item = Segment> {
        let headers = self.members.values().map(|member| self.header_of(member));
        headers.map(|header| {
            Segment::part_of(&self.data.file, self.bytes.start + header.start..self.bytes.start + header.end)
        })
    }

    /// The bytes of the member called `name`, as those of `tensor`.
    async fn segment(&self, reader: &Reader, name: &str, tensor: &Arc<str>) -> Result<Segment> {
        let member = self.member(name)?;
        let bytes = member
            .bytes(&self.read(reader, self.header_of(member)).await?, self.bytes.end - self.bytes.start)?;
        Ok(Segment {
            tensor: tensor.clone(),
            data: self.data.clone(),
            offset: self.bytes.start + bytes.start,
            len: member.size,
            checksum: if self.is_summed { Checksum::Zip(member.crc) } else { Checksum::None },
        })
    }

    async fn read_member(&self, reader: &Reader, name: &str) -> Result<Vec<u8>> {
        let Segment { offset, len, checksum: stated, .. } = self.segment(reader, name, &name.into()).await?;
        limits::check("bytes in a pickle", len, limits::PICKLE_BYTES)?;
        let bytes = reader.source.read(&self.data.file, offset..offset + len).await?;
        let found = checksum::extend_zip(0, &bytes);
        match stated.stated().filter(|expected| *expected != found) {
            Some(expected) => {
                bail!(Damaged, "expected checksum {expected:08x} for {name}, found {found:08x}")
            }
            None => Ok(bytes),
        }
    }

    /// Reads and verifies its pickle.
    pub async fn pickle(&self, reader: &Reader) -> Result<Vec<u8>> {
        self.read_member(reader, PICKLE).await
    }

    /// Every member's bytes, as those of `tensor`.
    pub async fn segments(&self, reader: &Reader, tensor: &Arc<str>) -> Result<Vec<Segment>> {
        let mut segments = Vec::new();
        for name in self.members.keys().filter(|name| name.starts_with("data")) {
            segments.push(self.segment(reader, name, tensor).await?);
        }
        segments.sort_by_key(|segment| segment.offset);
        Ok(segments)
    }

    /// The elements of `saved`. Messages call its storage `name`.
    pub async fn cells(&self, reader: &Reader, saved: &SavedTensor, name: &Arc<str>) -> Result<Cells> {
        let SavedTensor { dtype, storage, offset, shape, strides, negated } = saved;
        let segment = self.segment(reader, &format!("data/{storage}"), name).await?;
        let Some(size) = dtype.size() else { return Ok(Cells::undecodable(segment, shape.iter().product())) };
        let stored = Cells { dtype: *dtype, len: segment.len / size as u64, layout: Layout::Packed(segment) };
        stored.view(*offset, shape, strides, *negated)
    }
}

/// A tensor as a pickle describes it.
pub(super) struct SavedTensor {
    pub dtype: DType,
    /// The key of its storage.
    pub storage: String,
    offset: u64,
    pub shape: Vec<u64>,
    strides: Vec<u64>,
    negated: Negated,
}

impl SavedTensor {
    /// The tensor that `value` is, if it is one. A bare storage counts as a vector.
    pub fn of(value: Value<'_>) -> Result<Option<Self>> {
        let object = match value.content()? {
            Content::Persistent(_) => return Self::of_storage(value).map(Some),
            Content::Object(object) => object,
            _ => return Ok(None),
        };
        let (dtype, flags) = match (&*object.class, &object.arguments[..]) {
            ("_rebuild_tensor_v2", [_, _, _, _, _, _, flags @ ..]) => (None, flags),
            ("_rebuild_tensor_v3", [_, _, _, _, _, _, dtype, flags @ ..]) => {
                (Some(dtype_named(&dtype.global()?)), flags)
            }
            _ => return Ok(None),
        };
        let storage = Self::of_storage(object.arguments[0])?;
        let tensor = Self {
            dtype: dtype.unwrap_or(storage.dtype),
            offset: object.arguments[1].number()?,
            shape: object.arguments[2].numbers()?,
            strides: object.arguments[3].numbers()?,
            negated: flags.first().map_or(Ok(Negated::default()), |flags| negated(*flags))?,
            ..storage
        };
        match tensor.dtype.elements_in(&tensor.shape) {
            Some(_) => Ok(Some(tensor)),
            None => bail!(
                Damaged,
                "expected a shape whose elements can be counted, found {}",
                text::shape(&tensor.shape)
            ),
        }
    }

    fn of_storage(value: Value<'_>) -> Result<Self> {
        let fields =
            if let Content::Persistent(inner) = value.content()? { inner.items()? } else { Vec::new() };
        let [_, class, key, _, count, ..] = fields[..] else { return Err(value.unexpected("a storage")) };
        Ok(Self {
            dtype: storage_dtype(&class.global()?),
            storage: key.text()?.into(),
            offset: 0,
            shape: vec![count.number()?],
            strides: vec![1],
            negated: Negated::default(),
        })
    }
}

/// The flags of a lazy negation or conjugation.
fn negated(flags: Value<'_>) -> Result<Negated> {
    let mut negated = Negated::default();
    let entries = if matches!(flags.content()?, Content::None) { Vec::new() } else { flags.entries()? };
    for (flag, is_set) in entries {
        let flag = flag.text()?;
        if matches!(is_set.content()?, Content::Bool(true)) {
            negated.real ^= flag == "neg";
            negated.imaginary ^= flag == "neg" || flag == "conj";
        }
    }
    Ok(negated)
}

/// The type that torch calls `name`.
pub(super) fn dtype_named(name: &str) -> DType {
    // The names are TensorFlow's, but torch's types under 8 bits are packed.
    let is_alike = |dtype: &DType| {
        dtype.size().is_some()
            && !name.ends_with("int2")
            && !name.ends_with("int4")
            && !name.starts_with("float4")
    };
    name.parse().ok().filter(is_alike).unwrap_or(DType::UNNAMED)
}

fn storage_dtype(class: &str) -> DType {
    match class.trim_end_matches("Storage") {
        "Float" => DType::Float32,
        "Double" => DType::Float64,
        "Half" => DType::Float16,
        "ComplexFloat" => DType::Complex64,
        "ComplexDouble" => DType::Complex128,
        "Long" => DType::Int64,
        "Int" => DType::Int32,
        "Short" => DType::Int16,
        "Char" => DType::Int8,
        "Byte" | "Untyped" => DType::UInt8,
        other => dtype_named(other),
    }
}
