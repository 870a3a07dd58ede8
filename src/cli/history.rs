//! `ckptscope history`

use serde_json::{Value, json};

use super::session::OpenArgs;
use super::{Outcome, Output, Session};
use crate::array::Scalar;
use crate::ids::{Parsed, Spelling};
use crate::job::history::{self, Point};
use crate::job::lookup::Status;
use crate::{Result, text};

/// Follow ids across all the steps in a folder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ckptscope history runs/ctr user_id 42")]
pub(super) struct Args {
    /// The folder, or any checkpoint of the run
    path: String,
    /// The table
    table: String,
    /// Ids: decimal, hex or unsigned 64-bit; for a table with string keys, one key each
    #[arg(value_name = "ID", allow_negative_numbers = true, required = true)]
    ids: Vec<String>,
    /// The ids are feature strings; hash them as DeepRec's feature columns do
    #[arg(long)]
    features: bool,
    #[command(flatten)]
    open: OpenArgs,
}

pub(super) async fn run(args: Args, session: &Session, out: &mut Output) -> Result<Outcome> {
    let (folder, candidate) = session.find(&args.path, out).await?;
    let checkpoint = session.open_candidate(&folder, &candidate, &args.open).await?;
    checkpoint.notes.iter().for_each(|note| out.note(note));
    let table = checkpoint.table(&args.table)?;
    let mut parsed = Parsed::default();
    args.ids
        .iter()
        .try_for_each(|argument| parsed.add_argument(argument, Spelling::of(table.key, args.features)))?;
    parsed.notes.iter().for_each(|note| out.note(note));
    let steps = history::steps(&folder, &candidate);
    let open = async |step: &_| session.open_candidate(&folder, step, &args.open).await;
    let trails = history::trace(&session.context, &steps, open, &table.name, &parsed.ids).await;
    if out.json {
        let ids: Vec<Value> = parsed
            .ids
            .iter()
            .zip(&trails)
            .map(|(id, points)| json!({ "id": id, "steps": points.iter().map(to_json).collect::<Value>() }))
            .collect();
        out.json(&json!({ "table": table.name, "ids": ids }));
    } else {
        for (number, (id, points)) in parsed.ids.iter().zip(&trails).enumerate() {
            (number > 0).then(|| out.line(""));
            out.line(format!("{id} in {}", table.name));
            out.table(&[">step", "status", ">norm", ">moved", ">frequency", "notes"], points.iter().map(row));
        }
    }
    Ok(Outcome::found_if(trails.iter().flatten().any(|point| point.status == Status::Unknown)))
}

fn to_json(point: &Point) -> Value {
    let mut fields = json!(point);
    for (name, figure) in [("norm", point.norm), ("movement", point.movement)] {
        fields[name] = figure.map(|figure| Scalar::F64(figure).to_json()).into();
    }
    fields
}

fn row(point: &Point) -> Vec<String> {
    let figure = |figure: Option<f64>| figure.map(|figure| text::rounded(figure, 4)).unwrap_or_default();
    vec![
        point.step.map_or_else(|| point.checkpoint.clone(), text::count),
        point.status.name().into(),
        figure(point.norm),
        figure(point.movement),
        point.frequency.map(|count| count.to_string()).unwrap_or_default(),
        point.remarks(),
    ]
}
