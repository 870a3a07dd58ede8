//! Matrices by the values that their models take, and variables by their authors' names.

use std::collections::BTreeMap;

use ckptscope::array::{Array, DType};
use serde_json::{Value, json};

use crate::common::{self, *};

fn model(name: &str) -> String {
    fixture(&format!("vocabularies/{name}"))
}

fn floats(value: &Value) -> Vec<f32> {
    list(value).iter().map(|number| number.as_f64().unwrap() as f32).collect()
}

fn json_lines(args: &[&str]) -> Vec<Value> {
    let ran = run(&[&["export"], args, &["-o", "-"]].concat());
    assert_eq!(ran.status, 0, "{}", ran.stderr);
    ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn refusal(args: &[&str]) -> String {
    let ran = run(args);
    assert_eq!(ran.status, 2, "{args:?}: {}", ran.stdout);
    ran.stderr
}

#[test]
fn every_value_gets_the_vector_that_its_model_gives() {
    let mut tried = 0;
    for case in cases("vocabularies") {
        tried += try_every_value(&fixture(&case), &case);
    }
    assert!(tried > 200, "{tried}");
}

/// Keras can save a model without tracing it. Only its config then says which layer feeds which.
#[test]
fn a_keras_config_gives_the_same_vectors() {
    for case in ["vocabularies/keras2-lookups", "vocabularies/keras2-hashing"] {
        let dir = scratch_copy(case);
        let mut graph = std::fs::read(path(&dir, "saved_model.pb")).unwrap();
        for (op, other) in
            [(&b"ResourceGather"[..], &b"SomethingElse_"[..]), (b"serving_default", b"__rving_default")]
        {
            while let Some(at) = graph.windows(op.len()).position(|window| window == op) {
                graph[at..][..op.len()].copy_from_slice(other);
            }
        }
        std::fs::write(path(&dir, "saved_model.pb"), graph).unwrap();
        assert!(try_every_value(&path(&dir, ""), case) > 30);
        std::fs::remove_file(path(&dir, "keras_metadata.pb")).unwrap();
        assert!(
            refusal(&["get", &path(&dir, ""), "layer_with_weights-1/embeddings", "a"])
                .contains("Nothing ties it")
        );
    }
}

/// Holds the checkpoint at `path` to what `case` expects, and gives how many values that has.
fn try_every_value(path: &str, case: &str) -> usize {
    let mut tried = 0;
    for matrix in list(&expected(case)["matrices"]) {
        let name = string(&matrix["name"]);
        let Some(values) = matrix["values"].as_object() else {
            let said = refusal(&["get", path, name, "ann"]);
            assert!(said.contains("Nothing ties it") && said.contains("--vocabulary"), "{said}");
            continue;
        };
        let input = ["--input", string(&matrix["feature"])];
        let typed: Vec<&str> = values.keys().map(String::as_str).collect();
        let got = json(&[&["get", path, name][..], &input, &["--"], &typed].concat());
        let exported = json_lines(&[&[path, name, "--columns", "row,values"][..], &input].concat());
        let is_by_value = json(&[&["rows", path, name][..], &input].concat())["id_kind"] != "row-numbers";
        assert_eq!(list(&got["rows"]).len(), values.len());
        for ((value, wanted), row) in values.iter().zip(list(&got["rows"])) {
            let about = format!("{case} {name} {value:?}: {row}");
            let is_known = wanted["known"] == true;
            assert_eq!(row["status"], if is_known { "found" } else { "absent" }, "{about}");
            let (shown, other) =
                if is_known { (row, &row["fallback"]) } else { (&row["fallback"], &row["row"]) };
            assert_eq!((&shown["row"], other), (&wanted["row"], &Value::Null), "{about}");
            if !wanted["row"].is_null() {
                assert_eq!(floats(&shown["columns"]["values"]), floats(&wanted["vector"]), "{about}");
            }
            // A word is listed in its plain form.
            let listed = exported
                .iter()
                .find(|line| line["id"] == **value || value == "Kettle!" && line["id"] == "kettle");
            if is_by_value {
                assert_eq!(
                    listed.map(|line| floats(&line["values"])),
                    is_known.then(|| floats(&wanted["vector"])),
                    "{about}"
                );
                assert!(listed.is_none_or(|line| line["row"] == wanted["row"]), "{about}");
            }
            tried += 1;
        }
    }
    tried
}

#[test]
fn the_way_to_a_row_is_shown() {
    let said =
        run(&["get", &model("keras2-lookups"), "layer_with_weights-4/embeddings", "u_123", "u_124"]).stdout;
    assert!(said.contains("\"u_123\" → vocabulary → row 2"), "{said}");
    assert!(said.contains("u_124: absent") && said.contains("The model uses row 1 instead"), "{said}");
    let said = run(&["get", &model("keras2-hashing"), "layer_with_weights-2/embeddings", "a"]).stdout;
    assert!(said.contains("hash → row 32, which other values may share"), "{said}");
    let said =
        run(&["get", &model("keras2-file-and-text"), "layer_with_weights-2/embeddings", "red kettle"]).stdout;
    assert!(said.contains("2 words"), "{said}");
}

#[test]
fn row_numbers_are_called_rows() {
    let (path, name) = (model("weights-only"), "layer_with_weights-2/embeddings");
    let said = run(&["get", &path, name, "1", "500"]).stdout;
    assert!(said.contains("row 1: found") && said.contains("row 500: out of range"), "{said}");
    assert_eq!(get(&path, name, &["500"])[0]["status"], "out-of-range");
    let by_row = json(&["get", &model("tf1-mod-and-div"), "item_emb", "--rows", "4"]);
    assert_eq!(
        by_row["rows"][0]["columns"],
        get(&model("tf1-mod-and-div"), "item_emb", &["1"])[0]["columns"]
    );
    assert!(
        refusal(&["get", &fixture("tensorflow/lookup-tables"), "words", "--rows", "1"])
            .contains("stores its ids")
    );
}

#[test]
fn inputs_that_give_other_rows_have_to_be_told_apart() {
    let said = refusal(&["get", &model("keras3-export"), "variables/0", "AMS"]);
    assert!(said.contains("destination, origin") && said.contains("--input"), "{said}");
    assert_eq!(get(&model("estimator-buckets"), "bought_seen_shared_embedding", &["i_1"])[0]["row"], 4);
}

#[test]
fn a_vocabulary_that_was_adapted_again_shows_in_a_diff() {
    let folder = case("readapted-vocabulary");
    let wanted = read_json(format!("{folder}/expected.json"));
    let sides = [1, 2].map(|version| format!("{folder}/{version}"));
    let ran = run(&["--json", "diff", &sides[0], &sides[1]]);
    let table = &ran.json()["tables"][0];
    for count in ["added", "removed", "changed", "unchanged"] {
        assert_eq!(table[count], wanted[count], "{count}");
    }
    assert_eq!(ran.status, 1);
    assert_eq!(run(&["diff", &sides[0], &sides[1], "--rows"]).status, 0);
    let name = string(&table["name"]);
    let ids = |side: &str| Vec::from_iter(json_lines(&[side, name]).iter().map(|line| line["id"].clone()));
    let removed = run(&["diff", &sides[0], &sides[1], name, "--list", "removed", "-o", "-"]).stdout;
    assert_eq!(removed.lines().count(), 3);
    for line in removed.lines() {
        let id = &serde_json::from_str::<Value>(line).unwrap()["id"];
        assert!(ids(&sides[0]).contains(id) && !ids(&sides[1]).contains(id));
        let steps = &json(&["history", &folder, name, string(id)])["ids"][0]["steps"];
        assert_eq!([&steps[0]["status"], &steps[1]["status"]], ["found", "absent"]);
    }
}

/// The variables of a SavedModel, without its graph.
fn bare(name: &str) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    for ending in ["index", "data-00000-of-00001"] {
        std::fs::copy(
            format!("{}/variables/variables.{ending}", model(name)),
            path(&dir, &format!("w.{ending}")),
        )
        .unwrap();
    }
    dir
}

