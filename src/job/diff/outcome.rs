//! How two tables differ.

use std::collections::BTreeMap;

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::distance::larger;
use crate::array::Id;
use crate::rows::Selection;
use crate::rows::by_id::Side;
use crate::rows::norms::Norms;
use crate::table::Role;
use crate::text;

/// How many of the largest movers are kept.
pub(super) const MOVERS: usize = 1000;

/// One of the lists of rows in a [`TableDiff`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(all(feature = "cli", not(target_arch = "wasm32")), derive(clap::ValueEnum))]
pub enum DiffList {
    /// Ids that only the new table has.
    Added,
    /// Ids that only the old table has, with their old rows.
    Removed,
    /// Ids whose rows differ, with their new rows.
    Changed,
    /// The 1,000 ids that moved farthest, with their new rows.
    Movers,
}

impl DiffList {
    /// Every list.
    pub const ALL: [Self; 4] = [Self::Movers, Self::Changed, Self::Added, Self::Removed];

    /// Its name.
    pub fn name(self) -> &'static str {
        ["added", "removed", "changed", "movers"][self as usize]
    }

    /// Whose rows it lists: 0 for the old table, 1 for the new.
    pub fn side(self) -> usize {
        usize::from(self != Self::Removed)
    }

    /// What its rows are ranked by, if they are.
    pub fn score(self) -> Option<String> {
        (self == Self::Movers).then(|| "distance".into())
    }
}

/// How one column differs among the ids that both tables have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnDiff {
    /// Its name.
    pub name: String,
    /// The rows in which it differs.
    pub changed: u64,
    /// The largest difference in any element.
    pub largest: f64,
    /// Whether it counts towards how far a row moved.
    pub measured: bool,
}

/// An id whose row moved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mover {
    /// The id.
    pub id: Id,
    /// Its position in the new table.
    pub position: u64,
    /// The Euclidean distance between its old and new values.
    pub distance: f64,
}

/// A histogram of how far the changed rows moved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Movement {
    /// The rows that changed without a distance: only in other columns, in width, or in the sign of a zero.
    pub still: u64,
    /// The rows whose distance is infinite or NaN, and the added ones that hold such a value.
    pub non_finite: u64,
    /// How many of those are added ones.
    pub added_non_finite: u64,
    /// The rows by the binary exponent of their distance.
    by_exponent: BTreeMap<i32, u64>,
}

impl Movement {
    /// At most `most` bins with no gaps between them, each as its lower end, its upper end and its rows.
    pub fn bins(&self, most: usize) -> Vec<(f64, f64, u64)> {
        let Some((first, last)) = self.by_exponent.keys().next().zip(self.by_exponent.keys().next_back())
        else {
            return Vec::new();
        };
        let step = ((last - first) as usize + 1).div_ceil(most);
        let bin = |from: i32| {
            let to = from + step as i32;
            (
                f64::from(from).exp2(),
                f64::from(to).exp2(),
                self.by_exponent.range(from..to).map(|(_, rows)| rows).sum(),
            )
        };
        (*first..=*last).step_by(step).map(bin).collect()
    }

    /// The [bins](Self::bins) in words, between the rows that did not move and those that are not finite.
    pub fn labelled(&self, most: usize) -> Vec<(String, u64)> {
        let bins = self.bins(most).into_iter().map(|(from, to, rows)| {
            (format!("{} to {}", text::rounded(from, 2), text::rounded(to, 2)), rows)
        });
        let apart = |label: &str, rows: u64| (rows > 0).then(|| (label.into(), rows));
        apart("none", self.still)
            .into_iter()
            .chain(bins)
            .chain(apart("not finite", self.non_finite))
            .collect()
    }
}

/// How two tables differ. Each id of either is added, removed, changed or unchanged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TableDiff {
    /// The positions in the new table of the ids that the old one lacks.
    pub added: RoaringTreemap,
    /// The positions in the old table of the ids that the new one lacks.
    pub removed: RoaringTreemap,
    /// The positions in the new table of the ids whose rows differ.
    pub changed: RoaringTreemap,
    /// How many ids have equal rows.
    pub unchanged: u64,
    /// On each side, the rows that were passed over because another row has the same id.
    pub duplicates: [u64; 2],
    /// The compared columns.
    pub columns: Vec<ColumnDiff>,
    /// How far the changed rows moved.
    pub movement: Movement,
    /// The rows that moved farthest, in order. Those that are not finite come first.
    pub movers: Vec<Mover>,
    /// The size of the first column in the rows of common ids, if only that was asked for. Then `changed` has only the
    /// rows that were zeroed.
    pub scale: super::Scale,
    /// The norms of the new table's first column, if they were asked for and met.
    pub norms: Option<Norms>,
}

