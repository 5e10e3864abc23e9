// Links and filter forms that change part of the page: `data-swap` reloads the frame they are in,
// `data-filter` does so as a form is filled in, and `data-panel` opens a task beside the page.

import { announce, load, parse } from "./frames.js";

const TYPING_MS = 150;
const drawer = document.getElementById("drawer");
const main = document.getElementById("main");
let opener = null;
let typing = 0;

export const isPlainClick = (event) =>
  !(event.defaultPrevented || event.button || event.metaKey || event.ctrlKey || event.shiftKey);

/** A frame from another page, or null after going to that page instead. */
export async function fetchFrame(url, id) {
  const reply = await fetch(url, { headers: { "X-Frame": id } }).catch(() => null);
  const frame = reply?.ok && parse(await reply.text()).getElementById(id);
  if (!frame) location.assign(url);
  return frame || null;
}

async function swap(frame, url) {
  if (!(await load(frame, url).catch(() => false))) return location.assign(url);
  if (frame !== main || drawer.hidden) history.replaceState(history.state, "", url);
}

function select(link) {
  opener?.removeAttribute("data-selected");
  opener = link;
  link?.setAttribute("data-selected", "");
}

async function openPanel(url, link = null) {
  select(link);
  const panel = await fetchFrame(url, "panel");
  if (!panel || opener !== link) return;
  const record = history.state?.panel ? "replaceState" : "pushState";
  history[record]({ panel: true }, "", url);
  drawer.replaceChildren(panel);
  drawer.hidden = false;
  announce(panel, "frame:after");
  panel.focus({ preventScroll: true });
  link?.dispatchEvent(new Event("panel:opened", { bubbles: true }));
}

function onHistory() {
  if (history.state?.panel && !main.querySelector("#panel")) return openPanel(location.href);
  if (drawer.hidden) {
    // Going back from a task's own page, after it was reloaded, to the page that was under it.
    if (new URL(main.dataset.src, location).pathname !== location.pathname) location.reload();
    return;
  }
  drawer.hidden = true;
  drawer.replaceChildren();
  history.replaceState(null, "", main.dataset.src);
  opener?.focus({ preventScroll: true });
  select(null);
}

function onClick(event) {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.querySelector("summary").contains(event.target)) menu.open = false;
  }
  if (event.target.closest("[data-close-panel]")) return history.back();
  const link = event.target.closest("a[href]:not([data-dialog], [download])");
  if (!link || !isPlainClick(event)) return;
  const url = new URL(link.getAttribute("href"), location).href;
  const way = link.closest("[data-swap], [data-panel], [data-leave]")?.dataset;
  if (!way || "leave" in way) return;
  event.preventDefault();
  if ("swap" in way) swap(link.closest("[data-src]"), url);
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
  swap(form.closest("[data-src]"), url.href);
}

function onInput({ target }) {
  clearTimeout(typing);
  if (!target.form?.matches("[data-filter]")) return;
  const typed = target.matches("textarea, input:not([type=checkbox], [type=radio])");
  typing = setTimeout(() => filter(target.form), typed ? TYPING_MS : 0);
}

function onKey(event) {
  const inField = event.target.matches("input, textarea, select");
  if (document.querySelector("dialog[open]")) return;
  if (event.key === "Escape") {
    const menu = document.querySelector(".menu[open]");
    if (menu) menu.open = false;
    else if (!drawer.hidden && !(inField && event.target.value)) history.back();
  } else if (event.key === "/" && !inField) {
    const search = document.querySelector("input[type=search]");
    if (search) event.preventDefault();
    search?.focus();
  }
}

export function startNavigation() {
  addEventListener("popstate", onHistory);
  document.addEventListener("click", onClick);
  document.addEventListener("input", onInput);
  document.addEventListener("keydown", onKey);
  document.addEventListener("submit", (event) => {
    if (!event.target.matches("[data-filter][method=get]")) return;
    event.preventDefault();
    filter(event.target);
  });
}
