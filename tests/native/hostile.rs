//! Inputs that the fuzzers once found, and checkpoints that declare absurd things.

#[path = "../../fuzz/targets/mod.rs"]
pub mod targets;

#[test]
fn fuzz_seeds_reach_the_parsers() {
    for target in &targets::ALL {
        let seeds = (target.seeds)();
        let reached = seeds.iter().filter_map(|seed| (target.run)(seed)).count();
        assert!(reached * 4 > seeds.len() * 3, "{}: {reached} of {}", target.name, seeds.len());
    }
}

#[test]
fn fuzz_regressions_pass() {
    let folder = format!("{}/fuzz/regressions/", env!("CARGO_MANIFEST_DIR"));
    let inputs = ckptscope::storage::disk::list(&folder, &|_| true).unwrap().files;
    assert!(!inputs.is_empty());
    for input in inputs {
        let name = input.path[folder.len()..].split('/').next().unwrap();
        let target = targets::ALL.iter().find(|target| target.name == name).unwrap();
        println!("{}", input.path);
        (target.run)(&std::fs::read(&*input.path).unwrap());
    }
}

#[cfg(target_os = "linux")]
mod capped {
    use std::process::Command;

    use ckptscope::proto::attr::Value;
    use ckptscope::proto::{self, Child, Dim, Entry, Extent, Shape, Slice, SlotReference, TrackedObject};
    use prost::Message;

    use super::targets::fixture::{Fixture, STRING, Tensor, VARIANT};
    use crate::common::*;

    const FLOAT: i32 = 1;
    const INT64: i32 = 9;
    const TRILLION: i64 = 1_000_000_000_000;
    const COMMANDS: [&str; 15] = [
        "ls m",
        "ls m t",
        "get m t 0",
        "check m",
        "stats m t",
        "rows m t --top 3",
        "rows m t --where id>0",
        "similar m t 0",
        "what-if m t --servers 3",
        "show m t",
        "tree m --json",
        "files m",
        "diff m m",
        "history m t 0",
        "export m t -o t.parquet --salvage",
    ];

    /// Every command must end by itself within 1 GB of address space and 10 seconds of processor time, and one
    /// must say `words`.
    fn refused(fixture: Fixture, words: &str) {
        let dir = tempfile::tempdir().unwrap();
        fixture.write().0.iter().for_each(|(name, bytes)| std::fs::write(path(&dir, name), bytes).unwrap());
        let run = |command: &str| {
            let output = Command::new("bash")
                .args(["-c", "ulimit -v 1000000 -t 10 && exec \"$@\"", "-", env!("CARGO_BIN_EXE_ckptscope")])
                .args(command.split(' '))
                .current_dir(&dir)
                .env("RAYON_NUM_THREADS", "2")
                .output()
                .unwrap();
            let said = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
            assert!(
                matches!(output.status.code(), Some(0..=2)),
                "{words}: {command}: {} {said}",
                output.status
            );
            said
        };
        let said = COMMANDS.map(run).concat();
        assert!(said.contains(words), "{words}: {said}");
    }

    fn shape(dims: &[i64]) -> Option<Shape> {
        Some(Shape { dim: dims.iter().map(|size| Dim { size: *size }).collect(), unknown_rank: false })
    }

    fn entry(dtype: i32, dims: &[i64], size: i64) -> Entry {
        Entry { dtype, shape: shape(dims), size, ..Entry::default() }
    }

    fn whole(name: &str, head: Entry) -> Tensor {
        Tensor { name: name.into(), head, slices: Vec::new() }
    }

    /// Tensors over 64 bytes of data.
    fn bundle(tensors: Vec<Tensor>) -> Fixture {
        let mut fixture = Fixture::of_one_tensor(FLOAT, 0, &[0xff; 64]);
        fixture.indexes[0].tensors = tensors;
        fixture
    }

