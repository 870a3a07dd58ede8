//! Findings about a checkpoint.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::array::Id;
use crate::json::json_form;

/// How much a [`Problem`] matters. The worst sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Data is damaged, missing or unusable.
    Error,
    /// The data is whole, but a restore would fail or surprise.
    Warning,
    /// Worth knowing; not a fault.
    Info,
}

impl Severity {
    /// The name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Info => "info",
        }
    }
}

/// What a finding is about. The manual explains each, under its name in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum ProblemKind {
    MissingShard,
    ShortShard,
    LfsPointer,
    NotData,
    DamagedIndex,
    BadEntry,
    DamagedObjectGraph,
    ChecksumMismatch,
    MixedSaves,
    MissingSideFile,
    ShortSideFile,
    RanksDisagree,
    MixedSideFiles,
    Unreadable,
    OversizedShard,
    ShardCount,
    UnfinishedSave,
    UnreadableGraph,
    PastLimit,
    SharedSideFiles,
    NoChecksums,
    UnsupportedTables,
    OverlappingSlices,
    MissingSlice,
    ColumnMismatch,
    MissingColumn,
    MissingPart,
    MisreadName,
    RowsOutsideOffsets,
    Skew,
    DuplicateId,
    MisplacedId,
    DroppedByRestore,
    OtherModulus,
    NotExamined,
    SlotLacksIds,
    SlotExtraIds,
    UnknownRouting,
    NonFinite,
    ExtremeValues,
    IdenticalRows,
    ZeroRows,
    UntrainedRows,
    InfiniteTracker,
    MissingTensor,
    ShapeMismatch,
    DtypeMismatch,
}

/// One thing that is wrong. Those with one cause make a [`Finding`](crate::Finding).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Problem {
    /// What it is about.
    pub kind: ProblemKind,
    /// How much it matters.
    pub severity: Severity,
    /// What is wrong, and where.
    pub message: String,
    /// What it means for a restore, and what to do.
    pub advice: String,
    /// The file concerned.
    pub file: Option<String>,
    /// The table or tensor concerned.
    pub name: Option<String>,
    /// What its author calls it, if that differs.
    pub alias: Option<String>,
    /// The column concerned.
    pub column: Option<String>,
    /// The partition concerned.
    pub partition: Option<usize>,
    /// How many rows are concerned.
    pub count: Option<u64>,
    /// Ids of some of those rows.
    pub ids: Vec<Id>,
    /// Whether those are the numbers of a tensor's rows.
    pub ids_are_rows: bool,
    /// The condition that lists all those rows. It is empty if they are all of the table's.
    pub condition: Option<String>,
}

json_form!(Problem);

impl Problem {
    /// A finding that is not yet tied to a place.
    pub fn new(severity: Severity, kind: ProblemKind, message: impl ToString, advice: &str) -> Self {
        Self {
            kind,
            severity,
            message: message.to_string(),
            advice: advice.into(),
            file: None,
            name: None,
            alias: None,
            ids_are_rows: false,
            condition: None,
            column: None,
            partition: None,
            count: None,
            ids: Vec::new(),
        }
    }

    /// A finding of [`Severity::Error`].
    pub fn error(kind: ProblemKind, message: impl ToString, advice: &str) -> Self {
        Self::new(Severity::Error, kind, message, advice)
    }

    /// A finding of [`Severity::Warning`].
    pub fn warning(kind: ProblemKind, message: impl ToString, advice: &str) -> Self {
        Self::new(Severity::Warning, kind, message, advice)
    }

    /// A finding of [`Severity::Info`].
    pub fn info(kind: ProblemKind, message: impl ToString, advice: &str) -> Self {
        Self::new(Severity::Info, kind, message, advice)
    }

    /// Ties the finding to a file.
    pub fn in_file(self, file: &str) -> Self {
        Self { file: Some(file.into()), ..self }
    }

    /// Ties the finding to a table or tensor.
    pub fn about(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Gives the finding the `condition` that lists its rows.
    pub fn listed_by(self, condition: impl ToString) -> Self {
        Self { condition: Some(condition.to_string()), ..self }
    }

    fn to_json(&self) -> Value {
        json!({
            "kind": self.kind, "severity": self.severity, "message": self.message, "advice": self.advice,
            "file": self.file, "name": self.name, "alias": self.alias, "column": self.column,
            "partition": self.partition, "count": self.count, "ids": self.ids, "ids_are_rows": self.ids_are_rows,
        })
    }
}
