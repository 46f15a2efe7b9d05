// Showing and copying a statement.

const BRIEF_LENGTH = 240;
const CLAUSE_LENGTH = 80;

// brief shortens each main clause, so that a long list of columns hides neither the tables nor the condition.
function brief(sql) {
  if (sql.length <= BRIEF_LENGTH) return sql;
  const clip = clause => clause.length > CLAUSE_LENGTH ? `${clause.slice(0, CLAUSE_LENGTH).toWellFormed()} …` : clause;
  const clauses = sql.split(/ (?=(?:FROM|WHERE)\b)/i).map(clip);
  return (clauses.length > 4 ? [clauses[0], "…", ...clauses.slice(-2)] : clauses).join(" ");
}

// copyText reports whether it succeeded. A page on plain HTTP has no navigator.clipboard, unless it is on localhost.
async function copyText(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text).then(() => true, () => false);
  const fill = event => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return copied;
}
