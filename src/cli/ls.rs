//! `ckptscope ls`

use super::keys::VocabularyArg;
use super::output::figure;
use super::session::{OpenArgs, Session};
use super::{Outcome, Output};
use crate::engine::Settings;
use crate::engine::queries::check_run::{Glance, GlanceAtSteps};
use crate::engine::queries::list::{List, ListedSlice, ListedTensor, Listing};
use crate::engine::queries::steps::{Step, Steps};
use crate::format::TensorKind;
use crate::format::short_name;
use crate::format::sizes::Parameters;
use crate::format::sparse::Sparse;
use crate::table::{SegmentSummary, Summary};
use crate::{Result, text};

/// List a checkpoint's tables and tensors, or the partitions and slices of one
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ckptscope ls runs/ctr\n  ckptscope ls runs --checkpoints\n  ckptscope ls runs/ctr/model.ckpt-1000 user_id --json"
)]
pub(super) struct Args {
    /// A checkpoint's prefix, any of its files, or its folder
    path: String,
    /// A table or tensor to describe in full
    name: Option<String>,
    /// List the checkpoints in the folder instead, the newest first, and mark those that their files' sizes prove broken
    #[arg(long, conflicts_with = "name")]
    checkpoints: bool,
    #[command(flatten)]
    vocabulary: VocabularyArg,
    #[command(flatten)]
    open: OpenArgs,
}

pub(super) fn run(args: Args, out: &mut Output) -> Result<Outcome> {
    if args.checkpoints {
        return list_checkpoints(&args.path, out);
    }
    let (session, at) =
        Session::open_with(&args.path, args.name.as_deref(), &args.open, &args.vocabulary, out)?;
    let listing = session.ask(List { at: at.clone(), name: args.name.clone() }, out)?;
    if out.json {
        out.json(&listing);
    } else {
        match (&args.name, &listing.tables[..], &listing.tensors[..]) {
            (Some(_), [table], _) => print_table(table, out),
            (Some(_), _, [tensor]) => print_tensor(tensor, out),
            _ => print_listing(&listing, out),
        }
        out.findings(&listing.findings, Some(&at));
    }
    Ok(Outcome::of_problems(&listing.problems))
}

fn list_checkpoints(path: &str, out: &mut Output) -> Result<Outcome> {
    let session = Session::new(&[path], Settings::default(), out)?;
    let steps = session.ask(GlanceAtSteps(Steps { path: session.path(0).into() }), out)?;
    if out.json {
        out.json(&steps);
    } else {
        let line = |(step, glance): &(Step, Glance)| {
            let state = match glance {
                Glance::Whole => String::new(),
                Glance::Broken(reason) => format!("broken: {reason}"),
                Glance::Unknown(reason) => format!("unknown: {reason}"),
            };
            vec![step.label.clone(), figure(step.step), text::bytes(step.bytes), state]
        };
        out.table(&["checkpoint", ">step", ">size", "state"], steps.0.iter().map(line));
    }
    Ok(Outcome::Fine)
}

fn print_listing(listing: &Listing, out: &mut Output) {
    let step = listing.step.map(|step| format!("step {}, ", text::count(step))).unwrap_or_default();
    out.line(format!(
        "{}: {step}{}, {}, {}",
        listing.checkpoint,
        text::counted(listing.shards as u64, "shard"),
        text::bytes(listing.bytes),
        Parameters { count: listing.parameters, is_exact: listing.parameters_are_exact }
    ));
    let shares = listing.bytes_by_purpose.shares();
    out.line(text::join(
        shares.map(|(purpose, bytes)| format!("{} {}", purpose.label(), text::bytes(bytes))),
    ));
    if !listing.tables.is_empty() {
        out.line("");
    }
    let table = |table: &Summary| {
        let columns = table
            .columns
            .iter()
            .map(|column| format!("{} {}{}", column.name, column.dtype, text::shape(&column.shape)));
        let columns = text::join(columns) + if table.types_guessed { " (types guessed)" } else { "" };
        vec![
            table.name.clone(),
            table.rows_text(),
            table.partitions.len().to_string(),
            text::bytes(table.bytes),
            table.family.clone(),
            columns,
        ]
    };
    out.table(
        &["table", ">rows", ">partitions", ">size", "kind", "columns"],
        listing.tables.iter().map(table),
    );
    if !listing.tensors.is_empty() {
        out.line("");
    }
    let tensor = |tensor: &ListedTensor| {
        let slices = figure(Some(tensor.slices.len() as u64).filter(|count| *count > 0));
        let kind = if tensor.kind == TensorKind::Dense { "" } else { tensor.kind.label() };
        vec![
            tensor.alias.as_deref().unwrap_or(&tensor.name).into(),
            tensor.dtype.to_string(),
            text::shape(&tensor.shape),
            text::bytes(tensor.bytes),
            slices,
            kind.into(),
            text::join(tensor.inputs.iter().map(|(input, _)| input)),
            tensor.alias.as_ref().map(|_| short_name(&tensor.name).into()).unwrap_or_default(),
        ]
    };
    out.table(
        &["tensor", "dtype", "shape", ">size", ">slices", "kind", "keyed by", "stored as"],
        listing.tensors.iter().map(tensor),
    );
    if !listing.sparse.is_empty() {
        out.line("");
    }
    let sparse = |sparse: &Sparse| vec![sparse.name.clone(), sparse.form.label().into()];
    out.table(&["sparse tensor", "stored as"], listing.sparse.iter().map(sparse));
    if !listing.metadata.is_empty() {
        out.line("");
    }
    out.table(
        &["other value", "is"],
        listing.metadata.iter().map(|(name, value)| vec![name.clone(), value.clone()]),
    );
}

