// What `duely doctor` finds, the worst first. It reads all of a SQLite file, so only when asked.

import * as api from '../api.js';
import { h } from '../dom.js';
import { capital, counted } from '../format.js';
import { localised } from '../health.js';
import { badge, card, heading, lookAgain, table } from '../parts.js';
import { exact } from '../text.js';

const LEVELS = /** @type {const} */ ({ problem: 'bad', warning: 'warn', ok: 'good' });

export async function doctorPage() {
  const all = await api.doctor();
  const [problems, warnings, fine] = Object.keys(LEVELS).map((level) => all.filter((it) => it.level === level));
  const found = [
    problems.length && counted(problems.length, 'problem'),
    warnings.length && counted(warnings.length, 'warning'),
  ].filter(Boolean);
  return [
    heading('Doctor', found.length ? `Found ${found.join(' and ')}.` : 'All is well.', lookAgain()),
    card(table([...problems, ...warnings, ...fine], (it) => it.subject, [
      ['Check', (it) => exact(capital(it.subject)), 'name'],
      ['Result', ({ level }) => badge(LEVELS[level], level === 'ok' ? 'OK' : level), 'wide bare'],
      ['Finding', ({ found: words, advice }) =>
        [localised(words, -1), advice && h('p', { class: 'faint' }, exact(advice))], 'wide bare prose'],
    ])),
  ];
}
