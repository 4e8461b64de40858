import test from 'ava';
import { buildSnapshotContents } from '../../../sandbox/manager/snapshots.ts';
import { DRILL_LABEL, formatFieldProblem } from '../../../src/api/names.ts';
import { JOBS, VOLUME_CLAIMS } from '../../../src/controller/drill/resources.ts';
import { MANAGER_RESTORES } from '../../../src/kinds/managerrestore/schema.ts';
import { validateObject } from '../../../src/kinds/registry.ts';
import { SCYLLA_CLUSTERS } from '../../../src/kinds/scyllacluster/schema.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../../src/util/time.ts';
import { SETTINGS } from '../../world/daemon.ts';
import { buildAnnotatedMetadata, generateNames } from '../../world/fixtures.ts';
import { POLL_WAIT, RECONCILE_WAIT } from '../../world/world.ts';
import {
  advanceUntil,
  advanceUntilEnded,
  advanceUntilPhase,
  buildDrillSpec,
  EXISTING,
  GATE_ON,
  getDrillCondition,
  getDrillStatus,
  listDrillObjects,
  putCronJob,
  putDrill,
  RACK,
  recordCreatedObjects,
  seedSnapshot,
  SOURCE,
  SPARE_HOST,
  startDrillWorld,
  TAG,
} from './drills.ts';

const requestDrill = (world, value) => world.annotate('ManagerDrill', 'weekly', 'run-requested-at', value);
const getMetric = (world, name) =>
  world.daemon.getMetric(`drill_${name}`, { namespace: 'db', cluster: 'prod', drill: 'weekly' });
const getRestoreRuns = (world) => world.runs.filter(({ type }) => type === 'restore');
const getEnvVariables = ({ spec }) =>
  spec.template.spec.containers[0].env.map(({ name, value }) => `${name}=${value}`);

test('a drill restores the latest snapshot into a copy, checks it, records the result and leaves nothing', async (t) => {
  const world = await startDrillWorld(t, { settings: { orphanGracePeriod: MINUTE } });
  seedSnapshot(world, 'sm_20251230020000UTC');
  const [source, { id }] = [world.get('ScyllaCluster', 'prod'), world.sctool.getCluster('db/prod')];
  const [jobs, volumes, restores] = [JOBS, VOLUME_CLAIMS, MANAGER_RESTORES].map((item) =>
    recordCreatedObjects(world, item),
  );
  world.clearTraffic();
  putDrill(world, { keyspace: ['app.*'] });
  const result = await advanceUntilEnded(world);

  t.like(result, { outcome: 'Passed', check: 'Passed', snapshotTag: TAG, tooSlow: undefined });
  t.true(result.bytes > 0 && result.restoreSeconds >= 20 && result.restoreSeconds < 60);
  t.is(Math.round(result.snapshotAgeSeconds / 3600), 22);
  t.like(restores[0].spec, { content: 'SchemaAndTables', keyspace: ['app.*'] });
  t.is(volumes.length, 2);
  t.deepEqual(jobs.map(getEnvVariables), [
    ['SCRATCH_HOST=weekly-scratch-client.db.svc', `SNAPSHOT_TAG=${TAG}`],
  ]);
  t.like(jobs[0].spec, {
    ttlSecondsAfterFinished: undefined,
    template: { spec: { serviceAccountName: 'checker', containers: [{ image: 'checker:1' }] } },
  });
  t.like(getDrillStatus(world), { lastSuccess: result.finishedAt, nextDrill: '2026-01-04T06:00:00Z' });
  t.deepEqual(
    ['Ready', 'Healthy', 'Running'].map((type) => getDrillCondition(world, type)),
    ['True/Scheduled', 'True/DrillPassed', 'False/Idle'],
  );
  t.deepEqual(
    ['DrillStarted', 'DrillPassed'].map((reason) => world.getEventMessages(reason).length),
    [1, 1],
  );
  t.deepEqual(
    await Promise.all(
      ['ready', 'failing', 'overdue', 'too_slow', 'restore_seconds', 'restored_bytes'].map((name) =>
        getMetric(world, name),
      ),
    ),
    [1, 0, 0, 0, result.restoreSeconds, result.bytes],
  );

  t.deepEqual(listDrillObjects(world), []);
  await world.advance(3 * POLL_WAIT);
  t.falsy(world.sctool.getCluster('db/weekly-scratch'));
  t.deepEqual(world.get('ScyllaCluster', 'prod'), source);
  t.deepEqual(
    world.writes.filter((write) => write.includes(id)),
    [],
  );
  t.deepEqual((await world.recordTraffic(2 * POLL_WAIT)).writes, []);
});

