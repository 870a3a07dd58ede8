//! Objects, slots, what a graph adds, and the map of the files.

use ckptscope::array::{Array, DType};
use ckptscope::format::tensorflow::bundle::write::{BundleWriter, Placement};
use ckptscope::format::{saver, short_name};
use ckptscope::proto::{Child, TrackedObject, TrackedObjects};
use ckptscope::storage::Memory;
use prost::Message;
use serde_json::{Value, json};

use crate::common::*;

fn node<'a>(tree: &'a Value, path: &str) -> &'a Value {
    list(&tree["nodes"]).iter().find(|node| node["path"] == path).unwrap_or_else(|| panic!("no {path}"))
}

fn total(sizes: &Value) -> u64 {
    sizes.as_object().unwrap().values().flat_map(Value::as_u64).sum()
}

fn every_case() -> Vec<String> {
    ["tensorflow", "tfra", "deeprec-imitated", "deeprec-hash-table", "embedding-variable"].map(cases).concat()
}

/// A checkpoint `c` of these tensors.
fn written(tensors: &[(&str, &[u64], Array)]) -> tempfile::TempDir {
    let (mut files, dir) = (Memory::default(), tempfile::tempdir().unwrap());
    let mut writer = BundleWriter::new(&mut files, "c", 1);
    for (name, shape, values) in tensors {
        writer.add(&Placement::whole(name, values.dtype, shape, 0), [values.clone()]).unwrap();
    }
    writer.finish().unwrap();
    files.0.iter().for_each(|(name, bytes)| std::fs::write(dir.path().join(name), bytes).unwrap());
    dir
}

fn zeros<'a>(name: &'a str, shape: &'a [u64]) -> (&'a str, &'a [u64], Array) {
    (name, shape, Array::from_bytes(DType::Float32, vec![0; 4 * shape.iter().product::<u64>() as usize]))
}

#[test]
fn slots_are_tied_to_their_variables() {
    for case in
        ["object-graph", "saved-model", "saver", "saver-v1-format"].map(|name| format!("tensorflow/{name}"))
    {
        let (tree, by_name) = (json(&["tree", &fixture(&case)]), case.contains("saver"));
        let mut found = json!({});
        for slot in list(&tree["slots"]) {
            assert_eq!(slot["inferred"], by_name);
            assert_eq!(slot["optimizer"], if by_name { "Adam" } else { "optimizer" });
            let own = &mut found[short_name(string(&slot["variable"]))];
            let name = &slot[if by_name { "tensor" } else { "name" }];
            *own = own.as_array().into_iter().flatten().chain([name]).cloned().collect();
        }
        assert_eq!(found, expected(&case)["slots"], "{case}");
        assert_eq!(tree["bytes"]["optimizer"], if by_name { 1000 } else { 472 }, "{case}");
    }
}

#[test]
fn slots_are_found_under_scopes_and_other_names_are_left() {
    let names = [
        "w",
        "OptimizeLoss/w/Adagrad",
        "training/Adam/w/m",
        "w/part_0/Ftrl_1",
        "w/ExponentialMovingAverage",
        "other/w/x",
    ];
    let dir = written(
        &[&names.map(|name| zeros(name, &[2, 3]))[..], &[zeros("w/Adam", &[2]), zeros("w/Adam_1", &[5])]]
            .concat(),
    );
    let tree = json(&["tree", &path(&dir, "c")]);
    let slots: Vec<_> =
        list(&tree["slots"]).iter().map(|slot| json!([slot["name"], slot["optimizer"]])).collect();
    let expected = json!([
        ["ExponentialMovingAverage", null],
        ["Adagrad", "Adagrad"],
        ["Adam", "Adam"],
        ["m", "Adam"],
        ["Ftrl_1", "Ftrl"]
    ]);
    assert_eq!(json!(slots), expected);
    assert_eq!(get(&path(&dir, "c"), "w", &["1"])[0]["columns"]["Adam"], json!([0.0]));
}

#[test]
fn a_slot_that_is_saved_in_shares_is_whole() {
    let case = fixture("tensorflow/slots-in-a-scope");
    let (listing, expected) = (json(&["ls", &case]), expected("tensorflow/slots-in-a-scope"));
    assert_eq!(listing["problems"], json!([]));
    assert!(string(&listing["notes"][0]).contains("dnn/embedding/t_0/Adagrad"));
    let slot = list(&expected["tensors"]["dnn/embedding/Adagrad"]["values"]);
    assert_eq!(get(&case, "dnn/embedding", &["5"])[0]["columns"]["Adagrad"], json!(slot[10..]));
}

