//! What happens to the shop, one order at a time, and what must come of it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use onceward::{Action, OperationInfo, OperationState};
use serde_json::json;

use crate::commit::Gate;
use crate::stage::{Stage, until};
use crate::stand_ins::Effect::{self, Charge, Receipt, Refund, Shipment};
use crate::stand_ins::Moment::{self, After, Before};
use crate::stand_ins::{DECLINED_CARD, FAILING_CARD, SOLD_OUT};

const CARD: &str = "tok_visa";
const SOLD: &[Effect] = &[Charge, Receipt, Shipment];

pub async fn play(stage: &mut Stage) -> Result<()> {
    scene("Nothing goes wrong.", plain(stage)).await?;
    scene("/metrics has counted that.", metrics(stage)).await?;
    scene("One card is declined, and another's charge fails.", declined(stage)).await?;
    scene("SIGKILL just before checkout commits.", before_commit(stage)).await?;
    scene("SIGKILL just after checkout commits, with nothing sent.", after_commit(stage)).await?;
    scene("SIGKILL when the card is charged, before the reply.", charged(stage)).await?;
    scene("SIGKILL when the handler has committed, before its row is deleted.", heard_once(stage))
        .await?;
    let lost_reply = without_keys(stage, After(Shipment), 1);
    scene("SIGKILL when the warehouse has shipped. The look-up finds it.", lost_reply).await?;
    let lost_request = without_keys(stage, Before(Shipment), 2);
    scene("SIGKILL before the warehouse ships. The look-up finds none.", lost_request).await?;
    scene("The shipment is refused. SIGKILL when the refund is made.", refunded(stage)).await?;
    scene("SIGKILL before a message is acknowledged. It comes again.", redelivered(stage)).await?;
    scene("Two messages that are no orders come before one that is.", bad_messages(stage)).await?;
    scene("Another charge is queued under a paid order's name, and discarded.", mismatch(stage))
        .await?;
    scene("SIGTERM during a charge. The shop finishes it first.", terminated(stage)).await?;
    println!("\nEvery effect happened once, and the outbox is empty.");
    Ok(())
}

async fn scene(title: &str, scene: impl Future<Output = Result<()>>) -> Result<()> {
    println!("{title}");
    tokio::time::timeout(Duration::from_secs(180), scene).await.context("the scene did not end")?
}

async fn plain(stage: &mut Stage) -> Result<()> {
    let order = stage.place("kettle", CARD).await?;
    let told = stage.check_out(order).await??;
    ensure!(told == "paid" || told == "processing", "the customer was told {told}");
    ensure!(stage.check_out(order).await?.is_err(), "the order was checked out twice");
    stage.expect(order, "shipped", SOLD).await
}

