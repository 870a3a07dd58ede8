//! Reading scattered rows with few requests.

use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, stream};

use super::cursor::{dequantise, to_little_endian};
use super::{Cells, Layout, Reader, Records, Segment};
use crate::array::{Array, DType, Keys};
use crate::storage::{File, Prefetched};
use crate::{Error, Result, error};

/// Reads kept in flight at once, to hide latency.
const OVERLAP: usize = 16;
/// Merging stops at this many bytes, to bound memory.
const LARGEST_READ: u64 = 2 << 20;

/// The unwanted bytes that reading ahead may hold.
const MOST_SPARE: u64 = 8 << 20;

/// Rows that were gathered. One that cannot be read spares the others.
pub struct Gathered {
    /// Their elements in the order asked. Those that could not be read are blank.
    pub values: Array,
    /// The number of each row that could not be read, with the reason.
    pub failed: Vec<(usize, Error)>,
}

impl Gathered {
    /// So many `rows` of `width`, none of which could be read.
    pub(crate) fn all_failed(dtype: DType, width: usize, rows: usize, reason: &Error) -> Self {
        let mut values = Array::new(dtype);
        values.push_blank(rows * width);
        Self { values, failed: (0..rows).map(|row| (row, reason.clone())).collect() }
    }

    /// The elements, if all could be read.
    pub fn complete(self) -> Result<Array> {
        self.failed.into_iter().next().map_or(Ok(self.values), |(_, reason)| Err(reason))
    }

    /// Each of the rows, which are integers.
    fn integers(self) -> Vec<Result<i64>> {
        let mut integers: Vec<_> = Keys::from(&self.values).codes.into_iter().map(Ok).collect();
        self.failed.into_iter().for_each(|(number, reason)| integers[number] = Err(reason));
        integers
    }
}

