//! Check, diff and export agree with a naive map, on tables of any layout and in any memory.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use ckptscope::Result;
use ckptscope::array::{Array, DType, Id};
use ckptscope::format::tensorflow::bundle::write::{BundleWriter, Placement};
use ckptscope::format::{Bundle, Folder};
use ckptscope::job::diff::{self, DiffList, DiffOptions, Tolerance};
use ckptscope::job::export::{ExportOptions, ExportPlan, Format, Share, Sink};
use ckptscope::job::{check, open};
use ckptscope::problem::ProblemKind;
use ckptscope::rows::batch::Batch;
use ckptscope::rows::{Selection, prepare};
use ckptscope::run::{Budget, Context, USUAL_MEMORY};
use ckptscope::storage::Memory;
use ckptscope::storage::disk::Disk;
use ckptscope::storage::scratch::{LocalScratch, Scratch, TempFile};
use ckptscope::synth::Spec;
use ckptscope::table::{Column, Markers, Partition, Role, Routing, Rule, Run, Store, Table};
use futures::FutureExt;
use futures::executor::block_on;
use futures::future::{LocalBoxFuture, ready};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

const VALUES: [f32; 5] = [0.0, -0.0, 1.0, 1.25, f32::NAN];

/// A table to store. Each row is an id, two values, and how far it is from the partition where it belongs.
#[derive(Clone, Debug)]
struct Model {
    rows: Vec<(i64, [usize; 2], u64)>,
    /// Rows of a later layer.
    delta: Vec<(i64, [usize; 2], u64)>,
    parts: u64,
    routed: bool,
    /// The slot, which has ids of its own: its value, and the ids that it lacks.
    slot: BTreeMap<i64, Option<usize>>,
    /// How many of the slot's rows in each run are in reverse order.
    slot_reversed: usize,
    /// Ids that the slot also has, at the start of their runs.
    slot_surplus: Vec<(i64, [usize; 2], u64)>,
    /// The width of a further column of zeros.
    padding: usize,
}

fn model() -> impl Strategy<Value = Model> {
    let value = || prop_oneof![4 => Just(2usize), 1 => 0..VALUES.len()];
    let row = move || (-30i64..30, [value(), value()], prop_oneof![12 => Just(0u64), 1 => 1u64..3]);
    let slot = prop::collection::btree_map(-30i64..30, prop::option::of(0..VALUES.len()), 0..3);
    let delta = prop_oneof![3 => Just(Vec::new()), 1 => prop::collection::vec(row(), 0..8)];
    let rows = prop_oneof![
        prop::collection::vec(row(), 0..70),
        prop::collection::btree_map(-30i64..30, row(), 0..60)
            .prop_map(|rows| rows.into_iter().map(|(id, row)| (id, row.1, row.2)).collect())
            .prop_shuffle(),
    ];
    let reversed = prop::sample::select(vec![0, 0, 3, 100]);
    let surplus = prop_oneof![Just(Vec::new()), prop::collection::vec(row(), 0..4)];
    (rows, delta, 1u64..6, any::<bool>(), slot, reversed, surplus).prop_map(
        |(rows, delta, parts, routed, slot, slot_reversed, slot_surplus)| Model {
            rows,
            delta,
            parts,
            routed,
            slot,
            slot_reversed,
            slot_surplus,
            padding: 0,
        },
    )
}

fn id(number: i64, strings: bool) -> Id {
    if strings { Id::Text(format!("k{number}").into()) } else { Id::Int(number << 56 | number & 0xff) }
}

impl Model {
    /// With wide rows and no copies of ids, which are joined in slices.
    fn widened(mut self) -> Self {
        for rows in [&mut self.rows, &mut self.delta] {
            let mut seen = BTreeSet::new();
            rows.retain(|row| seen.insert(row.0));
        }
        Self { padding: 200, ..self }
    }

