//! Seeded properties: what is written reads back, and damage never passes as data.

use std::sync::Arc;

use ckptscope::array::{Array, DType};
use ckptscope::format::tensorflow::bundle::write::{BundleWriter, Placement};
use ckptscope::format::{Checkpoint, Folder};
use ckptscope::job::lookup::{self, Answer, Status};
use ckptscope::job::{check, open};
use ckptscope::problem::Severity;
use ckptscope::rows::prepare;
use ckptscope::run::Context;
use ckptscope::storage::Memory;
use ckptscope::stored::Integrity;
use ckptscope::stored::sstable::Style;
use ckptscope::synth::{Family, Spec, Stage, TableSpec};
use futures::executor::block_on;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn opened(files: Memory) -> ckptscope::Result<(Context, Checkpoint)> {
    let folder = block_on(Folder::scan(&files, files.files()));
    let context = Context::inline(Arc::new(files));
    let checkpoint = block_on(open::with_graph(&context, &folder, folder.newest()?, &[]))?;
    Ok((context, checkpoint))
}

fn written(table: &TableSpec, style: Style, big_endian: bool) -> Memory {
    let (mut files, spec) = (
        Memory::default(),
        Spec { step: 5, tables: vec![table.clone()], dense: Vec::new(), catalogue: None },
    );
    let mut writer = BundleWriter::new(&mut files, &spec.prefix(), table.partitions);
    (writer.style, writer.big_endian) = (style, big_endian);
    spec.write_with(writer).unwrap();
    files
}

/// The answers for every id of `table`, and for one that it lacks.
fn answers(context: &Context, checkpoint: &Checkpoint, table: &TableSpec) -> ckptscope::Result<Vec<Answer>> {
    let ids: Vec<_> = table.row_numbers().chain([1 << 30]).map(|row| table.id(row)).collect();
    block_on(async {
        lookup::get(context, &prepare::for_lookup(context, checkpoint.table(&table.name)?).await, &ids).await
    })
}

fn faults(context: &Context, checkpoint: &Checkpoint) -> usize {
    block_on(check::run(context, checkpoint, false, &|_| {}))
        .problems
        .iter()
        .filter(|problem| problem.severity != Severity::Info)
        .count()
}

