//! Copies the columns of stores whose ids are in another order into the table's order.
//!
//! The stores' rows meet the table's ids group by group, which gives each its position. A second shuffle deals
//! them by position, and each of its buckets is then a stretch of the copy.

use std::ops::Range;
use std::sync::Arc;

use futures::StreamExt;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::array::DType;
use crate::rows::batch::BatchColumn;
use crate::rows::by_id::{Frame, Frames, Groups, Held, Homes, RowBlock, Side};
use crate::run::shuffle::{Bucket, Dealt, Shuffle};
use crate::run::{Context, Round, Spill};
use crate::storage::File;
use crate::stored::{Cells, Integrity, Layout, Segment};
use crate::table::{Bulk, ColumnAt, CopiedColumn, Table, steps};

/// What a row's position takes in a frame.
const POSITION_BYTES: u64 = 4;

/// A store's number, its copy, and the table's rows for which that cannot be trusted.
type Copied = (usize, Bulk, Vec<u64>);

/// Copies `columns` of `stores` for the table's rows in `partitions`. A store is left out if the rows that have to
/// be searched for are too many.
pub(super) async fn into_order(
    context: &Context,
    table: &Arc<Table>,
    columns: &[ColumnAt],
    stores: &[usize],
    partitions: &[usize],
) -> Result<(Vec<Copied>, Spill)> {
    let ids = Side::of_store(table, 0).only(|run| partitions.binary_search(&run.partition).is_ok());
    let copied = |store: &usize| {
        let wanted = columns.iter().filter(|at| at.store == *store).map(|at| at.column);
        Side::of_store(table, *store).with_columns(wanted).undamaged(context)
    };
    let sides: Vec<Side> = stores.iter().map(copied).collect();
    let stretches = Stretches::new(context, &ids, &sides);
    let is_whole = |(side, store): (&Side, &usize)| {
        side.runs.len() == side.store().runs.len() && table.gaps.iter().all(|gap| gap.store != *store)
    };
    let are_whole = sides.iter().zip(stores).map(is_whole).collect();
    let (buckets, unsure, shuffled) = deal_by_position(context, ids, &sides, are_whole, &stretches).await?;
    let round = PlaceRows { sides: sides.clone(), stretches: stretches.clone(), buckets };
    let (copies, spill) = write_copies(context, round).await?;
    drop(shuffled);
    let mut all = Vec::new();
    for (number, (copies, unsure)) in copies.into_iter().zip(unsure).enumerate() {
        let side = &sides[number];
        let mut columns: Vec<_> = side.store().columns.iter().map(|_| None).collect();
        for (at, copy) in side.columns.iter().zip(copies) {
            let runs = side.runs.iter().map(|run| &side.store().runs[*run]);
            let read = runs.flat_map(|run| run.cells[at.column].iter().chain([&run.keys]));
            let integrity =
                read.map(|cells| context.reader.ledger.of(cells)).fold(Integrity::Verified, Integrity::and);
            integrity.clone().require_undamaged()?;
            columns[at.column] = Some(CopiedColumn { integrity, ..copy });
        }
        if unsure.len() <= crate::limits::IDS {
            let bulk = Bulk::Copied { first: stretches.positions.start, columns };
            all.push((stores[number], bulk, unsure.into_iter().collect()));
        }
    }
    Ok((all, spill))
}

/// The table's positions that are copied, cut into stretches that one task can put in order.
#[derive(Clone, Serialize, Deserialize)]
struct Stretches {
    positions: Range<u64>,
    /// A stretch has two to the power of this rows.
    shift: u32,
}

impl Stretches {
    fn new(context: &Context, ids: &Side, sides: &[Side]) -> Self {
        /// Shorter stretches than this many bytes stay in the cache, and are used until there are this many.
        const CACHED: (u64, u64) = (4 << 20, 256);
        let runs = || ids.runs.iter().map(|run| ids.store().runs[*run].positions());
        let positions = runs().next().map_or(0, |run| run.start)..runs().next_back().map_or(0, |run| run.end);
        let row_bytes = sides.iter().map(copy_bytes).max().unwrap_or(1);
        let rows = (CACHED.0 / row_bytes).max((positions.end - positions.start) / CACHED.1);
        let rows = rows.min(context.budget.memory / 8 / row_bytes).clamp(1, Frames::REACH);
        Self { positions, shift: rows.ilog2() }
    }

    fn all(&self) -> impl Iterator<Item = Range<u64>> {
        steps(self.positions.clone(), 1 << self.shift)
    }

