//! Reading what the sync token has passed unread. A gap lies between two sync tokens.

use async_trait::async_trait;
use petasos_adapter::gaps::{Gap, Past, Reach};
use petasos_adapter::{Address, LinkError, Platform, Readers, SendError, UserId};

use crate::NAME;
use crate::history::{self, Timeline};
use crate::room::{Chat, Room};
use crate::sync::Listener;

#[async_trait]
impl Past<String> for Listener<'_> {
    async fn read(&self, room: &str, gap: &Gap<String>) -> Result<Reach, LinkError> {
        let (events, reach) =
            history::news(&self.matrix.api, room, Timeline::before(&gap.until), &gap.since, false).await?;
        self.hear(room, &events).await.map(|()| reach)
    }

    async fn readers(&self, room: &str) -> Result<Option<(Address, Readers)>, LinkError> {
        let person = match Room::from_state(&self.matrix.api, room).await {
            Ok(known) if self.attends(room, &known) => known.only_reader,
            Ok(_) | Err(SendError::Refused(_)) => return Ok(None),
            Err(error) => return Err(error.into()),
        };
        let chat = Chat { room, person: person.as_deref() }.id();
        let readers = person.map_or(Readers::Hosts, |person| Readers::One(UserId::new(person)));
        Ok(Some((Address { platform: Platform::new(NAME), chat, thread: None }, readers)))
    }
}
