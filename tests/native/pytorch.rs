//! Every fixture of the PyTorch stacks gives its expected tensors, rows and problems through the command.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Map, Value, json};

use crate::common::*;

const FOLDERS: [&str; 6] = ["dcp", "torch-save", "safetensors", "torchrec", "recis", "dynamicemb"];
/// They do not open as they are, and have tests of their own.
const UNOPENED: [&str; 3] = ["dcp/no_metadata", "dcp/over_4_gib", "dcp/zstd"];

/// Each case with the path of its checkpoint, and its right answers.
pub fn all(folders: &[&str]) -> Vec<(String, String, Value)> {
    let names = folders.iter().flat_map(|folder| cases(folder)).filter(|case| !UNOPENED.contains(&&**case));
    names.map(|case| (case.clone(), checkpoint(&case), expected(&case))).collect()
}

pub fn checkpoint(case: &str) -> String {
    format!("{}/{}", fixture(case), string(&expected(case)["checkpoint"]))
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn tables(expected: &Value) -> &[Value] {
    expected["tables"].as_array().map_or(&[], |tables| tables)
}

fn keys(value: &Value) -> Vec<&str> {
    entries(value).map(|(key, _)| &**key).collect()
}

fn strings(value: &Value) -> BTreeSet<&str> {
    list(value).iter().map(string).collect()
}

fn columns(row: &Value) -> Value {
    let rename = |name: &String| if name == "value" { "values".into() } else { name.clone() };
    Value::Object(entries(row).map(|(name, values)| (rename(name), values.clone())).collect())
}

/// The numbers in nested lists. A complex one is two.
fn flat(value: &Value) -> Vec<&Value> {
    value.as_array().map_or(vec![value], |items| items.iter().flat_map(flat).collect())
}

fn kinds(report: &Value, severity: &str) -> BTreeSet<String> {
    let problems = list(&report["problems"]).iter().filter(|problem| problem["severity"] == severity);
    problems.map(|problem| string(&problem["kind"]).into()).collect()
}

fn assert_tensors(folders: &[&str]) {
    for (case, path, expected) in all(folders) {
        let mut lost = 0;
        for (name, tensor) in entries(&expected["tensors"]) {
            let ran = run(
                &["--json", "show", &path, name, ":"][..if tensor["shape"] == json!([]) { 4 } else { 5 }]
            );
            if ran.status != 0 && expected["problems"] != json!([]) {
                lost += 1;
                continue;
            }
            let shown = ran.json();
            assert_eq!(
                (&shown["dtype"], &shown["shape"]),
                (&tensor["dtype"], &tensor["shape"]),
                "{case}: {name}"
            );
            assert_eq!(flat(&shown["values"]), flat(&tensor["values"]), "{case}: {name}");
        }
        let expected_lost = match &*case {
            "dcp/flipped_bit" | "dcp/truncated_shard" | "safetensors/missing_shard" => 1,
            "dcp/missing_shard" => 4,
            _ => 0,
        };
        assert_eq!(lost, expected_lost, "{case}");
    }
}

#[test]
fn distributed_checkpoints_give_their_tensors() {
    assert_tensors(&["dcp"]);
}

#[test]
fn other_saves_give_their_tensors() {
    assert_tensors(&FOLDERS[1..]);
}

#[test]
fn containers_list_their_tensors_slots_and_other_values() {
    for (case, path, expected) in
        all(&FOLDERS[..3]).into_iter().filter(|(case, ..)| case != "safetensors/missing_shard")
    {
        let listing = json(&["ls", &path]);
        let listed: BTreeSet<&str> =
            list(&listing["tensors"]).iter().map(|tensor| string(&tensor["name"])).collect();
        assert_eq!(listed, BTreeSet::from_iter(keys(&expected["tensors"])), "{case}");
        let values: BTreeSet<&str> = list(&listing["metadata"]).iter().map(|pair| string(&pair[0])).collect();
        let saved = BTreeSet::from_iter([keys(&expected["objects"]), keys(&expected["metadata"])].concat());
        assert!(values == saved || saved.is_empty() && case.starts_with("safetensors"), "{case}: {values:?}");
        for (name, slots) in entries(&expected["slots"]) {
            let last_parts = list(slots).iter().filter_map(|slot| string(slot).rsplit('.').next());
            assert_eq!(
                keys(&get(&path, name, &["0"])[0]["columns"])[1..],
                Vec::from_iter(last_parts),
                "{case}"
            );
        }
    }
    let metadata = json(&["ls", &checkpoint("dcp/dtypes")])["metadata"].take();
    for pair in [
        ["config.big", "-1180591620717411303424"],
        ["config.flags", "[True, False]"],
        ["config.name", "\"é\""],
    ] {
        assert!(list(&metadata).contains(&json!(pair)), "{metadata}");
    }
    let sharded = checkpoint("safetensors/sharded");
    assert_eq!(get(&sharded, "output.weight", &["3"]), get(&sharded, "album.weight", &["3"]));
}

#[test]
fn tables_give_their_rows_by_id_and_in_a_scan() {
    for (case, path, expected) in all(&FOLDERS[3..]) {
        let listing = json(&["ls", &path]);
        assert_eq!(list(&listing["tables"]).len(), tables(&expected).len(), "{case}");
        for table in tables(&expected) {
            let name = string(&table["name"]);
            let mut rows: Map<String, Value> =
                entries(&table["rows"]).map(|(id, row)| (id.clone(), columns(row))).collect();
            if case == "recis/interrupted" {
                let lost = Vec::from_iter(strings(&table["shards"][0]));
                assert!(get(&path, name, &lost).iter().all(|row| row["status"] == "unknown"));
                rows.retain(|id, _| !lost.contains(&&**id));
            }
            assert_eq!(named(&listing["tables"], name)["rows"], rows.len(), "{case}: {name}");
            let scanned = json(&["rows", &path, name, "--limit", "all"]);
            let scanned =
                list(&scanned["rows"]).iter().map(|row| (string(&row["id"]).into(), row["columns"].clone()));
            assert_eq!(Map::from_iter(scanned), rows, "{case}: {name}");
            let ids = Vec::from_iter(rows.keys().map(String::as_str));
            // One id takes other paths than many.
            for ids in [&ids[..], &ids[ids.len() / 2..ids.len().min(ids.len() / 2 + 1)]]
                .into_iter()
                .filter(|ids| !ids.is_empty())
            {
                for row in get(&path, name, ids) {
                    let id = string(&row["id"]);
                    assert_eq!(
                        (&row["status"], &row["columns"]),
                        (&json!("found"), &rows[id]),
                        "{case}: {name}"
                    );
                    if let Some(shards) = table["shards"].as_array() {
                        let partition = shards.iter().position(|ids| strings(ids).contains(id));
                        assert_eq!(row["copies"][0]["partition"], json!(partition), "{case}: {id}");
                    }
                }
            }
        }
    }
}

#[test]
fn an_export_keeps_each_id_with_its_row() {
    for (case, path, expected) in all(&["torchrec", "dynamicemb"]) {
        for table in tables(&expected) {
            let ran = run(&["export", &path, string(&table["name"]), "-o", "-"]);
            assert_eq!(
                (ran.status, ran.stdout.lines().count()),
                (0, keys(&table["rows"]).len()),
                "{case}: {}",
                ran.stderr
            );
            for line in ran.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
                let narrow = |value| {
                    Vec::from_iter(flat(value).into_iter().map(|number| number.as_f64().unwrap() as f32))
                };
                for (name, values) in entries(&columns(&table["rows"][string(&line["id"])])) {
                    assert_eq!(narrow(&line[name]), narrow(values), "{case}: {line}");
                }
            }
        }
    }
}

