// The task panel beside a page. `history.state.panel` counts the entries made since it opened.

import { announce, fetchFrame, load } from "./frames.js";
import { report } from "./server.js";

const drawer = document.getElementById("drawer");
const main = document.getElementById("main");
const coversPage = matchMedia("(max-width: 1099px)"); // as in 2-base.css
let turn = 0;

export const isPanelOpen = () => !drawer.hidden;
export const closePanel = () => history.go(-history.state.panel);

/** The ring goes by the panel's task, so the two cannot disagree. */
function markSelected() {
  const task = drawer.querySelector("#panel")?.dataset.task;
  const linksTo = (url) => [...main.querySelectorAll(`a[href="${CSS.escape(url)}"]`)];
  let links = task ? linksTo(task) : [];
  if (task && !links.length) links = linksTo(task.split("?")[0]); // a folded mapped task
  for (const link of main.querySelectorAll("a[data-selected]")) delete link.dataset.selected;
  for (const link of links) link.dataset.selected = "";
}

/** What the panel hides is out of the keyboard's reach too. */
function shield() {
  main.inert = isPanelOpen() && coversPage.matches;
}

export async function openPanel(url, link = null) {
  const mine = ++turn;
  const panel = await fetchFrame(url, "panel");
  if (!panel || mine !== turn) return;
  if (history.state?.panel) history.replaceState(history.state, "", url);
  else history.pushState({ panel: 1 }, "", url);
  drawer.replaceChildren(panel);
  drawer.hidden = false;
  main.dataset.held = panel.dataset.run; // a view of the latest run stays on this one
  shield();
  announce(panel, "frame:after");
  panel.focus({ preventScroll: true });
  link?.dispatchEvent(new Event("panel:opened", { bubbles: true }));
}

function hide() {
  const selected = main.querySelector("a[data-selected]");
  drawer.hidden = true;
  drawer.replaceChildren();
  delete main.dataset.held;
  history.replaceState(null, "", main.dataset.src);
  shield();
  selected?.focus({ preventScroll: true });
  markSelected();
}

function onHistory() {
  turn++;
  const wholePage = main.querySelector("#panel");
  if (history.state?.panel && !wholePage) return openPanel(location.href);
  if (isPanelOpen()) return hide();
  // Going back from a task's own page, after it was reloaded, to the page that was under it.
  if (new URL(main.dataset.src, location).pathname !== location.pathname) return location.reload();
  if (!wholePage) return;
  delete wholePage.dataset.held;
  load(wholePage, location.href).catch(report);
}

export function startPanel() {
  addEventListener("popstate", onHistory);
  coversPage.addEventListener("change", shield);
  document.addEventListener("frame:after", markSelected);
}
