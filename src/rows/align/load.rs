//! Reads the columns of an aligned store.

use std::ops::Range;

use crate::Result;
use crate::array::Array;
use crate::rows::batch::BatchColumn;
use crate::rows::fetch::{self, Fetched, State};
use crate::run::Context;
use crate::table::{Alignment, Bulk, ColumnAt, CommonRows, CopiedColumn, Span, Table, steps};

/// The alignment of a `store`, if it knows the rows of `partition`.
pub(in crate::rows) fn covering(table: &Table, store: usize, partition: usize) -> Option<&Alignment> {
    table.stores[store].alignment.as_deref().filter(|alignment| alignment.covers(partition))
}

/// The copy of the column at `at`, and the position of its first row.
fn copy_of(alignment: &Alignment, at: ColumnAt) -> Option<(u64, &CopiedColumn)> {
    let Bulk::Copied { first, columns } = &alignment.bulk else { return None };
    Some((*first, columns[at.column].as_ref().expect("a table is aligned for the columns that are read")))
}

/// Replaces `column` with what the column at `at` has for the table's rows in `span`.
pub(in crate::rows) async fn load_column(
    context: &Context,
    table: &Table,
    alignment: &Alignment,
    span: &Span,
    at: ColumnAt,
    column: &mut BatchColumn,
) -> Result<()> {
    let start = table.primary().position_of(span);
    let positions = start..start + span.len();
    let width = column.width as u64;
    let mut present = match copy_of(alignment, at) {
        Some((first, copy)) => {
            let rows = positions.start - first..positions.end - first;
            column.values = context.reader.read(&copy.values, rows.start * width..rows.end * width).await?;
            match &copy.present {
                Some(flags) => {
                    context.reader.read(flags, rows).await?.bytes.iter().map(|flag| *flag != 0).collect()
                }
                None => vec![true; span.len() as usize],
            }
        }
        None => load_in_order(context, table, alignment, span, at, &mut column.values).await?,
    };
    let searched = alignment.searched_from(start);
    let searched = &searched[..searched.partition_point(|(position, _)| *position < positions.end)];
    let there: Vec<Option<u64>> = searched.iter().map(|(_, found)| found.clone()).collect::<Result<_>>()?;
    let found = fetch::column_at(context, table, at, there.into_iter()).await.to_column()?;
    for (number, (position, _)) in searched.iter().enumerate() {
        let row = (position - start) as usize;
        column.values.overwrite(row * column.width, &found.values, found.elements(number..number + 1));
        present[row] = found.has(number);
    }
    column.present = present.contains(&false).then_some(present);
    column.stored_at = None;
    Ok(())
}

/// Reads the rows of `span` that are in the same order in the store, and gives which those are.
async fn load_in_order(
    context: &Context,
    table: &Table,
    alignment: &Alignment,
    span: &Span,
    at: ColumnAt,
    values: &mut Array,
) -> Result<Vec<bool>> {
    let store = &table.stores[at.store];
    let run = &table.primary().runs[span.run];
    let width = table.column(at).width();
    let mut present = vec![false; span.len() as usize];
    values.clear();
    values.push_blank((span.len() * width) as usize);
    let Some(twin) = store.twin_of(run).map(|twin| &store.runs[twin]) else { return Ok(present) };
    let Some(cells) = &twin.cells[at.column] else { return Ok(present) };
    // The spans of a run read all of its twin between them, which verifies it.
    let row_there = |row: u64| {
        let position = run.first + row;
        match alignment.common_from(position).first().filter(|next| next.position < run.positions().end) {
            _ if row == 0 => 0,
            Some(next) => next.there + position.saturating_sub(next.position) - twin.first,
            None => twin.rows(),
        }
    };
    let start = run.first + span.rows.start;
    let within = |common: &CommonRows| {
        let skipped = start.saturating_sub(common.position);
        let len = (common.len - skipped).min(start + span.len() - common.position - skipped);
        let there = common.there + skipped - twin.first;
        (common.position + skipped - start, there..there + len)
    };
    let common = alignment.common_from(start).iter().take_while(|rows| rows.position < start + span.len());
    let mut wanted = common.map(within).collect::<Vec<(u64, Range<u64>)>>().into_iter().peekable();
    for part in steps(row_there(span.rows.start)..row_there(span.rows.end), 2 * span.len()) {
        let read = context.reader.read(cells, part.start * width..part.end * width).await?;
        while let Some((row, there)) = wanted.peek_mut().filter(|(_, there)| there.start < part.end) {
            let len = there.end.min(part.end) - there.start;
            let from = (there.start - part.start) * width;
            values.overwrite((*row * width) as usize, &read, from as usize..(from + len * width) as usize);
            present[*row as usize..][..len as usize].fill(true);
            *row += len;
            there.start += len;
            wanted.next_if(|(_, there)| there.is_empty());
        }
    }
    Ok(present)
}

/// Puts in `fetched` what a copy of the column at `at` has for the table's rows at `positions`, if there is one.
pub(in crate::rows) async fn add_copied_rows(
    context: &Context,
    table: &Table,
    at: ColumnAt,
    positions: &[u64],
    fetched: &mut Fetched,
) -> Result<()> {
    let Some(alignment) = &table.stores[at.store].alignment else { return Ok(()) };
    let Some((first, copy)) = copy_of(alignment, at) else { return Ok(()) };
    let store = table.primary();
    let is_copied = |(_, position): &(usize, u64)| {
        alignment.covers(store.runs[store.at(*position).0].partition)
            && !store.is_hidden(*position)
            && alignment.searched_from(*position).first().is_none_or(|(next, _)| next != position)
    };
    let (indexes, rows): (Vec<usize>, Vec<u64>) = positions
        .iter()
        .copied()
        .enumerate()
        .filter(is_copied)
        .map(|(index, at)| (index, at - first))
        .unzip();
    let values = context.reader.gather(&copy.values, table.column(at).width(), &rows).await.complete()?;
    let flags = match &copy.present {
        Some(flags) => context.reader.gather(flags, 1, &rows).await.complete()?.bytes,
        None => vec![1; rows.len()],
    };
    let state = fetched.add_state(State::Stored(copy.integrity.clone()));
    let first_row = fetched.add_values(&values, rows.len());
    for (number, index) in indexes.into_iter().enumerate().filter(|(number, _)| flags[*number] != 0) {
        fetched.set(index, state, first_row + number);
    }
    Ok(())
}