    fn run(&self, part: u64, layer: usize, strings: bool) -> Vec<(i64, [f32; 2])> {
        let rule = Rule::Dealt { modulus: 1000, parts: self.parts };
        let rows = [&self.rows, &self.delta, &self.slot_surplus][layer]
            .iter()
            .filter(|row| (rule.bucket(id(row.0, strings).code()) + row.2) % self.parts == part);
        rows.map(|row| (row.0, row.1.map(|value| VALUES[value]))).collect()
    }

    /// The ids that the slot has in a run.
    fn slot_run(&self, part: u64, layer: usize, strings: bool) -> Vec<i64> {
        let surplus = if layer == 0 { self.run(part, 2, strings) } else { Vec::new() };
        let ids = surplus.into_iter().chain(self.run(part, layer, strings)).map(|row| row.0);
        let mut ids: Vec<i64> = ids.filter(|id| self.slot_of(*id).is_some()).collect();
        let reversed = self.slot_reversed.min(ids.len());
        ids[..reversed].reverse();
        ids
    }

    fn slot_of(&self, number: i64) -> Option<f32> {
        self.slot.get(&number).copied().unwrap_or(Some(2)).map(|value| VALUES[value])
    }

    /// The live rows of `parts` in stored order.
    fn live(&self, parts: std::ops::Range<u64>, strings: bool) -> Vec<(Id, [f32; 2], Option<f32>)> {
        let runs = parts.flat_map(|part| [0, 1].map(|layer| (layer, self.run(part, layer, strings))));
        let rows = runs.flat_map(|(layer, rows)| {
            rows.into_iter().filter(move |row| layer == 1 || self.delta.iter().all(|later| later.0 != row.0))
        });
        rows.map(|(number, values)| (id(number, strings), values, self.slot_of(number))).collect()
    }

    /// The slot's live ids in stored order.
    fn live_slot_ids(&self, strings: bool) -> Vec<Id> {
        let runs =
            (0..self.parts).flat_map(|part| [0, 1].map(|layer| (layer, self.slot_run(part, layer, strings))));
        let is_live = |layer: usize, id: &i64| layer == 1 || self.delta.iter().all(|later| later.0 != *id);
        let ids = runs.flat_map(|(layer, ids)| ids.into_iter().filter(move |id| is_live(layer, id)));
        ids.map(|number| id(number, strings)).collect()
    }

    /// Each id's row: its last copy where it belongs, or else its last of all.
    fn map(&self, strings: bool) -> BTreeMap<Id, ([f32; 2], Option<f32>)> {
        let belongs = |id: &Id, part| self.routed && id.code().rem_euclid(1000) as u64 % self.parts == part;
        let at_home = (0..self.parts).flat_map(|part| {
            self.live(part..part + 1, strings).into_iter().filter(move |row| belongs(&row.0, part))
        });
        self.live(0..self.parts, strings)
            .into_iter()
            .chain(at_home)
            .map(|(id, values, slot)| (id, (values, slot)))
            .collect()
    }

