//! From files to a catalogue of tensors, tables and problems.
//!
//! Each format has a folder. The layers above use only what is named here, so no job knows a framework.

mod bundle;
mod checkpoint;
pub mod discover;
mod dynamicemb;
mod found;
mod recis;
pub mod safetensors;
mod saves;
pub mod tensorflow;
pub mod torch;
mod torchrec;

pub use bundle::Bundle;
pub(crate) use checkpoint::tables_elsewhere;
pub use checkpoint::{Checkpoint, Item, OpenOptions, files, sizes, slots, tree};
pub(crate) use discover::discovery::without_index;
#[cfg(all(native, feature = "cli"))]
pub(crate) use discover::is_index_or_data;
pub(crate) use discover::strays;
pub use discover::{Candidate, Discovery, Folder};
#[cfg(native)]
pub use discover::{discovery::inside, local};
pub use found::{TensorKind, Types};
pub use tensorflow::bundle::{RawEntry, message, raw_entries, short_name};
pub use tensorflow::graph::{Graph, meta, unsaved};
pub use tensorflow::model::{restore_into, saver, sparse};
pub use tensorflow::{names, vocabulary};

/// Each ending of a PyTorch `name` that starts with one of its parts, the shortest first.
pub(crate) fn name_endings(name: &str) -> impl Iterator<Item = &str> {
    /// Real names have far fewer, and the endings' lengths add up to the square of their number.
    const MOST_PARTS: usize = 64;
    name.rmatch_indices(['.', '/']).map(|(at, _)| &name[at + 1..]).chain([name]).take(MOST_PARTS)
}
