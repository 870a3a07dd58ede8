//! Findings about ids: misplaced, repeated, or different in a slot. Ids that fail their checksum are left out.

use std::sync::Arc;

use super::{unreadable, with_rows};
use crate::problem::{Problem, ProblemKind};
use crate::rows::by_id::Homes;
use crate::rows::repeats::{self, Repeats};
use crate::rows::slot_ids::{self, SlotIds};
use crate::rows::{Keep, buckets, misplaced, prepare, verify};
use crate::run::Context;
use crate::table::{Basis, ColumnAt, IdKind, Rule, Table};
use crate::{Result, text};

pub(super) async fn examine(context: &Context, table: &Arc<Table>) -> Vec<Problem> {
    if table.id_kind == IdKind::RowNumbers {
        return Vec::new();
    } else if table.has_permuted_ids()
        && let Ok(ids) = prepare::for_scan(context, Arc::new(table.ids_as_stored())).await
    {
        return Box::pin(examine(context, &ids)).await;
    }
    let mut problems = Vec::new();
    if !table.restore.reads_whole {
        problems.extend(outside_buckets(context, table).await);
    }
    if let Err(reason) = find(context, table, &mut problems).await {
        // Damage is reported with the checksums.
        let sound = table
            .stores
            .iter()
            .flat_map(|store| &store.runs)
            .all(|run| context.reader.ledger.of(&run.keys).require_undamaged().is_ok());
        if sound {
            problems.push(unreadable(&reason).about(&table.name));
        }
    }
    problems
}

/// A restore that reads bucket by bucket never loads the rows that the buckets' offsets leave out.
async fn outside_buckets(context: &Context, table: &Table) -> Option<Problem> {
    for (number, store) in table.stores.iter().enumerate() {
        let outside = buckets::outside(context, store, Keep::Examples).await;
        if outside.count > 0 {
            let (slot, place) = slot_of(table, number);
            let message = format!(
                "{} of the {} of {place} lie outside its bucket offsets",
                text::count(outside.count),
                text::counted(store.stored_rows(), "row"),
            );
            let advice = "A restore goes by the offsets, so these rows are never restored, and it raises no error. They \
                          can be read here: export them, and load them again.";
            let problem = Problem::error(ProblemKind::RowsOutsideOffsets, message, advice)
                .listed_by(of_slot("outside_offsets", &slot));
            let problem = Problem { column: slot, ..problem };
            return Some(with_rows(context, problem, table, store, &outside).await);
        }
    }
    None
}

async fn find(context: &Context, table: &Arc<Table>, problems: &mut Vec<Problem>) -> Result<()> {
    let (rule, misplaced) = misplaced::find(context, table, Keep::Examples).await?;
    let name = &table.name;
    let outcomes = &table.restore.outcomes;
    if let Some(rule) = rule
        && misplaced.count > 0
    {
        let inferred = if table.routing.basis == Basis::Stated { "" } else { ", inferred" };
        let message = format!(
            "{name} has {} outside the partition that should hold it ({rule}{inferred})",
            text::counted(misplaced.count, "id")
        );
        let problem = outcomes.misplaced_id.problem(ProblemKind::MisplacedId, message).listed_by("misplaced");
        problems.push(with_rows(context, problem, table, table.primary(), &misplaced).await);
    } else if rule.is_none() && table.partitions.len() > 1 && table.primary().stored_rows() > 0 {
        let advice =
            "Not a fault: the table may be routed by code of its own. Lookups here search every partition.";
        problems.push(
            Problem::info(
                ProblemKind::UnknownRouting,
                format!("no known rule fits the ids of {name}, so misplaced ones cannot be told"),
                advice,
            )
            .about(name),
        );
    }
    if let Some((kept_by, when)) = &table.restore.keeps_by {
        let dropped = misplaced::breaking(context, table, Some(*kept_by), Keep::Examples).await?;
        if dropped.count > 0 {
            let message = format!("a restore may drop {} of {name}", text::counted(dropped.count, "id"));
            let problem = Problem::warning(ProblemKind::DroppedByRestore, message, when);
            problems.push(with_rows(context, problem, table, table.primary(), &dropped).await);
        }
    }
    // Where every id is at home, equal ids are in one partition.
    let is_correctly_routed =
        rule.is_some_and(Rule::is_total) && misplaced.count == 0 && table.overlaps().is_empty();
    let homes = if is_correctly_routed { Homes::Verified } else { Homes::Untested };
    let repeats = repeats::find(context, table, 0, homes, Keep::Examples).await?;
    let has_repeats = repeats.surplus > 0;
    problems.extend(repeated(table, 0, repeats));
    slot_findings(context, table, has_repeats, problems).await
}

