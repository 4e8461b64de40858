import test from 'ava';
import * as fc from 'fast-check';
import { parseCron } from '../../../sandbox/manager/cron.ts';
import { DAY } from '../../../src/util/time.ts';

const buildFieldArbitrary = (values) =>
  fc.option(fc.subarray(values, { minLength: 1, maxLength: Math.min(3, values.length) }), { freq: 2 });

test('the next match is the first day that a walk through the calendar accepts', async (t) => {
  const property = fc.property(
    buildFieldArbitrary([1, 2, 3, 15, 28, 29, 30, 31]),
    buildFieldArbitrary([1, 2, 3, 4, 6, 11, 12]),
    buildFieldArbitrary([0, 1, 2, 3, 4, 5, 6]),
    fc.integer({ min: 0, max: 3 * 365 }),
    (days, months, weekdays, offset) => {
      const from = Date.UTC(2026, 0, 1 + offset, 12);
      const accepts = (date) => {
        const [day, weekday] = [days?.includes(date.getUTCDate()), weekdays?.includes(date.getUTCDay())];
        return (
          (months?.includes(date.getUTCMonth() + 1) ?? true) && (days || weekdays ? day || weekday : true)
        );
      };
      const walk = Array.from({ length: 5 * 365 }, (_, i) => from + DAY / 2 + i * DAY);
      const spec = `0 0 ${[days, months, weekdays].map((list) => list?.join(',') ?? '*').join(' ')}`;
      return parseCron(spec)(from, 0) === walk.find((time) => accepts(new Date(time)));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 2000 });
  t.pass();
});
