//! One part as a message, and the reactions that show how the work stands.

use petasos_adapter::http::{self, FILE_TIMEOUT, string};
use petasos_adapter::{Address, MediaKind, MessageId, Outgoing, OutgoingFile, SendError, Stage};
use reqwest::Method;
use reqwest::multipart::Form;
use serde_json::{Value, json};

use crate::api::{Api, Failure};
use crate::render;

/// The message to reply to was recalled or deleted.
const GONE: [i64; 3] = [230_011, 230_110, 231_003];
const MAX_IMAGE: u64 = 10_000_000;
/// Feishu drops a second message with the same `uuid` for an hour.
const UUID_LASTS_MS: i64 = 55 * 60 * 1000;

impl Api {
    pub async fn send(&self, to: &Address, part: &Outgoing) -> Result<MessageId, SendError> {
        let Some(file) = &part.file else {
            return self.deliver(to, part, "", ("post", render::post(&part.markdown))).await;
        };
        let uploaded = self.upload(file).await.map_err(SendError::before_sending)?;
        // A file has no caption.
        if !part.markdown.trim().is_empty() {
            self.deliver(to, part, "-caption", ("post", render::post(&part.markdown))).await?;
        }
        self.deliver(to, part, "", uploaded).await
    }

    /// While the `uuid` lasts, the core can simply send again. After that, the reader is warned.
    pub async fn settle(&self, to: &Address, part: &Outgoing) -> Result<Option<MessageId>, SendError> {
        if chrono::Utc::now().timestamp_millis() - part.queued_at < UUID_LASTS_MS {
            return Ok(None);
        }
        let markdown = format!("_(may be a repeat)_\n\n{}", part.markdown);
        self.send(to, &Outgoing { markdown, ..part.clone() }).await.map(Some)
    }

    async fn deliver(
        &self,
        to: &Address,
        part: &Outgoing,
        uuid_suffix: &str,
        (kind, content): (&str, Value),
    ) -> Result<MessageId, SendError> {
        let mut body = json!({"msg_type": kind, "content": content.to_string()});
        if !part.nonce.is_empty() {
            body["uuid"] = json!(format!("{}{uuid_suffix}", part.nonce));
        }
        let sent = |answer: Value| match string(&answer, "/data/message_id") {
            "" => Err(SendError::Unconfirmed("Feishu's answer lacks the message's id".to_owned())),
            id => Ok(MessageId::new(id)),
        };
        let thread = to.thread.as_ref().map(|thread| thread.as_str());
        let root = thread.filter(|thread| thread.starts_with("om_"));
        for target in part.reply_to.iter().map(MessageId::as_str).chain(root) {
            let mut body = body.clone();
            body["reply_in_thread"] = json!(thread.is_some());
            let request = self.request(Method::POST, &["im", "v1", "messages", target, "reply"]).await?;
            match self.call(request.json(&body)).await {
                Err(Failure { code: Some(code), .. }) if GONE.contains(&code) => {}
                outcome => return sent(outcome?),
            }
        }
        let (id_type, id) = match (thread.filter(|_| root.is_none()), to.chat.as_str()) {
            (Some(topic), _) => ("thread_id", topic),
            (None, user) if user.starts_with("ou_") => ("open_id", user),
            (None, chat) => ("chat_id", chat),
        };
        body["receive_id"] = json!(id);
        let request = self.request(Method::POST, &["im", "v1", "messages"]).await?;
        sent(self.call(request.query(&[("receive_id_type", id_type)]).json(&body)).await?)
    }

    /// Gives the type and content of the message that shows the file.
    async fn upload(&self, file: &OutgoingFile) -> Result<(&'static str, Value), SendError> {
        let (_, length) = http::open(file).await?;
        if length == 0 {
            return Err(SendError::Refused(format!(
                "{} is empty, and Feishu takes no empty file",
                file.name
            )));
        }
        let post = async |route: &str, form: Form| -> Result<Value, SendError> {
            let request = self.request(Method::POST, &["im", "v1", route]).await?;
            Ok(self.call(request.timeout(FILE_TIMEOUT).multipart(form)).await?)
        };
        if file.kind == MediaKind::Image && length <= MAX_IMAGE {
            let form = Form::new().text("image_type", "message").part("image", http::form_part(file).await?);
            match post("images", form).await {
                Err(SendError::Refused(_)) => {}
                answer => return Ok(("image", json!({"image_key": answer?["data"]["image_key"]}))),
            }
        }
        let is_opus =
            file.kind == MediaKind::Voice && [".opus", ".ogg"].iter().any(|end| file.name.ends_with(end));
        let (file_type, kind) = if is_opus { ("opus", "audio") } else { ("stream", "file") };
        let form = Form::new().text("file_type", file_type).text("file_name", file.name.clone());
        let answer = post("files", form.part("file", http::form_part(file).await?)).await?;
        Ok((kind, json!({"file_key": answer["data"]["file_key"]})))
    }

    pub async fn show_stage(&self, message: &MessageId, stage: Stage) -> Result<(), SendError> {
        let message = message.as_str();
        let route = ["im", "v1", "messages", message, "reactions"];
        let react = async |emoji: &str| -> Result<Value, SendError> {
            let body = json!({"reaction_type": {"emoji_type": emoji}});
            Ok(self.call(self.request(Method::POST, &route).await?.json(&body)).await?)
        };
        if stage == Stage::Working {
            self.working.put(message, string(&react("Typing").await?, "/data/reaction_id").to_owned());
            return Ok(());
        }
        if let Some(reaction) = self.working.get(message).filter(|id| !id.is_empty()) {
            self.call(self.request(Method::DELETE, &[&route[..], &[&reaction]].concat()).await?).await?;
            self.working.put(message, String::new());
        }
        if stage == Stage::Failed {
            react("CrossMark").await?;
        }
        Ok(())
    }
}
