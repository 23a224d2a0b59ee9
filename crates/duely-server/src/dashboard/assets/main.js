// Shows the page that the address names, and keeps it up to date.

import * as api from './api.js';
import { h, patch } from './dom.js';
import { shortcut } from './keyboard.js';
import { doctorPage } from './pages/doctor.js';
import { jobPage } from './pages/job.js';
import { queuePage } from './pages/queue.js';
import { queuesPage } from './pages/queues.js';
import { schedulesPage } from './pages/schedules.js';
import { signInPage } from './pages/sign-in.js';
import { workersPage } from './pages/workers.js';
import { card, empty, failure, message } from './parts.js';
import { currentRoute } from './route.js';
import { exact } from './text.js';

/** @import { Child } from './dom.js' */

/** @type {Map<string, [string, (query: URLSearchParams) => Promise<Child>]>} */
const SECTIONS = new Map([
  ['queues', ['Queues', queuesPage]],
  ['workers', ['Workers', workersPage]],
  ['schedules', ['Schedules', schedulesPage]],
  ['doctor', ['Doctor', doctorPage]],
]);
const PERIOD = 2000;
/** A slow store is asked less often, so that watching it takes at most a tenth of its time. */
const REST = 9;

const [bar, notice, main] = ['bar', 'notice', 'main']
  .map((id) => /** @type {HTMLElement} */ (document.getElementById(id)));

let live = true;
let timer = 0;
/** Rows stay put while the pointer moves among their buttons, lest a click hit another job. */
let steadyUntil = 0;
/** The latest refresh. The answer to an earlier one is dropped. */
let latest = 0;
/** The address whose content is on show, if the server gave any. @type {string | null} */
let shown = null;

/** The page to show. Its `title` stays the same across its tabs and filters. */
function choose() {
  const { path: [section = 'queues', queue, tab = 'jobs'], query } = currentRoute();
  const id = query.get('id');
  if (section === 'queues' && queue) {
    return tab === 'job' && id
      ? { section, title: `${id} · ${queue}`, load: () => jobPage(queue, id, query.get('address')) }
      : { section, title: queue, load: () => queuePage(queue, tab, query) };
  }
  const lost = async () => card(empty('No such page', h('a', { href: '#/' }, 'See the queues')));
  const [title, load] = SECTIONS.get(section) ?? ['No such page', lost];
  return { section, title, load: () => load(query) };
}

/** @type {(current: string) => Child} */
function topBar(current) {
  const me = api.identity();
  const toggle = () => {
    live = !live;
    patch(bar, topBar(current));
    poll();
  };
  const signOut = () => {
    api.useToken(null);
    refresh();
  };
  return me && [
    h('nav', { 'aria-label': 'Sections' }, [...SECTIONS].map(([name, [title]]) =>
      h('a', { href: `#/${name}`, 'aria-current': name === current && 'page' }, title))),
    h('div', { class: 'session' },
      h('span', { class: 'faint store', title: 'Namespace' }, me.namespace),
      !api.may('send') && h('span', { class: 'badge quiet' }, 'Read-only'),
      h('button', { class: 'live', 'aria-pressed': `${live}`, title: 'Live updates', onclick: toggle }, 'Live'),
      api.hasToken() && h('button', { onclick: signOut }, 'Sign out')),
  ];
}

/** @type {(title: string, content: Child) => void} */
function show(title, content) {
  const arrived = main.firstElementChild?.getAttribute('data-key') !== title;
  patch(main, h('div', { 'data-key': title }, content));
  document.title = `${title} · Duely`;
  if (arrived) {
    scrollTo(0, 0);
    /** @type {HTMLElement | null} */ (main.querySelector('h1[tabindex], [type=password]'))?.focus();
  } else if (shown !== location.hash) {
    // "Next" is at the foot of a list, and the next page begins at its head.
    main.querySelector('.tabs')?.scrollIntoView({ block: 'nearest' });
  }
}

async function refresh() {
  clearTimeout(timer);
  const [mine, began] = [++latest, performance.now()];
  const page = choose();
  try {
    await api.identify();
    const content = await page.load();
    if (mine !== latest) return;
    patch(notice, null);
    if (main.ariaBusy || performance.now() > steadyUntil) show(page.title, content);
    shown = location.hash;
  } catch (error) {
    if (mine !== latest) return;
    if (error instanceof api.ApiError && error.outage && shown === location.hash) {
      patch(notice, h('p', {}, h('strong', {}, 'This page is out of date. '), exact(message(error))));
    } else {
      const locked = error instanceof api.ApiError && error.status === 401;
      shown = null;
      patch(notice, null);
      show(locked ? 'Sign in' : page.title, locked ? signInPage() : card(failure(error)));
      if (locked) return patch(bar, null);
    }
  } finally {
    if (mine === latest) main.ariaBusy = null;
  }
  patch(bar, topBar(page.section));
  const rest = Math.max(PERIOD, Math.min(REST * (performance.now() - began), 15 * PERIOD));
  timer = setTimeout(poll, rest);
}

function poll() {
  const costly = choose().section === 'doctor' || main.querySelector('.costly');
  if (live && !document.hidden && !costly) refresh();
}

/** A refresh that someone asked for, which shows that it is under way if it takes long. */
function reload() {
  main.ariaBusy = 'true';
  // Selected text is never replaced, and would be left over from the page before.
  if (!(document.activeElement instanceof HTMLInputElement)) getSelection()?.empty();
  refresh();
}

addEventListener('hashchange', reload);
addEventListener('stale', reload);
addEventListener('pointermove', ({ target }) => {
  const aiming = target instanceof Element && target.closest('td.actions');
  steadyUntil = aiming ? performance.now() + 2 * PERIOD : 0;
});
addEventListener('keydown', shortcut);
document.addEventListener('visibilitychange', poll);
refresh();