impl Reader {
    /// This reader, with `segments` read into memory. A read that fails is left to fail again where it is wanted.
    pub async fn holding<'a>(&self, segments: impl Iterator<Item = &'a Segment>) -> Self {
        let located =
            |segment: &'a Segment| Some((0, &segment.data.file, segment.locate(0..segment.len).ok()?));
        let wanted: Vec<_> = segments.filter(|segment| segment.len > 0).filter_map(located).collect();
        let gap = self.source.seek_cost().min(MOST_SPARE / wanted.len().max(1) as u64);
        let merged = merge(wanted, gap, LARGEST_READ).into_iter();
        let pieces = self.read_ahead(merged.map(|read| (read.place.clone(), read.range)).collect()).await;
        #[expect(
            clippy::arc_with_non_send_sync,
            reason = "only a source that threads share has to be `Send`"
        )]
        let source = Arc::new(Prefetched { source: self.source.clone(), pieces });
        Self { source, ..self.clone() }
    }

    /// Each of `ranges` that can be read, as its file, its start and its bytes.
    async fn read_ahead(&self, ranges: Vec<(File, Range<u64>)>) -> Vec<(File, u64, Vec<u8>)> {
        let Some(mut joined) = (ranges.len() > 1).then(|| self.source.stream_joined(&ranges)).flatten()
        else {
            let read = async |(file, range): (File, Range<u64>)| {
                let bytes = self.source.read(&file, range.clone()).await.ok()?;
                Some((file, range.start, bytes))
            };
            return stream::iter(ranges)
                .map(read)
                .buffered(OVERLAP)
                .filter_map(async |piece| piece)
                .collect()
                .await;
        };
        let mut pieces = Vec::new();
        for (file, range) in ranges {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            if joined.fill(&mut bytes).await.is_err() {
                break;
            }
            pieces.push((file, range.start, bytes));
        }
        pieces
    }

    /// Reads the given `rows` of `cells`, each `width` elements.
    pub async fn gather(&self, cells: &Cells, width: u64, rows: &[u64]) -> Gathered {
        self.note_cells(cells);
        match &cells.layout {
            Layout::Packed(segment) => {
                let len = width * cells.dtype.size().unwrap_or(1) as u64;
                let starts = rows.iter().map(|row| Ok((0, row * len)));
                let mut gathered = self.scattered(&[segment], starts, len, cells.dtype).await;
                to_little_endian(segment, &mut gathered.values);
                gathered
            }
            Layout::Scaled(stored, scale) => {
                let stored = Box::pin(self.gather(stored, width, rows)).await;
                let mut values = Array::new(cells.dtype);
                for (number, row) in rows.iter().enumerate() {
                    let elements =
                        stored.values.slice(number * width as usize..(number + 1) * width as usize);
                    values.push(&dequantise(&elements, scale, row * width).bytes);
                }
                Gathered { values, ..stored }
            }
            Layout::Records(records) if records.width == width => {
                Box::pin(self.gather_records(cells, records, rows)).await
            }
            Layout::Indirect(indirect) if indirect.width == width => {
                let stored: Vec<u64> = rows.iter().map(|row| indirect.map.get(*row)).collect();
                Box::pin(self.gather(&indirect.base, width, &stored)).await
            }
            Layout::Permuted(permuted) if width == 1 => Box::pin(permuted.gather(self, rows)).await,
            Layout::Listed(all) => {
                let mut values = Array::new(cells.dtype);
                values.extend_with_rows(
                    all,
                    width as usize,
                    &Vec::from_iter(rows.iter().map(|row| *row as usize)),
                );
                Gathered { values, failed: Vec::new() }
            }
            _ => self.gather_ranges(cells, width, rows).await,
        }
    }

    /// Reads the elements in `runs` of `cells`, one run after another. Runs that lie close together share a read.
    pub(crate) async fn read_runs(&self, cells: &Cells, runs: &[Range<u64>]) -> Result<Array> {
        if let [only] = runs {
            return self.read(cells, only.clone()).await;
        }
        let size = (cells.stored_bytes() / cells.len.max(1)).max(1);
        let in_cells = |bytes: u64| if cells.is_seekable() { bytes / size } else { u64::MAX };
        let wanted = runs.iter().enumerate().map(|(index, run)| (index, (), run.clone())).collect();
        let groups = merge(wanted, in_cells(self.source.seek_cost()), in_cells(LARGEST_READ));
        let reads =
            stream::iter(groups).map(|group| async { (self.read(cells, group.range.clone()).await, group) });
        let mut reads = reads.buffered(OVERLAP);
        // The wanted elements in stored order, and where each run starts among them.
        let mut sorted = Array::new(cells.dtype);
        let mut starts = vec![0; runs.len()];
        while let Some((all, group)) = reads.next().await {
            let all = all?;
            let first = group.range.start;
            for (index, run) in group.members {
                starts[index] = sorted.len();
                sorted.extend_from(&all, (run.start - first) as usize..(run.end - first) as usize);
            }
        }
        let mut array = Array::new(cells.dtype);
        for (start, run) in starts.into_iter().zip(runs) {
            array.extend_from(&sorted, start..start + (run.end - run.start) as usize);
        }
        Ok(array)
    }

    /// Gathers from any layout, by reading the stretches in which wanted rows lie close together.
    async fn gather_ranges(&self, cells: &Cells, width: u64, rows: &[u64]) -> Gathered {
        let row_bytes = (cells.stored_bytes() / (cells.len / width.max(1)).max(1)).max(1);
        let in_rows = |bytes: u64| if cells.is_seekable() { bytes / row_bytes } else { u64::MAX };
        let wanted = rows.iter().enumerate().map(|(index, row)| (index, (), *row..row + 1));
        let row_len = width as usize;
        // The rows in stored order, and each one's number among them.
        let mut sorted = Array::new(cells.dtype);
        let mut numbers = vec![0; rows.len()];
        let mut read = 0..;
        let mut failed = Vec::new();
        for group in merge(wanted.collect(), in_rows(self.source.seek_cost()), in_rows(LARGEST_READ)) {
            let all = Box::pin(self.read(cells, group.range.start * width..group.range.end * width)).await;
            for ((index, rows), number) in group.members.into_iter().zip(&mut read) {
                let start = (rows.start - group.range.start) as usize * row_len;
                numbers[index] = number;
                match &all {
                    Ok(all) => sorted.extend_from(all, start..start + row_len),
                    Err(reason) => {
                        sorted.push_blank(row_len);
                        failed.push((index, reason.clone()));
                    }
                }
            }
        }
        let mut values = Array::new(cells.dtype);
        values.extend_with_rows(&sorted, row_len, &numbers);
        Gathered { values, failed }
    }

    async fn gather_records(&self, cells: &Cells, records: &Records, rows: &[u64]) -> Gathered {
        let (numbers, offsets) = futures::join!(
            self.gather(&records.file_numbers, 1, rows),
            self.gather(&records.offsets, 1, rows)
        );
        let pointers = numbers.integers().into_iter().zip(offsets.integers());
        self.follow(cells, records, pointers.map(|(number, offset)| Ok((number?, offset?)))).await
    }

    /// Reads the elements in `range` of cells laid out as `records`.
    pub(super) async fn records(
        &self,
        cells: &Cells,
        records: &Records,
        range: &Range<u64>,
    ) -> Result<Array> {
        let width = records.width.max(1);
        let rows = range.start / width..range.end.div_ceil(width);
        let numbers = Keys::from(&self.read(&records.file_numbers, rows.clone()).await?).codes;
        let offsets = Keys::from(&self.read(&records.offsets, rows.clone()).await?).codes;
        let all = self.follow(cells, records, numbers.into_iter().zip(offsets).map(Ok)).await.complete()?;
        let skipped = rows.start * width;
        Ok(all.slice((range.start - skipped) as usize..(range.end - skipped) as usize))
    }

    /// Reads the field of each record that `pointers` give by file number and offset.
    async fn follow(
        &self,
        cells: &Cells,
        records: &Records,
        pointers: impl ExactSizeIterator<Item = Result<(i64, i64)>>,
    ) -> Gathered {
        let len = records.width as usize * cells.dtype.size().unwrap_or(1);
        let locate = |(number, offset): (i64, i64)| {
            let file = records.files.binary_search_by_key(&number, |(number, _)| *number);
            let (Ok(file), Ok(offset)) = (file, u64::try_from(offset)) else {
                return Err(error!(
                    Damaged,
                    "a row points to byte {offset} of SSD file {number}, which its record does not list"
                ));
            };
            Ok((file, offset + records.field_offset))
        };
        let files: Vec<&Segment> = records.files.iter().map(|(_, segment)| segment).collect();
        let stored_len = records.narrowed_to.unwrap_or(len);
        let starts = pointers.map(|pointer| locate(pointer?));
        let mut gathered = self.scattered(&files, starts, stored_len as u64, cells.dtype).await;
        if records.narrowed_to.is_some() {
            let widen = |field: &[u8]| {
                let sign = if field.last().is_some_and(|top| *top >= 0x80) { 0xff } else { 0 };
                let mut widened = field.to_vec();
                widened.resize(len, sign);
                widened
            };
            gathered.values.bytes = gathered.values.bytes.chunks(stored_len.max(1)).flat_map(widen).collect();
        }
        gathered
    }

    /// Reads `len` bytes from each of `starts`, which are the number of one of `segments` and an offset in it. Near
    /// reads are merged, and the rest overlap.
    async fn scattered(
        &self,
        segments: &[&Segment],
        starts: impl ExactSizeIterator<Item = Result<(usize, u64)>>,
        len: u64,
        dtype: DType,
    ) -> Gathered {
        let mut values = Array::from_bytes(dtype, vec![0; starts.len() * len as usize]);
        let mut failed = Vec::new();
        let mut wanted = Vec::with_capacity(starts.len());
        for (index, start) in starts.enumerate() {
            match start
                .and_then(|(segment, start)| Ok((segment, segments[segment].locate(start..start + len)?)))
            {
                Ok((segment, range)) => wanted.push((index, segment, range)),
                Err(reason) => failed.push((index, reason)),
            }
        }
        let read = async |group: MergedRead<usize>| {
            (self.source.read(&segments[group.place].data.file, group.range.clone()).await, group)
        };
        let groups = merge(wanted, self.source.seek_cost(), LARGEST_READ);
        let mut reads = stream::iter(groups).map(read).buffer_unordered(OVERLAP);
        while let Some((bytes, group)) = reads.next().await {
            for (index, range) in group.members {
                let start = (range.start - group.range.start) as usize;
                match &bytes {
                    Ok(bytes) => values.bytes[index * len as usize..][..len as usize]
                        .copy_from_slice(&bytes[start..][..len as usize]),
                    Err(reason) => failed.push((index, reason.clone())),
                }
            }
        }
        Gathered { values, failed }
    }
}

/// Wanted ranges that one read covers.
struct MergedRead<P> {
    place: P,
    range: Range<u64>,
    members: Vec<(usize, Range<u64>)>,
}

/// Groups numbered ranges that are in one place and at most `gap` apart, up to a length of `longest`.
fn merge<P: Ord + Copy>(
    mut wanted: Vec<(usize, P, Range<u64>)>,
    gap: u64,
    longest: u64,
) -> Vec<MergedRead<P>> {
    wanted.sort_unstable_by_key(|(_, place, range)| (*place, range.start));
    let mut groups: Vec<MergedRead<P>> = Vec::new();
    for (index, place, range) in wanted {
        match groups.last_mut() {
            Some(group)
                if group.place == place
                    && range.start.saturating_sub(group.range.end) <= gap
                    && range.end - group.range.start <= longest =>
            {
                group.range.end = group.range.end.max(range.end);
                group.members.push((index, range));
            }
            _ => groups.push(MergedRead { place, range: range.clone(), members: vec![(index, range)] }),
        }
    }
    groups
}
