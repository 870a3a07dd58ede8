//! A line to an engine.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use ckptscope::engine::queries::batches::{BatchChunk, Batches, OutlineBatches};
use ckptscope::engine::queries::export::Export;
use ckptscope::engine::queries::rows::{LineColumns, ParseIds, Rows, RowsChunk};
use ckptscope::engine::queries::show::{Show, ShowChunk};
use ckptscope::engine::queries::steps::Steps;
use ckptscope::engine::{self, RowSet, Settings};
use ckptscope::rows::columns::{self, Heading};
use ckptscope::storage::spell_name;
use ckptscope::storage::stores::Store;
use ckptscope::{Array, DType, Id, error, text};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use serde_json::json;

use crate::arrow;
use crate::call::Call;
use crate::columns::Columns;
use crate::errors::raise;
use crate::mount::Mount;
use crate::queries::{self, parse};

/// An engine in this process, or that of a `ckptscope serve`. It does not survive a fork.
#[pyclass(frozen, module = "ckptscope._native")]
pub struct Client {
    client: Arc<engine::Client>,
    /// What queries call the paths that it was made for.
    #[pyo3(get)]
    paths: Vec<String>,
}

/// A path as the engine spells it, whatever its bytes.
fn spelled(path: &std::path::Path) -> String {
    path.to_str().map_or_else(|| spell_name(path.as_os_str().as_encoded_bytes()), String::from)
}

/// Rows, which of them are found, the least that is known of their bytes, and notes.
type Lines<'py> = (Columns, Bound<'py, PyArray1<bool>>, &'static str, Vec<String>);

#[pymethods]
impl Client {
    #[new]
    fn new(
        py: Python<'_>,
        paths: Vec<PathBuf>,
        memory: Option<u64>,
        temp_dir: Option<PathBuf>,
        mounts: HashMap<String, Py<PyAny>>,
    ) -> PyResult<Self> {
        let paths: Vec<String> = paths.iter().map(|path| spelled(path)).collect();
        let settings = Settings { memory, temp_dir };
        let mount = |(scheme, filesystem): (String, _)| {
            (scheme.clone(), Arc::new(Mount { scheme, filesystem }) as Arc<dyn Store>)
        };
        let started = py.detach(|| match mounts.is_empty() {
            true => engine::Client::for_paths(&Vec::from_iter(paths.iter().map(String::as_str)), settings),
            false => engine::Client::with_mounts(settings, mounts.into_iter().map(mount).collect())
                .map(|client| (client, paths)),
        });
        started.map(|(client, paths)| Self { client: Arc::new(client), paths }).map_err(raise)
    }

    #[getter]
    fn is_remote(&self) -> bool {
        self.client.is_remote()
    }

    /// What queries call the checkpoint at `path` and the step before it, and notes on the choice.
    fn choose(
        &self,
        py: Python<'_>,
        path: String,
        step: Option<u64>,
        label: Option<&str>,
    ) -> PyResult<(String, Option<String>, Vec<String>)> {
        let (steps, _) = py.detach(|| Call::start(&self.client, Steps { path })?.finish())?;
        let labels = || text::examples(&Vec::from_iter(steps.steps.iter().map(|step| &step.label)));
        let chosen = match (step, label) {
            (Some(step), _) => steps.numbered(step),
            (_, Some(label)) => {
                let fitting: Vec<_> =
                    steps.steps.iter().filter(|step| step.label.ends_with(&format!("/{label}"))).collect();
                let only = fitting.first().copied().filter(|_| fitting.len() == 1);
                steps.named(label).or(only).ok_or_else(|| {
                    error!(NotFound, "{label} names no one checkpoint. There are {}", labels())
                })
            }
            _ => steps.meant(),
        };
        let chosen = chosen.map_err(raise)?;
        let before = chosen.before.as_ref().and_then(|label| steps.named(label));
        let at = |step| json!(steps.at(step)).to_string();
        Ok((at(chosen), before.map(at), steps.notes.clone()))
    }

    fn ask(&self, py: Python<'_>, name: &str, query: &str) -> PyResult<(String, Vec<String>)> {
        py.detach(|| {
            queries::answer(&self.client, name, query).map(|(reply, notes)| (reply.to_string(), notes))
        })
    }

    fn write(
        &self,
        py: Python<'_>,
        name: &str,
        query: &str,
        path: PathBuf,
        format: Option<&str>,
        force: bool,
    ) -> PyResult<(String, Vec<String>)> {
        let (reply, notes) =
            py.detach(|| queries::write(&self.client, name, query, &spelled(&path), format, force))?;
        Ok((reply.to_string(), notes))
    }

