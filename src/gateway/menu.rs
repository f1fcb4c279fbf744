//! The platform's own menu of commands. It is written in the background, and only when it changes.

use std::sync::Arc;
use std::time::Duration;

use petasos_adapter::{MenuEntry, Platform};

use super::link::Link;
use super::{Gateway, Latest};
use crate::domain::{Command, text};

/// Platforms take 100, but Telegram also refuses a list that is large in bytes.
const MOST_ENTRIES: usize = 60;
const LONGEST_NAME: usize = 32;
const LONGEST_SUMMARY: usize = 40;
/// For skills that were changed from the shell.
const LOOK_EVERY: Duration = Duration::from_secs(300);

impl Link {
    pub(super) async fn keep_menu(self: Arc<Self>, latest: Latest) {
        let mut published = Vec::new();
        while let Some(gateway) = latest.get() {
            let (skills, era) = (gateway.conversations.workshop.tools.skills().clone(), gateway.era.clone());
            let changed = skills.changed.notified();
            let platform = self.platform.clone();
            let Ok(menu) = tokio::task::spawn_blocking(move || gateway.menu(&platform)).await else { return };
            if menu != published {
                published.clone_from(&menu);
                self.publish_menu(
                    menu.into_iter().map(|(name, summary)| MenuEntry { name, summary }).collect(),
                )
                .await;
            }
            era.run_until_cancelled(tokio::time::timeout(LOOK_EVERY, changed)).await;
        }
    }
}

impl Gateway {
    /// Names and summaries.
    fn menu(&self, platform: &Platform) -> Vec<(String, String)> {
        let commands = &self.conversations.commands;
        let featured =
            commands.iter().filter(|it| it.featured).map(|it| (it.name.clone(), it.summary.clone()));
        let skills = self.conversations.workshop.tools.skills().menu(platform.as_str()).into_iter();
        let skills = skills
            .filter(|(name, _)| name.len() <= LONGEST_NAME && Command::is_name(name))
            .filter(|(name, _)| !commands.iter().any(|command| command.answers_to(name)))
            .map(|(name, summary)| (name, self.masked(&summary)))
            .map(|(name, summary)| (name, text::one_line(&summary, LONGEST_SUMMARY)));
        featured.chain(skills).take(MOST_ENTRIES).collect()
    }
}
