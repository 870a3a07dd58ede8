//! The one model of an embedding table. Each family of a format recognises one way of storing tables and builds
//! a [`Table`]; jobs and views never ask which.

mod alignment;
mod counts;
pub mod dense;
mod infer;
pub(crate) mod partitions;
mod remap;
mod restore;
mod routing;
pub mod slice;
mod store;
pub(crate) mod summary;
mod tensor;
pub mod tie;

use std::ops::Range;
use std::sync::Arc;

pub use alignment::{Alignment, Bulk, CommonRows, CopiedColumn};
pub use counts::Counting;
pub use remap::Fallback;
pub use restore::{Mishap, Outcome, Outcomes, Restore, RestoreTarget, Spread};
pub use routing::{Basis, MoreParts, Router, Routing, Rule, Search, ShardHash};
use serde::{Deserialize, Serialize};
pub(crate) use store::steps;
pub use store::{Markers, Run, Span, Store};
pub use summary::{PartitionSummary, SegmentSummary, Stretch, Summary};
pub use tensor::{Flaw, StoredSlice, Tensor};
pub use tie::{IdKind, KeyedBy};

use crate::array::DType;
use crate::ids::{FeatureHash, Spelling};
use crate::problem::Problem;
use crate::{Error, Result, error, text};

/// The name of the embedding's column.
pub const VALUES: &str = "values";
/// What an element of no fixed size is reckoned to take.
const TYPICAL_STRING_BYTES: usize = 32;

/// Rows by id, spread over partitions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    /// Its name.
    pub name: String,
    /// The name that its author gave it, if it is stored under another.
    pub alias: Option<String>,
    /// What to call this kind of table. For display only.
    pub family: String,
    /// The type of its ids.
    pub key: DType,
    /// What its ids are.
    pub id_kind: IdKind,
    /// For a matrix, how values lead to its rows. Tasks need only the ids and rows that follow from that.
    #[serde(skip)]
    pub tied: Option<Arc<tie::Tied>>,
    /// For a tensor that nothing ties to values, why that is and what to do.
    pub untied: Option<String>,
    /// Its partitions.
    pub partitions: Vec<Partition>,
    /// Which partition should hold an id.
    pub routing: Routing,
    /// How it is restored.
    pub restore: Restore,
    /// Its data. The first store's ids are the table's rows; the others have ids of their own and are joined to
    /// it by id.
    pub stores: Vec<Store>,
    /// The ids that an admission filter has counted but not admitted.
    pub filtered: Option<Arc<Table>>,
    /// Parts that should exist and do not. While there are any, no id can be called absent.
    pub gaps: Vec<Gap>,
    /// Where its rows are, if they are in a place that is not read.
    pub elsewhere: Option<String>,
    /// What a sample of its ids has shown to be wrong.
    pub problems: Vec<Problem>,
    /// How its model turns a feature's string into an id, if that is known.
    pub feature_hash: Option<FeatureHash>,
    /// How far its frequencies are true counts.
    pub counts: Counting,
    /// Whether its writer drops negative ids when it saves.
    pub drops_negative_ids: bool,
    /// Whether it may be a share of a joint table, whose ids have lost their top bits.
    pub may_be_coalesced: bool,
    /// Whether it has a fixed number of rows, of which one marker stands for those that no id owns.
    pub is_remapped: bool,
    /// Which row its model reads for an id that it does not find.
    pub fallback: Option<Fallback>,
    /// Whether its types are a guess, which the user may correct.
    pub types_guessed: bool,
    /// What a user should know of it.
    pub notes: Vec<String>,
    /// What its graph states, as names and values.
    pub settings: Vec<(String, String)>,
}

/// A share of a table's ids.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Partition {
    /// What the checkpoint calls it, if anything.
    pub label: Option<String>,
    /// The buckets that it owns, where partitions own ranges.
    pub buckets: Option<Range<u64>>,
    /// The server that wrote it.
    pub server: Option<String>,
}

/// A missing part of a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    /// The store that is incomplete.
    pub store: usize,
    /// The partition that is incomplete, if that is known.
    pub partition: Option<usize>,
    /// What is missing.
    pub reason: Error,
}

/// Something that is stored for each id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// Its name: [`VALUES`], or a slot's or counter's.
    pub name: String,
    /// The type of its elements.
    pub dtype: DType,
    /// The shape of one row.
    pub shape: Vec<u64>,
    /// What it means.
    pub role: Role,
}

