//! Opens one of TensorFlow's checkpoints, with its tables, objects and graph.

use super::family::{self, Evidence};
use super::graph::facts::Facts;
use super::model::tracked::{OBJECT_GRAPH, Tracked};
use super::model::{saver, sparse};
use super::{assemble, vocabulary};
use crate::format::checkpoint::aliases::Aliases;
use crate::format::checkpoint::slots::Slots;
use crate::format::found::{Found, TensorKind, slice_problem};
use crate::format::{Bundle, Candidate, Checkpoint, Folder, OpenOptions, sizes, tables_elsewhere};
use crate::problem::{Problem, ProblemKind};
use crate::stored::{Reader, Segment};
use crate::table::{Gap, Table};
use crate::{Result, limits, text};

/// Any one of a bundle's gaps makes every table incomplete, so a table names only the first few.
const GAPS_PER_STORE: usize = 4;

pub(in crate::format) async fn checkpoint(
    reader: &Reader,
    folder: &Folder,
    candidate: &Candidate,
    options: &OpenOptions,
) -> Result<Checkpoint> {
    let (bundle, notes) = assemble::bundle(&*reader.source, folder, candidate).await?;
    let facts = options.graph.as_deref().map(Facts::of).unwrap_or_default();
    let evidence = Evidence { reader, folder, candidate, bundle: &bundle, facts, types: &options.types };
    let mut found = family::recognise(&evidence).await;
    limits::check("missing partitions", found.missing, limits::MISSING_PARTITIONS)
        .map_err(|e| e.within(&candidate.label))?;
    found.disband_wide_tables(&bundle);
    for table in &mut found.tables {
        let stores = 0..table.stores.len();
        let gaps = stores.flat_map(|store| {
            bundle.gaps.iter().take(GAPS_PER_STORE).map(move |reason| Gap {
                store,
                partition: None,
                reason: reason.clone(),
            })
        });
        table.gaps.extend(gaps);
    }
    let mut problems = bundle.problems.clone();
    problems.iter_mut().for_each(|problem| restate_missing_file(problem, &bundle, &found));
    problems.append(&mut found.problems);
    problems.extend(tables_elsewhere(found.tables.iter()).into_iter().map(unread_tables));
    problems.extend(bundle.tensors.iter().filter_map(slice_problem));
    if let Some(graph) = &options.graph {
        problems.extend(saver::problems(graph, &evidence.facts, &bundle, &found.tables));
    }
    let (objects, sparse) =
        futures::join!(Tracked::read(reader, &bundle), sparse::find(reader, &bundle, &found.kinds));
    let mut objects = objects.unwrap_or_else(|reason| {
        // A missing or short shard has been reported.
        if bundle.tensor(OBJECT_GRAPH).is_some_and(|tensor| tensor.cells().fault().is_none()) {
            let advice = "An object-based restore fails. The tensors can still be read here, by name.";
            problems
                .push(Problem::error(ProblemKind::DamagedObjectGraph, reason, advice).about(OBJECT_GRAPH));
        }
        Tracked::default()
    });
    if let Err(reason) = objects.check_limits() {
        let advice = "Its objects are not shown. The tensors can still be read here, by name.";
        problems.push(
            Problem::warning(ProblemKind::PastLimit, reason.within(OBJECT_GRAPH), advice).about(OBJECT_GRAPH),
        );
        objects = Tracked::default();
    }
    let slots = Slots::find(&bundle, &found.kinds, &objects);
    let aliases = Aliases::find(&bundle, &objects);
    problems.iter_mut().for_each(|problem| aliases.restate(problem));
    problems.sort_by_key(|problem| problem.severity);
    let step = match candidate.step {
        Some(step) => Some(step),
        None => global_step(reader, &bundle).await,
    };
    let text_graph = candidate.text_graph_file(folder).filter(|_| candidate.graph_file(folder).is_none());
    Ok(Checkpoint {
        step,

        gathered: vocabulary::gathered(options.graph.as_deref(), &objects),
        objects,
        aliases,
        slots,
        sparse,
        unread_files: Vec::from_iter(text_graph.map(|file| file.name().into())),
        graph: options.graph.clone(),
        problems,
        notes,
        ..Checkpoint::new(candidate, bundle, found)
    })
}

/// A restore fails on a data file that is not there, unless all that it holds are tables whose restore goes on.
fn restate_missing_file(problem: &mut Problem, bundle: &Bundle, found: &Found) {
    let is_there = |segment: &Segment| {
        segment.len > 0
            && segment.data.unusable.is_some()
            && problem.file.as_deref() == Some(&segment.data.file.path)
    };
    let mut tensors = bundle.tensors.iter().zip(&found.kinds);
    if !matches!(problem.kind, ProblemKind::MissingShard | ProblemKind::LfsPointer | ProblemKind::NotData)
        || tensors.any(|(tensor, kind)| *kind != TensorKind::InTable && tensor.segments().any(is_there))
    {
        return;
    }
    let lies_there = |table: &&Table| {
        sizes::parts(table).iter().any(|(cells, _)| cells.segments().into_iter().any(is_there))
    };
    let outcomes =
        found.tables.iter().filter(lies_there).map(|table| table.restore.outcomes.missing_file.as_ref());
    if let Some([outcome, ..]) = outcomes.collect::<Option<Vec<_>>>().as_deref() {
        problem.advice = outcome.advice.to_string();
    }
}

fn unread_tables((place, names): (&str, Vec<&str>)) -> Problem {
    let message = format!("the rows of {} are in {place}, and were not read", text::examples(&names));
    let advice = "ckptscope neither shows nor checks them, so what is stored for an id is unknown. A restore needs them.";
    let problem = Problem::info(ProblemKind::UnsupportedTables, message, advice);
    if let [name] = names[..] { problem.about(name) } else { problem }
}

async fn global_step(reader: &Reader, bundle: &Bundle) -> Option<u64> {
    let tensor = bundle.tensor("global_step").filter(|tensor| tensor.shape.is_empty())?;
    reader.read_all(&tensor.cells()).await.ok()?.get(0).to_int()?.try_into().ok()
}
