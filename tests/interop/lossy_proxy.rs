//! A TCP proxy that delivers every request, and loses replies on cue.

use std::collections::VecDeque;
use std::future::pending;
use std::io;
use std::sync::{Arc, Mutex};

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;

/// What becomes of a connection's first reply, once the server has begun to send it.
#[derive(Clone, Copy)]
pub enum Loss {
    Close,
    Reset,
    /// The caller is left waiting.
    Withhold,
}

#[derive(Default)]
struct Script {
    losses: Mutex<VecDeque<Loss>>,
    withheld: Notify,
}

pub struct LossyProxy {
    url: String,
    script: Arc<Script>,
    _task: JoinSet<()>,
}

impl LossyProxy {
    /// Each connection suffers the next of `losses`. After those, replies pass.
    pub async fn start(server: String, losses: impl IntoIterator<Item = Loss>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let script = Arc::new(Script::default());
        script.losses.lock().unwrap().extend(losses);
        let mut task = JoinSet::new();
        task.spawn(accept_all(listener, server, Arc::clone(&script)));
        Self { url, script, _task: task }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub async fn has_withheld(&self) {
        self.script.withheld.notified().await;
    }
}

async fn accept_all(listener: TcpListener, server: String, script: Arc<Script>) {
    let mut connections = JoinSet::new();
    while let Ok((caller, _)) = listener.accept().await {
        let server = TcpStream::connect(&server).await.unwrap();
        connections.spawn(relay(caller, server, Arc::clone(&script)));
    }
}

async fn relay(
    mut caller: TcpStream,
    mut server: TcpStream,
    script: Arc<Script>,
) -> io::Result<()> {
    let Some(loss) = script.losses.lock().unwrap().pop_front() else {
        return tokio::io::copy_bidirectional(&mut caller, &mut server).await.map(drop);
    };
    let (mut reply, mut request) = server.split();
    let mut first_byte = [0];
    tokio::select! {
        hung_up = tokio::io::copy(&mut caller, &mut request) => return hung_up.map(drop),
        began = reply.peek(&mut first_byte) => began?,
    };
    match loss {
        Loss::Close => Ok(()),
        Loss::Reset => caller.set_zero_linger(),
        Loss::Withhold => {
            script.withheld.notify_one();
            pending().await
        }
    }
}
