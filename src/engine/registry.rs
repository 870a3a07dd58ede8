//! Every query, by name.

use super::queries::{
    attach, batches, check, check_run, diff, export, find, gate, history, list, map, restore_into, rows,
    show, stats, steps, tree, trend, weights, what_if,
};
use super::views::{
    compare, entries, files, graph, lines, objects, overview, sizes, table, tensor, text_lines,
};
use super::{Job, Query, Request, name_of};
use crate::payload::Payload;
use crate::{Result, bail};

macro_rules! queries {
    ($($query:ty,)*) => {
        pub(super) async fn answer(request: Request, job: &Job) -> Result<Payload> {
            $(if request.name == name_of::<$query>() {
                return Box::pin(request.query.take::<$query>()?.answer(job)).await.map(Payload::of);
            })*
            bail!(BadRequest, "there is no query called {}", request.name)
        }

        #[test]
        fn no_two_queries_have_one_name() {
            let names = [$(name_of::<$query>(),)*];
            assert_eq!(std::collections::HashSet::from(names).len(), names.len());
        }
    };
}

queries! {
    attach::Attach,
    batches::Batches,
    batches::OutlineBatches,
    check::Check,
    check::LastCheck,
    check_run::CheckRun,
    check_run::GlanceAtSteps,
    diff::Diff,
    diff::DiffIds,
    export::Export,
    export::ExportSize,
    find::Find,
    gate::Gate,
    history::History,
    list::List,
    map::Map,
    map::MapMarks,
    restore_into::RestoreInto,
    rows::ParseIds,
    rows::Rows,
    show::Show,
    stats::AllStatistics,
    stats::Statistics,
    steps::Steps,
    tree::FileMaps,
    tree::IndexEntries,
    tree::ObjectTree,
    trend::Trend,
    weights::ExportWeights,
    what_if::WhatIf,
    compare::Survey,
    entries::Entries,
    entries::Identify,
    entries::Locate,
    files::Files,
    graph::GraphFacts,
    lines::Count,
    lines::ReadLines,
    objects::Objects,
    overview::Open,
    overview::Sample,
    sizes::SpaceUsed,
    table::Buckets,
    table::Describe,
    table::DescribeIds,
    tensor::Draw,
    tensor::MapSlices,
    tensor::OpenSparse,
    tensor::PlotSparse,
    tensor::TensorInfo,
    tensor::Values,
    text_lines::TextLines,
}
