//! Rows as files that other tools read.

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use serde_json::{Value, json};

use super::rows::{FoundRows, Members};
use crate::engine::{CommandLine, Job, LongQuery, Pair, Query, RowSet, TableAt};
use crate::format::{Item, short_name};
use crate::job::diff::DiffList;
use crate::job::export::{ExportOptions, ExportPlan, ExportReport, Format, Sink, Splice, Splicer, Zip};
use crate::job::lookup::{Sought, Status};
use crate::job::select::By;
use crate::json::json_form;
use crate::rows::Selection;
use crate::table::{IdKind, KeyedBy};
use crate::{Result, error, text};

/// The characters of a table's name that a file's name takes.
const LONGEST_NAME: usize = 80;

/// Writes rows in a file format. The client makes the files look complete only once the reply has come.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Export {
    /// The table or tensor.
    pub table: TableAt,
    /// Which of its rows.
    pub set: RowSet,
    /// The format, and what to leave out.
    pub options: ExportOptions,
    /// What the client does with the bytes.
    pub delivery: Delivery,
}

/// How an export's bytes are to come.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Delivery {
    /// File by file.
    Files,
    /// To where they cannot be taken back from, so all is verified before the first.
    Stream,
    /// As one file, which is a ZIP archive if there are several.
    OneFile,
    /// The same, for a client that copies stored bytes from the checkpoint's files by itself.
    Spliced,
}

/// A piece of an export.
#[derive(Serialize, Deserialize)]
pub enum ExportChunk {
    /// The start of the next file. Its name is empty if there is only one.
    File(String),
    /// The next bytes, and for [`Delivery::Spliced`] the stored ones that belong among them.
    Bytes(ByteBuf, Vec<Splice>),
}

/// What an export wrote.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Exported {
    name: String,
    format: Format,
    /// Where the client has put the files. The engine leaves this empty.
    pub files: Vec<String>,
    /// Their size.
    pub bytes: u64,
    /// Their rows, and what is known of those.
    pub report: ExportReport,
}

impl Exported {
    fn to_json(&self) -> Value {
        let ExportReport { rows, integrity, left_out, notes } = &self.report;
        json!({
            "name": self.name, "format": self.format.ending(), "files": self.files, "bytes": self.bytes, "rows": rows,
            "integrity": integrity.name(), "left_out": left_out, "notes": notes,
        })
    }
}

json_form!(Exported);

impl Export {
    /// A name for the file, without its ending.
    fn stem(&self) -> String {
        let safe = |c: char| if c.is_alphanumeric() || c == '-' { c } else { '_' };
        let mut stem: String = short_name(&self.table.name).chars().map(safe).take(LONGEST_NAME).collect();
        if let RowSet::Compared(_, list) = &self.set {
            stem += &format!("-{}", list.name());
        }
        if let Some(partition) = self.options.partition {
            stem += &format!("-{partition}");
        }
        stem
    }

    /// A name for [`Delivery::OneFile`].
    pub fn file_name(&self) -> String {
        let ending = if self.options.has_several_files() { "zip" } else { self.options.format.ending() };
        format!("{}.{ending}", self.stem())
    }

    /// The table to export. A bare `.npy` has no place for ids, so it is the tensor as it is stored.
    async fn subject(&self, job: &Job) -> Result<TableAt> {
        let TableAt { at, keyed_by, labels, .. } = &self.table;
        let is_bare =
            self.options.format == Format::Npy && self.options.columns.is_empty() && labels.is_none();
        if !is_bare || *keyed_by != KeyedBy::Model || self.set != RowSet::All {
            return Ok(self.table.clone());
        }
        let stored = job.as_stored(&self.table).await?;
        if !job.ties(at, &job.table(&stored).await?.name).await?.likely().is_empty() {
            job.note(["This array is the matrix as it is stored, so its index is a row and not a value. Any other format goes by value."]);
        }
        Ok(stored)
    }

    /// The plan, not yet aligned; the table's name; and which of the given ids have no row.
    pub(super) async fn outline(&self, job: &Job) -> Result<(ExportPlan, String, Option<String>)> {
        let mut note = None;
        let mut measured = Vec::new();
        let found = FoundRows::of(job, &self.subject(job).await?, &self.set).await?;
        let (selection, doubts) = match &found.members {
            Members::Stored(matches) => {
                measured.clone_from(&matches.measured);
                (matches.selection.clone(), matches.doubts.clone())
            }
            Members::Sought(sought, _) => {
                let with = |status: Status| sought.iter().filter(move |id: &&Sought| id.status() == status);
                let unknown: Vec<_> = with(Status::Unknown).map(|sought| &sought.id).collect();
                let doubt = (!unknown.is_empty())
                    .then(|| error!(Damaged, "damage hides the rows of {}", text::examples(&unknown)));
                let rowless: Vec<_> = [Status::Filtered, Status::Absent, Status::OutOfRange]
                    .into_iter()
                    .flat_map(with)
                    .map(|sought| &sought.id)
                    .collect();
                note = (!rowless.is_empty())
                    .then(|| format!("Left out, because they have no row: {}", text::examples(&rowless)));
                let rows = with(Status::Found).filter_map(|sought| Some((sought.rows.position()?, 0.0)));
                (Selection::Ranked(rows.collect()), Vec::from_iter(doubt))
            }
        };
        let checkpoint = job.checkpoint(&self.table.at).await?;
        let tensor_shape = match checkpoint.item(job.full_name(&checkpoint, &self.table.name))? {
            Item::Tensor(tensor, _)
                if !matches!(self.set, RowSet::Compared(..) | RowSet::Ids(_))
                    && found.table.id_kind == IdKind::RowNumbers =>
            {
                Some(tensor.shape.clone())
            }
            _ => None,
        };
        let options = ExportOptions {
            tensor_shape,
            doubts,
            measured,
            score: found.score_name.clone(),
            ..self.options.clone()
        };
        Ok((
            ExportPlan::outline(&job.context, found.table.clone(), selection, options, found.labels.clone())
                .await?,
            found.table.name.clone(),
            note,
        ))
    }
}

