//! stripe-stateful-mock, behind a proxy that loses its replies.

use onceward::{
    Client, ClientBuilder, Contract, Error, ErrorKind, MemoryJournal, Outcome, Response,
};
use serde::Deserialize;
use serde_json::Value;
use tokio::process::Command;
use tokio::sync::{Mutex, MutexGuard};
use uuid::Uuid;

use crate::command::{Ran, Scratch, finish, onceward};
use crate::lossy_proxy::Loss::{self, Close, Reset, Withhold};
use crate::lossy_proxy::LossyProxy;
use crate::support::child::Child;
use crate::support::clients::{self, JournalFile, fast, plain_reqwest};
use crate::support::example::{example, output_of};

const TOKEN: &str = "sk_test_interop";

#[derive(Debug, PartialEq, Deserialize)]
struct Charge {
    id: String,
    status: String,
}

/// The server has one list of charges, so tests take turns with it.
struct Stripe {
    proxy: LossyProxy,
    /// Keys are derived from it. With one for all, a test would get another's answers.
    token: String,
    earlier_charges: Vec<Charge>,
    _turn: MutexGuard<'static, ()>,
}

impl Stripe {
    async fn losing(losses: impl IntoIterator<Item = Loss>) -> Self {
        static TURN: Mutex<()> = Mutex::const_new(());
        let turn = TURN.lock().await;
        let proxy = LossyProxy::start(Self::address(), losses).await;
        let token = format!("{TOKEN}_{}", Uuid::new_v4().simple());
        Self { proxy, token, earlier_charges: Self::all_charges().await, _turn: turn }
    }

    fn address() -> String {
        crate::address("ONCEWARD_STRIPE_MOCK")
    }

    /// In no fixed order, and not through the proxy.
    async fn all_charges() -> Vec<Charge> {
        let request = plain_reqwest().get(format!("http://{}/v1/charges", Self::address()));
        let list: Value = request.bearer_auth(TOKEN).send().await.unwrap().json().await.unwrap();
        assert_eq!(list["has_more"], false, "{list}");
        Vec::deserialize(&list["data"]).unwrap()
    }

    async fn charges(&self) -> Vec<Charge> {
        let mut charges = Self::all_charges().await;
        charges.retain(|charge| !self.earlier_charges.contains(charge));
        charges
    }

    async fn only_charge(&self) -> Charge {
        let [charge] = self.charges().await.try_into().expect("one charge");
        charge
    }

    fn builder(&self) -> ClientBuilder {
        let builder = clients::builder(self.proxy.url()).bearer_auth(&self.token);
        builder.contract(Contract::stripe()).journal(MemoryJournal::new())
    }

    fn client(&self) -> Client {
        self.builder().build().unwrap()
    }

    fn payment_example(&self, journal: &JournalFile) -> Command {
        let mut command = example("payment");
        command.args(["--url", self.proxy.url(), "--order", "8812", "--amount", "2000"]);
        command.arg("--journal").arg(journal.path()).env("PAYMENT_TOKEN", &self.token);
        command
    }

    async fn verify(&self, contract: &str) -> Ran {
        let url = format!("{}/v1/charges", self.proxy.url());
        let mut command = onceward(&["verify", "--contract", contract, "--state", &url, &url]);
        command.args(["-d", "amount=2000&currency=usd&source=tok_visa", "--yes"]);
        finish(command.args(["--token-env", "TOKEN"]).env("TOKEN", TOKEN)).await
    }
}

fn form(source: &str) -> [(&str, &str); 3] {
    [("amount", "2000"), ("currency", "usd"), ("source", source)]
}

/// A source that fails as `token` does the first time that the server runs it, and then succeeds.
fn failing_once(token: &str) -> String {
    format!("{token}|tok_visa|{}", Uuid::new_v4())
}

async fn charge(client: &Client, source: &str) -> Result<Response, Error> {
    client.post("/v1/charges").operation("charge/order-1").form(&form(source)).send().await
}

#[tokio::test]
#[ignore = "run by scripts/interop"]
async fn three_lost_replies_leave_one_charge() {
    let stripe = Stripe::losing([Close, Reset, Close]).await;
    let response = charge(&stripe.client(), "tok_visa").await.unwrap();
    assert!(response.is_success() && response.replayed(), "{response:?}");
    assert_eq!(response.attempts().len(), 4);
    assert_eq!(response.json::<Charge>().unwrap().id, stripe.only_charge().await.id);
}

/// The control: the proxy loses replies and not requests, and the server would charge again.
#[tokio::test]
#[ignore = "run by scripts/interop"]
async fn a_plain_retry_charges_twice() {
    let stripe = Stripe::losing([Close]).await;
    let url = format!("{}/v1/charges", stripe.proxy.url());
    let send = || plain_reqwest().post(&url).bearer_auth(TOKEN).form(&form("tok_visa")).send();
    assert!(send().await.is_err());
    assert!(send().await.unwrap().status().is_success());
    assert_eq!(stripe.charges().await.len(), 2);
}

