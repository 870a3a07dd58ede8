//! The shortest way from a path to an answer.

use std::collections::BTreeMap;

use super::queries::check::Check;
use super::queries::list::{List, Listing};
use super::queries::rows::{Line, Rows, RowsChunk};
use super::queries::stats::{Statistics, TableStats};
use super::queries::steps::Steps;
use super::{At, Client, Ids, RowSet, Settings};
use crate::array::{Array, Id};
use crate::job::check::CheckReport;
use crate::job::lookup::Status;
use crate::table::Column;
use crate::{Result, error};

/// Opens the checkpoint that `path` means: a prefix, any of its files, or a folder, whose newest it then is. The
/// path may be a URL, a key in an object store, or a link that `ckptscope serve` printed.
pub fn open(path: &str) -> Result<CheckpointHandle> {
    let (client, mut paths) = Client::for_paths(&[path], Settings::default())?;
    let steps = client.ask(Steps { path: paths.remove(0) })?;
    Ok(CheckpointHandle { at: steps.at(steps.meant()?), client })
}

/// One version of a checkpoint. Once its files are rewritten, calls fail with
/// [`Changed`](crate::ErrorKind::Changed).
pub struct CheckpointHandle {
    /// For any other [query](super::queries).
    pub client: Client,
    /// What such a query calls this checkpoint.
    pub at: At,
}

/// What is stored for an id.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct IdRow {
    /// The id.
    pub id: Id,
    /// What became of it.
    pub status: Status,
    /// Why the status is unknown, or what else explains it.
    pub reason: Option<String>,
    /// The partition that holds it.
    pub partition: Option<usize>,
    /// Its columns by name, such as `values`. Any that is known to be damaged is left out.
    pub columns: BTreeMap<String, Array>,
}

impl IdRow {
    fn of(line: &Line, columns: &[Column]) -> Option<Self> {
        let answer = line.answer()?;
        let values = answer.row.iter().filter(|row| row.key.integrity().require_undamaged().is_ok());
        let named = columns.iter().zip(values.flat_map(|row| &row.cells));
        Some(Self {
            id: answer.id.clone(),
            status: answer.status,
            reason: answer.reason.clone(),
            partition: answer.copies.last().map(|place| place.partition),
            columns: named
                .filter_map(|(column, value)| Some((column.name.clone(), value.undamaged()?.clone())))
                .collect(),
        })
    }
}

impl CheckpointHandle {
    /// Looks one id up in `table`.
    pub fn get(&self, table: &str, id: impl Into<Id>) -> Result<IdRow> {
        self.get_many(table, [id])?.pop().ok_or_else(|| error!(Unreachable, "the engine gave no row"))
    }

    /// Looks many ids up at once, which is far faster than one by one.
    pub fn get_many(&self, table: &str, ids: impl IntoIterator<Item = impl Into<Id>>) -> Result<Vec<IdRow>> {
        let ids = Ids { given: ids.into_iter().map(Into::into).collect(), ..Ids::default() };
        let mut rows = Vec::new();
        self.client.stream(
            Rows { table: self.at.table(table), set: RowSet::Ids(ids), range: 0..u64::MAX },
            |chunk| {
                if let RowsChunk::Lines(lines) = chunk {
                    rows.extend(lines.lines.iter().filter_map(|line| IdRow::of(line, &lines.columns)));
                }
                Ok(())
            },
        )?;
        Ok(rows)
    }

    /// Its tables and tensors.
    pub fn list(&self) -> Result<Listing> {
        self.client.ask(List { at: self.at.clone(), name: None })
    }

    /// Reads all of it, and says whether it is sound.
    pub fn check(&self) -> Result<CheckReport> {
        self.client.ask(Check { at: self.at.clone(), again: true, ..Check::default() })
    }

    /// Exact statistics of each column of `table`.
    pub fn statistics(&self, table: &str) -> Result<TableStats> {
        self.client.ask(Statistics { table: self.at.table(table), columns: Vec::new() })
    }
}
