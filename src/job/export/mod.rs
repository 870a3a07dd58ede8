//! Writes rows of a table, or a tensor, in a format that other tools read.
//!
//! [`ExportPlan::new`] settles which rows and fields go out, and refuses what cannot work before a byte is written.
//! [`ExportPlan::write`] has tasks read and encode the rows, and passes their bytes to a [`Sink`] in order.

mod arrow;
mod batches;
mod encode;
mod fields;
mod numpy;
mod parquet;
mod request;
mod rows;
mod safetensors;
mod sink;
mod small;
mod text;
mod thrift;
mod weights;
mod writer;
mod zip;

use std::sync::Arc;

pub(super) use encode::Encode;
pub use fields::widen;
use fields::{Field, Origin};
pub use request::{ExportOptions, Format, Share};
use rows::Rows;
use serde::{Deserialize, Serialize};
pub use sink::{Sink, Splice, Splicer};
pub(crate) use small::small_file;
pub use weights::{WeightsReport, write_weights};
use writer::FileWriter;
pub use zip::Zip;

use crate::ids::Labels;
use crate::rows::align::{self, Aligned};
use crate::rows::{Selection, batch, prepare};
use crate::run::Context;
use crate::stored::Integrity;
use crate::table::{ColumnAt, Span, Table};
use crate::{Error, Result, bail};

/// The name of the Embedding Projector's file of vectors.
pub(crate) const VECTORS: &str = "vectors.tsv";
/// The name of the Embedding Projector's file of labels.
pub(crate) const METADATA: &str = "metadata.tsv";

/// What an export wrote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExportReport {
    /// The number of rows.
    pub rows: u64,
    /// The least that is known of any of their bytes.
    pub integrity: Integrity,
    /// What a salvage left out, and why.
    pub left_out: Vec<String>,
    /// What else a user should know.
    pub notes: Vec<String>,
}

impl ExportReport {
    /// Its integrity in words.
    pub fn checksums(&self) -> &'static str {
        match self.integrity {
            Integrity::Verified => "checksums verified",
            Integrity::Unchecked => "some from segments that were not read whole, and so not verified",
            _ => "stored without checksums",
        }
    }
}

