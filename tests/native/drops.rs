//! Files that are dropped in any order and under any folders end up in their own checkpoints.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use ckptscope::engine::dropped::{Arrival, DroppedFile, Drops};
use ckptscope::engine::finder::Finder;
use ckptscope::format::{Candidate, Discovery};
use ckptscope::run::Context;
use ckptscope::storage::{ByteStream, File, Memory, Source, disk};
use futures::FutureExt;
use futures::executor::block_on;
use futures::future::{LocalBoxFuture, ready};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::common::*;

/// A file's path and bytes.
type Content = (String, Vec<u8>);

/// Reads files by their versions, as a browser does by its handles.
#[derive(Default)]
struct Handles {
    files: RefCell<Vec<&'static Memory>>,
    rewritten: RefCell<BTreeSet<u64>>,
}

impl Source for Handles {
    fn stream(&self, file: &File, range: Range<u64>) -> Box<dyn ByteStream + '_> {
        self.files.borrow()[file.version as usize - 1].stream(&File::new("", file.size), range)
    }

    fn is_current<'a>(&'a self, file: &'a File) -> LocalBoxFuture<'a, ckptscope::Result<bool>> {
        ready(if self.rewritten.borrow().contains(&file.version) { Err(file.changed()) } else { Ok(true) })
            .boxed_local()
    }
}

#[derive(Default)]
struct Page {
    handles: Arc<Handles>,
    drops: Rc<Drops>,
}

impl Page {
    /// All files have one time of writing, as copies can.
    fn drop(&self, contents: &[Content]) -> Arrival {
        let add = |(path, bytes): &Content| {
            let mut files = self.handles.files.borrow_mut();
            files.push(Box::leak(Box::new(Memory([(String::new(), bytes.clone())].into()))));
            DroppedFile {
                file: File { version: files.len() as u64, ..File::new(&**path, bytes.len() as u64) },
                modified: 0,
            }
        };
        self.drops.add(contents.iter().map(add).collect());
        self.discovery();
        let arrival = self.drops.last_arrival().unwrap();
        assert!(!arrival.remarks.is_empty());
        arrival
    }

    fn discovery(&self) -> Discovery {
        block_on(self.drops.find("", &Context::inline(self.handles.clone()))).unwrap()
    }

    /// Each checkpoint's files, as their names and bytes.
    fn checkpoints(&self) -> BTreeSet<BTreeSet<Content>> {
        let Discovery { folder, .. } = self.discovery();
        let content = |file: &File| {
            (file.name().into(), self.handles.files.borrow()[file.version as usize - 1].0[""].clone())
        };
        folder
            .candidates
            .iter()
            .map(|one: &Candidate| one.files(&folder).into_iter().map(content).collect())
            .collect()
    }
}

fn contents(folder: &str) -> Vec<Content> {
    let folder = format!("{}/", folder.trim_end_matches('/'));
    let mut files = disk::list(&folder, &|_| true).unwrap().files;
    files.sort();
    files.retain(|file| file.name() != "expected.json");
    files.iter().map(|file| (file.path[folder.len()..].into(), std::fs::read(&*file.path).unwrap())).collect()
}

fn alone(contents: &[Content]) -> BTreeSet<BTreeSet<Content>> {
    let page = Page::default();
    page.drop(contents);
    page.checkpoints()
}

#[test]
fn saves_with_the_same_names_stay_apart_and_a_late_index_joins() {
    let [first, second] =
        ["dcp/torch_2_14/checkpoint", "dcp/torch_2_6/checkpoint"].map(|case| contents(&fixture(case)));
    let page = Page::default();
    page.drop(&first[1..]);
    page.drop(&first[..1]);
    assert_eq!(page.checkpoints(), BTreeSet::from([BTreeSet::from_iter(first.clone())]));
    page.drop(&second);
    assert_eq!(page.checkpoints(), &alone(&first) | &alone(&second));
}

fn inside(folder: &str, contents: &[Content]) -> Vec<Content> {
    contents.iter().map(|(path, bytes)| (format!("{folder}{path}"), bytes.clone())).collect()
}

fn having(part: &str, contents: &[Content]) -> Vec<Content> {
    contents.iter().filter(|(path, _)| path.contains(part)).cloned().collect()
}

/// Two saves with the same names and sizes, and the same ids.
fn two_runs() -> [Vec<Content>; 2] {
    [0f32, 1.0].map(|value| {
        let array = |dtype, bytes: &[u8]| ckptscope::Array::from_bytes(dtype, bytes.repeat(4));
        let dir = write_tensors(vec![
            ("t-keys".into(), vec![4], array(ckptscope::DType::Int64, &[0; 8])),
            ("t-values".into(), vec![4, 1], array(ckptscope::DType::Float32, &value.to_le_bytes())),
        ]);
        contents(&path(&dir, ""))
    })
}

const FOLDERS: [&str; 4] = ["", "run/", "copy/of it/", "ps1/"];

