//! The workers of one process, which start and stop together.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::join_all;
use onceward::{Client, Delivery, Journal, JournalError, Outbox, Url, Worker};
use tokio::task::JoinSet;

use super::config::{Sender, Tune};

pub struct Pool {
    outbox: Outbox,
    members: Vec<Member>,
    has_heard: Arc<AtomicBool>,
}

struct Member {
    client: Client,
    tune: Tune,
    base: Url,
    /// How many APIs at its origin come before its own.
    rank: usize,
}

impl Pool {
    pub fn new(
        senders: Vec<Sender>,
        journal: &Arc<dyn Journal>,
        outbox: &Outbox,
    ) -> anyhow::Result<Self> {
        let mut members = Vec::<Member>::new();
        for Sender { base, client, scope, tune } in senders {
            let client = client.journal(journal).build()?;
            let client = scope.map_or(client.clone(), |scope| client.scoped(scope));
            let earlier = members.iter().rfind(|it| it.base.origin() == base.origin());
            let rank = earlier.map_or(0, |it| it.rank + usize::from(it.base != base));
            members.push(Member { client, tune, base, rank });
        }
        Ok(Self { outbox: outbox.clone(), members, has_heard: Arc::default() })
    }

    pub fn any_client(&self) -> &Client {
        &self.members[0].client
    }

    pub fn serves(&self, origin: &str) -> bool {
        self.members.iter().any(|it| it.base.origin().ascii_serialization() == origin)
    }

    /// Until [`stop`](Self::stop).
    pub async fn run(&self) -> anyhow::Result<()> {
        self.join(self.members.iter().map(|it| self.worker(it).run_until(pending::<()>()))).await
    }

    /// APIs at one origin take turns, since a worker holds its neighbour's row while it reads the
    /// URL, and the neighbour would find nothing due. An outcome's trigger may queue for any API.
    pub async fn drain(&self) -> anyhow::Result<()> {
        let last_rank = self.members.iter().map(|it| it.rank).max().unwrap_or_default();
        loop {
            for rank in 0..=last_rank {
                let members = self.members.iter().filter(|it| it.rank == rank);
                self.join(members.map(|it| self.worker(it).drain())).await?;
            }
            if !self.has_heard.swap(false, Ordering::Relaxed) {
                return Ok(());
            }
        }
    }

    pub async fn stop(&self) {
        join_all(self.members.iter().map(|it| it.client.shutdown())).await;
    }

    fn worker(&self, member: &Member) -> Worker {
        let has_heard = Arc::clone(&self.has_heard);
        (member.tune)(member.client.worker(self.outbox.clone())).on_outcome(async move |delivery| {
            has_heard.store(true, Ordering::Relaxed);
            log(&delivery);
            Ok(())
        })
    }

    /// One that fails stops the others.
    async fn join<F>(&self, work: impl Iterator<Item = F>) -> anyhow::Result<()>
    where
        F: Future<Output = Result<(), JournalError>> + Send + 'static,
    {
        let mut tasks: JoinSet<_> = work.collect();
        while let Some(ended) = tasks.join_next().await {
            if let Err(error) = ended? {
                self.stop().await;
                tasks.join_all().await;
                return Err(error.into());
            }
        }
        Ok(())
    }
}

/// Its span has the name. The library warns of every other outcome.
fn log(delivery: &Delivery) {
    if let Some(response) = delivery.response() {
        let status = response.status().as_u16();
        tracing::info!(scope = delivery.scope(), status, "{}", delivery.outcome());
    }
}
