// One queue: its counts and charts, above a tab for each thing that it has.

import { pauseButton } from '../actions.js';
import * as api from '../api.js';
import { lastHour, lateness, throughput, timeline } from '../chart.js';
import { h } from '../dom.js';
import { capital } from '../format.js';
import { health, tiles } from '../health.js';
import { badge, card, empty, heading, refusal } from '../parts.js';
import { queueLink } from '../route.js';
import { jobsTab } from './jobs.js';
import { keysTab } from './keys.js';
import { schedulesTable } from './schedules.js';
import { settingsTab } from './settings.js';
import { workersTable } from './workers.js';

/** @import { Child } from '../dom.js' */
/** @typedef {(queue: import('../../types.js').Queue, query: URLSearchParams) => Promise<Child>} Tab */

/** @type {Map<string, Tab>} */
const TABS = new Map([
  ['jobs', jobsTab],
  ['keys', keysTab],
  ['workers', async (queue) => workersTable([queue], false)],
  ['schedules', async (queue) => schedulesTable(await api.schedules(queue.name), false)],
  ['settings', settingsTab],
]);

/** @type {(name: string, tab: string, query: URLSearchParams) => Promise<Child>} */
export async function queuePage(name, tab, query) {
  const [queue] = await api.overview(name);
  const [content, steps] = await Promise.all([
    TABS.get(tab)?.(queue, query).catch(refusal),
    queue.workers && api.timeline(name),
  ]);
  const { tone, label, detail } = health(queue);
  const hour = lastHour(queue.minutes);
  return [
    h('nav', { class: 'crumbs', 'aria-label': 'Breadcrumb' }, h('a', { href: '#/' }, 'Queues')),
    heading(name, [badge(tone, label), detail], queue.workers && pauseButton(queue)),
    tiles([queue], (state) => queueLink(name, 'jobs', { state })),
    steps && h('div', { class: 'charts' }, throughput(hour), lateness(hour), timeline(steps)),
    card(
      h('nav', { class: 'tabs', 'aria-label': 'This queue' }, [...TABS.keys()].map((it) =>
        h('a', { href: queueLink(name, it), 'aria-current': it === tab && 'page' }, capital(it)))),
      h('div', { 'data-key': tab }, content ?? empty('No such tab', 'Choose one of those above.'))),
  ];
}
