//! PyTorch's containers: `torch.save` files, and the distributed checkpoints that are made of them.

mod archive;
pub(super) mod distributed;
mod metadata;
pub mod pickle;
pub(super) mod save;
pub(super) mod state;
mod values;
pub mod zip;

use crate::table::{Outcome, Outcomes};

/// What torch's loaders do with faults.
pub(super) fn outcomes() -> Outcomes {
    Outcomes {
        damaged_bytes: Outcome::error(
            "torch tests no checksum, so it loads the damaged values without an error.",
        ),
        ..Outcomes::default()
    }
}
