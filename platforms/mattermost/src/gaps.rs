//! Reading what the cursor has passed unread. A gap lies between two of the server's times, in milliseconds.

use async_trait::async_trait;
use petasos_adapter::gaps::{Gap, Past, Reach};
use petasos_adapter::http::string;
use petasos_adapter::{Address, ChatId, LinkError, Platform, Readers, SendError, UserId};
use serde_json::Value;

use crate::NAME;
use crate::api::created;
use crate::inbound::{Channel, Reader};

#[async_trait]
impl Past<i64> for Reader<'_> {
    async fn read(&self, id: &str, gap: &Gap<i64>) -> Result<Reach, LinkError> {
        let is_missed = |post: &Value| self.is_spoken(post) && created(post) <= gap.until;
        let (posts, is_whole) = self.mattermost.posts_after(id, gap.since, is_missed).await?;
        let channel: Value = self.mattermost.get(&["channels", id], &[]).await?.parse()?;
        for post in posts {
            self.hand_over(&post, Channel::of(&channel), false).await?;
        }
        Ok(if is_whole { Reach::Whole } else { Reach::Part("they lie too far back".to_owned()) })
    }

    async fn readers(&self, id: &str) -> Result<Option<(Address, Readers)>, LinkError> {
        let channel = match self.mattermost.get(&["channels", id], &[]).await {
            Err(SendError::Refused(_)) => Value::Null,
            answer => answer?.json(),
        };
        // A DM is named after its two users.
        let readers = match string(&channel, "/name").split("__").find(|user| *user != self.bot.id) {
            Some(user) if Channel::of(&channel).kind == "D" => Readers::One(UserId::new(user)),
            _ => Readers::Unknown,
        };
        Ok(Some((Address { platform: Platform::new(NAME), chat: ChatId::new(id), thread: None }, readers)))
    }
}
