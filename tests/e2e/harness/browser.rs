//! The dashboard's port, asked as its pages ask it.

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{World, eventually, in_time};

#[derive(Clone)]
pub struct Browser {
    pub address: String,
    pub token: String,
    /// `name=value`, or empty.
    pub cookie: String,
}

pub struct Answer {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl World {
    /// Logged in by the link that `petasos dashboard` prints.
    pub async fn browser(&self) -> Browser {
        self.daemon.get("/health").await;
        let link = async || Some(self.cli(&["dashboard"]).await).filter(|output| output.code == Some(0));
        Browser::open(&eventually("the dashboard's link", link).await.stdout).await
    }
}

impl Browser {
    /// Follows the link in `text`.
    pub async fn open(text: &str) -> Self {
        let (before, after) = text.split_once("/#token=").unwrap();
        let (address, token) = (before.rsplit_once("http://").unwrap().1, after.lines().next().unwrap());
        let mut browser = Self { address: address.into(), token: token.into(), cookie: String::new() };
        let answer = browser.ask("POST /api/login", json!({"token": token})).await;
        assert_eq!(answer.status, 200, "{}", answer.body);
        browser.cookie = answer.head.split_once("set-cookie: ").unwrap().1.split(';').next().unwrap().into();
        browser
    }

    /// `route` is a method and a path. A null body is left out.
    pub async fn ask(&self, route: &str, body: Value) -> Answer {
        self.ask_with(route, &format!("Host: {0}\r\nOrigin: http://{0}", self.address), body).await
    }

    pub async fn ask_with(&self, route: &str, headers: &str, body: Value) -> Answer {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let (cookie, length) = (&self.cookie, body.len());
        let request = format!(
            "{route} HTTP/1.0\r\n{headers}\r\nCookie: {cookie}\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        let (mut stream, mut answer) = (TcpStream::connect(&self.address).await.unwrap(), String::new());
        stream.write_all(request.as_bytes()).await.unwrap();
        in_time(route, stream.read_to_string(&mut answer)).await.unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        Answer { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    pub async fn get(&self, path: &str) -> Answer {
        self.ask(&format!("GET {path}"), Value::Null).await
    }
}

impl Answer {
    /// Expects this status, and returns the body.
    #[track_caller]
    pub fn is(self, status: u16) -> String {
        assert_eq!(self.status, status, "{}", self.body);
        self.body
    }

    /// Expects 200.
    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.is(200)).unwrap()
    }
}
