//! Brings the rows of equal ids together, in groups that each fit in memory. Duplicates, slots, layers and diff
//! are all found group by group.
//!
//! Partitions are such groups already, if they are small enough and hold the ids that they should. They are then
//! read where they lie. Otherwise the rows are dealt once into the buckets of a [shuffle](crate::run::shuffle).

mod deal;
mod frame;
mod held;
mod routed;
mod side;

pub(crate) use deal::DealRows;
pub(crate) use frame::{Frame, Frames};
pub(crate) use held::{Alike, Held};
pub(crate) use routed::FindHomes;
use serde::{Deserialize, Serialize};
pub(crate) use side::{RowBlock, RowNumbers, Side, retain};

use super::batch;
use crate::Result;
use crate::run::shuffle::Bucket;
use crate::run::{Context, Spill};
use crate::stored::Cells;
use crate::table::Span;

/// Less than this is read as one group.
const SMALL_BYTES: u64 = 4 << 20;
/// A larger group than this misses the cache too often, and leaves cores idle.
const LARGE_GROUP_BYTES: u64 = 160_000_000;

/// Where a group's rows are on one side.
#[derive(Clone, Serialize, Deserialize)]
enum Place {
    /// In these spans. With each comes the home of the group's ids, if it also holds others.
    Stored(Vec<(Span, Option<usize>)>),
    Dealt(Bucket),
}

/// Some ids, with all their live rows on each side.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Group {
    places: Vec<Place>,
    /// About how many rows it has on each side.
    pub rows: Vec<u64>,
    /// The bytes that its task holds.
    memory: u64,
    /// The bytes that reading it takes.
    pub cost: u64,
}

impl Group {
    /// The rows in some `spans` of each side.
    pub fn of_spans(sides: &[Side], spans: Vec<Vec<Span>>) -> Self {
        let mut group = Self::empty(sides);
        for (side, spans) in spans.into_iter().enumerate() {
            for span in spans {
                group.add(sides, side, span.len(), span, None);
            }
        }
        group
    }

    fn empty(sides: &[Side]) -> Self {
        let places = vec![Place::Stored(Vec::new()); sides.len()];
        Self { places, rows: vec![0; sides.len()], memory: 0, cost: 0 }
    }

    /// Adds a span, of whose rows so many are the group's.
    fn add(&mut self, sides: &[Side], side: usize, rows: u64, span: Span, home: Option<usize>) {
        self.rows[side] += rows;
        self.memory = self.memory.saturating_add(rows.saturating_mul(sides[side].held_bytes(span.run)));
        self.cost = self.cost.saturating_add(span.len().saturating_mul(sides[side].row_bytes(span.run)));
        if let Place::Stored(spans) = &mut self.places[side] {
            spans.push((span, home));
        }
    }
}

/// What is known of where the ids are stored.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Homes {
    /// Nothing. No rule is trusted.
    Untested,
    /// Every id has been seen to be in the partition that should hold it.
    Verified,
}

/// The groups of some sides, as the data of a round with a task for each.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Groups {
    pub sides: Vec<Side>,
    pub groups: Vec<Group>,
}

/// How the rows of some sides are to be brought together.
pub(crate) struct Plan {
    sides: Vec<Side>,
    /// `None` if they have to be dealt.
    in_place: Option<Vec<Group>>,
}

impl Plan {
    /// Chooses the way. That may take a pass over the ids, to see which runs hold those of each partition.
    pub async fn new(context: &Context, sides: Vec<Side>, homes: Homes) -> Result<Self> {
        let whole = Group::of_spans(&sides, sides.iter().map(Side::spans).collect());
        // Two run at once, with room for their buffers and results.
        let mut room = context.budget.memory / 5 * 2;
        if context.budget.has_room_for(deal::bytes(&sides)) {
            room = room.min(LARGE_GROUP_BYTES);
        }
        let fits = whole.memory <= room;
        let routed = match fits && whole.cost <= SMALL_BYTES {
            true => None,
            false => routed::groups(context, &sides, homes, room, whole.cost).await?,
        };
        Ok(Self { in_place: routed.or(fits.then(|| vec![whole])), sides })
    }

