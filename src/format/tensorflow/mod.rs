//! TensorFlow's checkpoints, and the tables that DeepRec and TFRA keep in them.

pub mod bundle;
pub mod checkpoint;
pub mod discover;
pub mod family;
pub mod graph;
pub mod model;
pub mod probe;
pub mod vocabulary;
