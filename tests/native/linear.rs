//! Reading grows no faster than the data, on tables that are many times larger than the memory.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use ckptscope::Result;
use ckptscope::format::{Checkpoint, Folder};
use ckptscope::job::export::{ExportOptions, ExportPlan, Sink};
use ckptscope::job::select::{self, Criteria};
use ckptscope::job::{check, diff, open};
use ckptscope::problem::{ProblemKind, Severity};
use ckptscope::rows::{Selection, prepare};
use ckptscope::run::{Budget, Context};
use ckptscope::storage::scratch::{self, Scratch, TempFile};
use ckptscope::storage::{ByteStream, File, Memory, Source};
use ckptscope::synth::{Family, Fault, SlotIds, Spec, Stage, TableSpec};
use futures::FutureExt;
use futures::executor::block_on;
use futures::future::{LocalBoxFuture, ready};

const ROWS: u64 = 40_000;
/// Times the rows, this is a memory that not even one partition's ids fit in.
const SMALL_MEMORY: u64 = 6;
const AMPLE_MEMORY: u64 = 100_000_000;
const MOST_PASSES: f64 = 4.0;

fn table(family: Family, partitions: u32) -> TableSpec {
    TableSpec { family, ..TableSpec::new("emb", ROWS, 1, partitions) }
}

/// Each read of strings starts at one of the marks in their index, so it takes longer reads not to notice those.
fn strings(partitions: u32) -> TableSpec {
    TableSpec { string_keys: true, rows: 2 * ROWS, ..table(Family::Tfra, partitions) }
}

/// Tables whose slots have ids of their own.
fn with_slots(slot_ids: SlotIds, partitions: u32) -> Vec<TableSpec> {
    let strings = strings(partitions);
    let families = [Family::EmbeddingVariable, Family::Tfra, Family::TfraSideFiles];
    let tables = families.into_iter().map(|family| table(family, partitions)).chain([strings]);
    tables.map(|table| TableSpec { slot_ids, ..table }).collect()
}

/// Files and temporary files, with a count of the bytes that are read from either.
#[derive(Default)]
struct Metered {
    files: Memory,
    temporary: RefCell<HashMap<u64, Vec<u8>>>,
    has_disk: bool,
    read: Cell<u64>,
}

impl Source for Metered {
    fn stream(&self, file: &File, range: Range<u64>) -> Box<dyn ByteStream + '_> {
        Box::new(Reading { metered: self, file: file.clone(), offset: range.start as usize })
    }
}

struct Reading<'a> {
    metered: &'a Metered,
    file: File,
    offset: usize,
}

impl ByteStream for Reading<'_> {
    fn fill<'a>(&'a mut self, buffer: &'a mut [u8]) -> LocalBoxFuture<'a, Result<()>> {
        let Metered { files, temporary, read, .. } = self.metered;
        let temporary = temporary.borrow();
        let all = files.0.get(&*self.file.path).unwrap_or_else(|| &temporary[&self.file.version]);
        buffer.copy_from_slice(&all[self.offset..][..buffer.len()]);
        self.offset += buffer.len();
        read.update(|read| read + buffer.len() as u64);
        ready(Ok(())).boxed_local()
    }
}

struct Temporary(Arc<Metered>, u64);

impl Scratch for Temporary {
    fn create(&self, bytes: u64, in_memory: bool) -> LocalBoxFuture<'_, Result<Box<dyn TempFile>>> {
        assert!(in_memory || self.0.has_disk, "{bytes} bytes went to disk");
        ready(Ok(Box::new(Temporary(self.0.clone(), scratch::next_number())) as _)).boxed_local()
    }
}

impl TempFile for Temporary {
    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        let mut temporary = self.0.temporary.borrow_mut();
        let all = temporary.entry(self.1).or_default();
        all.resize(all.len().max(offset as usize + bytes.len()), 0);
        all[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn finish(&mut self) -> LocalBoxFuture<'_, Result<u64>> {
        ready(Ok(self.1)).boxed_local()
    }
}

