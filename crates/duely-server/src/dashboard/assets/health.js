// What is stuck, and why.

import { h } from './dom.js';
import { count, counted, duration, local, now, relative } from './format.js';
import { jobsIn, none, tile } from './parts.js';
import { exact } from './text.js';

/** @import { Child } from './dom.js' */
/** @import { Queue, State, Why } from '../types.js' */
/** @import { Tone } from './parts.js' */

const TIME = /\d{4}-\d\d-\d\dT[\d:.]+Z/g;

/**
 * A sentence of the server's, with its first (0) or last (-1) time in the browser's zone.
 * @type {(text: string, which: 0 | -1) => Child}
 */
export function localised(text, which) {
  const time = [...text.matchAll(TIME)].at(which);
  return !time ? exact(text) : [
    exact(text.slice(0, time.index)),
    h('time', { datetime: time[0], title: time[0] }, local(time[0])),
    exact(text.slice(time.index + time[0].length)),
  ];
}

/**
 * Only the time that the server wrote is changed: one in an error, id or key is the user's text.
 * @param {Why} why
 */
export function sentence({ reason, why }) {
  if (['behind', 'running', 'paused'].includes(reason)) return exact(why);
  return localised(why, ['throttled', 'no_worker'].includes(reason) ? -1 : 0);
}

/**
 * @param {Queue} queue
 * @returns {{ tone: Tone, label: string, detail: Child }}
 */
export function health({ paused, ready, running, workers, stuck }) {
  if (paused) return { tone: 'warn', label: 'Paused', detail: 'No job starts until it is resumed.' };
  if (!workers) {
    return { tone: ready ? 'busy' : 'quiet', label: ready ? 'Waiting' : 'None ready', detail: null };
  }
  const listening = workers.filter((worker) => worker.listening).length;
  if (!listening) {
    const detail = workers.length ? ['The last was seen ', relative(workers[0].seen), '.']
      : 'None has listened yet.';
    return { tone: ready ? 'bad' : 'quiet', label: 'No worker', detail };
  }
  if (stuck?.reason === 'throttled') return { tone: 'busy', label: 'Throttled', detail: sentence(stuck) };
  if (stuck?.reason === 'behind') return { tone: 'warn', label: 'Held up', detail: sentence(stuck) };
  if (stuck?.reason === 'ready') {
    return { tone: 'warn', label: 'Backlog', detail: `${count(ready)} wait for a free worker.` };
  }
  const label = ready + running ? 'Working' : 'Listening';
  return { tone: 'good', label, detail: counted(listening, 'worker') };
}

/** @param {string | null} due */
export const waited = (due) => (due ? duration(Math.max(0, now() - Date.parse(due))) : none());

/**
 * The jobs of these queues in each state, and how long the oldest has been due.
 * @param {Queue[]} queues
 * @param {(state: State) => string} [link]
 */
export function tiles(queues, link) {
  /** @type {(label: string, state: State, tone?: Tone) => Child} */
  const sum = (label, state, tone) =>
    tile(label, jobsIn(queues, state, tone), link?.(state));
  const [oldest] = queues.flatMap((queue) => queue.oldest_due ?? []).sort();
  return h('div', { class: 'tiles card' },
    sum('Scheduled', 'scheduled'), sum('Ready', 'ready'), sum('Running', 'running'),
    sum('Dead', 'dead', 'bad'), tile('Oldest due', waited(oldest), link?.('ready')));
}
