//! `ckptscope serve`, and what it refuses.

use std::fs;

use crate::common::{cases, fixture, get, path, run, scratch_copy};
use crate::servers::{FAMILIES, run_against};
use crate::serving::Serving;

#[test]
fn pytorch_saves_are_served_without_their_neighbours() {
    let dir = scratch_copy("torchrec/tzrec_two_steps");
    std::fs::write(path(&dir, "paths.pth"), "/home/me/secret").unwrap();
    let server = Serving::start(&[&path(&dir, "")]);
    let names = server.names();
    assert!(names.len() == 14 && names.iter().all(|name| name.starts_with("model.ckpt-")), "{names:?}");
    assert_eq!(
        get(&server.link, "track_id_emb", &["42", "7"]),
        get(&path(&dir, ""), "track_id_emb", &["42", "7"])
    );
}

const INDEX: &str = "model.ckpt-3.index";

#[test]
fn nothing_of_the_folder_is_served_without_the_token() {
    let folder = fixture("tfra/tf1_two_steps");
    let (serving, other) = (Serving::start(&[&folder]), Serving::start(&[&folder]));
    assert!(serving.token.len() == 32 && serving.token != other.token);
    let refusal = serving.send("GET /~files/", "Host: localhost");
    assert_eq!(refusal.0, 403);
    for query in
        ["", "access=", &format!("access={}", other.token), &format!("access={}", &serving.token[..31])]
    {
        for name in ["", INDEX, "no-such-file"] {
            assert_eq!(serving.send(&format!("GET /~files/{name}?{query}"), "Host: localhost"), refusal);
        }
    }
    assert_eq!(serving.send(&format!("GET /{INDEX}"), "Host: localhost").0, 404);
    assert_eq!(serving.get(INDEX), (200, fs::read(format!("{folder}/{INDEX}")).unwrap()));
}

#[test]
fn only_known_host_names_and_reading_are_accepted() {
    let serving = Serving::start(&[&fixture("tfra/tf1_two_steps"), "--allow-host", "Hub.test"]);
    let target = format!("/~files/{INDEX}?access={}", serving.token);
    let status = |header: &str| serving.send(&format!("GET {target}"), header).0;
    for host in ["localhost:9", "127.0.0.1", "[::1]:9", "[::1]", "hub.test:443"] {
        assert_eq!(status(&format!("Host: {host}")), 200, "{host}");
    }
    for header in
        ["Host: other.test", "Host: localhost.other.test", "Host: localhost:1@other.test", "Accept: */*"]
    {
        assert_eq!(status(header), 403, "{header}");
    }
    for method in ["PUT", "POST", "DELETE"] {
        assert_eq!(serving.send(&format!("{method} {target}"), "Host: localhost").0, 405);
    }
}

#[test]
#[cfg(unix)]
fn only_checkpoint_files_inside_the_folder_are_served() {
    use std::os::unix::fs::symlink;
    let (dir, outside) = (scratch_copy("tfra/tf1_two_steps"), scratch_copy("tfra/tf1_two_steps"));
    for name in ["notes.txt", "search.index", "photo.meta"] {
        fs::write(path(&dir, name), "private").unwrap();
    }
    symlink(outside.path(), path(&dir, "elsewhere")).unwrap();
    symlink(path(&outside, INDEX), path(&dir, "linked.index")).unwrap();
    symlink("notes.txt", path(&dir, "model.ckpt-3.meta")).unwrap();
    symlink(INDEX, path(&dir, "best.index")).unwrap();
    let serving = Serving::start(&[&path(&dir, "")]);
    let data = |step| format!("model.ckpt-{step}.data-00000-of-00001");
    assert_eq!(
        serving.names(),
        ["best.index", "checkpoint", &data(3), INDEX, &data(6), "model.ckpt-6.index"]
    );
    let sibling = format!("{}/{INDEX}", outside.path().file_name().unwrap().display());
    let escapes = [
        format!("../{sibling}"),
        format!("%2e%2e%2f{sibling}"),
        path(&outside, INDEX),
        format!("elsewhere/{INDEX}"),
    ];
    let others =
        ["notes.txt", "search.index", "photo.meta", "linked.index", "model.ckpt-3.meta", "expected.json"];
    for name in escapes.iter().map(|name| &**name).chain(others) {
        assert_eq!(serving.get(name).0, 404, "{name}");
    }
    fs::remove_file(path(&dir, INDEX)).unwrap();
    symlink(path(&outside, INDEX), path(&dir, INDEX)).unwrap();
    assert_eq!(serving.get(INDEX).0, 404, "a link took the place of a listed file");
    assert_eq!(Serving::start(&[&path(&dir, "model.ckpt-6")]).names(), [&data(6), "model.ckpt-6.index"]);
}

#[test]
fn ranges_are_served_under_any_prefix() {
    let folder = fixture("tfra/tf1_two_steps");
    let (serving, bytes) = (Serving::start(&[&folder]), fs::read(format!("{folder}/{INDEX}")).unwrap());
    let line = format!("GET /user/me/proxy/1/~files/{INDEX}?access={}", serving.token);
    let range = |range: &str| serving.send(&line, &format!("Host: localhost\r\nRange: bytes={range}"));
    assert_eq!(range("2-5"), (206, bytes[2..6].to_vec()));
    assert_eq!(range("7-99999999"), (206, bytes[7..].to_vec()));
    assert_eq!(range("-3"), (206, bytes[bytes.len() - 3..].to_vec()));
    assert_eq!(range("99999999-").0, 416);
}

#[test]
fn new_steps_show_up() {
    let dir = tempfile::tempdir().unwrap();
    let serving = Serving::start(&[&path(&dir, "")]);
    for (more, step) in [(&[][..], 1000), (&["--churn"], 2000)] {
        assert_eq!(run(&[&["synth", &path(&dir, ""), "--rows", "100"], more].concat()).status, 0);
        let ran = run_against(serving.port, &[], &["--json", "ls", &serving.link]);
        assert_eq!(ran.json()["step"], step);
        assert!(!(ran.stdout + &ran.stderr).contains(&serving.token));
    }
}

#[test]
fn every_file_that_a_checkpoint_needs_is_served() {
    for group in FAMILIES {
        let serving = Serving::start(&[&fixture(group)]);
        let root = format!("http://127.0.0.1:{}/~files", serving.port);
        for case in cases(group) {
            let url = format!("{root}{}?access={}", &case[group.len()..], serving.token);
            let served = run_against(serving.port, &[], &["--json", "ls", &url]).stdout.replace(&root, "");
            assert_eq!(served, run(&["--json", "ls", &fixture(&case)]).stdout.replace(&fixture(group), ""));
        }
    }
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(run(&["completions", shell]).stdout.contains("allow-host"), "{shell}");
    }
}
