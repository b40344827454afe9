//! The operator's page over HTTP: its guards, and its forms. tests/browser has it in a browser.

use std::process::Stdio;

use onceward::testing::ServerFault;
use onceward::ui::{Person, Ui};
use onceward::{Admin, MemoryJournal, Outcome, Url};
use reqwest::{Method, RequestBuilder};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use super::{CARD, HOUR, Shop};
use crate::support::clients::{builder, isolated};

struct Page {
    address: Url,
    cookie: String,
    _server: Option<Child>,
}

fn http() -> reqwest::Client {
    isolated(reqwest::Client::builder()).build().unwrap()
}

async fn send(request: RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

/// The text between the first `before` and the next quote.
fn quoted(html: &str, before: &str) -> String {
    let rest = html.split_once(before).unwrap_or_else(|| panic!("no {before} in {html}")).1;
    rest.split('"').next().unwrap().replace("&amp;", "&")
}

fn field(html: &str, name: &'static str) -> (&'static str, String) {
    (name, quoted(html, &format!("name=\"{name}\" value=\"")))
}

impl Page {
    async fn start(shop: &Shop, flags: &[&str]) -> Self {
        let mut server =
            shop.command(&[&["ui"], flags].concat()).stdout(Stdio::piped()).spawn().unwrap();
        let first = BufReader::new(server.stdout.take().unwrap()).lines().next_line().await;
        let address: Url = first.unwrap().unwrap().parse().unwrap();
        assert_eq!(address.host_str(), Some("127.0.0.1"));
        let opened = http().get(address.clone()).send().await.unwrap();
        let cookie = opened.headers()["set-cookie"].to_str().unwrap();
        assert!(opened.status() == 200 && cookie.contains("HttpOnly"));
        Self { address, cookie: cookie.split(';').next().unwrap().into(), _server: Some(server) }
    }

    fn request(&self, method: Method, query: &str) -> RequestBuilder {
        http().request(method, self.address.join(query).unwrap()).header("cookie", &self.cookie)
    }

    async fn get(&self, query: &str) -> String {
        let (status, html) = send(self.request(Method::GET, query)).await;
        assert_eq!(status, 200, "{query}: {html}");
        html
    }

    async fn post(&self, query: &str, form: &[(&str, String)]) -> (u16, String) {
        send(self.request(Method::POST, query).header("sec-fetch-site", "same-origin").form(form))
            .await
    }

    /// By the search box, as a person would. Gives its address too.
    async fn open(&self, name: &str) -> (String, String) {
        let search = serde_urlencoded::to_string([("view", "list"), ("name", name)]).unwrap();
        let link = quoted(&self.get(&format!("?{search}")).await, "class=\"first\"><a href=\"");
        (self.get(&link).await, link)
    }
}

fn finding(html: &str, found: &str) -> [(&'static str, String); 3] {
    [field(html, "revision"), ("found", found.into()), ("note", "ticket 4411".into())]
}

#[tokio::test]
async fn a_stuck_row_is_found_and_settled_and_a_stale_form_changes_nothing() {
    for shop in Shop::of_every_kind().await {
        shop.stick("ship/1").await;
        let page = Page::start(&shop, &["--allow-actions", "--show-bodies"]).await;
        assert!(page.get("?").await.contains("1 operation needs a person"));
        let (early, link) = page.open("ship/1").await;
        assert!(early.contains(CARD) && early.contains("Attempt: connection lost"), "{early}");
        let (status, html) = page.post(&link, &finding(&early, "not_applied")).await;
        assert!(status == 409 && html.contains("may still be on its way; look again in"), "{html}");

        shop.database.age_records(HOUR).await;
        assert_eq!(page.post(&link, &finding(&early, "not_applied")).await.0, 409);
        let fresh = page.get(&link).await;
        let (status, html) = page.post(&link, &finding(&fresh, "applied")).await;
        assert!(status == 200 && html.contains("Resolved as applied by ada"), "{html}");
        let pause = [field(&fresh, "revision"), ("action", "pause".into())];
        for stale in [&finding(&fresh, "not_applied")[..], &pause] {
            let (status, html) = page.post(&link, stale).await;
            assert!(status == 409 && html.contains("It has changed since you opened it"), "{html}");
        }

        assert_eq!((shop.drain().await, shop.server.effects()), (vec![Outcome::Applied], 1));
        assert!(page.get(&link).await.contains("The provider applied it."));
        assert!(page.get("?").await.contains("Nothing needs a person"));
    }
}

#[tokio::test]
async fn the_list_pages_through_rows_and_records_and_gives_each_once() {
    let shop = Shop::new().await;
    let mut expected = vec!["n/in doubt".to_owned()];
    shop.stick(&expected[0]).await;
    for index in 0..120 {
        expected.push(format!("n/{index}"));
        match index < 70 {
            true => shop.queue(&shop.client, &format!("n/{index}"), 1).await,
            false => shop.stick_call(&shop.client, &format!("n/{index}")).await,
        }
    }
    let page = Page::start(&shop, &[]).await;
    let (mut listed, mut next) = (Vec::new(), Some("?view=list".to_owned()));
    while let Some(query) = next {
        let html = page.get(&query).await;
        let names = html.split("<bdi>n/").skip(1).map(|rest| rest.split('<').next().unwrap());
        listed.extend(names.map(|name| format!("n/{name}")));
        next = html.contains("rel=\"next\"").then(|| quoted(&html, "rel=\"next\" href=\""));
    }
    assert_eq!(listed, expected);
}

#[tokio::test]
async fn cancelling_many_takes_only_what_was_counted_and_is_safe() {
    let shop = Shop::new().await;
    shop.stick("in doubt").await;
    for index in 0..20 {
        shop.queue(&shop.client, &format!("renew/{index}"), 1).await;
    }
    let page = Page::start(&shop, &["--allow-actions"]).await;
    let mut html = page.get("?view=many&action=cancel").await;
    assert!(html.contains("Cancel 20 operations?"), "{html}");
    shop.text(&["outbox", "cancel", "renew/3"]).await;
    shop.queue(&shop.client, "newcomer", 1).await;

    while html.contains("method=\"post\"") {
        let progress = ["counted", "newest", "done", "left"].map(|name| field(&html, name));
        html = page.post(&quoted(&html, "method=\"post\" action=\""), &progress).await.1;
    }

    assert!(html.contains("Cancelled 19 of 20 operations"), "{html}");
    assert_eq!(shop.drain().await, [Outcome::NotApplied; 20]);
    assert_eq!(shop.names(&[]).await, json!(["in doubt", "newcomer"]));
}

#[tokio::test]
async fn without_its_token_or_from_another_site_or_host_it_reveals_and_changes_nothing() {
    let shop = Shop::new().await;
    shop.stick("private").await;
    let page = Page::start(&shop, &["--allow-actions", "--host", "ops.example"]).await;
    let (html, link) = page.open("private").await;
    let (form, revision) = (finding(&html, "applied"), shop.revision("private").await);
    let own = ("sec-fetch-site", "same-origin");

    let (name, token) = page.cookie.split_once('=').unwrap();
    for (query, cookie) in [
        (link.clone(), String::new()),
        (format!("{link}&token="), format!("{name}=")),
        (format!("{link}&token={}", &token[1..]), format!("{name}={token}0")),
    ] {
        for method in [Method::GET, Method::POST] {
            let request = http().request(method, page.address.join(&query).unwrap());
            let (status, html) =
                send(request.header("cookie", &cookie).header(own.0, own.1).form(&form)).await;
            assert!(status == 401 && !html.contains("private") && !html.contains(token), "{html}");
        }
    }
    for headers in [
        &[("sec-fetch-site", "cross-site")][..],
        &[("sec-fetch-site", "same-site"), ("sec-fetch-dest", "iframe")],
        &[("origin", "http://other.example")],
        &[("origin", "http://127.0.0.1:1")],
        &[("origin", "null")],
        &[("host", "other.example"), own],
        &[("host", "localhost.other.example"), own],
    ] {
        for method in [Method::GET, Method::POST] {
            let request = page.request(method, &link).form(&form);
            let request =
                headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
            let (status, html) = send(request).await;
            assert!(status == 403 && !html.contains("private"), "{headers:?}: {html}");
        }
    }
    let navigate = |method| {
        let request = page.request(method, &link).header("sec-fetch-site", "cross-site");
        send(request.header("sec-fetch-dest", "document").form(&form))
    };
    assert_eq!((navigate(Method::GET).await.0, navigate(Method::POST).await.0), (200, 403));
    assert_eq!(send(page.request(Method::POST, &link).form(&form)).await.0, 403);
    page.get(&format!("{link}&action=pause&found=applied&note=x&revision={revision}")).await;
    assert_eq!(shop.revision("private").await, revision);

    assert_eq!(
        send(page.request(Method::GET, &link).header("host", "OPS.example:8443")).await.0,
        200
    );
    let from_itself = page
        .request(Method::POST, &link)
        .header("origin", page.address.origin().ascii_serialization());
    assert_eq!(send(from_itself.form(&form)).await.0, 200);
    assert_ne!(shop.revision("private").await, revision);
}

#[tokio::test]
async fn by_default_it_is_read_only_and_shows_no_content() {
    let shop = Shop::new().await;
    shop.stick("a").await;
    shop.queue(&shop.client, "b", 1).await;
    shop.server.answer(onceward::StatusCode::OK, json!({ "card": CARD }));
    assert!(shop.client.post("/parcels").operation("c").send().await.unwrap().is_success());
    let (page, revision) = (Page::start(&shop, &[]).await, shop.revision("a").await);

    for name in ["a", "b", "c"] {
        let html = page.open(name).await.0;
        assert!(![CARD, "Ada", "method=\"post\""].iter().any(|it| html.contains(it)), "{html}");
    }
    let form = [("revision", revision.clone()), ("found", "applied".into()), ("note", "x".into())];
    let (status, html) = page.post(&page.open("a").await.1, &form).await;
    assert!(status == 403 && html.contains("--allow-actions"), "{html}");
    let all = [("counted", "9"), ("newest", "9000000000000000000"), ("done", "0"), ("left", "0")];
    assert_eq!(
        page.post("?view=many&action=cancel", &all.map(|(name, it)| (name, it.into()))).await.0,
        403
    );
    assert_eq!((shop.revision("a").await, shop.drain().await), (revision, vec![]));
}

#[tokio::test]
async fn markup_in_names_bodies_notes_and_addresses_stays_text() {
    const MARKUP: &str = "\"'></textarea></title><img src=x onerror=alert(1)>&amp;#?";
    let shop = Shop::new().await;
    let request = shop.client.scoped(MARKUP).post("/parcels").operation(MARKUP).body(MARKUP);
    let row = request.header("x-label", MARKUP).queue().context(MARKUP).in_order(MARKUP);
    shop.database.commit([row.encode().unwrap()]).await;
    shop.server.answer_with(|_| {
        http::Response::builder().status(502).header("request-id", MARKUP).body(MARKUP).unwrap()
    });
    let worker = shop.client.worker(shop.database.outbox().await).all_scopes();
    worker.without_handler().drain().await.unwrap();
    let page = Page::start(&shop, &["--allow-actions", "--show-bodies", "--by", MARKUP]).await;

    let (html, link) = page.open(MARKUP).await;
    let field_of = |name| serde_urlencoded::to_string([(name, MARKUP)]).unwrap();
    let mut screens = vec![
        page.get("?").await,
        page.get("?view=list").await,
        page.get("?view=many&action=retry").await,
    ];
    for name in ["scope", "origin", "name", "state", "after", "view"] {
        let view = if name == "view" { "" } else { "view=list&" };
        screens
            .push(send(page.request(Method::GET, &format!("?{view}{}", field_of(name)))).await.1);
    }
    for found in ["not_applied", "applied"] {
        let form = [field(&html, "revision"), ("found", found.into()), ("note", MARKUP.into())];
        screens.push(page.post(&link, &form).await.1);
    }
    for html in screens.into_iter().chain([html]) {
        assert!(html.contains("&lt;img src=x") && !html.contains("<img"), "{html}");
    }
    let headers = page.request(Method::GET, "?").send().await.unwrap().headers().clone();
    let policy = headers["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
}

#[tokio::test]
async fn it_mounts_under_any_path_of_an_app_with_a_journal_alone_and_names_who_is_logged_in() {
    let (shop, journal) = (Shop::new().await, MemoryJournal::new());
    let client = builder(shop.server.url()).journal(&journal).build().unwrap();
    shop.server.script([ServerFault::LoseAck]);
    client.post("/parcels").operation("a").send().await.unwrap_err();
    let app = axum::Router::new()
        .nest_service("/staff/onceward", Ui::new(Admin::new(&journal)).allow_actions())
        .layer(axum::Extension(Person("Grace".into())));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}/staff/onceward", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    let page = Page { address: address.parse().unwrap(), cookie: String::new(), _server: None };

    let (html, link) = page.open("a").await;
    let (status, html) = page.post(&link, &finding(&html, "applied")).await;

    assert!(status == 200 && html.contains("Resolved as applied by Grace"), "{html}");
    assert_eq!(client.status("a").await.unwrap().unwrap().outcome(), Outcome::Applied);
    let (status, html) = send(page.request(Method::GET, &link.replace("name=a", "name=b"))).await;
    assert!(status == 404 && html.contains("Search by its name or key"), "{html}");
}
