//! `export`, through the command. `tests/python` has other tools read the binary formats.

use std::fs;

use ckptscope::array::{Array, DType};
use ckptscope::format::tensorflow::bundle::write::{BundleWriter, Placement};
use ckptscope::storage::Memory;
use serde_json::{Value, json};

use crate::common::*;

fn names(dir: &tempfile::TempDir) -> Vec<String> {
    let mut names: Vec<String> = fs::read_dir(dir.path())
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[test]
fn json_lines_hold_the_expected_rows_in_their_shortest_form() {
    let case = "deeprec-hash-table/basic";
    for table in list(&expected(case)["tables"]) {
        let ran = run(&["export", &fixture(case), string(&table["name"]), "-o", "-"]);
        assert_eq!(ran.stdout.lines().count(), table["rows"].as_object().unwrap().len());
        for row in ran.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            for (name, values) in table["rows"][string(&row["id"])].as_object().unwrap() {
                let shortest =
                    |value: &Value| (value.as_f64().unwrap() as f32).to_string().parse::<f64>().unwrap();
                assert_eq!(row[name], list(values).iter().map(shortest).collect::<Value>());
            }
        }
    }
}

#[test]
fn damage_fails_an_export_unless_it_is_a_salvage() {
    for name in ["flipped-bit", "missing-shard", "truncated-shard"] {
        let (dir, case) = (tempfile::tempdir().unwrap(), format!("deeprec-hash-table/{name}"));
        let (source, expected) = (fixture(&case), expected(&case));
        for output in [&path(&dir, "out.parquet"), "-"] {
            let ran = run(&["export", &source, "emb", "-o", output]);
            assert!(
                ran.status == 2 && ran.stdout.is_empty() && ran.stderr.contains("--salvage"),
                "{}",
                ran.stderr
            );
            assert!(ran.stderr.contains(string(&expected["problems"][0]["file"])) && names(&dir).is_empty());
        }
        let parts = (1..=7)
            .map(|part| run(&["export", &source, "emb", "-o", "-", "--part", &format!("{part}/7")]).status);
        assert_eq!(parts.max(), Some(2));
        assert_eq!(run(&["export", &source, "emb", "-o", "-", "--partition", "1"]).status, 0);
        let ran = run(&["export", &source, "emb", "-o", &path(&dir, "out.csv"), "--salvage", "--json"]);
        let sound = expected["tables"][0]["rows"]
            .as_object()
            .unwrap()
            .keys()
            .filter(|id| id.parse::<i64>().unwrap() as u64 % 65536 / 16384 != 2)
            .count();
        assert_eq!((ran.status, &ran.json()["rows"]), (1, &json!(sound)));
        assert!(string(&ran.json()["left_out"][0]).contains("partition 2"));
        assert_eq!(fs::read_to_string(path(&dir, "out.csv")).unwrap().lines().count(), sound + 1);
    }
}

#[test]
fn a_query_is_exported_as_it_is_listed() {
    let source = fixture("tfra/tf1_adam_3shards");
    for query in [&["--top", "5"][..], &["--where", "values[0] < 0"]] {
        let listed = json(&[&["rows", &source, "embedding/user"], query].concat());
        let written = run(&[&["export", &source, "embedding/user", "-o", "-"], query].concat()).stdout;
        let ids: Vec<Value> =
            written.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["id"].clone()).collect();
        assert!(ids.len() > 1);
        assert_eq!(ids, list(&listed["rows"]).iter().map(|row| row["id"].clone()).collect::<Vec<_>>());
    }
    let damaged = ["export", &fixture("deeprec-hash-table/missing-shard"), "emb", "--top", "3", "-o", "-"];
    assert_eq!([run(&damaged).status, run(&[&damaged[..], &["--salvage"]].concat()).status], [2, 1]);
}

