//! Whole runs, the gate, restores into other models, and reports. The figures of a trend are held to NumPy's in
//! `tests/python`.

use std::fs;

use ckptscope::array::{Array, DType};
use serde_json::{Value, json};

use crate::common::*;

/// Steps 100, 200 and so on, with the same rows.
fn steps(count: usize, rows: &str) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    assert_eq!(run(&["synth", &path(&dir, "source"), "--rows", rows, "--partitions", "2"]).status, 0);
    (1..=count).for_each(|step| add_step(&dir, step * 100));
    dir
}

fn add_step(dir: &tempfile::TempDir, step: usize) {
    fs::create_dir_all(path(dir, "run")).unwrap();
    for ending in ["index", "data-00000-of-00002", "data-00001-of-00002"] {
        fs::copy(
            path(dir, &format!("source/model.ckpt-1000.{ending}")),
            path(dir, &format!("run/model.ckpt-{step}.{ending}")),
        )
        .unwrap();
    }
}

fn column(rows: &Value, field: &str) -> Value {
    list(rows).iter().map(|row| row[field].clone()).collect()
}

#[test]
fn broken_steps_are_marked_and_spare_the_others() {
    let dir = steps(5, "200");
    let folder = path(&dir, "run");
    fs::write(format!("{folder}/model.ckpt-200.data-00001-of-00002"), [0; 100]).unwrap();
    fs::write(format!("{folder}/model.ckpt-500.index"), []).unwrap();
    let listed = run(&["ls", &folder, "--checkpoints", "--json"]);
    assert_eq!(
        (listed.status, column(&listed.json()["checkpoints"], "broken")),
        (0, json!([true, false, false, true, false]))
    );

    let checked = json(&["check", &folder, "--all-steps"]);
    assert_eq!(column(&checked["steps"], "errors"), json!([0, 1, 0, 0, 1]));
    assert_eq!(checked["last_sound"], format!("{folder}/model.ckpt-400"));
    assert_eq!(
        named(&checked["variables"], "emb")["steps"],
        json!(["fine", "damaged", "fine", "fine", "unknown"])
    );
    assert!(run(&["check", &folder, "--all-steps"]).stdout.trim_end().ends_with("model.ckpt-400."));

    let trend = run(&["trend", &folder, "--json"]);
    assert_eq!(trend.status, 1);
    assert_eq!(column(&trend.json()["rows"], "rows"), json!([200, null, 200, 200, null]));
    assert_eq!(column(&trend.json()["rows"], "added"), json!([null, null, null, 0, null]));

    let gate = |new: &str, old: &str| {
        run(&[
            "check",
            &format!("{folder}/model.ckpt-{new}"),
            "--against",
            &format!("{folder}/model.ckpt-{old}"),
        ])
        .status
    };
    assert_eq!(
        [gate("400", "300"), gate("200", "100"), gate("300", "200"), gate("500", "400")],
        [0, 1, 2, 1]
    );
    assert_eq!(run(&["check", &folder, "--against", &folder]).status, 2);
}

