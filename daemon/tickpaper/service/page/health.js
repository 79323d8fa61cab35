// The daemon's own state: the badge, the alerts and the feed's totals.

import { byId, dateTime, duration, element, facts, fill, money, toned, whole } from "./widgets.js";

const LISTED_STOPS = 3;
const BRAKES = {
  backlog: "The daemon has fallen behind the feed. No position is opened until it catches up.",
  disk_full: "The disk is nearly full. No position is opened until there is room.",
};

let title = "tickpaper";

function showState(text, tone, alerts) {
  Object.assign(byId("state"), { textContent: text, className: `badge ${tone}` });
  document.title = tone === "bad" ? `${text} · ${title}` : title;
  fill(byId("alerts"), ...alerts.map((alert) => element("li", "", alert)));
}

export const showOffline = () => showState("offline", "bad", ["The daemon does not answer. These figures are old."]);

function alertsOf({ status, alive }) {
  const stopped = status.accounts.filter(({ standing }) => ["halted", "failed"].includes(standing));
  return [
    !alive && "The engine has stalled. These figures are old.",
    ...status.brakes.map((cause) => BRAKES[cause] ?? cause),
    status.connections_open < status.connections_wanted && "Not connected to the exchange. Retrying.",
    status.feed_late && "The feed's delay recently exceeded broker.latency_ms, so paper fills were better than real ones would be.",
    status.refused_reload && `An edit of the config was refused, so the old config is still in use. ${status.refused_reload}`,
    ...status.recipients.map(({ line, problem }) => problem && `No messages reach the URL on line ${line} of notify.urls_file: ${problem}.`),
    ...stopped.slice(0, LISTED_STOPS).map(({ strategy, standing, why }) => `${strategy} ${standing}: ${why}`),
    stopped.length > LISTED_STOPS && `The ranking marks ${stopped.length - LISTED_STOPS} more that have stopped.`,
  ].filter(Boolean);
}

export function showHealth(view) {
  const { status, alive } = view;
  const tradable = status.symbols.filter((symbol) => symbol.tradable);
  const lags = tradable.map((symbol) => symbol.lag_s).sort((a, b) => a - b);
  const [alerts, allTradable] = [alertsOf(view), tradable.length === status.symbols.length];
  title = status.simulated ? "SIMULATED · tickpaper" : "tickpaper";
  if (!alive || !tradable.length) showState(alive ? "no tradable book" : "stalled", "bad", alerts);
  else if (alerts.length) showState("needs attention", "warn", alerts);
  else if (!allTradable) showState(`${tradable.length} of ${status.symbols.length} books tradable`, "warn", alerts);
  else showState("running", "good", alerts);

  byId("simulated").hidden = !status.simulated;
  const uptime = duration(Math.max((status.time_ns - status.started_ns) / 1e9, 2));
  fill(byId("clock"), `${dateTime(status.time_ns)} UTC, up for ${uptime}`);
  fill(byId("overview"), ...facts([
    ["Connections", `${status.connections_open} of ${status.connections_wanted}`],
    ["Tradable books", toned(`${tradable.length} of ${status.symbols.length}`, allTradable ? "" : "bad")],
    ["Messages", whole(status.frames)],
    ["Feed delay", duration(lags[lags.length >> 1])],
    ["Behind the feed by", duration(status.backlog_s)],
    ["Disconnects", whole(status.disconnects)],
    ["Unreadable messages", whole(status.bad_frames)],
    ["Free disk", `${money(status.free_disk_bytes / 1e9)} GB`],
  ]));
}
