//! What is known of each trace, kept in SQLite because finding a failure takes a replay.
//!
//! The traces are the truth. A row counts only while its file has the same size and time, and an
//! index that is damaged or cannot be written is made again.

use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use backspool_recorder::folders;
use rusqlite::{Connection, OptionalExtension, params};

use super::Facts;

const SCHEMA: &str = "
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS traces (
        path BLOB PRIMARY KEY, size INTEGER, modified INTEGER,
        command TEXT, outcome TEXT, failure TEXT, location TEXT, signature TEXT
    );";

pub struct Index(Connection);

fn prepare(connection: Connection) -> rusqlite::Result<Index> {
    connection.execute_batch(SCHEMA)?;
    Ok(Index(connection))
}

fn version(file: &Metadata) -> [i64; 2] {
    [
        file.len().cast_signed(),
        file.mtime().wrapping_mul(1_000_000_000).wrapping_add(file.mtime_nsec()),
    ]
}

impl Index {
    pub fn open() -> rusqlite::Result<Self> {
        let folder = folders::catalogue().filter(|folder| folders::create_private(folder).is_ok());
        let on_disk = folder.and_then(|folder| {
            let path = folder.join(concat!(env!("CARGO_PKG_VERSION"), ".sqlite"));
            let open = || Connection::open(&path).and_then(prepare).ok();
            open().or_else(|| fs::remove_file(&path).ok().and_then(|()| open()))
        });
        on_disk.map_or_else(|| prepare(Connection::open_in_memory()?), Ok)
    }

    /// The facts of the file at this absolute path, if it has not changed since they were saved.
    pub fn get(&self, path: &Path, file: &Metadata) -> Option<Facts> {
        let [size, modified] = version(file);
        let query = "SELECT command, outcome, failure, location, signature FROM traces
            WHERE path = ? AND size = ? AND modified = ?";
        let row =
            self.0.query_row(query, params![path.as_os_str().as_bytes(), size, modified], |row| {
                Ok(Facts {
                    command: row
                        .get::<_, String>(0)?
                        .split_terminator('\0')
                        .map(Into::into)
                        .collect(),
                    outcome: row.get(1)?,
                    failure: row.get(2)?,
                    location: row.get(3)?,
                    signature: row.get(4)?,
                })
            });
        row.optional().ok()?
    }

    /// If this fails, the facts are found again next time.
    pub fn put(&self, path: &Path, file: &Metadata, facts: &Facts) {
        let ([size, modified], path) = (version(file), path.as_os_str().as_bytes());
        let Facts { command, outcome, failure, location, signature } = facts;
        let command: String = command.iter().flat_map(|argument| [argument, "\0"]).collect();
        let _ = self.0.execute(
            "INSERT OR REPLACE INTO traces VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![path, size, modified, command, outcome, failure, location, signature],
        );
    }

    /// Forgets the traces that are gone. If it cannot, their rows do no harm.
    pub fn tidy(&self) {
        let _ = self.prune();
    }

    fn prune(&self) -> rusqlite::Result<()> {
        let mut query = self.0.prepare("SELECT path FROM traces")?;
        let paths: Vec<Vec<u8>> =
            query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        for path in
            paths.iter().filter(|path| !Path::new(std::ffi::OsStr::from_bytes(path)).exists())
        {
            self.0.execute("DELETE FROM traces WHERE path = ?", [path])?;
        }
        Ok(())
    }
}
