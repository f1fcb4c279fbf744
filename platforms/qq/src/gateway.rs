//! The gateway connection. QQ replays what follows the sequence number that we resume with, so that
//! number is noted only after its event is stored.

use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::time::Duration;

use petasos_adapter::http::{TIMEOUT, string};
use petasos_adapter::socket::Socket;
use petasos_adapter::{Intake, LinkError};
use reqwest::header::HeaderMap;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until, timeout};

use crate::{Qq, inbound};

const DISPATCH: u64 = 0;
const HEARTBEAT: u64 = 1;
const IDENTIFY: u64 = 2;
const RESUME: u64 = 6;
const RECONNECT: u64 = 7;
const INVALID_SESSION: u64 = 9;

const PRIVATE_AND_GROUPS: u64 = 1 << 25;
const GUILDS: u64 = 1 << 30 | 1 << 12;

const SESSION: &str = "session";
/// In milliseconds. The longest keeps the socket from taking a quiet gateway for a dead one.
const SHORTEST_BEAT: u64 = 1000;
const LONGEST_BEAT: u64 = 25_000;
/// How long the close code, which says why, may take to follow an invalid session.
const LAST_WORD: Duration = Duration::from_secs(2);
/// QQ can also end a session by closing each connection that resumes it, with no word of why.
const MOST_VAIN_RESUMES: u32 = 3;

#[derive(Serialize, Deserialize)]
struct Session {
    id: String,
    seq: u64,
    /// Our own id in guilds, which only a new session tells.
    bot: String,
}

impl Qq {
    pub(crate) async fn listen(&self, intake: &dyn Intake) -> Result<Infallible, LinkError> {
        let notes = self.windows.load(intake).await?;
        let session = notes.get(SESSION).and_then(|note| serde_json::from_str(note).ok());
        let ask = async || self.api.named(&self.api.get(&["gateway"]).await?.text("/url")?);
        let url = self.gateway_url.get_or_try_init(ask).await?.clone();
        let mut socket = Socket::open(&self.api.http, url, HeaderMap::new()).await?;

        let (error, invalid) = match self.talk(&mut socket, session, intake).await {
            Ok(()) => (LinkError::Interrupted("QQ turned down the session".to_owned()), true),
            Err(error) => (error, false),
        };
        let code = socket.close_code().unwrap_or_default();
        let resumable = match code {
            4004 | 4008 => true,
            ..4000 | 4009 => !invalid && self.vain_resumes.load(Ordering::Relaxed) < MOST_VAIN_RESUMES,
            _ => false,
        };
        if !resumable {
            tracing::info!("qqbot: the session has ended, and what was written without one is lost");
            intake.note(SESSION, None).await?;
        }
        let rejected = |why: &str| LinkError::Rejected(format!("{why} (close code {code})"));
        Err(match code {
            4004 => {
                self.api.token.forget().await;
                error
            }
            4008 => LinkError::RateLimited(Duration::from_secs(60)),
            4013 | 4014 if self.guilds.swap(false, Ordering::Relaxed) => LinkError::Interrupted(
                "QQ gives this bot no guild messages; going on without them".to_owned(),
            ),
            4013 | 4014 => {
                rejected("QQ gives this bot no messages; allow it private and group chats at q.qq.com")
            }
            4914 => rejected("the bot is not published; publish it at q.qq.com, or set QQ_SANDBOX=true"),
            4915 => rejected("QQ has banned the bot; see its page at q.qq.com"),
            4001 | 4002 | 4010..=4012 => {
                rejected("QQ does not accept how petasos connects; look for an update")
            }
            _ => error,
        })
    }

    /// Returns `Ok` when QQ declares the session invalid.
    async fn talk(
        &self,
        socket: &mut Socket,
        mut session: Option<Session>,
        intake: &dyn Intake,
    ) -> Result<(), LinkError> {
        let silent = || LinkError::Interrupted("QQ's gateway does not answer".to_owned());
        let hello = timeout(TIMEOUT, socket.next_json(intake)).await.map_err(|_| silent())??;
        let period = hello["d"]["heartbeat_interval"].as_u64().unwrap_or(LONGEST_BEAT);
        let period = Duration::from_millis(period.clamp(SHORTEST_BEAT, LONGEST_BEAT));
        socket.send_json(&self.greeting(session.as_ref()).await?).await?;
        self.vain_resumes.fetch_add(session.is_some().into(), Ordering::Relaxed);

        let (mut next_beat, mut answered) = (Instant::now() + period, false);
        loop {
            let frame = tokio::select! {
                biased;
                frame = socket.next_json(intake) => frame?,
                () = sleep_until(next_beat) => {
                    if !std::mem::take(&mut answered) {
                        return Err(silent());
                    }
                    let seq = session.as_ref().map(|session| session.seq);
                    socket.send_json(&json!({"op": HEARTBEAT, "d": seq})).await?;
                    next_beat = Instant::now() + period;
                    continue;
                }
            };
            answered = true;
            match frame["op"].as_u64() {
                Some(DISPATCH) => self.take(&frame, &mut session, intake).await?,
                Some(RECONNECT) => {
                    return Err(LinkError::Interrupted("QQ asked for a new connection".to_owned()));
                }
                Some(INVALID_SESSION) => {
                    timeout(LAST_WORD, socket.next(intake)).await.ok();
                    return Ok(());
                }
                _ => {}
            }
            intake.connected();
        }
    }

    async fn greeting(&self, session: Option<&Session>) -> Result<Value, LinkError> {
        let token = self.api.authorization().await?;
        let token = token.expose_secret();
        let intents = PRIVATE_AND_GROUPS | if self.guilds.load(Ordering::Relaxed) { GUILDS } else { 0 };
        Ok(match session {
            Some(Session { id, seq, .. }) => {
                json!({"op": RESUME, "d": {"token": token, "session_id": id, "seq": seq}})
            }
            None => json!({"op": IDENTIFY, "d": {"token": token, "intents": intents, "shard": [0, 1]}}),
        })
    }

    async fn take(
        &self,
        frame: &Value,
        session: &mut Option<Session>,
        intake: &dyn Intake,
    ) -> Result<(), LinkError> {
        self.vain_resumes.store(0, Ordering::Relaxed);
        let (kind, data) = (string(frame, "/t"), &frame["d"]);
        if kind == "READY" {
            let (id, bot) = (string(data, "/session_id").to_owned(), string(data, "/user/id").to_owned());
            *session = Some(Session { id, seq: 0, bot });
        }
        let Some(session) = session else { return Ok(()) };
        if let Some(event) = inbound::translate(kind, data, &session.bot) {
            // First, because the reply can be ready before `accept` returns.
            self.windows.open(&event, intake).await?;
            intake.accept(vec![event]).await?;
        }
        session.seq = session.seq.max(frame["s"].as_u64().unwrap_or_default());
        Ok(intake.note(SESSION, Some(&json!(session).to_string())).await?)
    }
}
