//! Which answers each chat wants spoken. A chat's threads share its choice.

use petasos_adapter::Address;

use super::columns::Sql;
use super::{Commit, Store, StoreError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub(crate) enum VoiceMode {
    #[strum(to_string = "off", serialize = "disable")]
    Off,
    /// The answers to voice notes.
    #[strum(to_string = "on", serialize = "enable")]
    InKind,
    #[strum(to_string = "tts", serialize = "all")]
    Always,
}

impl Store {
    pub(crate) fn voice_mode(&self, chat: &Address) -> Result<Option<VoiceMode>, StoreError> {
        let sql = "SELECT mode FROM voice_modes WHERE platform = ? AND chat = ?";
        let names = [chat.platform.as_str(), chat.chat.as_str()];
        let mode: Option<String> = self.database.read(|db| db.one(sql, names, |row| row.get(0)))?;
        Ok(mode.and_then(|mode| mode.parse().ok()))
    }

    pub(crate) fn set_voice_mode(&self, chat: &Address, mode: VoiceMode) -> Result<(), StoreError> {
        let (sql, mode) = ("INSERT OR REPLACE INTO voice_modes VALUES (?, ?, ?)", mode.to_string());
        let values = [chat.platform.as_str(), chat.chat.as_str(), mode.as_str()];
        self.database.write(Commit::Synced, |db| db.run(sql, values).map(drop))
    }
}
