// A queue's keys, and the limits on them.

import * as api from '../api.js';
import { h } from '../dom.js';
import { count, relative } from '../format.js';
import { badge, codeLink, empty, faint, finder, pager, table } from '../parts.js';
import { jobLink, queueLink } from '../route.js';

/** @param {import('../../types.js').Key} key */
function status({ running, throttled_until: until }) {
  if (running) return badge('good', 'Running');
  return until ? [badge('busy', 'Throttled'), faint(' ends ', relative(until))] : badge('quiet', 'Waiting');
}

/** @type {import('./queue.js').Tab} */
export async function keysTab({ name }, query) {
  const from = query.get('from');
  const [{ keys, next }, settings] = await Promise.all([api.keys(name, from), api.settings(name)]);
  const limits = settings.filter((it) => it.name.startsWith('key_') && it.value !== 'off');
  const capacity = Number(limits.find((it) => it.name === 'key_capacity')?.value);
  /** @param {string | null} start */
  const link = (start) => queueLink(name, 'keys', { from: start });
  return [
    h('div', { class: 'toolbar' },
      h('p', { class: 'limits' },
        faint('Each key runs one job at a time', limits.length ? ', within' : '.'),
        limits.map((it) => h('code', {}, `${it.name} ${it.value}`))),
      finder('Start from key', from, link)),
    !keys.length
      ? empty(from ? 'No keys from here on' : 'No keys', 'A key is listed while it has unfinished jobs.')
      : table(keys, (it) => it.key, [
        ['Key', ({ key }) => codeLink(queueLink(name, 'jobs', { key }), key), 'name id'],
        ['Status', status, 'wide'],
        ['First in line', ({ first }) => codeLink(jobLink(name, first), first), 'id wide'],
        ['Jobs', ({ jobs }) => [count(jobs), capacity > 0 && faint(` of ${count(capacity)}`)], 'number'],
      ]),
    pager(link, from, next),
  ];
}
