//! Groups the files of the PyTorch stacks into saves, and saves into checkpoints.

use std::collections::{BTreeMap, HashSet};

use futures::{StreamExt, stream};

use super::{Save, SaveFormat};
use crate::format::discover::{Candidate, Folder, Form, foreign};
use crate::format::torch::{self, distributed};
use crate::format::{dynamicemb, names, recis, safetensors};
use crate::storage::{File, Source, split_path};

/// Files with these endings are taken for `torch.save` files.
const TORCH_ENDINGS: [&str; 2] = [".pt", ".pth"];
/// Files with these are looked into.
const POSSIBLE_ENDINGS: [&str; 7] = [".bin", ".ckpt", ".tar", ".pkl", ".torch", ".model", ".zip"];
/// How many of those are looked into, and how many at once.
const MOST_PROBES: usize = 4096;
const OVERLAP: usize = 16;
/// The distributed checkpoints that TorchEasyRec keeps in the folder of one step, with the file that marks it.
pub(super) const STEP_PARTS: [&str; 3] = ["model/", "optimizer/", "dense_ema/"];
pub(super) const PLAN: &str = "plan";
const DYNAMIC_TABLES: &str = "dynamicemb/";

/// Whether the file called `name` is an index or data of a save, going by that alone.
pub(in crate::format) fn is_index_or_data(name: &str) -> bool {
    let lower = name.to_lowercase();
    let endings = [".distcp", distributed::INDEX, safetensors::ENDING, safetensors::INDEX_ENDING];
    endings.iter().chain(&TORCH_ENDINGS).any(|ending| lower.ends_with(ending))
        || recis::is_index(name)
        || dynamicemb::is_own(name)
}

/// Whether the file called `name` may be a `torch.save` file.
pub(super) fn may_be_torch_save(name: &str) -> bool {
    let lower = name.to_lowercase();
    TORCH_ENDINGS.iter().chain(&POSSIBLE_ENDINGS).any(|ending| lower.ends_with(ending))
}

/// The checkpoints in `folder`.
pub(in crate::format) async fn candidates(source: &dyn Source, folder: &Folder) -> Vec<Candidate> {
    let mut by_place: BTreeMap<&str, Vec<&File>> = BTreeMap::new();
    for file in
        folder.files().iter().filter(|file| is_index_or_data(file.name()) || may_be_torch_save(file.name()))
    {
        // What a SavedModel keeps among its assets is its own.
        if !file.path.contains("assets/") {
            by_place.entry(split_path(&file.path).0).or_default().push(file);
        }
    }
    let torch_files = torch_files(source, by_place.values().flatten().copied()).await;
    let mut candidates = Vec::new();
    let mut in_folders = Vec::new();
    for (place, files) in by_place {
        let save = |format, indexes: Vec<&File>| Save {
            format,
            prefix: String::new(),
            place: place.into(),
            indexes: indexes.into_iter().cloned().collect(),
            data: Vec::new(),
        };
        let named = |wanted: &dyn Fn(&str) -> bool| {
            Vec::from_iter(files.iter().copied().filter(|file| wanted(file.name())))
        };
        let saved_by_torch = files.iter().copied().filter(|file| torch_files.contains(&*file.path));
        if recis::is_folder(&files) {
            let beside = saved_by_torch.map(|file| Save {
                prefix: format!("{}/", file.name()),
                ..save(SaveFormat::TorchSave, vec![file])
            });
            let saves = std::iter::once(save(SaveFormat::Recis, named(&recis::is_index))).chain(beside);
            candidates.push(of_folder(folder, place, saves.collect()));
            continue;
        }
        let whole = named(&|name| name == distributed::INDEX);
        let indexes =
            if whole.is_empty() { named(&|name| distributed::rank_of_index(name).is_some()) } else { whole };
        // Other programs write a `.metadata` too, and so does the writer of safetensors chunks.
        if !named(&|name| name.ends_with(".distcp")).is_empty()
            || is_distributed_index(source, &indexes, &files).await
        {
            in_folders.push(save(SaveFormat::Distributed, indexes));
        }
        if !named(&dynamicemb::is_data).is_empty() {
            in_folders.push(save(SaveFormat::DynamicEmb, Vec::new()));
        }
        candidates
            .extend(saved_by_torch.map(|file| of_file(&file.path, save(SaveFormat::TorchSave, vec![file]))));
        candidates
            .extend(of_safetensors(source, folder, save(SaveFormat::Safetensors, Vec::new()), &files).await);
    }
    candidates.extend(of_steps(folder, in_folders));
    // Two formats in one folder would otherwise have one label.
    let mut labels = HashSet::new();
    for candidate in &mut candidates {
        if !labels.insert(candidate.label.clone())
            && let Some(file) = candidate.files(folder).first()
        {
            candidate.label = file.path.to_string();
        }
    }
    candidates
}

