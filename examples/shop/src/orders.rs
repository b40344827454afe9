//! The orders table.

use serde::{Deserialize, Serialize};
use sqlx::postgres::PgRow;
use sqlx::{PgConnection, PgExecutor, Result, Row};

/// Where a handler can move an order, which begins as `open` and then `paying`.
#[derive(Clone, Copy)]
pub enum State {
    Declined,
    Shipping,
    Shipped,
    Refunding,
    Refunded,
    RefundFailed,
}

impl State {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Declined => "declined",
            Self::Shipping => "shipping",
            Self::Shipped => "shipped",
            Self::Refunding => "refunding",
            Self::Refunded => "refunded",
            Self::RefundFailed => "refund failed",
        }
    }
}

#[derive(Deserialize)]
pub struct NewOrder {
    sku: String,
    email: String,
    card: String,
}

#[derive(Serialize)]
pub struct Order {
    pub id: i64,
    pub sku: String,
    pub cents: i64,
    #[serde(skip)]
    pub email: String,
    #[serde(skip)]
    pub card: String,
    #[serde(skip)]
    pub charge_id: Option<String>,
    state: String,
    on_hold: bool,
    receipt_sent: Option<bool>,
}

impl Order {
    fn from_row(row: PgRow) -> Result<Self> {
        Ok(Self {
            id: row.try_get("id")?,
            sku: row.try_get("sku")?,
            cents: row.try_get("cents")?,
            email: row.try_get("email")?,
            card: row.try_get("card")?,
            charge_id: row.try_get("charge_id")?,
            state: row.try_get("state")?,
            on_hold: row.try_get("on_hold")?,
            receipt_sent: row.try_get("receipt_sent")?,
        })
    }
}

/// Adds an open order, and gives its id. Gives `None` if `market_id` has an order already.
pub async fn place(
    db: impl PgExecutor<'_>,
    order: &NewOrder,
    market_id: Option<&str>,
) -> Result<Option<i64>> {
    let insert = "INSERT INTO orders (market_id, sku, cents, email, card)
        VALUES ($1, $2, (SELECT cents FROM products WHERE sku = $2), $3, $4)
        ON CONFLICT (market_id) DO NOTHING RETURNING id";
    let insert = sqlx::query_scalar(insert).bind(market_id);
    insert.bind(&order.sku).bind(&order.email).bind(&order.card).fetch_optional(db).await
}

/// Whether [`place`] failed over the order itself, such as an unknown product, and always will.
pub fn is_invalid(error: &sqlx::Error) -> bool {
    // PostgreSQL's classes "data exception" and "integrity constraint violation".
    let code = error.as_database_error().and_then(|error| error.code());
    code.is_some_and(|code| code.starts_with("22") || code.starts_with("23"))
}

pub async fn find(db: impl PgExecutor<'_>, id: i64) -> Result<Option<Order>> {
    let select = sqlx::query("SELECT * FROM orders WHERE id = $1").bind(id);
    select.try_map(Order::from_row).fetch_optional(db).await
}

/// Gives `None` and changes nothing unless the order is open.
pub async fn begin_paying(tx: &mut PgConnection, id: i64) -> Result<Option<Order>> {
    let update = "UPDATE orders SET state = 'paying' WHERE id = $1 AND state = 'open' RETURNING *";
    sqlx::query(update).bind(id).try_map(Order::from_row).fetch_optional(tx).await
}

/// Moves an order on, and gives it.
pub async fn change_state(
    tx: &mut PgConnection,
    id: i64,
    state: State,
    charge_id: Option<&str>,
) -> Result<Order> {
    let update =
        "UPDATE orders SET state = $2, on_hold = false, charge_id = coalesce($3, charge_id)
        WHERE id = $1 RETURNING *";
    let update = sqlx::query(update).bind(id).bind(state.as_str()).bind(charge_id);
    update.try_map(Order::from_row).fetch_one(tx).await
}

pub async fn hold(db: impl PgExecutor<'_>, id: i64) -> Result<()> {
    sqlx::query("UPDATE orders SET on_hold = true WHERE id = $1").bind(id).execute(db).await?;
    Ok(())
}

pub async fn record_receipt(db: impl PgExecutor<'_>, id: i64, sent: bool) -> Result<()> {
    let update = "UPDATE orders SET receipt_sent = $2 WHERE id = $1";
    sqlx::query(update).bind(id).bind(sent).execute(db).await?;
    Ok(())
}
