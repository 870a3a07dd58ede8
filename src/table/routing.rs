//! Which partition should hold an id.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Partition, Table};
use crate::text;

/// How many low bits of a coalesced child's id are its own.
pub(super) const CHILD_SHIFT: u32 = crate::ids::CHILD_BITS;

/// A function from an id's code to a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// Partitions own ranges of the unsigned remainder.
    Ranges {
        /// The number of buckets.
        modulus: u64,
        /// The index that training put in the top bits of a coalesced child's ids; else 0.
        child: u64,
    },
    /// Buckets of the floored remainder are dealt to the parts in turn.
    Dealt {
        /// The number of buckets.
        modulus: u64,
        /// The number of parts.
        parts: u64,
    },
    /// A hash picks the process, and again the shard within it.
    Shards {
        /// The hash.
        hash: ShardHash,
        /// Shards per process.
        shards: u64,
        /// Processes.
        ranks: u64,
    },
    /// Ids are row numbers, and partitions own ranges of them.
    RowNumbers,
    /// Partitions own ranges of the floored remainder.
    FlooredRanges {
        /// The number of buckets.
        modulus: u64,
    },
    /// Each rank owns a block of the unsigned ids. Those past the last block are dealt by their remainder.
    Blocks {
        /// The ids in a block. If that is unknown, so is the rank of every id but a negative one.
        size: Option<u64>,
        /// The number of ranks.
        ranks: u64,
    },
}

/// How an id becomes a number below a count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShardHash {
    /// The remainder of its low 31 bits.
    Masked,
    /// Its floored remainder.
    Floored,
    /// The unsigned remainder of a string's fingerprint.
    Fingerprint,
    /// Its unsigned remainder.
    Unsigned,
    /// The unsigned remainder of MurmurHash3's finaliser of it.
    Mixed,
}

impl ShardHash {
    #[inline]
    fn remainder(self, code: i64, count: u64) -> u64 {
        match self {
            Self::Masked => (code as u64 & 0x7fff_ffff) % count,
            Self::Floored => code.rem_euclid(count as i64) as u64,
            Self::Fingerprint | Self::Unsigned => code as u64 % count,
            Self::Mixed => {
                let mix = |bits: u64, factor: u64| (bits ^ bits >> 33).wrapping_mul(factor);
                [0xff51_afd7_ed55_8ccd, 0xc4ce_b9fe_1a85_ec53, 1].into_iter().fold(code as u64, mix) % count
            }
        }
    }
}

impl Rule {
    /// [`Rule::Blocks`] that share out all ids from 0 up.
    pub(crate) fn even_blocks(ranks: u64) -> Self {
        Self::Blocks { size: Some((i64::MAX as u64).div_ceil(ranks)), ranks }
    }

    /// Whether it gives every id one partition.
    pub(crate) fn is_total(self) -> bool {
        !matches!(self, Self::Blocks { size: None, ranks: 2.. })
    }

    /// The bucket of an id; under a rule with no buckets, its partition.
    #[inline]
    pub fn bucket(self, code: i64) -> u64 {
        match self {
            Self::Ranges { modulus, .. } if modulus.is_power_of_two() && modulus <= 1 << CHILD_SHIFT => {
                code as u64 & (modulus - 1)
            }
            Self::Ranges { modulus, child } => (code as u64 | child << CHILD_SHIFT) % modulus,
            Self::Blocks { size: Some(size), ranks } if (code as u64) < size * ranks => code as u64 / size,
            Self::Blocks { ranks, .. } => code as u64 % ranks,
            Self::Dealt { modulus, .. } | Self::FlooredRanges { modulus } => {
                ShardHash::Floored.remainder(code, modulus)
            }
            Self::Shards { hash, shards, ranks } => {
                hash.remainder(code, ranks) * shards + hash.remainder(code, shards)
            }
            Self::RowNumbers => code as u64,
        }
    }

    /// The same rule over another number of partitions, where it has such a number.
    pub(super) fn over(self, count: u64) -> Self {
        match self {
            Self::Dealt { modulus, .. } => Self::Dealt { modulus, parts: count },
            Self::Shards { hash, ranks, .. } => Self::Shards { hash, shards: count, ranks },
            Self::Blocks { size: Some(_), .. } => Self::even_blocks(count),
            Self::Blocks { size: None, .. } => Self::Blocks { size: None, ranks: count },
            Self::Ranges { .. } | Self::FlooredRanges { .. } | Self::RowNumbers => self,
        }
    }

