//! Queries about a checkpoint's objects, its graph and its files.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use ckptscope::checkpoint::files::{self, Extent, FileMap};
use ckptscope::checkpoint::sizes::{Purpose, Sizes};
use ckptscope::checkpoint::tree::{Line, Node, Tree};
use ckptscope::graph::meta::Meta;
use ckptscope::graph::unsaved::{self, Unsaved};
use ckptscope::model::saver;
use ckptscope::problem::Problem;
use ckptscope::{Result, text};
use serde::{Deserialize, Serialize};

use super::listing::page;
use super::{At, Query};
use crate::worker::Job;

/// A tree opens at first as deep as keeps it to this many lines.
const FIRST_LINES: usize = 150;
/// Ranges under this share of their file are drawn together.
const THINNEST: u64 = 300;

/// What a checkpoint's bytes are for.
#[derive(Serialize, Deserialize)]
pub struct Weigh(pub At);

impl Query for Weigh {
    type Reply = Sizes;

    async fn answer(self, job: &Job) -> Result<Sizes> {
        Ok(Sizes::of(&*job.checkpoint(&self.0).await?))
    }
}

/// Which of a tree's nodes are open.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Unfolded {
    /// How many levels are, unless that is left to the tree's size.
    pub levels: Option<usize>,
    /// The nodes that the user has opened or closed.
    pub chosen: BTreeMap<usize, bool>,
    /// Whether to leave out what stores nothing.
    pub only_stored: bool,
    /// A node whose line is wanted.
    pub sought: Option<usize>,
}

/// Some lines of the tree of objects.
#[derive(Serialize, Deserialize)]
pub struct Objects(pub At, pub Unfolded, pub Range<u64>);

#[derive(Serialize, Deserialize)]
pub struct ObjectPage {
    pub tracked: bool,
    pub root: String,
    pub total: u64,
    pub first: u64,
    pub lines: Vec<ObjectLine>,
    /// The line of [`Unfolded::sought`].
    pub found: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ObjectLine {
    pub depth: usize,
    pub number: usize,
    /// The node, under the edge's name and without its children.
    pub node: Node,
    /// Whether it is open, if it has children to show.
    pub open: Option<bool>,
    /// For a reference: the path of the node's own place, and the nodes above that.
    pub reference: Option<(String, Vec<usize>)>,
}

impl Query for Objects {
    type Reply = ObjectPage;

    async fn answer(self, job: &Job) -> Result<ObjectPage> {
        let Self(at, unfolded, range) = &self;
        let tree = job.session.results.get(at, async { Ok(Tree::of(&*job.checkpoint(at).await?)) }).await?;
        let shown = |edge: &_| !unfolded.only_stored || tree.stores(edge);
        let fits = |levels: &usize| {
            tree.lines(|_, depth| depth < *levels).filter(|line| shown(line.edge)).nth(FIRST_LINES).is_none()
        };
        let levels = unfolded.levels.unwrap_or_else(|| (1..12).take_while(fits).last().unwrap_or(0));
        let is_open = |node, depth| unfolded.chosen.get(&node).copied().unwrap_or(depth < levels);
        let lines = || tree.lines(is_open).filter(|line| shown(line.edge));
        let describe = |Line { depth, edge }: Line<'_>| {
            let node = &tree.nodes[edge.node];
            let above = std::iter::successors(node.parent, |above| tree.nodes[*above].parent);
            ObjectLine {
                depth,
                number: edge.node,
                node: Node { name: edge.name.clone(), children: Vec::new(), ..node.clone() },
                open: (!edge.reference && node.children.iter().any(shown)).then(|| is_open(edge.node, depth)),
                reference: edge.reference.then(|| (tree.path(edge.node), above.collect())),
            }
        };
        let found = unfolded
            .sought
            .and_then(|node| lines().position(|line| line.edge.node == node && !line.edge.reference));
        let (wanted, total) = page(lines(), range);
        Ok(ObjectPage {
            tracked: tree.tracked,
            root: tree.nodes[0].label(),
            total,
            first: range.start,
            lines: wanted.into_iter().map(describe).collect(),
            found: found.map(|line| line as u64),
        })
    }
}

