//! Whether a checkpoint may take the place of an earlier one.

use serde::{Deserialize, Serialize};

use super::diff::ChangeKind;
use super::turnover::{Change, Rekeying, Turnover};
use crate::table::VALUES;
use crate::{Error, error, text};

/// A table has lost most of its ids past this share, and is zeroed past this share of its rows.
const MOST: f64 = 0.5;
/// A change of scale fails from this factor up.
const TENFOLD: f64 = 10.0;
/// Rows that are scaled by exactly that are rounded as they are stored.
const ROUNDING: f64 = 1e-3;
/// Rows have stayed behind if they are nearer to the old ones in their places than to their values' own: if the
/// ratio of the squared distances is below 1 by a margin. The margin is this wide for a few numbers, and this narrow for many.
const MARGINS: [f64; 2] = [0.75, 0.25];
/// Between those, it is this many standard deviations of what chance gives.
const DEVIATIONS: f64 = 4.0;

/// The limits that a user may set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// The share of a table's ids that may be removed; half if `None`.
    pub removed: Option<f64>,
    /// The ids that may be added, as a share of those before.
    pub added: Option<f64>,
    /// How far an embedding may [drift](super::diff::Scale::drift).
    pub drift: Option<f64>,
    /// The factor from which a change of scale fails; 10 if `None`.
    pub scale: Option<f64>,
}

impl Limits {
    /// Refuses figures that no checkpoint could meet, or fail.
    pub fn validate(self) -> crate::Result<()> {
        let are_from_zero =
            [self.removed, self.added, self.drift].into_iter().flatten().all(|limit| limit >= 0.0);
        if !are_from_zero || self.scale.is_some_and(|factor| factor <= 1.0) {
            crate::bail!(BadRequest, "expected limits from 0 up, and for the scale a factor above 1");
        } else if let Some(share) = self.removed.filter(|share| *share > 1.0) {
            crate::bail!(
                BadRequest,
                "the limit on removed ids is a share, so {share} would let all go. Give a number up to 1"
            );
        }
        Ok(())
    }
}

/// The rules of the gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum Rule {
    Gone,
    Removed,
    Added,
    Zeroed,
    Collapsed,
    Scale,
    Drift,
    MovedVocabulary,
}

/// A rule that a table breaks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// The rule.
    pub kind: Rule,
    /// The table's stored name.
    pub name: String,
    /// What was measured.
    #[serde(serialize_with = "crate::json::optional_number")]
    pub figure: Option<f64>,
    /// What the rule allows.
    pub limit: f64,
    /// Both in words, with the table's name.
    pub message: String,
}

/// What the gate found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    /// The rules that are broken.
    pub failures: Vec<Failure>,
    /// Why some rules could not be tested.
    pub doubts: Vec<Error>,
}

/// Holds each of `tables` to the rules.
pub fn judge(tables: &[Turnover], limits: Limits) -> Judgement {
    let mut judgement = Judgement::default();
    for table in tables {
        let shown = table.pair.shown_name();
        let mut fail = |kind, figure, limit, words: String| {
            let message = format!("{shown} {words}");
            judgement.failures.push(Failure { kind, name: table.pair.name.clone(), figure, limit, message });
        };
        match &table.change {
            _ if !table.pair.present[1] => {
                let words =
                    "is gone: 1 table, and the limit is 0. If that is meant, leave it out with --ignore";
                fail(Rule::Gone, Some(1.0), 0.0, words.into());
            }
            Ok(Some(change)) => {
                judge_ids(change, limits, &mut fail);
                if table.is_embedding {
                    judge_rows(table, change, limits, &mut fail);
                    judge_vocabulary(table.rekeying.as_ref(), &mut fail);
                }
                let has_common_ids = change.removed < change.ids_before;
                let is_unmeasured = change.scale.rows == 0 && has_common_ids && reshaping(table).is_none();
                if table.is_embedding && limits.drift.is_some() && is_unmeasured {
                    judgement.doubts.push(error!(
                        Damaged,
                        "{shown}: no row is finite in both, so drift cannot be measured"
                    ));
                }
            }
            Ok(None) => {}
            Err(reason) => judgement.doubts.push(reason.clone().within(&shown)),
        }
    }
    judgement
}

