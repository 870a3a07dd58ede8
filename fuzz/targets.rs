//! What is fuzzed. A target passes if it returns, whatever its input. The native tests replay `regressions/`.

use std::sync::Arc;

use ckptscope::array::{DType, Id};
use ckptscope::checkpoint::{Checkpoint, Item};
use ckptscope::discover::Folder;
use ckptscope::ids::{Parsed, Spelling};
use ckptscope::job::query::{self, By, Query, Ranking};
use ckptscope::job::{Context, check, diff, fetch, lookup, open, prepare, stats, what_if, window};
use ckptscope::model::picks::Picks;
use ckptscope::model::{facts, files, graph, message, tree, unsaved};
use ckptscope::remote::Address;
use ckptscope::source::Memory;
use ckptscope::synth::{Family, Spec, TableSpec};
use futures::executor::block_on;

pub type Target = fn(&[u8]);

/// The first three differ in their seeds, and so in the parsers that they reach.
pub const ALL: [(&str, Target); 5] =
    [("bundles", folder), ("families", folder), ("models", folder), ("graphs", graphs), ("text", text)];

/// Each file of an input is this, its path, a newline and its bytes.
const FILE_MARK: &[u8] = b"\n@@FILE ";
/// Declared sizes past this would only measure how long a scan takes.
const MOST_ELEMENTS: u64 = 100_000;

async fn opened(files: Memory) -> Option<(Context, Checkpoint)> {
    let folder = Folder::scan(&files, files.files()).await;
    let context = Context::inline(Arc::new(files));
    let checkpoint = open::with_graph(&context, &folder, folder.newest().ok()?, &[]).await.ok()?;
    Some((context, checkpoint))
}

/// File names, state files, indexes, V1 files, strings, variants, side files and object graphs.
fn folder(input: &[u8]) {
    let mut starts: Vec<usize> = (0..input.len()).filter(|at| input[*at..].starts_with(FILE_MARK)).collect();
    starts.push(input.len());
    let file = |ends: &[usize]| {
        let file = input.get(ends[0] + FILE_MARK.len()..ends[1])?;
        let (path, bytes) = file.split_at(file.iter().position(|byte| *byte == b'\n')?);
        Some((String::from_utf8_lossy(path).into(), bytes[1..].to_vec()))
    };
    block_on(async {
        let (context, checkpoint) = opened(Memory(starts.windows(2).filter_map(file).collect())).await?;
        _ = (files::maps(&checkpoint), tree::Tree::of(&checkpoint).lines(|_, _| true).take(1000).count());
        for sparse in &checkpoint.sparse {
            _ = ckptscope::model::sparse::Opened::open(&context, &checkpoint.bundle, sparse).await;
        }
        if checkpoint
            .bundle
            .tensors
            .iter()
            .any(|tensor| tensor.shape.iter().map(|dim| *dim.max(&1)).product::<u64>() > MOST_ELEMENTS)
        {
            return None;
        }
        check::run(&context, &checkpoint, false, &|_| {}).await;
        for item in checkpoint.items() {
            if let Item::Tensor(tensor, _) = item
                && let Ok(window) = window::read(&context.reader, tensor, &Picks::all(&tensor.shape)).await
            {
                window
                    .sound()
                    .into_iter()
                    .flat_map(|array| array.iter())
                    .for_each(|element| _ = message::variant(tensor.dtype, element));
            }
            let Ok(table) = prepare::for_scan(&context, checkpoint.table(item.name()).ok()?).await else {
                continue;
            };
            table.summary(&context.reader.ledger);
            let rows = fetch::rows(&context, &table, &table.primary().live_positions(0..4)).await;
            let mut ids: Vec<Id> = rows.iter().filter_map(|row| row.id()).collect();
            ids.push(if table.key == DType::String { Id::Text(Vec::new()) } else { Id::Int(-1) });
            _ = lookup::get(&context, &table, &ids).await;
            _ = what_if::restore(&context, &table, 3).await;
            if matches!(item, Item::Table(_)) {
                stats::of(&context, &table, &table.columns_named(&[]).ok()?, checkpoint.step, &|_| {}).await;
                _ = diff::tables(&context, table.clone(), table, &Default::default(), None).await;
            }
        }
        Some(())
    });
}

fn graphs(input: &[u8]) {
    for graph in [true, false]
        .into_iter()
        .filter_map(|saved_model| graph::Graph::parse(input.to_vec(), saved_model).ok())
    {
        _ = (facts::Facts::of(&graph), unsaved::find(&graph));
    }
}

thread_local! {
    static SMALL: (Context, Checkpoint) = {
        let (mut files, table) = (Memory::default(), TableSpec { family: Family::EmbeddingVariable, ..TableSpec::new("e", 5, 2, 2) });
        Spec { step: 9, tables: vec![table], dense: Vec::new() }.write(&mut files).unwrap();
        block_on(opened(files)).unwrap()
    };
}

/// Ids, sheets of ids, slices, filters, measures and URLs.
fn text(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    for spelling in [Spelling::Integers, Spelling::Features] {
        _ = Parsed::default().add_pasted(&text, spelling);
        _ = [None, Some("2"), Some("all")].map(|column| Parsed::default().add_file(&text, spelling, column));
    }
    _ = (
        Picks::parse(&text, &[3, 0, 1 << 40]).map(|picks| picks.count()),
        Picks::parse(&text, &[7]),
        Address::parse(&text),
    );
    SMALL.with(|(context, checkpoint)| {
        let ranked = Query {
            filter: String::new(),
            ranking: Some(Ranking { by: By::Largest(text.to_string()), count: 2 }),
        };
        for query in [Query { filter: text.to_string(), ranking: None }, ranked] {
            _ = block_on(query::run(context, &checkpoint.table("e").unwrap(), &query, Some(9)));
        }
    });
}
