//! TorchRec's tables. It has no format of its own: a table is a matrix, and other tensors belong to it by name.

mod remapper;
mod rows;

use std::collections::{BTreeMap, BTreeSet};

use remapper::Remapper;

use super::found::{Found, TensorKind};
use super::saves::{Save, SaveFormat};
use super::slots::Slot;
use super::torch::state::State;
use super::{Bundle, torch};
use crate::array::DType;
use crate::stored::{Cells, Reader};
use crate::table::{
    Column, IdKind, Markers, Partition, Role, Routing, Rule, Run, Spread, Store, Table, Tensor, VALUES,
};
use crate::{Result, limits, text};

/// What the name of a table's weights, `<collection>.<kind>.<table>.weight`, says.
struct Name<'a> {
    /// All but the `.weight`.
    whole: &'a str,
    /// With its closing dot.
    collection: &'a str,
    table: &'a str,
    is_pooled: bool,
}

impl<'a> Name<'a> {
    fn of(weights: &'a Tensor) -> Option<Self> {
        let whole = weights
            .name
            .strip_suffix(".weight")
            .filter(|_| weights.shape.len() == 2 && weights.elements() > 0)?;
        let (rest, table) = whole.rsplit_once('.')?;
        let pooled = rest.strip_suffix("embedding_bags");
        let collection = pooled.or_else(|| rest.strip_suffix("embeddings"))?;
        (collection.is_empty() || collection.ends_with(['.', '/'])).then_some(Self {
            whole,
            collection,
            table,
            is_pooled: pooled.is_some(),
        })
    }

    /// The name of `slot` without the table's, which a fused optimizer puts before it.
    fn fused<'b>(&self, slot: &'b Slot) -> Option<&'b str> {
        slot.name.strip_prefix(self.table)?.strip_prefix('.')
    }
}

/// Finds the tables in `bundle`, and takes their slots out of `state`.
pub(super) async fn recognise(
    reader: &Reader,
    saves: &[Save],
    bundle: &Bundle,
    state: &mut State,
    found: &mut Found,
) -> Result<()> {
    let mut slots: BTreeMap<_, Vec<Slot>> = BTreeMap::new();
    std::mem::take(&mut state.slots)
        .into_iter()
        .for_each(|slot| slots.entry(slot.variable.clone()).or_default().push(slot));
    let is_distributed = saves.iter().any(|save| save.format == SaveFormat::Distributed);
    let is_easyrec = saves.iter().any(|save| save.prefix == "model/");
    for weights in found.unclaimed(bundle) {
        let Some(name) = Name::of(weights) else { continue };
        let remapper = Remapper::of(bundle, &name, weights);
        let is_fused = slots.get(&weights.name).into_iter().flatten().any(|slot| name.fused(slot).is_some());
        // Other models have a module called `embeddings` too.
        if !(is_distributed || name.is_pooled || is_fused || remapper.is_some())
            || bundle.tensor(name.whole).is_some()
        {
            continue;
        }
        let (mut table, used) =
            plain(bundle, &name, weights, slots.entry(weights.name.clone()).or_default())?;
        if let Some(remapper) = &remapper {
            table = remapper.key(reader, table, weights, is_easyrec, &mut found.problems).await?;
        }
        for tensor in used.into_iter().chain(remapper.iter().flat_map(Remapper::buffers)) {
            found.claim(bundle, tensor, TensorKind::InTable);
        }
        found.tables.push(table);
    }
    state.slots = slots.into_values().flatten().collect();
    Ok(())
}

/// The table whose ids are the row numbers of `weights`, and the tensors that it uses. It takes those of `slots`
/// that have its rows.
fn plain<'a>(
    bundle: &'a Bundle,
    name: &Name<'_>,
    weights: &'a Tensor,
    slots: &mut Vec<Slot>,
) -> Result<(Table, Vec<&'a Tensor>)> {
    let cuts = rows::cuts(weights);
    let column_chunks =
        BTreeSet::from_iter(weights.slices.iter().map(|slice| slice.tile.start[1])).len() as u64;
    let mut columns = vec![Column::new(VALUES, Role::Values, weights.dtype, weights.row_shape())];
    let mut cells = vec![rows::between(weights, &cuts)?];
    let mut used = vec![weights];
    let mut notes = Vec::new();
    let mut caveat = None;
    for slot in std::mem::take(slots) {
        let Some(stored) = bundle.tensor(&slot.tensor) else { continue };
        let called = name.fused(&slot).unwrap_or(&slot.name);
        let tensor = match stored.shape[..] {
            [rows, ..] if rows == weights.rows() => stored.clone(),
            [len]
                if len > 0
                    && len % weights.rows() == 0
                    && len / weights.rows() <= weights.shape[1].min(limits::SLICES) =>
            {
                caveat = Some(format!(
                    "{called} has a number for each column chunk, so a restore with another number of those fails with ValueError."
                ));
                rows::side_by_side(stored, weights.rows())?
            }
            _ => {
                notes.push(format!(
                    "The slot {called} has other rows, so it is no column here. It is the tensor {}.",
                    stored.name
                ));
                slots.push(slot);
                continue;
            }
        };
        columns.push(Column::new(called, Role::Slot, tensor.dtype, tensor.row_shape()));
        cells.push(rows::between(&tensor, &cuts)?);
        used.push(stored);
    }
    let run = |(number, rows): (usize, &[u64])| {
        Run::new(
            number,
            Cells::counting(rows[0]..rows[1]),
            cells.iter().map(|column| Some(column[number].clone())).collect(),
        )
    };
    let runs: Vec<Run> = cuts.windows(2).enumerate().map(run).collect();
    let partition = |(rows, values): (&[u64], &Cells)| {
        let ranks =
            BTreeSet::from_iter(values.segments().into_iter().filter_map(|segment| segment.data.shard));
        let server = (!ranks.is_empty())
            .then(|| format!("{} {}", if ranks.len() > 1 { "ranks" } else { "rank" }, text::join(ranks)));
        Partition { label: None, buckets: Some(rows[0]..rows[1]), server }
    };
    let partitions = cuts.windows(2).zip(&cells[0]).map(partition).collect();
    let stores = vec![Store::new(columns, runs, Markers::None)];
    let mut table = Table::new(
        name.whole,
        "TorchRec table",
        DType::Int64,
        partitions,
        Routing::stated(Some(Rule::RowNumbers)),
        stores,
    );
    table.id_kind = IdKind::RowNumbers;
    table.restore.spread = Spread::ByRows;
    table.restore.outcomes = torch::outcomes();
    table.restore.caveat = caveat;
    table.notes = notes;
    if column_chunks > 1 {
        table.settings.push(("column chunks".into(), column_chunks.to_string()));
    }
    Ok((table, used))
}
