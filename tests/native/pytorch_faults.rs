//! The PyTorch stacks with files that are damaged, hostile, or mixed with others.

use std::fs;
use std::sync::Arc;

use ckptscope::array::{Array, DType, Id};
use ckptscope::format::sizes::Parameters;
use ckptscope::format::{Checkpoint, Folder};
use ckptscope::job::lookup::{self, Status};
use ckptscope::job::{check, open};
use ckptscope::rows::prepare;
use ckptscope::run::Context;
use ckptscope::storage::Memory;
use ckptscope::stored::{Cells, Layout, Negated};
use ckptscope::{ErrorKind, Severity};
use futures::executor::block_on;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::common::*;
use crate::hostile::targets::{fixture::files, saves::with_pickle};
use crate::pytorch::checkpoint;

fn opened(files: Memory) -> ckptscope::Result<(Context, Checkpoint)> {
    let folder = block_on(Folder::scan(&files, files.files()));
    let context = Context::inline(Arc::new(files));
    let checkpoint = block_on(open::with_graph(&context, &folder, folder.newest()?, &[]))?;
    Ok((context, checkpoint))
}

/// Each tensor that reads as sound, by name.
fn sound_tensors(context: &Context, checkpoint: &Checkpoint) -> Vec<(Arc<str>, Array)> {
    let read = |cells: Cells| {
        block_on(ckptscope::rows::verify::all(context, cells.leaves(0..cells.len)));
        context.reader.ledger.of(&cells).require_undamaged().ok()?;
        block_on(context.reader.read(&cells, 0..cells.len)).ok()
    };
    checkpoint
        .bundle
        .tensors
        .iter()
        .filter_map(|tensor| Some((tensor.name.clone(), read(tensor.cells())?)))
        .collect()
}

fn has_errors(context: &Context, checkpoint: &Checkpoint) -> bool {
    let report = block_on(check::run(context, checkpoint, true, &|_| {}));
    report.problems.iter().any(|problem| problem.severity == Severity::Error)
}

/// Some cuts of `bytes`, and if `flips` one flipped bit in each of some bytes.
fn damaged(bytes: &[u8], stride: usize, flips: bool) -> impl Iterator<Item = Vec<u8>> {
    let flip = |at: usize| [&bytes[..at], &[bytes[at] ^ 1 << (at % 8)], &bytes[at + 1..]].concat();
    let cuts = (0..bytes.len()).step_by(4 * stride + 1).map(|len| bytes[..len].to_vec());
    cuts.chain((0..bytes.len()).step_by(stride).filter(move |_| flips).map(flip))
}

#[test]
fn a_cut_or_a_flipped_bit_changes_nothing_or_is_found() {
    // Only the zip archives have checksums. Elsewhere a cut is all that can show.
    for (case, ending, stride, flips) in [
        ("torch-save/shared_storage", ".pt", 3, true),
        ("dcp/torch_2_0", "__1_0.distcp", 3, true),
        ("dcp/torch_2_0", ".metadata", 3, false),
        ("safetensors/dcp_chunks", ".safetensors", 3, false),
        ("recis/misplaced_ids", "", 5, false),
        ("dynamicemb/native_types", "world_size_2", 3, false),
    ] {
        let whole = files(case);
        let (context, checkpoint) = opened(whole.clone()).unwrap();
        let truth = sound_tensors(&context, &checkpoint);
        let own: Vec<_> = whole
            .0
            .iter()
            .filter(|(path, _)| path.ends_with(ending) && !path.contains("multi_shard"))
            .collect();
        assert!(!own.is_empty() && !has_errors(&context, &checkpoint));
        for (path, bytes) in own {
            for bytes in
                damaged(bytes, stride, flips).filter(|cut| cut.trim_ascii_end() != bytes.trim_ascii_end())
            {
                let (mut files, is_cut) = (whole.clone(), bytes.len() < whole.0[path].len());
                files.0.insert(path.clone(), bytes);
                let Ok((context, checkpoint)) = opened(files) else { continue };
                let found = sound_tensors(&context, &checkpoint);
                assert!(has_errors(&context, &checkpoint) || found == truth && !is_cut, "{case}: {path}");
                let is_true =
                    |tensor: &(Arc<str>, Array)| truth.contains(tensor) || tensor.0.contains(" at [");
                assert!(found.iter().all(is_true), "{case}: {path}");
            }
        }
    }
}

