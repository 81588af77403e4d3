// Asks for the page again every second, and changes only what differs, so that focus, selection and scrolling stay.

const EVERY_MS = 1000;
const PATIENCE_MS = 10_000;

/**
 * Makes `old` look like `fresh`, whose nodes it may take.
 * @param {ChildNode} old
 * @param {ChildNode} fresh
 * @returns {void}
 */
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element) || old.tagName !== fresh.tagName || old.id !== fresh.id) {
    old.replaceWith(fresh);
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const [before, after] = [[...old.childNodes], [...fresh.childNodes]];
  for (const [index, child] of before.entries()) {
    const twin = after[index];
    if (twin) patch(child, twin);
    else child.remove();
  }
  old.append(...after.slice(before.length));
}

/** @returns {Promise<void>} */
async function refresh() {
  const text = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) })
    .then((response) => (response.ok ? response.text() : null))
    .catch(() => null);
  document.getElementById("offline")?.toggleAttribute("hidden", text !== null);
  if (text === null) return;
  const page = new DOMParser().parseFromString(text, "text/html");
  for (const old of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(old.id);
    if (fresh) patch(old, fresh);
  }
}

(async () => {
  for (;;) {
    await new Promise((resume) => setTimeout(resume, EVERY_MS));
    if (!document.hidden) await refresh();
  }
})();
