/** Generates planner inputs: desired state, and Manager state written by earlier specs, other controllers and users. */
import * as fc from 'fast-check';
import { LABELS } from '../../src/planner/labels.ts';
import { buildRetentionLabel } from '../../src/planner/purge-gate.ts';
import { DAY, HOUR } from '../../src/util/time.ts';
import {
  buildDesiredCluster,
  buildDesiredRestore,
  buildDesiredTask,
  buildObservedCluster,
  buildObservedTask,
  buildOwner,
  buildPlanInput,
  buildPreviousOwner,
  buildResolved,
  buildUnresolved,
  EVERY_DAY,
  NONE,
  NOW,
  SCYLLA,
  toInherited,
  toOperatorOwned,
  toUnmanaged,
  VMS,
} from './objects.ts';

const PARAMETERS = { seed: 1, numRuns: 1000, includeErrorInReport: true };
/** Minimum number of inputs that must reach each named case. */
const MIN_HITS = 5;

const oneOf = (...values) => fc.constantFrom(...values);
/** `likelyValue` is `weight` times as likely as all of `others` together. */
const buildWeightedConstant = (weight, likelyValue, ...others) =>
  fc.oneof({ arbitrary: fc.constant(likelyValue), weight }, { arbitrary: oneOf(...others), weight: 1 });
const buildWeightedBoolean = (weight) => buildWeightedConstant(weight, false, true);
const record = (fields) => fc.record(fields, { noNullPrototype: true });

const policy = buildWeightedConstant(2, undefined, 'Disable', 'Delete', 'Retain');
const absence = buildWeightedConstant(
  1,
  { since: NOW - 2 * DAY },
  undefined,
  { since: NOW - HOUR },
  { since: NOW - HOUR, seen: true, policy: 'Delete' },
  { since: NOW - 2 * DAY, seen: true, policy: 'Retain' },
  { since: NOW - 2 * DAY, hold: 'braked' },
  { since: NOW - 2 * DAY, hold: 'confirmed' },
  { since: NOW - 2 * DAY, hold: 'elsewhere' },
);

const settings = record({
  enabled: buildWeightedConstant(4, true, false),
  cron: oneOf('0 2 * * *', '@weekly', '', ''),
  timezone: buildWeightedConstant(3, '', 'Europe/Warsaw'),
  interval: buildWeightedConstant(1, NONE, EVERY_DAY, { text: '3600.5s', ms: HOUR + 500 }),
  start: buildWeightedConstant(
    1,
    undefined,
    ...[-30.3 * DAY, 3 * DAY + 250].map((offset) => ({ kind: 'at', time: NOW + offset })),
    ...[0, 20 * DAY, -HOUR].map((offset) => ({ kind: 'relative', offset })),
  ),
  window: buildWeightedConstant(3, [], ['Sat-1:00', 'Sun-1:00']),
  retention: oneOf(
    {},
    { retention: 0 },
    { retention: 3 },
    { retention: 12 },
    { retention: 7, retention_days: 30 },
  ),
  more: buildWeightedConstant(2, {}, { keyspace: [] }, { keyspace: ['app'] }, { method: 'native' }),
});

/** Manual edits to a task in Manager. */
const TASK_EDITS = {
  none: (task) => task,
  toggle: (task) => ({ ...task, enabled: !task.enabled }),
  rename: (task) => ({ ...task, name: 'b' }),
  reschedule: (task) => ({ ...task, schedule: { ...task.schedule, cron: '@hourly', numRetries: 0 } }),
  keepMore: (task) => ({ ...task, properties: { ...task.properties, retention: 100 } }),
  keepLess: (task) => ({ ...task, properties: { ...task.properties, retention: 1 } }),
  annotate: (task) => ({
    ...task,
    labels: { ...task.labels, team: 'storage' },
    properties: { ...task.properties, transfers: 4 },
    schedule: { ...task.schedule, window: ['22:00', '6:00'], retryWait: { text: '1h', ms: HOUR } },
  }),
};

const taskParameters = record({
  type: oneOf('backup', 'backup', 'repair'),
  name: oneOf('a', 'b', 'c', 'd', 'e', ''),
  source: oneOf('entry', 'ManagerTask'),
  settings,
  isDeclared: buildWeightedConstant(3, true, false),
  invalid: buildWeightedBoolean(7),
  paused: buildWeightedBoolean(9),
  adopts: buildWeightedBoolean(4),
  inStatus: fc.boolean(),
  runRequested: buildWeightedBoolean(7),
  policy,
  writer: buildWeightedConstant(
    1,
    'us',
    'nobody',
    'nobody',
    'hand',
    'hand',
    'original',
    'operator',
    'predecessor',
    'stranger',
  ),
  formerSettings: fc.option(settings, { freq: 2, nil: undefined }),
  edit: oneOf(...Object.keys(TASK_EDITS), 'none', 'keepMore', 'annotate'),
  run: buildWeightedConstant(
    2,
    { state: 'DONE' },
    ...['NEW', 'RUNNING', 'RUNNING', 'STOPPING'].map((state) => ({ state })),
    { state: 'WAITING', nextRun: NOW + HOUR },
    { state: 'ERROR', retryPending: true },
  ),
  otherInstance: buildWeightedBoolean(6),
  firstRelease: fc.boolean(),
  absence,
});

