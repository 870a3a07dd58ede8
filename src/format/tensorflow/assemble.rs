//! Makes one bundle of whatever files a checkpoint has: an index, unmerged parts, V1 files, a delta.

use std::collections::BTreeSet;

use super::names;
use crate::array::DType;
use crate::format::discover::{Candidate, Folder, Form};
use crate::format::tensorflow::bundle::Bundle;
use crate::problem::{Problem, ProblemKind, Severity};
use crate::storage::{File, Source, split_path};
use crate::stored::{Cells, Layout, Patch};
use crate::table::Tensor;
use crate::{ErrorKind, Result, bail, error, limits, text};

/// The bundle, and notes on how it was made.
pub(super) async fn bundle(
    source: &dyn Source,
    folder: &Folder,
    candidate: &Candidate,
) -> Result<(Bundle, Vec<String>)> {
    folder.require_listed(candidate)?;
    let mut notes = Vec::new();
    let mut bundle = match &candidate.form {
        Form::Bundle(index) => match Bundle::open(source, folder, index).await {
            Err(reason) if reason.kind == ErrorKind::Damaged => {
                let hint = whole_step_before(source, folder, candidate).await.map(|label| {
                    format!(". The latest earlier step whose files are whole is {label}; check it, and restore that")
                });
                bail!(Damaged, "{reason}{}", hint.unwrap_or_default());
            }
            opened => opened?,
        },
        Form::Parts(indexes) => Bundle::open_parts(source, folder, indexes).await?,
        Form::V1(files) => Bundle::open_v1(source, files).await?,
        Form::SideFiles | Form::Saves(_) => Bundle::default(),
    };
    if let Form::Parts(files) | Form::V1(files) = &candidate.form {
        find_missing_parts(files, &mut bundle)?;
    }
    let unmerged = bundle.tensors.iter().any(|tensor| tensor.unmerged);
    if unmerged || matches!(candidate.form, Form::Parts(_)) {
        let message =
            format!("{} is a save that stopped before its parts were merged", split_path(&candidate.label).1);
        let advice = "TensorFlow and DeepRec cannot restore it as it is. Restore the previous checkpoint, or export the rows from here.";
        bundle.problems.push(Problem::warning(ProblemKind::UnfinishedSave, message, advice));
    } else if let Some(later) = folder.candidates.iter().find(|other| is_later_attempt(other, candidate)) {
        notes.push(format!(
            "A later save, {}, is unfinished. It can be opened too.",
            split_path(&later.label).1
        ));
    }
    notes.extend(crate::format::tensorflow::model::shares::join(&mut bundle));
    if candidate.graph_file(folder).is_none()
        && let Some(text_form) = candidate.text_graph_file(folder)
    {
        notes.push(format!(
        "{} is in text form, which is not read, so signatures and the saver's expectations are not shown. \
         For those, export the model without as_text.",
        text_form.name()
    ));
    }
    if let Some(index) = &candidate.delta {
        apply(&mut bundle, Bundle::open(source, folder, index).await?);
        let (base, delta) = (split_path(&candidate.prefix).1, names::prefix_of_index(index.name()));
        notes.push(format!(
            "This is the latest trained state: {base} with the incremental checkpoint {delta} applied."
        ));
    }
    Ok((bundle, notes))
}

/// The name of the latest step before `candidate` in which the index and the files' sizes show no error.
async fn whole_step_before<'a>(
    source: &dyn Source,
    folder: &'a Folder,
    candidate: &Candidate,
) -> Option<&'a str> {
    // Where the run went on, an earlier step is not the one to restore.
    if folder.steps_of(candidate).last() != Some(&candidate) {
        return None;
    }
    for earlier in folder.steps_before(candidate).into_iter().rev() {
        if let Form::Bundle(index) = &earlier.form
            && let Ok(bundle) = Bundle::open(source, folder, index).await
            && bundle.problems.iter().all(|problem| problem.severity != Severity::Error)
        {
            return Some(&earlier.label);
        }
    }
    None
}

