// Formats, tables and the curve. Text only ever enters the page as text nodes.

const MAX_TABLE_ROWS = 200;
const DAY_NS = 86_400e9;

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
export const milliseconds = (seconds) => (seconds == null ? "–" : `${whole(seconds * 1000)} ms`);
export const dateTime = (ns) => new Date(ns / 1e6).toISOString().slice(0, 19).replace("T", " ");
export const moment = (ns, nowNs) => (nowNs - ns < DAY_NS ? dateTime(ns).slice(11) : dateTime(ns).slice(0, 16));
export const toned = (text, tone) => element("span", tone, text);
export const gain = (value) => toned(signed(value), value >= 0.005 ? "good" : value <= -0.005 ? "bad" : "");

export const facts = (pairs) =>
  pairs.map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value)));

// Each column is [heading, row => text or node, class].
export function fillTable(id, columns, rows, whenEmpty) {
  const section = document.getElementById(id);
  if (!section.querySelector("table")) {
    const headings = columns.map(([heading, , kind]) => element("th", kind, heading));
    const head = element("thead", "", element("tr", "", ...headings));
    section.querySelector("h2").append(element("span", "muted"));
    section.append(element("div", "scroll", element("table", "", head, element("tbody"))));
  }
  const cut = `the first ${MAX_TABLE_ROWS} of ${whole(rows.length)}; filter to see the rest`;
  section.querySelector("h2 span").textContent = rows.length > MAX_TABLE_ROWS ? cut : rows.length ? "" : whenEmpty;
  const line = (row) => element("tr", "", ...columns.map(([, show, kind]) => element("td", kind, show(row))));
  const fresh = element("tbody", "", ...rows.slice(0, MAX_TABLE_ROWS).map(line));
  const shown = section.querySelector("tbody");
  if (!fresh.isEqualNode(shown)) shown.replaceWith(fresh); // so that a selection survives
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// Points are [time, equity, epoch]. The line breaks at each epoch, so that a reset does not look like profit.
export function curve(points) {
  const equities = points.map((point) => point[1]);
  const [low, high] = [Math.min(...equities), Math.max(...equities)];
  const [start, end] = [points[0][0], points.at(-1)[0]];
  let [line, marks, lastEpoch] = ["", "", null];
  for (const [time, equity, epoch] of points) {
    const x = (100 * (time - start)) / (end - start || 1);
    const y = high === low ? 50 : (100 * (high - equity)) / (high - low);
    line += epoch === lastEpoch ? `L${x} ${y}` : `M${x} ${y}h0`;
    if (lastEpoch !== null && epoch !== lastEpoch) marks += `M${x} 0V100`;
    lastEpoch = epoch;
  }
  const label = `Equity, between ${money(low)} and ${money(high)} USDT`;
  const chart = shape(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
    shape("path", { class: "epoch", d: marks }),
    shape("path", { class: "curve", d: line }),
  );
  const levels = element("div", "levels", toned(money(high)), toned(money(low)));
  return element("figure", "", chart, levels, element("div", "", toned(moment(start, end)), toned(moment(end, end))));
}