#[tokio::test]
#[ignore = "run by scripts/interop"]
async fn an_undeclared_charge_is_sent_once_and_stays_unknown() {
    let stripe = Stripe::losing([Close]).await;
    let client = stripe.builder().contract(Contract::http()).build().unwrap();
    for _ in 0..2 {
        assert_eq!(charge(&client, "tok_visa").await.unwrap_err().outcome(), Outcome::Unknown);
    }
    assert_eq!(stripe.charges().await.len(), 1);
}

#[tokio::test]
#[ignore = "run by scripts/interop"]
async fn a_later_call_ends_the_doubt() {
    let stripe = Stripe::losing([Close, Close]).await;
    let client = stripe.builder().retry(fast().max_attempts(2)).build().unwrap();
    assert_eq!(charge(&client, "tok_visa").await.unwrap_err().outcome(), Outcome::Unknown);
    let response = charge(&client, "tok_visa").await.unwrap();
    assert_eq!(response.json::<Charge>().unwrap().id, stripe.only_charge().await.id);
}

#[tokio::test]
#[ignore = "run by scripts/interop"]
async fn a_lost_decline_is_learnt_and_a_second_card_is_charged() {
    let stripe = Stripe::losing([Close]).await;
    let client = stripe.client();
    let declined = charge(&client, "tok_chargeDeclined").await.unwrap();
    assert!(declined.status() == 402 && declined.replayed(), "{declined:?}");
    assert!(charge(&client, "tok_visa").await.unwrap().is_success());
    let charges = stripe.charges().await;
    let mut statuses: Vec<_> = charges.iter().map(|charge| &charge.status).collect();
    statuses.sort();
    assert_eq!(statuses, ["failed", "succeeded"]);
}

#[tokio::test]
#[ignore = "run by scripts/interop"]
async fn a_429_is_retried() {
    let stripe = Stripe::losing([]).await;
    let response = charge(&stripe.client(), &failing_once("tok_429")).await.unwrap();
    assert_eq!(response.attempts()[0].status().unwrap(), 429);
    assert_eq!(response.json::<Charge>().unwrap().id, stripe.only_charge().await.id);
}

#[tokio::test]
#[ignore = "run by scripts/interop"]
async fn a_stored_500_stays_unknown_and_gets_no_new_key() {
    let stripe = Stripe::losing([]).await;
    let client = stripe.client();
    let source = failing_once("tok_500");
    for attempts in [2, 1] {
        let error = charge(&client, &source).await.unwrap_err();
        assert_eq!((error.outcome(), error.attempts().len()), (Outcome::Unknown, attempts));
    }
    assert_eq!(stripe.charges().await.len(), 0);
}

#[tokio::test]
#[ignore = "run by scripts/interop"]
async fn a_key_known_from_another_request_is_a_mismatch() {
    let stripe = Stripe::losing([]).await;
    let key = Uuid::new_v4().to_string();
    // Each client has a journal of its own, so only the server can notice.
    let send = |source| stripe.client().post("/v1/charges").key(&key).form(&form(source)).send();
    assert!(send("tok_visa").await.unwrap().is_success());
    let error = send("tok_mastercard").await.unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::KeyMismatch, Outcome::Unknown));
    assert_eq!(stripe.charges().await.len(), 1);
}

#[tokio::test]
#[ignore = "run by scripts/interop"]
async fn the_payment_example_run_twice_leaves_one_charge() {
    for losses in [&[][..], &[Close]] {
        let stripe = Stripe::losing(losses.iter().copied()).await;
        let journal = JournalFile::new();
        for _ in 0..2 {
            let printed = output_of(&mut stripe.payment_example(&journal), 0).await;
            assert!(printed.contains(&stripe.only_charge().await.id), "{printed}");
        }
    }
}

#[tokio::test]
#[ignore = "run by scripts/interop"]
async fn the_payment_example_killed_after_its_charge_finds_it_again() {
    let stripe = Stripe::losing([Withhold]).await;
    let journal = JournalFile::new();
    Child::of(&mut stripe.payment_example(&journal)).kill_when(stripe.proxy.has_withheld()).await;
    let id = stripe.only_charge().await.id;
    let printed = output_of(&mut stripe.payment_example(&journal), 0).await;
    assert!(printed.contains(&id), "{printed}");
    assert_eq!(stripe.charges().await.len(), 1);
}

#[tokio::test]
#[ignore = "run by scripts/interop"]
async fn verify_passes_it() {
    let stripe = Stripe::losing([]).await;
    let ran = stripe.verify("stripe").await;
    assert!(ran.code == 0 && ran.stdout.contains("6 ok, 0 broken, 0 unproven"), "{ran:#?}");
    assert_eq!(stripe.charges().await.len(), 3);
}

#[tokio::test]
#[ignore = "run by scripts/interop"]
async fn verify_fails_a_key_that_it_ignores() {
    let stripe = Stripe::losing([]).await;
    let contract = Scratch::new("wrong.toml", "extends = 'stripe'\nkey.header = 'X-Key'");
    let ran = stripe.verify(contract.path()).await;
    assert!(ran.code == 1 && ran.stdout.contains("1 ok, 5 broken, 0 unproven"), "{ran:#?}");
    assert_eq!(stripe.charges().await.len(), 12);
}