async fn metrics(stage: &mut Stage) -> Result<()> {
    let metrics = stage.get("/metrics").await?;
    let has = |words: &[&str]| metrics.lines().any(|line| words.iter().all(|it| line.contains(it)));
    ensure!(has(&["onceward_calls_total{", r#"outcome="applied""#]), "no call in:\n{metrics}");
    ensure!(has(&["onceward_attempts_total{", r#"status="2xx""#]), "no attempt in:\n{metrics}");
    until(async || Ok(stage.get("/metrics").await?.find("onceward_outbox_rows{"))).await?;
    Ok(())
}

async fn declined(stage: &mut Stage) -> Result<()> {
    for card in [DECLINED_CARD, FAILING_CARD] {
        let order = stage.place("kettle", card).await?;
        let told = stage.check_out(order).await??;
        ensure!(told == "declined" || told == "processing", "the customer was told {told}");
        stage.expect(order, "declined", &[]).await?;
    }
    Ok(())
}

async fn before_commit(stage: &mut Stage) -> Result<()> {
    let order = stage.place("kettle", CARD).await?;
    let gate = kill_in_commit(stage, "paying", order).await?;
    gate.roll_back().await?;
    stage.restart().await?;
    stage.expect(order, "open", &[]).await
}

async fn after_commit(stage: &mut Stage) -> Result<()> {
    let order = stage.place("kettle", CARD).await?;
    kill_in_commit(stage, "paying", order).await?.let_through().await?;
    stage.order_with(&format!("id = {order} AND state = 'paying'")).await?;
    ensure!(stage.providers.requests(order, Charge) == 0, "the charge left before the commit");
    stage.restart().await?;
    stage.expect(order, "shipped", SOLD).await
}

async fn charged(stage: &mut Stage) -> Result<()> {
    let order = kill_at(stage, After(Charge), "kettle").await?;
    stage.expect(order, "shipped", SOLD).await?;
    ensure!(stage.providers.requests(order, Charge) > 1, "the charge was not repeated");
    Ok(())
}

async fn heard_once(stage: &mut Stage) -> Result<()> {
    let order = stage.place("kettle", CARD).await?;
    kill_in_commit(stage, "shipping", order).await?.let_through().await?;
    stage.restart().await?;
    stage.expect(order, "shipped", SOLD).await?;
    let heard = sqlx::query_scalar("SELECT count(*) FROM onceward_outcomes WHERE name = $1");
    let heard: i64 = heard.bind(format!("charge/order-{order}")).fetch_one(&stage.db).await?;
    ensure!(heard == 1, "its ending was heard {heard} times");
    Ok(())
}

async fn without_keys(stage: &mut Stage, moment: Moment, requests: usize) -> Result<()> {
    let order = kill_at(stage, moment, "kettle").await?;
    stage.expect(order, "shipped", SOLD).await?;
    let sent = stage.providers.requests(order, Shipment);
    ensure!(sent == requests, "the shipment was sent {sent} times, not {requests}");
    Ok(())
}

async fn refunded(stage: &mut Stage) -> Result<()> {
    let order = kill_at(stage, After(Refund), SOLD_OUT).await?;
    stage.expect(order, "refunded", &[Charge, Receipt, Refund]).await
}

async fn redelivered(stage: &mut Stage) -> Result<()> {
    let mut gate = Gate::before(&stage.db, "paying").await?;
    stage.publish(&message("m-1", "kettle")).await?;
    gate.reached().await?;
    stage.shop.kill().await?;
    gate.let_through().await?;
    stage.restart().await?;
    stage.shop.logs("has an order already redelivered=true").await?;
    let order = stage.order_with("market_id = 'm-1'").await?;
    stage.expect(order, "shipped", SOLD).await
}

async fn bad_messages(stage: &mut Stage) -> Result<()> {
    for message in [json!("hello"), message("m-2", "unicorn"), message("m-3", "kettle")] {
        stage.publish(&message).await?;
    }
    let order = stage.order_with("market_id = 'm-3'").await?;
    until(async || Ok((stage.messages_in("orders.rejected").await? == 2).then_some(()))).await?;
    stage.expect(order, "shipped", SOLD).await
}

/// Another request under a name that was applied is never sent, and ends as `Unknown`.
async fn mismatch(stage: &mut Stage) -> Result<()> {
    let order = stage.place("kettle", CARD).await?;
    stage.check_out(order).await??;
    stage.order_with(&format!("id = {order} AND state = 'shipped'")).await?;
    let other = stage.payments().await?.post("/v1/charges").form(&[("amount", 1)]);
    let (name, admin) = (format!("charge/order-{order}"), stage.admin().await?);
    stage.outbox.push(other.operation(&name).queue().encode()?).await?;
    let is_stuck = |it: &OperationInfo| it.state() == OperationState::Stuck;
    let stuck = until(async || Ok(admin.find(&name).await?.into_iter().find(is_stuck))).await?;
    admin.act(&stuck, Action::Discard).await?;
    stage.expect(order, "shipped", SOLD).await
}

async fn terminated(stage: &mut Stage) -> Result<()> {
    let order = stage.place("kettle", CARD).await?;
    let charge = stage.providers.hold(After(Charge));
    let customer = stage.check_out(order);
    let charge = charge.await?;
    stage.shop.terminate().await?;
    charge.release();

    let told = customer.await??;
    ensure!(told == "paid" || told == "processing", "the customer was told {told}");
    let status = stage.shop.exit_status().await?;
    ensure!(status.success(), "the shop ended with {status}");
    let mut rows = stage.outbox.rows();
    while let Some(row) = rows.next().await {
        ensure!(!row?.is_leased(), "the shop kept a lease");
    }
    println!("   the customer was told {told}, and the shop ended with {status}");
    stage.restart().await?;
    stage.expect(order, "shipped", SOLD).await
}

/// Checks an order out, and kills the shop while it commits `state`. The commit is still held up.
async fn kill_in_commit(stage: &mut Stage, state: &str, order: i64) -> Result<Gate> {
    let mut gate = Gate::before(&stage.db, state).await?;
    stage.check_out(order);
    gate.reached().await?;
    stage.shop.kill().await?;
    Ok(gate)
}

/// Sends an order as a message, kills the shop when a provider reaches `moment`, and starts it again.
async fn kill_at(stage: &mut Stage, moment: Moment, sku: &str) -> Result<i64> {
    let id = format!("{moment:?}");
    let request = stage.providers.hold(moment);
    stage.publish(&message(&id, sku)).await?;
    let request = request.await?;
    stage.shop.kill().await?;
    drop(request);
    stage.restart().await?;
    stage.order_with(&format!("market_id = '{id}'")).await
}

fn message(id: &str, sku: &str) -> serde_json::Value {
    json!({ "id": id, "sku": sku, "email": "grace@example.com", "card": CARD })
}
