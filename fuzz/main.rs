//! Runs the target that `TARGET` names under libFuzzer. One program serves them all, so that it is built once.
#![no_main]

mod targets;

use std::sync::LazyLock;

use targets::Target;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("TARGET").unwrap_or_default();
    targets::ALL.iter().find(|target| target.name == name).expect("TARGET names a target")
});

fn write_seeds() {
    let corpus = format!("corpus/{}", TARGET.name);
    std::fs::create_dir_all(&corpus).unwrap();
    for (number, seed) in (TARGET.seeds)().into_iter().enumerate() {
        std::fs::write(format!("{corpus}/seed-{number}"), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| {
    (TARGET.run)(input);
});
