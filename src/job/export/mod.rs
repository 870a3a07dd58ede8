//! Writes rows of a table, or a tensor, in a format that other tools read.
//!
//! [`Export::plan`] settles which rows and fields go out, and refuses what cannot work before a byte is written.
//! [`Export::write`] has tasks read and encode the rows, and passes their bytes to a [`Sink`] in order.

mod arrow;
mod encode;
mod fields;
mod numpy;
mod parquet;
mod request;
mod rows;
mod text;
mod thrift;
mod zip;

use std::sync::Arc;

pub(super) use encode::Encode;
use encode::{Chunk, Encoding, Tally};
use fields::{Field, Origin};
use futures::StreamExt;
use futures::future::LocalBoxFuture;
pub use request::{Format, Part, Request};
use rows::Rows;
use serde::{Deserialize, Serialize};
pub use zip::Zip;

use super::{Context, Selection, batch, prepare};
use crate::stored::Integrity;
use crate::table::{ColumnAt, Span, Table};
use crate::{Error, Result, bail};

/// The name of the Embedding Projector's file of vectors.
pub const VECTORS: &str = "vectors.tsv";
/// The name of the Embedding Projector's file of labels.
pub const METADATA: &str = "metadata.tsv";

/// Where an export goes. The caller makes it look complete, and only after the export has succeeded.
pub trait Sink {
    /// Starts the next file. The name is empty if there is only one.
    fn start<'a>(&'a mut self, name: &'a str) -> LocalBoxFuture<'a, Result<()>>;

    /// Appends to the current file. Reading waits for this, which bounds the memory.
    fn write(&mut self, bytes: Vec<u8>) -> LocalBoxFuture<'_, Result<()>>;
}

/// What an export wrote.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The number of rows.
    pub rows: u64,
    /// `verified`, `no-checksum` or `unchecked`: the least that is known of any of their bytes.
    pub integrity: String,
    /// What a salvage left out, and why.
    pub left_out: Vec<String>,
    /// What else a user should know.
    pub notes: Vec<String>,
}

impl Report {
    /// Its integrity in words.
    pub fn checksums(&self) -> &'static str {
        match &*self.integrity {
            "verified" => "checksums verified",
            "unchecked" => "some from segments that were not read whole, and so not verified",
            _ => "stored without checksums",
        }
    }
}

/// An export that is ready to be written.
pub struct Export {
    table: Arc<Table>,
    selection: Arc<Selection>,
    request: Request,
    fields: Vec<Field>,
    /// The stored rows among which the selected ones go out.
    windows: Vec<Span>,
    left_out: Vec<String>,
}

impl Export {
    /// Plans the export of the `selection` of `table`. A salvage verifies everything here, to know what to omit.
    pub async fn plan(
        context: &Context,
        table: Arc<Table>,
        selection: Selection,
        request: Request,
    ) -> Result<Self> {
        if request.per_partition && request.format == Format::Projector {
            bail!("the Embedding Projector takes one pair of files, not one for each partition");
        }
        let fields = fields::choose(&table, &request)?;
        let table = prepare::for_scan(context, table).await?;
        let windows = rows::windows(&table, &request)?;
        let mut export =
            Self { table, selection: Arc::new(selection), request, fields, windows, left_out: Vec::new() };
        export.set_damage_aside(context).await?;
        Ok(export)
    }

    /// The number of rows.
    pub fn rows(&self) -> u64 {
        self.rows_in(&self.windows).count()
    }

