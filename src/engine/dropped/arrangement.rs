//! Gives each dropped checkpoint a place among the open ones.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::joining::{self, Refusal};
use super::{Arrival, DroppedFile};
use crate::format::{Candidate, Folder, strays};
use crate::run::Context;
use crate::storage::{File, Source, split_path};
use crate::text;

/// Files of one name, size and time are compared this far from each end.
const COMPARED_BYTES: u64 = 1 << 20;

/// A dropped file, and the number of its drop.
#[derive(Clone)]
pub(super) struct Held {
    pub file: File,
    modified: i64,
    pub drop: usize,
}

impl Held {
    pub fn at(&self, path: &str) -> File {
        File { path: path.into(), ..self.file.clone() }
    }

    /// Its drop, and its folder within that.
    pub fn origin(&self) -> (usize, &str) {
        (self.drop, split_path(&self.file.path).0)
    }

    /// Whether the two are one file that was dropped twice.
    async fn is_same(&self, other: &Self, source: &dyn Source) -> bool {
        let size = self.file.size;
        let ends = async |file| {
            let tail = source.read(file, size.saturating_sub(COMPARED_BYTES)..size).await.ok()?;
            Some((source.head(file, COMPARED_BYTES).await.ok()?, tail))
        };
        (self.file.name(), size, self.modified) == (other.file.name(), other.file.size, other.modified)
            && ends(&self.file)
                .await
                .zip(ends(&other.file).await)
                .is_some_and(|(ours, theirs)| ours == theirs)
    }
}

#[derive(Clone, Default)]
pub(super) struct Arrangement {
    drops: usize,
    /// The files of checkpoints, by the paths that they are listed under.
    pub placed: BTreeMap<String, Held>,
    /// Files that could be part of a checkpoint, and are not yet.
    pub strays: Vec<Held>,
    /// Why some of those have been refused, by their versions.
    pub refusals: HashMap<u64, Refusal>,
    /// The versions of the data files and indexes that are known not to match.
    pub mismatches: HashSet<(u64, u64)>,
    /// The files of the last drop that are of no checkpoint.
    others: Vec<File>,
}

/// The checkpoints that consist of their own files alone.
pub(super) fn checkpoints(folder: &Folder) -> impl Iterator<Item = &Candidate> {
    folder
        .candidates
        .iter()
        .filter(|candidate| candidate.delta.is_none() && !strays::is_only_strays(candidate))
}

/// The files of `candidate` by the ends of their paths, which do not depend on how it was nested.
fn by_name<'a>(candidate: &'a Candidate, folder: &'a Folder) -> BTreeMap<&'a str, &'a File> {
    let beside = split_path(&candidate.prefix).0;
    let name = |file: &'a File| file.path.strip_prefix(beside).unwrap_or(file.name());
    all_files(candidate, folder).into_iter().map(|file| (name(file), file)).collect()
}

fn all_files<'a>(candidate: &'a Candidate, folder: &'a Folder) -> Vec<&'a File> {
    [candidate.files(folder), candidate.vocabulary_files(folder)].concat()
}

impl Arrangement {
    pub async fn folder(&self, source: &dyn Source) -> Folder {
        Folder::scan(source, self.placed_files()).await
    }

    pub(crate) fn placed_files(&self) -> Vec<File> {
        self.placed.iter().map(|(path, held)| held.at(path)).collect()
    }

    /// The files to look for checkpoints in. Strays are listed where nothing can claim them: side files open on
    /// their own, and the rest tell what is missing.
    pub fn listing(&self) -> Vec<File> {
        let mut files = self.placed_files();
        let is_empty = self.placed.keys().all(|path| strays::is_state_file(path));
        let mut taken = HashSet::new();
        for drop in self.strays.chunk_by(|a, b| a.drop == b.drop) {
            let is_apart = !is_empty || drop.iter().any(|held| taken.contains(&held.file.path));
            let folder = if is_apart { folder_for(drop[0].drop) } else { String::new() };
            taken.extend(drop.iter().map(|held| &held.file.path));
            let listed = drop.iter().filter(|held| is_empty || strays::opens_alone(&held.file.path));
            files.extend(listed.map(|held| held.at(&format!("{folder}{}", held.file.path))));
        }
        if is_empty {
            files.extend_from_slice(&self.others);
        }
        files
    }

