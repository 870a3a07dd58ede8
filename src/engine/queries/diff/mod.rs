//! How two checkpoints differ.

mod ids;
mod lines;
mod reply;
pub(super) mod sides;

use std::rc::Rc;
use std::sync::Arc;

pub use ids::{ComparedIds, DiffIds};
pub use reply::{Compared, DifferenceMap, ItemDiff, ItemStatus, TableChanges};
use serde::{Deserialize, Serialize};
pub(crate) use sides::listed_sides;

use crate::engine::cache::{Key, bytes_of};
use crate::engine::{CommandLine, Job, Pair, Query};
use crate::format::{Checkpoint, Item, vocabulary};
use crate::job::diff::{self, DiffOptions, ItemPair, Structure, TableDiff};
use crate::job::heatmap;
use crate::rows::prepare;
use crate::run::Context;
use crate::table::slice::{AxisSlice, Slice};
use crate::table::{KeyedBy, Table, Tensor};
use crate::{Result, error};

/// The rows and columns of blocks in which a difference is drawn as text, for a vector and for anything else.
const VECTOR_BLOCKS: [u64; 2] = [64, 1];
const MATRIX_BLOCKS: [u64; 2] = [24, 64];

/// Compares tables by id, and tensors element by element. Its first partial reply has the structure alone.
#[derive(Clone, Serialize, Deserialize)]
pub struct Diff {
    /// The checkpoints.
    pub pair: Pair,
    /// Only this table or tensor.
    pub name: Option<String>,
    /// Whether to compare only the indexes, and read no data.
    pub structure_only: bool,
    /// How many of each table's largest movers to give.
    pub movers: usize,
}

impl Query for Diff {
    type Reply = Compared;

    fn command(&self) -> Option<CommandLine> {
        Some(CommandLine::of_pair(&self.pair, self.name.as_deref())?.flag("--structure", self.structure_only))
    }

    async fn answer(self, job: &Job) -> Result<Compared> {
        let scope = Scope::of(job, &self).await?;
        let mut compared = scope.compare(job, Compared::clone).await?;
        if let Some([old, new]) =
            compared.drawable.as_ref().and_then(|_| scope.tensors(&compared.tensors[0].pair))
            && new.elements() > 1
        {
            let mut plane = Slice::all(&new.shape);
            plane.0.iter_mut().rev().skip(2).for_each(|axis| *axis = AxisSlice::index(0));
            let blocks = if new.shape.len() == 1 { VECTOR_BLOCKS } else { MATRIX_BLOCKS };
            let heatmap = heatmap::draw(&job.context, new, Some(old), &plane, blocks).await?;
            compared.map = Some(DifferenceMap { plane, heatmap });
        }
        Ok(compared)
    }
}

fn options(pair: &Pair) -> DiffOptions {
    DiffOptions { columns: pair.columns.clone(), tolerance: pair.tolerance, ..DiffOptions::default() }
}

/// The job's context, with the memory of a comparison.
pub(super) fn joining(job: &Job) -> Context {
    Context { budget: job.engine.budget(diff::MEMORY), ..job.context.clone() }
}

/// How the tables of `pair` that the new checkpoint calls `name` differ.
pub(crate) async fn table_diff(job: &Job, pair: &Pair, name: &str) -> Result<Rc<TableDiff>> {
    let [old, new] = sides::tables(job, &listed_sides(job, pair, name).await?).await?;
    let compare = async |job: &Job| diff::tables(&joining(job), old, new, &options(pair)).await;
    job.result(&(pair, name), compare).await
}

/// What a [`Diff`] is to compare.
pub(crate) struct Scope<'a> {
    diff: &'a Diff,
    sides: [Rc<Checkpoint>; 2],
    structure: Structure,
    /// The entries of `structure.tables` that are compared one by one: each one's number, and how it is keyed.
    singles: Vec<(usize, Pair)>,
}

impl<'a> Scope<'a> {
    pub async fn of(job: &Job, diff: &'a Diff) -> Result<Self> {
        let sides = [job.checkpoint(&diff.pair.sides[0]).await?, job.checkpoint(&diff.pair.sides[1]).await?];
        let structure = Structure::of(&sides[0], &sides[1]);
        if diff.name.is_none() {
            job.note(diff::metadata_changes(&sides[0], &sides[1]));
        }
        let mut scope = Self { diff, sides, structure, singles: Vec::new() };
        if let Some(name) = &diff.name {
            scope.narrow_to(job, name).await?;
        } else if !diff.structure_only && diff.pair.keyed_by != KeyedBy::RowNumbers {
            scope.add_tied_matrices(job).await?;
        }
        scope.require_columns()?;
        Ok(scope)
    }

