// Polls the daemon and has each part of the page drawn. The filters live in the address, so they survive a reload.

import { showCards } from "./cards.js";
import { showHealth, showOffline } from "./health.js";
import { showRanking } from "./ranking.js";
import { showTables } from "./tables.js";
import { byId, whole } from "./widgets.js";

const POLL_MS = 2000;
const WHILE_READING_MS = 200;
const PATIENCE_MS = 10_000;

const form = document.querySelector("form");

function offer(strategies) {
  const offered = new Set([...form.strategy.options].map((option) => option.value));
  for (const name of strategies) if (!offered.has(name)) form.strategy.add(new Option(name, name));
}

function filters() {
  const chosen = { strategy: form.strategy.value, symbol: form.symbol.value.trim().toUpperCase(), span: form.span.value };
  return [chosen, new URLSearchParams(Object.entries(chosen).filter(([, value]) => value))];
}

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  offer([given.get("strategy") ?? ""]);
  for (const field of form.elements) field.value = given.get(field.name) ?? "";
}

function whatIsLeftOut({ share_read, cards, ranking }, { strategy }) {
  if (share_read < 1) return `Reading the run's history, newest first: ${whole(Math.floor(100 * share_read))}%.`;
  if (strategy) return cards.length ? "" : "There is no such strategy.";
  return cards.length < ranking.length ? `The first ${cards.length} of ${ranking.length}. Choose one to see it.` : "";
}

function show(view, chosen) {
  offer(view.ranking.toSorted());
  view.accounts = new Map(view.status.accounts.map((account) => [account.strategy, account]));
  byId("partial").textContent = whatIsLeftOut(view, chosen);
  showHealth(view);
  showRanking(view, chosen);
  showCards(view, chosen);
  showTables(view, chosen);
}

let latestRequest = 0;

async function refresh() {
  const request = ++latestRequest;
  const [chosen, query] = filters();
  const view = await fetch(`status.json?${query}`, { signal: AbortSignal.timeout(PATIENCE_MS) })
    .then((response) => (response.ok ? response.json() : null))
    .catch(() => null);
  if (request !== latestRequest) return view;
  document.body.classList.toggle("offline", !view);
  if (view) show(view, chosen);
  else showOffline();
  return view;
}

async function poll() {
  let view = null;
  try {
    if (!document.hidden) view = await refresh();
  } finally {
    setTimeout(poll, view?.share_read < 1 ? WHILE_READING_MS : POLL_MS);
  }
}

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", () => {
  history.replaceState(null, "", `#${filters()[1]}`);
  refresh();
});
addEventListener("hashchange", async () => {
  readAddress();
  await refresh();
  if (form.strategy.value) form.scrollIntoView();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
readAddress();
poll();