#[test]
fn a_flipped_bit_never_gives_an_id_another_row() {
    let whole = files("torchrec/zch_unsharded");
    let rows = expected("torchrec/zch_unsharded")["tables"][0]["rows"].take();
    let ids: Vec<Id> =
        rows.as_object().unwrap().keys().map(|id| Id::Int(id.parse().unwrap())).chain([Id::Int(5)]).collect();
    let answers = |files: Memory| {
        let (context, checkpoint) = opened(files).unwrap();
        let table = block_on(prepare::for_lookup(&context, checkpoint.tables[0].clone()));
        (block_on(lookup::get(&context, &table, &ids)).unwrap(), table)
    };
    let (truth, table) = answers(whole.clone());
    let run = &table.primary().runs[0];
    for segment in std::iter::once(&run.keys).chain(run.cells.iter().flatten()).flat_map(Cells::segments) {
        let mut files = whole.clone();
        files.0.get_mut(&*segment.data.file.path).unwrap()[segment.offset as usize + 8] ^= 1;
        let found = answers(files).0;
        assert!(found[0].status == Status::Unknown, "{}", segment.tensor);
        assert!(found.iter().zip(&truth).all(|(found, truth)| found.status == Status::Unknown
            || (found.status, &found.row) == (truth.status, &truth.row)));
    }
}

#[test]
fn a_lost_rank_leaves_the_others_readable() {
    for (case, table, file) in [
        ("torchrec/zch", "region_id", "step-4/__1_0.distcp"),
        ("torchrec/hash_zch", "device_id", "step-3/__1_0.distcp"),
        ("dynamicemb/routing", "topic", "dump/model.sparse.ec/topic_emb_keys.rank_1.world_size_3"),
    ] {
        let (dir, shards) = (scratch_copy(case), expected(case)["tables"][0]["shards"].take());
        fs::remove_file(path(&dir, file)).unwrap();
        let rows = get(&path(&dir, ""), table, &[string(&shards[0][0]), string(&shards[1][0])]);
        assert_eq!([&rows[0]["status"], &rows[1]["status"]], ["found", "unknown"], "{case}");
        assert_eq!(run(&["export", &path(&dir, ""), table, "-o", "-"]).status, 2, "{case}");
        let salvaged = run(&["export", &path(&dir, ""), table, "-o", "-", "--salvage"]);
        let kept: usize =
            list(&shards).iter().map(|ids| list(ids).len()).sum::<usize>() - list(&shards[1]).len();
        assert_eq!(
            (salvaged.status, salvaged.stdout.lines().count()),
            (1, kept),
            "{case}: {}",
            salvaged.stderr
        );
    }
}

#[test]
fn a_pickle_is_held_to_its_limits_and_calls_nothing() {
    let archive = &files("torch-save/no_checksums").0["model.pt"];
    let open = |pickle: &[u8]| {
        opened(Memory([("m.pt".into(), with_pickle(archive, pickle).unwrap())].into()))
            .map(|(_, checkpoint)| checkpoint)
    };
    let deep = [&b"N"[..], &[0x85; 100_000], b"."].concat();
    // Each tuple holds the one before it twice.
    let shared = [&b"N"[..], &b"2\x86".repeat(100), b"."].concat();
    for (pickle, words) in [(deep, "levels in a pickle"), (shared, "shares values")] {
        let reason = open(&pickle).unwrap_err();
        assert!(reason.kind == ErrorKind::PastLimit && reason.message.contains(words), "{reason}");
    }
    assert!(open(b"X\xff\xff\xff\xff.").unwrap_err().message.contains("expected 4294967295 more bytes"));
    let cycle = open(b"}q\x00X\x01\x00\x00\x00ah\x00sX\x01\x00\x00\x00bK\x07s.").unwrap();
    assert_eq!(cycle.metadata, [("b".into(), "7".into())]);
    assert_eq!(
        open(b"cos\nsystem\nX\x02\x00\x00\x00id\x85R.").unwrap().metadata,
        [("value".into(), "system(\"id\")".into())]
    );
}

