//! Reading by URL, through nginx and an S3 server.

use std::fs;

use serde_json::Value;

use crate::common::{Ran, cases, fixture, json, list, path, run, string};
use crate::servers::{self, FAMILIES, Fate, KEY, Relay, SECRET, Server, run_against};

/// A bucket `b` with a table in `b/my run`.
fn bucket(rows: &str) -> (tempfile::TempDir, String) {
    let dir = tempfile::tempdir().unwrap();
    let folder = path(&dir, "b/my run");
    assert_eq!(run(&["synth", &folder, "--rows", rows, "--partitions", "8", "--dim", "8"]).status, 0);
    (dir, folder)
}

/// The URL of `b/my run`, given a port.
type Locate = fn(u16) -> String;

/// Each kind of server over `root`.
fn both(root: &str) -> [(Server, Locate); 2] {
    [
        (servers::nginx(root), |port| format!("http://127.0.0.1:{port}/b/my%20run")),
        (servers::s3(root), |_| "s3://b/my run".into()),
    ]
}

fn lookup(port: u16, url: &str, count: u64) -> Ran {
    let ids: Vec<String> = (0..count).map(|row| ckptscope::synth::id(row * 997).to_string()).collect();
    let args = ["--json", "get", url, "emb", "--"].into_iter().chain(ids.iter().map(|id| &**id));
    run_against(port, &[], &args.collect::<Vec<_>>())
}

/// What `ls` says, with no trace of where it was read.
fn facts(ran: &Ran, root: &str) -> Value {
    let mut listing: Value = serde_json::from_str(&ran.stdout.replace(root, "")).expect(&ran.stderr);
    listing["notes"].take();
    listing
}

#[test]
#[ignore = "needs nginx and rclone"]
fn fixtures_read_the_same_by_url() {
    let root = fixture("");
    let (nginx, s3) = (servers::nginx(&root), servers::s3(&root));
    let (http, mut differing) = (format!("http://127.0.0.1:{}/", nginx.port), Vec::new());
    for case in FAMILIES.into_iter().flat_map(cases) {
        let local = run(&["--json", "ls", &fixture(&case)]);
        let expected = facts(&local, &root);
        let stored = run_against(s3.port, &[], &["--json", "ls", &format!("s3://{case}")]);
        assert_eq!((facts(&stored, "s3://"), stored.status), (expected.clone(), local.status), "{case}");
        // Without a listing, a folder opens only if it has a state file or is a SavedModel.
        let label = string(&expected["checkpoint"]);
        let entrance = match fs::exists(format!("{root}{case}/checkpoint")).unwrap() {
            true => &case,
            false => label.trim_end_matches("/variables/variables"),
        };
        let probed = run_against(nginx.port, &[], &["--json", "ls", &format!("{http}{entrance}")]);
        assert!(probed.stderr.contains("no listing"), "{case}: {}", probed.stderr);
        if probed.status == 2 || facts(&probed, &http) != expected {
            differing.push(case);
        }
    }
    // The folder of an unfinished save has a random name, and side files alone have no index to name them.
    assert_eq!(differing, ["deeprec-hash-table/interrupted", "tfra/side_files_two_ranks"]);
}

#[test]
#[ignore = "needs nginx and rclone"]
fn pytorch_saves_read_the_same_by_url() {
    let root = fixture("");
    let (nginx, s3) = (servers::nginx(&root), servers::s3(&root));
    let (http, mut differing) = (format!("http://127.0.0.1:{}/", nginx.port), Vec::new());
    for (case, path, _) in crate::pytorch::all(&["dcp", "torch-save", "safetensors", "torchrec", "recis"]) {
        let expected = facts(&run(&["--json", "ls", &path]), &root);
        let stored = run_against(s3.port, &[], &["--json", "ls", &path.replace(&root, "s3://")]);
        assert_eq!(facts(&stored, "s3://"), expected, "{case}");
        let probed = run_against(nginx.port, &[], &["--json", "ls", &path.replace(&root, &http)]);
        if probed.status == 2 || facts(&probed, &http) != expected {
            differing.push(case);
        }
    }
    // Neither has an index under a name that can be asked for.
    assert_eq!(differing, ["safetensors/dcp_chunks", "recis/interrupted"]);
    let newest = run_against(nginx.port, &[], &["--json", "ls", &format!("{http}recis/two_steps/run")]);
    assert_eq!(newest.json()["step"], 10);
}