/// What an export is called in its sink.
#[derive(Clone, Copy)]
enum Naming<'a> {
    /// It is this file.
    File(&'a str),
    /// It is an `.npy` file for each field, whose name starts so.
    Arrays(&'a str),
}

/// An export that is ready to be written.
pub struct ExportPlan {
    table: Arc<Table>,
    selection: Arc<Selection>,
    request: ExportOptions,
    fields: Vec<Field>,
    labels: Option<Arc<Labels>>,
    /// The stored rows among which the selected ones go out.
    windows: Vec<Span>,
    pub(crate) left_out: Vec<String>,
    /// What `table` reads its other stores through.
    _aligned: Option<Aligned>,
}

impl ExportPlan {
    /// Plans the export of the `selection` of `table`. A salvage verifies everything here, to know what to omit.
    pub async fn new(
        context: &Context,
        table: Arc<Table>,
        selection: Selection,
        request: ExportOptions,
        labels: Option<Arc<Labels>>,
    ) -> Result<Self> {
        Self::outline(context, table, selection, request, labels).await?.aligned(context).await
    }

    /// The same as far as its fields and the number of its rows. It cannot be written until it is [aligned](Self::aligned).
    pub(crate) async fn outline(
        context: &Context,
        table: Arc<Table>,
        selection: Selection,
        request: ExportOptions,
        labels: Option<Arc<Labels>>,
    ) -> Result<Self> {
        if request.per_partition && request.format == Format::Projector {
            bail!(BadRequest, "the Embedding Projector takes one pair of files, not one for each partition");
        }
        let table = prepare::by_value(table);
        let fields = fields::choose(&table, &request, labels.as_deref())?;
        let table = prepare::for_scan(context, table).await?;
        let windows = rows::windows(&table, &request)?;
        let mut export = Self {
            table,
            selection: Arc::new(selection),
            request,
            fields,
            labels,
            windows,
            left_out: Vec::new(),
            _aligned: None,
        };
        if export.request.format == Format::Safetensors {
            safetensors::require_numbers(&export)?;
        }
        export.set_damage_aside(context).await?;
        Ok(export)
    }

    pub(crate) async fn aligned(self, context: &Context) -> Result<Self> {
        let aligned = self.align(context).await?;
        Ok(Self { table: aligned.table.clone(), _aligned: Some(aligned), ..self })
    }

    async fn align(&self, context: &Context) -> Result<Aligned> {
        let rows = self.rows_in(&self.windows);
        if self.windows.iter().any(|window| rows.is_read_whole(window)) {
            let partitions =
                self.windows.iter().map(|window| self.table.primary().runs[window.run].partition);
            return align::partitions(context, &self.table, &self.columns(), partitions).await;
        }
        let numbers: Vec<_> = match &*self.selection {
            Selection::Ranked(rows) => std::iter::once(0..rows.len() as u64).collect(),
            _ => self.windows.iter().map(|window| rows.numbers(window)).collect(),
        };
        align::selection(context, &self.table, &self.columns(), &self.selection, &numbers).await
    }

    /// The number of rows.
    pub fn rows(&self) -> u64 {
        self.rows_in(&self.windows).count()
    }

    /// About how many bytes it writes.
    pub(crate) fn estimated_bytes(&self) -> u64 {
        const STRING_BYTES: usize = 24;
        let text = matches!(self.request.format, Format::Csv | Format::Jsonl | Format::Projector);
        let growth = if text { 3 } else { 1 };
        let size =
            |field: &Field| field.width() * growth * field.dtype.size().unwrap_or(STRING_BYTES).max(4) as u64;
        self.rows().saturating_mul(self.fields.iter().map(size).sum())
    }

    fn rows_in<'a>(&'a self, windows: &'a [Span]) -> Rows<'a> {
        Rows::new(&self.table, &self.selection, windows)
    }

    fn columns(&self) -> Vec<ColumnAt> {
        fields::columns(&self.fields)
    }

    /// Fails on known damage, or in a salvage drops the rows that it touches.
    async fn set_damage_aside(&mut self, context: &Context) -> Result<()> {
        let table = self.table.clone();
        let mut columns = self.columns();
        if self.request.salvage {
            columns.extend(&self.request.measured);
        }
        let gaps = table.gaps.iter().filter(|gap| {
            (gap.store == 0 || columns.iter().any(|at| at.store == gap.store))
                && gap.partition.zip(self.request.partition).is_none_or(|(lost, wanted)| lost == wanted)
        });
        let mut damage: Vec<Error> =
            gaps.map(|gap| gap.reason.clone().within(format!("{} is incomplete", table.name))).collect();
        damage.extend(self.request.doubts.iter().cloned());
        if self.request.salvage {
            // The verdicts are in the ledger, and a read that failed fails again.
            _ = batch::verify(context, &table, self.windows.iter().map(|window| window.run), &columns).await;
        }
        for window in std::mem::take(&mut self.windows) {
            let rows = self.rows_in(std::slice::from_ref(&window)).count();
            match integrity(context, &table, &window, &columns).require_undamaged() {
                Ok(()) => self.windows.push(window),
                Err(_) if rows == 0 => {}
                Err(reason) => {
                    let partition = table.primary().runs[window.run].partition;
                    damage.push(
                        reason.within(format!(
                            "{} of partition {partition}",
                            crate::text::counted(rows, "row")
                        )),
                    );
                }
            }
        }
        match damage.first() {
            Some(reason) if !self.request.salvage => Err(advise(reason)),
            _ => {
                self.left_out = damage.into_iter().map(|reason| reason.message).collect();
                Ok(())
            }
        }
    }

    /// Verifies the segments that the export answers for. [`ExportPlan::write`] does so as it reads; call this first
    /// where bytes cannot be taken back.
    pub async fn verify(&self, context: &Context) -> Result<()> {
        self.verify_windows(context, &self.windows).await
    }

    async fn verify_windows(&self, context: &Context, windows: &[Span]) -> Result<()> {
        let rows = self.rows_in(windows);
        // A run that is cut between parts is verified by the part that has its start.
        let due = windows.iter().filter(|window| window.rows.start == 0 && rows.is_read_whole(window));
        batch::verify(context, &self.table, due.map(|window| window.run), &self.columns())
            .await
            .map_err(|reason| advise(&reason))
    }

    /// Writes the files.
    pub async fn write(&self, context: &Context, sink: &mut dyn Sink) -> Result<ExportReport> {
        self.write_as(context, sink, Naming::File("")).await
    }

    async fn write_as(
        &self,
        context: &Context,
        sink: &mut dyn Sink,
        naming: Naming<'_>,
    ) -> Result<ExportReport> {
        let mut writer = FileWriter { export: self, context, notes: self.notes() };
        let store = self.table.primary();
        let columns = self.columns();
        context.progress.expect(self.rows_in(&self.windows).costs(&columns));
        if self.request.per_partition {
            let partition = |window: &Span| store.runs[window.run].partition;
            let mut groups: Vec<&[Span]> =
                self.windows.chunk_by(|a, b| partition(a) == partition(b)).collect();
            // Readers find the schema of an empty dataset in a file with no rows.
            if groups.is_empty() {
                groups.push(&[]);
            }
            for windows in groups {
                let name = format!(
                    "part-{:05}.{}",
                    windows.first().map_or(0, partition),
                    self.request.format.ending()
                );
                writer.file(sink, &name, windows).await?;
            }
        } else {
            match naming {
                Naming::File(name) => writer.file(sink, name, &self.windows).await?,
                Naming::Arrays(prefix) => writer.arrays(sink, prefix, &self.windows).await?,
            }
        }
        self.report(context, writer.notes).await
    }

    /// What has been written, once that is known to be sound.
    async fn report(&self, context: &Context, notes: Vec<String>) -> Result<ExportReport> {
        context.confirmed(self.verify(context)).await?;
        let integrity = self.sound_integrity(context, &self.windows)?;
        Ok(ExportReport { rows: self.rows(), integrity, left_out: self.left_out.clone(), notes })
    }

    /// The least that is known of the selected rows in `windows`. Fails if any is damaged.
    fn sound_integrity(&self, context: &Context, windows: &[Span]) -> Result<Integrity> {
        let columns = self.columns();
        let rows = self.rows_in(windows);
        let used = windows.iter().filter(|window| rows.count_in(window) > 0);
        let integrity = used
            .map(|window| integrity(context, &self.table, window, &columns))
            .fold(Integrity::Verified, Integrity::and);
        integrity.clone().require_undamaged().map_err(|reason| advise(&reason))?;
        Ok(integrity)
    }

    /// The axes of the tensor that the rows run through, if `rows` are all of a tensor's, in order.
    fn tensor_axes(&self, rows: u64) -> Option<&[u64]> {
        let is_whole =
            matches!(*self.selection, Selection::All) && Some(rows) == self.table.primary().live_rows();
        let shape = self.request.tensor_shape.as_ref().filter(|_| is_whole)?;
        shape.get(..shape.len().checked_sub(self.table.primary().columns.first()?.shape.len())?)
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        let columns = self.columns();
        for at in &columns {
            if matches!(*self.selection, Selection::All)
                && self.table.stores[at.store].live_rows() > self.table.primary().live_rows()
            {
                let name = &self.table.column(*at).name;
                notes.push(format!("{name} also holds ids that have no row; those are not exported."));
            }
        }
        if self.fields.iter().all(|field| field.origin != Origin::Id)
            && self.tensor_axes(self.rows()).is_none()
        {
            notes.push(
                "This array has no ids. The same export with only the column id (--columns id) gives them in the same \
                 order, and .npz holds both."
                    .into(),
            );
        }
        let slots: Vec<&str> = self.table.columns().skip(1).map(|(_, column)| &*column.name).collect();
        if self.request.format == Format::Npy
            && self.request.columns.is_empty()
            && columns.len() <= slots.len()
        {
            notes.push(format!(
                "Its slots are left out: {}. Choose one as the column, or use .npz.",
                crate::text::join(slots)
            ));
        }
        notes
    }
}

fn integrity(context: &Context, table: &Table, window: &Span, columns: &[ColumnAt]) -> Integrity {
    let cells = batch::cells_behind(table, window.run, columns).into_iter();
    cells.map(|(cells, _)| context.reader.ledger.of(cells)).fold(Integrity::Verified, Integrity::and)
}

fn advise(damage: &Error) -> Error {
    let message = damage.message.trim_end_matches('.');
    Error::new(damage.kind, format!("{message}. Choose other columns, or salvage the sound rows (--salvage)"))
}
