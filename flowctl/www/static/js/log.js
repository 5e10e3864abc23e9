// Opens a log at its exception or its end, and keeps following it unless the reader scrolls up.

const SLACK = 40; // pixels from the end that still count as the end
let following = false;

function before({ target }) {
  const log = target.querySelector(".log");
  if (log) following = log.scrollHeight - log.scrollTop - log.clientHeight < SLACK;
}

function after({ target }) {
  const log = target.querySelector(".log");
  if (!log) return;
  const focus = log.querySelector(".focus");
  if (log.dataset.placed === log.dataset.place) {
    if (following && "tail" in log.dataset) log.scrollTop = log.scrollHeight;
    return;
  }
  log.dataset.placed = log.dataset.place;
  if (focus) {
    const fold = focus.closest("details");
    if (fold) fold.open = true;
    log.scrollTop = focus.offsetTop - log.clientHeight * 0.6;
  } else {
    log.scrollTop = "tail" in log.dataset ? log.scrollHeight : 0;
  }
}

export function startLogs() {
  document.addEventListener("frame:before", before);
  document.addEventListener("frame:after", after);
}
