//! Finds sparse tensors, in the three forms in which they are stored.

use futures::{StreamExt, stream};
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::array::DType;
use crate::format::TensorKind;
use crate::format::tensorflow::bundle::{Bundle, VARIABLE_VALUE, short_name};
use crate::stored::Reader;
use crate::table::Tensor;
use crate::{limits, proto};

/// String tensors that are probed at once, to hide latency.
const OVERLAP: usize = 8;

/// How a sparse tensor is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SparseForm {
    /// As the tensors `indices`, `values` and `dense_shape`.
    Triple,
    /// As three strings, which hold those as messages.
    Serialized,
    /// As three such strings for each index of its first axis.
    SerializedRows,
}

impl SparseForm {
    /// What to call it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Triple => "indices, values and shape",
            Self::Serialized => "serialized",
            Self::SerializedRows => "serialized per row",
        }
    }
}

/// A sparse tensor that a checkpoint holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sparse {
    /// Its name.
    pub name: String,
    /// How it is stored.
    pub form: SparseForm,
    /// The names of the stored tensors that make it up.
    pub tensors: Vec<String>,
}

/// Finds the sparse tensors. Reads one element of each string tensor that has the shape of one.
pub async fn find(reader: &Reader, bundle: &Bundle, kinds: &[TensorKind]) -> Vec<Sparse> {
    let dense = || {
        bundle.tensors.iter().zip(kinds).filter(|(_, kind)| **kind == TensorKind::Dense).map(|pair| pair.0)
    };
    let strings = dense().filter(|tensor| tensor.dtype == DType::String);
    let probes = stream::iter(strings).map(|tensor| serialized(reader, tensor)).buffered(OVERLAP);
    let mut found: Vec<Sparse> = probes.collect::<Vec<_>>().await.into_iter().flatten().collect();
    found.extend(dense().filter_map(|tensor| triple(bundle, tensor)));
    found.sort_by(|a, b| a.name.cmp(&b.name));
    found
}

fn triple(bundle: &Bundle, indices: &Tensor) -> Option<Sparse> {
    let stem = short_name(&indices.name).strip_suffix("indices")?;
    let name = if stem.is_empty() { "sparse" } else { stem.strip_suffix(['/', '_'])? };
    let ending = if indices.name.ends_with(VARIABLE_VALUE) { VARIABLE_VALUE } else { "" };
    let sibling = |part: &str| bundle.tensor(&format!("{stem}{part}{ending}"));
    let (values, shape) = (sibling("values")?, sibling("dense_shape")?);
    let [count, rank] = indices.shape[..] else { return None };
    let fits =
        [indices.dtype, shape.dtype] == [DType::Int64; 2] && values.shape == [count] && shape.shape == [rank];
    let tensors = [indices, values, shape].map(|tensor| tensor.name.to_string()).into();
    (fits && rank <= limits::RANK).then(|| Sparse { name: name.into(), form: SparseForm::Triple, tensors })
}

async fn serialized(reader: &Reader, tensor: &Tensor) -> Option<Sparse> {
    let form = match tensor.shape[..] {
        [3] => SparseForm::Serialized,
        [rows, 3] if rows > 0 => SparseForm::SerializedRows,
        _ => return None,
    };
    let shape = proto::Tensor::decode(&reader.read(&tensor.cells(), 2..3).await.ok()?.bytes[..]).ok()?;
    let fits = shape.dtype == DType::Int64.code() && shape.shape?.dim.len() == 1;
    fits.then(|| Sparse {
        name: short_name(&tensor.name).into(),
        form,
        tensors: vec![tensor.name.to_string()],
    })
}
