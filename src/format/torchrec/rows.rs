//! Cuts tensors into the same ranges of rows, however their own chunks cut them.

use std::collections::BTreeSet;

use crate::stored::{Cells, Layout, Tile};
use crate::table::{StoredSlice, Tensor};
use crate::{Result, error, limits};

/// The rows at which the chunks of `tensor` start and end, in order.
pub(super) fn cuts(tensor: &Tensor) -> Vec<u64> {
    let tiles = tensor.slices.iter().map(|slice| &slice.tile);
    let ends = tiles.flat_map(|tile| [tile.start[0], tile.start[0] + tile.shape[0]]);
    BTreeSet::from_iter(ends.chain([0, tensor.rows()])).into_iter().collect()
}

/// The elements of `tensor` between each two of `cuts`, which reach from its first row past its last.
pub(super) fn between(tensor: &Tensor, cuts: &[u64]) -> Result<Vec<Cells>> {
    let mut parts = vec![Vec::new(); cuts.len() - 1];
    let mut count = 0;
    for StoredSlice { tile, .. } in tensor.slices.iter().filter(|slice| slice.tile.cells.len > 0) {
        let (first, end) = (tile.start[0], tile.start[0] + tile.shape[0]);
        let width = tile.cells.len / tile.shape[0];
        for part in (cuts.partition_point(|cut| *cut <= first) - 1..).take_while(|part| cuts[*part] < end) {
            count += 1;
            limits::check("chunks", count, limits::SLICES).map_err(|reason| reason.within(&tensor.name))?;
            let rows = first.max(cuts[part])..end.min(cuts[part + 1]);
            parts[part].push(Tile {
                start: [&[rows.start - cuts[part]], &tile.start[1..]].concat(),
                shape: [&[rows.end - rows.start], &tile.shape[1..]].concat(),
                cells: tile.cells.stretch((rows.start - first) * width..(rows.end - first) * width)?,
            });
        }
    }
    let join = |(mut tiles, rows): (Vec<Tile>, &[u64])| {
        let shape = [&[rows[1] - rows[0]], tensor.row_shape()].concat();
        let len = shape.iter().product();
        if tiles.iter().fold(0, |sum: u64, tile| sum.saturating_add(tile.cells.len)) < len {
            let reason = error!(
                Damaged,
                "no chunk holds some of the rows {}..{} of {}", rows[0], rows[1], tensor.name
            );
            Cells::unreadable(tensor.dtype, len, reason)
        } else if tiles.len() == 1 {
            tiles.remove(0).cells
        } else {
            Cells { dtype: tensor.dtype, len, layout: Layout::Tiles(shape, tiles) }
        }
    };
    Ok(parts.into_iter().zip(cuts.windows(2)).map(join).collect())
}

/// A slot that has all `rows` of one column chunk after those of another, as a matrix with a column for each.
pub(super) fn side_by_side(slot: &Tensor, rows: u64) -> Result<Tensor> {
    let columns = slot.rows() / rows;
    let cuts =
        Vec::from_iter(BTreeSet::from_iter((0..=columns).map(|column| column * rows).chain(cuts(slot))));
    let slice = |(cells, start): (Cells, &u64)| StoredSlice {
        tile: Tile { start: vec![start % rows, start / rows], shape: vec![cells.len, 1], cells },
        buckets: None,
    };
    let slices = between(slot, &cuts)?.into_iter().zip(&cuts).map(slice).collect();
    Ok(Tensor::of_slices(slot.name.clone(), slot.dtype, &[rows, columns], slices))
}