test('the copy keeps the datacenter, and nothing that joins, exposes or writes to the source', async (t) => {
  const exposure = { nodeService: { type: 'LoadBalancer' } };
  const config = { name: 'config', secret: { secretName: 'agent' } };
  const rack = {
    ...RACK,
    storage: {
      capacity: '1Gi',
      storageClassName: 'fast',
      metadata: { labels: { update: 'yes' }, annotations: { a: 'b' } },
    },
    scyllaAgentConfig: 'agent',
    exposeOptions: exposure,
    volumes: [
      config,
      { name: 'shared', persistentVolumeClaim: { claimName: 'live' } },
      { name: 'host', hostPath: { path: '/x' } },
    ],
    volumeMounts: [{ name: 'shared' }, { name: 'host' }],
    agentVolumeMounts: [{ name: 'config' }],
  };
  const source = {
    datacenter: { name: 'eu', racks: [rack] },
    repairs: [{ name: 'weekly', cron: '0 4 1 7 *' }],
    exposeOptions: exposure,
    dnsDomains: ['db.example.com'],
    readinessGates: [{ conditionType: 'in-load-balancer' }],
    scyllaArgs: '--broadcast-address=192.0.2.8',
    network: { hostNetworking: true, dnsPolicy: 'ClusterFirst' },
    alternator: {
      writeIsolation: 'always',
      insecureDisableAuthorization: true,
      servingCertificate: { type: 'UserManaged' },
    },
    podMetadata: {
      labels: { serve: 'orders', 'azure.workload.identity/use': 'true' },
      annotations: { a: 'b' },
    },
    fieldOfTomorrow: true,
  };
  const metadata = {
    labels: { shard: 'a', app: 'orders' },
    annotations: { 'manager-controller.io/poll-interval': '30s', note: 'live' },
  };
  const world = await startDrillWorld(t, {
    source,
    metadata,
    operator: false,
    settings: { selects: ({ shard }) => shard === 'a' },
  });
  putDrill(world, { scratch: { copyOfSource: { membersPerRack: 1, annotations: { team: 'sre' } } } });
  await world.advance(RECONCILE_WAIT);

  const copy = world.get('ScyllaCluster', 'weekly-scratch');
  const { shard, ...labels } = copy.metadata.labels;
  t.is(shard, 'a');
  t.deepEqual(Object.keys(labels), [DRILL_LABEL, `${DRILL_LABEL}-attempt`]);
  t.deepEqual(copy.metadata.annotations, { team: 'sre', 'manager-controller.io/scratch': 'true' });
  t.deepEqual(copy.spec, {
    version: '6.2.0',
    network: { dnsPolicy: 'ClusterFirst' },
    alternator: { writeIsolation: 'always', insecureDisableAuthorization: true },
    podMetadata: { labels: { ...labels, 'azure.workload.identity/use': 'true' } },
    datacenter: {
      name: 'eu',
      racks: [
        {
          name: 'a',
          members: 1,
          placement: {},
          scyllaAgentConfig: 'agent',
          storage: { capacity: '1Gi', storageClassName: 'fast', metadata: { labels } },
          volumes: [config],
          volumeMounts: [],
          agentVolumeMounts: [{ name: 'config' }],
        },
      ],
    },
  });
});

