//! Kinds of EmbeddingVariable for which there is no real file. They are written here as DeepRec's source says.

use std::fs;

use ckptscope::array::{Array, DType};
use ckptscope::format::tensorflow::bundle::write::{BundleWriter, Placement};
use ckptscope::storage::Memory;
use serde_json::{Value, json};

use crate::common::*;

type Tensor = (String, Vec<u64>, Array);

fn ints(name: &str, values: &[i64]) -> Tensor {
    (
        name.into(),
        vec![values.len() as u64],
        Array::from_bytes(DType::Int64, values.iter().flat_map(|value| value.to_le_bytes()).collect()),
    )
}

fn floats(name: &str, shape: &[u64], values: &[f32]) -> Tensor {
    (
        name.into(),
        shape.into(),
        Array::from_bytes(DType::Float32, values.iter().flat_map(|value| value.to_le_bytes()).collect()),
    )
}

/// A stem in the oldest form, which has no bucket offsets.
fn stem(name: &str, ids: &[i64], values: &[f32]) -> Vec<Tensor> {
    let shape = [ids.len() as u64, (values.len() / ids.len()) as u64];
    vec![
        ints(&format!("{name}-keys"), ids),
        floats(&format!("{name}-values"), &shape, values),
        ints(&format!("{name}-versions"), &[]),
    ]
}

fn write(dir: &tempfile::TempDir, prefix: &str, tensors: Vec<Tensor>) {
    let mut files = Memory::default();
    let mut writer = BundleWriter::new(&mut files, prefix, 1);
    tensors.into_iter().for_each(|(name, shape, array)| {
        writer.add(&Placement::whole(&name, array.dtype, &shape, 0), [array]).unwrap()
    });
    writer.finish().unwrap();
    files.0.iter().for_each(|(name, bytes)| save(dir, name, bytes));
}

fn save(dir: &tempfile::TempDir, name: &str, bytes: &[u8]) {
    fs::create_dir_all(dir.path().join(name).parent().unwrap()).unwrap();
    fs::write(path(dir, name), bytes).unwrap();
}

fn columns(tensors: Vec<Tensor>, table: &str, ids: &[&str]) -> Value {
    let dir = tempfile::tempdir().unwrap();
    write(&dir, "m", tensors);
    get(&path(&dir, "m"), table, ids)
        .iter()
        .map(|row| if row["status"] == "found" { &row["columns"] } else { &row["status"] }.clone())
        .collect()
}

#[test]
fn slots_and_blocks_join_by_id() {
    let tensors = [
        stem("v/block0", &[1, 2, 3], &[0.5, 1.5, 2.5]),
        stem("v/block1", &[3], &[9.0]),
        stem("v/block0/Adagrad", &[3, 1], &[30.0, 10.0]),
    ];
    assert_eq!(
        columns(tensors.concat(), "v", &["1", "2", "3"]),
        json!([{ "values": [0.5], "Adagrad": [10.0] }, { "values": [1.5] }, { "values": [2.5], "block1": [9.0], "Adagrad": [30.0] }])
    );
}

#[test]
fn parts_may_have_ids_of_different_widths() {
    let mut tensors = [stem("v/part_0", &[2], &[0.5]), stem("v/part_1", &[(1 << 40) + 1], &[1.5])].concat();
    tensors[0].2 = Array::from_bytes(DType::Int32, 2i32.to_le_bytes().into());
    let dir = tempfile::tempdir().unwrap();
    write(&dir, "model", tensors);
    let listed = json(&["rows", &path(&dir, "model"), "v"]);
    let rows: Vec<_> =
        list(&listed["rows"]).iter().map(|row| json!([row["id"], row["columns"]["values"]])).collect();
    assert_eq!(rows, [json!(["2", [0.5]]), json!(["1099511627777", [1.5]])]);
}

#[test]
fn quantised_rows_are_scaled() {
    let mut tensors = stem("q/part_0/int8_data", &[4, 5], &[0.0; 4]);
    tensors[1].2 = Array::from_bytes(DType::Int8, vec![1, 2, 0x81, 127]);
    tensors.push(floats("q/part_0/int8_scale", &[2], &[0.5, 0.25]));
    assert_eq!(columns(tensors, "q", &["5"]), json!([{ "values": [-63.5, 31.75] }]));
}

#[test]
fn misaligned_counters_are_not_shown_and_wrong_offsets_hide_nothing() {
    let mut tensors = stem("e", &[7, 2000], &[1.0, 2.0]);
    tensors.push(ints("e-freqs", &[5, 6, 7]));
    tensors.push((
        "e-partition_offset".into(),
        vec![1001],
        Array::from_bytes(
            DType::Int32,
            (0..1001).flat_map(|bucket: i32| bucket.min(2).to_le_bytes()).collect(),
        ),
    ));
    assert_eq!(columns(tensors, "e", &["7", "2000"]), json!([{ "values": [1.0] }, { "values": [2.0] }]));
}

