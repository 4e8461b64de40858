import test from 'ava';
import * as fc from 'fast-check';
import { parseCron } from '../../src/schedule/cron.ts';
import { checkTimezone } from '../../src/schedule/zone.ts';

function getNextRuns(text, from, { zone = '', count = 2 } = {}) {
  const cron = parseCron(text, zone).value;
  let time = Date.parse(from);
  return Array.from({ length: count }, () => new Date((time = cron.next(time))).toISOString().slice(0, 19));
}

// 1 January 2026 is a Thursday.
for (const [text, ...expected] of [
  ['0 2 * * *', '2026-01-01T02:00:00', '2026-01-02T02:00:00'],
  ['30 0 2 * * *', '2026-01-01T02:00:30', '2026-01-02T02:00:30'],
  ['  0\t4 ? * sUn ', '2026-01-04T04:00:00', '2026-01-11T04:00:00'],
  ['50/5 +1 * * *', '2026-01-01T01:50:00', '2026-01-01T01:55:00'],
  ['0 0 1,,31 feb-MAR *', '2026-02-01T00:00:00', '2026-03-01T00:00:00'],
  ['0 0 29 2 *', '2028-02-29T00:00:00', '2032-02-29T00:00:00'],
  ['0 0 3 * MON', '2026-01-03T00:00:00', '2026-01-05T00:00:00'],
  ['0 0 */1 * MON', '2026-01-05T00:00:00', '2026-01-12T00:00:00'],
  ['0 0 */10 * MON', '2026-01-05T00:00:00', '2026-01-11T00:00:00'],
  ['0 0 1-31 * MON', '2026-01-02T00:00:00', '2026-01-03T00:00:00'],
  ['@weekly', '2026-01-04T00:00:00', '2026-01-11T00:00:00'],
  ['@annually', '2027-01-01T00:00:00', '2028-01-01T00:00:00'],
  ['@every 36h', '2026-01-02T12:00:00', '2026-01-04T00:00:00'],
  ['@every -5ms', '2026-01-01T00:00:01', '2026-01-01T00:00:02'],
  ['CRON_TZ=Asia/Kolkata  @daily', '2026-01-01T18:30:00', '2026-01-02T18:30:00'],
]) {
  test(`"${text}" fires when Manager would`, (t) =>
    t.deepEqual(getNextRuns(text, '2026-01-01T00:00Z'), expected));
}

for (const [text, message] of [
  ['', /has 0 fields/],
  ['0 0 0 * * * 2030', /has 7 fields/],
  ['0 0 * * 7', /Sunday is 0 or SUN/],
  ['60 * * * *', /minute "60" is outside 0-59/],
  ['0 0 0 * *', /day of month "0" is outside 1-31/],
  ['0 0 L * *', /not a number/],
  ['0 0 * * MON#2', /not a number/],
  ['0 0 * * monday', /three-letter name/],
  ['0 22-2 * * *', /backwards/],
  ['*/0 * * * *', /step/],
  ['1/2/3 * * * *', /not a number/],
  ['@every 2d', /write "@every 48h"/],
  ['@Daily', /unknown descriptor/],
  ['TZ=UTC', /followed by a space/],
  ['TZ=Mars/Base 0 0 * * *', /unknown time zone/],
]) {
  test(`"${text}" is refused`, (t) => t.regex(parseCron(text, '').error, message));
}

test('a date that never comes is accepted, and never fires', (t) => {
  for (const text of ['0 0 30 2 *', ', * * * *']) {
    for (const zone of ['', 'Europe/Warsaw']) t.is(parseCron(text, zone).value.next(1.8e12), undefined);
  }
});

test('a time that a clock change skips is missed, and one that it repeats fires twice', (t) => {
  const zone = 'Europe/Warsaw';
  t.deepEqual(getNextRuns('30 2 * * *', '2026-03-28T00:00Z', { zone }), [
    '2026-03-28T01:30:00',
    '2026-03-30T00:30:00',
  ]);
  t.deepEqual(getNextRuns('30 2 * * *', '2026-10-24T12:00Z', { zone }), [
    '2026-10-25T00:30:00',
    '2026-10-25T01:30:00',
  ]);
  t.deepEqual(getNextRuns('0 0 1 7 *', '2026-01-01T00:00Z', { zone, count: 1 }), ['2026-06-30T22:00:00']);
});

test('a prefix wins over the timezone', (t) => {
  t.deepEqual(getNextRuns('TZ=UTC @daily', '2026-01-01T01:00Z', { zone: 'Asia/Tokyo', count: 1 }), [
    '2026-01-02T00:00:00',
  ]);
});

test('next() finds what reading the clock every quarter of an hour finds', async (t) => {
  const quarter = 15 * 60_000;
  const zones = fc.constantFrom('UTC', 'Europe/Warsaw', 'America/Santiago', 'Australia/Lord_Howe');
  const nearChanges = fc.constantFrom('2026-03-28', '2026-04-03', '2026-09-05', '2026-10-02', '2026-10-24');
  const hours = fc.uniqueArray(fc.constantFrom(0, 1, 2, 3, 23), { minLength: 1 });
  const minutes = fc.constantFrom(0, 15, 30, 45);
  const property = fc.property(zones, nearChanges, fc.nat(200), hours, minutes, (timeZone, day, n, h, m) => {
    const clock = new Intl.DateTimeFormat('en-GB', { timeZone, timeStyle: 'short' });
    const from = Date.parse(day) + n * quarter;
    const matches = ([hour, minute]) => h.includes(Number(hour)) && Number(minute) === m;
    let expected = from + quarter;
    while (!matches(clock.format(expected).split(':'))) expected += quarter;
    t.is(parseCron(`${m} ${h} * * *`, timeZone).value.next(from), expected);
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test('zones are IANA names in their own case, aliases included', (t) => {
  for (const zone of [
    '',
    'UTC',
    'Europe/Kyiv',
    'Asia/Kolkata',
    'US/Eastern',
    'Etc/GMT+5',
    'CET',
    'EST5EDT',
  ]) {
    t.true(checkTimezone(zone).ok, zone);
  }
  for (const zone of Intl.supportedValuesOf('timeZone')) t.true(checkTimezone(zone).ok, zone);
  for (const zone of [
    'utc',
    'asia/kolkata',
    'Asia/KOLKATA',
    'Us/Pacific',
    'PST',
    '+01:00',
    '-0800',
    'Europe/Warsaw ',
  ]) {
    t.false(checkTimezone(zone).ok, zone);
  }
  t.regex(checkTimezone('europe/warsaw').error, /did you mean "Europe\/Warsaw"/);
});
