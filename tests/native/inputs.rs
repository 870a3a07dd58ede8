//! Whatever people point the command at, and however they spell their ids.

use std::fs;
use std::io::Read;
use std::process::Stdio;

use ckptscope::array::Id;
use ckptscope::ids::{Parsed, Spelling};
use serde_json::json;

use crate::common::*;

const BASIC: &str = "deeprec-hash-table/basic";

fn first_row(path: &str) -> serde_json::Value {
    get(path, "input_layer/user_id", &["277203630060614371"])[0]["columns"].clone()
}

#[test]
fn any_file_names_its_checkpoint() {
    let folder = fixture("deeprec-hash-table/two-steps");
    let step = |name: &str| json(&["ls", &format!("{folder}{name}")])["step"].clone();
    assert_eq!(["", "/", "/checkpoint"].map(step), [2000; 3]);
    assert_eq!(
        ["/model.ckpt-1000", "/model.ckpt-1000.index", "/model.ckpt-1000.data-00002-of-00004"].map(step),
        [1000; 3]
    );
    for path in [
        "tfra/tf2_saved_model",
        "tfra/tf2_saved_model/model/saved_model.pb",
        "tfra/tf2_saved_model/model/variables",
    ] {
        assert_eq!(json(&["ls", &fixture(path)])["tables"][0]["rows"], 28, "{path}");
    }
    let side_file = "tfra/tf1_side_files_half_meta/TFRADynamicEmbedding-3/user_mht_1of1_rank0_size1-keys";
    assert_eq!(json(&["ls", &fixture(side_file)])["tables"][0]["columns"][0]["dtype"], "float16");
}

