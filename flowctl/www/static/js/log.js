// Opens a log at its failure or its end, and follows it until the reader scrolls up or selects text.
// From then on, the line that they are reading stays where it is.

const SLACK = 4; // pixels from the end that still count as the end
const hitsScrolledTo = new Map(); // by search, for Back
let placedAt = 0; // the last scroll position that was not the reader's doing
let following = false;
let anchor = null;

const isAtEnd = (log) =>
  "tail" in log.dataset && log.scrollHeight - log.scrollTop - log.clientHeight < SLACK;
const holdsSelection = (log) => !getSelection().isCollapsed && log.contains(getSelection().anchorNode);
const isBeingRead = (log) => holdsSelection(log) || (!isAtEnd(log) && log.scrollTop !== placedAt);
const top = (element) => element.getBoundingClientRect().top;

function firstInView(log) {
  const edge = top(log);
  const reaches = (part) => part.getBoundingClientRect().bottom > edge;
  const block = [...log.querySelectorAll(".lines")].find(reaches);
  return block && [...block.children].find(reaches);
}

/** While it is being read, the server neither drops its first lines nor moves on to a later try. */
function hold({ target }) {
  const log = target.querySelector("#log");
  if (log && isBeingRead(log)) target.dataset.held = log.dataset.try;
  else if (target.id === "panel") delete target.dataset.held;
}

function before({ target }) {
  const hits = target.querySelector("#hits");
  if (hits) hitsScrolledTo.set(hits.dataset.place, hits.scrollTop);
  const log = target.querySelector("#log");
  if (!log) return;
  following = isAtEnd(log) && !holdsSelection(log);
  const line = isBeingRead(log) && firstInView(log);
  anchor = line ? { id: line.id, top: top(line) } : null;
}

function scroll(log, to) {
  log.scrollTop = to;
  placedAt = log.scrollTop;
}

function showFocus(log, focus) {
  for (let part = focus; part !== log; part = part.parentElement) {
    if (part.matches("details")) part.open = true;
  }
  scroll(log, focus.offsetTop - log.clientHeight * 0.6);
}

function after({ target }) {
  const log = target.querySelector(".log");
  if (!log) return;
  const focus = log.querySelector(".focus");
  const [place, focused] = [log.dataset.place, focus?.id ?? ""];
  const [isNew, hasNewFocus] = [log.dataset.placed !== place, log.dataset.focused !== focused];
  Object.assign(log.dataset, { placed: place, focused });
  const line = anchor && document.getElementById(anchor.id);
  if (log.id === "hits") {
    if (isNew) log.scrollTop = hitsScrolledTo.get(place) ?? 0;
  } else if (!isNew && line) log.scrollTop += top(line) - anchor.top;
  else if (focus && (isNew || hasNewFocus)) showFocus(log, focus);
  else if ("tail" in log.dataset && (isNew || following)) scroll(log, log.scrollHeight);
  else if (isNew) scroll(log, 0);
}

export function startLogs() {
  document.addEventListener("frame:polling", hold);
  document.addEventListener("frame:before", before);
  document.addEventListener("frame:after", after);
}
