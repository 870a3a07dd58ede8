//! Every copy of some rows' ids. A lookup stops at the first partition that has one.

use std::sync::Arc;

use super::{Condition, ListedFigures, Matches, Measure, RankKey, select};
use crate::array::KeySet;
use crate::rows::fetch;
use crate::run::Context;
use crate::table::Table;
use crate::{Result, limits};

/// The rows of `table` that have the ids of `matches`, with those of one id together.
pub(super) async fn of(context: &Context, table: &Arc<Table>, mut matches: Matches) -> Result<Matches> {
    let store = table.primary();
    let count = matches.selection.count(store);
    limits::check("rows with their copies", count, limits::RANKED)?;
    let positions = matches.selection.positions(store, 0..count);
    let ids = KeySet::from(fetch::keys(context, store, &positions).await.in_order()?);
    let figures = (0..ids.keys().len()).map(|number| number as f64).collect();
    let measure = Measure::Listed(Arc::new(ListedFigures { ids, figures }));
    let conditions = vec![Condition::at_least(measure.clone(), 0.0)];
    let order = RankKey { measure, ascending: true, count: limits::RANKED as usize, except: Vec::new() };
    let spans = (0..store.runs.len()).map(|run| store.span(run)).collect();
    let mut copies = select(context, table, conditions, Some(order), spans).await;
    limits::check("rows with their copies", copies.matching, limits::RANKED)?;
    matches.doubts.retain(|doubt| !copies.doubts.contains(doubt));
    copies.doubts.append(&mut matches.doubts);
    copies.measured = matches.measured;
    Ok(copies)
}
