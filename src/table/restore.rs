//! Where a restore onto another number of servers puts each id.

use serde::{Deserialize, Serialize};

use super::{Partition, Rule, ShardHash, Table};
use crate::{Result, bail};

/// How a family restores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Restore {
    /// The table is not spread over servers.
    #[default]
    Whole,
    /// A server reads the stored ranges that overlap its own, and keeps the ids that are its own.
    Overlapping,
    /// Buckets of this modulus are dealt anew.
    Dealt(u64),
    /// Every id is hashed anew; by this hash, unless the stored ids show another.
    Rehashed(ShardHash),
    /// Each shard is loaded into the shard of the same number, whatever ids it holds.
    ShardToShard(ShardHash),
    /// The same, but any other number of shards is an error.
    SameShards(ShardHash),
}

/// A restore onto some servers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Destination {
    /// How many.
    pub servers: u64,
    restore: Restore,
    rule: Rule,
}

impl Destination {
    /// The server on which the id with this code, stored in partition `number`, could be looked up.
    #[inline]
    pub fn server(&self, code: i64, number: usize, partition: &Partition) -> Option<u64> {
        let bucket = self.rule.bucket(code);
        match (self.rule, self.restore) {
            (Rule::Ranges { modulus, .. }, _) => {
                let server = Rule::usual_part(modulus, self.servers, bucket);
                let (own, stored) =
                    (Rule::usual_range(modulus, self.servers, server), partition.buckets.as_ref()?);
                (own.start < stored.end && stored.start < own.end).then_some(server)
            }
            (Rule::Dealt { .. }, _) => Some(bucket % self.servers),
            (_, Restore::Rehashed(_)) => Some(bucket),
            _ => (bucket == number as u64).then_some(bucket),
        }
    }
}

impl Table {
    /// The restore onto `servers`, with notes on how it works and what is assumed.
    pub fn destination(&self, servers: u64) -> Result<(Destination, Vec<String>)> {
        if servers == 0 {
            bail!("expected at least one server");
        }
        let (rule, how) = match (self.restore, self.routing.rule) {
            (Restore::Whole, _) => {
                bail!("{} is not spread over servers by id, so a restore puts it in one place", self.name)
            }
            (Restore::Overlapping, Some(rule @ Rule::Ranges { .. })) => (
                rule,
                "The usual partitioner gives each server a range of buckets. A server reads only the stored partitions that overlap its range, so a misplaced id can be lost.",
            ),
            (Restore::Overlapping, _) => bail!(
                "the modulus of {} is unknown. Add the checkpoint's .meta file, which states it",
                self.name
            ),
            (Restore::Dealt(modulus), _) => (
                Rule::Dealt { modulus, parts: servers },
                "Each new part takes its buckets from every stored part.",
            ),
            (Restore::SameShards(_), _) if servers != self.partitions.len() as u64 => bail!(
                "{} was saved by name in {} shards, so a restore onto {servers} fails with NotFoundError. Export it, or save it in side files",
                self.name,
                self.partitions.len()
            ),
            (Restore::Rehashed(usual) | Restore::ShardToShard(usual) | Restore::SameShards(usual), known) => {
                let hash = if let Some(Rule::Shards { hash, .. }) = known { hash } else { usual };
                let how = match self.restore {
                    Restore::Rehashed(_) => {
                        "Every id is routed anew. The checkpoint does not save the rule, so it is assumed."
                    }
                    _ => {
                        "Each shard is loaded into the shard of the same number, with no error. An id in a shard that no longer exists, or that the rule now looks for elsewhere, is lost. The checkpoint does not save the rule, so it is assumed."
                    }
                };
                (Rule::Shards { hash, shards: servers, ranks: 1 }, how)
            }
        };
        let inferred = if self.routing.modulus_is_inferred() { " (modulus inferred)" } else { "" };
        Ok((
            Destination { servers, restore: self.restore, rule },
            vec![format!("Rule: {rule}{inferred}."), how.into()],
        ))
    }
}