    /// The number of buckets, where the rule has any.
    pub fn modulus(self) -> Option<u64> {
        match self {
            Self::Ranges { modulus, .. } | Self::Dealt { modulus, .. } | Self::FlooredRanges { modulus } => {
                Some(modulus)
            }
            Self::Shards { .. } | Self::Blocks { .. } | Self::RowNumbers => None,
        }
    }

    /// Whether the partition with this `number` should hold the id.
    #[inline]
    pub fn fits(self, code: i64, number: usize, partition: &Partition) -> bool {
        let bucket = self.bucket(code);
        match self {
            Self::Ranges { .. } | Self::FlooredRanges { .. } | Self::RowNumbers => {
                partition.buckets.as_ref().is_some_and(|buckets| buckets.contains(&bucket))
            }
            Self::Dealt { parts, .. } => bucket % parts == number as u64,
            Self::Blocks { size: None, .. } if code >= 0 => true,
            Self::Shards { .. } | Self::Blocks { .. } => bucket == number as u64,
        }
    }

    /// Whether [it should hold](Self::fits) all of the ids.
    pub(crate) fn all_fit(self, codes: &[i64], number: usize, partition: &Partition) -> bool {
        match (self, &partition.buckets) {
            // The usual rule, in a form that is vectorised.
            (Self::Ranges { modulus, .. }, Some(buckets))
                if modulus.is_power_of_two() && buckets.end.max(modulus) <= 1 << 31 =>
            {
                let (start, len) = (buckets.start as u32, (buckets.end - buckets.start) as u32);
                codes.iter().fold(true, |all, code| {
                    all & ((*code as u32 & (modulus - 1) as u32).wrapping_sub(start) < len)
                })
            }
            _ => codes.iter().all(|code| self.fits(*code, number, partition)),
        }
    }

    /// The part to which DeepRec's usual partitioner gives `bucket`.
    #[inline]
    pub(crate) fn usual_part(modulus: u64, parts: u64, bucket: u64) -> u64 {
        let (short, extra) = (modulus / parts, modulus % parts);
        if bucket < extra * (short + 1) { bucket / (short + 1) } else { (bucket - extra) / short.max(1) }
    }

    /// The buckets that DeepRec's usual partitioner gives to part `number` of `parts`.
    pub(crate) fn usual_range(modulus: u64, parts: u64, number: u64) -> Range<u64> {
        let begin = |number: u64| number * (modulus / parts) + number.min(modulus % parts);
        begin(number)..begin(number + 1)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Ranges { modulus, child: 0 } => write!(f, "bucket = unsigned id mod {modulus}"),
            Self::Ranges { modulus, child } => {
                write!(f, "bucket = (id | {child} << {CHILD_SHIFT}) mod {modulus}")
            }
            Self::Dealt { modulus, parts } => {
                write!(f, "bucket = id mod {modulus}, part = bucket mod {parts}")
            }
            Self::Shards { hash, shards, ranks } => {
                let hash = match hash {
                    ShardHash::Masked => "(id & 0x7fffffff)",
                    ShardHash::Floored => "floored id",
                    ShardHash::Fingerprint => "Fingerprint64(key)",
                    ShardHash::Unsigned => "unsigned id",
                    ShardHash::Mixed => "fmix64(id)",
                };
                if ranks > 1 {
                    write!(f, "rank = {hash} mod {ranks}, ")?;
                }
                write!(f, "shard = {hash} mod {shards}")
            }
            Self::FlooredRanges { modulus } => write!(f, "bucket = id mod {modulus}"),
            Self::Blocks { size: Some(size), ranks } => {
                write!(f, "rank = id / {size}, or for a negative id its unsigned form mod {ranks}")
            }
            Self::Blocks { size: None, ranks } => write!(
                f,
                "rank = unsigned id mod {ranks} for a negative id; others go by a size that is not saved"
            ),
            Self::RowNumbers => f.write_str("rows are numbered from 0"),
        }
    }
}

/// The rules that a table might follow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Search {
    /// [`Rule::Ranges`], with whatever modulus the partitions' ranges allow, unless it is given here.
    Modulus(Option<u64>),
    /// One of these, in order of likelihood.
    Among(Vec<Rule>),
    /// The same, and certainly one of these, however many ids break it.
    OneOf(Vec<Rule>),
}

