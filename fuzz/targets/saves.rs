//! The pickles, zip archives and JSON indexes of the PyTorch stacks, through every job.
//!
//! An input is a fixture's name, a line with one of its files, a byte each for a job and an item, and what replaces
//! that file or the part of it that the target is about.

use std::ops::Range;

use ckptscope::format::torch::zip;
use ckptscope::storage::Memory;
use futures::executor::block_on;

use super::{fixture, jobs};

/// Larger seeds only slow the fuzzer down.
const LARGEST_SEED: usize = 20_000;

/// Where the pickle is in `archive`.
fn pickle_in(archive: &[u8]) -> Option<Range<usize>> {
    let member = members(archive)?.into_iter().find(|(name, _)| name == "data.pkl")?;
    Some(member.1)
}

/// The name and the bytes of each member.
fn members(archive: &[u8]) -> Option<Vec<(String, Range<usize>)>> {
    let len = archive.len() as u64;
    let directory = zip::directory(&archive[len.saturating_sub(zip::END_BYTES) as usize..], len).ok()?;
    let place = |member: zip::Member| {
        let bytes = member.bytes(archive.get(member.header as usize..)?, len).ok()?;
        Some((member.name, bytes.start as usize..bytes.end as usize))
    };
    zip::members(&archive[directory.start as usize..directory.end as usize])
        .ok()?
        .into_iter()
        .map(place)
        .collect()
}

/// `archive` with another pickle, and with no checksums.
pub fn with_pickle(archive: &[u8], pickle: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut directory = Vec::new();
    for (name, range) in members(archive)? {
        let content = if name == "data.pkl" { pickle } else { &archive[range] };
        let name = format!("a/{name}");
        let [size, offset] = [content.len(), bytes.len()].map(|number| (number as u32).to_le_bytes());
        let name_len = (name.len() as u16).to_le_bytes();
        directory.extend(
            [&b"PK\x01\x02"[..], &[0; 16], &size, &size, &name_len, &[0; 12], &offset, name.as_bytes()]
                .concat(),
        );
        bytes.extend([zip::MAGIC, &[0; 22], &name_len, &[0; 2], name.as_bytes(), content].concat());
    }
    let [size, offset] = [directory.len(), bytes.len()].map(|number| (number as u32).to_le_bytes());
    Some([&bytes[..], &directory, b"PK\x05\x06", &[0; 8], &size, &offset, &[0; 2]].concat())
}

/// Where the data of a safetensors file starts.
fn data_start(file: &[u8]) -> usize {
    8 + file.first_chunk().map_or(0, |len| u64::from_le_bytes(*len) as usize)
}

/// A seed for each file of which `part` gives a part.
fn seeds(part: impl for<'a> Fn(&str, &'a [u8]) -> Option<&'a [u8]>) -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for name in fixture::saves() {
        for (path, bytes) in &fixture::files(name).0 {
            let job = seeds.len() as u8 % jobs::COUNT;
            let part = part(path, bytes).filter(|part| part.len() <= LARGEST_SEED);
            seeds.extend(part.map(|part| [format!("{name}\n{path}\n").as_bytes(), &[job, 0], part].concat()));
        }
    }
    seeds
}

pub fn pickle_seeds() -> Vec<Vec<u8>> {
    seeds(|path, bytes| match path {
        _ if path.ends_with(".pt") => Some(&bytes[pickle_in(bytes)?]),
        _ => path.ends_with(".metadata").then_some(bytes),
    })
}

pub fn zip_seeds() -> Vec<Vec<u8>> {
    seeds(|path, bytes| (path.ends_with(".pt") || path.ends_with("__0_0.distcp")).then_some(bytes))
}

pub fn header_seeds() -> Vec<Vec<u8>> {
    seeds(|path, bytes| match path {
        _ if path.ends_with(".safetensors") => Some(&bytes[8..data_start(bytes)]),
        _ => (path.ends_with(".json") || path.ends_with("index")).then_some(bytes),
    })
}

/// Runs a job once `replace` has made a file's new bytes of its path, its old bytes and the input.
fn run(input: &[u8], replace: impl Fn(&str, &[u8], &[u8]) -> Option<Vec<u8>>) -> Option<()> {
    let mut lines = input.splitn(3, |byte| *byte == b'\n');
    let (name, path) = (str::from_utf8(lines.next()?).ok()?, str::from_utf8(lines.next()?).ok()?);
    let ([job, item], new) = lines.next()?.split_first_chunk()?;
    let Memory(mut files) = fixture::files(fixture::saves().into_iter().find(|known| *known == name)?);
    let file = files.get_mut(path)?;
    *file = replace(path, file, new)?;
    block_on(jobs::run(Memory(files), *job, *item))
}

pub fn run_pickle(input: &[u8]) -> Option<()> {
    run(input, |path, old, new| if path.ends_with(".pt") { with_pickle(old, new) } else { Some(new.into()) })
}

pub fn run_zip(input: &[u8]) -> Option<()> {
    run(input, |_, _, new| Some(new.into()))
}

pub fn run_header(input: &[u8]) -> Option<()> {
    run(input, |path, old, new| match path.ends_with(".safetensors") {
        true => Some([&(new.len() as u64).to_le_bytes(), new, &old[data_start(old)..]].concat()),
        false => Some(new.into()),
    })
}
