//! The built-in memory: two small files for each scope.

mod files;

pub(crate) use files::{FileError, Target, adopt, entries, erase, folder, merge, parse};
