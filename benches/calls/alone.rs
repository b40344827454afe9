//! One client alone, for a profiler: `cargo bench -- alone CLIENT CALLERS CALLS [SERVER_MS]`.

use std::time::{Duration, Instant};

use onceward::{MemoryJournal, SqliteJournal};

use crate::contenders::{getters, hand_made_poster, keyed_poster, plain_poster};
use crate::server;
use crate::support::scratch;

const USAGE: &str = "usage: alone plain-get|get|plain|memory|sqlite|postgres|hand-made|outbox \
    CALLERS CALLS [SERVER_MS]";

pub async fn run(words: &[&str]) {
    let number = |place: usize| words.get(place).map(|word| word.parse::<usize>().expect(USAGE));
    let (callers, calls) = number(1).zip(number(2)).expect(USAGE);
    let url = server::start(Duration::from_millis(number(3).unwrap_or(0) as u64));
    let directory = scratch();
    let file = directory.path().join("journal.db");
    let [plain_get, _, get] = getters(&url);
    let contender = match words[0] {
        "plain-get" => plain_get,
        "get" => get,
        "plain" => plain_poster(&url),
        "memory" => keyed_poster("", &url, MemoryJournal::new()),
        "sqlite" => keyed_poster("", &url, SqliteJournal::open(file).await.unwrap()),
        "hand-made" => hand_made_poster(&url, &file),
        #[cfg(feature = "postgres")]
        "postgres" => {
            let Some(schema) = crate::postgres::Schema::create("").await else { return };
            keyed_poster("", &url, schema.journal)
        }
        #[cfg(feature = "postgres")]
        "outbox" => return crate::outbox::alone(&url, calls).await,
        _ => panic!("{USAGE}"),
    };
    let started = Instant::now();
    contender.repeat(callers, calls).await;
    println!("{:.0} calls a second", calls as f64 / started.elapsed().as_secs_f64());
}
