import test from 'ava';
import { createExpiryPredictor } from '../../src/backup/expiry.ts';
import { predictPurge } from '../../src/backup/purge.ts';
import { DAY } from '../../src/util/time.ts';

const NOW = 100 * DAY;
const buildTask = (id, retention, overrides = {}) => ({
  id,
  enabled: true,
  nextRun: NOW + DAY,
  properties: { retention, location: ['dc1:s3:backups'] },
  ...overrides,
});
const buildSnapshot = (ageInDays) => ({
  taskId: 'own',
  time: NOW - ageInDays * DAY,
  locations: ['s3:backups'],
});

/** Evaluates the oldest of two snapshots of the task `own`, which is 40 days old. */
function predictOldest(backups, managerVersion = '3.14.0') {
  const snapshots = [buildSnapshot(1), buildSnapshot(40)];
  const prediction = predictPurge(snapshots[1], { backups, snapshots, managerVersion, now: NOW });
  return [prediction.purgingTasks.map(({ id }) => id), prediction.isPurgedNext];
}

test("only a run of the snapshot's own task adds to the retention count", (t) => {
  t.deepEqual(predictOldest([buildTask('own', 3), buildTask('other', 1)]), [[], false]);
  t.deepEqual(predictOldest([buildTask('own', 2), buildTask('other', 1)]), [['own'], true]);
  t.deepEqual(predictOldest([buildTask('own', 1), buildTask('other', 9)]), [['own', 'other'], true]);
});

test('a run counts the snapshots in all of its buckets together', (t) => {
  const snapshots = [{ ...buildSnapshot(1), locations: ['s3:archive'] }, buildSnapshot(40)];
  const isPurgedNext = (location) => {
    const backups = [buildTask('own', 2, { properties: { retention: 2, location } })];
    return predictPurge(snapshots[1], { backups, snapshots, managerVersion: '3.14.0', now: NOW })
      .isPurgedNext;
  };
  t.true(isPurgedNext(['dc1:s3:backups', 'dc2:s3:archive']));
  t.false(isPurgedNext(['s3:backups']));
});

test('after a change of location, snapshots in the new bucket do not expire those in the old one', (t) => {
  const snapshots = [{ ...buildSnapshot(1), locations: ['s3:archive'] }, buildSnapshot(40)];
  const predictExpiry = (location) => {
    const own = buildTask('own', 2, { properties: { retention: 1, location: ['s3:archive'] } });
    const other = buildTask('other', 3, { properties: { retention: 1, location } });
    const input = { backups: [own, other], snapshots, managerVersion: '3.14.0', now: NOW };
    return createExpiryPredictor(input)(snapshots[1]);
  };
  t.is(predictExpiry(['s3:backups']), undefined);
  t.is(predictExpiry(['dc1:s3:backups', 'dc2:s3:archive']), buildTask('other', 3).nextRun);
});

test('a disabled task keeps its retention from Manager 3.11', (t) => {
  const backups = [buildTask('own', 12, { enabled: false }), buildTask('other', 3)];
  t.deepEqual(predictOldest(backups, '3.10.0'), [['other'], true]);
  t.deepEqual(predictOldest(backups, '3.11.0'), [[], false]);
});

test("a deleted task's snapshot is purged after 30 days, by a backup to its bucket", (t) => {
  t.deepEqual(predictOldest([buildTask('other', 12)]), [['other'], true]);
  const properties = { location: ['s3:archive'] };
  t.deepEqual(predictOldest([buildTask('other', 12, { properties })]), [[], false]);
});