const credentials = buildWeightedConstant(
  2,
  {},
  ...['one', 'two'].map((fingerprint) => ({ cql: { pair: ['user', 'secret-password'], fingerprint } })),
);

const parameters = record({
  of: oneOf(SCYLLA, SCYLLA, VMS),
  presence: buildWeightedConstant(
    4,
    'manage',
    'observe',
    'observe',
    'ignore',
    'deleted',
    'deleted',
    'unselected',
  ),
  unreadable: buildWeightedBoolean(11),
  paused: buildWeightedBoolean(11),
  suspend: buildWeightedBoolean(5),
  adopts: buildWeightedBoolean(3),
  policy,
  credentials,
  formerCredentials: credentials,
  writer: buildWeightedConstant(1, 'us', 'nobody', 'hand', 'original', 'original', 'operator', 'predecessor'),
  otherInstance: buildWeightedBoolean(9),
  edit: buildWeightedConstant(2, {}, { host: 'elsewhere' }, { authToken: 'secret-other' }, { port: 10002 }),
  suspension: buildWeightedConstant(5, undefined, {}, {}, { allowedType: 'repair' }),
  suspendedBySpec: fc.boolean(),
  absence,
  competingNamespace: buildWeightedConstant(5, undefined, 'ns', 'other'),
  slots: fc.array(taskParameters, { minLength: 1, maxLength: 5 }),
  restores: buildWeightedConstant(4, [], ['one'], ['one', 'two']),
  version: buildWeightedConstant(3, '3.12.0', '3.5.0'),
  cleanUpOrphans: buildWeightedConstant(9, true, false),
  pruneUnmanaged: buildWeightedBoolean(4),
});

function buildDeclaration(of, { type, name, policy }, { enabled, retention, more, window, ...schedule }) {
  const entry = of.kind === 'ScyllaCluster';
  const backup = { location: ['s3:b'], ...(entry ? { retention: retention.retention ?? 3 } : retention) };
  return buildDesiredTask(of, type, name, {
    enabled: entry || enabled,
    schedule: { ...schedule, window: entry ? undefined : window },
    properties: { ...(type === 'backup' && backup), ...(entry && more.method ? {} : more) },
    deletionPolicy: policy,
  });
}

const buildLabels = ({ policy, otherInstance }) => ({
  ...(policy && { [LABELS.deletionPolicy]: policy }),
  ...(otherInstance && { [LABELS.instance]: 'another-instance' }),
});

function buildTasks({ slots, policy }, clusterOwner, clusterAuthor, missing) {
  const [desiredTasks, tasks] = [[], []];
  for (const [index, item] of slots.entries()) {
    const id = `task-${index}`;
    const entry = item.source === 'entry' && clusterOwner.kind === 'ScyllaCluster';
    const of = entry ? clusterOwner : buildOwner('ManagerTask', `t${index}`, { paused: item.paused });
    const taskParameters = entry ? { ...item, policy } : item;
    const task = buildDeclaration(of, taskParameters, item.settings);
    const isDeclared = item.isDeclared && !desiredTasks.some((other) => other.id === task.id);
    if (isDeclared) {
      desiredTasks.push({
        ...task,
        ...(item.invalid && { spec: buildUnresolved() }),
        previousId: item.inStatus ? id : undefined,
        adopt: !entry && item.adopts ? id : undefined,
        runRequest: !entry && item.runRequested ? 'now' : undefined,
      });
    }
    if (item.writer === 'nobody') continue;

    const author =
      item.writer === 'stranger'
        ? buildOwner('ManagerTask', `alive${index}`)
        : item.writer === 'original'
          ? SCYLLA
          : entry
            ? clusterAuthor
            : item.writer === 'predecessor'
              ? buildPreviousOwner(of)
              : of;
    const isAuthorMissing =
      author.kind === 'ManagerTask' && item.writer !== 'stranger' && (author !== of || !isDeclared);
    if (isAuthorMissing) missing.set(author.uid, item.absence);
    const former = buildDeclaration(author, taskParameters, item.formerSettings ?? item.settings);
    const retention = !item.firstRelease && buildRetentionLabel(former, former.spec.value.properties);
    const written = buildObservedTask(former, {
      id,
      ...item.run,
      labels:
        item.writer === 'original'
          ? {}
          : { ...buildLabels(taskParameters), ...(retention && { [LABELS.specRetention]: retention }) },
    });
    const rewrite = { hand: toUnmanaged, original: toInherited, operator: toOperatorOwned }[item.writer];
    const found = TASK_EDITS[item.edit](rewrite?.(written) ?? written);
    if (!tasks.some(({ type, name }) => name !== '' && type === found.type && name === found.name))
      tasks.push(found);
  }
  return { desiredTasks, tasks };
}

