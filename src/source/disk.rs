//! Files on a local or mounted disk.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, io};

use futures::FutureExt;
use futures::future::{LocalBoxFuture, ready};

use super::{ByteStream, File, Source};
use crate::{Result, error, limits};

/// Stays well under the lowest usual cap on open files, 256.
const OPEN_FILES: usize = 128;
/// Ends a walk that links lead in a circle.
const DEEPEST_FOLDER: usize = 8;

/// Reads files by their paths in the file system.
#[derive(Debug, Default)]
pub struct Disk {
    open: Mutex<HashMap<Arc<str>, Arc<fs::File>>>,
}

impl Disk {
    fn handle(&self, file: &File) -> io::Result<Arc<fs::File>> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(handle) = open.get(&file.path) {
            return Ok(handle.clone());
        }
        if open.len() == OPEN_FILES {
            open.clear();
        }
        let handle = Arc::new(fs::File::open(&*file.path)?);
        open.insert(file.path.clone(), handle.clone());
        Ok(handle)
    }
}

impl Source for Disk {
    fn stream(&self, file: &File, range: Range<u64>) -> Box<dyn ByteStream + '_> {
        Box::new(Position { disk: self, file: file.clone(), offset: range.start })
    }
}

struct Position<'a> {
    disk: &'a Disk,
    file: File,
    offset: u64,
}

impl ByteStream for Position<'_> {
    fn fill<'a>(&'a mut self, buffer: &'a mut [u8]) -> LocalBoxFuture<'a, Result<()>> {
        let read = self.disk.handle(&self.file).and_then(|handle| read_at(&handle, buffer, self.offset));
        self.offset += buffer.len() as u64;
        let path = &self.file.path;
        ready(read.map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::NotFound => {
                error!(
                    "{path} was changed or removed while it was open. Wait for the save to end and try again"
                )
            }
            _ => error!("{path}: {cause}"),
        }))
        .boxed_local()
    }
}

#[cfg(unix)]
fn read_at(file: &fs::File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(windows)]
fn read_at(file: &fs::File, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
    while !buffer.is_empty() {
        let read = std::os::windows::fs::FileExt::seek_read(file, buffer, offset)?;
        if read == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        (buffer, offset) = (&mut buffer[read..], offset + read as u64);
    }
    Ok(())
}

/// Lists the files in `folder` (empty, or ending in `/`), and in the subfolders whose names `enter` accepts.
pub fn list(folder: &str, enter: &dyn Fn(&str) -> bool) -> Result<Vec<File>> {
    let mut files = Vec::new();
    let mut pending = vec![(folder.to_owned(), 0)];
    let mut seen = 0;
    while let Some((path, depth)) = pending.pop() {
        let entries = match fs::read_dir(if path.is_empty() { "." } else { &path }) {
            Ok(entries) => entries,
            // Volumes hold folders such as `lost+found` that only their owner may list.
            Err(cause) if depth > 0 && cause.kind() == io::ErrorKind::PermissionDenied => continue,
            Err(cause) => return Err(error!("{path}: {cause}")),
        };
        for entry in entries {
            let entry = entry.map_err(|cause| error!("{path}: {cause}"))?;
            seen += 1;
            limits::check("files", seen, limits::FILES).map_err(|e| e.within(folder))?;
            // A dangling link, or a file that training has just removed, is as good as absent.
            let (Ok(name), Ok(about)) = (entry.file_name().into_string(), fs::metadata(entry.path())) else {
                continue;
            };
            if about.is_file() {
                files.push(File::new(format!("{path}{name}"), about.len()));
            } else if about.is_dir() && depth < DEEPEST_FOLDER && enter(&name) {
                pending.push((format!("{path}{name}/"), depth + 1));
            }
        }
    }
    Ok(files)
}
