//! The files that may be served: those of the checkpoints under one folder, and no others.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::channel::oneshot;
use futures::executor::block_on;
use futures::future::LocalBoxFuture;

use super::in_store::{ByName, InStore};
use super::lock;
use super::ranges::Opened;
use crate::engine::finder::{Finder, NativeFinder};
use crate::format::{Discovery, inside, is_index_or_data, local};
use crate::run::Context;
use crate::storage::disk::{self, Disk};
use crate::storage::http::address::{shown_name, stored_name};
use crate::storage::http::served::{self, ListedFile};
use crate::storage::http::{Address, is_bucket, is_url};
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
    holder: Holder,
    /// Held while the folder is looked through.
    looking: Mutex<()>,
    last: Mutex<Option<Arc<Served>>>,
}

enum Holder {
    /// With the served folder's path, with no links in it.
    Disk(PathBuf),
    Store(InStore),
}

/// One listing. A request only ever picks from the latest.
pub(crate) struct Served {
    /// By name, each with where it really is if that is on disk.
    files: BTreeMap<String, (File, PathBuf)>,
    /// The names among those that only the engine may read, since they may be no vocabulary at all.
    withheld: BTreeSet<String>,
    unread: Vec<(String, Error)>,
    pub notes: Vec<String>,
    began: Instant,
    took: Duration,
}

impl Served {
    /// Finds where each file under `root` really is, and leaves out the links that lead elsewhere.
    fn follow_links(&mut self, root: &Path) {
        let place = |name: &str| root.join(disk::os_path(name));
        // A link may lead to another checkpoint file, but must not lend its name to anything else.
        let allowed: BTreeMap<PathBuf, bool> =
            self.files.keys().map(|name| (place(name), self.withheld.contains(name))).collect();
        let mut links = Vec::new();
        for name in std::mem::take(&mut self.files).into_keys() {
            let real = place(&name).canonicalize().unwrap_or_default();
            match fs::symlink_metadata(&real) {
                Ok(about) if allowed.get(&real) == Some(&self.withheld.contains(&name)) => {
                    _ = self.files.insert(name.clone(), (described(&name, &about), real))
                }
                Ok(_) => links.push(name),
                Err(_) => {}
            }
        }
        let missed = links.iter().filter(|name| is_index_or_data(name));
        self.unread.extend(missed.map(|name| (name.clone(), left_out(name))));
        self.notes.extend((!links.is_empty()).then(|| {
            format!("Left out, as links that lead out of the served checkpoints: {}.", text::examples(&links))
        }));
    }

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
        let mut path = path.to_owned();
        let place_of = |path: &str, is_folder| {
            if is_folder { inside(path) } else { Discovery::folder_around(path).into() }
        };
        let (is_folder, holder) = if is_bucket(&path) {
            path = Address::parse(&path)?.path;
            let store = InStore::new();
            (Discovery::keep_folder(&mut store.list(&path)?.files, &path), Holder::Store(store))
        } else if path.contains("://") {
            bail!(BadRequest, "serve takes a folder on this machine or in an object store, and no other URL");
        } else {
            let is_folder = local::is_folder(&path);
            let root = disk::os_path(&format!("{}.", place_of(&path, is_folder))).canonicalize();
            (is_folder, Holder::Disk(root.map_err(|cause| error!(NotFound, "{path}: {cause}"))?))
        };
        let place = place_of(&path, is_folder);
        Ok(Self { path, is_folder, place, holder, looking: Mutex::default(), last: Mutex::default() })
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
        let (Listing { mut files, unread }, source): (_, &dyn Source) = match &self.holder {
            Holder::Disk(_) => (local::list(&self.path, self.is_folder)?, &Disk::default()),
            Holder::Store(store) => {
                (store.list(if self.is_folder { &self.place } else { &self.path })?, store.source())
            }
        };
        files.retain(|file| file.path.starts_with(&self.place));
        let only = (!self.is_folder).then_some(&*self.path);
        let [own, vocabularies] = block_on(local::checkpoint_files(source, files, only))?;
        let mut withheld: BTreeSet<String> = vocabularies.iter().map(|file| name(&file.path)).collect();
        own.iter().for_each(|file| _ = withheld.remove(&name(&file.path)));
        let unread = unread.into_iter().map(|(path, reason)| (name(&path), reason)).collect();
        let named =
            |file: File| (name(&file.path), (File { path: name(&file.path).into(), ..file }, PathBuf::new()));
        let files = own.into_iter().chain(vocabularies).map(named).collect();
        let mut served = Served { files, withheld, unread, notes: Vec::new(), began, took: Duration::ZERO };
        if let Holder::Disk(root) = &self.holder {
            served.follow_links(root);
        }
        Ok(Served { took: began.elapsed(), ..served })
    }

    fn listed(&self, name: &str) -> Option<(File, PathBuf)> {
        lock(&self.last).as_ref()?.files.get(name).cloned()
    }

    /// Opens a listed file, unless a link has taken its place since.
    pub(super) fn open(&self, name: &str) -> Option<(Opened, File)> {
        let is_withheld = lock(&self.last).as_ref()?.withheld.contains(name);
        let (listed, real) = self.listed(name).filter(|_| !is_withheld)?;
        if let Holder::Store(store) = &self.holder {
            return Some((Opened::Store(store.clone(), self.in_store(&listed)?), listed));
        }
        let in_place = || fs::canonicalize(&real).is_ok_and(|now| now == real && now.is_file());
        let handle = in_place().then(|| fs::File::open(&real))?.ok()?;
        let file = described(name, &handle.metadata().ok()?);
        (in_place() && described(name, &fs::symlink_metadata(&real).ok()?) == file)
            .then_some((Opened::Disk(handle), file))
    }

    /// Where `file` is, if it is listed or is a comparison's own. Its version then shows that it is still that file.
    fn locate(&self, file: &File) -> Result<PathBuf> {
        if file.version == 0 {
            let path = disk::os_path(&file.path);
            let is_spilled = live_folders().iter().any(|folder| path.parent() == Some(folder));
            return if is_spilled { Ok(path) } else { Err(error!(NotFound, "{} is not served", file.path)) };
        }
        self.listed(&name_of(file)).map(|(_, real)| real).ok_or_else(|| file.changed())
    }

    /// What the store calls `file`, if it is listed.
    pub(super) fn in_store(&self, file: &File) -> Option<File> {
        let name = name_of(file);
        self.listed(&name).map(|_| File { path: format!("{}{name}", self.place).into(), ..file.clone() })
    }
}

fn name_of(file: &File) -> String {
    match split_link(&file.path) {
        ("", name) => name.into(),
        (_, shown) => stored_name(shown),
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
        let disk = Disk::locating(move |file| files.locate(file));
        match &self.holder {
            Holder::Disk(_) => Arc::new(disk),
            Holder::Store(store) => {
                Arc::new(ByName { files: self.clone(), store: store.clone(), spills: disk })
            }
        }
    }
}

impl Finder for Arc<ServedFiles> {
    fn find<'a>(&'a self, path: &'a str, context: &'a Context) -> LocalBoxFuture<'a, Result<Discovery>> {
        async move {
            let files = self.clone();
            let (sender, listed) = oneshot::channel();
            std::thread::spawn(move || sender.send(files.list()));
            let served = listed.await.map_err(|_| error!(Internal, "the folder could not be listed"))??;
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
