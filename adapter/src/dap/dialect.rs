//! What the client said of itself, and so how lines, columns and paths are written to it.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use serde::Deserialize;

const ESCAPED_IN_URIS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The arguments of `initialize`.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Dialect {
    #[serde(rename = "clientID")]
    client_id: Option<String>,
    lines_start_at1: Option<bool>,
    columns_start_at1: Option<bool>,
    path_format: Option<String>,
    pub supports_progress_reporting: bool,
    pub supports_start_debugging_request: bool,
}

fn shift(starts_at_one: Option<bool>) -> u32 {
    (starts_at_one == Some(false)).into()
}

impl Dialect {
    /// Helix opens the innermost frame or nothing, and does not say that its console is one.
    pub fn is_helix(&self) -> bool {
        self.client_id.as_deref() == Some("hx")
    }

    pub fn line_in(&self, line: u32) -> u32 {
        line.saturating_add(shift(self.lines_start_at1))
    }

    pub fn line_out(&self, line: u32) -> u32 {
        line.saturating_sub(shift(self.lines_start_at1))
    }

    pub fn column_in(&self, column: u32) -> u32 {
        column.saturating_add(shift(self.columns_start_at1))
    }

    /// A column that is not known is the first.
    pub fn column_out(&self, column: u32) -> u32 {
        column.max(1) - shift(self.columns_start_at1)
    }

    pub fn path_in(&self, path: &str) -> PathBuf {
        match path.strip_prefix("file://") {
            Some(path) => OsString::from_vec(percent_decode_str(path).collect()).into(),
            None => path.into(),
        }
    }

    /// `None` if the path is not UTF-8, and the client takes no URIs.
    pub fn path_out(&self, path: &Path) -> Option<String> {
        if self.path_format.as_deref() == Some("uri") {
            return Some(format!(
                "file://{}",
                percent_encode(path.as_os_str().as_bytes(), ESCAPED_IN_URIS)
            ));
        }
        path.to_str().map(str::to_owned)
    }
}