#[test]
fn a_saved_model_lends_its_vocabularies() {
    let dir = bare("keras2-file-and-text");
    let (name, lender) = ("layer_with_weights-1/embeddings", model("keras2-file-and-text"));
    let lent = json(&["get", &path(&dir, ""), name, "--vocabulary", &lender, "south", "east"]);
    assert_eq!((&lent["rows"][0]["row"], &lent["rows"][1]["fallback"]["row"]), (&json!(7), &json!(1)));
    assert_eq!(
        list(&json(&["find", &path(&dir, ""), "south", "--vocabulary", &lender])["rows"][0]["tables"]).len(),
        1
    );
    assert!(
        refusal(&["get", &path(&dir, ""), name, "--vocabulary", &model("keras2-lookups"), "oslo"])
            .contains("Give the model that was saved with")
    );
}

#[test]
fn a_file_of_values_must_have_one_for_each_row() {
    let dir = bare("keras2-twins");
    let values = path(&dir, "values.txt");
    let args = ["get", &path(&dir, "w"), "variables/0", "--vocabulary", &values, "--json", "bo"];
    for text in [
        "[UNK]\na\nb\nbo\nc\nd",
        "\u{feff}\r\na\r\nb\r\nbo\r\nc\r\nd\r\n\r\n",
        "v\tn\nz\t1\na\t1\nb\t1\nbo\t1\nc\t1\nd\t1\n",
    ] {
        std::fs::write(&values, text).unwrap();
        assert_eq!(run(&args).json()["rows"][0]["row"], 3, "{text:?}");
    }
    for text in [
        "a\nb\nbo\nc\nd\n",
        "a\nb\nbo\nc\nd\n\n",
        "word\n[UNK]\na\nb\nbo\nc\nd\n",
        "v\tn\na\t1\nb\t1\nbo\t1\nc\t1\nd\t1\n",
    ] {
        std::fs::write(&values, text).unwrap();
        assert!(refusal(&args).contains("expected 6 values"), "{text:?}");
    }
}

