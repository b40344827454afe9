//! Syncs and memory, each measured in a process of its own. Linux only.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use onceward::{Contract, Outcome, RetryPolicy, SqliteJournal};

use crate::contenders::{builder, keyed_client, keyed_poster};
use crate::server;
use crate::support::{Contender, JOB, charge, child_process, name, scaled, scratch};

const SYNCED_CALLS: usize = 5000;

pub fn syncs() {
    let directory = scratch();
    let log = directory.path().join("syncs");
    let mut strace = Command::new("strace");
    strace.args(["-f", "--seccomp-bpf", "-e", "trace=fsync,fdatasync", "-o"]).arg(&log);
    let child = child_process("syncs");
    match strace.arg(child.get_program()).args(child.get_args()).env(JOB, "syncs").status() {
        Ok(status) => assert!(status.success()),
        Err(error) => return println!("\nSyncs were not counted, for want of strace: {error}"),
    }
    let syncs = fs::read_to_string(log).unwrap().matches("sync(").count();
    let calls = scaled(SYNCED_CALLS);
    let each = syncs as f64 / calls as f64;
    println!("\nSQLite, 1 at once: {syncs} syncs in {calls} calls, {each:.3} a call");
}

pub fn memory() {
    for job in ["calls", "recovery"] {
        assert!(child_process(job).status().unwrap().success());
    }
}

pub async fn child(job: &str) {
    let (directory, url) = (scratch(), server::start(Duration::ZERO));
    let file = directory.path().join("journal.db");
    let journal = SqliteJournal::open(&file).await.unwrap();
    match job {
        "syncs" => keyed_poster("", &url, journal).repeat(1, scaled(SYNCED_CALLS)).await,
        "calls" => many_calls(keyed_poster("", &url, journal), &file).await,
        _ => recovery(&url, journal).await,
    }
}

async fn many_calls(poster: Contender, file: &Path) {
    println!("\nPeak memory, server included");
    for done in (1..=4).map(|quarter| quarter * scaled(250_000)) {
        poster.repeat(250, scaled(250_000)).await;
        let disk = fs::metadata(file).unwrap().len() >> 20;
        println!("  after {done:>7} calls, 250 at once: {} (journal: {disk} MiB)", peak());
    }
}

async fn recovery(url: &str, journal: SqliteJournal) {
    let open = scaled(100_000);
    // A contract that doubts every reply leaves every operation open.
    let doubting = Contract::idempotency_key(Duration::from_secs(24 * 60 * 60))
        .reply(onceward::ReplyRule::new(onceward::Verdict::Indeterminate).status(200))
        .unwrap();
    let doubter = builder(url)
        .contract(doubting)
        .retry(RetryPolicy::default().max_attempts(1))
        .journal(&journal);
    let leave_open = Contender::new("", doubter.build().unwrap(), |client| async move {
        let call = client.post(server::PATH).operation(name()).json(&charge());
        assert_eq!(call.send().await.unwrap_err().outcome(), Outcome::Unknown);
    });
    leave_open.repeat(250, open).await;

    let started = Instant::now();
    let recovered = keyed_client(url, journal).recover().concurrency(64).await.unwrap();
    assert_eq!(recovered.applied(), open as u64);
    println!("  recovering {open}, 64 at once, in {:.1?}: {}", started.elapsed(), peak());
}

pub fn peak() -> String {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let kib: u64 = line.trim().trim_end_matches(" kB").parse().unwrap();
    format!("{} MiB", kib >> 10)
}
