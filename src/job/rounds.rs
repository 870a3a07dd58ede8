//! Every kind of round, by name.

use super::{check, diff, export, find, heatmap, map, open, profile, select, stats, what_if};
use crate::payload::decode;
use crate::rows::{
    align, by_id, hidden, locate, misplaced, prepare, remapped, repeats, slot_ids, vacant, verify,
};
use crate::run::table_jobs::TableJobs;
use crate::run::{AnyRound, Registered};
use crate::{Result, bail};

macro_rules! rounds {
    ($($round:ty,)*) => {
        $(impl Registered for $round {
            const NAME: &str = stringify!($round);
        })*

        /// Undoes [`AnyRound::encode`].
        pub fn decode_round(bytes: &[u8]) -> Result<AnyRound> {
            let name: String = decode(bytes)?;
            $(if name == <$round>::NAME {
                let (_, at_once, round): (String, usize, $round) = decode(bytes)?;
                return Ok(AnyRound::new(round, at_once));
            })*
            bail!(BadRequest, "there is no round called {name}")
        }
    };
}

rounds! {
    open::ReadGraph,
    prepare::IndexStrings,
    verify::Verify,
    heatmap::Reduce,
    export::Encode,

    diff::JoinRows,
    diff::CompareTensors,
    stats::Summarise,
    select::Select,
    profile::MeasureNorms,
    what_if::RouteIds,


    map::SumScatter,
    map::PlotRows,
    TableJobs<find::TableSearch>,
    TableJobs<stats::TableSummary>,
    TableJobs<check::Examination>,
    TableJobs<diff::Comparison>,
    TableJobs<profile::Profiling>,
    locate::FindIds,
    by_id::FindHomes,
    by_id::DealRows,
    hidden::FindHidden,
    vacant::FindVacant,
    remapped::PutInOrder,
    repeats::FindRepeats,
    misplaced::FindMisplaced,
    slot_ids::CompareIds,
    align::in_order::MatchIds,
    align::JoinStores,
    align::PlaceRows,
}
