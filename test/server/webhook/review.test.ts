import test from 'ava';
import { ANNOTATIONS } from '../../../src/api/names.ts';
import { API_KINDS } from '../../../src/kinds/registry.ts';
import { OPERATOR_CONDITION } from '../../../src/kinds/scyllacluster/schema.ts';
import { reviewAdmission } from '../../../src/server/webhook/review.ts';
import { buildCluster, buildScyllaCluster, buildTask } from '../../world/builders.ts';
import { location } from '../../world/fixtures.ts';

const reviewNow = (request) => reviewAdmission(API_KINDS, request, Date.UTC(2026, 0, 1));
const update = (oldObject, object) => reviewNow({ uid: 'u', operation: 'UPDATE', object, oldObject });
const remove = (oldObject) => reviewNow({ uid: 'u', operation: 'DELETE', object: null, oldObject });
const buildClusterWithBackups = (entries, metadata) => buildScyllaCluster({ backups: entries }, metadata);
const buildBackup = (values, spec) => buildTask({ backup: { location, ...values }, ...spec });
const good = { name: 'good', location, retention: 7 };
const bad = { name: 'bad', location, cron: '0 0 * * 7' };

test('a new object is refused with all its problems', (t) => {
  const { allowed, status } = reviewNow({
    uid: 'u',
    operation: 'CREATE',
    object: buildClusterWithBackups([{ ...bad, timezone: 'utc' }]),
  });
  t.false(allowed);
  t.regex(status.message, /^spec.backups\[0\].cron: .*\nspec.backups\[0\].timezone: /);
});

test('an error in the stored object blocks nothing, wherever its entry or item moves', (t) => {
  t.true(
    update(buildClusterWithBackups([bad]), buildClusterWithBackups([good, { ...bad, retention: 9 }])).allowed,
  );
  t.true(update(buildBackup({ location: ['oops'] }), buildBackup({ location: ['s3:a', 'oops'] })).allowed);
});

test('a mistake that is edited, copied or moved to another entry is refused', (t) => {
  t.false(
    update(buildClusterWithBackups([bad]), buildClusterWithBackups([{ ...bad, cron: '1 0 * * 7' }])).allowed,
  );
  t.false(
    update(buildClusterWithBackups([bad]), buildClusterWithBackups([{ ...bad, name: 'other' }])).allowed,
  );
  t.false(update(buildClusterWithBackups([good, good]), buildClusterWithBackups([good, good, good])).allowed);
});

test('a deletion, an object being deleted and a foreign kind are never refused', (t) => {
  t.true(remove(buildClusterWithBackups([bad])).allowed);
  t.true(
    update(
      buildClusterWithBackups([]),
      buildClusterWithBackups([bad], { deletionTimestamp: '2026-01-01T00:00:00Z' }),
    ).allowed,
  );
  t.true(update(null, { kind: 'Pod' }).allowed);
});

