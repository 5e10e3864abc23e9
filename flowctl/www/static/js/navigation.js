// Links and filter forms that change part of the page: `data-swap` reloads the frame they are in,
// `data-filter` does so as a form is filled in, and `data-panel` opens a task beside the page.
// A swap replaces the history's entry, unless its link has `data-push`.

import { abandonLoads, load } from "./frames.js";
import { closePanel, isPanelOpen, openPanel } from "./panel.js";
import { report, whenUp } from "./server.js";

const TYPING_MS = 150;
const main = document.getElementById("main");
let typing = 0;

export const isPlainClick = (event) =>
  !(event.defaultPrevented || event.button || event.metaKey || event.ctrlKey || event.shiftKey);

async function swap(frame, url, push = false) {
  if (frame !== main) delete frame.dataset.held;
  try {
    if (!(await load(frame, url))) return location.assign(url);
  } catch (error) {
    return report(error);
  }
  if (frame === main && isPanelOpen()) return;
  if (push) history.pushState({ panel: history.state?.panel && history.state.panel + 1 }, "", url);
  else history.replaceState(history.state, "", url);
}

function onClick(event) {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.querySelector("summary").contains(event.target)) menu.open = false;
  }
  if (event.target.closest("[data-close-panel]")) return closePanel();
  const link = event.target.closest("a[href]:not([data-dialog], [download])");
  if (!link || !isPlainClick(event)) return;
  const url = new URL(link.getAttribute("href"), location).href;
  const way = link.closest("[data-swap], [data-panel], [data-leave]")?.dataset;
  if (!way || "leave" in way) {
    const leaves = url.startsWith(`${location.origin}/`) && !link.matches("[target], [href^='#']");
    return leaves && whenUp(event, () => location.assign(url));
  }
  event.preventDefault();
  if ("swap" in way) swap(link.closest("[data-src]"), url, "push" in link.dataset);
  else openPanel(url, link);
}

function filter(form) {
  const url = new URL(form.getAttribute("action"), location);
  const fields = new FormData(form);
  if (form.matches("[method=post]")) {
    fields.set("preview", "1");
    return load(form, url, { method: "POST", body: fields }).catch(() => {});
  }
  url.search = new URLSearchParams([...fields].filter(([, value]) => value));
  const frame = form.closest("[data-src]");
  delete frame.dataset.held; // the form may have chosen another run
  swap(frame, url.href);
}

function onInput({ target }) {
  clearTimeout(typing);
  if (!target.form?.matches("[data-filter]")) return;
  const typed = target.matches("textarea, input:not([type=checkbox], [type=radio])");
  typing = setTimeout(() => filter(target.form), typed ? TYPING_MS : 0);
}

function onSubmit(event) {
  const form = event.target;
  if (!form.matches("[data-filter]")) return;
  clearTimeout(typing);
  // A preview that came after the form's answer would wipe a refusal.
  if (form.matches("[method=post]")) return abandonLoads(form);
  event.preventDefault();
  filter(form);
}

function onKey(event) {
  const inField = event.target.matches("input, textarea, select");
  if (document.querySelector("dialog[open]")) return;
  if (event.key === "Escape") {
    const menu = document.querySelector(".menu[open]");
    if (menu) menu.open = false;
    else if (isPanelOpen() && !(inField && event.target.value)) closePanel();
  } else if (event.key === "/" && !inField) {
    const search = document.querySelector("input[type=search]");
    if (search) event.preventDefault();
    search?.focus();
  }
}

export function startNavigation() {
  document.addEventListener("click", onClick);
  document.addEventListener("input", onInput);
  document.addEventListener("keydown", onKey);
  document.addEventListener("submit", onSubmit);
}
