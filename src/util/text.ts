/** Escapes, redacts, truncates and quotes text for messages, and suggests corrections for misspellings. */
import { distance } from 'fastest-levenshtein';
import { isRecord } from './json.ts';

/** Control characters, line separators and the marks that reorder text on a terminal. */
const UNPRINTABLE = /[\p{Cc}\u2028\u2029\p{Bidi_Control}]/gu;

/** Escapes characters that could forge a log line or control a terminal. The escapes are valid inside JSON strings. */
export function escapeControlCharacters(text: string): string {
  return text.replace(UNPRINTABLE, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

export const REDACTED = '[redacted]';

/**
 * scylla-operator and scyllamgr_auth_token_gen both make tokens of 128 letters and digits. An escape such as `\n` or
 * `%20` right before one adds a few more.
 */
const AGENT_TOKEN = /(?<![a-z\d])[a-z\d]{128,136}(?![a-z\d])/gi;

/**
 * Redacts by pattern, which also catches tokens that this process never read, such as one pasted into the wrong field.
 */
export const redactTokens = (text: string): string => text.replace(AGENT_TOKEN, REDACTED);

/** Applies `redactTokens` to every string in a JSON value, keys included. */
export function redactTokensInJson(value: unknown): unknown {
  const text = JSON.stringify(value, (_key, item: unknown) => {
    if (typeof item === 'string') return redactTokens(item);
    if (!isRecord(item)) return item;
    return Object.fromEntries(Object.entries(item).map(([key, field]) => [redactTokens(key), field]));
  });
  return JSON.parse(text);
}

export const containsToken = (value: object): boolean =>
  JSON.stringify(redactTokensInJson(value)) !== JSON.stringify(value);

/** Truncates `source` for display. Tokens are redacted first, since a partial token would not match the pattern. */
export function truncate(source: string, length: number): string {
  const text = redactTokens(source);
  return text.length <= length ? text : `${text.slice(0, length - 1).replace(/[\ud800-\udbff]$/, '')}…`;
}

/** Quotes and truncates user input for a message. */
export const quote = (text: string): string => JSON.stringify(truncate(text, 80));

export function getErrorMessage(error: unknown): string {
  // A connection refused on several addresses is an AggregateError with no message of its own.
  if (error instanceof AggregateError && !error.message) return error.errors.map(getErrorMessage).join('; ');
  return error instanceof Error ? error.message : String(error);
}

const normalizeWord = (word: string): string =>
  word
    .slice(0, 100)
    .toLowerCase()
    .replace(/[-_. ]/g, '');

/** The candidate that `word` most likely misspells, if any is close. Case and separators do not count. */
export function findClosestMatch(
  word: string,
  candidates: Iterable<string>,
  maxEdits?: number,
): string | undefined {
  const normalized = normalizeWord(word);
  let limit = maxEdits ?? (normalized.length <= 3 ? 1 : Math.max(2, Math.floor(normalized.length / 4)));
  let best: string | undefined;
  for (const candidate of candidates) {
    const edits = distance(normalized, normalizeWord(candidate));
    if (edits <= limit) [best, limit] = [candidate, edits - 1];
  }
  return best;
}

/** Returns the end of an error message for a `word` that is not in a short list of `candidates`. */
export function formatSuggestion(word: string, candidates: readonly string[]): string {
  const best = findClosestMatch(word, candidates);
  return best ? `did you mean "${best}"?` : `use one of ${candidates.join(', ')}`;
}

/**
 * Like `formatSuggestion`, for `candidates` too many to list; `word` may also be a substring of one. Empty if none is
 * close.
 */
export function formatDidYouMean(word: string, candidates: readonly string[], prefix = ''): string {
  const normalized = normalizeWord(word);
  const match =
    findClosestMatch(word, candidates) ??
    candidates.find((candidate) => normalized.length >= 3 && normalizeWord(candidate).includes(normalized));
  return match === undefined ? '' : `; did you mean ${prefix}${match}?`;
}
