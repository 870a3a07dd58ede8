//! Lists of rows, and the part of one that is on screen.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use ckptscope::Result;
use ckptscope::array::Id;
use ckptscope::ids::{Parsed, Spelling};
use ckptscope::job::Selection;
use ckptscope::job::fetch::{self, Row};
use ckptscope::job::lookup::{self, Sought, Status};
use ckptscope::table::Table;
use serde::{Deserialize, Serialize};

use super::{Query, TableAt};
use crate::worker::Job;

/// Which of a table's rows. The engine works a list out once and keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum List {
    All,
    /// The ids in some pasted text, whether they have rows or not.
    Ids {
        text: Rc<str>,
        features: bool,
    },
}

pub enum Listed {
    Rows(Selection),
    Ids(Vec<Sought>, Parsed),
}

impl List {
    /// The command that lists the same rows.
    fn command(&self, table: &TableAt) -> Option<String> {
        let (path, name) = (&*table.at.path(), &*table.name);
        match self {
            Self::All => super::remote::command(&["ls", path, name]),
            Self::Ids { text, features } => {
                let one = text.len() < 200 && text.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
                let ids: &[&str] = if one { &["--", text] } else { &["--ids-file", "FILE"] };
                let flags = features.then_some("--features");
                super::remote::command(&[&["get", path, name], flags.as_slice(), ids].concat())
            }
        }
    }
    /// The table, and its rows in this list.
    pub async fn resolve(&self, job: &Job, at: &TableAt) -> Result<(Arc<Table>, Rc<Listed>)> {
        let table = if matches!(self, Self::Ids { .. }) {
            job.table(at).await?
        } else {
            job.counted_table(at).await?
        };
        let list = async {
            Ok(match self {
                Self::All => Listed::Rows(Selection::All),
                Self::Ids { text, features } => {
                    let mut parsed = Parsed::default();
                    parsed.add_pasted(text, Spelling::of(table.key, *features))?;
                    Listed::Ids(lookup::search(&job.context, &table, &parsed.ids).await?, parsed)
                }
            })
        };
        let listed = job.session.results.get(&(at, self), list).await?;
        Ok((table, listed))
    }
}

/// Works a list out, and counts it.
#[derive(Serialize, Deserialize)]
pub struct Count(pub TableAt, pub List);

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Counted {
    pub rows: u64,
    /// For pasted ids, how many have each status.
    pub statuses: Vec<(Status, u64)>,
    pub notes: Vec<String>,
}

impl Query for Count {
    type Reply = Counted;

    fn command(&self) -> Option<String> {
        self.1.command(&self.0)
    }

    async fn answer(self, job: &Job) -> Result<Counted> {
        let (table, listed) = self.1.resolve(job, &self.0).await?;
        Ok(match &*listed {
            Listed::Rows(selection) => {
                Counted { rows: selection.count(table.primary()), statuses: Vec::new(), notes: Vec::new() }
            }
            Listed::Ids(sought, parsed) => {
                // Only reading a row shows whether it is damaged. A short list is read now, so the tally is final.
                let statuses: Vec<Status> = match sought.len() {
                    ..=64 => lookup::answer(&job.context, &table, sought)
                        .await
                        .iter()
                        .map(|answer| answer.status)
                        .collect(),
                    _ => sought
                        .iter()
                        .map(|sought| sought.status_given(&table, &job.context.reader.ledger))
                        .collect(),
                };
                let tally = |status| (status, statuses.iter().filter(|own| **own == status).count() as u64);
                let tallies = [Status::Found, Status::Filtered, Status::Absent, Status::Unknown].map(tally);
                Counted {
                    rows: sought.len() as u64,
                    statuses: tallies.into_iter().filter(|(_, count)| *count > 0).collect(),
                    notes: parsed.notes.clone(),
                }
            }
        })
    }
}

/// Reads some of a list.
#[derive(Serialize, Deserialize)]
pub struct Lines(pub TableAt, pub List, pub Range<u64>);

/// One line of a list.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// Its number in the list.
    pub number: u64,
    pub id: Option<Id>,
    pub row: Option<Row>,
    /// For a pasted id, what became of it.
    pub status: Option<Status>,
    /// What it was ranked by.
    pub score: Option<f64>,
    /// Why it has its status.
    pub reason: Option<String>,
    /// How it got where it is.
    pub route: Vec<String>,
}

impl Query for Lines {
    type Reply = Vec<Line>;

    async fn answer(self, job: &Job) -> Result<Vec<Line>> {
        let Self(at, list, range) = self;
        let (table, listed) = list.resolve(job, &at).await?;
        Ok(match &*listed {
            Listed::Rows(selection) => {
                let rows =
                    fetch::rows(&job.context, &table, &selection.positions(table.primary(), range.clone()))
                        .await;
                let line = |(number, row): (u64, Row)| Line {
                    number,
                    id: row.id(),
                    status: None,
                    score: selection.score(number),
                    reason: row.integrity().sound().err().map(|reason| reason.0),
                    route: vec![format!("stored in {}", row.place)],
                    row: Some(row),
                };
                range.zip(rows).map(line).collect()
            }
            Listed::Ids(sought, parsed) => {
                let within = |number: u64| number.min(sought.len() as u64) as usize;
                let answers =
                    lookup::answer(&job.context, &table, &sought[within(range.start)..within(range.end)])
                        .await;
                let line = |(number, answer): (u64, lookup::Answer)| {
                    let feature = parsed
                        .features
                        .get(number as usize)
                        .map(|feature| format!("the hash of {feature:?}"));
                    let route = feature
                        .into_iter()
                        .chain(answer.route(table.routing.modulus_is_inferred()))
                        .collect();
                    Line {
                        number,
                        id: Some(answer.id),
                        row: answer.row,
                        status: Some(answer.status),
                        score: None,
                        reason: answer.reason,
                        route,
                    }
                };
                range.zip(answers).map(line).collect()
            }
        })
    }
}
