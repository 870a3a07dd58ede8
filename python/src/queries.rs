//! Queries by name, from JSON to the JSON that the command prints.

use std::sync::Arc;

use ckptscope::engine::queries::attach::Attach;
use ckptscope::engine::queries::batches::OutlineBatches;
use ckptscope::engine::queries::check::Check;
use ckptscope::engine::queries::check_run::{CheckRun, GlanceAtSteps};
use ckptscope::engine::queries::diff::{Diff, DiffIds};
use ckptscope::engine::queries::export::{Delivery, Export};
use ckptscope::engine::queries::find::Find;
use ckptscope::engine::queries::gate::Gate;
use ckptscope::engine::queries::history::{Histories, History};
use ckptscope::engine::queries::list::List;
use ckptscope::engine::queries::map::Map;
use ckptscope::engine::queries::restore_into::RestoreInto;
use ckptscope::engine::queries::stats::{AllStatistics, Statistics};
use ckptscope::engine::queries::tree::{FileMaps, IndexEntries, ObjectTree};
use ckptscope::engine::queries::trend::Trend;
use ckptscope::engine::queries::weights::ExportWeights;
use ckptscope::engine::queries::what_if::WhatIf;
use ckptscope::engine::{Client, Destination, Query, name_of};
use ckptscope::error;
use ckptscope::job::export::Format;
use ckptscope::job::map::Colour;
use pyo3::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::call::Call;
use crate::errors::{SalvageWarning, raise};

/// A reply, and the notes that came with it.
pub type Answer = (Value, Vec<String>);

pub fn parse<T: DeserializeOwned>(json: &str) -> PyResult<T> {
    serde_json::from_str(json).map_err(|cause| {
        // The position is in JSON that the user has not seen.
        let words = cause.to_string();
        raise(error!(
            BadRequest,
            "an argument does not fit: {}",
            words.split(" at line ").next().unwrap_or_default()
        ))
    })
}

fn plain<Q: Query>(client: &Arc<Client>, query: Q) -> PyResult<Answer> {
    Call::start(client, query)?.finish().map(|(reply, notes)| (json!(reply), notes))
}

/// The answer to the query called `name`.
pub fn answer(client: &Arc<Client>, name: &str, query: &str) -> PyResult<Answer> {
    macro_rules! as_they_are {
        ($($query:ty),*) => { $(if name == name_of::<$query>() { return plain::<$query>(client, parse(query)?); })* };
    }
    as_they_are!(
        Attach,
        CheckRun,
        DiffIds,
        FileMaps,
        Find,
        GlanceAtSteps,
        IndexEntries,
        List,
        ObjectTree,
        OutlineBatches,
        RestoreInto,
        Statistics,
        Trend,
        WhatIf
    );
    match name {
        "AllStatistics" => all_statistics(client, parse(query)?),
        "Check" => check(client, parse(query)?),
        "Diff" => diff(client, parse(query)?),
        "Gate" => {
            let gate: Gate = parse(query)?;
            gate.limits.validate().map_err(raise)?;
            plain(client, gate)
        }
        "History" => history(client, parse(query)?),
        "Map" => {
            let mut map: Map = parse(query)?;
            if let Colour::Measure(name) = map.colour {
                map.colour = Colour::named(name, map.table.labels.is_some());
            }
            plain(client, map)
        }
        _ => Err(raise(error!(BadRequest, "there is no query called {name}"))),
    }
}

/// With what the command tells by its first line and its exit status.
fn check(client: &Arc<Client>, query: Check) -> PyResult<Answer> {
    let (report, notes) = Call::start(client, query)?.finish()?;
    let mut fields = json!(report);
    fields["verdict"] = report.verdict().into();
    fields["sound"] = report.is_sound().into();
    Ok((fields, notes))
}

/// With what the command tells by its exit status.
fn diff(client: &Arc<Client>, query: Diff) -> PyResult<Answer> {
    let (compared, notes) = Call::start(client, query)?.finish()?;
    let mut fields = json!(compared);
    fields["failures"] = json!(Vec::from_iter(compared.failures()));
    Ok((fields, notes))
}

fn all_statistics(client: &Arc<Client>, query: AllStatistics) -> PyResult<Answer> {
    let checkpoint = query.0.label.clone();
    let mut tables = Vec::new();
    let mut tensors = Vec::new();
    let (failures, notes) = Call::start(client, query)?.stream(|some| {
        if some.are_tables { &mut tables } else { &mut tensors }.extend(some.stats);
        Ok(())
    })?;
    Ok((
        json!({ "checkpoint": checkpoint, "tables": tables, "tensors": tensors, "failures": failures }),
        notes,
    ))
}

fn history(client: &Arc<Client>, query: History) -> PyResult<Answer> {
    let mut ids = Vec::new();
    let (reply, notes) = Call::start(client, query)?.stream(|some| {
        ids.extend(some.ids);
        Ok(())
    })?;
    Ok((json!(Histories { ids, ..reply }), notes))
}

/// Runs the export called `name` into the files at `path`.
pub fn write(
    client: &Arc<Client>,
    name: &str,
    query: &str,
    path: &str,
    format: Option<&str>,
    force: bool,
) -> PyResult<Answer> {
    let named = |name: &str| match &*name.to_lowercase() {
        "projector" => Ok(Format::Projector),
        ending => Format::of_file(&format!(".{ending}")).ok_or_else(|| {
            raise(error!(
                BadRequest,
                "expected parquet, npy, npz, safetensors, jsonl, csv or projector, found {name:?}"
            ))
        }),
    };
    let format = format.map(named).transpose()?;
    let (mut fields, notes, left_out, destination) = if name == name_of::<ExportWeights>() {
        let (mut destination, tables) = Destination::for_weights(path, format, force).map_err(raise)?;
        let export = ExportWeights { tables, ..parse(query)? };
        let (exported, notes) = Call::start(client, export)?.stream(|chunk| destination.take(chunk))?;
        (json!(exported), notes, exported.report.left_out, destination)
    } else {
        let mut export: Export = parse(query)?;
        export.options.format = format.map_or_else(|| Format::for_output(path), Ok).map_err(raise)?;
        let mut destination = Destination::open(path, &export.options, force).map_err(raise)?;
        if destination.is_stream() {
            export.delivery = Delivery::Stream;
        }
        let (exported, notes) = Call::start(client, export)?.stream(|chunk| destination.take(chunk))?;
        (json!(exported), notes, exported.report.left_out, destination)
    };
    let files = destination.commit().map_err(raise)?;
    fields["files"] = files.iter().map(|file| file.display().to_string()).collect();
    warn_of(&left_out)?;
    Ok((fields, notes))
}

/// Says what a salvage has left out.
pub fn warn_of(left_out: &[String]) -> PyResult<()> {
    left_out.iter().try_for_each(|lost| {
        let words = format!("Left out: {}", ckptscope::text::printable(lost));
        Python::attach(|py| {
            py.import("warnings")?.call_method1("warn", (words, py.get_type::<SalvageWarning>(), 2)).map(drop)
        })
    })
}
