//! NVIDIA's dynamicemb: bare arrays, in a file for each table, rank and kind. Only their sizes tell their shapes.

mod files;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use files::{DataName, Kind, SETTINGS, Settings};

use super::saves::{Contents, Save, data_files};
use super::{Folder, Types};
use crate::array::DType;
use crate::problem::{Problem, ProblemKind};
use crate::stored::{Cells, Layout, Negated, Reader, Segment};
use crate::table::{
    Column, Gap, Markers, Outcome, Partition, Role, Routing, Rule, Run, Search, ShardHash, Spread, Store,
    Table, VALUES,
};
use crate::{Error, Result, error, limits, text};

const ID_BYTES: u64 = 8;

pub(super) fn is_data(name: &str) -> bool {
    DataName::parse(name).is_some()
}

pub(super) fn is_own(name: &str) -> bool {
    is_data(name) || name.ends_with(SETTINGS)
}

/// Lists the tables of the collection that `save` is.
pub(super) async fn open(reader: &Reader, folder: &Folder, save: &Save, types: &[Types]) -> Result<Contents> {
    let mut contents = Contents::default();
    let mut tables: BTreeMap<&str, BTreeMap<u32, BTreeSet<Kind>>> = BTreeMap::new();
    for file in save.files(folder) {
        if let Some(name) = DataName::parse(file.name()) {
            tables.entry(name.table).or_default().entry(name.ranks).or_default().insert(name.kind);
            contents.bundle.shards.push(data_files::present(file, None));
        } else if let Some(table) = file.name().strip_suffix(SETTINGS) {
            tables.entry(table).or_default();
        }
    }
    let expected: u64 =
        tables.values().flatten().map(|(ranks, kinds)| u64::from(*ranks) * kinds.len() as u64).sum();
    limits::check(
        "missing partitions",
        expected.saturating_sub(contents.bundle.shards.len() as u64),
        limits::MISSING_PARTITIONS,
    )?;
    for (table, dumps) in tables {
        let name = format!("{}{table}", save.prefix);
        let path = format!("{}{table}{SETTINGS}", save.place);
        let settings = match folder.file(&path) {
            Some(file) => data_files::json(&*reader.source, file).await,
            None => Err(error!(Damaged, "{table}{SETTINGS} is missing")),
        };
        let settings: Option<Settings> = match settings {
            Ok(settings) => Some(settings),
            Err(reason) if reason.is_read_failure() => return Err(reason),
            Err(reason) => {
                let advice = "A restore needs it. Here the table's types are guessed without it.";
                contents.bundle.problems.push(
                    Problem::error(ProblemKind::DamagedIndex, reason, advice).about(&name).in_file(&path),
                );
                None
            }
        };
        contents.bundle.problems.extend(dumps_problem(&name, &Vec::from_iter(dumps.keys())));
        if dumps.is_empty() {
            contents.bundle.gaps.push(error!(Damaged, "the files of {name} are missing"));
        }
        let given = types
            .iter()
            .rfind(|types| types.table.as_ref().is_none_or(|table| *table == name))
            .and_then(|types| types.value);
        for (ranks, kinds) in &dumps {
            let name = if dumps.len() > 1 { format!("{name}/world_size_{ranks}") } else { name.clone() };
            let mut dump = Dump {
                folder,
                place: &save.place,
                table,
                name,
                ranks: *ranks,
                kinds,
                problems: &mut contents.bundle.problems,
            };
            contents.tables.extend(dump.tables(settings.as_ref(), given));
        }
    }
    Ok(contents)
}

/// What is wrong if the table `name` was not dumped by one number of ranks.
fn dumps_problem(name: &str, counts: &[&u32]) -> Option<Problem> {
    let problem = match counts {
        [_] => return None,
        [] => Problem::error(
            ProblemKind::MissingSideFile,
            format!("{name} has its settings, but no file of rows"),
            "A restore skips the table, and raises no error. Add its files.",
        ),
        _ => Problem::error(
            ProblemKind::RanksDisagree,
            format!("{name} has the files of dumps by {} ranks", text::join(counts)),
            "Nothing tells which is the later, so each is a table of its own here. Remove the older files before a restore.",
        ),
    };
    Some(problem.about(name))
}

