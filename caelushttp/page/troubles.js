// What is wrong, where, and since when: a list at the top, and its first line in the header.

const LISTED_TROUBLES = 5;
const LISTED_PAUSED = 8;
// A queue stays listed for a while after it has eased, so that the page does not jump about.
const EASED_SECONDS = 10;

const serverName = s => s.replica ? `${s.host}'s replica ${s.addr}` : s.host;

// strains has the first and the last time of each server's present spell of long or failed waits.
let strains = new Map();

function recordStrains(now) {
  const next = new Map();
  for (const s of now.servers) {
    const spell = strains.get(serverKey(s));
    if (isStrained(s)) {
      const began = new Date(Date.parse(now.time) - 1000 * s.longest_wait_seconds).toISOString();
      next.set(serverKey(s), { first: spell?.first ?? began, last: now.time });
    } else if (spell && secondsBetween(spell.last, now.time) < EASED_SECONDS) {
      next.set(serverKey(s), spell);
    }
  }
  strains = next;
}

function problemTrouble(s, now) {
  const key = serverKey(s), what = `${serverName(s)} is ${problemWord(s)}`;
  if (!hasFault(s)) return { key, tone: "warn", what, why: "the configuration still lists it as a replica" };
  return { key, tone: "bad", what, when: s.problem_at && since(s.problem_at, now), why: s.problem };
}

function queueTrouble(s, now) {
  const spell = strains.get(serverKey(s)), queued = s.waiting - s.paused_waiting;
  const most = now.delayed_schemas.find(x => x.host === s.host && x.waiting > 0 && !x.paused);
  const why = [
    queued > 0 ? `${plural(queued, "caller")} waiting, the oldest for ${duration(s.longest_wait_seconds)}` : "no caller is waiting now",
    most?.schema && `${most.waiting} for ${most.schema}`,
    s.rates.timeouts > s.rates.shed && `${amount(s.rates.timeouts - s.rates.shed)} timed out per second`,
    s.rates.shed > 0 && `${amount(s.rates.shed)} shed per second`,
  ];
  return {
    key: serverKey(s), tone: "warn", kind: "queue", what: `Calls ${spell.last === now.time ? "are" : "were"} queuing for ${serverName(s)}`,
    when: since(spell.first, now), why: why.filter(Boolean).join(" · "),
  };
}

function pauseTrouble({ paused, servers }) {
  const callers = `${plural(sum(servers, "paused_waiting"), "caller")} waiting`;
  const names = paused.slice(0, LISTED_PAUSED).join(", ") + (paused.length > LISTED_PAUSED ? ` and ${paused.length - LISTED_PAUSED} more` : "");
  return paused.length === 1
    ? { key: "paused", tone: "warn", what: `${names} is paused`, why: `${callers} until it is resumed` }
    : { key: "paused", tone: "warn", what: `${paused.length} schemas are paused`, why: `${callers} for ${names}` };
}

function memberTroubles(now) {
  const { member } = now;
  if (!member) return [];
  return [
    !member.linked && {
      key: "link", tone: "warn", what: "This process is cut off from etcd", when: member.link_changed_at && since(member.link_changed_at, now),
      why: [member.link_problem, `it keeps version ${member.version} and its shares`].filter(Boolean).join(" · "),
    },
    member.rejected_version > 0 && {
      key: "version", tone: "warn", what: `Version ${member.rejected_version} of the configuration was not applied`, why: member.rejected_reason,
    },
  ].filter(Boolean);
}

function troublesOf(now) {
  return [
    ...now.servers.filter(hasFault).sort((a, b) => a.replica - b.replica).map(s => problemTrouble(s, now)),
    ...memberTroubles(now),
    ...now.paused.length > 0 ? [pauseTrouble(now)] : [],
    ...now.servers.filter(s => !s.problem && strains.has(serverKey(s))).map(s => queueTrouble(s, now)),
    ...now.servers.filter(s => s.problem && !hasFault(s)).map(s => problemTrouble(s, now)),
  ];
}

function troubleRow(t) {
  return keyed(t.key, el("li", `card ${t.tone} ${t.kind ?? ""}`, el("b", "name", t.what), el("span", "since", t.when), el("span", "name why", t.why)));
}

// calmVerdict claims nothing for a server that has not answered lately.
function calmVerdict(now) {
  if (now.servers.length === 0) return { tone: "faint", text: "No pool is open", detail: "" };
  const unknown = now.servers.filter(s => !answeredRecently(s, now));
  if (unknown.length === 0) return { tone: "good", text: "No problem seen", detail: `Every server has answered in the last ${RECENT_SECONDS} s.` };
  return { tone: "faint", text: `No recent answer from ${plural(unknown.length, "server")}`, detail: unknown.map(serverName).join(", ") };
}

// drawTroubles returns the verdict on the whole fleet.
function drawTroubles(now) {
  const troubles = troublesOf(now), unlisted = troubles.length - LISTED_TROUBLES;
  show("troubles", ...troubles.slice(0, LISTED_TROUBLES).map(troubleRow), unlisted > 0 && el("li", "faint", `and ${unlisted} more, under Hosts`));
  if (troubles.length === 0) return calmVerdict(now);
  const [first] = troubles, more = troubles.length > 1 ? ` · ${plural(troubles.length - 1, "more alert")}` : "";
  return { tone: first.tone, text: first.what + more, detail: [first.when, first.why].filter(Boolean).join(" · ") };
}
