/** Computes when Manager next starts a task, from its schedule and window, and formats that timing. */
import { fail, ok, type Result } from '../util/result.ts';
import { quote } from '../util/text.ts';
import { DAY, formatDuration, HOUR, MINUTE } from '../util/time.ts';
import { parseCron } from './cron.ts';
import { checkTimezone, findFirstInstant } from './zone.ts';

/** From Thursday, as the epoch is. */
const DAYS = ['Thu', 'Fri', 'Sat', 'Sun', 'Mon', 'Tue', 'Wed'];

interface WindowBoundary {
  readonly text: string;
  /** A day, or a week if the point names a day. */
  readonly period: number;
  /** From the start of the period. */
  readonly at: number;
}

function parsePoint(text: string): WindowBoundary | undefined {
  const [, name, hour, minute] = /^(?:([a-z]{3})-)?([01]?\d|2[0-3]):([0-5]\d)$/i.exec(text) ?? [];
  if (hour === undefined) return undefined;
  const time = { text: `${Number(hour)}:${minute}`, at: Number(hour) * HOUR + Number(minute) * MINUTE };
  if (name === undefined) return { ...time, period: DAY };
  const day = DAYS.findIndex((candidate) => candidate.toLowerCase() === name.toLowerCase());
  if (day < 0) return undefined;
  return { text: `${DAYS[day]}-${time.text}`, at: day * DAY + time.at, period: 7 * DAY };
}

function parseSlots(texts: readonly string[]): Result<(readonly [WindowBoundary, WindowBoundary])[]> {
  const slots: [WindowBoundary, WindowBoundary][] = [];
  let begin: WindowBoundary | undefined;
  for (const text of texts) {
    const point = parsePoint(text);
    if (!point) {
      return fail(`${quote(text)} is not a time such as "22:00" or "Sat-6:00"; give one time per list item`);
    }
    if (begin) {
      const pair = `${begin.text} to ${point.text}`;
      if (begin.period !== point.period) return fail(`${pair}: name a day in both or in neither`);
      if (begin.at === point.at) return fail(`${pair} is empty; leave the window out to allow any time`);
      slots.push([begin, point]);
    }
    begin = begin ? undefined : point;
  }
  return begin ? fail(`${begin.text} has no end; list pairs of begin and end`) : ok(slots);
}

/** Gives the points as Manager echoes them: `sat-01:00` is `Sat-1:00`. */
export function parseWindow(points: readonly string[]): Result<readonly string[]> {
  const slots = parseSlots(points);
  return slots.ok ? ok(slots.value.flat().map((point) => point.text)) : slots;
}

const modulo = (value: number, period: number): number => ((value % period) + period) % period;

/** `ms` itself if the window is open then, or if there is no valid window. */
export function findNextWindowStart(points: readonly string[], timezone: string, ms: number): number {
  const slots = parseSlots(points);
  if (!slots.ok || slots.value.length === 0) return ms;
  const findFirstOpenTime = (wallTime: number): number =>
    slots.value.reduce((earliest, [{ at, period }, end]) => {
      const sinceBegin = modulo(wallTime - at, period);
      return Math.min(
        earliest,
        sinceBegin < modulo(end.at - at, period) ? wallTime : wallTime + period - sinceBegin,
      );
    }, Infinity);
  return findFirstInstant(timezone, ms, findFirstOpenTime) ?? ms;
}

export interface ScheduleTiming {
  readonly cron: string;
  readonly timezone: string;
  /** Milliseconds; 0 for none. */
  readonly interval: number;
  readonly startDate: number | undefined;
  readonly window: readonly string[];
}

function findNextTrigger(
  { cron, timezone, interval, startDate }: ScheduleTiming,
  afterMs: number,
): number | undefined {
  if (cron !== '') {
    const parsed = parseCron(cron, timezone);
    return parsed.ok ? parsed.value.next(Math.max(afterMs, startDate ?? afterMs)) : undefined;
  }
  const start = startDate ?? afterMs;
  if (start > afterMs) return start;
  return interval > 0 ? start + (Math.floor((afterMs - start) / interval) + 1) * interval : undefined;
}

/** The first run strictly after `afterMs`. Undefined if there is none, or if the timing cannot be read. */
export function findNextActivation(timing: ScheduleTiming, afterMs: number): number | undefined {
  const trigger = findNextTrigger(timing, afterMs);
  if (trigger === undefined || timing.window.length === 0) return trigger;
  if (!parseWindow(timing.window).ok || !checkTimezone(timing.timezone).ok) return undefined;
  return findNextWindowStart(timing.window, timing.timezone, trigger);
}

export function formatTiming({
  cron,
  interval,
  window,
  timezone,
}: Omit<ScheduleTiming, 'startDate'>): string {
  const recurrence = cron || (interval > 0 ? `every ${formatDuration(interval)}` : 'once');
  const zone = (cron || window.length > 0) && timezone;
  return [recurrence, window.length > 0 && `within ${window.join(',')}`, zone].filter(Boolean).join(' ');
}