/// The files that some ranks wrote for one table.
struct Dump<'a> {
    folder: &'a Folder,
    place: &'a str,
    /// What its files call it, and what it is called here.
    table: &'a str,
    name: String,
    ranks: u32,
    /// Those of which any rank has a file.
    kinds: &'a BTreeSet<Kind>,
    problems: &'a mut Vec<Problem>,
}

/// A column, and where it is within each row of one kind of file.
struct Source {
    column: Column,
    kind: Kind,
    /// The elements in a row of the file.
    stride: u64,
    first: u64,
}

impl Dump<'_> {
    fn path(&self, kind: Kind, rank: u32) -> String {
        format!("{}{}", self.place, DataName { table: self.table, kind, rank, ranks: self.ranks })
    }

    fn size(&self, kind: Kind, rank: u32) -> Option<u64> {
        Some(self.folder.file(&self.path(kind, rank))?.size)
    }

    /// The elements for each id in the files of `kind`: what most ranks have, or of equals the most, since files are cut short.
    fn width(&self, kind: Kind, dtype: DType) -> Option<u64> {
        let mut votes: BTreeMap<u64, usize> = BTreeMap::new();
        for rank in 0..self.ranks {
            let per_element = self.size(Kind::Ids, rank).unwrap_or(0) / ID_BYTES * dtype.size()? as u64;
            if let Some(size) =
                self.size(kind, rank).filter(|size| per_element > 0 && size.is_multiple_of(per_element))
            {
                *votes.entry(size / per_element).or_default() += 1;
            }
        }
        votes.into_iter().max_by_key(|(_, votes)| *votes).map(|(width, _)| width)
    }

    fn sources(&self, settings: &Settings, dtype: DType) -> Vec<Source> {
        let whole = |name, role, dtype, shape: &[u64], kind| Source {
            column: Column::new(name, role, dtype, shape),
            kind,
            stride: shape.iter().product(),
            first: 0,
        };
        let state_dtype =
            settings.optim_state_dtype.filter(|dtype| dtype.is_float()).unwrap_or(DType::Float32);
        let dim =
            settings.embedding_dim.map(u64::from).or_else(|| self.width(Kind::Values, dtype)).unwrap_or(0);
        let mut sources = vec![whole(VALUES, Role::Values, dtype, &[dim], Kind::Values)];
        if self.kinds.contains(&Kind::Scores) {
            let width = self.width(Kind::Scores, DType::Int64).filter(|width| *width > 1);
            let role = match settings.evict_strategy.as_deref() {
                Some("EvictStrategy.KLfu") if width.is_none() => Role::Frequency,
                _ if width.is_none() && settings.others.contains_key("step_score") => Role::Version,
                _ => Role::Eviction,
            };
            sources.push(whole("score", role, DType::Int64, width.as_slice(), Kind::Scores));
        }
        if self.kinds.contains(&Kind::State) {
            let stored = self.width(Kind::State, state_dtype);
            let part = |name, shape: &[u64], stride, first| Source {
                stride,
                first,
                ..whole(name, Role::Slot, state_dtype, shape, Kind::State)
            };
            sources.extend(match settings.opt_type.as_deref() {
                Some("sgd") => Vec::new(),
                Some("adam") => vec![part("m", &[dim], 2 * dim, 0), part("v", &[dim], 2 * dim, dim)],
                Some("exact_adagrad") => vec![part("accumulator", &[dim], dim, 0)],
                // Older dumps pad it.
                Some("exact_row_wise_adagrad") => {
                    vec![part("accumulator", &[], stored.unwrap_or(1).max(1), 0)]
                }
                _ => Vec::from_iter(
                    stored
                        .filter(|width| *width > 0)
                        .map(|width| part("optimizer_state", &[width], width, 0)),
                ),
            });
        }
        sources
    }

    /// All of one file, which should have `len` elements if that is given.
    fn cells(&mut self, kind: Kind, rank: u32, dtype: DType, len: Option<u64>) -> Result<Cells> {
        let path = self.path(kind, rank);
        let name = &path[self.place.len()..];
        let size = dtype.size().unwrap_or(1) as u64;
        let (problem_kind, reason) = match self.folder.file(&path) {
            Some(file) if file.size == len.unwrap_or(file.size / size).saturating_mul(size) => {
                return Ok(Cells {
                    dtype,
                    len: file.size / size,
                    layout: Layout::Packed(Segment::side_file(file.clone(), None)),
                });
            }
            Some(file) => {
                let expected = len.map_or("whole ids".into(), |len| {
                    format!("{} bytes, going by its ids,", text::count(len.saturating_mul(size)))
                });
                (
                    ProblemKind::ShortSideFile,
                    error!(Damaged, "expected {expected} in {name}, found {} bytes", text::count(file.size)),
                )
            }
            None => (ProblemKind::MissingSideFile, error!(Damaged, "{name} is missing")),
        };
        let advice = "The dump was interrupted, or copied in part, and cannot be restored. The other ranks can still be read here.";
        let problem = Problem::error(problem_kind, &reason, advice).about(&self.name).in_file(&path);
        if self.problems.last() != Some(&problem) {
            self.problems.push(problem);
        }
        Err(reason)
    }

    /// The table whose ids are in the files of kind `ids`.
    fn table(&mut self, ids: Kind, sources: Vec<Source>) -> Table {
        let mut runs = Vec::new();
        let mut gaps = Vec::new();
        for rank in 0..self.ranks {
            let mut doubt: Option<Error> = None;
            match self.cells(ids, rank, DType::Int64, None) {
                Ok(keys) => {
                    let column = |Source { column, kind, stride, first }: &Source| {
                        let all =
                            self.cells(*kind, rank, column.dtype, Some(keys.len.saturating_mul(*stride)));
                        let cells = all.and_then(|all| {
                            all.view(*first, &[keys.len, column.width()], &[*stride, 1], Negated::default())
                        });
                        Some(cells.unwrap_or_else(|reason| {
                            // It may be the ids that are cut short.
                            if self.size(*kind, rank)
                                > Some(
                                    keys.len.saturating_mul(stride * column.dtype.size().unwrap_or(1) as u64),
                                )
                            {
                                doubt = Some(reason.clone());
                            }
                            Cells::unreadable(column.dtype, keys.len.saturating_mul(column.width()), reason)
                        }))
                    };
                    let cells = sources.iter().map(column).collect();
                    runs.push(Run::new(rank as usize, keys, cells));
                }
                Err(reason) => doubt = Some(reason),
            }
            gaps.extend(doubt.map(|reason| Gap { store: 0, partition: Some(rank as usize), reason }));
        }
        let partitions = (0..self.ranks)
            .map(|rank| Partition { server: Some(format!("rank {rank}")), ..Partition::default() })
            .collect();
        let stores =
            vec![Store::new(sources.into_iter().map(|source| source.column).collect(), runs, Markers::None)];
        Table {
            gaps,
            ..Table::new(
                &self.name,
                "dynamicemb table",
                DType::Int64,
                partitions,
                Routing::stated(None),
                stores,
            )
        }
    }

    /// Its table, or one for each rank if the ranks' ids are not comparable.
    fn tables(&mut self, stated: Option<&Settings>, given: Option<DType>) -> Vec<Table> {
        let unstated = Settings::default();
        let settings = stated.unwrap_or(&unstated);
        let dtype =
            settings.embedding_dtype.or(given.filter(|_| stated.is_none())).filter(|dtype| dtype.is_real());
        let mut table = self.table(Kind::Ids, self.sources(settings, dtype.unwrap_or(DType::Float32)));
        table.types_guessed = stated.is_none() && given.is_none();
        describe(&mut table, settings);
        route(&mut table, settings);
        if self.kinds.contains(&Kind::WaitingIds) || self.kinds.contains(&Kind::WaitingCounts) {
            let column = Column::new("frequency", Role::Frequency, DType::Int64, &[]);
            let waiting = self.table(
                Kind::WaitingIds,
                vec![Source { column, kind: Kind::WaitingCounts, stride: 1, first: 0 }],
            );
            table.filtered = Some(Arc::new(Table { routing: table.routing.clone(), ..waiting }));
        }
        if self.ranks > 1 && settings.dist_type.as_deref() == Some("continuous") {
            return (0..self.ranks as usize).map(|rank| rank_alone(&table, rank)).collect();
        }
        vec![table]
    }
}

