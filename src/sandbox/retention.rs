//! Deletes the files that the gateway saved for tools, once they are old.

use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use super::fence::{SCOPES, WORKSPACE};
use super::kept::{ATTACHMENTS, OUTPUTS};
use super::paths;
use super::policy::owner_workspace;
use crate::config::{Config, Home, walk};
use crate::domain::Timestamp;

const DAY: i64 = 24 * 3600;

#[derive(Clone)]
pub(crate) struct Retention {
    home: Home,
    owner_workspace: PathBuf,
    /// Each in days. 0 keeps for ever.
    attachments: u64,
    outputs: u64,
}

impl Retention {
    pub(crate) fn from_config(config: &Config) -> Self {
        let days = |key: &str, usual: u64| config.bounded(key, 0..=36_500).unwrap_or(usual);
        Self {
            home: config.home().clone(),
            owner_workspace: owner_workspace(config),
            attachments: days("retention.attachment_days", 30),
            outputs: days("retention.output_days", 7),
        }
    }

    /// Returns how many files went. What cannot be deleted now is tried again next time.
    pub(crate) fn sweep(&self, now: Timestamp) -> usize {
        let real = |path: &Path| paths::resolve(path).ok().map(|resolved| resolved.path);
        let scopes = real(&self.home.join(SCOPES)).and_then(|scopes| scopes.read_dir().ok());
        let scopes = scopes.into_iter().flatten().flatten().map(|scope| scope.path());
        let ours = scopes.flat_map(|scope| [WORKSPACE, "home", "owner/home"].map(|part| scope.join(part)));
        let mut deleted = 0;
        for folder in ours.chain(real(self.home.path()).map(|home| home.join(WORKSPACE))) {
            deleted += clear(&folder.join(ATTACHMENTS), self.attachments, now);
            deleted += clear(&folder.join(OUTPUTS), self.outputs, now);
        }
        // A folder that the owner chose may have had an `attachments` of its own, so that is left alone.
        deleted
            + real(&self.owner_workspace).map_or(0, |folder| clear(&folder.join(OUTPUTS), self.outputs, now))
    }
}

/// Only plain files directly in the folder, and no link is followed on the way to it.
fn clear(folder: &Path, days: u64, now: Timestamp) -> usize {
    let Some(folder) = paths::folder(folder, None).ok().filter(|_| days > 0) else { return 0 };
    let (oldest, mut deleted) = (now.timestamp() - days as i64 * DAY, 0);
    let swept = walk(folder, &mut |_, entry| {
        // An old file that was moved here only now has an old mtime too.
        let stale = entry.ok().filter(|entry| {
            entry.kind() == FileType::RegularFile && entry.stat.st_mtime.max(entry.stat.st_ctime) < oldest
        });
        deleted += usize::from(stale.is_some_and(|entry| entry.remove_file().is_ok()));
        Ok(false)
    });
    swept.map_or(0, |()| deleted)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use chrono::{TimeDelta, Utc};

    use super::*;

    #[test]
    fn only_old_files_that_the_gateway_saved_go() {
        let disk = tempfile::tempdir().unwrap();
        let path = |name: &str| disk.path().join(name);
        let outputs = ["home/scopes/a/owner/home/.tool-output/x", "notes/.tool-output/x"];
        let attachments = ["home/workspace/attachments/x", "home/scopes/a/workspace/attachments/x"];
        let kept =
            ["notes/attachments/x", "home/workspace/x", "home/workspace/attachments/sorted/x", "outside/x"];
        for name in outputs.iter().chain(&attachments).chain(&kept) {
            fs::create_dir_all(path(name).parent().unwrap()).unwrap();
            fs::write(path(name), "").unwrap();
        }
        std::os::unix::fs::symlink(path("outside"), path("home/scopes/a/workspace/.tool-output")).unwrap();
        let sweep = |age: TimeDelta, settings: &str| {
            let yaml = format!("terminal: {{cwd: {}}}\n{settings}", path("notes").display());
            let config = Config::from_texts(&Home::at(path("home")), &yaml, "").unwrap();
            Retention::from_config(&config).sweep(Utc::now() + age)
        };
        let short_of = |days| TimeDelta::days(days) - TimeDelta::minutes(10);
        let past = |days| TimeDelta::days(days) + TimeDelta::seconds(1);

        assert_eq!(sweep(short_of(7), ""), 0);
        assert_eq!(sweep(past(7), ""), outputs.len());
        assert_eq!(sweep(short_of(30), ""), 0);
        assert_eq!(sweep(past(30), "retention: {attachment_days: 0}"), 0);
        assert!(attachments.iter().all(|name| path(name).exists()));
        assert_eq!(sweep(past(30), ""), attachments.len());
        assert!(kept.iter().all(|name| path(name).exists()));
    }
}
