import test from 'ava';
import * as fc from 'fast-check';
import { readAnnotations } from '../../src/api/annotations.ts';
import { ANNOTATIONS, formatFieldProblem } from '../../src/api/names.ts';
import { applyManifestDefaults, validateObject } from '../../src/kinds/registry.ts';
import golden from '../fixtures/golden.json' with { type: 'json' };
import { buildCluster, buildRestore, buildScyllaCluster, buildTask } from '../world/builders.ts';
import { location } from '../world/fixtures.ts';

const UUID = '0b5f4a52-6c1e-4a0e-9d53-3f1f0c7a9e11';
const buildRepair = (spec) => buildTask({ repair: {}, ...spec });
const buildBackup = (values) => buildTask({ backup: { location, ...values } });
const buildClusterWithBackups = (...backups) =>
  buildScyllaCluster({ backups: backups.map((entry) => ({ name: 'a', location, ...entry })) });

const ERRORS = [
  [buildTask(), 'spec: needs one of backup'],
  [buildRepair({ backup: { location } }), 'spec.repair: cannot go with backup'],
  [buildRepair({ clusterRef: { kind: 'Scyllacluster', name: 'a' } }), 'did you mean "ScyllaCluster"?'],
  [buildRepair({ name: UUID }), 'spec.name: must not look like a UUID'],
  [buildRepair({ schedule: { cron: '0 0 30 2 *' } }), 'spec.schedule.cron: "0 0 30 2 *" never fires'],
  [
    buildRepair({ schedule: { cron: 'TZ=UTC @daily', timezone: 'UTC' } }),
    'spec.schedule.timezone: give the zone either',
  ],
  [buildRepair({ schedule: { interval: '10ms' } }), 'spec.schedule.interval: "10ms" is too short'],
  [buildRepair({ schedule: { window: ['1:00'] } }), 'spec.schedule.window: 1:00 has no end'],
  [buildRepair({ cron: '@daily' }), 'spec.cron: unknown field; it belongs under schedule'],
  [buildRepair({ extraProperties: { Fail_Fast: true } }), 'set spec.repair.failFast'],
  [
    buildBackup({ retention_days: 7 }),
    'spec.backup.retention_days: unknown field; did you mean "retentionDays"?',
  ],
  [buildBackup({ retention: '7' }), 'spec.backup.retention: must be a number; remove the quotes'],
  [buildBackup({ retention: -1 }), 'spec.backup.retention: must be 0 or more'],
  [buildBackup({ location: 's3:a' }), 'spec.backup.location: must be a list; put the value in [brackets]'],
  [buildBackup({ location: [] }), 'spec.backup.location: must not be empty'],
  [buildBackup({ location: undefined }), 'spec.backup.location: is required'],
  [buildBackup({ rateLimit: [1, '5MiB'] }), 'spec.backup.rateLimit[1]: "5MiB" is not [dc:]number'],
  [buildBackup({ transfers: 0 }), 'spec.backup.transfers: must be 1 or more'],
  [buildBackup({ retentionLockMode: 'locked', retentionDays: 1 }), 'every location is in gcs'],
  [buildBackup({ retentionLockMode: 'locked', location: ['gcs:a'] }), 'locked needs retentionDays'],
  [buildCluster({ name: 'other/prod' }), 'must begin with "db/"'],
  [buildCluster({ host: 'node:10001' }), 'goes in spec.port'],
  [
    buildCluster({ authTokenSecretRef: { name: 'a', key: '..' } }),
    'spec.authTokenSecretRef.key: must be a key',
  ],
  [
    buildCluster({ authTokenSecretRef: { name: '../a' } }),
    'spec.authTokenSecretRef.name: must name an object',
  ],
  [buildCluster({}, { name: 'My_Cluster' }), 'metadata.name: "My_Cluster" is not a Kubernetes name'],
  [
    buildCluster({}, { annotations: { 'manager-controller.io/pause': 'true' } }),
    'mean "manager-controller.io/paused"?',
  ],
  [
    buildCluster({}, { annotations: { [ANNOTATIONS.paused]: true } }),
    '["manager-controller.io/paused"]: must be text',
  ],
  [{ ...buildCluster(), apiVersion: 'manager-controller.io/v1' }, 'apiVersion: must be'],
  [{ ...buildCluster(), kind: 'ManagerClusters' }, 'kind: unknown kind; did you mean "ManagerCluster"?'],
  [buildRestore({ snapshotTag: 'latest' }), 'spec.snapshotTag: must be a snapshot tag'],
  [buildRestore({ content: 'Schema', keyspace: [] }), 'spec.keyspace: applies to tables only'],
  [buildClusterWithBackups({ interval: '2w' }), 'write "14d"'],
  [buildClusterWithBackups({}, {}), 'spec.backups[1].name: "a" is used twice'],
  [buildClusterWithBackups({ location: undefined }), 'spec.backups[0].location: is required'],
  [buildScyllaCluster({ backup: [], version: 6 }), 'spec.backup: unknown field; did you mean "backups"?'],
];

