import test from 'ava';
import * as fc from 'fast-check';
import { findNextActivation } from '../../src/schedule/activation.ts';
import { mayStartTogether } from '../../src/schedule/analysis.ts';

const buildTiming = (cron, timezone = '') => ({
  cron,
  timezone,
  interval: 0,
  startDate: undefined,
  window: [],
});

test('crons that differ in a field are told apart without a search', (t) => {
  for (const other of ['1 2 * * 1', '0 3 * * 1', '0 2 * * 2', '30 0 2 * * 1'])
    t.false(mayStartTogether(buildTiming('0 2 * * 1'), buildTiming(other)), other);
  t.false(mayStartTogether(buildTiming('0 2 * * *'), buildTiming('10 3 * * *', 'Europe/Berlin')));
});

test('two crons that do start together are never ruled out', async (t) => {
  const buildFieldArbitrary = (...values) => fc.constantFrom(...values);
  const anyTiming = fc
    .tuple(
      fc.tuple(
        buildFieldArbitrary('0', '45', '*/15'),
        buildFieldArbitrary('2', '7', '*'),
        buildFieldArbitrary('*', '1', '2'),
        buildFieldArbitrary('*', '1'),
        buildFieldArbitrary('*', '1', '4'),
      ),
      buildFieldArbitrary('', 'Europe/Berlin', 'Asia/Kathmandu'),
    )
    .map(([fields, zone]) => buildTiming(fields.join(' '), zone));
  let overlapCount = 0;
  await fc.assert(
    fc.property(anyTiming, anyTiming, (a, b) => {
      let run = findNextActivation(a, Date.parse('2026-01-01T00:00Z'));
      for (let step = 0; step < 20; step++) {
        const other = findNextActivation(b, run - 1);
        if (other === run) {
          overlapCount += 1;
          return mayStartTogether(a, b);
        }
        run = findNextActivation(a, other - 1);
      }
      return true;
    }),
    { seed: 1, numRuns: 400 },
  );
  t.true(overlapCount > 50);
});
