//! Gives the app and the worker a common build id, because the browser may have cached one and not the other.

fn main() {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-changed=../src");
    let now = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    println!("cargo::rustc-env=BUILD_ID={}", now.as_millis());
}
