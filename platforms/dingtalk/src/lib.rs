//! The DingTalk adapter: Stream mode in, the robot's OpenAPI out.
//!
//! A private chat is named by the person's user id, and a group by its conversation id. Either is all
//! that a send needs, so the short-lived session webhook of an incoming message is never used.

mod api;
#[cfg(test)]
mod fuzz;
mod render;
mod send;
mod stream;

use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use petasos_adapter::{
    AccountId, Adapter, Address, Attachment, Capabilities, ChatId, Connector, Credential, DownloadError,
    Intake, LinkError, MessageId, Outgoing, SendError, Settings, ThreadId,
};
use reqwest::Method;
use serde_json::json;

use api::Api;

pub const CONNECTOR: Connector = Connector {
    name: "dingtalk",
    title: "DingTalk",
    capabilities: CAPABILITIES,
    outage_loses: "What is written meanwhile",
    tested_against: "A strict fake that `dingtalk-stream` can talk to",
    configure,
    credentials: &[
        Credential {
            key: "client_id",
            variable: "DINGTALK_CLIENT_ID",
            secret: false,
            hint: "Create an internal app at open-dev.dingtalk.com, add a robot in Stream mode and publish it. \
                   The Client ID is under Credentials and Basic Information.",
        },
        Credential {
            key: "client_secret",
            variable: "DINGTALK_CLIENT_SECRET",
            secret: true,
            hint: "The Client Secret is on the same page.",
        },
    ],
    first_message: |_, _| "Search DingTalk for the robot by its name, and write to it.".to_owned(),
    ..Connector::USUAL
};

const CAPABILITIES: Capabilities = Capabilities {
    // At four bytes a character, this and the title stay within the 15,000 bytes of a message.
    max_text: 3500,
    max_download: 100_000_000,
    max_upload: 20_000_000,
    ..Capabilities::TEXT_ONLY
};

struct DingTalk {
    api: Api,
    robot_code: String,
}

fn configure(settings: &dyn Settings) -> Option<Arc<dyn Adapter>> {
    let client_id = settings.text("client_id", Some("DINGTALK_CLIENT_ID"));
    let secret = settings.secret("client_secret", Some("DINGTALK_CLIENT_SECRET"));
    let robot_code = settings.text("robot_code", None);
    // An unusable address must not fall back to the real service.
    let base = match settings.text("base_url", None) {
        Some(_) => Some(settings.url("base_url", None)?),
        None => None,
    };
    if client_id.is_none() && secret.is_some() {
        settings.reject("client_id", Some("DINGTALK_CLIENT_ID"), "set it to the app's Client ID");
    }
    let client_id = client_id?;
    let robot_code = robot_code.unwrap_or_else(|| client_id.clone());
    Some(Arc::new(DingTalk { api: Api::new(client_id, secret?, base, settings.proxies())?, robot_code }))
}

/// A conversation id is `cid` and at least 16 bytes in Base64.
fn is_group(chat: &str) -> bool {
    chat.starts_with("cid") && chat.len() >= 25
}

#[async_trait]
impl Adapter for DingTalk {
    fn account(&self) -> AccountId {
        AccountId::new(&self.api.client_id)
    }

    fn capabilities(&self) -> &Capabilities {
        &CAPABILITIES
    }

    fn measure(&self, markdown: &str) -> usize {
        json!(render::render(markdown)).to_string().chars().count()
    }

    /// A user id without a digit looks like a name, so it is written `user/ID`.
    fn read_address(&self, written: &str) -> Option<(ChatId, Option<ThreadId>)> {
        let marked = written.strip_prefix("user/");
        let id = marked.unwrap_or(written);
        let spelled = !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || "+/=_-.".contains(c));
        let is_id = marked.is_some() || is_group(id) || id.contains(|c: char| c.is_ascii_digit());
        (spelled && is_id).then(|| (ChatId::new(id), None))
    }

    /// DingTalk does not tell a robot its name.
    async fn identify(&self) -> Result<String, LinkError> {
        self.api.token().await?;
        Ok(self.robot_code.clone())
    }

    async fn receive(&self, intake: Arc<dyn Intake>) -> Result<Infallible, LinkError> {
        stream::receive(&self.api, &*intake).await
    }

    async fn send(&self, to: &Address, part: &Outgoing) -> Result<MessageId, SendError> {
        self.send_part(to.chat.as_str(), part).await
    }

    async fn download(
        &self,
        attachment: &Attachment,
        file: &mut tokio::fs::File,
    ) -> Result<(), DownloadError> {
        let body = json!({"robotCode": self.robot_code, "downloadCode": attachment.source});
        let answer = self.api.call(&["robot", "messageFiles", "download"], &body).await?;
        let url = self.api.named(&answer.text("/downloadUrl")?)?;
        let request = self.api.http.request(Method::GET, url).await?;
        self.api.http.download(request, file, CAPABILITIES.max_download).await
    }
}
