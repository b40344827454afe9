//! A shop with three providers on loopback: payments, which takes idempotency keys; a warehouse,
//! which does not; and mail, which refuses the shop's token.

use std::path::{Path, PathBuf};
use std::time::Duration;

use onceward::testing::ServerFault::{LoseAck, LoseRequest, StatusAfter, StatusBefore};
use onceward::testing::TestServer;
use onceward::{
    Action, Admin, BoxError, Client, Contract, Delivery, Outbox, Queued, RequestBuilder,
    RetryPolicy, SqliteJournal, StatusCode, Worker,
};
use serde_json::json;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const TENANTS: [&str; 2] = ["acme", "globex"];

pub struct Shop {
    pub journal: SqliteJournal,
    pub outbox: Outbox,
    database: PathBuf,
    payments: Provider,
    warehouse: Provider,
    mail: Provider,
}

struct Provider {
    server: TestServer,
    client: Client,
}

impl Provider {
    async fn start(
        host: &str,
        contract: Contract,
        journal: &SqliteJournal,
    ) -> Result<Self, BoxError> {
        let server = TestServer::start().await;
        let (name, address) =
            (host.to_owned(), server.url().trim_start_matches("http://").parse()?);
        let client = Client::builder(format!("http://{host}"))
            .configure_http(move |http| http.no_proxy().resolve(&name, address))
            .contract(contract)
            .journal(journal)
            .retry(RetryPolicy::default().base_delay(Duration::from_millis(100)).max_attempts(3))
            // So that you need not wait five minutes to resolve a parcel as not applied.
            .quiet_period(Duration::from_secs(if host.starts_with("warehouse") { 1 } else { 300 }))
            .build()?;
        Ok(Self { server, client })
    }
}

impl Shop {
    pub async fn open(directory: &Path) -> Result<Self, BoxError> {
        let journal = SqliteJournal::open(directory.join("journal.db")).await?;
        let database = directory.join("shop.db");
        Ok(Self {
            payments: Provider::start("payments.example", Contract::ietf(DAY), &journal).await?,
            warehouse: Provider::start("warehouse.example", Contract::http(), &journal).await?,
            mail: Provider::start("mail.example", Contract::ietf(DAY), &journal).await?,
            outbox: Outbox::sqlite(&database).await?,
            journal,
            database,
        })
    }

    pub async fn have_a_bad_day(&self, admin: &Admin) -> Result<(), BoxError> {
        let Self { payments, warehouse, mail, .. } = self;

        // Applied after two failures; declined; and in doubt, with nobody recovering it.
        payments.server.script([StatusAfter(StatusCode::BAD_GATEWAY), LoseAck]);
        drop(self.charge("acme", "charge/order-8801").send().await?);
        payments.server.script([StatusBefore(StatusCode::PAYMENT_REQUIRED)]);
        drop(self.charge("acme", "charge/order-8802").remember_refusal().send().await?);
        for name in ["charge/order-8803", "charge/order-8804"] {
            payments.server.script([
                StatusAfter(StatusCode::GATEWAY_TIMEOUT),
                LoseAck,
                LoseRequest,
            ]);
            drop(self.charge("globex", name).send().await);
        }
        for operation in admin.find("charge/order-8804").await? {
            admin.acting_as("Dana in finance").act(&operation, Action::Pause).await?;
        }

        // Stuck, since the warehouse may have these parcels, and one with a row behind it.
        for (order, fault) in [(8790, LoseAck), (8791, LoseRequest), (8792, LoseAck)] {
            warehouse.server.script([fault]);
            self.queue(self.parcel("ship", order)).await?;
            self.worker(warehouse).drain().await?;
        }
        self.queue(self.parcel("reroute", 8790)).await?;

        // Unheard; unreadable; and due next month.
        self.queue(self.charge("globex", "refund/order-8650").queue()).await?;
        self.queue(self.charge("acme", "charge/order-8700").queue()).await?;
        rusqlite::Connection::open(&self.database)?.execute_batch(
            "UPDATE onceward_outbox_requests SET request = 'damaged'
             WHERE id = (SELECT max(id) FROM onceward_outbox_requests)",
        )?;
        self.worker(payments).drain().await?;
        for plan in 1..=60 {
            let renewal = self.charge("initech", &format!("renew/plan-{plan}"));
            self.queue(renewal.queue().delay(30 * DAY)).await?;
        }

        // Waiting, behind an open circuit breaker.
        mail.server.keep_failing(StatusBefore(StatusCode::UNAUTHORIZED));
        for order in 8760..8790 {
            let email = mail.client.post("/v1/emails").operation(format!("receipt/order-{order}"));
            self.queue(email.json(&json!({ "to": "ada@example.com", "order": order })).queue())
                .await?;
        }
        Ok(())
    }

    /// Runs the workers, and takes an order now and then.
    pub async fn trade(&self) -> Result<(), BoxError> {
        let work = async |provider| {
            Ok(self.worker(provider).run_until(std::future::pending::<()>()).await?)
        };
        let orders = async {
            for order in 9000_usize.. {
                let charge = self.charge(TENANTS[order % 2], &format!("charge/order-{order}"));
                if rand::random_ratio(1, 8) {
                    self.payments.server.script([StatusBefore(StatusCode::PAYMENT_REQUIRED)]);
                }
                self.queue(charge.queue()).await?;
                tokio::time::sleep(Duration::from_millis(rand::random_range(0..600))).await;
            }
            Ok::<_, BoxError>(())
        };
        tokio::try_join!(work(&self.payments), work(&self.warehouse), work(&self.mail), orders)?;
        Ok(())
    }

    fn worker(&self, provider: &Provider) -> Worker {
        let worker = provider.client.worker(self.outbox.clone()).all_scopes();
        worker.on_outcome(async |delivery: Delivery| match delivery.name().starts_with("refund/") {
            true => Err("no such column: settled_at".into()),
            false => Ok(()),
        })
    }

    fn charge(&self, tenant: &str, name: &str) -> RequestBuilder {
        let request = self.payments.client.scoped(tenant).post("/v1/charges").operation(name);
        request.json(&json!({ "amount": 2000, "currency": "eur", "customer": "cus_4411" }))
    }

    fn parcel(&self, step: &str, order: u32) -> Queued {
        let request = self.warehouse.client.scoped("acme").post("/parcels");
        let parcel = json!({ "order": order, "to": "12 Harbour Road, Leith", "kilograms": 2.4 });
        let request = request.operation(format!("{step}/order-{order}")).json(&parcel);
        request.queue().in_order(format!("order-{order}"))
    }

    async fn queue(&self, row: Queued) -> Result<(), BoxError> {
        Ok(self.outbox.push(row.encode()?).await?)
    }
}