#[test]
fn a_file_of_values_follows_the_graph_into_slices() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(path(&dir, "v.txt"), (0..11).map(|id| format!("item{id}\n")).collect::<String>()).unwrap();
    let got =
        json(&["get", &model("tf1-mod-and-div"), "item_emb", "--vocabulary", &path(&dir, "v.txt"), "item1"]);
    assert_eq!(got["rows"][0]["row"], 4);
}

#[test]
fn a_missing_asset_leaves_the_rows_readable() {
    let dir = scratch_copy("vocabularies/keras2-file-and-text");
    std::fs::remove_file(path(&dir, "assets/shops.txt")).unwrap();
    let name = "layer_with_weights-1/embeddings";
    assert!(refusal(&["get", &path(&dir, ""), name, "south"]).contains("assets/shops.txt, which is missing"));
    assert!(run(&["get", &path(&dir, ""), name, "3"]).stdout.contains("row 3: found"));
}

#[test]
fn damage_under_a_value_is_never_shown_as_sound() {
    let dir = scratch_copy("vocabularies/tf1-mod-and-div");
    let place = &get(&path(&dir, ""), "item_emb", &["1"])[0]["copies"][0];
    let data = path(&dir, string(&place["file"]));
    let mut bytes = std::fs::read(&data).unwrap();
    bytes[place["offset"].as_u64().unwrap() as usize] ^= 1;
    std::fs::write(&data, bytes).unwrap();
    let rows = get(&path(&dir, ""), "item_emb", &["1", "2"]);
    assert_eq!([&rows[0]["status"], &rows[1]["status"]], ["unknown", "found"]);
    assert!(refusal(&["export", &path(&dir, ""), "item_emb", "-o", "-"]).contains("checksum"));
}

#[test]
fn variables_go_by_their_authors_names() {
    let path = model("keras2-lookups");
    let stored = "layer_with_weights-4/embeddings/.ATTRIBUTES/VARIABLE_VALUE";
    let listing = json(&["ls", &path]);
    let alias = string(&named(&listing["tensors"], stored)["alias"]);
    assert!(run(&["ls", &path]).stdout.contains(alias));
    for name in [alias, &alias.to_uppercase(), alias.split('/').next().unwrap()] {
        assert_eq!(json(&["get", &path, name, "u_123"])["table"], stored);
    }
    let sizes = list(&listing["tensors"]).iter().filter(|tensor| tensor["dtype"] == "float32");
    let elements =
        sizes.map(|tensor| list(&tensor["shape"]).iter().map(|size| size.as_u64().unwrap()).product::<u64>());
    assert_eq!(listing["parameters"], elements.sum::<u64>());
}

fn matrix(name: &str, first: f32) -> (String, Vec<u64>, Array) {
    let bytes = (0..8).flat_map(|index| (first + index as f32).to_le_bytes()).collect();
    (name.into(), vec![4, 2], Array::from_bytes(DType::Float32, bytes))
}

