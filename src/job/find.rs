//! Which of many tables have an id.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::lookup::{self, Status};
use crate::array::{DType, Id};
use crate::ids::{Parsed, Spelling};
use crate::rows::prepare;
use crate::run::Context;
use crate::run::table_jobs::{self, TableJob};
use crate::stored::Cells;
use crate::table::Table;
use crate::table::tie::{Via, Way};
use crate::{Result, limits};

/// Where one id was found. Tables go by their numbers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Whereabouts {
    /// The id, as it was given.
    pub id: String,
    /// The tables that have a row for it.
    pub found: Vec<usize>,
    /// Those among them that hash it, and so have a row for any value.
    pub hashed: Vec<usize>,
    /// The tables whose admission filter has counted it.
    pub filtered: Vec<usize>,
    /// The tables that could not be searched whole for it, and why.
    pub unknown: Vec<(usize, String)>,
}

/// Ids of one type, each with the number of the text that spells it.
#[derive(Default)]
struct Wanted {
    ids: Vec<Id>,
    texts: Vec<usize>,
}

/// Searches `tables` for `texts`: as they are where ids are strings, and as numbers where they are integers. A text
/// that is a list of numbers stands for each of them.
pub async fn run(context: &Context, tables: &[Arc<Table>], texts: Vec<Id>) -> Result<Vec<Whereabouts>> {
    let mut all: Vec<Whereabouts> = Vec::new();
    // The texts that are lists of numbers. Each may be a string key as well.
    let mut lists = Vec::new();
    let mut strings = Wanted::default();
    let mut integers = Wanted::default();
    for text in texts {
        let numbers = Parsed::of_arguments(&[text.to_string()], Spelling::Integers).unwrap_or_default().ids;
        let spellings = match &numbers[..] {
            [_, _, ..] => {
                lists.push(all.len());
                let each = numbers.iter().map(|number| (Id::from(&*number.to_string()), Some(number)));
                std::iter::once((text, None)).chain(each).collect()
            }
            _ => vec![(text, numbers.first())],
        };
        for (text, number) in spellings {
            integers.texts.extend(number.map(|_| all.len()));
            integers.ids.extend(number.cloned());
            strings.texts.push(all.len());
            all.push(Whereabouts { id: text.to_string(), ..Whereabouts::default() });
            strings.ids.push(text);
        }
    }
    limits::check("ids times tables in one search", all.len() as u64 * tables.len() as u64, limits::FOUND)?;
    let wanted = [integers, strings].map(|Wanted { ids, texts }| (Arc::new(ids), texts));
    let wanted_in = |table: &Table| &wanted[usize::from(table.sought_type() == DType::String)];

    let mut stored = Vec::new();
    for (number, table) in tables.iter().enumerate() {
        let (ids, texts) = wanted_in(table);
        let Some(tied) = &table.tied else {
            stored.extend((!ids.is_empty()).then_some(number));
            continue;
        };
        for (way, text) in ids.iter().map(|id| tied.tie.way(id)).zip(texts).filter(|(way, _)| way.is_known())
        {
            all[*text].found.push(number);
            all[*text].hashed.extend(matches!(way, Way::Rows(_, Via::Hash)).then_some(number));
        }
    }
    let jobs = stored.iter().map(|number| TableSearch {
        table: tables[*number].clone(),
        ids: wanted_in(&tables[*number]).0.clone(),
    });
    let alone = async |TableSearch { table, ids }| {
        TableSearch { table: prepare::for_lookup(context, table).await, ids }.run(context).await
    };
    let note = |job: usize, hits: Result<Result<Vec<Hit>>>| {
        let table = stored[job];
        let texts = &wanted_in(&tables[table]).1;
        let everywhere = |reason: crate::Error| {
            (0..texts.len()).map(|id| (id, Status::Unknown, reason.message.clone())).collect()
        };
        for (id, status, reason) in hits.flatten().unwrap_or_else(everywhere) {
            let whereabouts = &mut all[texts[id]];
            match status {
                Status::Found => whereabouts.found.push(table),
                Status::Filtered => whereabouts.filtered.push(table),
                _ => whereabouts.unknown.push((table, reason)),
            }
        }
    };
    table_jobs::run(context, jobs, alone, note).await;
    for whereabouts in &mut all {
        whereabouts.found.sort_unstable();
        whereabouts.filtered.sort_unstable();
        whereabouts.unknown.sort_unstable();
    }
    let is_kept = |(number, text): &(usize, Whereabouts)| {
        lists.binary_search(number).is_err() || text.found.len() > text.hashed.len()
    };
    Ok(all.into_iter().enumerate().filter(is_kept).map(|(_, text)| text).collect())
}

/// The number of an id that is not absent, its status, and why that is unknown if it is.
type Hit = (usize, Status, String);

#[derive(Serialize, Deserialize)]
pub(crate) struct TableSearch {
    table: Arc<Table>,
    ids: Arc<Vec<Id>>,
}

impl TableJob for TableSearch {
    type Output = Result<Vec<Hit>>;

    fn cells(&self) -> Vec<&Cells> {
        let tables = std::iter::once(&self.table).chain(&self.table.filtered);
        let runs = tables.flat_map(|table| &table.primary().runs);
        runs.flat_map(|run| std::iter::once(&run.keys).chain(run.bucket_starts.as_deref())).collect()
    }

    async fn run(&self, context: &Context) -> Result<Vec<Hit>> {
        // What only a slot holds is no row.
        let table = Arc::new(Table { filtered: self.table.filtered.clone(), ..self.table.store_alone(0) });
        let sought = lookup::search(context, &table, &self.ids).await?.sought;
        let hits = sought.into_iter().enumerate().filter(|(_, sought)| sought.status() != Status::Absent);
        let hit = |(number, sought): (usize, lookup::Sought)| {
            let status = sought.status();
            (
                number,
                status,
                sought.rows.doubt.or(sought.filtered.doubt).map(|doubt| doubt.message).unwrap_or_default(),
            )
        };
        Ok(hits.map(hit).collect())
    }
}
