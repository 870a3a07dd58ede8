//! The files that an index names: where they may lie, and whether they are there and whole.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::Contents;
use crate::format::Folder;
use crate::format::discover::foreign::StandIn;
use crate::problem::{Problem, ProblemKind};
use crate::storage::{File, Source, split_path};
use crate::stored::{DataFile, Reader};
use crate::{Error, ErrorKind, Result, bail, error, limits, text};

/// The path of the file that an index in the folder `place` calls `name`. It never leads out of that folder.
pub(in crate::format) fn beside(place: &str, name: &str) -> Result<String> {
    if matches!(name, "" | "." | "..")
        || name.contains(['/', '\\', ':', '?', '#', '%'])
        || name.contains(char::is_control)
    {
        bail!(Damaged, "expected the index to name a file beside it, found {name:?}");
    }
    Ok(format!("{place}{name}"))
}

/// `reason`, which is about the file called `name`, with what to do if it is damage.
pub(in crate::format) fn damaged(reason: Error, name: &str) -> Error {
    match reason.kind {
        ErrorKind::Damaged => {
            error!(Damaged, "{name} is damaged: {reason}. Copy it again, or use an earlier checkpoint")
        }
        _ => reason.within(name),
    }
}

/// The content of a JSON file.
pub(in crate::format) async fn json<T: DeserializeOwned>(source: &dyn Source, file: &File) -> Result<T> {
    let read = async {
        limits::check("bytes in a JSON index", file.size, limits::JSON_BYTES)?;
        let bytes = source.read(file, 0..file.size).await?;
        Ok(serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))?)
    };
    read.await.map_err(|reason| damaged(reason, file.name()))
}

/// `file`, which was written by `rank` if that is known.
pub(in crate::format) fn present(file: &File, rank: Option<u32>) -> Arc<DataFile> {
    Arc::new(DataFile { file: file.clone(), shard: rank, unusable: None, big_endian: false })
}

/// The file at `path`, present or not, which cannot be read because of `reason`.
pub(in crate::format) fn unusable(
    folder: &Folder,
    path: &str,
    rank: Option<u32>,
    reason: Error,
) -> Arc<DataFile> {
    let file = folder.file(path).cloned().unwrap_or_else(|| File::new(path, 0));
    Arc::new(DataFile { file, shard: rank, unusable: Some(reason), big_endian: false })
}

/// Adds the file at `path`, which should have at least `end` bytes, to `contents`, with whatever is wrong with it.
pub(in crate::format) async fn listed(
    reader: &Reader,
    folder: &Folder,
    path: &str,
    rank: Option<u32>,
    end: u64,
    contents: &mut Contents,
) -> Arc<DataFile> {
    let name = split_path(path).1;
    let (data, problem) = match folder.file(path) {
        Some(file) if file.size >= end => (present(file, rank), None),
        Some(file) if let Some(text) = StandIn::read(&*reader.source, file).await => {
            let reason = error!(Damaged, "{name} is {text}");
            let problem =
                Problem::error(text.kind(), &reason, "A restore fails until the real file is in its place.");
            (unusable(folder, path, rank, reason), Some(problem))
        }
        Some(file) => {
            let message = format!(
                "{name} is cut short: expected {} bytes, and it has {}",
                text::count(end),
                text::count(file.size)
            );
            let advice =
                "A restore fails. Copy the file again; the tensors before the cut can still be read here.";
            (present(file, rank), Some(Problem::error(ProblemKind::ShortShard, message, advice)))
        }
        None => {
            let message = format!("{name} is missing; it should hold {}", text::bytes(end));
            let advice =
                "A restore fails. Add the file beside the index; the other shards can still be read here.";
            let reason = error!(Damaged, "{name} is missing. Add it beside the index");
            (
                unusable(folder, path, rank, reason),
                Some(Problem::error(ProblemKind::MissingShard, message, advice)),
            )
        }
    };
    contents.bundle.problems.extend(problem.map(|problem| problem.in_file(path)));
    contents.bundle.shards.push(data.clone());
    data
}
