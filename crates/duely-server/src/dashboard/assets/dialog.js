// Questions, and word of how an action went.

import { h, patch } from './dom.js';
import { message } from './parts.js';
import { exact } from './text.js';

/** @import { Child } from './dom.js' */

/** An action: given the text of the dialog's field, it answers with what it did. */
/** @typedef {(text: string) => Promise<Child>} Deed */

const toast = /** @type {HTMLElement} */ (document.getElementById('toast'));
let fading = 0;

/** @type {(words: Child, failed?: boolean) => void} */
function tell(words, failed = false) {
  patch(toast, h('p', { class: failed && 'failed' }, words));
  clearTimeout(fading);
  fading = setTimeout(() => patch(toast, null), failed ? 15_000 : 6000);
  dispatchEvent(new Event('stale'));
}

/** @param {Deed} deed */
export async function attempt(deed) {
  try {
    tell(await deed(''));
  } catch (error) {
    tell(exact(message(error)), true);
  }
}

/**
 * @typedef {object} Question
 * @property {Child} title
 * @property {Child} detail
 * @property {string} yes
 * @property {boolean} [destroys]
 * @property {{ label: string, value: string }} [field]
 */

/**
 * Asks before a deed. If that fails, the dialog stays and says why.
 * @param {Question} question
 * @param {Deed} deed
 */
export function ask({ title, detail, yes, destroys, field }, deed) {
  const input = h('input', { value: field?.value, required: true, spellcheck: 'false' });
  const problem = h('p', { class: 'problem', role: 'alert' });
  const confirm = h('button', { class: destroys ? 'danger' : 'primary' }, yes);
  // With no field this takes the focus, so that a stray Enter destroys nothing.
  const back = h('button', { type: 'button', onclick: () => dialog.close() }, 'Go back');

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    confirm.disabled = true;
    // A request that has been sent cannot be taken back.
    back.textContent = 'Close';
    try {
      tell(await deed(input.value.trim()));
      dialog.close();
    } catch (error) {
      if (dialog.open) patch(problem, exact(message(error)));
      else tell(exact(message(error)), true);
    }
    confirm.disabled = false;
  }

  /** @type {HTMLDialogElement} */
  const dialog = h('dialog', { 'aria-labelledby': 'question' },
    h('form', { onsubmit },
      h('h2', { id: 'question' }, title),
      h('p', {}, detail),
      field && h('label', {}, field.label, input),
      problem,
      h('div', { class: 'buttons' }, back, confirm)));
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  input.select();
}
