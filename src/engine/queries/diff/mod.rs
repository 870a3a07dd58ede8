//! How two checkpoints differ.

mod ids;
mod reply;

use std::rc::Rc;
use std::sync::Arc;

pub use ids::{ComparedIds, DiffIds};
pub use reply::{Compared, DifferenceMap, ItemDiff, ItemStatus, TableChanges};
use serde::{Deserialize, Serialize};

use crate::engine::cache::{Key, bytes_of};
use crate::engine::{CommandLine, Job, Pair, Query};
use crate::format::{Checkpoint, Item};
use crate::job::diff::{self, DiffOptions, ItemPair, Structure, TableDiff};
use crate::job::heatmap;
use crate::run::Context;
use crate::table::slice::{AxisSlice, Slice};
use crate::table::{Table, Tensor};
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
    DiffOptions { columns: pair.columns.clone(), tolerance: pair.tolerance }
}

/// The job's context, with the memory of a comparison.
fn joining(job: &Job) -> Context {
    Context { budget: job.engine.budget(diff::MEMORY), ..job.context.clone() }
}

/// How the tables of `pair` that the new checkpoint calls `name` differ.
pub(crate) async fn table_diff(job: &Job, pair: &Pair, name: &str) -> Result<Rc<TableDiff>> {
    let [old, new] = both_tables(job, pair, name).await?;
    let compare = async |job: &Job| diff::tables(&joining(job), old, new, &options(pair)).await;
    job.result(&(pair, name), compare).await
}

async fn both_tables(job: &Job, pair: &Pair, name: &str) -> Result<[Arc<Table>; 2]> {
    let new = job.table(&pair.table(1, name)).await?;
    Ok([job.table(&pair.table(0, &new.name)).await?, new])
}

/// What a [`Diff`] is to compare.
pub(crate) struct Scope<'a> {
    diff: &'a Diff,
    sides: [Rc<Checkpoint>; 2],
    structure: Structure,
    /// Where one item is named: what the old checkpoint calls it.
    old_name: Option<String>,
}

impl<'a> Scope<'a> {
    pub async fn of(job: &Job, diff: &'a Diff) -> Result<Self> {
        let sides = [job.checkpoint(&diff.pair.sides[0]).await?, job.checkpoint(&diff.pair.sides[1]).await?];
        let structure = Structure::of(&sides[0], &sides[1]);
        let mut scope = Self { diff, sides, structure, old_name: None };
        if let Some(name) = &diff.name {
            scope.narrow_to(job, name)?;
        }
        scope.require_columns()?;
        Ok(scope)
    }

    fn narrow_to(&mut self, job: &Job, given: &str) -> Result<()> {
        let [old, new] = &self.sides;
        let items = match (&self.diff.pair.old_name, old.item(given)) {
            (Some(old_name), _) => [Some(old.item(old_name)?), Some(new.item(job.full_name(new, given))?)],
            (None, Ok(item)) => [Some(item), new.item(given).ok()],
            (None, Err(_)) => {
                let name = job.full_name(new, given);
                [old.item(name).ok(), Some(new.item(name)?)]
            }
        };
        let name = items.iter().flatten().next_back().map_or(given, |item| item.name());
        self.structure.tables.clear();
        self.structure.tensors.clear();
        if items.iter().flatten().any(|item| matches!(item, Item::Table(_))) {
            // A matrix against a table is compared by id, with its row numbers as ids.
            let tables = [0, 1].map(|side| self.sides[side].table(items[side]?.name()).ok());
            self.structure.tables.push(ItemPair::of_tables(name, tables.each_ref().map(Option::as_deref)));
        } else {
            let tensors =
                items.map(|item| if let Item::Tensor(tensor, _) = item? { Some(tensor) } else { None });
            self.structure.tensors.push(ItemPair::of_tensors(name, tensors));
        }
        self.old_name = items[0].map(|item| item.name().into());
        Ok(())
    }

    /// Fails if a column is asked for that no compared table has.
    fn require_columns(&self) -> Result<()> {
        let is_compared =
            |table: &&Arc<Table>| self.structure.tables.iter().any(|pair| pair.name == table.name);
        let tables = || self.sides.iter().flat_map(|side| &side.tables).filter(is_compared);
        let is_unknown = |name: &&String| tables().all(|table| table.column_named(name).is_err());
        let Some(unknown) = self.diff.pair.columns.iter().find(is_unknown) else { return Ok(()) };
        match tables().next_back() {
            Some(table) => table.column_named(unknown).map(drop),
            None => {
                Err(error!(BadRequest, "--columns chooses columns of tables, and no table is being compared"))
            }
        }
    }

    fn tensors(&self, item: &ItemPair) -> Option<[&Tensor; 2]> {
        let [old, new] = &self.sides;
        let old_name = self.old_name.as_ref().unwrap_or(&item.name);
        Some([old.bundle.tensor(old_name)?, new.bundle.tensor(&item.name)?]).filter(|_| item.is_common())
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
        let Diff { pair, name, movers, .. } = self.diff;
        let common: Vec<usize> =
            (0..compared.tables.len()).filter(|number| compared.tables[*number].pair.is_common()).collect();
        let name_of = |number: usize| &*self.structure.tables[number].name;
        if name.is_some()
            && let [only] = &common[..]
        {
            let diff = table_diff(job, pair, name_of(*only)).await;
            compared.tables[*only].content = diff.map(|diff| Some(TableChanges::of(&diff, *movers)));
            return Ok(());
        }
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
