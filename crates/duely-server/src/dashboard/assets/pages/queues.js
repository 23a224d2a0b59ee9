// Every queue at a glance, those in trouble first.

import * as api from '../api.js';
import { lastHour, sparkline } from '../chart.js';
import { h } from '../dom.js';
import { counted } from '../format.js';
import { health, tiles, waited } from '../health.js';
import { amount, badge, card, empty, failure, finder, heading, jobsIn, table } from '../parts.js';
import { queueLink, search } from '../route.js';

/** @import { Queue, State } from '../../types.js' */

/** So many queues need no filter. */
const FEW = 10;

/** @param {Queue} queue */
const urgency = (queue) => ['warn', 'bad'].indexOf(health(queue).tone);

/** @type {(title: string, state: State) => import('../parts.js').Column<Queue>} */
const countOf = (title, state) => [title, (queue) => (queue[state]
  ? h('a', { href: queueLink(queue.name, 'jobs', { state }), tabindex: -1 },
    amount(queue[state], state === 'dead' ? 'bad' : undefined))
  : jobsIn([queue], state)), 'number'];

/** @param {Queue} queue */
function status(queue) {
  const { tone, label, detail } = health(queue);
  return h('div', {}, badge(tone, label), h('span', { class: 'detail' }, detail));
}

/** @param {URLSearchParams} query */
export async function queuesPage(query) {
  let queues;
  try {
    queues = (await api.overview()).sort((a, b) => urgency(b) - urgency(a));
  } catch (error) {
    if (!(error instanceof api.ApiError && error.unsupported)) throw error;
    return [heading('Queues', null, finder('Open a queue', null, queueLink)), card(failure(error))];
  }
  if (!queues.length) {
    return [
      heading('Queues', null),
      card(empty('No queues yet', 'A queue appears with its first job or worker. Try one:',
        'duely send greetings hello --in 30s')),
    ];
  }
  const troubled = queues.filter((queue) => urgency(queue) >= 0).length;
  const verdict = troubled
    ? `${troubled} of ${counted(queues.length, 'queue')} ${troubled === 1 ? 'needs' : 'need'} a look.`
    : `${counted(queues.length, 'queue')}, and nothing is stuck.`;
  const part = query.get('name') ?? '';
  const matching = queues.filter(({ name }) => name.toLowerCase().includes(part.trim().toLowerCase()));
  const filter = (part || queues.length > FEW)
    && finder('Filter by name', part, (name) => `#/queues${search({ name })}`);
  const nothing = empty('No queue matches', 'Try another part of its name.');
  return [
    heading('Queues', verdict, filter),
    tiles(queues),
    card(!matching.length ? nothing : table(matching, (queue) => queue.name, [
      ['Queue', ({ name }) => h('a', { href: queueLink(name) }, name), 'name'],
      ['Status', status, 'status wide'],
      countOf('Scheduled', 'scheduled'),
      countOf('Ready', 'ready'),
      countOf('Running', 'running'),
      countOf('Dead', 'dead'),
      ['Oldest due', (queue) => waited(queue.oldest_due), 'number'],
      ['Last hour', (queue) => sparkline(lastHour(queue.minutes)), 'trend'],
    ])),
  ];
}
