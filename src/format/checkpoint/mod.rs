//! An open checkpoint: its tables and tensors, and what its index and file sizes prove to be wrong.

pub mod aliases;
pub mod files;
pub mod sizes;
pub mod slots;
pub mod tree;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use aliases::Aliases;
use slots::Slots;

use super::discover::{Candidate, Folder, Form};
use super::found::{Found, TensorKind, Types};
use super::tensorflow::bundle::VARIABLE_VALUE;
use super::tensorflow::model::sparse::Sparse;
use super::tensorflow::model::tracked::Tracked;
use super::{Bundle, Graph, saves, tensorflow, vocabulary};
use crate::problem::Problem;
use crate::storage::File;
use crate::stored::Reader;
use crate::table::{Outcomes, Table, Tensor, dense};
use crate::{Result, error, text};

/// What to open a checkpoint with, besides its files.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    /// Its graph, if that has been read.
    pub graph: Option<Arc<Graph>>,
    /// The user's word on types that its files leave open.
    pub types: Vec<Types>,
}

/// An open checkpoint.
#[derive(Debug)]
pub struct Checkpoint {
    /// Which one it is.
    pub candidate: Candidate,
    /// Its training step.
    pub step: Option<u64>,
    /// Every stored tensor.
    pub bundle: Bundle,
    /// What each of those is.
    pub kinds: Vec<TensorKind>,
    /// Its tables, sorted by name.
    pub tables: Vec<Arc<Table>>,
    /// Its object graph.
    pub objects: Tracked,
    /// The names that its author gave its variables.
    pub aliases: Aliases,
    /// The optimizer state among its dense tensors.
    pub slots: Slots,
    /// The names of the tensors that its graph takes rows of.
    pub(crate) gathered: BTreeSet<String>,
    /// Its sparse tensors, sorted by name.
    pub sparse: Vec<Sparse>,
    /// The values that are saved beside its tensors, such as a learning rate: their names, and each as text.
    pub metadata: Vec<(String, String)>,
    /// What a restore does with faults in its tensors.
    pub(crate) outcomes: Outcomes,
    /// Whether dots part its names, as slashes do.
    pub(crate) has_dotted_names: bool,
    /// The files of its own that ckptscope cannot read.
    pub unread_files: Vec<String>,
    /// Its graph, if that was given.
    pub graph: Option<Arc<Graph>>,
    /// What is wrong, as far as the index and the file sizes show. The worst comes first.
    pub problems: Vec<Problem>,
    /// What a user should know of how it was opened.
    pub notes: Vec<String>,
}

impl Checkpoint {
    /// Opens `candidate`. Reads its index, and a few tiny tensors that say how to read the rest.
    pub async fn open(
        reader: &Reader,
        folder: &Folder,
        candidate: &Candidate,
        options: &OpenOptions,
    ) -> Result<Self> {
        match &candidate.form {
            Form::Saves(saves) => Box::pin(saves::open(reader, folder, candidate, saves, options)).await,
            _ => tensorflow::open::checkpoint(reader, folder, candidate, options).await,
        }
    }

    /// A checkpoint with nothing but the tensors of `bundle`, and what has been `found` among them.
    pub(super) fn new(candidate: &Candidate, bundle: Bundle, found: Found) -> Self {
        Self {
            candidate: candidate.clone(),
            step: candidate.step,
            bundle,
            kinds: found.kinds,
            tables: found.tables.into_iter().map(Arc::new).collect(),
            objects: Tracked::default(),
            aliases: Aliases::default(),
            slots: Slots::default(),
            gathered: BTreeSet::new(),
            sparse: Vec::new(),
            metadata: Vec::new(),
            outcomes: Outcomes::default(),
            has_dotted_names: false,
            unread_files: Vec::new(),
            graph: None,
            problems: found.problems,
            notes: Vec::new(),
        }
    }

    /// The tensors that are neither part of a table nor placeholders.
    pub fn tensors(&self) -> impl Iterator<Item = (&Tensor, TensorKind)> {
        let all = self.bundle.tensors.iter().zip(self.kinds.iter().copied());
        all.filter(|(_, kind)| !matches!(kind, TensorKind::InTable | TensorKind::Placeholder))
    }

