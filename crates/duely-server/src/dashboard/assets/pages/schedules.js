// The rules that make a job at each tick.

import { scheduleButtons } from '../actions.js';
import * as api from '../api.js';
import { h } from '../dom.js';
import { local, now, relative } from '../format.js';
import { badge, card, empty, faint, heading, table } from '../parts.js';
import { queueLink } from '../route.js';
import { exact } from '../text.js';

/** @import { Schedule } from '../../types.js' */

/** Workers and `duely serve` make the ticks, so one that is this late has nobody to make it. */
const OVERDUE = 10_000;

/** @param {Schedule} schedule */
const nextTick = ({ next }) => (Date.parse(next) + OVERDUE < now()
  ? [badge('warn', 'Overdue'), faint(' due ', relative(next), '; it needs a worker')]
  : [relative(next), faint(` · ${local(next)}`)]);

/** @type {(schedules: Schedule[], named: boolean) => HTMLElement} */
export function schedulesTable(schedules, named) {
  if (!schedules.length) {
    return empty('No schedules', 'A schedule sends a job by a cron line, or at a fixed period.',
      'duely schedule add --help');
  }
  return table(schedules, (it) => `${it.queue}/${it.name}`, [
    ['Schedule', (it) => it.name, 'name'],
    named && ['Queue', ({ queue }) => h('a', { href: queueLink(queue) }, queue)],
    ['Ticks', ({ cron, tz, every }) =>
      (cron ? [h('span', { class: 'code' }, exact(cron)), faint(` ${tz}`)] : `every ${every}`), 'whole wide'],
    ['Next', nextTick, 'whole wide'],
    ['Payload', ({ payload }) =>
      payload && h('div', { class: 'line code' }, exact(payload, 200)), 'fill wide'],
    api.may('admin') && ['', scheduleButtons, 'actions'],
  ]);
}

export async function schedulesPage() {
  const schedules = await api.schedules();
  return [
    heading('Schedules', schedules.length > 0 && 'Each tick makes one job, however many workers run.'),
    card(schedulesTable(schedules, true)),
  ];
}