fn describe(table: &mut Table, settings: &Settings) {
    let named = [
        ("opt_type", &settings.opt_type),
        ("evict_strategy", &settings.evict_strategy),
        ("dist_type", &settings.dist_type),
    ];
    table.settings.extend(named.into_iter().filter_map(|(name, value)| Some((name.into(), value.clone()?))));
    table.settings.extend(settings.others.iter().map(|(name, value)| (name.clone(), value.to_string())));
    if table.primary().stored_rows() == 0 && settings.embedding_dim.is_none() {
        table.notes.push("It has no rows, and no file tells its width.".into());
    } else if settings.evict_strategy.as_deref() == Some("EvictStrategy.KLru")
        && table.column_named("score").is_ok()
    {
        table.notes.push("A score is the nanoseconds from a row's last use to the dump, so it differs between dumps even for an untouched row.".into());
    }
}

fn route(table: &mut Table, settings: &Settings) {
    let rule = |hash| Rule::Shards { hash, shards: table.partitions.len() as u64, ranks: 1 };
    let floored = rule(ShardHash::Floored);
    let rules = match settings.dist_type.as_deref() {
        // TorchEasyRec's converter deals by the floored remainder.
        None | Some("roundrobin") if !table.partitions.len().is_power_of_two() => {
            vec![rule(ShardHash::Unsigned), floored]
        }
        None | Some("roundrobin") => vec![rule(ShardHash::Unsigned)],
        Some("hash_roundrobin") => vec![rule(ShardHash::Mixed)],
        Some(_) => Vec::new(),
    };
    // A dump that states its types is from after the loader was mended.
    if settings.embedding_dtype.is_none() {
        let when = "On as many ranks, dynamicemb's loader of July 2026 keeps only the ids whose signed, floored remainder is \
                    their rank, and raises no error. Later source goes by dist_type: restore with that.";
        table.restore.keeps_by = Some((floored, when.into()));
    }
    table.routing = if let [only] = rules[..] {
        Routing::stated(Some(only))
    } else {
        Routing::pending(Search::Among(rules))
    };
    table.restore.spread = Spread::Filtered;
    table.restore.outcomes.misplaced_id = Outcome::error(
        "Lookups are sent to another rank, so the model does not find these ids. Check how the dump was made.",
    );
}

/// One rank of a table whose ids count from the start of each rank's range.
fn rank_alone(table: &Table, rank: usize) -> Table {
    let store = table.primary();
    let runs =
        store.runs[store.runs_of(rank)].iter().map(|run| Run { partition: 0, ..run.clone() }).collect();
    let stores = vec![Store::new(store.columns.clone(), runs, Markers::None)];
    let name = format!("{}/rank_{rank}", table.name);
    let alone = Table::new(
        &name,
        &table.family,
        table.key,
        vec![table.partitions[rank].clone()],
        Routing::stated(None),
        stores,
    );
    let gaps = table
        .gaps
        .iter()
        .filter(|gap| gap.partition == Some(rank))
        .map(|gap| Gap { partition: Some(0), ..gap.clone() });
    let mut notes = table.notes.clone();
    notes.push("Its ids count from the start of its rank's range, whose size is not saved. So each rank is a table of its own here.".into());
    let filtered = table.filtered.as_ref().map(|waiting| Arc::new(rank_alone(waiting, rank)));
    Table { gaps: gaps.collect(), notes, filtered, settings: table.settings.clone(), ..alone }
}
