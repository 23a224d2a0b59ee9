// Asks for a token.

import * as api from '../api.js';
import { h } from '../dom.js';

/** @param {Event} event */
function onsubmit(event) {
  event.preventDefault();
  const form = /** @type {HTMLFormElement} */ (event.target);
  api.useToken(String(new FormData(form).get('token')).trim());
  dispatchEvent(new Event('stale'));
}

export function signInPage() {
  return h('form', { class: 'sign-in card', onsubmit },
    h('h1', {}, 'Sign in'),
    h('p', { class: 'faint' }, 'Give a token that this server accepts. It is kept until you close the tab.'),
    h('label', {}, 'Token', h('input', {
      type: 'password', name: 'token', required: true, autocomplete: 'current-password',
      pattern: '\\s*[ -~]+\\s*', title: 'A token has only ASCII letters, digits and signs.',
    })),
    h('p', { class: 'problem', role: 'alert' }, api.hasToken() && 'The server did not accept that token.'),
    h('button', { class: 'primary' }, 'Sign in'));
}
