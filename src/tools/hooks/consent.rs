//! The hooks of `config.yaml` that the owner has accepted, in Hermes's file.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Hook;
use crate::config::{Home, lock_folder, read_text, write_atomically};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Consent {
    #[serde(default)]
    approvals: Vec<Value>,
}

impl Consent {
    pub(crate) const FILE: &str = "shell-hooks-allowlist.json";

    pub(super) fn read(home: &Home) -> Result<Self, String> {
        let file = home.join(Self::FILE);
        match read_text(&file).map_err(|error| error.to_string())?.trim() {
            "" => Ok(Self::default()),
            text => serde_json::from_str(text).map_err(|error| {
                format!("{} is damaged ({error}); mend it, or delete it and accept again", file.display())
            }),
        }
    }

    pub(super) fn covers(&self, hook: &Hook) -> bool {
        self.approvals.iter().any(|entry| entry["event"] == hook.event && entry["command"] == hook.command)
    }

    pub(crate) fn accept(home: &Home, hook: &Hook) -> Result<(), String> {
        Self::change(home, |consent| {
            if !consent.covers(hook) {
                let now = chrono::Utc::now();
                consent
                    .approvals
                    .push(json!({"event": hook.event, "command": hook.command, "approved_at": now}));
            }
        })
    }

    /// For every event. Says whether the command had been accepted.
    pub(crate) fn revoke(home: &Home, command: &str) -> Result<bool, String> {
        Self::change(home, |consent| {
            consent.approvals.extract_if(.., |entry| entry["command"] == command.trim()).count() > 0
        })
    }

    fn change<T>(home: &Home, edit: impl FnOnce(&mut Self) -> T) -> Result<T, String> {
        let file = home.join(Self::FILE);
        let failed = |error: std::io::Error| format!("cannot write {}: {error}", file.display());
        let _lock = lock_folder(home.path()).map_err(failed)?;
        let mut consent = Self::read(home)?;
        let outcome = edit(&mut consent);
        write_atomically(&file, format!("{:#}\n", json!(consent))).map_err(failed)?;
        Ok(outcome)
    }
}