#[test]
fn leftovers_renames_and_foreign_paths_change_nothing() {
    let dir = scratch_copy(BASIC);
    for name in ["._model.ckpt-1000.index", ".DS_Store", "model.ckpt-9999.index.tempstate123"] {
        fs::write(path(&dir, name), "junk").unwrap();
    }
    fs::write(path(&dir, "checkpoint"), r#"model_checkpoint_path: "C:\\runs\\model.ckpt-5000""#).unwrap();
    for (old, new) in [
        (".index", " (1).index"),
        (".data-00001-of-00004", " (2).data-00001-of-00004"),
        (".data-00002-of-00004", ".data-00002-of-00004 (1)"),
    ] {
        fs::rename(
            path(&dir, &format!("model.ckpt-1000{old}")),
            path(&dir, &format!("model.ckpt-1000{new}")),
        )
        .unwrap();
    }
    assert_eq!(first_row(&path(&dir, "")), first_row(&fixture(BASIC)));
    assert_eq!(run(&["check", "--strict", &path(&dir, "")]).status, 0);
}

#[test]
fn a_lone_file_asks_for_the_others() {
    for (kept, status, words) in [
        (".index", 1, "model.ckpt-1000.data-00003-of-00004 is missing"),
        (".data-00000-of-00004", 2, "Add model.ckpt-1000.index"),
    ] {
        let (dir, name) = (tempfile::tempdir().unwrap(), format!("model.ckpt-1000{kept}"));
        fs::copy(format!("{}/{name}", fixture(BASIC)), path(&dir, &name)).unwrap();
        let ran = run(&["ls", &path(&dir, &name)]);
        assert_eq!(
            (ran.status, format!("{}{}", ran.stdout, ran.stderr).contains(words)),
            (status, true),
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn a_missing_part_of_an_interrupted_save_leaves_ids_unknown() {
    let dir = scratch_copy("deeprec-hash-table/interrupted");
    fs::remove_file(path(
        &dir,
        "model.ckpt-1000_temp_b75f4c967ea1b70cee8f4ec4244f1fb0/part-00001-of-00002.index",
    ))
    .unwrap();
    assert_eq!(get(&path(&dir, ""), "emb", &["123456"])[0]["status"], "unknown");
}

#[test]
fn other_formats_are_named() {
    let cases: [(&str, &[u8], &str); 8] = [
        ("run.tgz", b"\x1f\x8b\x08", "an archive"),
        ("run.zip", b"PK\x03\x04model.ckpt-1.index", "an archive"),
        ("pytorch_model", b"PK\x03\x04archive/data.pkl", "PyTorch"),
        ("weights", b"\x40\0\0\0\0\0\0\0{\"a\":{}}", "safetensors"),
        ("model.weights.h5", b"\x89HDF\r\n\x1a\n", "HDF5"),
        ("model.keras", b"PK\x03\x04metadata.json", "Keras"),
        ("_CHECKPOINT_METADATA", b"{}", "Orbax"),
        ("model.index", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ];
    for (name, bytes, words) in cases {
        let dir = tempfile::tempdir().unwrap();
        fs::write(path(&dir, name), bytes).unwrap();
        for ran in [run(&["ls", &path(&dir, name)]), run(&["ls", &path(&dir, "")])] {
            assert!(ran.status == 2 && ran.stderr.contains(words), "{name}: {}", ran.stderr);
        }
    }
}

#[test]
fn a_guess_is_called_one_and_can_be_corrected() {
    let dir = scratch_copy("tfra/tf1_side_files_half_meta");
    fs::remove_file(path(&dir, "model.ckpt-3.meta")).unwrap();
    let table = &json(&["ls", &path(&dir, "")])["tables"][0];
    assert_eq!((&table["types_guessed"], &table["columns"][0]["shape"]), (&json!(true), &json!([2])));
    let row = &json(&["get", &path(&dir, ""), "user", "-1", "--value-type", "float16"])["rows"][0];
    assert_eq!(
        row["columns"]["values"],
        expected("tfra/tf1_side_files_half_meta")["tables"][0]["rows"]["-1"]["value"]
    );
}

#[test]
fn a_closed_pipe_is_quiet() {
    let ids: Vec<String> = (0..5000).map(|id| id.to_string()).collect();
    let mut child = command()
        .args(["get", &format!("{}/model.ckpt-1000", fixture(BASIC)), "input_layer/user_id"])
        .args(ids)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &[][..]));
}

#[test]
fn a_terabyte_of_rows_past_two_to_the_32_is_reached() {
    let dir = tempfile::tempdir().unwrap();
    assert_eq!(
        run(&["synth", &path(&dir, ""), "--family", "hollow", "--rows", "5600000000", "--partitions", "1"])
            .status,
        0
    );
    let last = &json(&["rows", &path(&dir, ""), "emb", "--skip", "5599999999"])["rows"];
    assert_eq!(
        (list(last).len(), &last[0]["id"], &last[0]["integrity"]),
        (1, &json!((5_599_999_999u64 << 16).to_string()), &json!("unchecked"))
    );
    assert_ne!(last[0]["columns"]["Adam_1"][15], 0.0);
    run(&["synth", &path(&dir, "small"), "--family", "hollow", "--rows", "5000"]);
    assert_eq!(run(&["check", "--checksums-only", &path(&dir, "small")]).status, 0);
}

fn read(text: &str, file: bool) -> Result<Vec<i64>, String> {
    let mut parsed = Parsed::default();
    let result = if file {
        parsed.add_file(text, Spelling::Integers, None)
    } else {
        parsed.add_pasted(text, Spelling::Integers)
    };
    result.map(|()| parsed.ids.iter().map(Id::code).collect()).map_err(|error| error.message)
}

#[test]
fn ids_are_read_as_people_write_them() {
    let spellings = [
        "7,-1,9007199254740993",
        "7 -1\n9007199254740993\n",
        "['7', \"-1\", 9007199254740993L]",
        "0x7 0xFFFFFFFFFFFFFFFF 0X20000000000001",
        "+7，18446744073709551615；9_007_199_254_740_993",
        "array([7, −1,\n       9007199254740993], dtype=int64)",
        "tf.Tensor([7 -1 9007199254740993], shape=(3,), dtype=int64)",
        "<tf.Tensor: shape=(3,), dtype=int64, numpy=array([7, -1, 9007199254740993])>",
        "array([7], shape=(1,)) -1 9007199254740993",
        "[np.int64(7), np.int64(-1), np.int64(9007199254740993)]",
        "\u{feff}user_id\r\n\"7\"\r\n\r\n-1\r\n9007199254740993\r\n",
        "Top 3 users;;\n;;\nname;ID;clicks\n\"a;b\";7;1\n;;\nc;-1;2\nd;9007199254740993;3\n",
        ",item\n0,7\n1,-1\n2,9007199254740993\n",
        "id\tscore\n7.0\t0.5\n-1\t1e-3\n9007199254740993\t2\n",
        "user_id,clicks\n,-\n7,3\n-1,12\n9007199254740993,7\n",
        "Report\n\"\"\nid\n7\n-1\n9007199254740993\n",
        "7;\n-1;\n9007199254740993;\n",
    ];
    for text in spellings {
        assert_eq!(
            [read(text, true), read(text, false)],
            [const { None }; 2].map(|_: Option<()>| Ok(vec![7, -1, 9_007_199_254_740_993])),
            "{text}"
        );
    }
}

#[test]
fn ids_that_may_be_altered_are_refused() {
    let cases = [
        ("1.23E+18", "digits were lost"),
        ("id\n1,23E+18\n", "ambiguous"),
        ("id,note\n5,\"see\n7,8\"\n", "does not end on its line"),
        ("9007199254740992.0", "digits were lost"),
        ("18446744073709551616", "64 bits"),
        ("1\n2x\n3", "line 2"),
        ("[1 2 ... 9]", "shortened"),
        ("\"1,234,567\"", "thousands"),
        ("1,024", "thousands"),
        ("id\n1 234 567\n2\n", "thousands"),
        ("1,5\n2,6\n", "ambiguous"),
        ("user_id,item_id\n1,5\n2,6\n", "ambiguous"),
        ("1\0", "UTF-8"),
    ];
    for (text, words) in cases {
        assert!(read(text, true).is_err_and(|error| error.contains(words)), "{text}: {:?}", read(text, true));
    }
}

#[test]
fn features_hash_as_in_tensorflow() {
    let mut parsed = Parsed::default();
    ["user_42", "a", ""].iter().for_each(|feature| {
        parsed.add_argument(feature, Spelling::Features(ckptscope::ids::FeatureHash::Positive)).unwrap()
    });
    assert_eq!(
        parsed.ids,
        [2_770_529_383_709_671_217, 3_694_432_073_954_588_132, 1_936_946_117_179_621_456].map(Id::Int)
    );
}

#[test]
fn whole_parts_of_a_name_stand_for_it_where_only_one_fits() {
    let folder = fixture("embedding-variable/partitioned");
    let ran = run(&["ls", &folder, "user_embedding", "--json"]);
    assert_eq!(ran.json()["tables"][0]["name"], "input_layer/user_embedding/embedding_weights");
    assert!(ran.stderr.contains("Taking user_embedding to mean"), "{}", ran.stderr);
    assert_eq!(run(&["ls", &folder, "user"]).status, 2);
    let saver = fixture("tensorflow/saver");
    assert_eq!(json(&["show", &saver, "kernel"])["name"], "dense/kernel");
    assert_eq!(run(&["show", &fixture("tensorflow/object-graph"), "model"]).status, 2);
}

#[test]
fn a_folder_lists_its_steps_and_compares_the_last_two() {
    let folder = fixture("deeprec-hash-table/two-steps");
    let steps = json(&["ls", &folder, "--checkpoints"])["checkpoints"].clone();
    let [new, old] = list(&steps) else { panic!("{steps}") };
    let [new, old] = [new, old].map(|step| string(&step["checkpoint"]));
    assert_eq!(json(&["diff", &folder]), json(&["diff", old, new]));
    assert!(run(&["diff", old]).stderr.contains("no earlier step"));
}

#[test]
fn history_follows_the_rows_that_meet_a_condition() {
    let folder = fixture("tfra/tf1_unhealthy");
    let followed = json(&["history", &folder, "user", "--where", "nonfinite"]);
    let mut ids: Vec<&str> = list(&followed["ids"]).iter().map(|trail| string(&trail["id"])).collect();
    ids.sort_unstable();
    assert_eq!(ids, ["-7", "1001", "9007199254740993"]);
}

#[test]
fn a_graph_in_text_form_is_said_to_be_unread() {
    let dir = scratch_copy("tensorflow/saved-model");
    fs::rename(path(&dir, "saved_model.pb"), path(&dir, "saved_model.pbtxt")).unwrap();
    for name in ["", "variables", "saved_model.pbtxt"] {
        let ran = run(&["tree", &path(&dir, name)]);
        assert!(
            ran.status == 0 && ran.stderr.contains("saved_model.pbtxt is in text form"),
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn json_cannot_drive_a_terminal() {
    let (dir, key) = (fixture("tensorflow/lookup-tables"), "a\u{9b}2J\u{202e}\x7f\x1b");
    let tables = json(&["ls", &dir])["tables"].clone();
    let table = list(&tables).iter().find(|table| table["key_dtype"] == "string").unwrap();
    let ran = run(&["get", &dir, string(&table["name"]), key, "--json"]);
    assert_eq!(ran.json()["rows"][0]["id"], key);
    assert!(!ran.stdout.trim_end().contains(ckptscope::text::is_hidden), "{:?}", ran.stdout);
}
