//! Each run's result as a Markdown file, under `cron/output/<job>/`.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use super::{Job, Jobs};
use crate::config::write_atomically;
use crate::store::{JobId, JobRun, RunStatus};

impl Jobs {
    pub(crate) fn output_folder(&self, id: &JobId) -> PathBuf {
        self.config.home().join("cron/output").join(id.as_str())
    }

    /// Saving the same run again, as after a crash, replaces its file.
    pub(super) fn save_output(
        &self,
        job: &Job,
        run: &JobRun,
        status: RunStatus,
        body: &str,
    ) -> io::Result<()> {
        let (folder, time) =
            (self.output_folder(&job.id), run.started_at.with_timezone(&self.zone_of(&job.plan)));
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let (stem, mark) = (time.format("%Y-%m-%d_%H-%M-%S"), format!("**Run:** {}\n", run.id));
        let mut path = folder.join(format!("{stem}.md"));
        if fs::read_to_string(&path).is_ok_and(|other| !other.contains(&mark)) {
            path = folder.join(format!("{stem}_{}.md", run.id));
        }
        let (name, id, time) = (&job.plan.name, &job.id, time.format("%Y-%m-%d %H:%M:%S"));
        let head = format!(
            "# Cron Job: {name}\n\n**Job ID:** {id}\n{mark}**Run Time:** {time}\n**Status:** {status}"
        );
        write_atomically(path, format!("{head}\n\n---\n\n{body}\n"))?;

        let kept = self.settings.outputs_kept;
        if kept == 0 {
            return Ok(());
        }
        let paths = folder.read_dir()?.flatten().map(|entry| entry.path());
        let mut files: Vec<PathBuf> =
            paths.filter(|path| path.extension().is_some_and(|end| end == "md")).collect();
        files.sort();
        files.iter().rev().skip(kept).try_for_each(fs::remove_file)
    }

    pub(super) fn remove_outputs(&self, id: &JobId) {
        match fs::remove_dir_all(self.output_folder(id)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                tracing::warn!(job = %id, "its output files stay: {error}")
            }
            _ => {}
        }
    }
}
