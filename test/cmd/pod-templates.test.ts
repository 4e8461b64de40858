/** No command changes a Pod template of scylla-operator's, which would restart the database's nodes. */
import test from 'ava';
import { OperatorModel } from '../../sandbox/operator/operator.ts';
import { RolloutRecorder } from '../../sandbox/operator/pod-template.ts';
import { SUBCOMMANDS } from '../../src/cmd/cli.ts';
import { REGISTER_LABEL, SCYLLADB_DATACENTERS } from '../../src/kinds/scylladb/schema.ts';
import { SCYLLA_CLUSTERS } from '../../src/kinds/scyllacluster/schema.ts';
import { HOUR, MINUTE } from '../../src/util/time.ts';
import { buildScyllaCluster } from '../world/builders.ts';
import { runCommand } from '../world/commands.ts';
import { buildAnnotatedMetadata, DAILY } from '../world/fixtures.ts';
import { World } from '../world/world.ts';

const MANIFEST = JSON.stringify(buildScyllaCluster({ backups: [DAILY] }, { name: 'prod' }));

/** By command, the lines that exercise it, in order. Each exits 0, unless `EXIT_CODES` has the command. */
const COMMAND_LINES = {
  plan: ['plan -A', 'plan -f -'],
  status: ['status -A', 'status -A --repairs'],
  validate: ['validate -f -'],
  import: ['import -n db'],
  describe: ['describe -n db prod/daily'],
  run: ['run -n db prod/daily'],
  stop: ['run -n db prod/daily', 'stop -n db prod/daily'],
  suspend: ['suspend -n db prod solo --for 2m'],
  resume: ['suspend -n db prod solo --for 1h', 'resume -n db prod solo'],
  snapshots: ['snapshots -n db prod'],
  restore: ['restore -n db prod --latest --content Tables --yes'],
  'recovery export': ['recovery export'],
  'recovery run': ['recovery export', 'recovery run -f - --content Tables --yes'],
  report: ['report -A --since 1m'],
  crds: ['crds'],
  doctor: ['doctor -A'],
};
/** `doctor` fails a check, since this daemon has no Lease. */
const EXIT_CODES = { doctor: 2 };

/** The operator has a ScyllaCluster with a snapshot, and a datacenter of its own. */
async function startBesideOperator(t) {
  const world = new World(t, { runDuration: 2 * MINUTE });
  world.putScyllaCluster('prod', { backups: [DAILY] });
  world.putTokenSecret('solo', 'token-of-solo');
  world.put('ScyllaDBDatacenter', 'solo', {}, { labels: { [REGISTER_LABEL]: 'true' } });
  new OperatorModel(world.kube, world.manager).reconcile();
  world.manager.seedSnapshot({
    clusterId: world.sctool.getCluster('db/prod').id,
    taskId: world.sctool.getTask('db/prod', 'daily').id,
    location: DAILY.location[0],
    time: world.clock.now() - HOUR,
  });
  const recorder = new RolloutRecorder();
  function observeClusters() {
    for (const resource of [SCYLLA_CLUSTERS, SCYLLADB_DATACENTERS])
      for (const cluster of world.kube.list(resource)) recorder.observe(cluster);
  }
  observeClusters();
  world.kube.onRequest(observeClusters);
  await world.start();
  return { world, recorder };
}

for (const { name } of SUBCOMMANDS) {
  test(`${name} leaves the Pod templates unchanged`, async (t) => {
    t.truthy(COMMAND_LINES[name], `add ${name} to COMMAND_LINES`);
    const { world, recorder } = await startBesideOperator(t);
    let input = MANIFEST;
    for (const line of COMMAND_LINES[name]) {
      const [{ code, stdout, stderr }] = await Promise.all([
        runCommand(world, line, { input }),
        world.advance(line.startsWith('recovery run') ? 3 * MINUTE : MINUTE),
      ]);
      t.is(code, EXIT_CODES[name] ?? 0, `${line}\n${stdout}${stderr}`);
      if (line === 'recovery export') input = stdout;
    }
    // The daemon finishes what the command began.
    await world.advance(5 * MINUTE);
    t.deepEqual(recorder.rollouts, []);
  });
}

for (const [title, podMetadata, expectedFields] of [
  ['no podMetadata', undefined, 'labels[tier], annotations[manager-controller.io/paused]'],
  ['empty maps', { labels: {}, annotations: {} }, 'labels[tier], annotations[manager-controller.io/paused]'],
  ['podMetadata.annotations', { annotations: { team: 'db' } }, 'labels[tier]'],
  ['both maps', { labels: { team: 'db' }, annotations: { team: 'db' } }, undefined],
]) {
  test(`the rollout of a new label and annotation on a ScyllaCluster with ${title}`, (t) => {
    const recorder = new RolloutRecorder();
    const metadata = { labels: { tier: 'gold' }, ...buildAnnotatedMetadata({ paused: 'true' }) };
    recorder.observe(buildScyllaCluster({ podMetadata }));
    recorder.observe(buildScyllaCluster({ podMetadata }, metadata));
    t.deepEqual(recorder.rollouts, expectedFields ? [`ScyllaCluster db/x: ${expectedFields}`] : []);
  });
}

test('a label that is removed from a ScyllaCluster stays on its datacenter, and causes no rollout', (t) => {
  const world = new World(t);
  const operator = new OperatorModel(world.kube, world.manager);
  const recorder = new RolloutRecorder();
  for (const labels of [{ tier: 'gold' }, {}]) {
    world.putScyllaCluster('prod', {}, { labels });
    operator.reconcile();
    for (const resource of [SCYLLA_CLUSTERS, SCYLLADB_DATACENTERS])
      recorder.observe(world.kube.get(resource, 'db', 'prod'));
  }
  t.is(world.kube.get(SCYLLA_CLUSTERS, 'db', 'prod').metadata.labels?.tier, undefined);
  t.is(world.kube.get(SCYLLADB_DATACENTERS, 'db', 'prod').metadata.labels.tier, 'gold');
  t.deepEqual(recorder.rollouts, []);
});
