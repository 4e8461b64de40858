/** Parses and formats durations and timestamps. */
export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
export const WEEK = 7 * DAY;

const UNITS = { w: WEEK, d: DAY, h: HOUR, m: MINUTE, s: SECOND, ms: 1, us: 1e-3, µs: 1e-3, ns: 1e-6 };
type DurationUnit = keyof typeof UNITS;

/** What Go's `time.ParseDuration` takes. */
export const GO_UNITS: readonly DurationUnit[] = ['h', 'm', 's', 'ms', 'us', 'µs', 'ns'];
/** What Manager's API takes. */
export const MANAGER_UNITS: readonly DurationUnit[] = ['d', 'h', 'm', 's'];
const ALL_UNITS: readonly DurationUnit[] = ['w', 'd', ...GO_UNITS];

/** Go counts nanoseconds in an int64. */
const MAX_MS = 2 ** 63 / 1e6;

/** Milliseconds in a Go-style duration such as `1h30m` or `-.5d`; undefined if the text is not one. */
export function parseDuration(text: string, units: readonly DurationUnit[] = ALL_UNITS): number | undefined {
  // Go takes the Greek letter for the micro sign too.
  const body = text.replace(/^[+-]/, '').replaceAll('\u03bc', 'µ');
  if (body === '0') return 0;
  let total = 0;
  let consumed = 0;
  for (const [term, amount, name] of body.matchAll(/(\d+(?:\.\d*)?|\.\d+)([a-zµ]+)/gy)) {
    const unit = units.find((candidate) => candidate === name);
    if (!unit) return undefined;
    total += Number(amount) * UNITS[unit];
    consumed += term.length;
  }
  if (consumed === 0 || consumed < body.length || total >= MAX_MS) return undefined;
  // Drops the error of binary fractions: 1.1h is a whole number of milliseconds.
  const ms = Number(total.toPrecision(15));
  return text.startsWith('-') && ms > 0 ? -ms : ms;
}

/** The largest units first, as in `1d12h`. Whole seconds give text that Manager accepts. */
export function formatDuration(ms: number): string {
  let remaining = Math.round(Math.abs(ms));
  if (remaining === 0) return '0s';
  let text = ms < 0 ? '-' : '';
  for (const unit of ['d', 'h', 'm', 's', 'ms'] as const) {
    if (remaining >= UNITS[unit]) text += `${Math.floor(remaining / UNITS[unit])}${unit}`;
    remaining %= UNITS[unit];
  }
  return text;
}

/**
 * Go's zero time. In a Manager response it means unset. As a start date it means now, and scylla-operator 1.17 sends it
 * that way.
 */
export const ZERO_TIME = Date.parse('0001-01-01T00:00:00Z');

/** In whole seconds, as Kubernetes writes times. */
export function formatTimestamp(time: number): string;
export function formatTimestamp(time: number | undefined): string | undefined;
export function formatTimestamp(time: number | undefined): string | undefined {
  return time === undefined ? undefined : new Date(time).toISOString().replace(/\.\d+Z$/, 'Z');
}

/** Undefined for text that is absent or is no date. */
export const parseTimestamp = (text: string | null | undefined): number | undefined =>
  Date.parse(text ?? '') || undefined;
