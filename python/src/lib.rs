//! `ckptscope._native`: the engine behind PyO3. Queries come as JSON, and rows go out as NumPy's and Arrow's buffers.

mod arrow;
mod call;
mod client;
mod columns;
mod errors;
mod mount;
mod queries;

/// As in the command: fresh small pages would cost a job as much as its work.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{client::Client, columns::Columns};

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    /// Whether `url` needs no fsspec.
    #[pyfunction]
    fn reads_by_itself(url: &str) -> bool {
        ckptscope::storage::http::is_url(url)
    }

    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| ckptscope::cli::main(arguments))
    }
}
