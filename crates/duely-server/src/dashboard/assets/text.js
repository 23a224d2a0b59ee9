// Users' text: ids, keys, payloads and errors.

import { h } from './dom.js';

/** Controls but for tab and newline, and the characters that hide or reorder their neighbours. */
const UNSEEN = /((?![\t\n])[\p{Cc}\p{Bidi_Control}\u00ad\u200b\u2028\u2029\u2060\ufeff])/u;

/**
 * Exactly this text. A character that cannot be seen gets a label, which is not copied with it.
 * @param {string} text
 * @param {number} most How many UTF-16 units to show before an ellipsis.
 */
export function exact(text, most = Infinity) {
  const shown = text.length > most ? text.slice(0, most).replace(/[\ud800-\udbff]$/, '') : text;
  const parts = shown.split(UNSEEN).map((part, index) => {
    if (index % 2 === 0) return part;
    const code = part.charCodeAt(0).toString(16);
    const label = code.length > 2 ? `\\u${code.padStart(4, '0')}` : `\\x${code.padStart(2, '0')}`;
    return h('span', { class: 'unseen', 'data-label': label }, h('span', {}, part));
  });
  return h('bdi', { class: 'exact', dir: 'ltr' }, parts, shown !== text && '…');
}

/**
 * JSON with indentation, or null for other text. Only white space changes: a parsed value would
 * round long numbers, and reorder or merge a map's entries.
 * @param {string} text
 */
export function indented(text) {
  try {
    if (!(JSON.parse(text) instanceof Object)) return null;
  } catch {
    return null;
  }
  let depth = 0;
  const line = () => `\n${'  '.repeat(Math.min(depth, 20))}`;
  return text.replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === '{' || token === '[') return (depth++, token + line());
    if (token === '}' || token === ']') return (depth--, line() + token);
    if (token === ',') return token + line();
    return token === ':' ? ': ' : token.trim();
  });
}
