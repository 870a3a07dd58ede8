//! `ckptscope check`

use serde_json::json;

use super::session::OpenArgs;
use super::{Outcome, Output, Session};
use crate::Result;
use crate::job::check;
use crate::problem::Severity;

/// Say whether a checkpoint is sound: its files, checksums, layout, ids and values
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ckptscope check runs/ctr\n  ckptscope check runs/ctr --checksums-only\n  ckptscope check runs/ctr --strict --json"
)]
pub(super) struct Args {
    /// A checkpoint's prefix, any of its files, or its folder
    path: String,
    /// Verify files and checksums, but do not examine ids and values
    #[arg(long)]
    checksums_only: bool,
    /// Exit with 1 for a warning too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    open: OpenArgs,
}

pub(super) async fn run(args: Args, session: &Session, out: &mut Output) -> Result<Outcome> {
    let checkpoint = session.open(&args.path, &args.open, out).await?;
    let report = check::run(&session.context, &checkpoint, args.checksums_only, &|_| {}).await;
    if out.json {
        let mut fields = json!(report);
        fields["checkpoint"] = json!(checkpoint.candidate.label);
        out.json(&fields);
    } else {
        out.line(format!("{}: {}", checkpoint.candidate.label, report.verdict()));
        out.problems(&report.problems);
    }
    Ok(Outcome::found_if(
        report.count(Severity::Error) > 0 || args.strict && report.count(Severity::Warning) > 0,
    ))
}
