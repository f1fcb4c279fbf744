//! What is wrong with the configuration, and where.

use std::fmt;
use std::path::{Path, PathBuf};

/// One problem. Shows as `FILE:LINE: key: problem`, without the parts that do not apply.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Finding {
    pub(super) file: PathBuf,
    pub(super) line: Option<usize>,
    pub(super) key: String,
    pub(super) problem: String,
    /// No feature reads this name.
    pub(super) unread: bool,
}

impl Finding {
    pub(super) fn new(file: &Path, line: Option<usize>, key: &str, problem: impl fmt::Display) -> Self {
        Self { file: file.to_owned(), line, key: key.to_owned(), problem: problem.to_string(), unread: false }
    }

    /// A problem with a setting that comes from neither file.
    pub(super) fn in_environment(name: &str, problem: impl fmt::Display) -> Self {
        Self::new(Path::new("environment"), None, name, problem)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.file.display())?;
        if let Some(line) = self.line {
            write!(out, ":{line}")?;
        }
        if !self.key.is_empty() {
            write!(out, ": {}", self.key)?;
        }
        write!(out, ": {}", self.problem)
    }
}

/// Why the configuration cannot be used: one finding a line.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .errors.iter().map(Finding::to_string).collect::<Vec<_>>().join("\n"))]
pub(crate) struct ConfigError {
    pub(super) errors: Vec<Finding>,
}

impl ConfigError {
    pub(super) fn in_file(file: &Path, line: Option<usize>, problem: impl fmt::Display) -> Self {
        Finding::new(file, line, "", problem).into()
    }

    /// The key or variable that each finding is about.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.errors.iter().map(|finding| finding.key.as_str())
    }
}

impl From<Finding> for ConfigError {
    fn from(finding: Finding) -> Self {
        Self { errors: vec![finding] }
    }
}
