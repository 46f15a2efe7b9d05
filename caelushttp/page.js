const POLL_MS = 1000;
const PATIENCE_MS = 10000;
const CHART_POINTS = 60;
const MANY_HOSTS = 12;
const LONG_HOLD_SECONDS = 5;

const byId = id => document.getElementById(id);
const sum = (list, key) => list.reduce((total, item) => total + item[key], 0);
const serverKey = s => JSON.stringify([s.host, s.addr, s.replica]);

// Strings become text nodes, so nothing that the pool reports is read as markup.
function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

// A name may be cut to fit, so it is its own tooltip.
function name(tag, text, className = "") {
  return Object.assign(el(tag, `name ${className}`, text), { title: text });
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3, maximumFractionDigits: 1, roundingPriority: "lessPrecision" });
const amount = n => compact.format(n);
const plural = (n, noun) => `${n} ${noun}${n === 1 ? "" : "s"}`;

function duration(seconds) {
  if (seconds === 0) return "0 ms";
  if (seconds < 0.001) return `${amount(seconds * 1e6)} µs`;
  if (seconds < 1) return `${amount(seconds * 1e3)} ms`;
  if (seconds < 120) return `${amount(seconds)} s`;
  if (seconds < 7200) return `${amount(seconds / 60)} min`;
  return `${amount(seconds / 3600)} h`;
}

// Charts

const charts = [
  { title: "Statements per second", fill: "borrowed", format: amount, read: (_, rate) => rate("statements") },
  { title: "Borrowed connections", fill: "borrowed", format: amount, read: servers => sum(servers, "borrowed") },
  { title: "Waiting callers", fill: "waiting", format: amount, read: servers => sum(servers, "waiting") },
  { title: "Mean wait per acquire", fill: "waiting", format: duration, read: (_, rate) => rate("wait_seconds") / (rate("acquires") || 1) },
  { title: "Timeouts per second", fill: "waiting", format: amount, read: (_, rate) => rate("timeouts") },
].map(chart => ({ ...chart, points: [] }));

// Totals are compared server by server, since servers come and go. With nothing
// to compare with, every rate is NaN.
function ratesSince(before, now) {
  const seconds = before ? (Date.parse(now.time) - Date.parse(before.time)) / 1000 : 0;
  if (seconds <= 0) return () => NaN;
  const earlier = new Map(before.servers.map(s => [serverKey(s), s]));
  const growth = (s, key) => Math.max(0, s[key] - (earlier.get(serverKey(s)) ?? s)[key]);
  return key => now.servers.reduce((total, s) => total + growth(s, key), 0) / seconds;
}

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

function sparkline(points, peak) {
  const last = Math.max(1, points.length - 1);
  const line = points.map((v, i) => `${i},${(96 - 90 * v / (peak || 1)).toFixed(1)}`).join(" ");
  return svg("svg", { viewBox: `0 0 ${last} 100`, preserveAspectRatio: "none", "aria-hidden": "true" },
    svg("polygon", { points: points.length > 1 ? `0,100 ${line} ${last},100` : "" }), svg("polyline", { points: line }));
}

function chartCard(chart, value) {
  if (!Number.isNaN(value)) chart.points = [...chart.points, value].slice(-CHART_POINTS);
  const peak = Math.max(0, ...chart.points);
  return el("div", `card ${chart.fill}`,
    el("h3", "", chart.title),
    el("p", "row", el("b", "", Number.isNaN(value) ? "–" : chart.format(value)), peak > 0 && el("span", "faint", `peak ${chart.format(peak)}`)),
    sparkline(chart.points, peak));
}

// Hosts

function bar(s) {
  // A long queue takes half of the bar at most, so that the connections stay visible.
  const parts = { borrowed: s.borrowed, idle: s.idle, unopened: s.max_conns - s.open, waiting: Math.min(s.waiting, s.max_conns) };
  const node = el("div", "bar", ...Object.entries(parts).filter(([, size]) => size > 0).map(([part, size]) => {
    const piece = el("i", part);
    piece.style.flexGrow = size;
    return piece;
  }));
  node.role = "img";
  node.title = `${s.borrowed} borrowed, ${s.idle} idle, ${s.waiting} waiting; max_conns ${s.max_conns}`;
  return node;
}

const queue = s => s.waiting > 0 && el("span", "warn", ` · ${s.waiting} waiting`);
const problem = s => s.problem && el("p", "problem bad", s.problem);

function replicaRow(s) {
  const health = s.problem ? "out of use" : s.replica_lag_seconds > 0 ? `${duration(s.replica_lag_seconds)} behind` : "healthy";
  return el("div", "replica",
    el("p", "row", name("span", `↳ ${s.addr}`, "faint"), el("span", "", el("span", s.problem ? "dot bad" : "dot good", health), queue(s))),
    bar(s), problem(s));
}

function hostCard([primary, ...replicas], rate) {
  const title = name("h3", primary.host);
  title.title = `${primary.host} at ${primary.addr}`;
  if (primary.addr !== primary.host) title.append(el("span", "faint", primary.addr));
  return el("div", primary.problem ? "card host down" : "card host",
    el("div", "row", title, primary.problem ? el("span", "dot bad", "down") : el("span", "faint", Number.isNaN(rate) ? "" : `${amount(rate)}/s`)),
    bar(primary),
    el("p", "figures faint", `${primary.borrowed}/${primary.max_conns} borrowed`, queue(primary) || ` · ${primary.idle} idle`),
    problem(primary), ...replicas.map(replicaRow));
}

