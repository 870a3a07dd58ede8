//! What two indexes show to differ, without reading any data.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::counterparts;
use crate::format::{Checkpoint, short_name};
use crate::table::tie::Tied;
use crate::table::{IdKind, Table, Tensor};
use crate::text;

/// The ways in which structure can differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum ChangeKind {
    Added,
    Removed,
    Resized,
    Retyped,
    Repartitioned,
    Converted,
    Moved,
    Renamed,
    Rekeyed,
}

/// One difference in structure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// What sort it is.
    pub kind: ChangeKind,
    /// The column concerned, if it is not the whole.
    pub column: Option<String>,
    /// What it was.
    pub old: Option<String>,
    /// What it is.
    pub new: Option<String>,
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = format!("{:?}", self.kind).to_lowercase();
        if let Some(column) = &self.column {
            write!(f, "{column} ")?;
        }
        match (&self.old, &self.new) {
            (Some(old), Some(new)) => write!(f, "{kind}: {old} → {new}"),
            (Some(only), None) | (None, Some(only)) => write!(f, "{kind}: {only}"),
            (None, None) => f.write_str(&kind),
        }
    }
}

/// A table or tensor of either checkpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ItemPair {
    /// Its stored name: in the new checkpoint, if that has it.
    pub name: String,
    /// The name that its author gave it, if that differs.
    pub alias: Option<String>,
    /// Its stored name in the old checkpoint, if that differs.
    pub old_name: Option<String>,
    /// What the ids are by which it is compared as a table.
    pub id_kind: IdKind,
    /// Whether the old checkpoint has it, and the new.
    pub present: [bool; 2],
    /// The stored rows of a table, or the elements of a tensor, on each side.
    pub sizes: [u64; 2],
    /// The bytes that it takes on both sides together.
    pub bytes: u64,
    /// How its structure differs.
    pub changes: Vec<Change>,
}

impl ItemPair {
    /// What to call it.
    pub fn shown_name(&self) -> String {
        let name = self.alias.as_ref().unwrap_or(&self.name);
        match &self.id_kind {
            IdKind::Values(input) => format!("{name} by {input}"),
            _ => name.clone(),
        }
    }

    /// Its stored name on `side`, 0 for the old and 1 for the new.
    pub fn name_on(&self, side: usize) -> &str {
        self.old_name.as_ref().filter(|_| side == 0).unwrap_or(&self.name)
    }

    /// Whether both sides have it.
    pub fn is_common(&self) -> bool {
        self.present == [true; 2]
    }

    /// Whether its structure makes its content differ. Where rows are stored does not, nor do the columns that
    /// `columns` leaves out.
    pub fn differs(&self, columns: &[String]) -> bool {
        let compared = |name: &String| {
            columns.is_empty() || columns.iter().any(|column| column.eq_ignore_ascii_case(name))
        };
        self.changes.iter().any(|change| {
            !matches!(change.kind, ChangeKind::Repartitioned | ChangeKind::Converted)
                && change.column.as_ref().is_none_or(compared)
        })
    }
}

/// The tables and tensors of two checkpoints, side by side and sorted by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Structure {
    /// The tables.
    pub tables: Vec<ItemPair>,
    /// The other tensors.
    pub tensors: Vec<ItemPair>,
    /// Why either list may be incomplete, so that what seems added or removed may not be.
    pub doubts: Vec<String>,
}

impl Structure {
    /// Lines up two checkpoints.
    pub fn of(old: &Checkpoint, new: &Checkpoint) -> Self {
        let mut tables = BTreeMap::<_, [_; 2]>::new();

        for (side, checkpoint) in [old, new].into_iter().enumerate() {
            for table in &checkpoint.tables {
                tables.entry(&*table.name).or_default()[side] = Some(&**table);
            }
        }
        Self {
            tables: tables.into_iter().map(|(name, pair)| ItemPair::of_tables(name, pair)).collect(),
            tensors: counterparts::tensors(old, new)
                .into_iter()
                .map(|pair| ItemPair::of_tensors([old, new], pair))
                .collect(),
            doubts: [old, new].iter().flat_map(|side| &side.bundle.gaps).map(ToString::to_string).collect(),
        }
    }
}