/// How a table's rule is known.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Basis {
    /// The format or the graph states it, or there is nothing to choose.
    Stated,
    /// No ids have been sampled yet.
    Pending,
    /// It was tested on a sample of ids.
    Inferred {
        /// How many ids.
        sampled: u64,
        /// How many of them fit the best rule.
        fitting: u64,
        /// Other likely rules that fit as well.
        also: Vec<Rule>,
    },
}

/// What is known of a table's rule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Routing {
    /// The rule, if one is known.
    pub rule: Option<Rule>,
    /// How it is known.
    pub basis: Basis,
    /// What it is inferred among.
    pub search: Search,
    /// Whether the table may have had more partitions than are stored.
    pub more_parts: MoreParts,
}

/// Whether partitions may be missing after the last stored one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum MoreParts {
    /// No: their number is stated, and all are accounted for.
    No,
    /// Nothing states their number.
    Maybe,
    /// The graph has this many. It may be that of a model which is to deal the rows anew.
    InGraph(u64),
}

impl Routing {
    /// A rule that is certain; `None` for a table that is not partitioned.
    pub fn stated(rule: Option<Rule>) -> Self {
        Self { rule, basis: Basis::Stated, search: Search::Among(Vec::new()), more_parts: MoreParts::No }
    }

    /// A rule that is still to be inferred from the ids.
    pub fn pending(search: Search) -> Self {
        Self { rule: None, basis: Basis::Pending, search, more_parts: MoreParts::No }
    }

    /// The number of buckets, if it is known.
    pub fn modulus(&self) -> Option<u64> {
        if let Search::Modulus(Some(stated)) = self.search { Some(stated) } else { self.rule?.modulus() }
    }

    /// Whether [`Routing::modulus`] rests on a sample of ids.
    pub fn modulus_is_inferred(&self) -> bool {
        self.search == Search::Modulus(None)
    }
}

impl fmt::Display for Routing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stated = matches!(self.search, Search::Modulus(Some(_)));
        match (self.rule, &self.basis) {
            (Some(rule), Basis::Inferred { sampled, fitting, also }) => {
                let how = if stated { "modulus from the graph" } else { "inferred" };
                write!(
                    f,
                    "{rule} ({how}: fits {} of {})",
                    text::count(*fitting),
                    text::counted(*sampled, "sampled id")
                )?;
                if also.is_empty() { Ok(()) } else { write!(f, "; so does {}", text::join(also)) }
            }
            (Some(rule), _) => rule.fmt(f),
            (None, Basis::Stated) => f.write_str("one partition holds every id"),
            (None, Basis::Pending) => f.write_str("not inferred yet"),
            (None, Basis::Inferred { sampled: 0, .. }) => {
                f.write_str("unknown: there are no ids to infer it from")
            }
            (None, _) => {
                f.write_str("unknown: no known rule fits most ids, so lookups search every partition")
            }
        }
    }
}

/// Finds the partition that should hold an id.
pub struct Router<'a> {
    rule: Rule,
    /// Sorted by their buckets.
    partitions: &'a [Partition],
}

impl Router<'_> {
    /// The partition that should hold the id with this code, unless that partition was not stored.
    #[inline]
    pub fn home(&self, code: i64) -> Option<usize> {
        let bucket = self.rule.bucket(code);
        let number = match self.rule {
            Rule::Ranges { .. } | Rule::FlooredRanges { .. } | Rule::RowNumbers => {
                let begun = |partition: &Partition| {
                    partition.buckets.as_ref().is_some_and(|buckets| buckets.start <= bucket)
                };
                self.partitions.partition_point(begun).checked_sub(1)?
            }
            Rule::Dealt { parts, .. } => (bucket % parts) as usize,
            Rule::Shards { .. } | Rule::Blocks { .. } => bucket as usize,
        };
        self.rule.fits(code, number, self.partitions.get(number)?).then_some(number)
    }
}

impl Table {
    /// The table's rule applied to its partitions, if the rule is known for every id.
    pub fn router(&self) -> Option<Router<'_>> {
        Some(Router { rule: self.routing.rule.filter(|rule| rule.is_total())?, partitions: &self.partitions })
    }

    /// The partition that should hold the id with this code, if that is known.
    pub fn home(&self, code: i64) -> Option<usize> {
        match self.routing.rule {
            Some(rule) if rule.is_total() || code < 0 => {
                Router { rule, partitions: &self.partitions }.home(code)
            }
            _ => (self.partitions.len() == 1).then_some(0),
        }
    }
}