    fn parse_ids(&self, py: Python<'_>, query: &str) -> PyResult<Vec<Py<PyAny>>> {
        let (ids, _) = py.detach(|| Call::start(&self.client, parse::<ParseIds>(query)?)?.finish())?;
        let convert = |id| match id {
            Id::Int(id) => id.into_py_any(py),
            Id::Text(key) => key.into_py_any(py),
        };
        ids.into_iter().map(convert).collect()
    }

    /// Answers [`Rows`], in which `ids` are then the given ones.
    fn rows<'py>(
        &self,
        py: Python<'py>,
        query: &str,
        ids: Option<PyReadonlyArray1<'py, i64>>,
    ) -> PyResult<Lines<'py>> {
        let mut query: Rows = parse(query)?;
        if let (RowSet::Ids(set), Some(ids)) = (&mut query.set, ids) {
            set.given = ids.as_array().iter().copied().map(Id::Int).collect();
        }
        let mut gathered = None;
        let take = |chunk| match (chunk, &mut gathered) {
            (RowsChunk::Lines(lines), Some(gathered)) => LineColumns::add(gathered, &lines),
            (RowsChunk::Head(head), _) => LineColumns::new(&head).map(|empty| gathered = Some(empty)),
            _ => Ok(()),
        };
        let (head, mut notes) = py.detach(|| Call::start(&self.client, query)?.stream(take))?;
        notes.extend(head.doubts.iter().map(|doubt| format!("Damage may have kept rows out: {doubt}")));
        let LineColumns { columns, found, integrity, .. } =
            gathered.ok_or_else(|| raise(error!(Internal, "the rows came without a head")))?;
        Ok((Columns::new(columns), found.into_pyarray(py), integrity.name(), notes))
    }

    /// All [`Batches`] in one.
    fn read(&self, py: Python<'_>, query: &str) -> PyResult<(Columns, Vec<String>)> {
        let mut all = columns::Columns::default();
        let take = |chunk| {
            match chunk {
                BatchChunk::Outline(outline) => {
                    all = columns::Columns::with_room(outline.headings, outline.rows)?
                }
                BatchChunk::Rows(rows) => all.extend(&rows),
            }
            Ok(())
        };
        let (report, notes) =
            py.detach(|| Call::start(&self.client, parse::<Batches>(query)?)?.stream(take))?;
        queries::warn_of(&report.left_out)?;
        Ok((Columns::new(all), notes))
    }

    /// A tensor's elements, with their indices if it is sparse, and the shape that they make.
    fn show(&self, py: Python<'_>, query: &str) -> PyResult<(Columns, Vec<u64>)> {
        let mut all = columns::Columns::default();
        let mut shape = Vec::new();
        let take = |chunk| {
            match chunk {
                ShowChunk::Dense(head) => {
                    shape = head.shown.shape();
                    all = columns::Columns::with_room(
                        vec![Heading::scalar(&head.name, head.dtype)],
                        head.shown.count(),
                    )?;
                }
                ShowChunk::Sparse(head) => {
                    shape = head.outline.shape;
                    let indices = Heading {
                        shape: vec![shape.len() as u64],
                        ..Heading::scalar("indices", DType::Int64)
                    };
                    all = columns::Columns::with_room(
                        vec![Heading::scalar(&head.name, head.outline.dtype), indices],
                        head.shown,
                    )?;
                }
                ShowChunk::Values(values) => all.extend_with_arrays(values.len(), &[values]),
                ShowChunk::Entries(entries) => {
                    let indices = entries.indices.iter().flat_map(|index| index.to_le_bytes()).collect();
                    all.extend_with_arrays(
                        entries.values.len(),
                        &[entries.values, Array::from_bytes(DType::Int64, indices)],
                    );
                }
            }
            Ok(())
        };
        match py.detach(|| Call::start(&self.client, parse::<Show>(query)?)?.stream(take))? {
            (Some(failure), _) => Err(raise(failure)),
            (None, _) => Ok((Columns::new(all), shape)),
        }
    }

    fn arrow_schema<'py>(
        &self,
        py: Python<'py>,
        query: &str,
        binary: bool,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let (outline, _) =
            py.detach(|| Call::start(&self.client, parse::<OutlineBatches>(query)?)?.finish())?;
        arrow::schema_capsule(py, &outline.headings, binary)
    }

    /// Known damage raises here. No row is read until the stream is.
    fn arrow_stream<'py>(
        &self,
        py: Python<'py>,
        query: &str,
        binary: bool,
    ) -> PyResult<(Bound<'py, PyCapsule>, Vec<String>)> {
        let export: Export = parse(query)?;
        let (outline, notes) =
            py.detach(|| Call::start(&self.client, OutlineBatches(export.clone()))?.finish())?;
        queries::warn_of(&outline.left_out)?;
        let batches = arrow::Coming::new(self.client.clone(), export);
        Ok((arrow::stream_capsule(py, &outline.headings, binary, batches)?, notes))
    }
}
