//! TensorFlow's checkpoints, and the tables that DeepRec and TFRA keep in them.

mod assemble;
pub mod bundle;
pub(super) mod candidates;
pub mod family;
pub mod graph;
pub mod model;
pub mod names;
pub(super) mod open;
mod siblings;
pub(crate) mod state;
pub mod vocabulary;
