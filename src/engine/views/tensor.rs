//! Queries about one dense or sparse tensor.

use std::ops::Range;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::array::DType;
use crate::engine::{At, Job, Query, TensorAt};
use crate::format::slots::Slot;
use crate::format::sparse::Sparse;
use crate::format::{Checkpoint, message};
use crate::job::heatmap::{self, Heatmap};
use crate::job::sparse::{OpenedSparse, Outline, Plot};
use crate::problem::ProblemKind;
use crate::rows::window::{self, Window};
use crate::stored::Integrity;
use crate::table::Tensor;
use crate::table::slice::Slice;
use crate::{Result, error};

/// The most rows and columns of blocks in a picture.
const BLOCKS: [u64; 2] = [320, 480];
/// Elements of each tensor inside a variant that are listed.
const INNER_ELEMENTS: usize = 200;
/// Slices that a map draws.
const MOST_MAPPED: usize = 2000;

impl TensorAt {
    pub(super) fn within<'a>(&self, checkpoint: &'a Checkpoint) -> Result<&'a Tensor> {
        checkpoint
            .bundle
            .tensor(&self.name)
            .ok_or_else(|| error!(NotFound, "{} has no tensor {}", self.at.label, self.name))
    }

    pub(super) async fn sparse(&self, job: &Job) -> Result<Rc<(Sparse, OpenedSparse)>> {
        let open = async |job: &Job| {
            let checkpoint = job.checkpoint(&self.at).await?;
            let sparse = checkpoint
                .sparse_named(&self.name)
                .ok_or_else(|| error!(BadRequest, "{} is not sparse", self.name))?;
            Ok((sparse.clone(), OpenedSparse::open(&job.context, &checkpoint.bundle, sparse).await?))
        };
        job.derived(self, open).await
    }
}

/// A tensor's type and shape, and what it belongs with.
#[derive(Serialize, Deserialize)]
pub struct TensorInfo(pub TensorAt);

#[derive(PartialEq, Serialize, Deserialize)]
pub struct TensorFacts {
    pub dtype: DType,
    pub shape: Vec<u64>,
    pub slots: Vec<Slot>,
    /// The slot that it is.
    pub slot: Option<Slot>,
    /// The sparse tensor that it stores, or a part of.
    pub sparse: Option<String>,
}

impl Query for TensorInfo {
    type Reply = TensorFacts;

    async fn answer(self, job: &Job) -> Result<TensorFacts> {
        let checkpoint = job.checkpoint(&self.0.at).await?;
        let name = &self.0.name;
        let tensor = self.0.within(&checkpoint)?;
        Ok(TensorFacts {
            dtype: tensor.dtype,
            shape: tensor.shape.clone(),
            slots: checkpoint.slots.of(name).into(),
            slot: checkpoint.slots.held_by(name).cloned(),
            sparse: checkpoint
                .sparse
                .iter()
                .find(|sparse| sparse.tensors.contains(name))
                .map(|sparse| sparse.name.clone()),
        })
    }
}

/// These rows and columns of a plane of a tensor.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Values {
    pub tensor: TensorAt,
    pub plane: Slice,
    pub part: [Range<u64>; 2],
}

#[derive(Serialize, Deserialize)]
pub struct ValuesInView {
    pub asked: Values,
    pub window: Window,
    /// For a variant tensor, each element's outline.
    pub variants: Vec<Vec<String>>,
    pub integrity: Integrity,
}

impl Query for Values {
    type Reply = ValuesInView;

    async fn answer(self, job: &Job) -> Result<ValuesInView> {
        let checkpoint = job.checkpoint(&self.tensor.at).await?;
        let reader = &job.context.reader;
        let indexed = async |job: &Job| {
            Ok(window::indexed(&job.context.reader, self.tensor.within(&checkpoint)?).await)
        };
        let tensor = job.derived(&self.tensor, indexed).await?;
        let slice = self.plane.crop(&self.part);
        window::verify(&job.context, &tensor, &slice, false).await;
        let window = window::read(reader, &tensor, &slice).await?;
        let outline = |number| match window
            .get(number)
            .ok()
            .and_then(|element| message::variant(tensor.dtype, element))
        {
            Some(Ok(variant)) => variant.outline(INNER_ELEMENTS),
            Some(Err(reason)) => vec![format!("unreadable: {reason}")],
            None => Vec::new(),
        };
        let variants = if tensor.dtype == DType::Variant {
            (0..slice.count() as usize).map(outline).collect()
        } else {
            Vec::new()
        };
        Ok(ValuesInView {
            asked: self,
            variants,
            window,
            integrity: window::integrity(reader, &tensor, &slice),
        })
    }
}