    async fn narrow_to(&mut self, job: &Job, given: &str) -> Result<()> {
        let [old, new] = &self.sides.clone();
        let in_new = new.item(if old.item(given).is_ok() { given } else { job.full_name(new, given) });
        let items = match (&self.diff.pair.old_name, in_new) {
            (Some(old_name), _) => [Some(old.item(old_name)?), Some(new.item(job.full_name(new, given))?)],
            (None, Ok(item)) => {
                let twin = diff::counterpart(old, new, item.name()).map_or(item.name(), |twin| &twin.name);
                [old.item(twin).ok(), Some(item)]
            }
            (None, Err(reason)) => {
                let item = old.item(given).map_err(|_| reason)?;
                [
                    Some(item),
                    diff::counterpart(new, old, item.name()).and_then(|twin| new.item(&twin.name).ok()),
                ]
            }
        };
        let name = items.iter().flatten().next_back().map_or(given, |item| item.name());
        self.structure.tables.clear();
        self.structure.tensors.clear();
        let tensors = items.map(|item| if let Item::Tensor(tensor, _) = item? { Some(tensor) } else { None });
        if items.iter().flatten().all(|item| matches!(item, Item::Tensor(..))) {
            self.structure.tensors.push(ItemPair::of_tensors([old, new], tensors));
            if let [Some(before), Some(after)] = tensors
                && before.shape.len() > 1
                && before.shape[1..] == *after.row_shape()
                && before.dtype == after.dtype
                && vocabulary::can_be_tied(new, after)
                && !self.diff.structure_only
            {
                self.add_matrix(job, name, |_| true).await?;
            }
        } else if items.iter().all(Option::is_some) {
            // A matrix against a table is compared by id, with its values or row numbers as ids.
            self.add_single(job, name, self.diff.pair.clone(), |_| true).await?;
        } else {
            let tables = [0, 1].map(|side| self.sides[side].table(items[side]?.name()).ok());
            self.structure.tables.push(ItemPair::of_tables(name, tables.each_ref().map(Option::as_deref)));
        }
        Ok(())
    }

    /// Adds as tables the matrices whose rows may have changed hands, which their bytes alone would not show.
    async fn add_tied_matrices(&mut self, job: &Job) -> Result<()> {
        let is_telling = |tables: &[Arc<Table>; 2]| match tables.each_ref().map(|table| table.tied.as_ref()) {
            [Some(old), Some(new)] => new.is_listable() && !(old.is_identity() && new.is_identity()),
            _ => false,
        };
        let [old, new] = &self.diff.pair.sides;
        let tied = [job.tied_matrices(old).await?, job.tied_matrices(new).await?];
        let is_tied = |pair: &&ItemPair| {
            (0..2).any(|side| tied[side].binary_search_by(|name| (**name).cmp(pair.name_on(side))).is_ok())
        };
        let matrices = self.structure.tensors.iter().filter(|pair| pair.is_common()).filter(is_tied);
        for name in Vec::from_iter(matrices.map(|pair| pair.name.clone())) {
            self.add_matrix(job, &name, is_telling).await?;
        }
        Ok(())
    }

    /// Adds the matrix `name` as a table, once for each of its inputs.
    async fn add_matrix(
        &mut self,
        job: &Job,
        name: &str,
        is_wanted: impl Fn(&[Arc<Table>; 2]) -> bool,
    ) -> Result<()> {
        let pair = &self.diff.pair;
        let inputs = job.by_each_input(&pair.sides[1], name).await?;
        let pairs = match inputs.len() > 1 && pair.keyed_by == KeyedBy::Model {
            true => inputs.into_iter().map(|at| Pair { keyed_by: at.keyed_by, ..pair.clone() }).collect(),
            false => vec![pair.clone()],
        };
        for pair in pairs {
            self.add_single(job, name, pair, &is_wanted).await?;
        }
        Ok(())
    }

    async fn add_single(
        &mut self,
        job: &Job,
        name: &str,
        pair: Pair,
        is_wanted: impl Fn(&[Arc<Table>; 2]) -> bool,
    ) -> Result<()> {
        let tables = sides::tables(job, &listed_sides(job, &pair, name).await?).await?;
        let [old, new] = sides::tables(job, &sides::sides(job, &pair, name).await?).await?;
        let rekeyed =
            old.tied.as_deref().zip(new.tied.as_deref()).and_then(|tied| ItemPair::rekeyed(tied.into()));
        if is_wanted(&tables) || rekeyed.is_some() {
            let tables = tables.map(prepare::by_value);
            self.singles.push((self.structure.tables.len(), pair));
            let mut item = ItemPair::of_tables(name, tables.each_ref().map(|table| Some(&**table)));
            item.changes.extend(rekeyed);
            self.structure.tables.push(item);
        }
        Ok(())
    }