/// What a column means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The embedding, or a block of it.
    Values,
    /// Optimizer state.
    Slot,
    /// How often the id was seen.
    Frequency,
    /// The step of the id's last update; negative if it has had none.
    Version,
    /// The Unix time of the id's last update.
    Timestamp,
    /// Another figure that decides on eviction.
    Eviction,
}

impl Column {
    /// A column.
    pub fn new(name: &str, role: Role, dtype: DType, shape: &[u64]) -> Self {
        Self { name: name.into(), dtype, shape: shape.to_vec(), role }
    }

    /// Elements per row.
    pub fn width(&self) -> u64 {
        self.shape.iter().product()
    }

    /// Bytes per row once decoded. Strings are reckoned at a typical length.
    pub fn row_bytes(&self) -> u64 {
        self.width() * self.dtype.size().unwrap_or(TYPICAL_STRING_BYTES) as u64
    }
}

/// Where a column is among a table's stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ColumnAt {
    /// The store.
    pub store: usize,
    /// The column within it.
    pub column: usize,
}

impl Table {
    /// A table with nothing more to say of itself. Columns with the same name are renamed apart.
    pub fn new(
        name: &str,
        family: &str,
        key: DType,
        partitions: Vec<Partition>,
        routing: Routing,
        mut stores: Vec<Store>,
    ) -> Self {
        let mut taken = std::collections::HashSet::from(["id".to_owned()]);
        for column in stores.iter_mut().flat_map(|store| &mut store.columns) {
            if taken.contains(&column.name) {
                column.name.insert_str(0, "slots/");
            }
            while !taken.insert(column.name.clone()) {
                column.name += &format!("#{}", taken.len());
            }
        }
        Self {
            name: name.into(),
            family: family.into(),
            key,
            partitions,
            routing,
            stores,
            alias: None,
            id_kind: IdKind::Stored,
            tied: None,
            untied: None,
            restore: Restore::default(),
            elsewhere: None,
            problems: Vec::new(),
            feature_hash: None,
            counts: Counting::Exact,
            filtered: None,
            gaps: Vec::new(),
            drops_negative_ids: false,
            may_be_coalesced: false,
            is_remapped: false,
            fallback: None,
            types_guessed: false,
            notes: Vec::new(),
            settings: Vec::new(),
        }
    }

    /// This table, with no rows known because they are in `place`, which is not read.
    pub(crate) fn kept_in(mut self, place: String) -> Self {
        let reason = error!(BadRequest, "its rows are in {place}, which ckptscope does not read");
        self.gaps = (0..self.stores.len())
            .map(|store| Gap { store, partition: None, reason: reason.clone() })
            .collect();
        self.stores.iter_mut().for_each(|store| store.runs.clear());
        Self { elsewhere: Some(place), ..self }
    }

    /// How to read ids that are given for it. `features` says that they are strings to be hashed. The table's
    /// rule must have been inferred, since the same sample of ids tells its hash.
    pub fn spelling(&self, features: bool) -> Result<Spelling> {
        match self.feature_hash {
            _ if self.sought_type() == DType::String => Ok(Spelling::Strings),
            _ if !features => Ok(Spelling::Integers),
            Some(hash) => Ok(Spelling::Features(hash)),
            None => Err(error!(
                BadRequest,
                "nothing shows how the model of {} hashes strings. Hash them as it does, and give the ids",
                self.name
            )),
        }
    }

    /// `reason`, which refuses what was given as an id, with the way forward if that may be a model's raw value.
    pub(crate) fn refusal(&self, reason: Error) -> Error {
        match &self.untied {
            Some(untied) if reason.kind == crate::ErrorKind::BadRequest => {
                error!(
                    BadRequest,
                    "{}. {} takes row numbers. {untied}",
                    reason.message.trim_end_matches('.'),
                    self.shown_name()
                )
            }
            _ => reason,
        }
    }

