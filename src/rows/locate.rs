//! Finds where ids are stored.
//!
//! The search widens in three stages: an id's bucket, its partition, every partition. An id leaves the search
//! once it is found in a layer that nothing unsearched could override. A rule only orders the search: an id is
//! absent only when every run has been read whole and is sound.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use futures::StreamExt;
use serde::{Deserialize, Serialize};

use super::{sorted, verify};
use crate::array::{KeySet, Keys};
use crate::run::{Context, Round, plan};
use crate::stored::{Cells, Integrity, Layout};
use crate::table::{Fallback, Markers, Run, Span, Store, Table};
use crate::{Error, Result};

/// The copies of one id that are listed. A zeroed file has millions.
const MOST_COPIES: usize = 100;
/// With more ids than this in one run, their buckets cost more than all its ids.
const MOST_BUCKETS: usize = 64;
/// How far past its place an id is looked for before all are read.
const PROBED_ROWS: u64 = 128;

/// Where one id was met.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sightings {
    /// The positions of its copies. The last is the one that counts.
    pub copies: Vec<u64>,
    /// Whether it has more copies than are listed.
    pub more: bool,
    /// Whether it marks vacant buckets, and so is no id at all.
    pub marker: bool,
    /// Why the search cannot be trusted.
    pub doubt: Option<Error>,
}

impl Sightings {
    /// The position of the row, if there is one.
    pub fn position(&self) -> Option<u64> {
        self.copies.last().copied()
    }
}

struct IdSearch<'a> {
    context: &'a Context,
    table: &'a Arc<Table>,
    number: usize,
    store: &'a Store,
    wanted: Arc<KeySet>,
    homes: Vec<Option<usize>>,
    /// Each copy that was met, as its id's number and its position.
    hits: Vec<(u32, u64)>,
    /// The highest layer in which each id has been met.
    layers: Vec<Option<i8>>,
    scanned: Vec<bool>,
    failed: BTreeMap<usize, Error>,
}

/// Finds each of `ids` in store number `number` of `table`.
pub async fn locate(context: &Context, table: &Arc<Table>, number: usize, ids: &Keys) -> Vec<Sightings> {
    let store = &table.stores[number];
    let mut wanted = KeySet::with_capacity(ids.len());
    let number_of = |index| {
        wanted.look_ahead(ids, index);
        wanted.insert(ids, index).0
    };
    let numbers: Vec<usize> = (0..ids.len()).map(number_of).collect();
    let wanted = Arc::new(wanted);
    let homes = wanted.keys().codes.iter().map(|code| table.home(*code)).collect();
    let hits = Vec::new();
    let layers = vec![None; wanted.keys().len()];
    let scanned = vec![false; store.runs.len()];
    let mut search = IdSearch {
        context,
        table,
        number,
        store,
        wanted,
        homes,
        hits,
        layers,
        scanned,
        failed: BTreeMap::new(),
    };
    search.buckets().await;
    let at_home = search.unsettled_at_home();
    search.scan_whole(at_home.into_keys().collect()).await;
    let weakest = search.layers.iter().copied().min();
    search
        .scan_whole(
            (0..store.runs.len())
                .filter(|run| weakest.is_some_and(|found| found < Some(store.runs[*run].layer)))
                .collect(),
        )
        .await;
    search.note_damage();
    search.hits.sort_unstable();
    search.hits.dedup();
    let mut hits = vec![&[][..]; search.layers.len()];
    for copies in search.hits.chunk_by(|a, b| a.0 == b.0) {
        hits[copies[0].0 as usize] = copies;
    }
    numbers.into_iter().map(|id| search.conclude(id, hits[id])).collect()
}

