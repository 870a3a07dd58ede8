//! Writes safetensors: a header that lists every array, then their elements back to back.

use std::cmp::Reverse;

use serde_json::{Map, json};

use super::encode::{Encoding, FieldCounts};
use super::fields::{Field, Origin};
use super::writer::FileWriter;
use super::{ExportPlan, Sink};
use crate::format::safetensors::{DTYPES, METADATA};
use crate::run::Context;
use crate::table::{Span, VALUES};
use crate::{Result, bail, error, limits};

/// One array of the file.
pub(super) struct Member<'a> {
    name: String,
    export: &'a ExportPlan,
    windows: &'a [Span],
    field: Field,
    shape: Vec<u64>,
}

impl<'a> FileWriter<'a> {
    /// An array for each field of the rows in `windows`. A whole tensor is called `name`, and has no ids; the
    /// arrays of a table have `prefix` before their names.
    pub(super) async fn members(
        &mut self,
        windows: &'a [Span],
        name: &str,
        prefix: &str,
    ) -> Result<Vec<Member<'a>>> {
        let export = self.export;
        let rows = export.rows_in(windows).count();
        let axes = export.tensor_axes(rows).filter(|_| export.request.columns.is_empty());
        let mut members = Vec::new();
        for field in export.fields.iter().filter(|field| axes.is_none() || field.origin != Origin::Id) {
            let name = match axes {
                Some(_) if field.name == VALUES => name.into(),
                Some(_) => format!("{name}.{}", field.name),
                None => format!("{prefix}{}", field.name),
            };
            let mut add = |name, field: Field| {
                let shape = [axes.unwrap_or(&[rows]), &field.shape].concat();
                members.push(Member { name, export, windows, field, shape });
            };
            if let Origin::Column(at) = field.origin
                && self.is_missing_in_some_rows(windows, field).await?
            {
                self.note_presence(&field.name);
                add(format!("{name}.present"), Field::presence(at));
            }
            add(name, field.clone());
        }
        Ok(members)
    }

    /// The header comes first, so this takes a pass of its own where a column can lack rows.
    async fn is_missing_in_some_rows(&self, windows: &[Span], field: &Field) -> Result<bool> {
        let Origin::Column(at) = field.origin else { return Ok(false) };
        if at.store == 0 && self.export.table.primary().runs.iter().all(|run| run.cells[at.column].is_some())
        {
            return Ok(false);
        }
        let fields = std::slice::from_ref(field);
        let chunks = self.encode(windows, fields, Encoding::Nothing, async |_| Ok(())).await?;
        Ok(FieldCounts::totals(fields, &chunks)[0].missing > 0)
    }
}

/// Fails if `export` has a field that safetensors cannot hold.
pub(super) fn require_numbers(export: &ExportPlan) -> Result<()> {
    export.fields.iter().try_for_each(|field| type_name(field).map(drop))
}

fn type_name(field: &Field) -> Result<&'static str> {
    let known = DTYPES.into_iter().find(|(_, dtype)| *dtype == field.dtype).map(|(name, _)| name);
    known.ok_or_else(|| {
        error!(
            BadRequest,
            "{} has the type {}, and safetensors holds only numbers. Use .npz or Parquet",
            field.name,
            field.dtype
        )
    })
}

/// Writes `members` into the current file of `sink`.
pub(super) async fn write(
    context: &Context,
    sink: &mut dyn Sink,
    mut members: Vec<Member<'_>>,
) -> Result<()> {
    // Readers map the file, and need each array aligned to its type.
    members.sort_by_key(|member| Reverse(member.field.dtype.size()));
    sink.write(header(&members)?).await?;
    for Member { export, windows, field, .. } in members {
        let writer = FileWriter { export, context, notes: Vec::new() };
        writer.pass(sink, windows, &[field], Encoding::Numpy(vec![0])).await?;
    }
    Ok(())
}

fn header(members: &[Member<'_>]) -> Result<Vec<u8>> {
    let mut entries = Map::from_iter([(METADATA.into(), json!({ "format": "pt" }))]);
    let mut end = 0;
    for Member { name, field, shape, .. } in members {
        let start = end;
        end += shape.iter().product::<u64>() * field.dtype.size().unwrap_or(0) as u64;
        let entry = json!({ "dtype": type_name(field)?, "shape": shape, "data_offsets": [start, end] });
        if entries.insert(name.clone(), entry).is_some() {
            bail!(BadRequest, "two arrays of this export would be called {name}. Export each alone");
        }
    }
    let mut json = serde_json::to_vec(&entries)?;
    json.resize(json.len().next_multiple_of(8), b' ');
    limits::check("bytes in a safetensors header", json.len() as u64, limits::JSON_BYTES)?;
    Ok([&(json.len() as u64).to_le_bytes(), &json[..]].concat())
}
