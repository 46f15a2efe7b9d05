// Each update is built anew, and then patched into the page, so that what has not
// changed keeps its nodes, and with them its selection and focus.

const byId = id => document.getElementById(id);

// Strings become text nodes, so nothing that the pool reports is read as markup.
function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

// A name wraps and is never cut, since long ones tend to differ only at the end.
const name = (text, className = "") => el("bdi", `name ${className}`, text);

// A line of figures wraps only between them.
const figures = (...parts) => el("span", "figures", ...parts.filter(Boolean).flatMap((part, i) => [i > 0 && " · ", part]));

// A node with a key is followed from one update to the next, wherever it moves.
function keyed(key, node) {
  node.dataset.key = key;
  return node;
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

const inUse = node => node.contains(document.activeElement) || isSelected(node);

function show(id, ...children) {
  patchChildren(byId(id), [...el("div", "", ...children).childNodes]);
}

function patchChildren(parent, wanted) {
  const keyOf = (node, i) => `${node.nodeName} ${node.dataset?.key ?? i}`;
  const old = new Map([...parent.childNodes].map((node, i) => [keyOf(node, i), node]));
  const nodes = wanted.map((node, i) => old.has(keyOf(node, i)) ? patch(old.get(keyOf(node, i)), node) : node);
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();

  // Moving a node would end its selection and focus, so the others move around one that is in use.
  let next = parent.firstChild;
  for (const node of nodes) {
    const stays = node === next || node.parentNode === parent && next && inUse(node) &&
      next.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;
    if (stays) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patch(node, wanted) {
  if (node.isEqualNode(wanted)) return node;
  if (node instanceof Text) return Object.assign(node, { data: wanted.data });
  for (const key of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(key);
    if (value === node.getAttribute(key)) continue;
    if (key === "style") node.style.cssText = value; // the content policy forbids the attribute
    else if (value === null) node.removeAttribute(key);
    else node.setAttribute(key, value);
  }
  patchChildren(node, [...wanted.childNodes]);
  return node;
}
