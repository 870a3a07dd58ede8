//! An ordinary tensor as a table whose ids are row numbers, so that every job works on it.

use crate::array::DType;
use crate::bundle::Tensor;
use crate::stored::{Cells, Layout};
use crate::table::{Column, Markers, Partition, Role, Routing, Rule, Run, Store, Table, VALUES};

/// Jobs hold whole rows, so a tensor with larger ones is cut along further axes.
const LARGEST_ROW_BYTES: u64 = 1 << 20;

/// `tensor` with a row for each index of its first axis, or of as many leading axes as keep a row small.
pub fn table(tensor: &Tensor) -> Table {
    let size = tensor.dtype.size().unwrap_or(32) as u64;
    let rank = tensor.shape.len();
    let small = |axes: &usize| tensor.shape[*axes..].iter().product::<u64>() * size <= LARGEST_ROW_BYTES;
    let axes = (rank.min(1)..=rank).find(small).unwrap_or(rank);
    let column = Column::new(VALUES, Role::Values, tensor.dtype, &tensor.shape[axes..]);
    let rows_per_index: u64 = tensor.shape[rank.min(1)..axes].iter().product();
    let by_row = rank > 0 && tensor.slices.iter().all(|slice| slice.tile.shape[1..] == *tensor.row_shape());
    // Each slice is then a run, so that a damaged one spares the others.
    let pieces: Vec<(u64, u64, Cells)> = if by_row && tensor.flaw().is_none() {
        let mut tiles: Vec<_> = tensor.slices.iter().map(|slice| &slice.tile).collect();
        tiles.sort_by_key(|tile| tile.start[0]);
        tiles
            .iter()
            .map(|tile| (tile.start[0] * rows_per_index, tile.shape[0] * rows_per_index, tile.cells.clone()))
            .collect()
    } else {
        vec![(0, tensor.rows() * rows_per_index, tensor.cells())]
    };
    let (mut partitions, mut runs) = (Vec::new(), Vec::new());
    for (first, rows, cells) in pieces {
        let keys = Cells { dtype: DType::Int64, len: rows, layout: Layout::Counting(first) };
        runs.push(Run::new(partitions.len(), keys, vec![Some(cells)]));
        partitions.push(Partition { buckets: Some(first..first + rows), ..Partition::default() });
    }
    let stores = vec![Store::new(vec![column], runs, Markers::None)];
    let mut table = Table::new(
        &tensor.name,
        "tensor",
        DType::Int64,
        partitions,
        Routing::stated(Some(Rule::RowNumbers)),
        stores,
    );
    if axes > 1 {
        table.notes.push(format!(
            "Row numbers count through the first {axes} axes, because whole rows would be too large."
        ));
    }
    table
}
