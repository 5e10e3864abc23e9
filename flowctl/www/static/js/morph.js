// Brings an element up to date with a newer copy, touching only what differs, so that scroll
// positions, focus, selections and half-typed text all survive.

// Attributes that the person or a script sets, and that the server knows nothing of.
const OURS = new Set(["open", "style", "data-match", "data-selected", "data-placed"]);

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  // The server leaves out the contents of a version that we said we have.
  if ("unchanged" in fresh.dataset || old.isEqualNode(fresh)) return;
  copyAttributes(old, fresh);
  copyChildren(old, fresh);
}

function copyAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !OURS.has(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

const keyOf = (node) => node.getAttribute?.("id") ?? "";

function copyChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  const keys = new Set(wanted.map(keyOf));
  // Children pair up by id, or else in order among those with the same tag and first class.
  const kindOf = (node) => keyOf(node) || `${node.nodeName} ${node.classList?.[0] ?? ""}`;
  const spare = Map.groupBy(
    [...old.childNodes].filter((node) => !keyOf(node) || keys.has(keyOf(node))),
    kindOf,
  );
  const pairs = wanted.map((node) => [spare.get(kindOf(node))?.shift(), node]);
  const kept = new Set(pairs.map(([match]) => match));
  for (const node of [...old.childNodes]) if (!kept.has(node)) node.remove();

  let place = old.firstChild;
  for (const [match, node] of pairs) {
    // Text gives way, since moving an element would reset its scroll position and focus.
    while (match && place !== match && place?.nodeType === Node.TEXT_NODE) {
      const text = place;
      place = place.nextSibling;
      text.remove();
    }
    if (match && match === place) place = place.nextSibling;
    else old.insertBefore(match ?? node, place);
    if (match) morph(match, node);
  }
}
