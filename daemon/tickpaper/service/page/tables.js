// The lists under the cards.

import {
  amount, counted, duration, figure, fillTable, gain, moment, money, signed, together, toned, whole, words,
} from "./widgets.js";

const LEVEL_TONES = { info: "muted", warning: "warn", error: "bad" };
const PURPOSES = {
  quote: "its resting quote was taken",
  stop: "its stop was reached",
  trailing_stop: "its trailing stop was reached",
  take_profit: "its target was reached",
  expiry: "its signal expired",
  flatten: "closed by tickpaper flatten",
  reset: "closed by tickpaper reset",
  daily_loss: "closed at the daily loss limit",
  drawdown: "closed at the drawdown limit",
  failure: "closed because the strategy failed",
};

const STRATEGY = ["Strategy", (row) => row.strategy, "name"];
const SYMBOL = ["Symbol", (row) => row.symbol, "plain"];

export function fillReason({ purpose, reason, exposure }) {
  if (purpose !== "signal") return PURPOSES[purpose] ?? words(purpose);
  return reason || toned(exposure == null ? "its signal is no longer kept" : `a signal of ${signed(exposure)}, with no reason given`, "muted");
}

export const isQuoting = ({ reason, exposure }) => reason === "quotes" && !exposure;

export function signalReason(signal) {
  const reason = isQuoting(signal) ? "began to quote" : signal.reason || toned("no reason given", "muted");
  return together(reason, toned(signal.held_back_by && ` (held back: ${signal.held_back_by})`, "warn"));
}

function showHoldings(accounts, matches) {
  const every = (part) => accounts.flatMap((account) => part(account).map((row) => ({ ...row, strategy: account.strategy }))).filter(matches);
  fillTable("positions", [
    STRATEGY,
    SYMBOL,
    ["Position", (row) => `${row.qty > 0 ? "long" : "short"} ${amount(Math.abs(row.qty))}`, "plain"],
    ["Value", (row) => whole(Math.abs(row.qty) * row.mark), "number"],
    ["Entry", (row) => amount(row.entry_price), "number"],
    ["Mark", (row) => amount(row.mark), "number"],
    ["Unrealised", (row) => gain(row.unrealised_pnl), "number"],
  ], every((account) => account.positions), "None.");

  const best = (side, mid) => (side ? together(amount(side.best), toned(` ${signed(1e4 * (side.best / mid - 1))}`, "muted")) : "–");
  const size = (side) => (side ? together(amount(side.qty), toned(` in ${counted(side.orders, "order")}`, "muted")) : "–");
  fillTable("quotes", [
    STRATEGY,
    SYMBOL,
    ["Buying", (row) => size(row.bids), "number"],
    ["Its best bid, bps from mid", (row) => best(row.bids, row.mid), "number"],
    ["Its best ask, bps from mid", (row) => best(row.asks, row.mid), "number"],
    ["Selling", (row) => size(row.asks), "number"],
  ], every((account) => account.resting), "None.");

  fillTable("models", [
    STRATEGY,
    SYMBOL,
    ["Log loss", (row) => toned(figure(row.log_loss), row.log_loss > row.prior_log_loss ? "bad" : ""), "number"],
    ["Log loss of guessing", (row) => figure(row.prior_log_loss), "number"],
    ["Confidence", (row) => figure(row.confidence), "number"],
    ["Edge before costs, bps", (row) => signed(row.edge_bps), "number"],
  ], every(({ models }) => Object.entries(models).map(([symbol, health]) => ({ ...health, symbol }))), "No model has reported a score.");
}

function showFeed(symbols) {
  const gates = (row) => Object.entries(row.gates).map(([name, { scale }]) => `${name} ${money(scale)}`);
  fillTable("feed", [
    SYMBOL,
    ["Book", (row) => (row.tradable ? toned("tradable", "good") : toned("not tradable", "bad")), "plain"],
    ["Mid", (row) => amount(row.mid || null), "number"],
    ["Last update", (row) => duration(row.book_age_s), "number"],
    ["Delay", (row) => duration(row.lag_s), "number"],
    ["Resyncs", (row) => whole(row.resyncs), "number"],
    ["Feature drift, SD", (row) => money(row.feature_drift), "number"],
    ["Gates, 0 is shut", (row) => gates(row).join(", "), "prose"],
  ], symbols.sort((a, b) => a.tradable - b.tradable), "No symbols.");
}

function showJournal({ status, signals, fills, notices, share_read }) {
  const time = ["Time", (row) => moment(row.time_ns, status.time_ns), "plain muted"];
  const none = share_read < 1 ? "Still reading the history." : "None yet.";
  fillTable("fills", [
    time,
    STRATEGY,
    SYMBOL,
    ["Fill", (row) => `${row.side} ${row.qty}`, "plain"],
    ["Price", (row) => amount(row.price), "number"],
    ["Fee", (row) => `${figure(row.fee)} ${row.liquidity}`, "number"],
    ["Reason", fillReason, "prose"],
  ], fills, none);
  fillTable("signals", [
    time,
    STRATEGY,
    SYMBOL,
    ["Exposure", (row) => (isQuoting(row) ? "" : signed(row.exposure)), "number"],
    ["Confidence", (row) => (isQuoting(row) ? "" : money(row.confidence)), "number"],
    ["Reason", signalReason, "prose"],
  ], signals, none);
  fillTable("notices", [
    time,
    ["Event", (row) => toned(words(row.event), LEVEL_TONES[row.level]), "plain"],
    ["Detail", (row) => [row.strategy, row.symbol, row.detail].filter(Boolean).join(" · "), "prose"],
  ], notices, none);
}

export function showTables(view, { strategy, symbol }) {
  const matches = (row) => row.symbol.includes(symbol);
  showHoldings(view.status.accounts.filter((account) => !strategy || account.strategy === strategy), matches);
  showFeed(view.status.symbols.filter(matches));
  showJournal(view);
}