    async fn store(&self, context: &Context, prefix: &str, strings: bool) -> Arc<Table> {
        let key = if strings { DType::String } else { DType::Int64 };
        let mut files = Memory::default();
        let mut writer = BundleWriter::new(&mut files, prefix, 1);
        for (part, layer) in (0..self.parts).flat_map(|part| [(part, 0), (part, 1)]) {
            let rows = self.run(part, layer, strings);
            let slots = self.slot_run(part, layer, strings).into_iter();
            let slots: Vec<_> = slots.map(|id| (id, Vec::from_iter(self.slot_of(id)))).collect();
            for (store, rows) in
                [rows.iter().map(|row| (row.0, row.1.to_vec())).collect(), slots].into_iter().enumerate()
            {
                let (mut keys, mut values) = (Array::new(key), Array::new(DType::Float32));
                for (number, row) in rows {
                    match id(number, strings) {
                        Id::Int(id) => keys.push(&id.to_le_bytes()),
                        Id::Text(id) => keys.push(&id),
                    }
                    row.iter().for_each(|value| values.push(&value.to_le_bytes()));
                }
                let zeros = Array::from_bytes(DType::UInt8, vec![0; keys.len() * self.padding]);
                for (name, array) in [("keys", keys), ("values", values), ("zeros", zeros)] {
                    let name = format!("{store}/{part}/{layer}/{name}");
                    writer
                        .add(&Placement::whole(&name, array.dtype, &[array.len() as u64], 0), [array])
                        .unwrap();
                }
            }
        }
        writer.finish().unwrap();
        files.0.iter().for_each(|(path, bytes)| std::fs::write(path, bytes).unwrap());
        let folder = Folder::scan(&*context.reader.source, files.files()).await;
        let bundle =
            Bundle::open(&*context.reader.source, &folder, folder.file(&format!("{prefix}.index")).unwrap())
                .await
                .unwrap();
        let store = |store: usize, column| {
            let padding = Column::new("zeros", Role::Slot, DType::UInt8, &[self.padding as u64]);
            let columns: Vec<_> =
                [column].into_iter().chain((store == 1 && self.padding > 0).then_some(padding)).collect();
            let run = |(part, layer): (usize, i8)| {
                let cells = |name| bundle.tensor(&format!("{store}/{part}/{layer}/{name}")).unwrap().cells();
                let own = ["values", "zeros"].into_iter().take(columns.len()).map(|name| Some(cells(name)));
                Run { layer, ..Run::new(part, cells("keys"), own.collect()) }
            };
            Store::new(
                columns.clone(),
                (0..self.parts as usize).flat_map(|part| [(part, 0), (part, 1)]).map(run).collect(),
                Markers::None,
            )
        };
        let stores = vec![
            store(0, Column::new("values", Role::Values, DType::Float32, &[2])),
            store(1, Column::new("m", Role::Slot, DType::Float32, &[])),
        ];
        let routing =
            Routing::stated(self.routed.then_some(Rule::Dealt { modulus: 1000, parts: self.parts }));
        let table =
            Table::new("t", "test", key, vec![Partition::default(); self.parts as usize], routing, stores);
        prepare::for_scan(context, Arc::new(table)).await.unwrap()
    }
}

/// Counts the temporary files in memory, and those on disk.
#[derive(Default)]
struct Counted([Cell<u32>; 2]);

impl Scratch for Counted {
    fn create(&self, bytes: u64, in_memory: bool) -> LocalBoxFuture<'_, Result<Box<dyn TempFile>>> {
        self.0[usize::from(!in_memory)].update(|count| count + 1);
        async move { LocalScratch::default().create(bytes, in_memory).await }.boxed_local()
    }
}

impl Counted {
    fn context(self: &Rc<Self>, memory: u64) -> Context {
        Context { budget: Budget::new(memory, self.clone()), ..Context::inline(Arc::new(Disk::default())) }
    }

    fn require_both_kinds(&self) {
        assert!(self.0.iter().all(|count| count.get() > 10), "too few temporary files: {:?}", self.0);
    }
}

/// From all in place, through a few rows searched for and a shuffle in memory, to a row for each task.
fn memory() -> impl Strategy<Value = u64> {
    prop::sample::select(vec![USUAL_MEMORY, 20_000, 6000, 2000, 400, 1])
}

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

