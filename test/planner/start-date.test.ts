import test from 'ava';
import { computePlan } from '../../src/planner/plan.ts';
import { DAY, HOUR, ZERO_TIME } from '../../src/util/time.ts';
import { planUntilConverged } from './manager-model.ts';
import {
  buildEntryTask,
  buildManagedInput,
  buildObservedTask,
  EVERY_DAY,
  getActionKinds,
  NOW,
} from './objects.ts';

const buildAbsoluteDate = (time) => ({ kind: 'at', time });
const buildRelativeDate = (offset) => ({ kind: 'relative', offset });
const interval = { cron: '', interval: EVERY_DAY };
const buildRepair = (schedule) => buildEntryTask('repair', 'a', { schedule });

for (const [title, schedule, expectedStartDate] of [
  ['no date is left out', {}, undefined],
  ['now is the zero time', { start: buildRelativeDate(0) }, ZERO_TIME],
  ['the zero time is now', { cron: '', start: buildAbsoluteDate(ZERO_TIME) }, ZERO_TIME],
  ['now+1d is fixed at creation', { start: buildRelativeDate(DAY) }, NOW + DAY],
  [
    'a future date is sent as it is',
    { ...interval, start: buildAbsoluteDate(NOW + HOUR + 500) },
    NOW + HOUR + 500,
  ],
  ['a past date beside a cron is sent as it is', { start: buildAbsoluteDate(NOW - DAY) }, NOW - DAY],
  [
    'a past date with an interval moves to its next beat',
    { ...interval, start: buildAbsoluteDate(NOW - 30 * HOUR) },
    NOW + 18 * HOUR,
  ],
  [
    'now-1h with an interval moves to its next beat',
    { ...interval, start: buildRelativeDate(-HOUR) },
    NOW + 23 * HOUR,
  ],
  [
    'a past date beside a cron and an interval is left out',
    { interval: EVERY_DAY, start: buildAbsoluteDate(NOW - DAY) },
    undefined,
  ],
]) {
  test(`${title}, and is never written again`, (t) => {
    const end = planUntilConverged(buildManagedInput([buildRepair(schedule)]));
    t.deepEqual(getActionKinds(end), ['createTask']);
    t.is(end.actions[0].task.schedule.startDate, expectedStartDate);
    t.deepEqual(getActionKinds(computePlan({ ...end.input, now: NOW + 90 * DAY })), []);
  });
}

for (const [title, before, after, expectedStartDate] of [
  ['an interval keeps its rhythm', interval, { ...interval, numRetries: 1 }, NOW - 10 * DAY],
  [
    'editing now+20d moves nothing',
    { start: buildRelativeDate(20 * DAY) },
    { start: buildRelativeDate(HOUR) },
    NOW + 10 * DAY,
  ],
  [
    'a new date applies',
    { start: buildAbsoluteDate(NOW + DAY) },
    { start: buildAbsoluteDate(NOW + 2 * DAY) },
    NOW + 2 * DAY,
  ],
  [
    'a future date that is removed no longer delays the task',
    { start: buildAbsoluteDate(NOW + DAY) },
    {},
    undefined,
  ],
]) {
  test(`on update, ${title}`, (t) => {
    const end = planUntilConverged(
      buildManagedInput([buildRepair(after)], [buildObservedTask(buildRepair(before))]),
    );
    t.deepEqual(getActionKinds(end), ['updateTask']);
    t.is(end.actions[0].task.schedule.startDate, expectedStartDate);
  });
}

test('a start date pushed into the future in Manager is drift', (t) => {
  const later = NOW + 365 * DAY;
  for (const schedule of [{}, interval, { ...interval, start: buildAbsoluteDate(NOW - 30 * DAY) }]) {
    const task = buildObservedTask(buildRepair(schedule), {
      cronStart: later,
      schedule: { startDate: later },
    });
    const { actions } = planUntilConverged(buildManagedInput([buildRepair(schedule)], [task]));
    t.deepEqual(
      actions.map(({ why: explanation }) => explanation),
      ['changed in Manager: schedule.start_date'],
    );
  }
});
