//! A relay in front of a fake's API, whose connections can all be cut at once.

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use url::Url;

pub struct Wires(watch::Sender<()>);

impl Wires {
    pub fn new() -> Self {
        Self(watch::Sender::new(()))
    }

    /// The same URL, by way of a relay.
    pub async fn to(&self, url: &str) -> String {
        let mut url = Url::parse(url).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, cuts) = (url.port().unwrap(), self.0.clone());
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(relay(near, port, cuts.subscribe()));
            }
        });
        url.into()
    }

    /// Returns how many connections were open.
    pub fn cut(&self) -> usize {
        let open = self.0.receiver_count();
        self.0.send_replace(());
        open
    }
}

async fn relay(mut near: TcpStream, port: u16, mut cuts: watch::Receiver<()>) -> std::io::Result<()> {
    let mut far = TcpStream::connect(("127.0.0.1", port)).await?;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    tokio::select! {
        copied = copy_bidirectional(&mut near, &mut far) => copied.map(drop),
        _ = cuts.changed() => Ok(()),
    }
}
