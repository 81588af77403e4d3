// Sends the page's forms, and keeps its blocks current without losing what is being typed.

const REFRESH_MS = 600;
let latest = 0;

/**
 * An element that the page always has.
 * @template {Element} T
 * @param {ParentNode} parent
 * @param {string} selector
 * @param {new () => T} kind
 * @returns {T}
 */
function part(parent, selector, kind) {
  const found = parent.querySelector(selector);
  if (!(found instanceof kind)) throw new Error(`the page has no ${selector}`);
  return found;
}

/**
 * The text areas that have been typed in.
 * @param {Element} block
 * @returns {HTMLTextAreaElement[]}
 */
function drafts(block) {
  return [...block.querySelectorAll("textarea")].filter((it) => it.value !== it.defaultValue);
}

/**
 * Moves drafts, the caret and open sections from a block to its new version.
 * @param {Element} old
 * @param {Element} block
 * @returns {Element} Whichever of the two is now on the page.
 */
function replace(old, block) {
  const focused = document.activeElement;
  const areas = new Set(drafts(old));
  if (focused instanceof HTMLTextAreaElement && old.contains(focused)) areas.add(focused);
  const twins = new Map([...block.querySelectorAll("textarea")].map((it) => [it.id, it]));
  if (!drafts(old).every((area) => twins.has(area.id))) return old;
  const [before, after] = [old, block].map((it) => it.querySelectorAll("details"));
  if (before.length === after.length) after.forEach((it, index) => (it.open = before[index].open));
  old.replaceWith(block);
  for (const area of areas) {
    const next = twins.get(area.id);
    if (!next) continue;
    if (area.value !== area.defaultValue) next.value = area.value;
    next.closest("details")?.setAttribute("open", "");
    if (area === focused) {
      next.focus({ preventScroll: true });
      next.setSelectionRange(area.selectionStart, area.selectionEnd);
    }
  }
  return block;
}

/** @returns {Promise<void>} */
async function refresh() {
  const mine = ++latest;
  const text = await fetch(location.pathname).then((it) => (it.ok ? it.text() : null)).catch(() => null);
  if (mine !== latest) return;
  part(document, "#offline", HTMLElement).hidden = text !== null;
  if (text === null) return;
  const main = part(document, "main", HTMLElement);
  const blocks = [...part(new DOMParser().parseFromString(text, "text/html"), "main", HTMLElement).children];
  const ids = new Set(blocks.map((block) => block.id));
  const gone = [...main.children].filter((old) => !ids.has(old.id) && !drafts(old).length);
  for (const old of gone) old.remove();
  /** @type {Element | undefined} */
  let previous;
  for (const block of blocks) {
    const old = document.getElementById(block.id);
    if (!old) previous?.after(block);
    const isCurrent = old?.dataset.revision === block.getAttribute("data-revision");
    previous = !old ? block : isCurrent ? old : replace(old, block);
  }
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLButtonElement} button
 * @returns {Promise<void>}
 */
async function send(form, button) {
  const body = new URLSearchParams({ as: part(document, "#actor", HTMLSelectElement).value });
  for (const [name, value] of new FormData(form, button)) if (typeof value === "string") body.set(name, value);
  const output = part(form, "output", HTMLOutputElement);
  button.disabled = true;
  try {
    const response = await fetch(form.dataset.target ?? "", { method: "POST", body });
    const text = await response.text();
    output.value = response.ok ? "" : text;
    // Only a form's main button sends its text. Close and Resolve leave a draft where it is.
    if (response.ok && button.classList.contains("primary")) {
      form.reset();
      form.closest("details")?.removeAttribute("open");
      if (text) location.assign(text);
    }
  } catch {
    output.value = "The demo is not answering. Your text is still here.";
  }
  button.disabled = false;
  await refresh();
}

/** @returns {Promise<void>} */
async function watch() {
  if (!document.hidden) await refresh();
  setTimeout(watch, REFRESH_MS);
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { target, submitter } = event;
  if (target instanceof HTMLFormElement && submitter instanceof HTMLButtonElement) await send(target, submitter);
});

document.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (key !== "Enter" || !(ctrlKey || metaKey) || !(target instanceof HTMLTextAreaElement) || !target.form) return;
  part(target.form, ".primary", HTMLButtonElement).click();
});

setTimeout(watch, REFRESH_MS);
