//! `logs/gateway.log`, and the older files that it turns into.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;

use crate::config::Home;

pub(crate) const MOST_BACKUPS: u64 = 100;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) file_bytes: u64,
    pub(crate) backups: u64,
}

/// The current file has the age 0.
pub(crate) fn path(home: &Home, age: u64) -> PathBuf {
    home.join(if age == 0 { "logs/gateway.log".to_owned() } else { format!("logs/gateway.log.{age}") })
}

/// Opens the file anew each time, so that deleting it frees its space at once.
pub(crate) fn append(home: &Home, limits: Limits, line: &str) -> io::Result<()> {
    let mut file = open(home)?;
    let mut length = file.metadata()?.len();
    if length > 0 && length + line.len() as u64 > limits.file_bytes {
        rotate(home, limits.backups)?;
        (file, length) = (open(home)?, 0);
    }
    // Half a line would spoil the next one too.
    file.write_all(line.as_bytes()).inspect_err(|_| drop(file.set_len(length)))
}

fn open(home: &Home) -> io::Result<File> {
    let open = || OpenOptions::new().create(true).append(true).mode(0o600).open(path(home, 0));
    open().or_else(|_| DirBuilder::new().mode(0o700).create(home.join("logs")).and_then(|()| open()))
}

fn rotate(home: &Home, backups: u64) -> io::Result<()> {
    for age in (0..=MOST_BACKUPS).rev() {
        let moved = match age < backups {
            true => fs::rename(path(home, age), path(home, age + 1)),
            false => fs::remove_file(path(home, age)),
        };
        moved.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_files_stay_within_their_limits_when_those_shrink() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        for number in 10..50 {
            let limits = Limits { file_bytes: 6, backups: if number < 40 { 9 } else { 2 } };
            append(&home, limits, &format!("{number}\n")).unwrap();
        }
        assert_eq!(home.join("logs").read_dir().unwrap().count(), 3);
        let kept = [2, 1, 0].map(|age| fs::read_to_string(path(&home, age)).unwrap());
        assert_eq!(kept, ["44\n45\n", "46\n47\n", "48\n49\n"]);
    }
}
