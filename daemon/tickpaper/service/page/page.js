// Polls the daemon and draws what it says.

import {
  amount, curve, dateTime, element, facts, figure, fillTable, gain, milliseconds, moment, money, percent, signed,
  toned, whole,
} from "./widgets.js";

const POLL_MS = 2000;
const PATIENCE_MS = 10_000;
const STANDING_TONES = { trading: "good", paused: "warn", halted: "bad", failed: "bad", removed: "muted" };
const LEVEL_TONES = { info: "muted", warning: "warn", error: "bad" };
const BRAKES = {
  backlog: "The daemon has fallen behind the feed. No position is opened until it catches up.",
  disk_full: "The disk is nearly full. No position is opened until there is room.",
};

const byId = (id) => document.getElementById(id);
const sum = (numbers) => Object.values(numbers).reduce((total, number) => total + number, 0);
const STRATEGY = ["Strategy", (row) => row.strategy];
const SYMBOL = ["Symbol", (row) => row.symbol];

function showState(text, tone, alerts) {
  Object.assign(byId("state"), { textContent: text, className: `badge ${tone}` });
  byId("alerts").replaceChildren(...alerts.map((alert) => element("li", "", alert)));
}

function showHealth({ status, alive }) {
  const tradable = status.symbols.filter((symbol) => symbol.tradable);
  const lags = tradable.map((symbol) => symbol.lag_s).sort((a, b) => a - b);
  const lag = lags[lags.length >> 1];
  const alerts = status.brakes.map((cause) => BRAKES[cause] ?? cause);
  if (!alive) alerts.push("The engine has stalled. These figures are old.");
  if (status.connections_open < status.connections_wanted) alerts.push("Not connected to the exchange. Retrying.");
  if (lag > status.configured_latency_s) alerts.push("The feed's delay exceeds broker.latency_ms, so fills are too kind.");
  for (const { strategy, standing, why } of status.accounts) {
    if (STANDING_TONES[standing] === "bad") alerts.push(`${strategy} ${standing}: ${why}`);
  }
  const allTradable = tradable.length === status.symbols.length;
  if (!alive || !tradable.length) showState(alive ? "no tradable book" : "stalled", "bad", alerts);
  else if (alerts.length || !allTradable) showState("needs attention", "warn", alerts);
  else showState("running", "good", alerts);

  byId("simulated").hidden = !status.simulated;
  document.title = status.simulated ? "SIMULATED · tickpaper" : "tickpaper";
  byId("clock").textContent = `${dateTime(status.time_ns)} UTC, up since ${moment(status.started_ns, status.time_ns)}`;
  byId("overview").replaceChildren(...facts([
    ["Connections", `${status.connections_open} of ${status.connections_wanted}`],
    ["Tradable books", toned(`${tradable.length} of ${status.symbols.length}`, allTradable ? "" : "bad")],
    ["Frames", whole(status.frames)],
    ["Feed delay", milliseconds(lag)],
    ["Backlog", milliseconds(status.backlog_s)],
    ["Disconnects", whole(status.disconnects)],
    ["Bad frames", whole(status.bad_frames)],
    ["Free disk", `${money(status.free_disk_bytes / 1e9)} GB`],
  ]));
}

function accountCard(account, points) {
  const name = Object.assign(element("h3", "", account.strategy), { title: account.strategy });
  const kind = toned(`${account.kind}, epoch ${account.epoch}`, "kind muted");
  const standing = toned(account.standing, `badge ${STANDING_TONES[account.standing]}`);
  const pnl = [element("span", "pnl", gain(account.net_pnl)), toned("net PnL", "muted")];
  return element(
    "article",
    "",
    element("div", "line", name, kind, standing),
    element("div", "line", ...pnl, toned(`equity ${money(account.equity)}`)),
    curve(points),
    element("dl", "", ...facts([
      ["Fees", money(account.fees)],
      ["Funding", signed(account.funding)],
      ["Drawdown", percent(account.drawdown)],
      ["Gross exposure", money(account.gross_exposure)],
      ["Fills", whole(sum(account.fills))],
      ["Refusals", whole(sum(account.refusals))],
    ])),
  );
}

function showAccounts({ status, curves }, accounts) {
  const offered = new Set([...byId("strategy").options].map((option) => option.value));
  for (const { strategy } of status.accounts) {
    if (!offered.has(strategy)) byId("strategy").add(new Option(strategy, strategy));
  }
  const past = new Map(Object.entries(curves));
  const cards = accounts.map((account) => {
    const earlier = (past.get(account.strategy) ?? []).filter(([time]) => time < status.time_ns);
    return accountCard(account, [...earlier, [status.time_ns, account.equity, account.epoch]]);
  });
  const recording = element("article", "muted", "No strategies are configured, so the daemon only records.");
  byId("accounts").replaceChildren(...(cards.length ? cards : [recording]));
}

