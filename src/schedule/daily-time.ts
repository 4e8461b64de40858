/** A cron that only gives a time of day, and the choice of a time that occurs exactly once on every day. */
import { fail, ok, type Result } from '../util/result.ts';
import { quote } from '../util/text.ts';
import { hasZonePrefix, splitFields, splitZone } from './cron.ts';
import { type CronNames, hasHash, parseHashedCron, resolveHashedCron } from './hashed-cron.ts';
import { getTransitionHours } from './zone.ts';

const DAY_FIELD_COUNT = 3;
const HOURS_PER_DAY = 24;

/** The fields of `cron` before its day fields: any zone prefix, any second, the minute and the hour. */
function getTimeFields(cron: string): string[] {
  const fields = splitFields(cron);
  return fields.at(-1)?.startsWith('@')
    ? [...fields.slice(0, -1), '0', '0']
    : fields.slice(0, -DAY_FIELD_COUNT);
}

/** The day of month, month and day of week of a cron that is not a descriptor. */
export const getDayFields = (cron: string): string => splitFields(cron).slice(-DAY_FIELD_COUNT).join(' ');

/** Succeeds if `cron` fires once on every day, whatever values its `H` terms get. */
export function checkDailyCron(cron: string): Result<unknown> {
  const parsed = parseHashedCron(cron);
  const fields = parsed.ok ? (parsed.value.calendar?.fields ?? []) : [];
  const timeFields = getTimeFields(cron).slice(hasZonePrefix(cron) ? 1 : 0);
  const isDaily =
    fields.length > 0 &&
    fields.every(({ values, wildcard }, index) => (index < 3 ? values.length === 1 : wildcard)) &&
    !timeFields.some((field) => hasHash(field) && /[,/]/.test(field));
  return isDaily
    ? ok(cron)
    : fail(`${quote(cron)} is not one time of day, such as "0 2 * * *" or "H H(1-4) * * *"`);
}

/**
 * Returns the fields of a daily `cron` before its day fields. Manager skips a run whose time a clock change skips, and
 * repeats one whose time it repeats. Such an hour is replaced with the next other hour of its `H` range, or else of the
 * day. Without `names`, an `H` stays unresolved.
 */
export function resolveDailyTime(cron: string, timezone: string, names: CronNames | undefined): string {
  const resolveFields = (hashOffset: number): string[] =>
    getTimeFields(names ? resolveHashedCron(cron, names, hashOffset) : cron);
  const fields = resolveFields(0);
  const hour = Number(fields.at(-1));
  const transitionHours = getTransitionHours(splitZone(cron, timezone).zone);
  if (!transitionHours.has(hour)) return fields.join(' ');
  const offsets = Array.from({ length: HOURS_PER_DAY }, (_, offset) => offset);
  const candidates = [
    ...offsets.slice(0, transitionHours.size + 1).map((offset) => Number(resolveFields(offset).at(-1))),
    ...offsets.map((offset) => (hour + offset) % HOURS_PER_DAY),
  ];
  return fields.with(-1, String(candidates.find((item) => !transitionHours.has(item)))).join(' ');
}

/** The fixed hour of a daily `cron`, if a clock change in its zone skips or repeats that hour. */
export function findTransitionHour(cron: string, timezone: string): number | undefined {
  const hour = Number(getTimeFields(cron).at(-1));
  return getTransitionHours(splitZone(cron, timezone).zone).has(hour) ? hour : undefined;
}
