//! `--report`, which several commands have.

use super::Output;
use crate::engine::Destination;
use crate::job::export::ExportOptions;
use crate::report::{self, Section};
use crate::{Result, bail};

#[derive(clap::Args)]
pub(super) struct ReportArgs {
    /// Also write the findings and charts as one HTML file, which has no script and makes no request
    #[arg(long, value_name = "FILE.html")]
    report: Option<String>,
}

/// Where the report goes, if one is asked for.
pub(super) struct ReportFile(Option<Destination>);

impl ReportArgs {
    /// Checks that the report may be written, before the work is done.
    pub fn open(&self, force: bool) -> Result<ReportFile> {
        if self.report.as_deref() == Some("-") {
            bail!(BadRequest, "--report takes a file, because standard output has the answer");
        }
        let open = |path| Destination::open(path, &ExportOptions::default(), force);
        Ok(ReportFile(self.report.as_deref().map(open).transpose()?))
    }
}

impl ReportFile {
    pub fn write(self, subject: &str, sections: &[Section<'_>], out: &Output) -> Result<()> {
        if let Some(destination) = self.0 {
            for path in destination.write_whole(report::html(subject, sections).into_bytes())? {
                out.note(format!("Wrote the report to {}", path.display()));
            }
        }
        Ok(())
    }
}
