// The operator's main jobs, in a real browser, on the dashboard example. scripts/browser runs this.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { after, before, test } from "node:test";
import { chromium } from "playwright-core";

let shop, browser, context, home;
const complaints = [];

before(async () => {
  shop = spawn(process.env.DASHBOARD, { stdio: ["ignore", "pipe", "inherit"] });
  const [address] = await once(createInterface(shop.stdout), "line");
  home = new URL("/", address).href;
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
  context = await browser.newContext();
  context.on("request", (request) => new URL(request.url()).hostname === "127.0.0.1" || complaints.push(request.url()));
  context.on("console", (message) => /Content Security Policy/.test(message.text()) && complaints.push(message.text()));
  await (await context.newPage()).goto(address);
});

after(async () => {
  await browser?.close();
  shop.kill("SIGINT");
});

async function open(query = "") {
  const page = await context.newPage();
  await page.goto(home + query);
  return page;
}

async function find(name) {
  const page = await open();
  await page.getByRole("searchbox").fill(name);
  await page.keyboard.press("Enter");
  await page.getByRole("link", { name, exact: true }).click();
  await sees(page, "Timeline");
  return page;
}

const sees = (page, text) => page.getByRole("main").getByText(text).first().waitFor();
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();

// For what a worker does in its own time.
async function seesAfterReload(page, text) {
  for (const end = Date.now() + 60_000; Date.now() < end; await page.reload()) {
    if (await page.getByRole("main").getByText(text).count()) return;
    await page.waitForTimeout(100);
  }
  assert.fail(`never saw ${text}`);
}

async function tabTo(page, locator) {
  for (let presses = 0; presses < 40; presses++) {
    await page.keyboard.press("Tab");
    if (await locator.evaluate((it) => it === document.activeElement)) return;
  }
  assert.fail(`the keyboard does not reach ${locator}`);
}

test("the overview says what is stuck and whose, and which breaker is open", async () => {
  const page = await open();
  assert.equal(await page.getByRole("heading", { level: 1 }).innerText(), "6 operations need a person");
  assert.match(await page.getByRole("row", { name: /3 operations/ }).innerText(), /warehouse.example\s+acme\s+stuck/);
  await seesAfterReload(page, /refused.*401/);
});

test("a stuck parcel is resolved from the keyboard alone, and the row behind it then goes", async () => {
  const page = await open();
  for (const name of ["3 operations", "ship/order-8790"]) {
    await tabTo(page, page.getByRole("link", { name }));
    await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
  }
  await sees(page, "12 Harbour Road");
  await sees(page, "Attempt: connection lost");
  await tabTo(page, page.getByRole("radio", { name: /It was applied/ }));
  await page.keyboard.press("Space");
  await page.keyboard.press("Tab");
  await page.keyboard.type("parcel 77 is on the van");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await sees(page, "Resolved as applied by you");
  await sees(page, "parcel 77 is on the van");
  await seesAfterReload(await find("reroute/order-8790"), "The provider applied it.");
});

test("a stale page cannot overwrite a newer decision", async () => {
  const first = await find("ship/order-8791");
  await seesAfterReload(first, "A worker sends it again");
  const stale = await find("ship/order-8791");
  for (const [page, name] of [[first, /It was not applied/], [stale, /It was applied/]]) {
    await page.getByRole("radio", { name }).check();
    await page.getByLabel("Note").fill("asked the warehouse");
    await press(page, "Record finding");
    await sees(page, "Resolved as not applied by you");
  }
  assert.match(await stale.getByRole("alert").innerText(), /Nothing was changed. It has changed since/);
  await seesAfterReload(first, "Attempt: 201 Created");
  assert.equal(await first.getByText("Resolved as applied").count(), 0);
});

test("what is not safe yet says why and for how long", async () => {
  const page = await find("charge/order-8804");
  assert.ok(await page.getByRole("radio", { name: /may still be on its way; look again in \dm/ }).isDisabled());
  assert.ok(await page.getByRole("button", { name: "Retry" }).isDisabled());
  await sees(page, "Paused by Dana in finance");
  await press(page, "Unpause");
  await sees(page, "Unpaused by you");
});

test("filters are kept in the URL, the list pages, and many are cancelled after their count", async () => {
  const page = await open("?view=list");
  await page.getByLabel("State").selectOption("queued");
  await page.getByLabel("Scope", { exact: true }).fill("initech");
  await press(page, "Filter");
  await page.waitForURL(/state=queued.*scope=initech/);
  assert.equal(await page.getByRole("link", { name: /^renew\// }).count(), 50);
  await page.getByRole("link", { name: "Next page" }).click();
  await sees(page, "renew/plan-60");
  assert.equal(await page.getByRole("link", { name: /^renew\// }).count(), 10);

  await page.getByRole("link", { name: "Cancel all…" }).click();
  await press(page, "Cancel 60 operations");
  await sees(page, "Cancelled 60 of 60 operations");
  await seesAfterReload(await find("renew/plan-60"), "It was not applied, and never will be.");
});

test("another site can neither submit a form nor frame the page", async (t) => {
  const target = await find("ship/order-8792");
  const revision = await target.locator("[name=revision]").first().inputValue();
  const html = `<iframe src="${home}"></iframe><form method="post" action="${target.url()}">
    <input name="revision" value="${revision}"><button name="action" value="pause">Win</button></form>`;
  const other = createServer((_, response) => response.setHeader("content-type", "text/html").end(html));
  t.after(() => other.close().closeAllConnections());
  await once(other.listen(0, "127.0.0.1"), "listening");

  const page = await context.newPage();
  await page.goto(`http://127.0.0.1:${other.address().port}/`);
  assert.equal(await page.frames()[1].getByText("a person").count(), 0);
  await press(page, "Win");
  await sees(page, "That request came from another site");
  await target.reload();
  assert.equal(await target.getByText("Paused by").count(), 0);
  complaints.splice(0, Infinity, ...complaints.filter((it) => !/frame-ancestors|^chrome-error|^data:/.test(it)));
});

test("every screen fits a phone, is styled in light and dark, and fetches nothing from elsewhere", async () => {
  for (const page of [await open(), await open("?view=list"), await find("ship/order-8792")]) {
    await page.setViewportSize({ width: 360, height: 740 });
    const backgrounds = new Set(["rgba(0, 0, 0, 0)"]);
    for (const colorScheme of ["light", "dark"]) {
      await page.emulateMedia({ colorScheme });
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), page.url());
      backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
    }
    assert.equal(backgrounds.size, 3);
  }
  assert.deepEqual(complaints, []);
});
