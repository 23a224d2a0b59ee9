// The workers that have reported in the last hour.

import * as api from '../api.js';
import { h } from '../dom.js';
import { count, counted, relative } from '../format.js';
import { amount, badge, card, empty, faint, heading, table } from '../parts.js';
import { queueLink } from '../route.js';
import { exact } from '../text.js';

/** @import { Queue, Worker } from '../../types.js' */

/** @param {Worker} worker */
function status({ listening, stopped }) {
  if (listening) return badge('good', 'Listening');
  return stopped ? badge('quiet', 'Stopped') : badge('warn', 'Silent');
}

/** @type {(queues: Queue[], named: boolean) => HTMLElement} */
export function workersTable(queues, named) {
  if (queues.some((queue) => !queue.workers)) {
    return empty('Not on this store', 'RabbitMQ keeps no record of workers. Its own console lists consumers.');
  }
  // The server lists the latest first, an order that would change with every report.
  const workers = queues.flatMap(({ name: queue, workers: all }) => (all ?? [])
    .map((worker) => ({ queue, ...worker }))
    .sort((a, b) => Number(b.listening) - Number(a.listening) || a.name.localeCompare(b.name)));
  if (!workers.length) {
    return empty('No workers yet', 'A worker appears as soon as it listens.', 'duely work --help');
  }
  return table(workers, (it) => `${it.queue}/${it.name}`, [
    ['Worker', (it) => h('span', { class: 'code' }, exact(it.name)), 'name id'],
    named && ['Queue', ({ queue }) => h('a', { href: queueLink(queue) }, queue)],
    ['Status', status],
    ['Concurrency', (it) => (it.concurrency ? count(it.concurrency) : faint('on request')), 'number'],
    ['Done in 1h', (it) => amount(it.done), 'number'],
    ['Failed in 1h', (it) => amount(it.failed, 'bad'), 'number'],
    ['Seen', (it) => relative(it.seen), 'number'],
  ]);
}

export async function workersPage() {
  const queues = await api.overview();
  const read = queues.filter((queue) => queue.workers?.some((worker) => worker.listening)).length;
  return [
    heading('Workers', read > 0 && `Listening to ${read} of ${counted(queues.length, 'queue')}.`),
    card(workersTable(queues, true)),
  ];
}
