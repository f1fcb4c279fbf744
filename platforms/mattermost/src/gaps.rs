//! Reading what the cursor has passed unread. A gap lies between two of the server's times, in milliseconds.

use async_trait::async_trait;
use petasos_adapter::gaps::{Gap, Past, Reach, told};
use petasos_adapter::{Adapter, Address, ChatId, LinkError, Outgoing, Platform, SendError, digest};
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

    async fn tell(&self, id: &str, gap: &Gap<i64>, notice: &str) -> Result<(), LinkError> {
        let to = Address { platform: Platform::new(NAME), chat: ChatId::new(id), thread: None };
        // The lists of channels do not apply to a DM.
        if !self.intake.attends(&to).await? {
            match self.mattermost.get(&["channels", id], &[]).await {
                Ok(channel) if Channel::of(&channel.json()).kind == "D" => {}
                Ok(_) | Err(SendError::Refused(_)) => return Ok(()),
                Err(error) => return Err(error.into()),
            }
        }
        let nonce = digest(&format!("{id} {}", gap.since));
        let notice = Outgoing { markdown: notice.to_owned(), nonce, ..Outgoing::default() };
        told(self.mattermost.send(&to, &notice).await)
    }
}
