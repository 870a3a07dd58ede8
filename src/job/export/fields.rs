//! What is written for each row.

use serde::{Deserialize, Serialize};

use super::{ExportOptions, Format};
use crate::array::{Array, DType, Scalar};
use crate::ids::Labels;
use crate::table::{ColumnAt, IdKind, Role, Table};
use crate::{Result, bail};

pub(super) const ID: &str = "id";
pub(super) const ROW: &str = "row";
const PARTITION: &str = "partition";

/// Where a field's elements come from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Origin {
    Id,
    Column(ColumnAt),
    /// Whether the column has the row.
    Presence(ColumnAt),
    /// The figure that the row was ranked by, or another that is not stored.
    Score,
    /// The row's number in its tensor.
    Row,
    /// The partition that holds the row.
    Partition,
    /// The label with this number.
    Label(usize),
}

/// One field of a row, in a type that the format has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Field {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<u64>,
    pub origin: Origin,
}

impl Field {
    pub fn scalar(name: &str, dtype: DType, origin: Origin) -> Self {
        Self { name: name.into(), dtype, shape: Vec::new(), origin }
    }

    pub(crate) fn presence(at: ColumnAt) -> Self {
        Self::scalar("present", DType::Bool, Origin::Presence(at))
    }

    fn column(table: &Table, at: ColumnAt, format: Format) -> Self {
        let column = table.column(at);
        let dtype = format.holding(column.dtype);
        let parts = (column.dtype.is_complex() && !dtype.is_complex()).then_some(2);
        Self {
            name: column.name.clone(),
            dtype,
            shape: column.shape.iter().copied().chain(parts).collect(),
            origin: Origin::Column(at),
        }
    }

    pub fn width(&self) -> u64 {
        self.shape.iter().product()
    }
}

/// The fields that `request` asks for. For the Projector, the vector comes first.
pub(super) fn choose(table: &Table, request: &ExportOptions, labels: Option<&Labels>) -> Result<Vec<Field>> {
    let id_name = table.id_name();
    let id = Field::scalar(
        id_name,
        if table.key == DType::String { DType::String } else { DType::Int64 },
        Origin::Id,
    );
    let mut extras = extras(table, labels);
    extras.retain(|field| field.name != id_name);
    extras.retain(|field| match field.origin {
        Origin::Label(_) if request.columns.is_empty() => true,
        _ => request.columns.iter().any(|name| name.eq_ignore_ascii_case(&field.name)),
    });
    let is_score = |name: &String| request.score.as_ref() == Some(name) && !has_column(table, name);
    let is_stored = |name: &&String| {
        *name != ID
            && *name != id_name
            && !is_score(name)
            && !extras.iter().any(|field| name.eq_ignore_ascii_case(&field.name))
    };
    let named: Vec<String> = request.columns.iter().filter(is_stored).cloned().collect();
    let columns = if named.is_empty() && !request.columns.is_empty() {
        Vec::new()
    } else {
        table.columns_named(&named)?
    };
    let mut fields: Vec<Field> = columns.iter().map(|at| Field::column(table, *at, request.format)).collect();
    fields.extend(extras);
    let plain = match request.format {
        Format::Npy if request.columns.len() == 1 => fields.len() == 1,
        Format::Npy => {
            request.columns.is_empty()
                && request.tensor_shape.is_some()
                && request.score.is_none()
                && labels.is_none()
        }
        _ => false,
    };
    if plain {
        fields.truncate(1);
        return Ok(fields);
    }
    if let Some(name) = &request.score
        && fields.iter().all(|field| field.name != *name)
        && (request.format != Format::Npy || request.columns.len() != 1 || is_score(&request.columns[0]))
    {
        fields.push(Field::scalar(name, DType::Float64, Origin::Score));
    }
    if request.format != Format::Projector {
        fields.insert(0, id);
        return Ok(fields);
    }
    if request.columns.is_empty() {
        fields.retain(
            |field| !matches!(field.origin, Origin::Column(at) if table.column(at).role == Role::Slot),
        );
    }
    let vector = fields.iter().position(|field| field.width() > 1).unwrap_or(0);
    if fields.get(vector).is_none_or(|field| !field.dtype.is_real() || field.width() == 0)
        || fields.iter().filter(|field| field.width() != 1).count() > 1
    {
        bail!(
            BadRequest,
            "the Embedding Projector takes one column of vectors. Choose one, and any columns of single values as labels"
        );
    }
    if fields[vector].width() == 1 {
        bail!(
            BadRequest,
            "{} has one value in a row, and the Embedding Projector rejects a width of 1. Use CSV",
            fields[vector].name
        );
    }
    fields[..=vector].rotate_right(1);
    fields.insert(1, id);
    Ok(fields)
}

fn has_column(table: &Table, name: &str) -> bool {
    table.columns().any(|(_, column)| column.name == name)
}

/// The fields that are not stored: a tensor's row numbers, partitions, and labels.
fn extras(table: &Table, labels: Option<&Labels>) -> Vec<Field> {
    let is_taken = |name: &str| [ID, ROW].contains(&name) || has_column(table, name);
    let label = |(number, heading): (usize, &String)| {
        let name = if is_taken(heading) { format!("labels/{heading}") } else { heading.clone() };
        Field::scalar(&name, DType::String, Origin::Label(number))
    };
    let row = (table.id_kind != IdKind::Stored).then(|| Field::scalar(ROW, DType::Int64, Origin::Row));
    let is_label = labels
        .is_some_and(|labels| labels.headings.iter().any(|heading| heading.eq_ignore_ascii_case(PARTITION)));
    let partition = (!is_label && !is_taken(PARTITION))
        .then(|| Field::scalar(PARTITION, DType::Int64, Origin::Partition));
    row.into_iter()
        .chain(partition)
        .chain(labels.iter().flat_map(|labels| labels.headings.iter().enumerate().map(label)))
        .collect()
}

/// The columns that `fields` are read from, in their order.
pub(super) fn columns(fields: &[Field]) -> Vec<ColumnAt> {
    let column = |field: &Field| {
        if let Origin::Column(at) | Origin::Presence(at) = field.origin { Some(at) } else { None }
    };
    fields.iter().filter_map(column).collect()
}

/// The elements of `array` in `dtype`, which holds them exactly. Complex numbers become their two parts.
pub fn widen(array: Array, dtype: DType) -> Array {
    let Some(size) = dtype.size().filter(|_| array.dtype != dtype && !array.dtype.is_complex()) else {
        return Array { dtype, ..array };
    };
    let mut bytes = Vec::with_capacity(array.len() * size);
    for value in array.iter() {
        match value {
            Scalar::F32(value) => bytes.extend(value.to_le_bytes()),
            other => bytes.extend(&other.to_int().unwrap_or_default().to_le_bytes()[..size]),
        }
    }
    Array::from_bytes(dtype, bytes)
}
