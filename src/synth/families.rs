//! Writes a made-up table in each family's layout.

use std::ops::Range;

use super::rows::{BUCKETS, MODULUS};
use super::{Family, Fault, Stage, TableSpec, int64s, ranges};
use crate::Result;
use crate::array::{Array, DType};
use crate::format::tensorflow::bundle::write::{BundleWriter, Placement};
use crate::format::tensorflow::names::TFRA_FOLDER;
use crate::table::Rule;

/// Row numbers that are held at once. Partitions are written in groups of about this many.
const ROWS_PER_PASS: u64 = 1 << 25;
/// Elements that are made and written at a time.
const CHUNK_ELEMENTS: usize = 1 << 18;

pub(super) fn write(writer: &mut BundleWriter<'_>, table: &TableSpec, step: u64) -> Result<()> {
    let again = |fault: &Fault| match *fault {
        Fault::Duplicate(row) => Some((row, table.partition(row))),
        Fault::Stray(row) => Some((row, (table.partition(row) + 1) % table.parts())),
        _ => None,
    };
    let stored = || {
        table
            .row_numbers()
            .map(|row| (row, table.partition(row)))
            .chain(table.faults.iter().filter_map(again))
    };
    let mut counts = vec![0; table.parts() as usize];
    stored().for_each(|(_, partition)| counts[partition as usize] += 1);
    let extents = ranges(&counts);
    let total = counts.iter().sum();
    let numbers: Vec<usize> = (0..counts.len()).collect();
    for group in
        numbers.chunk_by(|a, b| extents[*a].start / ROWS_PER_PASS == extents[*b].start / ROWS_PER_PASS)
    {
        let mut lists: Vec<Vec<u32>> =
            group.iter().map(|number| Vec::with_capacity(counts[*number] as usize)).collect();
        for (row, partition) in stored() {
            if let Some(list) = (partition as usize).checked_sub(group[0]).and_then(|at| lists.get_mut(at)) {
                list.push(row as u32);
            }
        }
        for (number, mut rows) in group.iter().zip(lists) {
            table.order(&mut rows);
            MadePartition {
                table,
                step,
                number: *number as u32,
                rows: &rows,
                extent: extents[*number].clone(),
                total,
            }
            .write(writer)?;
        }
    }
    Ok(())
}

struct MadePartition<'a> {
    table: &'a TableSpec,
    step: u64,
    number: u32,
    rows: &'a [u32],
    /// Its rows among the table's `total`.
    extent: Range<u64>,
    total: u64,
}

