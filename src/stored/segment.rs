//! A checksummed range of a file.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::checksum;
use crate::storage::File;
use crate::{Error, Result, error, text};

/// A file that should hold data, whether or not it does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    /// The file. When it is absent, the path is the expected one and the size is 0.
    pub file: File,
    /// Its number among the checkpoint's shards.
    pub shard: Option<u32>,
    /// Why it cannot be read at all.
    pub unusable: Option<Error>,
    /// Whether its elements are big-endian.
    pub big_endian: bool,
}

/// How a segment's bytes can be verified.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Checksum {
    /// Against this masked CRC32C from the index.
    Masked(u32),
    /// Against this CRC-32 from a zip's directory.
    Zip(u32),
    /// They carry their own, which every read checks.
    Inline,
    /// They cannot.
    None,
}

impl Checksum {
    /// The figure that is stored apart from the bytes, if there is one.
    pub(crate) fn stated(self) -> Option<u32> {
        if let Self::Masked(sum) | Self::Zip(sum) = self { Some(sum) } else { None }
    }

    /// The form in which `crc` would be stored.
    pub(super) fn as_stated(self, crc: u32) -> u32 {
        if matches!(self, Self::Zip(_)) { crc } else { checksum::mask(crc) }
    }

    /// See [`checksum::extend`].
    pub(super) fn extend(self, crc: u32, bytes: &[u8]) -> u32 {
        if matches!(self, Self::Zip(_)) {
            checksum::extend_zip(crc, bytes)
        } else {
            checksum::extend(crc, bytes)
        }
    }

    /// See [`checksum::combine`].
    pub(super) fn combine(self, first: u32, second: u32, second_len: u64) -> u32 {
        let combine = if matches!(self, Self::Zip(_)) { checksum::combine_zip } else { checksum::combine };
        combine(first, second, second_len)
    }
}

/// The bytes of one tensor, one slice, or one side file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    /// The name of the tensor that they belong to.
    pub tensor: Arc<str>,
    /// The file that they lie in.
    pub data: Arc<DataFile>,
    /// Where they start.
    pub offset: u64,
    /// How many there are.
    pub len: u64,
    /// How they can be verified.
    pub checksum: Checksum,
}

/// A segment by its file, offset and length.
pub(super) type Location = (File, u64, u64);

impl Segment {
    pub(super) fn location(&self) -> Location {
        (self.data.file.clone(), self.offset, self.len)
    }

    /// All of a file that has no checksum.
    pub fn side_file(file: File, unusable: Option<Error>) -> Self {
        let tensor = file.name().into();
        let len = file.size;
        let data = Arc::new(DataFile { file, shard: None, unusable, big_endian: false });
        Self { tensor, data, offset: 0, len, checksum: Checksum::None }
    }

    /// Some `bytes` of `file`, with no checksum.
    pub(crate) fn part_of(file: &File, bytes: Range<u64>) -> Self {
        Self { offset: bytes.start, len: bytes.end - bytes.start, ..Self::side_file(file.clone(), None) }
    }

    /// Some `bytes` of a temporary file.
    pub(crate) fn temporary(file: &File, bytes: Range<u64>) -> Self {
        Self { tensor: "a temporary file".into(), ..Self::part_of(file, bytes) }
    }

    /// Why the segment cannot be read whole.
    pub fn fault(&self) -> Option<Error> {
        self.locate(0..self.len).err()
    }

    /// Where `range` of the segment lies in the file, if the file has it.
    pub fn locate(&self, range: Range<u64>) -> Result<Range<u64>> {
        if range.is_empty() {
            return Ok(0..0);
        }
        if let Some(reason) = &self.data.unusable {
            return Err(error!(Damaged, "{} cannot be read: {reason}", self.tensor));
        }
        if range.end > self.len {
            return Err(
                self.damaged(error!(Damaged, "expected at least {} bytes, found {}", range.end, self.len))
            );
        }
        if self.offset + range.end > self.data.file.size {
            return Err(error!(
                Damaged,
                "{} should end at byte {} of {}, but the file is cut short at {}. Copy the file again",
                self.tensor,
                text::count(self.offset + self.len),
                self.data.file.name(),
                text::count(self.data.file.size),
            ));
        }
        Ok(self.offset + range.start..self.offset + range.end)
    }

    /// An error that says where the damage described by `what` is.
    pub fn damaged(&self, what: Error) -> Error {
        error!(
            Damaged,
            "{} is damaged in {} at bytes {}..{}: {what}. Copy the file again, or use an earlier checkpoint",
            self.tensor,
            self.data.file.name(),
            self.offset,
            self.offset + self.len,
        )
    }
}