test('an existing scratch cluster is emptied before the restore and after the check, drill after drill', async (t) => {
  const world = await startDrillWorld(t);
  const jobs = recordCreatedObjects(world, JOBS);
  putDrill(world, { scratch: EXISTING, historyLimit: 2 });
  t.is((await advanceUntilEnded(world)).outcome, 'Passed');
  t.deepEqual(
    jobs.map((job) => [job.metadata.name.split('-').at(-1), ...getEnvVariables(job)].join(' ')),
    [
      `reset SCRATCH_HOST=${SPARE_HOST} SNAPSHOT_TAG=`,
      `check SCRATCH_HOST=${SPARE_HOST} SNAPSHOT_TAG=${TAG}`,
      `clear SCRATCH_HOST=${SPARE_HOST} SNAPSHOT_TAG=${TAG}`,
    ],
  );
  t.falsy(world.manager.connectCql(SPARE_HOST).getTable('app.users'));
  requestDrill(world, '2');
  const second = await advanceUntilEnded(world, 2);
  requestDrill(world, '3');
  await advanceUntil(
    world,
    () => getDrillStatus(world).results[1].startedAt === second.startedAt && !getDrillStatus(world).current,
  );
  t.deepEqual(
    getDrillStatus(world).results.map(({ outcome }) => outcome),
    ['Passed', 'Passed'],
  );
  t.deepEqual([getRestoreRuns(world).length, listDrillObjects(world)], [6, []]);
  t.truthy(world.get('ManagerCluster', 'spare'));
});

test('two drills run one after the other on one scratch cluster', async (t) => {
  const world = await startDrillWorld(t);
  for (const name of ['weekly', 'other']) putDrill(world, { scratch: EXISTING }, name);
  const [first, second] = [await advanceUntilEnded(world), await advanceUntilEnded(world, 1, 'other')];
  t.deepEqual([first.outcome, second.outcome], ['Passed', 'Passed']);
  t.true(first.finishedAt <= second.startedAt || second.finishedAt <= first.startedAt);
});

const FAILURES = [
  [
    'a check that fails',
    'CheckFailed',
    {},
    (world) => putCronJob(world, 'check', 'fail'),
    /from CronJob check, failed/,
  ],
  [
    'a check that never ends',
    'TimedOut',
    { timeout: '2m' },
    (world) => putCronJob(world, 'check', 'hang'),
    /still waiting for Job weekly-\d+-1-check/,
  ],
  ['a misspelt CronJob', 'CronJobNotFound', { verifyCronJob: 'chekc' }, () => undefined, /no CronJob chekc/],
  ['no snapshot', 'SnapshotNotFound', {}, (world) => world.manager.removeSnapshots(() => true), /snapshot/],
  [
    'a reset that fails',
    'ResetFailed',
    { scratch: EXISTING },
    (world) => putCronJob(world, 'reset', 'fail'),
    /from CronJob reset/,
  ],
  [
    'a reset that leaves the keyspaces',
    'RestoreFailed',
    { scratch: EXISTING },
    (world) => putCronJob(world, 'reset'),
    /existing keyspace "app"$/,
  ],
];
for (const [title, reason, spec, arrange, message] of FAILURES) {
  test(`${title} fails the drill, which says why and cleans up`, async (t) => {
    const world = await startDrillWorld(t);
    arrange(world);
    putDrill(world, spec);
    const result = await advanceUntilEnded(world);
    t.like(result, { outcome: 'Failed', reason });
    t.regex(result.message, message);
    t.deepEqual(
      [getDrillCondition(world, 'Healthy'), await getMetric(world, 'failing')],
      [`False/${reason}`, 1],
    );
    t.deepEqual([world.getEventMessages('DrillFailed'), listDrillObjects(world)], [[result.message], []]);
  });
}