const withOperatorCondition = (cluster) => ({
  ...cluster,
  status: { conditions: [{ type: OPERATOR_CONDITION }] },
});
const retaining = { annotations: { [ANNOTATIONS.deletionPolicy]: 'Retain' } };
const optingOut = {
  annotations: { 'scylla-operator.scylladb.com/disable-global-scylladb-manager-integration': 'true' },
};
const RESTART = /restarts every Pod/;
const deleting = { annotations: { [ANNOTATIONS.deletionPolicy]: 'Delete' } };
for (const [title, runReview, ...expectedWarnings] of [
  [
    'a lower count',
    () => update(buildClusterWithBackups([good]), buildClusterWithBackups([{ ...good, retention: 1 }])),
    /7 snapshots to 1 snapshot,/,
  ],
  [
    'a new age limit',
    () => update(buildBackup({}), buildBackup({ retentionDays: 9 })),
    /3 snapshots to 9 days/,
  ],
  [
    'a renamed backup',
    () => update(buildClusterWithBackups([good]), buildClusterWithBackups([{ ...good, name: 'b' }])),
    /"good" will be retired/,
  ],
  [
    'a backup removed for good',
    () => update(buildClusterWithBackups([good]), buildClusterWithBackups([], deleting)),
    /"good" will be deleted/,
    RESTART,
  ],
  [
    'a backup removed under the operator',
    () =>
      update(
        withOperatorCondition(buildClusterWithBackups([good], retaining)),
        withOperatorCondition(buildClusterWithBackups([], retaining)),
      ),
    /"good" will be deleted from Manager by scylla-operator/,
  ],
  [
    'a cluster deleted under the operator',
    () => remove(withOperatorCondition(buildClusterWithBackups([good], retaining))),
    /will remove this cluster/,
  ],
  [
    "the operator's opt-out",
    () =>
      update(
        withOperatorCondition(buildClusterWithBackups([])),
        withOperatorCondition(buildClusterWithBackups([], optingOut)),
      ),
    /will remove this cluster/,
    RESTART,
  ],
  ['a deleted backup task', () => remove(buildBackup({})), /"x" will be retired/],
  ['a deleted cluster', () => remove(buildClusterWithBackups([good])), /will stop/],
  [
    'the Delete policy',
    () => update(buildBackup({}), buildBackup({}, { deletionPolicy: 'Delete' })),
    /will now delete/,
  ],
  [
    "a cluster's Delete policy",
    () => update(buildClusterWithBackups([good]), buildClusterWithBackups([good], deleting)),
    /will now be deleted/,
    RESTART,
  ],
  [
    'opting out',
    () =>
      update(
        buildClusterWithBackups([good]),
        buildClusterWithBackups([good], { annotations: { [ANNOTATIONS.register]: 'false' } }),
      ),
    /will stop/,
    RESTART,
  ],
  [
    'an entry that loses its schedule',
    () =>
      update(
        buildClusterWithBackups([{ ...good, interval: '1d' }]),
        buildClusterWithBackups([{ ...good, interval: '0' }]),
      ),
    /"good": it loses its schedule/,
  ],
  [
    'a task that loses its schedule',
    () => update(buildBackup({}, { schedule: { cron: '@daily' } }), buildBackup({}, { schedule: {} })),
    /"x": it loses its schedule/,
  ],
  ['another host', () => update(buildCluster(), buildCluster({ host: 'b' })), /"192.0.2.1" to "b"/],
  [
    'a misspelt annotation',
    () => update(buildCluster(), buildCluster({}, { annotations: { [`${ANNOTATIONS.paused}d`]: '' } })),
    /did you mean/,
  ],
]) {
  test(`${title} is allowed with a warning`, (t) => {
    const { allowed, warnings } = runReview();
    t.true(allowed);
    t.is(warnings.length, expectedWarnings.length);
    expectedWarnings.forEach((pattern, index) => t.regex(warnings[index], pattern));
  });
}

test('harmless changes and old warnings are silent', (t) => {
  const ignored = { ...good, retryWait: '1m' };
  t.deepEqual(
    update(buildClusterWithBackups([ignored]), buildClusterWithBackups([{ ...ignored, retention: 0 }]))
      .warnings,
    [],
  );
  t.deepEqual(remove(buildBackup({}, { deletionPolicy: 'Retain' })).warnings, []);
  t.deepEqual(
    update(
      buildClusterWithBackups([{ ...good, interval: '1d' }]),
      buildClusterWithBackups([{ ...good, cron: '@daily' }]),
    ).warnings,
    [],
  );
  t.deepEqual(remove(buildTask({ repair: {} })).warnings, []);
});

test('a reply is short and printable whatever the object contains', (t) => {
  const entries = Array.from({ length: 30 }, (_, i) => ({ name: `${i}`, location: ['\u009b2J'] }));
  const { message } = update(null, buildClusterWithBackups(entries)).status;
  t.regex(message, /\\u009b2J.*and 10 more$/s);
  t.false(message.includes('\u009b'));
});
