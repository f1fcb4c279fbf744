//! The skills that are part of the binary.

macro_rules! embedded {
    ($($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!("../../../skills/", $path)))),*]
    };
}

/// Each file's path, as `[category/]name/SKILL.md` or beside that, and its text.
pub(super) const FILES: &[(&str, &str)] = embedded![
    "server/backup-check/SKILL.md",
    "server/cert-expiry/SKILL.md",
    "server/disk-space/SKILL.md",
    "server/log-triage/SKILL.md",
    "server/petasos-care/SKILL.md",
    "server/site-watch/SKILL.md",
];