    pub async fn add(&mut self, files: Vec<DroppedFile>, context: &Context) -> Arrival {
        let source = context.reader.unwatched();
        self.drops += 1;
        let drop = self.drops;
        let held = |DroppedFile { file, modified }| (file.path.to_string(), Held { file, modified, drop });
        let mut new = Self { placed: files.into_iter().map(held).collect(), ..Self::default() };
        let before = versions(&Folder::scan(source, self.listing()).await);

        self.remove_outdated(&new, source).await;
        let new_folder = new.folder(source).await;
        let (wanted, repeated) = self.settle_repeats(&new, &new_folder, source).await;
        new.keep_only(&wanted, &repeated, &new_folder);
        self.release_unclaimed(source).await;
        self.place(&new, source).await;
        self.add_strays(new.strays, source).await;
        self.others = new.others;
        let joined = joining::join_strays(self, context).await;

        let folder = Folder::scan(source, self.listing()).await;
        let changed =
            folder.candidates.iter().filter(|one| before.get(&one.label) != Some(&one.version(&folder)));
        let changed: Vec<&str> = changed.map(|candidate| &*candidate.label).collect();
        let label = changed.iter().find(|label| !before.contains_key(**label)).or(changed.first());
        let mut arrival =
            Arrival { number: drop, label: label.map(|label| (*label).into()), ..Arrival::default() };
        self.describe(&mut arrival, &changed, &before, joined, &folder);
        arrival
    }

    /// A browser cannot read a file that has been rewritten since it was dropped. Dropping it again replaces it.
    async fn remove_outdated(&mut self, new: &Self, source: &dyn Source) {
        let all = || self.placed.values().chain(&self.strays);
        let names: HashSet<&str> = new.placed.values().map(|held| held.file.name()).collect();
        let drops: HashSet<usize> =
            all().filter(|held| names.contains(held.file.name())).map(|held| held.drop).collect();
        let mut outdated = HashSet::new();
        for held in all().filter(|held| drops.contains(&held.drop)) {
            if source.is_current(&held.file).await.is_err() {
                outdated.insert(held.file.version);
            }
        }
        self.placed.retain(|_, held| !outdated.contains(&held.file.version));
        self.strays.retain(|held| !outdated.contains(&held.file.version));
    }

