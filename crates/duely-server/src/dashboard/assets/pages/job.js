// One job's story.

import { jobButtons } from '../actions.js';
import * as api from '../api.js';
import { h } from '../dom.js';
import { capital, counted, local, now, relative } from '../format.js';
import { sentence } from '../health.js';
import { STATES, badge, card, codeLink, empty, faint, heading, none } from '../parts.js';
import { queueLink } from '../route.js';
import { exact, indented } from '../text.js';

/** @import { Child } from '../dom.js' */
/** @import { Tone } from '../parts.js' */
/** @import { Job } from '../../types.js' */

/** A longer payload would make the page slow. The whole can be downloaded. */
const SHOWN = 20_000;

/** @type {Record<string, Tone>} */
const REASONS = { retrying: 'warn', paused: 'warn', behind: 'warn', no_worker: 'bad' };

let indent = false;

/** @param {Job} job */
function story(job) {
  /** @type {(tone: Tone, title: Child, time?: string, error?: string) => Child} */
  const event = (tone, title, time, error) => h('li', { class: `event ${tone}` },
    h('div', {}, h('strong', {}, title), time && faint(local(time), ' · ', relative(time))),
    error && h('pre', {}, exact(error)));
  const waiting = job.state === 'scheduled' || job.state === 'ready';
  const errors = job.errors ?? [];
  const attemptsBefore = errors.length ? errors[0].attempt - Number(errors[0].spent_attempt) : 0;
  const ahead = job.state === 'scheduled';
  return h('ol', { class: 'story' },
    event('good', 'Sent', job.sent_at),
    attemptsBefore > 0 && event('quiet', 'Earlier failures are not kept'),
    errors.map(({ attempt, at, error, spent_attempt: spent }) =>
      event('bad', spent ? `Attempt ${attempt} failed` : 'Did not finish', at, error)),
    // A dead job fell due before its last failure, which says enough.
    job.state !== 'dead' && event(ahead ? 'quiet' : 'good', ahead ? 'Falls due' : 'Fell due', job.due),
    job.worker && event('busy', ['Running on ', exact(job.worker)]),
    job.ended_at && event(STATES[job.state], capital(job.state), job.ended_at),
    waiting && job.expires_at
      && event('quiet', Date.parse(job.expires_at) > now() ? 'Expires' : 'Expired', job.expires_at));
}

/** @param {Job} job */
function payloadCard({ payload, payload_base64: base64 = '' }) {
  const bytes = payload === undefined
    ? Uint8Array.from(atob(base64), (char) => char.charCodeAt(0))
    : new TextEncoder().encode(payload);
  const pretty = payload && payload.length <= SHOWN ? indented(payload) : null;
  const text = (indent && pretty) || (payload ?? base64);
  const flip = () => {
    indent = !indent;
    dispatchEvent(new Event('stale'));
  };
  const download = () => {
    const href = URL.createObjectURL(new Blob([bytes], { type: 'application/octet-stream' }));
    h('a', { href, download: 'payload' }).click();
    URL.revokeObjectURL(href);
  };
  return card(
    h('header', {},
      h('h2', {}, 'Payload'),
      faint(counted(bytes.length, 'byte'), base64 && ', in base 64'),
      h('div', { class: 'buttons' },
        pretty && h('button', { type: 'button', 'aria-pressed': `${indent}`, onclick: flip }, 'Indent'),
        h('button', { type: 'button', onclick: download }, 'Download'))),
    h('pre', { class: 'payload', tabindex: 0 },
      text ? exact(text, pretty ? Infinity : SHOWN) : faint('empty')));
}

/** @type {(title: string, entries: [Child, Child][]) => Child} */
const facts = (title, entries) => entries.length > 0 && card(
  h('header', {}, h('h2', {}, title)),
  h('dl', {}, entries.map(([name, value]) => [h('dt', {}, name), h('dd', {}, value)])));

/** @type {(queue: string, id: string, address: string | null) => Promise<Child>} */
export async function jobPage(queue, id, address) {
  const found = await api.job(queue, address ?? id);
  const crumbs = h('nav', { class: 'crumbs', 'aria-label': 'Breadcrumb' },
    h('a', { href: '#/' }, 'Queues'), h('a', { href: queueLink(queue) }, queue));
  const title = h('span', { class: 'code' }, exact(found?.job.id ?? id));
  if (!found) {
    return [crumbs, heading(title, null), card(empty('No such job',
      'It was cancelled, replaced or discarded, or is done and was not kept, or was never sent here.'))];
  }
  const { job, why } = found;
  return [
    crumbs,
    heading(title, null, jobButtons(job)),
    h('p', { class: `why ${REASONS[why.reason] ?? STATES[job.state]}` }, sentence(why)),
    h('div', { class: 'split' },
      h('div', {}, payloadCard(job), card(h('header', {}, h('h2', {}, 'Story')), story(job))),
      h('div', {},
        facts('Details', [
          ['State', badge(STATES[job.state], job.state)],
          ['Key', job.key ? codeLink(queueLink(queue, 'jobs', { key: job.key }), job.key) : none()],
          ['Priority', capital(job.priority)],
          ['Attempts', String(job.attempt)],
          ['Address', h('span', { class: 'code' }, exact(job.address))],
        ]),
        facts('Headers', Object.entries(job.headers).map(([name, value]) =>
          [exact(name), h('span', { class: 'code' }, exact(value))])))),
  ];
}
