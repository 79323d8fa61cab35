// Formats and tables. Text only ever enters the page as text nodes.

const MAX_TABLE_ROWS = 200;
const UNITS = [["days", 86_400], ["h", 3600], ["min", 60], ["s", 1]];

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const formatter = (options) => {
  const format = new Intl.NumberFormat("en-US", options).format;
  return (value) => (value == null ? "–" : format(value));
};
const cents = { minimumFractionDigits: 2, maximumFractionDigits: 2 };
export const money = formatter(cents);
export const signed = formatter({ ...cents, signDisplay: "exceptZero" });
export const amount = formatter({ maximumSignificantDigits: 8 });
export const figure = formatter({ minimumFractionDigits: 3, maximumFractionDigits: 3 });
export const whole = formatter({ maximumFractionDigits: 0 });
export const percent = formatter({ ...cents, style: "percent" });
export const sum = (numbers) => Object.values(numbers).reduce((total, number) => total + number, 0);
export const counted = (count, noun) => `${whole(count)} ${noun}${Math.round(count) === 1 ? "" : "s"}`;
export const words = (name) => name.replaceAll("_", " ");

export function duration(seconds) {
  if (seconds == null) return "–";
  const [unit, length] = UNITS.find(([, each]) => Math.abs(seconds) >= 2 * each) ?? ["ms", 0.001];
  return `${whole(seconds / length)} ${unit}`;
}

export const dateTime = (ns) => new Date(ns / 1e6).toISOString().slice(0, 19).replace("T", " ");
const isSameDay = (ns, otherNs) => dateTime(ns).slice(0, 10) === dateTime(otherNs).slice(0, 10);
export const moment = (ns, nowNs) => (isSameDay(ns, nowNs) ? dateTime(ns).slice(11) : dateTime(ns).slice(0, 16));
export const ago = (ns, nowNs) => (nowNs - ns < 2e9 ? "just now" : `${duration((nowNs - ns) / 1e9)} ago`);

export const byId = (id) => document.getElementById(id);
export const toned = (text, tone) => element("span", tone, text);
export const together = (...parts) => element("span", "", ...parts);
export const gain = (value) => toned(signed(value), value >= 0.005 ? "good" : value <= -0.005 ? "bad" : "");

const STANDING_TONES = { trading: "good", paused: "warn", halted: "bad", failed: "bad", removed: "muted" };
export const standingBadge = (standing) => toned(standing, `badge ${STANDING_TONES[standing]}`);

export const facts = (pairs) =>
  pairs.map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value)));

// Changes only what differs, so that a selection, the focus and a click under way survive a poll.
export function fill(holder, ...children) {
  const fresh = [...element("div", "", ...children).childNodes];
  while (holder.childNodes.length > fresh.length) holder.lastChild.remove();
  fresh.forEach((node, index) => {
    const shown = holder.childNodes[index];
    if (!shown) holder.append(node);
    else if (shown.isEqualNode(node)) return;
    else if (shown.cloneNode().isEqualNode(node.cloneNode())) fill(shown, ...node.childNodes);
    else shown.replaceWith(node);
  });
}

// Each column is [heading, row => text or node, class]. On a phone, a cell carries its own heading.
export function fillTable(id, columns, rows, whenEmpty) {
  const holder = document.querySelector(`#${id} .table`);
  if (!rows.length) return fill(holder, element("p", "muted", whenEmpty));
  const line = (row) => element("tr", "", ...columns.map(([heading, show, kind]) => {
    const cell = element("td", kind, show(row));
    cell.dataset.heading = heading;
    return cell;
  }));
  const head = element("thead", "", element("tr", "", ...columns.map(([heading, , kind]) => element("th", kind, heading))));
  const table = element("table", "", head, element("tbody", "", ...rows.slice(0, MAX_TABLE_ROWS).map(line)));
  const cut = element("p", "muted", `The first ${MAX_TABLE_ROWS} of ${whole(rows.length)}. Filter to see the rest.`);
  return fill(holder, ...(rows.length > MAX_TABLE_ROWS ? [cut, table] : [table]));
}
