//! The lines that a set of rows is answered in.

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use crate::array::Id;
use crate::job::lookup::{Answer, Status};
use crate::json::number;
use crate::rows::fetch::Row;
use crate::table::{Column, IdKind};

/// Neighbouring lines of a set of rows.
#[derive(Serialize, Deserialize)]
pub struct Lines {
    /// The table's columns.
    pub columns: Vec<Column>,
    /// What the ids are.
    pub id_kind: IdKind,
    /// The headings of the user's labels.
    pub label_headings: Vec<String>,
    /// Whether the buckets of ids rest on an inferred modulus.
    pub modulus_is_inferred: bool,
    /// The number of the first line in the set.
    pub first: u64,
    /// The lines.
    pub lines: Vec<Line>,
}

/// One line of a set of rows.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Line {
    /// A stored row.
    Row {
        /// The row.
        row: Row,
        /// What it was ranked by.
        score: Option<f64>,
        /// Its labels, if it has any.
        labels: Vec<String>,
    },
    /// An id that was looked up.
    Id {
        /// What became of it.
        answer: Answer,
        /// The string that it is the hash of.
        feature: Option<String>,
        /// Its labels, if it has any.
        labels: Vec<String>,
    },
}

impl Line {
    /// Its id, if that could be read.
    pub fn id(&self) -> Option<Id> {
        match self {
            Self::Row { row, .. } => row.id(),
            Self::Id { answer, .. } => Some(answer.id.clone()),
        }
    }

    /// Its row, if it has one.
    pub fn row(&self) -> Option<&Row> {
        match self {
            Self::Row { row, .. } => Some(row),
            Self::Id { answer, .. } => answer.row.as_ref(),
        }
    }

    /// Its labels, if it has any.
    pub fn labels(&self) -> &[String] {
        let (Self::Row { labels, .. } | Self::Id { labels, .. }) = self;
        labels
    }

    /// The row that the model uses for a value which it does not know.
    pub fn fallback(&self) -> Option<&Row> {
        self.answer()?.fallback.as_deref()
    }

    /// What it was ranked by.
    pub fn score(&self) -> Option<f64> {
        if let Self::Row { score, .. } = self { *score } else { None }
    }

    /// What became of an id that was looked up.
    pub fn answer(&self) -> Option<&Answer> {
        if let Self::Id { answer, .. } = self { Some(answer) } else { None }
    }

    /// Why it is damaged, or what explains its status.
    pub fn reason(&self) -> Option<String> {
        match self {
            Self::Row { row, .. } => Some(row.integrity().require_undamaged().err()?.message),
            Self::Id { answer, .. } => answer.reason.clone(),
        }
    }

    /// How it got where it is, in words.
    pub fn route(&self, modulus_is_inferred: bool) -> Vec<String> {
        match self {
            Self::Row { row, .. } => vec![format!("stored in {}", row.place)],
            Self::Id { answer, feature, .. } => {
                let hash = feature.as_ref().map(|feature| format!("the hash of {feature:?}"));
                hash.into_iter().chain(answer.route(modulus_is_inferred)).collect()
            }
        }
    }

    /// Whether damage hides any of it.
    pub fn is_in_doubt(&self) -> bool {
        match self {
            Self::Row { row, .. } => row.integrity().require_undamaged().is_err(),
            Self::Id { answer, .. } => answer.status == Status::Unknown,
        }
    }

    /// Its JSON, as one of `lines`.
    pub fn as_json<'a>(&'a self, lines: &'a Lines) -> impl Serialize {
        LineJson(self, lines)
    }
}

struct LineJson<'a>(&'a Line, &'a Lines);

impl Serialize for LineJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(line, Lines { columns, label_headings, .. }) = self;
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("id", &line.id())?;
        add_if_some(&mut fields, "row", &line.row().and_then(|row| row.number))?;
        if !label_headings.is_empty() {
            let labels: serde_json::Map<_, _> = label_headings
                .iter()
                .zip(line.labels())
                .map(|(heading, label)| (heading.clone(), label.clone().into()))
                .collect();
            fields.serialize_entry("labels", &labels)?;
        }
        match line {
            Line::Row { row, score, .. } => {
                fields.serialize_entry("partition", &row.place.partition)?;
                add_if_some(&mut fields, "score", &score.map(number))?;
                row.add_json(columns, &mut fields)?;
            }
            Line::Id { answer, feature, .. } => {
                fields.serialize_entry("status", &answer.status)?;
                match &answer.row {
                    Some(row) => {
                        fields.serialize_entry("columns", &row.sound_columns(columns))?;
                        fields.serialize_entry("integrity", row.integrity().name())?;
                        add_if_some(&mut fields, "damaged", &row.damaged_columns(columns))?;
                    }
                    None => fields.serialize_entry("columns", &serde_json::Map::new())?,
                }
                add_if_some(&mut fields, "fallback", &line.fallback().map(|row| FallbackJson(row, columns)))?;
                add_if_some(
                    &mut fields,
                    "way",
                    &answer.way.as_ref().and_then(|way| way.describe(&answer.id)),
                )?;
                add_if_some(&mut fields, "reason", &answer.reason)?;
                add_if_some(&mut fields, "count", &answer.count)?;
                add_if_some(&mut fields, "feature", feature)?;
                add_if_some(&mut fields, "bucket", &answer.bucket)?;
                add_if_some(&mut fields, "home", &answer.home)?;
                fields.serialize_entry("copies", &answer.copies)?;
            }
        }
        fields.end()
    }
}

struct FallbackJson<'a>(&'a Row, &'a [Column]);

impl Serialize for FallbackJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("row", &self.0.number)?;
        self.0.add_json(self.1, &mut fields)?;
        fields.end()
    }
}

fn add_if_some<M: SerializeMap>(
    fields: &mut M,
    name: &str,
    value: &Option<impl Serialize>,
) -> Result<(), M::Error> {
    value.as_ref().map_or(Ok(()), |value| fields.serialize_entry(name, value))
}