#[test]
fn an_id_that_the_model_does_not_find_gets_its_fallback_row() {
    let mut tried = 0;
    for (case, path, expected) in all(&["torchrec"]) {
        for table in tables(&expected) {
            for (list, status) in [("absent", "absent"), ("unreachable", "found")] {
                for (id, fallback) in entries(&table[list]) {
                    let row = get(&path, string(&table["name"]), &[id]).remove(0);
                    assert_eq!(
                        [&row["status"], &row["fallback"]["row"]],
                        [&json!(status), &fallback["row"]],
                        "{case}: {id}"
                    );
                    assert!(
                        list == "unreachable" || row["fallback"]["columns"]["values"] == fallback["value"],
                        "{case}: {id}"
                    );
                    tried += 1;
                }
            }
        }
    }
    assert!(tried > 20);
    // Its ids show that it has another `input_hash_size`, so only a negative id's rank is known.
    let rows = get(&checkpoint("torchrec/zch"), "seller_id", &["400", "-3"]);
    assert_eq!([&rows[0]["fallback"]["row"], &rows[1]["fallback"]["row"]], [&json!(null), &json!(23)]);
}

#[test]
fn a_check_reports_what_is_wrong_and_nothing_else() {
    for (case, path, expected) in all(&FOLDERS) {
        let report = json(&["check", &path]);
        let kind = |problem: &Value| match string(&problem["kind"]) {
            "checksum" => "checksum-mismatch".into(),
            "truncated shard" => "short-shard".into(),
            "missing metadata" => "unfinished-save".into(),
            "missing partition" => "missing-part".into(),
            other => other.replace(' ', "-"),
        };
        let mut wanted: BTreeSet<String> = list(&expected["problems"]).iter().map(kind).collect();
        if case.ends_with("/dtypes") {
            wanted.extend(["non-finite".into(), "extreme-values".into()]);
        }
        assert_eq!(kinds(&report, "error"), wanted, "{case}");
        assert_eq!(kinds(&report, "warning").is_empty(), case != "dynamicemb/routing", "{case}");
        for problem in list(&expected["problems"]) {
            let reports = |found: &Value| match (problem["id"].as_str(), problem["file"].as_str()) {
                (Some(id), _) => strings(&found["ids"]).contains(id),
                (_, Some(file)) => found["file"].as_str().is_some_and(|path| path.ends_with(file)),
                _ => found["partition"] == problem["partition"],
            };
            assert!(list(&report["problems"]).iter().any(reports), "{case}: {problem}");
        }
    }
}