test('a failed drill is kept for keepFailedFor, or until the next one begins', async (t) => {
  const world = await startDrillWorld(t);
  putCronJob(world, 'check', 'fail');
  putDrill(world, { keepFailedFor: '1h' });
  await advanceUntilPhase(world, 'KeepingFailed');
  await world.skip(50 * MINUTE);
  t.is(listDrillObjects(world).length, 6);
  requestDrill(world, '2');
  await advanceUntil(world, () => getDrillStatus(world).results.length === 2);
  await world.skip(HOUR);
  await advanceUntilEnded(world, 2);
  t.deepEqual(listDrillObjects(world), []);
});

test('a restore that is slower than maxRestoreTime passes, and is reported', async (t) => {
  const world = await startDrillWorld(t);
  putDrill(world, { maxRestoreTime: '15s', verifyCronJob: undefined });
  t.like(await advanceUntilEnded(world), { outcome: 'Passed', tooSlow: true, check: undefined });
  t.deepEqual(
    [
      getDrillCondition(world, 'Healthy'),
      await getMetric(world, 'too_slow'),
      world.listEvents('DrillTooSlow').length,
    ],
    ['False/TooSlow', 1, 1],
  );
});

for (const [where, scratch] of [
  ['a copy', { copyOfSource: {} }],
  ['an existing cluster', EXISTING],
]) {
  test(`a snapshot that is purged in mid-run means another attempt, on ${where} that is empty again`, async (t) => {
    const world = await startDrillWorld(t);
    putDrill(world, { scratch });
    await advanceUntil(world, () => getRestoreRuns(world).length === 2);
    const newer = seedSnapshot(world, 'sm_20251231230000UTC');
    world.manager.removeSnapshots(({ tag }) => tag === TAG);
    t.like(await advanceUntilEnded(world), { outcome: 'Passed', snapshotTag: newer });
    t.deepEqual(
      [
        world.listEvents('DrillRetried').length,
        world.listEvents('DrillFailed'),
        world.listEvents('BackupHeld'),
        listDrillObjects(world),
      ],
      [1, [], [], []],
    );
  });

  test(`killed before or after any of its writes, a drill on ${where} still runs once and leaves nothing`, async (t) => {
    const isDrillWrite = ({ method, path }) =>
      method !== 'GET' &&
      (/managerdrills/.test(path) ||
        (method !== 'PATCH' &&
          /scyllaclusters|managerrestores|jobs|persistentvolumeclaims|networkpolicies/.test(path)));
    /** Kills the daemon at its `nth` write by failing all later requests. Returns whether it made that many writes. */
    async function killAt(nth, isDelivered) {
      let [writes, isKilled] = [0, false];
      const buildDependencies = ({ kube }) => {
        const inner = kube.createTransport();
        async function send(requestDrill, signal) {
          const last = !isKilled && isDrillWrite(requestDrill) && ++writes === nth;
          if (last && isDelivered) await inner.send(requestDrill, signal);
          isKilled ||= last;
          if (isKilled) throw new Error('killed');
          return inner.send(requestDrill, signal);
        }
        return { kube: { local: { transport: { ...inner, send }, qps: 50, burst: 75 } } };
      };
      const world = await startDrillWorld(t, { dependencies: buildDependencies });
      world.manager.runDuration = SECOND;
      const [copies, jobs] = [
        recordCreatedObjects(world, SCYLLA_CLUSTERS),
        recordCreatedObjects(world, JOBS),
      ];
      putDrill(world, { scratch });
      await advanceUntil(
        world,
        () => isKilled || (getDrillStatus(world).results && !getDrillStatus(world).current),
      );
      await world.restart(GATE_ON, {});
      const { outcome } = await advanceUntilEnded(world);
      t.deepEqual(
        [outcome, copies.length, jobs.length, getRestoreRuns(world).length, listDrillObjects(world)],
        ['Passed', ...(scratch === EXISTING ? [0, 3] : [1, 1]), 2, []],
        `killed ${isDelivered ? 'after' : 'before'} write ${nth}`,
      );
      await world.daemon.stop();
      return isKilled;
    }
    let nth = 1;
    while ((await killAt(nth, false)) && (await killAt(nth, true))) nth++;
    t.true(nth > 15);
  });
}