    fn rows(&self) -> u64 {
        self.positions.end - self.positions.start
    }

    fn count(&self) -> usize {
        self.rows().div_ceil(1 << self.shift) as usize
    }

    fn start_of(&self, number: usize) -> u64 {
        self.positions.start + ((number as u64) << self.shift)
    }
}

/// What a row of `side` takes in its copy: each column's elements, and a byte that says whether it has them.
fn copy_bytes(side: &Side) -> u64 {
    side.columns.iter().map(|at| side.table.column(*at).row_bytes() + 1).sum()
}

/// For each side in turn a bucket for each stretch, and each side's rows that have to be searched for.
async fn deal_by_position(
    context: &Context,
    ids: Side,
    sides: &[Side],
    are_whole: Vec<bool>,
    stretches: &Stretches,
) -> Result<(Vec<Bucket>, Vec<RoaringTreemap>, Spill)> {
    // A task holds the rows that it deals, and their frames.
    let joined = sides.iter().map(|side| side.clone().holding_bytes(2 * (copy_bytes(side) + POSITION_BYTES)));
    let all = [ids.holding_rows()].into_iter().chain(joined.map(Side::without_positions)).collect();
    let (groups, _spill) = Groups::of(context, all, Homes::Untested).await?;
    let expected = sides.iter().flat_map(|side| {
        stretches.all().map(|rows| (rows.end - rows.start) * (copy_bytes(side) + POSITION_BYTES))
    });
    let mut shuffle = Shuffle::new(context, expected).await?;
    let mut unsure = vec![RoaringTreemap::new(); sides.len()];
    let mut results = context.run(JoinStores { groups, stretches: stretches.clone(), are_whole });
    while let Some((dealt, rows)) = results.next().await.transpose()? {
        shuffle.add(&dealt)?;
        unsure.iter_mut().zip(rows).for_each(|(all, rows)| *all |= rows);
    }
    let (buckets, spill) = shuffle.finish().await?;
    Ok((buckets, unsure, spill))
}

/// Holds a group's ids of the table, which is the first side, and deals the other sides' rows by position.
#[derive(Serialize, Deserialize)]
pub(crate) struct JoinStores {
    groups: Groups,
    stretches: Stretches,
    /// Whether all of each store is read, so that an id that is not met is known to be missing from it.
    are_whole: Vec<bool>,
}

impl Round for JoinStores {
    /// The rows, and for each store the table's rows whose ids repeat on either side or may be in a damaged part.
    type Output = (Dealt, Vec<RoaringTreemap>);

    fn costs(&self) -> Vec<u64> {
        self.groups.costs()
    }

    fn task_memory(&self) -> u64 {
        self.groups.task_memory()
    }

    async fn run(&self, task: usize, context: &Context) -> Result<Self::Output> {
        let Self { groups, stretches, .. } = self;
        let rows = &groups.groups[task].rows;
        let mut repeated = RoaringTreemap::new();
        let mut held = Held::new(&groups.sides[0]);
        held.fill(context, groups, task, |_, position| _ = repeated.insert(position)).await?;
        let mut dealt = Dealt::default();
        let mut all_unsure = Vec::new();
        for (number, is_whole) in self.are_whole.iter().enumerate() {
            let side = number + 1;
            let mut unsure = repeated.clone();
            let mut is_met = vec![false; held.len()];
            let mut positions = Vec::new();
            let first = |stretch| stretches.start_of(stretch);
            let mut frames =
                Frames::new(&groups.sides[side].block(), stretches.count(), rows[side] as usize, first);
            let mut visit = |block: &RowBlock, selected: &mut Vec<usize>| {
                let mut matched = Vec::with_capacity(selected.len());
                positions.resize(block.rows.keys.len(), 0);
                held.find(block, selected, |row, id| {
                    let Some(id) = id else { return };
                    positions[row] = held.rows.positions[id];
                    match std::mem::replace(&mut is_met[id], true) {
                        false => matched.push(row),
                        true => _ = unsure.insert(positions[row]),
                    }
                });
                let stretch =
                    |row: usize| ((positions[row] - stretches.positions.start) >> stretches.shift) as usize;
                frames.add(&matched, stretch, None, Some(&positions), &block.rows.columns);
            };
            groups.feed(context, task, side, &mut visit).await?;
            frames.finish(number * stretches.count(), &mut dealt);
            if !is_whole {
                unsure.extend((0..held.len()).filter(|id| !is_met[*id]).map(|id| held.rows.positions[id]));
            }
            all_unsure.push(unsure);
        }
        Ok((dealt, all_unsure))
    }
}

