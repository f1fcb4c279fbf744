//! What the model may do to a list of entries.

use super::files::{DELIMITER, FileError, Target, parse};
use crate::config::Secrets;
use crate::knowledge::Threat;
use crate::knowledge::scan::scan_memory;

pub(super) const LEFT_OUT: &str = "[An entry is left out:";
const MOST_OPERATIONS: usize = 200;

/// Whole entries.
pub(super) type OldAndNew = (Option<String>, Option<String>);

#[derive(Debug, PartialEq, serde::Deserialize)]
pub(crate) struct Operation {
    action: Option<Action>,
    #[serde(default)]
    content: String,
    #[serde(default)]
    old_text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Add,
    Replace,
    Remove,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum MemoryError {
    #[error("{0}")]
    File(#[from] FileError),
    #[error("the target `{0}` is turned off in config.yaml")]
    Off(Target),
    #[error("give `{0}`")]
    Missing(&'static str),
    #[error("give at most {MOST_OPERATIONS} operations")]
    TooMany,
    #[error("`content` holds a line with only §, which divides entries. Add each entry by itself")]
    Divided,
    #[error("`content` holds a secret or its mask. Note only where the secret is kept")]
    Secret,
    #[error("`content` is refused, since {0}")]
    Threat(#[from] Threat),
    #[error(
        "`old_text` must be part of exactly one entry, and is part of {matches}. The entries are:\n{entries}"
    )]
    Unmatched { matches: usize, entries: String },
    #[error("that entry is longer than the whole limit, so a person wrote it. Ask them to shorten the file")]
    Handwritten,
    #[error(
        "the memory is full: this would make {size} characters, and the limit is {limit}. Consolidate in one call: \
         give `operations` that merge, shorten or remove entries, and then add yours. If nothing can go, leave it \
         and answer the user. The entries are:\n{entries}"
    )]
    Full { size: usize, limit: usize, entries: String },
}

/// In code points, with the delimiters.
pub(super) fn size(entries: &[String]) -> usize {
    entries.join(DELIMITER).chars().count()
}

/// The entries as a model may see them.
pub(super) fn shown(entries: &[String], secrets: &Secrets) -> String {
    let show = |entry: &String| match scan_memory(entry) {
        Ok(()) => secrets.mask(entry).into_owned(),
        Err(threat) => format!("{LEFT_OUT} {threat}. The user can remove it with /memory.]"),
    };
    entries.iter().map(show).collect::<Vec<_>>().join(DELIMITER)
}

/// Only the outcome must fit `limit`, and a list that is over it already may still shrink.
pub(super) fn apply(
    entries: &mut Vec<String>,
    operations: &[Operation],
    limit: usize,
    secrets: &Secrets,
) -> Result<Vec<OldAndNew>, MemoryError> {
    if operations.len() > MOST_OPERATIONS {
        return Err(MemoryError::TooMany);
    }
    let before = entries.clone();
    let mut changes = Vec::new();
    for operation in operations {
        let action = operation.action.ok_or(MemoryError::Missing("action"))?;
        let new = (action != Action::Remove).then(|| operation.entry(secrets)).transpose()?;
        let (mut place, mut old) = (entries.len(), None);
        if action != Action::Add {
            place = match operation.matches(entries, secrets)?[..] {
                [only] if size(&entries[only..=only]) > limit => return Err(MemoryError::Handwritten),
                [only] => only,
                ref all => {
                    return Err(MemoryError::Unmatched {
                        matches: all.len(),
                        entries: shown(&before, secrets),
                    });
                }
            };
            old = Some(entries.remove(place));
        }
        let new = new.filter(|new| !entries.contains(new));
        entries.splice(place..place, new.clone());
        changes.extend((old != new).then_some((old, new)));
    }
    match size(entries) {
        after if after > limit.max(size(&before)) => {
            Err(MemoryError::Full { size: after, limit, entries: shown(&before, secrets) })
        }
        _ => Ok(changes),
    }
}

impl Operation {
    pub(crate) fn add(content: String) -> Self {
        Self { action: Some(Action::Add), content, old_text: String::new() }
    }

    /// Some models fill in every field, also those that they do not mean.
    pub(crate) fn is_blank(&self) -> bool {
        self.content.trim().is_empty() && self.old_text.trim().is_empty()
    }

    fn entry(&self, secrets: &Secrets) -> Result<String, MemoryError> {
        let mut entries = parse(self.content.trim_start_matches('\u{feff}'));
        let entry = entries.pop().ok_or(MemoryError::Missing("content"))?;
        if !entries.is_empty() {
            return Err(MemoryError::Divided);
        }
        if secrets.holds_mask(&secrets.mask(&entry)) {
            return Err(MemoryError::Secret);
        }
        scan_memory(&entry)?;
        Ok(entry)
    }

    /// Among what the model is shown, so that it can neither guess at a secret nor touch what is left out.
    fn matches(&self, entries: &[String], secrets: &Secrets) -> Result<Vec<usize>, MemoryError> {
        let wanted = self.old_text.trim().replace("\r\n", "\n");
        if wanted.is_empty() {
            return Err(MemoryError::Missing("old_text"));
        }
        let holds = |place: &usize| {
            secrets.mask(&entries[*place]).contains(&wanted) && scan_memory(&entries[*place]).is_ok()
        };
        let found: Vec<usize> = (0..entries.len()).filter(holds).collect();
        // Or an entry that is part of another could never be named.
        let whole = found.iter().find(|place| secrets.mask(&entries[**place]) == wanted).copied();
        Ok(whole.map_or(found, |place| vec![place]))
    }
}