test('a drill passes over a partial snapshot and records its coverage, and fails if no backup has a table', async (t) => {
  const world = await startDrillWorld(t);
  const { id: clusterId } = world.sctool.getCluster('db/prod');
  const contents = buildSnapshotContents();
  const { tag } = world.manager.seedSnapshot({
    location: 's3:backups',
    tag: 'sm_20251231230000UTC',
    clusterId,
    taskId: clusterId,
    contents: { ...contents, tables: contents.tables.filter(({ name }) => name !== 'users') },
  });
  putDrill(world);
  t.like(await advanceUntilEnded(world), {
    outcome: 'Passed',
    snapshotTag: TAG,
    passedOverCount: 1,
    coverage: { tableCount: 3, nodeCount: 3, datacenters: ['dc1', 'dc2'], gap: undefined },
  });
  world.manager.removeSnapshots((snapshot) => snapshot.tag === TAG);
  requestDrill(world, '2');
  t.like(await advanceUntilEnded(world, 2), {
    outcome: 'Failed',
    reason: 'IncompleteCoverage',
    coverage: { tableCount: 2, gap: 'no backup includes app.users' },
  });
  world.editSpec('ManagerDrill', 'weekly', (spec) => (spec.keyspace = ['*', '!app.users']));
  requestDrill(world, '3');
  t.like(await advanceUntilEnded(world, 3), { outcome: 'Passed', snapshotTag: tag });
});

test('where the source was created again, the drill restores the database that runs now', async (t) => {
  const world = await startDrillWorld(t);
  const { spec } = world.get('ScyllaCluster', 'prod');
  world.remove('ScyllaCluster', 'prod');
  world.putScyllaCluster('prod', spec);
  await world.advance(POLL_WAIT);
  const present = seedSnapshot(world, 'sm_20251231230000UTC');
  putDrill(world);
  t.like(await advanceUntilEnded(world), { outcome: 'Passed', snapshotTag: present });
  t.is(world.listEvents('DrillRetried').length, 1);
});

test('a drill that is deleted leaves nothing, even if no daemon ran at the time', async (t) => {
  for (const running of [true, false]) {
    const world = await startDrillWorld(t);
    putDrill(world);
    await advanceUntilPhase(world, 'Restoring');
    if (!running) await world.daemon.stop();
    world.remove('ManagerDrill', 'weekly');
    if (!running) {
      // As Kubernetes' garbage collector would. The volumes and the NetworkPolicy have no owner.
      for (const [kind, name] of listDrillObjects(world).map((item) => item.split('/')))
        if (![VOLUME_CLAIMS.kind, 'NetworkPolicy'].includes(kind)) world.remove(kind, name);
      await world.start(GATE_ON);
    }
    await world.advance(POLL_WAIT);
    t.deepEqual([listDrillObjects(world), await getMetric(world, 'ready')], [[], undefined]);
  }
});

test("a copy never starts on an earlier drill's volumes, and deletes no others", async (t) => {
  const world = await startDrillWorld(t);
  const ours = { labels: { [DRILL_LABEL]: 'weekly' } };
  for (const member of [0, 1]) world.put(VOLUME_CLAIMS, `data-weekly-scratch-dc1-a-${member}`, {}, ours);
  world.put(VOLUME_CLAIMS, 'data-prod-dc1-a-0', {}, ours);
  world.put(VOLUME_CLAIMS, 'data-weekly-scratch-2-dc1-a-0', {});
  putDrill(world);
  t.is((await advanceUntilEnded(world)).outcome, 'Passed');
  t.deepEqual(
    world.kube.list(VOLUME_CLAIMS).map(({ metadata }) => metadata.name),
    ['data-prod-dc1-a-0', 'data-weekly-scratch-2-dc1-a-0'],
  );
});

