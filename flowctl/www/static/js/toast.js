// A passing message at the foot of the page.

const TOAST_MS = 5000;

export function toast(text) {
  const line = Object.assign(document.createElement("p"), { textContent: text });
  const toasts = document.getElementById("toasts");
  for (const earlier of [...toasts.children]) if (earlier.textContent === text) earlier.remove();
  toasts.append(line);
  toasts.togglePopover(false); // shown afresh, it lies above an open dialog
  toasts.togglePopover(true);
  setTimeout(() => line.remove(), TOAST_MS);
}