function drawHosts(before, now) {
  const hosts = [...Map.groupBy(now.servers, s => s.host).values()];
  const earlier = Map.groupBy(before?.servers ?? [], s => s.host);
  const rate = servers => ratesSince(before && { ...before, servers: earlier.get(servers[0].host) ?? [] }, { ...now, servers })("statements");
  byId("hosts").classList.toggle("many", hosts.length > MANY_HOSTS);
  byId("hosts").replaceChildren(...hosts.map(servers => hostCard(servers, rate(servers))));
  if (hosts.length === 0) byId("hosts").append(el("p", "card empty", "No pool is open."));

  const replicas = now.servers.length - hosts.length, troubled = now.servers.filter(s => s.problem).length;
  byId("summary").replaceChildren(el("span", "",
    plural(hosts.length, "host"), replicas > 0 && ` · ${plural(replicas, "replica")}`,
    ` · ${sum(now.servers, "open")} of ${sum(now.servers, "max_conns")} connections open`,
    troubled > 0 && el("b", "bad", ` · ${plural(troubled, "server")} out of use`)));
}

// Tables

function fillTable(id, rows, whenEmpty) {
  const note = Object.assign(el("td", "empty", whenEmpty), { colSpan: 6 });
  byId(id).replaceChildren(...(rows.length > 0 ? rows : [el("tr", "", note)]));
}

const schemaCell = schema => schema ? name("td", schema) : el("td", "faint", "no schema");
const troubleCell = (n, tone) => el("td", `number ${amount(n) === "0" ? "faint" : tone}`, amount(n));

function schemaRow(s, _, all) {
  const rate = el("td", "number share", amount(s.statements_per_second));
  rate.style.setProperty("--share", `${100 * s.statements_per_second / (all[0].statements_per_second || 1)}%`);
  return el("tr", "", schemaCell(s.schema), name("td", s.host, "faint"), rate,
    el("td", "number", s.statements_per_second > 0 ? duration(s.mean_running / s.statements_per_second) : "–"),
    troubleCell(s.mean_waiting, "warn"), troubleCell(s.errors_per_second, "bad"));
}

// A holder's details stay open from one drawing to the next.
function holderRow(h, opened) {
  const details = el("details", "",
    el("summary", "name", h.sql ? el("code", "", h.sql) : el("span", "faint", "none yet")),
    el("pre", "faint", h.stack || "Set leak_threshold to see where a connection was borrowed."));
  details.dataset.key = serverKey(h) + h.connection_id;
  details.open = opened.has(details.dataset.key);
  const connection = name("td", `${h.host}${h.replica ? " replica" : ""} #${h.connection_id}`, "faint");
  connection.title += ` at ${h.addr}`;
  return el("tr", "",
    el("td", h.held_seconds >= LONG_HOLD_SECONDS ? "number warn" : "number", h.held_seconds < 0.25 ? "< 0.3 s" : duration(h.held_seconds)),
    schemaCell(h.schema), connection,
    h.running ? el("td", "dot good", "running") : el("td", "dot faint", "holding"),
    el("td", "statement", details));
}

function drawTables(now) {
  fillTable("schemas", now.schemas.toSorted((a, b) => b.statements_per_second - a.statements_per_second).map(schemaRow), "No statement since this page was opened.");
  const opened = new Set([...document.querySelectorAll("details[open]")].map(d => d.dataset.key));
  fillTable("holders", now.holders.map(h => holderRow(h, opened)), "No connection is borrowed.");
  byId("held").textContent = now.holders.length > 0 ? `${now.holders.length} borrowed, the longest first` : "";
}

// Polling

const source = new URL(location.href);
source.searchParams.set("format", "json");
let shown, paused = false;

function draw(now) {
  const rate = ratesSince(shown, now);
  byId("charts").replaceChildren(...charts.map(chart => chartCard(chart, chart.read(now.servers, rate))));
  drawHosts(shown, now);
  drawTables(now);
  shown = now;
  showState("good", "live");
}

function showState(tone, text) {
  if (byId("state").textContent !== text) Object.assign(byId("state"), { className: `dot ${tone}`, textContent: text });
  document.body.classList.toggle("stale", tone === "bad");
}

async function refresh() {
  try {
    const reply = await fetch(source, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (!reply.ok) throw new Error(`status ${reply.status}`);
    const now = await reply.json();
    if (!paused) draw(now);
  } catch (error) {
    showState("bad", `no update since ${new Date(shown.time).toLocaleTimeString()}: ${error.message}`);
  }
}

// A hidden tab does not ask, so that a forgotten one lets the counting by schema stop.
async function poll() {
  if (!paused && !document.hidden) await refresh();
  setTimeout(poll, POLL_MS);
}

byId("json").href = source;
byId("pause").addEventListener("click", event => {
  paused = !paused;
  event.target.textContent = paused ? "Resume" : "Pause";
  showState("faint", paused ? "paused" : "resuming");
});
draw(JSON.parse(byId("first").textContent));
setTimeout(poll, POLL_MS);