fn restore(path: &str, table: &str, servers: usize) -> Value {
    json(&["what-if", path, table, "--servers", &servers.to_string()])["restore"].take()
}

#[test]
fn a_what_if_foretells_what_real_restores_lost() {
    let table = &expected("torchrec/zch_resharded")["tables"][0];
    let four = fixture("torchrec/zch_resharded/four-ranks");
    assert_eq!(
        strings(&restore(&four, "campaign_id", 2)["lost_ids"]),
        BTreeSet::from_iter(keys(&table["unreachable"]))
    );
    assert_eq!(restore(&four, "campaign_id", 1)["lost"], 0);
    let refusal = run(&["what-if", &checkpoint("torchrec/zch"), "region_id", "--servers", "2"]);
    assert!(refusal.status == 2 && refusal.stderr.contains("AssertionError"), "{}", refusal.stderr);
    assert_eq!(restore(&checkpoint("torchrec/shardings"), "query", 5)["lost"], 0);

    let recis = expected("recis/misplaced_ids");
    let restored = restore(&checkpoint("recis/misplaced_ids"), "shop_id", 2);
    let stored = BTreeSet::from_iter(keys(&recis["tables"][0]["rows"]));
    assert_eq!(strings(&restored["lost_ids"]), &stored - &strings(&recis["ids_after_restore"]));

    for (case, path, expected) in all(&["dynamicemb"]) {
        for table in tables(&expected) {
            let restored = restore(&path, string(&table["name"]), list(&table["shards"]).len());
            assert_eq!(restored["lost"], list(&table["dropped_by_restore"]).len(), "{case}");
            assert!(
                strings(&restored["lost_ids"]).is_subset(&strings(&table["dropped_by_restore"])),
                "{case}"
            );
        }
    }
}