#[test]
fn a_keras_optimizer_without_references_is_tied_by_name() {
    let tree = json(&["tree", &fixture("tfra/tf2_keras_checkpoint")]);
    let kernel = list(&tree["slots"]).iter().filter(|slot| string(&slot["variable"]).contains("kernel"));
    assert_eq!(kernel.map(|slot| string(&slot["name"])).collect::<Vec<_>>(), ["m", "v"]);
    assert_eq!(node(&tree, "optimizer")["bytes"]["weights"], 0);
}

#[test]
fn a_matrix_is_a_table_with_its_slots() {
    for case in ["tensorflow/saver", "tensorflow/saver-v1-format"] {
        let row = &json(&["get", &fixture(case), "embedding", "--rows", "17"])["rows"][0];
        for (column, tensor) in
            [("values", "embedding"), ("Adam", "embedding/Adam"), ("Adam_1", "embedding/Adam_1")]
        {
            assert_eq!(row["columns"][column], json(&["show", &fixture(case), tensor, "17"])["values"]);
        }
    }
}

#[test]
fn shared_nodes_count_once_and_cycles_end() {
    let tree = json(&["tree", &fixture("tensorflow/object-graph")]);
    let edges = &node(&tree, "model/layers/1")["children"];
    assert_eq!(
        *edges,
        json!([{ "name": "kernel", "node": 15, "reference": true }, { "name": "owner", "node": 1, "reference": true }])
    );
    assert_eq!(
        node(&tree, "model/layers")["bytes"],
        json!({ "weights": 32, "optimizer": 64, "ids": 0, "other": 0 })
    );
    assert_eq!(node(&tree, "model/by_name/a/b.c")["detail"], "float32[2]");
    assert_eq!(
        named(&node(&tree, "optimizer")["children"], "m of kernel")["node"],
        node(&tree, "model/layers/0/kernel/m")["id"]
    );
}

#[test]
fn a_long_chain_is_shown_and_a_bad_reference_is_reported() {
    let with_graph = |last: i32| {
        let object = |next| TrackedObject {
            children: vec![Child { node_id: next, local_name: "next".into() }],
            ..Default::default()
        };
        let mut graph = Array::new(DType::String);
        graph.push(&TrackedObjects { nodes: (1..1000).chain([last]).map(object).collect() }.encode_to_vec());
        written(&[("_CHECKPOINTABLE_OBJECT_GRAPH", &[], graph), zeros("w", &[1])])
    };
    assert!(run(&["tree", &path(&with_graph(0), "c")]).stdout.contains("-> the root"));
    let tree = json(&["tree", &path(&with_graph(-1), "c")]);
    assert_eq!(
        (&tree["problems"][0]["kind"], &node(&tree, "w")["item"]),
        (&json!("damaged-object-graph"), &json!("w"))
    );
}

#[test]
fn a_saved_model_has_tags_signatures_and_kinds() {
    let tree = json(&["tree", &fixture("tensorflow/saved-model")]);
    let meta = &tree["meta_graphs"][0];
    assert!(meta["tags"] == json!(["serve"]) && string(&meta["tensorflow_version"]).starts_with("2.21"));
    let inputs = meta["signatures"]["serving_default"]["inputs"].as_object().unwrap();
    assert_eq!(
        json!(inputs.keys().collect::<Vec<_>>()),
        expected("tensorflow/saved-model")["signatures"]["serving_default"]["inputs"]
    );
    assert_eq!(
        (&node(&tree, "")["callable"], &node(&tree, "__call__")["kind"]),
        (&json!(true), &json!("function"))
    );
}

#[test]
fn the_graph_names_state_that_is_not_saved() {
    for case in ["tensorflow/saver", "tensorflow/saver-v1-format"] {
        let unsaved = &json(&["tree", &fixture(case)])["unsaved"];
        let ops = list(&named(unsaved, "input_batch/AddSparseToTensorsMap")["ops"])
            .iter()
            .map(|op| op["op"].clone());
        assert_eq!(ops.collect::<Value>(), expected(case)["sparse_map_ops"]);
        assert_eq!(named(unsaved, "input_batch/fifo_queue")["detail"], "int64, capacity 32");
    }
}

#[test]
fn the_graph_states_modulus_servers_and_settings() {
    let (listing, expected) =
        (json(&["ls", &fixture("deeprec-imitated/with-graph")]), expected("deeprec-imitated/with-graph"));
    let (hashed, truth) = (named(&listing["tables"], "hashed"), named(&expected["tables"], "hashed"));
    assert_eq!((&hashed["modulus"], &hashed["modulus_inferred"]), (&truth["modulus"], &json!(false)));
    assert_eq!(
        list(&hashed["partitions"]).iter().map(|own| own["server"].clone()).collect::<Value>(),
        truth["servers"]
    );
    assert_eq!(hashed["partitions"][2]["rows"], 0);
    let described = run(&["ls", &fixture("deeprec-imitated/with-graph"), "emb"]).stdout;
    assert!(described.contains("steps_to_live 500") && described.contains("filter_freq 1"), "{described}");
}

