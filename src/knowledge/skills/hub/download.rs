//! A whole folder from a source, for what is no skill. It has a package's limits.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::error::{HubError, at};
use super::package::Package;
use super::source::Source;
use super::{Hub, in_time, shelf};

/// Deleted when dropped, unless it has been moved.
pub(crate) struct Download {
    _holder: TempDir,
    pub(crate) folder: PathBuf,
    /// With the commit, if it has one.
    pub(crate) source: String,
}

impl Hub {
    /// Into a hidden folder in `parent`. The copy has the name that it has in the source.
    pub(crate) async fn download(
        &self,
        written: &str,
        reference: Option<String>,
        parent: &Path,
    ) -> Result<Download, HubError> {
        let (package, name, source) = match Source::parse(written, Path::new("."))? {
            Some(Source::Folder { .. }) if reference.is_some() => {
                return Err(HubError::Unclear("--ref is only for a git repository".to_owned()));
            }
            Some(Source::Folder { path }) => {
                let shown = path.display().to_string();
                (Package::from_folder(&path)?, shown.clone(), shown)
            }
            Some(Source::Git(mut repository)) => {
                repository.reference = reference.or(repository.reference.take());
                let snapshot = in_time(self.snapshot(&repository)).await?;
                let package = in_time(snapshot.package(&repository.path)).await?;
                let name = format!("{}/{}", repository.url.trim_end_matches(".git"), repository.path);
                (package, name, format!("{} ({:.12})", Source::Git(repository), snapshot.commit))
            }
            _ => {
                let advice = "give a folder, OWNER/REPO, or a git URL that ends in .git or starts with git+";
                return Err(HubError::Unclear(advice.to_owned()));
            }
        };
        self.home.create().map_err(|error| HubError::Unreachable(error.to_string()))?;
        let holder = shelf::draft_in(parent)?;
        let folder = holder.path().join(Path::new(&name).file_name().unwrap_or("unnamed".as_ref()));
        std::fs::create_dir(&folder).map_err(at(&folder))?;
        package.write_to(&folder)?;
        Ok(Download { _holder: holder, folder, source })
    }
}