for (const resource of [SCYLLA_CLUSTERS, VOLUME_CLAIMS]) {
  test(`someone else's ${resource.kind} in the copy's place is neither used nor deleted`, async (t) => {
    const world = await startDrillWorld(t);
    const name = resource === VOLUME_CLAIMS ? 'data-weekly-scratch-dc1-a-1' : 'weekly-scratch';
    world.put(resource, name, {});
    putDrill(world);
    t.like(await advanceUntilEnded(world), { outcome: 'Failed', reason: 'Conflict' });
    t.truthy(world.get(resource, name));
    t.deepEqual(getRestoreRuns(world), []);
  });
}

test('a copy that a person has taken over is kept, with its volumes', async (t) => {
  const world = await startDrillWorld(t);
  putDrill(world);
  await advanceUntilPhase(world, 'Restoring');
  world.annotate('ScyllaCluster', 'weekly-scratch', 'scratch', undefined);
  t.is((await advanceUntilEnded(world)).reason, 'Interrupted');
  t.deepEqual(
    listDrillObjects(world).map((item) => item.split('/')[0]),
    ['ScyllaCluster', 'NetworkPolicy'],
  );
  t.is(world.kube.list(VOLUME_CLAIMS).length, 2);
});

test('a copy that a person takes over in the middle of the clean-up is kept', async (t) => {
  const world = await startDrillWorld(t);
  putDrill(world);
  await advanceUntilPhase(world, 'Restoring');
  world.kube.onRequest(({ method, path }) => {
    if (method === 'DELETE' && path.includes(MANAGER_RESTORES.plural))
      world.annotate('ScyllaCluster', 'weekly-scratch', 'scratch', undefined);
  });
  await advanceUntilEnded(world);
  t.deepEqual(
    listDrillObjects(world).map((item) => item.split('/')[0]),
    ['ScyllaCluster', 'NetworkPolicy'],
  );
  t.is(world.kube.list(VOLUME_CLAIMS).length, 2);
});

for (const [title, change] of [
  ['is not annotated', (world) => world.annotate('ManagerCluster', 'spare', 'scratch', undefined)],
  [
    'is the source under another name',
    (world) =>
      world.editSpec('ManagerCluster', 'spare', (spec) => (spec.host = 'prod-client.db.svc.cluster.local')),
  ],
]) {
  test(`a cluster that ${title} is never emptied, and a drill under way lets go of it`, async (t) => {
    const world = await startDrillWorld(t);
    const jobs = recordCreatedObjects(world, JOBS);
    putDrill(world, { scratch: EXISTING, keepFailedFor: '1d' });
    await advanceUntilPhase(world, 'Restoring');
    change(world);
    t.is((await advanceUntilEnded(world)).reason, 'NotScratch');
    requestDrill(world, '2');
    await world.advance(POLL_WAIT);
    t.deepEqual(
      [getDrillCondition(world, 'Stalled'), jobs.length, listDrillObjects(world)],
      ['True/NotScratch', 1, []],
    );
  });
}

test('drills follow the schedule, one makes up for all that were missed, and only a pass clears overdue', async (t) => {
  const world = await startDrillWorld(t);
  world.put(
    'ManagerDrill',
    'weekly',
    buildDrillSpec({ schedule: { cron: 'H 6 * * *', timezone: 'Asia/Tokyo' }, timeout: '1h' }),
  );
  await world.advance(RECONCILE_WAIT);
  t.regex(getDrillStatus(world).nextDrill, /^2026-01-01T21:\d\d:00Z$/);
  t.is(getDrillCondition(world, 'Healthy'), 'Unknown/AwaitingFirstRun');
  await world.skip(Date.parse(getDrillStatus(world).nextDrill) - world.clock.now() - 3 * MINUTE);
  t.is(getDrillStatus(world).lastStart, undefined);
  const due = getDrillStatus(world).nextDrill;
  t.is((await advanceUntilEnded(world)).startedAt, due);

  world.annotate('ManagerDrill', 'weekly', 'paused', 'true');
  await world.skip(3 * DAY);
  t.deepEqual(
    [
      getDrillCondition(world, 'Healthy'),
      getDrillCondition(world, 'Ready'),
      await getMetric(world, 'overdue'),
    ],
    ['False/Overdue', 'False/Paused', 1],
  );
  world.editSpec('ManagerDrill', 'weekly', (spec) => (spec.suspend = true));
  world.annotate('ManagerDrill', 'weekly', 'paused', undefined);
  await world.restart();
  await world.advance(POLL_WAIT);
  t.like(getDrillStatus(world), { overdue: true, current: undefined, nextDrill: undefined });
  world.editSpec('ManagerDrill', 'weekly', (spec) => (spec.suspend = false));
  await advanceUntilEnded(world, 2);
  await world.advance(POLL_WAIT);
  t.deepEqual(
    [getDrillStatus(world).results.length, getDrillStatus(world).current, await getMetric(world, 'overdue')],
    [2, undefined, 0],
  );
});