#[test]
#[ignore = "needs nginx and rclone"]
fn a_prefix_or_any_file_opens_its_checkpoint() {
    let root = fixture("tfra");
    let (nginx, s3) = (servers::nginx(&root), servers::s3(&root));
    for start in [format!("http://127.0.0.1:{}/", nginx.port), "s3://".into()] {
        for (name, step) in [
            ("", 6),
            ("checkpoint", 6),
            ("model.ckpt-3", 3),
            ("model.ckpt-3.index", 3),
            ("model.ckpt-3.data-00000-of-00001", 3),
        ] {
            let ran = run_against(s3.port, &[], &["--json", "ls", &format!("{start}tf1_two_steps/{name}")]);
            assert_eq!(ran.json()["step"], step, "{start}{name}");
        }
    }
}

#[test]
#[ignore = "needs nginx and rclone"]
fn latency_costs_a_lookup_a_few_round_trips() {
    let (dir, folder) = bucket("400000");
    for (server, url) in both(&path(&dir, "")) {
        let relay = Relay::new(&server, 50, |_| Fate::Pass);
        let rows = lookup(relay.port, &url(relay.port), 200).json()["rows"].take();
        assert_eq!(rows, lookup(relay.port, &folder, 200).json()["rows"]);
        assert!(list(&rows).iter().all(|row| row["status"] == "found"));

        assert!(relay.traffic().round_trips <= 25, "{:?}", relay.traffic());
    }
}

#[test]
#[ignore = "needs nginx and rclone"]
fn dropped_connections_and_busy_servers_are_retried() {
    let (dir, folder) = bucket("20000");
    for (server, url) in both(&path(&dir, "")) {
        // Every request fails twice, each time in another way.
        let mut attempts = std::collections::HashMap::new();
        let relay = Relay::new(&server, 0, move |head| {
            // A signature's headers change with the time.
            let is_range = |line: &&str| line.to_lowercase().starts_with("range:");
            let request: String = head.lines().take(1).chain(head.lines().filter(is_range)).collect();
            let attempt = attempts.entry(request).and_modify(|count| *count += 1).or_insert(0);
            *[Fate::Cut, Fate::Busy].get(*attempt).unwrap_or(&Fate::Pass)
        });
        let ran = lookup(relay.port, &url(relay.port), 10);
        assert_eq!(
            (ran.json()["rows"].take(), ran.status),
            (lookup(relay.port, &folder, 10).json()["rows"].take(), 0)
        );
    }
}

#[test]
#[ignore = "needs nginx and rclone"]
fn scans_of_many_pieces_match_the_local_files() {
    let dir = tempfile::tempdir().unwrap();
    let folder = path(&dir, "b/my run");
    let shape = ["--rows", "12000", "--dim", "256", "--partitions", "1", "--no-slots"];
    assert_eq!(run(&[&["synth", &folder], &shape[..]].concat()).status, 0);
    for (server, url) in both(&path(&dir, "")) {
        for args in
            [&["diff", &folder, &url(server.port)][..], &["check", "--checksums-only", &url(server.port)]]
        {
            let ran = run_against(server.port, &[], args);
            assert_eq!(ran.status, 0, "{args:?}: {}{}", ran.stdout, ran.stderr);
        }
    }
}

#[test]
#[ignore = "needs nginx and rclone"]
fn a_server_that_stays_down_fails_the_job() {
    let (dir, _) = bucket("20000");
    let nginx = servers::nginx(&path(&dir, "b"));
    let reads_data = |head: &str| head.contains(".data-") && !head.contains("bytes=0-0\r");
    let relay = Relay::new(&nginx, 0, move |head| if reads_data(head) { Fate::Busy } else { Fate::Pass });
    let ran = run_against(relay.port, &[], &["check", &format!("http://127.0.0.1:{}/my run/", relay.port)]);
    let all = ran.stdout + &ran.stderr;
    assert!(ran.status != 0 && all.contains("503. It did so on every attempt"), "{all}");
}

#[test]
#[ignore = "needs nginx and rclone"]
fn a_replaced_file_is_noticed_not_mixed() {
    for kind in 0..2 {
        let (dir, folder) = bucket("20000");
        let (server, url) = both(&path(&dir, "")).into_iter().nth(kind).unwrap();
        let is_data = |file: &std::path::PathBuf| file.to_str().unwrap().contains(".data-");
        let mut files: Vec<_> =
            fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).filter(is_data).collect();
        let mut reads = 0;
        // The new files have the old size, so only their version gives them away.
        let relay = Relay::new(&server, 0, move |head| {
            reads += usize::from(head.contains(".data-") && !head.contains("bytes=0-0\r"));
            for file in files.extract_if(.., |_| reads == 2) {
                let new = file.with_extension("new");
                fs::write(&new, vec![1; fs::metadata(&file).unwrap().len() as usize]).unwrap();
                let later = std::time::SystemTime::now() + std::time::Duration::from_secs(60);
                fs::File::open(&new).unwrap().set_modified(later).unwrap();
                fs::rename(new, file).unwrap();
            }
            Fate::Pass
        });
        let ran = lookup(relay.port, &url(relay.port), 10);
        assert_ne!(ran.status, 0);
        assert!(
            format!("{}{}", ran.stdout, ran.stderr).contains("was changed or removed while it was open"),
            "{}",
            ran.stdout
        );
        assert!(!ran.stdout.contains("\"found\"") && !ran.stdout.contains("\"absent\""), "{}", ran.stdout);
    }
}

