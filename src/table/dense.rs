//! An ordinary tensor as a table whose ids are row numbers, so that every job works on it.

use super::{Column, Markers, Partition, Role, Routing, Rule, Run, Store, Table, Tensor, VALUES};
use crate::array::DType;
use crate::stored::{Cells, Tile};

/// Jobs hold whole rows, so a tensor with larger ones is cut along further axes.
pub(crate) const LARGEST_ROW_BYTES: u64 = 1 << 20;

/// `tensor` with a row for each index of its first axis, or of as many leading axes as keep a row small.
pub fn table(tensor: &Tensor) -> Table {
    with_slots(tensor, [])
}

/// The [`table`] of `tensor`, with a column for each of the named `slots` that has the same rows.
pub(crate) fn with_slots<'a>(
    tensor: &Tensor,
    slots: impl IntoIterator<Item = (&'a str, &'a Tensor)>,
) -> Table {
    let size = tensor.dtype.size().unwrap_or(super::TYPICAL_STRING_BYTES) as u64;
    let rank = tensor.shape.len();
    let small = |axes: &usize| tensor.shape[*axes..].iter().product::<u64>() * size <= LARGEST_ROW_BYTES;
    let axes = (rank.min(1)..=rank).find(small).unwrap_or(rank);
    let same_rows =
        |(_, slot): &(&str, &Tensor)| slot.shape.len() >= axes && tensor.shape.starts_with(&slot.shape);
    let (slots, unlike): (Vec<_>, Vec<_>) = slots.into_iter().partition(same_rows);
    let mut columns = vec![Column::new(VALUES, Role::Values, tensor.dtype, &tensor.shape[axes..])];
    columns.extend(
        slots.iter().map(|(name, slot)| Column::new(name, Role::Slot, slot.dtype, &slot.shape[axes..])),
    );
    let tensors = || std::iter::once(tensor).chain(slots.iter().map(|(_, slot)| *slot));
    let rows_per_index: u64 = tensor.shape[rank.min(1)..axes].iter().product();
    let cut_alike = |all: &Vec<Vec<&Tile>>| {
        all.iter()
            .all(|tiles| tiles.iter().map(|tile| tile.shape[0]).eq(all[0].iter().map(|tile| tile.shape[0])))
    };
    // Each slice is then a run, so that a damaged one spares the others.
    let tiles = tensors().map(row_tiles).collect::<Option<_>>().filter(cut_alike);
    let pieces: Vec<(u64, u64, Vec<_>)> = match tiles {
        Some(all) => {
            let piece = |(number, tile): (usize, &&Tile)| {
                let cells = all.iter().map(|tiles| Some(tiles[number].cells.clone())).collect();
                (tile.start[0] * rows_per_index, tile.shape[0] * rows_per_index, cells)
            };
            all[0].iter().enumerate().map(piece).collect()
        }
        None => {
            vec![(0, tensor.rows() * rows_per_index, tensors().map(|tensor| Some(tensor.cells())).collect())]
        }
    };
    let mut partitions = Vec::new();
    let mut runs = Vec::new();
    for (first, rows, cells) in pieces {
        let keys = Cells::counting(first..first + rows);
        runs.push(Run::new(partitions.len(), keys, cells));
        partitions.push(Partition { buckets: Some(first..first + rows), ..Partition::default() });
    }
    let stores = vec![Store::new(columns, runs, Markers::None)];
    let mut table = Table::new(
        &tensor.name,
        "tensor",
        DType::Int64,
        partitions,
        Routing::stated(Some(Rule::RowNumbers)),
        stores,
    );
    table.id_kind = super::IdKind::RowNumbers;
    for (name, slot) in unlike {
        table.notes.push(format!(
            "The slot {name} has other rows, so it is no column here. It is the tensor {}.",
            slot.name
        ));
    }
    if axes > 1 {
        table.notes.push(format!(
            "Row numbers count through the first {axes} axes, because whole rows would be too large."
        ));
    }
    table
}

/// The slices of `tensor` in order, if they cut only its first axis and cover it once.
fn row_tiles(tensor: &Tensor) -> Option<Vec<&Tile>> {
    let mut tiles: Vec<&Tile> = tensor.slices.iter().map(|slice| &slice.tile).collect();
    tiles.sort_by_key(|tile| tile.start.first().copied());
    let by_row = !tensor.shape.is_empty() && tiles.iter().all(|tile| tile.shape[1..] == *tensor.row_shape());
    (by_row && tensor.flaw().is_none()).then_some(tiles)
}
