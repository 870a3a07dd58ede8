//! Compares tensors element by element.

use std::ops::Range;

use futures::StreamExt;
use serde::{Deserialize, Serialize};

use super::distance::{self, Spread, Tolerance};
use crate::Result;
use crate::array::{Array, DType};
use crate::bundle::Tensor;
use crate::job::{Context, Round, plan, verify};
use crate::stored::{Cells, Integrity};
use crate::table::Span;

/// How two tensors differ.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TensorDiff {
    /// The elements that were compared: all, or where the first axis was resized, those that both have.
    pub elements: u64,
    spread: Spread,
    old_squares: f64,
    numbers: bool,
}

impl TensorDiff {
    /// How many elements are not equal.
    pub fn changed(&self) -> u64 {
        self.spread.changed
    }

    /// The largest difference among those, if they are numbers.
    pub fn largest(&self) -> Option<f64> {
        self.numbers.then_some(self.spread.largest)
    }

    /// The norm of their differences over the norm of the old tensor, if they are numbers.
    pub fn relative(&self) -> Option<f64> {
        self.numbers.then(|| {
            if self.spread.squares == 0.0 { 0.0 } else { (self.spread.squares / self.old_squares).sqrt() }
        })
    }

    fn merge(&mut self, part: Self) {
        self.spread.merge(&part.spread);
        self.old_squares += part.old_squares;
    }
}

/// Compares each pair of an old and a new tensor. The result is `None` where their shapes leave no elements in
/// common.
pub async fn tensors(
    context: &Context,
    pairs: &[[&Tensor; 2]],
    tolerance: Option<Tolerance>,
) -> Vec<Result<Option<TensorDiff>>> {
    let start = |[old, new]: &[&Tensor; 2]| {
        if let Some(tensor) = [old, new].into_iter().find(|tensor| tensor.flaw().is_some()) {
            crate::bail!("{}: its slices overlap or leave a hole", tensor.name);
        }
        [old, new].iter().try_for_each(|tensor| context.reader.ledger.of(&tensor.cells()).sound())?;
        let (elements, numbers) =
            (old.elements().min(new.elements()), old.dtype.size().and(new.dtype.size()).is_some());
        let comparable = old.shape.len() == new.shape.len() && old.row_shape() == new.row_shape();
        Ok(comparable.then(|| TensorDiff { elements, numbers, ..TensorDiff::default() }))
    };
    let mut diffs: Vec<Result<Option<TensorDiff>>> = pairs.iter().map(start).collect();
    let cells: Vec<[Cells; 2]> = pairs.iter().map(|pair| pair.map(Tensor::cells)).collect();
    let round = CompareTensors::new(&cells, &diffs, tolerance);
    let numbers: Vec<Vec<usize>> =
        round.tasks.iter().map(|(_, parts)| parts.iter().map(|part| part.pair).collect()).collect();
    let mut results = context.run(round);
    for numbers in numbers {
        let parts = results
            .next()
            .await
            .unwrap_or(Ok(Vec::new()))
            .unwrap_or_else(|reason| vec![Err(reason); numbers.len()]);
        for (number, part) in numbers.into_iter().zip(parts) {
            match (&mut diffs[number], part) {
                (Ok(Some(diff)), Ok(part)) => diff.merge(part),
                (diff @ Ok(_), Err(reason)) => *diff = Err(reason),
                _ => {}
            }
        }
    }
    // The longer of two tensors has not been read to its end.
    let compared =
        cells.iter().zip(&diffs).filter(|(_, diff)| matches!(diff, Ok(Some(_)))).flat_map(|(pair, _)| pair);
    let due = compared
        .flat_map(|cells| cells.leaves(0..cells.len))
        .filter(|leaf| context.reader.ledger.of(leaf) == Integrity::Unchecked);
    let failed = verify::all(context, due).await.into_iter().next();
    let conclude = |(diff, pair): (Result<Option<TensorDiff>>, &[Cells; 2])| match (
        diff?,
        context.reader.ledger.of(&pair[0]).and(context.reader.ledger.of(&pair[1])),
        &failed,
    ) {
        (Some(_), Integrity::Unchecked, Some(reason)) => Err(reason.clone()),
        (diff, integrity, _) => integrity.sound().map(|()| diff),
    };
    diffs.into_iter().zip(&cells).map(conclude).collect()
}

