import test from 'ava';
import * as fc from 'fast-check';
import { DAY, formatDuration, GO_UNITS, MANAGER_UNITS, parseDuration } from '../../src/util/time.ts';

const seededParameters = { seed: 1, numRuns: 500 };
const MAX_DURATION = 106_751 * DAY;

test('reads what Go reads, and days and weeks', (t) => {
  const cases = {
    '0': 0,
    '-0s': 0,
    '+5s': 5000,
    '1h30m': 5_400_000,
    '1.1h': 3_960_000,
    '-.5d': -DAY / 2,
    '1.s': 1000,
    '1w': 7 * DAY,
    '1m1ms': 60_001,
    '1500us': 1.5,
    '1500\u00b5s': 1.5,
    '1500\u03bcs': 1.5,
    '1ns': 1e-6,
  };
  for (const [text, ms] of Object.entries(cases)) t.is(parseDuration(text), ms, text);
});

test('refuses anything else, and what overflows an int64 of nanoseconds', (t) => {
  const texts = [
    '',
    '-',
    '5',
    's',
    '.s',
    '1h5',
    ' 1s',
    '1s ',
    '1s\n',
    '1 s',
    '1S',
    '1y',
    '1e3s',
    '--1s',
    '1h-5m',
    '106752d',
  ];
  for (const text of texts) t.is(parseDuration(text), undefined, JSON.stringify(text));
});

test('takes only the units it is given', (t) => {
  t.is(parseDuration('1d', GO_UNITS), undefined);
  t.is(parseDuration('1s500ms', MANAGER_UNITS), undefined);
});

test('formats with the largest units first', (t) => {
  t.deepEqual([0, -0.4, 1.5 * DAY, -61_001].map(formatDuration), ['0s', '0s', '1d12h', '-1m1s1ms']);
});

test('any whole number of milliseconds survives formatting and parsing', async (t) => {
  const any = fc.integer({ min: -MAX_DURATION, max: MAX_DURATION });
  await fc.assert(
    fc.property(any, (ms) => void t.is(parseDuration(formatDuration(ms)), ms)),
    seededParameters,
  );
});

test("whole seconds need only Manager's units", async (t) => {
  const whole = fc.nat().map((seconds) => seconds * 1000);
  await fc.assert(
    fc.property(whole, (ms) => void t.is(parseDuration(formatDuration(ms), MANAGER_UNITS), ms)),
    seededParameters,
  );
});

test('terms add up in any order', async (t) => {
  const terms = fc.array(
    fc.tuple(fc.nat(999), fc.constantFrom(['d', DAY], ['m', 60_000], ['s', 1000], ['ms', 1])),
    { minLength: 1 },
  );
  const additive = fc.property(terms, (parts) => {
    const text = parts.map(([count, [unit]]) => `${count}${unit}`).join('');
    t.is(
      parseDuration(text),
      parts.reduce((sum, [count, [, ms]]) => sum + count * ms, 0),
    );
  });
  await fc.assert(additive, seededParameters);
});

test('any text gives a finite number or nothing', async (t) => {
  const text = fc.string({ unit: fc.constantFrom(...'019.+-dhms', '9'.repeat(400)), maxLength: 5 });
  await fc.assert(
    fc.property(text, (input) => void t.true(Number.isFinite(parseDuration(input) ?? 0))),
    seededParameters,
  );
});
