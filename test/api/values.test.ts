import test from 'ava';
import * as fc from 'fast-check';
import * as values from '../../src/api/values.ts';
import { DAY, formatDuration, HOUR, MINUTE } from '../../src/util/time.ts';
import golden from '../fixtures/golden.json' with { type: 'json' };

const { formatSize, parseIntensity, parseLocation, parseSize, parseDurationInput, parseStartDate } = values;
const seededParameters = { seed: 1, numRuns: 300 };
const buildAbsoluteDate = (text) => ({ kind: 'at', time: Date.parse(text) });
const buildRelativeDate = (offset) => ({ kind: 'relative', offset });

const cases = [
  [
    parseSize,
    { '1GiB': 2 ** 30, '1 GiB': 2 ** 30, '1.5GiB': 1.5 * 2 ** 30, '1Gi': 2 ** 30, '2mib': 2 ** 21 },
  ],
  [parseSize, { 1024: 1024, '0B': 0, '0.1KiB': 102, '1EiB': 2 ** 60 }],
  [parseSize, { '.5GiB': /"0.5GiB"/, '-5MiB': /negative/, '1,5GiB': /"1.5GiB"/, '1,024MiB': /or "1024MiB"/ }],
  [
    parseSize,
    { '1GB': /write "1GiB"/, '1e3MiB': /not a size/, '1GiB 5MiB': /not a size/, '8EiB': /too large/ },
  ],
  [parseIntensity, { '.5': 0.5, '5.': 5, '007': 7, '1e2': 100, '1_0': 10, '0x1p-2': 0.25, '-0': -0 }],
  [
    parseIntensity,
    { '': /not a number/, Inf: /not/, '1e999': /not/, '0x10': /not/, '1_': /not/, '0,5': /"0.5"/ },
  ],
  [
    parseDurationInput,
    { '36h': 36 * HOUR, '1d 12h': 36 * HOUR, '2w': 14 * DAY, '90 min': 90 * MINUTE, 0: 0 },
  ],
  [
    parseDurationInput,
    { '1 Day 2 hours': 26 * HOUR, '-1h': /negative/, 30: /no unit/, '1M': /not/, '1 2h': /not/ },
  ],
  [
    parseStartDate,
    {
      now: buildRelativeDate(0),
      'now-0s': buildRelativeDate(0),
      'now+1d': buildRelativeDate(DAY),
      'now - 1h': buildRelativeDate(-HOUR),
    },
  ],
  [
    parseStartDate,
    {
      '2030-01-02T3:04:05,6789+01:30': buildAbsoluteDate('2030-01-02T01:34:05.678Z'),
      'now+-1h': /not a date/,
    },
  ],
  [parseStartDate, { '2030-02-30T00:00:00Z': /not a date/, '2030-01-01T24:00:00Z': /not a date/, '': /not/ }],
  [parseStartDate, { '2030-01-01': /write "2030-01-01T00:00:00Z"/, 'now+': /not/, nowadays: /not a date/ }],
  [
    parseLocation,
    { 'eu_1:gcs:a.b-c': { dc: 'eu_1', provider: 'gcs', bucket: 'a.b-c' }, backups: /provider:bucket/ },
  ],
  [parseLocation, { 's3://Backups/prod': /as in "s3:backups"/, 'gs:backups': /did you mean "gcs"/ }],
];

for (const [parse, table] of cases) {
  for (const [text, expected] of Object.entries(table)) {
    test(`${parse.name} of "${text}"`, (t) => {
      if (expected instanceof RegExp) t.regex(parse(text).error, expected);
      else t.deepEqual(parse(text), { ok: true, value: expected });
    });
  }
}

test('sizes, intensities and dates come out as the original sent them', (t) => {
  for (const { scyllaCluster, taskRequests } of golden) {
    for (const { type, name, properties, schedule } of taskRequests) {
      const entry = scyllaCluster.stored[`${type}s`].find((candidate) => candidate.name === name);
      if (entry.startDate && !entry.startDate.startsWith('now')) {
        t.deepEqual(parseStartDate(entry.startDate).value, buildAbsoluteDate(schedule.start_date));
      }
      if (type !== 'repair') continue;
      t.is(parseIntensity(entry.intensity).value, properties.intensity);
      const isMisparsed = /^[.-]|,/.test(entry.smallTableThreshold);
      t.is(
        parseSize(entry.smallTableThreshold).value,
        isMisparsed ? undefined : properties.small_table_threshold,
      );
    }
  }
});

test('what is formatted parses back', async (t) => {
  const instants = fc.date({ min: new Date(0), max: new Date('9999-01-01'), noInvalidDate: true });
  const numbers = fc.double({ min: 0, noNaN: true, noDefaultInfinity: true });
  const property = fc.property(fc.nat(), fc.nat(30), instants, numbers, (n, shift, date, number) => {
    t.is(parseSize(formatSize(n * 2 ** shift)).value, n * 2 ** shift);
    t.is(parseDurationInput(formatDuration(n)).value, n);
    t.is(parseStartDate(date.toISOString()).value.time, date.getTime());
    t.is(parseIntensity(String(number)).value, number);
  });
  await fc.assert(property, seededParameters);
});

test('any text gives a sane value or a short error', async (t) => {
  const pieces = fc.constantFrom(...'0 1 9 . , - + _ e x p now d h GiB B Z : T'.split(' '), ' ', '\n');
  const property = fc.property(fc.string({ unit: pieces }), (text) => {
    for (const parse of [parseSize, parseDurationInput, parseIntensity]) {
      const result = parse(text);
      t.true(result.ok ? Number.isFinite(result.value) : result.error.length < 300);
      if (result.ok && parse !== parseIntensity) t.true(result.value >= 0);
    }
  });
  await fc.assert(property, seededParameters);
});
