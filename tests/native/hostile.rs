//! Indexes that declare absurd things, and inputs that the fuzzers once found.

use std::process::Command;

use ckptscope::proto::{Dim, Entry, Extent, Header, Shape, Slice};
use ckptscope::stored::sstable;
use prost::Message;

use crate::common::*;

#[path = "../../fuzz/targets/mod.rs"]
mod targets;

#[test]
fn fuzz_seeds_reach_the_parsers() {
    for target in &targets::ALL {
        let seeds = (target.seeds)();
        let reached = seeds.iter().filter_map(|seed| (target.run)(seed)).count();
        assert!(reached * 4 > seeds.len() * 3, "{}: {reached} of {}", target.name, seeds.len());
    }
}

/// Checks a bundle of one entry, with 1 GB of address space and 10 seconds of processor time.
#[cfg(target_os = "linux")]
fn check_capped(num_shards: i32, entry: &Entry) -> (i32, String) {
    let (dir, header) =
        (tempfile::tempdir().unwrap(), Header { num_shards, ..Default::default() }.encode_to_vec());
    let index = sstable::write([(&b""[..], &header[..]), (b"t", &entry.encode_to_vec())], Default::default());
    std::fs::write(path(&dir, "m.index"), index).unwrap();
    std::fs::write(path(&dir, "m.data-00000-of-00001"), [0xff; 64]).unwrap();
    let script = "ulimit -v 1000000 -t 10 && exec \"$0\" check \"$1\"";
    let mut command = Command::new("bash");
    let output = command
        .args(["-c", script, env!("CARGO_BIN_EXE_ckptscope"), &path(&dir, "m")])
        .env("RAYON_NUM_THREADS", "2")
        .output()
        .unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[cfg(target_os = "linux")]
#[test]
fn absurd_declarations_are_refused_within_a_cap() {
    let entry = |dtype, dims: &[i64], size| {
        let shape =
            Some(Shape { dim: dims.iter().map(|size| Dim { size: *size }).collect(), unknown_rank: false });
        Entry { dtype, shape, size, ..Default::default() }
    };
    let slices = |count, length| {
        vec![Slice { extent: vec![Extent { start: 0, length: Some(length) }], ..Default::default() }; count]
    };
    let cases = [
        (1, entry(1, &[1 << 40, 1 << 40], 64), "more elements than any file"),
        (1, entry(1, &[-4], 64), "negative size"),
        (1, entry(1, &[1; 300], 4), "limit of 254"),
        (1, entry(1, &[16], -64), "from 0 up"),
        (1, entry(1, &[1 << 50], 64), "its entry gives 64"),
        (1, entry(1, &[1 << 50], 1 << 52), "cut short"),
        (1, entry(7, &[1 << 50], 64), "do not fit"),
        (1, entry(7, &[8], 64), "lengths"),
        (1, entry(21, &[2], 64), "variants"),
        (1, Entry { shard_id: 9, ..entry(1, &[16], 64) }, "shard below 1"),
        (1, Entry { slices: slices(200_001, 1), ..entry(1, &[16], 0) }, "limit of 200,000"),
        (1, Entry { slices: slices(1, i64::MAX), ..entry(1, &[16], 0) }, "outside the shape"),
        (i32::MAX, entry(1, &[16], 64), "limit of 200,000"),
    ];
    for (shards, entry, words) in cases {
        let (status, said) = check_capped(shards, &entry);
        assert!(matches!(status, 1 | 2) && said.contains(words), "{words}: {status} {said}");
    }
}