fn tables() -> impl Strategy<Value = TableSpec> {
    let family = prop::sample::select(vec![
        Family::HashTable,
        Family::EmbeddingVariable,
        Family::Tfra,
        Family::TfraSideFiles,
        Family::LookupTable,
        Family::Dense,
    ]);
    (family, 0..300u64, 1..20u64, 1..12u32, any::<[bool; 3]>()).prop_map(
        |(family, rows, dim, partitions, [half, strings, churned])| TableSpec {
            family,
            dtype: if half && family != Family::TfraSideFiles { DType::Float16 } else { DType::Float32 },
            string_keys: strings && matches!(family, Family::Tfra | Family::LookupTable),
            stage: if churned { Stage::Churned } else { Stage::First },
            ..TableSpec::new("scope/emb", rows, dim, partitions)
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn tables_read_back(table in tables(), block_bytes in 1..2000usize, snappy: bool, big_endian: bool) {
        let (context, checkpoint) = opened(written(&table, Style { block_bytes, snappy }, big_endian)).unwrap();
        let mut answers = answers(&context, &checkpoint, &table).unwrap();
        let missing = if table.family == Family::Dense { Status::OutOfRange } else { Status::Absent };
prop_assert_eq!(answers.pop().unwrap().status, missing);
        for (number, answer) in table.row_numbers().zip(answers) {
            let row = answer.row.unwrap();
            let floats: Vec<_> = row.cells.iter().filter_map(|cell| cell.undamaged()).filter(|array| array.dtype.is_float()).cloned().collect();
            let columns = if table.family == Family::LookupTable { 1 } else { 3 };
            prop_assert_eq!(floats, (0..columns).map(|column| table.values(column, &[number as u32])).collect::<Vec<_>>());
            prop_assert_eq!(answer.status, Status::Found);
        }
        prop_assert_eq!(faults(&context, &checkpoint), 0);
    }

    #[test]
    fn slices_read_back_in_any_chunks(cuts in prop::collection::vec((1..4u64, 0..4u64), 1..4), chunk in 1..50u64, strings: bool) {
        let (shape, dtype) = (cuts.iter().map(|(a, b)| a + b).collect::<Vec<u64>>(), if strings { DType::String } else { DType::Int64 });
        let push = |array: &mut Array, flat: u64| array.push(&if strings { vec![flat as u8; flat as usize % 200] } else { flat.to_le_bytes().into() });
        let (mut files, len) = (Memory::default(), shape.iter().product::<u64>());
        let mut writer = BundleWriter::new(&mut files, "m", 2);
        for corner in 0..1u32 << cuts.len() {
            let extents: Vec<_> = cuts.iter().enumerate().map(|(axis, (a, b))| if corner >> axis & 1 == 0 { 0..*a } else { *a..a + b }).collect();
            let inside = |flat: &u64| extents.iter().zip(&shape).rev().scan(*flat, |rest, (extent, dim)| Some(extent.contains(&(std::mem::replace(rest, *rest / dim) % dim)))).all(|inside| inside);
            let mut array = Array::new(dtype);
            (0..len).filter(inside).for_each(|flat| push(&mut array, flat));
            if !array.is_empty() {
                writer.add(&Placement { extents: Some(extents), ..Placement::whole("t", dtype, &shape, corner % 2) }, [array]).unwrap();
            }
        }
        writer.finish().unwrap();
        let (context, checkpoint) = opened(files).unwrap();
        let cells = checkpoint.bundle.tensor("t").unwrap().cells();
        for start in (0..len).step_by(chunk as usize) {
            let (range, mut expected) = (start..len.min(start + chunk), Array::new(dtype));
            range.clone().for_each(|flat| push(&mut expected, flat));
            prop_assert_eq!(block_on(context.reader.read(&cells, range)).unwrap(), expected);
        }
        prop_assert_eq!(context.reader.ledger.of(&cells), Integrity::Verified);
    }
}

#[test]
fn any_cut_or_flipped_bit_gives_the_same_answers_or_a_finding() {
    let hash_table = TableSpec { slots: false, ..TableSpec::new("e", 5, 1, 2) };
    for table in [hash_table.clone(), TableSpec { family: Family::Tfra, string_keys: true, ..hash_table }] {
        let files = written(&table, Style { block_bytes: 100, snappy: table.string_keys }, false);
        let (context, checkpoint) = opened(files.clone()).unwrap();
        let truth = answers(&context, &checkpoint, &table).unwrap();
        for (path, bytes) in &files.0 {
            let flip = |bit: usize| {
                bytes
                    .iter()
                    .enumerate()
                    .map(|(at, byte)| byte ^ u8::from(at == bit / 8) << (bit % 8))
                    .collect::<Vec<u8>>()
            };
            for damaged in
                (0..bytes.len()).map(|len| bytes[..len].to_vec()).chain((0..bytes.len() * 8).map(flip))
            {
                let mut files = files.clone();
                files.0.insert(path.clone(), damaged);
                let Ok((context, checkpoint)) = opened(files) else { continue };
                let found = answers(&context, &checkpoint, &table).unwrap_or_default();
                for (answer, true_answer) in
                    found.iter().zip(&truth).filter(|(answer, _)| answer.status != Status::Unknown)
                {
                    let cells = |answer: &Answer| answer.row.clone().map(|row| row.cells);
                    assert_eq!(
                        (answer.status, cells(answer)),
                        (true_answer.status, cells(true_answer)),
                        "{path}"
                    );
                }
                assert!(
                    faults(&context, &checkpoint) > 0 || found == truth && path.ends_with(".index"),
                    "{path}"
                );
            }
        }
    }
}

#[test]
fn a_large_segment_is_unchecked_until_it_is_read_whole() {
    let table = TableSpec { slots: false, ..TableSpec::new("e", 5000, 256, 1) };
    let mut files = written(&table, Style::default(), false);
    files.0.get_mut("model.ckpt-5.data-00000-of-00001").unwrap()[3_000_000] ^= 1;
    let (context, checkpoint) = opened(files).unwrap();
    let first = || {
        block_on(lookup::get(&context, &checkpoint.table("e").unwrap(), &[table.id(0)])).unwrap().remove(0)
    };
    assert_eq!((first().status, first().row.unwrap().integrity()), (Status::Found, Integrity::Unchecked));
    assert_eq!(faults(&context, &checkpoint), 1);
    assert_eq!(first().status, Status::Unknown);
}
