//! A Python file system as a store.

use std::ops::Range;

use ckptscope::storage::http::{Failure, Refusal, Reply};
use ckptscope::storage::stores::{Page, Store};
use pyo3::exceptions::{PyConnectionError, PyTimeoutError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

pub struct Mount {
    /// What the engine's paths have before the file system's own.
    pub scheme: String,
    /// A `ckptscope._filesystem.Mount`.
    pub filesystem: Py<PyAny>,
}

impl Mount {
    fn call<T>(&self, work: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> Result<T, Refusal> {
        let done = Python::try_attach(|py| {
            work(self.filesystem.bind(py)).map_err(|cause| {
                let is_passing = cause.is_instance_of::<PyConnectionError>(py)
                    || cause.is_instance_of::<PyTimeoutError>(py);
                if is_passing {
                    Failure::Transient(cause.to_string())
                } else {
                    Failure::Lasting(cause.to_string())
                }
            })
        });
        done.unwrap_or(Err(Failure::Lasting("Python is shutting down".into()))).map_err(Refusal::Failed)
    }

    fn own_path<'a>(&self, path: &'a str) -> &'a str {
        path.strip_prefix(&self.scheme).unwrap_or(path)
    }
}

impl Store for Mount {
    fn list(&self, folder: &str, _: Option<&str>) -> Result<Page, Refusal> {
        let entries: Vec<(String, Option<u64>, String)> = self
            .call(|filesystem| filesystem.call_method1("list_folder", (self.own_path(folder),))?.extract())?;
        let mut page = Page::default();
        for (name, size, version) in entries {
            match size {
                Some(size) => page.files.push((name, size, version)),
                None => page.folders.push(name),
            }
        }
        Ok(page)
    }

    fn read(&self, path: &str, range: Range<u64>) -> Result<Reply, Refusal> {
        let read: Option<(PyBackedBytes, u64, String)> = self.call(|filesystem| {
            filesystem.call_method1("read", (self.own_path(path), range.start, range.end))?.extract()
        })?;
        Ok(match read {
            Some((bytes, size, version)) => Reply::of_range(bytes.to_vec(), range.start, size, &version),
            None => Reply::new(404, |_| None),
        })
    }
}