function buildScenario(parameters) {
  const { policy, writer, suspension, version, cleanUpOrphans, pruneUnmanaged } = parameters;
  const of = { ...parameters.of, paused: parameters.paused };
  const scylla = of.kind === 'ScyllaCluster';
  const presence =
    !scylla && ['observe', 'ignore'].includes(parameters.presence) ? 'manage' : parameters.presence;
  const author = writer === 'predecessor' ? buildPreviousOwner(of) : of;
  const missing = new Map();
  if (author !== of || presence === 'deleted' || presence === 'ignore')
    missing.set(author.uid, parameters.absence);
  const { desiredTasks, tasks } = buildTasks(parameters, of, author, missing);

  const written = buildObservedCluster(
    buildDesiredCluster(author, { registration: { credentials: parameters.formerCredentials } }),
    {
      labels: {
        ...buildLabels(parameters),
        ...(!scylla && parameters.suspendedBySpec && { [LABELS.suspended]: 'true' }),
      },
    },
  );
  const rewrite = {
    hand: toUnmanaged,
    original: scylla ? toInherited : undefined,
    operator: toOperatorOwned,
  }[writer];
  const source =
    presence === 'observe' && writer === 'hand' ? toOperatorOwned(written) : (rewrite?.(written) ?? written);
  const cluster = { ...source, ...parameters.edit, labels: { ...source.labels, team: 'storage' } };

  const desiredClusters = [];
  if (presence !== 'deleted' && presence !== 'unselected') {
    desiredClusters.push(
      buildDesiredCluster(of, {
        mode: presence,
        registration: parameters.unreadable
          ? buildUnresolved('SecretUnavailable')
          : { credentials: parameters.credentials },
        credentials: presence === 'observe' ? buildResolved(parameters.credentials) : undefined,
        suspend: scylla ? undefined : parameters.suspend,
        adopt: parameters.adopts ? cluster.id : undefined,
        previousId: cluster.id,
        deletionPolicy: policy,
        tasks: desiredTasks,
        restores: parameters.restores.map((name) => buildDesiredRestore(name)),
      }),
    );
  }
  if (parameters.competingNamespace) {
    const competingCluster = buildOwner('ManagerCluster', 'rival', {
      namespace: parameters.competingNamespace,
      createdAt: 0,
    });
    const task = buildDesiredTask(
      buildOwner('ManagerTask', 'rivals', { namespace: parameters.competingNamespace }),
      'backup',
      'rivals',
    );
    desiredClusters.push(
      buildDesiredCluster(competingCluster, {
        name: cluster.name,
        adopt: cluster.id,
        suspend: false,
        tasks: [task],
      }),
    );
  }
  const manager = writer === 'nobody' ? {} : { cluster, tasks, suspension };
  return buildPlanInput({
    desiredClusters,
    ...manager,
    missing,
    version,
    cleanUpOrphans,
    pruneUnmanaged,
  });
}

export const scenarios = parameters.map(buildScenario);

/** Generating costs more than planning, so the tests of a process share their inputs. */
const samples = new Map();

/** Checks `property`, and that the inputs reached each of `cases`, which it reports through `recordCase`. */
export async function forAll(t, cases, property, arbitrary = scenarios) {
  const hits = new Map(cases.map((name) => [name, 0]));
  const recordCase = (name, when = true) => {
    if (when && hits.has(name)) hits.set(name, hits.get(name) + 1);
  };
  const inputs = await samples.getOrInsertComputed(
    arbitrary,
    async () => await fc.sample(arbitrary, PARAMETERS),
  );
  try {
    for (const input of inputs) property(input, recordCase);
  } catch (error) {
    // The same seed gives the same inputs, and this shrinks the one that fails.
    await fc.assert(
      fc.property(arbitrary, (input) => void property(input, recordCase)),
      PARAMETERS,
    );
    throw error;
  }
  t.deepEqual(
    [...hits].filter(([, count]) => count < MIN_HITS),
    [],
    'these cases were hardly reached',
  );
}
