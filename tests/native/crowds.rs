//! Jobs over many tables, and over long ones.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use ckptscope::format::{Checkpoint, Folder, OpenOptions};
use ckptscope::job::{check, diff};
use ckptscope::run::{Context, Progress, Threads};
use ckptscope::storage::Memory;
use ckptscope::synth::{self, Fault, Spec, Stage, TableSpec};
use futures::executor::block_on;

fn write(files: &mut Memory, step: u64, tables: Vec<TableSpec>) {
    Spec { step, tables, dense: Vec::new(), catalogue: None }.write(files).unwrap();
}

/// A context with threads, and the checkpoints in `files`, newest first.
async fn open(files: Memory) -> (Context, Vec<Checkpoint>) {
    let (listing, source) = (files.files(), Arc::new(files));
    let context = Context { executor: Some(Rc::new(Threads(source.clone()))), ..Context::inline(source) };
    let (folder, mut all) = (Folder::scan(&*context.reader.source, listing).await, Vec::new());
    for candidate in &folder.candidates {
        all.push(
            Checkpoint::open(&context.reader, &folder, candidate, &OpenOptions::default()).await.unwrap(),
        );
    }
    (context, all)
}

/// Enough small tables for several batches, with one among them that runs alone.
fn crowd() -> impl Iterator<Item = (u64, TableSpec)> {
    let rows = |number| if number == 300 { 100_000 } else { 100 };
    (0..600).map(move |number| (number, TableSpec::new(&format!("t{number:03}"), rows(number), 8, 4)))
}

#[test]
fn each_of_many_tables_is_checked_and_reported_in_order() {
    let (faulty, mut files) = ([7, 300, 599], Memory::default());
    let plant = |(number, table)| match faulty.contains(&number) {
        true => TableSpec { faults: vec![Fault::Value(number % 100, 0, f32::NAN)], ..table },
        false => table,
    };
    write(&mut files, 1, crowd().map(plant).collect());
    let (context, checkpoints) = block_on(open(files));
    let report = block_on(check::run(&context, &checkpoints[0], false, &|_| {}));
    let found = report.problems.iter().map(|problem| {
        format!("{} {:?} {}", serde_json::json!(problem.kind).as_str().unwrap(), problem.name, problem.ids[0])
    });
    let planted =
        faulty.map(|number| format!("non-finite Some(\"t{number:03}\") {}", synth::id(number % 100)));
    assert_eq!(found.collect::<Vec<_>>(), planted);
    assert_eq!(report.verified_segments, 600 * 4 * 4 + 1);
}

#[test]
fn each_of_many_tables_is_compared_with_its_own_twin() {
    let mut files = Memory::default();
    write(&mut files, 1, crowd().map(|(_, table)| table).collect());
    write(
        &mut files,
        2,
        crowd()
            .map(|(number, table)| TableSpec {
                stage: if number % 3 == 0 { Stage::Churned } else { Stage::First },
                ..table
            })
            .collect(),
    );
    let (context, checkpoints) = block_on(open(files));
    let pairs =
        checkpoints[1].tables.iter().zip(&checkpoints[0].tables).map(|(old, new)| [old.clone(), new.clone()]);
    let mut added = vec![None; 600];
    let note = |number: usize, diff: ckptscope::Result<diff::TableDiff>| {
        added[number] = Some(diff.unwrap().added.len())
    };
    block_on(diff::all_tables(&context, pairs, &diff::DiffOptions::default(), note));
    let expected = crowd().map(|(number, table)| Some(if number % 3 == 0 { table.rows / 50 } else { 0 }));
    assert_eq!(added, expected.collect::<Vec<_>>());
}

#[test]
fn progress_moves_within_a_long_task() {
    let mut files = Memory::default();
    write(&mut files, 1, vec![TableSpec { slots: false, ..TableSpec::new("t", 20_000, 512, 1) }]);
    let (context, checkpoints) = block_on(open(files));
    let heard = Rc::new(RefCell::new(Vec::new()));
    let log = heard.clone();
    let progress = Progress::observed(move |done, total| log.borrow_mut().push((done, total)));
    let table = || checkpoints[0].tables[0].clone();
    // One task reads both sides, 82 MB.
    block_on(diff::tables(&Context { progress, ..context }, table(), table(), &diff::DiffOptions::default()))
        .unwrap();
    let heard = heard.borrow();
    assert!(heard.is_sorted() && heard.last().is_some_and(|(done, total)| done == total), "{heard:?}");
    assert!(heard.windows(2).all(|pair| pair[1].0 - pair[0].0 < 10 << 20), "{heard:?}");
}