    /// Fails if a column is asked for that no compared table has.
    fn require_columns(&self) -> Result<()> {
        if self.diff.pair.columns.is_empty() {
            return Ok(());
        }
        let named = |side: usize| {
            self.structure
                .tables
                .iter()
                .filter_map(move |pair| self.sides[side].table(pair.name_on(side)).ok())
        };
        let tables: Vec<Arc<Table>> = named(0).chain(named(1)).collect();
        let is_unknown = |name: &&String| tables.iter().all(|table| table.column_named(name).is_err());
        let Some(unknown) = self.diff.pair.columns.iter().find(is_unknown) else { return Ok(()) };
        match tables.last() {
            Some(table) => table.column_named(unknown).map(drop),
            None => {
                Err(error!(BadRequest, "--columns chooses columns of tables, and no table is being compared"))
            }
        }
    }

    fn tensors(&self, item: &ItemPair) -> Option<[&Tensor; 2]> {
        let [old, new] = &self.sides;
        item.is_common().then_some([old.bundle.tensor(item.name_on(0))?, new.bundle.tensor(&item.name)?])
    }

    /// Compares all that is in scope. `shown` makes each reply, partial or not, from all that is known.
    pub async fn compare(&self, job: &Job, shown: impl Fn(&Compared) -> Compared) -> Result<Compared> {
        let mut compared = Compared::of(&self.diff.pair, &self.structure);
        if self.diff.structure_only {
            return Ok(shown(&compared));
        }
        let scan = async |job: &Job| {
            job.send_partial(shown(&compared));
            let common =
                self.structure.tables.iter().chain(&self.structure.tensors).filter(|item| item.is_common());
            job.context.progress.expect(common.map(|item| item.bytes).fold(0, u64::saturating_add));
            self.compare_tensors(job, &mut compared).await;
            self.compare_tables(job, &mut compared, &shown).await?;
            Ok(compared)
        };
        let bytes = |compared: &Compared| Some(bytes_of(compared));
        Ok(shown(&*job.cached(&job.engine.results, Key::of::<Compared>(self.diff), scan, bytes).await?))
    }

    async fn compare_tensors(&self, job: &Job, compared: &mut Compared) {
        let (items, pairs): (Vec<_>, Vec<_>) = compared
            .tensors
            .iter_mut()
            .filter_map(|item| self.tensors(&item.pair).map(|pair| (item, pair)))
            .unzip();
        let diffs = diff::tensors(&job.context, &pairs, self.diff.pair.tolerance).await;
        items.into_iter().zip(diffs).for_each(|(item, diff)| item.content = diff);
        if let (Some(_), [[old, new]], [ItemDiff { content: Ok(Some(diff)), .. }]) =
            (&self.diff.name, &pairs[..], &compared.tensors[..])
            && diff.changed() > 0
            && diff.largest().is_some()
            && old.shape == new.shape
        {
            compared.drawable = Some(new.shape.clone());
        }
    }

    async fn compare_tables(
        &self,
        job: &Job,
        compared: &mut Compared,
        shown: &impl Fn(&Compared) -> Compared,
    ) -> Result<()> {
        let Diff { pair, movers, .. } = self.diff;
        let name_of = |number: usize| &*self.structure.tables[number].name;
        for (number, pair) in &self.singles {
            let diff = table_diff(job, pair, name_of(*number)).await;
            compared.tables[*number].content = diff.map(|diff| Some(TableChanges::of(&diff, *movers)));
        }
        // The singles come last.
        let others = 0..compared.tables.len() - self.singles.len();
        let common: Vec<usize> = others.filter(|number| compared.tables[*number].pair.is_common()).collect();
        let both = |number: &usize| {
            Ok([self.sides[0].table(name_of(*number))?, self.sides[1].table(name_of(*number))?])
        };
        let tables: Vec<_> = common.iter().map(both).collect::<Result<_>>()?;
        let mut diffs = Vec::new();
        let done = |number: usize, diff: Result<TableDiff>| {
            let number = common[number];
            compared.tables[number].content =
                diff.as_ref().map(|diff| Some(TableChanges::of(diff, *movers))).map_err(Clone::clone);
            diffs.extend(diff.map(|diff| (name_of(number), diff)));
            job.offer_partial(|| shown(compared));
        };
        diff::all_tables(&joining(job), tables, &options(pair), done).await;
        job.context.reader.confirm().await?;
        // The largest tables come last. The others are quickly compared again.
        const KEPT_TABLES: usize = 64;
        for (name, diff) in diffs.split_off(diffs.len().saturating_sub(KEPT_TABLES)) {
            job.keep_result(&(pair, name), diff);
        }
        Ok(())
    }
}
