// The charts: throughput, lateness, and what falls due when.

import { h, svg } from './dom.js';
import { MINUTE, count, counted, duration, local, now } from './format.js';

/** @import { Minute, Step } from '../types.js' */

const MINUTES = 60;
/** Round lengths of time, for the top of a scale. */
const ROUND_SECONDS = [1, 2, 4, 10, 30, 60, 120, 600, 1800, 3600, 7200, 21_600, 86_400];

/**
 * Each minute of the last hour, the idle ones too.
 * @param {Minute[]} busy
 * @returns {Minute[]}
 */
export function lastHour(busy) {
  const first = Math.floor(now() / MINUTE) - MINUTES + 1;
  const idle = { claimed: 0, done: 0, failed: 0, late_sum: 0, late_max: 0 };
  return Array.from({ length: MINUTES }, (_, index) =>
    busy.find((it) => it.minute === first + index) ?? { minute: first + index, ...idle });
}

/** @type {(hour: Minute[], field: keyof Minute) => number} */
const total = (hour, field) => hour.reduce((sum, minute) => sum + minute[field], 0);

/**
 * A series: the class of its bars, and its value in a minute. Each is stacked on the one before.
 * @typedef {[string, (minute: Minute) => number]} Series
 */

/** @type {Series[]} */
const THROUGHPUT = [['done', (it) => it.done], ['failed', (it) => it.failed]];
/** @param {Minute} minute */
const mean = ({ late_sum, claimed }) => late_sum / (claimed || 1);
/** @type {Series[]} */
const LATENESS = [['mean', mean], ['worst', (it) => it.late_max - mean(it)]];

/** @type {(hour: Minute[], series: Series[]) => number} */
const peak = (hour, series) =>
  Math.max(...hour.map((minute) => series.reduce((sum, [, value]) => sum + value(minute), 0)));

/** @param {number} value */
function roundUp(value) {
  const step = Math.ceil(10 ** Math.floor(Math.log10(Math.max(value, 1))) / 2);
  return Math.max(1, Math.ceil(value / step) * step);
}

/**
 * @param {Minute[]} hour
 * @param {Series[]} series
 * @param {number} top
 * @param {string} label
 * @param {(minute: Minute) => string} [describe] What a minute says on hover.
 */
function bars(hour, series, top, label, describe) {
  const columns = describe && hour.map((minute, x) =>
    svg('rect', { class: 'column', x, width: 1, height: 100 },
      svg('title', {}, `${local(minute.minute * MINUTE).slice(-8, -3)}  ${describe(minute)}`)));
  const gap = describe ? 0.14 : 0;
  const floors = hour.map(() => 100);
  const paths = series.map(([name, value]) => {
    const outlines = hour.map((minute, x) => {
      // One failure among thousands still shows.
      const height = value(minute) > 0 ? Math.max(2, (100 * value(minute)) / top) : 0;
      floors[x] -= height;
      return height ? `M${x + gap} ${floors[x]}h${1 - 2 * gap}v${height}H${x + gap}z` : '';
    });
    return svg('path', { class: name, d: outlines.join('') });
  });
  const box = { viewBox: `0 0 ${MINUTES} 100`, preserveAspectRatio: 'none' };
  return svg('svg', { class: 'bars', role: 'img', 'aria-label': label, ...box }, columns, paths);
}

/** @param {Minute[]} hour */
export function sparkline(hour) {
  const label = `${count(total(hour, 'done'))} done and ${count(total(hour, 'failed'))} failed`;
  return h('div', { class: 'spark', title: label },
    bars(hour, THROUGHPUT, peak(hour, THROUGHPUT), label));
}

/**
 * @param {string} title
 * @param {[string, string][]} legend The class and words of each entry.
 * @param {Element[]} body
 */
function figure(title, legend, ...body) {
  return h('figure', { class: 'card chart' },
    h('figcaption', {}, h('h2', {}, title),
      legend.map(([name, words]) => h('span', { class: `legend ${name}` }, words))),
    body);
}

/** @type {(plot: Element, top: string | false) => Element[]} */
const overAnHour = (plot, top) => [
  h('div', { class: 'plot' }, plot,
    top ? h('span', { class: 'top' }, top) : h('span', { class: 'idle' }, 'No work in the last hour')),
  h('div', { class: 'axis' }, ['1h ago', '30m', 'now'].map((mark) => h('span', {}, mark))),
];

/** @param {Minute[]} hour */
export function throughput(hour) {
  const most = peak(hour, THROUGHPUT);
  const [top, done, failed] = [roundUp(most), total(hour, 'done'), total(hour, 'failed')];
  const plot = bars(hour, THROUGHPUT, top, 'Jobs done and attempts failed in each minute',
    (it) => `${count(it.done)} done, ${count(it.failed)} failed`);
  return figure('Throughput',
    most ? [['done', `${count(done)} done`], ['failed', `${count(failed)} failed`]] : [],
    ...overAnHour(plot, most > 0 && `${count(top)}/min`));
}

/** @param {Minute[]} hour */
export function lateness(hour) {
  const [worst, claimed] = [peak(hour, LATENESS), total(hour, 'claimed')];
  const seconds = worst > 800 && ROUND_SECONDS.find((round) => round * 1000 >= worst);
  const top = seconds ? seconds * 1000 : roundUp(worst);
  const plot = bars(hour, LATENESS, top, 'The time from due to claimed in each minute',
    (it) => `mean ${duration(mean(it))}, worst ${duration(it.late_max)}`);
  const overall = duration(total(hour, 'late_sum') / claimed);
  return figure('Lateness',
    claimed ? [['mean', `${overall} mean`], ['worst', `${duration(worst)} worst`]] : [],
    ...overAnHour(plot, claimed > 0 && duration(top)));
}

/** @param {Step[]} steps */
export function timeline(steps) {
  const most = Math.max(...steps.map((step) => step.jobs));
  const short = new Intl.NumberFormat('en', { notation: 'compact' });
  const columns = steps.map(({ within, jobs }, index) => {
    const before = steps[index - 1]?.within;
    const when = !before ? 'due now'
      : !within ? `due in over ${before}` : `due in ${before} to ${within}`;
    // The count stands above its bar, so the tallest leaves room for it.
    const y = 100 - (jobs ? Math.max(1.5, (80 * jobs) / most) : 0);
    return svg('svg', { role: 'img', class: index ? 'later' : 'due' },
      svg('title', {}, `${counted(jobs, 'job')} ${when}`),
      jobs > 0 && [
        svg('rect', { x: '14%', width: '72%', y: `${y}%`, height: '100%', rx: 2 }),
        svg('text', { x: '50%', y: `${y}%`, dy: -5 }, short.format(jobs)),
      ]);
  });
  const marks = steps.map(({ within }, index) => h('span', {}, index ? within ?? 'later' : 'now'));
  return figure('Falls due within', [],
    h('div', { class: 'steps' }, columns, !most && h('span', { class: 'idle' }, 'No jobs are waiting')),
    h('div', { class: 'axis even' }, marks));
}
