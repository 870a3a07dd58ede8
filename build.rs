//! Generates the protobuf types from `proto/`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = protox::compile(["bundle.proto", "graph.proto"], ["proto"])?;
    // Graphs run to hundreds of MB; `Bytes` fields point into the file instead of copying it.
    prost_build::Config::new().bytes(["."]).btree_map(["."]).compile_fds(files)?;
    Ok(())
}
