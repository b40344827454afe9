//! Holding the shop's tables against the provider's books.

use std::collections::HashMap;

use onceward::{Admin, PostgresJournal};

use super::provider::{Api, Books, Charge};
use super::shop::rolls_back;
use super::system::System;
use crate::support::postgres::connect;

#[derive(Debug)]
struct Order {
    amount: i64,
    state: String,
    charge: Option<i64>,
}

/// One commit of the handler.
#[derive(Debug)]
struct Heard {
    order: i64,
    state: String,
    status: Option<i32>,
    charge: Option<i64>,
}

pub struct Audit {
    /// Those that committed.
    orders: HashMap<i64, Order>,
    heard: Vec<Heard>,
    balances: HashMap<i64, i64>,
    /// The last committed version of each subscription.
    versions: HashMap<i64, i64>,
    books: Books,
}

impl Audit {
    pub async fn read(system: &System) -> Self {
        let database = connect(&system.job.database).await;
        let orders = database.query("SELECT * FROM orders", &[]).await.unwrap();
        let orders = orders.iter().map(|row| {
            (row.get(0), Order { amount: row.get(1), state: row.get(2), charge: row.get(3) })
        });
        let heard = database.query("SELECT * FROM heard", &[]).await.unwrap();
        let heard = heard.iter().map(|row| Heard {
            order: row.get(0),
            state: row.get(1),
            status: row.get(2),
            charge: row.get(3),
        });
        let books = system.provider.books().clone();
        let pairs = async |table| {
            let rows = database.query(&format!("SELECT * FROM {table}"), &[]).await.unwrap();
            rows.iter().map(|row| (row.get(0), row.get(1))).collect()
        };
        let (balances, versions) = (pairs("wallets").await, pairs("subscriptions").await);
        Self { orders: orders.collect(), heard: heard.collect(), balances, versions, books }
    }

    fn charges(&self, order: i64) -> &[Charge] {
        self.books.charges.get(&order).map_or(&[], Vec::as_slice)
    }

    /// Only the handler moves an order on, so its state shows that the handler has heard.
    pub fn one_ending_for_each_committed_order(&self) {
        for (&id, order) in &self.orders {
            let charges = self.charges(id);
            assert!(charges.len() <= 1, "order {id} has a second effect: {charges:?}");
            let agrees = match (order.state.as_str(), charges) {
                ("paid", [it]) => (Some(it.id), it.amount) == (order.charge, order.amount),
                ("declined", []) => self.books.declined.contains(&id),
                _ => false,
            };
            assert!(agrees, "order {id} is {order:?}, but the books have {charges:?}");
        }
    }

    pub fn every_balance_is_the_sum_of_its_charges(&self) {
        for (wallet, &balance) in &self.balances {
            let orders = self.books.charges.iter().filter(|(order, _)| *order % 10 == *wallet);
            let charged: i64 = orders.flat_map(|(_, charges)| charges).map(|it| it.amount).sum();
            assert_eq!(balance, charged, "wallet {wallet}");
        }
        let endings = self.heard.iter().filter(|heard| heard.state != "on hold");
        assert_eq!(endings.count(), self.orders.len(), "an ending was heard twice");
    }

    /// A PUT may take effect twice in a row, which changes nothing.
    pub fn every_update_took_effect_in_order(&self) {
        for (subscription, &last) in &self.versions {
            let mut seen = self.books.versions[subscription].clone();
            seen.dedup();
            assert_eq!(seen, Vec::from_iter(1..=last), "subscription {subscription}");
        }
        assert_eq!(self.books.versions.len(), self.versions.len());
        assert!(self.books.versions.values().any(|seen| seen.windows(2).any(|it| it[0] == it[1])));
    }

    pub fn nothing_sent_for_any_other(&self) {
        assert!(!self.orders.keys().any(|&id| rolls_back(id)));
        let stray = self.books.requested.iter().find(|id| !self.orders.contains_key(id));
        assert_eq!(stray, None, "this order was sent, and never committed");
    }

    pub fn no_false_report(&self) {
        for heard in &self.heard {
            let charges = self.charges(heard.order);
            let is_true = match (heard.state.as_str(), charges) {
                ("paid", [charge]) => heard.charge == Some(charge.id),
                ("declined", []) => heard.status == Some(402),
                (state, _) => state == "on hold",
            };
            let is_true = is_true && self.orders.contains_key(&heard.order);
            assert!(is_true, "a false report: {heard:?}, but the books have {charges:?}");
        }
    }

    /// The outbox is empty by now. Nor may the journal hold anything open.
    pub async fn nobody_is_needed(&self, system: &System) {
        let journal = PostgresJournal::connect_existing(&system.job.database).await.unwrap();
        let open = Admin::new(journal).list(Default::default()).next().await;
        assert!(open.is_none(), "{open:?} is open");
    }

    /// So that the trial cannot pass by being too kind.
    pub fn every_fault_was_met(&self, api: Api) {
        let Books { replays, searches, requests, .. } = self.books;
        assert!(self.count("paid") > 0 && self.count("declined") > 0);
        assert!(requests > self.orders.len(), "nothing was sent again");
        assert_eq!((replays > 0, searches > 0), (api == Api::Keys, api == Api::Search));
    }

    fn count(&self, state: &str) -> usize {
        self.orders.values().filter(|order| order.state == state).count()
    }

    pub fn print(&self, orders: i64) {
        let (committed, rolled_back) =
            (self.orders.len(), (0..orders).filter(|&id| rolls_back(id)).count());
        let cut_short = orders as usize - committed - rolled_back;
        println!("{committed} committed, {rolled_back} to roll back, {cut_short} more cut short");
        println!("{} effects, {} declined", self.books.charges.len(), self.count("declined"));
        let Books { requests, replays, late, searches, .. } = self.books;
        println!("{requests} requests, {replays} replayed, {late} late; {searches} searches");
        let unknown = self.heard.iter().filter(|heard| heard.state == "on hold").count();
        let updates: i64 = self.versions.values().sum();
        println!("handlers heard Unknown {unknown} times; {updates} updates in order");
    }
}
