//! SQLite's files. Dropped content must leave them, not just the tables.

use std::collections::BTreeSet;
use std::time::Duration;

use onceward::testing::ServerFault::{LoseAck, LoseRequest};
use onceward::testing::TestServer;
use onceward::{Admin, Client, Finding, RequestBuilder, SqliteJournal, http};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::fixture::{leave_open, send_all, status};
use crate::support::clients::{self, JournalFile};

const RECORDS: u32 = 600;
const CARD: &str = "4242424242";
const SECRET: &str = "whsec_";

/// Text that is `mark` and `n` over and over, so that any scrap of it is found. It is from a few
/// bytes to several pages long.
fn filled(mark: &str, n: u32) -> String {
    let mut rng = StdRng::seed_from_u64(n.into());
    let most = [2, 10, 60, 300, 1500][rng.random_range(0..5)];
    format!("{mark}{n:06} ").repeat(rng.random_range(1..most))
}

/// Whose marks are anywhere in the files.
fn on_disk(file: &JournalFile, mark: &str) -> BTreeSet<u32> {
    file.contents().split(mark).skip(1).filter_map(|rest| rest.get(..6)?.parse().ok()).collect()
}

fn those(which: impl Fn(u32) -> bool) -> BTreeSet<u32> {
    (0..RECORDS).filter(|&n| which(n)).collect()
}

/// The doomed and the survivors are interleaved, so that they share pages.
fn survives(n: u32) -> bool {
    n.is_multiple_of(3)
}

struct Shop {
    server: TestServer,
    client: Client,
    admin: Admin,
}

impl Shop {
    async fn open(file: &JournalFile) -> Self {
        let (server, journal) = (TestServer::start().await, file.open().await);
        server.answer_with(|request| {
            http::Response::new(filled(
                SECRET,
                request.headers()["n"].to_str().unwrap().parse().unwrap(),
            ))
        });
        let client = clients::keyed(server.url()).journal(&journal).build().unwrap();
        Self { server, client, admin: Admin::new(journal) }
    }

    fn owner(&self, n: u32) -> Client {
        self.client.scoped(if survives(n) { "staying" } else { "leaving" })
    }

    fn charge(&self, n: u32) -> RequestBuilder {
        self.owner(n).post("/charges").operation(n.to_string()).header("n", n).body(filled(CARD, n))
    }

    async fn leave_all_open(&self) {
        // The second run makes each row grow, and so moves rows between pages.
        for _ in 0..2 {
            leave_open(&self.server, LoseRequest, (0..RECORDS).map(|n| self.charge(n))).await;
        }
    }

    async fn apply(&self, which: BTreeSet<u32>) {
        for result in send_all(which.into_iter().map(|n| self.charge(n))).await {
            assert!(result.unwrap().is_success());
        }
    }
}

#[tokio::test]
async fn recovered_cards_are_gone_when_recover_returns() {
    let file = JournalFile::new();
    let shop = Shop::open(&file).await;
    shop.leave_all_open().await;
    assert_eq!(on_disk(&file, CARD), those(|_| true));

    shop.client.scoped("leaving").recover().await.unwrap();

    assert_eq!(on_disk(&file, CARD), those(survives));
}

#[tokio::test]
async fn settled_cards_are_gone_when_the_journal_closes() {
    let file = JournalFile::new();
    let shop = Shop::open(&file).await;
    shop.leave_all_open().await;
    shop.apply(those(|n| !survives(n))).await;

    drop(shop);

    assert_eq!(on_disk(&file, CARD), those(survives));
}