/// Whether two tables have the same ranges as far as both go. Empty partitions at the end leave no trace.
fn may_end_in_empty_partitions(old: &Table, new: &Table) -> bool {
    let mut pairs = old.partitions.iter().zip(&new.partitions);
    [old, new].iter().any(|table| table.routing.modulus_is_inferred())
        && pairs.all(|(old, new)| old.buckets.is_some() && old.buckets == new.buckets)
}

#[derive(Default)]
struct Changes(Vec<Change>);

impl Changes {
    /// Notes a change of `kind` if both sides are there and `describe` tells them apart.
    fn compare<T: Copy>(
        &mut self,
        kind: ChangeKind,
        column: Option<&str>,
        pair: [Option<T>; 2],
        describe: impl Fn(T) -> String,
    ) {
        if let [Some(old), Some(new)] = pair.map(|side| side.map(&describe))
            && old != new
        {
            self.0.push(Change { kind, column: column.map(Into::into), old: Some(old), new: Some(new) });
        }
    }

    fn presence<T: Copy>(
        &mut self,
        column: Option<&str>,
        pair: [Option<T>; 2],
        describe: impl Fn(T) -> String,
    ) {
        if pair.iter().any(Option::is_none) {
            let [old, new] = pair.map(|side| side.map(&describe));
            self.0.push(Change {
                kind: if old.is_none() { ChangeKind::Added } else { ChangeKind::Removed },
                column: column.map(Into::into),
                old,
                new,
            });
        }
    }
}

impl ItemPair {
    /// Notes that a value has another row in the new matrix, where no list of values can show that.
    pub(crate) fn rekeyed([old, new]: [&Tied; 2]) -> Option<Change> {
        if old.has_vocabulary() && new.has_vocabulary() {
            return None;
        }
        let value = old.tie.disagreement(&new.tie)?;
        let [old, new] = [old, new].map(|tied| match tied.tie.way(&value).rows() {
            [] => "no row".into(),
            rows => format!("row {}", text::examples(rows)),
        });
        Some(Change {
            kind: ChangeKind::Rekeyed,
            column: None,
            old: Some(format!("the value {:?} had {old}", value.to_string())),
            new: Some(new),
        })
    }

    /// Lines up two tables.
    pub(crate) fn of_tables(name: &str, pair: [Option<&Table>; 2]) -> Self {
        let mut changes = Changes::default();
        let rows = |table: &Table| table.primary().live_rows().unwrap_or(table.primary().stored_rows());
        changes.presence(None, pair, |table| {
            text::counted(rows(table), if table.primary().hidden.is_some() { "row" } else { "stored row" })
        });
        changes.compare(ChangeKind::Converted, None, pair, |table| table.family.clone());
        changes.compare(ChangeKind::Retyped, None, pair, |table| format!("{} ids", table.key));
        let before = changes.0.len();
        if !matches!(pair, [Some(old), Some(new)] if may_end_in_empty_partitions(old, new)) {
            changes.compare(ChangeKind::Repartitioned, None, pair, |table| {
                text::counted(table.partitions.len() as u64, "partition")
            });
        }
        if changes.0.len() == before
            && let [Some(old), Some(new)] = pair
        {
            let moved = old
                .partitions
                .iter()
                .zip(&new.partitions)
                .filter_map(|(old, new)| old.buckets.as_ref().zip(new.buckets.as_ref()))
                .find(|(old, new)| old != new);
            changes.compare(
                ChangeKind::Repartitioned,
                None,
                [moved.map(|moved| moved.0), moved.map(|moved| moved.1)],
                |buckets| format!("buckets {buckets:?}"),
            );
        }
        let names: BTreeSet<&str> = match pair {
            [Some(old), Some(new)] => {
                old.columns().chain(new.columns()).map(|(_, column)| &*column.name).collect()
            }
            _ => BTreeSet::new(),
        };
        for name in names {
            let columns = pair
                .map(|table| table?.columns().map(|(_, column)| column).find(|column| column.name == name));
            changes.presence(Some(name), columns, |column| {
                format!("{} {}", column.dtype, text::shape(&column.shape))
            });
            changes.compare(ChangeKind::Retyped, Some(name), columns, |column| column.dtype.to_string());
            changes.compare(ChangeKind::Resized, Some(name), columns, |column| text::shape(&column.shape));
        }
        let bytes = pair.iter().flatten().map(|table| table.stored_bytes()).fold(0, u64::saturating_add);
        let last = pair.iter().flatten().next_back();
        Self {
            name: name.into(),
            alias: last.and_then(|table| table.alias.clone()),
            old_name: pair[0].map(|old| old.name.clone()).filter(|old| old != name),
            id_kind: last.map(|table| table.id_kind.clone()).unwrap_or_default(),
            present: pair.map(|side| side.is_some()),
            sizes: pair.map(|side| side.map_or(0, rows)),
            bytes,
            changes: changes.0,
        }
    }