#[test]
fn a_gap_in_the_parts_leaves_ids_unknown() {
    let tensors = [stem("e/part_0", &[3], &[1.0]), stem("e/part_2", &[2], &[2.0])].concat();
    assert_eq!(columns(tensors, "e", &["2", "1"]), json!([{ "values": [2.0] }, "unknown"]));
}

#[test]
fn ssd_records_of_the_older_layout_are_read() {
    let dir = tempfile::tempdir().unwrap();
    write(&dir, "m-1", stem("e", &[1], &[0.5, 0.25]));
    let record = [
        ("keys", &[-8, 1][..]),
        ("keys_file_id", &[3, 3]),
        ("keys_offset", &[32, 0]),
        ("files", &[3]),
        ("record_count", &[2]),
    ];
    write(&dir, "m-1-e-ssd_record", record.map(|(name, values)| ints(name, values)).into());
    let record = |version: u8, value: f32| {
        [&[version, 0, 0, 0, 0, 0, 1, 0], &6i64.to_le_bytes()[..], &value.to_le_bytes().repeat(2), &[0xaa; 8]]
            .concat()
    };
    save(&dir, "m-1-e-emb_files/3.emb", &[record(1, 9.0), record(2, 1.5)].concat());
    let rows = get(&path(&dir, ""), "e", &["-8", "1"]);
    assert_eq!(
        [&rows[0]["columns"], &rows[1]["columns"]],
        [
            &json!({ "values": [1.5, 1.5], "frequency": [6], "version": [2] }),
            &json!({ "values": [0.5, 0.25] })
        ]
    );
    assert_eq!(json(&["ls", &path(&dir, "")])["tables"][0]["rows"], 2);
}

#[test]
fn an_id_that_a_delta_admits_is_no_longer_filtered() {
    let dir = tempfile::tempdir().unwrap();
    write(
        &dir,
        "m-1",
        [stem("e", &[1], &[0.5]), vec![ints("e-keys_filtered", &[2, 3]), ints("e-freqs_filtered", &[1, 1])]]
            .concat(),
    );
    let delta = vec![
        ints("e-sparse_incr_keys", &[1, 2]),
        floats("e-sparse_incr_values", &[2, 1], &[1.0, 2.0]),
        ints("e-sparse_incr_versions", &[0, 0]),
    ];
    write(&dir, ".incremental_checkpoint/d-2", delta);
    save(&dir, ".incremental_checkpoint/checkpoint", b"model_checkpoint_path: \"d-2\"");
    let (folder, listed) = (path(&dir, ""), json(&["rows", &path(&dir, ""), "e", "--filtered"]));
    assert_eq!(list(&listed["rows"]).iter().map(|row| &row["id"]).collect::<Vec<_>>(), ["3"]);
    assert_eq!(json(&["ls", &folder])["tables"][0]["filtered_rows"], 1);
    assert_eq!(
        get(&folder, "e", &["2", "3"]).iter().map(|row| &row["status"]).collect::<Vec<_>>(),
        ["found", "filtered"]
    );
}

#[test]
fn a_delta_patches_rows_of_a_dense_tensor() {
    let dir = tempfile::tempdir().unwrap();
    write(
        &dir,
        "m-1",
        vec![floats("w", &[3, 2], &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]), floats("b", &[1], &[1.0])],
    );
    let delta = vec![
        ints("w-sparse_incr_keys", &[1, 9]),
        floats("w-sparse_incr_values", &[2, 2], &[-2.0, -3.0, 7.0, 7.0]),
        floats("b", &[1], &[2.0]),
    ];
    write(&dir, ".incremental_checkpoint/d-2", delta);
    save(&dir, ".incremental_checkpoint/checkpoint", b"model_checkpoint_path: \"/elsewhere/d-2\"");
    let values = |name| json(&["show", &path(&dir, ""), name])["values"].clone();
    assert_eq!([values("w"), values("b")], [json!([0.0, 1.0, -2.0, -3.0, 4.0, 5.0]), json!([2.0])]);
}

#[test]
fn names_and_keys_cannot_drive_a_terminal() {
    let (dir, name) = (tempfile::tempdir().unwrap(), "a\x1b[2J\u{9b}b");
    let mut keys = Array::new(DType::String);
    keys.push(b"\x1b]0;x\x07");
    write(
        &dir,
        "m",
        vec![(format!("{name}-keys"), vec![1], keys.clone()), (format!("{name}-values"), vec![1], keys)],
    );
    let path = path(&dir, "");
    for args in [
        &["ls", &path][..],
        &["ls", &path, name],
        &["ls", &path, "none"],
        &["rows", &path, name],
        &["tree", &path],
        &["files", &path],
        &["get", &path, name, "\x1b]0;x\x07"],
    ] {
        let ran = run(args);
        let all = ran.stdout + &ran.stderr;
        assert!(!all.contains(['\x1b', '\x07', '\u{9b}']), "{args:?}: {all:?}");
    }
}
