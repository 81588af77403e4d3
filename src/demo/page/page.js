// Sends the page's forms, and keeps its blocks current without losing what is being typed.

const REFRESH_MS = 600;
const CONTROLS = "a, button, input, select, summary, textarea";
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
 * The drafts that keep their block on the page. One in an editor that was closed again has been given up.
 * @param {Element} block
 * @returns {HTMLTextAreaElement[]}
 */
function openDrafts(block) {
  return drafts(block).filter((it) => !it.closest("details:not([open])"));
}

/**
 * The control in `block` that stands for one in its old version. Hide becomes Unhide in the same place, for example.
 * @param {Element} control
 * @param {Element} old
 * @param {Element} block
 * @returns {Element}
 */
function twinOf(control, old, block) {
  const [before, after] = [old, block].map((it) => [...it.querySelectorAll(CONTROLS)]);
  if (control.id) return after.find((it) => it.id === control.id) ?? block;
  const [from, to] = [before, after].map((all) => all.filter((it) => it.tagName === control.tagName));
  return (from.length === to.length && to[from.indexOf(control)]) || block;
}

/**
 * Moves drafts, open sections, the focus and the caret from a block to its new version.
 * @param {Element} old
 * @param {Element} block
 * @returns {Element} Whichever of the two is now on the page.
 */
function replace(old, block) {
  if (openDrafts(old).some((area) => twinOf(area, old, block) === block)) return old;
  const [before, after] = [old, block].map((it) => it.querySelectorAll("details"));
  if (before.length === after.length) after.forEach((it, index) => (it.open = before[index].open));
  for (const area of drafts(old)) {
    const twin = twinOf(area, old, block);
    if (twin instanceof HTMLTextAreaElement) twin.value = area.value;
  }
  for (const editor of old.querySelectorAll("details[open] textarea")) {
    twinOf(editor, old, block).closest("details")?.setAttribute("open", "");
  }
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  old.replaceWith(block);
  const next = focused && twinOf(focused, old, block);
  if (next instanceof HTMLElement) next.focus({ preventScroll: true });
  if (next instanceof HTMLTextAreaElement && focused instanceof HTMLTextAreaElement) {
    next.setSelectionRange(focused.selectionStart, focused.selectionEnd);
  }
  return block;
}

/**
 * Takes a block off the page. If it has the focus, the block that moves into its place gets it.
 * @param {Element} block
 */
function remove(block) {
  const next = block.nextElementSibling;
  if (block.contains(document.activeElement) && next instanceof HTMLElement) next.focus({ preventScroll: true });
  block.remove();
}

function showActor() {
  const login = part(document, "#actor", HTMLSelectElement).value;
  for (const name of document.querySelectorAll(".actor strong")) {
    if (name.textContent !== login) name.textContent = login;
  }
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
  const gone = [...main.children].filter((old) => !ids.has(old.id) && !openDrafts(old).length);
  gone.forEach(remove);
  /** @type {Element | undefined} */
  let previous;
  for (const block of blocks) {
    const old = document.getElementById(block.id);
    if (!old) previous?.after(block);
    const isCurrent = old?.dataset.revision === block.getAttribute("data-revision");
    previous = !old ? block : isCurrent ? old : replace(old, block);
  }
  showActor();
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
  // Disabling the button would take the focus from it.
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  try {
    const response = await fetch(form.dataset.target ?? "", { method: "POST", body });
    const text = await response.text();
    output.value = response.ok ? "" : text;
    if (response.ok) tidy(form, button);
    if (response.ok && text) location.assign(text);
  } catch {
    output.value = "The demo is not answering. Your text is still here.";
  }
  form.ariaBusy = null;
  await refresh();
}

/**
 * Clears what an action has used up. Only a form's main button sends its text, so Close and Resolve leave a draft.
 * @param {HTMLFormElement} form
 * @param {HTMLButtonElement} button
 */
function tidy(form, button) {
  if (button.value === "delete") form.closest("article")?.querySelectorAll("form").forEach((it) => it.reset());
  if (!button.classList.contains("primary")) return;
  form.reset();
  const section = form.closest("details");
  if (!section) return;
  if (section.contains(document.activeElement)) part(section, "summary", HTMLElement).focus();
  section.open = false;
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

// The first click of two may already have moved another comment's Delete under the pointer.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target instanceof HTMLButtonElement) event.preventDefault();
});

document.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (key !== "Enter" || !(ctrlKey || metaKey) || !(target instanceof HTMLTextAreaElement) || !target.form) return;
  part(target.form, ".primary", HTMLButtonElement).click();
});

const actor = part(document, "#actor", HTMLSelectElement);
actor.value = sessionStorage.getItem("actor") ?? actor.value;
actor.addEventListener("change", () => {
  sessionStorage.setItem("actor", actor.value);
  showActor();
});
showActor();

setTimeout(watch, REFRESH_MS);
