//! A listening port that stays open while a reload changes what answers behind it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use petasos_adapter::webhook::{Head, Hook, Listener, Response, StatusCode};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

const REBIND_AFTER: Duration = Duration::from_secs(5);

/// A kind of thing that answers on a port.
#[async_trait]
pub(crate) trait Behind: Send + Sync + 'static {
    /// Gives each request to what is `current`. Dropping the future closes every connection.
    async fn listen(listener: TcpListener, current: watch::Receiver<Arc<Self>>);
}

/// Dropping it closes the port.
pub(crate) struct Port<B: ?Sized> {
    /// What it serves, as the log says it.
    purpose: &'static str,
    setting: &'static str,
    open: Option<Open<B>>,
}

struct Open<B: ?Sized> {
    address: SocketAddr,
    hook: watch::Sender<Arc<B>>,
    /// Where it listens, or why not. `None` before the first try.
    bound: watch::Receiver<Option<Result<SocketAddr, String>>>,
    task: AbortOnDropHandle<()>,
}

impl<B: Behind + ?Sized> Port<B> {
    pub(crate) fn new(purpose: &'static str, setting: &'static str) -> Self {
        Self { purpose, setting, open: None }
    }

    /// `None` closes it.
    pub(crate) async fn serve(&mut self, wanted: Option<(SocketAddr, Arc<B>)>) {
        let address = wanted.as_ref().map(|(address, _)| *address);
        if let Some(old) = self.open.take_if(|open| Some(open.address) != address) {
            old.task.abort();
            old.task.await.ok();
        }
        let Some((address, hook)) = wanted else { return };
        if let Some(open) = &self.open {
            open.hook.send_replace(hook);
            return;
        }
        let ((hook, current), (report, bound)) = (watch::channel(hook), watch::channel(None));
        let (purpose, setting) = (self.purpose, self.setting);
        let task = tokio::spawn(async move {
            let listener = loop {
                match TcpListener::bind(address).await {
                    Ok(listener) => break listener,
                    Err(error) if report.borrow().is_none() => {
                        let fault = format!(
                            "cannot listen on {address} for {purpose}: {error}. Free the port, or change {setting}"
                        );
                        tracing::error!("{fault}");
                        report.send_replace(Some(Err(fault)));
                    }
                    Err(_) => tokio::time::sleep(REBIND_AFTER).await,
                }
            };
            let address = listener.local_addr().unwrap_or(address);
            tracing::info!("listening for {purpose} on {address}");
            report.send_replace(Some(Ok(address)));
            B::listen(listener, current).await;
        });
        self.open = Some(Open { address, hook, bound, task: AbortOnDropHandle::new(task) });
    }

    /// Why it cannot listen.
    pub(crate) fn fault(&self) -> Option<String> {
        self.open.as_ref()?.bound.borrow().clone()?.err()
    }

    /// Where it listens, or why not, once it has tried.
    pub(crate) async fn bound(&self) -> Result<SocketAddr, String> {
        let closed = || format!("the port for {} is closed", self.purpose);
        let mut bound = self.open.as_ref().ok_or_else(closed)?.bound.clone();
        let tried = bound.wait_for(Option::is_some).await.ok().and_then(|bound| bound.clone());
        tried.ok_or_else(closed)?
    }
}

#[async_trait]
impl Behind for dyn Hook {
    async fn listen(listener: TcpListener, current: watch::Receiver<Arc<Self>>) {
        Listener::from(listener).serve(Arc::new(Current(current))).await;
    }
}

struct Current(watch::Receiver<Arc<dyn Hook>>);

#[async_trait]
impl Hook for Current {
    fn max_body(&self) -> usize {
        self.0.borrow().max_body()
    }

    fn screen(&self, head: &Head) -> Result<(), StatusCode> {
        self.0.borrow().screen(head)
    }

    async fn answer(&self, head: &Head, body: &[u8]) -> Response<String> {
        let hook = self.0.borrow().clone();
        hook.answer(head, body).await
    }
}
