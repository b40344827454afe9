//! An operation belongs to one mode and one account.

use onceward::testing::TestServer;
use onceward::{
    Admin, Client, ClientBuilder, Credentials, ErrorKind, Finding, MemoryJournal, Mode, Obstacle,
    Operation, Outcome,
};

use crate::charges::*;
use crate::support::clients::*;

struct Site {
    server: TestServer,
    journal: MemoryJournal,
}

impl Site {
    async fn new() -> Self {
        Self { server: TestServer::start().await, journal: MemoryJournal::new() }
    }

    fn builder(&self) -> ClientBuilder {
        builder(self.server.url()).contract(stripe_on_any_path()).journal(&self.journal)
    }

    fn with(&self, secret: &str) -> Client {
        self.builder().bearer_auth(secret).build().unwrap()
    }

    fn declaring(&self, account: &str, secret: &str) -> Client {
        self.builder().account(account).bearer_auth(secret).build().unwrap()
    }

    fn asking_for(&self, secret: &'static str) -> Client {
        self.builder()
            .credentials(move |_| async move { Ok(Credentials::bearer(secret)) })
            .build()
            .unwrap()
    }
}

/// Asserts that the client can neither send the charge nor see its answer, and gives the message.
async fn refused(client: &Client) -> String {
    let resumed =
        stopped(client.resume(NAME).await, Outcome::Unknown, ErrorKind::CredentialChanged);
    let called =
        stopped(charge(client).send().await, Outcome::Unknown, ErrorKind::CredentialChanged);
    assert!(resumed.response().is_none() && called.response().is_none());
    let recovered = client.recover().older_than(std::time::Duration::ZERO).await.unwrap();
    assert_eq!(recovered.applied() + recovered.not_applied(), 0);
    called.to_string()
}

