//! Parts for servers that take their time.

use std::convert::Infallible;
use std::sync::Mutex;
use std::time::Duration;

use axum::body::Body;
use futures_util::{StreamExt, stream};
use tokio::sync::watch;

use super::eventually;

/// In seconds: longer than any test.
pub const FOR_EVER: f64 = 86_400.0;

pub async fn pause(seconds: f64) {
    tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
}

/// Sends each text after its pause in seconds.
pub fn trickle(parts: Vec<(f64, String)>) -> Body {
    Body::from_stream(stream::iter(parts).then(async |(seconds, text)| {
        pause(seconds).await;
        Ok::<_, Infallible>(text)
    }))
}

/// Notes requests, and holds them until it is opened.
pub struct Gate {
    arrivals: Mutex<Vec<String>>,
    is_open: watch::Sender<bool>,
}

impl Gate {
    pub fn closed() -> Self {
        Self { arrivals: Mutex::default(), is_open: watch::Sender::new(false) }
    }

    pub async fn pass(&self, request: &str) {
        self.arrivals.lock().unwrap().push(request.to_owned());
        self.is_open.subscribe().wait_for(|is_open| *is_open).await.unwrap();
    }

    pub fn open(&self) {
        self.is_open.send_replace(true);
    }

    pub fn close(&self) {
        self.is_open.send_replace(false);
    }

    pub fn arrivals(&self) -> Vec<String> {
        self.arrivals.lock().unwrap().clone()
    }

    pub async fn reached_by(&self, requests: usize) {
        eventually(&format!("{requests} requests"), async || {
            (self.arrivals().len() >= requests).then_some(())
        })
        .await;
    }
}