#[tokio::test]
async fn an_erased_scope_is_gone_when_erase_returns() {
    let file = JournalFile::new();
    let shop = Shop::open(&file).await;
    let applied = |n: u32| n.is_multiple_of(2);
    shop.leave_all_open().await;
    shop.apply(those(applied)).await;
    assert_eq!(on_disk(&file, SECRET), those(applied));

    shop.client.scoped("leaving").erase_scope().await.unwrap();

    assert_eq!(on_disk(&file, CARD), those(|n| survives(n) && !applied(n)));
    assert_eq!(on_disk(&file, SECRET), those(|n| survives(n) && applied(n)));
    for n in those(|n| survives(n) && applied(n)) {
        assert_eq!(shop.charge(n).send().await.unwrap().bytes(), &filled(SECRET, n));
    }
}

#[tokio::test]
async fn an_erased_name_is_gone_when_erase_returns() {
    let file = JournalFile::new();
    let shop = Shop::open(&file).await;
    shop.apply(those(|_| true)).await;
    let erased = |n: u32| n % 23 == 1;

    for n in those(erased) {
        shop.owner(n).erase(n.to_string()).await.unwrap();
    }

    assert_eq!(on_disk(&file, SECRET), those(|n| !erased(n)));
    assert_eq!(on_disk(&file, CARD), those(|_| false));
}

#[tokio::test]
async fn pruned_answers_are_gone_when_prune_returns() {
    let file = JournalFile::new();
    let shop = Shop::open(&file).await;
    let brief = clients::keyed(shop.server.url()).journal(file.open().await);
    let brief = brief.keep_settled(clients::DAY).build().unwrap();
    let charge = |n: u32| match survives(n) {
        true => shop.charge(n),
        false => brief.post("/charges").operation(n.to_string()).header("n", n),
    };
    send_all((0..RECORDS).map(charge)).await;
    crate::support::tampering::Tampering::Age(2 * clients::DAY).apply_to_sqlite(&file);
    assert_eq!(on_disk(&file, SECRET), those(|_| true));

    shop.admin.prune().await.unwrap();
    assert_eq!(on_disk(&file, SECRET), those(survives));
    assert_eq!(on_disk(&file, CARD), those(|_| false));

    // Deleting their neighbours has moved the survivors about.
    for n in those(|n| n % 6 == 0) {
        shop.owner(n).erase(n.to_string()).await.unwrap();
    }
    assert_eq!(on_disk(&file, SECRET), those(|n| n % 6 == 3));
    shop.admin.prune_older_than(Duration::ZERO).await.unwrap();
    assert_eq!(on_disk(&file, SECRET), those(|_| false));
}

#[tokio::test]
async fn an_erased_note_is_gone() {
    let file = JournalFile::new();
    let shop = Shop::open(&file).await;
    leave_open(&shop.server, LoseAck, [shop.charge(1)]).await;
    let owner = shop.owner(1);
    let finding = Finding::applied(format!("é {}", filled(SECRET, 1)));
    owner.resolve("1", status(&owner, "1").await.revision(), finding).await.unwrap();
    assert_eq!(on_disk(&file, SECRET), [1].into());

    owner.erase("1").await.unwrap();

    assert!(on_disk(&file, SECRET).is_empty() && on_disk(&file, CARD).is_empty());
}

#[tokio::test]
async fn what_is_not_stored_is_never_written() {
    let file = JournalFile::new();
    let shop = Shop::open(&file).await;
    let discreet = || shop.charge(1).store_request_body(false).store_answer(false);

    leave_open(&shop.server, LoseAck, [discreet(), shop.charge(2)]).await;
    send_all([discreet(), shop.charge(2)]).await;

    assert_eq!((on_disk(&file, CARD), on_disk(&file, SECRET)), ([2].into(), [2].into()));
}

#[tokio::test]
async fn open_existing_creates_nothing() {
    let file = JournalFile::new();

    let error = SqliteJournal::open_existing(file.path()).await.unwrap_err().to_string();

    assert!(error.contains("no journal") && error.contains("journal.db"), "{error}");
    assert!(file.files().is_empty());
    std::fs::write(file.path(), "").unwrap();
    SqliteJournal::open_existing(file.path()).await.unwrap_err();
    drop(file.open().await);
    SqliteJournal::open_existing(file.path()).await.unwrap();
}