#[tokio::test]
async fn a_test_charge_is_never_taken_for_a_live_one() {
    type Make = fn(&Site, &'static str) -> Client;
    let ways: [Make; 3] =
        [|it, key| it.with(key), |it, key| it.declaring("shop", key), Site::asking_for];
    for (make, is_open) in ways.into_iter().flat_map(|make| [(make, false), (make, true)]) {
        let site = Site::new().await;
        let (test, live) = (make(&site, "sk_test_1"), make(&site, "sk_live_1"));
        match is_open {
            true => drop(leave_in_doubt(&site.server, charge(&test)).await),
            false => drop(charge(&test).send().await.unwrap()),
        }
        let message = refused(&live).await;
        assert!(message.contains("a test credential, and this is a live one"), "{message}");
        assert_eq!(live.status(NAME).await.unwrap().unwrap().mode(), Some(Mode::Test));
        assert_eq!(count(&site.server), ONCE);
        assert_first_answer(&charge(&test).send().await.unwrap());
    }
}

#[tokio::test]
async fn recovery_lists_what_its_callback_shows_to_be_of_the_other_mode() {
    let site = Site::new().await;
    leave_in_doubt(&site.server, charge(&site.asking_for("sk_test_1"))).await;
    let secret = std::sync::Arc::new(std::sync::Mutex::new("sk_live_1"));
    let asked = secret.clone();
    let client = site
        .builder()
        .credentials(move |_| std::future::ready(Ok(Credentials::bearer(*asked.lock().unwrap()))));
    let client = client.build().unwrap();
    let recover = async || client.recover().older_than(std::time::Duration::ZERO).await.unwrap();

    let mut heard = None;
    let recovery = client.recover().older_than(std::time::Duration::ZERO);
    let recovered = recovery.on_result(|_, result| heard = Some(result)).await.unwrap();
    stopped(heard.unwrap(), Outcome::Unknown, ErrorKind::CredentialChanged);
    assert_eq!((recovered.needs_decision(), recovered.unknown()), (1, 0));
    let listed = client.pending().next().await.unwrap().unwrap();
    assert_eq!((listed.obstacle(), count(&site.server)), (Some(Obstacle::OtherAccount), ONCE));

    *secret.lock().unwrap() = "sk_test_1";
    assert_eq!((recover().await.applied(), site.server.effects()), (1, 1));
}

#[tokio::test]
async fn a_secret_tells_its_own_mode_where_the_contract_does_not() {
    for (test, live) in [
        ("sk_test_1", "sk_live_1"),
        ("rzp_test_1", "rzp_live_1"),
        ("xnd_development_1", "xnd_production_1"),
        ("TEST-1", "live_1"),
    ] {
        let site = Site::new().await;
        let with = |secret| {
            keyed(site.server.url())
                .journal(&site.journal)
                .account("shop")
                .basic_auth(secret, None::<&str>)
                .build()
                .unwrap()
        };
        assert!(charge(&with(test)).send().await.unwrap().is_success());
        refused(&with(live)).await;
    }
}

#[tokio::test]
async fn a_declared_account_does_not_cover_a_token_in_place_of_the_clients() {
    let site = Site::new().await;
    let platform = site.declaring("platform", "ours");
    leave_in_doubt(&site.server, charge(&platform).bearer_auth("a")).await;
    stopped(
        charge(&platform).bearer_auth("b").send().await,
        Outcome::Unknown,
        ErrorKind::CredentialChanged,
    );
    refused(&platform).await;
    assert_eq!(count(&site.server), ONCE);
}

#[tokio::test]
async fn a_token_that_was_stored_as_plain_is_sent_again_in_place_of_the_clients() {
    let site = Site::new().await;
    let with = |contract| {
        site.builder()
            .contract(contract)
            .default_header("X-Auth-Token", "platform")
            .build()
            .unwrap()
    };
    let before = with(stripe_on_any_path().plain_header("X-Auth-Token").unwrap());
    leave_in_doubt(&site.server, charge(&before).header("X-Auth-Token", "tenant")).await;
    assert_eq!(with(stripe_on_any_path()).recover().await.unwrap().applied(), 1);
    assert_eq!(header_values(&site.server, "x-auth-token"), ["tenant"; 2]);
}

#[tokio::test]
async fn a_second_account_does_not_get_the_firsts_answer() {
    let site = Site::new().await;
    assert!(charge(&site.with("a")).send().await.unwrap().is_success());
    refused(&site.with("b")).await;
    refused(&site.builder().build().unwrap()).await;
    let by_request = charge(&site.with("a")).bearer_auth("b").send().await;
    stopped(by_request, Outcome::Unknown, ErrorKind::CredentialChanged);
    assert_first_answer(&charge(&site.with("b")).bearer_auth("a").send().await.unwrap());
    assert_eq!(count(&site.server), ONCE);
}

#[tokio::test]
async fn a_header_that_names_a_party_is_part_of_the_operation() {
    for header in [
        "X-Tenant-Id",
        "OpenAI-Organization",
        "On-Behalf-Of",
        "X-Merchant-Id",
        "for-user-id",
        "Zuora-Org-Ids",
    ] {
        let site = Site::new().await;
        let client = site.with("platform");
        assert!(charge(&client).header(header, "a").send().await.unwrap().is_success());
        stopped(
            charge(&client).header(header, "b").send().await,
            Outcome::Unknown,
            ErrorKind::Mismatch,
        );
        let by_default = site.builder().bearer_auth("platform").default_header(header, "b");
        stopped(
            charge(&by_default.build().unwrap()).send().await,
            Outcome::Unknown,
            ErrorKind::Mismatch,
        );

        // A record is compared by the rule under which it was made.
        let contract = stripe_on_any_path().plain_header(header).unwrap();
        let redeployed = site.builder().contract(contract).bearer_auth("platform").build().unwrap();
        assert_first_answer(&charge(&redeployed).header(header, "a").send().await.unwrap());
        assert_eq!(count(&site.server), ONCE, "{header}");
    }
}

#[tokio::test]
async fn a_declared_account_survives_a_rotated_secret() {
    let site = Site::new().await;
    leave_in_doubt(&site.server, charge(&site.declaring("shop", "sk_live_1"))).await;
    refused(&site.declaring("other", "sk_live_3")).await;
    assert_eq!(site.declaring("shop", "sk_live_2").recover().await.unwrap().applied(), 1);
    assert_eq!(
        header_values(&site.server, "authorization"),
        ["Bearer sk_live_1", "Bearer sk_live_2"]
    );
    assert_one_key_and_body(&site.server);
}

#[tokio::test]
async fn an_account_can_be_declared_after_its_operations_began() {
    let site = Site::new().await;
    leave_in_doubt(&site.server, charge(&site.with("sk_live_1"))).await;
    drop(site.declaring("shop", "sk_live_1"));
    assert_first_answer(&charge(&site.declaring("shop", "sk_live_2")).send().await.unwrap());
    assert_eq!(count(&site.server), REPEATED_ONCE);
}

#[tokio::test]
async fn the_error_gives_the_command_that_joins_two_secrets() {
    let site = Site::new().await;
    leave_in_doubt(&site.server, charge(&site.with("sk_live_1"))).await;
    let rotated = site.with("sk_live_2");
    let message = refused(&rotated).await;
    let listed = rotated.pending().next().await.unwrap().unwrap();
    assert_eq!(listed.obstacle(), Some(Obstacle::OtherAccount));

    let command: Vec<_> = message.split('`').nth(1).unwrap().split(' ').collect();
    let ["onceward", "same-account", a, b] = command[..] else { panic!("{message}") };
    let admin = Admin::new(&site.journal);
    admin.same_account(a, "sk_live_2").await.unwrap_err();
    admin.same_account(a, b).await.unwrap();
    assert_eq!(rotated.recover().await.unwrap().applied(), 1);
    assert_eq!(count(&site.server), REPEATED_ONCE);
}

#[tokio::test]
async fn an_hourly_token_and_a_signature_change_no_account() {
    let site = Site::new().await;
    leave_in_doubt(&site.server, charge(&site.asking_for("sk_live_1")).header("X-Signature", "1"))
        .await;
    let again = charge(&site.asking_for("sk_live_2")).header("X-Signature", "2");
    assert_first_answer(&again.send().await.unwrap());
    assert_eq!(count(&site.server), REPEATED_ONCE);
}

#[tokio::test]
async fn a_stored_answer_needs_no_token_unless_it_has_a_mode() {
    for (secret, outcome) in [("opaque", Outcome::Applied), ("sk_live_1", Outcome::Unknown)] {
        let site = Site::new().await;
        assert_first_answer(&charge(&site.asking_for(secret)).send().await.unwrap());
        let without =
            site.builder().credentials(|_| async { Err("the token service is down".into()) });
        let again = charge(&without.build().unwrap()).send().await;
        assert_eq!(again.map_or_else(|error| error.outcome(), |_| Outcome::Applied), outcome);
        assert_eq!(count(&site.server), ONCE);
    }
}

#[tokio::test]
async fn another_accounts_look_up_is_never_asked() {
    let site = Site::new().await;
    let quiet = site.builder().bearer_auth("a").quiet_period(std::time::Duration::ZERO);
    leave_in_doubt(&site.server, charge(&quiet.build().unwrap())).await;
    let absent =
        async |_: Client, _: Operation| Ok(Some(Finding::not_applied("not in this account")));
    let other =
        site.builder().bearer_auth("b").quiet_period(std::time::Duration::ZERO).look_up(absent);
    refused(&other.build().unwrap()).await;
    assert_eq!(count(&site.server), ONCE);
}

#[tokio::test]
async fn a_refused_secret_leaves_the_name_to_the_right_one() {
    let site = Site::new().await;
    site.server.script([refuse(401)]);
    assert_refusal(&charge(&site.with("sk_test_wrong")).send().await.unwrap(), 401);
    assert_first_answer(&charge(&site.with("sk_live_1")).send().await.unwrap());
}
