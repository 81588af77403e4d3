// Sends the page's forms, and keeps its blocks current without losing what is being typed.

const main = document.querySelector("main");
const drafts = (block) => [...block.querySelectorAll("textarea")].filter((it) => it.value !== it.defaultValue);
let latest = 0;

// Moves drafts, the caret and open sections from a block to its new version.
function replace(old, block) {
  const focused = document.activeElement;
  const areas = new Set([...drafts(old), ...old.querySelectorAll("textarea:focus")]);
  const twin = (area) => block.querySelector(`#${area.id}`);
  if (!drafts(old).every(twin)) return old;
  const [before, after] = [old, block].map((it) => it.querySelectorAll("details"));
  if (before.length === after.length) after.forEach((it, index) => (it.open = before[index].open));
  old.replaceWith(block);
  for (const area of areas) {
    const next = twin(area);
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

async function refresh() {
  const mine = ++latest;
  const text = await fetch(location.pathname).then((it) => (it.ok ? it.text() : null)).catch(() => null);
  if (mine !== latest) return;
  document.getElementById("offline").hidden = text !== null;
  if (text === null) return;
  const blocks = [...new DOMParser().parseFromString(text, "text/html").querySelector("main").children];
  const ids = new Set(blocks.map((block) => block.id));
  for (const old of [...main.children]) if (!ids.has(old.id) && !drafts(old).length) old.remove();
  let previous;
  for (const block of blocks) {
    const old = document.getElementById(block.id);
    if (!old) previous.after(block);
    previous = !old ? block : old.dataset.revision === block.dataset.revision ? old : replace(old, block);
  }
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { target: form, submitter } = event;
  const body = new URLSearchParams(new FormData(form, submitter));
  body.set("as", document.getElementById("actor").value);
  const output = form.querySelector("output");
  submitter.disabled = true;
  try {
    const response = await fetch(form.dataset.target, { method: "POST", body });
    const text = await response.text();
    output.value = response.ok ? "" : text;
    // Only a form's main button sends its text. Close and Resolve leave a draft where it is.
    if (response.ok && submitter.classList.contains("primary")) {
      form.reset();
      form.closest("details")?.removeAttribute("open");
      if (text) location.assign(text);
    }
  } catch {
    output.value = "The demo is not answering. Your text is still here.";
  }
  submitter.disabled = false;
  await refresh();
});

document.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (key === "Enter" && (ctrlKey || metaKey)) target.form?.querySelector(".primary")?.click();
});

(async () => {
  for (;;) {
    await new Promise((resume) => setTimeout(resume, 600));
    if (!document.hidden) await refresh();
  }
})();
