use crate::command::{Scratch, run};

fn old(name: &str) -> Scratch {
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/fixtures/0.2");
    Scratch::new(name, std::fs::read(format!("{fixtures}/{name}")).unwrap())
}

#[tokio::test]
async fn it_shows_its_progress_and_may_be_run_again() {
    let (journal, outbox) = (old("sealed_journal.db"), old("sealed_outbox.db"));
    let migrate = ["migrate", "--journal", journal.path(), "--outbox", outbox.path()];

    let first = run(&migrate).await;
    assert!(first.code == 0 && first.stdout.starts_with("Migrated the journal."), "{first:?}");
    assert!(first.stderr.contains("journal: format 2, step 1 of "), "{first:?}");

    let again = run(&migrate).await;
    assert_eq!(again.stdout, "The journal is up to date.\nThe outbox is up to date.\n");
}

#[tokio::test]
async fn it_prints_a_script_without_connecting_and_creates_nothing() {
    let printed = run(&["migrate", "--print", "--journal", "postgres://app:hunter2@/shop"]).await;
    assert!(printed.stdout.starts_with("BEGIN;") && printed.stdout.ends_with("COMMIT;\n"));

    let missing = format!("{}.missing", Scratch::new("journal.db", "").path());
    run(&["migrate", "--journal", &missing]).await.assert_error(1, "there is no journal there");
    run(&["migrate"]).await.assert_error(2, "--journal");
}

#[tokio::test]
async fn an_operators_command_leaves_an_old_journal_as_it_is() {
    let journal = old("plain_journal.db");
    let (before, copy) = (std::fs::read(journal.path()).unwrap(), format!("{}.2", journal.path()));

    for command in [&["pending"][..], &["show", "open"], &["backup", &copy], &["prune"]] {
        let ended = run(&[command, &["--journal", journal.path()]].concat()).await;
        ended.assert_error(1, "run `onceward migrate`");
    }

    assert!(std::fs::read(journal.path()).unwrap() == before);
}
