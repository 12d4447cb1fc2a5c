//! Opens the queue's file, and replaces one that is damaged by a new one with the jobs that can still be read.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use rusqlite::{Connection, Error, ErrorCode, ffi};

const FORMAT_VERSION: u32 = 1;

/// `max_page_count` is a gibibyte: beyond it webhooks are refused, and the disk is not filled.
const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA max_page_count = 262144;
    CREATE TABLE IF NOT EXISTS jobs (
        id INTEGER PRIMARY KEY,
        lane TEXT NOT NULL,
        repo TEXT NOT NULL,
        job_group TEXT NOT NULL,
        task_digest BLOB NOT NULL,
        body TEXT NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0,
        due_ms INTEGER NOT NULL DEFAULT 0,
        running INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX IF NOT EXISTS waiting ON jobs (lane, repo, id) WHERE running = 0;
    CREATE INDEX IF NOT EXISTS running ON jobs (job_group) WHERE running = 1;
    CREATE INDEX IF NOT EXISTS same_task ON jobs (task_digest);
    CREATE TABLE IF NOT EXISTS given_up (id INTEGER PRIMARY KEY, at TEXT NOT NULL, reason TEXT NOT NULL, body TEXT NOT NULL);
    PRAGMA user_version = 1;
    UPDATE jobs SET running = 0, due_ms = 0 WHERE running = 1 OR due_ms > 0;";

/// Every job in it is then waiting and due.
pub(super) fn open(path: &Path) -> anyhow::Result<Connection> {
    let mut connection = Connection::open(path)?;
    match check(&connection).and_then(|()| Ok(connection.execute_batch(SCHEMA)?)) {
        Err(error) if is_damage(&error) => replace(&mut connection, path)?,
        checked => checked?,
    }
    Ok(connection)
}

pub(super) fn is_damage(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error| match error {
        // SQLite's own checks pass a value that has been overwritten, such as a text that is no longer UTF-8.
        Error::FromSqlConversionFailure(..) | Error::InvalidColumnType(..) | Error::IntegralValueOutOfRange(..) => true,
        other => matches!(other.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)),
    })
}

fn check(connection: &Connection) -> anyhow::Result<()> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    ensure!(version <= FORMAT_VERSION, "it has format version {version}; upgrade carina-bot");
    let finding: String = connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
    ensure!(finding == "ok", Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_CORRUPT), Some(finding)));
    Ok(())
}

/// The damaged file stays in its place until the new one is whole, so this can be tried again if the disk is full.
pub(super) fn replace(connection: &mut Connection, path: &Path) -> anyhow::Result<()> {
    let (new, kept) = (beside(path, ".new"), beside(path, ".damaged"));
    let mut steps = || {
        remove(&new, &["", "-wal", "-shm"])?;
        let saved = copy_jobs(connection, Connection::open(&new)?)?;
        // That closes the file. With no tables, the stand-in refuses every job.
        *connection = Connection::open_in_memory()?;
        if path.exists() {
            std::fs::rename(path, &kept)?;
        }
        remove(path, &["-wal", "-shm"])?;
        std::fs::rename(&new, path)?;
        *connection = Connection::open(path)?;
        connection.execute_batch(SCHEMA)?;
        anyhow::Ok(saved)
    };
    let saved = steps().context("it is damaged, and cannot be replaced")?;
    tracing::error!(
        "the queue's file was damaged, and is now {}. A new one has the {saved} jobs that could be read. Catching up \
         finds any other plans and merges, but a command that has no answer must be given again",
        kept.display()
    );
    Ok(())
}

/// A scan ends at the first damaged page, so there is one from each end.
fn copy_jobs(damaged: &Connection, mut new: Connection) -> rusqlite::Result<usize> {
    const COLUMNS: &str = "id, lane, repo, job_group, task_digest, body, attempts";
    type Job = (i64, String, String, String, Vec<u8>, String, u32);
    new.execute_batch(SCHEMA)?;
    let copy = new.transaction()?;
    let mut saved = 0;
    for direction in ["ASC", "DESC"] {
        let Ok(mut scan) = damaged.prepare(&format!("SELECT {COLUMNS} FROM jobs ORDER BY id {direction}")) else {
            break;
        };
        let rows = scan.query_map([], |row| Ok(Job::try_from(row).ok()))?;
        for job in rows.map_while(Result::ok).flatten().filter(|(.., attempts)| *attempts < 1000) {
            saved +=
                copy.execute(&format!("INSERT OR IGNORE INTO jobs ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)"), job)?;
        }
    }
    copy.commit()?;
    // Only the file itself is moved, so nothing may be left in its log.
    new.pragma_update(None, "journal_mode", "DELETE")?;
    Ok(saved)
}

fn beside(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

fn remove(path: &Path, endings: &[&str]) -> std::io::Result<()> {
    endings.iter().map(|ending| beside(path, ending)).filter(|file| file.exists()).try_for_each(std::fs::remove_file)
}
