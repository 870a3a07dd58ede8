//! Zero collision hashing: the buffers that give each of a table's rows to an id.

use std::sync::Arc;

use super::{Name, rows};
use crate::array::{DType, Keys};
use crate::format::{Bundle, torch};
use crate::problem::{Problem, ProblemKind};
use crate::stored::{Cells, Layout, Permuted, Reader};
use crate::table::{
    Column, Fallback, IdKind, Markers, Outcome, Role, Routing, Rule, Search, Spread, Store, Table, Tensor,
};
use crate::{Result, error, text};

const SORTED_IDS: &str = "_mch_sorted_raw_ids";
const MAPPING: &str = "_mch_remapped_ids_mapping";
const SEGMENTS: &str = "_output_segments_tensor";
const HASHED_IDS: &str = "_hash_zch_identities";
const BUCKETS: &str = "_hash_zch_bucket";
/// The buffers that have something for each id, with their columns' names.
const COUNTERS: [(&str, &str, Role); 4] = [
    ("_mch_counts", "counts", Role::Frequency),
    ("_mch_last_access_iter", "last_access_iter", Role::Version),
    ("_hash_zch_metadata", "metadata", Role::Eviction),
    ("_hash_zch_runtime_meta", "runtime_meta", Role::Eviction),
];

pub(super) struct Remapper<'a> {
    bundle: &'a Bundle,
    /// How the names of its buffers start.
    prefix: String,
    ids: &'a Tensor,
    is_sorted: bool,
    rows: u64,
}

impl<'a> Remapper<'a> {
    /// That of the table called `name`, if it has one.
    pub fn of(bundle: &'a Bundle, name: &Name<'_>, weights: &Tensor) -> Option<Self> {
        let collection = name.collection.strip_suffix("_embedding_module.")?;
        let prefix =
            format!("{collection}_managed_collision_collection._managed_collision_modules.{}.", name.table);
        let sorted = bundle.tensor(&format!("{prefix}{SORTED_IDS}"));
        let ids = sorted.or_else(|| bundle.tensor(&format!("{prefix}{HASHED_IDS}")))?;
        Some(Self { bundle, prefix, ids, is_sorted: sorted.is_some(), rows: weights.rows() })
    }

