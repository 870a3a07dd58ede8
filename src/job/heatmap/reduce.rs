//! The round that reads elements into blocks.

use serde::{Deserialize, Serialize};

use super::{Block, Blocking};
use crate::Result;
use crate::array::Scalar;
use crate::kernel::{Decoder, Extents, Numbers, Real, with_numbers};
use crate::rows::window::{self, Window};
use crate::run::{Context, Round};
use crate::table::Tensor;
use crate::table::slice::Slice;

#[derive(Serialize, Deserialize)]
pub(crate) struct Reduce {
    pub(super) tensor: Tensor,
    pub(super) minus: Option<Tensor>,
    pub(super) blocking: Blocking,
    /// Bytes read for each element.
    pub(super) size: u64,
    /// Elements read at a time.
    pub(super) step: u64,
    /// Each task's first element in the plane, and its slice.
    pub(super) tasks: Vec<(u64, Slice)>,
}

impl Round for Reduce {
    /// The number of a block, and the blocks from that one on.
    type Output = (usize, Vec<Block>);

    fn costs(&self) -> Vec<u64> {
        self.tasks.iter().map(|(_, slice)| slice.count() * self.size).collect()
    }

    fn task_memory(&self) -> u64 {
        self.step * (self.size + 16)
    }

    async fn run(&self, task: usize, context: &Context) -> Result<Self::Output> {
        let (start, slice) = &self.tasks[task];
        let blocking = &self.blocking;
        let columns = blocking.plane[1];
        let first = blocking.number(start / columns, 0);
        let last = blocking.number((start + slice.count() - 1) / columns, columns - 1);
        let mut canvas = Canvas {
            blocking,
            first,
            blocks: vec![Block::EMPTY; last + 1 - first],
            extents: Extents::default(),
        };
        let mut at = *start;
        let mut decoders = [Decoder::default(), Decoder::default()];
        let mut doubles = Vec::new();
        for step in slice.chunks(self.step) {
            let values = window::read(&context.reader, &self.tensor, &step).await?;
            let minus = match &self.minus {
                Some(minus) => Some(window::read(&context.reader, minus, &step).await?),
                None => None,
            };
            let [decoder, minus_decoder] = &mut decoders;
            doubles.clear();
            match (floats(&values, decoder), minus.as_ref().map(|minus| floats(minus, minus_decoder))) {
                (Some(numbers), None) => with_numbers!(numbers, numbers => canvas.add(numbers, at)),
                (Some(numbers), Some(Some(minus))) => {
                    with_numbers!(numbers, numbers => with_numbers!(minus, minus => {
                        doubles.extend(numbers.iter().zip(minus).map(|(value, minus)| value.widen() - minus.widen()));
                    }))
                }
                _ => doubles.extend((0..step.count() as usize).map(|number| {
                    match (values.get(number), minus.as_ref().map(|minus| minus.get(number)).transpose()) {
                        (Ok(value), Ok(minus)) => drawn(value, minus),
                        _ => canvas.lose(at + number as u64),
                    }
                })),
            }
            canvas.add(&doubles, at);
            at += step.count();
        }
        Ok((first, canvas.blocks))
    }
}

/// The elements of `window`, if they are all sound floats.
fn floats<'a>(window: &'a Window, decoder: &'a mut Decoder) -> Option<Numbers<'a>> {
    Some(decoder.decode(window.complete().ok().filter(|all| all.dtype.is_float())?))
}

/// The blocks that one task fills, from number `first` on.
struct Canvas<'a> {
    blocking: &'a Blocking,
    first: usize,
    blocks: Vec<Block>,
    extents: Extents,
}

impl Canvas<'_> {
    /// In a plane up to this wide, each column has a lane, and a whole row of blocks is taken at a time.
    const MOST_LANES: u64 = 1 << 14;
    const FEWEST_LANES: u64 = 16;

    /// Adds `values`, of which the first is element number `at` of the plane.
    fn add<T: Real>(&mut self, mut values: &[T], mut at: u64) {
        let Blocking { plane: [_, columns], block } = *self.blocking;
        let banded = columns <= Self::MOST_LANES;
        let weight = 1.0 / self.blocking.area();
        while !values.is_empty() {
            let (row, column) = (at / columns, at % columns);
            let (len, lanes) = match banded {
                true => (
                    (block[0] - row % block[0]) * columns - column,
                    Self::FEWEST_LANES.next_multiple_of(columns),
                ),
                false => ((block[1] - column % block[1]).min(columns - column), Self::FEWEST_LANES),
            };
            let (now, later) = values.split_at(len.min(values.len() as u64) as usize);
            for (lane, extent) in (0..).zip(self.extents.of(now, lanes as usize, weight)) {
                let column = if banded { (column + lane) % columns } else { column };
                self.blocks[self.blocking.number(row, column) - self.first].merge(&extent.into());
            }
            values = later;
            at += now.len() as u64;
        }
    }

    /// Marks element number `at` as unreadable, and gives what stands in for it.
    fn lose(&mut self, at: u64) -> f64 {
        let columns = self.blocking.plane[1];
        self.blocks[self.blocking.number(at / columns, at % columns) - self.first].unreadable = true;
        0.0
    }
}

/// The number that stands for `value - minus`.
fn drawn(value: Scalar<'_>, minus: Option<Scalar<'_>>) -> f64 {
    let signed = minus.map_or(value.to_f64(), |minus| value.minus(minus));
    signed.or_else(|| value.distance(minus.unwrap_or(Scalar::F64(0.0)))).unwrap_or(f64::NAN)
}