#[test]
fn an_index_leads_to_no_file_outside_its_folder() {
    for (case, index, name, outside) in [
        ("dcp/torch_2_14", "checkpoint/.metadata", "__1_0.distcp", "../_0.distcp"),
        ("safetensors/sharded", "model/model.safetensors.index.json", "model-00002-of", "../el-00002-of"),
        ("recis/misplaced_ids", "ckpt/index", "model-000001-of", "../el-000001-of"),
    ] {
        let mut files = files(case);
        let bytes = files.0.get_mut(index).unwrap();
        let at = bytes.windows(name.len()).position(|window| window == name.as_bytes()).unwrap();
        bytes[at..at + name.len()].copy_from_slice(outside.as_bytes());
        let message = opened(files)
            .map_or_else(|reason| reason.message, |(_, checkpoint)| checkpoint.problems[0].message.clone());
        assert!(message.contains("a file beside it"), "{case}: {message}");
    }
}

#[test]
fn another_modulus_is_reported() {
    let dir = scratch_copy("recis/dtypes_and_names");
    let keys = path(&dir, "ckpt/tensorkey.json");
    fs::write(&keys, fs::read_to_string(&keys).unwrap().replace("32768", "16384").replace("65536", "32768"))
        .unwrap();
    assert!(
        list(&json(&["ls", &path(&dir, "ckpt")])["problems"])
            .iter()
            .any(|problem| problem["kind"] == "other-modulus")
    );
}

#[test]
fn stray_files_do_not_take_the_place_of_a_run() {
    let dir = scratch_copy("deeprec-hash-table/basic");
    let before = json(&["ls", &path(&dir, "")])["checkpoint"].take();
    fs::copy(checkpoint("torch-save/dtypes"), path(&dir, "model-9999.pt")).unwrap();
    fs::write(path(&dir, ".metadata"), "another program's").unwrap();
    assert_eq!(json(&["ls", &path(&dir, "")])["checkpoint"], before);
    assert_eq!(list(&json(&["ls", &path(&dir, ""), "--checkpoints"])["checkpoints"]).len(), 2);
    // The indexes of its ranks are named like TensorFlow's.
    assert_eq!(
        list(&json(&["ls", &checkpoint("recis/interrupted"), "--checkpoints"])["checkpoints"]).len(),
        1
    );
    assert_eq!(
        run(&[
            "export",
            &path(&dir, ""),
            "-o",
            &path(&dir, "model-9999.pt"),
            "--format",
            "safetensors",
            "--force"
        ])
        .status,
        2
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_view_reads_back_in_any_chunks(axes in prop::collection::vec((1..6u64, 0..40u64), 0..4), offset in 0..9u64, chunk in 1..40u64) {
        let stored = Array::from_bytes(DType::Int64, (0..700i64).flat_map(i64::to_le_bytes).collect());
        let base = Cells { dtype: DType::Int64, len: 700, layout: Layout::Listed(stored.into()) };
        let (shape, strides): (Vec<u64>, Vec<u64>) = axes.iter().copied().unzip();
        let view = base.view(offset, &shape, &strides, Negated::default()).unwrap();
        let within = |starts: Vec<u64>, (len, stride): &(u64, u64)| starts.iter().flat_map(|start| (0..*len).map(move |index| start + index * stride)).collect();
        let wanted = axes.iter().fold(vec![offset], within);
        let context = Context::inline(Arc::new(Memory::default()));
        for (start, wanted) in (0..).step_by(chunk as usize).zip(wanted.chunks(chunk as usize)) {
            let read = block_on(context.reader.read(&view, start..start + wanted.len() as u64)).unwrap();
            prop_assert_eq!(read.bytes, Vec::from_iter(wanted.iter().flat_map(|number| number.to_le_bytes())));
        }
    }
}

#[test]
fn an_optimizers_own_state_is_no_weight_under_any_key() {
    let archive = &files("torch-save/training_state").0["model.pt"];
    let mut renamed = archive.clone();
    let at = renamed.windows(9).position(|key| key == b"optimizer").unwrap();
    renamed[at..at + 9].copy_from_slice(b"adam_dict");
    // Only the pickle, which is the first member, is taken from the changed bytes. It gets no checksum.
    let start = renamed.windows(2).position(|opening| opening == b"\x80\x02").unwrap();
    let renamed = with_pickle(archive, &renamed[start..]).unwrap();
    let [usual, renamed] =
        [archive.clone(), renamed].map(|bytes| opened(Memory([("m.pt".into(), bytes)].into())).unwrap().1);
    assert!(renamed.bundle.tensor("adam_dict.state.0.exp_avg").is_some());
    assert_eq!(Parameters::of(&renamed), Parameters::of(&usual));
}
