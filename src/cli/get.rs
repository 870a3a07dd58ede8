//! `ckptscope get`

use std::io::Read;

use serde_json::{Map, Value, json};

use super::session::OpenArgs;
use super::{Outcome, Output, Session};
use crate::ids::{Parsed, Spelling};
use crate::job::fetch::Cell;
use crate::job::lookup::{self, Answer, Status};
use crate::job::prepare;
use crate::table::Table;
use crate::{Result, bail, error, limits, text};

/// Far more than the most ids take, with other columns beside them.
const LARGEST_IDS_FILE: u64 = 512 << 20;
/// Rows that are read, and printed, at a time.
const CHUNK_BYTES: u64 = 16 << 20;

/// Show what is stored for ids, and which partition holds them
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ckptscope get runs/ctr user_id 42 -7 0xff\n  ckptscope get runs/ctr user_id --ids-file ids.csv --json\n  ckptscope get runs/ctr query --features \"red shoes\""
)]
pub(super) struct Args {
    /// A checkpoint's prefix, any of its files, or its folder
    path: String,
    /// The table
    table: String,
    /// Ids: decimal, hex or unsigned 64-bit; for a table with string keys, one key each
    #[arg(value_name = "ID", allow_negative_numbers = true, required_unless_present = "ids_file")]
    ids: Vec<String>,
    /// Read ids from a text or CSV file; - is standard input
    #[arg(long, value_name = "FILE")]
    ids_file: Option<String>,
    /// The file's column of ids: its heading, its number from 1, or `all`
    #[arg(long, value_name = "COLUMN", requires = "ids_file")]
    ids_column: Option<String>,
    /// The ids are feature strings; hash them as DeepRec's feature columns do
    #[arg(long)]
    features: bool,
    #[command(flatten)]
    open: OpenArgs,
}

pub(super) async fn run(args: Args, session: &Session, out: &mut Output) -> Result<Outcome> {
    let (checkpoint, context) = (session.open(&args.path, &args.open, out).await?, &session.context);
    let table = checkpoint.table(&args.table)?;
    let parsed = parse(&args, Spelling::of(table.key, args.features))?;
    parsed.notes.iter().chain(&table.notes).for_each(|note| out.note(note));
    let table = prepare::for_lookup(context, table).await;
    let sought = lookup::search(context, &table, &parsed.ids).await?;
    let head = json!({ "checkpoint": checkpoint.candidate.label, "table": table.name, "routing": table.routing.to_string(), "notes": table.notes });
    let mut rows = out.json.then(|| out.start_json_list(&head, "rows"));
    let (mut features, mut unknown) = (parsed.features.iter(), false);
    let row_bytes: u64 = table.columns().map(|(_, column)| column.row_bytes() + 256).sum();
    for chunk in sought.chunks((CHUNK_BYTES / row_bytes.max(256)).max(1) as usize) {
        let answers = lookup::answer(context, &table, chunk).await;
        unknown |= answers.iter().any(|answer| answer.status == Status::Unknown);
        let answers: Vec<_> = answers.into_iter().map(|answer| (answer, features.next())).collect();
        match &mut rows {
            Some(rows) => rows.push_all(out, answers, |(answer, feature)| to_json(&table, &answer, feature)),
            None => answers.iter().for_each(|(answer, feature)| print(&table, answer, *feature, out)),
        }
        if out.is_closed() {
            break;
        }
    }
    rows.inspect(|rows| rows.end(out));
    Ok(Outcome::found_if(unknown))
}

fn parse(args: &Args, spelling: Spelling) -> Result<Parsed> {
    let mut parsed = Parsed::default();
    args.ids.iter().try_for_each(|argument| parsed.add_argument(argument, spelling))?;
    if let Some(path) = &args.ids_file {
        let file: std::io::Result<Box<dyn Read>> = if path == "-" {
            Ok(Box::new(std::io::stdin()))
        } else {
            std::fs::File::open(path).map(|file| Box::new(file) as _)
        };
        let text = file.and_then(|file| std::io::read_to_string(file.take(LARGEST_IDS_FILE + 1))).map_err(
            |cause| match cause.kind() {
                std::io::ErrorKind::InvalidData => error!("{path} is not UTF-8 text. Save it as CSV UTF-8"),
                _ => error!("{path}: {cause}"),
            },
        )?;
        limits::check("bytes", text.len() as u64, LARGEST_IDS_FILE)
            .and_then(|()| parsed.add_file(&text, spelling, args.ids_column.as_deref()))
            .map_err(|e| e.within(path))?;
    }
    if parsed.ids.is_empty() {
        bail!("no ids were given");
    }
    Ok(parsed)
}

fn to_json(table: &Table, answer: &Answer, feature: Option<&String>) -> Map<String, Value> {
    let mut fields = Map::from_iter([
        ("id".into(), json!(answer.id)),
        ("status".into(), answer.status.name().into()),
        ("columns".into(), json!({})),
    ]);
    fields.extend(answer.row.iter().flat_map(|row| row.to_json(table.columns().map(|(_, column)| column))));
    let more = [
        ("reason", json!(answer.reason)),
        ("count", json!(answer.count)),
        ("feature", json!(feature)),
        ("bucket", json!(answer.bucket)),
        ("home", json!(answer.home)),
        ("copies", json!(answer.copies)),
    ];
    fields.extend(
        more.into_iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.into(), value)),
    );
    fields
}

fn print(table: &Table, answer: &Answer, feature: Option<&String>, out: &mut Output) {
    let feature = feature.map(|feature| format!(" (hash of {feature:?})")).unwrap_or_default();
    let count = answer
        .count
        .map(|count| format!(", seen {}", text::counted(count.max(0) as u64, "time")))
        .unwrap_or_default();
    let integrity =
        answer.row.as_ref().map(|row| format!(", {}", row.integrity().label())).unwrap_or_default();
    out.line(format!("{}{feature}: {}{count}{integrity}", answer.id, answer.status.name()));
    answer
        .reason
        .iter()
        .chain(&answer.route(table.routing.modulus_is_inferred()))
        .for_each(|line| out.line(format!("  {line}")));
    let width = table.columns().map(|(_, column)| column.name.chars().count()).max().unwrap_or(0);
    for ((_, column), cell) in table.columns().zip(answer.row.iter().flat_map(|row| &row.cells)) {
        let shown = match (cell, cell.sound()) {
            (_, Some(array)) => format!("[{}]", text::join(array.iter())),
            (Cell::Stored(array, _), _) => format!("DAMAGED [{}]", text::join(array.iter())),
            (Cell::Missing, _) => "missing".into(),
            (Cell::Unreadable(_), _) => "unreadable".into(),
        };
        out.line(format!("  {:width$}  {shown}", column.name));
    }
}
