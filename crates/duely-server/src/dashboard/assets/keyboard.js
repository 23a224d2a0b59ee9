// Shortcuts. Everything can also be reached with Tab.

/** @param {number} step */
function moveRow(step) {
  const rows = [...document.querySelectorAll('tbody tr')];
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  const target = rows[Math.max(0, at + step)]?.querySelector('a, button');
  if (target instanceof HTMLElement) target.focus();
}

/** @type {Record<string, () => void>} */
const SHORTCUTS = {
  j: () => moveRow(1),
  k: () => moveRow(-1),
  '/': () => document.querySelector('input')?.focus(),
};

/** @param {KeyboardEvent} event */
export function shortcut(event) {
  const typing = event.target instanceof HTMLInputElement || document.querySelector('dialog');
  if (typing || event.ctrlKey || event.metaKey || event.altKey || !SHORTCUTS[event.key]) return;
  event.preventDefault();
  SHORTCUTS[event.key]();
}
