//! What is stored for an id, and how it got there.
//!
//! [`search`] finds the ids and [`answer`] reads their rows, so that the page can search for thousands and read
//! only those on screen.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::array::{DType, Id, Keys};
use crate::ids::CHILD_BITS;
use crate::rows::align::{self, Aligned};
use crate::rows::fetch::{self, FetchedRows, Place, Row, RowValue};
pub use crate::rows::locate::Sightings;
use crate::rows::locate::locate;
use crate::rows::{misplaced, remapped, verify};
use crate::run::Context;
use crate::table::tie::Way;
use crate::table::{IdKind, Role, Run, Table};
use crate::{Result, error, limits, text};

/// What became of an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It has a row, and nothing is known to be wrong with that.
    Found,
    /// An admission filter has counted it, but not given it a row.
    Filtered,
    /// Every place was searched, and it is in none.
    Absent,
    /// Something that the answer depends on is damaged or missing.
    Unknown,
    /// It is a row number that the tensor does not have.
    #[serde(rename = "out-of-range")]
    OutOfRange,
}

impl Status {
    /// All of them.
    pub const ALL: [Self; 5] = [Self::Found, Self::Filtered, Self::Absent, Self::OutOfRange, Self::Unknown];

    /// What to call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Found => "found",
            Self::Filtered => "filtered",
            Self::Absent => "absent",
            Self::Unknown => "unknown",
            Self::OutOfRange => "out of range",
        }
    }
}

/// An id, searched for but not yet read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sought {
    /// The id.
    pub id: Id,
    /// Where it is among the rows.
    pub rows: Sightings,
    /// Where it is among the filtered ids, if it has no row.
    pub filtered: Sightings,
    /// Where it has no row, the slots that hold it all the same: each one's store, and its position there.
    pub strays: Vec<(usize, u64)>,
    /// For a value of a model's input, where it leads.
    pub way: Option<Way>,
    /// For an id or a value that the model does not find, the position of the row that it uses instead.
    pub fallback: Option<u64>,
    /// The id under which its row is stored, if that is another.
    stored_as: Option<i64>,
    /// Whether the id is a row number.
    is_row_number: bool,
}

/// Where some ids are.
pub struct Search {
    /// The table that the positions are in. For a matrix that is tied to an input, it has only these values.
    pub table: Arc<Table>,
    /// The ids, in order.
    pub sought: Vec<Sought>,
}

impl Sought {
    /// The status so far. Reading the row may yet show it to be damaged.
    pub fn status(&self) -> Status {
        match (self.rows.position(), self.filtered.position()) {
            _ if self.rows.doubt.is_some() || self.filtered.doubt.is_some() => Status::Unknown,
            (Some(_), _) => Status::Found,
            (None, Some(_)) => Status::Filtered,
            (None, None) if self.is_row_number => Status::OutOfRange,
            (None, None) => Status::Absent,
        }
    }
}

/// Everything about one id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// The id.
    pub id: Id,
    /// What became of it.
    pub status: Status,
    /// Why the status is unknown, or what else explains it.
    pub reason: Option<String>,
    /// Its bucket, where the table's rule has any.
    pub bucket: Option<u64>,
    /// The partition that should hold it.
    pub home: Option<usize>,
    /// Every copy that the search met. The row is the last.
    pub copies: Vec<Place>,
    /// Its row. A filtered id's has only the counters, and an absent one's only stray slots.
    pub row: Option<Row>,
    /// How often a filtered id was seen.
    pub count: Option<i64>,
    /// For a value of a model's input, where it leads.
    pub way: Option<Way>,
    /// For an id or a value that the model does not find, the row that it uses instead.
    pub fallback: Option<Box<Row>>,
}

impl Answer {
    /// How the id got where it is, in words: its bucket and partition, then a line for each copy.
    pub fn route(&self, modulus_inferred: bool) -> Vec<String> {
        let inferred = if modulus_inferred { " (modulus inferred)" } else { "" };
        let home = self.home.map_or("no stored partition".into(), |home| format!("partition {home}"));
        let rule = self.bucket.map(|bucket| format!("bucket {bucket}{inferred} belongs to {home}"));
        let copy = |(index, place): (usize, &Place)| {
            let misplaced =
                (self.home.is_some() || self.bucket.is_some()) && self.home != Some(place.partition);
            let remarks = [
                (index + 1 < self.copies.len(), " (another copy; not shown)"),
                (misplaced, " (not where it belongs)"),
            ];
            remarks
                .iter()
                .filter(|(applies, _)| *applies)
                .fold(format!("stored in {place}"), |line, (_, remark)| line + remark)
        };
        let way = self.way.as_ref().and_then(|way| way.describe(&self.id));
        way.into_iter().chain(rule).chain(self.copies.iter().enumerate().map(copy)).collect()
    }
}

