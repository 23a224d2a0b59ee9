// A queue's settings, and who chose each.

import { settingButtons } from '../actions.js';
import * as api from '../api.js';
import { h } from '../dom.js';
import { badge, faint, table } from '../parts.js';
import { exact } from '../text.js';

/** @type {Record<string, string>} */
const MEANINGS = {
  delay: 'The delay of a send that names no time.',
  attempts: 'How often a job is tried before it is dead.',
  backoff: 'The waits between attempts: 15s,1m,10m, or doubling, 1s..1h.',
  timeout: 'How long one attempt may take.',
  lease: 'How long a job stays with a worker that has gone silent.',
  rate: 'The most starts across all workers, such as 20/1m.',
  capacity: 'The most unfinished jobs that the queue holds.',
  key_rate: 'The most attempts for one key, such as 20/1m.',
  key_gap: "The least time between one key's attempts.",
  key_capacity: 'The most unfinished jobs that one key holds.',
  keep_done: 'How long finished jobs can be looked up.',
  dedupe_for: 'How long an id stays taken after its job is done.',
  paused: 'Whether workers are kept from starting jobs.',
};

/** @type {import('./queue.js').Tab} */
export async function settingsTab({ name, workers }) {
  return table(await api.settings(name), (it) => it.name, [
    ['Setting', (it) => h('span', { class: 'code' }, it.name), 'name'],
    ['Value', (it) => h('span', { class: it.source === 'default' ? 'code faint' : 'code' }, exact(it.value))],
    ['Source', ({ source }) =>
      (source === 'default' ? faint('Default') : badge(source === 'operator' ? 'warn' : 'busy', source))],
    ['Meaning', (it) => faint(MEANINGS[it.name]), 'wide'],
    // A store that knows no workers stores no settings either.
    api.may('admin') && workers !== null
      && ['', (it) => settingButtons(name, it, MEANINGS[it.name]), 'actions'],
  ]);
}