    #[test]
    fn absurd_entries_are_refused() {
        let cases = [
            (entry(FLOAT, &[1 << 40, 1 << 40], 64), "more elements than any file"),
            (entry(FLOAT, &[-4], 64), "negative size"),
            (entry(FLOAT, &[1; 300], 4), "limit of 254"),
            (entry(FLOAT, &[16], -64), "from 0 up"),
            (entry(FLOAT, &[1 << 50], 64), "its entry gives 64"),
            (entry(FLOAT, &[1 << 50], 1 << 52), "limit of 1,000,000,000,000"),
            (entry(FLOAT, &[TRILLION, 1 << 16], TRILLION << 18), "cut short"),
            (entry(FLOAT, &[TRILLION, 0], 0), "with no stored bytes"),
            (entry(STRING, &[1 << 50], 64), "do not fit"),
            (entry(STRING, &[8], 64), "lengths"),
            (entry(STRING, &[TRILLION], TRILLION), "cut short"),
            (entry(VARIANT, &[2], 64), "variants"),
            (Entry { shard_id: 9, ..entry(FLOAT, &[16], 64) }, "shard below 1"),
        ];
        cases.into_iter().for_each(|(head, words)| refused(bundle(vec![whole("t", head)]), words));
        refused(bundle(vec![whole(&"n".repeat(40_000), entry(FLOAT, &[], 4))]), "bytes in a key");
        let mut many_shards = bundle(Vec::new());
        many_shards.indexes[0].header.num_shards = i32::MAX;
        refused(many_shards, "limit of 200,000");
    }

    #[test]
    fn absurd_slices_are_refused() {
        let sliced = |rows, length| {
            let slice = Slice { extent: vec![Extent { start: 0, length: Some(length) }], ..Slice::default() };
            let slices = vec![(slice, entry(FLOAT, &[length], 4))];
            bundle(vec![Tensor { slices, ..whole("t", entry(FLOAT, &[rows], 0)) }])
        };
        refused(sliced(16, i64::MAX), "outside the shape");
        refused(sliced(TRILLION, 1), "with no stored bytes");
    }

    #[test]
    fn absurd_tables_are_refused() {
        let table = |stem: &str, rows: i64, width: i64| {
            let (keys, values) =
                (entry(INT64, &[rows], 8 * rows), entry(FLOAT, &[rows, width], 4 * rows * width));
            vec![whole(&format!("{stem}-keys"), keys), whole(&format!("{stem}-values"), values)]
        };
        refused(bundle(table("t", TRILLION, 4)), "cut short");
        refused(bundle(table("t", 2, 1 << 40)), "Its tensors can still be read");
        let last_part = ["", "/Adam", "/Adam_1"].map(|slot| format!("t/part_199999{slot}")).map(|stem| {
            let counters =
                ["versions", "freqs"].map(|name| whole(&format!("{stem}-{name}"), entry(INT64, &[1], 8)));
            [table(&stem, 1, 1), counters.into()].concat()
        });
        refused(bundle(last_part.concat()), "missing partitions");
    }

    fn with_objects(nodes: Vec<TrackedObject>) -> Fixture {
        let (graph, mut stored) = (proto::TrackedObjects { nodes }.encode_to_vec(), Vec::new());
        prost::encoding::encode_varint(graph.len() as u64, &mut stored);
        let mut fixture = Fixture::of_one_tensor(STRING, 1, &[stored, vec![0; 4], graph].concat());
        fixture.indexes[0].tensors[0].name =
            ckptscope::format::tensorflow::model::tracked::OBJECT_GRAPH.into();
        fixture
    }

    #[test]
    fn absurd_object_graphs_are_refused() {
        let holding = |node_id, name: &str| TrackedObject {
            children: vec![Child { node_id, local_name: name.into() }],
            ..TrackedObject::default()
        };
        let ring = |len: i32| with_objects((1..=len).map(|next| holding(next % len, "a")).collect());
        refused(ring(1001), &format!("\"path\":\"{}a\"", "a/".repeat(999)));
        refused(ring(1002), "1,001 levels of objects");
        let optimizer =
            TrackedObject { slot_variables: vec![SlotReference::default(); 3000], ..Default::default() };
        refused(with_objects(vec![holding(1, &"n".repeat(100_000)), optimizer]), "paths of objects");
    }

    #[test]
    fn a_graph_whose_inputs_all_lead_to_one_large_node_is_refused() {
        let tensor = proto::Tensor {
            dtype: FLOAT,
            shape: shape(&[25_000]),
            content: vec![0; 100_000].into(),
            ..Default::default()
        };
        let attr = [("value".into(), proto::Attr { value: Some(Value::Tensor(tensor)) })].into();
        let constant = proto::Node { name: "c".into(), op: "Const".into(), attr, ..Default::default() };
        let save = proto::Node { op: "SaveV2".into(), input: vec!["c".into(); 20_000], ..Default::default() };
        let node = [constant, save].map(|node| node.encode_to_vec().into()).into();
        let meta =
            proto::MetaGraph { graph: Some(proto::GraphDef { node, library: None }), ..Default::default() };
        let mut fixture = bundle(Vec::new());
        fixture.files.push(("m.meta".into(), meta.encode_to_vec()));
        refused(fixture, "times its size");
    }
}
