//! A stand-in for a provider, with a key store that behaves as that provider documents.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use onceward::header::HeaderName;
use onceward::testing::{Received, ServerFault, TestServer};
use onceward::{Client, ClientBuilder, Contract, MemoryJournal};
use serde_json::{Value, json};

use crate::support::clients;

pub type Reply = onceward::http::Response<String>;

pub fn reply(status: u16, body: Value) -> Reply {
    onceward::http::Response::builder().status(status).body(body.to_string()).unwrap()
}

pub fn with_header(mut reply: Reply, name: &'static str, value: &str) -> Reply {
    reply.headers_mut().insert(name, value.parse().unwrap());
    reply
}

pub fn created(id: &str) -> Reply {
    reply(201, json!({ "id": id }))
}

pub fn header(request: &Received, name: &str) -> Option<String> {
    Some(request.headers().get(name)?.to_str().unwrap().to_owned())
}

pub struct Behaviour<K> {
    /// What the request is filed under, if the provider honours a key on it.
    pub key: K,
    /// The answer to a repeat, given the id of what the first request made.
    pub repeat: fn(&str) -> Reply,
    /// The answer to a known key with another body. Without one, that is a repeat.
    pub mismatch: Option<Reply>,
}

#[derive(Default)]
struct Store {
    effects: usize,
    by_key: HashMap<String, (String, Received)>,
    interjections: VecDeque<Option<Reply>>,
}

pub struct Provider {
    pub server: TestServer,
    contract: Contract,
    store: Arc<Mutex<Store>>,
}

impl Provider {
    pub async fn start<K>(contract: Contract, behaviour: Behaviour<K>) -> Self
    where
        K: Fn(&Received) -> Option<String> + Send + Sync + 'static,
    {
        let server = TestServer::start().await;
        let store = Arc::new(Mutex::new(Store::default()));
        let shared = Arc::clone(&store);
        // The test server sees no key, and so hands every request to this store.
        server.key_header(HeaderName::from_static("unused"));
        server.answer_with(move |request| shared.lock().unwrap().answer(&behaviour, request));
        Self { server, contract, store }
    }

    /// Each client has a journal of its own.
    pub fn builder(&self) -> ClientBuilder {
        clients::builder(self.server.url())
            .contract(self.contract.clone())
            .journal(MemoryJournal::new())
    }

    pub fn client(&self) -> Client {
        self.builder().account("shop").build().unwrap()
    }

    /// Acts on the next request but loses its reply, then gives these replies without acting.
    pub fn lose_ack_then(&self, replies: impl IntoIterator<Item = Reply>) {
        self.server.script([ServerFault::LoseAck]);
        self.store.lock().unwrap().interjections.push_back(None);
        self.interject(replies);
    }

    /// Gives the next requests these replies without acting.
    pub fn interject(&self, replies: impl IntoIterator<Item = Reply>) {
        self.store.lock().unwrap().interjections.extend(replies.into_iter().map(Some));
    }

    /// How many requests have arrived, and how many effects they had.
    pub fn requests_and_effects(&self) -> (usize, usize) {
        (self.server.requests().len(), self.store.lock().unwrap().effects)
    }
}

impl Store {
    fn answer(
        &mut self,
        behaviour: &Behaviour<impl Fn(&Received) -> Option<String>>,
        request: &Received,
    ) -> Reply {
        if let Some(reply) = self.interjections.pop_front().flatten() {
            return reply;
        }
        let key = (behaviour.key)(request);
        if let Some((id, first)) = key.as_ref().and_then(|key| self.by_key.get(key)) {
            let mismatch = behaviour.mismatch.clone().filter(|_| first.body() != request.body());
            return mismatch.unwrap_or_else(|| (behaviour.repeat)(id));
        }
        self.effects += 1;
        let id = format!("id_{}", self.effects);
        self.by_key.extend(key.map(|key| (key, (id.clone(), request.clone()))));
        created(&id)
    }
}
