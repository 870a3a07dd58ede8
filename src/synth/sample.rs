//! The sample: two steps of a small click-through model. The later step has a few faults to find.

use super::{Catalogue, Family, Fault, Spec, Stage, TableSpec};
use crate::Result;
use crate::storage::Memory;

const LAYERS: [u64; 5] = [56, 256, 128, 64, 1];

/// The name of the file with the labels of [its matrix](super::MATRIX).
pub const SAMPLE_LABELS: &str = "products.csv";

/// The files of the sample.
pub fn sample() -> Result<Memory> {
    let mut files = Memory::default();
    step(12_000, Stage::First).write(&mut files)?;
    let newest = step(24_000, Stage::Churned);
    newest.write(&mut files)?;
    files.0.insert("checkpoint".into(), newest.state().into());
    files.0.extend(newest.catalogue.map(|catalogue| (SAMPLE_LABELS.into(), catalogue.labels().into())));
    // The last shard ends with the last table's last slot. One bit of it goes bad in transit.
    if let Some(byte) = files
        .0
        .get_mut("model.ckpt-24000.data-00005-of-00006")
        .and_then(|shard| shard.iter_mut().nth_back(402))
    {
        *byte ^= 0x10;
    }
    Ok(files)
}

fn step(step: u64, stage: Stage) -> Spec {
    let table = |name: &str, rows, dim, partitions, faults: &[Fault]| TableSpec {
        stage,
        faults: faults
            .iter()
            .copied()
            .filter(|fault| stage == Stage::Churned || matches!(fault, Fault::DeadDimension(_)))
            .collect(),
        ..TableSpec::new(&format!("input_layer/{name}"), rows, dim, partitions)
    };
    let user_faults = [
        Fault::Value(1203, 0, f32::NAN),
        Fault::Value(20_483, 0, f32::NAN),
        Fault::Value(4242, 2, 1e38),
        Fault::DeadDimension(11),
    ];
    let tables = vec![
        TableSpec { skew: 12, ..table("user_id", 30_000, 16, 6, &user_faults) },
        table("item_id", 12_000, 24, 4, &[Fault::Duplicate(500), Fault::Misplaced(901)]),
        TableSpec { family: Family::EmbeddingVariable, ..table("query_term", 8_000, 8, 3, &[]) },
        table("category", 1_500, 8, 6, &[]),
    ];
    let mut dense = Vec::new();
    for (number, sizes) in LAYERS.windows(2).enumerate() {
        for slot in ["", "/Adam", "/Adam_1"] {
            dense.push((format!("dnn/layer_{number}/kernel{slot}"), sizes.to_vec()));
            dense.push((format!("dnn/layer_{number}/bias{slot}"), vec![sizes[1]]));
        }
    }
    let products = if stage == Stage::First { 7_600 } else { 7_900 };
    Spec { step, tables, dense, catalogue: Some(Catalogue { products, capacity: 8_000 }) }
}
