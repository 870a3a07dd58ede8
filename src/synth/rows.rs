//! The ids and values of a made-up table.

use std::borrow::Cow;

use half::{bf16, f16};

use super::{Family, int64s};
use crate::array::{Array, DType, Id};
use crate::table::{Rule, ShardHash};

pub(super) const MODULUS: u64 = 65536;
/// The number of an EmbeddingVariable's buckets.
pub(super) const BUCKETS: i64 = 1000;

/// A table to write.
#[derive(Clone, Debug)]
pub struct TableSpec {
    /// Its name.
    pub name: String,
    /// How it is stored.
    pub family: Family,
    /// How many ids it has before any churn.
    pub rows: u64,
    /// The width of a row.
    pub dim: u64,
    /// How many partitions it has.
    pub partitions: u32,
    /// The type of its values.
    pub dtype: DType,
    /// Whether it has Adam's two slots.
    pub slots: bool,
    /// Whether its keys are strings.
    pub string_keys: bool,
    /// The percentage of ids that are moved into the first partition.
    pub skew: u64,
    /// How far training has come.
    pub stage: Stage,
    /// How its slots' ids differ from its own.
    pub slot_ids: SlotIds,
    /// What is wrong with it.
    pub faults: Vec<Fault>,
}

/// How far training has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// The first step.
    First,
    /// A later step: 1% of ids removed, 2% added and 10% changed, in another order.
    Churned,
    /// The same, with the rows in their old order.
    ChurnedInOrder,
    /// An incremental checkpoint on top of the first step: 10% of ids changed, and 1% added.
    Delta,
}

/// How the ids of a slot differ from its table's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(all(feature = "cli", not(target_arch = "wasm32")), derive(clap::ValueEnum))]
pub enum SlotIds {
    /// They are the same, in the same order.
    #[default]
    Same,
    /// The first id of the first partition is missing.
    LackOne,
    /// They are in another order.
    Shuffled,
}

/// Something to get wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// In this row, of this column (0 is the values), the first element is this.
    Value(u64, usize, f32),
    /// This row is stored twice.
    Duplicate(u64),
    /// This row is stored again, in the next partition.
    Stray(u64),
    /// This row is stored in the next partition.
    Misplaced(u64),
    /// This dimension of the values is zero in every row.
    DeadDimension(u64),
}

/// SplitMix64's finaliser: a bijection, so distinct rows get distinct ids.
fn mix(number: u64) -> u64 {
    let mixed = number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ mixed >> 31
}

/// The id of row number `row` of a hash table with no skew.
pub fn id(row: u64) -> i64 {
    mix(row) as i64
}

fn shuffle(rows: &mut [u32], seed: u64) {
    for index in 1..rows.len() {
        rows.swap(index, (mix(seed + index as u64) % (index as u64 + 1)) as usize);
    }
}

/// Bell-shaped noise between -1 and 1.
pub(super) fn noise(seed: u64) -> f32 {
    let bits = mix(seed);
    let sum = (bits & 0x1f_ffff) + (bits >> 21 & 0x1f_ffff) + (bits >> 42 & 0x1f_ffff);
    sum as f32 / (3 << 20) as f32 - 1.0
}

impl TableSpec {
    /// A sound hash table of float32 rows with Adam's slots.
    pub fn new(name: &str, rows: u64, dim: u64, partitions: u32) -> Self {
        Self {
            name: name.into(),
            family: Family::HashTable,
            rows,
            dim,
            partitions,
            dtype: DType::Float32,
            slots: true,
            string_keys: false,
            skew: 0,
            stage: Stage::First,
            slot_ids: SlotIds::Same,
            faults: Vec::new(),
        }
    }

    /// The numbers of the rows that exist.
    pub fn row_numbers(&self) -> impl Iterator<Item = u64> + use<> {
        let stage = if self.family == Family::Dense { Stage::First } else { self.stage };
        let rows = self.rows;
        let added = match stage {
            Stage::First => 0,
            Stage::Churned | Stage::ChurnedInOrder => rows / 50,
            Stage::Delta => rows / 100,
        };
        (0..rows + added).filter(move |row| match stage {
            _ if *row >= rows => true,
            Stage::First => true,
            Stage::Churned | Stage::ChurnedInOrder => row % 100 != 7,
            Stage::Delta => row % 10 == 3,
        })
    }

    /// Whether a row has changed since the first step.
    pub(crate) fn is_changed(&self, row: u64) -> bool {
        self.stage != Stage::First && row % 10 == 3
    }

    /// The id of a row.
    pub fn id(&self, row: u64) -> Id {
        match self.family {
            Family::Dense => Id::Int(row as i64),
            _ if self.string_keys => Id::Text(format!("item_{:x}", mix(row)).into()),
            _ => Id::Int(self.int_id(row)),
        }
    }

    fn int_id(&self, row: u64) -> i64 {
        let hashed = mix(row ^ 1 << 62) % 100 < self.skew;
        match self.family {
            // Multiples of 2^16 * 1000 fall in bucket 0 of either DeepRec family.
            _ if hashed => (row as i64 + 1) * (MODULUS as i64 * BUCKETS),
            Family::EmbeddingVariable => id(row) & i64::MAX,
            _ => id(row),
        }
    }

