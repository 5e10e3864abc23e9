// Brings an element up to date with a newer copy, touching only what differs, so that scroll
// positions, focus, selections and half-typed text all survive. Whatever stands for a run, a task
// or a log line has an id, so that it is never turned into another.

// Attributes that the person or a script sets, and that the server knows nothing of.
const OURS = new Set([
  ...["open", "style", "inert"],
  ...["data-match", "data-selected", "data-placed", "data-focused", "data-held"],
]);

export function morph(old, fresh) {
  const focused = document.activeElement;
  update(old, fresh);
  // An element that changed its place or its parent has lost the focus.
  if (focused && document.activeElement !== focused) {
    (focused.isConnected ? focused : document.getElementById(focused.id))?.focus({ preventScroll: true });
  }
}

function updateText(old, { data }) {
  if (!data.startsWith(old.data)) old.data = data;
  else if (data.length > old.length) old.appendData(data.slice(old.length)); // keeps a selection
}

function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) return updateText(old, fresh);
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

// Children pair up by id, or else in order among those with the same tag and first class.
const kindOf = (node) => `${node.nodeName} ${node.getAttribute?.("id") ?? `.${node.classList?.[0]}`}`;

function copyChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  const spare = Map.groupBy(old.childNodes, kindOf);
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
    if (match) update(match, node);
  }
}
