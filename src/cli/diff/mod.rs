//! `ckptscope diff`

mod print;

use std::sync::Arc;

use super::export::{self, FileArgs};
use super::keys::KeyArgs;
use super::report::ReportArgs;
use super::session::{OpenArgs, Session};
use super::{Outcome, Output};
use crate::engine::Destination;
use crate::engine::queries::diff::{Compared, Diff, DiffIds};
use crate::engine::{At, Event, Ids, Pair, RowSet};
use crate::job::diff::{DiffList, IdChange, Tolerance};
use crate::job::export::ExportOptions;
use crate::report::Section;
use crate::table::KeyedBy;
use crate::{Error, ErrorKind, Result, bail, text};

/// Compare two checkpoints: tables by id, tensors element by element
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ckptscope diff runs/ctr\n  ckptscope diff runs/ctr user_id\n  ckptscope diff runs/ctr/model.ckpt-1000 runs/ctr/model.ckpt-2000\n  ckptscope diff old new user_id --columns values --tolerance 1e-6\n  ckptscope diff old new user_id --id 42\n  ckptscope diff old new user_id --list removed -o evicted.parquet\n\nExit status: 0 equal, 1 different, 2 something could not be compared."
)]
pub(super) struct Args {
    /// The earlier checkpoint: its prefix, any of its files, or its folder
    old: String,
    /// The later checkpoint. Without it, OLD is compared with the step before it, and NAME may stand here
    new: Option<String>,
    /// Only this table or tensor, in detail
    name: Option<String>,
    /// What NAME is called in OLD, if that differs
    #[arg(long, value_name = "NAME")]
    old_name: Option<String>,
    /// Only these columns of tables, with commas between them
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    columns: Vec<String>,
    /// Numbers this close are equal [default: equal bits]
    #[arg(long, value_name = "X", value_parser = non_negative)]
    tolerance: Option<f64>,
    /// Numbers are also allowed to differ by this share of the old value
    #[arg(long, value_name = "X", value_parser = non_negative)]
    relative_tolerance: Option<f64>,
    /// Compare only the indexes, and read no data
    #[arg(long, conflicts_with_all = ["list", "id"])]
    structure: bool,
    /// How many of the largest movers to show
    #[arg(long, default_value_t = 10, value_name = "N", value_parser = clap::value_parser!(u16).range(..=1000))]
    top: u16,
    /// Show this id's old row, new row and difference; may be repeated
    #[arg(long, allow_negative_numbers = true, conflicts_with_all = ["list", "report"])]
    id: Vec<String>,
    /// Export these rows of the table NAME
    #[arg(long, value_enum, requires = "output")]
    list: Option<DiffList>,
    /// The file for --list; - is standard output
    #[arg(short, long, value_name = "FILE", requires = "list")]
    output: Option<String>,
    #[command(flatten)]
    file: FileArgs,
    #[command(flatten)]
    report: ReportArgs,

    #[command(flatten)]
    keys: KeyArgs,
    #[command(flatten)]
    open: OpenArgs,
}

fn non_negative(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or("expected a number from 0 up")
}

pub(super) fn run(mut args: Args, out: &mut Output) -> Result<Outcome> {
    let (session, [old, new]) = find(&mut args, out)?;
    let new = session.with_vocabulary(new, args.name.as_deref(), &args.keys.vocabulary, out)?;
    let sides = [At { model: new.model.clone(), values: new.values.clone(), ..old }, new];
    let tolerance = args.tolerance.or(args.relative_tolerance).map(|_| Tolerance {
        absolute: args.tolerance.unwrap_or(0.0),
        relative: args.relative_tolerance.unwrap_or(0.0),
    });
    let pair = Pair {
        sides,
        columns: args.columns.clone(),
        tolerance,
        old_name: args.old_name.clone(),
        keyed_by: args.keys.keyed_by(),
    };
    match &args.name {
        None if matches!(pair.keyed_by, KeyedBy::Input(_))
            || args.old_name.is_some()
            || args.list.is_some()
            || !args.id.is_empty() =>
        {
            bail!(BadRequest, "--old-name, --input, --list and --id need the NAME of a table")
        }
        Some(name) if !args.id.is_empty() => {
            let ids = Ids { arguments: args.id, ..Ids::default() };
            compare_ids(&session, DiffIds { pair, name: name.clone(), ids }, out)
        }
        _ => compare(&session, pair, &args, out),
    }
}