const SEGMENT_HEADINGS: [&str; 4] = [">size", ">shard", ">offset", "state"];

fn segment_cells(segment: &SegmentSummary) -> [String; 4] {
    let state = [segment.origin.as_deref(), segment.damage.as_ref().map(|_| "damaged")];
    [
        text::bytes(segment.bytes),
        figure(segment.shard),
        figure(segment.offset),
        text::join(state.into_iter().flatten()),
    ]
}

fn range(begin: Option<u64>, length: Option<u64>) -> String {
    begin.zip(length).map(|(begin, length)| format!("{begin}..{}", begin + length)).unwrap_or_default()
}

fn print_table(table: &Summary, out: &mut Output) {
    out.line(format!(
        "{}: {}, {} rows, {} ids, {}",
        table.name,
        table.family,
        table.rows_text(),
        table.key_dtype,
        text::bytes(table.bytes)
    ));
    out.line(format!("routing: {}", table.routing));
    table.settings.iter().for_each(|(name, value)| out.line(format!("{name}: {value}")));
    if table.filtered_rows > 0 {
        out.line(format!("held back by the admission filter: {}", text::counted(table.filtered_rows, "id")));
    }
    if !table.overlaps.is_empty() {
        let ranges = table.overlaps.iter().map(|stretch| range(Some(stretch.begin), Some(stretch.length)));
        out.line(format!("buckets in two partitions: {}", text::join(ranges)));
    }
    table.skew().into_iter().chain(table.notes.iter().cloned()).for_each(|note| out.line(note));
    table.missing.iter().for_each(|reason| out.line(format!("incomplete: {reason}")));
    out.line("");
    out.table(
        &["column", "dtype", "shape"],
        table
            .columns
            .iter()
            .map(|column| vec![column.name.clone(), column.dtype.to_string(), text::shape(&column.shape)]),
    );
    out.line("");
    let mut lines = Vec::new();
    for (number, partition) in table.partitions.iter().enumerate() {
        let mut head = vec![
            number.to_string(),
            partition.label.clone().unwrap_or_default(),
            partition.server.clone().unwrap_or_default(),
            range(partition.begin, partition.length),
            range(partition.first_row, partition.rows),
            figure(partition.rows),
            partition.rows.zip(table.rows).map(|(rows, all)| text::percent(rows, all)).unwrap_or_default(),
        ];
        let tails = partition
            .segments
            .iter()
            .map(|segment| [&[segment.column.clone()][..], &segment_cells(segment)].concat());
        for tail in tails.chain(partition.segments.is_empty().then(|| vec![String::new(); 5])) {
            lines.push([std::mem::replace(&mut head, vec![String::new(); 7]), tail].concat());
        }
    }
    let headings = [">partition", "name", "server", "buckets", "row range", ">rows", ">share", "segment"];
    out.table(&[&headings[..], &SEGMENT_HEADINGS].concat(), lines);
}

fn print_tensor(tensor: &ListedTensor, out: &mut Output) {
    out.line(format!(
        "{}: {}, {}{}, {}",
        tensor.alias.as_deref().unwrap_or(&tensor.name),
        tensor.kind.label(),
        tensor.dtype,
        text::shape(&tensor.shape),
        text::bytes(tensor.bytes)
    ));
    if tensor.alias.is_some() {
        out.line(format!("stored as: {}", tensor.name));
    }
    tensor.inputs.iter().for_each(|(_, way)| out.line(format!("input: {way}")));
    out.line("");
    let slice = |slice: &ListedSlice| {
        let extents: Vec<String> = slice
            .start
            .iter()
            .zip(&slice.shape)
            .map(|(start, len)| format!("{start}:{}", start + len))
            .collect();
        let buckets =
            range(slice.buckets.map(|buckets| buckets.begin), slice.buckets.map(|buckets| buckets.length));
        [&[text::shape(&extents), buckets][..], &segment_cells(&slice.segment)].concat()
    };
    out.table(&[&["slice", "buckets"][..], &SEGMENT_HEADINGS].concat(), tensor.slices.iter().map(slice));
}