/// A heatmap of a plane of a tensor, or of its difference from the same tensor in another checkpoint.
#[derive(Serialize, Deserialize)]
pub struct Draw {
    pub tensor: TensorAt,
    pub minus: Option<At>,
    pub plane: Slice,
}

impl Query for Draw {
    type Reply = Heatmap;

    async fn answer(self, job: &Job) -> Result<Heatmap> {
        let checkpoint = job.checkpoint(&self.tensor.at).await?;
        let tensor = self.tensor.within(&checkpoint)?;
        let minus = match &self.minus {
            Some(at) => {
                let old = job.checkpoint(at).await?;
                let twin = crate::job::diff::counterpart(&old, &checkpoint, &tensor.name);
                Some(
                    twin.map_or_else(|| TensorAt { at: at.clone(), ..self.tensor.clone() }.within(&old), Ok)?
                        .clone(),
                )
            }
            None => None,
        };
        let draw =
            async |job: &Job| heatmap::draw(&job.context, tensor, minus.as_ref(), &self.plane, BLOCKS).await;
        // Kept, so that going back to the whole of a large tensor does not read it again, unless damage has come to light.
        let integrity = || {
            let tensors = std::iter::once(tensor).chain(&minus);
            tensors
                .map(|tensor| window::integrity(&job.context.reader, tensor, &self.plane))
                .fold(Integrity::Verified, Integrity::and)
        };
        let map = job.result(&(&self, integrity().require_undamaged()), draw).await?;
        Ok(Heatmap { integrity: integrity(), ..(*map).clone() })
    }
}

/// Where a tensor's slices lie in a plane.
#[derive(Serialize, Deserialize)]
pub struct MapSlices(pub TensorAt, pub Slice);

#[derive(Serialize, Deserialize)]
pub struct SliceMap {
    pub slices: Vec<MappedSlice>,
    /// The slices in the plane that are too many to draw.
    pub left_out: usize,
    /// How the slices fail to cover the tensor exactly once.
    pub flaw: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct MappedSlice {
    pub place: [Range<u64>; 2],
    pub label: String,
    pub shard: Option<u32>,
    pub damaged: bool,
}

impl Query for MapSlices {
    type Reply = SliceMap;

    async fn answer(self, job: &Job) -> Result<SliceMap> {
        let checkpoint = job.checkpoint(&self.0.at).await?;
        let tensor = self.0.within(&checkpoint)?;
        let tiles = tensor.slices.iter().map(|slice| &slice.tile);
        let mut within = tiles.filter_map(|tile| Some((tile, self.1.within(tile)?.1)));
        let slices = within.by_ref().take(MOST_MAPPED).map(|(tile, among)| MappedSlice {
            place: heatmap::plane(&among),
            label: format!("[{}]", Slice::of_tile(tile)),
            shard: tile.cells.segments().first().and_then(|segment| segment.data.shard),
            damaged: job.context.reader.ledger.of(&tile.cells).require_undamaged().is_err(),
        });
        let flaw = checkpoint.problems.iter().find(|problem| {
            matches!(problem.kind, ProblemKind::OverlappingSlices | ProblemKind::MissingSlice)
                && problem.name.as_ref() == Some(&self.0.name)
        });
        Ok(SliceMap {
            slices: slices.collect(),
            left_out: within.count(),
            flaw: flaw.map(|problem| problem.message.clone()),
        })
    }
}

/// How a sparse tensor is stored, and what it amounts to.
#[derive(Serialize, Deserialize)]
pub struct OpenSparse(pub TensorAt);

impl Query for OpenSparse {
    type Reply = (Sparse, Outline);

    async fn answer(self, job: &Job) -> Result<Self::Reply> {
        let (sparse, opened) = &*self.0.sparse(job).await?;
        Ok((sparse.clone(), opened.outline.clone()))
    }
}

/// Where a sparse tensor's entries lie in these rows and columns.
#[derive(Serialize, Deserialize)]
pub struct PlotSparse(pub TensorAt, pub [Range<u64>; 2]);

impl Query for PlotSparse {
    type Reply = Plot;

    async fn answer(self, job: &Job) -> Result<Plot> {
        self.0.sparse(job).await?.1.plot(&job.context.reader, &self.1, [160, 240]).await
    }
}
