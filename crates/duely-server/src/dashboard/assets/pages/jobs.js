// A queue's jobs, by state, id and key.

import { bulkButtons, jobButtons } from '../actions.js';
import * as api from '../api.js';
import { h } from '../dom.js';
import { capital, relative } from '../format.js';
import {
  STATES, badge, codeLink, empty, faint, finder, lookAgain, none, pager, table,
} from '../parts.js';
import { jobLink, queueLink } from '../route.js';
import { exact } from '../text.js';

/** @import { Job, State } from '../../types.js' */

const NONE = {
  all: 'A job that is done leaves no record, unless keep_done is set.',
  scheduled: 'Jobs wait here until they are due, or for a retry.',
  ready: 'Jobs that are due wait here for a worker.',
  running: 'Jobs are here while a worker holds them.',
  dead: 'Jobs come here when they run out of attempts, give up or expire.',
  done: 'Finished jobs stay here for as long as keep_done says.',
};

/** @param {Job} job */
const summary = ({ payload, last_error }) => [
  h('div', { class: 'line code' },
    payload ? exact(payload, 200) : faint(payload === '' ? 'empty' : 'binary')),
  last_error && h('div', { class: 'line bad' }, exact(last_error, 200)),
];

/**
 * A broker shows only its dead jobs, and only by handing them out and taking them back.
 * @type {import('./queue.js').Tab}
 */
async function brokerTab(queue, query) {
  const filter = { state: /** @type {State} */ ('dead'), key: null };
  if (query.get('state') !== 'dead') {
    return empty('Not on this store', ['RabbitMQ cannot list waiting or running jobs, only ',
      h('a', { href: queueLink(queue.name, 'jobs', filter) }, 'the dead ones'), '.']);
  }
  const { jobs } = await api.jobs(queue.name, filter, null);
  return [
    h('div', { class: 'toolbar' },
      queue.dead > jobs.length && faint(`The first ${jobs.length} dead jobs.`),
      h('div', { class: 'buttons' }, lookAgain(), jobs.length > 0 && bulkButtons(queue, filter))),
    !jobs.length ? empty('No dead jobs', NONE.dead) : table(jobs, (job) => job.address, [
      ['Id', (job) => h('span', { class: 'code' }, exact(job.id)), 'name id'],
      ['Payload', summary, 'fill wide'],
      ['Attempts', (job) => String(job.attempt), 'number'],
    ]),
  ];
}

/** @type {import('./queue.js').Tab} */
export async function jobsTab(queue, query) {
  if (!queue.workers) return brokerTab(queue, query);
  const { name } = queue;
  const states = /** @type {State[]} */ (Object.keys(STATES));
  const [key, cursor] = [query.get('key'), query.get('cursor')];
  const filter = { key, state: states.find((state) => state === query.get('state')) };
  const { jobs, next } = await api.jobs(name, filter, cursor);
  /** @param {import('../route.js').Query} change */
  const link = (change) => queueLink(name, 'jobs', { ...filter, ...change });

  const choices = [undefined, ...states].map((state) => h('a',
    { href: link({ state }), 'aria-current': state === filter.state && 'true' }, capital(state ?? 'all')));
  const nothing = () => empty(
    `No ${cursor ? 'more ' : ''}${filter.state ?? ''} jobs${key ? ' with this key' : ''}`,
    key ? h('a', { href: link({ key: null }) }, 'Show those of every key') : NONE[filter.state ?? 'all']);
  // With no state chosen, the actions on all are for unfinished jobs.
  const reachable = jobs.some((job) => filter.state || !job.ended_at);
  return [
    h('div', { class: 'toolbar' },
      h('nav', { class: 'choices', 'aria-label': 'State' }, choices),
      finder('Find by id', null, (id) => (id ? jobLink(name, id) : link({}))),
      finder('Filter by key', key, (text) => link({ key: text })),
      h('div', { class: 'buttons' }, reachable && bulkButtons(queue, filter))),
    !jobs.length ? nothing() : table(jobs, (job) => job.address, [
      ['Id', (job) => codeLink(jobLink(name, job.id, job.address), job.id), 'name id'],
      ['State', (job) => badge(STATES[job.state], job.state)],
      ['Payload', summary, 'fill wide'],
      jobs.some((job) => job.key)
        && ['Key', (job) => (job.key ? codeLink(link({ key: job.key }), job.key) : none()), 'id'],
      ['Attempts', (job) => (job.attempt ? String(job.attempt) : none()), 'number'],
      filter.state === 'dead' || filter.state === 'done'
        ? ['Ended', (job) => relative(job.ended_at ?? job.due), 'number']
        : ['Due', (job) => relative(job.due), 'number'],
      api.may('send') && ['', jobButtons, 'actions'],
    ]),
    pager((it) => link({ cursor: it }), cursor, next),
  ];
}
