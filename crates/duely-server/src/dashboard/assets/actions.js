// The buttons that change something. A token that may not use one does not see it.

import * as api from './api.js';
import { ask, attempt } from './dialog.js';
import { h } from './dom.js';
import { MINUTE, counted, local, now } from './format.js';
import { exact } from './text.js';

/** @import { Child } from './dom.js' */
/** @import { Filter, Job, Queue, Role, Schedule, Setting, When } from '../types.js' */

/** @type {(role: Role) => (words: string, onclick: () => unknown, destroys?: boolean) => Child} */
const buttonFor = (role) => (words, onclick, destroys) => api.may(role)
  && h('button', { type: 'button', class: destroys && 'destroys', 'data-key': words, onclick }, words);
const [button, senderButton] = [buttonFor('admin'), buttonFor('send')];

const NOW = { in: '0s' };
const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const WHEN = { field: { label: 'Due', value: '1h' }, yes: 'Reschedule' };

const howToSayWhen = () => [
  `Give a wait, such as 10m or 1h30m, or a time in ${ZONE}, such as `,
  h('time', {}, local(now() + 60 * MINUTE).slice(0, -3)), '.',
];

/**
 * Only a time has a dash, a slash, a colon or a run of nine digits. The server reads either.
 * @type {(text: string) => When}
 */
const when = (text) => (/\d[-/:]|^\d{9}/.test(text) ? { at: text, tz: ZONE } : { in: text });

/**
 * They act on the job's address, since its id may also have other records.
 * @param {Job} job
 */
export function jobButtons({ queue, id, address, state }) {
  const name = () => exact(id, 60);
  /** @type {(done: string, request: Promise<unknown>) => Promise<Child>} */
  const report = (done, request) => request.then(() => [`${done} job `, name(), '.']);

  const runNow = () => attempt(() => report('Brought forward', api.reschedule(queue, address, NOW)));
  const retry = () => attempt(() => report('Retried', api.retry(queue, address)));
  const reschedule = () => ask({ ...WHEN, title: ['Reschedule job ', name()], detail: howToSayWhen() },
    (text) => report('Rescheduled', api.reschedule(queue, address, when(text))));
  const cancel = () => ask({
    title: ['Cancel job ', name(), '?'],
    detail: state === 'running'
      ? 'Its handler is told to stop, and no retry follows. This cannot be undone.'
      : 'It is removed and will not run. This cannot be undone.',
    yes: 'Cancel job',
    destroys: true,
  }, async () => (await api.cancel(queue, address)) === 'was_running'
    ? ['Job ', name(), ' was running, and has been told to stop.']
    : ['Cancelled job ', name(), '.']);
  const discard = () => ask({
    title: ['Discard job ', name(), '?'],
    detail: 'It is removed with its payload and errors. This cannot be undone.',
    yes: 'Discard job',
    destroys: true,
  }, () => report('Discarded', api.discard(queue, address)));

  if (state === 'dead') return [button('Retry', retry), button('Discard', discard, true)];
  return state !== 'done' && [
    state === 'scheduled' && senderButton('Run now', runNow),
    state !== 'running' && senderButton('Reschedule', reschedule),
    senderButton('Cancel', cancel, true),
  ];
}

/** @type {(queue: Queue, filter: Filter) => Child} */
export function bulkButtons(queue, filter) {
  const { state, key } = filter;
  /** @param {string} kind What the action reaches if no state is chosen. */
  const which = (kind) => [
    `every ${state ?? kind} job `, key && ['with key ', exact(key, 60), ' '], `in ${queue.name}`,
  ];
  const reach = state && !key
    ? `That is ${counted(queue[state], 'job')} at present, on all pages.`
    : 'That includes those on other pages.';
  /** @type {(done: string, action: api.Bulk, due?: When) => Promise<Child>} */
  const run = async (done, action, due) =>
    `${done} ${counted(await api.changeAll(queue.name, action, filter, due), 'job')}.`;
  /** @type {(verb: string, done: string, action: api.Bulk) => Child} */
  const remove = (verb, done, action) => button(`${verb} all`, () => ask({
    title: [`${verb} `, which('unfinished'), '?'],
    detail: `${reach} This cannot be undone.`,
    yes: `${verb} jobs`,
    destroys: true,
  }, () => run(done, action)), true);

  const runNow = () => ask({
    title: ['Run ', which('waiting'), ' now?'],
    detail: `${reach} Their due times are lost. The queue's limits still hold.`,
    yes: 'Run jobs now',
  }, () => run('Brought forward', 'reschedule', NOW));
  const reschedule = () => ask({
    ...WHEN, title: ['Reschedule ', which('waiting')], detail: [reach, ' ', howToSayWhen()],
  }, (text) => run('Rescheduled', 'reschedule', when(text)));
  const retry = () => ask({
    title: ['Retry ', which('dead'), '?'],
    detail: `${reach} Each is due at once, with all its attempts.`,
    yes: 'Retry jobs',
  }, () => run('Retried', 'retry'));

  if (state === 'dead' || state === 'done') {
    return [state === 'dead' && button('Retry all', retry), remove('Discard', 'Discarded', 'purge')];
  }
  return [
    (!state || state === 'scheduled') && button('Run all now', runNow),
    state !== 'running' && button('Reschedule all', reschedule),
    remove('Cancel', 'Cancelled', 'cancel'),
  ];
}

/** @param {Queue} queue */
export function pauseButton({ name, paused }) {
  const flip = () => attempt(async () => {
    await api.configure(name, { paused: `${!paused}` });
    return paused ? `Resumed ${name}.` : `Paused ${name}. Running jobs finish, and none starts.`;
  });
  // One element for both, so that it keeps the focus.
  return api.may('admin') && h('button', { type: 'button', onclick: flip }, paused ? 'Resume' : 'Pause');
}

/** @type {(queue: string, setting: Setting, meaning: string) => Child} */
export function settingButtons(queue, { name, value, source }, meaning) {
  const change = () => ask({
    title: `Set ${name} for ${queue}`,
    detail: `${meaning} This wins over what code declares, until it is unset.`,
    field: { label: 'Value', value },
    yes: 'Set',
  }, (text) => api.configure(queue, { [name]: text }).then(() => `Set ${name}.`));
  const unset = () => attempt(() => api.configure(queue, { [name]: null }).then(() => `Unset ${name}.`));
  return [source === 'operator' && button('Unset', unset), button('Change', change)];
}

/** @param {Schedule} schedule */
export function scheduleButtons({ queue, name }) {
  return button('Remove', () => ask({
    title: `Remove schedule ${name} from ${queue}?`,
    detail: 'It makes no more jobs, unless code adds it again. Those that it has made stay.',
    yes: 'Remove schedule',
    destroys: true,
  }, () => api.unschedule(queue, name).then(() => `Removed schedule ${name}.`)), true);
}
