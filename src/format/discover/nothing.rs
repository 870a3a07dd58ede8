//! Says what a set of files is when it holds no checkpoint.

use super::{foreign, names, state};
use crate::storage::{File, Source, split_path};
use crate::{Error, error, text};

/// How many of the largest files are looked into.
const EXAMINED: usize = 32;

pub(super) async fn explain(source: &dyn Source, files: &[File]) -> Error {
    if let Some((file, (prefix, _))) =
        files.iter().find_map(|file| Some((file, names::data_file(&file.path)?)))
    {
        let index = split_path(&prefix).1;
        return error!(
            NotFound,
            "{} holds a checkpoint's bytes but not their names or shapes. Add {index}.index",
            file.name()
        );
    }
    if let Some(what) = foreign::identify_folder(files) {
        return error!(NotFound, "{what}");
    }
    let mut largest: Vec<&File> = files.iter().collect();
    largest.sort_by_key(|file| std::cmp::Reverse(file.size));
    for file in largest.iter().take(EXAMINED) {
        let head = source.head(file, foreign::HEAD_BYTES).await.unwrap_or_default();
        if let Some(what) = foreign::identify(file.name(), &head) {
            return error!(NotFound, "{} is {what}", file.name());
        }
    }
    for file in largest.iter().rev() {
        let name = file.name();
        let missing =
            |prefix: &str| format!("{prefix}.index and the {prefix}.data-* files are missing. Add them");
        if name == "checkpoint"
            && let Ok(Some(prefix)) = state::newest(source, file).await
        {
            return error!(NotFound, "The file `checkpoint` names {prefix}, but {}", missing(&prefix));
        } else if let Some(prefix) = name.strip_suffix(".meta") {
            return error!(NotFound, "{name} is a graph and holds no variables: {}", missing(prefix));
        } else if name.starts_with("saved_model.pb") {
            return error!(
                NotFound,
                "{name} is a graph and holds no variables: {}",
                missing("variables/variables")
            );
        } else if let Some((stem, _)) = name.rsplit_once(names::SSD_RECORD) {
            return error!(
                NotFound,
                "{name} only points at SSD rows. Add the checkpoint whose prefix starts {stem}"
            );
        }
    }
    let expected = "Expected a .index file with its .data-* files, a .metadata file with its .distcp files, a .pt or .safetensors \
 file, or a folder that holds them";
    match &largest.iter().map(|file| file.name()).collect::<Vec<_>>()[..] {
        [] => error!(NotFound, "Found no files, so no checkpoint. {expected}"),
        [only] => error!(NotFound, "{only} is not a checkpoint. {expected}"),
        names => {
            error!(NotFound, "Found no checkpoint among {}. {expected}", text::examples(names))
        }
    }
}
