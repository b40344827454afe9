//! onceward, and what people use in its place. Each reads the whole reply.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use onceward::{Client, ClientBuilder, Contract, Journal};
use reqwest_middleware::ClientWithMiddleware;
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;
use rusqlite::{Connection, params};
use serde_json::Value;
use tokio::task::spawn_blocking;
use uuid::Uuid;

use crate::server::PATH;
use crate::support::{Contender, charge, name};

const TOKEN: &str = "sk_test_0123456789abcdefghijklmn";

struct Setup<C> {
    client: C,
    url: String,
    charge: Value,
}

fn setup<C>(client: C, url: &str) -> Arc<Setup<C>> {
    Arc::new(Setup { client, url: [url, PATH].concat(), charge: charge() })
}

fn plain() -> reqwest::Client {
    let token = (reqwest::header::AUTHORIZATION, format!("Bearer {TOKEN}").parse().unwrap());
    reqwest::Client::builder()
        .default_headers([token].into_iter().collect())
        .no_proxy()
        .build()
        .unwrap()
}

fn retrying() -> ClientWithMiddleware {
    let policy = ExponentialBackoff::builder().build_with_max_retries(7);
    reqwest_middleware::ClientBuilder::new(plain())
        .with(RetryTransientMiddleware::new_with_policy(policy))
        .build()
}

pub fn builder(url: &str) -> ClientBuilder {
    Client::builder(url).bearer_auth(TOKEN).configure_http(|http| http.no_proxy())
}

pub fn keyed_client(url: &str, journal: impl Journal) -> Client {
    let contract = Contract::idempotency_key(Duration::from_secs(24 * 60 * 60));
    builder(url).contract(contract).journal(journal).build().unwrap()
}

async fn read(response: reqwest::Response) -> bytes::Bytes {
    response.error_for_status().unwrap().bytes().await.unwrap()
}

pub fn getters(url: &str) -> [Contender; 3] {
    [
        Contender::new("plain reqwest", setup(plain(), url), |it| async move {
            read(it.client.get(&it.url).send().await.unwrap()).await;
        }),
        Contender::new("reqwest-retry", setup(retrying(), url), |it| async move {
            read(it.client.get(&it.url).send().await.unwrap()).await;
        }),
        Contender::new("onceward", setup(builder(url).build().unwrap(), url), |it| async move {
            assert!(it.client.get(&it.url).send().await.unwrap().is_success());
        }),
    ]
}

pub fn plain_poster(url: &str) -> Contender {
    Contender::new("plain reqwest", setup(plain(), url), |it| async move {
        read(it.client.post(&it.url).json(&it.charge).send().await.unwrap()).await;
    })
}

pub fn retrying_poster(url: &str) -> Contender {
    Contender::new("reqwest-retry", setup(retrying(), url), |it| async move {
        read(it.client.post(&it.url).json(&it.charge).send().await.unwrap()).await;
    })
}

pub fn keyed_poster(label: &'static str, url: &str, journal: impl Journal) -> Contender {
    Contender::new(label, setup(keyed_client(url, journal), url), |it| async move {
        let call = it.client.post(&it.url).operation(name()).json(&it.charge);
        assert!(call.send().await.unwrap().is_success());
    })
}

/// The usual durable client: a mutex around SQLite in WAL mode, and two synced commits a call.
pub fn hand_made_poster(url: &str, file: &Path) -> Contender {
    let database = Connection::open(file).unwrap();
    let schema = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
        CREATE TABLE calls (name TEXT PRIMARY KEY, key TEXT, request BLOB, answer BLOB)";
    database.execute_batch(schema).unwrap();
    let state = (setup(plain(), url), Arc::new(Mutex::new(database)));

    Contender::new("hand-made, SQLite", state, |(it, database)| async move {
        let write = |sql: &'static str, name: String, key: String, bytes: Vec<u8>| {
            let database = Arc::clone(&database);
            spawn_blocking(move || {
                let database = database.lock().unwrap();
                database.prepare_cached(sql).unwrap().execute(params![name, key, bytes]).unwrap();
            })
        };
        let (name, key) = (name(), Uuid::new_v4().to_string());
        let body = serde_json::to_vec(&it.charge).unwrap();
        let insert = "INSERT INTO calls VALUES (?, ?, ?, NULL)";
        write(insert, name.clone(), key.clone(), body.clone()).await.unwrap();
        let request = it.client.post(&it.url).header("Idempotency-Key", &key).body(body);
        let answer = read(request.send().await.unwrap()).await;
        let update = "UPDATE calls SET request = NULL, answer = ?3 WHERE name = ?1 AND key = ?2";
        write(update, name, key, answer.to_vec()).await.unwrap();
    })
}
