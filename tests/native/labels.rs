//! A user's labels, neighbours in another table, and the map.

use ckptscope::array::Id;
use ckptscope::ids::{Labels, Spelling};
use serde_json::{Value, json};

use crate::common::*;

fn sample() -> (tempfile::TempDir, String, String) {
    let dir = tempfile::tempdir().unwrap();
    run(&["synth", &path(&dir, ""), "--sample"]);
    let (step, labels) = (path(&dir, ""), path(&dir, "products.csv"));
    (dir, step, labels)
}

fn ids(reply: &Value) -> Vec<&str> {
    list(&reply["rows"]).iter().map(|row| string(&row["id"])).collect()
}

#[test]
fn sheets_as_they_are_saved_give_the_same_labels() {
    let sheets = [
        "item_id,title\n7,\"Up, again\"\n-3,Léon\n",
        "\u{feff}Item ID;title\r\n7;Up, again\r\n\r\n-3;Léon\r\n;\r\n",
        "Catalogue, 2026\t\n\ntitle\tid\nUp, again\t7\nLéon\t-3\n",
        "sep=;\nitemId;title;\n 7.0 ;Up, again;\n-3;Léon;\nTotal;2;\n",
        ",item_id,title\r0,7,\"Up, again\"\r1,-3,Léon\r2,7,\"Up, again\"",
        "7\tUp, again\n-3\tLéon",
        ",title\n7,\"Up, again\"\n-3,Léon",
    ];
    for sheet in sheets {
        let labels = Labels::parse(sheet, Spelling::Integers, None, &[]).unwrap();
        assert_eq!([labels.of(&Id::Int(7)), labels.of(&Id::Int(-3))], [["Up, again"], ["Léon"]], "{sheet:?}");
        assert_eq!(labels.len(), 2, "{sheet:?}");
    }
}

#[test]
fn a_sheet_that_could_mislead_is_refused() {
    let sheets = [
        ("user_id,item_id,title\n1,2,a\n", "ambiguous"),
        ("id,title\n1,a\n1,b\n", "line 3: 1 has other labels"),
        ("Items\r\n\r\nid,title\r\n1,a\r\n\r\n1,b\r\n", "line 6: 1 has other labels"),
        ("id,title\n1,a\n2,b,c\n3,d\n", "line 3: expected 2 fields"),
        ("id,title\n1.23457E+18,a\n", "line 2"),
        ("id,title\nu_1,a\n", "found none"),
        ("1\n2\n", "one column"),
        (",year,title\n0,1999,a\n1,2001,b\n", "ambiguous"),
    ];
    for (sheet, words) in sheets {
        let reason = Labels::parse(sheet, Spelling::Integers, None, &[]).unwrap_err();
        assert!(reason.message.contains(words), "{sheet:?}: {reason}");
    }
    assert!(
        Labels::parse(sheets[0].0, Spelling::Integers, None, &["item_id"])
            .unwrap()
            .of(&Id::Int(2))
            .contains(&"a".into())
    );
}

#[test]
fn labels_show_can_be_searched_and_are_exported() {
    let (dir, step, labels) = sample();
    let with_labels = |args: &[&str]| {
        [args, &["--labels", &labels]].concat().into_iter().map(String::from).collect::<Vec<_>>()
    };
    let json_of = |args: &[&str]| json(&Vec::from_iter(with_labels(args).iter().map(String::as_str)));
    assert_eq!(json_of(&["get", &step, "product", "sku_1000"])["rows"][0]["labels"]["title"], "Red kettle");

    let sheet = std::fs::read_to_string(&labels).unwrap();
    let kettles: Vec<&str> =
        sheet.lines().filter(|line| line.contains("Oak kettle")).map(|line| &line[..8]).collect();
    assert_eq!(ids(&json_of(&["rows", &step, "product", "--search", "KETTLE oak"])), kettles);

    let near = json_of(&["similar", &step, "product", "sku_1000"]);
    assert!(
        list(&near["rows"])
            .iter()
            .all(|row| row["labels"]["department"] == "Kitchen" && row["id"] != "sku_1000")
    );

    std::fs::write(path(&dir, "ids.csv"), "product_id,n\nsku_1001,1\nnone,2\nsku_1000,3\n").unwrap();
    let (ids_file, out) = (path(&dir, "ids.csv"), path(&dir, "out.csv"));
    assert_eq!(
        json_of(&["export", &step, "product", "--ids-file", &ids_file, "--columns", "title", "-o", &out])["rows"],
        2
    );
    assert_eq!(
        Vec::from_iter(std::fs::read_to_string(&out).unwrap().lines()),
        ["id,title", "sku_1001,Red spade", "sku_1000,Red kettle"]
    );
}

#[test]
fn neighbours_can_be_in_another_table_and_hide_their_slots() {
    let (_dir, step, _) = sample();
    let floats = |row: &Value| {
        Vec::from_iter(list(&row["columns"]["values"]).iter().map(|value| value.as_f64().unwrap_or(f64::NAN)))
    };
    let product = floats(&get(&step, "product", &["sku_1000"])[0]);
    let users = json(&["rows", &step, "user_id"]);
    let dot = |row: &&Value| floats(row).iter().zip(&product).map(|(a, b)| a * b).sum::<f64>();
    let best = list(&users["rows"])
        .iter()
        .filter(|row| dot(row).is_finite())
        .max_by(|a, b| dot(a).total_cmp(&dot(b)))
        .unwrap();
    let args = ["similar", &step, "product", "sku_1000", "--among", "user_id", "--metric", "dot"];
    let near = &json(&args)["rows"][0];
    assert_eq!(
        (&near["id"], &near["columns"]),
        (&best["id"], &json!({ "values": best["columns"]["values"] }))
    );
    assert_eq!(json(&[&args[..], &["--slots"]].concat())["rows"][0]["columns"], best["columns"]);
    assert!(
        run(&["similar", &step, "product", "sku_1000", "--among", "item_id"]).stderr.contains("16 values")
    );
}

#[test]
fn a_region_of_the_map_lists_the_rows_that_are_drawn_in_it() {
    let (_dir, step, labels) = sample();
    let whole = json(&["map", &step, "user_id"]);
    let counts = list(&whole["density"]["counts"]).iter().flat_map(list).map(|count| count.as_u64().unwrap());
    assert_eq!((&whole["non_finite"], &whole["rows_in_window"]), (&json!(2), &json!(counts.sum::<u64>())));

    let part =
        json(&["map", &step, "product", "--window=0,9,0.1,9", "--labels", &labels, "--colour", "department"]);
    let listed = json(&[
        "rows",
        &step,
        "product",
        "--where",
        "0 <= pc1 <= 9 and 0.1 <= pc2 <= 9",
        "--labels",
        &labels,
    ]);
    assert!((100..5000).contains(&ids(&listed).len()));
    assert_eq!(list(&part["points"]).len(), ids(&listed).len());
    for (point, row) in list(&part["points"]).iter().zip(list(&listed["rows"])) {
        let class = &part["classes"][point["colour"].as_f64().unwrap() as usize];
        assert_eq!((&point["id"], class), (&row["id"], &row["labels"]["department"]));
    }
}
