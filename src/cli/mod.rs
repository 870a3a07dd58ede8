//! The command: arguments and printing. Each subcommand has a file, which turns arguments into a query and
//! prints the reply.

mod check;
mod diff;
mod export;
mod files;
mod find;
mod get;
mod history;
mod ids;
mod json;
mod keys;
mod ls;
mod map;
mod output;
mod report;
mod rows;
mod serve;
mod session;
mod show;
mod signals;
mod stats;
mod synth;
mod tree;
mod trend;
mod what_if;

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};
use output::Output;

use crate::problem::{Problem, Severity};
use crate::storage::spell_name;
use crate::{ErrorKind, Result};

const EXAMPLES: &str = "\
Examples:
  ckptscope ls runs/ctr                      tables and tensors of the newest checkpoint
  ckptscope ls runs/ctr user_id              one table's partitions
  ckptscope ls runs --checkpoints            every checkpoint under a folder
  ckptscope get runs/ctr user_id 42 -7       what is stored for these ids
  ckptscope get export/1 user_emb u_123      the same by a model's own names and values
  ckptscope find runs/ctr 42                 which tables have this id
  ckptscope check runs/ctr                   is it sound, and if not, why
  ckptscope check runs/ctr --all-steps       the last sound step of a run
  ckptscope trend runs/ctr                   each embedding, step by step
  ckptscope ls s3://models/ctr               the same from a store, or by http(s) URL
  ckptscope serve runs                       browse this host's checkpoints in the viewer
  ckptscope diff runs/ctr                    ids added, removed and changed since the step before
  ckptscope export runs/ctr user_id -o users.parquet

PATH is a checkpoint's prefix, any of its files, or a folder (the newest checkpoint there), local or by URL.
A table may be named by whole parts of its name, as user_id for input_layer/user_id, if no other fits.
Exit status: 0 fine, 1 an error or difference was found, 2 could not run.";

/// Look inside TensorFlow and PyTorch checkpoints and their embedding tables, at any size.
#[derive(Parser)]
#[command(name = "ckptscope", version, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    Ls(ls::Args),
    Get(get::Args),
    Find(find::Args),
    Check(check::Args),
    Stats(stats::Args),
    Rows(rows::Args),
    Similar(rows::SimilarArgs),
    Map(map::Args),
    WhatIf(what_if::Args),
    Show(show::Args),
    Tree(tree::Args),
    Files(files::Args),
    Serve(serve::Args),
    Diff(diff::Args),
    History(history::Args),
    Trend(trend::Args),
    Export(export::Args),
    Synth(synth::Args),
    /// Print a shell's completion script
    #[command(after_help = "Examples:
  ckptscope completions bash > ~/.local/share/bash-completion/completions/ckptscope
  ckptscope completions fish > ~/.config/fish/completions/ckptscope.fish")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// How a command that ran has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Fine,
    /// It found an error or a difference.
    Found,
}

impl Outcome {
    fn found_if(found: bool) -> Self {
        if found { Self::Found } else { Self::Fine }
    }

    fn of_problems(problems: &[Problem]) -> Self {
        Self::found_if(problems.iter().any(|problem| problem.severity == Severity::Error))
    }
}

fn run(command: Command, out: &mut Output) -> Result<Outcome> {
    match command {
        Command::Ls(args) => ls::run(args, out),
        Command::Get(args) => get::run(args, out),
        Command::Find(args) => find::run(args, out),
        Command::Map(args) => map::run(args, out),
        Command::Check(args) => check::run(args, out),
        Command::Stats(args) => stats::run(args, out),
        Command::Rows(args) => rows::run(args, out),
        Command::Similar(args) => rows::similar(args, out),
        Command::WhatIf(args) => what_if::run(args, out),
        Command::Show(args) => show::run(args, out),
        Command::Tree(args) => tree::run(args, out),
        Command::Files(args) => files::run(args, out),
        Command::Serve(args) => serve::run(&args, out),
        Command::Diff(args) => diff::run(args, out),
        Command::History(args) => history::run(args, out),
        Command::Trend(args) => trend::run(args, out),
        Command::Export(args) => export::run(args, out),
        Command::Synth(args) => synth::run(&args, out),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "ckptscope", &mut script);
            out.write(|stdout| stdout.write_all(&script));
            Ok(Outcome::Fine)
        }
    }
}

/// Runs the command with these arguments, of which the first is its name, and gives its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli =
        Cli::parse_from(arguments.into_iter().map(|argument| {
            argument.into_string().unwrap_or_else(|bytes| spell_name(bytes.as_encoded_bytes()))
        }));
    let mut out = Output::new(cli.json);
    signals::clean_up_on_signals();
    let outcome = run(cli.command, &mut out);
    match outcome.and_then(|outcome| out.finish().map(|()| outcome)) {
        Ok(outcome) => u8::from(outcome == Outcome::Found),
        // The reader of the output has gone, as `head` does.
        Err(reason) if reason.kind == ErrorKind::Cancelled => 0,
        Err(reason) => {
            out.note(format!("error: {reason}"));
            2
        }
    }
}
