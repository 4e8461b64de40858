/** Parses times given on the command line. Ambiguous text is rejected with a suggested fix. */
import { fail, ok, type Result } from '../util/result.ts';
import { quote } from '../util/text.ts';
import { parseCalendarTime } from './calendar-time.ts';
import { parseDurationInput, parseStartDate, parseTagTime, type StartDate } from './values.ts';

/** An instant, or an offset from now. */
export type TimeInput = StartDate;

/** Seconds or milliseconds, from 2001 to 2033. A later number could be a date, such as 2026030514. */
const UNIX_TIME = /^@?(1\d{9})(\d{3})?$/;
const TIME_EXAMPLES = 'write one such as "2026-03-05 14:00" (UTC), "2026-03-05 14:00 +01:00" or "6h ago"';

/**
 * A time without an offset is UTC, as are snapshot tags and all printed times. A date alone means 00:00:00. A command
 * should print the instant that it parsed.
 */
export function parseTimeInput(text: string): Result<TimeInput> {
  const normalized = text.trim().replace(/\s+/g, ' ');
  const time = parseTagTime(normalized);
  if (time !== undefined) return ok({ kind: 'at', time });
  const [, seconds, milliseconds = '000'] = UNIX_TIME.exec(normalized) ?? [];
  if (seconds) return ok({ kind: 'at', time: Number(seconds + milliseconds) });
  const calendarTime = parseCalendarTime(normalized);
  if (calendarTime?.ok) return ok({ kind: 'at', time: calendarTime.value });
  if (calendarTime) return fail(`${quote(text)} ${calendarTime.error}`);

  const [, past, future] = /^(.+) ago$|^in (.+)$/i.exec(normalized) ?? [];
  if (past ?? future) {
    const duration = parseDurationInput(past ?? future ?? '');
    return duration.ok
      ? ok({ kind: 'relative', offset: past ? 0 - duration.value : duration.value })
      : duration;
  }
  if (/^now/i.test(normalized)) return parseStartDate(`now${normalized.slice(3)}`);
  if (parseDurationInput(normalized).ok)
    return fail(`${quote(text)} could be past or future; write "${normalized} ago" or "in ${normalized}"`);
  if (/^\d\d?:\d\d/.test(normalized)) return fail(`${quote(text)} has no date; ${TIME_EXAMPLES}`);
  if (/^\d\d?[/.-]\d\d?[/.-]\d/.test(normalized))
    return fail(`${quote(text)} could have the day or the month first; ${TIME_EXAMPLES}`);
  return fail(`${quote(text)} is not a time; ${TIME_EXAMPLES}`);
}

export const resolveTimeInput = (time: TimeInput, now: number): number =>
  time.kind === 'at' ? time.time : now + time.offset;
