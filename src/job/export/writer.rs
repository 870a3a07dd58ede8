//! Lays out the files of each format around the encoded rows.

use futures::StreamExt;

use super::encode::{Chunk, Encode, Encoding, FieldCounts};
use super::fields::{self, Field, Origin};
use super::{ExportPlan, Format, METADATA, Sink, VECTORS, Zip, numpy, parquet, safetensors, text};
use crate::format::short_name;
use crate::run::Context;
use crate::table::Span;
use crate::{Result, bail};

pub(super) struct FileWriter<'a> {
    pub export: &'a ExportPlan,
    pub context: &'a Context,
    /// What a user should know of the files.
    pub notes: Vec<String>,
}

impl<'a> FileWriter<'a> {
    /// Writes the rows in `windows` as the file called `name`.
    pub async fn file(&mut self, sink: &mut dyn Sink, name: &str, windows: &'a [Span]) -> Result<()> {
        let fields = &self.export.fields[..];
        let format = self.export.request.format;
        sink.start(if format == Format::Projector { VECTORS } else { name }).await?;
        match format {
            Format::Parquet => {
                sink.write(parquet::MAGIC.into()).await?;
                let encoding = Encoding::Parquet(sink.splicer().is_some());
                let groups = self.pass(sink, windows, fields, encoding).await?;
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
                Some(name) => {
                    bail!(BadRequest, "some rows have no {name}, and .npy cannot say so. Use .npz or Parquet")
                }
                None => Ok(()),
            },
            Format::Safetensors => {
                let members = self.members(windows, short_name(self.export.table.shown_name()), "").await?;
                safetensors::write(self.context, sink, members).await
            }
            Format::Npz => {
                let mut zip = Zip::new(sink);
                self.arrays(&mut zip, "", windows).await?;
                zip.finish().await
            }
        }
    }

    /// Writes an `.npy` file for each field, with `prefix` before its name.
    pub async fn arrays(&mut self, sink: &mut dyn Sink, prefix: &str, windows: &[Span]) -> Result<()> {
        for field in &self.export.fields {
            sink.start(&format!("{prefix}{}.npy", field.name)).await?;
            let missing = self.array(sink, windows, std::slice::from_ref(field)).await?;
            if let Some(name) = missing
                && let Origin::Column(at) = field.origin
            {
                self.note_presence(&name);
                sink.start(&format!("{prefix}{name}.present.npy")).await?;
                self.array(sink, windows, &[Field::presence(at)]).await?;
            }
        }
        Ok(())
    }

    async fn text(
        &mut self,
        sink: &mut dyn Sink,
        windows: &[Span],
        fields: &[Field],
        dialect: text::Dialect,
    ) -> Result<()> {
        let chunks = self.pass(sink, windows, fields, Encoding::Text(dialect)).await?;
        for (field, tally) in fields.iter().zip(FieldCounts::totals(fields, &chunks)) {
            if tally.missing > 0 && dialect == text::Dialect::Vectors {
                bail!(
                    BadRequest,
                    "some rows have no {}, and the Projector needs a vector for each",
                    field.name
                );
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
            longest =
                FieldCounts::totals(fields, &measured).iter().map(|tally| tally.longest.max(1)).collect();
        }
        let rows = self.export.rows_in(windows).count();
        let leading = match fields {
            [only] if matches!(only.origin, Origin::Column(_)) => self.export.tensor_axes(rows),
            _ => None,
        };
        sink.write(numpy::header(fields, &longest, leading.unwrap_or(&[rows]))).await?;
        let chunks = self.pass(sink, windows, fields, Encoding::Numpy(longest)).await?;
        let mut tallies = fields.iter().zip(FieldCounts::totals(fields, &chunks));
        Ok(tallies.find(|(_, tally)| tally.missing > 0).map(|(field, _)| field.name.clone()))
    }

    /// Encodes the rows into `sink`, and gives what is known of each chunk, without its bytes.
    pub async fn pass(
        &self,
        sink: &mut dyn Sink,
        windows: &[Span],
        fields: &[Field],
        encoding: Encoding,
    ) -> Result<Vec<Chunk>> {
        let write = async |chunk: &mut Chunk| {
            let bytes = std::mem::take(&mut chunk.bytes);
            let splices = std::mem::take(&mut chunk.splices);
            match sink.splicer() {
                Some(splicer) if !splices.is_empty() => splicer.write_spliced(bytes, splices).await,
                _ => sink.write(bytes).await,
            }
        };
        self.encode(windows, fields, encoding, write).await
    }

    /// Has `take` empty each chunk in order, and gives what is left of them.
    pub async fn encode(
        &self,
        windows: &[Span],
        fields: &[Field],
        encoding: Encoding,
        mut take: impl AsyncFnMut(&mut Chunk) -> Result<()>,
    ) -> Result<Vec<Chunk>> {
        let ExportPlan { table, selection, .. } = self.export;
        let rows = self.export.rows_in(windows);
        let columns = fields::columns(fields);
        // Labels take memory too, and are not among the bytes that a task is sized by.
        let shrink =
            1 + fields.iter().filter(|field| matches!(field.origin, Origin::Label(_))).count() as u64;
        let tasks = rows.tasks(&columns, encoding.task_bytes(table, &columns) / shrink);
        let round = Encode {
            table: table.clone(),
            selection: rows.narrowed().unwrap_or(selection.clone()),
            fields: fields.into(),
            labels: self.export.labels.clone(),
            encoding,
            tasks,
        };
        let mut results = self.context.run(round);
        let mut chunks = Vec::new();
        while let Some(mut chunk) = results.next().await.transpose()? {
            self.context.reader.confirm_recent().await?;
            if chunk.rows > 0 {
                take(&mut chunk).await?;
                chunks.push(chunk);
            }
        }
        let written: u64 = chunks.iter().map(|chunk| chunk.rows).sum();
        if written != rows.count() {
            bail!(Damaged, "{}: expected {} rows, but read {written}", table.name, rows.count());
        }
        Ok(chunks)
    }

    pub fn note_presence(&mut self, name: &str) {
        self.note(format!("Some rows have no {name}. They hold zeros, and {name}.present marks the others."));
    }

    fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}
