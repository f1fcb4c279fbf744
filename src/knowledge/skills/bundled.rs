//! The skills that are part of the binary.

/// Each file's path, as `[category/]name/SKILL.md` or beside that, and its text.
pub(super) const FILES: &[(&str, &str)] = &[];
