//! Every weight of a model, in one `.npz`, in one safetensors file or in a folder.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ExportOptions, ExportPlan, ExportReport, FileWriter, Format, Naming, Sink, fields, safetensors};
use crate::format::{Checkpoint, short_name};
use crate::rows::Selection;
use crate::run::Context;
use crate::stored::Integrity;
use crate::table::{Role, Table};
use crate::{Result, bail};

/// The bytes of a name that a file takes. Most file systems allow 255 in all.
const LONGEST_NAME: usize = 200;

/// What an export of every weight wrote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WeightsReport {
    /// The stored name of each table and tensor, and what it is called in the export.
    pub written: Vec<(String, String)>,
    /// The least that is known of any of their bytes.
    pub integrity: Integrity,
    /// What a salvage left out, and why.
    pub left_out: Vec<String>,
}

impl WeightsReport {
    fn add(&mut self, table: &Table, called: String, written: ExportReport) {
        self.integrity = self.integrity.clone().and(written.integrity);
        self.left_out.extend(written.left_out.iter().map(|lost| format!("{}: {lost}", table.shown_name())));
        self.written.push((table.name.clone(), called));
    }
}

/// One file, or one group of arrays.
struct Part {
    table: Arc<Table>,
    options: ExportOptions,
    /// What is added to its name.
    suffix: String,
}

/// Writes the tables and weights of `checkpoint`, without optimizer state. For each of the `tied` matrices whose rows
/// are not in the order of its values, it adds which value has which row.
///
/// With `tables` as `None`, `sink` is the inside of one `.npz`. With safetensors it is one such file. Otherwise it
/// is a folder, and tables take that format.
pub async fn write_weights(
    context: &Context,
    checkpoint: &Checkpoint,
    tied: &[Arc<Table>],
    tables: Option<Format>,
    salvage: bool,
    sink: &mut dyn Sink,
) -> Result<WeightsReport> {
    let format = tables.unwrap_or(Format::Npz);
    if matches!(format, Format::Projector | Format::Npy) {
        bail!(BadRequest, "{} holds one table or tensor. Name one, or choose another format", format.label());
    }
    let mut report =
        WeightsReport { written: Vec::new(), integrity: Integrity::Verified, left_out: Vec::new() };
    for gap in &checkpoint.bundle.gaps {
        if !salvage {
            bail!(Damaged, "not every weight is here: {gap}. Salvage the others (--salvage)");
        }
        report.left_out.push(gap.message.clone());
    }
    context
        .progress
        .expect(checkpoint.weights().map(|tensor| tensor.stored_bytes()).fold(0, u64::saturating_add));
    let mut names =
        Names { taken: HashMap::new(), are_files: tables.is_some() && format != Format::Safetensors };
    let mut in_one_file = Vec::new();
    for Part { table, options, suffix } in
        parts(checkpoint, tied, &ExportOptions { format, salvage, ..ExportOptions::default() })
    {
        let plan = match ExportPlan::new(context, table.clone(), Selection::All, options.clone(), None).await
        {
            // Without its ids, an array that lacks some rows would have the others in the wrong places.
            Ok(plan) if options.tensor_shape.is_some() && !plan.left_out.is_empty() => {
                Err(plan.left_out.join("; "))
            }
            Err(reason) if salvage && !reason.is_read_failure() => Err(reason.message),
            plan => Ok(plan.map_err(|reason| reason.within(table.shown_name()))?),
        };
        let plan = match plan {
            Ok(plan) => plan,
            Err(reason) => {
                report.left_out.push(format!("all of {}: {reason}", table.shown_name()));
                continue;
            }
        };
        let name = names.unique(&format!("{}{suffix}", short_name(table.shown_name())));
        if format == Format::Safetensors {
            in_one_file.push((name, plan));
            continue;
        }
        let file = format!("{name}.{}", options.format.ending());
        let prefix = format!("{name}/");
        let naming = if tables.is_none() && options.format == Format::Npz {
            Naming::Arrays(&prefix)
        } else {
            Naming::File(&file)
        };
        let written = plan.write_as(context, sink, naming).await?;
        report.add(&table, if tables.is_some() { file } else { name }, written);
    }
    if format == Format::Safetensors {
        write_safetensors(context, &in_one_file, sink, &mut report).await?;
    }
    Ok(report)
}

/// Its header needs all `plans`, each of which comes with its name, before any is written.
async fn write_safetensors(
    context: &Context,
    plans: &[(String, ExportPlan)],
    sink: &mut dyn Sink,
    report: &mut WeightsReport,
) -> Result<()> {
    let mut members = Vec::new();
    for (name, export) in plans {
        let mut writer = FileWriter { export, context, notes: Vec::new() };
        members.extend(writer.members(&export.windows, name, &format!("{name}/")).await?);
    }
    sink.start("").await?;
    safetensors::write(context, sink, members).await?;
    for (name, export) in plans {
        report.add(&export.table, name.clone(), export.report(context, Vec::new()).await?);
    }
    Ok(())
}

fn parts<'a>(
    checkpoint: &'a Checkpoint,
    tied: &'a [Arc<Table>],
    options: &'a ExportOptions,
) -> impl Iterator<Item = Part> {
    let tables = checkpoint.tables.iter().map(|table| {
        let values = table.columns().filter(|(_, column)| column.role == Role::Values);
        let columns = values.map(|(_, column)| column.name.clone()).chain([fields::ID.into()]).collect();
        Part {
            table: table.clone(),
            options: ExportOptions { columns, ..options.clone() },
            suffix: String::new(),
        }
    });
    let tensors = checkpoint.weights().map(|tensor| {
        let alias = checkpoint.aliases.of(&tensor.name).map(String::from);
        let options = ExportOptions {
            format: if options.format == Format::Safetensors { options.format } else { Format::Npy },
            tensor_shape: Some(tensor.shape.clone()),
            ..options.clone()
        };
        Part {
            table: Arc::new(Table { alias, ..crate::table::dense::table(tensor) }),
            options,
            suffix: String::new(),
        }
    });
    let is_telling = |table: &&Arc<Table>| {
        table.tied.as_ref().is_some_and(|tied| tied.is_listable() && !tied.is_identity())
    };
    let vocabularies = tied.iter().filter(is_telling).map(|table| {
        let columns = [fields::ID, fields::ROW].map(String::from).into();
        let suffix = table.tied.as_ref().map(|tied| format!("/by_{}", tied.tie.input)).unwrap_or_default();
        Part { table: table.clone(), options: ExportOptions { columns, ..options.clone() }, suffix }
    });
    tables.chain(tensors).chain(vocabularies)
}

struct Names {
    /// How often each name has been used. Those of files are in lower case, since some file systems do not tell cases apart.
    taken: HashMap<String, usize>,
    are_files: bool,
}

impl Names {
    fn unique(&mut self, name: &str) -> String {
        let safe = |c: char| {
            if c == '/' {
                '.'
            } else if c.is_alphanumeric() || "-_.".contains(c) {
                c
            } else {
                '_'
            }
        };
        let mut stem = name.to_owned();
        if self.are_files {
            stem = name.chars().map(safe).collect::<String>().trim_start_matches('.').into();
            stem.truncate(stem.floor_char_boundary(LONGEST_NAME));
        }
        let count =
            self.taken.entry(if self.are_files { stem.to_lowercase() } else { stem.clone() }).or_default();
        *count += 1;
        // No other file's name has this mark.
        if *count > 1 { format!("{stem}~{count}") } else { stem }
    }
}
