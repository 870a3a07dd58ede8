//! An export's rows as batches of columns, for a program that takes them as they come.

use super::encode::{Chunk, Encoding};
use super::writer::FileWriter;
use super::{ExportPlan, ExportReport};
use crate::Result;
use crate::rows::Selection;
use crate::rows::columns::{Columns, Heading};
use crate::run::Context;
use crate::table::Span;

/// Small runs are verified together, up to about this many bytes, so that all cores have work.
const VERIFIED_TOGETHER: u64 = 64 << 20;

impl ExportPlan {
    /// What each batch has.
    pub(crate) fn headings(&self) -> Vec<Heading> {
        let heading = |field: &super::Field| Heading {
            name: field.name.clone(),
            dtype: field.dtype,
            shape: field.shape.clone(),
        };
        self.fields.iter().map(heading).collect()
    }

    pub(crate) fn partitions(&self) -> usize {
        self.table.partitions.len()
    }

    /// Gives `take` each batch. With `verifies_first`, a run's checksums are known to match before any of its rows go
    /// out; otherwise only once this returns.
    pub(crate) async fn batches(
        &self,
        context: &Context,
        verifies_first: bool,
        mut take: impl AsyncFnMut(Columns) -> Result<()>,
    ) -> Result<ExportReport> {
        let writer = FileWriter { export: self, context, notes: Vec::new() };
        let is_in_stored_order = !matches!(*self.selection, Selection::Ranked(_));
        let groups =
            if verifies_first && is_in_stored_order { self.groups() } else { vec![&self.windows[..]] };
        for windows in groups {
            if verifies_first {
                self.verify_windows(context, windows).await?;
            }
            let send = async |chunk: &mut Chunk| {
                let columns = std::mem::take(&mut chunk.columns);
                if verifies_first {
                    // Rows that are gathered singly verify their small segments as they are read.
                    self.sound_integrity(context, windows)?;
                }
                take(Columns { headings: self.headings(), columns, rows: chunk.rows as usize }).await
            };
            writer.encode(windows, &self.fields, Encoding::Columns, send).await?;
        }
        self.report(context, self.notes()).await
    }

    fn groups(&self) -> Vec<&[Span]> {
        let columns = self.columns();
        let mut bytes = 0;
        let is_last = |window: &Span| {
            bytes += self.rows_in(std::slice::from_ref(window)).costs(&columns);
            let is_full = bytes >= VERIFIED_TOGETHER;
            if is_full {
                bytes = 0;
            }
            is_full
        };
        self.windows.split_inclusive(is_last).collect()
    }
}