#[test]
fn steps_are_found_and_compared_by_id() {
    for (case, run_folder) in [("torchrec/tzrec_two_steps", ""), ("recis/two_steps", "/run")] {
        let (since, new) = (expected(case)["since"].take(), checkpoint(case));
        let old = format!("{}/{}", fixture(case), string(&since["checkpoint"]));
        assert_eq!(json(&["ls", &(fixture(case) + run_folder)])["checkpoint"], new);
        for change in ["added", "removed", "changed"] {
            let ran = run(&["diff", &old, &new, string(&since["table"]), "--list", change, "-o", "-"]);
            let lines: Vec<Value> =
                ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
            assert_eq!(
                BTreeSet::from_iter(lines.iter().map(|line| string(&line["id"]))),
                strings(&since[change]),
                "{case}"
            );
        }
        let steps = run(&["check", &new[..new.rfind('/').unwrap()], "--all-steps"]);
        assert!(
            steps.status == 0 && steps.stdout.contains(&format!("The last sound step is {new}")),
            "{}",
            steps.stdout
        );
    }
}

#[test]
fn coalesced_and_waiting_ids_are_explained() {
    let (path, mut coalesced) = (checkpoint("recis/coalesced"), expected("recis/coalesced"));
    let table = coalesced["tables"][0].take();
    for (row, (id, stored)) in
        get(&path, "query", &keys(&table["stored_as"])).iter().zip(entries(&table["stored_as"]))
    {
        assert_eq!(row["columns"], columns(&table["rows"][string(stored)]));
        assert_eq!(row["reason"].as_str().is_some_and(|reason| reason.contains("inferred")), stored != id);
    }
    // This table has wide ids, so one that only shares its low bits with a stored one is absent.
    assert_eq!(
        get(&checkpoint("recis/three_ranks"), "item_id", &[&(42 + (1i64 << 60)).to_string()])[0]["status"],
        "absent"
    );
    let waiting =
        named(&expected("dynamicemb/optimizers")["tables"], "model.sparse.ec/coupon_emb")["filtered"].clone();
    for row in get(&checkpoint("dynamicemb/optimizers"), "coupon_emb", &keys(&waiting)) {
        assert_eq!((&row["status"], &row["count"]), (&json!("filtered"), &waiting[string(&row["id"])]));
    }
}

#[cfg(unix)]
#[test]
fn an_item_may_be_over_4_gib() {
    use std::os::unix::fs::FileExt;
    let (dir, about) = (scratch_copy("dcp/over_4_gib"), expected("dcp/over_4_gib"));
    let ends = fs::read(path(&dir, "checkpoint/__0_0.distcp.ends")).unwrap();
    let [offset, length] = ["offset", "length"].map(|field| about["hole"][field].as_u64().unwrap());
    let file = fs::File::create(path(&dir, "checkpoint/__0_0.distcp")).unwrap();
    file.write_all_at(&ends[..offset as usize], 0).unwrap();
    file.write_all_at(&ends[offset as usize..], offset + length).unwrap();
    let rows = &about["large"]["shop.weight"]["rows"];
    for row in get(&path(&dir, "checkpoint"), "shop.weight", &keys(rows)) {
        assert_eq!(row["columns"]["values"], rows[string(&row["id"])]);
    }
    assert_eq!(
        json(&["show", &path(&dir, "checkpoint"), "bias"])["values"],
        about["tensors"]["bias"]["values"]
    );
}

#[test]
fn what_is_not_read_is_refused_by_name() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(path(&dir, "old.pt"), b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46").unwrap();
    for (path, words) in [
        (checkpoint("dcp/zstd"), "Zstandard"),
        (checkpoint("dcp/no_metadata"), "hidden file"),
        (path(&dir, "old.pt"), "before torch 1.6"),
    ] {
        let ran = run(&["ls", &path]);
        assert!(ran.status == 2 && ran.stderr.contains(words), "{}", ran.stderr);
    }
    let report = json(&["check", &checkpoint("dcp/no_metadata")]);
    assert!(string(&report["problems"][0]["file"]).ends_with("/.metadata"));
}
