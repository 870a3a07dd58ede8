//! Compares what a graph's saver expects with what the checkpoint has: the usual cause of a failed restore.

use std::collections::{HashMap, HashSet};

use crate::array::DType;
use crate::bundle::{Bundle, Tensor};
use crate::graph::facts::{self, Saved};
use crate::graph::{Attr, Graph};
use crate::problem::Problem;
use crate::table::Table;
use crate::text;

/// The kinds of the problems found here.
pub const KINDS: [&str; 3] = ["missing-tensor", "shape-mismatch", "dtype-mismatch"];

/// What the saver that the graph names as its own would restore. Other savers may serve other checkpoints.
fn expected(graph: &Graph) -> Vec<Saved<'_>> {
    let mut saved: Vec<Saved<'_>> = facts::saved(graph).collect();
    let scope = graph.restore_op.rsplit_once('/').map(|(scope, _)| format!("{scope}/"));
    if let Some(scope) = scope.filter(|scope| saved.iter().any(|saved| saved.op.name.starts_with(scope))) {
        saved.retain(|saved| saved.op.name.starts_with(&scope));
    }
    saved
}

/// How many names the graph's saver restores.
pub fn expected_names(graph: &Graph) -> usize {
    expected(graph).iter().map(|saved| &saved.name).collect::<HashSet<_>>().len()
}

/// What would make a restore of `bundle` by `graph` fail.
pub fn problems(graph: &Graph, bundle: &Bundle, tables: &[Table]) -> Vec<Problem> {
    let starts = |start: String| {
        let next = bundle.tensors.get(bundle.tensors.partition_point(|tensor| *tensor.name < *start));
        next.is_some_and(|tensor| tensor.name.starts_with(&start))
    };
    // An EmbeddingVariable is named by the stem of its tensors.
    let is_stem =
        |name: &str| bundle.tensor(&format!("{name}-keys")).is_some() || starts(format!("{name}/part_"));
    let is_table = |name: &str| tables.binary_search_by(|table| (*table.name).cmp(name)).is_ok();
    // Slots that were joined from shares keep their stored names in their segments.
    let sliced = bundle.tensors.iter().filter(|tensor| !tensor.hashed);
    let segments = sliced.flat_map(|tensor| tensor.segments().map(move |segment| (&*segment.tensor, tensor)));
    let shares: HashMap<&str, &Tensor> = segments.filter(|(name, tensor)| **name != *tensor.name).collect();
    let expected = expected(graph);
    let with_stems: HashSet<&str> =
        expected.iter().filter(|saved| is_stem(&saved.name)).map(|saved| &*saved.op.name).collect();
    let (mut problems, mut reported) = (Vec::new(), HashSet::new());
    for saved in &expected {
        // An op that saves EmbeddingVariables lists the step first, and does not write it.
        if saved.index == 0 && saved.name.ends_with("global_step") && with_stems.contains(&*saved.op.name) {
            continue;
        }
        let hashed = saved.name.contains("/ids;");
        for name in saved.name.split(|c| hashed && matches!(c, ';' | '|')).filter(|name| !name.is_empty()) {
            let problem = match bundle.tensor(name).or_else(|| shares.get(name).copied()) {
                Some(tensor) if !hashed => mismatch(saved, tensor),
                None if bundle.gaps.is_empty() && !is_stem(name) && (hashed || !is_table(name)) => {
                    let advice = "A restore with this graph fails with \"not found in checkpoint\". Use the graph that \
                                  wrote the checkpoint, or leave this variable out of the saver.";
                    let message =
                        format!("the graph's saver expects {name}, which the checkpoint does not have");
                    Some(Problem::warning(KINDS[0], message, advice))
                }
                _ => None,
            };
            problems.extend(problem.filter(|_| reported.insert(name)).map(|problem| problem.about(name)));
        }
    }
    problems
}

fn mismatch(saved: &Saved<'_>, tensor: &Tensor) -> Option<Problem> {
    // An entry that makes no sense has been reported, and has no shape to compare.
    if tensor.hashed || tensor.shape.is_empty() && tensor.segments().next().is_none() {
        return None;
    }
    let advice = "A restore with this graph fails. Use the graph that wrote the checkpoint, or leave this variable \
                  out of the saver.";
    let problem = |kind, expected: String, found: String| {
        let message =
            format!("the graph's saver expects {} to be {expected}, but it is {found}", tensor.name);
        Some(Problem::warning(kind, message, advice))
    };
    let (dtype, shape) = stated(saved);
    let fits = |shape: &Vec<i64>| {
        shape.len() == tensor.shape.len()
            && shape.iter().zip(&tensor.shape).all(|(stated, found)| *stated < 0 || *stated as u64 == *found)
    };
    match (shape.filter(|shape| !fits(shape)), dtype.filter(|dtype| *dtype != tensor.dtype)) {
        (Some(shape), _) => problem(KINDS[1], text::shape(&shape), text::shape(&tensor.shape)),
        (_, Some(dtype)) => problem(KINDS[2], dtype.to_string(), tensor.dtype.to_string()),
        _ => None,
    }
}

/// The type and shape of what is saved, as far as the graph states them.
fn stated(saved: &Saved<'_>) -> (Option<DType>, Option<Vec<i64>>) {
    let op = saved.op;
    let first = if op.op == "Save" { 2 } else { 3 };
    let count = op.constant(1).map_or(0, |names| names.len());
    let dtype = match op.attrs.get("dtypes").or(op.attrs.get("T")) {
        Some(Attr::Types(types)) if types.len() == count => Some(types[saved.index]),
        _ => None,
    };
    // A slice string is the whole shape, then the extents: `30 4 0,15:-`.
    let shape = match saved.slice.rsplit_once(' ') {
        Some((whole, _)) => whole.split(' ').map(|dim| dim.parse().ok()).collect(),
        None if op.inputs.len() == first + count => op.inputs[first + saved.index].shape.clone(),
        None => None,
    };
    (dtype.filter(|dtype| *dtype != DType::Resource), shape)
}