#[test]
fn diff_agrees_with_a_naive_map() {
    let scratch = Rc::<Counted>::default();
    proptest!(config(), |(old in model(), new in model(), strings: bool, memory in memory(), tolerant: bool, wide: bool)| block_on(async {
        let [old, new] = [old, new].map(|model| if wide { model.widened() } else { model });
        let (dir, context) = (tempfile::tempdir().unwrap(), scratch.context(memory));
        let prefix = |name| crate::common::path(&dir, name);
        let tables = [old.store(&context, &prefix("old"), strings).await, new.store(&context, &prefix("new"), strings).await];
        let tolerance = tolerant.then_some(Tolerance { absolute: 0.25, relative: 0.0 });

        let options = DiffOptions { tolerance, ..DiffOptions::default() };
        let diff = diff::tables(&context, tables[0].clone(), tables[1].clone(), &options).await.unwrap();

        let live = [&old, &new].map(|model| model.live(0..model.parts, strings));
        let (before, after) = (old.map(strings), new.map(strings));
        let equal = |a: f32, b: f32| a.to_bits() == b.to_bits() || tolerant && (a - b).abs() <= 0.25;
        let common = || after.keys().filter(|id| before.contains_key(*id));
        let values_differ = |id: &&Id| (0..2).any(|at| !equal(before[*id].0[at], after[*id].0[at]));
        let slot_differs = |id: &&Id| before[*id].1.zip(after[*id].1).map_or(before[*id].1.is_some() || after[*id].1.is_some(), |(a, b)| !equal(a, b));
        let has_nan = |id: &&Id| after[*id].0.iter().any(|value| value.is_nan());
        let moved = |id: &&Id| values_differ(id) && (0..2).any(|at| before[*id].0[at] != after[*id].0[at]) || slot_differs(id) && has_nan(id);
        let added_nan = after.keys().filter(|id| !before.contains_key(*id) && has_nan(id)).count() as u64;
        for (list, expected) in [
            (DiffList::Added, after.keys().filter(|id| !before.contains_key(*id)).cloned().collect::<Vec<_>>()),
            (DiffList::Removed, before.keys().filter(|id| !after.contains_key(*id)).cloned().collect()),
            (DiffList::Changed, common().filter(|id| values_differ(id) || slot_differs(id)).cloned().collect()),
            (DiffList::Movers, after.keys().filter(|id| if before.contains_key(*id) { moved(id) } else { has_nan(id) }).cloned().collect()),
        ] {
            let table = &tables[list.side()];
            let positions = diff.list(list).positions(table.primary(), 0..u64::MAX);
            let mut ids: Vec<Id> = Batch::gather(&context, table, &positions, &[]).await.unwrap().keys.iter().collect();
            ids.sort();
            assert_eq!(ids, expected, "{list:?}");
        }
        assert_eq!(diff.unchanged + diff.changed.len(), common().count() as u64);
        assert_eq!(diff.duplicates, [live[0].len() - before.len(), live[1].len() - after.len()].map(|rows| rows as u64));
        assert_eq!([diff.columns[0].changed, diff.columns[1].changed], [common().filter(values_differ).count(), common().filter(slot_differs).count()].map(|rows| rows as u64));
        assert_eq!(diff.movement.labelled(5).iter().map(|(_, rows)| rows).sum::<u64>(), diff.changed.len() + added_nan);
    }));
    scratch.require_both_kinds();
}