    /// How many columns it has: the values, and perhaps Adam's two slots.
    pub(super) fn column_count(&self) -> usize {
        if self.slots { 3 } else { 1 }
    }

    pub(super) fn parts(&self) -> u64 {
        if self.family == Family::LookupTable { 1 } else { self.partitions.into() }
    }

    /// The partition that holds a row.
    pub(super) fn partition(&self, row: u64) -> u64 {
        let parts = self.parts();
        let share = |number: u64, total: u64| Rule::usual_part(total, parts, number);
        let hash = if self.string_keys { ShardHash::Fingerprint } else { ShardHash::Masked };
        let home = match self.family {
            Family::Dense => share(row, self.rows),
            Family::HashTable => share(self.int_id(row) as u64 % MODULUS, MODULUS),
            Family::EmbeddingVariable => self.int_id(row) as u64 % BUCKETS as u64 % parts,
            _ => Rule::Shards { hash, shards: parts, ranks: 1 }.bucket(self.id(row).code()),
        };
        if self.faults.contains(&Fault::Misplaced(row)) { (home + 1) % parts } else { home }
    }

    /// Puts a partition's rows in stored order.
    pub(super) fn order(&self, rows: &mut [u32]) {
        if self.stage == Stage::Churned && self.family != Family::Dense {
            shuffle(rows, 0);
        }
        self.group_by_bucket(rows);
    }

    /// The rows of a `partition`, which are in stored order, as one of the slots has them.
    pub(super) fn slot_rows<'a>(&self, column: usize, partition: u32, rows: &'a [u32]) -> Cow<'a, [u32]> {
        match self.slot_ids {
            SlotIds::LackOne if column > 0 && partition == 0 => rows.get(1..).unwrap_or_default().into(),
            SlotIds::Shuffled if column > 0 => {
                let mut rows = rows.to_vec();
                shuffle(&mut rows, (column as u64) << 40);
                self.group_by_bucket(&mut rows);
                rows.into()
            }
            _ => rows.into(),
        }
    }

    fn group_by_bucket(&self, rows: &mut [u32]) {
        if self.family == Family::EmbeddingVariable {
            rows.sort_by_cached_key(|row| (self.int_id((*row).into()) % BUCKETS) as u16);
        }
    }

    pub(super) fn keys(&self, rows: &[u32]) -> Array {
        if !self.string_keys {
            return int64s(rows.iter().map(|row| self.int_id((*row).into())));
        }
        let mut keys = Array::new(DType::String);
        rows.iter().for_each(|row| keys.push(self.id((*row).into()).to_string().as_bytes()));
        keys
    }

    /// How often a row's id was seen: a few are hot, most are rare.
    pub fn frequency(&self, row: u64) -> i64 {
        (50_000 / (1 + mix(row ^ 1 << 61) % 50_000)) as i64 + i64::from(self.is_changed(row))
    }

    /// The step of a row's last update.
    pub fn version(&self, row: u64, step: u64) -> i64 {
        let first_step = if self.stage == Stage::First { step } else { step / 2 };
        (if self.is_changed(row) || row >= self.rows {
            step
        } else {
            first_step - mix(row ^ 1 << 60) % (first_step + 1) / self.frequency(row) as u64
        }) as i64
    }

    /// Rows of one column: 0 is the values, 1 and 2 are Adam's slots.
    pub fn values(&self, column: usize, rows: &[u32]) -> Array {
        let mut values = Vec::with_capacity(rows.len() * self.dim as usize);
        for row in rows.iter().map(|row| u64::from(*row)) {
            let start = values.len();
            let seed = mix(row ^ (column as u64 + 1) << 56);
            // Rows share one of a few directions, so that they have neighbours.
            let topic = mix(seed % 64);
            let spread = 0.2 + 0.12 * noise(!seed);
            let moved = if self.is_changed(row) { 0.03 + 0.025 * noise(seed ^ 7) } else { 0.0 };
            values.extend((0..self.dim).map(|dim| {
                let base = noise(seed.wrapping_add(dim));
                let shifted = if moved > 0.0 {
                    base + moved * (4.0 * noise(!seed ^ dim)).clamp(-4.0, 4.0) + 0.02
                } else {
                    base
                };
                match column {
                    0 => spread * (shifted + noise(topic ^ dim)),
                    1 => 0.01 * shifted,
                    _ => 0.001 * shifted * shifted + 0.0001,
                }
            }));
            if self.dim == 0 {
                continue;
            }
            for fault in &self.faults {
                match *fault {
                    Fault::Value(at, in_column, value) if (at, in_column) == (row, column) => {
                        values[start] = value
                    }
                    Fault::DeadDimension(dim) if column == 0 => {
                        values[start + (dim % self.dim) as usize] = 0.0
                    }
                    _ => {}
                }
            }
        }
        let bytes = match self.dtype {
            DType::Float16 => values.iter().flat_map(|value| f16::from_f32(*value).to_le_bytes()).collect(),
            DType::BFloat16 => values.iter().flat_map(|value| bf16::from_f32(*value).to_le_bytes()).collect(),
            DType::Float64 => values.iter().flat_map(|value| f64::from(*value).to_le_bytes()).collect(),
            _ => values.iter().flat_map(|value| value.to_le_bytes()).collect(),
        };
        Array::from_bytes(self.dtype, bytes)
    }
}