    /// Whether it writes the rows to disk.
    pub fn uses_disk(&self, context: &Context) -> bool {
        self.in_place.is_none() && !context.budget.has_room_for(deal::bytes(&self.sides))
    }

    /// The groups, which can be read for as long as the spill is kept.
    pub async fn carry_out(self, context: &Context) -> Result<(Groups, Option<Spill>)> {
        let (groups, spill) = match self.in_place {
            Some(groups) => (groups, None),
            None => deal::groups(context, &self.sides).await.map(|(groups, spill)| (groups, Some(spill)))?,
        };
        Ok((Groups { sides: self.sides, groups }, spill))
    }
}

impl Groups {
    /// Makes a [`Plan`] and carries it out.
    pub async fn of(context: &Context, sides: Vec<Side>, homes: Homes) -> Result<(Self, Option<Spill>)> {
        Plan::new(context, sides, homes).await?.carry_out(context).await
    }

    /// See [`Round::costs`](crate::run::Round::costs).
    pub fn costs(&self) -> Vec<u64> {
        self.groups.iter().map(|group| group.cost).collect()
    }

    /// See [`Round::cells`](crate::run::Round::cells).
    pub fn cells(&self, group: usize) -> Vec<&Cells> {
        let mut cells = Vec::new();
        for (side, place) in self.sides.iter().zip(&self.groups[group].places) {
            let Place::Stored(spans) = place else { continue };
            let behind =
                spans.iter().flat_map(|(span, _)| batch::cells_behind(&side.table, span.run, &side.columns));
            cells.extend(behind.map(|(cells, _)| cells));
        }
        cells
    }

    /// See [`Round::task_memory`](crate::run::Round::task_memory).
    pub fn task_memory(&self) -> u64 {
        const BUFFER_BYTES: u64 = 4 << 20;
        let largest = self.groups.iter().map(|group| group.memory).max().unwrap_or(0);
        largest + largest / 16 + BUFFER_BYTES
    }

    /// `context`, for a task that reads its `group` twice. What was dealt is read ahead, unless one id has so many
    /// rows that they do not fit.
    pub async fn for_two_passes(&self, context: &Context, group: usize) -> Context {
        let group = &self.groups[group];
        let buckets = group.places.iter().filter_map(|place| match place {
            Place::Dealt(bucket) if group.cost <= group.memory => Some(bucket),
            _ => None,
        });
        context.holding(buckets.flat_map(Bucket::segments).collect::<Vec<_>>().iter()).await
    }

    /// Calls `visit` with the rows of `group` on one `side` in stored order, a block at a time, and with the
    /// numbers in the block of those that are the group's.
    pub async fn feed(
        &self,
        context: &Context,
        group: usize,
        side: usize,
        visit: &mut dyn FnMut(&RowBlock, &mut RowNumbers),
    ) -> Result<()> {
        match &self.groups[group].places[side] {
            Place::Dealt(bucket) => {
                let mut block = self.sides[side].block();
                let mut selected = RowNumbers::new();
                let each = |frame: Frame| {
                    frame.unpack(&mut block);
                    selected.clear();
                    selected.extend(0..block.rows.keys.len());
                    visit(&block, &mut selected);
                };
                bucket.read(&context.reader, each).await
            }
            Place::Stored(spans) => {
                let table = &self.sides[0].table;
                for (span, home) in spans {
                    let mut narrow = |block: &RowBlock, selected: &mut RowNumbers| {
                        if let Some((router, home)) = table.router().zip(*home) {
                            let codes = &block.rows.keys.codes;
                            retain(selected, |row| routed::home_of(&router, table, codes[row]) == home);
                        }
                        visit(block, selected);
                    };
                    self.sides[side].stream(context, span, &mut narrow).await?;
                }
                Ok(())
            }
        }
    }
}