impl Query for Export {
    type Reply = Exported;

    fn command(&self) -> Option<CommandLine> {
        let ExportOptions { format, columns, partition, part, per_partition, salvage, .. } = &self.options;
        let file = format!("{}.{}", self.stem(), format.ending());
        let line = CommandLine::of_table("export", &self.table)?.word("-o").word(&file);
        let line = match &self.set {
            RowSet::All => line,
            RowSet::Matching(criteria) => match criteria.ranking.as_ref().map(|ranking| &ranking.by) {
                Some(By::Nearest(..)) => return None,
                _ => line.criteria(criteria),
            },
            // There, `--columns` also chooses what is compared.
            RowSet::Compared(pair, list) if !salvage && *columns != ["id"] => {
                if pair.columns != *columns && !matches!(list, DiffList::Added | DiffList::Removed) {
                    return None;
                }
                let pair = Pair { columns: columns.clone(), ..Pair::clone(pair) };
                let line = CommandLine::of_pair(&pair, Some(&self.table.name))?;
                return Some(line.word("--list").word(list.name()).word("-o").word(file));
            }
            RowSet::Ids(_) => line.word("--ids-file").word("FILE"),
            RowSet::Compared(..) => return None,
        };
        let line = line.columns(columns).option("--partition", *partition);
        let line = line.option("--part", part.map(|part| format!("{}/{}", part.number, part.of)));
        Some(line.flag("--per-partition", *per_partition).flag("--salvage", *salvage))
    }

    async fn answer(self, job: &Job) -> Result<Exported> {
        let (plan, name, note) = self.outline(job).await?;
        let plan = plan.aligned(&job.context).await?;
        if self.delivery == Delivery::Stream {
            plan.verify(&job.context).await?;
        }
        let mut chunks = Chunks { job, takes_splices: self.delivery == Delivery::Spliced, bytes: 0 };
        let mut report = if self.options.has_several_files() && self.delivery != Delivery::Files {
            let mut zip = Zip::new(&mut chunks);
            let report = plan.write(&job.context, &mut zip).await?;
            zip.finish().await?;
            report
        } else {
            plan.write(&job.context, &mut chunks).await?
        };
        report.notes.extend(note);
        Ok(Exported { name, format: self.options.format, files: Vec::new(), bytes: chunks.bytes, report })
    }
}

impl LongQuery for Export {
    type Chunk = ExportChunk;
}

/// Sends an export to the client.
pub(super) struct Chunks<'a> {
    pub job: &'a Job,
    pub takes_splices: bool,
    pub bytes: u64,
}

impl Sink for Chunks<'_> {
    fn start<'a>(&'a mut self, name: &'a str) -> LocalBoxFuture<'a, Result<()>> {
        self.job.send(ExportChunk::File(name.into())).boxed_local()
    }

    fn write(&mut self, bytes: Vec<u8>) -> LocalBoxFuture<'_, Result<()>> {
        self.write_spliced(bytes, Vec::new())
    }

    fn splicer(&mut self) -> Option<&mut dyn Splicer> {
        self.takes_splices.then_some(self)
    }
}

impl Splicer for Chunks<'_> {
    fn write_spliced(&mut self, bytes: Vec<u8>, splices: Vec<Splice>) -> LocalBoxFuture<'_, Result<()>> {
        self.bytes += bytes.len() as u64
            + splices.iter().map(|splice| splice.range.end - splice.range.start).sum::<u64>();
        self.job.send(ExportChunk::Bytes(bytes.into(), splices)).boxed_local()
    }
}

/// The rows of an export and about how many bytes, or why it cannot be done.
#[derive(Serialize, Deserialize)]
pub struct ExportSize(pub Export);

impl Query for ExportSize {
    type Reply = (u64, u64);

    fn command(&self) -> Option<CommandLine> {
        self.0.command()
    }

    async fn answer(self, job: &Job) -> Result<(u64, u64)> {
        let (plan, ..) = self.0.outline(job).await?;
        Ok((plan.rows(), plan.estimated_bytes()))
    }
}
