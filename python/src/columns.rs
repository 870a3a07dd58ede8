//! Columns as the makings of NumPy arrays.

use ckptscope::job::export::{Format, widen};
use ckptscope::rows::batch::BatchColumn;
use ckptscope::rows::columns;
use ckptscope::{Array, DType, payload};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule, PyList};

use crate::arrow;
use crate::errors::raise;

/// Rows that have been read.
#[pyclass(module = "ckptscope._native")]
pub struct Columns(columns::Columns);

/// A column's type, the shape of one row, its elements, and which rows it has if not all.
type RawColumn<'py> = (String, Vec<u64>, Bound<'py, PyAny>, Option<Bound<'py, PyArray1<bool>>>);

impl Columns {
    pub fn new(columns: columns::Columns) -> Self {
        Self(columns)
    }

    /// Numbers go to NumPy without a copy.
    fn raw<'py>(
        &self,
        py: Python<'py>,
        number: usize,
        values: Array,
        present: Option<Vec<bool>>,
    ) -> PyResult<RawColumn<'py>> {
        let dtype = Format::Npy.holding(values.dtype);
        let values = widen(values, dtype);
        let elements = match dtype.size() {
            Some(_) => values.bytes.into_pyarray(py).into_any(),
            None => {
                PyList::new(py, (0..values.len()).map(|at| PyBytes::new(py, values.bytes_of(at..at + 1))))?
                    .into_any()
            }
        };
        let shape = self.0.headings[number].shape.clone();
        Ok((dtype.to_string(), shape, elements, present.map(|present| present.into_pyarray(py))))
    }
}

#[pymethods]
impl Columns {
    /// From what `__getnewargs__` gave.
    #[new]
    fn unpickle(bytes: &[u8]) -> PyResult<Self> {
        payload::decode(bytes).map(Self).map_err(raise)
    }

    fn __getnewargs__(&self) -> (Vec<u8>,) {
        (payload::encode(&self.0),)
    }

    #[getter]
    fn names(&self) -> Vec<String> {
        self.0.headings.iter().map(|heading| heading.name.clone()).collect()
    }

    fn __len__(&self) -> usize {
        self.0.rows
    }

    fn copy<'py>(&self, py: Python<'py>, number: usize) -> PyResult<RawColumn<'py>> {
        let BatchColumn { values, present, .. } = self.0.columns[number].clone();
        self.raw(py, number, values, present)
    }

    /// The same, but the column is empty afterwards.
    fn take<'py>(&mut self, py: Python<'py>, number: usize) -> PyResult<RawColumn<'py>> {
        let column = &mut self.0.columns[number];
        let values = std::mem::replace(&mut column.values, Array::new(DType::Bool));
        let present = column.present.take();
        self.raw(py, number, values, present)
    }

    fn arrow_stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        arrow::stream_capsule(py, &self.0.headings, false, std::iter::once(Ok(self.0.clone())))
    }
}