test('without the gate, or in another shard, a drill is left alone', async (t) => {
  for (const settings of [{ controllers: SETTINGS.controllers }, { ...GATE_ON, selects: () => false }]) {
    const world = await startDrillWorld(t, { operator: false });
    await world.restart(settings);
    putDrill(world);
    await world.advance(POLL_WAIT);
    t.deepEqual([getDrillStatus(world), listDrillObjects(world)], [{}, []]);
  }
});

test('what keeps a drill from running is in Ready and in a metric, and blocks no other drill', async (t) => {
  const world = await startDrillWorld(t, { settings: { drillNamespaces: ['db'] } });
  world.put('ManagerDrill', 'elsewhere', buildDrillSpec(), {
    namespace: 'other',
    ...buildAnnotatedMetadata({ 'run-requested-at': '1' }),
  });
  putDrill(world, { schedule: { cron: 'soon' }, timeout: 'long' }, 'invalid');
  putDrill(world, {}, 'has.dot');
  putDrill(world, { source: { clusterRef: { ...SOURCE, name: 'gone' } } }, 'lost');
  putDrill(world);
  t.is((await advanceUntilEnded(world)).outcome, 'Passed');
  t.is(world.getStatusAndReason('ManagerDrill', 'elsewhere', 'Stalled', 'other'), 'True/NamespaceNotAllowed');
  t.deepEqual(
    ['invalid', 'has.dot', 'lost'].map((name) => getDrillCondition(world, 'Ready', name)),
    ['False/InvalidSpec', 'False/InvalidSpec', 'False/ClusterNotFound'],
  );
  for (const drill of ['elsewhere', 'invalid', 'has.dot', 'lost'])
    t.is(await world.daemon.getMetric('drill_ready', { drill }), 0);
});

test('a missing right shows in Ready until it is granted', async (t) => {
  const world = await startDrillWorld(t, { operator: false });
  world.kube.setForbidden(JOBS, true);
  putDrill(world);
  await world.advance(POLL_WAIT);
  t.deepEqual(
    [getDrillCondition(world, 'Ready'), await getMetric(world, 'ready'), listDrillObjects(world)],
    ['False/WriteFailed', 0, []],
  );
  t.regex(world.getCondition('ManagerDrill', 'weekly', 'Ready').message, /jobs is forbidden/);
  world.kube.setForbidden(JOBS, false);
  await world.advance(2 * POLL_WAIT);
  t.deepEqual(
    [getDrillCondition(world, 'Ready'), listDrillObjects(world)],
    ['True/Scheduled', ['ScyllaCluster/weekly-scratch', 'NetworkPolicy/weekly-scratch']],
  );
});

