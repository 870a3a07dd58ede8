//! One row, with what is known of its soundness.

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::Error;
use crate::array::{Array, Id, Keys};
use crate::stored::{Cells, Integrity};
use crate::table::{Column, Store};

/// One column of one row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RowValue {
    /// Its elements, and whether they can be trusted.
    Stored(Array, Integrity),
    /// The column has nothing for this id.
    Missing,
    /// It could not be read.
    Unreadable(Error),
}

impl RowValue {
    /// Its elements, unless they are known to be damaged.
    pub fn undamaged(&self) -> Option<&Array> {
        match self {
            Self::Stored(array, integrity) if !matches!(integrity, Integrity::Damaged(_)) => Some(array),
            _ => None,
        }
    }

    /// Whether it can be trusted.
    pub fn integrity(&self) -> Integrity {
        match self {
            Self::Stored(_, integrity) => integrity.clone(),
            Self::Missing => Integrity::Verified,
            Self::Unreadable(reason) => Integrity::Damaged(reason.clone()),
        }
    }
}

/// Where a row is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// Its partition.
    pub partition: usize,
    /// Its number within its segment.
    pub row: u64,
    /// Its layer, unless that is the checkpoint proper.
    pub origin: Option<String>,
    /// The name of the file with its first column.
    pub file: Option<String>,
    /// That file's number among the shards.
    pub shard: Option<u32>,
    /// Where the row starts in it.
    pub offset: Option<u64>,
}

impl Place {
    /// Where the row at `position` of `store` is.
    pub fn of(store: &Store, position: u64) -> Self {
        let (run, row) = store.at(position);
        let run = &store.runs[run];
        let values = run.cells.first().and_then(Option::as_ref);
        let data = values.and_then(Cells::segment).map(|segment| &segment.data);
        Self {
            partition: run.partition,
            row: values.map_or(row, |values| values.stored_row(row)),
            origin: run.origin.clone(),
            file: data.map(|data| data.file.name().into()),
            shard: data.and_then(|data| data.shard),
            offset: values.and_then(|values| values.offset_of(row * store.columns[0].width())),
        }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "partition {}", self.partition)?;
        if let Some(origin) = &self.origin {
            write!(f, " ({origin})")?;
        }
        write!(f, ", row {}", self.row)?;
        match (self.shard, &self.file) {
            (Some(shard), _) => write!(f, ", shard {shard}")?,
            (None, Some(file)) => write!(f, ", {file}")?,
            (None, None) => {}
        }
        if let Some(offset) = self.offset {
            write!(f, ", byte offset {offset}")?;
        }
        Ok(())
    }
}

/// One row of a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// Its id, as one element.
    pub key: RowValue,
    /// The columns that were asked for.
    pub cells: Vec<RowValue>,
    /// Where it is stored.
    pub place: Place,
    /// For a tensor, its number in that.
    pub number: Option<u64>,
}

impl Row {
    /// Its id as stored, if that could be read.
    pub fn id(&self) -> Option<Id> {
        if let RowValue::Stored(array, _) = &self.key { Some(Keys::from(array).get(0)) } else { None }
    }

    /// The `columns` that are stored and sound, as a JSON object.
    pub(crate) fn sound_columns<'a>(&'a self, columns: &'a [Column]) -> impl Serialize {
        SoundColumns(self, columns)
    }

    /// The `columns` that are damaged, as a JSON object if there are any. They stand apart from the others, so that a
    /// script cannot mistake the two.
    pub(crate) fn damaged_columns(&self, columns: &[Column]) -> Option<Map<String, Value>> {
        let damage = |(column, cell): (&Column, &RowValue)| {
            let about = match cell {
                RowValue::Missing => return None,
                RowValue::Stored(array, integrity) => {
                    let reason = self.key.integrity().and(integrity.clone()).require_undamaged().err()?;
                    json!({ "reason": reason, "stored": array.to_json() })
                }
                RowValue::Unreadable(reason) => json!({ "reason": reason }),
            };
            Some((column.name.clone(), about))
        };
        self.integrity()
            .require_undamaged()
            .is_err()
            .then(|| columns.iter().zip(&self.cells).filter_map(damage).collect())
            .filter(|damaged: &Map<_, _>| !damaged.is_empty())
    }

    /// Adds its `integrity`, its sound `columns` and any that are `damaged` to a JSON object.
    pub(crate) fn add_json<M: SerializeMap>(
        &self,
        columns: &[Column],
        fields: &mut M,
    ) -> Result<(), M::Error> {
        fields.serialize_entry("integrity", self.integrity().name())?;
        fields.serialize_entry("columns", &self.sound_columns(columns))?;
        self.damaged_columns(columns).map_or(Ok(()), |damaged| fields.serialize_entry("damaged", &damaged))
    }

    /// Its `id`, its integrity and its `columns`, as one line of JSON.
    pub fn to_json_line(&self, id: Option<&Id>, columns: &[Column]) -> String {
        let mut line = Vec::new();
        let mut serializer = serde_json::Serializer::new(&mut line);
        // Writing to a `Vec` cannot fail.
        _ = serializer.serialize_map(None).and_then(|mut fields| {
            fields.serialize_entry("id", &id)?;
            self.add_json(columns, &mut fields)?;
            fields.end()
        });
        String::from_utf8_lossy(&line).into()
    }

    /// The worst that is known of any part of it.
    pub fn integrity(&self) -> Integrity {
        self.cells.iter().map(RowValue::integrity).fold(self.key.integrity(), Integrity::and)
    }
}

struct SoundColumns<'a>(&'a Row, &'a [Column]);

impl Serialize for SoundColumns<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(row, columns) = self;
        let cells = if row.key.integrity().require_undamaged().is_ok() { &row.cells[..] } else { &[] };
        let named = columns.iter().zip(cells);
        serializer
            .collect_map(named.filter_map(|(column, cell)| Some((&column.name, cell.undamaged()?.as_json()))))
    }
}
