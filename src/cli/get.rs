//! `ckptscope get`

use super::ids::IdArgs;
use super::keys::{KeyArgs, LabelArgs};
use super::session::{OpenArgs, Session};
use super::{Outcome, Output, rows};
use crate::engine::RowSet;
use crate::engine::queries::rows::{Line, Lines, Rows};
use crate::rows::fetch::RowValue;
use crate::{Result, text};

/// Show what is stored for ids, and which partition holds them
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ckptscope get runs/ctr user_id 42 -7 0xff\n  ckptscope get runs/ctr user_id --ids-file ids.csv --json\n  ckptscope get runs/ctr query --features \"red shoes\"\n  ckptscope get export/1 user_emb u_123 --labels users.csv"
)]
pub(super) struct Args {
    /// A checkpoint's prefix, any of its files, or its folder
    path: String,
    /// The table or matrix
    table: String,
    #[command(flatten)]
    ids: IdArgs,
    #[command(flatten)]
    keys: KeyArgs,
    #[command(flatten)]
    labels: LabelArgs,
    #[command(flatten)]
    open: OpenArgs,
}

pub(super) fn run(args: Args, out: &mut Output) -> Result<Outcome> {
    let (session, table) = Session::open_table(&args.path, &args.table, &args.open, &args.keys, out)?;
    let table = args.labels.apply(&session, table, out)?;
    let query = Rows { table, set: RowSet::Ids(args.ids.read()?), range: 0..u64::MAX };
    let (_, is_in_doubt) = rows::print_all(&session, query, out, |_, lines, out| print(lines, out))?;
    Ok(Outcome::found_if(is_in_doubt))
}

fn print(
    Lines { columns, id_kind, label_headings, modulus_is_inferred, lines, .. }: &Lines,
    out: &mut Output,
) {
    let width = columns
        .iter()
        .map(|column| &column.name)
        .chain(label_headings)
        .map(|name| name.chars().count())
        .max()
        .unwrap_or(0);
    for line in lines {
        let Line::Id { answer, feature, labels } = line else { continue };
        let feature = feature.as_ref().map(|feature| format!(" (hash of {feature:?})")).unwrap_or_default();
        let count =
            answer.count.map(|count| format!(", seen {}", text::counted(count.max(0) as u64, "time")));
        let integrity =
            answer.row.as_ref().map(|row| format!(", {}", row.integrity().label())).unwrap_or_default();
        out.line(format!(
            "{}{feature}: {}{}{integrity}",
            id_kind.spell(&answer.id),
            answer.status.name(),
            count.unwrap_or_default()
        ));
        for remark in answer.reason.iter().chain(&answer.route(*modulus_is_inferred)) {
            out.line(format!("  {remark}"));
        }
        for (heading, label) in label_headings.iter().zip(labels) {
            out.line(format!("  {heading:width$}  {label}"));
        }
        for (column, value) in
            columns.iter().zip(line.row().or(line.fallback()).iter().flat_map(|row| &row.cells))
        {
            let shown = match (value, value.undamaged()) {
                (_, Some(array)) => format!("[{}]", text::join(array.iter())),
                (RowValue::Stored(array, _), _) => format!("DAMAGED [{}]", text::join(array.iter())),
                (RowValue::Missing, _) => "missing".into(),
                (RowValue::Unreadable(_), _) => "unreadable".into(),
            };
            out.line(format!("  {:width$}  {shown}", column.name));
        }
    }
}
