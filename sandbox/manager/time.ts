import { MINUTE } from '../../src/util/time.ts';
import { createBadRequestError, quote } from './wire.ts';

/** An IANA name, or a fixed offset in milliseconds. */
export type TimeZone = string | number;

/** A timestamp with the offset and text that the client sent. */
export interface ParsedTimestamp {
  readonly time: number;
  readonly offset: number;
  readonly text: string;
}

export const ZERO_TIMESTAMP: ParsedTimestamp = {
  time: Date.parse('0001-01-01T00:00:00Z'),
  offset: 0,
  text: '0001-01-01T00:00:00Z',
};

/** Undefined if Go would not find the zone. Temporal alone would also take offsets and any letter case. */
export function findZone(name: string): TimeZone | undefined {
  if (['', 'UTC', 'Local'].includes(name)) return 0;
  if (!/^[A-Z]/.test(name)) return undefined;
  try {
    return new Temporal.ZonedDateTime(0n, name).timeZoneId === name ? name : undefined;
  } catch {
    return undefined;
  }
}

function parseTrailingOffset(text: string): number {
  const [, sign, hours, minutes] = /([+-])(\d\d):(\d\d)(?::\d\d)?$/.exec(text) ?? [];
  return sign ? Number(`${sign}1`) * (Number(hours) * 60 + Number(minutes)) * MINUTE : 0;
}

export function getZoneOffset(zone: TimeZone, time: number): number {
  if (typeof zone === 'number') return zone;
  const { offset } = Temporal.Instant.fromEpochMilliseconds(Math.trunc(time)).toZonedDateTimeISO(zone);
  return parseTrailingOffset(offset);
}

const trimFraction = (text: string): string => text.replace(/\.0+(?=[Z+-])|(\.\d*[1-9])0+(?=[Z+-])/, '$1');

/** RFC 3339 as Go writes it. */
export function formatTime(time: number, zone: TimeZone = 0): string {
  const offset = getZoneOffset(zone, time);
  const text = trimFraction(new Date(time + offset).toISOString());
  if (offset === 0) return text;
  return `${text.slice(0, -1)}${offset < 0 ? '-' : '+'}${new Date(Math.abs(offset)).toISOString().slice(11, 16)}`;
}

export const formatTimeOrNull = (time: number | undefined): string | null =>
  time === undefined ? null : formatTime(time);
export const toTimestamp = (time: number): ParsedTimestamp => ({ time, offset: 0, text: formatTime(time) });

export function parseTimestamp(text: string | undefined): ParsedTimestamp {
  if (text === undefined) return ZERO_TIMESTAMP;
  const isRfc3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/.test(text);
  const time = isRfc3339 ? Date.parse(text) : NaN;
  const offset = parseTrailingOffset(text);
  // Date.parse rolls 30 February over into March.
  if (Number.isNaN(time) || !new Date(time + offset).toISOString().startsWith(text.slice(0, 19))) {
    const layout = '2006-01-02T15:04:05Z07:00';
    throw createBadRequestError(
      `parsing time ${quote(text)} as "${layout}": cannot parse ${quote(text)} as "2006"`,
    );
  }
  return time === ZERO_TIMESTAMP.time
    ? ZERO_TIMESTAMP
    : { time, offset, text: trimFraction(text).replace(/[+-]00:00$/, 'Z') };
}
