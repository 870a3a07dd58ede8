//! Matches an index with its data files, and compares their sizes with what it lists.

use std::sync::Arc;

use super::index::Index;
use crate::format::discover::Folder;
use crate::format::discover::foreign::StandIn;
use crate::format::tensorflow::names;
use crate::problem::{Problem, ProblemKind};
use crate::storage::{File, Source};
use crate::stored::DataFile;
use crate::{error, text};

/// A writer may pad the last tensor to its alignment.
const PADDING_BYTES: u64 = 4096;
/// The header's code for that byte order.
const BIG_ENDIAN: i32 = 1;

pub(super) async fn find(
    source: &dyn Source,
    folder: &Folder,
    index_file: &File,
    index: &Index,
    problems: &mut Vec<Problem>,
) -> Vec<Arc<DataFile>> {
    let declared = index.header.num_shards.max(0) as u32;
    let mut ends = vec![0u64; declared as usize];
    for entry in index.segments() {
        if let Some(end) = usize::try_from(entry.shard_id).ok().and_then(|shard| ends.get_mut(shard)) {
            *end = (*end).max(entry.offset.saturating_add(entry.size).max(0) as u64);
        }
    }
    let prefix = names::prefix_of_index(&index_file.path);
    let present = folder.shards_of(&prefix);
    // TensorFlow 1.15's merge counts a shard that wrote nothing, but leaves it out of the file names.
    let used = ends.iter().rposition(|end| *end > 0).map_or(0, |last| last as u32 + 1);
    let counts = present.keys().map(|shard| shard.of).filter(|of| (used..=declared).contains(of));
    let count = counts.max().unwrap_or(declared);
    if count != declared {
        let message = format!(
            "{} counts {declared} shards, but its data files are named of-{count:05}",
            index_file.name()
        );
        let advice = format!(
            "The data is whole, but TensorFlow will not find the files. Rename them to end in of-{declared:05}."
        );
        problems.push(Problem::warning(ProblemKind::ShardCount, message, &advice).in_file(&index_file.path));
    }
    let part_number = names::part_of_save(&prefix).map(|part| part.1.number);
    let mut shards = Vec::new();
    for (number, end) in (0..count).zip(ends) {
        let shard = names::Shard { number, of: count };
        let missing = File::new(names::data_path(&prefix, shard), 0);
        let file = present.get(&shard).map_or(missing, |file| (*file).clone());
        let name = file.name();
        let mut unusable = None;
        let finding = if !present.contains_key(&shard) {
            unusable = (end > 0).then(|| error!(Damaged, "{name} is missing. Add it beside the index"));
            let message = format!("{name} is missing; it should hold {}", text::bytes(end));
            let advice =
                "A restore fails. Add the file beside the index; the other shards can still be read here.";
            (end > 0).then(|| Problem::error(ProblemKind::MissingShard, message, advice))
        } else if file.size != end
            && let Some(stand_in) = StandIn::read(source, &file).await
        {
            let kind = stand_in.kind();
            let message = format!("{name}, of {}, is {stand_in}", text::counted(file.size, "byte"));
            unusable = Some(error!(Damaged, "{name} is {stand_in}"));
            Some(Problem::error(kind, message, "A restore fails until the real file is in its place."))
        } else {
            compare_size(source, &file, end, index.lost.is_empty()).await
        };
        problems.extend(finding.map(|problem| problem.in_file(&file.path)));
        let shard = part_number.or(Some(number));
        let big_endian = index.header.endianness == BIG_ENDIAN;
        shards.push(Arc::new(DataFile { file, shard, unusable, big_endian }));
    }
    shards
}

/// Compares a data file with `end`, the size that the index implies.
async fn compare_size(source: &dyn Source, file: &File, end: u64, all_listed: bool) -> Option<Problem> {
    let sizes =
        format!("the index implies {} bytes, and it has {}", text::count(end), text::count(file.size));
    if file.size < end {
        let advice =
            "A restore fails. Copy the file again; the tensors before the cut can still be read here.";
        Some(Problem::error(
            ProblemKind::ShortShard,
            format!("{} is cut short: {sizes}", file.name()),
            advice,
        ))
    } else if file.size > end && all_listed {
        let message = format!("{} is longer than its tensors: {sizes}", file.name());
        let advice = "A restore ignores the extra bytes. The file may come from another save, which its checksums will show.";
        let padded =
            file.size - end < PADDING_BYTES && file.size.is_multiple_of(8) && !end.is_multiple_of(64);
        let make = if padded && is_zero(source, file, end).await { Problem::info } else { Problem::warning };
        Some(make(ProblemKind::OversizedShard, message, advice))
    } else {
        None
    }
}

async fn is_zero(source: &dyn Source, file: &File, from: u64) -> bool {
    source.read(file, from..file.size).await.is_ok_and(|tail| tail.iter().all(|byte| *byte == 0))
}