    /// Deals with the new checkpoints that are open already: one that brings nothing is passed over, and one that
    /// brings more takes the place of the open one. Gives those to place, and those to pass over.
    async fn settle_repeats<'a>(
        &mut self,
        new: &Self,
        new_folder: &'a Folder,
        source: &dyn Source,
    ) -> (Vec<&'a Candidate>, Vec<&'a Candidate>) {
        let open_folder = self.folder(source).await;
        let mut wanted = Vec::new();
        let mut repeated = Vec::new();
        for candidate in checkpoints(new_folder) {
            let files = by_name(candidate, new_folder);
            let mut is_repeat = false;
            let is_namesake =
                |open: &&Candidate| split_path(&open.prefix).1 == split_path(&candidate.prefix).1;
            for open in checkpoints(&open_folder).filter(is_namesake) {
                let open_files = by_name(open, &open_folder);
                let shared = files.iter().filter_map(|(name, file)| Some((*file, *open_files.get(name)?)));
                let shared: Vec<[&Held; 2]> = shared
                    .filter_map(|(new_file, open_file)| {
                        Some([&new.placed[&*new_file.path], self.placed.get(&*open_file.path)?])
                    })
                    .collect();
                let mut agree = !shared.is_empty();
                for [new_file, open_file] in &shared {
                    agree = agree && new_file.is_same(open_file, source).await;
                }
                // A whole copy in another folder is a checkpoint of its own.
                let is_copy = files.keys().eq(open_files.keys())
                    && shared.iter().any(|[a, b]| a.file.path != b.file.path);
                if agree && !is_copy && shared.len() == files.len() {
                    is_repeat = true;
                } else if agree && !is_copy {
                    for index in strays::indexes(open) {
                        self.placed.remove(&*index.path);
                    }
                }
            }
            if is_repeat { repeated.push(candidate) } else { wanted.push(candidate) }
        }
        (wanted, repeated)
    }

    /// Sorts one drop's files: those of `wanted` and the state files stay placed.
    fn keep_only(&mut self, wanted: &[&Candidate], repeated: &[&Candidate], folder: &Folder) {
        let paths = |candidates: &[&Candidate]| -> BTreeSet<String> {
            candidates
                .iter()
                .flat_map(|one| all_files(one, folder))
                .map(|file| file.path.to_string())
                .collect()
        };
        let wanted = paths(wanted);
        let repeated = paths(repeated);
        for (path, held) in std::mem::take(&mut self.placed) {
            if wanted.contains(&path) || strays::is_state_file(&path) {
                self.placed.insert(path, held);
            } else if repeated.contains(&path) || folder.file(&path).is_none() {
                continue;
            } else if strays::is_stray(&path) {
                self.strays.push(held);
            } else {
                self.others.push(held.file);
            }
        }
    }

    /// Files whose index has gone are strays again, so that another index of that name cannot take them unproven.
    async fn release_unclaimed(&mut self, source: &dyn Source) {
        let folder = self.folder(source).await;
        let claimed: HashSet<&str> =
            checkpoints(&folder).flat_map(|one| all_files(one, &folder)).map(|file| &*file.path).collect();
        let unclaimed =
            self.placed.extract_if(.., |path, _| !claimed.contains(&**path) && !strays::is_state_file(path));
        self.strays.extend(unclaimed.map(|(_, held)| held));
    }

    /// Puts the files of `new` under their own paths, or in a new folder if any checkpoint would then have other
    /// files than it came with.
    async fn place(&mut self, new: &Self, source: &dyn Source) {
        let mut together = self.clone();
        let mut fits = true;
        for (path, held) in &new.placed {
            match self.placed.get(path) {
                Some(open) if !strays::is_state_file(path) => fits = fits && open.is_same(held, source).await,
                _ => _ = together.placed.insert(path.clone(), held.clone()),
            }
        }
        let counts = file_counts(&together.folder(source).await);
        for apart in [file_counts(&self.folder(source).await), file_counts(&new.folder(source).await)] {
            fits = fits && apart.iter().all(|(label, count)| counts.get(label) == Some(count));
        }
        if fits {
            self.placed = together.placed;
        } else {
            let folder = folder_for(self.drops);
            self.placed
                .extend(new.placed.iter().map(|(path, held)| (format!("{folder}{path}"), held.clone())));
        }
    }

    /// Adds the `new` strays, and forgets the earlier copy of any that is here twice. A data file is kept, since checksums will
    /// tell whether it is another checkpoint's.
    async fn add_strays(&mut self, new: Vec<Held>, source: &dyn Source) {
        let mut known: HashMap<String, Vec<Held>> = HashMap::new();
        for held in self.placed.values() {
            known.entry(held.file.name().into()).or_default().push(held.clone());
        }
        for stray in new.into_iter().chain(std::mem::take(&mut self.strays)) {
            let namesakes = known.entry(stray.file.name().into()).or_default();
            let mut is_known = false;
            for namesake in namesakes.iter() {
                is_known = is_known || stray.is_same(namesake, source).await;
            }
            if !is_known {
                namesakes.push(stray.clone());
                self.strays.push(stray);
            } else if strays::has_checksums(&stray.file.path) {
                self.refusals.insert(stray.file.version, Refusal::Repeated);
                self.strays.push(stray);
            }
        }
        self.strays.sort_by_key(|stray| stray.file.version);
    }

    fn describe(
        &self,
        arrival: &mut Arrival,
        changed: &[&str],
        before: &HashMap<String, u64>,
        joined: Vec<String>,
        folder: &Folder,
    ) {
        let (known, opened): (Vec<&str>, Vec<&str>) =
            changed.iter().partition(|label| before.contains_key(**label));
        if !opened.is_empty() {
            arrival.remarks.push(format!("Opened {}.", text::examples(&opened)));
        }
        if !known.is_empty() && joined.is_empty() {
            arrival.remarks.push(format!("Took the new files for {}.", text::examples(&known)));
        }
        arrival.remarks.extend(joined);
        let open: HashSet<u64> =
            folder.candidates.iter().flat_map(|one| one.files(folder)).map(|file| file.version).collect();
        let mut left: BTreeMap<Refusal, Vec<&str>> = BTreeMap::new();
        for Held { file, drop, .. } in self.strays.iter().filter(|held| !open.contains(&held.file.version)) {
            let refusal = self.refusals.get(&file.version).cloned().unwrap_or(Refusal::Unwanted);
            if refusal != Refusal::Repeated && (*drop == self.drops || refusal == Refusal::Ambiguous) {
                left.entry(refusal).or_default().push(file.name());
            }
        }
        arrival.is_incomplete = !left.is_empty();
        for (refusal, mut names) in left {
            names.sort();
            arrival.remarks.push(refusal.remark(&text::examples(&names)));
        }
        if arrival.remarks.is_empty() {
            let others: Vec<&str> = self.others.iter().map(File::name).collect();
            arrival.remarks.push(match &others[..] {
                [] => "Nothing was added: these files are open already.".into(),
                others => {
                    format!("Nothing was added. No checkpoint has a use for {}.", text::examples(others))
                }
            });
        }
    }
}

fn folder_for(drop: usize) -> String {
    format!("added-{}/", drop - 1)
}

fn versions(folder: &Folder) -> HashMap<String, u64> {
    folder.candidates.iter().map(|candidate| (candidate.label.clone(), candidate.version(folder))).collect()
}

/// How many files each checkpoint with one index has. The parts of other kinds may come one at a time.
fn file_counts(folder: &Folder) -> HashMap<String, usize> {
    let single = checkpoints(folder).filter(|one| one.is_finished() && !strays::indexes(one).is_empty());
    single.map(|candidate| (candidate.label.clone(), candidate.files(folder).len())).collect()
}
