// Every call to the server.

import { setClock } from './format.js';
import { search } from './route.js';

/** @import { Query } from './route.js' */
/** @import * as T from '../types.js' */

/** Found from this file's own address, as the server may be mounted under any path. */
const ROOT = new URL('../v1/', import.meta.url);
const TOKEN = `duely-token ${ROOT.pathname}`;
const PAGE = 50;
/** How long a read may take. A change has no limit, as one to a million jobs takes its time. */
const PATIENCE = 20_000;

export class ApiError extends Error {
  /**
   * @param {number} status 0 if no answer came.
   * @param {{ code?: string, detail: string }} problem
   */
  constructor(status, { code, detail }) {
    // Where a value lay in the request means nothing to the person who typed it.
    super(detail.replace(/^in `\w+` of the JSON body: (.*) at line \d+ column \d+$/s, '$1'));
    this.status = status;
    this.unsupported = code === 'unsupported';
    this.outage = status === 0 || status >= 500;
  }
}

/** @type {T.Me | null} */
let me = null;

export const identity = () => me;
export const hasToken = () => TOKEN in sessionStorage;

/** @param {T.Role} role */
export const may = (role) => me?.roles.includes(role) ?? false;

/** @param {string | null} token */
export function useToken(token) {
  me = null;
  if (token) sessionStorage.setItem(TOKEN, token);
  else sessionStorage.removeItem(TOKEN);
}

/** @type {(method: string, path: string, query?: Query, body?: object) => Promise<any>} */
async function call(method, path, query = {}, body) {
  const headers = new Headers(body && { 'content-type': 'application/json' });
  if (hasToken()) headers.set('authorization', `Bearer ${sessionStorage.getItem(TOKEN)}`);
  const reads = method === 'GET';
  const signal = reads ? AbortSignal.timeout(PATIENCE) : null;
  let response, text;
  try {
    response = await fetch(new URL(path + search(query), ROOT),
      { method, headers, signal, body: JSON.stringify(body) });
    text = await response.text();
  } catch {
    const doubt = reads ? '' : ' The change may or may not have been made.';
    throw new ApiError(0, { detail: `The server does not answer.${doubt}` });
  }
  const { ok, status } = response;
  if (ok) return text && JSON.parse(text);
  if (status === 401) me = null;
  // A proxy's error page is not one of our problems.
  const ours = response.headers.get('content-type') === 'application/problem+json';
  throw new ApiError(status, ours ? JSON.parse(text) : { detail: `The server answered ${status}.` });
}

/** @type {(path: string, query?: Query) => Promise<any>} */
const get = (path, query) => call('GET', path, query);

/** @type {(queue: string, rest?: string) => string} */
const on = (queue, rest = '') => `queues/${encodeURIComponent(queue)}${rest}`;

/** The id goes in the query, because a browser drops `.` and `..` from a path. */
const JOB = '/jobs/-';

export async function identify() {
  me ??= await get('me');
}

/** @type {(queue?: string) => Promise<T.Queue[]>} */
export async function overview(queue) {
  const { queues } = await get('overview', { queue });
  if (queues.length) setClock(queues[0].at);
  return queues;
}

/** @type {(queue: string) => Promise<T.Setting[]>} */
export async function settings(queue) {
  const details = await get(on(queue));
  setClock(details.at);
  return details.settings;
}

/** @type {() => Promise<Record<string, string>>} What each setting means, by its name. */
export const meanings = () => get('../assets/meanings.json');

/** For a page whose other answers do not say what time the store has. */
const readClock = settings;

/** @type {(queue: string) => Promise<T.Step[]>} */
export const timeline = async (queue) => (await get(on(queue, '/timeline'))).steps;

/** @type {(queue: string, filter: T.Filter, cursor: string | null) => Promise<{ jobs: T.Job[], next: string | null }>} */
export const jobs = (queue, filter, cursor) => get(on(queue, '/jobs'), { ...filter, cursor, limit: PAGE });

/** @type {(queue: string, id: string) => Promise<{ job: T.Job, why: T.Why } | null>} */
export async function job(queue, id) {
  try {
    const [found, why] = await Promise.all([
      get(on(queue, JOB), { id }), get(on(queue, `${JOB}/why`), { id }), readClock(queue),
    ]);
    return { job: found, why };
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return null;
    throw error;
  }
}

/** @type {(queue: string, from: string | null) => Promise<{ keys: T.Key[], next: string | null }>} */
export const keys = (queue, from) => get(on(queue, '/keys'), { from, limit: PAGE });

/** @type {(queue?: string) => Promise<T.Schedule[]>} */
export async function schedules(queue) {
  const found = (await get('schedules', { queue })).schedules;
  if (found.length && !queue) await readClock(found[0].queue);
  return found;
}

/** @type {() => Promise<T.Finding[]>} */
export const doctor = async () => (await get('doctor')).findings;

/** @type {(queue: string, address: string, when: T.When) => Promise<unknown>} */
export const reschedule = (queue, address, when) => call('PATCH', on(queue, JOB), { id: address }, when);

/** @type {(queue: string, address: string) => Promise<string>} */
export const cancel = async (queue, address) =>
  (await call('DELETE', on(queue, JOB), { id: address })).outcome;

/** @type {(queue: string, address: string) => Promise<unknown>} */
export const retry = (queue, address) => call('POST', on(queue, `${JOB}/retry`), { id: address });

/** @type {(queue: string, address: string) => Promise<unknown>} */
export const discard = (queue, address) => call('POST', on(queue, `${JOB}/discard`), { id: address });

/** @typedef {'retry' | 'cancel' | 'reschedule' | 'purge'} Bulk */

/** @type {(queue: string, action: Bulk, filter: T.Filter, when?: T.When) => Promise<number>} */
export const changeAll = async (queue, action, filter, when) =>
  (await call('POST', on(queue, `/${action}`), filter, when)).count;

/** @type {(queue: string, changes: Record<string, string | null>) => Promise<unknown>} */
export const configure = (queue, changes) => call('PATCH', on(queue), {}, changes);

/** @type {(queue: string, name: string) => Promise<unknown>} */
export const unschedule = (queue, name) =>
  call('DELETE', `schedules/${encodeURIComponent(queue)}/${encodeURIComponent(name)}`);
