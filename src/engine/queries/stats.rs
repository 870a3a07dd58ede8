//! Statistics of a table's columns.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::engine::{At, CommandLine, Job, LongQuery, Query, TableAt};
use crate::job::stats::{self, ColumnStats, Figures, Stats};
use crate::json::{self, json_form, number};
use crate::kernel::Moments;
use crate::table::{IdKind, Table};
use crate::{Error, Result};

/// Works out exact statistics. Those of a matrix are of all its rows, whatever values lead to them.
#[derive(Serialize, Deserialize)]
pub struct Statistics {
    /// The table or tensor.
    pub table: TableAt,
    /// The columns, or none for all.
    pub columns: Vec<String>,
}

/// The statistics of one table.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct TableStats {
    /// The table's name.
    pub name: String,
    /// The name that its author gave it, if that differs.
    pub alias: Option<String>,
    /// What the ids of its largest rows are.
    pub id_kind: IdKind,
    /// Its columns.
    pub columns: Vec<ColumnStats>,
}

impl TableStats {
    fn of(table: &Table, stats: Stats) -> Self {
        Self {
            name: table.name.clone(),
            alias: table.alias.clone(),
            id_kind: table.id_kind.clone(),
            columns: stats.columns,
        }
    }

    fn to_json(&self) -> Value {
        let columns: Value = self.columns.iter().map(column_json).collect();
        json!({ "name": self.name, "alias": self.alias, "columns": columns })
    }
}

json_form!(TableStats);

fn column_json(stats: &ColumnStats) -> Value {
    let dimension = |moments: &Moments| match moments.count {
        0 => json!({ "mean": null, "std": null }),
        _ => json!({ "mean": number(moments.mean), "std": number(moments.std()) }),
    };
    json::merged([
        json!({ "name": stats.column.name, "dtype": stats.column.dtype, "shape": stats.column.shape }),
        stats.figures.to_json(),
        json!({
            "zero_rows": stats.zero_rows,
            "histogram": stats.values,
            "norm_histogram": stats.norms,
            "age_histogram": stats.ages.as_ref().map(|(_, bins)| bins),
            "dimensions": stats.dimensions.iter().map(dimension).collect::<Value>(),
            "dead_dimensions": stats.dead_dimensions(),
            "largest_norms": stats.largest.iter().map(|(norm, id)| json!({ "id": id, "norm": norm })).collect::<Value>(),
            "partitions": stats.partitions.iter().map(Figures::to_json).collect::<Value>(),
            "skipped": stats.skipped,
        }),
    ])
}

impl Query for Statistics {
    type Reply = TableStats;

    fn command(&self) -> Option<CommandLine> {
        let table = self.table.at.bare().table(&self.table.name);
        let line = CommandLine::of_table("stats", &table).filter(|_| !self.table.filtered)?;
        Some(line.columns(&self.columns))
    }

    async fn answer(self, job: &Job) -> Result<TableStats> {
        let step = job.checkpoint(&self.table.at).await?.step;
        let at = job.as_stored(&self.table).await?;
        let table = job.counted_table(&at).await?;
        job.note(&table.notes);
        let named = |stats: Stats| TableStats::of(&table, stats);
        let scan = async |job: &Job| {
            let partial = |so_far: &dyn Fn() -> Stats| job.offer_partial(|| named(so_far()));
            Ok(named(
                stats::of(&job.context, &table, &table.columns_named(&self.columns)?, step, &partial).await,
            ))
        };
        Ok(Rc::unwrap_or_clone(job.result(&(&at, &self.columns), scan).await?))
    }
}

/// Works out the statistics of every table, and of every other weight with its slots.
#[derive(Serialize, Deserialize)]
pub struct AllStatistics(pub At);

/// The statistics of some tables, or of some tensors. Those of tables come first.
#[derive(Serialize, Deserialize)]
pub struct SomeStats {
    /// Whether they are tables. A matrix that is tied to values is one.
    pub are_tables: bool,
    /// The statistics.
    pub stats: Vec<TableStats>,
}

impl Query for AllStatistics {
    /// Why some have no statistics.
    type Reply = Vec<Error>;

    fn command(&self) -> Option<CommandLine> {
        CommandLine::of_checkpoint("stats", &self.0)
    }

    async fn answer(self, job: &Job) -> Result<Vec<Error>> {
        /// How many are worked out before any is sent.
        const TOGETHER: usize = 2048;
        let checkpoint = job.checkpoint(&self.0).await?;
        let tied = job.tied_matrices(&self.0).await?;
        let tables: Vec<&str> = checkpoint
            .tables
            .iter()
            .map(|table| &*table.name)
            .chain(tied.iter().map(String::as_str))
            .collect();
        let weights = checkpoint.weights().map(|tensor| &*tensor.name);
        let tensors: Vec<&str> =
            weights.filter(|name| tied.binary_search_by(|tied| (**tied).cmp(name)).is_err()).collect();
        let mut failures = checkpoint.bundle.gaps.clone();
        for (are_tables, names) in [(true, tables), (false, tensors)] {
            for names in names.chunks(TOGETHER) {
                let tables: Vec<_> =
                    names.iter().map(|name| checkpoint.table(name)).collect::<Result<_>>()?;
                let mut stats = Vec::new();
                for (found, table) in
                    stats::of_all(&job.context, tables.clone(), checkpoint.step).await.into_iter().zip(tables)
                {
                    match found {
                        Ok(found) => stats.push(TableStats::of(&table, found)),
                        Err(reason) => failures.push(reason.within(table.shown_name())),
                    }
                }
                job.send(SomeStats { are_tables, stats }).await?;
            }
        }
        Ok(failures)
    }
}

impl LongQuery for AllStatistics {
    type Chunk = SomeStats;
}
