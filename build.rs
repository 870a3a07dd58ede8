//! Generates the protobuf types from `proto/`, names the engine's build, and puts the built page into the command.

use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() {
    if let Err(reason) = protobuf().and_then(|()| engine_id()).and_then(|()| page()) {
        reason.to_string().lines().for_each(|line| println!("cargo::error={line}"));
    }
}

/// Sets `ENGINE_ID` to a checksum of the engine's source. Queries and replies are encoded without their field names,
/// so a client and a server must agree on this.
fn engine_id() -> Result<()> {
    fn add(path: &Path, hasher: &mut crc32fast::Hasher) -> Result<()> {
        if path.is_dir() && !path.ends_with("cli") && !path.ends_with("server") {
            let mut entries =
                fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
            entries.sort();
            entries.iter().try_for_each(|entry| add(entry, hasher))?;
        } else if path.extension().is_some_and(|ending| ending == "rs") {
            fs::read_to_string(path)?.lines().for_each(|line| hasher.update(line.as_bytes()));
        }
        Ok(())
    }
    println!("cargo::rerun-if-changed=src");
    let mut hasher = crc32fast::Hasher::new();
    add(Path::new("src"), &mut hasher)?;
    println!("cargo::rustc-env=ENGINE_ID={:08x}", hasher.finalize());
    let is_native =
        env::var_os("CARGO_FEATURE_NATIVE").is_some() && env::var("CARGO_CFG_TARGET_ARCH")? != "wasm32";
    println!("cargo::rustc-check-cfg=cfg(native)");
    if is_native {
        println!("cargo::rustc-cfg=native");
    }
    Ok(())
}

fn protobuf() -> Result<()> {
    println!("cargo::rerun-if-changed=proto");
    let files = protox::compile(["bundle.proto", "graph.proto"], ["proto"])?;
    // Graphs run to hundreds of MB; `Bytes` fields point into the file instead of copying it.
    prost_build::Config::new().bytes(["."]).btree_map(["."]).compile_fds(files)?;
    Ok(())
}

/// Writes `page.rs`. `CKPTSCOPE_PAGE` is `build`, `none` or the folder of a built page. Without it, the packaged
/// crate has its own, `cargo install --git` and the wheel build one, and a checkout reads `dist/` when it runs.
fn page() -> Result<()> {
    if env::var_os("CARGO_FEATURE_CLI").is_none() || env::var("CARGO_CFG_TARGET_ARCH")? == "wasm32" {
        return Ok(());
    }
    println!("cargo::rerun-if-env-changed=CKPTSCOPE_PAGE");
    let (root, out) = (PathBuf::from(env::var("CARGO_MANIFEST_DIR")?), PathBuf::from(env::var("OUT_DIR")?));
    // Cargo leaves these two files in a packaged crate and in its own clones.
    let (packaged, cloned) = (root.join("Cargo.toml.orig").exists(), root.join(".cargo-ok").exists());
    let folder = match env::var("CKPTSCOPE_PAGE").ok().as_deref() {
        Some("none") => None,
        Some("build") => Some(build_page(&root, &out)?),
        Some(folder) => Some(root.join(folder)),
        None if packaged => Some(root.join("dist")),
        None if cloned || env::var_os("CARGO_FEATURE_PAGE").is_some() => Some(build_page(&root, &out)?),
        None => None,
    };
    let mut files = Vec::new();
    if let Some(folder) = &folder {
        if !folder.join("index.html").exists() {
            return Err(format!(
                "{} holds no built page. Run `trunk build --release` first.",
                folder.display()
            )
            .into());
        }
        if !folder.starts_with(&out) {
            println!("cargo::rerun-if-changed={}", folder.display());
        }
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if entry.path().is_file() {
                files.push(format!("({:?}, include_bytes!({:?})),", entry.file_name(), entry.path()));
            }
        }
    }
    files.sort();
    let in_checkout = folder.is_none().then(|| root.join("dist"));
    let code = format!(
        "static FILES: &[(&str, &[u8])] = &[{}];\nconst CHECKOUT_PAGE: Option<&str> = {in_checkout:?};\n",
        files.concat()
    );
    Ok(fs::write(out.join("page.rs"), code)?)
}

/// `PATH`, and after it the folders that `./dev` installs into.
fn path_with_tools() -> Result<OsString> {
    let cache =
        env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let tools = env::var_os("CKPTSCOPE_TOOLS").map(PathBuf::from).or_else(|| Some(cache?.join("ckptscope")));
    let folders = tools.iter().flat_map(|tools| [tools.join("conda/bin"), tools.join("cargo/bin")]);
    Ok(env::join_paths(env::split_paths(&env::var_os("PATH").unwrap_or_default()).chain(folders))?)
}

fn build_page(root: &Path, out: &Path) -> Result<PathBuf> {
    let path = path_with_tools()?;
    let output = |program: &str, args: &[&str]| {
        let output = Command::new(program)
            .env("PATH", &path)
            .args(args)
            .output()
            .ok()
            .filter(|output| output.status.success());
        output.map(|output| PathBuf::from(String::from_utf8_lossy(&output.stdout).trim()))
    };
    let library =
        output(&env::var("RUSTC")?, &["--print", "target-libdir", "--target", "wasm32-unknown-unknown"]);
    let needs = [
        (
            library.is_some_and(|library| library.exists()),
            "\n  the wasm32 target: rustup target add wasm32-unknown-unknown",
        ),
        (output("trunk", &["--version"]).is_some(), "\n  Trunk: cargo install --locked trunk"),
    ];
    let other_ways = "Or install the packaged crate, which has the page built; or set CKPTSCOPE_PAGE=none to do without it.";
    let missing: String = needs.iter().filter(|(present, _)| !present).map(|(_, need)| *need).collect();
    if !missing.is_empty() {
        return Err(format!(
            "Building the page for `ckptscope serve` needs what is missing here:{missing}\n{other_ways}"
        )
        .into());
    }
    // Trunk runs Cargo again. Sharing this build's target folder would deadlock, its features would recurse, and
    // its flags would replace those in `.cargo/config.toml`.
    let mut trunk = Command::new("trunk");
    let inherited =
        ["CARGO_FEATURE_", "CARGO_CFG_", "CARGO_ENCODED_", "CARGO_BUILD_", "RUSTFLAGS", "CKPTSCOPE_PAGE"];
    for (name, _) in env::vars_os() {
        if inherited.iter().any(|start| name.to_string_lossy().starts_with(start)) {
            trunk.env_remove(name);
        }
    }
    let (page, target) = (out.join("page"), out.join("page-target"));
    trunk.args(["build", "--release", "--locked", "--dist"]).arg(&page).current_dir(root).env("PATH", &path);
    if !trunk.env("CARGO_TARGET_DIR", target).stdout(std::io::stderr()).status()?.success() {
        return Err(format!("Trunk could not build the page. It needs wasm-bindgen and wasm-opt, on PATH or by download.\n{other_ways}").into());
    }
    Ok(page)
}
