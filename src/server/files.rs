//! The files that may be served: those of the checkpoints under one folder, and no others.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::executor::block_on;
use futures::future::LocalBoxFuture;

use super::lock;
use crate::engine::finder::{Finder, NativeFinder};
use crate::format::{Discovery, inside, local, names};
use crate::run::Context;
use crate::storage::disk::{self, Disk};
use crate::storage::http::address::{shown_name, stored_name};
use crate::storage::http::is_url;
use crate::storage::http::served::{self, ListedFile};
use crate::storage::temporary::live_folders;
use crate::storage::{File, Listing, Source};
use crate::{Error, Result, bail, error, text};

/// A listing that took longer than this is used again for [`REUSE_FACTOR`] times as long, to spare the host.
const SLOW_LISTING: Duration = Duration::from_millis(500);
const REUSE_FACTOR: u32 = 4;

pub(crate) struct ServedFiles {
    path: String,
    is_folder: bool,
    /// The folder that holds the files, ending in `/` or empty.
    place: String,
    /// The same with no links in it.
    root: PathBuf,
    /// Held while the folder is looked through.
    looking: Mutex<()>,
    last: Mutex<Option<Arc<Served>>>,
}

/// One listing. A request only ever picks from the latest.
pub(crate) struct Served {
    /// By name, each with where it really is.
    files: BTreeMap<String, (File, PathBuf)>,
    /// The names among those that only the engine may read, since they may be no vocabulary at all.
    withheld: BTreeSet<String>,
    unread: Vec<(String, Error)>,
    pub notes: Vec<String>,
    began: Instant,
    took: Duration,
}

impl Served {
    pub fn entries(&self) -> Vec<ListedFile> {
        let entry = |(file, _): &(File, PathBuf)| ListedFile {
            path: file.path.to_string(),
            size: file.size,
            etag: etag(file),
        };
        self.files
            .iter()
            .filter(|(name, _)| !self.withheld.contains(*name))
            .map(|(_, file)| entry(file))
            .collect()
    }
}

pub(super) fn etag(file: &File) -> String {
    format!("\"{:x}\"", file.version)
}

fn described(name: &str, about: &fs::Metadata) -> File {
    File { version: disk::version(about), ..File::new(name, about.len()) }
}

impl ServedFiles {
    pub fn new(path: &str) -> Result<Self> {
        if path.contains("://") {
            bail!(BadRequest, "serve takes a folder on this machine, not a URL");
        }
        let is_folder = local::is_folder(path);
        let place = if is_folder { inside(path) } else { Discovery::folder_around(path).into() };
        let root = disk::os_path(&format!("{place}."))
            .canonicalize()
            .map_err(|cause| error!(NotFound, "{path}: {cause}"))?;
        Ok(Self {
            path: path.into(),
            is_folder,
            place,
            root,
            looking: Mutex::default(),
            last: Mutex::default(),
        })
    }

    /// The files as they are now. This blocks.
    pub fn list(&self) -> Result<Arc<Served>> {
        let asked = Instant::now();
        let _turn = lock(&self.looking);
        let is_recent = |last: &Arc<Served>| {
            last.began >= asked || last.took > SLOW_LISTING && last.began.elapsed() < last.took * REUSE_FACTOR
        };
        if let Some(last) = lock(&self.last).clone().filter(is_recent) {
            return Ok(last);
        }
        let served = Arc::new(self.look()?);
        *lock(&self.last) = Some(served.clone());
        Ok(served)
    }

