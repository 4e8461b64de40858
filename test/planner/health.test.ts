import test from 'ava';
import { LABELS } from '../../src/planner/labels.ts';
import { computeAbsentTaskDeadline, computeTaskHealth } from '../../src/planner/task-health.ts';
import { DAY, HOUR } from '../../src/util/time.ts';
import { buildEntryTask, buildObservedTask, buildUnresolved, EVERY_DAY, NOW } from './objects.ts';

/** A time in January 2026, whose 10th is a Saturday. Tasks run daily at 2:00 and were created on the 5th at noon. */
const parseJanuaryTime = (text) => Date.parse(`2026-01-${text}Z`);
const buildTask = (more, schedule) => buildObservedTask(buildEntryTask('backup', 'a', { schedule }), more);
const succeeded = { lastSuccess: parseJanuaryTime('12T02:10') };
const buildScheduledSince = (text) => ({
  labels: { [LABELS.scheduledSince]: new Date(parseJanuaryTime(text)).toISOString() },
});
const oneShot = { cron: '' };
const weekend = { window: ['Sat-1:00', 'Sun-1:00'] };

for (const [title, observed, deadline, terms = {}] of [
  [
    'a run that is scheduled has until the following one',
    buildTask({ ...succeeded, nextRun: parseJanuaryTime('13T02:00') }),
    '14T02:00',
  ],
  [
    'a missed run has six hours',
    buildTask({ ...succeeded, nextRun: parseJanuaryTime('14T02:00') }),
    '13T08:00',
  ],
  ['a suspended task is still due', buildTask(succeeded), '13T08:00'],
  ['a disabled task is still due', buildTask({ ...succeeded, enabled: false }), '13T08:00'],
  ['a long run has until the following one', buildTask({ ...succeeded, state: 'RUNNING' }), '14T02:00'],
  [
    'retries of a failed run have six hours',
    buildTask({ ...succeeded, state: 'RUNNING', lastFailure: parseJanuaryTime('13T02:05') }),
    '13T08:00',
  ],
  ['an hourly task has one period', buildTask(succeeded, { cron: '@hourly' }), '12T04:00'],
  ['the cron follows its time zone', buildTask(succeeded, { timezone: 'America/New_York' }), '12T13:00'],
  ['an interval follows its start date', buildTask(succeeded, { cron: '', interval: EVERY_DAY }), '12T18:00'],
  [
    'a run is not due before its window opens',
    buildTask(succeeded, { cron: '0 0 * * TUE', ...weekend }),
    '17T07:00',
  ],
  [
    'a run that waits for its next window has until the following one',
    buildTask(
      { ...succeeded, state: 'WAITING', nextRun: parseJanuaryTime('24T01:00') },
      { cron: '0 0 * * TUE', ...weekend },
    ),
    '24T01:00',
  ],
  ['a task that never succeeded is awaited from its creation', buildTask(), '06T08:00'],
  [
    'a task that never succeeded is not awaited before its object',
    buildTask(),
    '11T08:00',
    { declaredAt: parseJanuaryTime('10T12:00') },
  ],
  [
    'a task that never succeeded is awaited from its label',
    buildTask(buildScheduledSince('08T12:00')),
    '09T08:00',
  ],
  [
    "an interval's first run is due at its start date",
    buildTask({}, { cron: '', interval: { text: '7d', ms: 7 * DAY } }),
    '05T18:00',
  ],
  [
    'a future start date is waited for',
    buildTask({}, { start: { kind: 'at', time: parseJanuaryTime('20T00:00') } }),
    '20T08:00',
  ],
  [
    'a new schedule is not late for the past',
    buildTask({ ...succeeded, ...buildScheduledSince('15T00:00') }),
    '15T08:00',
  ],
  [
    'a date that never comes is late',
    buildTask(buildScheduledSince('08T12:00'), { cron: '0 0 30 2 *' }),
    '08T18:00',
  ],
  ['a one-shot task is due at once', buildTask({}, oneShot), '05T18:00'],
  ['a one-shot task that will not continue is late', buildTask({ state: 'WAITING' }, oneShot), '05T18:00'],
  [
    'maxAge replaces the schedule',
    buildTask({ ...succeeded, ...buildScheduledSince('15T00:00'), state: 'RUNNING' }),
    '12T03:10',
    { maxAge: HOUR },
  ],
  ['maxAge counts from creation until a first success', buildTask(), '07T12:00', { maxAge: 2 * DAY }],
]) {
  test(title, (t) => {
    const end = parseJanuaryTime(deadline);
    t.is(
      new Date(computeTaskHealth(observed, terms, end).deadline).toISOString(),
      new Date(end).toISOString(),
    );
    t.deepEqual(
      [end, end + 1].map((now) => computeTaskHealth(observed, terms, now).overdue),
      [false, true],
    );
  });
}

test('a one-shot task that has succeeded or is running is never overdue', (t) => {
  for (const run of [succeeded, { state: 'RUNNING' }])
    t.like(computeTaskHealth(buildTask(run, oneShot), {}, NOW + 999 * DAY), {
      overdue: false,
      deadline: Infinity,
    });
});

test('a running task is failing while its last failure is later than its last success', (t) => {
  const isFailing = (lastSuccess, lastFailure) =>
    computeTaskHealth(buildTask({ state: 'RUNNING', lastSuccess, lastFailure }), {}, NOW).failing;
  t.deepEqual(
    [isFailing(), isFailing(undefined, 1), isFailing(1, 2), isFailing(2, 1), isFailing(1)],
    [false, true, true, false, false],
  );
});

for (const [title, schedule, deadline, more] of [
  ['at its first activation', {}, '06T08:00'],
  ['after its last success', {}, '13T08:00', { previousSuccess: parseJanuaryTime('12T02:10') }],
  ['at once, with an interval', { cron: '', interval: EVERY_DAY }, '05T18:00'],
  ['at once, if it runs once', oneShot, '05T18:00'],
  ['at its start date', { start: { kind: 'at', time: parseJanuaryTime('20T00:00') } }, '20T08:00'],
  [
    'at a start date relative to its declaration',
    { ...oneShot, start: { kind: 'relative', offset: DAY } },
    '06T18:00',
  ],
  ['within maxAge', {}, '07T12:00', { maxAge: 2 * DAY }],
  ['at once, if its spec is invalid', {}, '05T18:00', { spec: buildUnresolved() }],
]) {
  test(`a task that Manager does not have is due ${title}`, (t) => {
    const desired = {
      ...buildEntryTask('backup', 'a', { schedule }),
      declaredAt: parseJanuaryTime('05T12:00'),
      ...more,
    };
    t.is(
      new Date(computeAbsentTaskDeadline(desired)).toISOString(),
      new Date(parseJanuaryTime(deadline)).toISOString(),
    );
  });
}

test('a one-shot task that succeeded before Manager lost it is never due', (t) => {
  const desired = {
    ...buildEntryTask('backup', 'a', { schedule: oneShot }),
    declaredAt: 1,
    previousSuccess: 2,
  };
  t.is(computeAbsentTaskDeadline(desired), Infinity);
});
