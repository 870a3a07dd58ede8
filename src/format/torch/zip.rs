//! The directory of a zip archive whose members are not compressed. All numbers are little-endian.
//!
//! ```text
//! for each member: local header (30 bytes, name, padding), bytes
//! directory: for each member 46 bytes, name, extra fields, comment
//! Zip64 end record (56 bytes), its locator (20), end record (22)
//! ```

use std::ops::Range;

use crate::{Result, bail, error};

/// How a local header, and so an archive, starts.
pub const MAGIC: &[u8] = b"PK\x03\x04";
/// The bytes of the three records at the end.
pub const END_BYTES: u64 = 98;
/// The bytes of a local header before the member's name.
pub const HEADER_BYTES: u64 = 30;
const CLASSIC_END_BYTES: usize = 22;
const ENTRY_BYTES: usize = 46;
/// A size or an offset of this value is in an extra field.
const OVERFLOWED: u64 = 0xffff_ffff;
const ZIP64_FIELD: u64 = 1;

/// A member, as the directory lists it.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    /// Its path, without the folder that all members are in.
    pub name: String,
    /// The CRC-32 of its bytes.
    pub crc: u32,
    /// Their number.
    pub size: u64,
    /// Where its local header is in the archive.
    pub header: u64,
    /// Whether it is compressed.
    pub is_compressed: bool,
}

fn number(bytes: &[u8], at: usize, len: usize) -> Result<u64> {
    let field = bytes
        .get(at..at + len)
        .ok_or_else(|| error!(Damaged, "a record of its zip directory is cut short"))?;
    Ok(field.iter().rfold(0, |number, byte| number << 8 | u64::from(*byte)))
}

/// Where the directory is in an archive of `len` bytes that ends in `tail`, which is up to [`END_BYTES`] long.
pub fn directory(tail: &[u8], len: u64) -> Result<Range<u64>> {
    let end = &tail[tail.len().saturating_sub(CLASSIC_END_BYTES)..];
    if !end.starts_with(b"PK\x05\x06") {
        bail!(
            Damaged,
            "expected the end of a zip archive in its last bytes, found none, so it seems cut short"
        );
    }
    let (size, start) = match tail.len() as u64 == END_BYTES && tail.starts_with(b"PK\x06\x06") {
        true => (number(tail, 40, 8)?, number(tail, 48, 8)?),
        false => (number(end, 12, 4)?, number(end, 16, 4)?),
    };
    match start.checked_add(size).filter(|end| *end <= len) {
        Some(end) => Ok(start..end),
        None => {
            bail!(Damaged, "expected a zip directory within {len} bytes, found {size} bytes from {start}")
        }
    }
}

/// The members that the bytes of a `directory` list.
pub fn members(mut directory: &[u8]) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    while !directory.is_empty() {
        if !directory.starts_with(b"PK\x01\x02") {
            bail!(Damaged, "expected entry {} of its zip directory, found other bytes", members.len());
        }
        let entry = directory;
        let mut next = |len: u64| {
            directory
                .split_off(..len as usize)
                .ok_or_else(|| error!(Damaged, "an entry of its zip directory is cut short"))
        };
        next(ENTRY_BYTES as u64)?;
        let path = String::from_utf8_lossy(next(number(entry, 28, 2)?)?);
        let mut wide = zip64_field(next(number(entry, 30, 2)?)?)?.chunks(8);
        next(number(entry, 32, 2)?)?;
        let mut widened = |at: usize| match number(entry, at, 4)? {
            OVERFLOWED => number(wide.next().unwrap_or_default(), 0, 8),
            narrow => Ok(narrow),
        };
        let size = widened(24)?;
        let stored_size = widened(20)?;
        members.push(Member {
            name: path.split_once('/').map_or(&*path, |(_, name)| name).into(),
            crc: number(entry, 16, 4)? as u32,
            size,
            header: widened(42)?,
            is_compressed: number(entry, 10, 2)? != 0 || size != stored_size,
        });
    }
    Ok(members)
}

/// The data of the field with 64-bit numbers among `extra`, or nothing.
fn zip64_field(mut extra: &[u8]) -> Result<&[u8]> {
    while extra.len() >= 4 {
        let (field, rest) = extra.split_at(extra.len().min(4 + number(extra, 2, 2)? as usize));
        if number(field, 0, 2)? == ZIP64_FIELD {
            return Ok(&field[4..]);
        }
        extra = rest;
    }
    Ok(&[])
}

impl Member {
    /// Where its bytes are in an archive of `len` bytes, going by its local `header`, whose padding is its own.
    pub fn bytes(&self, header: &[u8], len: u64) -> Result<Range<u64>> {
        let name = &self.name;
        if !header.starts_with(MAGIC) {
            bail!(
                Damaged,
                "expected the header of {name} at byte {} of its zip archive, found other bytes",
                self.header
            );
        } else if self.is_compressed {
            bail!(
                Damaged,
                "expected {name} as it is, found it compressed, which torch never writes. Load it and save it again"
            );
        }
        let start =
            self.header.saturating_add(HEADER_BYTES + number(header, 26, 2)? + number(header, 28, 2)?);
        match start.checked_add(self.size).filter(|end| *end <= len) {
            Some(end) => Ok(start..end),
            None => {
                bail!(Damaged, "expected {name} within {len} bytes, found {} bytes from {start}", self.size)
            }
        }
    }
}
