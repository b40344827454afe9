//! Two producers queue charges and ordered updates in their orders' transactions, and four workers
//! deliver them and credit wallets.
//! Meanwhile a fifth of the replies are lost, some requests come late, producers and workers are
//! killed, and PostgreSQL crashes. The full trials are
//!
//! ```console
//! $ scripts/test --test fleet ten_thousand_orders -- --ignored --nocapture
//! ```
//!
//! The seed, which `ONCEWARD_SEED` sets, fixes the strikes and the runs of losses, delays and
//! refusals. How the processes interleave is up to the machine.

mod audit;
mod provider;
mod shop;
mod system;

use std::iter::repeat_n;
use std::time::Instant;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use self::audit::Audit;
use self::provider::Api;
use self::system::{PRODUCERS, Strike, System};
use crate::support::postgres::Cluster;
use crate::trial::seed;

struct Size {
    orders: i64,
    producer_kills: usize,
    worker_kills: usize,
    crashes: usize,
}

const SMALL: Size = Size { orders: 400, producer_kills: 2, worker_kills: 5, crashes: 1 };
const FULL: Size = Size { orders: 10_000, producer_kills: 20, worker_kills: 40, crashes: 3 };

#[tokio::test]
async fn a_few_orders_with_keys() {
    let Some(cluster) = Cluster::new() else { return };
    run(SMALL, Api::Keys, cluster).await;
}

#[tokio::test]
async fn a_few_orders_with_only_a_look_up() {
    let Some(cluster) = Cluster::new() else { return };
    run(SMALL, Api::Search, cluster).await;
}

#[tokio::test]
#[ignore = "it takes minutes"]
async fn ten_thousand_orders_with_keys() {
    run(FULL, Api::Keys, Cluster::new().expect("scripts/test runs this")).await;
}

#[tokio::test]
#[ignore = "it takes minutes"]
async fn ten_thousand_orders_with_only_a_look_up() {
    run(FULL, Api::Search, Cluster::new().expect("scripts/test runs this")).await;
}

fn plan_strikes(size: &Size, dice: &mut StdRng) -> Vec<Strike> {
    let mut strikes: Vec<_> =
        (0..size.producer_kills).map(|n| Strike::Producer(n % PRODUCERS)).collect();
    strikes.extend(repeat_n(Strike::Worker, size.worker_kills));
    strikes.extend(repeat_n(Strike::Database, size.crashes));
    strikes.shuffle(dice);
    strikes
}

async fn run(size: Size, api: Api, cluster: Cluster) {
    let (mut dice, started) = (StdRng::seed_from_u64(seed()), Instant::now());
    let strikes = plan_strikes(&size, &mut dice);
    let mut system = System::start(api, cluster, &mut dice).await;

    // One strike early in each stretch of orders, so that each finds the fleet at work.
    let stretch = size.orders / strikes.len() as i64;
    for (n, strike) in (0..).zip(strikes) {
        system.release_orders((n + 1) * stretch);
        system.strike(strike, n * stretch + dice.random_range(0..stretch / 2)).await;
    }
    system.finish(size.orders).await;

    let audit = Audit::read(&system).await;
    audit.one_ending_for_each_committed_order();
    audit.every_balance_is_the_sum_of_its_charges();
    audit.every_update_took_effect_in_order();
    audit.nothing_sent_for_any_other();
    audit.no_false_report();
    audit.nobody_is_needed(&system).await;
    audit.every_fault_was_met(api);

    let Size { orders, producer_kills, worker_kills, crashes } = size;
    println!("{orders} orders with {api:?}, in {:.0?}", started.elapsed());
    audit.print(orders);
    let traffic = system.network.traffic();
    println!("{} of {} replies lost", traffic.lost_replies, traffic.replies);
    println!("kills: {producer_kills} of producers, {worker_kills} of workers");
    println!("crashes of PostgreSQL: {crashes}");
    assert_ne!(traffic.lost_replies, 0);
}