for (const [object, expected] of ERRORS) {
  test(`${object.kind} error: ${expected}`, (t) => {
    const errors = validateObject(object, { strict: true }).errors.map(formatFieldProblem);
    t.is(errors.length, 1, errors.join('\n'));
    t.true(errors[0].includes(expected), errors[0]);
  });
}

for (const [object, expected] of [
  [buildRepair({ schedule: { cron: '@daily', interval: '1d' } }), /^spec.schedule.interval: is ignored/],
  [buildRepair({ extraProperties: { failFast: true } }), /ignored by Manager/],
  [buildTask({ repair: { parallel: -1 } }), /negative/],
  [buildClusterWithBackups({ cron: '0 0 30 2 *' }), /never fires/],
]) {
  test(`${object.kind} warning: ${expected.source}`, (t) => {
    const { errors, warnings } = validateObject(object, { strict: true });
    t.deepEqual(errors, []);
    t.regex(warnings.map(formatFieldProblem).join('\n'), expected);
  });
}

test('a wrong type in one field hides no problem in another', (t) => {
  const object = buildTask({
    suspend: 1,
    schedule: { cron: '0 0 31 4 *', timezone: 'utc' },
    backup: { location: ['a'] },
  });
  const fields = validateObject(object).errors.map(({ path }) => path.slice(1).join('.'));
  t.deepEqual(fields.sort(), ['backup.location.0', 'schedule.cron', 'schedule.timezone', 'suspend']);
});

test('unknown fields and annotations are tolerated unless strict', (t) => {
  const object = buildCluster({ newer: 1 }, { annotations: { 'manager-controller.io/newer': '' } });
  t.deepEqual(validateObject(object).errors, []);
  t.regex(validateObject(object).warnings[0].message, /^unknown annotation/);
  t.is(validateObject(object, { strict: true }).errors.length, 2);
});

test('a token written in place of a reference is not repeated', (t) => {
  const { errors } = validateObject(buildCluster({ authToken: 's3cr3t', authTokenSecretRef: 's3cr3t' }), {
    strict: true,
  });
  t.is(errors.length, 2);
  t.notRegex(JSON.stringify(errors), /s3cr3t/);
});

test('defaults are those that the API server stored for the original', (t) => {
  for (const { spec, stored } of golden.map((entry) => entry.scyllaCluster)) {
    t.deepEqual(applyManifestDefaults(buildScyllaCluster(spec)).spec, stored);
  }
});

test('what the original refused is an error, and what it synced is not', (t) => {
  for (const { name, scyllaCluster: input, error, managerErrors } of golden) {
    const isMisparsed = input.stored.repairs?.some((entry) => /^[.-]|,/.test(entry.smallTableThreshold));
    const { errors } = validateObject(buildScyllaCluster(input.stored), { strict: true });
    t.is(
      errors.length > 0,
      Boolean(error || managerErrors || isMisparsed),
      `${name}: ${errors.map(formatFieldProblem)}`,
    );
  }
});

test('no value in any field makes validation throw', async (t) => {
  const names = fc.constantFrom(
    ...'backup backups repair repairs schedule extraProperties name cron interval location parallel intensity'.split(
      ' ',
    ),
    ...'retentionLockMode window content constructor toString'.split(' '),
  );
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.jsonValue({ maxDepth: 0 }),
      fc.array(tie('value'), { maxLength: 2 }),
      fc.dictionary(names, tie('value')),
    ),
  }));
  const builders = fc.constantFrom(buildTask, buildCluster, buildRestore, buildScyllaCluster);
  const property = fc.property(builders, fc.dictionary(names, value), value, (build, spec, annotations) => {
    const object = applyManifestDefaults(JSON.parse(JSON.stringify(build(spec, { annotations }))));
    t.true(validateObject(object, { strict: true }).errors.every(({ message }) => message.length > 0));
  });
  await fc.assert(property, { seed: 1, numRuns: 400 });
});

test('annotations are read into values', (t) => {
  t.deepEqual(readAnnotations({}), { values: { paused: false, register: true }, problems: [] });
  const annotations = {
    [ANNOTATIONS.adopt]: UUID.toUpperCase(),
    [ANNOTATIONS.deletionPolicy]: 'delete',
    [ANNOTATIONS.pollInterval]: '2m',
    [ANNOTATIONS.runRequestedAt]: 'again',
    [ANNOTATIONS.register]: 'false',
  };
  t.deepEqual(readAnnotations({ annotations }).values, {
    adopt: UUID,
    paused: false,
    deletionPolicy: 'Delete',
    pollInterval: 120_000,
    runRequestedAt: 'again',
    register: false,
  });
});

test('an unparsable annotation defaults to the value that writes nothing', (t) => {
  const annotations = {
    [ANNOTATIONS.paused]: 'yes',
    [ANNOTATIONS.deletionPolicy]: 'Keep',
    [ANNOTATIONS.adopt]: 'true',
  };
  const { values, problems } = readAnnotations({ annotations });
  t.deepEqual(values, { paused: true, deletionPolicy: 'Retain', register: true });
  t.is(problems.length, 3);
});