/// The slot that store `number` holds, unless it is the first, and what to call the store.
fn slot_of(table: &Table, number: usize) -> (Option<String>, String) {
    let column =
        table.stores[number].columns.first().filter(|_| number > 0).map(|column| column.name.clone());
    let place = column.as_ref().map_or(table.name.clone(), |column| format!("{column} of {}", table.name));
    (column, place)
}

/// The condition `word`, for the rows of a `slot` if there is one.
fn of_slot(word: &str, slot: &Option<String>) -> String {
    slot.as_ref().map_or(word.into(), |slot| format!("{word}({slot})"))
}

fn repeated(table: &Table, number: usize, Repeats { surplus, ids, .. }: Repeats) -> Option<Problem> {
    let (column, place) = slot_of(table, number);
    let message = format!("{place} has {} with an id that is already stored", text::counted(surplus, "row"));
    let problem = table.restore.outcomes.duplicate_id.problem(ProblemKind::DuplicateId, message);
    let problem = problem.listed_by(of_slot("duplicate", &column));
    (surplus > 0).then(|| Problem { ids, count: Some(surplus), column, ..problem.about(&table.name) })
}

async fn slot_findings(
    context: &Context,
    table: &Arc<Table>,
    has_repeats: bool,
    problems: &mut Vec<Problem>,
) -> Result<()> {
    let is_sound = |store: &usize| {
        table.require_undamaged(&context.reader.ledger, &[ColumnAt { store: *store, column: 0 }]).is_ok()
    };
    let stores =
        (1..table.stores.len()).filter(|store| !table.stores[*store].has_checksums_of(table.primary()));
    // Comparing may be what shows a slot to be damaged, and the others are then compared without it.
    let mut compared = loop {
        let sound: Vec<usize> = stores.clone().filter(is_sound).collect();
        let compared = slot_ids::compare(context, table, &sound, has_repeats, Keep::Examples).await;
        if compared.is_ok() || sound.iter().all(is_sound) {
            break compared?;
        }
    };
    for number in stores {
        if !is_sound(&number) {
            // Only the repeats in its sound runs can be told.
            verify::all(context, table.stores[number].runs.iter().map(|run| &run.keys)).await;
            problems.extend(repeated(
                table,
                number,
                repeats::find(context, table, number, Homes::Untested, Keep::Examples).await?,
            ));
            continue;
        }
        let Some(SlotIds { lacking, extra, repeats }) = compared.remove(&number) else { continue };
        problems.extend(repeated(table, number, repeats));
        let (column, place) = slot_of(table, number);
        let outcomes = &table.restore.outcomes;
        let sides = [
            (lacking, 0, &outcomes.slot_lacks_ids, ProblemKind::SlotLacksIds, ["lacks", "the table has"]),
            (extra, number, &outcomes.slot_extra_ids, ProblemKind::SlotExtraIds, ["has", "the table lacks"]),
        ];
        for (rows, store, outcome, kind, [verb, other]) in
            sides.into_iter().filter(|(rows, ..)| rows.count > 0)
        {
            let message = format!("{place} {verb} {} that {other}", text::counted(rows.count, "id"));
            let condition = of_slot(if store == 0 { "lacks" } else { "extra" }, &column);
            let problem = outcome.problem(kind, message).listed_by(condition);
            let problem = with_rows(context, problem, table, &table.stores[store], &rows).await;
            problems.push(Problem { column: column.clone(), ..problem });
        }
    }
    Ok(())
}
