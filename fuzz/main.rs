//! Runs the target that `TARGET` names under libFuzzer. One program serves them all, so that it is built once.
#![no_main]

mod targets;

static TARGET: std::sync::LazyLock<targets::Target> = std::sync::LazyLock::new(|| {
    let name = std::env::var("TARGET").unwrap_or_default();
    targets::ALL.iter().find(|(own, _)| *own == name).expect("TARGET names a target").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
