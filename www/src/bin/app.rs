//! The page's entry point.

fn main() {
    ckptscope_www::app::start();
}
