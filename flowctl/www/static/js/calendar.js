// Moves among the calendar's days with the arrow keys, and makes all of them one stop for Tab.

const DAYS = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -7, ArrowDown: 7 };
const DAY_MS = 86_400_000;

const dateOf = (link) => Date.parse(link.id.replace("day-", ""));

document.addEventListener("keydown", (event) => {
  if (!event.target.matches("a.day") || event.altKey || event.ctrlKey || event.metaKey) return;
  const links = [...document.querySelectorAll("a.day")];
  // The browser then moves on from the end.
  if (event.key === "Tab") return links.at(event.shiftKey ? 0 : -1).focus({ preventScroll: true });
  const step = DAYS[event.key];
  if (!step) return;
  event.preventDefault();
  const wanted = dateOf(event.target) + step * DAY_MS;
  const beyond = (link) => (dateOf(link) - wanted) * step;
  const ahead = links.filter((link) => beyond(link) >= 0);
  ahead.sort((a, b) => beyond(a) - beyond(b))[0]?.focus();
});
