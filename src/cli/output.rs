//! Standard output, notes and the progress bar. Text from files is made printable here, and in `json`.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use unicode_width::UnicodeWidthStr;

use crate::engine::destination::write_failure;
use crate::engine::{At, Query};
use crate::job::check::Finding;
use crate::problem::Problem;
use crate::{Error, ErrorKind, Result, text};

/// Work that ends sooner than this shows no bar.
const PATIENCE: Duration = Duration::from_millis(300);

/// A longer cell runs over, rather than widen its column for every row.
const WIDEST_COLUMN: usize = 120;

pub(super) struct Output {
    /// Whether the user asked for JSON.
    pub json: bool,
    stdout: RefCell<BufWriter<StdoutLock<'static>>>,
    failed: Option<io::Error>,
    bar: Option<ProgressBar>,
    started: Instant,
    notes: HashSet<String>,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self {
            json,
            stdout: BufWriter::with_capacity(1 << 16, io::stdout().lock()).into(),
            failed: None,
            bar: None,
            started: Instant::now(),
            notes: HashSet::new(),
        }
    }

    /// Draws a bar on a terminal once the work proves long.
    pub fn progress(&mut self, done: u64, total: u64) {
        if !io::stderr().is_terminal() || self.started.elapsed() < PATIENCE {
            return;
        }
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template(
                "{wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left",
            );
            ProgressBar::new(total).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        });
        bar.set_length(total);
        bar.set_position(done);
    }

    /// Writes to standard output. After a failure, such as a closed pipe, the rest is dropped.
    pub fn write(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        self.clear_bar();
        if self.failed.is_none() {
            self.failed = write(self.stdout.get_mut()).err();
        }
    }

    fn clear_bar(&self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }

    /// Fails if more output would go nowhere.
    pub fn require_open(&self) -> Result<()> {
        self.failed.as_ref().map_or(Ok(()), |cause| Err(write_failure("standard output", cause)))
    }

    pub fn line(&mut self, line: impl Display) {
        self.write(|out| writeln!(out, "{}", text::printable(&line.to_string())));
    }

    /// Prints rows in columns. A heading that starts with `>` is over figures, which align right. Columns that
    /// are empty throughout are left out.
    pub fn table(&mut self, headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
        let mut lines = vec![
            headings.iter().map(|heading| heading.trim_start_matches('>').to_uppercase()).collect::<Vec<_>>(),
        ];
        lines.extend(
            rows.into_iter().map(|row| row.iter().map(|cell| text::printable(cell).into_owned()).collect()),
        );
        let used =
            (0..headings.len()).filter(|column| lines[1..].iter().any(|line| !line[*column].is_empty()));
        let width = |column: usize| {
            lines.iter().map(|line| line[column].width()).filter(|width| *width <= WIDEST_COLUMN).max()
        };
        let widths: Vec<_> = used.map(|column| (column, width(column).unwrap_or(0))).collect();
        if widths.is_empty() {
            return;
        }
        for line in &lines {
            let pad = |(column, width): &(usize, usize)| {
                let cell = &line[*column];
                let gap = " ".repeat(width.saturating_sub(cell.width()));
                if headings[*column].starts_with('>') {
                    format!("{gap}{cell}")
                } else {
                    format!("{cell}{gap}")
                }
            };
            self.line(widths.iter().map(pad).collect::<Vec<_>>().join("  ").trim_end());
        }
    }

    /// Prints each of `problems` as a finding of its own.
    pub fn problems(&mut self, problems: &[Problem]) {
        self.findings(&Vec::from_iter(problems.iter().map(Finding::from)), None);
    }

    /// Prints `findings`. Given the checkpoint that they are about, it says how to list their rows.
    pub fn findings(&mut self, findings: &[Finding], at: Option<&At>) {
        const MOST_EFFECTS: usize = 20;
        const MOST_COMMANDS: usize = 6;
        for finding in findings {
            self.line("");
            self.line(format!("{}: {}", finding.severity.name(), finding.message));
            if let Some(effect) = finding.sole_effect() {
                effect.examples().inspect(|ids| self.line(format!("  {ids}")));
            } else {
                for effect in finding.effects.iter().take(MOST_EFFECTS) {
                    let ids = effect.examples().map(|ids| format!(" ({ids})")).unwrap_or_default();
                    self.line(format!("  - {}{ids}", effect.message));
                }
                if let more @ 1.. = finding.effects.len().saturating_sub(MOST_EFFECTS) {
                    self.line(format!("  - and {} more; --json lists them all", text::count(more as u64)));
                }
            }
            self.line(format!("  {}", finding.advice));
            let mut commands = finding.effects.iter().filter_map(|effect| effect.rows(at?)?.command());
            for command in commands.by_ref().take(MOST_COMMANDS) {
                self.line(format!("  All rows: {command} --limit all"));
            }
            if commands.next().is_some() {
                self.line("  The same, with their names, lists the rows of the others.");
            }
        }
    }

    /// Tells the user something that is not the result.
    pub fn note(&self, note: impl Display) {
        // A note must not overtake the lines before it. If this fails, so does the next write.
        _ = self.stdout.borrow_mut().flush();
        let say = || _ = writeln!(io::stderr(), "{}", text::printable(&note.to_string()));
        self.bar.as_ref().map_or_else(say, |bar| bar.suspend(say));
    }

    /// Notes the first few of `errors`, each after its `effect`, and says whether there are any.
    pub fn errors<'a>(&self, effect: &str, errors: impl IntoIterator<Item = &'a Error>) -> bool {
        const MOST_NOTED: usize = 20;
        let mut errors = errors.into_iter().take(MOST_NOTED).peekable();
        let any = errors.peek().is_some();
        errors.for_each(|reason| self.note(format!("error: {effect}: {reason}")));
        any
    }

    /// Gives a note that several queries may bring.
    pub fn note_once(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.note(&note);
            self.notes.insert(note);
        }
    }

    /// Flushes. A reader that has gone, as `head` does, is no error.
    pub fn finish(&mut self) -> Result<()> {
        self.write(|out| out.flush());
        self.require_open()
            .or_else(|reason| if reason.kind == ErrorKind::Cancelled { Ok(()) } else { Err(reason) })
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        self.clear_bar();
    }
}

/// A figure for a table cell; empty if there is none.
pub(super) fn figure(number: Option<impl Into<u64>>) -> String {
    number.map(|number| text::count(number.into())).unwrap_or_default()
}
