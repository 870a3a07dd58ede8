//! Every kind of round. A worker cannot be sent code, so it is sent one of these.

use serde::{Deserialize, Serialize};

use super::runner::Listed;
use super::{Context, Round};
use crate::Result;

macro_rules! rounds {
    ($($name:ident($round:ty),)*) => {
        /// A round of any kind.
        #[derive(Serialize, Deserialize)]
        pub struct AnyRound {
            round: Rounds,
            at_once: usize,
        }

        /// The result of a task of any kind.
        #[derive(Serialize, Deserialize)]
        pub struct AnyOutput(Outputs);

        #[derive(Serialize, Deserialize)]
        enum Rounds { $($name(Box<$round>),)* }

        #[derive(Serialize, Deserialize)]
        enum Outputs { $($name(Box<<$round as Round>::Output>),)* }

        impl AnyRound {
            /// How many of its tasks may hold memory at once.
            pub fn at_once(&self) -> usize {
                self.at_once
            }

            pub(super) async fn run(&self, task: usize, context: &Context) -> Result<AnyOutput> {
                Ok(AnyOutput(match &self.round {
                    $(Rounds::$name(round) => Outputs::$name(Box::new(Box::pin(round.run(task, context)).await?)),)*
                }))
            }
        }

        $(impl Listed for $round {
            fn erase(self, at_once: usize) -> AnyRound {
                AnyRound { round: Rounds::$name(Box::new(self)), at_once }
            }

            fn output(any: AnyOutput) -> Option<Self::Output> {
                if let Outputs::$name(output) = any.0 { Some(*output) } else { None }
            }
        })*
    };
}

rounds! {
    ReadGraph(super::open::ReadGraph),
    IndexStrings(super::prepare::IndexStrings),
    Verify(super::verify::Verify),
    Reduce(super::heatmap::Reduce),
    Encode(super::export::Encode),
    FindGroups(super::diff::FindGroups),
    Scatter(super::diff::Scatter),
    JoinRows(super::diff::JoinRows),
    CompareTensors(super::diff::CompareTensors),
    Summarise(super::stats::Summarise),
    Select(super::query::Select),
    Route(super::what_if::Route),
    FindMisplaced(super::check::FindMisplaced),
    CompareIds(super::check::CompareIds),
    MatchIds(super::check::MatchIds),
    Examinations(super::errands::Errands<super::check::Examination>),
    Comparisons(super::errands::Errands<super::diff::Comparison>),
    FindIds(super::locate::FindIds),
    FindHidden(super::census::FindHidden),
    FindRepeats(super::census::FindRepeats),
}