/// Searches for `ids` and reads their rows.
pub async fn get(context: &Context, table: &Arc<Table>, ids: &[Id]) -> Result<Vec<Answer>> {
    let Search { table, sought } = search(context, table, ids).await?;
    Ok(answers(context, &table, &sought).await.collect())
}

/// Finds where `ids` are.
pub async fn search(context: &Context, table: &Arc<Table>, ids: &[Id]) -> Result<Search> {
    limits::check("ids in one lookup", ids.len() as u64, limits::IDS)?;
    let key = table.sought_type();
    if let Some(id) = ids.iter().find(|id| matches!(id, Id::Text(_)) != (key == DType::String)) {
        let reason = error!(BadRequest, "{} has {key} ids, and {id} is not one", table.shown_name());
        return Err(table.refusal(reason));
    }
    let table = &table.tied.as_ref().map_or_else(|| table.clone(), |tied| Arc::new(tied.of_values(ids)));
    let keys = ids.iter().collect();
    let (table, located) = match table.has_permuted_ids() {
        true => remapped::find(context, table, &keys).await,
        false => (table.clone(), locate(context, table, 0, &keys).await),
    };
    let table = &table;
    let sought_of = |(id, mut rows): (&Id, Sightings)| {
        let way = table.tied.as_ref().map(|tied| tied.tie.way(id));
        let is_unknown = way.as_ref().is_some_and(|way| !way.is_known());
        let fallback = if is_unknown { std::mem::take(&mut rows).position() } else { None };
        let is_row_number = table.id_kind == IdKind::RowNumbers;
        Sought {
            id: id.clone(),
            rows,
            filtered: Sightings::default(),
            strays: Vec::new(),
            way,
            fallback,
            stored_as: None,
            is_row_number,
        }
    };
    let mut sought: Vec<Sought> = ids.iter().zip(located).map(sought_of).collect();
    if table.may_be_coalesced {
        search_low_bits(context, table, &mut sought).await;
    }
    if table.fallback.is_some() {
        add_fallbacks(context, table, &mut sought).await;
    }
    if let Some(filtered) = &table.filtered {
        let mut rowless: Vec<&mut Sought> =
            sought.iter_mut().filter(|sought| sought.status() == Status::Absent).collect();
        let keys: Keys = rowless.iter().map(|sought| &sought.id).collect();
        for (sought, located) in rowless.iter_mut().zip(locate(context, filtered, 0, &keys).await) {
            sought.filtered = located;
        }
    }
    for store in
        (1..table.stores.len()).filter(|store| !table.stores[*store].has_checksums_of(table.primary()))
    {
        let mut absent: Vec<&mut Sought> =
            sought.iter_mut().filter(|sought| sought.status() == Status::Absent).collect();
        let located = locate(context, table, store, &absent.iter().map(|sought| &sought.id).collect()).await;
        for (sought, located) in absent.iter_mut().zip(located) {
            if located.doubt.is_none()
                && let Some(position) = located.position()
            {
                sought.strays.push((store, position));
            }
        }
    }
    Ok(Search { table: table.clone(), sought })
}

/// A share of a joint table keeps only the low bits of each id, and nothing marks it but that no id has more.
async fn search_low_bits(context: &Context, table: &Arc<Table>, sought: &mut [Sought]) {
    const BOUND: u64 = 1 << CHILD_BITS;
    let is_too_wide =
        |sought: &&mut Sought| sought.status() == Status::Absent && sought.id.code() as u64 >= BOUND;
    let wide: Vec<&mut Sought> = sought.iter_mut().filter(is_too_wide).collect();
    if wide.is_empty() || !misplaced::are_all_below(context, table, BOUND).await {
        return;
    }
    let codes = wide.iter().map(|sought| (sought.id.code() as u64 % BOUND) as i64).collect();
    let low = Keys { codes, text: None };
    for ((sought, rows), code) in wide.into_iter().zip(locate(context, table, 0, &low).await).zip(low.codes) {
        sought.rows = rows;
        sought.stored_as = Some(code);
    }
}

/// Notes the row that the model reads for each id that is absent, or stored only where it does not look.
async fn add_fallbacks(context: &Context, table: &Table, sought: &mut [Sought]) {
    let store = table.primary();
    for sought in sought.iter_mut().filter(|sought| sought.status() != Status::Unknown) {
        let code = sought.id.code();
        let partition = sought.rows.position().map(|position| store.runs[store.at(position).0].partition);
        if sought.rows.marker {
            sought.fallback = remapped::first_vacant(context, table, code).await;
        } else if partition != table.home(code) {
            sought.fallback = table.fallback_position(code);
        }
    }
}