/// Deals the `files` into drops as `choices` say. A drop has one folder, and no path twice.
fn deal(files: &[Content], choices: &[(usize, usize)]) -> Vec<Vec<Content>> {
    let mut drops: Vec<Vec<Content>> = vec![Vec::new(); 5];
    for (file, (drop, _)) in files.iter().zip(choices.iter().cycle()) {
        drops[*drop].extend(inside(FOLDERS[choices[*drop].1], std::slice::from_ref(file)));
    }
    drops.retain(|drop| !drop.is_empty());
    drops
}

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 60,
        rng_seed: RngSeed::Fixed(14),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

#[test]
fn any_order_and_nesting_gives_the_same_checkpoint() {
    for folder in [
        fixture("deeprec-hash-table/basic"),
        fixture("embedding-variable/ssd"),
        fixture("tfra/tf2_side_files"),
        fixture("tfra/tf1_side_files_half_meta"),
        fixture("tensorflow/saved-model"),
    ] {
        let files = contents(&folder);
        let whole = alone(&files);
        assert_eq!(whole.len(), 1, "{folder}");
        proptest!(config(), |(choices in prop::collection::vec((0..5usize, 0..FOLDERS.len()), 5..40))| {
            let page = Page::default();
            deal(&files, &choices).iter().for_each(|drop| _ = page.drop(drop));
            let names = |all: &BTreeSet<BTreeSet<Content>>| all.iter().map(|one| one.iter().map(|file| file.0.clone()).collect::<Vec<_>>()).collect::<Vec<_>>();
            prop_assert_eq!(names(&page.checkpoints()), names(&whole));
        });
    }
}

#[test]
fn runs_with_the_same_names_never_mix() {
    let runs = two_runs();
    let [first, second] = runs.each_ref().map(|run| alone(run));
    let expected: BTreeSet<_> = first.union(&second).cloned().collect();
    let singly: Vec<Content> = runs.concat();
    let orders = Just((0..singly.len()).collect::<Vec<_>>()).prop_shuffle();
    proptest!(config(), |(order in orders, folders in prop::collection::vec(0..FOLDERS.len(), 4))| {
        let page = Page::default();
        for (number, folder) in order.into_iter().zip(folders) {
            page.drop(&inside(FOLDERS[folder], &singly[number..=number]));
            prop_assert!(page.checkpoints().iter().all(|open| expected.iter().any(|run| open.is_subset(run))));
        }
        prop_assert_eq!(&page.checkpoints(), &expected);
    });
}

#[test]
fn data_files_of_a_save_with_more_shards_do_not_join() {
    let [two, four] =
        ["bloom-filter", "non-finite"].map(|name| contents(&fixture(&format!("deeprec-hash-table/{name}"))));
    let page = Page::default();
    page.drop(&two);
    assert!(page.drop(&having(".data", &four)).is_incomplete);
    assert_eq!(page.checkpoints(), alone(&two));
}

#[test]
fn each_drop_says_what_it_did_and_what_to_show() {
    let ([first, second], page) = (two_runs(), Page::default());
    assert_eq!(page.drop(&first).label.unwrap(), "model");
    assert!(page.drop(&first).remarks[0].contains("open already"));
    assert!(page.drop(&[("notes.txt".into(), vec![1])]).remarks[0].contains("notes.txt"));
    let stray = page.drop(&having(".data", &second));
    assert!(stray.is_incomplete && stray.label.is_none(), "{stray:?}");
    let index = page.drop(&having(".index", &second));
    assert!(index.label.unwrap().starts_with("added-") && index.remarks.concat().contains("checksums match"));

    let page = Page::default();
    page.drop(&having(".index", &first));
    assert!(page.drop(&having(".data", &second)).remarks[0].contains("The checksums of model do not match"));
    // Together with its index, a damaged file can be examined.
    let damaged = [having(".index", &first), having(".data", &second)].concat();
    page.drop(&damaged);
    assert_eq!(page.checkpoints(), alone(&damaged));
}

#[test]
fn a_folder_that_was_overwritten_is_replaced_when_it_is_dropped_again() {
    let ([first, second], page) = (two_runs(), Page::default());
    page.drop(&inside("run/", &first));
    page.handles.rewritten.borrow_mut().extend(1..=first.len() as u64);
    assert_eq!(page.drop(&inside("run/", &second)).label.unwrap(), "run/model");
    assert_eq!(page.checkpoints(), alone(&second));
}

#[test]
fn side_files_join_only_where_one_checkpoint_could_be_meant() {
    let files = contents(&fixture("tfra/tf2_side_files"));
    let (side_files, rest): (Vec<Content>, Vec<Content>) =
        files.iter().cloned().partition(|(path, _)| path.contains("_mht_"));
    let page = Page::default();
    page.drop(&inside("a/", &rest));
    page.drop(&inside("b/", &rest));
    assert!(page.drop(&side_files).label.is_some_and(|label| label.starts_with("added-")));
    page.drop(&inside("b/", &having("_mht_", &files)));
    let Discovery { folder, .. } = page.discovery();
    let has_side_files = |place| {
        folder
            .candidates
            .iter()
            .any(|one| one.label.starts_with(place) && !one.side_files(&folder).0.is_empty())
    };
    assert!(!has_side_files("a/") && has_side_files("b/"));
}