fn judge_ids(change: &Change, limits: Limits, fail: &mut impl FnMut(Rule, Option<f64>, f64, String)) {
    let before = text::counted(change.ids_before, "id");
    let rules = [
        (Rule::Removed, change.removed, Some(limits.removed.unwrap_or(MOST)), "lost", "of"),
        (Rule::Added, change.added, limits.added, "gained", "to"),
    ];
    for (rule, ids, limit, verb, of) in rules {
        let share = ids as f64 / change.ids_before as f64;
        if let Some(limit) = limit.filter(|limit| share > *limit) {
            let words = format!(
                "has {verb} {} {of} its {before}: {}; the limit is {}",
                text::count(ids),
                percent(share),
                percent(limit)
            );
            fail(rule, Some(share), limit, words);
        }
    }
}

fn judge_rows(
    table: &Turnover,
    change: &Change,
    limits: Limits,
    fail: &mut impl FnMut(Rule, Option<f64>, f64, String),
) {
    let scale = &change.scale;
    let most_scale = limits.scale.unwrap_or(TENFOLD);
    let zeroed = scale.zeroed as f64 / scale.were_nonzero as f64;
    if zeroed > MOST {
        let rows = format!("{} of {}", text::count(scale.zeroed), text::counted(scale.were_nonzero, "row"));
        let words = format!(
            "was zeroed: {rows} are now all zeros, {}; the limit is {}",
            percent(zeroed),
            percent(MOST)
        );
        fail(Rule::Zeroed, Some(zeroed), MOST, words);
    } else if let Some((partition, share)) = change.zeroed_partition {
        let words = format!(
            "was zeroed in partition {partition}: {} of its rows are now all zeros; the limit is {}",
            percent(share),
            percent(MOST)
        );
        fail(Rule::Zeroed, Some(share), MOST, words);
    } else if scale.has_collapsed() {
        let rows = text::counted(scale.rows, "row");
        let words = format!("has collapsed: its {rows} are now 1 distinct vector; the limit is at least 2");
        fail(Rule::Collapsed, Some(1.0), 2.0, words);
    } else if let Some(ratio) =
        scale.ratio().filter(|ratio| ratio.max(ratio.recip()) >= most_scale * (1.0 - ROUNDING))
    {
        let words = format!(
            "has changed its scale: its rows are {} times as long; the limit is {most_scale} times, up or down",
            text::rounded(ratio, 3)
        );
        fail(Rule::Scale, Some(ratio), most_scale, words);
    }
    match (limits.drift, scale.drift()) {
        (Some(limit), Some(drift)) if drift > limit => {
            fail(
                Rule::Drift,
                Some(drift),
                limit,
                format!("has drifted by {}; the limit is {limit}", text::rounded(drift, 4)),
            );
        }
        (Some(limit), None) if let Some(change) = reshaping(table) => {
            fail(
                Rule::Drift,
                None,
                limit,
                format!(
                    "has rows of another shape ({change}), so they cannot keep to the limit on drift, {limit}"
                ),
            );
        }
        _ => {}
    }
}

/// The change in the shape of the rows of `table`, if there is one.
fn reshaping(table: &Turnover) -> Option<&super::diff::Change> {
    table.pair.changes.iter().find(|change| {
        change.kind == ChangeKind::Resized && change.column.as_deref().is_none_or(|column| column == VALUES)
    })
}

fn judge_vocabulary(rekeying: Option<&Rekeying>, fail: &mut impl FnMut(Rule, Option<f64>, f64, String)) {
    let Some(rekeying @ Rekeying { from_own: Some(own), from_place: Some(place), .. }) = rekeying else {
        return;
    };
    let margin = (DEVIATIONS * (2.0 / rekeying.elements as f64).sqrt()).clamp(MARGINS[1], MARGINS[0]);
    let limit = (1.0 - margin).sqrt();
    let ratio = place / own;
    if ratio < limit {
        let what = if rekeying.values.is_some() {
            "a vocabulary that moved while its rows did not"
        } else {
            "a hash or formula that changed while its rows did not"
        };
        let words = format!(
            "has {what}: {}, now get the vectors of others. Those are {} times as far \
             from the old rows in their places as from the values' own; the limit is at least {}",
            rekeying.values_text(),
            text::rounded(ratio, 2),
            text::rounded(limit, 2)
        );
        fail(Rule::MovedVocabulary, Some(ratio), limit, words);
    }
}

fn percent(share: f64) -> String {
    if share.is_finite() {
        format!("{}%", text::rounded(100.0 * share, 4))
    } else {
        "more than any share".into()
    }
}
