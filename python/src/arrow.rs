//! Columns through Arrow's C stream, in the types that a Parquet export has.

use std::sync::Arc;
use std::thread::{self, ThreadId};

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{
    ArrayRef, BooleanArray, FixedSizeListArray, LargeBinaryArray, LargeStringArray, RecordBatch,
    RecordBatchIterator, make_array,
};
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{ArrowError, DataType, Field, Schema};
use ckptscope::engine::Client;
use ckptscope::engine::queries::batches::{BatchChunk, Batches};
use ckptscope::engine::queries::export::Export;
use ckptscope::job::export::{Format, widen};
use ckptscope::rows::batch::BatchColumn;
use ckptscope::rows::columns::{Columns, Heading};
use ckptscope::{Array, DType, Error, error};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::call::{Call, Next, Stop};
use crate::errors::raise;

fn element_type(dtype: DType, binary: bool) -> DataType {
    match Format::Parquet.holding(dtype) {
        DType::Bool => DataType::Boolean,
        DType::Int8 => DataType::Int8,
        DType::Int16 => DataType::Int16,
        DType::Int32 => DataType::Int32,
        DType::Int64 => DataType::Int64,
        DType::UInt8 => DataType::UInt8,
        DType::UInt16 => DataType::UInt16,
        DType::UInt32 => DataType::UInt32,
        DType::UInt64 => DataType::UInt64,
        DType::Float32 => DataType::Float32,
        DType::Float64 => DataType::Float64,
        DType::String if !binary => DataType::LargeUtf8,
        _ => DataType::LargeBinary,
    }
}

/// A row with any axes is one flat list, and a complex number is its two parts.
fn field(heading: &Heading, binary: bool) -> PyResult<Field> {
    let mut data_type = element_type(heading.dtype, binary);
    let parts = if heading.dtype.is_complex() { 2 } else { 1 };
    if !heading.shape.is_empty() || parts > 1 {
        let width = i32::try_from(heading.shape.iter().product::<u64>().saturating_mul(parts));
        let width =
            width.map_err(|_| raise(error!(PastLimit, "a row of {} is too wide for Arrow", heading.name)))?;
        data_type = DataType::FixedSizeList(Arc::new(Field::new_list_field(data_type, true)), width);
    }
    // A name goes out as a C string.
    Ok(Field::new(heading.name.replace('\0', "\\0"), data_type, true))
}

fn schema(headings: &[Heading], binary: bool) -> PyResult<Schema> {
    Ok(Schema::new(headings.iter().map(|heading| field(heading, binary)).collect::<PyResult<Vec<_>>>()?))
}

fn elements(values: Array, data_type: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef, ArrowError> {
    let dtype = Format::Parquet.holding(values.dtype);
    let values = widen(values, dtype);
    if dtype == DType::Bool {
        return Ok(Arc::new(BooleanArray::new(values.bytes.iter().map(|byte| *byte != 0).collect(), nulls)));
    } else if dtype.size().is_some() {
        let data = ArrayData::builder(data_type.clone()).len(values.len()).nulls(nulls);
        return data.add_buffer(Buffer::from_vec(values.bytes)).align_buffers(true).build().map(make_array);
    }
    let offsets =
        OffsetBuffer::new(std::iter::once(0).chain(values.ends.iter().map(|end| *end as i64)).collect());
    let strings = LargeBinaryArray::try_new(offsets, Buffer::from_vec(values.bytes), nulls)?;
    if *data_type == DataType::LargeBinary {
        return Ok(Arc::new(strings));
    }
    let not_text = |_| {
        ArrowError::CastError(
            "a string is not UTF-8. Ask for bytes, with select(binary=True) of its table".into(),
        )
    };
    Ok(Arc::new(LargeStringArray::try_from_binary(strings).map_err(not_text)?))
}

fn batch(schema: &Arc<Schema>, Columns { columns, rows, .. }: Columns) -> Result<RecordBatch, ArrowError> {
    let array = |(BatchColumn { values, present, .. }, field): (BatchColumn, &Arc<Field>)| {
        let nulls = present.map(NullBuffer::from);
        let DataType::FixedSizeList(element, width) = field.data_type() else {
            return elements(values, field.data_type(), nulls);
        };
        // A reader that flattens the lists must not find zeros either.
        let inner = nulls.as_ref().map(|nulls| nulls.expand(*width as usize));
        let values = elements(values, element.data_type(), inner)?;
        Ok(Arc::new(FixedSizeListArray::try_new_with_length(element.clone(), *width, values, nulls, rows)?)
            as ArrayRef)
    };
    RecordBatch::try_new(
        schema.clone(),
        columns.into_iter().zip(schema.fields()).map(array).collect::<Result<_, _>>()?,
    )
}

pub fn schema_capsule<'py>(
    py: Python<'py>,
    headings: &[Heading],
    binary: bool,
) -> PyResult<Bound<'py, PyCapsule>> {
    let exported = FFI_ArrowSchema::try_from(&schema(headings, binary)?);
    PyCapsule::new_with_value(
        py,
        exported.map_err(|cause| raise(error!(Internal, "{cause}")))?,
        c"arrow_schema",
    )
}

