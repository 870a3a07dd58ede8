//! Asks of a checkpoint what users ask, and holds the answers to what must be true of any checkpoint.

use std::sync::Arc;

use ckptscope::array::{DType, Id};
use ckptscope::format::vocabulary;
use ckptscope::format::{Checkpoint, Folder, Item, files, message, tree, unsaved};
use ckptscope::job::export::{ExportOptions, ExportPlan, Format, Sink};
use ckptscope::job::lookup::{self, Status};
use ckptscope::job::select::{self, By, Criteria, Ranking};
use ckptscope::job::{check, diff, heatmap, history, map, open, sparse, stats, what_if};
use ckptscope::rows::{Selection, fetch, prepare, window};
use ckptscope::run::Context;
use ckptscope::storage::Memory;
use ckptscope::table::slice::Slice;
use ckptscope::table::{Table, Tensor};
use ckptscope::{Result, error};
use futures::FutureExt;
use futures::future::{LocalBoxFuture, ready};

/// How many jobs [`run`] has.
pub const COUNT: u8 = 16;

pub async fn open(files: Memory) -> Option<(Context, Folder, Checkpoint)> {
    let folder = Folder::scan(&files, files.files()).await;
    let context = Context::inline(Arc::new(files));
    let checkpoint = open::with_graph(&context, &folder, folder.newest().ok()?, &[]).await.ok()?;
    Some((context, folder, checkpoint))
}

/// Runs one job on one table or tensor.
pub async fn run(files: Memory, job: u8, item: u8) -> Option<()> {
    let (context, folder, checkpoint) = &open(files).await?;
    let items: Vec<Item<'_>> = checkpoint.items().collect();
    let item = items[usize::from(item).checked_rem(items.len())?];
    let table = checkpoint.table(item.name()).ok()?;
    let scanned = async || prepare::for_scan(context, table.clone()).await.ok();
    match (job % COUNT, item) {
        (0, _) => describe(context, checkpoint).await,
        (1, _) => _ = check::run(context, checkpoint, false, &|_| {}).await,
        (2, Item::Tensor(tensor, _)) if vocabulary::can_be_tied(checkpoint, tensor) => {
            let find = async |path: &str| Ok(folder.file(path).cloned());
            let ties = vocabulary::Loader { reader: &context.reader, checkpoint, find }.ties(tensor).await;
            for tie in ties.all() {
                look_up(context, Arc::new(Table::clone(&table).tied_by(tie.clone()))).await;
            }
            _ = look_up(context, table).await;
        }
        (2, _) => _ = look_up(context, table).await,
        (3, _) => {
            let table = scanned().await?;
            _ = map::components(context, &table).await;
            stats::of(context, &table, &table.columns_named(&[]).ok()?, checkpoint.step, &|_| {}).await;
        }
        (4, _) => {
            let ranking = Some(Ranking { by: By::Largest("norm".into()), count: 3 });
            _ = select::run(
                context,
                &scanned().await?,
                &Criteria { filter: "id > 0".into(), ranking, ..Default::default() },
                &Default::default(),
            )
            .await;
        }
        (5, Item::Tensor(tensor, _)) => show(context, tensor).await,
        (5, _) => _ = what_if::restore(context, &scanned().await?, 3).await,
        (6, Item::Tensor(tensor, _)) => {
            _ = heatmap::draw(context, tensor, None, &Slice::all(&tensor.shape), [4, 4]).await;
        }
        (6, _) => _ = what_if::evict(context, &scanned().await?, Some(2), Some(1), checkpoint.step).await,
        (7, Item::Tensor(tensor, _)) => {
            let diffs = diff::tensors(context, &[[tensor; 2]], None).await;
            assert!(
                diffs.iter().flatten().flatten().all(|diff| diff.changed() == 0),
                "it differs from itself"
            );
        }
        (7, _) => {
            let diff = diff::tables(context, table.clone(), table, &Default::default()).await;
            assert!(!diff.is_ok_and(|diff| diff.differs()), "it differs from itself");
        }
        (8, _) => {
            let open = async |step: &_| open::with_graph(context, folder, step, &[]).await;
            let steps = folder.steps_of(&checkpoint.candidate);
            _ = history::trace(
                context,
                &steps,
                async |step| Ok(open(step).await?.table(&table.name).ok()),
                &table.name,
                &some_ids(context, &scanned().await?).await,
            )
            .await;
            let oldest = open(steps.first()?).await.ok()?;
            diff::Structure::of(&oldest, checkpoint);
            _ = diff::tables(context, oldest.table(item.name()).ok()?, table, &Default::default()).await;
        }
        (format, _) => {
            let tensor_shape =
                if let Item::Tensor(tensor, _) = item { Some(tensor.shape.clone()) } else { None };
            let (format, salvage) = (Format::ALL[usize::from(format - 9)], job / COUNT % 2 == 1);
            let request = ExportOptions { format, salvage, tensor_shape, ..ExportOptions::default() };
            let export = ExportPlan::new(context, table, Selection::All, request, None).await;
            _ = export.ok()?.write(context, &mut SmallDisk(1 << 20)).await;
        }
    }
    Some(())
}

