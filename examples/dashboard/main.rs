//! The operator's page, on a made-up shop that has operations in every state.
//!
//!     cargo run --example dashboard --features ui

mod shop;

use onceward::ui::Ui;
use onceward::{Admin, BoxError};
use tokio::net::TcpListener;

use self::shop::Shop;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let directory = tempfile::tempdir()?;
    let shop = Shop::open(directory.path()).await?;
    let admin = Admin::new(&shop.journal).with_outbox(shop.outbox.clone());
    shop.have_a_bad_day(&admin).await?;

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let page = Ui::new(admin.acting_as("you")).allow_actions().show_bodies();
    let (page, url) = page.with_token(listener.local_addr()?);
    println!("{url}");
    eprintln!("Open that address. Ctrl-C stops the shop, and deletes its files.");

    tokio::select! {
        served = axum::serve(listener, axum::Router::new().fallback_service(page)) => served?,
        traded = shop.trade() => traded?,
        stopped = tokio::signal::ctrl_c() => stopped?,
    }
    Ok(())
}
