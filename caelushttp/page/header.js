// The header: the verdict with its time and its reason, and whether the page is live.

const stateTones = { live: "good", paused: "faint", stale: "bad" };

function drawHeader(state, { tone, text, detail }) {
  document.body.className = state;
  byId("state").className = `dot ${stateTones[state]}`;
  show("state", state);
  byId("verdict").className = tone;
  show("verdict", text);
  show("notice", detail);
  document.title = state === "stale" ? "Stale · Caelus" : tone === "good" ? "Caelus" : `${text} · Caelus`;
}
