// Asks the server, so that no click trades the page for an error while the server is down.

import { toast } from "./toast.js";

/** The reply and its text. Rejects, with words for a person, if the server is down or at fault. */
export async function ask(url, options) {
  let reply, html;
  try {
    reply = await fetch(url, options);
    html = await reply.text();
  } catch {
    throw new Error("The server cannot be reached.");
  }
  if (reply.status >= 500) throw new Error(`The server answered ${reply.status}.`);
  return { reply, html };
}

export const report = (error) => toast(error.message);

/** Hold back a click or a submit that leaves the page, and `leave` once the server has answered. */
export function whenUp(event, leave) {
  event.preventDefault();
  const icon = document.querySelector("link[rel=icon]").href;
  ask(icon, { cache: "no-store" }).then(leave, report);
}
