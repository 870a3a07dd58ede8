//! What file names say.

use crate::storage::http::FileRole;
use crate::storage::split_path;

/// The hidden folder in which DeepRec keeps incremental checkpoints.
pub(crate) const DELTA_FOLDER: &str = ".incremental_checkpoint";
/// How the folders of TFRA's side files start.
pub(crate) const TFRA_FOLDER: &str = "TFRADynamicEmbedding";
/// How the prefix of DeepRec's record of SSD rows ends.
pub(crate) const SSD_RECORD: &str = "-ssd_record";
/// How the folder of DeepRec's SSD rows ends.
pub(crate) const SSD_FOLDER: &str = "-emb_files";
/// How the folder of EasyRec's tables ends.
pub(crate) const EASYREC_FOLDER: &str = "-embedding";

/// The `00002-of-00004` at the end of a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shard {
    /// Which one, from 0.
    pub number: u32,
    /// How many there are.
    pub of: u32,
}

/// Stands between the two names in the label of a full checkpoint with a delta applied.
pub(crate) const WITH_DELTA: &str = " + ";

/// The full checkpoint in `label`, if that has a delta applied.
pub fn base_of(label: &str) -> Option<&str> {
    Some(label.split_once(WITH_DELTA)?.0)
}

/// A whole number that is written in digits alone.
pub fn digits<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

/// Splits `stem-00002-of-00004`.
pub(crate) fn shard_suffix(path: &str) -> Option<(&str, Shard)> {
    let (rest, of) = path.rsplit_once("-of-")?;
    let (stem, number) = rest.rsplit_once('-')?;
    Some((stem, Shard { number: digits(number)?, of: digits(of)? }))
}

/// The prefix and shard of a data file.
pub(crate) fn data_file(path: &str) -> Option<(String, Shard)> {
    let (path, mark) = split_copy_mark(path);
    let (stem, shard) = shard_suffix(path)?;
    Some((format!("{}{mark}", stem.strip_suffix(".data")?), shard))
}

/// The path of a data file.
pub(crate) fn data_path(prefix: &str, shard: Shard) -> String {
    format!("{prefix}.data-{:05}-of-{:05}", shard.number, shard.of)
}

/// The prefix of an index file, if `path` names one.
pub fn index_file(path: &str) -> Option<String> {
    let (path, mark) = split_copy_mark(path);
    Some(format!("{}{mark}", path.strip_suffix(".index")?))
}

/// The prefix of the index file at `path`.
pub(crate) fn prefix_of_index(path: &str) -> String {
    index_file(path).unwrap_or_else(|| path.into())
}

/// Splits off the ` (1)` that a browser adds to a name that is taken.
pub(crate) fn split_copy_mark(name: &str) -> (&str, &str) {
    let marked = name.strip_suffix(')').and_then(|rest| rest.rsplit_once('('));
    match marked.filter(|(_, number)| digits::<u32>(number).is_some()) {
        Some((stem, _)) => name.split_at(stem.trim_end_matches(' ').len()),
        None => (name, ""),
    }
}

/// For `P_temp_<hex>/part-00001-of-00002`, the folder without its slash, and the part.
pub(crate) fn part_of_save(prefix: &str) -> Option<(&str, Shard)> {
    let (folder, name) = split_path(prefix);
    let ("part", shard) = shard_suffix(name)? else { return None };
    Some((folder.strip_suffix('/').unwrap_or(folder), shard))
}

/// The prefix that the save in the temporary `folder` was going to have.
pub(crate) fn intended_prefix(folder: &str) -> &str {
    let temporary = |tail: &str| tail.trim_start_matches('_').bytes().all(|byte| byte.is_ascii_hexdigit());
    folder.rsplit_once("_temp").filter(|(_, tail)| temporary(tail)).map_or(folder, |(prefix, _)| prefix)
}

