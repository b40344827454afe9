//! A TCP proxy in front of PostgreSQL that counts transactions and loses acknowledgements.

use std::mem::take;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use onceward::Url;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

pub struct Proxy {
    pub url: String,
    state: Arc<State>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct State {
    /// How many more commits are acknowledged before one is not.
    countdown: Mutex<Option<usize>>,
    /// Connections from an earlier epoch are closed at their next request.
    epoch: AtomicUsize,
    transactions: AtomicUsize,
    deadlocks: AtomicUsize,
    connections: AtomicUsize,
}

impl Proxy {
    pub async fn to(url: &str) -> Self {
        let mut url = Url::parse(url).unwrap();
        let upstream = url.socket_addrs(|| Some(5432)).unwrap()[0];
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let state = Arc::new(State::default());
        let shared = state.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                shared.connections.fetch_add(1, SeqCst);
                let server = TcpStream::connect(upstream).await.unwrap();
                // Replies are passed on in pieces, which must not wait for each other.
                client.set_nodelay(true).unwrap();
                connections.spawn(relay(client, server, shared.clone()));
            }
        });
        Self { url: format!("{url}&sslmode=disable"), state, task }
    }

    /// Lets `commits` writes through. The next commits, and its connection is cut.
    pub fn lose_ack_after(&self, commits: usize) {
        *self.state.countdown.lock().unwrap() = Some(commits);
    }

    pub fn has_lost_it(&self) -> bool {
        self.state.countdown.lock().unwrap().take().is_none()
    }

    /// How many have ended since this was last asked, reads and rollbacks included.
    pub fn take_transactions(&self) -> usize {
        self.state.transactions.swap(0, SeqCst)
    }

    pub fn connections(&self) -> usize {
        self.state.connections.load(SeqCst)
    }

    pub fn deadlocks(&self) -> usize {
        self.state.deadlocks.load(SeqCst)
    }

    /// As a firewall does: neither end learns of it until it next writes.
    pub fn forget_connections(&self) {
        self.state.epoch.fetch_add(1, SeqCst);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn relay(mut client: TcpStream, mut server: TcpStream, state: Arc<State>) -> io::Result<()> {
    let epoch = state.epoch.load(SeqCst);
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let requests = async {
        let mut buffer = [0; 8192];
        loop {
            let length = from_client.read(&mut buffer).await?;
            if length == 0 || state.epoch.load(SeqCst) != epoch {
                return Ok(());
            }
            to_server.write_all(&buffer[..length]).await?;
        }
    };
    // A message is a tag, a length and a body. `C` ends a statement, `E` is an error, and `Z` with
    // the body `I` says that no transaction is open.
    let replies = async {
        let (mut held, mut worked, mut wrote) = (Vec::new(), false, false);
        loop {
            let (tag, length) = (from_server.read_u8().await?, from_server.read_u32().await?);
            let mut body = vec![0; length as usize - 4];
            from_server.read_exact(&mut body).await?;
            held.extend([&[tag][..], &length.to_be_bytes(), &body].concat());
            let text = String::from_utf8_lossy(&body);
            match tag {
                b'C' => {
                    let writes = ["INSERT", "UPDATE", "DELETE"].iter().any(|w| text.starts_with(w));
                    worked = true;
                    wrote = text != "ROLLBACK\0" && (wrote || (writes && !text.ends_with(" 0\0")));
                }
                b'E' if text.contains("\0C40P01\0") => drop(state.deadlocks.fetch_add(1, SeqCst)),
                b'Z' if text == "I" => {
                    state.transactions.fetch_add(take(&mut worked).into(), SeqCst);
                    if take(&mut wrote) && state.is_due() {
                        return Ok(());
                    }
                }
                _ => {}
            }
            if matches!(tag, b'Z' | b'R' | b'E') {
                to_client.write_all(&take(&mut held)).await?;
            }
        }
    };
    tokio::select! {
        ended = requests => ended,
        ended = replies => ended,
    }
}

impl State {
    fn is_due(&self) -> bool {
        let mut countdown = self.countdown.lock().unwrap();
        let due = *countdown == Some(0);
        *countdown = countdown.and_then(|left| left.checked_sub(1));
        due
    }
}