    /// Lines up two tensors, of the old and the new of `sides`.
    pub(crate) fn of_tensors(sides: [&Checkpoint; 2], pair: [Option<&Tensor>; 2]) -> Self {
        let mut changes = Changes::default();
        let stored = pair.map(|tensor| Some(&*tensor?.name));
        let side = usize::from(pair[1].is_some());
        let name = stored[side].unwrap_or_default();
        if stored[0] != stored[1] || sides[0].aliases.of(name) != sides[1].aliases.of(name) {
            let shown = [0, 1].map(|side| Some(short_name(sides[side].aliases.shown(stored[side]?))));
            let (kind, names) =
                if shown[0] == shown[1] { (ChangeKind::Moved, stored) } else { (ChangeKind::Renamed, shown) };
            changes.compare(kind, None, names, |name| short_name(name).into());
        }
        changes.presence(None, pair, |tensor| format!("{} {}", tensor.dtype, text::shape(&tensor.shape)));
        changes.compare(ChangeKind::Retyped, None, pair, |tensor| tensor.dtype.to_string());
        changes.compare(ChangeKind::Resized, None, pair, |tensor| text::shape(&tensor.shape));
        changes.compare(ChangeKind::Repartitioned, None, pair, |tensor| {
            text::counted(tensor.slices.len() as u64, "slice")
        });
        let bytes = pair.iter().flatten().map(|tensor| tensor.stored_bytes()).fold(0, u64::saturating_add);
        Self {
            name: name.into(),
            alias: sides[side].aliases.of(name).map(String::from),
            old_name: stored[0].filter(|old| *old != name).map(String::from),
            id_kind: IdKind::RowNumbers,
            present: pair.map(|side| side.is_some()),
            sizes: pair.map(|side| side.map_or(0, Tensor::elements)),
            bytes,
            changes: changes.0,
        }
    }
}

/// How the values that are saved beside the tensors differ, if they do.
pub fn metadata_changes(old: &Checkpoint, new: &Checkpoint) -> Option<String> {
    let mut values: BTreeMap<&str, [&str; 2]> = BTreeMap::new();
    for (side, checkpoint) in [old, new].into_iter().enumerate() {
        checkpoint
            .metadata
            .iter()
            .for_each(|(name, value)| values.entry(name).or_insert(["nothing"; 2])[side] = value);
    }
    let changed = values.into_iter().filter(|(_, [old, new])| old != new);
    let changes = Vec::from_iter(changed.map(|(name, [old, new])| format!("{name} from {old} to {new}")));
    (!changes.is_empty()).then(|| {
        format!(
            "Values that are no tensors have changed too, and are not counted: {}.",
            text::examples(&changes)
        )
    })
}