/// The status that each id has once its row is read.
pub async fn statuses(context: &Context, table: &Arc<Table>, sought: &[Sought]) -> Vec<Status> {
    // Rows that lie in one store, each in one segment, are as sound as those segments, and need not be read.
    let store = table.primary();
    let is_plain = |run: &Run| run.all_cells().all(|cells| cells.segment().is_some() || cells.is_implicit());
    let run_of = |sought: &Sought| Some(store.at(sought.rows.position()?).0);
    let runs: BTreeSet<usize> = sought.iter().filter_map(run_of).collect();
    let mut is_sound = BTreeSet::new();
    if table.stores.len() == 1 {
        verify::small(context, runs.iter().flat_map(|run| store.runs[*run].all_cells())).await;
        let passes = |run: &Run| {
            is_plain(run)
                && run.all_cells().all(|cells| context.reader.ledger.of(cells).require_undamaged().is_ok())
        };
        is_sound.extend(runs.into_iter().filter(|run| passes(&store.runs[*run])));
    }
    let mut statuses: Vec<Status> = sought.iter().map(Sought::status).collect();
    let doubtful = |number: &usize| run_of(&sought[*number]).is_none_or(|run| !is_sound.contains(&run));
    let doubtful: Vec<usize> = (0..sought.len()).filter(doubtful).collect();
    let unsure: Vec<Sought> = doubtful.iter().map(|number| sought[*number].clone()).collect();
    each_answer(context, table, &unsure, |number, answer| statuses[doubtful[number]] = answer.status).await;
    statuses
}

/// The slots of the ids that have nothing else, as rows.
async fn stray_rows(context: &Context, table: &Table, sought: &[Sought]) -> Vec<Row> {
    let strays: Vec<&Sought> = sought.iter().filter(|sought| !sought.strays.is_empty()).collect();
    let row = |sought: &&Sought| Row {
        key: RowValue::Missing,
        cells: Vec::new(),
        place: Place::of(&table.stores[sought.strays[0].0], sought.strays[0].1),
        number: None,
    };
    let mut rows: Vec<Row> = strays.iter().map(row).collect();
    for (at, _) in table.columns() {
        let position = |sought: &&Sought| {
            sought.strays.iter().find(|(store, _)| *store == at.store).map(|(_, position)| *position)
        };
        let cells = fetch::column_at(context, table, at, strays.iter().map(position)).await;
        rows.iter_mut().enumerate().for_each(|(index, row)| row.cells.push(cells.get(index)));
    }
    rows
}

/// Readies `table` for reading the rows of `sought` in several steps.
pub(crate) async fn align(context: &Context, table: &Arc<Table>, sought: &[Sought]) -> Aligned {
    let columns: Vec<_> = table.columns().map(|(at, _)| at).collect();
    align::rows(context, table, &columns, || {
        sought.iter().filter_map(|sought| sought.rows.position()).collect()
    })
    .await
}

/// Calls `visit` with the number and the answer of each of `sought`, and holds few rows at a time.
pub(crate) async fn each_answer(
    context: &Context,
    table: &Arc<Table>,
    sought: &[Sought],
    mut visit: impl FnMut(usize, Answer),
) {
    let per_read = fetch::rows_in_one_read(context, table) as usize;
    let aligned =
        if sought.len() > per_read { align(context, table, sought).await } else { table.clone().into() };
    for (first, some) in (0..).step_by(per_read).zip(sought.chunks(per_read)) {
        (first..)
            .zip(answers(context, &aligned.table, some).await)
            .for_each(|(number, answer)| visit(number, answer));
    }
}