#[test]
fn nothing_is_overwritten_unasked_and_no_input_ever() {
    let dir = scratch_copy("tfra/tf1_two_steps");
    let export = |name: &str, more: &[&str]| {
        run(&[&["export", &path(&dir, ""), "user", "--format", "csv", "-o", &path(&dir, name)], more]
            .concat())
    };
    fs::write(path(&dir, "out.csv"), "mine").unwrap();
    assert!(export("out.csv", &[]).stderr.contains("--force"));
    assert_eq!(fs::read_to_string(path(&dir, "out.csv")).unwrap(), "mine");
    assert_eq!(export("out.csv", &["--force"]).status, 0);
    assert!(fs::read_to_string(path(&dir, "out.csv")).unwrap().starts_with("id,values_0,"));
    let before = names(&dir);
    for input in ["checkpoint", "model.ckpt-6.index", "./model.ckpt-3.data-00000-of-00001"] {
        assert!(export(input, &["--force"]).stderr.contains("never overwritten"), "{input}");
    }
    assert!(export("", &["--force", "--per-partition"]).stderr.contains("new or empty folder"));
    assert!(export("x", &["--part", "0/2"]).stderr.contains("K from 1 to N"));
    assert!(export("x", &["--partition", "3"]).stderr.contains("no partition 3"));
    assert_eq!(names(&dir), before);
}

#[test]
fn text_that_a_spreadsheet_would_run_stays_text() {
    let (dir, mut files, mut strings) =
        (tempfile::tempdir().unwrap(), Memory::default(), Array::new(DType::String));
    ["=1+1", "-7", "-7+A1", " @x", "'q", "a,\"b\"\tc\n", "", "\"=1\""]
        .iter()
        .for_each(|text| strings.push(text.as_bytes()));
    let mut writer = BundleWriter::new(&mut files, &path(&dir, "m"), 1);
    writer.add(&Placement::whole("t-keys", DType::String, &[8], 0), [strings]).unwrap();
    writer
        .add(
            &Placement::whole("t-values", DType::UInt8, &[8, 2], 0),
            [Array::from_bytes(DType::UInt8, vec![1; 16])],
        )
        .unwrap();
    writer.finish().unwrap();
    files.0.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
    let csv = run(&["export", &path(&dir, "m"), "t", "--columns", "id", "--format", "csv", "-o", "-"]);
    assert_eq!(
        csv.stdout, "id\n'=1+1\n-7\n'-7+A1\n' @x\n''q\n\"a,\"\"b\"\"\tc\n\"\n\"\"\n\"\"\"=1\"\"\"\n",
        "{}",
        csv.stderr
    );
    assert_eq!(run(&["export", &path(&dir, "m"), "t", "-o", &path(&dir, "t.tsv")]).status, 0);
    assert_eq!(fs::read_to_string(path(&dir, "t.tsv")).unwrap(), "1\t1\n".repeat(8));
    assert_eq!(
        fs::read_to_string(path(&dir, "t.metadata.tsv")).unwrap(),
        "'=1+1\n-7\n'-7+A1\n' @x\n''q\na,\"b\"\\tc\\n\n'\n'\"=1\"\n"
    );
}

#[cfg(unix)]
#[test]
fn an_interrupted_export_leaves_nothing() {
    let source = tempfile::tempdir().unwrap();
    run(&["synth", &path(&source, ""), "--rows", "200000"]);
    // Some signals are ignored under `nohup` and in a background job.
    for (ignored, signal) in [("USR1", "TERM"), ("INT HUP", "TERM"), ("HUP", "HUP")] {
        let dir = tempfile::tempdir().unwrap();
        let script = format!("trap '' {ignored}; exec \"$0\" export \"$1\" emb -o \"$2\"");
        let mut child = std::process::Command::new("sh")
            .args([
                "-c",
                &script,
                env!("CARGO_BIN_EXE_ckptscope"),
                &path(&source, ""),
                &path(&dir, "out.csv"),
            ])
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap();
        while names(&dir).is_empty() && child.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        let kill = format!("kill -{signal} {}", child.id());
        std::process::Command::new("sh").args(["-c", &kill]).status().unwrap();
        // On a fast machine the export may win the race.
        let finished = child.wait().unwrap().success();
        assert_eq!(names(&dir), if finished { vec!["out.csv"] } else { Vec::new() });
        assert!(finished || signal != ignored);
    }
}