#[test]
fn a_save_that_cannot_be_restored_is_never_the_step_to_go_back_to() {
    for case in ["unmerged", "idle-server"] {
        let checked = json(&["check", &fixture(&format!("deeprec-hash-table/{case}")), "--all-steps"]);
        assert_eq!(
            (&checked["last_sound"], &checked["steps"][0]["errors"]),
            (&Value::Null, &json!(0)),
            "{case}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_served_run_reads_only_a_new_step_and_its_predecessor() {
    let dir = steps(8, "5000");
    let serving = crate::serving::Serving::start(&[&path(&dir, "run")]);
    let step_bytes = json(&["ls", &path(&dir, "run")])["bytes"].as_u64().unwrap();
    // The reply to a command on the host, and how many steps' worth of bytes the host has read for it.
    let ask = |args: &[&str]| {
        let before = serving.bytes_read();
        let ran =
            crate::servers::run_against(serving.port, &[], &[args, &[&serving.link, "--json"]].concat());
        (ran.json(), (serving.bytes_read() - before) as f64 / step_bytes as f64)
    };
    let commands: [(&[&str], &str, f64); 2] =
        [(&["check", "--all-steps"], "steps", 1.3), (&["trend"], "rows", 2.0)];
    for (command, ..) in commands {
        assert!(ask(command).1 > 7.0);
    }
    add_step(&dir, 900);
    for (command, field, most) in commands {
        let (reply, read) = ask(command);
        assert!(list(&reply[field]).len() == 9 && read < most, "{command:?} read {read}");
    }
}

#[test]
fn the_history_of_many_ids_starts_with_a_summary() {
    let dir = steps(3, "200");
    let args = ["history", &path(&dir, "run"), "emb", "--where", "norm > 0"];
    let text = run(&args).stdout;
    assert!(text.starts_with("200 ids in emb\n") && text.matches(" in emb\n").count() == 21, "{text}");
    let all = json(&args);
    assert_eq!((list(&all["ids"]).len(), column(&all["summary"], "found")), (200, json!([200, 200, 200])));
}

#[test]
fn healthy_pairs_pass_the_gate_and_a_vocabulary_that_moved_alone_does_not() {
    let dir = tempfile::tempdir().unwrap();
    for more in [&[][..], &["--churn"]] {
        assert_eq!(
            run(&[&["synth", &path(&dir, ""), "--rows", "500", "--vocabulary", "300"], more].concat()).status,
            0
        );
    }
    for folder in [fixture("deeprec-hash-table/two-steps"), fixture("tfra/tf1_two_steps"), path(&dir, "")] {
        let steps = column(&json(&["ls", &folder, "--checkpoints"])["checkpoints"], "checkpoint");
        let ran = run(&["check", string(&steps[0]), "--against", string(&steps[1])]);
        assert!(ran.status == 0 && ran.stdout.contains("Passes against"), "{}", ran.stdout);
    }
    let ran = run(&[
        "check",
        &case("readapted-vocabulary/2"),
        "--against",
        &case("readapted-vocabulary/1"),
        "--json",
    ]);
    assert_eq!(
        (ran.status, column(&ran.json()["gate"]["failures"], "kind")),
        (1, json!(["moved-vocabulary"]))
    );
    let ambiguous =
        run(&["check", &path(&dir, ""), "--against", &path(&dir, "model.ckpt-1000"), "--max-removed", "5"]);
    assert!(ambiguous.status == 2 && ambiguous.stderr.contains("Write 5%"), "{}", ambiguous.stderr);
}

/// TensorFlow 2.22 wrote these files, and each consequence is what its restore then did.
#[test]
fn a_restore_into_another_model_is_foretold() {
    let cases: [(&str, &str, i32, &str, &[&str]); 15] = [
        ("trained", "same", 0, "harmless", &[]),
        ("trained", "dropout", 0, "harmless", &[]),
        ("trained", "renamed", 0, "harmless", &["moved hidden2/kernel"]),
        ("trained", "appended", 0, "initialises", &["missing calib/kernel"]),
        ("trained", "grown", 1, "fails", &["reshaped item_emb/embeddings"]),
        ("trained", "swapped", 1, "loads-wrong", &["moved h2/kernel", "moved h1/kernel"]),
        ("trained", "swapped-export", 1, "loads-wrong", &["moved h2/kernel", "moved h1/kernel"]),
        (
            "trained",
            "inserted",
            1,
            "fails",
            &["moved h2/kernel", "moved h1/kernel", "missing inserted/kernel", "moved out/kernel"],
        ),
        (
            "keras3",
            "keras3-swapped-export",
            1,
            "loads-wrong",
            &["moved emb_b/embeddings", "moved emb_a/embeddings"],
        ),
        ("table", "dense-table", 1, "fails", &["reshaped t"]),
        ("table", "variable", 1, "fails", &["reshaped t", "unused t"]),
        ("v1", "v1_less.meta", 0, "harmless", &["unused dnn/b"]),
        ("v1", "v1_more.meta", 1, "fails", &["missing head/new"]),
        ("v1", "v1_grown.meta", 1, "loads-wrong", &["reshaped emb"]),
        ("v1", "v1_scope.meta", 1, "fails", &["moved model/dnn/b", "moved model/dnn/w", "moved model/emb"]),
    ];
    for (checkpoint, model, status, consequence, differences) in cases {
        let [checkpoint, into] = [checkpoint, model].map(|name| case(&format!("restore-into/{name}")));
        let ran = run(&["check", &checkpoint, "--restore-into", &into, "--json"]);
        let restore = &ran.json()["restore"];
        let found = list(&restore["differences"])
            .iter()
            .map(|one| format!("{} {}", string(&one["kind"]), string(&one["name"])));
        let found: Vec<String> = found.filter(|found| !found.ends_with("/bias")).collect();
        assert_eq!((ran.status, string(&restore["consequence"])), (status, consequence), "{model}");
        assert_eq!(found, differences, "{model}");
    }
}

#[test]
fn a_restore_gives_no_all_clear_that_the_files_do_not_bear_out() {
    let restore = |checkpoint: &str, model: &str| {
        run(&["check", &case(checkpoint), "--restore-into", &case(model), "--strict"])
    };
    let cases = [
        ("restore-into/keras3", "restore-into/keras3-export", "cannot be told"),
        ("restore-into/keras3", "restore-into/keras3-adamax", "load the wrong values into 4 variables"),
        ("retrained-vocabulary/old", "retrained-vocabulary/rows-followed", "get the vectors of others"),
        ("retrained-vocabulary/hashed", "retrained-vocabulary/salted", "get the vectors of others"),
    ];
    for (checkpoint, model, words) in cases {
        let ran = restore(checkpoint, model);
        assert!(ran.status == 1 && ran.stdout.contains(words), "{model}: {}", ran.stdout);
        assert_eq!(restore(checkpoint, checkpoint).status, 0);
    }
    // A restore replaces a vocabulary that is among the variables.
    assert_eq!(restore("restore-into/stored-vocabulary-1", "restore-into/stored-vocabulary-2").status, 0);
}

/// Each new model has as much noise added to its rows as a long training would.
#[test]
fn rows_that_stayed_behind_are_told_from_rows_that_followed_after_much_training() {
    for (new, old, status) in
        [("rows-stayed", "old", 1), ("rows-followed", "old", 0), ("salted", "hashed", 1)]
    {
        let [new, old] = [new, old].map(|name| case(&format!("retrained-vocabulary/{name}")));
        let ran = run(&["check", &new, "--against", &old]);
        assert!(ran.status == status && ran.stdout.contains("other rows for"), "{}", ran.stdout);
    }
}

#[test]
fn slots_that_were_built_before_training_are_no_embeddings() {
    let rows = json(&["trend", &case("slots-built-early")])["rows"].clone();
    assert_eq!(column(&rows, "alias"), json!(["emb_a/embeddings", "emb_b/embeddings"]));
    assert_eq!(column(&rows, "untrained"), json!([500, 500]));
}

#[test]
fn the_ids_that_a_delta_lacks_are_not_called_lost() {
    let [old, new] = [110, 120].map(|step| {
        fixture(&format!(
            "deeprec-imitated/incremental/.incremental_checkpoint/incremental_model.ckpt-{step}"
        ))
    });
    let ran = run(&["check", &new, "--against", &old]);
    assert!(ran.status == 2 && ran.stderr.contains("holds only the rows that changed"), "{}", ran.stderr);
}

#[test]
fn a_later_step_that_has_lost_its_index_is_named() {
    let dir = steps(3, "200");
    let folder = path(&dir, "run");
    fs::remove_file(format!("{folder}/model.ckpt-300.index")).unwrap();
    for more in [&["check"][..], &["check", "--all-steps"], &["ls", "--checkpoints"]] {
        let ran = run(&[more, &[&folder]].concat());
        assert!(
            (ran.stdout + &ran.stderr).contains("model.ckpt-300 has data files but no index"),
            "{more:?}"
        );
    }
}

#[test]
fn a_partition_that_was_zeroed_fails_the_gate() {
    let rows = |zeroed: usize| {
        let part = |number: usize| {
            let keys = (0..50).map(|key| (key * 4 + number) as i64).flat_map(i64::to_le_bytes).collect();
            let values = (1..=100).map(|value| if number == zeroed { 0.0 } else { value as f32 });
            let values = Array::from_bytes(DType::Float32, values.flat_map(f32::to_le_bytes).collect());
            let none = || Array::new(DType::Int64);
            [
                ("keys", vec![50], Array::from_bytes(DType::Int64, keys)),
                ("values", vec![50, 2], values),
                ("freqs", vec![0], none()),
                ("versions", vec![0], none()),
            ]
            .map(|(name, shape, array)| (format!("emb/part_{number}-{name}"), shape, array))
        };
        write_tensors((0..4).flat_map(part).collect())
    };
    let (old, new) = (rows(9), rows(2));
    let ran = run(&["check", &path(&new, "model"), "--against", &path(&old, "model")]);
    assert!(ran.status == 1 && ran.stdout.contains("emb was zeroed in partition 2: 100%"), "{}", ran.stdout);
}

#[test]
fn tables_are_held_against_those_of_a_fresh_checkpoint() {
    let dir = tempfile::tempdir().unwrap();
    let synth = |name: &str, more: &[&str]| {
        assert_eq!(
            run(&[&["synth", &path(&dir, name), "--rows", "20", "--family", "embedding-variable"], more]
                .concat())
            .status,
            0
        );
        path(&dir, name)
    };
    let [usual, wider, bare] =
        [synth("usual", &[]), synth("wider", &["--dim", "24"]), synth("bare", &["--no-slots"])];
    let consequence = |checkpoint: &str, model: &str| {
        json(&["check", checkpoint, "--restore-into", model])["restore"]["consequence"].clone()
    };
    assert_eq!(consequence(&usual, &synth("resharded", &["--partitions", "3"])), "harmless");
    assert_eq!(consequence(&usual, &bare), "harmless");
    assert_eq!(consequence(&bare, &usual), "loses-values");
    assert_eq!(consequence(&usual, &wider), "fails-or-spoils");
}

#[test]
fn a_report_keeps_text_as_text_and_replaces_no_file() {
    let name = "emb<script>alert(1)</script><img src=x>";
    let values = [0.123456f32, f32::NAN, 7.654321, 2.0].into_iter().flat_map(f32::to_le_bytes).collect();
    let dir = write_tensors(vec![(name.into(), vec![2, 2], Array::from_bytes(DType::Float32, values))]);
    let (model, file) = (path(&dir, "model"), path(&dir, "report.html"));
    let commands: [&[&str]; 4] = [
        &["check", &model, "--against", &model, "--restore-into", &model],
        &["check", &model, "--all-steps"],
        &["trend", &model],
        &["diff", &model, &case("slot-added/old")],
    ];
    for command in commands {
        assert_ne!(run(&[command, &["--report", &file, "--force"]].concat()).status, 2);
        let html = fs::read_to_string(&file).unwrap();
        assert!(html.contains("emb&lt;script&gt;"), "{command:?}");
        for forbidden in ["<script", "<img", "<a ", "<link", "url(", "://", "0.123456"] {
            assert!(!html.contains(forbidden), "{command:?} has {forbidden}");
        }
        assert_eq!(run(&[command, &["--report", &file]].concat()).status, 2);
    }
    let data = format!("{model}.data-00000-of-00001");
    assert_eq!(run(&["check", &model, "--report", &data, "--force"]).status, 2);
    fs::write(&data, "Moved to https://host/x?sig=hush").unwrap();
    run(&["check", &model, "--report", &file, "--force"]);
    let html = fs::read_to_string(&file).unwrap();
    assert!(html.contains("Moved to") && !html.contains("hush"));
}