#[test]
fn check_agrees_with_naive_counts() {
    let scratch = Rc::<Counted>::default();
    let mut files = Memory::default();
    Spec { step: 1, tables: Vec::new(), dense: Vec::new(), catalogue: None }.write(&mut files).unwrap();
    proptest!(config(), |(model in model(), strings: bool, memory in memory())| block_on(async {
        let (dir, context) = (tempfile::tempdir().unwrap(), scratch.context(memory));
        files.0.iter().for_each(|(name, bytes)| std::fs::write(dir.path().join(name), bytes).unwrap());
        let listing = ckptscope::storage::disk::list(&crate::common::path(&dir, ""), &|_| false).unwrap();
        let folder = Folder::scan(&*context.reader.source, listing.files).await;
        let mut checkpoint = open::with_graph(&context, &folder, folder.newest().unwrap(), &[]).await.unwrap();
        checkpoint.tables.push(model.store(&context, &crate::common::path(&dir, "t"), strings).await);
        let problems = check::run(&context, &checkpoint, false, &|_| {}).await.problems;
        let found = |kind, column: Option<&str>| {
            let problem = problems.iter().find(|problem| problem.kind == kind && problem.column.as_deref() == column);
            problem.map_or((0, BTreeSet::new()), |problem| (problem.count.unwrap() as usize, problem.ids.iter().cloned().collect()))
        };

        let ours: Vec<Id> = model.live(0..model.parts, strings).into_iter().map(|row| row.0).collect();
        let theirs = model.live_slot_ids(strings);
        let summed = |ids: Vec<&Id>| (ids.len(), ids.into_iter().cloned().collect::<BTreeSet<_>>());
        let repeats = |ids: &[Id]| summed((0..ids.len()).filter(|at| ids[..*at].contains(&ids[*at])).map(|at| &ids[at]).collect());
        let without = |ids: &[Id], others: &[Id]| summed(ids.iter().filter(|id| !others.contains(id)).collect());
        assert_eq!(found(ProblemKind::DuplicateId, None), repeats(&ours));
        assert_eq!(found(ProblemKind::SlotLacksIds, Some("m")), without(&ours, &theirs));
        assert_eq!(found(ProblemKind::SlotExtraIds, Some("m")), without(&theirs, &ours));
        // A slot that has the table's ids in its order is not reported for the table's own repeats.
        let in_slot = found(ProblemKind::DuplicateId, Some("m"));
        assert!(in_slot == repeats(&theirs) || in_slot.0 == 0 && ours == theirs, "{in_slot:?}");
    }));
    scratch.require_both_kinds();
}

struct Bytes(Vec<u8>);

impl Sink for Bytes {
    fn start<'a>(&'a mut self, _: &'a str) -> LocalBoxFuture<'a, Result<()>> {
        ready(Ok(())).boxed_local()
    }

    fn write(&mut self, bytes: Vec<u8>) -> LocalBoxFuture<'_, Result<()>> {
        self.0.extend(bytes);
        ready(Ok(())).boxed_local()
    }
}

#[test]
fn the_parts_of_an_export_hold_each_selected_row_once() {
    let scratch = Rc::<Counted>::default();
    proptest!(config(), |(model in model(), strings: bool, memory in memory(), of in 1u32..5, chosen: BTreeSet<u8>, kind in 0..3)| block_on(async {
        let (dir, context) = (tempfile::tempdir().unwrap(), scratch.context(memory));
        let table = model.store(&context, &crate::common::path(&dir, "t"), strings).await;
        let rows = table.primary().live_positions(0..u64::MAX).into_iter().zip(model.live(0..model.parts, strings));
        let rows: Vec<_> = rows.filter(|(position, _)| kind == 0 || chosen.contains(&(*position as u8))).collect();
        let selection = match kind {
            0 => Selection::All,
            1 => Selection::Set(rows.iter().map(|(position, _)| *position).collect()),
            _ => Selection::Ranked(rows.iter().map(|(position, _)| (*position, 0.0)).collect()),
        };
        let mut written = Bytes(Vec::new());
        for number in 1..=of {
            let request = ExportOptions { format: Format::Jsonl, part: Some(Share { number, of }), ..ExportOptions::default() };
            ExportPlan::new(&context, table.clone(), selection.clone(), request, None).await.unwrap().write(&context, &mut written).await.unwrap();
        }
        let number = |value: f32| if value.is_nan() { json!("NaN") } else { json!(value) };
        let expected: Vec<String> = rows.iter().map(|(_, (id, values, slot))| json!({ "id": id, "values": values.map(number), "m": slot.map(|slot| [number(slot)]) })).map(|row: Value| row.to_string()).collect();
        assert_eq!(String::from_utf8(written.0).unwrap().lines().collect::<Vec<_>>(), expected);
    }));
    scratch.require_both_kinds();
}
