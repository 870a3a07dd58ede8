//! `ckptscope trend`

use super::keys::VocabularyArg;
use super::report::ReportArgs;
use super::session::{OpenArgs, Session};
use super::{Outcome, Output};
use crate::engine::Destination;
use crate::engine::queries::trend::{Trend, Trends};
use crate::job::export::{ExportOptions, Format};
use crate::report::Section;
use crate::{Result, bail};

/// Measure each embedding at every step of a run: rows, ids added and removed, norms, drift and bad rows
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ckptscope trend runs/ctr
  ckptscope trend runs/ctr user_id --json
  ckptscope trend runs/ctr -o trend.csv --report trend.html")]
pub(super) struct Args {
    /// The folder, or any checkpoint of the run
    path: String,
    /// Only this table or tensor
    name: Option<String>,
    /// Write the rows to this .csv or .parquet file; - is CSV on standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<String>,
    /// Replace the files if they exist
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    vocabulary: VocabularyArg,
    #[command(flatten)]
    open: OpenArgs,
}

fn open_output(path: &str, force: bool) -> Result<(Format, Destination)> {
    match if path == "-" { Some(Format::Csv) } else { Format::of_file(path) } {
        Some(format @ (Format::Csv | Format::Parquet)) => {
            Ok((format, Destination::open(path, &ExportOptions::default(), force)?))
        }
        _ => bail!(BadRequest, "{path} ends in neither .csv nor .parquet. Rename it, or use --json"),
    }
}

pub(super) fn run(args: Args, out: &mut Output) -> Result<Outcome> {
    let report = args.report.open(args.force)?;
    let output = args.output.as_deref().map(|path| open_output(path, args.force)).transpose()?;
    let paths: Vec<&str> = [&*args.path].into_iter().chain(args.vocabulary.model()).collect();
    let session = Session::new(&paths, args.open.room.settings(), out)?;
    let at = session.find_run(&args.open, out)?;
    let at = session.with_vocabulary(at, args.name.as_deref(), &args.vocabulary, out)?;
    let subject = format!("The run of {}", at.label);
    let trends = session.ask(Trend { at, name: args.name }, out)?;
    if out.json && args.output.as_deref() != Some("-") {
        out.json(&trends);
    }
    match output {
        Some((format, destination)) => {
            for path in destination.write_whole(trends.to_file(format)?)? {
                out.note(format!("Wrote the trend to {}", path.display()));
            }
        }
        None if !out.json => print(&trends, out),
        None => {}
    }
    report.write(&subject, &[Section::Trend(&trends)], out)?;
    let mut doubts: Vec<_> = trends.doubts().collect();
    doubts.sort_by_key(|doubt| &doubt.message);
    doubts.dedup();
    Ok(Outcome::found_if(out.errors("some figures are unknown", doubts)))
}

fn print(trends: &Trends, out: &mut Output) {
    for (number, series) in trends.embeddings.iter().enumerate() {
        if number > 0 {
            out.line("");
        }
        out.line(&series.shown_name);
        out.table(&Trends::HEADINGS, series.points.iter().map(|point| trends.cells(point)));
    }
}
