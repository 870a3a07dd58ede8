//! Finds checkpoints on a server that has no listing, by asking for names that can be computed.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};

use super::{Candidate, Discovery, Folder, Form, names, state};
use crate::storage::http::{
    Address, Failure, OVERLAP, Remote, Transport, WINDOW_BYTES, Wanted, ignores_range, is_in_store, is_url,
    served,
};
use crate::storage::{File, Listing, split_path};
use crate::{Error, Result, bail, error, limits, text};

/// An index or state file up to this size comes whole with the answer that it exists.
const PEEK_BYTES: u64 = 256 << 10;
/// How many of a state file's latest steps are looked for.
pub(in crate::format) const MOST_STEPS: usize = 64;

/// What is known so far of the files on a server.
pub(in crate::format) struct Probe<'a, T> {
    pub remote: &'a Remote<T>,
    pub found: BTreeMap<String, File>,
    /// Names for which the server would not say. Many servers answer so for what is missing.
    pub refused: Vec<(String, Error)>,
    asked: BTreeSet<String>,
}

enum Probed {
    Present(File),
    Absent,
    Refused(Error),
}

impl<'a, T: Transport> Probe<'a, T> {
    pub fn new(remote: &'a Remote<T>) -> Self {
        Self { remote, found: BTreeMap::new(), refused: Vec::new(), asked: BTreeSet::new() }
    }

    /// Asks for all `paths` at once, and gives those that exist.
    pub async fn ask(&mut self, paths: Vec<String>) -> Result<Vec<File>> {
        let new =
            paths.iter().filter(|path| !self.found.contains_key(*path) && self.asked.insert((*path).clone()));
        let new: Vec<&String> = new.collect();
        limits::check("files", self.asked.len() as u64, limits::FILES)?;
        let answers = stream::iter(&new).map(|path| examine(self.remote, path)).buffered(OVERLAP);
        for (answer, path) in answers.try_collect::<Vec<_>>().await?.into_iter().zip(new) {
            match answer {
                Probed::Present(file) => _ = self.found.insert(path.clone(), file),
                Probed::Refused(reason) => self.refused.push((path.clone(), reason)),
                Probed::Absent => {}
            }
        }
        Ok(paths.iter().filter_map(|path| self.found.get(path).cloned()).collect())
    }

    /// The indexes and state files at or around `path`, and the prefix or folder that it stands for.
    pub(crate) async fn entrances(mut self, path: &str) -> Result<(Vec<File>, String)> {
        let (beside, name) = split_path(path);
        let states = |folder: &str| {
            vec![format!("{folder}checkpoint"), format!("{folder}{}/checkpoint", names::DELTA_FOLDER)]
        };
        let mut folder = beside.to_owned();
        let mut older = None;
        if !matches!(name, "" | "checkpoint" | "saved_model.pb") {
            let prefix = names::index_file(path).or_else(|| Some(names::data_file(path)?.0));
            let prefix = prefix.unwrap_or_else(|| path.trim_end_matches(".meta").into());
            let index = format!("{prefix}.index");
            self.ask([vec![index.clone()], states(beside)].concat()).await?;
            if self.found.contains_key(&index) {
                self.steps().await?;
                return Ok((self.found.into_values().collect(), prefix));
            }
            self.found.clear();
            // Of the guesses so far, only a refusal of the index says something about `path`.
            self.refused.retain(|(refused, _)| *refused == index);
            folder = format!("{path}/");
            older = Some(prefix);
        }
        let indexes =
            ["variables/variables", "variables", "model.ckpt"].map(|name| format!("{folder}{name}.index"));
        self.ask([states(&folder), indexes.into()].concat()).await?;
        self.steps().await?;
        if self.found.keys().all(|found| found.ends_with("/checkpoint")) {
            // Of the guesses, only those for TensorFlow's files tell that a server refuses.
            let refusals = self.refused.len();
            folder = self.saves(path).await?;
            self.refused.truncate(refusals);
        }
        if !self.found.is_empty() {
            return Ok((self.found.into_values().collect(), folder));
        }
        // Asked last, because servers answer for a folder's bare name with a redirect or a refusal.
        let refusal = self.refused.first().map(|(_, reason)| reason.clone());
        if let Some(prefix) = older
            && let files @ [_, ..] = &self.ask(older_files(&prefix)?).await?[..]
        {
            return Ok((files.to_vec(), prefix));
        } else if let Some(reason) = refusal {
            return Err(reason);
        }
        bail!(
            NotFound,
            "{path}: the server answered 404 for an index, a `checkpoint` file and a SavedModel there. Check the \
             spelling. Plain HTTP has no listing, so give the URL of an index file, or run `ckptscope serve` on the host"
        )
    }

    pub async fn folder(&self) -> Folder {
        Folder::scan(self.remote, self.found.values().cloned().collect::<Vec<_>>()).await
    }

    /// What the server's answers leave open.
    pub fn doubts(&self) -> impl Iterator<Item = String> {
        let refused: Vec<&str> = self.refused.iter().map(|(path, _)| split_path(path).1).collect();
        let refused = self.refused.first().map(|(_, reason)| {
            format!(
                "Taken as absent, because the server would not say: {}. {reason}",
                text::examples(&refused)
            )
        });
        let unversioned = self.found.values().any(|file| file.size > 0 && file.version == 0).then(|| {
            "The server sends no ETag or Last-Modified, so only sizes and checksums can show a replaced file.".into()
        });
        refused.into_iter().chain(unversioned)
    }

