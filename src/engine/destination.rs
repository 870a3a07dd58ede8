//! Where an export goes. Files are written in a hidden folder, and take their names once all is well.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::engine::queries::export::ExportChunk;
use crate::format::local;
use crate::job::export::{ExportOptions, Format, METADATA, VECTORS};
use crate::storage::http::is_url;
use crate::storage::spell_name;
use crate::storage::temporary::{TempFolder, live_folders};
use crate::{Error, ErrorKind, Result, bail};

/// The files of one export.
pub struct Destination {
    label: String,
    /// Each file or folder: its name in `staging`, and its final path.
    targets: Vec<(&'static str, PathBuf)>,
    /// `None` for standard output, a pipe or a device.
    staging: Option<TempFolder>,
    current: Box<dyn Write>,
    force: bool,
}

/// The name in the staging folder of a single file, or of the folder of partitions.
const ONLY: &str = "export";

impl Destination {
    /// Where every weight goes: to one file if that is `.npz` or safetensors, and else to a folder, whose tables then have a format.
    pub fn for_weights(path: &str, format: Option<Format>, force: bool) -> Result<(Self, Option<Format>)> {
        let folder = ExportOptions { per_partition: true, ..ExportOptions::default() };
        match Format::of_file(path) {
            by_name if format.or(by_name) == Some(Format::Safetensors) && path != "-" => {
                Ok((Self::open(path, &ExportOptions::default(), force)?, Some(Format::Safetensors)))
            }
            Some(Format::Npz) => Ok((Self::open(path, &ExportOptions::default(), force)?, None)),
            None if path != "-" => Ok((Self::open(path, &folder, false)?, Some(format.unwrap_or_default()))),
            _ => bail!(
                BadRequest,
                "{path} can hold one table or tensor. Name it, or write every weight to an .npz file, a .safetensors file or a folder"
            ),
        }
    }

    /// Checks that `path` may be written.
    pub fn open(path: &str, options: &ExportOptions, force: bool) -> Result<Self> {
        let mut this = Self {
            label: path.into(),
            targets: Vec::new(),
            staging: None,
            current: Box::new(io::sink()),
            force,
        };
        if is_url(path) {
            bail!(
                BadRequest,
                "exports are written on this machine, and not to a URL. Name a file, and copy that"
            );
        } else if path == "-" || fs::metadata(path).is_ok_and(|about| !about.is_file() && !about.is_dir()) {
            if options.has_several_files() {
                bail!(
                    BadRequest,
                    "this export is several files, so it cannot go to {}",
                    if path == "-" { "standard output" } else { path }
                );
            }
            this.current = match path {
                "-" => Box::new(io::stdout()),
                _ => Box::new(
                    fs::OpenOptions::new().write(true).open(path).map_err(|cause| this.failure(&cause))?,
                ),
            };
            return Ok(this);
        }
        let path = &crate::storage::disk::os_path(path);
        this.targets = match options.format {
            Format::Projector => vec![(METADATA, path.with_extension(METADATA)), (VECTORS, path.into())],
            _ => vec![(ONLY, path.into())],
        };
        for (_, target) in &this.targets {
            let name = target.display();
            let empty_folder = fs::read_dir(target).is_ok_and(|mut entries| entries.next().is_none());
            if is_input(target) {
                bail!(
                    BadRequest,
                    "{name} is part of a checkpoint, and is never overwritten. Choose another name"
                );
            } else if options.per_partition && target.exists() && !empty_folder {
                bail!(BadRequest, "{name} exists. Several files need a new or empty folder");
            } else if !options.per_partition && target.is_dir() {
                bail!(BadRequest, "{name} is a folder. Name a file in it");
            } else if !options.per_partition {
                this.may_replace(target)?;
            }
        }
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let staging = TempFolder::within(parent)?;
        if options.per_partition {
            fs::create_dir(staging.path().join(ONLY)).map_err(|cause| this.failure(&cause))?;
        }
        this.staging = Some(staging);
        Ok(this)
    }

    /// Whether what is written cannot be taken back.
    pub fn is_stream(&self) -> bool {
        self.staging.is_none()
    }

    fn may_replace(&self, target: &Path) -> Result<()> {
        if !self.force && target.symlink_metadata().is_ok_and(|about| !about.is_dir()) {
            bail!(BadRequest, "{} exists. Add --force to replace it", target.display());
        }
        Ok(())
    }

    fn failure(&self, cause: &io::Error) -> Error {
        write_failure(&self.label, cause)
    }

    /// Writes the next piece.
    pub fn take(&mut self, chunk: ExportChunk) -> Result<()> {
        let written = match (chunk, &self.staging) {
            (ExportChunk::Bytes(bytes, _), _) => self.current.write_all(&bytes),
            (ExportChunk::File(_), None) => Ok(()),
            (ExportChunk::File(name), Some(staging)) => {
                let path = match &*name {
                    "" => staging.path().join(ONLY),
                    VECTORS | METADATA => staging.path().join(name),
                    // The name may come from a server.
                    _ => staging.path().join(ONLY).join(Path::new(&name).file_name().unwrap_or_default()),
                };
                fs::File::create_new(path).map(|file| self.current = Box::new(file))
            }
        };
        written.map_err(|cause| self.failure(&cause))
    }

    /// Writes one file of `bytes`, and [commits](Self::commit) it.
    pub fn write_whole(mut self, bytes: Vec<u8>) -> Result<Vec<PathBuf>> {
        self.take(ExportChunk::File(String::new()))?;
        self.take(ExportChunk::Bytes(bytes.into(), Vec::new()))?;
        self.commit()
    }

    /// Gives the files their names, and lists them.
    pub fn commit(mut self) -> Result<Vec<PathBuf>> {
        std::mem::replace(&mut self.current, Box::new(io::sink()))
            .flush()
            .map_err(|cause| self.failure(&cause))?;
        let Some(staging) = &self.staging else { return Ok(Vec::new()) };
        let _uninterrupted = live_folders();
        // Something may have taken a name while the export ran.
        self.targets.iter().try_for_each(|(_, target)| self.may_replace(target))?;
        for (staged, target) in &self.targets {
            fs::rename(staging.path().join(staged), target).map_err(|cause| self.failure(&cause))?;
        }
        Ok(self.targets.iter().rev().map(|(_, target)| target.clone()).collect())
    }
}

/// The error for a failure to write to `place`. It is a cancellation if the reader has gone.
pub(crate) fn write_failure(place: &str, cause: &io::Error) -> Error {
    let kind =
        if cause.kind() == io::ErrorKind::BrokenPipe { ErrorKind::Cancelled } else { ErrorKind::Unreachable };
    Error::new(kind, format!("{place}: {cause}"))
}

/// Whether `target` is, or is a link to, a file of a checkpoint.
fn is_input(target: &Path) -> bool {
    let is_checkpoint_file = |path: &Path| {
        futures::executor::block_on(local::is_checkpoint_file(&spell_name(
            path.as_os_str().as_encoded_bytes(),
        )))
    };
    target.canonicalize().is_ok_and(|real| is_checkpoint_file(&real) || is_checkpoint_file(target))
}
