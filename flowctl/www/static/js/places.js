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