/// Writes each column's elements and then its flags of presence, one column after another.
async fn write_copies(context: &Context, round: PlaceRows) -> Result<(Vec<Vec<CopiedColumn>>, Spill)> {
    let sides = round.sides.clone();
    let stretches = round.stretches.clone();
    let rows = stretches.rows();
    let mut spill = context.spill(rows.saturating_mul(sides.iter().map(copy_bytes).sum())).await?;
    let mut results = context.run(round);
    let mut regions = Vec::new();
    let mut end = 0;
    for side in &sides {
        let region = |at: &ColumnAt| {
            let column = side.table.column(*at);
            let start = end;
            end += rows * (column.row_bytes() + 1);
            Region { start, rows, dtype: column.dtype, width: column.width(), has_gaps: false }
        };
        let mut columns: Vec<Region> = side.columns.iter().map(region).collect();
        for stretch in stretches.all() {
            let row = stretch.start - stretches.positions.start;
            for (region, placed) in
                columns.iter_mut().zip(results.next().await.transpose()?.unwrap_or_default())
            {
                region.has_gaps |= placed.present.contains(&0);
                spill.write_at(region.start + row * region.row_bytes(), &placed.values)?;
                spill.write_at(region.flags_start() + row, &placed.present)?;
            }
        }
        regions.push(columns);
    }
    let file = spill.finish().await?;
    let copies = regions.iter().map(|columns| columns.iter().map(|region| region.column(&file)).collect());
    Ok((copies.collect(), spill))
}

/// Where one column's copy lies in its file.
struct Region {
    start: u64,
    rows: u64,
    dtype: DType,
    width: u64,
    has_gaps: bool,
}

impl Region {
    fn row_bytes(&self) -> u64 {
        self.width * self.dtype.size().unwrap_or(0) as u64
    }

    fn flags_start(&self) -> u64 {
        self.start + self.rows * self.row_bytes()
    }

    fn column(&self, file: &File) -> CopiedColumn {
        let cells =
            |dtype, len, bytes| Cells { dtype, len, layout: Layout::Packed(Segment::temporary(file, bytes)) };
        let flags = self.flags_start();
        CopiedColumn {
            values: cells(self.dtype, self.rows * self.width, self.start..flags),
            present: self.has_gaps.then(|| cells(DType::Bool, self.rows, flags..flags + self.rows)),
            integrity: Integrity::Unchecked,
        }
    }
}

/// Puts the rows of each bucket in the order of their positions.
#[derive(Serialize, Deserialize)]
pub(crate) struct PlaceRows {
    sides: Vec<Side>,
    stretches: Stretches,
    buckets: Vec<Bucket>,
}

/// A stretch of one column's copy.
#[derive(Serialize, Deserialize)]
pub(crate) struct Placed {
    #[serde(with = "serde_bytes")]
    values: Vec<u8>,
    #[serde(with = "serde_bytes")]
    present: Vec<u8>,
}

impl Round for PlaceRows {
    type Output = Vec<Placed>;

    fn costs(&self) -> Vec<u64> {
        self.buckets.iter().map(Bucket::bytes).collect()
    }

    fn task_memory(&self) -> u64 {
        let rows = self.stretches.rows().min(1 << self.stretches.shift);
        2 * rows * self.sides.iter().map(copy_bytes).max().unwrap_or(0)
    }

    async fn run(&self, task: usize, context: &Context) -> Result<Vec<Placed>> {
        let side = &self.sides[task / self.stretches.count()];
        let first = self.stretches.start_of(task % self.stretches.count());
        let rows = (self.stretches.positions.end - first).min(1 << self.stretches.shift) as usize;
        let size = |column: &BatchColumn| column.width * column.values.dtype.size().unwrap_or(0);
        let mut block = side.block();
        let blank = |column| Placed { values: vec![0; rows * size(column)], present: vec![0; rows] };
        let mut all: Vec<Placed> = block.rows.columns.iter().map(blank).collect();
        let place = |frame: Frame| {
            frame.unpack(&mut block);
            for (placed, column) in all.iter_mut().zip(&block.rows.columns) {
                let size = size(column);
                for (row, position) in block.positions.iter().enumerate() {
                    let to = (position - first) as usize;
                    placed.values[to * size..][..size]
                        .copy_from_slice(&column.values.bytes[row * size..][..size]);
                    placed.present[to] = column.has(row).into();
                }
            }
        };
        self.buckets[task].read(&context.reader, place).await?;
        Ok(all)
    }
}