/// A checkpoint whose layers have these names and first values, stored by their places as Keras stores them.
fn layers(layers: &[(&str, f32)]) -> tempfile::TempDir {
    let field = |number: u8, bytes: &[u8]| [&[number << 3 | 2, bytes.len() as u8], bytes].concat();
    let key = |place: usize| format!("layer_with_weights-{place}/.ATTRIBUTES/VARIABLE_VALUE");
    let child = |place: usize| {
        field(
            1,
            &[&[8, place as u8 + 1][..], &field(2, format!("layer_with_weights-{place}").as_bytes())]
                .concat(),
        )
    };
    let mut graph = field(1, &(0..layers.len()).flat_map(child).collect::<Vec<_>>());
    let mut tensors = Vec::new();
    for (place, (name, first)) in layers.iter().enumerate() {
        let attribute =
            [field(1, b"VARIABLE_VALUE"), field(2, name.as_bytes()), field(3, key(place).as_bytes())];
        graph.extend(field(1, &field(2, &attribute.concat())));
        tensors.push(matrix(&key(place), *first));
    }
    let mut objects = Array::new(DType::String);
    objects.push(&graph);
    tensors.push(("_CHECKPOINTABLE_OBJECT_GRAPH".into(), Vec::new(), objects));
    common::write_tensors(tensors)
}

fn statuses(old: &tempfile::TempDir, new: &tempfile::TempDir) -> BTreeMap<String, String> {
    let diff = json(&["diff", &path(old, ""), &path(new, "")]);
    let status = |item: &Value| {
        (string(item.get("alias").unwrap_or(&item["name"])).into(), string(&item["status"]).into())
    };
    list(&diff["tensors"]).iter().map(status).collect()
}

#[test]
fn an_inserted_layer_with_no_name_renames_the_later_ones() {
    let old = layers(&[("dense/kernel", 0.0), ("dense_1/kernel", 10.0)]);
    let new = layers(&[("dense/kernel", 20.0), ("dense_1/kernel", 0.0), ("dense_2/kernel", 10.0)]);
    let found = statuses(&old, &new);
    assert_eq!(
        ["dense", "dense_1", "dense_2"].map(|layer| &found[&format!("{layer}/kernel")]),
        ["added", "renamed", "renamed"]
    );
}

#[test]
fn a_changed_hash_shows_though_the_weights_are_equal() {
    let old = model("keras2-hashing");
    let new = scratch_copy("vocabularies/keras2-hashing");
    let mut graph = std::fs::read(path(&new, "saved_model.pb")).unwrap();
    // The salts 133 and 137, as varints.
    while let Some(at) = graph.windows(4).position(|window| window == [0x85, 1, 0x89, 1]) {
        graph[at] = 0x86;
    }
    std::fs::write(path(&new, "saved_model.pb"), graph).unwrap();
    let ran = run(&["--json", "diff", &old, &path(&new, "")]);
    let found: Vec<_> = list(&ran.json()["tables"])
        .iter()
        .map(|table| json!([table["name"], table["structure"][0]["kind"]]))
        .collect();
    assert_eq!(
        (ran.status, found),
        (1, vec![json!(["layer_with_weights-1/embeddings/.ATTRIBUTES/VARIABLE_VALUE", "rekeyed"])])
    );
}

#[test]
fn a_given_vocabulary_does_not_hide_a_checkpoints_own() {
    let sides = [1, 2].map(|version| format!("{}/{version}", case("readapted-vocabulary")));
    let ran = run(&["--json", "diff", &sides[0], &sides[1], "--vocabulary", &sides[0]]);
    assert_eq!(ran.json()["tables"][0]["changed"], 37);
    assert!(ran.stderr.contains("has its own vocabulary"));
}

#[test]
fn an_inserted_layer_moves_the_others() {
    let old = layers(&[("user", 0.0), ("top", 10.0)]);
    let new = layers(&[("user", 0.0), ("middle", 20.0), ("top", 10.0)]);
    let found = statuses(&old, &new);
    assert_eq!([&found["user"], &found["middle"], &found["top"]], ["equal", "added", "moved"]);
    assert!(run(&["diff", &path(&old, ""), &path(&new, "")]).stdout.contains("moved, equal bytes"));
    assert_eq!(json(&["diff", &path(&old, ""), &path(&new, ""), "top"])["tables"][0]["unchanged"], 4);
}

#[test]
fn a_renamed_scope_is_followed() {
    let old =
        write_tensors(vec![matrix("dnn/a/kernel", 0.0), matrix("dnn/b/kernel", 10.0), matrix("gone", 30.0)]);
    let new =
        write_tensors(vec![matrix("deep/a/kernel", 0.0), matrix("deep/b/kernel", 11.0), matrix("new", 40.0)]);
    let found: Vec<_> = statuses(&old, &new).into_values().collect();
    assert_eq!(found, ["renamed", "changed", "removed", "added"]);
}