test('a scratch cluster has no series that an alert could use', async (t) => {
  const world = await startDrillWorld(t);
  putDrill(world);
  await advanceUntilPhase(world, 'Restoring');
  await world.advance(RECONCILE_WAIT);
  const metrics = await world.daemon.scrapeMetrics();
  t.regex(metrics, /cluster_ready\{.*cluster="prod"/);
  t.notRegex(metrics, /cluster="(weekly-scratch|spare)"/);
});

for (const running of [true, false]) {
  test(`the brake does not count scratch clusters that go ${running ? 'while it watches' : 'while no daemon runs'}`, async (t) => {
    const world = await startDrillWorld(t, { operator: false });
    for (const name of generateNames(8))
      world.putScyllaCluster(name, {}, buildAnnotatedMetadata({ scratch: 'true' }));
    await world.advance(POLL_WAIT);
    if (!running) await world.daemon.stop();
    for (const name of generateNames(8)) world.remove('ScyllaCluster', name);
    if (!running) await world.start(GATE_ON);
    await world.advance(2 * POLL_WAIT);
    t.deepEqual(
      [await world.daemon.getMetric('orphans'), await world.daemon.getMetric('deletions_withheld')],
      [8, 0],
    );
  });
}

test('remaining scratch clusters do not hide the deletion of real ones from the circuit breaker', async (t) => {
  const world = await startDrillWorld(t, { operator: false });
  for (const name of generateNames(8, 's'))
    world.putScyllaCluster(name, {}, buildAnnotatedMetadata({ scratch: 'true' }));
  for (const name of generateNames(6)) world.putScyllaCluster(name);
  await world.advance(POLL_WAIT);
  for (const name of generateNames(6)) world.remove('ScyllaCluster', name);
  await world.advance(POLL_WAIT);
  t.is(await world.daemon.getMetric('deletions_withheld'), 6);
});

const buildCopySpec = (values) => ({ scratch: { copyOfSource: buildAnnotatedMetadata(values) } });
for (const [spec, problem] of [
  [
    buildCopySpec({ adopt: '11111111-1111-4111-8111-111111111111' }),
    /annotations\["manager-controller.io\/adopt"\]: is refused/,
  ],
  [buildCopySpec({ scratch: 'false' }), /is refused: the drill sets it/],
  [buildCopySpec({ 'poll-interval': 'often' }), /^spec.scratch.copyOfSource.annotations\[.*poll-interval/],
  [{ scratch: {} }, /exactly one of copyOfSource and clusterRef/],
  [{ scratch: { clusterRef: EXISTING.clusterRef } }, /resetCronJob is required/],
  [{ scratch: { ...EXISTING, clusterRef: SOURCE } }, /must not be the source/],
  [{ source: { clusterRef: EXISTING.clusterRef } }, /only a ScyllaCluster can be copied/],
  [{ schedule: { cron: '0 6 31 2 *' } }, /never fires/],
  [{ schedule: { cron: '' } }, /^spec.schedule.cron/],
  [{ timeout: '0s' }, /^spec.timeout: .* too short/],
  [{ image: 'mine' }, /^spec.image: unknown field/],
]) {
  test(`validation refuses ${JSON.stringify(spec)}`, (t) => {
    const object = {
      apiVersion: 'manager-controller.io/v1alpha1',
      kind: 'ManagerDrill',
      metadata: { name: 'weekly' },
      spec: buildDrillSpec(spec),
    };
    const [first, ...others] = validateObject(object, { strict: true }).errors.map(formatFieldProblem);
    t.regex(first, problem);
    t.deepEqual(others, []);
  });
}

for (const [alternator, expected] of [
  [{}, {}],
  [{ port: 8000 }, { insecureDisableAuthorization: true }],
  [{ port: 8000, insecureDisableAuthorization: false }, {}],
]) {
  test(`the copy of Alternator ${JSON.stringify(alternator)} demands keys only if the source does`, async (t) => {
    const world = await startDrillWorld(t, { source: { alternator }, operator: false });
    putDrill(world);
    await world.advance(RECONCILE_WAIT);
    t.deepEqual(world.get('ScyllaCluster', 'weekly-scratch').spec.alternator, expected);
  });
}

test('a request that is rolled back to a handled value starts no drill', async (t) => {
  const world = await startDrillWorld(t);
  putDrill(world);
  await advanceUntilEnded(world);
  requestDrill(world, '2');
  await advanceUntilEnded(world, 2);
  requestDrill(world, '1');
  await world.advance(RECONCILE_WAIT);
  t.like(getDrillStatus(world), { current: undefined, lastHandledRunRequest: '2' });
});
