//! What is fuzzed. A target passes if it returns, whatever its input. Targets mend the checksums in their input, so
//! the code under test is the code that ships, and the native tests can replay `regressions/`.

mod containers;
pub mod fixture;
mod http;
mod indexes;
mod jobs;
mod messages;
pub mod saves;
mod text;

pub struct Target {
    pub name: &'static str,
    /// Gives `Some` if the input got past the first parser.
    pub run: fn(&[u8]) -> Option<()>,
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub static ALL: [Target; 9] = [
    Target { name: "containers", run: containers::run, seeds: containers::seeds },
    Target { name: "indexes", run: indexes::run, seeds: indexes::seeds },
    Target { name: "messages", run: messages::run, seeds: messages::tensor_seeds },
    Target { name: "graphs", run: messages::run, seeds: messages::graph_seeds },
    Target { name: "text", run: text::run, seeds: text::seeds },
    Target { name: "http", run: http::run, seeds: http::seeds },
    Target { name: "pickle", run: saves::run_pickle, seeds: saves::pickle_seeds },
    Target { name: "zip", run: saves::run_zip, seeds: saves::zip_seeds },
    Target { name: "headers", run: saves::run_header, seeds: saves::header_seeds },
];

/// Parts the pieces of an input. Unlike a length, it stays right when a piece grows.
const MARK: &[u8] = b"\n@@";

fn pieces(mut input: &[u8]) -> Vec<&[u8]> {
    let mut pieces = Vec::new();
    while let Some(at) = input.windows(MARK.len()).position(|window| window == MARK) {
        pieces.push(&input[..at]);
        input = &input[at + MARK.len()..];
    }
    pieces.push(input);
    pieces
}
