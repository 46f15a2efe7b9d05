// The list of borrowed connections.

const LISTED_HOLDERS = 200;
const LONG_HOLD_SECONDS = 5;
// STILL_MS is how long the list keeps its order after the pointer has moved or clicked in it.
const STILL_MS = 2000;
const COPIED_MS = 2000;

// A row is one statement of one borrower, so its text never changes under the reader.
// It is { key, holder, ended, open, copyResult }.
let rows = [], rowsMade = 0, borrowed = 0;
let firstEnded; // the row before which the ranking stops
const pointer = { activeAt: 0, pressed: false, onButton: false };

const holderKey = h => JSON.stringify([serverKey(h), h.connection_id, h.schema, h.sql]);
const nodeOf = row => byId("holders").querySelector(`[data-key="${row.key}"]`);
const isKept = row => row.open || nodeOf(row) !== null && inUse(nodeOf(row));
const isStill = () => pointer.pressed || pointer.onButton || Date.now() - pointer.activeAt < STILL_MS;

function actions(row) {
  const button = (action, label, about) => Object.assign(el("button", action, label), { type: "button", ariaLabel: `${label}: ${about} #${row.holder.connection_id}` });
  const more = Object.assign(button("more", row.open ? "Less" : "More", "details of connection"), { ariaExpanded: String(row.open) });
  return el("p", "actions", row.holder.sql && keyed("copy", button("copy", row.copyResult ?? "Copy", "SQL of connection")), keyed("more", more));
}

function holderRow(row) {
  const h = row.holder, state = row.ended ? ["unknown", "ended"] : h.running ? ["good", "running"] : ["faint", "holding"];
  const held = h.held_seconds < 0.25 ? "< 0.3 s" : duration(h.held_seconds);
  return keyed(row.key, el("li", row.ended ? "holder ended" : "holder",
    el("p", "about",
      el("b", !row.ended && h.held_seconds >= LONG_HOLD_SECONDS ? "held warn" : "held", row.ended ? "–" : held),
      el("span", `state dot ${state[0]}`, state[1]), schemaName(h.schema),
      el("span", "where faint", name(serverName(h)), " ", el("span", "id", `#${h.connection_id}`))),
    el("p", "sql", h.sql ? el("code", "", row.open ? h.sql : brief(h.sql)) : el("span", "faint", "no statement yet")),
    actions(row),
    row.open && el("pre", "faint", `Connection ${h.connection_id} to ${h.addr}\n`, h.stack || "Set leak_threshold to see where a connection was borrowed.")));
}

// followHolders brings the rows up to date, and returns those of the present holders, the longest first.
function followHolders(holders) {
  const earlier = new Map(rows.filter(row => !row.ended).map(row => [holderKey(row.holder), row]));
  for (const row of rows) row.ended = true;
  return holders.map(holder => {
    const row = earlier.get(holderKey(holder));
    earlier.delete(holderKey(holder));
    const sameBorrower = row && holder.held_seconds >= row.holder.held_seconds;
    return Object.assign(sameBorrower ? row : { key: ++rowsMade, open: false }, { holder, ended: false });
  });
}

// The order holds still under the pointer, or a click could land on another row. Otherwise a
// row that has ended leaves the ranking, and stays below it while the reader is busy with it.
function drawHolders(now) {
  const kept = new Set(rows.filter(isKept)), ranked = followHolders(now.holders);
  borrowed = ranked.length;
  if (isStill() && rows.length > 0) return drawRows();
  const reading = rows.map(nodeOf).find(node => inUse(node) && isInView(node));
  rows = [...ranked.filter((row, rank) => rank < LISTED_HOLDERS || kept.has(row)), ...rows.filter(row => row.ended && kept.has(row))];
  firstEnded = rows.find(row => row.ended);
  drawRows();
  if (reading && !isInView(reading)) reading.scrollIntoView({ block: "nearest" });
}

function isInView(node) {
  const box = node.getBoundingClientRect(), list = byId("holders").getBoundingClientRect();
  return box.bottom > Math.max(list.top, 0) && box.top < Math.min(list.bottom, innerHeight);
}

function drawRows() {
  const divider = keyed("divider", el("li", "divider", "Ended, and kept while you read"));
  show("holders", rows[0] === firstEnded && keyed("none", el("li", "empty", "No connection is borrowed.")),
    ...rows.flatMap(row => row === firstEnded ? [divider, holderRow(row)] : [holderRow(row)]));
  const order = borrowed > LISTED_HOLDERS ? `the longest ${LISTED_HOLDERS}; all are in the JSON` : "the longest first";
  show("held", `${borrowed} borrowed, ${isStill() ? "held still while you point" : order}`);
}

async function copyRow(row) {
  row.copyResult = await copyText(row.holder.sql) ? "Copied" : "Failed";
  show("announcement", `${row.copyResult}: SQL of connection #${row.holder.connection_id}`);
  drawRows();
  setTimeout(() => {
    delete row.copyResult;
    drawRows();
  }, COPIED_MS);
}

byId("holders").addEventListener("click", ({ target }) => {
  const row = rows.find(row => nodeOf(row).contains(target));
  pointer.onButton = false;
  if (target.matches(".copy")) copyRow(row);
  if (target.matches(".more")) {
    row.open = !row.open;
    drawRows();
  }
});
for (const type of ["pointermove", "pointerdown", "pointerup"]) {
  byId("holders").addEventListener(type, event => {
    Object.assign(pointer, { activeAt: Date.now(), pressed: event.buttons > 0, onButton: event.target.matches("button") });
  });
}
byId("holders").addEventListener("pointerleave", () => Object.assign(pointer, { activeAt: 0, pressed: false, onButton: false }));

// Left to itself, a triple click selects on into the next row.
byId("holders").addEventListener("mousedown", event => {
  const statement = event.target.closest(".sql");
  if (!statement || event.detail < 3) return;
  event.preventDefault();
  getSelection().selectAllChildren(statement);
});
