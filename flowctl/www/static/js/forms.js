// Opens `data-dialog` links over the page, and sends forms without leaving it.

import { fetchFrame, parse, refresh } from "./frames.js";
import { morph } from "./morph.js";
import { isPlainClick } from "./navigation.js";
import { whenUp } from "./server.js";
import { toast } from "./toast.js";

const REST_MS = 1000;
const NO_REPLY = "The server cannot be reached. It is safe to press again: nothing is done twice.";
const dialog = document.getElementById("dialog");
const sending = new WeakSet();
const unanswered = new Map(); // by address, what was sent and its key
let hasJustSent = false;

// Not `form.id`, which a field named "id" would hide.
const isSheet = (form) => form.matches("#sheet");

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

/** A live page's buttons come with no key. One is kept here for as long as its reply is lost. */
function withKey(address, fields) {
  if (!fields.has("once")) return fields;
  fields.delete("once");
  const contents = String(new URLSearchParams(fields));
  if (unanswered.get(address)?.contents !== contents) {
    unanswered.set(address, { contents, key: crypto.getRandomValues(new Uint32Array(4)).join("-") });
  }
  fields.set("once", unanswered.get(address).key);
  return fields;
}

function showRefusal(form) {
  const faulty = [...form.querySelectorAll("[aria-invalid]")];
  for (const field of faulty) field.closest("details")?.setAttribute("open", "");
  (faulty[0] ?? form.querySelector("[role=alert]"))?.focus();
}

async function send(form, submitter) {
  const address = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  const fields = new FormData(form, submitter);
  const headers = { "X-Frame": "sheet" };
  if (isSheet(form) && !dialog.contains(form)) headers["X-Whole-Page"] = "1";
  const body = isSheet(form) ? fields : withKey(address, fields);
  const reply = await fetch(address, { method: "POST", body, headers });
  const text = await reply.text();
  if (reply.status < 500) unanswered.delete(address);
  if (reply.headers.get("Content-Type") === "application/json") {
    const { message, location: next } = JSON.parse(text);
    if (next) return new Promise(() => location.assign(next)); // busy until the page goes
    if (reply.ok) dialog.close();
    if (message) toast(message);
    return refresh();
  }
  if (reply.redirected) return location.reload(); // the login has ended
  const sheet = parse(text).getElementById("sheet");
  if (!sheet) return toast(`The server answered ${reply.status}.`);
  if (!isSheet(form)) return show(sheet); // it needs confirming
  morph(form, sheet);
  showRefusal(form);
}

/** A switch shows its new state at once, so the second half of a double click would undo it. */
async function rest(form, button, until) {
  form.ariaBusy = button.ariaDisabled = "true";
  await new Promise((resolve) => setTimeout(resolve, until - performance.now()));
  button.ariaDisabled = null;
}

async function onSubmit(event) {
  const { target: form, submitter } = event;
  if (!form.matches("[method=post]")) return;
  if (form.matches("[data-leave]")) return whenUp(event, () => form.submit());
  event.preventDefault();
  if (sending.has(form)) return;
  sending.add(form);
  hasJustSent = true;
  form.ariaBusy = "true";
  await send(form, submitter).catch(() => toast(NO_REPLY));
  if (submitter?.matches("[role=switch]")) await rest(form, submitter, event.timeStamp + REST_MS);
  form.ariaBusy = null;
  sending.delete(form);
}

/** By the second click of a double click, another button may have moved under the pointer. */
function dropSecondClick(event) {
  if (event.detail === 1) hasJustSent = false;
  if (event.detail < 2 || !hasJustSent) return;
  event.preventDefault();
  event.stopPropagation();
}

export function startForms() {
  document.addEventListener("click", dropSecondClick, { capture: true });
  document.addEventListener("click", onClick);
  document.addEventListener("submit", onSubmit);
  dialog.addEventListener("close", () => dialog.open || dialog.replaceChildren());
}
