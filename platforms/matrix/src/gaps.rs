//! Reading what the sync token has passed unread. A gap lies between two sync tokens.

use async_trait::async_trait;
use petasos_adapter::gaps::{Gap, Past, Reach, told};
use petasos_adapter::{LinkError, digest};
use serde_json::json;

use crate::history::{self, Timeline};
use crate::send;
use crate::sync::Listener;

#[async_trait]
impl Past<String> for Listener<'_> {
    async fn read(&self, room: &str, gap: &Gap<String>) -> Result<Reach, LinkError> {
        let (events, reach) =
            history::news(&self.matrix.api, room, Timeline::before(&gap.until), &gap.since, false).await?;
        self.hear(room, &events).await.map(|()| reach)
    }

    async fn tell(&self, room: &str, gap: &Gap<String>, notice: &str) -> Result<(), LinkError> {
        if self.room(room).await.is_ok_and(|known| !self.attends(room, &known)) {
            return Ok(());
        }
        let notice = json!({"msgtype": "m.notice", "body": notice, "m.mentions": {}});
        let transaction = digest(&format!("gap {room} {}", gap.since));
        told(send::event(&self.matrix.api, room, "m.room.message", &transaction, &notice).await)
    }
}
