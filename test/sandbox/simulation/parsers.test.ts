/** Fuzzes the watch stream and the schedule parsers. Durations, sizes, dates and selectors are fuzzed beside their unit tests. */
import test from 'ava';
import * as fc from 'fast-check';
import { FakeClock } from '../../../sandbox/fake-clock.ts';
import { decodeEvents } from '../../../src/clientset/watch.ts';
import { parseWindow } from '../../../src/schedule/activation.ts';
import { parseCron } from '../../../src/schedule/cron.ts';

const seededParameters = { seed: 1, numRuns: 300 };

const event = fc.record(
  {
    type: fc.constantFrom('ADDED', 'MODIFIED', 'DELETED', 'BOOKMARK'),
    object: fc.record({ metadata: fc.record({ name: fc.string({ unit: 'binary' }) }), spec: fc.jsonValue() }),
  },
  { noNullPrototype: true },
);
const events = fc.array(event, { maxLength: 5 }).map((list) => JSON.parse(JSON.stringify(list)));
const formatLines = (list) => list.map((item) => `${JSON.stringify(item)}\n`).join('');

async function decode(bytes, chunkSize) {
  async function* generateChunks() {
    for (let at = 0; at < bytes.length; at += chunkSize) yield bytes.subarray(at, at + chunkSize);
  }
  const decoded = [];
  try {
    for await (const item of decodeEvents('watch', generateChunks(), new FakeClock())) decoded.push(item);
    return { decoded };
  } catch (error) {
    return { decoded, error };
  }
}
const chunkSize = fc.integer({ min: 1, max: 200 });

test('a watch that is cut anywhere gives the events before the cut, and says if one was torn', async (t) => {
  const property = fc.property(events, fc.nat(), chunkSize, async (list, position, size) => {
    const whole = Buffer.from(formatLines(list));
    const bytes = whole.subarray(0, position % (whole.length + 1));
    const { decoded, error } = await decode(bytes, size);
    t.deepEqual(decoded, list.slice(0, bytes.filter((byte) => byte === 10).length));
    t.is(error !== undefined, bytes.length > 0 && bytes.at(-1) !== 10);
  });
  await fc.assert(property, seededParameters);
});

test('a watch stops at a line that is not an event, and never skips it', async (t) => {
  const nearMiss = fc.record({
    type: fc.constantFrom('ADDED', 'ERROR', 'added', null, 1),
    object: fc.oneof(
      fc.jsonValue({ maxDepth: 1 }),
      fc.record({ metadata: fc.constantFrom(null, [], '', 1) }),
    ),
  });
  const invalidLine = fc
    .oneof(fc.string({ unit: 'binary' }), fc.json(), nearMiss.map(JSON.stringify))
    .filter((line) => line.trim() !== '' && !line.includes('\n'));
  const property = fc.property(events, invalidLine, events, chunkSize, async (before, line, after, size) => {
    const { decoded, error } = await decode(
      Buffer.from(`${formatLines(before)}${line}\n${formatLines(after)}`),
      size,
    );
    t.deepEqual(decoded, before);
    t.true(error instanceof Error && !(error instanceof TypeError));
  });
  await fc.assert(property, seededParameters);
});

const buildConcatenationArbitrary = (...pieces) =>
  fc.string({ unit: fc.constantFrom(...pieces), minLength: 1, maxLength: 4 });

test('any text gives a reason, or a cron whose next time lies ahead', async (t) => {
  const good = fc.constantFrom('*', '?', '1', '*/7', '1-5', '2,6');
  const odd = buildConcatenationArbitrary(
    '*',
    '/',
    '-',
    ',',
    '0',
    '1',
    '7',
    '31',
    '60',
    '1e9',
    'mon',
    'FEB',
    '+',
    '٣',
    '9'.repeat(30),
  );
  const fields = fc.array(fc.oneof({ weight: 6, arbitrary: good }, odd), { minLength: 4, maxLength: 7 });
  const text = fc.oneof(
    { weight: 4, arbitrary: fields.map((list) => list.join(' ')) },
    buildConcatenationArbitrary(
      '@every ',
      '@daily',
      '@',
      'TZ=',
      'CRON_TZ=',
      'UTC',
      'constructor',
      ' ',
      '1h',
      '0s',
      '-',
      '* * * * *',
    ),
    fc.string({ unit: 'binary' }),
  );
  const now = Date.UTC(2026, 0, 1);
  const outcomes = new Set();
  const property = fc.property(text, (spec) => {
    const result = parseCron(spec, '');
    outcomes.add(result.ok);
    return result.ok ? (result.value.next(now) ?? Infinity) > now : result.error.length > 0;
  });
  await fc.assert(property, { ...seededParameters, numRuns: 2000 });
  t.is(outcomes.size, 2);
});

test('any list gives a reason, or a window that parses to itself', async (t) => {
  const point = fc.oneof(
    fc.constantFrom('22:00', '6:30', 'Mon-01:00', 'sat-23:59'),
    buildConcatenationArbitrary('Mon', 'sun', '-', ':', '0', '24', '60', '12:00', ' '),
  );
  const outcomes = new Set();
  const property = fc.property(fc.array(point, { minLength: 1, maxLength: 4 }), (points) => {
    const result = parseWindow(points);
    outcomes.add(result.ok);
    if (result.ok) t.deepEqual(parseWindow(result.value), result);
    else t.not(result.error, '');
  });
  await fc.assert(property, seededParameters);
  t.is(outcomes.size, 2);
});
