import test from 'ava';
import { getRetention, shortensRetention } from '../../src/backup/retention.ts';
import { findNextActivation, findNextWindowStart, parseWindow } from '../../src/schedule/activation.ts';
import { DAY, HOUR } from '../../src/util/time.ts';

const THURSDAY = Date.parse('2026-01-01T00:00Z');
const none = { cron: '', timezone: '', interval: 0, startDate: undefined, window: [] };

for (const [title, timing, offset] of [
  ['cron wins over interval', { cron: '0 2 * * *', interval: HOUR }, 2 * HOUR],
  ['cron starts after the start date', { cron: '@daily', startDate: THURSDAY + 3 * DAY }, 4 * DAY],
  [
    'an interval keeps the rhythm of its start date',
    { interval: DAY, startDate: THURSDAY - 30 * HOUR },
    18 * HOUR,
  ],
  ['an interval that is due now gives the run after', { interval: DAY, startDate: THURSDAY - DAY }, DAY],
  ['an interval first runs at a future start date', { interval: HOUR, startDate: THURSDAY + DAY }, DAY],
  ['an interval without a start date counts from now', { interval: HOUR }, HOUR],
  ['a one-shot task runs at its start date', { startDate: THURSDAY + 5 }, 5],
  ['a one-shot task in the past never runs', { startDate: THURSDAY }, undefined],
  ['no schedule has no next run', {}, undefined],
  ['a run waits for its window', { cron: '@hourly', window: ['Sat-1:00', 'Sun-1:00'] }, 2 * DAY + HOUR],
  ['a bad cron has no next run', { cron: 'daily', interval: HOUR }, undefined],
  ['a bad window has no next run', { cron: '@daily', window: ['1:00'] }, undefined],
]) {
  test(title, (t) => t.is(findNextActivation({ ...none, ...timing }, THURSDAY), offset && THURSDAY + offset));
}

test('a window is normalised as Manager echoes it', (t) => {
  t.deepEqual(parseWindow(['sat-01:00', 'SUN-23:59', '06:00', '0:05']).value, [
    'Sat-1:00',
    'Sun-23:59',
    '6:00',
    '0:05',
  ]);
});

test('a bad window says what is wrong', (t) => {
  t.regex(parseWindow(['1:00']).error, /has no end/);
  t.regex(parseWindow(['1:00', '24:00']).error, /"24:00" is not a time/);
  t.regex(parseWindow(['Sab-1:00', 'Sun-2:00']).error, /"Sab-1:00" is not a time/);
  t.regex(parseWindow(['Mon-1:00', '2:00']).error, /both or in neither/);
  t.regex(parseWindow(['01:00', '1:00']).error, /is empty/);
});

test('a window may span midnight or the weekend, in its zone', (t) => {
  t.is(findNextWindowStart([], '', THURSDAY), THURSDAY);
  t.is(findNextWindowStart(['22:00', '6:00'], '', THURSDAY), THURSDAY);
  t.is(findNextWindowStart(['22:00', '6:00'], '', THURSDAY + 6 * HOUR), THURSDAY + 22 * HOUR);
  t.is(findNextWindowStart(['22:00', '6:00'], 'Asia/Tokyo', THURSDAY), THURSDAY + 13 * HOUR);
  t.is(findNextWindowStart(['Sat-0:00', 'Fri-0:00'], '', THURSDAY), THURSDAY);
  t.is(findNextWindowStart(['Mon-0:00', 'Tue-0:00', 'Fri-0:00', 'Sat-0:00'], '', THURSDAY), THURSDAY + DAY);
});

test('retention is three snapshots by default, and a limit left out or 0 is off', (t) => {
  t.deepEqual(getRetention({}), { count: 3, days: Infinity });
  t.deepEqual(getRetention({ retention_days: 7 }), { count: Infinity, days: 7 });
  t.deepEqual(getRetention({ retention: 0 }), { count: Infinity, days: Infinity });
});

test('retention is shortened when either limit tightens', (t) => {
  t.true(shortensRetention({ retention: 7 }, {}));
  t.true(shortensRetention({ retention: 0 }, { retention: 1000 }));
  t.true(shortensRetention({ retention: 7 }, { retention_days: 365 }));
  t.false(shortensRetention({ retention: 7, retention_days: 7 }, { retention: 7 }));
  t.false(shortensRetention({}, { retention: 3 }));
});
