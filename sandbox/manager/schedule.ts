import { formatDuration, MANAGER_UNITS, MINUTE, parseDuration, SECOND } from '../../src/util/time.ts';
import { type NextMatch, parseCron } from './cron.ts';
import {
  findZone,
  type ParsedTimestamp,
  parseTimestamp,
  toTimestamp,
  ZERO_TIMESTAMP,
  type TimeZone,
} from './time.ts';
import { parseWindow, type ScheduleWindow } from './window.ts';
import { createBadRequestError, formatGoJsonError, GoStructReader, withErrorPrefix } from './wire.ts';

export interface Schedule {
  readonly cron:
    { readonly spec: string; readonly start: ParsedTimestamp; readonly next: NextMatch } | undefined;
  readonly window: ScheduleWindow | undefined;
  readonly timezone: string;
  readonly zone: TimeZone;
  readonly start: ParsedTimestamp;
  readonly interval: number;
  readonly numRetries: number;
  readonly retryWait: number;
}

/** An instant, and the zone in which its window is read and it is shown. */
export interface ZonedTime {
  readonly time: number;
  readonly zone: TimeZone;
}

export function parseSchedule(value: unknown): Schedule {
  const fields = new GoStructReader('Schedule.schedule', value);
  const timezone = fields.getString('timezone') ?? '';
  const zone = findZone(timezone);
  if (zone === undefined) throw createBadRequestError(`timezone: unknown time zone ${timezone}`);
  const start = parseTimestamp(fields.getString('start_date', 'time.Time'));
  const cron = parseCronField(fields.getString('cron', 'schedules.Cron') ?? '');
  return {
    cron: cron && start !== ZERO_TIMESTAMP ? { ...cron, start } : cron,
    window: withErrorPrefix('window', () => parseWindow(fields.getStrings('window') ?? [])),
    timezone,
    zone,
    start,
    interval: parseManagerDuration(fields.getString('interval', 'duration.Duration')),
    numRetries: fields.getInt('num_retries') ?? 0,
    retryWait: parseManagerDuration(fields.getString('retry_wait', 'duration.Duration')),
  };
}

function unwrapCron(text: string): { spec: string; start: ParsedTimestamp } | undefined {
  if (!text.trimStart().startsWith('{')) return undefined;
  try {
    const fields = new GoStructReader('CronSpecification', JSON.parse(text));
    return { spec: fields.getString('spec') ?? '', start: parseTimestamp(fields.getString('start_date')) };
  } catch {
    return undefined;
  }
}

function parseCronField(text: string): Schedule['cron'] {
  const unwrapped = unwrapCron(text);
  const { spec, start } = unwrapped ?? { spec: text, start: ZERO_TIMESTAMP };
  if (!spec) return undefined;
  try {
    return { spec, start, next: parseCron(spec) };
  } catch (error) {
    // Manager tries JSON first, and reports both failures.
    throw createBadRequestError(
      `cron: ${unwrapped ? '' : `${formatGoJsonError(text)}; `}${(error as Error).message}`,
    );
  }
}

export function parseManagerDuration(text: string | undefined): number {
  if (!text) return 0;
  const ms = parseDuration(text, MANAGER_UNITS);
  if (ms !== undefined) return ms;
  const unit = text.match(/[^\d.+-]+/g)?.find((found) => !MANAGER_UNITS.some((known) => known === found));
  throw createBadRequestError(
    `time: ${unit && /^\d/.test(text) ? `unknown unit ${unit} in` : 'invalid'} duration ${text}`,
  );
}

const truncateToSeconds = (ms: number): number => Math.trunc(ms / SECOND) * SECOND;

/** Returns `schedule` as it is after a round trip through Manager's database. */
export function toStoredSchedule(schedule: Schedule): Schedule {
  return {
    ...schedule,
    start: schedule.start === ZERO_TIMESTAMP ? ZERO_TIMESTAMP : toTimestamp(schedule.start.time),
    interval: truncateToSeconds(schedule.interval),
    retryWait: truncateToSeconds(schedule.retryWait),
  };
}

export function formatManagerDuration(ms: number): string {
  const seconds = ms % MINUTE;
  return `${ms === seconds ? '' : formatDuration(ms - seconds)}${seconds ? `${seconds / SECOND}s` : ''}`;
}

export function serializeSchedule(schedule: Schedule): object {
  const { cron } = schedule;
  return {
    cron: JSON.stringify({ spec: cron?.spec ?? '', start_date: (cron?.start ?? ZERO_TIMESTAMP).text }),
    window: schedule.window?.points ?? null,
    timezone: schedule.timezone,
    start_date: schedule.start.text,
    interval: formatManagerDuration(schedule.interval),
    num_retries: schedule.numRetries,
    retry_wait: formatManagerDuration(schedule.retryWait),
  };
}

/** The first activation strictly after `after`, before any window is applied. */
export function computeNextActivation(
  { cron, zone, start, interval }: Schedule,
  after: number,
): ZonedTime | undefined {
  if (cron) {
    // Until the start date, its offset takes the place of the timezone.
    const from =
      cron.start.time > after ? { time: cron.start.time, zone: cron.start.offset } : { time: after, zone };
    const time = cron.next(from.time, from.zone);
    return time === undefined ? undefined : { time, zone: from.zone };
  }
  if (start.time > after) return { time: start.time, zone };
  if (interval <= 0) return undefined;
  return { time: start.time + (Math.floor((after - start.time) / interval) + 1) * interval, zone };
}
