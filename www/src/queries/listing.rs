//! Long lists of text, a page at a time.

use std::ops::Range;

use ckptscope::bundle::{RawEntry, Slice, raw_entries};
use ckptscope::checkpoint::files::Extent;
use ckptscope::model::picks::Picks;
use ckptscope::{Result, text};
use serde::{Deserialize, Serialize};

use super::model::file_maps;
use super::tensor::TensorAt;
use super::{At, Query};
use crate::worker::Job;

/// What is listed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Listed {
    Slices(TensorAt),
    SparseEntries(TensorAt),
    /// The ranges of the file with this number.
    Extents(At, usize),
    /// The index entries whose keys hold this text.
    RawEntries(At, String),
}

#[derive(Serialize, Deserialize)]
pub struct TextLines(pub Listed, pub Range<u64>);

#[derive(Serialize, Deserialize)]
pub struct TextPage {
    pub total: u64,
    pub first: u64,
    /// Each line's cells, and the table or tensor that it leads to.
    pub lines: Vec<(Vec<String>, Option<String>)>,
}

/// The items numbered in `range`, and how many there are in all.
pub(super) fn page<T>(all: impl Iterator<Item = T>, range: &Range<u64>) -> (Vec<T>, u64) {
    let mut total = 0;
    let wanted = (0..).zip(all.inspect(|_| total += 1)).filter(|(number, _)| range.contains(number));
    (wanted.map(|(_, item)| item).collect(), total)
}

impl Query for TextLines {
    type Reply = TextPage;

    async fn answer(self, job: &Job) -> Result<TextPage> {
        let (reader, range) = (&job.context.reader, &self.1);
        let (lines, total) = match &self.0 {
            Listed::Slices(tensor) => {
                let checkpoint = job.checkpoint(&tensor.at).await?;
                let (slices, total) = page(tensor.within(&checkpoint)?.slices.iter(), range);
                let line = |Slice { tile, .. }: &Slice| {
                    let segment = tile.cells.segments().first().copied();
                    let cells = vec![
                        format!("[{}]", Picks::of_tile(tile)),
                        segment.map(|segment| segment.data.file.name().into()).unwrap_or_default(),
                        segment.map(|segment| text::count(segment.offset)).unwrap_or_default(),
                        text::bytes(tile.cells.stored_bytes()),
                        reader.ledger.of(&tile.cells).label().into(),
                    ];
                    (cells, None)
                };
                (slices.into_iter().map(line).collect(), total)
            }
            Listed::SparseEntries(tensor) => {
                let opened = &tensor.sparse(job).await?.1;
                let entries = opened.entries(reader, range.clone()).await?;
                let lines =
                    entries.iter().map(|(index, value)| (vec![text::shape(index), value.to_string()], None));
                (lines.collect(), opened.outline.entries)
            }
            Listed::Extents(at, file) => {
                let maps = file_maps(job, at).await?;
                let (extents, total) = page(maps.get(*file).into_iter().flat_map(|map| &map.extents), range);
                (
                    extents
                        .into_iter()
                        .map(|extent: &Extent| (extent.cells(), extent.item().map(String::from)))
                        .collect(),
                    total,
                )
            }
            Listed::RawEntries(at, search) => {
                let checkpoint = job.checkpoint(at).await?;
                let all =
                    job.session.results.get(at, raw_entries(&*reader.source, &checkpoint.candidate)).await?;
                let (entries, total) = page(all.iter().filter(|entry| entry.key.contains(search)), range);
                let line = |entry: &RawEntry| ([entry.cells(), vec![entry.index.clone()]].concat(), None);
                (entries.into_iter().map(line).collect(), total)
            }
        };
        Ok(TextPage { total, first: range.start, lines })
    }
}
