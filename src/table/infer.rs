//! Works out a table's rule from a sample of its ids.

use std::ops::Range;

use super::routing::CHILD_SHIFT;
use super::{Basis, Partition, Routing, Rule, Search};

const DEFAULT_MODULUS: u64 = 65536;
/// How many empty partitions after the last stored one are allowed for.
const TRAILING_EMPTY: u64 = 64;
/// The most moduli that are tried.
const MOST_MODULI: usize = 4096;
/// A wrong rule fits half the ids of two partitions by chance, so "most" has to be well above that.
const MOST_PERCENT: usize = 80;

impl Routing {
    /// Picks the rule that best explains `sample`, which pairs ids' codes with the partitions that hold them.
    pub fn infer(&self, partitions: &[Partition], sample: &[(i64, usize)]) -> Self {
        let fits =
            |rule: &Rule, (code, number): &(i64, usize)| rule.fits(*code, *number, &partitions[*number]);
        let fits_all = |rule: &Rule| sample.iter().all(|id| fits(rule, id));
        let (likely, rules) = match &self.search {
            Search::Among(rules) => (rules.len(), rules.clone()),
            Search::Modulus(stated) => {
                let (likely, moduli) = stated.map_or_else(|| moduli(partitions), |stated| (1, vec![stated]));
                (likely, moduli.into_iter().map(|modulus| Rule::Ranges { modulus, child: 0 }).collect())
            }
        };
        let as_child = || {
            let could_be_child = sample.iter().all(|(code, _)| code >> CHILD_SHIFT == 0);
            let moduli = rules.iter().filter_map(|rule| match rule {
                Rule::Ranges { modulus, .. } if could_be_child && !modulus.is_power_of_two() => {
                    Some(*modulus)
                }
                _ => None,
            });
            let children =
                |modulus| (1..1 << (64 - CHILD_SHIFT)).map(move |child| Rule::Ranges { modulus, child });
            moduli.take(TRAILING_EMPTY as usize).flat_map(children).find(fits_all)
        };
        let fitting = |rule: &Rule| sample.iter().filter(|id| fits(rule, id)).count();
        let best_fit = || rules.iter().rev().copied().max_by_key(fitting);
        let best = rules.iter().copied().find(fits_all).or_else(as_child).or_else(best_fit);
        let count = best.as_ref().map_or(0, fitting);
        let certain = matches!(self.search, Search::Modulus(Some(_)));
        let rule = best.filter(|_| (count > 0 || certain) && count * 100 >= sample.len() * MOST_PERCENT);
        let also = rules[..likely]
            .iter()
            .filter(|other| rule.is_some_and(|rule| rule != **other) && fitting(other) == count);
        let basis = Basis::Inferred {
            sampled: sample.len() as u64,
            fitting: count as u64,
            also: also.copied().collect(),
        };
        Self { rule, basis, search: self.search.clone() }
    }
}

/// The moduli that the stored ranges allow, most likely first, and how many of them are likely.
fn moduli(partitions: &[Partition]) -> (usize, Vec<u64>) {
    let ranges: Vec<&Range<u64>> = partitions.iter().flat_map(|partition| &partition.buckets).collect();
    let Some(end) = ranges.iter().map(|range| range.end).max().filter(|end| *end > 0) else {
        return (0, Vec::new());
    };
    let implied = implied_moduli(&ranges, end);
    // Ids that fit 65536 also fit its divisors, so it goes first wherever the usual partitioner agrees.
    let mut moduli = if implied.contains(&DEFAULT_MODULUS) {
        vec![DEFAULT_MODULUS, end]
    } else {
        vec![end, DEFAULT_MODULUS]
    };
    moduli.retain(|modulus| *modulus >= end);
    moduli.dedup();
    let likely = moduli.len();
    moduli.extend(implied.into_iter().filter(|modulus| *modulus != end && *modulus != DEFAULT_MODULUS));
    (likely, moduli)
}

/// The moduli for which the usual partitioner would have made `ranges`, by rising number of parts.
fn implied_moduli(ranges: &[&Range<u64>], end: u64) -> Vec<u64> {
    let last = ranges[ranges.len() - 1];
    let len = last.end - last.start;
    if len == 0 || end > u64::from(u32::MAX) || end / len > crate::limits::SLICES {
        return Vec::new();
    }
    let made = |modulus: u64, parts: u64, range: &Range<u64>| {
        Rule::usual_range(modulus, parts, Rule::usual_part(modulus, parts, range.start)) == *range
    };
    let fewest = (end / (len + 1)).max(ranges.len() as u64);
    let pairs = (fewest..=end / len + TRAILING_EMPTY)
        .flat_map(|parts| (parts * (len - 1) + 1..parts * (len + 1)).map(move |modulus| (modulus, parts)));
    // The outer ranges rule out nearly every pair. The rest are tried on all ranges, within a budget.
    const MOST_TRIALS: usize = 50_000_000;
    let agrees = |(modulus, parts): &(u64, u64), ranges: &[&Range<u64>]| {
        *modulus >= end && ranges.iter().all(|range| made(*modulus, *parts, range))
    };
    let likely = pairs.filter(|pair| agrees(pair, &[last, ranges[0]])).take(MOST_TRIALS / ranges.len());
    let agreeing = likely.filter(|pair| agrees(pair, ranges));
    agreeing.map(|(modulus, _)| modulus).take(MOST_MODULI).collect()
}
