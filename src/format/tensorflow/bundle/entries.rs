//! Turns index entries into tensors, checking every number that they declare.

use std::sync::Arc;

use super::index::Index;
use super::slice_key;
use crate::array::DType;
use crate::problem::{Problem, ProblemKind};
use crate::storage::File;
use crate::stored::whole::WholeEncoding;
use crate::stored::{Cells, Checksum, DataFile, Layout, Segment, Tile};
use crate::table::{StoredSlice, Tensor};
use crate::{Result, bail, error, limits, proto, text};

/// Leaves room to multiply an element count by an element size, and to add an offset.
const MOST_ELEMENTS: u64 = 1 << 58;

pub(super) fn tensors(
    index: &Index,
    shards: &[Arc<DataFile>],
    file: &File,
    problems: &mut Vec<Problem>,
) -> Vec<Tensor> {
    let mut tensors = Vec::with_capacity(index.heads().len());
    let mut next_slice = 0;
    for (key, head, place) in index.heads() {
        let name: Arc<str> = String::from_utf8_lossy(key).into();
        let dtype = DType::from_code(head.as_ref().map_or(0, |head| head.dtype));
        let tensor = head
            .and_then(|head| build(&name, key, (&head, place), (index, &mut next_slice), shards))
            .unwrap_or_else(|reason| Tensor::unreadable(name.clone(), dtype, reason.within(&name)));
        let fault = tensor.slices.iter().find_map(|slice| match &slice.tile.cells.layout {
            Layout::Unreadable(reason) => Some(reason),
            _ => None,
        });
        if let Some(reason) = fault {
            let advice = "This tensor cannot be restored. Use an earlier checkpoint; the other tensors can be read here.";
            let message = format!("{} has a bad entry: {reason}", file.name());
            problems.push(
                Problem::error(ProblemKind::BadEntry, message, advice).in_file(&file.path).about(&name),
            );
        }
        tensors.push(tensor);
    }
    tensors.sort_by(|a, b| a.name.cmp(&b.name));
    tensors
}

fn build(
    name: &Arc<str>,
    key: &[u8],
    (head, place): (&proto::Entry, &proto::EntryPlace),
    (index, next_slice): (&Index, &mut usize),
    shards: &[Arc<DataFile>],
) -> Result<Tensor> {
    limits::check("slices", head.slices.len() as u64, limits::SLICES)?;
    let dtype = DType::from_code(head.dtype);
    let shape = dims(head.shape.as_ref())?;
    let hashed = head.is_hash_table;
    let unmerged = hashed && shape.first() == Some(&0) && !head.slices.is_empty();
    let cells = |entry: Result<&proto::EntryPlace>, shape: &[u64]| {
        let len = shape.iter().product();
        let layout = entry.and_then(|entry| layout(name, entry, dtype, len, shards));
        Cells { dtype, len, layout: layout.unwrap_or_else(|reason| Layout::Unreadable(reason.within(name))) }
    };
    let mut slices = Vec::with_capacity(head.slices.len().max(1));
    for slice in &head.slices {
        let (start, slice_shape) = extents(slice, &shape, unmerged)?;
        let buckets = hashed.then(|| buckets(slice)).transpose()?;
        let slice_key = match unmerged {
            true => slice_key::encode(key, [(slice.hash_slice_begin, slice.hash_slice_length)]),
            false => slice_key::of(key, slice),
        };
        let entry = index
            .slice(&slice_key, next_slice)
            .ok_or_else(|| error!(Damaged, "its slice at {} has no entry", text::shape(&start)));
        slices.push(StoredSlice {
            tile: Tile { cells: cells(entry, &slice_shape), start, shape: slice_shape },
            buckets,
        });
    }
    // A hash table with no ids has neither slices nor a checksum.
    if head.slices.is_empty() && !(hashed && shape.first() == Some(&0)) {
        slices.push(StoredSlice::whole(&shape, cells(Ok(place), &shape)));
    }
    let mut tensor = Tensor { name: name.clone(), dtype, shape, hashed, unmerged, slices };
    tensor.order_slices();
    element_count(&tensor.shape)?;
    Ok(tensor)
}

