/** Parses a date and time as other programs print them: Go, sctool, kubectl, date, git, journalctl and browsers. */
import { fail, ok, type Result } from '../util/result.ts';
import { quote } from '../util/text.ts';
import { MINUTE } from '../util/time.ts';

const MONTHS = 'january february march april may june july august september october november december'.split(
  ' ',
);
const WEEKDAYS = 'sunday monday tuesday wednesday thursday friday saturday'.split(' ');

/** Hours east of UTC. CST, CDT, IST and PST are left out, since the IANA database uses each for several offsets. */
const ZONE_OFFSETS = new Map(
  Object.entries({
    ...{ Z: 0, UTC: 0, GMT: 0, WET: 0, WEST: 1, BST: 1, CET: 1, CEST: 2, EET: 2, EEST: 3, MSK: 3, SAST: 2 },
    ...{ HKT: 8, AWST: 8, JST: 9, KST: 9, ACST: 9.5, ACDT: 10.5, AEST: 10, AEDT: 11, NZST: 12, NZDT: 13 },
    ...{ EST: -5, EDT: -4, MST: -7, MDT: -6, PDT: -7, AKST: -9, AKDT: -8, HST: -10 },
  }),
);

const WEEKDAY = String.raw`(?:(?<weekday>[a-z]{3,9}),? )?`;
const CLOCK = String.raw`(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?(?: ?(?<meridiem>[ap]m)\b)?`;
const CLOCK_AND_ZONE = String.raw`(?:(?:T|:|,? (?:at )?)${CLOCK} ?(?<zone>.*))?`;
const MONTH_NAME = '(?<month>[a-z]{3,9})';

/** A numeric month is accepted only after the year, since `03/05/2026` has two readings. */
const LAYOUTS = [
  String.raw`${WEEKDAY}(?<year>\d{4})[-/](?<month>\d\d?)[-/](?<day>\d\d?)${CLOCK_AND_ZONE}`,
  String.raw`${WEEKDAY}(?<day>\d\d?)[ /-]${MONTH_NAME}[ /-](?<year>\d{4}|\d\d)${CLOCK_AND_ZONE}`,
  String.raw`${WEEKDAY}${MONTH_NAME} (?<day>\d\d?),? (?<year>\d{4})${CLOCK_AND_ZONE}`,
  String.raw`${WEEKDAY}${MONTH_NAME} (?<day>\d\d?) ${CLOCK}(?: (?<zone>\S+) (?<year>\d{4})| (?<year>\d{4}) ?(?<zone>.*))`,
  String.raw`(?<year>\d{4})(?<month>\d\d)(?<day>\d\d)T(?<hour>\d\d)(?<minute>\d\d)(?<second>\d\d)(?<zone>.*)`,
].map((layout) => new RegExp(`^${layout}$`, 'i'));

/** An offset may be followed by the zone's name, which adds nothing, and by the monotonic reading that Go prints. */
const OFFSET =
  /^(?:UTC|GMT)?([+-])(\d\d?)(?::?(\d\d))?(?: (?:[A-Z]{3,5}|[+-]\d{2,4}|\(.+\)))?(?: m=[+-][\d.]+)?$/i;

/** In minutes east of UTC. */
function parseZoneOffset(text: string): number | undefined {
  const zone = text.replace(/^\((.*)\)$/, '$1');
  const [match, sign, hours = '', minutes = ''] = OFFSET.exec(zone) ?? [];
  if (match === undefined) {
    const namedOffset = ZONE_OFFSETS.get(zone.toUpperCase() || 'UTC');
    return namedOffset && namedOffset * 60;
  }
  if (Number(hours) > 14 || Number(minutes) > 59) return undefined;
  return (sign === '-' ? -1 : 1) * (Number(hours) * 60 + Number(minutes));
}

const findNameIndex = (names: readonly string[], prefix: string): number =>
  names.findIndex((name) => name.startsWith(prefix.toLowerCase()));

/** Returns NaN if a 12-hour clock has no such hour. */
function parseHour(text: string, meridiem: string | undefined): number {
  const hour = Number(text);
  if (meridiem === undefined) return hour;
  return hour < 1 || hour > 12 ? NaN : (hour % 12) + (meridiem.toLowerCase() === 'pm' ? 12 : 0);
}

/**
 * Returns milliseconds since the epoch, or undefined if `text` has no known layout. `text` must have single spaces. An
 * error is a predicate, to follow the quoted text.
 */
export function parseCalendarTime(text: string): Result<number> | undefined {
  const fields = LAYOUTS.map((layout) => layout.exec(text)?.groups).find(Boolean);
  if (!fields) return undefined;
  const {
    year = '',
    month = '',
    day,
    hour = '0',
    minute = '0',
    second = '0',
    meridiem,
    weekday,
    zone = '',
  } = fields;
  const offset = parseZoneOffset(zone);
  if (offset === undefined)
    return fail(
      `has the zone ${quote(zone)}, which is unknown or has several meanings; use an offset such as -06:00, or none for UTC`,
    );

  const monthIndex = /^\d/.test(month) ? Number(month) - 1 : findNameIndex(MONTHS, month);
  const [hours, minutes, seconds] = [
    parseHour(hour, meridiem),
    Number(minute),
    Number(second.replace(',', '.')),
  ];
  if (!(hours < 24 && minutes < 60 && seconds < 60)) return fail('is not a valid time of day');
  const date = new Date(0);
  date.setUTCFullYear(Number(year.length === 2 ? `20${year}` : year), monthIndex, Number(day));
  if (date.getUTCMonth() !== monthIndex)
    return fail('is not a valid date; in numbers, the order is year, month, day');
  if (weekday !== undefined && findNameIndex(WEEKDAYS, weekday) !== date.getUTCDay())
    return fail('has a weekday that does not match its date');
  return ok(
    date.getTime() + (hours * 60 + minutes - offset) * MINUTE + Math.floor(Number(`${seconds.toFixed(9)}e3`)),
  );
}