impl TableDiff {
    pub(super) fn empty(sides: &[Side]) -> Self {
        let new = &sides[1];
        let columns: Vec<_> = new.columns.iter().map(|at| new.table.column(*at)).collect();
        // Without the embedding, the distance is that of the first column.
        let embedding = columns.iter().any(|column| column.role == Role::Values);
        let diff = |(number, column): (usize, &&crate::table::Column)| ColumnDiff {
            name: column.name.clone(),
            changed: 0,
            largest: 0.0,
            measured: if embedding { column.role == Role::Values } else { number == 0 },
        };
        Self { columns: columns.iter().enumerate().map(diff).collect(), ..Self::default() }
    }

    /// Whether any id was added, removed or changed.
    pub fn differs(&self) -> bool {
        !(self.added.is_empty() && self.removed.is_empty() && self.changed.is_empty())
    }

    /// What a user should know of the counts.
    pub fn remark(&self) -> Option<String> {
        let [old, new] = self.duplicates.map(text::count);
        let mut remarks = Vec::new();
        if self.columns.is_empty() {
            remarks.push("No column was compared, only the ids.".into());
        } else if self.duplicates != [0, 0] {
            remarks.push(format!("Surplus copies of ids were passed over: {old} old, {new} new."));
        }
        if self.movement.non_finite > 0 {
            let rows = text::counted(self.movement.non_finite, "row");
            remarks.push(format!(
                "Not finite: {rows}, of which {} added.",
                text::count(self.movement.added_non_finite)
            ));
        }
        (!remarks.is_empty()).then(|| remarks.join(" "))
    }

    /// The length of `list`.
    pub fn count(&self, list: DiffList) -> u64 {
        match list {
            DiffList::Added => self.added.len(),
            DiffList::Removed => self.removed.len(),
            DiffList::Changed => self.changed.len(),
            DiffList::Movers => self.movers.len() as u64,
        }
    }

    /// The rows of `list`, in the table on [its side](DiffList::side).
    pub fn list(&self, list: DiffList) -> Selection {
        match list {
            DiffList::Added => Selection::Set(self.added.clone()),
            DiffList::Removed => Selection::Set(self.removed.clone()),
            DiffList::Changed => Selection::Set(self.changed.clone()),
            DiffList::Movers => {
                Selection::Ranked(self.movers.iter().map(|mover| (mover.position, mover.distance)).collect())
            }
        }
    }

    /// Notes how far a changed row moved. `floor` is a distance that is known to be too small for a mover, and may rise.
    pub(super) fn note_change(
        &mut self,
        position: u64,
        distance: f64,
        floor: &mut f64,
        id: impl FnOnce() -> Id,
    ) {
        match distance {
            0.0 => {
                self.movement.still += 1;
                return;
            }
            _ if !distance.is_finite() => self.movement.non_finite += 1,
            _ => *self.movement.by_exponent.entry((distance.to_bits() >> 52) as i32 - 1023).or_default() += 1,
        }
        if rank(distance) >= *floor {
            self.movers.push(Mover { id: id(), position, distance });
            if self.movers.len() >= 2 * MOVERS {
                self.keep_largest_movers();
                *floor = rank(self.movers[MOVERS - 1].distance);
            }
        }
    }

    /// Notes an added row that holds a NaN or an infinity. It ranks with the rows that moved there.
    pub(super) fn note_added_non_finite(&mut self, position: u64, id: impl FnOnce() -> Id) {
        self.movement.non_finite += 1;
        self.movement.added_non_finite += 1;
        self.movers.push(Mover { id: id(), position, distance: f64::NAN });
        if self.movers.len() >= 2 * MOVERS {
            self.keep_largest_movers();
        }
    }

    fn keep_largest_movers(&mut self) {
        self.movers.sort_unstable_by(|a, b| {
            rank(b.distance).total_cmp(&rank(a.distance)).then(a.position.cmp(&b.position))
        });
        self.movers.truncate(MOVERS);
    }

    pub(super) fn merge(&mut self, part: Self) {
        self.added |= part.added;
        self.removed |= part.removed;
        self.changed |= part.changed;
        self.unchanged += part.unchanged;
        self.scale.merge(&part.scale);
        self.duplicates = [0, 1].map(|side| self.duplicates[side] + part.duplicates[side]);
        for (column, part) in self.columns.iter_mut().zip(part.columns) {
            column.changed += part.changed;
            column.largest = larger(column.largest, part.largest);
        }
        self.movement.still += part.movement.still;
        self.movement.non_finite += part.movement.non_finite;
        self.movement.added_non_finite += part.movement.added_non_finite;
        for (exponent, rows) in part.movement.by_exponent {
            *self.movement.by_exponent.entry(exponent).or_default() += rows;
        }
        self.movers.extend(part.movers);
        self.keep_largest_movers();
    }
}

fn rank(distance: f64) -> f64 {
    if distance.is_nan() { f64::INFINITY } else { distance }
}
