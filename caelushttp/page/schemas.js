// The two tables of schemas, in the orders that the process gave.

const LISTED_SCHEMAS = 10;

const schemaName = schema => schema ? name(schema, "schema") : el("span", "faint", "no schema");
const countCell = (n, tone = "") => el("td", amount(n) === "0" ? "faint" : tone, amount(n));
const meanCell = seconds => seconds > 0 ? el("td", "", duration(seconds)) : el("td", "faint", "–");

const busyCells = s => [
  countCell(s.statements_per_second), meanCell(s.statements_per_second > 0 ? s.mean_running / s.statements_per_second : 0),
  countCell(s.borrowed), countCell(s.errors_per_second, "bad"),
];
const delayCells = s => [countCell(s.waiting, "warn"), countCell(s.wait_errors_per_second, "bad"), meanCell(s.mean_wait_seconds), countCell(s.borrowed)];

function schemaRow(s, cells) {
  const row = el("tr", "", el("td", "", schemaName(s.schema), s.paused && el("span", "tag warn", "paused"), " ", name(s.host, "faint")), ...cells(s));
  return keyed(JSON.stringify([s.host, s.schema]), row);
}

function drawTable(id, schemas, cells, ifNone) {
  const none = Object.assign(el("td", "empty", ifNone), { colSpan: 5 });
  show(id, ...schemas.slice(0, LISTED_SCHEMAS).map(s => schemaRow(s, cells)), schemas.length === 0 && el("tr", "", none));
  // A table keeps the greatest height that it has had, so that what is below it holds still.
  const card = byId(id).closest(".card");
  card.style.minHeight = `${card.getBoundingClientRect().height}px`;
}

addEventListener("resize", () => document.querySelectorAll(".tables .card").forEach(card => card.style.removeProperty("min-height")));

function drawSchemas(now) {
  drawTable("schemas", now.schemas, busyCells, "No statement since this page was opened.");
  drawTable("delayed", now.delayed_schemas, delayCells, "No call has had to wait lately.");
}