    /// What the column of its ids is called. Where lookups take values, a row number must not pass for one.
    pub(crate) fn id_name(&self) -> &'static str {
        if self.id_kind == self.sought_kind() { "id" } else { "row" }
    }

    /// What to call it.
    pub fn shown_name(&self) -> &str {
        self.alias.as_ref().unwrap_or(&self.name)
    }

    /// This table without its optimizer's state.
    pub(crate) fn without_slots(&self) -> Self {
        self.with_columns(|column| column.role != Role::Slot)
    }

    /// This table with only the columns that are `wanted`.
    fn with_columns(&self, wanted: impl Fn(&Column) -> bool) -> Self {
        let mut table = self.clone();
        for store in &mut table.stores {
            let is_kept: Vec<bool> = store.columns.iter().map(&wanted).collect();
            for run in &mut store.runs {
                let mut is_kept = is_kept.iter();
                run.cells.retain(|_| is_kept.next() == Some(&true));
            }
            store.columns.retain(&wanted);
        }
        table
    }

    /// The store whose ids are the table's rows.
    pub fn primary(&self) -> &Store {
        &self.stores[0]
    }

    /// Store `number` as a table of its own.
    pub(crate) fn store_alone(&self, number: usize) -> Self {
        Self { stores: vec![self.stores[number].clone()], filtered: None, ..self.clone() }
    }

    /// The ids that its admission filter holds back, as a table of their counters.
    pub(crate) fn filtered_ids(&self) -> Result<Arc<Table>> {
        self.filtered.clone().ok_or_else(|| error!(NotFound, "{} stores no filtered ids", self.name))
    }

    /// All columns, in order.
    pub fn columns(&self) -> impl Iterator<Item = (ColumnAt, &Column)> {
        self.stores.iter().enumerate().flat_map(|(store, Store { columns, .. })| {
            columns.iter().enumerate().map(move |(column, about)| (ColumnAt { store, column }, about))
        })
    }

    /// The column at `at`.
    pub fn column(&self, at: ColumnAt) -> &Column {
        &self.stores[at.store].columns[at.column]
    }

    /// The column called `name`.
    pub(crate) fn column_named(&self, name: &str) -> Result<ColumnAt> {
        let names: Vec<&str> = self.columns().map(|(_, column)| &*column.name).collect();
        let found = text::position_of_name(&names, name).and_then(|position| self.columns().nth(position));
        let (at, _) = found.ok_or_else(|| {
            error!(NotFound, "{} has no column {name:?}. It has {}", self.name, text::join(&names))
        })?;
        Ok(at)
    }

    /// The columns called `names`, or all of them if there are no names.
    pub fn columns_named(&self, names: &[String]) -> Result<Vec<ColumnAt>> {
        if self.columns().next().is_none()
            && let Some(gap) = self.gaps.first()
        {
            return Err(gap.reason.clone().within(&self.name));
        } else if names.is_empty() {
            return Ok(self.columns().map(|(at, _)| at).collect());
        }
        let mut chosen = Vec::new();
        for name in names {
            let at = self.column_named(name)?;
            if !chosen.contains(&at) {
                chosen.push(at);
            }
        }
        Ok(chosen)
    }

    /// The first column that has one of `roles`.
    pub(crate) fn column_for(&self, roles: &[Role]) -> Option<ColumnAt> {
        self.columns().find(|(_, column)| roles.contains(&column.role)).map(|(at, _)| at)
    }

    /// The column of its embeddings, if those are real numbers.
    pub(crate) fn vectors(&self) -> Result<ColumnAt> {
        let at = self.column_for(&[Role::Values]).filter(|at| self.column(*at).dtype.is_real());
        at.ok_or_else(|| error!(BadRequest, "{} has no column of real numbers to compare", self.shown_name()))
    }

    /// The bytes that it takes in files.
    pub fn stored_bytes(&self) -> u64 {
        let runs = self.stores.iter().flat_map(|store| &store.runs).map(Run::stored_bytes);
        runs.chain(self.filtered.iter().map(|filtered| filtered.stored_bytes())).fold(0, u64::saturating_add)
    }

    /// The bytes that one column takes in files.
    pub(crate) fn column_bytes(&self, at: ColumnAt) -> u64 {
        let cells = self.stores[at.store].runs.iter().flat_map(|run| &run.cells[at.column]);
        cells.map(|cells| cells.stored_bytes()).fold(0, u64::saturating_add)
    }

    /// An error if any of the ids or `columns` is missing or known to be damaged. Jobs whose answer needs every
    /// row ask this before they read, and again after.
    pub fn require_undamaged(&self, ledger: &crate::stored::Ledger, columns: &[ColumnAt]) -> Result<()> {
        if let Some(gap) =
            self.gaps.iter().find(|gap| gap.store == 0 || columns.iter().any(|at| at.store == gap.store))
        {
            return Err(gap.reason.clone().within(format!("{} is incomplete", self.name)));
        }
        for (number, store) in self.stores.iter().enumerate() {
            let wanted: Vec<usize> =
                columns.iter().filter(|at| at.store == number).map(|at| at.column).collect();
            if number > 0 && wanted.is_empty() {
                continue;
            }
            for run in &store.runs {
                let cells = wanted.iter().filter_map(|column| run.cells[*column].as_ref());
                std::iter::once(&run.keys)
                    .chain(cells)
                    .try_for_each(|cells| ledger.of(cells).require_undamaged())?;
            }
        }
        Ok(())
    }
}