    fn buffer(&self, name: &str) -> Option<&'a Tensor> {
        self.bundle.tensor(&format!("{}{name}", self.prefix))
    }

    /// The counters that have a row for each id. Sorted ones have one number.
    fn counters(&self) -> impl Iterator<Item = (&'a Tensor, &'static str, Role)> {
        let all =
            COUNTERS.into_iter().filter_map(|(buffer, name, role)| Some((self.buffer(buffer)?, name, role)));
        all.filter(|(tensor, ..)| {
            tensor.shape.first() == Some(&self.rows)
                && tensor.dtype.is_real()
                && (!self.is_sorted || tensor.elements() == self.rows)
        })
    }

    /// The tensors that are part of the table.
    pub fn buffers(&self) -> Vec<&'a Tensor> {
        let others = [MAPPING, SEGMENTS, BUCKETS].into_iter().filter_map(|name| self.buffer(name));
        others.chain(self.counters().map(|(tensor, ..)| tensor)).chain([self.ids]).collect()
    }

    /// Element `index` of a small buffer, if it can be read.
    async fn number(&self, reader: &Reader, name: &str, index: usize) -> Option<u64> {
        const MOST_ELEMENTS: u64 = 1 << 16;
        let tensor = self
            .buffer(name)
            .filter(|tensor| tensor.dtype == DType::Int64 && tensor.elements() <= MOST_ELEMENTS)?;
        u64::try_from(*Keys::from(&reader.read_all(&tensor.cells()).await.ok()?).codes.get(index)?).ok()
    }

    /// The buffer called `name`, which should have an integer for each row, between each two of `cuts`.
    fn integers(
        &self,
        name: &str,
        cuts: &[u64],
        table: &str,
        problems: &mut Vec<Problem>,
    ) -> Result<Vec<Cells>> {
        let found = match self.buffer(name) {
            Some(tensor)
                if matches!(tensor.dtype, DType::Int32 | DType::Int64)
                    && tensor.shape.first() == Some(&self.rows)
                    && tensor.elements() == self.rows =>
            {
                return rows::between(tensor, cuts);
            }
            Some(tensor) => format!("{}{}", tensor.dtype, text::shape(&tensor.shape)),
            None => "none".into(),
        };
        let reason = error!(
            Damaged,
            "expected {}{name} to have an integer for each of {}, found {found}",
            self.prefix,
            text::counted(self.rows, "row")
        );
        problems.push(
            torch::outcomes().column_mismatch.problem(ProblemKind::ColumnMismatch, &reason).about(table),
        );
        Ok(cuts
            .windows(2)
            .map(|rows| Cells::unreadable(DType::Int64, rows[1] - rows[0], reason.clone()))
            .collect())
    }

    /// `table`, whose ids are the row numbers of `weights`, with the ids that own those rows.
    pub async fn key(
        &self,
        reader: &Reader,
        mut table: Table,
        weights: &Tensor,
        is_easyrec: bool,
        problems: &mut Vec<Problem>,
    ) -> Result<Table> {
        let cuts = rows::cuts(weights);
        let ids = self.integers(
            if self.is_sorted { SORTED_IDS } else { HASHED_IDS },
            &cuts,
            &table.name,
            problems,
        )?;
        let mapping =
            if self.is_sorted { self.integers(MAPPING, &cuts, &table.name, problems)? } else { Vec::new() };
        // Ids and counters are in one order, and the mapping leads from that to the order of the rows.
        let by_row = |number: usize, base: Cells| match mapping.get(number) {
            Some(rows) => {
                let permuted = Permuted {
                    base: base.clone(),
                    rows: rows.clone(),
                    first: cuts[number],
                    known: Arc::default(),
                    copy: None,
                };
                Cells { layout: Layout::Permuted(Box::new(permuted)), ..base }
            }
            None => base,
        };
        let Store { mut columns, mut runs, .. } = table.stores.remove(0);
        for (run, ids) in runs.iter_mut().zip(ids) {
            run.keys = by_row(run.partition, ids);
            run.is_sorted = self.is_sorted;
        }
        for (tensor, name, role) in self.counters() {
            let shape = if tensor.elements() == self.rows { &[] } else { tensor.row_shape() };
            columns.push(Column::new(name, role, tensor.dtype, shape));
            for (run, cells) in runs.iter_mut().zip(rows::between(tensor, &cuts)?) {
                run.cells.push(Some(by_row(run.partition, cells)));
            }
        }
        let marker = if self.is_sorted { i64::MAX } else { -1 };
        table.stores =
            vec![Store::new(columns, runs, Markers::Known(Keys { codes: vec![marker], text: None }))];
        table.id_kind = IdKind::Stored;
        table.is_remapped = true;
        table.routing = Routing::pending(Search::Among(Vec::new()));
        table.restore.spread = Spread::Unknown;
        table.restore.outcomes.duplicate_id = Outcome::error(
            "A restore keeps every copy, and the model reads only one. Look the ids up to compare their copies.",
        );
        table.restore.outcomes.misplaced_id = Outcome::error(
            "The model does not find such an id, and gives it a fallback row; training may then admit it a second time. A \
             restore on another number of ranks does this without an error. Restore an earlier checkpoint on as many \
             ranks as saved it.",
        );
        table.settings.push(("capacity".into(), text::counted(self.rows, "row")));
        table.partitions.iter_mut().for_each(|partition| partition.buckets = None);
        table.family = if self.is_sorted { "TorchRec sorted ZCH" } else { "TorchRec hash ZCH" }.into();
        // Where chunks are missing, so is the number of ranks.
        match weights.flaw() {
            None if self.is_sorted => self.route_sorted(reader, &mut table, is_easyrec).await,
            None => self.route_hashed(reader, &mut table, &cuts).await,
            Some(_) => {}
        }
        Ok(table)
    }

    async fn route_sorted(&self, reader: &Reader, table: &mut Table, is_easyrec: bool) {
        let ranks = table.partitions.len() as u64;
        if ranks == 1 && self.number(reader, SEGMENTS, 1).await.is_some_and(|end| end != self.rows) {
            table.notes.push("It is stored whole, but several ranks once held it, so which rank an id is sent to is unknown.".into());
            return;
        }
        // TorchEasyRec never sets `input_hash_size`, and restores onto any number of ranks.
        (table.routing, table.restore.spread) = match is_easyrec {
            true => (Routing::stated(Some(Rule::even_blocks(ranks))), Spread::ByRows),
            false => {
                let rules = vec![Rule::even_blocks(ranks), Rule::Blocks { size: None, ranks }];
                (Routing::pending(Search::OneOf(rules)), Spread::ByWholePartitions)
            }
        };
        table.fallback = Some(Fallback::LastRow);
    }

    async fn route_hashed(&self, reader: &Reader, table: &mut Table, cuts: &[u64]) {
        let Some(buckets) =
            self.number(reader, BUCKETS, 0).await.filter(|buckets| self.rows.is_multiple_of(*buckets))
        else {
            return;
        };
        let rows = self.rows / buckets;
        if cuts.iter().all(|cut| cut.is_multiple_of(rows)) {
            for (partition, cuts) in table.partitions.iter_mut().zip(cuts.windows(2)) {
                partition.buckets = Some(cuts[0] / rows..cuts[1] / rows);
            }
            table.routing = Routing::pending(Search::Among(vec![Rule::FlooredRanges { modulus: buckets }]));
            table.fallback = Some(Fallback::Hashed(rows));
        }
    }
}
