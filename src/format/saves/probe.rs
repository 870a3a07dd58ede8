//! Finds saves on a server that has no listing, by asking for names that are usual or that an index gives.

use super::find::{PLAN, STEP_PARTS, is_index_or_data, may_be_torch_save};
use super::{Save, SaveFormat};
use crate::Result;
use crate::format::discover::probe::{MOST_STEPS, Probe};
use crate::format::torch::distributed;
use crate::format::{Folder, recis};
use crate::storage::http::Transport;
use crate::storage::split_path;

/// The indexes of single ranks that are asked for at once.
const RANKS_AT_ONCE: usize = 16;

impl<T: Transport> Probe<'_, T> {
    /// Looks for saves in the folder `path`, or for the one that it is a file of. Gives the path that is meant.
    pub(in crate::format) async fn saves(&mut self, path: &str) -> Result<String> {
        let (beside, name) = split_path(path);
        let is_file = is_index_or_data(name) || may_be_torch_save(name);
        if is_file && !self.ask(vec![path.into()]).await?.is_empty() {
            if !may_be_torch_save(name) {
                self.usual_names(&[beside.into()]).await?;
            }
            return Ok(path.into());
        }
        // A folder is often called `checkpoint`, as a state file is.
        let place =
            if name.is_empty() || self.found.contains_key(path) { beside.into() } else { format!("{path}/") };
        let mut places = vec![place.clone()];
        if let Some(state) = self.found.get(&format!("{place}checkpoint")) {
            let steps = recis::listed_steps(self.remote, state).await?;
            places.extend(steps.into_iter().take(MOST_STEPS).map(|step| format!("{place}{step}/")));
        }
        self.usual_names(&places).await?;
        Ok(place)
    }

    async fn usual_names(&mut self, places: &[String]) -> Result<()> {
        let parts = STEP_PARTS.map(|part| format!("{part}{}", distributed::INDEX));
        let names = [
            distributed::INDEX,
            "__0.metadata",
            recis::KEYS,
            "model.safetensors.index.json",
            "model.safetensors",
            &parts[0],
        ];
        self.ask(places.iter().flat_map(|place| names.map(|name| format!("{place}{name}"))).collect())
            .await?;
        let mut more = Vec::new();
        for place in places {
            let has = |name: &str| self.found.contains_key(&format!("{place}{name}"));
            let recis = [recis::INDEX, "model.pt", "extra.pt"].into_iter().filter(|_| has(recis::KEYS));
            let step = [&parts[1], &parts[2], PLAN].into_iter().filter(|_| has(&parts[0]));
            more.extend(recis.chain(step).map(|name| format!("{place}{name}")));
            let mut ranks = 1;
            while self.found.contains_key(&format!("{place}__{}.metadata", ranks - 1)) {
                self.ask(
                    (ranks..ranks + RANKS_AT_ONCE).map(|rank| format!("{place}__{rank}.metadata")).collect(),
                )
                .await?;
                ranks += RANKS_AT_ONCE;
            }
        }
        self.ask(more).await.map(drop)
    }

    /// `folder` with the files that the indexes of `saves` name, and notes on what could not be looked for.
    pub(in crate::format) async fn data_of_saves(
        mut self,
        folder: &Folder,
        saves: &[Save],
    ) -> Result<(Folder, Vec<String>)> {
        self.found = folder.files().iter().map(|file| (file.path.to_string(), file.clone())).collect();
        let mut paths = Vec::new();
        for save in saves {
            paths.extend(save.data.clone());
            // An index that is damaged is left for opening to report.
            paths.extend(match save.format {
                SaveFormat::Distributed => distributed::data_paths(self.remote, save).await,
                SaveFormat::Recis => recis::data_paths(self.remote, save).await,
                _ => Vec::new(),
            });
        }
        self.ask(paths).await?;
        let note = "Plain HTTP has no listing, so only usual names and those in an index were looked for. Unfinished \
                    saves, dynamicemb's tables and other .pt files would not show.";
        let notes = std::iter::once(note.into()).chain(self.doubts()).collect();
        Ok((self.folder().await, notes))
    }
}