    /// About how many bytes it writes.
    pub fn estimated_bytes(&self) -> u64 {
        let text = matches!(self.request.format, Format::Csv | Format::Jsonl | Format::Projector);
        let size = |field: &Field| {
            field.width() * if text { 3 } else { 1 } * field.dtype.size().unwrap_or(24).max(4) as u64
        };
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
        let (table, columns) = (self.table.clone(), self.columns());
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
            match integrity(context, &table, &window, &columns).sound() {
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
                self.left_out = damage.into_iter().map(|reason| reason.0).collect();
                Ok(())
            }
        }
    }

    /// Verifies the segments that the export answers for. [`Export::write`] does so as it reads; call this first
    /// where bytes cannot be taken back.
    pub async fn verify(&self, context: &Context) -> Result<()> {
        let rows = self.rows_in(&self.windows);
        // A run that is cut between parts is verified by the part that has its start.
        let own = self.windows.iter().filter(|window| window.rows.start == 0 && rows.is_read_whole(window));
        batch::verify(context, &self.table, own.map(|window| window.run), &self.columns())
            .await
            .map_err(|reason| advise(&reason))
    }

    /// Writes the files.
    pub async fn write(&self, context: &Context, sink: &mut dyn Sink) -> Result<Report> {
        let mut writer = Writer { export: self, context, notes: self.notes() };
        let (store, columns) = (self.table.primary(), self.columns());
        context.progress.expect(self.rows_in(&self.windows).costs(&columns));
        if self.request.per_partition {
            let partition = |window: &Span| store.runs[window.run].partition;
            let mut groups: Vec<&[Span]> =
                self.windows.chunk_by(|a, b| partition(a) == partition(b)).collect();
            // Readers find the schema of an empty dataset in a file with no rows.
            groups.extend(groups.is_empty().then_some(&[][..]));
            for windows in groups {
                let name = format!(
                    "part-{:05}.{}",
                    windows.first().map_or(0, partition),
                    self.request.format.ending()
                );
                writer.file(sink, &name, windows).await?;
            }
        } else {
            writer.file(sink, "", &self.windows).await?;
        }
        self.verify(context).await?;
        let rows = self.rows_in(&self.windows);
        let used = self.windows.iter().filter(|window| rows.count_in(window) > 0);
        let integrity = used
            .map(|window| integrity(context, &self.table, window, &columns))
            .fold(Integrity::Verified, Integrity::and);
        integrity.clone().sound().map_err(|reason| advise(&reason))?;
        Ok(Report {
            rows: rows.count(),
            integrity: integrity.name().into(),
            left_out: self.left_out.clone(),
            notes: writer.notes,
        })
    }

    fn notes(&self) -> Vec<String> {
        let whole = matches!(*self.selection, Selection::All);
        let strays = self
            .columns()
            .into_iter()
            .filter(|at| whole && self.table.stores[at.store].live_rows() > self.table.primary().live_rows());
        strays
            .map(|at| {
                format!(
                    "{} also holds ids that have no row; those are not exported.",
                    self.table.column(at).name
                )
            })
            .collect()
    }
}

fn integrity(context: &Context, table: &Table, window: &Span, columns: &[ColumnAt]) -> Integrity {
    let cells = batch::cells_behind(table, window.run, columns).into_iter();
    cells.map(|(cells, _)| context.reader.ledger.of(cells)).fold(Integrity::Verified, Integrity::and)
}

fn advise(damage: &Error) -> Error {
    Error(format!(
        "{}. Choose other columns, or salvage the sound rows (--salvage)",
        damage.0.trim_end_matches('.')
    ))
}

/// Lays out the files of each format around the encoded rows.
struct Writer<'a> {
    export: &'a Export,
    context: &'a Context,
    notes: Vec<String>,
}