/// The earlier checkpoint and the later one. A second argument that is no checkpoint becomes the NAME.
fn find(args: &mut Args, out: &mut Output) -> Result<(Session, [At; 2])> {
    let may_be_name = args.name.is_none() && args.new.as_ref().is_some_and(|new| !new.contains("://"));
    let paths: Vec<&str> =
        [Some(&*args.old), args.new.as_deref(), args.keys.vocabulary.model()].into_iter().flatten().collect();
    let mut session = Session::new(&paths, args.open.room.settings(), out)?;
    let second = may_be_name.then(|| session.steps(1, out));
    let no_checkpoint = match &second {
        Some(Ok(steps)) => steps.meant().err(),
        Some(Err(reason)) => Some(reason.clone()),
        None => None,
    };
    if no_checkpoint.is_some() {
        args.name = args.new.take();
        let paths: Vec<&str> = [&*args.old].into_iter().chain(args.keys.vocabulary.model()).collect();
        session = Session::new(&paths, args.open.room.settings(), out)?;
    }
    let (steps, given) = session.find(0, &args.open, out)?;
    if args.new.is_some() {
        let later = second.unwrap_or_else(|| session.steps(1, out))?;
        let new = args.open.choose(&later, out)?;
        return Ok((session, [given, new]));
    }
    let before = steps.meant()?.before.as_ref().and_then(|label| steps.named(label));
    let sides = before.map(|before| [At { types: given.types.clone(), ..steps.at(before) }, given.clone()]);
    if let Some(no_checkpoint) = no_checkpoint {
        let pair = Pair { sides: sides.clone().unwrap_or([given.clone(), given.clone()]), ..Pair::default() };
        match session.ask(Diff { pair, name: args.name.clone(), structure_only: true, movers: 0 }, out) {
            Err(no_item) if no_item.kind == ErrorKind::NotFound => {
                let message =
                    format!("{}. Nor is it a NAME: {no_item}", no_checkpoint.message.trim_end_matches('.'));
                return Err(Error::new(no_checkpoint.kind, message));
            }
            found => drop(found?),
        }
    }
    let Some(sides) = sides else {
        bail!(NotFound, "{} has no earlier step beside it. Give two checkpoints", given.label);
    };
    out.note(format!("Comparing it with the step before, {}", sides[0].label));
    Ok((session, sides))
}

fn compare(session: &Session, pair: Pair, args: &Args, out: &mut Output) -> Result<Outcome> {
    let report = args.report.open(args.file.force)?;
    let mut listing = None;
    if let Some((list, output)) = args.list.zip(args.output.as_deref()) {
        let options = ExportOptions {
            format: args.file.format(output)?,
            columns: args.columns.clone(),
            ..ExportOptions::default()
        };
        listing = Some((list, Destination::open(output, &options, args.file.force)?, options));
    }
    let is_quiet = listing.as_ref().is_some_and(|(_, destination, _)| destination.is_stream());
    let mut owes_structure = !out.json && !is_quiet;
    let query = Diff {
        pair: pair.clone(),
        name: args.name.clone(),
        structure_only: args.structure,
        movers: args.top.into(),
    };
    let compared = session.ask_with(query, out, |event, out| {
        if let Event::Partial(so_far) = event
            && std::mem::take(&mut owes_structure)
        {
            print::structure(&so_far.take()?, false, out);
        }
        Ok(())
    })?;
    if owes_structure {
        print::structure(&compared, args.structure, out);
    }
    if let Some((list, destination, options)) = listing {
        let Some(table) = compared.tables.first().filter(|table| table.pair.is_common()) else {
            bail!(BadRequest, "--list needs a table that both checkpoints have");
        };
        if compared.tables.len() > 1 {
            bail!(BadRequest, "several inputs share this matrix. Choose one with --input");
        }
        if table.content.is_ok() {
            let name = pair.table(1, &table.pair.name);
            export::write(session, name, RowSet::Compared(Arc::new(pair), list), options, destination, out)?;
        }
    }
    if out.json && !is_quiet {
        out.json(&compared);
    } else if !is_quiet && !args.structure {
        print::content(&compared, args.name.is_some(), out);
    }
    report.write(&compared.labels[1], &[Section::Diff(&compared)], out)?;
    outcome(&compared)
}

fn outcome(compared: &Compared) -> Result<Outcome> {
    let failures: Vec<String> =
        compared.failures().map(ToString::to_string).chain(compared.doubts.clone()).collect();
    match &failures[..] {
        [] => Ok(Outcome::found_if(compared.differs())),
        [only] => bail!(Damaged, "not everything could be compared: {only}"),
        [first, more @ ..] => {
            bail!(
                Damaged,
                "not everything could be compared: {first} (and {} more)",
                text::count(more.len() as u64)
            )
        }
    }
}

fn compare_ids(session: &Session, query: DiffIds, out: &mut Output) -> Result<Outcome> {
    let compared = session.ask(query, out)?;
    if out.json {
        out.json(&compared);
    } else {
        compared.ids.iter().for_each(|diff| print::id(diff, &compared.id_kind, out));
    }
    if let Some(reason) = compared.ids.iter().find_map(|diff| diff.doubt.as_ref()) {
        bail!(Damaged, "not everything could be compared: {reason}");
    }
    Ok(Outcome::found_if(
        compared.ids.iter().any(|diff| !matches!(diff.status(), IdChange::Unchanged | IdChange::Absent)),
    ))
}
