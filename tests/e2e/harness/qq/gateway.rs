//! The WebSocket: hello, identify, resume and heartbeats.

use futures_util::{SinkExt, StreamExt};
use petasos_adapter::http::string;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::CloseFrame;

use super::{BOT_ID, Qq, State};
use crate::harness::net::Socket;

const GUILD_INTENTS: u64 = 1 << 30 | 1 << 12;

pub struct Session {
    id: String,
    intents: u64,
    /// The sequence number of each is its place here, from 1.
    events: Vec<Value>,
    socket: UnboundedSender<Message>,
}

impl Session {
    pub fn dispatch(&mut self, kind: &str, data: &Value) {
        let needs = match kind {
            "READY" | "RESUMED" => 0,
            "AT_MESSAGE_CREATE" => 1 << 30,
            "DIRECT_MESSAGE_CREATE" => 1 << 12,
            _ => 1 << 25,
        };
        if self.intents & needs == needs {
            let event = json!({"op": 0, "s": self.events.len() + 1, "t": kind, "d": data});
            self.socket.send(text(&event)).ok();
            self.events.push(event);
        }
    }
}

fn text(frame: &Value) -> Message {
    Message::text(frame.to_string())
}

fn close(code: u16) -> Message {
    Message::Close(Some(CloseFrame { code: code.into(), reason: "".into() }))
}

impl Qq {
    pub fn close(&self, code: u16) {
        self.tell(close(code));
    }

    pub fn ask_to_reconnect(&self) {
        self.tell(text(&json!({"op": 7})));
    }

    fn tell(&self, message: Message) {
        self.state.read(|state| state.session.as_ref().unwrap().socket.send(message).unwrap());
    }

    pub(super) async fn talk(self, mut socket: Socket) {
        let (sender, mut queue) = unbounded_channel();
        let period = self.state.read(|state| state.terms.heartbeat_ms);
        sender.send(text(&json!({"op": 10, "d": {"heartbeat_interval": period}}))).unwrap();
        loop {
            tokio::select! {
                Some(message) = queue.recv() => drop(socket.send(message).await),
                heard = socket.next() => match heard {
                    Some(Ok(Message::Text(frame))) => self.hear(&frame.parse().unwrap(), &sender),
                    Some(Ok(_)) => {}
                    _ => return,
                },
            }
        }
    }

    /// Any fault on `heartbeat` leaves it unanswered.
    fn hear(&self, frame: &Value, socket: &UnboundedSender<Message>) {
        let (op, data) = (frame["op"].as_u64(), &frame["d"]);
        let name = match op {
            Some(1) => "heartbeat",
            Some(2) => "identify",
            Some(6) => "resume",
            _ => return self.desk.refuse(format!("no such opcode: {frame}")),
        };
        let fault = self.desk.note(name, data.clone(), None);
        if name == "heartbeat" {
            if fault.is_none() {
                socket.send(text(&json!({"op": 11}))).ok();
            }
            return;
        }
        if name == "resume" && !self.state.read(|state| state.terms.resumes) {
            socket.send(close(4009)).ok();
            return;
        }
        let begun = self.state.change(|state| match name {
            _ if !state.tokens.contains(string(data, "/token")) => Err(4004),
            "identify" => identify(state, data, socket),
            _ => resume(state, data, socket),
        });
        match begun {
            Ok(()) => self.desk.connected(),
            Err(code) => {
                socket.send(text(&json!({"op": 9, "d": false}))).ok();
                socket.send(close(code)).ok();
            }
        }
    }
}

fn identify(state: &mut State, data: &Value, socket: &UnboundedSender<Message>) -> Result<(), u16> {
    let intents = data["intents"].as_u64().ok_or(4013_u16)?;
    if data["shard"] != json!([0, 1]) {
        return Err(4010);
    }
    if intents & GUILD_INTENTS != 0 && !state.terms.guilds {
        return Err(4014);
    }
    let id = format!("session-{}", state.next());
    let ready = json!({"version": 1, "session_id": id, "shard": [0, 1], "user": {"id": BOT_ID, "username": "pbot", "bot": true}});
    state.session = Some(Session { id, intents, events: Vec::new(), socket: socket.clone() });
    state.dispatch("READY", &ready);
    Ok(())
}

fn resume(state: &mut State, data: &Value, socket: &UnboundedSender<Message>) -> Result<(), u16> {
    let session =
        state.session.as_mut().filter(|session| data["session_id"] == session.id).ok_or(4006_u16)?;
    let missed = data["seq"].as_u64().and_then(|seq| session.events.get(seq as usize..)).ok_or(4007_u16)?;
    for event in missed {
        socket.send(text(event)).ok();
    }
    session.socket = socket.clone();
    session.dispatch("RESUMED", &json!(""));
    Ok(())
}