pub fn stream_capsule<'py>(
    py: Python<'py>,
    headings: &[Heading],
    binary: bool,
    mut chunks: impl Iterator<Item = Result<Columns, ArrowError>> + Send + 'static,
) -> PyResult<Bound<'py, PyCapsule>> {
    let schema = Arc::new(schema(headings, binary)?);
    let shared = schema.clone();
    // A panic must not unwind into the reader's C.
    let batches = std::iter::from_fn(move || {
        let next =
            std::panic::AssertUnwindSafe(|| Some(chunks.next()?.and_then(|rows| batch(&shared, rows))));
        std::panic::catch_unwind(next)
            .unwrap_or_else(|panic| Some(Err(failure(Error::of_panic(&*panic).message))))
    });
    let stream = FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, schema)));
    PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
}

fn failure(words: String) -> ArrowError {
    ArrowError::IoError(words, std::io::ErrorKind::Other.into())
}

/// The batches of an export, which starts when the first is asked for.
pub struct Coming {
    client: Arc<Client>,
    export: Export,
    call: Option<Call<Batches>>,
    /// Once it is over: why, unless all went well. A failure must never turn into an end.
    ended: Option<Option<String>>,
    /// Only this thread is known to be Python's. A library's own may run while another holds the GIL and waits.
    made_on: ThreadId,
    process: u32,
}

impl Coming {
    pub fn new(client: Arc<Client>, export: Export) -> Self {
        Self {
            client,
            export,
            call: None,
            ended: None,
            made_on: thread::current().id(),
            process: std::process::id(),
        }
    }

    fn wait(&mut self, heeds_signals: bool) -> Result<Option<Columns>, Stop> {
        if self.process != std::process::id() {
            return Err(error!(
                BadRequest,
                "a stream cannot cross a fork. Make it in the process that reads it"
            )
            .into());
        }
        let call = match &mut self.call {
            Some(call) => call,
            None => self.call.insert(Call::start(&self.client, Batches(self.export.clone()))?),
        };
        loop {
            let Next::Chunk(chunk) = call.next(heeds_signals)? else { return Ok(None) };
            if let BatchChunk::Rows(rows) = chunk.take()? {
                return Ok(Some(rows));
            }
        }
    }
}

impl Iterator for Coming {
    type Item = Result<Columns, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ended.is_none() {
            let next = match thread::current().id() == self.made_on {
                // The reader may hold the GIL, which a mounted file system needs.
                true => Python::attach(|py| py.detach(|| self.wait(true))),
                false => self.wait(false),
            };
            self.ended = Some(match next {
                Ok(Some(rows)) => return Some(Ok(rows)),
                Ok(None) => None,
                Err(Stop::Engine(reason)) => Some(ckptscope::text::printable(&reason.message).to_string()),
                Err(Stop::Python(exception)) => Some(Python::attach(|py| {
                    // The stream can only carry words, so the interrupt is raised anew once the reader returns.
                    if exception.is_instance_of::<PyKeyboardInterrupt>(py) {
                        _ = py.import("_thread").and_then(|module| module.call_method0("interrupt_main"));
                    }
                    exception.to_string()
                })),
            });
            self.call = None;
        }
        self.ended.clone().flatten().map(|words| Err(failure(words)))
    }
}
