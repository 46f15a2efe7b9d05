// The fleet as a whole: charts of the last minute, and a line of totals.

const CHART_SECONDS = 60;

const longestWait = now => Math.max(0, ...now.servers.map(s => s.longest_wait_seconds));

// A wait is counted when it ends, so while callers wait and none has ended there is no mean.
function meanWait(now) {
  const ended = fleetRate(now, "waits");
  return ended === 0 && sum(now.servers, "waiting") === 0 ? 0 : fleetRate(now, "wait_seconds") / (ended || NaN);
}

const charts = [
  { title: "Statements per second", fill: "borrowed", format: amount, read: now => fleetRate(now, "statements") },
  { title: "Borrowed connections", fill: "borrowed", format: amount, read: now => sum(now.servers, "borrowed") },
  { title: "Waiting callers", fill: "waiting", format: amount, read: now => sum(now.servers, "waiting") },
  { title: "Mean of the waits", fill: "waiting", format: duration, read: meanWait, note: now => longestWait(now) >= LONG_WAIT_SECONDS && `oldest ${duration(longestWait(now))}` },
  { title: "Errors per second", fill: "failing", format: amount, read: now => now.rates.errors },
].map(chart => ({ ...chart, points: [] }));

function recordCharts(now) {
  const at = Date.parse(now.time) / 1000;
  for (const chart of charts) {
    chart.points = chart.points.filter(p => p.at < at && p.at >= at - CHART_SECONDS);
    chart.points.push({ at, value: chart.read(now) });
  }
}

// stretches splits the points wherever nothing is known.
function stretches(points) {
  const all = [];
  points.forEach((point, i) => {
    const last = points[i - 1];
    if (Number.isNaN(point.value)) return;
    if (!last || Number.isNaN(last.value) || point.at - last.at > GAP_SECONDS) all.push([]);
    all.at(-1).push(point);
  });
  return all;
}

function sparkline(points, peak) {
  const start = points[0].at, width = Math.max(1, points.at(-1).at - start);
  const x = p => (100 * (p.at - start) / width).toFixed(1), y = p => (96 - 90 * p.value / (peak || 1)).toFixed(1);
  const shapes = stretches(points).flatMap(stretch => {
    const line = [stretch[0], ...stretch].map(p => `${x(p)},${y(p)}`).join(" "); // twice, so that a lone point is a dot
    return [svg("polygon", { points: `${x(stretch[0])},100 ${line} ${x(stretch.at(-1))},100` }), svg("polyline", { points: line })];
  });
  return svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" }, ...shapes);
}

function chartCard(chart, now) {
  const value = chart.points.at(-1).value, peak = Math.max(...chart.points.map(p => p.value || 0));
  const note = chart.note?.(now) || peak > 0 && `peak ${chart.format(peak)}`;
  return el("div", `card ${peak > 0 ? chart.fill : "quiet"}`,
    el("h2", "", chart.title),
    el("p", "row", el("b", "", Number.isNaN(value) ? "–" : chart.format(value)), el("span", "faint", note)),
    sparkline(chart.points, peak));
}

function fact(title, hint, counts) {
  const parts = Object.entries(counts).map(([label, n]) => el("span", n > 0 ? "" : "faint", `${amount(n)} ${label}`));
  return Object.assign(el("div", "", el("dt", "", title), el("dd", "", figures(...parts))), { title: hint });
}

function drawCharts(now) {
  const total = key => sum(now.servers, key), cleanups = kind => now.servers.reduce((n, s) => n + (s.cleanups?.[kind] ?? 0), 0);
  show("charts", ...charts.map(chart => chartCard(chart, now)));
  show("facts",
    fact("Failed waits", "Waits for a connection that ran out of time, since the pool opened. A shed call was failed early, as it could not have finished in time.",
      { "timed out": total("timeouts") - total("shed"), shed: total("shed") }),
    fact("Background", "Work that gives way to other callers, now.", { running: total("background"), waiting: total("background_waiting") }),
    fact("Clean-ups", "How sessions that a borrower changed were cleaned, since the pool opened.",
      { undone: cleanups("undo"), reset: cleanups("reset"), retired: cleanups("retire") }),
    fact("Paused", "Schemas whose new calls are held.", { [now.paused.length === 1 ? "schema" : "schemas"]: now.paused.length }));
}

function drawMember({ member }) {
  byId("member").hidden = !member;
  if (!member) return;
  const entry = (title, tone, text) => el("div", "", el("dt", "", title), el("dd", `name ${tone}`, text));
  const rejected = member.rejected_version > 0, changed = member.link_changed_at ? ` since ${clock(member.link_changed_at)}` : "";
  show("member",
    entry("Member", "", member.name),
    entry("Configuration", rejected ? "warn" : "", `version ${member.version}${rejected ? `, not ${member.rejected_version}` : ""}`),
    entry("etcd", member.linked ? "good" : "warn", (member.linked ? "linked" : "cut off") + changed));
}
