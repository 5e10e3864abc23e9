// Keeps the grid's newest runs in view, and moves among its cells with the arrow keys.

const STEPS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

function showNewest({ target }) {
  const grid = target.querySelector(".grid");
  if (!grid || grid.dataset.placed === grid.dataset.place) return;
  grid.dataset.placed = grid.dataset.place;
  grid.scrollLeft = grid.scrollWidth;
}

function move(event) {
  const line = event.target.closest(".grid .line");
  if (!line || !(event.key in STEPS)) return;
  event.preventDefault();
  const [down, across] = STEPS[event.key];
  const lines = [...line.closest(".grid").querySelectorAll(".line")];
  let row = lines.indexOf(line);
  let column = [...line.children].indexOf(event.target);
  let cell;
  do cell = lines[(row += down)]?.children[(column += across)];
  while (cell && !cell.href);
  cell?.focus();
}

export function startGrid() {
  document.addEventListener("frame:after", showNewest);
  document.addEventListener("keydown", move);
  document.addEventListener("panel:opened", ({ target }) => {
    if (target.closest(".grid")) target.scrollIntoView({ block: "nearest", inline: "nearest" });
  });
}
