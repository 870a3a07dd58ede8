//! Files on a local or mounted disk.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, io};

use futures::FutureExt;
use futures::future::{LocalBoxFuture, ready};

use super::{ByteStream, File, Listing, Source, spell_name};
use crate::{Error, Result, error, limits};

/// Stays well under the lowest usual cap on open files, 256.
const OPEN_FILES: usize = 128;
/// How many folders down a listing looks.
const DEEPEST_FOLDER: usize = 8;

/// Reads files by their paths in the file system.
pub struct Disk {
    open: Mutex<HashMap<File, Arc<fs::File>>>,
    locate: Locate,
}

type Locate = Box<dyn Fn(&File) -> Result<PathBuf> + Send + Sync>;

impl Default for Disk {
    fn default() -> Self {
        Self::locating(|file| Ok(os_path(&file.path)))
    }
}

impl Disk {
    /// Reads files from where `locate` says that they are.
    pub(crate) fn locating(locate: impl Fn(&File) -> Result<PathBuf> + Send + Sync + 'static) -> Self {
        Self { open: Mutex::default(), locate: Box::new(locate) }
    }

    fn handle(&self, file: &File) -> Result<Arc<fs::File>> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(handle) = open.get(file) {
            return Ok(handle.clone());
        }
        if open.len() == OPEN_FILES {
            open.clear();
        }
        let path = (self.locate)(file)?;
        // The cap on open files may be lower than usual, so the kept ones are given up before failing.
        let handle = fs::File::open(&path).or_else(|_| {
            open.clear();
            fs::File::open(&path)
        });
        let handle = Arc::new(handle.map_err(|cause| read_failure(file, &cause))?);
        require_version(file, handle.metadata())?;
        open.insert(file.clone(), handle.clone());
        Ok(handle)
    }
}

impl Source for Disk {
    fn stream(&self, file: &File, range: Range<u64>) -> Box<dyn ByteStream + '_> {
        Box::new(Position { disk: self, file: file.clone(), offset: range.start })
    }

    fn confirm(&self, file: &File) -> Result<()> {
        if file.version == 0 { Ok(()) } else { require_version(file, fs::metadata((self.locate)(file)?)) }
    }
}

fn require_version(file: &File, found: io::Result<fs::Metadata>) -> Result<()> {
    match found {
        _ if file.version == 0 => Ok(()),
        Ok(found) if version(&found) == file.version => Ok(()),
        Ok(_) => Err(file.changed()),
        Err(cause) => Err(read_failure(file, &cause)),
    }
}

fn read_failure(file: &File, cause: &io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof | io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle => {
            file.changed()
        }
        _ => unreadable(&file.path, cause),
    }
}

fn unreadable(path: &str, cause: &io::Error) -> Error {
    let advice = match cause.kind() {
        io::ErrorKind::PermissionDenied => "Ask its owner for access",
        io::ErrorKind::NotFound => "Check the spelling",
        _ => "Check the volume and the limit on open files, and try again",
    };
    error!(Unreachable, "{path} could not be read: {cause}. {advice}")
}

/// The [`File::version`] of a file. A copy can keep the time of writing, but not the inode or its time of change.
pub fn version(about: &fs::Metadata) -> u64 {
    #[cfg(unix)]
    let inode = {
        use std::os::unix::fs::MetadataExt;
        [about.ino(), about.ctime() as u64, about.ctime_nsec() as u64]
    };
    #[cfg(not(unix))]
    let inode = [0; 3];
    let written = about.modified().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    let facts = [about.len(), written.unwrap_or_default().as_nanos() as u64, inode[0], inode[1], inode[2]];
    farmhash2::fingerprint64(bytemuck::cast_slice(&facts)) | 1
}

/// The file system's path for one of ours.
pub(crate) fn os_path(path: &str) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(super::path_bytes(path)).into();
    #[cfg(not(unix))]
    return path.into();
}

struct Position<'a> {
    disk: &'a Disk,
    file: File,
    offset: u64,
}

impl ByteStream for Position<'_> {
    fn fill<'a>(&'a mut self, buffer: &'a mut [u8]) -> LocalBoxFuture<'a, Result<()>> {
        let read = self.disk.handle(&self.file).and_then(|handle| {
            read_at(&handle, buffer, self.offset).map_err(|cause| read_failure(&self.file, &cause))
        });
        self.offset += buffer.len() as u64;
        ready(read).boxed_local()
    }
}

#[cfg(unix)]
pub(super) fn read_at(file: &fs::File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(windows)]
pub(super) fn read_at(file: &fs::File, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
    while !buffer.is_empty() {
        let read = std::os::windows::fs::FileExt::seek_read(file, buffer, offset)?;
        if read == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        buffer = &mut buffer[read..];
        offset += read as u64;
    }
    Ok(())
}

/// Lists the files in `folder` (empty, or ending in `/`), and in the subfolders whose names `enter` accepts.
pub fn list(folder: &str, enter: &dyn Fn(&str) -> bool) -> Result<Listing> {
    let mut walk = Walk { enter, listing: Listing::default(), trail: Vec::new(), seen: 0 };
    walk.visit(folder).map_err(|cause| unreadable(if folder.is_empty() { "." } else { folder }, &cause))?;
    limits::check("files", walk.seen, limits::FILES).map_err(|e| e.within(folder))?;
    Ok(walk.listing)
}

struct Walk<'a> {
    enter: &'a dyn Fn(&str) -> bool,
    listing: Listing,
    /// Where each folder on the way to the current one really is.
    trail: Vec<PathBuf>,
    seen: u64,
}

impl Walk<'_> {
    fn visit(&mut self, folder: &str) -> io::Result<()> {
        let place = os_path(&format!("{folder}."));
        let real = place.canonicalize()?;
        // A link such as `latest -> .` leads back to a folder that is being listed.
        if self.trail.iter().any(|above| above.starts_with(&real)) {
            return Ok(());
        }
        let subfolders = self.add_files(folder, &place)?;
        self.trail.push(real);
        for subfolder in subfolders {
            if let Err(cause) = self.visit(&subfolder) {
                self.pass_over(subfolder, &cause);
            }
        }
        self.trail.pop();
        Ok(())
    }

    /// Adds the files in one folder, and gives the subfolders to enter.
    fn add_files(&mut self, folder: &str, place: &Path) -> io::Result<Vec<String>> {
        let mut subfolders = Vec::new();
        for entry in fs::read_dir(place)? {
            let entry = entry?;
            self.seen += 1;
            if self.seen > limits::FILES {
                return Ok(Vec::new());
            }
            let name = spell_name(entry.file_name().as_encoded_bytes());
            let path = format!("{folder}{name}");
            match fs::metadata(entry.path()) {
                Ok(about) if about.is_file() => {
                    self.listing.files.push(File { version: version(&about), ..File::new(path, about.len()) })
                }
                Ok(about) if about.is_dir() && self.trail.len() < DEEPEST_FOLDER && (self.enter)(&name) => {
                    subfolders.push(path + "/")
                }
                Ok(_) => {}
                Err(cause) => self.pass_over(path, &cause),
            }
        }
        Ok(subfolders)
    }

    /// A dangling link, or something that training has just removed, is as good as absent.
    fn pass_over(&mut self, path: String, cause: &io::Error) {
        use io::ErrorKind::{NotADirectory, NotFound, StaleNetworkFileHandle};
        if !matches!(cause.kind(), NotFound | NotADirectory | StaleNetworkFileHandle) {
            let reason = unreadable(&path, cause);
            self.listing.unread.push((path, reason));
        }
    }
}
