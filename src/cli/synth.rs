//! `ckptscope synth`

use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::path::PathBuf;

use super::{Outcome, Output};
use crate::array::DType;
use crate::format::tensorflow::bundle::write::FileSink;
use crate::synth::{self, Catalogue, Family, Fault, SlotIds, Spec, Stage, TableSpec};
use crate::{Result, error};

/// Write a made-up checkpoint in a real format, for trials and benchmarks
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ckptscope synth demo --sample\n  ckptscope synth big --rows 10000000 --dim 16 --partitions 8\n  ckptscope synth big --rows 10000000 --dim 16 --partitions 8 --churn"
)]
#[command(args_override_self = true)]
pub(super) struct Args {
    /// The folder to write to. No checkpoint in it is overwritten
    dir: PathBuf,
    /// Ids in each table
    #[arg(long, default_value_t = 100_000)]
    rows: u64,
    /// Values in a row
    #[arg(long, default_value_t = 16)]
    dim: u64,
    /// Partitions, each in a shard of its own
    #[arg(long, default_value_t = 4)]
    partitions: u32,
    /// How the tables are stored
    #[arg(long, value_enum, default_value_t)]
    family: Family,
    /// The type of the values
    #[arg(long, default_value = "float32")]
    dtype: DType,
    /// How many tables: `emb`, or `emb_0`, `emb_1`, ...
    #[arg(long, default_value_t = 1)]
    tables: u32,
    /// Leave out Adam's two slots
    #[arg(long)]
    no_slots: bool,
    /// Use string keys (tfra and lookup-table)
    #[arg(long)]
    string_keys: bool,
    /// Move this percentage of the ids into the first partition
    #[arg(long, default_value_t = 0, value_parser = clap::value_parser!(u64).range(..=100))]
    skew: u64,
    /// Add a dense matrix, and a graph that ties it to a vocabulary of this many values
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=20_000_000))]
    vocabulary: Option<u64>,
    /// Write step 2000 rather than 1000: 1% of ids removed, 2% added, 10% changed, in another order
    #[arg(long)]
    churn: bool,
    /// With --churn, keep the rows in their order
    #[arg(long, requires = "churn")]
    keep_order: bool,
    /// Write an incremental checkpoint on top of step 1000: 10% of ids changed, 1% added (embedding-variable)
    #[arg(long, conflicts_with = "churn")]
    delta: bool,
    /// How the slots' ids differ from the table's (embedding-variable and tfra)
    #[arg(long, value_enum, default_value_t)]
    slot_ids: SlotIds,
    /// Store one id again, in the next partition
    #[arg(long)]
    stray: bool,
    /// Write the page's sample instead: two steps of a small model with planted faults
    #[arg(long, conflicts_with_all = ["rows", "dim", "partitions", "family", "dtype", "tables", "churn"])]
    sample: bool,
}

pub(super) fn run(args: &Args, out: &mut Output) -> Result<Outcome> {
    let mut folder = NewFiles { dir: args.dir.clone(), created: HashSet::new() };
    if args.sample {
        synth::sample()?.0.iter().try_for_each(|(path, bytes)| folder.append(path, bytes))?;
    } else {
        let (stage, step) = match (args.delta, args.churn) {
            (true, _) => (Stage::Delta, 1500),
            (_, true) if args.keep_order => (Stage::ChurnedInOrder, 2000),
            (_, true) => (Stage::Churned, 2000),
            _ => (Stage::First, 1000),
        };
        let table = |number| TableSpec {
            family: args.family,
            dtype: args.dtype,
            slots: !args.no_slots,
            string_keys: args.string_keys,
            skew: args.skew,
            stage,
            slot_ids: args.slot_ids,
            faults: Vec::from_iter(args.stray.then_some(Fault::Stray(args.rows / 2))),
            ..TableSpec::new(
                &if args.tables == 1 { "emb".into() } else { format!("emb_{number}") },
                args.rows,
                args.dim,
                args.partitions,
            )
        };
        let dense = vec![
            ("dnn/dense/kernel".into(), vec![args.dim.min(1024), 8]),
            ("dnn/dense/bias".into(), vec![8]),
        ];
        let catalogue = args.vocabulary.map(|products| Catalogue { products, capacity: products });
        let spec = Spec { step, tables: (0..args.tables).map(table).collect(), dense, catalogue };
        // A state file that names anything but the earlier step of this command is someone's training run.
        let state = args.dir.join(spec.state_path());
        let replaceable = fs::read_to_string(&state)
            .is_ok_and(|text| args.churn && text == Spec { step: 1000, ..spec.clone() }.state());
        spec.write(&mut folder)?;
        if replaceable || !state.exists() {
            fs::write(&state, spec.state())
                .map_err(|cause| error!(BadRequest, "{}: {cause}", state.display()))?;
        }
    }
    match out.json {
        true => out.json(&serde_json::json!({ "folder": args.dir, "files": folder.created.len() })),
        false => out.line(format!("Wrote {}", args.dir.display())),
    }
    Ok(Outcome::Fine)
}

/// A folder in which only new files are written.
struct NewFiles {
    dir: PathBuf,
    created: HashSet<String>,
}

impl FileSink for NewFiles {
    fn append(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.change(name, |mut file| file.write_all(bytes))
    }

    fn skip(&mut self, name: &str, len: u64) -> Result<()> {
        self.change(name, |file| file.set_len(file.metadata()?.len() + len))
    }
}

impl NewFiles {
    fn change(&mut self, name: &str, change: impl FnOnce(fs::File) -> std::io::Result<()>) -> Result<()> {
        let path = self.dir.join(name);
        let new = self.created.insert(name.into());
        let folder = match path.parent() {
            Some(parent) if new => fs::create_dir_all(parent),
            _ => Ok(()),
        };
        let file = folder.and_then(|()| fs::OpenOptions::new().append(true).create_new(new).open(&path));
        file.and_then(change).map_err(|cause| error!(Unreachable, "{}: {cause}", path.display()))
    }
}