/// Some elements of one pair.
#[derive(Serialize, Deserialize)]
struct Part {
    pair: usize,
    elements: Range<u64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CompareTensors {
    /// Each pair, and its result before any element is compared.
    pairs: Vec<([Cells; 2], TensorDiff)>,
    tasks: Vec<(u64, Vec<Part>)>,
    tolerance: Option<Tolerance>,
}

impl CompareTensors {
    fn new(cells: &[[Cells; 2]], diffs: &[Result<Option<TensorDiff>>], tolerance: Option<Tolerance>) -> Self {
        let blank = |diff: &Result<Option<TensorDiff>>| diff.clone().ok().flatten().unwrap_or_default();
        let pairs: Vec<_> = cells.iter().cloned().zip(diffs.iter().map(blank)).collect();
        // Sums of floats depend on where tasks are cut, so that must not depend on what else is compared.
        let (task_bytes, mut tasks) = (plan::task_bytes(u64::MAX) / 2, Vec::<(u64, Vec<Part>)>::new());
        for (pair, (cells, diff)) in pairs.iter().enumerate() {
            let per_task =
                cells.each_ref().map(|cells| plan::rows_per_task(cells, cells.len, task_bytes / 2));
            let per_task = if cells.iter().all(Cells::is_seekable) {
                per_task[0].min(per_task[1])
            } else {
                diff.elements
            };
            for span in (Span { run: 0, rows: 0..diff.elements }).chunks(per_task) {
                let cost =
                    span.len() * cells.iter().map(|cells| plan::row_bytes(cells, cells.len)).sum::<u64>();
                let part = Part { pair, elements: span.rows };
                match tasks
                    .last_mut()
                    .filter(|(total, parts)| total + cost <= task_bytes && parts.len() < 4096)
                {
                    Some((total, parts)) => (*total, ()) = (*total + cost, parts.push(part)),
                    None => tasks.push((cost, vec![part])),
                }
            }
        }
        Self { pairs, tasks, tolerance }
    }

    async fn compare(&self, context: &Context, part: &Part) -> Result<TensorDiff> {
        let ([old, new], blank) = &self.pairs[part.pair];
        let (mut diff, reader) = (blank.clone(), &context.reader);
        let mut cursors = (
            reader.cursor(old, part.elements.clone()).await?,
            reader.cursor(new, part.elements.clone()).await?,
        );
        let (mut before, mut after) = (Array::new(old.dtype), Array::new(new.dtype));
        for step in (Span { run: 0, rows: part.elements.clone() })
            .chunks(plan::STEP_BYTES / old.dtype.size().unwrap_or(32) as u64)
        {
            cursors.0.next(step.len(), &mut before).await?;
            cursors.1.next(step.len(), &mut after).await?;
            diff.old_squares += squares(&before);
            if before == after {
                continue;
            }
            let mut spread = Spread::default();
            distance::compare(&before, 0..before.len(), &after, 0, self.tolerance, |_, gap| spread.add(gap));
            diff.spread.merge(&spread);
        }
        Ok(diff)
    }
}

/// The sum of the squares of the finite elements.
fn squares(array: &Array) -> f64 {
    let square = |value: f64| if value.is_finite() { value * value } else { 0.0 };
    if array.dtype != DType::Float32 {
        return array.iter().filter_map(|value| value.magnitude()).map(square).sum();
    }
    // Separate sums let the compiler use vector instructions.
    let mut sums = [0.0; 8];
    for lanes in array.bytes.as_chunks().0.chunks(sums.len()) {
        sums.iter_mut().zip(lanes).for_each(|(sum, value)| *sum += square(f32::from_le_bytes(*value).into()));
    }
    sums.iter().sum()
}

impl Round for CompareTensors {
    type Output = Vec<Result<TensorDiff>>;

    fn costs(&self) -> Vec<u64> {
        self.tasks.iter().map(|(cost, _)| *cost).collect()
    }

    async fn run(&self, task: usize, context: &Context) -> Result<Self::Output> {
        let mut diffs = Vec::new();
        for part in &self.tasks[task].1 {
            diffs.push(self.compare(context, part).await);
        }
        Ok(diffs)
    }
}
