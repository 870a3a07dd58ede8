//! `ckptscope export`

use std::io::IsTerminal;

use super::ids::IdsFileArgs;
use super::keys::{KeyArgs, LabelArgs};
use super::rows::RowArgs;
use super::session::{OpenArgs, Session};
use super::{Outcome, Output};
use crate::engine::Destination;
use crate::engine::queries::export::{Delivery, Export, Exported};
use crate::engine::queries::weights::ExportWeights;
use crate::engine::{At, Ids, RowSet, TableAt};
use crate::job::export::{ExportOptions, Format, Share};
use crate::job::select::Criteria;
use crate::{Result, bail, text};

/// Write a table, a tensor or every weight as Parquet, NumPy, safetensors, JSON Lines, CSV or Embedding Projector files
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ckptscope export runs/ctr user_id -o users.parquet\n  ckptscope export runs/ctr user_id --columns values -o - | head\n  ckptscope export runs/ctr user_id --where \"norm > 5\" -o large.csv\n  ckptscope export runs/ctr dnn/kernel -o kernel.npy\n  ckptscope export runs/ctr user_id --part 3/8 -o users/3.parquet\n  ckptscope export runs/ctr user_id --ids-file vip.csv -o vip.parquet\n  ckptscope export export/1 -o weights.npz"
)]
pub(super) struct Args {
    /// A checkpoint's prefix, any of its files, or its folder
    path: String,
    /// The table or tensor. Without it every weight is written, to one .npz or .safetensors file, or to a folder
    name: Option<String>,
    /// The file to write; - is standard output
    #[arg(short, long, value_name = "FILE")]
    output: String,
    #[command(flatten)]
    file: FileArgs,
    /// Only these columns, with commas between them
    #[arg(long, value_delimiter = ',', value_name = "NAMES", requires = "name")]
    columns: Vec<String>,
    /// Only this partition, counted from 0
    #[arg(long, value_name = "N", requires = "name")]
    partition: Option<usize>,
    /// Only share K of N equal ones, counted from 1. The N shares hold every row once
    #[arg(long, value_name = "K/N", requires = "name")]
    part: Option<Share>,
    /// Make FILE a folder with a file for each partition
    #[arg(long, requires = "name")]
    per_partition: bool,
    /// Leave out the rows that damage touches, rather than fail
    #[arg(long)]
    salvage: bool,
    #[command(flatten)]
    ids: IdsFileArgs,
    #[command(flatten)]
    which: RowArgs,
    #[command(flatten)]
    keys: KeyArgs,
    #[command(flatten)]
    labels: LabelArgs,
    #[command(flatten)]
    open: OpenArgs,
}

/// Options of any command that exports rows.
#[derive(clap::Args)]
pub(super) struct FileArgs {
    /// The format [default: by the file's ending; jsonl for standard output]
    #[arg(long, value_enum, requires = "output")]
    format: Option<Format>,
    /// Replace the file if it exists
    #[arg(long)]
    pub force: bool,
}

impl FileArgs {
    /// The format in which to write `output`.
    pub fn format(&self, output: &str) -> Result<Format> {
        let format = self.format.map_or_else(|| Format::for_output(output), Ok)?;
        if output == "-"
            && matches!(format, Format::Parquet | Format::Npy | Format::Npz | Format::Safetensors)
            && std::io::stdout().is_terminal()
        {
            bail!(BadRequest, "{} is not text. Send standard output to a file or a pipe", format.label());
        }
        Ok(format)
    }
}

pub(super) fn run(args: Args, out: &mut Output) -> Result<Outcome> {
    let ids = args.ids.read()?;
    let Some(name) = &args.name else {
        if ids.is_some() || !args.which.is_all() || args.labels.is_given() {
            bail!(BadRequest, "ids, conditions and labels are of one table. Name it");
        }
        let (session, at) = Session::open_with(&args.path, None, &args.open, &args.keys.vocabulary, out)?;
        return write_weights(&session, at, &args.output, &args.file, args.salvage, out);
    };
    let format = args.file.format(&args.output)?;
    let (session, table) = Session::open_table(&args.path, name, &args.open, &args.keys, out)?;
    let (table, matching) = args.which.rows(args.labels.apply(&session, table, out)?);
    let set = match (ids, matching == RowSet::Matching(Criteria::default())) {
        (Some(file), true) => RowSet::Ids(Ids { file: Some(file), ..Ids::default() }),
        (Some(_), false) => {
            bail!(BadRequest, "--ids-file and conditions each choose the rows. Give one of them")
        }
        (None, true) => RowSet::All,
        (None, false) => matching,
    };
    let Args { columns, partition, part, per_partition, salvage, .. } = args;
    let options = ExportOptions {
        format,
        columns,
        partition,
        part,
        per_partition,
        salvage,
        ..ExportOptions::default()
    };
    let destination = Destination::open(&args.output, &options, args.file.force)?;
    let exported = write(&session, table, set, options, destination, out)?;
    if out.json && args.output != "-" {
        out.json(&exported);
    }
    Ok(Outcome::found_if(!exported.report.left_out.is_empty()))
}

/// Exports every weight: to one file if `output` is an `.npz` or safetensors, and else to a folder.
fn write_weights(
    session: &Session,
    at: At,
    output: &str,
    file: &FileArgs,
    salvage: bool,
    out: &mut Output,
) -> Result<Outcome> {
    let (mut destination, tables) = Destination::for_weights(output, file.format, file.force)?;
    let mut exported =
        session.stream(ExportWeights { at, tables, salvage }, out, |chunk, _| destination.take(chunk))?;
    exported.files = destination.commit()?.iter().map(|file| file.display().to_string()).collect();
    let report = &exported.report;
    report.left_out.iter().for_each(|lost| out.note(format!("Left out: {lost}")));
    let weights = text::counted(report.written.len() as u64, "part");
    out.note(format!(
        "Wrote the weights to {output} ({weights}, {}, {})",
        text::bytes(exported.bytes),
        report.integrity.label()
    ));
    if out.json {
        out.json(&exported);
    }
    Ok(Outcome::found_if(!report.left_out.is_empty()))
}

/// Exports the rows, and says so.
pub(super) fn write(
    session: &Session,
    table: TableAt,
    set: RowSet,
    options: ExportOptions,
    mut destination: Destination,
    out: &mut Output,
) -> Result<Exported> {
    let delivery = if destination.is_stream() { Delivery::Stream } else { Delivery::Files };
    let mut exported =
        session.stream(Export { table, set, options, delivery }, out, |chunk, _| destination.take(chunk))?;
    exported.files = destination.commit()?.iter().map(|file| file.display().to_string()).collect();
    let Exported { files, bytes, report, .. } = &exported;
    report.notes.iter().for_each(|note| out.note(note));
    report.left_out.iter().for_each(|lost| out.note(format!("Left out: {lost}")));
    if !files.is_empty() {
        let rows = text::counted(report.rows, "row");
        out.note(format!(
            "Wrote {rows} to {} ({}, {})",
            text::join(files),
            text::bytes(*bytes),
            report.checksums()
        ));
    }
    Ok(exported)
}