#[test]
fn an_untied_matrix_has_movers_and_findings_by_row() {
    let rows = |name: &str, values: [f32; 8]| {
        (
            name.to_owned(),
            vec![4, 2],
            Array::from_bytes(DType::Float32, values.iter().flat_map(|value| value.to_le_bytes()).collect()),
        )
    };
    let old = write_tensors(vec![rows("emb", [1., 2., 0., 0., 3., 4., 5., 6.])]);
    let new = write_tensors(vec![
        rows("emb", [1., 2., 0., 0., 6., 8., 5., 7.]),
        rows("emb/Adagrad", [0.1, 0.1, 0.1, 0.1, 0.4, 0.2, 0.1, 0.3]),
    ]);
    let movers = &json(&["diff", &path(&old, ""), &path(&new, ""), "emb"])["tables"][0]["movers"];
    assert_eq!(*movers, json!([{ "id": "2", "distance": 5.0 }, { "id": "3", "distance": 1.0 }]));
    let report = json(&["check", &path(&new, "")]);
    let found: Vec<_> =
        list(&report["problems"]).iter().map(|problem| json!([problem["kind"], problem["ids"]])).collect();
    assert_eq!(found, [json!(["zero-rows", ["1"]]), json!(["untrained-rows", ["0", "1"]])]);
    assert!(run(&["check", &path(&new, "")]).stdout.contains("rows: 0, 1"));
    assert_eq!(json(&["rows", &path(&new, ""), "emb", "--where", "untrained"])["matching"], 2);
}

#[test]
fn an_id_is_found_in_every_table_that_has_it() {
    let found = json(&["find", &model("keras2-lookups"), "3", "007", "7", "nowhere"]);
    let name = |layer: u8| format!("layer_with_weights-{layer}/embeddings/.ATTRIBUTES/VARIABLE_VALUE");
    let tables: Vec<&Value> = list(&found["rows"]).iter().map(|row| &row["tables"]).collect();
    assert_eq!(tables, [&json!([name(2)]), &json!([name(4)]), &json!([name(4)]), &json!([])]);

    let dir = tempfile::tempdir().unwrap();
    run(&["synth", &path(&dir, ""), "--tables", "30", "--rows", "40"]);
    let id = ckptscope::synth::id(7).to_string();
    let has_it = |table: &String| get(&path(&dir, ""), table, &[&id])[0]["status"] == "found";
    let mut wanted: Vec<String> = (0..30).map(|number| format!("emb_{number}")).filter(has_it).collect();
    wanted.sort();
    assert!(!wanted.is_empty());
    assert_eq!(json(&["find", &path(&dir, ""), &id])["rows"], json!([{ "id": id, "tables": wanted }]));
    let all = json(&["stats", &path(&dir, "")]);
    assert_eq!(*named(&all["tables"], "emb_7"), json(&["stats", &path(&dir, ""), "emb_7"]));
    assert_eq!((list(&all["tables"]).len(), list(&all["tensors"]).len()), (30, 2));

    std::fs::remove_file(path(&dir, "model.ckpt-1000.data-00001-of-00004")).unwrap();
    let ran = run(&["--json", "find", &path(&dir, ""), "123456"]);
    assert_eq!((ran.status, list(&ran.json()["rows"][0]["unknown"]).len()), (1, 30));
}

#[test]
fn a_large_vocabulary_is_read_in_pieces_and_verified() {
    let dirs = ["150000", "150300"].map(|values| {
        let dir = tempfile::tempdir().unwrap();
        run(&["synth", &path(&dir, ""), "--rows", "10", "--vocabulary", values]);
        dir
    });
    let [old, new] = dirs.each_ref().map(|dir| path(dir, ""));
    let diff = json(&["diff", &old, &new, "product", "--memory", "8"]);
    assert_eq!([&diff["tables"][0]["added"], &diff["tables"][0]["unchanged"]], [300, 150_000]);
    let exported = json(&["export", &old, "product", "-o", &path(&dirs[0], "out.parquet")]);
    assert_eq!((&exported["rows"], &exported["integrity"]), (&json!(150_000), &json!("verified")));
    let last = &json_lines(&[&old, "product", "--part", "1000/1000"])[149];
    assert_eq!(
        floats(&last["values"]),
        floats(&json(&["get", &old, "product", "--rows", "150000"])["rows"][0]["columns"]["values"])
    );
    assert_eq!(last["id"], "sku_150999");
}
