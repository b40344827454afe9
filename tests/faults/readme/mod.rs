//! The README's first sample, unchanged, through the changes of secret that every app meets.

use std::cell::RefCell;
use std::path::PathBuf;

use onceward::StatusCode;
use onceward::testing::ServerFault::{LoseAck, StatusBefore};
use onceward::testing::TestServer;

use crate::charges::header_values;

struct World {
    url: String,
    directory: PathBuf,
    printed: RefCell<String>,
}

tokio::task_local! {
    static WORLD: World;
}

/// The sample, with its server, its working directory and its output replaced.
mod app {
    use super::WORLD;

    macro_rules! println {
        ($($line:tt)*) => { WORLD.with(|world| *world.printed.borrow_mut() += &format!($($line)*)) };
    }

    mod onceward {
        pub use ::onceward::{BoxError, Contract, Outcome};

        use super::WORLD;
        use crate::support::clients::isolated;

        pub struct Client;
        pub struct SqliteJournal;

        impl Client {
            pub fn builder(_: &str) -> ::onceward::ClientBuilder {
                WORLD.with(|world| ::onceward::Client::builder(&world.url).configure_http(isolated))
            }
        }

        impl SqliteJournal {
            pub async fn open(name: &str) -> Result<::onceward::SqliteJournal, BoxError> {
                let path = WORLD.with(|world| world.directory.join(name));
                Ok(::onceward::SqliteJournal::open(path).await?)
            }
        }
    }

    include!("sample.rs");

    pub async fn run(secret: &str, order: u64) -> String {
        charge(secret, order).await.unwrap();
        WORLD.with(|world| world.printed.take())
    }
}

#[test]
fn sample_is_the_readmes() {
    let (_, rest) = include_str!("../../../README.md").split_once("```rust\n").unwrap();
    assert_eq!(rest.split_once("```").unwrap().0, include_str!("sample.rs"));
}

#[tokio::test]
async fn sample_survives_going_live_and_a_rotated_secret() {
    let (server, directory) = (TestServer::start().await, tempfile::tempdir().unwrap());
    let (url, printed) = (server.url().to_owned(), RefCell::default());
    let world = World { url, directory: directory.path().to_owned(), printed };

    let story = async {
        assert_eq!(app::run("sk_test_1", 1).await, r#"charged: {"id":"effect_1"}"#);
        // The test charge is not passed off as a live one.
        assert!(app::run("sk_live_1", 1).await.starts_with("hold the order"));
        assert_eq!(app::run("sk_live_1", 2).await, r#"charged: {"id":"effect_2"}"#);

        // The secret is revoked while a charge is in doubt.
        server.script([LoseAck, StatusBefore(StatusCode::UNAUTHORIZED)]);
        assert!(app::run("sk_live_1", 3).await.starts_with("hold the order"));
        assert_eq!(app::run("sk_live_2", 3).await, r#"charged: {"id":"effect_3"}"#);
        assert_eq!(app::run("sk_live_2", 2).await, r#"charged: {"id":"effect_2"}"#);
    };
    WORLD.scope(world, story).await;

    let secrets =
        ["test_1", "live_1", "live_1", "live_1", "live_2"].map(|it| format!("Bearer sk_{it}"));
    assert_eq!((header_values(&server, "authorization"), server.effects()), (secrets.into(), 3));
}
