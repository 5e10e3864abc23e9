// Keeps a list's selection while its rows move, change or leave the page. A new filter drops it.

const selected = new Set();
let list = null;

const bar = () => document.getElementById("bulk");
const boxes = () => [...document.querySelectorAll("input[form=bulk]")];

function forget() {
  selected.clear();
  if (bar()) bar().elements.all.checked = false;
}

function draw() {
  const form = bar();
  if (!form) return;
  if (form.dataset.list !== list) forget();
  list = form.dataset.list;
  const all = form.elements.all.checked;
  const rows = boxes();
  for (const box of rows) box.checked = all || selected.has(box.value);
  const here = rows.filter((box) => box.checked).length;
  const away = selected.size > here ? `, ${selected.size - here} not on this page` : "";
  const count = selected.size ? `${selected.size} selected${away}` : "";
  document.getElementById("bulk-count").value = all ? "All selected" : count;
  const page = document.getElementById("bulk-page");
  if (!page) return;
  page.checked = here === rows.length;
  page.indeterminate = here > 0 && here < rows.length;
}

function onChange({ target }) {
  if (target.matches("#bulk-page, input[form=bulk]")) {
    // Unticking a row while all are selected leaves the rest of this page.
    if (bar().elements.all.checked) forget();
    for (const box of boxes()) {
      const ticked = target.id === "bulk-page" ? target.checked : box.checked;
      selected[ticked ? "add" : "delete"](box.value);
    }
  }
  draw();
}

function dropSelection() {
  forget();
  draw();
}

export function startBulk() {
  document.addEventListener("change", onChange);
  document.addEventListener("frame:after", draw);
  document.addEventListener("formdata", ({ target, formData }) => {
    if (target === bar()) formData.set("row", [...selected].join(" "));
  });
  document.addEventListener("reset", ({ target }) => target === bar() && dropSelection());
  // A confirmed preview carries its own rows.
  document.addEventListener("submit", ({ target }) => target.elements.pinned && dropSelection());
}
