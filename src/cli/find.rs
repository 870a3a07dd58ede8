//! `ckptscope find`

use super::Outcome;
use super::ids::IdsFileArgs;
use super::keys::VocabularyArg;
use super::output::Output;
use super::session::{OpenArgs, Session};
use crate::engine::Ids;
use crate::engine::queries::find::Find;
use crate::{Result, text};

/// Find which tables have an id
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ckptscope find runs/ctr 42 -7\n  ckptscope find export/1 u_123 --json")]
pub(super) struct Args {
    /// A checkpoint's prefix, any of its files, or its folder
    path: String,
    /// Ids. Each is sought as a number where ids are integers, and as text where they are strings
    #[arg(value_name = "ID", allow_negative_numbers = true, required_unless_present = "ids_file")]
    ids: Vec<String>,
    #[command(flatten)]
    file: IdsFileArgs,
    #[command(flatten)]
    vocabulary: VocabularyArg,
    #[command(flatten)]
    open: OpenArgs,
}

pub(super) fn run(args: Args, out: &mut Output) -> Result<Outcome> {
    let (session, at) = Session::open_with(&args.path, None, &args.open, &args.vocabulary, out)?;
    let ids = Ids { arguments: args.ids, file: args.file.read()?, ..Ids::default() };
    let found = session.ask(Find { at, ids }, out)?;
    if out.json {
        out.json(&found);
    } else {
        let mut lines = Vec::new();
        for row in &found.rows {
            let before = lines.len();
            for (table, status) in found.places(row) {
                lines.push(vec![
                    row.id.clone(),
                    table.shown_name.clone(),
                    table.input.clone().unwrap_or_default(),
                    status,
                ]);
            }
            if lines.len() == before {
                let status = format!("in none of {}", text::counted(found.tables.len() as u64, "table"));
                lines.push(vec![row.id.clone(), String::new(), String::new(), status]);
            }
        }
        out.table(&[">id", "table", "input", "status"], lines);
    }
    found.doubts.iter().for_each(|doubt| out.note(format!("error: some tables may be missing: {doubt}")));
    Ok(Outcome::found_if(!found.doubts.is_empty() || found.rows.iter().any(|row| !row.unknown.is_empty())))
}
