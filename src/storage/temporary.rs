//! Temporary files and folders. The folders are listed, so that a program can remove them when it is interrupted.

use std::fs;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Error, Result, bail, error, text};

static LIVE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// The folders that exist. While this is held, an interrupt waits.
pub(crate) fn live_folders() -> MutexGuard<'static, Vec<PathBuf>> {
    LIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A new hidden folder, which is removed when this is dropped.
pub(crate) struct TempFolder(PathBuf);

impl TempFolder {
    pub fn within(parent: &Path) -> Result<Self> {
        let mut live = live_folders();
        let folder = tempfile::Builder::new().prefix(".ckptscope-").suffix(".partial").tempdir_in(parent);
        let folder = folder
            .map_err(|cause| error!(Unreachable, "cannot write in {}: {}", parent.display(), cause.kind()))?;
        live.push(folder.path().into());
        Ok(Self(folder.keep()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for TempFolder {
    fn drop(&mut self) {
        let mut live = live_folders();
        _ = fs::remove_dir_all(&self.0);
        live.retain(|folder| *folder != self.0);
    }
}

/// A file that no folder lists. The system removes it when it is closed, however the program ends.
pub(super) struct Unnamed {
    file: fs::File,
    folder: PathBuf,
}

impl Unnamed {
    /// A file for `bytes` in `folder`, or else in the system's temporary folder.
    pub fn within(folder: Option<PathBuf>, bytes: u64) -> Result<Self> {
        let folder = folder.unwrap_or_else(std::env::temp_dir);
        let free = fs4::available_space(&folder).map_err(|cause| unusable(&folder, &cause))?;
        if free < bytes {
            bail!(
                PastLimit,
                "this job needs {} of temporary space in {}, which has {} free. Choose another --temp-dir, or more --memory",
                text::bytes(bytes),
                folder.display(),
                text::bytes(free)
            );
        }
        let file = tempfile::tempfile_in(&folder).map_err(|cause| unusable(&folder, &cause))?;
        Ok(Self { file, folder })
    }

    pub fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        let written = self.file.seek(SeekFrom::Start(offset)).and_then(|_| self.file.write_all(bytes));
        written.map_err(|cause| unusable(&self.folder, &cause))
    }

    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        super::disk::read_at(&self.file, buffer, offset).map_err(|cause| unusable(&self.folder, &cause))
    }
}

fn unusable(folder: &Path, cause: &io::Error) -> Error {
    error!(Unreachable, "a temporary file in {}: {cause}. Choose another --temp-dir", folder.display())
}
