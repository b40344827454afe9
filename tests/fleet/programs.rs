//! The two examples as processes. `cargo run` turns into the program, so a kill reaches it.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use onceward::Outcome;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, Command};
use tokio::sync::oneshot;

use crate::support::clients::plain_reqwest;
use crate::support::example::example;

const SIGKILL: i32 = 9;

/// Waits for the line that begins with `greeting`, and returns its rest. Others go to the log.
async fn greeting(output: impl AsyncRead + Unpin + Send + 'static, greeting: &str) -> String {
    let mut lines = BufReader::new(output).lines();
    let rest = loop {
        let line = lines.next_line().await.unwrap().expect("the program starts");
        match line.strip_prefix(greeting) {
            Some(rest) => break rest.to_owned(),
            None => eprintln!("{line}"),
        }
    };
    tokio::spawn(log(lines));
    rest
}

async fn log(mut lines: Lines<BufReader<impl AsyncRead + Unpin>>) {
    while let Ok(Some(line)) = lines.next_line().await {
        eprintln!("{line}");
    }
}

async fn kill(process: &mut Child) {
    process.start_kill().unwrap();
    assert_eq!(process.wait().await.unwrap().signal(), Some(SIGKILL), "it had ended by itself");
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct Charge {
    pub id: String,
    pub order: String,
    pub amount: u32,
    pub key: String,
}

pub struct Server {
    pub address: SocketAddr,
    process: Child,
}

impl Server {
    pub async fn start(directory: &Path, options: &[&str]) -> Self {
        let mut command = example("payment_server");
        command.args(["--listen", "127.0.0.1:0", "--database"]).arg(directory.join("charges.db"));
        command.args(options).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        tokio::spawn(log(BufReader::new(process.stderr.take().unwrap()).lines()));
        let address = greeting(process.stdout.take().unwrap(), "Listening on http://").await;
        Self { address: address.parse().unwrap(), process }
    }

    pub fn charges_url(&self) -> String {
        format!("http://{}/charges", self.address)
    }

    pub async fn charges(&self) -> Vec<Charge> {
        plain_reqwest().get(self.charges_url()).send().await.unwrap().json().await.unwrap()
    }

    pub async fn kill(mut self) {
        kill(&mut self.process).await;
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Message {
    pub id: String,
    pub order: String,
    pub amount: u32,
}

impl Message {
    pub fn numbered(n: u32) -> Self {
        Self { id: format!("msg-{n}"), order: format!("order-{n}"), amount: 100 + n }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Ack,
    Redeliver,
    DeadLetter,
}

#[derive(Debug, Deserialize)]
pub struct Receipt {
    pub id: String,
    pub action: Action,
    pub outcome: Outcome,
    pub key: Option<String>,
    pub charge: Option<String>,
    pub detail: Option<String>,
}

pub fn queue_consumer(url: &str, journal: &str, state: &Path) -> Command {
    let mut command = example("queue_consumer");
    command.args(["--url", url, "--journal", journal, "--state"]).arg(state);
    command
}

/// A consumer's own state: the order and the charge of each message that it holds as paid.
pub fn payments(state: &Path) -> BTreeMap<String, (String, String)> {
    let connection = rusqlite::Connection::open(state).unwrap();
    let mut all = connection.prepare("SELECT * FROM payments").unwrap();
    let rows = all.query_map([], |row| Ok((row.get(0)?, (row.get(1)?, row.get(2)?))));
    rows.unwrap().map(Result::unwrap).collect()
}

/// Who waits for which message's receipt. `None` once the process has gone.
type Waiting = Arc<Mutex<Option<HashMap<String, oneshot::Sender<Receipt>>>>>;

pub struct Consumer {
    process: RefCell<Option<Child>>,
    input: tokio::sync::Mutex<ChildStdin>,
    waiting: Waiting,
}

impl Consumer {
    pub async fn start(mut command: Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        greeting(process.stderr.take().unwrap(), "Waiting for messages").await;
        let waiting = Waiting::new(Mutex::new(Some(HashMap::new())));
        tokio::spawn(pass_on_receipts(process.stdout.take().unwrap(), waiting.clone()));
        let input = process.stdin.take().unwrap().into();
        Self { process: Some(process).into(), input, waiting }
    }

    /// `None` if it is killed first. It may be given a message again only once it has answered.
    pub async fn deliver(&self, message: &Message) -> Option<Receipt> {
        let receipt = self.exchange(message).await;
        assert!(receipt.is_some() || self.process.borrow().is_none(), "it ended by itself");
        receipt
    }

    async fn exchange(&self, message: &Message) -> Option<Receipt> {
        let (sender, receipt) = oneshot::channel();
        self.waiting.lock().unwrap().as_mut()?.insert(message.id.clone(), sender);
        let line = serde_json::to_string(message).unwrap() + "\n";
        self.input.lock().await.write_all(line.as_bytes()).await.ok()?;
        receipt.await.ok()
    }

    pub async fn kill(&self) {
        kill(&mut self.process.take().unwrap()).await;
    }
}

async fn pass_on_receipts(output: impl AsyncRead + Unpin, waiting: Waiting) {
    let mut lines = BufReader::new(output).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        let Ok(receipt) = serde_json::from_str::<Receipt>(&line) else { break };
        let sender = waiting.lock().unwrap().as_mut().and_then(|all| all.remove(&receipt.id));
        sender.map(|sender| sender.send(receipt));
    }
    waiting.lock().unwrap().take();
}
