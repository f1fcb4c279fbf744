//! Calls to the daemon. Its error texts hold phone numbers, so only its codes are passed on.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use petasos_adapter::http::{FILE_TIMEOUT, TIMEOUT};
use petasos_adapter::{DownloadError, SendError};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::{MAX_DOWNLOAD, SignalCli};

const USER_ERROR: i64 = -1;
const UNTRUSTED_KEY: i64 = -4;
const RATE_LIMIT: i64 = -5;
const INVALID_REQUEST: i64 = -32600;
const NO_SUCH_METHOD: i64 = -32601;
const INVALID_ACCOUNT: i64 = -32602;

const UNKNOWN_ACCOUNT: &str =
    "signal-cli has no such account. Check SIGNAL_ACCOUNT against `signal-cli listAccounts`";
const USUAL_WAIT: u64 = 60;
const LONGEST_WAIT: u64 = 3600;

impl SignalCli {
    async fn request(&self, method: &str, mut params: Value) -> Result<RequestBuilder, SendError> {
        // The daemon answers a send only when it has reached every recipient.
        let has_file = params.get("attachment").is_some();
        let patience = if has_file {
            FILE_TIMEOUT
        } else if method == "send" {
            TIMEOUT * 3
        } else {
            TIMEOUT
        };
        params["account"] = self.account.as_str().into();
        let mut call = json!({"jsonrpc": "2.0", "id": 1, "method": method});
        call["params"] = params;
        let request = self.http.request(Method::POST, self.http.url(&["api", "v1", "rpc"])).await?;
        Ok(request.timeout(patience).json(&call))
    }

    pub(crate) async fn call(&self, method: &str, params: Value) -> Result<Value, SendError> {
        let answer = self.http.exchange(self.request(method, params).await?).await?;
        check_status(answer.status)?;
        let mut body: Value = answer.parse()?;
        body.get_mut("result").map(Value::take).ok_or_else(|| classify(&body["error"]))
    }

    /// The file comes as one Base64 string, which is decoded as it arrives.
    pub(crate) async fn fetch(&self, id: &str, file: &mut tokio::fs::File) -> Result<(), DownloadError> {
        const OPENING: &[u8] = br#""result":{"data":""#;
        const LONGEST_HEAD: usize = 4096;
        let request = self.request("getAttachment", json!({"id": id})).await?.timeout(FILE_TIMEOUT);
        let mut response = request.send().await.map_err(SendError::from)?;
        check_status(response.status())?;
        let missing = || {
            DownloadError::Refused(
                "signal-cli does not have it; run it without --ignore-attachments".to_owned(),
            )
        };
        let (mut pending, mut inside, mut room) = (Vec::new(), false, MAX_DOWNLOAD);
        while let Some(chunk) = response.chunk().await.map_err(SendError::from)? {
            pending.extend_from_slice(&chunk);
            if !inside {
                match pending.windows(OPENING.len()).position(|window| window == OPENING) {
                    Some(start) => drop(pending.drain(..start + OPENING.len())),
                    None if pending.len() > LONGEST_HEAD => break,
                    None => continue,
                }
                inside = true;
            }
            let end = pending.iter().position(|byte| *byte == b'"');
            let whole = end.unwrap_or(pending.len() / 4 * 4);
            let bytes = BASE64_STANDARD.decode(pending.drain(..whole).as_slice()).map_err(|_| missing())?;
            room = room.checked_sub(bytes.len() as u64).ok_or(DownloadError::TooLarge(MAX_DOWNLOAD))?;
            file.write_all(&bytes).await?;
            if end.is_some() {
                return Ok(file.flush().await?);
            }
        }
        Err(missing())
    }
}

/// The daemon itself answers 200 even to a call that fails.
pub(crate) fn check_status(status: StatusCode) -> Result<(), SendError> {
    Err(match status {
        StatusCode::OK => return Ok(()),
        StatusCode::MISDIRECTED_REQUEST => SendError::Unauthorized(
            "signal-cli refuses this host name. In SIGNAL_HTTP_URL, write the host and port of its --http"
                .to_owned(),
        ),
        _ if status.is_server_error() => SendError::Unconfirmed(format!("signal-cli answered {status}")),
        _ => SendError::NotSent(format!("the server answered {status}; check SIGNAL_HTTP_URL")),
    })
}

fn classify(error: &Value) -> SendError {
    let results = || error["data"]["response"]["results"].as_array().into_iter().flatten();
    let any = |kind: &str| results().any(|result| result["type"] == kind);
    let refused = |why: &str| SendError::Refused(why.to_owned());
    match error["code"].as_i64().unwrap_or_default() {
        code if code == RATE_LIMIT || any("RATE_LIMIT_FAILURE") && !any("NETWORK_FAILURE") => {
            if results().any(|result| result["token"].is_string()) {
                tracing::warn!(
                    "signal: Signal asks for a CAPTCHA; see signal-cli's submitRateLimitChallenge"
                );
            }
            let seconds = results().filter_map(|result| result["retryAfterSeconds"].as_u64()).max();
            SendError::RateLimited(Duration::from_secs(seconds.unwrap_or(USUAL_WAIT).min(LONGEST_WAIT)))
        }
        UNTRUSTED_KEY => {
            refused("the recipient's safety number has changed; verify it with signal-cli's trust")
        }
        USER_ERROR if any("NETWORK_FAILURE") => {
            SendError::Unconfirmed("signal-cli lost its link to Signal".to_owned())
        }
        USER_ERROR if any("UNREGISTERED_FAILURE") => refused("the recipient is not on Signal"),
        USER_ERROR => refused(
            "signal-cli turned it down; check the recipient, or that the account may post in the group",
        ),
        INVALID_REQUEST | NO_SUCH_METHOD => refused("signal-cli does not know this request; update it"),
        INVALID_ACCOUNT => SendError::Unauthorized(UNKNOWN_ACCOUNT.to_owned()),
        code => SendError::Unconfirmed(format!("signal-cli failed with code {code}; see its log")),
    }
}
