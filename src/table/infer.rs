//! Works out a table's rule from a sample of its ids.

use std::ops::Range;

use super::routing::CHILD_SHIFT;
use super::{Basis, Gap, Partition, Routing, Rule, Search, Table};
use crate::ids::FeatureHash;

pub(super) const DEFAULT_MODULUS: u64 = 65536;
/// How many empty partitions after the last stored one are allowed for.
const TRAILING_EMPTY: u64 = 64;
/// The most moduli that are tried.
const MOST_MODULI: usize = 4096;
/// A wrong rule fits half the ids of two partitions by chance, so "most" has to be well above that.
const MOST_PERCENT: usize = 80;

impl Table {
    /// Settles what `sample` shows: the rule, the partitions that it implies, and the hash of features.
    pub(crate) fn learn_from(&mut self, sample: &[(i64, usize)]) {
        self.add_missing_parts(sample);
        self.routing = self.routing.infer(&self.partitions, sample);
        self.add_empty_partitions_at_end();
        self.feature_hash = self.feature_hash.and_then(|usual| hash_of(usual, sample));
        if let Some(filtered) = &mut self.filtered {
            let filtered = std::sync::Arc::make_mut(filtered);
            filtered.routing = self.routing.clone();
            let is_new = |gap: &&Gap| gap.partition >= Some(filtered.partitions.len());
            filtered.gaps.extend(self.gaps.iter().filter(is_new).cloned());
            filtered.partitions = self.partitions.clone();
        }
    }
}

/// The hash that made the ids in `sample`, where the family's `usual` one makes signed ids.
fn hash_of(usual: FeatureHash, sample: &[(i64, usize)]) -> Option<FeatureHash> {
    /// So many signed hashes are never all positive.
    const TELLING_IDS: usize = 32;
    if usual != FeatureHash::Signed || sample.is_empty() {
        Some(usual)
    } else if sample.iter().all(|(code, _)| code >> CHILD_SHIFT == 0) {
        Some(FeatureHash::Child)
    } else {
        (sample.len() < TELLING_IDS || sample.iter().any(|(code, _)| *code < 0)).then_some(usual)
    }
}

impl Routing {
    /// Picks the rule that best explains `sample`, which pairs ids' codes with the partitions that hold them.
    pub(crate) fn infer(&self, partitions: &[Partition], sample: &[(i64, usize)]) -> Self {
        let fits =
            |rule: &Rule, (code, number): &(i64, usize)| rule.fits(*code, *number, &partitions[*number]);
        let fits_all = |rule: &Rule| sample.iter().all(|id| fits(rule, id));
        let ranges: Vec<&Range<u64>> = partitions.iter().flat_map(|partition| &partition.buckets).collect();
        let by_range = |modulus| Rule::Ranges { modulus, child: 0 };
        let likely: Vec<Rule> = match &self.search {
            Search::Among(rules) | Search::OneOf(rules) => rules.clone(),
            Search::Modulus(Some(stated)) => vec![by_range(*stated)],
            Search::Modulus(None) => likely_moduli(&ranges).into_iter().map(by_range).collect(),
        };
        let fitting = |rule: &Rule| sample.iter().filter(|id| fits(rule, id)).count();
        let best = likely.iter().copied().find(fits_all).or_else(|| {
            let mut rules = likely.clone();
            if self.search == Search::Modulus(None) {
                let implied = implied_moduli(&ranges, 0..u64::MAX)
                    .take(MOST_MODULI)
                    .map(|(modulus, _)| by_range(modulus));
                rules.extend(implied.filter(|rule| !likely.contains(rule)));
            }
            let could_be_child = sample.iter().all(|(code, _)| code >> CHILD_SHIFT == 0);
            let moduli = rules.iter().filter_map(|rule| match rule {
                Rule::Ranges { modulus, .. } if could_be_child && !modulus.is_power_of_two() => {
                    Some(*modulus)
                }
                _ => None,
            });
            let children =
                |modulus| (1..1 << (64 - CHILD_SHIFT)).map(move |child| Rule::Ranges { modulus, child });
            let mut all =
                rules.iter().copied().chain(moduli.take(TRAILING_EMPTY as usize).flat_map(children));
            all.find(fits_all).or_else(|| rules.iter().rev().copied().max_by_key(fitting))
        });
        let count = best.as_ref().map_or(0, fitting);
        let certain = matches!(self.search, Search::Modulus(Some(_)));
        let fits_most = (count > 0 || certain) && count * 100 >= sample.len() * MOST_PERCENT;
        let rule = best.filter(|_| fits_most || matches!(self.search, Search::OneOf(_)));
        let also =
            likely.iter().filter(|other| rule.is_some_and(|rule| rule != **other) && fitting(other) == count);
        let basis = Basis::Inferred {
            sampled: sample.len() as u64,
            fitting: count as u64,
            also: also.copied().filter(|rule| rule.is_total()).collect(),
        };
        Self { rule, basis, ..self.clone() }
    }
}

/// Where the last of `ranges` ends.
fn end_of(ranges: &[&Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end).max().unwrap_or(0)
}

/// The default modulus and the least possible one, the more likely first.
fn likely_moduli(ranges: &[&Range<u64>]) -> Vec<u64> {
    let end = end_of(ranges);
    // Ids that fit 65536 also fit its divisors, so it goes first wherever the usual partitioner agrees.
    let agrees = implied_moduli(ranges, DEFAULT_MODULUS..DEFAULT_MODULUS + 1).next().is_some();
    let mut moduli = if agrees { vec![DEFAULT_MODULUS, end] } else { vec![end, DEFAULT_MODULUS] };
    moduli.retain(|modulus| end > 0 && *modulus >= end);
    moduli.dedup();
    moduli
}

/// The moduli `within` some bounds for which the usual partitioner would have made `ranges`, each with its number
/// of parts, by rising number.
pub(super) fn implied_moduli(ranges: &[&Range<u64>], within: Range<u64>) -> impl Iterator<Item = (u64, u64)> {
    let end = end_of(ranges);
    let len = ranges.last().map_or(0, |last| last.end - last.start);
    let parts = match len == 0 || end > u64::from(u32::MAX) || end / len > crate::limits::SLICES {
        true => 0..0,
        false => (end / (len + 1)).max(ranges.len() as u64)..end / len + TRAILING_EMPTY + 1,
    };
    let made = |modulus: u64, parts: u64, range: &Range<u64>| {
        Rule::usual_range(modulus, parts, Rule::usual_part(modulus, parts, range.start)) == *range
    };
    let pairs = parts.flat_map(move |parts| {
        let moduli = (parts * (len - 1) + 1).max(end).max(within.start)..(parts * (len + 1)).min(within.end);
        moduli.map(move |modulus| (modulus, parts))
    });
    // The outer ranges rule out nearly every pair. The rest are tried on all ranges, within a budget.
    const MOST_TRIALS: usize = 50_000_000;
    let agrees = move |(modulus, parts): &(u64, u64), ranges: &[&Range<u64>]| {
        ranges.iter().all(|range| made(*modulus, *parts, range))
    };
    let likely = pairs.filter(move |pair| agrees(pair, &[ranges[ranges.len() - 1], ranges[0]]));
    let tried = likely.take(MOST_TRIALS / ranges.len().max(1));
    tried.filter(move |pair| agrees(pair, ranges))
}