/// Reads the rows of ids that [`search`] has found. Each answer is made when it is taken.
pub async fn answers<'a>(
    context: &Context,
    table: &'a Arc<Table>,
    sought: &'a [Sought],
) -> impl Iterator<Item = Answer> + use<'a> {
    let positions = sought.iter().filter_map(|sought| sought.rows.position()).collect();
    let mut rows = FetchedRows::read_whole(context, table, positions).await.into_rows();
    let positions = sought.iter().filter_map(|sought| sought.filtered.position()).collect();
    let filtered = table.filtered.as_ref().unwrap_or(table);
    let mut counters = FetchedRows::read_whole(context, filtered, positions).await.into_rows();
    let positions = sought.iter().filter_map(|sought| sought.fallback).collect();
    let numbered = table.fallback.map_or_else(|| table.clone(), |_| Arc::new(table.numbered_rows()));
    let mut fallbacks = FetchedRows::read_whole(context, &numbered, positions).await.into_rows();
    let mut strays = stray_rows(context, table, sought).await.into_iter();
    let frequency = filtered.columns().position(|(_, column)| column.role == Role::Frequency);
    let answer = move |sought: &Sought| {
        let row = sought.rows.position().and_then(|_| rows.next());
        let counted = sought.filtered.position().and_then(|_| counters.next());
        let count = counted
            .as_ref()
            .zip(frequency)
            .and_then(|(row, at)| row.cells[at].undamaged()?.get(0).to_int()?.try_into().ok());
        let row = row.or_else(|| counted.map(|row| widen(row, filtered, table)));
        let row = row.or_else(|| sought.strays.first().and_then(|_| strays.next()));
        let damage = row.as_ref().and_then(|row| row.integrity().require_undamaged().err());
        let doubt = sought.rows.doubt.clone().or(sought.filtered.doubt.clone()).or(damage);
        let status = if doubt.is_some() { Status::Unknown } else { sought.status() };
        let code = sought.id.code();
        Answer {
            id: sought.id.clone(),
            status,
            reason: doubt.map(|doubt| doubt.message).or_else(|| explain(table, sought)),
            bucket: table.routing.rule.filter(|rule| rule.modulus().is_some()).map(|rule| rule.bucket(code)),
            home: table.home(code),
            copies: sought.rows.copies.iter().map(|position| Place::of(table.primary(), *position)).collect(),
            count: count.filter(|_| status == Status::Filtered),
            way: sought.way.clone(),
            fallback: sought
                .fallback
                .and_then(|_| fallbacks.next())
                .map(|row| Box::new(widen(row, &numbered, table))),
            row,
        }
    };
    sought.iter().map(answer)
}

/// A `row` of `narrow`, which has some of the columns of `table`, under all of those.
fn widen(row: Row, narrow: &Table, table: &Table) -> Row {
    let cell = |name: &str| {
        narrow.columns().position(|(_, column)| column.name == name).map(|at| row.cells[at].clone())
    };
    let cells = table.columns().map(|(_, column)| cell(&column.name).unwrap_or(RowValue::Missing)).collect();
    Row { cells, ..row }
}

fn explain(table: &Table, sought: &Sought) -> Option<String> {
    if sought.status() == Status::OutOfRange {
        let rows = text::counted(table.primary().stored_rows(), "row");
        return Some(format!("It is out of range: there are {rows}, numbered from 0."));
    }
    let remark = remark(table, sought);
    match sought.way.as_ref().and_then(Way::explain).or_else(|| substitution(table, sought)) {
        Some(what) => Some(remark.map_or(what.clone(), |remark| format!("{what} {remark}"))),
        None => remark.map(String::from),
    }
}

/// Why the row that is shown, or that the model uses, is not one of this very id.
fn substitution(table: &Table, sought: &Sought) -> Option<String> {
    if let Some(low) = sought.stored_as {
        return Some(format!(
            "It was looked up as {low}, its low {CHILD_BITS} bits. No stored id has more, so it is inferred that this \
             table is coalesced; if it is not, the id is absent."
        ));
    }
    let how = table.fallback?.describe();
    Some(match (sought.fallback, sought.status()) {
        (Some(row), _) if sought.rows.marker => {
            format!("The model reads the first vacant row for it, row {row}.")
        }
        (Some(row), Status::Found) => {
            format!("The model does not look for it where it is stored, and reads row {row} instead, {how}.")
        }
        (Some(row), _) => format!("The model reads row {row} instead, {how}."),
        (None, Status::Absent) if !sought.rows.marker => {
            "The model reads another row instead. The files do not tell which.".into()
        }
        (None, _) => return None,
    })
}

fn remark(table: &Table, sought: &Sought) -> Option<&'static str> {
    Some(match (sought.status(), &sought.id) {
        _ if sought.rows.marker => "This key marks the table's empty or deleted buckets; it is not a row.",
        _ if sought.rows.more => "It is stored more often than the copies that are listed.",
        _ if !sought.strays.is_empty() => "The table has no row for this id, but a slot holds one.",
        (Status::Filtered, _) => "The admission filter has counted this id, but has not given it a row yet.",
        (Status::Absent, Id::Int(id @ ..0)) if table.drops_negative_ids && id % 1000 != 0 => {
            "This writer drops negative ids when it saves (all but multiples of 1000), so the id may have been trained and lost."
        }
        (Status::Absent, Id::Int(id)) if crate::ids::may_be_rounded(*id) => {
            "This id may have been rounded: a spreadsheet keeps 15 digits, and a float about 16. Copy it again as text."
        }
        (Status::Absent, Id::Text(key)) if str::from_utf8(key).is_ok_and(|key| key.trim() != key) => {
            "This key starts or ends with a space, and was searched with it. Leave the space out if it is not meant."
        }
        (Status::Absent, Id::Text(key)) if key.contains(&b',') => {
            "This was searched as one key, commas included. Put each key on its own line."
        }
        _ => return None,
    })
}
