//! A network link that can stall, break or lead elsewhere.

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::harness::RUNTIME;

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Up,
    /// Connections stay open, and nothing passes.
    Stalled,
    Cut,
}

pub struct Proxy {
    pub port: u16,
    link: watch::Sender<Link>,
    target_port: watch::Sender<u16>,
    accepting: JoinHandle<()>,
}

impl Proxy {
    pub fn to(target_port: u16) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (port, (link, state)) = (listener.local_addr().unwrap().port(), watch::channel(Link::Up));
        let (target_port, target) = watch::channel(target_port);
        let accepting = RUNTIME.spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(relay(near, *target.borrow(), state.clone()));
            }
        });
        Self { port, link, target_port, accepting }
    }

    /// Sends new connections to another port, as a Service does.
    pub fn redirect(&self, target_port: u16) {
        self.target_port.send_replace(target_port);
    }

    pub fn set(&self, link: Link) {
        self.link.send_replace(link);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

async fn relay(mut near: TcpStream, target_port: u16, mut link: watch::Receiver<Link>) -> Option<()> {
    let mut far = TcpStream::connect(("127.0.0.1", target_port)).await.ok()?;
    let mut copying = std::pin::pin!(tokio::io::copy_bidirectional(&mut near, &mut far));
    loop {
        let state = *link.borrow_and_update();
        if state == Link::Cut {
            return None;
        }
        tokio::select! {
            biased;
            changed = link.changed() => changed.ok()?,
            _ = &mut copying, if state == Link::Up => return None,
        }
    }
}