/// The paths of those of `files` that `torch.save` wrote.
async fn torch_files<'a>(source: &dyn Source, files: impl Iterator<Item = &'a File>) -> HashSet<&'a str> {
    let is_certain =
        |file: &&File| TORCH_ENDINGS.iter().any(|ending| file.path.to_lowercase().ends_with(ending));
    let (certain, possible): (Vec<_>, Vec<_>) =
        files.filter(|file| may_be_torch_save(file.name())).partition(is_certain);
    let probe = async |file: &'a File| {
        torch::save::is_one(&source.head(file, foreign::HEAD_BYTES).await.ok()?).then_some(file)
    };
    let probed: Vec<_> =
        stream::iter(possible).take(MOST_PROBES).map(probe).buffered(OVERLAP).collect().await;
    certain.into_iter().chain(probed.into_iter().flatten()).map(|file| &*file.path).collect()
}

/// Whether `indexes`, which have no data files among `files`, are those of a distributed checkpoint.
async fn is_distributed_index(source: &dyn Source, indexes: &[&File], files: &[&File]) -> bool {
    const MODULE: &[u8] = b"torch.distributed";
    let Some(index) =
        indexes.first().filter(|_| !files.iter().any(|file| safetensors::holds_chunks(file.name())))
    else {
        return false;
    };
    let head = source.head(index, foreign::HEAD_BYTES).await.unwrap_or_default();
    head.windows(MODULE.len()).any(|bytes| bytes == MODULE)
}

/// The safetensors checkpoints among `files`, each a copy of `blank` with its files.
async fn of_safetensors(
    source: &dyn Source,
    folder: &Folder,
    blank: Save,
    files: &[&File],
) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    let mut listed = HashSet::new();
    for index in files.iter().filter(|file| file.name().ends_with(safetensors::INDEX_ENDING)) {
        // A damaged index is reported when it is opened.
        let data = safetensors::Index::read(source, index)
            .await
            .and_then(|index| index.paths(&blank.place))
            .unwrap_or_default();
        listed.extend(data.clone());
        candidates
            .push(of_file(&index.path, Save { indexes: vec![File::clone(index)], data, ..blank.clone() }));
    }
    let mut groups: BTreeMap<(&str, u32), Vec<String>> = BTreeMap::new();
    for file in files.iter().filter(|file| {
        file.name().to_lowercase().ends_with(safetensors::ENDING) && !listed.contains(&*file.path)
    }) {
        let key = match file.path.strip_suffix(safetensors::ENDING).and_then(names::shard_suffix) {
            _ if safetensors::holds_chunks(file.name()) => ("", 0),
            Some((stem, shard)) => (stem, shard.of),
            None => (&*file.path, 0),
        };
        groups.entry(key).or_default().push(file.path.to_string());
    }
    for ((stem, _), data) in groups {
        let save = Save { data: data.clone(), ..blank.clone() };
        candidates.push(if stem.is_empty() {
            of_folder(folder, &blank.place, vec![save])
        } else {
            of_file(&data[0], save)
        });
    }
    candidates
}

