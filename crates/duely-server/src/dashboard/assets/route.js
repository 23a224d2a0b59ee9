// The address of each page. It is all in the fragment, so it works wherever the server is mounted.

/**
 * @typedef {object} Route
 * @property {string[]} path
 * @property {URLSearchParams} query
 */

/** @typedef {Record<string, string | number | null | undefined>} Query */

/** @param {Query} query The entries that have no value are left out. */
export function search(query) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, `${value}`]] : []));
  return given.length ? `?${new URLSearchParams(given)}` : '';
}

/** @type {(queue: string, tab?: string, query?: Query) => string} */
export const queueLink = (queue, tab = 'jobs', query = {}) =>
  `#/queues/${encodeURIComponent(queue)}/${tab}${search(query)}`;

/**
 * With a job's address it leads to that one record, and otherwise to the one that has the id now.
 * @type {(queue: string, id: string, address?: string) => string}
 */
export const jobLink = (queue, id, address) => queueLink(queue, 'job', { id, address });

/** @returns {Route} */
export function currentRoute() {
  const [path, ...query] = location.hash.slice(1).split('?');
  // Unlike `decodeURIComponent`, this does not throw at an address that was cut short.
  const decoded = new URLSearchParams(`path=${path}`).get('path') ?? '';
  return {
    path: decoded.split('/').filter(Boolean),
    query: new URLSearchParams(query.join('?')),
  };
}
