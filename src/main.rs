//! The `ckptscope` command.

#[cfg(not(target_arch = "wasm32"))]
fn main() -> std::process::ExitCode {
    ckptscope::cli::main()
}

/// Cargo cannot leave a binary out for one target.
#[cfg(target_arch = "wasm32")]
fn main() {}