function showHoldings(accounts, matches) {
  const positions = accounts.flatMap(({ strategy, positions }) => positions.map((held) => ({ strategy, ...held })));
  fillTable("positions", [
    STRATEGY,
    SYMBOL,
    ["Side", (row) => (row.qty > 0 ? "long" : "short")],
    ["Size", (row) => amount(Math.abs(row.qty)), "number"],
    ["Entry", (row) => amount(row.entry_price), "number"],
    ["Mark", (row) => amount(row.mark), "number"],
    ["Unrealised", (row) => gain(row.unrealised_pnl), "number"],
  ], positions.filter(matches), "none");

  const models = accounts.flatMap(({ strategy, models }) =>
    Object.entries(models).map(([symbol, health]) => ({ ...health, strategy, symbol })));
  fillTable("models", [
    STRATEGY,
    SYMBOL,
    ["Log loss", (row) => toned(figure(row.log_loss), row.log_loss > row.prior_log_loss ? "bad" : ""), "number"],
    ["Prior's", (row) => figure(row.prior_log_loss), "number"],
    ["Confidence", (row) => figure(row.confidence), "number"],
    ["Edge before costs, bps", (row) => signed(row.edge_bps), "number"],
  ], models.filter(matches), "no model reports");
}

function showFeed(symbols) {
  const gates = (row) => Object.entries(row.gates).map(([name, { scale }]) => `${name} ${money(scale)}`);
  fillTable("feed", [
    SYMBOL,
    ["Book", (row) => (row.tradable ? toned("tradable", "good") : toned("not tradable", "bad"))],
    ["Mid", (row) => amount(row.mid || null), "number"],
    ["Age", (row) => milliseconds(row.book_age_s), "number"],
    ["Delay", (row) => milliseconds(row.lag_s), "number"],
    ["Resyncs", (row) => whole(row.resyncs), "number"],
    ["Drift", (row) => money(row.feature_drift), "number"],
    ["Gates", (row) => gates(row).join(", ") || "–", "prose"],
  ], symbols.sort((a, b) => a.tradable - b.tradable), "no symbols");
}

function showJournal({ status, signals, fills, notices }) {
  const time = ["Time", (row) => moment(row.time_ns, status.time_ns)];
  const heldBack = (row) => toned(row.held_back_by && ` held back: ${row.held_back_by}`, "warn");
  fillTable("signals", [
    time,
    STRATEGY,
    SYMBOL,
    ["Exposure", (row) => signed(row.exposure), "number"],
    ["Confidence", (row) => money(row.confidence), "number"],
    ["Reason", (row) => element("span", "", row.reason, heldBack(row)), "prose"],
  ], signals, "none lately");
  fillTable("fills", [
    time,
    STRATEGY,
    SYMBOL,
    ["Fill", (row) => `${row.side} ${row.qty}`],
    ["Price", (row) => amount(row.price), "number"],
    ["Fee", (row) => `${figure(row.fee)} ${row.liquidity}`, "number"],
    ["Reason", (row) => row.reason || row.purpose, "prose"],
  ], fills, "none lately");
  fillTable("notices", [
    time,
    ["Event", (row) => toned(row.event, LEVEL_TONES[row.level])],
    ["Detail", (row) => [row.strategy, row.symbol, row.detail].filter(Boolean).join(" · "), "prose"],
  ], notices, "none lately");
}

function show(view, { strategy, symbol }) {
  const accounts = view.status.accounts.filter((account) => !strategy || account.strategy === strategy);
  const matches = (row) => row.symbol.includes(symbol);
  showHealth(view);
  showAccounts(view, accounts);
  showHoldings(accounts, matches);
  showFeed(view.status.symbols.filter(matches));
  showJournal(view);
}

let latestRequest = 0;

async function refresh() {
  const request = ++latestRequest;
  const symbol = byId("symbol").value.trim().toUpperCase();
  const chosen = { strategy: byId("strategy").value, symbol, span: byId("span").value };
  const view = await fetch(`status.json?${new URLSearchParams(chosen)}`, { signal: AbortSignal.timeout(PATIENCE_MS) })
    .then((response) => (response.ok ? response.json() : null))
    .catch(() => null);
  if (request !== latestRequest) return;
  document.body.classList.toggle("offline", !view);
  if (view) show(view, chosen);
  else showState("offline", "bad", ["The daemon does not answer. These figures are old."]);
}

async function poll() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

document.querySelector("form").addEventListener("input", refresh);
document.querySelector("form").addEventListener("submit", (event) => event.preventDefault());
poll();
