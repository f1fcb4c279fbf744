//! The port on which the gateway takes a fake's webhooks.

use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use reqwest::{Client, Method, RequestBuilder};
use tokio::net::TcpSocket;

#[derive(Clone)]
pub struct HookPort {
    pub address: SocketAddr,
    client: Client,
    /// Linux lets the gateway listen beside a socket that is only bound, and gives the port to no other test.
    _reserved: Option<Arc<TcpSocket>>,
}

impl HookPort {
    pub fn reserve() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self {
            address: socket.local_addr().unwrap(),
            client: Client::builder().no_proxy().tls_built_in_root_certs(false).build().unwrap(),
            _reserved: cfg!(target_os = "linux").then(|| Arc::new(socket)),
        }
    }

    pub fn is_open(&self) -> bool {
        TcpStream::connect(self.address).is_ok()
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("http://{}{path}", self.address))
    }
}