/// The steps of `table` at these stages, and the bytes of their files.
struct Steps {
    metered: Arc<Metered>,
    context: Context,
    checkpoints: Vec<Checkpoint>,
    bytes: u64,
}

impl Steps {
    fn new(table: &TableSpec, stages: &[Stage], (memory, has_disk): (u64, bool)) -> Self {
        let mut files = Memory::default();
        for (step, stage) in (1..).zip(stages) {
            let spec = Spec {
                step,
                tables: vec![TableSpec { stage: *stage, ..table.clone() }],
                dense: Vec::new(),
                catalogue: None,
            };
            spec.write(&mut files).unwrap();
            files.0.insert(spec.state_path(), spec.state().into());
        }
        let folder = block_on(Folder::scan(&files, files.files()));
        #[expect(
            clippy::arc_with_non_send_sync,
            reason = "only a source that threads share has to be `Send`"
        )]
        let metered = Arc::new(Metered { files, has_disk, ..Metered::default() });
        let budget = Budget::new(memory, Rc::new(Temporary(metered.clone(), 0)));
        let context = Context { budget, ..Context::inline(metered.clone()) };
        let mut candidates: Vec<_> = folder
            .candidates
            .iter()
            .filter(|step| !step.label.contains('/') || step.delta.is_some())
            .collect();
        candidates.sort_by_key(|candidate| (candidate.step, candidate.delta.is_some()));
        let opened = |candidate| block_on(open::with_graph(&context, &folder, candidate, &[])).unwrap();
        let checkpoints: Vec<Checkpoint> = candidates.into_iter().map(opened).collect();
        let bytes = checkpoints.iter().map(|checkpoint| checkpoint.tables[0].stored_bytes()).sum();
        Self { metered, context, checkpoints, bytes }
    }

    /// The result of `job` on the steps, and how many times their bytes it reads.
    fn passes<T>(&self, job: impl AsyncFnOnce(&Context, &[Checkpoint]) -> T) -> (T, f64) {
        let before = self.metered.read.get();
        let result = block_on(job(&self.context, &self.checkpoints));
        (result, (self.metered.read.get() - before) as f64 / self.bytes as f64)
    }
}

/// The result of `job`, which must be the same in small memory and in ample, and read at most `most` times the data.
/// Ample memory must spare it the disk.
fn bounded<T: PartialEq + std::fmt::Debug>(
    table: &TableSpec,
    stages: &[Stage],
    most: f64,
    job: impl AsyncFn(&Context, &[Checkpoint]) -> T,
) -> T {
    // A comparison has more memory than other jobs.
    let memory = SMALL_MEMORY * table.rows * if stages.len() > 1 { 3 } else { 1 };
    let [small, ample] = [(memory, true), (AMPLE_MEMORY, false)].map(|budget| {
        let (result, passes) = Steps::new(table, stages, budget).passes(&job);
        assert!((0.1..=most).contains(&passes), "read {passes:.2} times: {table:?}");
        result
    });
    assert!(small == ample, "{table:?}");
    ample
}

async fn faults(context: &Context, steps: &[Checkpoint]) -> Vec<(ProblemKind, Option<u64>)> {
    let problems = check::run(context, &steps[0], false, &|_| {}).await.problems.into_iter();
    problems
        .filter(|problem| problem.severity != Severity::Info)
        .map(|problem| (problem.kind, problem.count))
        .collect()
}

