// Who is ahead, and whether that means anything.

import {
  ago, byId, counted, element, fill, fillTable, gain, moment, signed, standingBadge, together, toned, words,
} from "./widgets.js";

const UNDECIDED = "too_little_data";
const TONES = { edge: "good", no_edge: "bad", [UNDECIDED]: "muted" };

const isUnconfirmed = ({ finding, confirmed }) => ![UNDECIDED, confirmed].includes(finding.verdict);
const isEdge = (standing) => standing?.finding.verdict === "edge";

function verdictBadge(standing) {
  if (!standing) return toned("not judged yet", "badge muted");
  const { verdict } = standing.finding;
  if (isUnconfirmed(standing)) return toned(`${words(verdict)}, unconfirmed`, "badge warn");
  return toned(words(verdict), `badge ${TONES[verdict]}`);
}

function explanation(standing, nowNs) {
  if (!standing) return "";
  const { finding, confirmed, since_ns } = standing;
  const cautions = [
    finding.verdict !== confirmed && confirmed !== UNDECIDED && `It was “${words(confirmed)}” before.`,
    isUnconfirmed(standing) && `It has held only since ${moment(since_ns, nowNs)}, and may not last.`,
    ![finding.verdict, ""].includes(finding.latest_epoch) && `Since its last reset or change of settings: ${words(finding.latest_epoch)}.`,
    ...finding.cautions,
  ];
  return together(`${finding.reason} `, toned(`${finding.outlook} `, "muted"), toned(cautions.filter(Boolean).join(" "), "warn"));
}

function lead(rows) {
  const running = rows.filter(({ account }) => account.standing !== "removed");
  if (!running.length) return [];
  const [{ account: first }, second] = running;
  const name = element("strong", "", first.strategy);
  let ahead = [name, first.net_pnl < 0 ? " has lost the least, at " : " is ahead, at ", gain(first.net_pnl), " USDT. "];
  if (!second) ahead = [name, " stands at ", gain(first.net_pnl), " USDT. "];
  else if (second.account.net_pnl === first.net_pnl) ahead = ["No strategy is ahead of the rest. "];
  else if (!Object.keys(first.fills).length) ahead = [name, " is ahead, by not having traded. "];
  const edges = running.filter(({ standing }) => isEdge(standing) && !isUnconfirmed(standing));
  if (edges.length) return [...ahead, `An edge after costs is shown by ${edges.map((row) => row.account.strategy).join(", ")}.`];
  return [...ahead, running.some(({ standing }) => standing) ? "No edge is confirmed." : "Being ahead is not yet an edge."];
}

function footnote({ time_ns, trials, problem }, nowNs) {
  const failure = toned(problem && ` They could not be updated: ${problem}. Run tickpaper report.`, "warn");
  if (!time_ns) return ["The first verdicts come about half a minute after the start.", failure];
  return [
    `An interval is the net PnL, give or take what luck could explain. Verdicts and intervals are those of tickpaper report, as of ${moment(time_ns, nowNs)} (${ago(time_ns, nowNs)}).`,
    ` They allow for looking again and again, and for the ${counted(trials, "set")} of settings tried in this run, but not for any that you tried elsewhere.`,
    " Even so, up to about 1 run in 40 with no edge shows one at some time.",
    failure,
  ];
}

export function showRanking({ ranking, accounts, verdicts, status }, { span }) {
  const standings = new Map(Object.entries(verdicts.strategies));
  const rows = ranking.map((name, index) => ({ place: index + 1, account: accounts.get(name), standing: standings.get(name) }));
  const link = ({ strategy, standing }) => {
    const href = `#${new URLSearchParams(span ? { strategy, span } : { strategy })}`;
    return together(Object.assign(element("a", "", strategy), { href }), " ", standing === "trading" ? "" : standingBadge(standing));
  };
  const interval = (found) => (found?.bets ? `${signed(found.low)} to ${signed(found.high)}` : "");
  fill(byId("lead"), ...lead(rows));
  fillTable("ranking", [
    ["#", (row) => String(row.place), "place muted"],
    ["Strategy", (row) => link(row.account), "name"],
    ["Net PnL", (row) => gain(row.account.net_pnl), "number pnl"],
    ["Verdict", (row) => verdictBadge(row.standing), "verdict"],
    [verdicts.time_ns ? `Interval at ${moment(verdicts.time_ns, status.time_ns)}` : "Interval", (row) => interval(row.standing?.finding), "number"],
    ["Why", (row) => explanation(row.standing, status.time_ns), "prose"],
  ], rows, "No strategies are configured, so the daemon only records.");
  fill(byId("judged"), ...(rows.length ? footnote(verdicts, status.time_ns) : []));
}
