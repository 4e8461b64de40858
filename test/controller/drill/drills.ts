/** A `World` in which drills run: the ScyllaCluster `prod` has one snapshot, and a fake operator runs. */
import { JOB_BEHAVIOUR, runFakeDrillControllers } from '../../../sandbox/drills/fake-controllers.ts';
import { DRILL_LABEL } from '../../../src/api/names.ts';
import {
  CRON_JOBS,
  JOBS,
  NETWORK_POLICIES,
  RESET_RECORD_ANNOTATION,
  VOLUME_CLAIMS,
} from '../../../src/controller/drill/resources.ts';
import { MANAGER_RESTORES } from '../../../src/kinds/managerrestore/schema.ts';
import { SCYLLA_CLUSTERS } from '../../../src/kinds/scyllacluster/schema.ts';
import { MINUTE, SECOND } from '../../../src/util/time.ts';
import { SETTINGS } from '../../world/daemon.ts';
import { BACKUP, buildAnnotatedMetadata, location } from '../../world/fixtures.ts';
import { World } from '../../world/world.ts';

export const GATE_ON = { controllers: new Set([...SETTINGS.controllers, 'managerdrill']) };
export const SOURCE = { kind: 'ScyllaCluster', name: 'prod' };
export const RACK = { name: 'a', members: 2, storage: { capacity: '1Gi' } };
export const PROD = { version: '6.2.0', datacenter: { name: 'dc1', racks: [RACK] }, backups: [BACKUP] };
export const EXISTING = { clusterRef: { kind: 'ManagerCluster', name: 'spare' }, resetCronJob: 'reset' };
export const SPARE_HOST = '192.0.2.9';

export const buildDrillSpec = (spec = {}) => ({
  source: { clusterRef: SOURCE },
  schedule: { cron: '0 6 * * SUN' },
  scratch: { copyOfSource: {} },
  verifyCronJob: 'check',
  ...spec,
});

export const buildCronJobSpec = (behaviour = 'pass') => ({
  schedule: '@yearly',
  suspend: true,
  jobTemplate: {
    metadata: { annotations: { [JOB_BEHAVIOUR]: behaviour } },
    spec: {
      ttlSecondsAfterFinished: 0,
      template: {
        spec: {
          restartPolicy: 'Never',
          serviceAccountName: 'checker',
          containers: [
            { name: 'main', image: 'checker:1', env: [{ name: 'SCRATCH_HOST', value: 'prod-client' }] },
          ],
        },
      },
    },
  },
});

export const putCronJob = (world, name, behaviour) => world.put(CRON_JOBS, name, buildCronJobSpec(behaviour));

function createAdminClient(kube, signal) {
  return {
    async request(method, path, body) {
      const headers = { 'content-type': 'application/merge-patch+json' };
      const reply = await kube
        .createTransport()
        .send({ method, path, headers, body: JSON.stringify(body) }, signal);
      const chunks = [];
      for await (const chunk of reply.body) chunks.push(chunk);
      return { status: reply.status, body: JSON.parse(Buffer.concat(chunks).toString()) };
    },
  };
}

export const seedSnapshot = (world, tag, clusterId = world.sctool.getCluster('db/prod').id) =>
  world.manager.seedSnapshot({ location: location[0], tag, clusterId }).tag;

export const TAG = 'sm_20251231020000UTC';

/** `operator: false` omits the fake operator, whose polling slows long tests. */
export async function startDrillWorld(
  t,
  { settings = {}, dependencies = {}, operator = true, source = {}, metadata = {} } = {},
) {
  const world = new World(t, { runDuration: 10 * SECOND });
  world.putScyllaCluster('prod', { ...PROD, ...source }, metadata);
  world.putManagerCluster('spare', { host: SPARE_HOST }, buildAnnotatedMetadata({ scratch: 'true' }));
  putCronJob(world, 'check');
  putCronJob(world, 'reset', 'empty');
  const stop = new AbortController();
  t.teardown(() => stop.abort());
  const { manager, clock } = world;
  if (operator)
    void runFakeDrillControllers(
      { kube: createAdminClient(world.kube, new AbortController().signal), manager, clock },
      stop.signal,
    );
  await world.start(
    { ...GATE_ON, ...settings },
    typeof dependencies === 'function' ? dependencies(world) : dependencies,
  );
  seedSnapshot(world, TAG);
  return world;
}

/** Creates a drill with a run request, so that it starts immediately. */
export const putDrill = (world, spec = {}, name = 'weekly') =>
  world.put('ManagerDrill', name, buildDrillSpec(spec), buildAnnotatedMetadata({ 'run-requested-at': '1' }));

/** Creates the Jobs that remain of the deleted drill `gone`, which could not empty the cluster `spare`. */
export function putFailedReset(world) {
  const record = JSON.stringify({
    source: { kind: 'ManagerCluster', name: 'vm' },
    scratch: EXISTING.clusterRef,
  });
  for (const [name, type, annotations] of [
    ['gone-reset', 'Complete', { [RESET_RECORD_ANNOTATION]: record }],
    ['gone-clear', 'Failed', {}],
  ]) {
    world.put(JOBS, name, {}, { labels: { [DRILL_LABEL]: 'gone' }, annotations });
    world.edit(JOBS, name, (job) => void (job.status = { conditions: [{ type, status: 'True' }] }));
  }
}

export const getDrillStatus = (world, name = 'weekly') => world.getStatus('ManagerDrill', name) ?? {};
export const getDrillCondition = (world, type, name = 'weekly') =>
  world.getStatusAndReason('ManagerDrill', name, type);

export async function advanceUntil(world, predicate) {
  for (let waited = 0; !predicate(); waited += SECOND) {
    if (waited > 15 * MINUTE)
      throw new Error(
        `gave up on ${predicate}: ${JSON.stringify(world.get('ManagerDrill', 'weekly')?.status)}`,
      );
    await world.advance(SECOND);
  }
}

export const advanceUntilPhase = (world, phase) =>
  advanceUntil(world, () => getDrillStatus(world).current?.phase === phase);

/** Gives the newest result, once there are `count` and the drill has cleaned up. */
export async function advanceUntilEnded(world, count = 1, name = 'weekly') {
  await advanceUntil(
    world,
    () => getDrillStatus(world, name).results?.length === count && !getDrillStatus(world, name).current,
  );
  // Events are sent in the background.
  await world.advance(5 * SECOND);
  return getDrillStatus(world, name).results[0];
}

/** Everything that has the drill label, as `Kind/name`. */
export const listDrillObjects = (world) =>
  [SCYLLA_CLUSTERS, VOLUME_CLAIMS, MANAGER_RESTORES, JOBS, NETWORK_POLICIES].flatMap((resource) =>
    world.kube
      .list(resource)
      .filter(({ metadata }) => metadata.labels?.[DRILL_LABEL])
      .map(({ metadata }) => `${resource.kind}/${metadata.name}`),
  );

/** Gives a list that fills with each object of this kind as it is created. */
export function recordCreatedObjects(world, resource) {
  const objects = [];
  world.kube.onRequest(({ method, path, status }) => {
    if (method !== 'POST' || status !== 201 || !path.split('?')[0].endsWith(`/${resource.plural}`)) return;
    const isNew = ({ metadata }) => !objects.some((item) => item.metadata.uid === metadata.uid);
    objects.push(
      ...world.kube.list(resource).filter((item) => item.metadata.labels?.[DRILL_LABEL] && isNew(item)),
    );
  });
  return objects;
}
