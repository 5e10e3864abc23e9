// Asks the server, and knows whether it is there, so that no click trades the page for an error.

import { toast } from "./toast.js";

const RECENT_MS = 2000;
let answeredAt = performance.now();

/** The reply and its text. Rejects, with words for a person, if the server is down or at fault. */
export async function ask(url, options) {
  let reply, html;
  try {
    reply = await fetch(url, options);
    html = await reply.text();
  } catch {
    reply = null;
  }
  const isUp = reply && reply.status < 500;
  answeredAt = isUp ? performance.now() : -Infinity;
  if (isUp) return { reply, html };
  throw new Error(reply ? `The server answered ${reply.status}.` : "The server cannot be reached.");
}

export const report = (error) => toast(error.message);

/** Let a click on an ordinary link through, but only to a server that answers. */
export function follow(event, url) {
  if (performance.now() - answeredAt < RECENT_MS) return;
  event.preventDefault();
  const icon = document.querySelector("link[rel=icon]").href;
  ask(icon, { cache: "no-store" }).then(() => location.assign(url), report);
}