#[test]
#[ignore = "needs nginx and rclone"]
fn a_server_that_ignores_range_is_not_downloaded() {
    let (dir, folder) = bucket("1000");
    let data =
        format!("{folder}/{}", string(&json(&["ls", &folder])["checkpoint"]).rsplit('/').next().unwrap());
    let data = fs::read_dir(&folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .find(|file| file.to_str().unwrap().starts_with(&format!("{data}.data-")));
    fs::File::options().write(true).open(data.unwrap()).unwrap().set_len(64 << 20).unwrap();
    let nginx = servers::nginx(&path(&dir, "b"));
    let relay = Relay::new(&nginx, 0, |_| Fate::Pass);
    let ran = lookup(relay.port, &format!("http://127.0.0.1:{}/whole/my run/", relay.port), 1);
    assert!(ran.status == 2 && ran.stderr.contains("ignores Range"), "{}", ran.stderr);
    // What the sockets' buffers take in before the reader hangs up counts too.
    assert!(relay.traffic().bytes < 32 << 20, "{:?}", relay.traffic());
}

#[test]
#[ignore = "needs nginx and rclone"]
fn refusals_say_what_to_do_and_keep_secrets() {
    let root = fixture("deeprec-imitated");
    let (nginx, s3) = (servers::nginx(&root), servers::s3(&root));
    let check = |settings: &[(&str, &str)], url: &str, status, words: &str| {
        let ran = run_against(
            s3.port,
            settings,
            &["ls", &url.replace("HOST", &format!("127.0.0.1:{}", nginx.port))],
        );
        let all = ran.stdout + &ran.stderr;
        assert!(ran.status == status && all.contains(words), "{url}: {all}");
        assert!([SECRET, KEY, "p%40ss", "p@ss", "X-Amz"].iter().all(|secret| !all.contains(secret)), "{all}");
    };
    check(
        &[],
        &format!("http://HOST/signed/incremental/?sig={SECRET}"),
        0,
        "incremental_model.ckpt-120 applied",
    );
    check(&[], &format!("http://HOST/signed/incremental/?sig={SECRET}x"), 2, "403. Access was refused");
    check(&[], "http://me:p%40ss@HOST/login/incremental", 0, "model.ckpt-100");
    check(&[], "http://you:p%40ss@HOST/login/incremental", 2, "401. Access was refused");
    check(&[], &format!("http://HOST/nowhere?sig={SECRET}"), 2, "404");
    check(&[], "http://HOST/no-dots/incremental/", 0, "the server would not say");
    check(
        &[("AWS_SECRET_ACCESS_KEY", "wrong")],
        "s3://incremental",
        2,
        "SignatureDoesNotMatch. Check AWS_ACCESS_KEY_ID",
    );
    check(&[], "s3://no-such-bucket/run", 2, "404 NoSuchBucket");
    check(&[], "s3://incremental/model.ckpt-7", 2, "Its folder has model.ckpt-100");

    let home = tempfile::tempdir().unwrap();
    let file = path(&home, "credentials");
    fs::write(&file, format!("[work]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"))
        .unwrap();
    let profile =
        |name| [("AWS_ACCESS_KEY_ID", ""), ("AWS_SHARED_CREDENTIALS_FILE", &*file), ("AWS_PROFILE", name)];
    check(&profile("work"), "s3://incremental", 0, "model.ckpt-100");
    check(&profile("play"), "s3://incremental", 2, "AWS_PROFILE is play");
}

#[test]
#[ignore = "needs nginx and rclone"]
fn a_listing_of_several_pages_is_read_to_its_end() {
    let (dir, folder) = bucket("100");
    (0..1100).for_each(|number| fs::write(format!("{folder}/events-{number}.txt"), "x").unwrap());
    let s3 = servers::s3(&path(&dir, ""));
    assert_eq!(run_against(s3.port, &[], &["--json", "ls", "s3://b/my run/"]).json()["step"], 1000);
}