    fn look(&self) -> Result<Served> {
        let began = Instant::now();
        let name = |path: &str| path[self.place.len()..].to_owned();
        let Listing { files, unread } = local::list(&self.path, self.is_folder)?;
        let only = (!self.is_folder).then_some(&*self.path);
        let mut real = BTreeMap::new();
        let [own, vocabularies] = block_on(local::checkpoint_files(files, only))?;
        let mut withheld: BTreeSet<String> = vocabularies.iter().map(|file| name(&file.path)).collect();
        own.iter().for_each(|file| _ = withheld.remove(&name(&file.path)));
        for file in own.into_iter().chain(vocabularies) {
            if let std::collections::btree_map::Entry::Vacant(entry) = real.entry(name(&file.path)) {
                entry.insert(disk::os_path(&file.path).canonicalize().unwrap_or_default());
            }
        }
        // A link may lead to another checkpoint file, but must not lend its name to anything else.
        let allowed: BTreeMap<PathBuf, bool> =
            real.keys().map(|name| (self.root.join(disk::os_path(name)), withheld.contains(name))).collect();
        let mut unread: Vec<_> = unread.into_iter().map(|(path, reason)| (name(&path), reason)).collect();
        let mut files = BTreeMap::new();
        let mut links = Vec::new();
        for (name, real) in real {
            match fs::symlink_metadata(&real) {
                Ok(about) if allowed.get(&real) == Some(&withheld.contains(&name)) => {
                    _ = files.insert(name.clone(), (described(&name, &about), real))
                }
                Ok(_) => links.push(name),
                Err(_) => {}
            }
        }
        unread.extend(
            links
                .iter()
                .filter(|name| names::is_index_or_data(name))
                .map(|name| (name.clone(), left_out(name))),
        );
        let notes = Vec::from_iter((!links.is_empty()).then(|| {
            format!("Left out, as links that lead out of the served checkpoints: {}.", text::examples(&links))
        }));
        Ok(Served { files, withheld, unread, notes, began, took: began.elapsed() })
    }

    fn real_path(&self, name: &str) -> Option<PathBuf> {
        Some(lock(&self.last).as_ref()?.files.get(name)?.1.clone())
    }

    /// Opens a listed file, unless a link has taken its place since.
    pub fn open(&self, name: &str) -> Option<(fs::File, File)> {
        let is_withheld = lock(&self.last).as_ref()?.withheld.contains(name);
        let real = self.real_path(name).filter(|_| !is_withheld)?;
        let in_place = || fs::canonicalize(&real).is_ok_and(|now| now == real && now.is_file());
        let handle = in_place().then(|| fs::File::open(&real))?.ok()?;
        let file = described(name, &handle.metadata().ok()?);
        (in_place() && described(name, &fs::symlink_metadata(&real).ok()?) == file).then_some((handle, file))
    }

    /// Where `file` is, if it is listed or is a comparison's own. Its version then shows that it is still that file.
    fn locate(&self, file: &File) -> Result<PathBuf> {
        if file.version == 0 {
            let path = disk::os_path(&file.path);
            let is_spilled = live_folders().iter().any(|folder| path.parent() == Some(folder));
            return if is_spilled { Ok(path) } else { Err(error!(NotFound, "{} is not served", file.path)) };
        }
        let name = match split_link(&file.path) {
            ("", name) => name.into(),
            (_, shown) => stored_name(shown),
        };
        self.real_path(&name).ok_or_else(|| file.changed())
    }
}

fn left_out(name: &str) -> Error {
    error!(
        Unreachable,
        "{name} is a link that leads out of the served checkpoints, so it is left out. Serve a folder that holds its \
         target too"
    )
}

/// The command calls files by their URLs, and the page by their names alone.
fn split_link(path: &str) -> (&str, &str) {
    served::split(path).filter(|_| is_url(path)).unwrap_or(("", path))
}

impl NativeFinder for Arc<ServedFiles> {
    fn source(&self) -> Arc<dyn Source + Send + Sync> {
        let files = self.clone();
        Arc::new(Disk::locating(move |file| files.locate(file)))
    }
}

impl Finder for Arc<ServedFiles> {
    fn find<'a>(&'a self, path: &'a str, context: &'a Context) -> LocalBoxFuture<'a, Result<Discovery>> {
        async move {
            let files = self.clone();
            let served = blocking::unblock(move || files.list()).await?;
            let link = split_link(path).0;
            let called = |name: &str| {
                if link.is_empty() { name.into() } else { format!("{link}{}", shown_name(name)) }
            };
            let listing = Listing {
                files: served
                    .files
                    .values()
                    .map(|(file, _)| File { path: called(&file.path).into(), ..file.clone() })
                    .collect(),
                unread: served.unread.iter().map(|(name, reason)| (called(name), reason.clone())).collect(),
            };
            let discovery = Discovery {
                notes: served.notes.clone(),
                ..Discovery::among(context.reader.unwatched(), listing, path).await
            };
            Ok(if link.is_empty() { discovery.with_short_labels(path) } else { discovery })
        }
        .boxed_local()
    }
}
