//! Computes the names of a checkpoint's other files from its index, for a server that has no listing.

use std::collections::BTreeSet;

use futures::future::try_join_all;

use super::state;
use crate::array::{Array, Keys};
use crate::format::discover::probe::{MOST_STEPS, Probe};
use crate::format::discover::{Candidate, Folder, Form};
use crate::format::tensorflow::bundle::Bundle;
use crate::format::tensorflow::family::side_file_variables;
use crate::format::tensorflow::names::{self, Shard};
use crate::storage::http::Transport;
use crate::storage::{File, Source, split_path};
use crate::stored::Layout;
use crate::{Result, limits};

/// With more EmbeddingVariable parts than this, a table's first part stands for all in the search for SSD rows.
const MOST_PARTS: usize = 256;
/// Side files have the number of training processes in their names. It is looked for up to this.
const MOST_RANKS: u32 = 128;
/// Numbers up to this are tried first, to spare requests.
const USUAL_RANKS: u32 = 8;
/// How many shards that wrote nothing may be missing from the count in the data files' names.
const MOST_EMPTY_SHARDS: u32 = 16;

impl<T: Transport> Probe<'_, T> {
    /// `folder` with all that can be found of `candidate`, and notes on the rest.
    pub async fn siblings(mut self, folder: &Folder, candidate: &Candidate) -> Result<(Folder, Vec<String>)> {
        self.found = folder.files().iter().map(|file| (file.path.to_string(), file.clone())).collect();
        let index = if let Form::Bundle(index) = &candidate.form { Some(index) } else { None };
        let indexes: Vec<File> = index.into_iter().chain(&candidate.delta).cloned().collect();
        let bundles = self.bundles(&indexes).await?;
        let mut notes = vec![format!(
            "Plain HTTP has no listing, so these could not be looked for: steps other than the latest {MOST_STEPS} \
             that the `checkpoint` file names, unfinished saves, and SSD or side files of tables that the index \
             does not mention."
        )];
        let graphs = [
            Some(format!("{}.meta", candidate.prefix)),
            candidate.saved_model().map(|model| format!("{model}saved_model.pb")),
        ];
        let parts = bundles.first().map(embedding_variable_parts).unwrap_or_default();
        let record = |part: &&str| {
            format!("{}-{}{}.index", candidate.prefix, part.replace('/', "_"), names::SSD_RECORD)
        };
        let leads = |part: &&&str| parts.len() <= MOST_PARTS || first_part(part) == **part;
        let expected = bundles.iter().flat_map(data_paths).chain(graphs.into_iter().flatten());
        // Asked again, so that a refusal that hides a later step is reported with the rest.
        let mut later = Vec::new();
        if candidate.step.is_some() && candidate.saved_model().is_none() && !candidate.is_delta() {
            later.push(format!("{}{}/checkpoint", split_path(&candidate.prefix).0, names::DELTA_FOLDER));
        }
        for file in folder.files().iter().filter(|file| file.name() == "checkpoint") {
            let newest = state::newest(self.remote, file).await?;
            later.extend(newest.map(|name| format!("{}{name}.index", split_path(&file.path).0)));
        }
        self.ask(expected.chain(later).chain(parts.iter().filter(leads).map(record)).collect()).await?;
        self.miscounted_shards(&bundles).await?;

        let tiered = |part: &&&str| {
            [**part, &first_part(part)].iter().any(|part| self.found.contains_key(&record(part)))
        };
        let records = parts.iter().filter(tiered).map(record).collect();
        self.ssd_files(records).await?;
        if let Some(bundle) = bundles.first() {
            notes.extend(self.side_files(bundle, candidate).await?);
        }
        notes.extend(self.doubts());
        Ok((self.folder().await, notes))
    }

    /// Reads `indexes` with the files found so far. One that is damaged is left for opening to report.
    async fn bundles(&self, indexes: &[File]) -> Result<Vec<Bundle>> {
        try_join_all(indexes.iter().map(|index| self.remote.keep(index))).await?;
        let folder = self.folder().await;
        let mut bundles = Vec::new();
        for index in indexes {
            bundles.push(Bundle::open(self.remote, &folder, index).await.unwrap_or_default());
        }
        Ok(bundles)
    }

    /// TensorFlow 1.15 counts a shard that wrote nothing in the index, but not in the names of the files.
    async fn miscounted_shards(&mut self, bundles: &[Bundle]) -> Result<()> {
        for bundle in bundles {
            if data_paths(bundle).any(|path| self.found.contains_key(&path)) {
                continue;
            }
            let first = data_paths(bundle).next().and_then(|path| names::data_file(&path));
            let Some((prefix, declared)) = first else { continue };
            let path = |number, of| names::data_path(&prefix, Shard { number, of });
            let counts = (1..declared.of).rev().take(MOST_EMPTY_SHARDS as usize);
            for file in self.ask(counts.map(|of| path(0, of)).collect()).await? {
                let of = names::data_file(&file.path).map_or(0, |(_, shard)| shard.of);
                self.ask((0..of).map(|number| path(number, of)).collect()).await?;
            }
        }
        Ok(())
    }

    /// Finds the data files of the SSD `records`, then the `.emb` files that they list.
    async fn ssd_files(&mut self, records: Vec<String>) -> Result<()> {
        let records = self.ask(records).await?;
        if records.is_empty() {
            return Ok(());
        }
        self.ask(self.bundles(&records).await?.iter().flat_map(data_paths).collect()).await?;
        let source: &dyn Source = self.remote;
        let listed = async |(bundle, index): (Bundle, &File)| {
            let Some(cells) = bundle.tensor("files").map(|tensor| tensor.cells()) else {
                return Ok(Vec::new());
            };
            let Layout::Packed(segment) = &cells.layout else { return Ok(Vec::new()) };
            let Some(range) = segment.locate(0..segment.len).ok().filter(|_| cells.dtype.is_key()) else {
                return Ok(Vec::new());
            };
            let numbers = Array::from_bytes(cells.dtype, source.read(&segment.data.file, range).await?);
            let folder = index.path.replace(&format!("{}.index", names::SSD_RECORD), names::SSD_FOLDER);
            Result::<_>::Ok(
                Keys::from(&numbers).codes.iter().map(|number| format!("{folder}/{number}.emb")).collect(),
            )
        };
        let paths = try_join_all(self.bundles(&records).await?.into_iter().zip(&records).map(listed)).await?;
        self.ask(paths.concat()).await.map(drop)
    }

    /// Finds TFRA's side files for the variables that `bundle` marks. Gives a note if there are none.
    async fn side_files(&mut self, bundle: &Bundle, candidate: &Candidate) -> Result<Option<String>> {
        let variables = side_file_variables(bundle);
        let Some((first, shards)) = variables.first_key_value() else { return Ok(None) };
        let beside = split_path(&candidate.prefix).0;
        let of_step = candidate.step.map(|step| format!("{beside}{}-{step}/", names::TFRA_FOLDER));
        let places: Vec<String> =
            of_step.into_iter().chain([format!("{beside}{}/", names::TFRA_FOLDER), beside.into()]).collect();
        let path = |place: &str, variable: &str, shard: Shard, rank: Shard, kind: &str| {
            let shard = format!("{}of{}", shard.number + 1, shard.of);
            let rank = format!("{}_size{}", rank.number, rank.of);
            format!("{place}{variable}_mht_{shard}_rank{rank}-{kind}")
        };
        let all = |of: u32| (0..of).map(move |number| Shard { number, of });
        for counts in [1..=USUAL_RANKS, USUAL_RANKS + 1..=MOST_RANKS] {
            // Ranks can disagree on their number, so the last is asked for as well as the first.
            let guess = |place, of: u32| {
                let shard = Shard { number: 0, of: *shards };
                [0, of - 1].map(|number| path(place, first, shard, Shard { number, of }, "keys"))
            };
            let guesses = places.iter().flat_map(|place| counts.clone().flat_map(move |of| guess(place, of)));
            let hits = self.ask(guesses.collect()).await?;
            let Some(place) = hits.first().map(|hit| split_path(&hit.path).0) else { continue };
            // An older save by another number of processes must be seen, to be reported.
            let ranks = hits.iter().filter_map(|hit| names::side_file(hit.path.strip_prefix(place)?));
            let mut paths = Vec::new();
            for rank in ranks.flat_map(|side| all(side.rank.of)) {
                for (variable, shard) in
                    variables.iter().flat_map(|(name, of)| all(*of).map(move |shard| (name, shard)))
                {
                    paths.extend(["keys", "values"].map(|kind| path(place, variable, shard, rank, kind)));
                    limits::check("files", paths.len() as u64, limits::FILES)?;
                }
            }
            return self.ask(paths).await.map(|_| None);
        }
        Ok(Some(format!(
            "Side files were looked for as written by up to {MOST_RANKS} processes, and none was found."
        )))
    }
}

fn data_paths(bundle: &Bundle) -> impl Iterator<Item = String> {
    bundle.shards.iter().map(|shard| shard.file.path.to_string())
}

/// The stems of the EmbeddingVariable parts in `bundle`, without their slots.
fn embedding_variable_parts(bundle: &Bundle) -> Vec<&str> {
    let stems = bundle.tensors.iter().filter_map(|tensor| tensor.name.strip_suffix("-versions"));
    let stems: BTreeSet<&str> = stems.collect();
    let is_slot = |stem: &str| stem.rsplit_once('/').is_some_and(|(owner, _)| stems.contains(owner));
    stems.iter().copied().filter(|stem| !is_slot(stem)).collect()
}

fn first_part(stem: &str) -> String {
    let Some((table, rest)) = stem.rsplit_once("/part_") else { return stem.into() };
    format!("{table}/part_0{}", rest.trim_start_matches(|c: char| c.is_ascii_digit()))
}
