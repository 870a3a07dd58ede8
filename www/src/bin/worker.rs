//! The workers' entry point.

fn main() {
    ckptscope_www::worker::start();
}
