//! The sandboxed worker that replays one image.