    /// The sparse tensor called `name`.
    pub(crate) fn sparse_named(&self, name: &str) -> Option<&Sparse> {
        self.sparse.iter().find(|sparse| sparse.name == name)
    }

    /// What a restore does with faults in the table or stored tensor called `name`.
    pub(crate) fn outcomes(&self, name: &str) -> Outcomes {
        let table = match self.item(name) {
            Ok(Item::Table(table)) => Some(table),
            // Such as a slot's counters, which no column shows.
            Ok(Item::Tensor(_, TensorKind::InTable)) => {
                self.tables.iter().rfind(|table| name.contains(&table.name))
            }
            _ => None,
        };
        table.map_or(&self.outcomes, |table| &table.restore.outcomes).clone()
    }

    /// The tables, then those tensors.
    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        self.item_numbers().map(|number| self.item_at(number))
    }

    /// A number for each of [`Checkpoint::items`], for lists that outlive a borrow.
    pub(crate) fn item_numbers(&self) -> impl Iterator<Item = usize> {
        let listed = |number: &usize| {
            !matches!(self.item_at(*number), Item::Tensor(_, TensorKind::InTable | TensorKind::Placeholder))
        };
        (0..self.tables.len() + self.kinds.len()).filter(listed)
    }

    /// The item with this number.
    pub(crate) fn item_at(&self, number: usize) -> Item<'_> {
        match number.checked_sub(self.tables.len()) {
            Some(tensor) => Item::Tensor(&self.bundle.tensors[tensor], self.kinds[tensor]),
            None => Item::Table(&self.tables[number]),
        }
    }

    /// The data files that the index expects and that are not there.
    pub fn missing_files(&self) -> impl Iterator<Item = &File> {
        self.bundle
            .shards
            .iter()
            .filter(|shard| shard.unusable.is_some() && shard.file.size == 0)
            .map(|shard| &shard.file)
    }

    /// The bytes that its tables and tensors take.
    pub fn stored_bytes(&self) -> u64 {
        self.items().map(Item::stored_bytes).fold(0, u64::saturating_add)
    }

    /// The table or tensor that is stored as `name`, or that its author calls so. Letter case and a variable's
    /// `/.ATTRIBUTES/VARIABLE_VALUE` may differ or be left out, as long as only one name fits.
    pub fn item(&self, name: &str) -> Result<Item<'_>> {
        let exact = |name: &str| match self.tables.binary_search_by(|table| (*table.name).cmp(name)) {
            Ok(position) => Some(Item::Table(&self.tables[position])),
            Err(_) => self
                .bundle
                .position(name)
                .map(|position| Item::Tensor(&self.bundle.tensors[position], self.kinds[position])),
        };
        let any = |name: &str| {
            exact(name)
                .or_else(|| exact(&format!("{name}{VARIABLE_VALUE}")))
                .or_else(|| exact(self.aliases.stored(name)?))
        };
        if let Some(item) = any(name) {
            return Ok(item);
        }
        let stored: Vec<&str> = self.items().map(Item::name).collect();
        let names: Vec<&str> = stored.iter().map(|name| self.aliases.shown(name)).collect();
        let position = text::position_of_name(&stored, name).or_else(|| text::position_of_name(&names, name));
        position.and_then(|position| exact(stored[position])).ok_or_else(|| {
            let lower = name.to_lowercase();
            let near: Vec<&str> =
                names.iter().copied().filter(|other| other.to_lowercase().contains(&lower)).collect();
            let hint = match self.bundle.gaps.first() {
                Some(gap) => format!("It may be lost: {gap}"),
                None if near.is_empty() => format!("It has {}", text::examples(&names)),
                None => format!("Did you mean {}?", text::examples(&near)),
            };
            error!(NotFound, "{} has no table or tensor {name:?}. {hint}", self.candidate.label)
        })
    }

    /// `name` with a slash between each two of its parts.
    pub(crate) fn as_path<'a>(&self, name: &'a str) -> Cow<'a, str> {
        if self.has_dotted_names { name.replace('.', "/").into() } else { name.into() }
    }

    /// The one table, or failing any the one tensor, that has `short` as whole segments of its name, as
    /// `input_layer/user_id` has `user_id`. `None` if `short` is a name itself, or may be one that is lost.
    pub fn completed(&self, short: &str) -> Option<&str> {
        if self.item(short).is_ok() || self.sparse_named(short).is_some() || !self.bundle.gaps.is_empty() {
            return None;
        }
        let inner = format!("/{}/", self.as_path(short));
        let has_it = |name: &str| format!("/{}/", self.as_path(name)).contains(&inner);
        let fits = |item: &Item<'_>| {
            let name = item.name();
            (has_it(name) || self.aliases.of(name).is_some_and(has_it)) && self.slots.held_by(name).is_none()
        };
        let (tables, tensors): (Vec<_>, Vec<_>) =
            self.items().filter(fits).partition(|item| matches!(item, Item::Table(_)));
        // A name that fitted only one stored name keeps its meaning.
        let by_stored: Vec<_> = tensors.iter().filter(|item| has_it(item.name())).collect();
        match (&tables[..], &tensors[..], &by_stored[..]) {
            ([only], ..) | ([], [only], _) | ([], _, &[only]) => Some(only.name()),
            _ => None,
        }
    }

    /// Whether `item` is a table, or a matrix of embeddings.
    pub(crate) fn has_ids(&self, item: Item<'_>) -> bool {
        match item {
            Item::Table(_) => true,
            Item::Tensor(tensor, kind) => kind == TensorKind::Dense && self.is_embedding(tensor),
        }
    }

    /// Whether `tensor` is a matrix of embeddings, going by the graph or else by its name.
    pub(crate) fn is_embedding(&self, tensor: &Tensor) -> bool {
        let is_named_so = || self.aliases.shown(&tensor.name).to_lowercase().contains("emb");
        tensor.shape.len() > 1
            && vocabulary::can_be_tied(self, tensor)
            && (self.gathered.contains(&*tensor.name) || is_named_so())
    }

    /// The table called `name`, or the tensor of that name as a table of numbered rows with its slots beside it.
    pub fn table(&self, name: &str) -> Result<Arc<Table>> {
        Ok(match self.item(name)? {
            Item::Table(table) => table.clone(),
            Item::Tensor(tensor, _) => {
                let slots = self.slots.of(&tensor.name).iter();
                let slots = slots.filter_map(|slot| Some((&*slot.name, self.bundle.tensor(&slot.tensor)?)));
                let alias = self.aliases.of(&tensor.name).map(String::from);
                Arc::new(Table { alias, ..dense::with_slots(tensor, slots) })
            }
        })
    }
}

/// Something with a name in a checkpoint.
#[derive(Clone, Copy, Debug)]
pub enum Item<'a> {
    /// A table.
    Table(&'a Arc<Table>),
    /// A tensor, and what it is.
    Tensor(&'a Tensor, TensorKind),
}

impl<'a> Item<'a> {
    /// Its name.
    pub fn name(self) -> &'a str {
        match self {
            Self::Table(table) => &table.name,
            Self::Tensor(tensor, _) => &tensor.name,
        }
    }

    /// The bytes that it takes in files.
    pub fn stored_bytes(self) -> u64 {
        match self {
            Self::Table(table) => table.stored_bytes(),
            Self::Tensor(tensor, _) => tensor.stored_bytes(),
        }
    }
}

/// The names of the tables that are kept outside the checkpoint, by where they are kept.
pub(crate) fn tables_elsewhere<'a>(
    tables: impl Iterator<Item = &'a Table>,
) -> BTreeMap<&'a str, Vec<&'a str>> {
    let mut places: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for table in tables {
        if let Some(place) = &table.elsewhere {
            places.entry(place).or_default().push(&table.name);
        }
    }
    places
}
