//! The native tests, in one program so that they link once.
#![cfg(not(target_arch = "wasm32"))]

mod cases;
mod common;
mod corpus;
mod crowds;
mod diff;

mod drops;
mod engine;
mod export;
mod findings;
mod health;
mod hostile;
mod ids;
mod inputs;
mod labels;
mod layers;
mod linear;
mod model;
mod naive;
mod panics;
mod properties;
mod pytorch;
mod pytorch_faults;
mod reading;
mod remote;
mod runs;
mod serve;
mod serve_queries;
mod servers;
mod serving;
mod tensors;
mod variables;
mod vocabularies;