/// The number after a prefix's last dash, or a SavedModel's version.
pub fn step(prefix: &str) -> Option<u64> {
    match prefix.strip_suffix("/variables/variables") {
        Some(model) => digits(split_path(model).1),
        None => digits(split_copy_mark(split_path(prefix).1).0.rsplit_once('-')?.1),
    }
}

/// Whether the file is one that systems and unfinished writes leave behind.
pub(crate) fn is_leftover(path: &str) -> bool {
    let name = split_path(path).1;
    let unfinished = name
        .rsplit_once(".tempstate")
        .is_some_and(|(_, tail)| tail.bytes().all(|byte| byte.is_ascii_digit()));
    name.starts_with("._") || name == ".DS_Store" || unfinished || path.contains("__MACOSX/")
}

/// What the file at `path` is to a reader that fetches it.
pub fn file_role(path: &str) -> FileRole {
    if [".index", ".meta", "/saved_model.pb", "/checkpoint"].iter().any(|ending| path.ends_with(ending)) {
        FileRole::Description
    } else if data_file(path).is_some() {
        FileRole::Checksummed
    } else {
        FileRole::Plain
    }
}

/// Whether the name of the file at `path` is that of an index or of stored rows.
pub(crate) fn is_index_or_data(path: &str) -> bool {
    index_file(path).is_some()
        || data_file(path).is_some()
        || side_file(split_path(path).1).is_some()
        || path.contains(SSD_FOLDER)
}

/// Whether a subfolder beside a checkpoint, called `name`, can hold some of it.
pub fn is_companion_folder(name: &str) -> bool {
    matches!(name, "variables" | "assets" | DELTA_FOLDER)
        || name.starts_with(TFRA_FOLDER)
        || [SSD_FOLDER, EASYREC_FOLDER, ".assets"].iter().any(|ending| name.ends_with(ending))
        || intended_prefix(name) != name
}

/// The table in EasyRec's file `embed-<variable>-part-<rank>.<ending>`, in whose name each `/` is `__`.
pub(crate) fn easyrec_table(name: &str) -> Option<String> {
    let (variable, _) = name.strip_prefix("embed-")?.rsplit_once("-part-")?;
    Some(variable.trim_end_matches(":0").replace("__", "/"))
}

/// The table in one of Monolith's sharded files.
pub(crate) fn monolith_table(name: &str) -> Option<String> {
    Some(shard_suffix(name).filter(|_| name.starts_with("Monolith"))?.0.into())
}

/// A file of TFRA's `<variable>_mht_<i>of<N>_rank<r>_size<P>-keys` or `-values`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SideFile<'a> {
    /// The variable's name, with `_` for each `/`.
    pub variable: &'a str,
    /// The shard within its process.
    pub shard: Shard,
    /// The process.
    pub rank: Shard,
    /// Whether it holds keys rather than values.
    pub keys: bool,
}

/// Reads the name of a TFRA side file.
pub fn side_file(name: &str) -> Option<SideFile<'_>> {
    let (stem, kind @ ("keys" | "values")) = name.rsplit_once('-')? else { return None };
    let (stem, size) = stem.rsplit_once("_size")?;
    let (stem, rank) = stem.rsplit_once("_rank")?;
    let (variable, shard) = tfra_shard(stem)?;
    let rank = Shard { number: digits(rank)?, of: digits(size)? };
    (rank.number < rank.of).then_some(SideFile { variable, shard, rank, keys: kind == "keys" })
}

/// Splits TFRA's `<variable>_mht_<i>of<N>`, in which `i` counts from 1.
pub(crate) fn tfra_shard(name: &str) -> Option<(&str, Shard)> {
    let (variable, numbers) = name.rsplit_once("_mht_")?;
    let (number, of) = numbers.split_once("of")?;
    let shard = Shard { number: digits::<u32>(number)?.checked_sub(1)?, of: digits(of)? };
    (shard.number < shard.of).then_some((variable, shard))
}
