//! Finds the ids that are stored outside the partition that should hold them.

use std::sync::Arc;

use futures::StreamExt;
use serde::{Deserialize, Serialize};

use super::{Examples, Keep, fetch, prepare, verify};
use crate::Result;
use crate::run::{Context, Round, plan};
use crate::stored::Cells;
use crate::table::{Basis, Partition, Rule, Search, Span, Table};

/// An inferred rule that more than one id in this many breaks is not the table's rule.
const TOO_MANY_MISPLACED: u64 = 5;

/// The table's rule, tested on every id, and the ids that break it.
pub(crate) async fn find(
    context: &Context,
    table: &Arc<Table>,
    keep: Keep,
) -> Result<(Option<Rule>, Examples)> {
    let stated = if let Search::Modulus(Some(modulus)) = table.routing.search {
        Some(Rule::Ranges { modulus, child: 0 })
    } else {
        None
    };
    let mut rule = table.routing.rule.or(stated);
    let mut misplaced = breaking(context, table, rule, keep).await?;
    if misplaced.count == 0 || table.routing.basis == Basis::Stated {
        return Ok((rule, misplaced));
    }
    // The sample may have held nothing that tells two rules apart.
    let store = table.primary();
    let mut sample = prepare::sample(context, table).await;
    let strays = fetch::ids(context, store, &misplaced.positions).await.into_iter().zip(&misplaced.positions);
    sample.extend(
        strays.filter_map(|(id, position)| Some((id?.code(), store.runs[store.at(*position).0].partition))),
    );
    if let Some(other) =
        table.routing.infer(&table.partitions, &sample).rule.filter(|other| Some(*other) != rule)
    {
        let fewer = breaking(context, table, Some(other), keep).await?;
        if fewer.count < misplaced.count {
            (rule, misplaced) = (Some(other), fewer);
        }
    }
    let is_certain = stated.is_some() || matches!(table.routing.search, Search::OneOf(_));
    Ok((
        rule.filter(|_| is_certain || misplaced.count * TOO_MANY_MISPLACED <= store.stored_rows()),
        misplaced,
    ))
}

/// Whether every id is from 0 up and below `bound`, as far as the ids can be read.
pub(crate) async fn are_all_below(context: &Context, table: &Table, bound: u64) -> bool {
    if prepare::sample(context, table).await.iter().any(|(code, _)| *code as u64 >= bound) {
        return false;
    }
    let partitions =
        vec![Partition { buckets: Some(0..bound), ..Partition::default() }; table.partitions.len()];
    let table = Arc::new(Table { partitions, ..table.clone() });
    breaking(context, &table, Some(Rule::RowNumbers), Keep::Examples)
        .await
        .is_ok_and(|outside| outside.count == 0)
}

/// Reads all ids of the table, which verifies them, and gives those that break `rule`.
pub(crate) async fn breaking(
    context: &Context,
    table: &Arc<Table>,
    rule: Option<Rule>,
    keep: Keep,
) -> Result<Examples> {
    let store = table.primary();
    let mut all = Examples::default();
    let sound = |run: usize| context.reader.ledger.of(&store.runs[run].keys).require_undamaged().is_ok();
    let Some(rule) = rule else {
        verify::all(context, store.runs.iter().map(|run| &run.keys)).await;
        return Ok(all);
    };
    let spans = plan::key_tasks(
        store,
        (0..store.runs.len()).filter(|run| sound(*run)).map(|run| store.span(run)).collect(),
    );
    let found: Vec<_> =
        context.run(FindMisplaced { table: table.clone(), rule, spans: spans.clone(), keep }).collect().await;
    for (_, found) in spans.iter().zip(found).filter(|(span, _)| sound(span.run)) {
        all.merge(&found?);
    }
    Ok(all)
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FindMisplaced {
    table: Arc<Table>,
    rule: Rule,
    spans: Vec<Span>,
    keep: Keep,
}

impl Round for FindMisplaced {
    type Output = Examples;

    fn costs(&self) -> Vec<u64> {
        plan::key_costs(self.table.primary(), &self.spans)
    }

    fn cells(&self, task: usize) -> Vec<&Cells> {
        vec![&self.table.primary().runs[self.spans[task].run].keys]
    }

    async fn run(&self, task: usize, context: &Context) -> Result<Examples> {
        let store = self.table.primary();
        let span = &self.spans[task];
        let mut found = Examples::new(self.keep);
        let number = store.runs[span.run].partition;
        let first = store.runs[span.run].first;
        let rule = self.rule;
        let partition = &self.table.partitions[number];
        plan::scan_keys(&context.reader, store, span, |step, keys| {
            if rule.all_fit(&keys.codes, number, partition) {
                return;
            }
            let strays = (first + step.rows.start..)
                .zip(&keys.codes)
                .filter(|(_, code)| !rule.fits(**code, number, partition));
            for (position, _) in strays.filter(|(position, _)| !store.is_hidden(*position)) {
                found.push(position);
            }
        })
        .await?;
        Ok(found)
    }
}
