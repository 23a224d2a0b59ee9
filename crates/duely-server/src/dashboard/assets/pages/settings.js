// A queue's settings, and who chose each.

import { settingButtons } from '../actions.js';
import * as api from '../api.js';
import { h } from '../dom.js';
import { badge, faint, table } from '../parts.js';
import { exact } from '../text.js';

/** @type {import('./queue.js').Tab} */
export async function settingsTab({ name, workers }) {
  const [settings, meanings] = await Promise.all([api.settings(name), api.meanings()]);
  return table(settings, (it) => it.name, [
    ['Setting', (it) => h('span', { class: 'code' }, it.name), 'name'],
    ['Value', (it) => h('span', { class: it.source === 'default' ? 'code faint' : 'code' }, exact(it.value))],
    ['Source', ({ source }) =>
      (source === 'default' ? faint('Default') : badge(source === 'operator' ? 'warn' : 'busy', source))],
    ['Meaning', (it) => faint(meanings[it.name]), 'wide'],
    // A store that knows no workers stores no settings either.
    api.may('admin') && workers !== null
      && ['', (it) => settingButtons(name, it, meanings[it.name]), 'actions'],
  ]);
}
