// Numbers and times, in words.

import { h } from './dom.js';

export const MINUTE = 60_000;

/** @type {[number, string][]} */
const UNITS = [[86_400_000, 'd'], [3_600_000, 'h'], [MINUTE, 'm'], [1000, 's']];

let skew = 0;

/**
 * Sets the clock by a time that the store has just given. Jobs fall due by the store's clock, so a
 * browser's own could show a waiting job as overdue.
 * @param {string} time
 */
export function setClock(time) {
  skew = Date.parse(time) - Date.now();
}

export const now = () => Date.now() + skew;

/** @param {number} number */
export const count = (number) => number.toLocaleString('en');

/** @type {(number: number, noun: string) => string} */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/**
 * A length of time in its two largest units: `340ms`, `12s`, `1h 30m`.
 * @param {number} millis
 */
export function duration(millis) {
  const index = UNITS.findIndex(([size]) => millis >= size);
  if (index < 0) return `${Math.round(millis)}ms`;
  const [[size, unit], smaller] = UNITS.slice(index);
  const whole = Math.floor(millis / size);
  const rest = smaller && whole < 10 ? Math.floor((millis % size) / smaller[0]) : 0;
  return `${count(whole)}${unit}${rest ? ` ${rest}${smaller[1]}` : ''}`;
}

/**
 * A time in the browser's zone: `2027-01-02 15:04:05`.
 * @param {string | number} time
 */
export function local(time) {
  const date = new Date(time);
  const shifted = new Date(date.getTime() - date.getTimezoneOffset() * MINUTE);
  return shifted.toISOString().slice(0, -5).replace('T', ' ');
}

/**
 * `in 5m` or `3s ago`, with the time itself on hover.
 * @param {string} time
 */
export function relative(time) {
  const ahead = Date.parse(time) - now();
  const length = duration(Math.abs(ahead));
  const words = Math.abs(ahead) < 1000 ? 'just now' : ahead > 0 ? `in ${length}` : `${length} ago`;
  return h('time', { datetime: time, title: local(time) }, words);
}
