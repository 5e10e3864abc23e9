// Opens `data-dialog` links over the page, and sends forms without leaving it.

import { parse, refresh } from "./frames.js";
import { morph } from "./morph.js";
import { fetchFrame, isPlainClick } from "./navigation.js";

const TOAST_MS = 5000;
const dialog = document.getElementById("dialog");

function toast(text) {
  const line = Object.assign(document.createElement("p"), { textContent: text });
  const toasts = document.getElementById("toasts");
  toasts.append(line);
  toasts.togglePopover(false); // shown afresh, it lies above an open dialog
  toasts.togglePopover(true);
  setTimeout(() => line.remove(), TOAST_MS);
}

function show(sheet) {
  dialog.replaceChildren(sheet);
  dialog.showModal();
  sheet.querySelector("[autofocus]")?.focus();
}

async function onClick(event) {
  if (dialog.open && event.target.closest("[data-cancel]")) {
    event.preventDefault();
    return dialog.close();
  }
  const link = event.target.closest("a[data-dialog]");
  if (!link || !isPlainClick(event)) return;
  event.preventDefault();
  const sheet = await fetchFrame(link.href, "sheet");
  if (sheet) show(sheet);
}

async function send(form, submitter) {
  const reply = await fetch(form.getAttribute("action"), {
    method: "POST",
    body: new FormData(form, submitter),
    headers: { "X-Frame": "sheet" },
  });
  if (reply.headers.get("Content-Type") === "application/json") {
    const { message, location: address } = await reply.json();
    if (address) return new Promise(() => location.assign(address)); // busy until the page goes
    if (reply.ok) dialog.close();
    if (message) toast(message);
    return refresh();
  }
  if (reply.redirected) return location.reload(); // the login has ended
  const sheet = parse(await reply.text()).getElementById("sheet");
  if (!sheet) return toast(`The server answered ${reply.status}.`);
  if (form.id !== "sheet") return show(sheet); // it needs confirming
  morph(form, sheet);
  (form.querySelector("[aria-invalid]") ?? form.querySelector("[role=alert]"))?.focus();
}

async function onSubmit(event) {
  const form = event.target;
  if (!form.matches("[method=post]:not([data-leave])")) return;
  // A form that is a whole page goes on to the next page by itself.
  if (form.id === "sheet" && !form.closest("dialog")) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  await send(form, event.submitter).catch(() => toast("The server cannot be reached."));
  form.ariaBusy = null;
}

export function startForms() {
  document.addEventListener("click", onClick);
  document.addEventListener("submit", onSubmit);
  dialog.addEventListener("close", () => dialog.open || dialog.replaceChildren());
}
