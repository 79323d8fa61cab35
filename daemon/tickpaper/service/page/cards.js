// A card for each account: its curve, what it holds, and why it last traded.

import { fillReason, isQuoting, signalReason } from "./tables.js";
import {
  ago, amount, byId, counted, element, facts, fill, gain, money, percent, signed, standingBadge, sum, toned, whole,
} from "./widgets.js";

const LISTED_POSITIONS = 2;

const cards = new Map(); // by strategy. They last, so that a chart keeps its zoom and its cursor

function holdings({ positions, resting, is_portfolio }) {
  const leg = (side, sign) => {
    const held = positions.filter(({ qty }) => qty * sign > 0);
    const value = sum(held.map(({ qty, mark }) => Math.abs(qty) * mark));
    return held.length ? `${side} ${counted(held.length, "symbol")} worth ${whole(value)}` : "";
  };
  const one = ({ qty, symbol }) => `${qty > 0 ? "long" : "short"} ${amount(Math.abs(qty))} ${symbol}`;
  const inLegs = is_portfolio || positions.length > LISTED_POSITIONS;
  const held = (inLegs ? [leg("long", 1), leg("short", -1)] : positions.map(one)).filter(Boolean).join(", ") || "flat";
  const [bids, asks] = ["bids", "asks"].map((side) => sum(resting.map((symbol) => symbol[side]?.orders ?? 0)));
  return bids + asks ? `${held}; ${counted(bids, "bid")} and ${counted(asks, "ask")} resting` : held;
}

function story(account, { fills, signals }, { status, share_read }) {
  const entry = (row, what, why) => element("p", "", toned(`${ago(row.time_ns, status.time_ns)}: `, "muted"), `${what} · `, why);
  const traded = (row) => `${row.side === "buy" ? "bought" : "sold"} ${row.qty} ${row.symbol} at ${amount(row.price)}`;
  const wished = (row) => (isQuoting(row) ? row.symbol : `${row.exposure ? `exposure ${signed(row.exposure)}` : "flat"} in ${row.symbol}`);
  const listed = (entries, none) => element("div", "", ...(entries.length ? entries : [share_read < 1 ? "still reading the history" : none]));
  return facts([
    ["Holds", holdings(account)],
    ...(account.why ? [["Held back by", toned(account.why, "warn")]] : []),
    ["Last fills", listed(fills.map((row) => entry(row, traded(row), fillReason(row))), "none yet")],
    ["Last signal", listed(signals.map((row) => entry(row, wished(row), signalReason(row))), "none yet")],
  ]);
}

function newCard() {
  const parts = { top: element("div"), plot: element("div"), totals: element("dl", "totals"), story: element("dl", "story") };
  return { ...parts, article: element("article", "", ...Object.values(parts)) };
}

function drawCurve(card, { time_ms, equity, epochs_ms, starting_balance }, alone, span) {
  const chart = {
    label: "Equity in USDT",
    series: [{ label: "Equity", colour: "accent", shape: "step", time: time_ms, values: equity }],
    level: span ? null : starting_balance, // far from it, an hour's moves would be a flat line
    marks: epochs_ms,
    height: alone ? 260 : 150,
    controls: alone,
  };
  const look = `${alone} ${span}`;
  if (card.look === look) return card.chart.update(chart);
  card.chart?.destroy();
  return Object.assign(card, { look, chart: timeChart(card.plot, chart) });
}

function showCard(card, account, shown, view) {
  const kind = `${account.kind}${account.is_portfolio ? ", a portfolio" : ""}${account.epoch > 1 ? `, epoch ${account.epoch}` : ""}`;
  fill(
    card.top,
    element("div", "line", element("h3", "", account.strategy), standingBadge(account.standing)),
    element("div", "line", element("span", "pnl", gain(account.net_pnl)), toned("net PnL", "muted"), toned(kind, "kind muted")),
  );
  fill(card.totals, ...facts([
    ["Starting balance", money(shown.curve.starting_balance)],
    ["Fees", money(account.fees)],
    ["Funding", signed(account.funding)],
    ["Drawdown now", percent(account.drawdown)],
    ["Gross exposure", money(account.gross_exposure)],
    ["Fills", whole(sum(account.fills))],
    ["Refused or cut", whole(sum(account.refusals))],
  ]));
  fill(card.story, ...story(account, shown, view));
}

export function showCards(view, { span }) {
  const [holder, wanted] = [byId("accounts"), new Set(view.cards.map(({ strategy }) => strategy))];
  for (const [name, card] of cards) {
    if (wanted.has(name)) continue;
    card.chart.destroy();
    card.article.remove();
    cards.delete(name);
  }
  // By name, since cards that changed places with each change of rank could not be read.
  view.cards.toSorted((a, b) => a.strategy.localeCompare(b.strategy)).forEach((shown, index) => {
    const card = cards.get(shown.strategy) ?? newCard();
    cards.set(shown.strategy, card);
    if (holder.children[index] !== card.article) holder.insertBefore(card.article, holder.children[index] ?? null);
    showCard(card, view.accounts.get(shown.strategy), shown, view);
    drawCurve(card, shown.curve, wanted.size === 1, span);
  });
}
