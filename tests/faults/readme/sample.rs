use onceward::{BoxError, Client, Contract, Outcome, SqliteJournal};

async fn charge(secret: &str, order: u64) -> Result<(), BoxError> {
    let stripe = Client::builder("https://api.stripe.com")
        .contract(Contract::stripe())
        .journal(SqliteJournal::open("payments.db").await?)
        .account("my-shop") // so that the secret can be rotated
        .bearer_auth(secret)
        .build()?;

    let charge = stripe.post("/v1/charges").operation(format!("charge/order-{order}"));
    match charge.form(&[("amount", "2000"), ("currency", "usd"), ("source", "tok_visa")]).send().await {
        Ok(response) if response.is_success() => println!("charged: {}", response.text()),
        Ok(response) => println!("not charged: {}", response.status()),
        Err(error) => match error.outcome() {
            Outcome::NotApplied => println!("not charged; try later"),
            Outcome::Applied => println!("charged, but the answer was lost"),
            Outcome::Unknown => println!("hold the order; the same call cannot charge twice"),
        },
    }
    Ok(())
}
