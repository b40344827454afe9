//! An order's way from checkout to its end. Each change of state commits with the requests that it
//! calls for, so a kill leaves both or neither.

use anyhow::Result;
use onceward::{Delivery, Outbox, Outcome};
use sqlx::PgConnection;
use tracing::{info, warn};

use crate::Shop;
use crate::orders::{self, Order, State};
use crate::providers::Payment;
use crate::step::Step;

/// Marks an order as paying and queues its charge, in the caller's transaction. Gives `false` if
/// there is no such open order.
pub async fn check_out(shop: &Shop, tx: &mut PgConnection, id: i64) -> Result<bool> {
    let Some(order) = orders::begin_paying(tx, id).await? else { return Ok(false) };
    queue(shop, tx, Step::Charge, &order).await?;
    Ok(true)
}

/// The handler of all three workers. The acknowledgement fails for an outcome that has been heard,
/// so the transaction commits once.
pub async fn hear(shop: &Shop, delivery: &Delivery) -> Result<()> {
    let mut tx = shop.db.begin().await?;
    sqlx::query(Outbox::POSTGRES_ACKNOWLEDGE).bind(delivery.receipt()).execute(&mut *tx).await?;
    advance(shop, &mut tx, delivery).await?;
    tx.commit().await?;
    shop.outbox.wake();
    Ok(())
}

/// Records how a step ended, and queues what follows from it.
async fn advance(shop: &Shop, tx: &mut PgConnection, delivery: &Delivery) -> Result<()> {
    use Outcome::{Applied, NotApplied, Unknown};
    use State::*;
    use Step::*;

    let (step, id) = Step::parse(delivery.name())?;
    let (outcome, charge_id) = match step {
        Charge | Refund => Payment::outcome(delivery.outcome(), delivery.response()),
        Receipt | Ship => (delivery.outcome(), None),
    };
    let charge_id = charge_id.filter(|_| step == Charge);

    let (state, next): (_, &[Step]) = match (step, outcome) {
        (Charge, Applied) => (Shipping, &[Receipt, Ship]),
        (Charge, NotApplied) => (Declined, &[]),
        (Ship, Applied) => (Shipped, &[]),
        // `NotApplied` is final, so no stalled worker can ship after the refund.
        (Ship, NotApplied) => (Refunding, &[Refund]),
        (Refund, Applied) => (Refunded, &[]),
        (Refund, NotApplied) => (RefundFailed, &[]),

        // Never undo a step on `Unknown`. We hear again once a look-up or a person has settled it.
        (Charge | Ship | Refund, Unknown) => {
            warn!(name = delivery.name(), "outcome unknown");
            return Ok(orders::hold(tx, id).await?);
        }

        // Nothing waits for the receipt.
        (Receipt, Unknown) => return Ok(()),
        (Receipt, _) => return Ok(orders::record_receipt(tx, id, outcome == Applied).await?),
    };

    let order = orders::change_state(tx, id, state, charge_id.as_deref()).await?;
    for &step in next {
        queue(shop, tx, step, &order).await?;
    }
    info!(order = id, state = state.as_str(), "moves on");
    Ok(())
}

async fn queue(shop: &Shop, tx: &mut PgConnection, step: Step, order: &Order) -> Result<()> {
    let request = shop.providers.request(step, order)?;
    let row = request.operation(step.name(order.id)).queue().encode()?;
    sqlx::query(Outbox::POSTGRES_INSERT).bind(row).execute(tx).await?;
    Ok(())
}
