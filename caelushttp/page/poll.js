// Asking the process, and saying how far the page can be trusted.

const POLL_MS = 1000;
const PATIENCE_MS = 10000;

const source = new URL(location.href);
source.searchParams.set("format", "json");

let latest, heardAt, failure; // the last reply, when it came, and why the request after it failed
let shown, shownAt, verdict; // the same for the reply that is drawn, which Pause holds still
let paused = false;

function receive(reply) {
  [latest, heardAt, failure] = [withRates(latest, reply), Date.now(), ""];
  recordCharts(latest);
  recordStrains(latest);
  if (!paused) draw();
}

function draw() {
  [shown, shownAt] = [latest, heardAt];
  verdict = drawTroubles(shown);
  for (const part of [drawCharts, drawMember, drawHosts, drawSchemas, drawHolders]) part(shown);
}

// drawState goes by the clock, since a frozen process does not fail a request for a long time.
function drawState() {
  const stale = failure !== "" || Date.now() - heardAt > 1000 * GAP_SECONDS;
  const from = `These figures are from ${clock(shown.time)}, ${age((Date.now() - shownAt) / 1000)} ago.`;
  if (stale) drawHeader("stale", { tone: "bad", text: `Stale: ${failure || "the process is not answering"}.`, detail: `${from} Last known: ${verdict.text}` });
  else if (paused) drawHeader("paused", { ...verdict, detail: `Paused. ${from}` });
  else drawHeader("live", verdict);
}

// ask returns a reply, or words for why there is none.
async function ask() {
  try {
    const response = await fetch(source, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (!response.ok) return { why: `the answer was HTTP ${response.status}` };
    const reply = await response.json();
    if (Array.isArray(reply?.servers)) return { reply };
  } catch (error) {
    if (error.name === "TimeoutError") return { why: "the process is not answering" };
    if (error.name !== "SyntaxError") return { why: "the process cannot be reached" };
  }
  return { why: "the answer was not the pool's status" };
}

// A hidden tab does not ask, so that a forgotten one lets the counting by schema stop.
async function poll() {
  if (document.hidden) return document.addEventListener("visibilitychange", poll, { once: true });
  const { reply, why } = await ask();
  setTimeout(poll, POLL_MS);
  if (reply) receive(reply);
  else failure = why;
  drawState();
}

byId("json").href = source;
byId("pause").addEventListener("click", () => {
  paused = !paused;
  show("pause", paused ? "Resume" : "Pause");
  if (!paused) draw();
  drawState();
});
receive(JSON.parse(byId("first").textContent));
drawState();
setInterval(drawState, POLL_MS / 2);
setTimeout(poll, POLL_MS);
