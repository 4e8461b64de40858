import { DAY, MINUTE } from '../../src/util/time.ts';
import { getZoneOffset, type TimeZone } from './time.ts';
import { createBadRequestError } from './wire.ts';

export interface ScheduleWindow {
  /** The points as Manager writes them back. */
  readonly points: readonly string[];
  /** Open spans, in wall-clock milliseconds from a Sunday midnight: sorted, merged, and covering four weeks. */
  readonly spans: readonly (readonly [number, number])[];
}

const DAYS = ['Sun', 'Mon', 'Tue', 'Wed', 'Thu', 'Fri', 'Sat'];
const WEEK = 7 * DAY;
/** 4 January 1970. */
const FIRST_SUNDAY = 3 * DAY;

function parsePoint(text: string): { daily: boolean; at: number; text: string } {
  const match = /^(?:(sun|mon|tue|wed|thu|fri|sat)-)?(\d\d?):(\d\d)$/.exec(text.toLowerCase());
  if (!match) throw createBadRequestError('invalid format');
  const [hour, minute] = [Number(match[2]), Number(match[3])];
  if (hour > 23) throw createBadRequestError(`invalid hour ${hour}`);
  if (minute > 59) throw createBadRequestError(`invalid minute ${minute}`);
  const day = DAYS.findIndex((name) => name.toLowerCase() === match[1]);
  return {
    daily: day < 0,
    at: Math.max(day, 0) * DAY + (hour * 60 + minute) * MINUTE,
    text: `${day < 0 ? '' : `${DAYS[day]}-`}${hour}:${match[3]}`,
  };
}

export function parseWindow(texts: readonly string[]): ScheduleWindow | undefined {
  const points = texts.map(parsePoint);
  if (points.length === 0) return undefined;
  if (points.length % 2) throw createBadRequestError('number of points must be even');
  const unmergedSpans: [number, number][] = [];
  for (const [i, begin] of points.entries()) {
    const end = points[i + 1];
    if (i % 2 || !end) continue;
    if (begin.daily !== end.daily)
      throw createBadRequestError(`[${i},${i + 1}]: begin and end must be each day`);
    if (begin.at === end.at) throw createBadRequestError(`[${i},${i + 1}]: equal`);
    const period = begin.daily ? DAY : WEEK;
    const length = (end.at - begin.at + period) % period;
    for (let at = begin.at - WEEK; at < 3 * WEEK; at += period) unmergedSpans.push([at, at + length]);
  }
  const spans: [number, number][] = [];
  for (const span of unmergedSpans.sort(([a], [b]) => a - b)) {
    const last = spans.at(-1);
    if (last && span[0] <= last[1]) last[1] = Math.max(last[1], span[1]);
    else spans.push(span);
  }
  return { points: points.map(({ text }) => text), spans };
}

/** Returns when work requested at `time` may begin, and when it must pause. */
export function fitWindow(
  window: ScheduleWindow | undefined,
  time: number,
  zone: TimeZone,
): { begin: number; end: number } {
  if (!window) return { begin: time, end: Infinity };
  const offset = getZoneOffset(zone, time);
  const sunday = Math.floor((time + offset - FIRST_SUNDAY) / WEEK) * WEEK + FIRST_SUNDAY;
  const toInstant = (at: number): number => sunday + at - getZoneOffset(zone, sunday + at - offset);
  const span = window.spans.find(([, end]) => sunday + end > time + offset && toInstant(end) > time);
  if (!span) throw new Error('a window opens every week');
  return { begin: Math.max(time, toInstant(span[0])), end: toInstant(span[1]) };
}
