/**
 * A fleet on the fake clock, for output and metrics that take simulated hours to appear: policies, drills,
 * suspensions, earlier IDs and restores. `tour.ts` covers what needs the built command and a real API server.
 */
import { HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import { advanceUntilEnded, putDrill, startDrillWorld } from '../controller/drill/drills.ts';
import { GOLD, NIGHTLY, putPolicy, WEEKLY } from '../controller/policy/policies.ts';
import { runCommand } from '../world/commands.ts';
import { location, notAfter, YEARLY_ENTRIES } from '../world/fixtures.ts';
import { POLL_WAIT, RECONCILE_WAIT } from '../world/world.ts';
import { listKeyFacts, listMetricFacts } from './facts.ts';

const MAX_COMMAND_DURATION = 5 * MINUTE;

const EDITED_MANIFESTS = `
apiVersion: manager-controller.io/v1alpha1
kind: ManagerTask
metadata: { namespace: db, name: broken }
spec:
  clusterRef: { kind: ManagerCluster, name: other }
  schedule: { cron: 'H 2 * * *', timezone: Europe/Warsaw, numRetries: 0 }
  backup: { location: ['s3:full'], retention: 1 }
---
apiVersion: manager-controller.io/v1alpha1
kind: ManagerTask
metadata: { namespace: db, name: by-hand }
spec:
  clusterRef: { kind: ManagerCluster, name: other }
  schedule: { cron: '0 2 * * *' }
  backup: { location: ['s3:old'] }
---
apiVersion: manager-controller.io/v1alpha1
kind: ManagerPolicy
metadata: { name: silver }
spec:
  clusterSelector: { matchLabels: { tier: gold } }
  tasks: [{ name: monthly, schedule: { cron: 'H 3 1 * *' }, repair: {} }]
---
apiVersion: manager-controller.io/v1alpha1
kind: ManagerRestore
metadata: { namespace: db, name: planned }
spec:
  clusterRef: { kind: ScyllaCluster, name: prod }
  snapshot: { latest: true }
  content: Tables
`;

export class FleetScenario {
  /** Exit codes and keys of `-o json`. */
  outputFacts = new Set();
  listMetricFacts = new Set();
  world;

  /** `dependencies` is passed to `startDrillWorld`. */
  static async create(t, dependencies) {
    const scenario = new FleetScenario();
    scenario.world = await startDrillWorld(t, { dependencies });
    return scenario;
  }

  /** `label` distinguishes the exit codes of one command line in different states. */
  async #recordCommand(line, { input, label = '' } = {}) {
    const [name] = line.split(' ');
    const namespaceFlag = name === 'validate' ? '' : ' -n db';
    let isSettled = false;
    const completion = runCommand(this.world, `${line}${namespaceFlag} -o json`, { input }).finally(
      () => (isSettled = true),
    );
    for (let elapsed = 0; !isSettled; elapsed += SECOND) {
      if (elapsed > MAX_COMMAND_DURATION) throw new Error(`"${line}" timed out after ${elapsed} ms`);
      await this.world.advance(SECOND);
    }
    const result = await completion;
    if (!result.stdout) throw new Error(`"${line}" printed nothing: ${result.stderr}`);
    // Snapshot tags depend on timing, so they are not part of the fact.
    this.outputFacts.add(`${line.replace(/sm_\d+UTC/, 'TAG')}${label} exits ${result.code}`);
    for (const fact of listKeyFacts(name, result.parseJson())) this.outputFacts.add(fact);
  }

  async #recordMetrics() {
    for (const fact of listMetricFacts(await this.world.daemon.scrapeMetrics()))
      this.listMetricFacts.add(fact);
  }

  async #declareFleet() {
    const { world } = this;
    const otherRef = { kind: 'ManagerCluster', name: 'other' };
    world.putSecret('cql', { username: 'cql-user', password: 'cql-password' });
    world.putManagerCluster('vm', { cqlCredentialsSecretRef: { name: 'cql' } });
    world.putManagerCluster('other', { host: '192.0.2.2' });
    world.putManagerCluster('waiting', { host: '192.0.2.3', authTokenSecretRef: { name: 'missing' } });
    world.putScyllaCluster('gold', {}, GOLD);
    world.putScyllaCluster('replaced', YEARLY_ENTRIES);
    putPolicy(world, { tasks: [NIGHTLY, WEEKLY] });
    world.putManagerTask('nightly', { backup: { location, retention: 2 }, maxAge: '2d' });
    world.putManagerTask('weekly', {
      schedule: { interval: '7d', startDate: 'now+1d', window: ['22:00', '6:00'], retryWait: '90s' },
      repair: { intensity: 1 },
      extraProperties: { custom: true },
    });
    world.putManagerTask('repair', { schedule: { cron: '0 4 * * SAT' }, repair: {} });
    world.putManagerTask('deleted', { schedule: { cron: '0 4 * * SUN' }, repair: {} });
    world.putManagerTask('broken', { clusterRef: otherRef, backup: { location: ['s3:full'], retention: 7 } });
    world.manager.failRuns(({ name }) => name === 'broken', 'disk full');
    await world.advance(2 * RECONCILE_WAIT);
  }

  /** Ends with a drill and a restore running, a backup held for that restore, and a cluster suspended. */
  async populate() {
    const { world } = this;
    await this.#declareFleet();
    await this.#recordCommand('run nightly --wait');
    await world.advance(RECONCILE_WAIT);
    const oldestTag = world.manager.listSnapshots().at(-1).tag;
    for (const task of ['nightly', 'repair', 'broken', 'prod/backup'])
      await this.#recordCommand(`run ${task} --wait`);
    putDrill(world);
    await advanceUntilEnded(world);

    world.remove('ManagerTask', 'deleted');
    world.remove('ScyllaCluster', 'replaced');
    world.putScyllaCluster('replaced', YEARLY_ENTRIES);
    await this.#recordCommand('suspend gold --for 6h');
    await this.#recordCommand('restore vm --latest --content Tables --dry-run');

    world.manager.runDuration = 24 * HOUR;
    world.annotate('ManagerDrill', 'weekly', 'run-requested-at', '2');
    world.put('ManagerRestore', 'recover', {
      clusterRef: { kind: 'ManagerCluster', name: 'vm' },
      location,
      snapshotTag: oldestTag,
      content: 'Tables',
      notAfter,
      numRetries: 0,
    });
    await world.advance(2 * POLL_WAIT);
    await this.#recordMetrics();
  }

  async #recordTaskCommands() {
    this.world.manager.runDuration = 4 * HOUR;
    await this.#recordCommand('run broken');
    await this.world.skip(HOUR);
    for (const task of ['broken', 'nightly', 'weekly', 'repair', 'gold/nightly'])
      await this.#recordCommand(`describe ${task}`);
    await this.#recordCommand('status', { label: ' during a run' });
    await this.#recordCommand('stop broken');
    await this.#recordCommand('run broken', { label: ' again' });
    await this.world.advance(POLL_WAIT);
    const { manager, sctool } = this.world;
    const [{ host }] = manager.call('GET', `${sctool.getClusterPath('db/other')}/status`);
    manager.finishRun(sctool.getTask('db/other', 'broken').id, 'ERROR', `${host}: disk full`);
    await this.#recordCommand('describe broken', { label: ' after a node failed' });
    await this.#recordCommand('run prod/backup');
    await this.#recordCommand('suspend prod --for 1h');
    await this.#recordCommand('resume prod');
    await this.#recordCommand('resume vm');
  }

  async #recordSnapshotCommands() {
    const { tag } = this.world.manager
      .listSnapshots()
      .find(({ clusterId }) => clusterId === this.world.sctool.getCluster('db/prod').id);
    await this.#recordCommand('snapshots vm');
    await this.#recordCommand('snapshots prod --all-sources');
    await this.#recordCommand(`snapshots prod ${tag}`);
    await this.#recordCommand(`snapshots prod ${tag} --schema`);
    await this.#recordCommand('restore other --from prod --latest --content SchemaAndTables --dry-run');
    await this.#recordCommand('restore prod --before 2026-01-01T00:30:00Z --content Tables --dry-run');
    this.world.manager.runDuration = 10 * SECOND;
    await this.#recordCommand('restore spare --from prod --latest --content Tables --yes --wait');
    this.world.manager.seedSnapshot({
      location: location[0],
      tag,
      clusterId: this.world.sctool.getCluster('db/other').id,
    });
    await this.#recordCommand('snapshots prod', { label: ' with a shared tag' });
  }

  /** Call after `populate`. */
  async recordCommands() {
    const { world } = this;
    await this.#recordTaskCommands();
    await this.#recordSnapshotCommands();

    world.sctool.addCluster('legacy');
    for (const cluster of ['legacy', 'db/other']) world.sctool.addTask(cluster, 'by-hand');
    world.sctool.editTask('db/vm', 'repair', (task) => void (task.enabled = false));
    world.putManagerTask('shared-bucket', { clusterRef: { kind: 'ManagerCluster', name: 'other' } });
    world.manager.finishRun(
      world.getStatus('ManagerRestore', 'recover').steps[0].taskId,
      'ERROR',
      'disk full',
    );
    world.manager.setNodeDown('192.0.2.2', 0, true);
    await world.advance(POLL_WAIT);
    await this.#recordCommand('plan -f - --strict', { input: EDITED_MANIFESTS });
    await this.#recordCommand('plan -f - --prune', { input: EDITED_MANIFESTS });
    await this.#recordCommand('validate -', { input: EDITED_MANIFESTS });
    await this.#recordCommand('import --include-secrets');
    await this.#recordMetrics();

    await world.skip(48 * HOUR);
    for (const line of ['status --strict', 'status --repairs', 'status --timeline', 'report --since 3d'])
      await this.#recordCommand(line);
    await this.#recordMetrics();
  }
}