    /// Looks for the steps that the state files name.
    async fn steps(&mut self) -> Result<()> {
        let mut prefixes = Vec::new();
        let mut newest = Vec::new();
        for file in self.found.values().filter(|file| file.name() == "checkpoint") {
            let place = split_path(&file.path).0;
            let named = state::all(self.remote, file).await?.into_iter().take(MOST_STEPS);
            let named: Vec<String> = named.map(|name| format!("{place}{name}")).collect();
            newest.extend(named.first().cloned());
            prefixes.extend(named);
        }
        self.ask(prefixes.iter().map(|prefix| format!("{prefix}.index")).collect()).await?;
        for prefix in newest {
            let index = format!("{prefix}.index");
            // With no other step to open, the refusal says more than that the index is missing.
            if !self.found.contains_key(&index)
                && self.ask(older_files(&prefix)?).await?.is_empty()
                && let Some((_, reason)) = self.refused.iter().find(|(path, _)| *path == index)
                && self.found.keys().all(|path| path.ends_with("/checkpoint"))
            {
                return Err(reason.clone());
            }
        }
        Ok(())
    }
}

fn is_listed(path: &str) -> bool {
    !is_url(path) || is_in_store(path) || served::split(path).is_some()
}

/// The files that `name` would have as a V1 checkpoint. State files write `?????` for the number of a shard.
fn older_files(name: &str) -> Result<Vec<String>> {
    let numbered = name.replace("?????", "00000");
    let Some((stem, shard)) = names::shard_suffix(&numbered) else { return Ok(vec![name.into()]) };
    limits::check("shards", shard.of.into(), limits::SLICES)?;
    Ok((0..shard.of).map(|number| format!("{stem}-{number:05}-of-{:05}", shard.of)).collect())
}

/// Asks for a file's first bytes, which also shows whether the server honours ranges.
async fn examine<T: Transport>(remote: &Remote<T>, path: &str) -> Result<Probed> {
    let wanted = if path.ends_with(".index") || path.ends_with("/checkpoint") { PEEK_BYTES } else { 1 };
    let request = remote.request(path, Wanted::Bytes(0..wanted));
    let reply = match remote.send(request.clone()).await {
        Err(blocked @ Failure::Blocked) => return Ok(Probed::Refused(blocked.explain(path))),
        reply => reply.map_err(|failure| failure.explain(path))?,
    };
    let size = match (reply.status, reply.start_and_size().1) {
        (404 | 410, ..) => return Ok(Probed::Absent),
        (200 | 206, ..) if reply.is_web_page() => {
            return Ok(Probed::Refused(error!(
                NotFound,
                "{path}: the server answered with a web page. Check the spelling, and that it needs no sign-in"
            )));
        }
        (206, Some(size)) => size,
        // Browsers hide Content-Range unless the server exposes it.
        (206, None) => {
            let head = remote.send(remote.request(path, Wanted::Head)).await.ok();
            let size = head.filter(|head| head.status == 200).and_then(|head| head.length());
            size.ok_or_else(|| {
                error!(Unreachable, "{path}: the server does not tell its size. Have it expose Content-Range")
            })?
        }
        (200, _) if request.got_all_of(&reply) => reply.body.len() as u64,
        (200, ..) => return Err(ignores_range(path)),
        (416, ..) => 0,
        (400 | 401 | 403, ..) => return Ok(Probed::Refused(reply.explain(path))),
        _ => return Err(reply.explain(path)),
    };
    let file = File { version: reply.version(), ..File::new(path, size) };
    if reply.body.len() as u64 == size {
        remote.remember(&file, reply.body);
    }
    Ok(Probed::Present(file))
}

impl<T: Transport> Remote<T> {
    /// What an `http(s)` address leads to. Pass a candidate through [`Remote::complete`] before opening it.
    pub async fn find(&self, address: &Address) -> Result<Discovery> {
        self.admit(address);
        match served::split(&address.path) {
            Some((root, _)) => self.choose(self.served_files(root).await?.into(), &address.path).await,
            None => {
                let (files, path) = Probe::new(self).entrances(&address.path).await?;
                self.choose(files.into(), &path).await
            }
        }
    }

    /// What `path` leads to in `listing`.
    pub async fn choose(&self, mut listing: Listing, path: &str) -> Result<Discovery> {
        Discovery::keep_folder(&mut listing.files, path);
        // A scan passes over a state file that it cannot read, and would then pick another step.
        let states =
            listing.files.iter().filter(|file| file.name() == "checkpoint" && file.size < WINDOW_BYTES);
        stream::iter(states).map(|file| self.keep(file)).buffered(OVERLAP).try_collect::<()>().await?;
        Ok(Discovery::among(self, listing, path).await)
    }

    /// Where there was no listing: the file at `path`, if the server has it.
    pub async fn unlisted(&self, path: &str) -> Result<Option<File>> {
        if is_listed(path) {
            return Ok(None);
        }
        Ok(Probe::new(self).ask(vec![path.into()]).await?.pop())
    }

    /// Where there was no listing: `folder` with the other files of `candidate`, and notes on what could not be
    /// looked for.
    pub async fn complete(
        &self,
        folder: &Folder,
        candidate: &Candidate,
    ) -> Result<Option<(Folder, Vec<String>)>> {
        if is_listed(&candidate.index_path()) {
            return Ok(None);
        }
        match &candidate.form {
            Form::Saves(saves) => Probe::new(self).data_of_saves(folder, saves).await.map(Some),
            _ => Probe::new(self).siblings(folder, candidate).await.map(Some),
        }
    }
}
