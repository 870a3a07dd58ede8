//! A panic ends one query, and no more.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ckptscope::ErrorKind;
use ckptscope::engine::queries::stats::Statistics;
use ckptscope::engine::queries::steps::Steps;
use ckptscope::engine::{Client, Settings};
use ckptscope::storage::http::{Refusal, Reply};
use ckptscope::storage::stores::{Page, Store};

use crate::common::{path, run};

const SCHEME: &str = "fsspec+faulty://";

/// The disk, with a fault that can be switched on.
#[derive(Default)]
struct Faulty(AtomicBool);

impl Store for Faulty {
    fn list(&self, folder: &str, _: Option<&str>) -> Result<Page, Refusal> {
        assert!(!self.0.load(Ordering::SeqCst), "a planted fault");
        let entries = std::fs::read_dir(&folder[SCHEME.len()..]).unwrap().flatten();
        let file = |entry: std::fs::DirEntry| {
            (entry.file_name().into_string().unwrap(), entry.metadata().unwrap().len(), String::new())
        };
        Ok(Page { files: entries.map(file).collect(), ..Page::default() })
    }

    fn read(&self, path: &str, range: Range<u64>) -> Result<Reply, Refusal> {
        // Only a scan's tasks read this much.
        assert!(!self.0.load(Ordering::SeqCst) || range.end - range.start < 100_000, "a planted fault");
        let bytes = std::fs::read(&path[SCHEME.len()..]).unwrap();
        Ok(Reply::of_range(
            bytes[range.start as usize..range.end as usize].into(),
            range.start,
            bytes.len() as u64,
            "",
        ))
    }
}

#[test]
fn on_the_engines_thread_or_in_a_task() {
    let dir = tempfile::tempdir().unwrap();
    assert_eq!(run(&["synth", &path(&dir, ""), "--rows", "200000", "--no-slots"]).status, 0);
    let store = Arc::new(Faulty::default());
    let client = Client::with_mounts(Settings::default(), vec![(SCHEME.into(), store.clone())]).unwrap();
    let steps = || client.ask(Steps { path: format!("{SCHEME}{}", path(&dir, "")) });
    let found = steps().unwrap();
    let table = found.at(found.meant().unwrap()).table("emb");
    let statistics = || client.ask(Statistics { table: table.clone(), columns: Vec::new() });

    store.0.store(true, Ordering::SeqCst);
    for failure in [statistics().err().unwrap(), steps().err().unwrap()] {
        assert!(
            failure.kind == ErrorKind::Internal && failure.message.contains("a planted fault"),
            "{failure}"
        );
    }
    store.0.store(false, Ordering::SeqCst);
    assert_eq!(serde_json::json!(statistics().unwrap())["columns"][0]["rows"], 200_000);
}
