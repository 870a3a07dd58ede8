//! What the names of dynamicemb's files say, and what its JSON file does.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::array::DType;
use crate::format::names;

/// How the name of a table's JSON file ends.
pub(super) const SETTINGS: &str = "_opt_args.json";

/// What one file has for each id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Ids,
    Values,
    Scores,
    State,
    WaitingIds,
    WaitingCounts,
}

impl Kind {
    const ALL: [Self; 6] =
        [Self::Ids, Self::Values, Self::Scores, Self::State, Self::WaitingIds, Self::WaitingCounts];

    fn ending(self) -> &'static str {
        [
            "_emb_keys",
            "_emb_values",
            "_emb_scores",
            "_emb_opt_values",
            "_counter_keys",
            "_counter_frequencies",
        ][self as usize]
    }
}

/// The file `<table><kind>.rank_<rank>.world_size_<ranks>`.
#[derive(Clone, Copy)]
pub(super) struct DataName<'a> {
    pub table: &'a str,
    pub kind: Kind,
    pub rank: u32,
    pub ranks: u32,
}

impl<'a> DataName<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let (rest, ranks) = name.rsplit_once(".world_size_")?;
        let (stem, rank) = rest.rsplit_once(".rank_")?;
        let (table, kind) =
            Kind::ALL.into_iter().find_map(|kind| Some((stem.strip_suffix(kind.ending())?, kind)))?;
        Some(Self { table, kind, rank: names::digits(rank)?, ranks: names::digits(ranks)? })
            .filter(|name| name.rank < name.ranks)
    }
}

impl std::fmt::Display for DataName<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}.rank_{}.world_size_{}", self.table, self.kind.ending(), self.rank, self.ranks)
    }
}

/// A table's JSON file. Older ones lack the types, the width and the routing.
#[derive(Default, Deserialize)]
pub(super) struct Settings {
    pub opt_type: Option<String>,
    pub evict_strategy: Option<String>,
    pub dist_type: Option<String>,
    pub embedding_dtype: Option<DType>,
    pub optim_state_dtype: Option<DType>,
    pub embedding_dim: Option<u32>,
    #[serde(flatten)]
    pub others: Map<String, Value>,
}
