//! The `ckptscope` command.

/// It keeps freed buffers and asks for huge pages. Fresh small pages cost a join or an export as much as its work.
#[cfg(not(target_arch = "wasm32"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[cfg(not(target_arch = "wasm32"))]
fn main() -> std::process::ExitCode {
    ckptscope::cli::main(std::env::args_os()).into()
}

/// Cargo cannot leave a binary out for one target.
#[cfg(target_arch = "wasm32")]
fn main() {}
