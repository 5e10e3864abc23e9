// Remembers where the reader was on a page, for when they come back to it or reload it.

const page = () => document.getElementById("main").dataset.src;
const isReturn = performance.getEntriesByType("navigation")[0]?.type !== "navigate";

/** Store what `read` gives as the page is left. Returns what was stored, on a return to it. */
export function remembered(name, read) {
  const key = () => `${name} ${page()}`;
  addEventListener("pagehide", () => sessionStorage.setItem(key(), JSON.stringify(read())));
  return isReturn ? JSON.parse(sessionStorage.getItem(key())) : null;
}

export function restoreScrolling() {
  const parts = () => [...document.querySelectorAll("#main .scroll:not(.log)")];
  const places = remembered("scroll", () => parts().map((part) => [part.scrollLeft, part.scrollTop]));
  parts().forEach((part, number) => places?.[number] && part.scrollTo(...places[number]));
}

/** On a phone, the tab of this page may lie off the side. */
export function showCurrentTab() {
  const tab = document.querySelector("#main .tabs [aria-current]");
  if (!tab) return;
  const [part, whole] = [tab, tab.parentElement].map((each) => each.getBoundingClientRect());
  if (part.right > whole.right) tab.parentElement.scrollLeft += part.right - whole.right + part.width;
}