fn is_later_attempt(other: &Candidate, finished: &Candidate) -> bool {
    matches!(other.form, Form::Parts(_))
        && other.step > finished.step
        && split_path(&other.prefix).0 == split_path(&finished.prefix).0
}

/// Notes which of the numbered `files` are not there.
fn find_missing_parts(files: &[File], bundle: &mut Bundle) -> Result<()> {
    let stems: Vec<String> = files.iter().map(|file| names::prefix_of_index(file.name())).collect();
    let parts: Vec<_> = stems.iter().filter_map(|stem| names::shard_suffix(stem)).collect();
    let Some((stem, count)) = parts.iter().map(|(stem, part)| (*stem, part.of)).max() else { return Ok(()) };
    limits::check("parts", count.into(), limits::SLICES)?;
    let present: BTreeSet<u32> = parts.iter().map(|(_, part)| part.number).collect();
    let missing: Vec<String> = (0..count)
        .filter(|number| !present.contains(number))
        .map(|number| format!("{stem}-{number:05}-of-{count:05}"))
        .collect();
    if !missing.is_empty() {
        let reason = error!(
            Damaged,
            "{} of its {count} parts are missing: {}",
            missing.len(),
            text::examples(&missing)
        );
        let advice =
            "What those servers held is lost. Add the files if they exist; the other parts can be read here.";
        bundle.problems.push(Problem::error(ProblemKind::MissingPart, &reason, advice));
        bundle.gaps.push(reason);
    }
    Ok(())
}

/// Adds a delta's tensors to `base`. Whole tensors replace their namesakes, and listed rows of dense tensors are
/// patched in. An EmbeddingVariable's have names of their own, and become a layer of its table.
fn apply(base: &mut Bundle, delta: Bundle) {
    let mut patched = BTreeSet::new();
    for rows in &delta.tensors {
        let Some(stem) = rows.name.strip_suffix("-sparse_incr_keys") else { continue };
        let beside = |ending: &str| delta.tensor(&format!("{stem}{ending}"));
        let dense = beside("-sparse_incr_versions").or(beside("-incr_partition_offset")).is_none();
        if dense
            && let Some(values) = beside("-sparse_incr_values")
            && patch(base, stem, rows, values).is_some()
        {
            patched.extend([rows.name.clone(), values.name.clone()]);
        }
    }
    base.tensors.retain(|tensor| delta.tensor(&tensor.name).is_none());
    base.tensors.extend(delta.tensors.into_iter().filter(|tensor| !patched.contains(&tensor.name)));
    base.tensors.sort_by(|a, b| a.name.cmp(&b.name));
    base.shards.extend(delta.shards);
    base.problems.extend(delta.problems);
    base.gaps.extend(delta.gaps);
}

/// Patches the tensor `stem`, or the slice that `V/part_N` stands for.
fn patch(base: &mut Bundle, stem: &str, rows: &Tensor, values: &Tensor) -> Option<()> {
    let whole = base
        .position(stem)
        .filter(|position| base.tensors[*position].slices.len() == 1)
        .map(|position| (position, 0));
    let part =
        || stem.rsplit_once("/part_").and_then(|(name, part)| base.position(name).zip(names::digits(part)));
    let (position, slice) = whole.or_else(part)?;
    let tile = &mut base.tensors[position].slices.get_mut(slice)?.tile;
    let count = *tile.shape.first()?;
    let width = tile.shape[1..].iter().product::<u64>();
    let numbers = matches!(rows.dtype, DType::Int32 | DType::Int64);
    let fits = numbers
        && values.dtype == tile.cells.dtype
        && values.dtype.size().is_some()
        && rows.elements().checked_mul(width) == Some(values.elements());
    let layout = match fits {
        true => Layout::Patched(
            Box::new(tile.cells.clone()),
            Box::new(Patch { count, width, rows: rows.cells(), values: values.cells() }),
        ),
        false => Layout::Unreadable(error!(
            Damaged,
            "the delta's {} does not fit the type and width of {stem}", values.name
        )),
    };
    tile.cells = Cells { layout, ..tile.cells };
    Some(())
}