impl Writer<'_> {
    async fn file(&mut self, sink: &mut dyn Sink, name: &str, windows: &[Span]) -> Result<()> {
        let (fields, format) = (&self.export.fields[..], self.export.request.format);
        sink.start(if format == Format::Projector { VECTORS } else { name }).await?;
        match format {
            Format::Parquet => {
                sink.write(parquet::MAGIC.into()).await?;
                let groups = self.pass(sink, windows, fields, Encoding::Parquet).await?;
                sink.write(parquet::footer(&self.export.table.name, fields, &groups)).await
            }
            Format::Jsonl => self.pass(sink, windows, fields, Encoding::Jsonl).await.map(drop),
            Format::Csv => {
                sink.write(text::heading(fields, text::Dialect::Csv)?).await?;
                self.text(sink, windows, fields, text::Dialect::Csv).await
            }
            Format::Projector => {
                let (vectors, labels) = fields.split_at(1);
                self.text(sink, windows, vectors, text::Dialect::Vectors).await?;
                sink.start(METADATA).await?;
                // The Projector takes the first line as a heading only if it has a tab.
                if labels.len() > 1 {
                    sink.write(text::heading(labels, text::Dialect::Labels)?).await?;
                }
                self.text(sink, windows, labels, text::Dialect::Labels).await
            }
            Format::Npy => match self.array(sink, windows, fields).await? {
                Some(name) => bail!("some rows have no {name}, and .npy cannot say so. Use .npz or Parquet"),
                None => Ok(()),
            },
            Format::Npz => {
                let mut zip = Zip::new(sink);
                for field in fields {
                    zip.start(&format!("{}.npy", field.name)).await?;
                    let missing = self.array(&mut zip, windows, std::slice::from_ref(field)).await?;
                    if let (Some(name), Origin::Column(at)) = (missing, field.origin) {
                        self.note(format!(
                            "Some rows have no {name}. They hold zeros, and {name}.present marks the others."
                        ));
                        zip.start(&format!("{name}.present.npy")).await?;
                        self.array(&mut zip, windows, &[Field::presence(at)]).await?;
                    }
                }
                zip.finish().await
            }
        }
    }

    async fn text(
        &mut self,
        sink: &mut dyn Sink,
        windows: &[Span],
        fields: &[Field],
        dialect: text::Dialect,
    ) -> Result<()> {
        let chunks = self.pass(sink, windows, fields, Encoding::Text(dialect)).await?;
        for (field, tally) in fields.iter().zip(Tally::totals(fields, &chunks)) {
            if tally.missing > 0 && dialect == text::Dialect::Vectors {
                bail!("some rows have no {}, and the Projector needs a vector for each", field.name);
            } else if tally.binary {
                self.note(format!(
                    "Strings of {} that are not UTF-8 are written as 0x and hex digits.",
                    field.name
                ));
            }
        }
        Ok(())
    }

    /// Writes `fields` as one NumPy array. Gives the name of a field that some rows lack.
    async fn array(
        &mut self,
        sink: &mut dyn Sink,
        windows: &[Span],
        fields: &[Field],
    ) -> Result<Option<String>> {
        let mut longest = vec![0; fields.len()];
        if fields.iter().any(|field| field.dtype.size().is_none()) {
            let measured = self.pass(sink, windows, fields, Encoding::Nothing).await?;
            longest = Tally::totals(fields, &measured).iter().map(|tally| tally.longest.max(1)).collect();
        }
        let (rows, export) = (self.export.rows_in(windows).count(), self.export);
        let in_order =
            matches!(*export.selection, Selection::All) && Some(rows) == export.table.primary().live_rows();
        let whole = export.request.tensor_shape.as_deref().filter(|_| in_order);
        sink.write(numpy::header(fields, &longest, rows, whole)).await?;
        let chunks = self.pass(sink, windows, fields, Encoding::Numpy(longest)).await?;
        let mut tallies = fields.iter().zip(Tally::totals(fields, &chunks));
        Ok(tallies.find(|(_, tally)| tally.missing > 0).map(|(field, _)| field.name.clone()))
    }

    /// Encodes the rows into `sink`, and gives what is known of each chunk, without its bytes.
    async fn pass(
        &self,
        sink: &mut dyn Sink,
        windows: &[Span],
        fields: &[Field],
        encoding: Encoding,
    ) -> Result<Vec<Chunk>> {
        let Export { table, selection, .. } = self.export;
        let rows = self.export.rows_in(windows);
        let tasks = rows.tasks(&fields::columns(fields), encoding.task_bytes(fields));
        let round = Encode {
            table: table.clone(),
            selection: rows.narrowed().unwrap_or(selection.clone()),
            fields: fields.into(),
            encoding,
            tasks,
        };
        let (mut results, mut chunks) = (self.context.run(round), Vec::new());
        while let Some(mut chunk) = results.next().await.transpose()? {
            if chunk.rows > 0 {
                sink.write(std::mem::take(&mut chunk.bytes)).await?;
                chunks.push(chunk);
            }
        }
        let written: u64 = chunks.iter().map(|chunk| chunk.rows).sum();
        if written != rows.count() {
            bail!("{}: expected {} rows, but read {written}", table.name, rows.count());
        }
        Ok(chunks)
    }

    fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}