impl IdSearch<'_> {
    fn run_at(&self, position: u64) -> &Run {
        &self.store.runs[self.store.at(position).0]
    }

    fn note_hit(&mut self, id: u32, position: u64, layer: i8) {
        self.hits.push((id, position));
        self.layers[id as usize] = self.layers[id as usize].max(Some(layer));
    }

    /// For each run, the ids whose home it is in and which it could still decide.
    fn unsettled_at_home(&self) -> BTreeMap<usize, Vec<usize>> {
        let mut by_home: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (id, home) in self.homes.iter().enumerate().filter_map(|(id, home)| Some((id, (*home)?))) {
            by_home.entry(home).or_default().push(id);
        }
        let mut by_run = BTreeMap::new();
        for (home, ids) in by_home {
            for run in self.store.runs_of(home) {
                let is_unsettled = |id: &usize| self.layers[*id] < Some(self.store.runs[run].layer);
                by_run.insert(run, ids.iter().copied().filter(is_unsettled).collect::<Vec<_>>());
            }
        }
        by_run.retain(|_, ids| !ids.is_empty());
        by_run
    }

    /// Where the id with this code should be in `run`, if its order or a hash tells that.
    async fn likely_rows(&self, run: &Run, code: i64) -> Option<Range<u64>> {
        let first = match self.table.fallback {
            _ if run.is_sorted && run.keys.permuted().is_none() => {
                sorted::first_from(&self.context.reader, &run.keys, code).await.ok()?
            }
            Some(Fallback::Hashed(_)) => self.table.fallback_position(code)?.checked_sub(run.first)?,
            _ => return None,
        };
        Some(first..run.rows().min(first + PROBED_ROWS)).filter(|rows| !rows.is_empty())
    }

    async fn buckets(&mut self) {
        let mut spans = Vec::new();
        for (number, ids) in self.unsettled_at_home().into_iter().filter(|(_, ids)| ids.len() <= MOST_BUCKETS)
        {
            let run = &self.store.runs[number];
            for code in ids.iter().map(|id| self.wanted.keys().codes[*id]) {
                spans.extend(self.likely_rows(run, code).await.map(|rows| Span { run: number, rows }));
            }
            let Some(starts) = super::buckets::starts(self.context, run).await else { continue };
            let buckets: BTreeSet<usize> = ids
                .iter()
                .map(|id| self.wanted.keys().codes[*id].rem_euclid(starts.len() as i64 - 1) as usize)
                .collect();
            spans.extend(
                buckets.into_iter().map(|bucket| Span {
                    run: number,
                    rows: starts[bucket] as u64..starts[bucket + 1] as u64,
                }),
            );
        }
        let touched: Vec<_> =
            spans.iter().flat_map(|span| self.store.runs[span.run].keys.leaves(span.rows.clone())).collect();
        verify::small(self.context, touched).await;
        self.scan(spans).await;
    }

    async fn scan_whole(&mut self, runs: Vec<usize>) {
        let mut spans = Vec::new();
        for number in runs {
            if std::mem::replace(&mut self.scanned[number], true) {
                continue;
            }
            let run = &self.store.runs[number];
            if let Layout::Counting(first, 1) = run.keys.layout {
                for (id, code) in (0..).zip(&self.wanted.clone().keys().codes) {
                    if let Some(row) = code.checked_sub(first).and_then(|row| u64::try_from(row).ok())
                        && row < run.rows()
                    {
                        self.note_hit(id, run.first + row, run.layer);
                    }
                }
            } else if run.keys.fault().is_none() {
                spans.push(self.store.span(number));
            }
        }
        self.scan(spans).await;
    }

    async fn scan(&mut self, spans: Vec<Span>) {
        let spans = plan::key_tasks(self.store, spans);
        let is_verified = |span: &Span| {
            self.context.reader.ledger.of(&self.store.runs[span.run].keys) == Integrity::Verified
        };
        let round = FindIds {
            table: self.table.clone(),
            store: self.number,
            wanted: self.wanted.clone(),
            verified: spans.iter().map(is_verified).collect(),
            spans: spans.clone(),
        };
        let mut results = self.context.run(round).zip(futures::stream::iter(spans));
        while let Some((hits, span)) = results.next().await {
            match hits {
                Ok(hits) => {
                    for (id, position) in hits {
                        self.note_hit(id, position, self.store.runs[span.run].layer);
                    }
                }
                Err(reason) => _ = self.failed.insert(span.run, reason),
            }
        }
    }

    fn note_damage(&mut self) {
        for (number, run) in self.store.runs.iter().enumerate() {
            if let Err(reason) = self.context.reader.ledger.of(&run.keys).require_undamaged() {
                self.failed.insert(number, reason);
            }
        }
    }

    fn conclude(&self, id: usize, hits: &[(u32, u64)]) -> Sightings {
        let home = self.homes[id];
        let mut copies: Vec<u64> = hits.iter().map(|(_, position)| *position).collect();
        // A copy outside the id's partition is one that training never reads.
        copies.sort_by_key(|position| {
            (self.run_at(*position).layer, Some(self.run_at(*position).partition) == home)
        });
        let marker = match &self.store.markers {
            Markers::None | Markers::Cancelled => false,
            Markers::Known(markers) => {
                (0..markers.len()).any(|index| markers.same(index, self.wanted.keys(), id))
            }
            Markers::Repeated => copies.len() > 1,
        };
        let winner = copies.last().map(|position| self.store.at(*position).0);
        let could_override =
            |partition: Option<usize>, layer: Option<i8>| match winner.map(|run| &self.store.runs[run]) {
                None => true,
                Some(found) => {
                    layer > Some(found.layer)
                        || layer.is_none_or(|layer| layer == found.layer)
                            && partition == home
                            && home.is_some_and(|home| home != found.partition)
                }
            };
        let mut failed = self.failed.iter().filter(|(number, _)| {
            let run = &self.store.runs[**number];
            let elsewhere = winner.is_some() && home.is_some_and(|home| home != run.partition);
            Some(**number) == winner || !elsewhere && could_override(Some(run.partition), Some(run.layer))
        });
        let mut gaps = self
            .table
            .gaps
            .iter()
            .filter(|gap| gap.store == self.number && could_override(gap.partition, None));
        let doubt = failed.next().map(|(_, reason)| reason).or_else(|| Some(&gaps.next()?.reason)).cloned();
        let more = !marker && copies.len() > MOST_COPIES;
        if marker {
            copies.clear();
        }
        copies.drain(..copies.len().saturating_sub(MOST_COPIES));
        Sightings { copies, more, marker, doubt }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FindIds {
    table: Arc<Table>,
    store: usize,
    wanted: Arc<KeySet>,
    spans: Vec<Span>,
    /// Whether the ids of each span are known to match their checksum, which is then not summed again.
    verified: Vec<bool>,
}

impl Round for FindIds {
    /// Pairs of a wanted id's number and a position.
    type Output = Vec<(u32, u64)>;

    fn costs(&self) -> Vec<u64> {
        plan::key_costs(&self.table.stores[self.store], &self.spans)
    }

    fn cells(&self, task: usize) -> Vec<&Cells> {
        let store = &self.table.stores[self.store];
        let span = &self.spans[task];
        if *span == store.span(span.run) { vec![&store.runs[span.run].keys] } else { Vec::new() }
    }

    async fn run(&self, task: usize, context: &Context) -> Result<Self::Output> {
        let store = &self.table.stores[self.store];
        let span = &self.spans[task];
        let mut hits = Vec::new();
        let mut counts = vec![0u8; self.wanted.keys().len()];
        let mut last = BTreeMap::new();
        let context = if self.verified[task] { &context.trusting() } else { context };
        plan::scan_keys(&context.reader, store, span, |step, keys| {
            self.wanted.find_all(keys, |index, id| {
                let position = store.runs[span.run].first + step.rows.start + index as u64;
                if usize::from(counts[id]) < MOST_COPIES {
                    counts[id] += 1;
                    hits.push((id as u32, position));
                } else {
                    last.insert(id as u32, position);
                }
            });
        })
        .await?;
        hits.extend(last);
        Ok(hits)
    }
}