async fn changes(context: &Context, steps: &[Checkpoint]) -> [u64; 3] {
    let [old, new] = [0, 1].map(|side| steps[side].tables[0].clone());
    let diff = diff::tables(context, old, new, &diff::DiffOptions::default()).await.unwrap();
    [diff.added.len(), diff.removed.len(), diff.changed.len()]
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

async fn exported(context: &Context, steps: &[Checkpoint]) -> Vec<u8> {
    let options = ExportOptions { format: ckptscope::job::export::Format::Csv, ..ExportOptions::default() };
    let plan =
        ExportPlan::new(context, steps[0].tables[0].clone(), Selection::All, options, None).await.unwrap();
    let mut written = Bytes(Vec::new());
    plan.write(context, &mut written).await.unwrap();
    written.0
}

#[test]
fn a_check_finds_one_stray_id() {
    let strings = strings(2);
    for table in [Family::HashTable, Family::EmbeddingVariable, Family::Tfra]
        .map(|family| table(family, 2))
        .into_iter()
        .chain([strings])
    {
        let sound = TableSpec { slots: false, ..table };
        assert_eq!(bounded(&sound, &[Stage::First], MOST_PASSES, faults), []);
        let stray = TableSpec { faults: vec![Fault::Stray(7)], ..sound };
        let found = bounded(&stray, &[Stage::First], MOST_PASSES, faults);
        assert!(found.contains(&(ProblemKind::DuplicateId, Some(1))), "{found:?}");
    }
}

#[test]
fn slots_in_another_order_give_the_same_answers() {
    for table in with_slots(SlotIds::Shuffled, 2) {
        assert_eq!(bounded(&table, &[Stage::First], MOST_PASSES, faults), []);
        let in_order = TableSpec { slot_ids: SlotIds::Same, ..table.clone() };
        let export = |table| bounded(table, &[Stage::First], MOST_PASSES, exported);
        assert!(export(&table) == export(&in_order));
        let matching = async |context: &Context, steps: &[Checkpoint]| {
            let table = prepare::for_scan(context, steps[0].tables[0].clone()).await.unwrap();
            let slot = &table.stores[1].columns[0].name;
            let criteria = Criteria { filter: format!("{slot}[0] > 0"), ..Default::default() };
            let found = select::run(context, &table, &criteria, &Default::default()).await.unwrap();
            found.selection.positions(table.primary(), 0..u64::MAX)
        };
        let select = |table| bounded(table, &[Stage::First], MOST_PASSES, matching);
        assert!(select(&table) == select(&in_order));
    }
    for table in with_slots(SlotIds::Shuffled, 1) {
        assert_eq!(
            bounded(&table, &[Stage::First, Stage::Churned], MOST_PASSES, changes),
            [50, 100, 10].map(|one_in| table.rows / one_in)
        );
    }
}

#[test]
fn a_slot_that_lacks_one_id_costs_a_pass_over_the_ids() {
    for table in with_slots(SlotIds::LackOne, 2) {
        assert_eq!(bounded(&table, &[Stage::First], 2.75, faults), [(ProblemKind::SlotLacksIds, Some(1)); 2]);
        let text = String::from_utf8(bounded(&table, &[Stage::First], 2.75, exported)).unwrap();
        assert_eq!(text.lines().filter(|line| line.ends_with(",,")).count(), 1);
        Steps::new(&table, &[Stage::First], (SMALL_MEMORY * table.rows, false)).passes(exported);
    }
}

#[test]
fn a_delta_is_compared_with_its_base() {
    for slots in [false, true] {
        let table = TableSpec { slots, ..table(Family::EmbeddingVariable, 2) };
        assert_eq!(bounded(&table, &[Stage::First, Stage::Delta], MOST_PASSES, changes), [400, 0, 4000]);
    }
}

#[test]
fn wide_rows_that_keep_their_order_are_read_where_they_lie() {
    let table = TableSpec { rows: 5000, dim: 100, ..table(Family::LookupTable, 1) };
    assert_eq!(bounded(&table, &[Stage::First, Stage::Churned], 2.3, changes), [100, 50, 500]);
    // The ids alone are dealt in memory, and the rows could not be.
    let steps = Steps::new(&table, &[Stage::First, Stage::ChurnedInOrder], (400_000, false));
    let (found, passes) = steps.passes(changes);
    assert!(found == [100, 50, 500] && passes < 2.0, "{found:?} in {passes:.2} passes");
}