/// What a checkpoint's graph states. The reply is `None` if no graph has been read.
#[derive(Serialize, Deserialize)]
pub struct ReadGraph(pub At);

#[derive(Serialize, Deserialize)]
pub struct Stated {
    pub metas: Vec<Meta>,
    pub unsaved: Vec<Unsaved>,
    /// How many names its saver restores.
    pub expected: usize,
    /// How the checkpoint differs from that.
    pub problems: Vec<Problem>,
    /// Tables, each with names and values.
    pub tables: Vec<(String, Vec<(String, String)>)>,
}

impl Query for ReadGraph {
    type Reply = Option<Stated>;

    async fn answer(self, job: &Job) -> Result<Self::Reply> {
        let checkpoint = job.checkpoint(&self.0).await?;
        let Some(graph) = &checkpoint.graph else { return Ok(None) };
        let tables = checkpoint.tables.iter().map(|table| {
            let servers: Vec<&String> =
                table.partitions.iter().flat_map(|partition| &partition.server).collect();
            let servers = (!servers.is_empty()).then(|| ("servers".into(), text::examples(&servers)));
            (table.name.clone(), table.settings.iter().cloned().chain(servers).collect::<Vec<_>>())
        });
        Ok(Some(Stated {
            metas: graph.metas.clone(),
            unsaved: unsaved::find(graph),
            expected: saver::expected_names(graph),
            problems: checkpoint
                .problems
                .iter()
                .filter(|own| saver::KINDS.contains(&&*own.kind))
                .cloned()
                .collect(),
            tables: tables.filter(|(_, settings)| !settings.is_empty()).collect(),
        }))
    }
}

pub(super) async fn file_maps(job: &Job, at: &At) -> Result<Rc<Vec<FileMap>>> {
    job.session.results.get(at, async { Ok(files::maps(&*job.checkpoint(at).await?)) }).await
}

/// Some of the data files, with neighbouring ranges that are too thin to draw joined.
#[derive(Serialize, Deserialize)]
pub struct Files(pub At, pub Range<u64>);

#[derive(Serialize, Deserialize)]
pub struct FilePage {
    pub total: u64,
    pub first: u64,
    pub files: Vec<FileMap>,
}

impl Query for Files {
    type Reply = FilePage;

    async fn answer(self, job: &Job) -> Result<FilePage> {
        let maps = file_maps(job, &self.0).await?;
        let (files, total) = page(maps.iter(), &self.1);
        Ok(FilePage { total, first: self.1.start, files: files.into_iter().map(coarsen).collect() })
    }
}

/// Ranges that are joined take the purpose that most of their bytes have.
fn coarsen(map: &FileMap) -> FileMap {
    let step = map.end() / THINNEST + 1;
    let together = |a: &Extent, b: &Extent| a.offset / step == (b.offset + b.bytes) / step;
    let join = |run: &[Extent]| {
        let bytes_for = |purpose: &Purpose| {
            run.iter().filter(|own| own.purpose == Some(*purpose)).map(|own| own.bytes).sum::<u64>()
        };
        match run {
            [only] => only.clone(),
            _ => Extent {
                offset: run[0].offset,
                bytes: run.iter().map(|own| own.offset + own.bytes - run[0].offset).max().unwrap_or(0),
                tensor: Some(text::counted(run.len() as u64, "small range").into()),
                table: None,
                purpose: Purpose::ALL.into_iter().max_by_key(bytes_for),
                overlaps: run.iter().any(|own| own.overlaps),
                cut: run.iter().any(|own| own.cut),
            },
        }
    };
    let (path, unusable) = (map.path.clone(), map.unusable.clone());
    FileMap { path, unusable, extents: map.extents.chunk_by(together).map(join).collect(), ..*map }
}
