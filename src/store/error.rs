use rusqlite::ErrorCode;
use rusqlite::ffi::{SQLITE_IOERR_SHMSIZE, SQLITE_IOERR_WRITE};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum StoreError {
    #[error(
        "the disk that holds petasos.db is full, or takes no more writes: free some space, and work resumes by itself"
    )]
    DiskFull,
    #[error("another program keeps petasos.db locked: close it, and try again")]
    Locked,
    #[error("petasos.db is damaged ({0}): stop the gateway, and run `petasos restore` on a backup")]
    Damaged(String),
    #[error(
        "petasos.db was written by a newer petasos (format {found}; this one reads up to {known}): upgrade petasos"
    )]
    Newer { found: u32, known: u32 },
    #[error("cannot use {path}: {problem}. Check its owner and permissions")]
    Unusable { path: String, problem: String },
    #[error("another process has taken over this turn")]
    Fenced,
    #[error("a turn is under way in this session: stop it or let it finish, then try again")]
    SessionBusy,
    #[error("the database failed: {0}")]
    Failed(String),
}

impl StoreError {
    pub(super) fn unusable(path: &std::path::Path, problem: impl ToString) -> Self {
        Self::Unusable { path: path.display().to_string(), problem: problem.to_string() }
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        let detail = error.sqlite_error().map(|error| error.extended_code);
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::DiskFull,
            // Growing the index of the WAL is the first write of all. A quota or a limit on the size of
            // files shows only as a write that failed.
            _ if matches!(detail, Some(SQLITE_IOERR_SHMSIZE | SQLITE_IOERR_WRITE)) => Self::DiskFull,
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Self::Locked,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged(error.to_string()),
            Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
                Self::unusable("petasos.db".as_ref(), error)
            }
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<StoreError> for crate::domain::ToolError {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.to_string())
    }
}
