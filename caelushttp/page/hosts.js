// A card for each host, with its primary and its replicas.

const MANY_HOSTS = 12;
// RECENT_SECONDS is how long an answer from a server lets the page call it healthy.
const RECENT_SECONDS = 5;

const problemWords = { unreachable: "down", silent: "not answering", sick: "running no statements", refused: "refusing logins", full: "out of connections", lag: "out of use", promoted: "now the primary" };
const problemWord = s => problemWords[s.problem_kind] ?? "out of use";
// A replica that was promoted is the primary's server, so its state is only news.
const hasFault = s => s.problem !== "" && s.problem_kind !== "promoted";
const answeredRecently = (s, now) => s.checked_at !== null && secondsBetween(s.checked_at, now.time) <= RECENT_SECONDS;

function health(s, now) {
  if (s.problem) return el("b", `health dot ${hasFault(s) ? "bad" : "warn"}`, problemWord(s));
  if (!answeredRecently(s, now)) return el("span", "health dot unknown", "not known");
  if (isStrained(s)) return el("span", "health dot warn", "queuing");
  return el("span", "health dot good", s.replica_lag_seconds > 0 ? `${duration(s.replica_lag_seconds)} behind` : "healthy");
}

function bar(s) {
  // A long queue takes half of the bar at most, so that the connections stay visible.
  const parts = { borrowed: s.borrowed, idle: s.idle, unopened: s.max_conns - s.open, waiting: Math.min(s.waiting, s.max_conns) };
  const node = el("div", "bar", ...Object.entries(parts).filter(([, size]) => size > 0).map(([part, size]) => {
    const piece = el("i", part);
    piece.style.flexGrow = size;
    return piece;
  }));
  node.ariaHidden = "true"; // the figures below it say the same
  return node;
}

function serverBlock(s, now) {
  const title = s.replica
    ? el("span", "faint", "replica ", name(s.addr))
    : el("h3", "", name(s.host), s.addr !== s.host && " ", s.addr !== s.host && name(s.addr, "faint"));
  const counts = figures(
    el("span", "", `${s.borrowed}/${s.max_conns} borrowed`), el("span", "", `${s.idle} idle`),
    el("span", s.waiting > 0 ? "warn" : "", `${s.waiting} waiting`));
  const more = figures(
    el("span", "rate", `${Number.isNaN(s.rates.statements) ? "–" : amount(s.rates.statements)} stmts/s`),
    s.total_conns > 0 ? el("span", "", `share ${s.share} of ${s.total_conns}`) : s.max_conns_auto && el("span", "", "cap is auto"),
    s.background > 0 && el("span", "", `${s.background} background`),
    s.shed > 0 && el("span", s.rates.shed > 0 ? "warn" : "", `${amount(s.shed)} shed`));
  return keyed(serverKey(s), el("div", s.replica ? "server replica" : "server",
    el("div", "row", title, health(s, now)), bar(s),
    el("p", "faint", counts), el("p", "faint", more),
    hasFault(s) && el("p", "problem bad", el("span", "", s.problem), s.problem_at && el("span", "since", since(s.problem_at, now)))));
}

// A primary's problem weighs more than a replica's.
const gravity = servers => Math.max(...servers.map(s => !hasFault(s) ? 0 : s.replica ? 1 : 2));

function hostCard(servers, now) {
  const tone = ["", " impaired", " down"][gravity(servers)];
  return keyed(servers[0].host, el("div", `card host${tone}`, ...servers.map(s => serverBlock(s, now))));
}

function drawHosts(now) {
  const hosts = [...Map.groupBy(now.servers, s => s.host).values()].sort((a, b) => gravity(b) - gravity(a));
  byId("hosts").classList.toggle("many", hosts.length > MANY_HOSTS);
  show("hosts", ...hosts.map(servers => hostCard(servers, now)), hosts.length === 0 && el("p", "card empty", "No pool is open."));

  const replicas = now.servers.length - hosts.length;
  show("summary", plural(hosts.length, "host"), replicas > 0 && ` · ${plural(replicas, "replica")}`,
    ` · ${sum(now.servers, "open")} of ${sum(now.servers, "max_conns")} connections open`);
}
