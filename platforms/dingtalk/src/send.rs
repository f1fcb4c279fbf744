//! One part as the robot's messages. These carry no list of people to mention, so they notify no crowd.

use std::path::Path;

use petasos_adapter::{MediaKind, MessageId, Outgoing, OutgoingFile, SendError, markdown};
use serde_json::{Value, json};

use crate::api::FLOOD_WAIT;
use crate::render::render;
use crate::{DingTalk, is_group};

/// The title shows in the list of chats and in notifications.
const TITLE_LENGTH: usize = 30;

impl DingTalk {
    pub(crate) async fn send_part(&self, chat: &str, part: &Outgoing) -> Result<MessageId, SendError> {
        let Some(file) = &part.file else { return self.post_text(chat, &part.markdown).await };
        let (template, fields) = self.upload(file).await.map_err(SendError::before_sending)?;
        // A file has no caption.
        if !part.markdown.trim().is_empty() {
            self.post_text(chat, &part.markdown).await?;
        }
        self.post(chat, template, fields).await
    }

    async fn upload(&self, file: &OutgoingFile) -> Result<(&'static str, Value), SendError> {
        let extension = Path::new(&file.name).extension().and_then(|extension| extension.to_str());
        let extension = extension.unwrap_or("file").to_ascii_lowercase();
        if file.kind == MediaKind::Image && matches!(&*extension, "png" | "jpg" | "jpeg" | "gif" | "bmp") {
            return Ok(("sampleImageMsg", json!({"photoURL": self.api.upload(file, "image").await?})));
        }
        let media = self.api.upload(file, "file").await?;
        Ok(("sampleFile", json!({"mediaId": media, "fileName": file.name, "fileType": extension})))
    }

    async fn post_text(&self, chat: &str, text: &str) -> Result<MessageId, SendError> {
        let plain = markdown::plain(text);
        let first_line = plain.lines().find(|line| !line.trim().is_empty()).unwrap_or("…");
        let title: String = first_line.chars().take(TITLE_LENGTH).collect();
        self.post(chat, "sampleMarkdown", json!({"title": title, "text": render(text)})).await
    }

    async fn post(&self, chat: &str, template: &str, fields: Value) -> Result<MessageId, SendError> {
        let mut body =
            json!({"robotCode": self.robot_code, "msgKey": template, "msgParam": fields.to_string()});
        let path = if is_group(chat) {
            body["openConversationId"] = json!(chat);
            ["robot", "groupMessages", "send"]
        } else {
            body["userIds"] = json!([chat]);
            ["robot", "oToMessages", "batchSend"]
        };
        let answer = self.api.call(&path, &body).await?;
        let outcome = answer.json();
        let listed = |list: &str| outcome[list].get(0).is_some();
        if listed("flowControlledStaffIdList") {
            return Err(SendError::RateLimited(FLOOD_WAIT));
        }
        if listed("invalidStaffIdList") || listed("filteredStaffIdList") {
            let why =
                "DingTalk cannot reach this person; check the user id, and that the app is visible to them";
            return Err(SendError::Refused(why.to_owned()));
        }
        answer.text("/processQueryKey").map(MessageId::new)
    }
}