/// Joins the `saves` that are folders of one step, and makes a checkpoint of each other one.
fn of_steps(folder: &Folder, saves: Vec<Save>) -> Vec<Candidate> {
    let above = |place: &str| split_path(place.trim_end_matches('/')).0.len();
    let step_of = |save: &Save| {
        Some(
            save.place
                .strip_suffix(STEP_PARTS[0])
                .filter(|step| step.len() == above(&save.place))?
                .to_owned(),
        )
    };
    let models: HashSet<String> = saves.iter().filter_map(step_of).collect();
    let mut steps: BTreeMap<(String, bool), Vec<Save>> = BTreeMap::new();
    for save in saves {
        let (parent, name) = save.place.split_at(above(&save.place));
        let key = match save.format {
            SaveFormat::DynamicEmb => {
                match parent.strip_suffix(DYNAMIC_TABLES).filter(|step| models.contains(*step)) {
                    Some(step) => (step, true),
                    None => (parent, false),
                }
            }
            _ if STEP_PARTS.contains(&name) && models.contains(parent) => (parent, true),
            _ => (&*save.place, true),
        };
        steps.entry((key.0.into(), key.1)).or_default().push(save);
    }
    let candidate = |((mut place, _), mut saves): ((String, bool), Vec<Save>)| {
        let plan = folder.file(&format!("{place}{PLAN}")).filter(|_| models.contains(&place));
        // The folder above may have more than was listed, so a lone save does not speak for it.
        let is_alone = saves.len() == 1 && plan.is_none();
        for save in &mut saves {
            if !is_alone || save.format == SaveFormat::DynamicEmb {
                save.prefix = save.place[place.len()..].into();
            }
        }
        saves.sort_by_key(|save| save.prefix != STEP_PARTS[0]);
        saves[0].data.extend(plan.map(|plan| plan.path.to_string()));
        if is_alone {
            place.clone_from(&saves[0].place);
        }
        of_folder(folder, &place, saves)
    };
    steps.into_iter().map(candidate).collect()
}

fn of_file(path: &str, save: Save) -> Candidate {
    let name = split_path(path).1;
    let stem = name.split('.').next().filter(|stem| names::shard_suffix(stem).is_none());
    let step = stem.and_then(step_in).or_else(|| step_of_folders(split_path(path).0));
    Candidate { step, ..Candidate::new(path, path, Form::Saves(vec![save])) }
}

/// The checkpoint that is the folder `place`. If that has no name, it goes by that of a file.
fn of_folder(folder: &Folder, place: &str, saves: Vec<Save>) -> Candidate {
    let path = place.trim_end_matches('/');
    let step = step_in(split_path(path).1).or_else(|| step_of_folders(place));
    let first = saves[0].files(folder).first().map(|file| file.path.to_string());
    let label = if path.is_empty() { first.unwrap_or_default() } else { path.into() };
    Candidate { step, ..Candidate::new(&label, path, Form::Saves(saves)) }
}

/// The number that ends `name`, unless it counts something other than steps.
fn step_in(name: &str) -> Option<u64> {
    const OTHER_COUNTS: [&str; 7] = ["rank", "shard", "part", "state", "fold", "epoch", "seed"];
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let word = stem
        .strip_suffix(['-', '_', '='])
        .or(Some(stem).filter(|stem| stem.is_empty() || stem.ends_with("step")))?;
    names::digits(&name[stem.len()..]).filter(|_| !OTHER_COUNTS.iter().any(|other| word.ends_with(other)))
}

/// The step of the nearest of the last folders of `place` that is named as a checkpoint.
fn step_of_folders(place: &str) -> Option<u64> {
    const LEVELS: usize = 3;
    let is_checkpoint =
        |name: &&str| ["ckpt", "checkpoint", "step", "iter"].iter().any(|word| name.contains(word));
    place.trim_end_matches('/').rsplit('/').take(LEVELS).filter(is_checkpoint).find_map(step_in)
}
