// The pieces that pages are made of.

import { ApiError } from './api.js';
import { h } from './dom.js';
import { capital, count } from './format.js';
import { exact } from './text.js';

/** @import { Child } from './dom.js' */
/** @import { Queue, State } from '../types.js' */
/** @typedef {'good' | 'busy' | 'warn' | 'bad' | 'quiet'} Tone */

/** @type {Record<State, Tone>} */
export const STATES = { scheduled: 'quiet', ready: 'busy', running: 'good', dead: 'bad', done: 'good' };

/** @type {(tone: Tone, words: string) => HTMLElement} */
export const badge = (tone, words) => h('span', { class: `badge ${tone}` }, capital(words));

/** @type {(...words: Child[]) => HTMLElement} */
export const faint = (...words) => h('span', { class: 'faint' }, words);

export const none = () => faint('–');

/** @type {(number: number, tone?: Tone) => Child} */
export const amount = (number, tone) => (number ? h('span', { class: tone }, count(number)) : faint('0'));

/** @type {(queues: Queue[], state: State, tone?: Tone) => Child} */
export const jobsIn = (queues, state, tone) => (queues.some((queue) => queue.uncounted?.includes(state))
  ? faint('unknown')
  : amount(queues.reduce((jobs, queue) => jobs + queue[state], 0), tone));

/** @type {(href: string, text: string) => HTMLElement} */
export const codeLink = (href, text) => h('a', { class: 'code', href }, exact(text));

/** @type {(title: Child, note: Child, buttons?: Child) => HTMLElement} */
export const heading = (title, note, buttons) => h('header', { class: 'heading' },
  h('div', {}, h('h1', { tabindex: -1 }, title), note && h('p', {}, note)),
  h('div', { class: 'buttons' }, buttons));

/** @type {(title: string, advice: Child, command?: string) => HTMLElement} */
export const empty = (title, advice, command) => h('div', { class: 'empty' },
  h('h2', {}, title), h('p', {}, advice), command && h('pre', {}, command));

/** @type {(...content: Child[]) => HTMLElement} */
export const card = (...content) => h('section', { class: 'card' }, content);

/** @type {(label: string, value: Child, href?: string) => HTMLElement} */
export const tile = (label, value, href) =>
  h(href ? 'a' : 'div', { class: 'tile', href }, h('span', {}, label), h('strong', {}, value));

/**
 * A column's title, its cell for one row, and its class. A column with no title holds buttons.
 * @template Row
 * @typedef {[string, (row: Row) => Child, string?]} Column
 */

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string} identify
 * @param {(Column<Row> | false)[]} wanted
 */
export function table(rows, identify, wanted) {
  const columns = wanted.filter((column) => column !== false);
  const titles = columns.map(([title, , kind]) =>
    h('th', { class: kind, scope: 'col', 'aria-label': !title && 'Actions' }, title));
  const body = rows.map((row) => h('tr', { 'data-key': identify(row) },
    columns.map(([title, cell, kind]) => h('td', { class: kind, 'data-title': title }, cell(row)))));
  return h('div', { class: 'table' },
    h('table', {}, h('thead', {}, h('tr', {}, titles)), h('tbody', {}, body)));
}

/**
 * A form of one field, which goes to the address that `link` makes of its text.
 * @param {string} label
 * @param {string | null} value
 * @param {(text: string) => string} link
 */
export function finder(label, value, link) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const form = /** @type {HTMLFormElement} */ (event.target);
    location.hash = link(String(new FormData(form).get('text')));
  };
  return h('form', { role: 'search', onsubmit, 'data-key': label },
    h('input', {
      type: 'search', name: 'text', value, placeholder: label, 'aria-label': label,
      autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false',
    }));
}

/**
 * The address of the page before each one that has been offered. A cursor leads only forwards.
 * @type {Map<string, string>}
 */
const before = new Map();

/** @type {(link: (cursor: string | null) => string, cursor: string | null, next: string | null) => Child} */
export function pager(link, cursor, next) {
  if (next) before.set(link(next), link(cursor));
  const previous = before.get(link(cursor));
  /** @type {(words: string, href: string) => HTMLElement} */
  const step = (words, href) => h('a', { class: 'button', href, 'data-key': words }, words);
  return (cursor || next) && h('nav', { class: 'pager', 'aria-label': 'Pages' },
    cursor && step('First', link(null)),
    previous && step('Previous', previous),
    next && step('Next', link(next)));
}

/** @param {unknown} error */
export const message = (error) => capital(error instanceof Error ? error.message : String(error));

/**
 * What stands in for content that the server would not give.
 * @param {unknown} error
 */
export function failure(error) {
  const unsupported = error instanceof ApiError && error.unsupported;
  return empty(unsupported ? 'Not on this store' : 'Cannot show this', exact(message(error)));
}

/**
 * The same for one part of a page. An outage is passed on, so that the last good page stays.
 * @param {unknown} error
 */
export function refusal(error) {
  if (error instanceof ApiError && !error.outage && error.status !== 401) return failure(error);
  throw error;
}

/** A button for a page that costs the store too much to update itself. While it shows, none does. */
export const lookAgain = () => h('button',
  { type: 'button', class: 'costly', onclick: () => dispatchEvent(new Event('stale')) }, 'Look again');
