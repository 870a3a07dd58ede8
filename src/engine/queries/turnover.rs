//! What became of each table and embedding between two checkpoints.

use std::rc::Rc;
use std::sync::Arc;

use super::diff::{joining, sides};
use crate::engine::{At, Ignored, Job, Pair};
use crate::format::{Checkpoint, Item};
use crate::job::diff::{self, DiffOptions, ItemPair, Structure};
use crate::job::turnover::{self, Change, Turnover};
use crate::table::{KeyedBy, Table};
use crate::{Result, bail};

/// Whether `item` is a table of float vectors, or a matrix of embeddings.
pub(super) fn is_embedding(checkpoint: &Checkpoint, item: Item<'_>) -> bool {
    match item {
        Item::Table(table) => {
            table.elsewhere.is_none() && table.vectors().is_ok_and(|at| table.column(at).dtype.is_float())
        }
        Item::Tensor(tensor, _) => tensor.dtype.is_float() && checkpoint.has_ids(item),
    }
}

/// Which tables and tensors are wanted.
#[derive(Clone, Copy, serde::Serialize)]
pub(super) enum Wanted<'a> {
    /// Every table, and every matrix of embeddings.
    AllBut(&'a Ignored),
    /// Every [embedding](is_embedding).
    Embeddings,
    /// The one that is called so.
    Only(&'a str),
}

impl Wanted<'_> {
    pub fn has(self, checkpoint: &Checkpoint, item: Item<'_>) -> bool {
        match self {
            Self::AllBut(ignored) => checkpoint.has_ids(item) && !ignored.has_in(checkpoint, item.name()),
            Self::Embeddings => is_embedding(checkpoint, item),
            Self::Only(name) => checkpoint.aliases.shown(item.name()) == name,
        }
    }
}

/// What became of the `wanted` tables between the old and the new of `sides`.
pub(super) async fn between(job: &Job, sides: [&At; 2], wanted: Wanted<'_>) -> Result<Rc<Vec<Turnover>>> {
    let compare = async |job: &Job| {
        let part = job.apart();
        let all = compare(&part, sides, wanted).await;
        job.rejoin(&part).await.and(all)
    };
    job.result(&(sides, wanted), compare).await
}

async fn compare(job: &Job, sides: [&At; 2], wanted: Wanted<'_>) -> Result<Vec<Turnover>> {
    let checkpoints =
        [job.checkpoint_without_notes(sides[0]).await?, job.checkpoint_without_notes(sides[1]).await?];
    if let Some(gap) = checkpoints.iter().find_map(|side| side.bundle.gaps.first()) {
        return Err(gap.clone());
    } else if let Some(delta) = checkpoints.iter().find(|side| side.candidate.is_delta()) {
        bail!(
            BadRequest,
            "{} is incremental, and holds only the rows that changed, so it does not tell which ids are gone. Name the folder of its full checkpoint",
            delta.candidate.label
        );
    }
    let tied = [job.tied_matrices(sides[0]).await?, job.tied_matrices(sides[1]).await?];
    let Structure { tables, tensors, .. } = Structure::of(&checkpoints[0], &checkpoints[1]);
    let mut all = Vec::new();
    let mut by_id = Vec::new();
    for pair in tables.into_iter().chain(tensors) {
        let item =
            |side: usize| Some((&*checkpoints[side], checkpoints[side].item(pair.name_on(side)).ok()?));
        let items = || (0..2).filter(|side| pair.present[*side]).filter_map(item);
        let is_left_out = matches!(wanted, Wanted::AllBut(ignored) if items().any(|(side, item)| ignored.has_in(side, item.name())));
        if is_left_out || !items().any(|(side, item)| wanted.has(side, item)) {
            continue;
        }
        let is_embedding =
            matches!(wanted, Wanted::Only(_)) || items().any(|(side, item)| is_embedding(side, item));
        let is_tied = (0..2).any(|side| tied[side].iter().any(|name| name == pair.name_on(side)));
        let turnover = Turnover { pair, is_embedding, change: Ok(None), rekeying: None };
        if turnover.pair.is_common() && is_tied {
            all.extend(by_value(job, sides, turnover).await?);
            continue;
        } else if turnover.pair.is_common() {
            let [old, new] = [0, 1].map(|side| checkpoints[side].table(turnover.pair.name_on(side)));
            by_id.push((all.len(), [old?, new?]));
        }
        all.push(turnover);
    }
    let (numbers, tables): (Vec<usize>, Vec<[Arc<Table>; 2]>) = by_id.into_iter().unzip();
    let new_tables = Vec::from_iter(tables.iter().map(|[_, new]| new.clone()));
    let done = |job: usize, diff: Result<diff::TableDiff>| {
        all[numbers[job]].change = diff.map(|diff| Some(Change::of(&diff, &new_tables[job])))
    };
    // A trend wants the norms too, and this spares it reading the new rows again.
    let options = DiffOptions { with_norms: !matches!(wanted, Wanted::AllBut(_)), ..turnover::options() };
    diff::all_tables(&joining(job), tables, &options, done).await;
    Ok(all)
}

/// Compares a matrix that is tied to values, once for each of its inputs.
async fn by_value(job: &Job, sides: [&At; 2], matrix: Turnover) -> Result<Vec<Turnover>> {
    let name = &matrix.pair.name;
    let mut inputs =
        Vec::from_iter(job.by_each_input(sides[1], name).await?.into_iter().map(|at| at.keyed_by));
    if inputs.len() < 2 {
        inputs = vec![KeyedBy::Model];
    }
    let mut all = Vec::new();
    for keyed_by in &inputs {
        let pair = Pair { sides: sides.map(At::clone), keyed_by: keyed_by.clone(), ..Pair::default() };
        let [old, new] = sides::tables(job, &sides::listed_sides(job, &pair, name).await?).await?;
        let id_kind = if inputs.len() > 1 { new.sought_kind() } else { matrix.pair.id_kind.clone() };
        let mut change = diff::tables(&joining(job), old, new.clone(), &turnover::options())
            .await
            .map(|diff| Some(Change::of(&diff, &new)));
        let [old, new] = sides::tables(job, &sides::sides(job, &pair, name).await?).await?;
        let mut rekeying = None;
        if let Some(tied) = old.tied.as_ref().zip(new.tied.as_ref()) {
            match turnover::rekeying(&joining(job), tied.into()).await {
                Ok(found) => rekeying = found,
                Err(reason) => change = Err(reason),
            }
        }
        all.push(Turnover {
            pair: ItemPair { id_kind, ..matrix.pair.clone() },
            change,
            rekeying,
            ..matrix.clone()
        });
    }
    Ok(all)
}
