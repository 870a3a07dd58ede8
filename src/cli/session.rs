//! From a PATH on the command line to an open checkpoint.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use super::Output;
use crate::Result;
use crate::array::DType;
use crate::checkpoint::Checkpoint;
use crate::discover::{Candidate, Folder, names};
use crate::job::{Context, Progress, Threads, open};
use crate::source::disk::{self, Disk};
use crate::source::split_path;
use crate::stored::Reader;
use crate::table::family::Types;

/// Options for opening a checkpoint.
#[derive(clap::Args)]
#[command(next_help_heading = "Types of TFRA side files, where nothing states them")]
pub(super) struct OpenArgs {
    /// The type of the ids [default: int64]
    #[arg(long, value_name = "DTYPE")]
    key_type: Option<DType>,
    /// The type of the values; the width follows from it [default: float32]
    #[arg(long, value_name = "DTYPE")]
    value_type: Option<DType>,
}

pub(super) struct Session {
    pub context: Context,
}

impl Session {
    pub fn new(progress: Rc<Progress>) -> Self {
        let source = Arc::new(Disk::default());
        Self {
            context: Context {
                reader: Reader::new(source.clone()),
                executor: Some(Rc::new(Threads(source))),
                progress,
            },
        }
    }

    /// The files around `path`, and the checkpoint that it means.
    pub async fn find(&self, path: &str, out: &Output) -> Result<(Folder, Candidate)> {
        let source = &*self.context.reader.source;
        let path = &if cfg!(windows) { path.replace('\\', "/") } else { path.into() };
        // A prefix wins over a folder of the same name, as it does in TensorFlow.
        if Path::new(path).is_dir() && !Path::new(&format!("{path}.index")).exists() {
            let place = format!("{}/", path.trim_end_matches('/'));
            let mut files = disk::list(&place, &|name| !matches!(name, ".git" | "node_modules"))?;
            if let Some(model) =
                place.strip_suffix("variables/").filter(|model| model.is_empty() || model.ends_with('/'))
            {
                files.extend(
                    disk::list(model, &|_| false)?.into_iter().filter(|file| file.name() == "saved_model.pb"),
                );
            }
            let folder = Folder::scan(source, files).await;
            let newest = folder.newest().map_err(|reason| reason.within(path))?.clone();
            let others = folder.candidates.len() - 1;
            let among = if others > 0 {
                format!(", the newest of {} in the folder", others + 1)
            } else {
                String::new()
            };
            out.note(format!("Reading {}{among}", newest.label));
            return Ok((folder, newest));
        }
        // The checkpoint may reach beyond the folder that one of its files is in.
        let place = split_path(path).0;
        let (above, own) = split_path(place.trim_end_matches('/'));
        let place = if names::is_companion_folder(own) && own != names::DELTA_FOLDER { above } else { place };
        let folder = Folder::scan(source, disk::list(place, &names::is_companion_folder)?).await;
        let candidate = folder.named(source, path).await?.clone();
        Ok((folder, candidate))
    }

    /// Opens the checkpoint that `path` means.
    pub async fn open(&self, path: &str, args: &OpenArgs, out: &Output) -> Result<Checkpoint> {
        let (folder, candidate) = self.find(path, out).await?;
        let checkpoint = self.open_candidate(&folder, &candidate, args).await?;
        checkpoint.notes.iter().for_each(|note| out.note(note));
        Ok(checkpoint)
    }

    pub async fn open_candidate(
        &self,
        folder: &Folder,
        candidate: &Candidate,
        args: &OpenArgs,
    ) -> Result<Checkpoint> {
        let types = Types { table: None, key: args.key_type, value: args.value_type };
        open::with_graph(&self.context, folder, candidate, &[types]).await
    }
}
