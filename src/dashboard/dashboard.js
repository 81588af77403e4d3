// Asks for the page again every second, and changes only what differs, so that focus, selection and scrolling stay.

const EVERY_MS = 1000;
const PATIENCE_MS = 10_000;
let latestRequest = 0;

/**
 * Whether the node has the focus, or a part of the selection. Moving or removing it would lose that.
 * @param {Node} node
 * @returns {boolean}
 */
function isInUse(node) {
  return isSelected(node) || node.contains(document.activeElement);
}

/**
 * @param {Node} node
 * @returns {boolean}
 */
function isSelected(node) {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}

/**
 * Two nodes with one key are versions of the same thing. Among several, the first stands for the first.
 * @param {Node} node
 * @returns {string}
 */
function keyOf(node) {
  return node instanceof Element ? `${node.tagName}#${node.id}` : node.nodeName;
}

/**
 * Makes `old` look like `fresh`, whose nodes it may take.
 * @param {Node} old
 * @param {Node} fresh
 * @returns {void}
 */
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (!isSelected(old)) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const beingRead = rowsBeingRead(old);
  const [anchor] = beingRead;
  const before = anchor ? offset(anchor, old) : 0;
  patchChildren(old, fresh, beingRead);
  if (anchor) old.scrollTop += offset(anchor, old) - before;
}

/**
 * @param {Element} old
 * @param {Element} fresh
 * @param {Node[]} beingRead These stay, even if newer lines have pushed them off the list.
 * @returns {void}
 */
function patchChildren(old, fresh, beingRead) {
  const unmatched = Map.groupBy([...old.childNodes], keyOf);
  const wanted = [...fresh.childNodes].map((child) => {
    const twin = unmatched.get(keyOf(child))?.shift();
    if (twin) patch(twin, child);
    return twin ?? child;
  });
  for (const gone of [...unmatched.values()].flat()) {
    if (!beingRead.includes(gone)) gone.remove();
  }
  let next = old.firstChild;
  for (const child of wanted) {
    if (child === next || (child.parentNode === old && isInUse(child))) next = child.nextSibling;
    else old.insertBefore(child, next);
  }
}

/**
 * The rows in view, of a feed that is scrolled or has a selection. They are to stay where they are on the screen.
 * @param {Element} list
 * @returns {Element[]}
 */
function rowsBeingRead(list) {
  if (!list.matches(".feed") || (list.scrollTop === 0 && !isSelected(list))) return [];
  return [...list.children].filter((row) => {
    const top = offset(row, list);
    return isSelected(row) || (top + row.clientHeight > 0 && top < list.clientHeight);
  });
}

/**
 * How far below the list's upper edge the row is shown.
 * @param {Element} row
 * @param {Element} list
 * @returns {number}
 */
function offset(row, list) {
  return row.getBoundingClientRect().top - list.getBoundingClientRect().top;
}

/** @returns {Promise<void>} */
async function refresh() {
  const request = ++latestRequest;
  const text = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) })
    .then((response) => (response.ok ? response.text() : null))
    .catch(() => null);
  if (request !== latestRequest) return;
  document.getElementById("offline")?.toggleAttribute("hidden", text !== null);
  if (text === null) return;
  const page = new DOMParser().parseFromString(text, "text/html");
  for (const old of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(old.id);
    if (fresh) patch(old, fresh);
  }
}

/**
 * @param {string} address
 * @returns {Promise<void>}
 */
async function press(address) {
  const refusal = await fetch(address, { method: "POST" })
    .then((response) => (response.ok ? "" : response.text()))
    .catch(() => "Braid did not answer, so that may not have been done.");
  const line = document.getElementById("refusal");
  line?.replaceChildren(refusal);
  line?.toggleAttribute("hidden", refusal === "");
  await refresh();
}

document.addEventListener("click", async ({ target }) => {
  if (target instanceof HTMLButtonElement && target.dataset.address) await press(target.dataset.address);
});

document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement) target.form?.submit();
});

(async () => {
  for (;;) {
    await new Promise((resume) => setTimeout(resume, EVERY_MS));
    if (!document.hidden) await refresh();
  }
})();
