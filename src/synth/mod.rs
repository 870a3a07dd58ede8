//! Writes made-up checkpoints in the real formats, for the sample, tests and benchmarks.
//!
//! Every id and value is a function of a row's number, so any size can be written, and checked, without being
//! held in memory.

mod catalogue;
mod families;
mod hollow;
mod rows;
mod sample;

use std::ops::Range;

pub use catalogue::{Catalogue, MATRIX};
pub use rows::{Fault, SlotIds, Stage, TableSpec, id};
pub use sample::{SAMPLE_LABELS, sample};

use crate::array::{Array, DType};
use crate::format::tensorflow::bundle::write::{BundleWriter, FileSink, Placement};
use crate::format::tensorflow::names::DELTA_FOLDER;
use crate::storage::split_path;
use crate::{Result, bail, limits};

/// Row numbers are held as `u32`, except in a hollow table, which holds none.
const MOST_ROWS: u64 = 4_000_000_000;
const MOST_HOLLOW_ROWS: u64 = 100_000_000_000;
/// Each needs a bucket.
const MOST_PARTITIONS: u32 = rows::MODULUS as u32;

/// The ways in which tables can be written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(all(feature = "cli", not(target_arch = "wasm32")), derive(clap::ValueEnum))]
pub enum Family {
    /// DeepRec's HashTable.
    #[default]
    HashTable,
    /// DeepRec's EmbeddingVariable, with frequencies and versions.
    EmbeddingVariable,
    /// TFRA, in the bundle.
    Tfra,
    /// TFRA, in side files.
    TfraSideFiles,
    /// A stock mutable lookup table, which has no partitions or slots.
    LookupTable,
    /// A dense matrix, sliced by row.
    Dense,
    /// A hash table of any size in sparse files: all zeros, but for each partition's last row.
    Hollow,
}

/// A checkpoint to write.
#[derive(Clone, Debug)]
pub struct Spec {
    /// Its training step, which names it.
    pub step: u64,
    /// Its tables.
    pub tables: Vec<TableSpec>,
    /// Its dense float32 tensors, by name and shape.
    pub dense: Vec<(String, Vec<u64>)>,
    /// Its matrix with a vocabulary, if it has one.
    pub catalogue: Option<Catalogue>,
}

impl Spec {
    /// The prefix of its files.
    pub fn prefix(&self) -> String {
        match self.is_delta() {
            true => format!("{DELTA_FOLDER}/incremental_model.ckpt-{}", self.step),
            false => format!("model.ckpt-{}", self.step),
        }
    }

    fn is_delta(&self) -> bool {
        self.tables.iter().any(|table| table.stage == Stage::Delta)
    }

    /// The path of the file that is to hold its [state](Spec::state).
    pub fn state_path(&self) -> String {
        format!("{}checkpoint", split_path(&self.prefix()).0)
    }

    /// Writes the checkpoint, with a shard for each partition. The state file is left to [`Spec::state`].
    pub fn write(&self, sink: &mut dyn FileSink) -> Result<()> {
        if let Some(catalogue) = self.catalogue {
            sink.append(&format!("{}.meta", self.prefix()), &catalogue.graph())?;
        }
        self.write_with(BundleWriter::new(
            sink,
            &self.prefix(),
            self.tables.iter().map(|table| table.partitions).max().unwrap_or(1),
        ))
    }

    /// Writes the checkpoint through `writer`, which has a shard for each partition.
    pub fn write_with(&self, mut writer: BundleWriter<'_>) -> Result<()> {
        for table in &self.tables {
            validate(table)?;
        }
        writer.add(&Placement::whole("global_step", DType::Int64, &[], 0), [int64s([self.step as i64])])?;
        for (number, (name, shape)) in (0..).zip(&self.dense) {
            let values = (0..shape.iter().product()).map(|index: u64| {
                rows::noise(number << 40 | index) * 0.2
                    + rows::noise(self.step << 44 | number << 32 | index) * 0.004
            });
            let array = Array::from_bytes(DType::Float32, values.flat_map(f32::to_le_bytes).collect());
            writer.add(&Placement::whole(name, DType::Float32, shape, 0), [array])?;
        }
        if let Some(catalogue) = self.catalogue {
            catalogue.write_matrix(&mut writer, self.step)?;
        }
        for table in &self.tables {
            match table.family {
                Family::Hollow => hollow::write(&mut writer, table)?,
                _ => families::write(&mut writer, table, self.step)?,
            }
        }
        writer.finish()
    }

    /// The content of a file `checkpoint` that names this one as the newest.
    pub fn state(&self) -> String {
        format!(
            "model_checkpoint_path: \"{0}\"\nall_model_checkpoint_paths: \"{0}\"\n",
            split_path(&self.prefix()).1
        )
    }
}

fn validate(table: &TableSpec) -> Result<()> {
    limits::check(
        "rows",
        table.rows,
        if table.family == Family::Hollow { MOST_HOLLOW_ROWS } else { MOST_ROWS },
    )?;
    limits::check("bytes in a row", table.dim.saturating_mul(4), limits::ROW_BYTES)?;
    if !(1..=MOST_PARTITIONS).contains(&table.partitions) {
        bail!(BadRequest, "expected 1 to {MOST_PARTITIONS} partitions, found {}", table.partitions);
    } else if !matches!(table.dtype, DType::Float32 | DType::Float16 | DType::BFloat16 | DType::Float64) {
        bail!(BadRequest, "expected values of float32, float16, bfloat16 or float64, found {}", table.dtype);
    } else if table.string_keys && !matches!(table.family, Family::Tfra | Family::LookupTable) {
        bail!(BadRequest, "only the families tfra and lookup-table have string keys");
    } else if table.stage == Stage::Delta && table.family != Family::EmbeddingVariable {
        bail!(BadRequest, "only the family embedding-variable has deltas");
    } else if table.slot_ids != SlotIds::Same
        && !matches!(table.family, Family::EmbeddingVariable | Family::Tfra | Family::TfraSideFiles)
    {
        bail!(
            BadRequest,
            "only the slots of embedding-variable, tfra and tfra-side-files have ids of their own"
        );
    }
    Ok(())
}

fn int64s(values: impl IntoIterator<Item = i64>) -> Array {
    Array::from_bytes(DType::Int64, values.into_iter().flat_map(i64::to_le_bytes).collect())
}

/// Consecutive ranges of the given lengths.
fn ranges(lengths: &[u64]) -> Vec<Range<u64>> {
    lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end)).collect()
}
