//! The questions that the command and the page both ask.

pub mod attach;
pub mod batches;
pub mod check;
pub mod check_run;
pub mod diff;
pub mod export;
pub mod find;
pub mod gate;
pub mod history;
mod line_columns;
mod lines;
pub mod list;
pub mod map;
pub mod restore_into;
pub mod rows;
pub mod show;
pub mod stats;
pub mod steps;
pub mod tree;
pub mod trend;
mod turnover;
pub mod weights;
pub mod what_if;