#[test]
fn a_saver_that_expects_other_tensors_is_reported() {
    let (name, shape, _) = zeros("global_step", &[]);
    let step = (name, shape, Array::from_bytes(DType::Int32, vec![0; 4]));
    let dir = written(&[
        zeros("embedding", &[31, 4]),
        zeros("dense/kernel", &[4, 2]),
        zeros("beta1_power", &[]),
        step,
    ]);
    std::fs::copy(fixture("tensorflow/saver/model.ckpt-3.meta"), path(&dir, "c.meta")).unwrap();
    let problems = &json(&["ls", &path(&dir, "c")])["problems"];
    assert_eq!(list(problems).len(), 8, "{problems}");
    assert!(string(&named(problems, "embedding")["message"]).ends_with("to be [30, 4], but it is [31, 4]"));
    for (name, kind) in [
        ("dense/kernel", "shape-mismatch"),
        ("global_step", "dtype-mismatch"),
        ("beta2_power", "missing-tensor"),
    ] {
        assert_eq!(named(problems, name)["kind"], kind);
    }
    let dir = written(&[zeros("embedding/.ATTRIBUTES/VARIABLE_VALUE", &[13, 4])]);
    for ending in ["index", "data-00000-of-00001"] {
        std::fs::rename(path(&dir, &format!("c.{ending}")), path(&dir, &format!("variables.{ending}")))
            .unwrap();
    }
    std::fs::copy(fixture("tensorflow/saved-model/saved_model.pb"), path(&dir, "saved_model.pb")).unwrap();
    let problems = &json(&["ls", &path(&dir, "variables")])["problems"];
    assert_eq!(named(problems, "embedding/.ATTRIBUTES/VARIABLE_VALUE")["kind"], "shape-mismatch");
}

#[test]
fn sound_checkpoints_raise_no_alarm_and_their_sizes_add_up() {
    raise_no_alarm_and_add_up(every_case().iter().map(|case| fixture(case)));
}

#[test]
#[ignore = "needs CKPTSCOPE_PUBLIC_CORPUS"]
fn public_corpus_raises_no_alarm_and_its_sizes_add_up() {
    let corpus = public_corpus();
    let expected = read_json(corpus.join("expected.json"));
    let readable = expected.as_object().unwrap().iter().filter(|(_, tensors)| !tensors.is_null());
    raise_no_alarm_and_add_up(readable.map(|(prefix, _)| corpus.join(prefix).display().to_string()));
}

fn raise_no_alarm_and_add_up(paths: impl Iterator<Item = String>) {
    for path in paths {
        let (tree, listing) = (json(&["tree", &path]), json(&["ls", &path]));
        let alarm = |problem: &&Value| {
            saver::KINDS.iter().any(|kind| serde_json::json!(kind) == problem["kind"])
                || problem["kind"] == "damaged-object-graph"
        };
        assert_eq!(list(&tree["problems"]).iter().find(alarm), None, "{path}");
        assert_eq!(tree["bytes"], listing["bytes_by_purpose"], "{path}");
        assert_eq!(total(&tree["bytes"]), listing["bytes"], "{path}");
    }
}

#[test]
fn the_extents_of_a_file_cover_it() {
    for case in every_case().iter().filter(|case| !case.ends_with("v1-format")) {
        for file in list(&json(&["files", &fixture(case)])["files"]) {
            let mut reached = 0;
            for extent in list(&file["extents"]) {
                assert_eq!(
                    (&extent["offset"], &extent["overlaps"]),
                    (&json!(reached), &json!(false)),
                    "{case}"
                );
                reached += extent["bytes"].as_u64().unwrap();
                assert_eq!(extent["cut"], reached > file["bytes"].as_u64().unwrap());
            }
            assert!(reached == file["bytes"] || case.ends_with("-shard"), "{case} {file}");
        }
    }
}

#[test]
fn raw_entries_list_each_slice() {
    let entries = &json(&["files", &fixture("tensorflow/sliced"), "--entries"])["entries"];
    let grid: Vec<&Value> =
        list(entries).iter().filter(|entry| string(&entry["key"]).contains("grid")).collect();
    let (head, slices) = grid.split_last().unwrap();
    assert_eq!(list(&head["slices"]).len(), slices.len());
    assert!(slices.iter().all(|slice| string(&slice["key"]).starts_with("\\x00grid\\x00\\x01")));
    assert_eq!(slices.iter().flat_map(|slice| slice["size"].as_u64()).sum::<u64>(), 6 * 8 * 4);
}