/// What is shown without being asked for.
pub async fn describe(context: &Context, checkpoint: &Checkpoint) {
    files::maps(checkpoint).iter().for_each(|map| _ = map.end());
    let tree = tree::Tree::of(checkpoint);
    tree.lines(|_, _| true).for_each(|line| _ = tree.path(line.edge.node));
    assert_eq!(tree.nodes[0].bytes.total(), checkpoint.stored_bytes(), "the tree counts each byte once");
    checkpoint.graph.as_deref().map(unsaved::find);
    checkpoint.tables.iter().for_each(|table| _ = table.summary(&context.reader.ledger).skew());
    for sparse in &checkpoint.sparse {
        if let Ok(opened) = sparse::OpenedSparse::open(context, &checkpoint.bundle, sparse).await {
            _ = opened.entries(&context.reader, 0..9).await.map(|entries| entries.iter().count());
            _ = opened.plot(&context.reader, &opened.outline.plane().map(|len| 0..len), [4, 4]).await;
        }
    }
}

/// A tensor's first elements, as text.
pub async fn show(context: &Context, tensor: &Tensor) {
    let Some(picks) = Slice::all(&tensor.shape).chunks(64).next() else { return };
    window::verify(context, tensor, &picks, true).await;
    let Ok(window) = window::read(&context.reader, tensor, &picks).await else { return };
    for element in (0..picks.count() as usize).flat_map(|number| window.get(number)) {
        _ = message::variant(tensor.dtype, element).map(|variant| variant.map(|variant| variant.outline(4)));
    }
}

async fn some_ids(context: &Context, table: &Arc<Table>) -> Vec<Id> {
    let rows = fetch::rows(context, table, &table.primary().live_positions(0..4)).await;
    rows.iter().filter_map(|row| row.id()).collect()
}

pub async fn look_up(context: &Context, table: Arc<Table>) -> Option<()> {
    let table = prepare::for_scan(context, table).await.ok()?;
    let stranger = if table.key == DType::String { Id::Text(Vec::new()) } else { Id::Int(-1) };
    let ids = [vec![stranger], some_ids(context, &table).await].concat();
    let answers = lookup::get(context, &table, &ids).await.ok()?;
    assert!(
        answers[1..].iter().all(|answer| answer.status != Status::Absent),
        "a listed id is called absent"
    );
    Some(())
}

/// Takes this many more bytes.
struct SmallDisk(usize);

impl Sink for SmallDisk {
    fn start<'a>(&'a mut self, _: &'a str) -> LocalBoxFuture<'a, Result<()>> {
        ready(Ok(())).boxed_local()
    }

    fn write(&mut self, bytes: Vec<u8>) -> LocalBoxFuture<'_, Result<()>> {
        ready(
            self.0
                .checked_sub(bytes.len())
                .map(|left| self.0 = left)
                .ok_or_else(|| error!(BadRequest, "full")),
        )
        .boxed_local()
    }
}
