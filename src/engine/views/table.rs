//! Queries about one table's layout.

use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::array::DType;
use crate::engine::queries::list;
use crate::engine::{CommandLine, Job, Query, TableAt};
use crate::rows::buckets;
use crate::table::{IdKind, KeyedBy, Summary};

/// Describes a table: at once, and again when its rows are counted.
#[derive(Serialize, Deserialize)]
pub struct Describe(pub TableAt);

impl Query for Describe {
    type Reply = Summary;

    fn command(&self) -> Option<CommandLine> {
        CommandLine::of_table("ls", &self.0.at.table(&self.0.name))
    }

    async fn answer(self, job: &Job) -> Result<Summary> {
        let table = job.table(&self.0).await?;
        let ledger = &job.context.reader.ledger;
        if table.primary().live_rows().is_none() {
            job.send_partial(table.summary(ledger));
        }
        Ok(list::summary(&table, job.counted_table(&self.0).await, ledger))
    }
}

/// What a table's ids are, and could be.
#[derive(Serialize, Deserialize)]
pub struct DescribeIds(pub TableAt);

#[derive(PartialEq, Serialize, Deserialize)]
pub struct IdFacts {
    /// The inputs that are tied to it.
    pub inputs: Vec<String>,
    /// How it is keyed. With no choice among several inputs, that is by the first.
    pub keyed_by: KeyedBy,
    /// What a lookup takes.
    pub sought: IdKind,
    /// The type of that.
    pub sought_type: DType,
    /// How an id leads to its row, or why nothing does.
    pub remark: Option<String>,
    /// What a user should know of a lookup.
    pub notes: Vec<String>,
    /// The headings of its labels, and how many ids have any.
    pub labels: Option<(Vec<String>, usize)>,
}

impl Query for DescribeIds {
    type Reply = IdFacts;

    async fn answer(self, job: &Job) -> Result<IdFacts> {
        let Self(mut at) = self;
        let stored = job.table(&job.as_stored(&at).await?).await?;
        let ties = if stored.id_kind == IdKind::Stored {
            Rc::default()
        } else {
            job.ties(&at.at, &stored.name).await?
        };
        let distinct = ties.distinct();
        if let (KeyedBy::Model, [first, _, ..]) = (&at.keyed_by, &distinct[..]) {
            at.keyed_by = KeyedBy::Input(first.input.clone());
        }
        let table = job.table(&at).await?;
        let sought = table.tied.as_ref().map_or(table.clone(), |tied| Arc::new(tied.of_values(&[])));
        let labels = job.labels(&at, &sought).await?;
        let tie = table.tied.as_ref().map(|tied| &tied.tie);
        Ok(IdFacts {
            inputs: ties.all().map(|tie| tie.input.clone()).collect(),
            keyed_by: at.keyed_by,
            notes: table.notes.clone(),
            sought: table.sought_kind(),
            sought_type: table.sought_type(),
            remark: tie.map(|tie| tie.describe()).or(ties
                .failures
                .first()
                .cloned()
                .filter(|_| distinct.is_empty())),
            labels: labels.map(|labels| (labels.headings.clone(), labels.len())),
        })
    }
}

/// The rows in each bucket, where the table records that.
#[derive(Serialize, Deserialize)]
pub struct Buckets(pub TableAt);

impl Query for Buckets {
    type Reply = Option<Vec<u64>>;

    async fn answer(self, job: &Job) -> Result<Self::Reply> {
        Ok(buckets::counts(&job.context, &*job.table(&self.0).await?).await)
    }
}