impl MadePartition<'_> {
    fn chunks<'a>(&'a self, make: impl Fn(&[u32]) -> Array + 'a) -> impl Iterator<Item = Array> + 'a {
        self.rows.chunks((CHUNK_ELEMENTS / self.table.dim.max(1) as usize).max(1)).map(make)
    }

    fn keys(&self) -> Box<dyn Iterator<Item = Array> + '_> {
        match self.table.string_keys {
            true => Box::new(std::iter::once(self.table.keys(self.rows))),
            false => Box::new(self.chunks(|rows| self.table.keys(rows))),
        }
    }

    fn values(&self, column: usize) -> impl Iterator<Item = Array> {
        self.chunks(move |rows| self.table.values(column, rows))
    }

    /// Pairs each column's number with its name among `names`.
    fn columns(&self, names: [&'static str; 3]) -> impl Iterator<Item = (usize, &'static str)> {
        names.into_iter().enumerate().take(self.table.column_count())
    }

    /// Calls `write` for each column that has ids of its own, with this partition as that column has it.
    fn each_column(
        &self,
        names: [&'static str; 3],
        mut write: impl FnMut(&MadePartition<'_>, usize, &str) -> Result<()>,
    ) -> Result<()> {
        self.columns(names).try_for_each(|(column, name)| {
            let rows = &self.table.slot_rows(column, self.number, self.rows);
            write(&MadePartition { rows, extent: self.extent.clone(), ..*self }, column, name)
        })
    }

    fn whole(
        &self,
        writer: &mut BundleWriter<'_>,
        name: &str,
        dtype: DType,
        shape: &[u64],
        chunks: impl IntoIterator<Item = Array>,
    ) -> Result<()> {
        writer.add(&Placement::whole(name, dtype, shape, self.number), chunks)
    }

    /// Writes the ids and one column, under names that start with `stem`.
    fn pair(&self, writer: &mut BundleWriter<'_>, stem: &str, column: usize) -> Result<()> {
        let rows = self.rows.len() as u64;
        let key = if self.table.string_keys { DType::String } else { DType::Int64 };
        self.whole(writer, &format!("{stem}keys"), key, &[rows], self.keys())?;
        self.whole(
            writer,
            &format!("{stem}values"),
            self.table.dtype,
            &[rows, self.table.dim],
            self.values(column),
        )
    }

    fn write(&self, writer: &mut BundleWriter<'_>) -> Result<()> {
        match self.table.family {
            Family::HashTable | Family::Hollow => {
                self.sliced(writer, Some(Rule::usual_range(MODULUS, self.table.parts(), self.number.into())))
            }
            Family::Dense => self.sliced(writer, None),
            Family::EmbeddingVariable => self
                .each_column(["", "/Adam", "/Adam_1"], |partition, column, name| {
                    partition.embedding_variable(writer, column, name)
                }),
            Family::Tfra | Family::TfraSideFiles => self
                .each_column(["", "/Adam/m", "/Adam/v"], |partition, column, name| {
                    partition.tfra(writer, column, name)
                }),
            Family::LookupTable => self.pair(writer, &format!("{}-", self.table.name), 0),
        }
    }

    fn sliced(&self, writer: &mut BundleWriter<'_>, buckets: Option<Range<u64>>) -> Result<()> {
        let mut slice = |ending: &str, dtype, shape: &[u64], chunks: &mut dyn Iterator<Item = Array>| {
            let name = format!("{}{ending}", self.table.name);
            let extents = Some(Vec::from([self.extent.clone()]));
            writer.add(
                &Placement {
                    extents,
                    buckets: buckets.clone(),
                    ..Placement::whole(&name, dtype, shape, self.number)
                },
                chunks,
            )
        };
        if buckets.is_some() {
            slice("/ids", DType::Int64, &[self.total], &mut self.keys())?;
        }
        let names =
            if buckets.is_some() { ["", "/slots/Adam", "/slots/Adam_1"] } else { ["", "/Adam", "/Adam_1"] };
        self.columns(names).try_for_each(|(column, name)| {
            slice(name, self.table.dtype, &[self.total, self.table.dim], &mut self.values(column))
        })
    }

    fn embedding_variable(&self, writer: &mut BundleWriter<'_>, column: usize, name: &str) -> Result<()> {
        let table = self.table;
        let rows = [self.rows.len() as u64];
        let start = |bucket| {
            self.rows.partition_point(|row| table.id((*row).into()).code() % BUCKETS < bucket) as i32
        };
        let offsets =
            Array::from_bytes(DType::Int32, (0..=BUCKETS).map(start).flat_map(i32::to_le_bytes).collect());
        let variable = format!("{}/part_{}{name}", table.name, self.number);
        let [stem, offsets_stem] = match table.stage {
            Stage::Delta => ["-sparse_incr_", "-incr_"],
            _ => ["-", "-"],
        }
        .map(|joint| format!("{variable}{joint}"));
        self.pair(writer, &stem, column)?;
        let versions =
            self.chunks(|rows| int64s(rows.iter().map(|row| table.version((*row).into(), self.step))));
        self.whole(writer, &format!("{stem}versions"), DType::Int64, &rows, versions)?;
        let frequencies = self.chunks(|rows| int64s(rows.iter().map(|row| table.frequency((*row).into()))));
        self.whole(writer, &format!("{stem}freqs"), DType::Int64, &rows, frequencies)?;
        self.whole(
            writer,
            &format!("{offsets_stem}partition_offset"),
            DType::Int32,
            &[BUCKETS as u64 + 1],
            [offsets],
        )
    }

    fn tfra(&self, writer: &mut BundleWriter<'_>, column: usize, name: &str) -> Result<()> {
        let variable = format!("{}{name}", self.table.name);
        let shard = format!("{}_mht_{}of{}", variable.replace('/', "_"), self.number + 1, self.table.parts());
        let scope = if column == 0 { &variable } else { &name[name.len() - 1..] };
        if self.table.family == Family::Tfra {
            return self.pair(writer, &format!("{scope}/{shard}-"), column);
        }
        let flag = Array::from_bytes(DType::Bool, vec![1]);
        self.whole(writer, &format!("{scope}/{shard}-shard_upsert_restore"), DType::Bool, &[], [flag])?;
        for (ending, chunks) in [("keys", self.keys()), ("values", Box::new(self.values(column)))] {
            let path = format!("{TFRA_FOLDER}-{}/{shard}_rank0_size1-{ending}", self.step);
            chunks
                .chain([Array::new(DType::UInt8)])
                .try_for_each(|chunk| writer.sink.append(&path, &chunk.bytes))?;
        }
        Ok(())
    }
}
