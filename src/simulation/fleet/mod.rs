//! Real workers, with their leases, schedulers and circuit breakers, on many rows.
//!
//! A worker has too many tasks for a search over single actions. So these run on Tokio's paused
//! clock, and a seed decides the [`plan`], how long each call takes, and which meet a fault.

mod node;
mod plan;
mod promises;
mod table;
mod tests;
mod world;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::sleep;

use self::node::Node;
use self::plan::{Flaw, Plan, TROUBLE};
use self::world::{Event, World};

/// By then every row has ended, unless it never will.
const HORIZON: Duration = Duration::from_secs(60 * 60);

struct Trial {
    seed: u64,
    plan: Plan,
    log: Vec<(Duration, Event)>,
}

impl Trial {
    fn play(seed: u64, draw: fn(&mut world::Rng) -> Plan, flaw: Option<Flaw>) -> Self {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_time().start_paused(true).build().unwrap().block_on(async {
            let mut rng = rand::SeedableRng::seed_from_u64(seed);
            let plan = Plan { flaw, ..draw(&mut rng) };
            let app = Node::new(Arc::new(Mutex::new(World::new(plan.clone(), rng))));
            tokio::spawn(app.clone().queue_rows());
            for _ in 0..plan.workers {
                tokio::spawn(app.clone().keep_a_worker_running());
            }
            sleep(TROUBLE).await;
            while app.world().elapsed() < HORIZON && !app.world().is_done() {
                sleep(Duration::from_secs(5)).await;
            }
            let mut world = app.world();
            if !world.is_done() {
                world.note(Event::NeverEnded);
            }
            Self { seed, plan, log: std::mem::take(&mut world.log) }
        })
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "seed {}\n{:?}", self.seed, self.plan)?;
        self.log.iter().enumerate().try_for_each(|(place, (time, event))| {
            writeln!(f, "{place:>4} {:>9.3}s  {event:?}", time.as_secs_f64())
        })
    }
}
