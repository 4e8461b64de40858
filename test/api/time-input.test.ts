import test from 'ava';
import { parseTimeInput } from '../../src/api/time-input.ts';
import { SUBCOMMANDS } from '../../src/cmd/cli.ts';
import { dryRun } from '../cmd/io.ts';

const EXPECTED = { kind: 'at', time: Date.UTC(2026, 2, 5, 14) };
const PASTED_TIMES = {
  Go: '2026-03-05 08:00:00 -0600 CST',
  'Go, with a monotonic reading': '2026-03-05 19:45:00.000000001 +0545 +0545 m=+0.000042',
  sctool: '05 Mar 26 14:00:00 UTC',
  'sctool in Berlin': '05 Mar 26 15:00:00 CET',
  'kubectl describe': 'Thu, 05 Mar 2026 15:00:00 +0100',
  HTTP: 'Thu, 05 Mar 2026 14:00:00 GMT',
  date: 'Thu Mar  5 14:00:00 UTC 2026',
  'date in en_US': 'Thu Mar  5 09:00:00 AM EST 2026',
  git: 'Thu Mar 5 15:00:00 2026 +0100',
  systemd: 'Fri 2026-03-06 00:30:00 ACDT',
  JavaScript: 'Thu Mar 05 2026 15:00:00 GMT+0100 (Central European Standard Time)',
  'a web console': 'March 5, 2026, 15:00:00 (UTC+01:00)',
  'an access log': '05/Mar/2026:14:00:00 +0000',
  "Go's log": '2026/03/05 14:00:00',
  'ISO 8601 basic': '20260305T140000Z',
  'a 12-hour clock': '2026-03-05 2:00\u202fpm',
  'Unix seconds': '1772719200',
  'Unix milliseconds': '1772719200000',
};

const TIME_FLAGS = SUBCOMMANDS.flatMap(({ name: command, flags }) =>
  Object.entries(flags).flatMap(([name, { type }]) => (type.name === 'time' ? { command, name, type } : [])),
);

test('every flag that takes a time understands a time with one reading', (t) => {
  t.true(TIME_FLAGS.length >= 6);
  for (const { command, name, type } of TIME_FLAGS) {
    for (const [source, text] of Object.entries(PASTED_TIMES))
      t.deepEqual(type.parse(text).value, EXPECTED, `${command} --${name}: ${source}`);
  }
});

test('midnight, noon and fractions keep their value', (t) => {
  t.is(parseTimeInput('2026-03-05 12:00 AM').value.time, Date.UTC(2026, 2, 5));
  t.is(parseTimeInput('2026-03-05 12:00 PM').value.time, Date.UTC(2026, 2, 5, 12));
  t.is(parseTimeInput('2026-03-05T00:00:01.005Z').value.time, Date.UTC(2026, 2, 5) + 1005);
});

test('a time with no reading or several is refused with its cause, and quoted once', async (t) => {
  for (const [text, cause] of [
    ['05 Mar 26 08:00:00 CST', /zone "CST".*use an offset/],
    ['03/05/2026 14:00', /day or the month first/],
    ['Fri, 05 Mar 2026 14:00:00 GMT', /weekday/],
    ['30 Feb 2026', /not a valid date/],
    ['5 Marsh 2026', /not a valid date/],
    ['2026-03-05 14:00 pm', /not a valid time of day/],
    ['2026-03-05 24:30', /not a valid time of day/],
    ['Mar 5 14:00:00', /is not a time/],
    ['20260305', /is not a time/],
    ['2026030514', /is not a time/],
  ]) {
    const { code, stderr } = await dryRun(['snapshots', 'prod', '--before', text], {}, SUBCOMMANDS);
    t.is(code, 1);
    t.regex(stderr, cause);
    t.is(stderr.split(`"${text}"`).length, 2, stderr);
  }
});
