//! A Debug Adapter Protocol client that plays the editor, for tests and benchmarks.

mod editor;
mod wire;

pub use editor::{Editor, Source};
pub use wire::Wire;