/// A shape message's dimensions, checked.
pub(super) fn dims(shape: Option<&proto::Shape>) -> Result<Vec<u64>> {
    let sizes: Vec<i64> = shape.iter().flat_map(|shape| &shape.dim).map(|dim| dim.size).collect();
    limits::check("dimensions", sizes.len() as u64, limits::RANK)?;
    let dims: Result<Vec<u64>, _> = sizes.iter().map(|size| u64::try_from(*size)).collect();
    let dims = dims.map_err(|_| {
        error!(Damaged, "expected a shape with no negative size, found {}", text::shape(&sizes))
    })?;
    element_count(&dims)?;
    Ok(dims)
}

/// Checks that the product of `dims`, or of any of them, is far from overflowing.
fn element_count(dims: &[u64]) -> Result<()> {
    match dims.iter().try_fold(1u64, |product, dim| product.checked_mul((*dim).max(1))) {
        Some(..=MOST_ELEMENTS) => Ok(()),
        _ => bail!(Damaged, "the shape {} has more elements than any file can hold", text::shape(dims)),
    }
}

/// A slice's start and shape. Before the merge a hash table's head has no rows, so those are not bounded.
pub(super) fn extents(slice: &proto::Slice, whole: &[u64], unmerged: bool) -> Result<(Vec<u64>, Vec<u64>)> {
    if slice.extent.len() != whole.len() {
        bail!(Damaged, "expected slices of {} dimensions, found one of {}", whole.len(), slice.extent.len());
    }
    let extent = |(axis, (extent, dim)): (usize, (&proto::Extent, &u64))| {
        let Some(length) = extent.length.filter(|length| *length != -1) else { return Ok((0, *dim)) };
        match (u64::try_from(extent.start), u64::try_from(length)) {
            (Ok(start), Ok(length)) if start + length <= *dim || unmerged && axis == 0 => Ok((start, length)),
            _ => bail!(
                Damaged,
                "a slice of {length} from {} lies outside the shape {}",
                extent.start,
                text::shape(whole)
            ),
        }
    };
    let mut start = Vec::with_capacity(whole.len());
    let mut shape = Vec::with_capacity(whole.len());
    for extent in slice.extent.iter().zip(whole).enumerate().map(extent) {
        let (first, length) = extent?;
        start.push(first);
        shape.push(length);
    }
    element_count(&shape)?;
    Ok((start, shape))
}

fn buckets(slice: &proto::Slice) -> Result<std::ops::Range<u64>> {
    match (u64::try_from(slice.hash_slice_begin), u64::try_from(slice.hash_slice_length)) {
        (Ok(begin), Ok(length)) => Ok(begin..begin + length),
        _ => bail!(
            Damaged,
            "a slice has the hash range {}, {}",
            slice.hash_slice_begin,
            slice.hash_slice_length
        ),
    }
}

fn layout(
    name: &Arc<str>,
    entry: &proto::EntryPlace,
    dtype: DType,
    len: u64,
    shards: &[Arc<DataFile>],
) -> Result<Layout> {
    let (Ok(offset), Ok(size)) = (u64::try_from(entry.offset), u64::try_from(entry.size)) else {
        bail!(Damaged, "expected an offset and a size from 0 up, found {} and {}", entry.offset, entry.size);
    };
    // An empty tensor may name the shard that wrote nothing, and so has no file.
    let shard = usize::try_from(entry.shard_id).ok().and_then(|shard| shards.get(shard));
    let Some(data) = shard.or(shards.first().filter(|_| size == 0)) else {
        bail!(Damaged, "expected a shard below {}, found {}", shards.len(), entry.shard_id);
    };
    let segment = Segment {
        tensor: name.clone(),
        data: data.clone(),
        offset,
        len: size,
        checksum: Checksum::Masked(entry.crc32c),
    };
    Ok(match (dtype, dtype.size()) {
        (_, Some(width)) if len * width as u64 != size => {
            bail!(
                Damaged,
                "{len} elements of {dtype} take {} bytes, but its entry gives {size}",
                len * width as u64
            )
        }
        (_, Some(_)) => Layout::Packed(segment),
        (DType::String | DType::Variant, _) if len > size => {
            bail!(Damaged, "{len} elements do not fit in its {size} bytes")
        }
        (DType::String, _) => Layout::Strings(segment, None),
        (DType::Variant, _) => Layout::Whole(segment, WholeEncoding::Variants),
        _ => Layout::Whole(segment, WholeEncoding::Unknown),
    })
}
