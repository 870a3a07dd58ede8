//! `ckptscope history`

use super::ids::IdArgs;
use super::keys::KeyArgs;
use super::session::{OpenArgs, Session};
use super::{Outcome, Output};
use crate::engine::RowSet;
use crate::engine::queries::history::{Histories, History, IdHistory};
use crate::job::history::Point;
use crate::job::lookup::Status;
use crate::job::select::Criteria;
use crate::{Result, text};

/// Follow ids across all the steps in a folder
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ckptscope history runs/ctr user_id 42\n  ckptscope history runs/ctr user_id --where nonfinite"
)]
#[command(mut_arg("ids", |ids| ids.required_unless_present("filter")))]
pub(super) struct Args {
    /// The folder, or any checkpoint of the run
    path: String,
    /// The table or matrix
    table: String,
    #[command(flatten)]
    ids: IdArgs,
    /// Follow the rows that meet a condition at this step, as in `rows`; such as "nonfinite"
    #[arg(long = "where", value_name = "CONDITION", allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["ids", "ids_file"])]
    filter: Vec<String>,
    #[command(flatten)]
    keys: KeyArgs,
    #[command(flatten)]
    open: OpenArgs,
}

pub(super) fn run(args: Args, out: &mut Output) -> Result<Outcome> {
    let (session, table) = Session::open_table(&args.path, &args.table, &args.open, &args.keys, out)?;
    let set = match &args.filter[..] {
        [] => RowSet::Ids(args.ids.read()?),
        filter => RowSet::Matching(Criteria { filter: filter.join(" and "), ..Criteria::default() }),
    };
    let mut json = None;
    let mut is_first = true;
    let mut is_in_doubt = false;
    let head = |Histories { table, alias, id_kind, .. }: &Histories| serde_json::json!({ "table": table, "alias": alias, "id_kind": id_kind });
    let query = History { table, set };
    let reply = session.stream(query, out, |chunk, out| {
        let Histories { table, alias, id_kind, ids } = &chunk;
        is_in_doubt |=
            ids.iter().flat_map(|history| &history.steps).any(|point| point.status == Status::Unknown);
        if out.json {
            json.get_or_insert_with(|| out.start_json_list(&head(&chunk), "ids")).push_all(
                out,
                ids,
                |history| history,
            );
            return Ok(());
        }
        for IdHistory { id, steps } in ids {
            if !std::mem::take(&mut is_first) {
                out.line("");
            }
            out.line(format!("{} in {}", id_kind.spell(id), alias.as_ref().unwrap_or(table)));
            out.table(&[">step", "status", ">norm", ">moved", ">frequency", "notes"], steps.iter().map(row));
        }
        Ok(())
    })?;
    if out.json {
        json.unwrap_or_else(|| out.start_json_list(&head(&reply), "ids")).end(out);
    }
    Ok(Outcome::found_if(is_in_doubt))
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
