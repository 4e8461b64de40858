/** An administrator who acts on Manager, the bucket and the database directly, bypassing the controller. */
import { SAMPLE_SCHEMA } from '../../manager/keyspaces.ts';
import type { SimulationContext } from '../context.ts';
import { LOCATION } from '../manifests.ts';
import type { SeededRandom } from '../seeded-random.ts';
import { listManagerClusters, type WireTask } from '../wire.ts';
import { EXTERNAL_ACTS } from './external-acts.ts';
import type { SnapshotOracle } from './oracle.ts';

const LOWERED_COUNT = 1;

export class SnapshotAdmin {
  readonly #context: SimulationContext;
  readonly #oracle: SnapshotOracle;
  readonly #rng: SeededRandom;

  constructor(context: SimulationContext, oracle: SnapshotOracle) {
    this.#context = context;
    this.#oracle = oracle;
    this.#rng = context.createRng('admin');
  }

  changeDatabase(host: string): void {
    const { manager } = this.#context;
    const refill = (): void => {
      manager.connectCql(host).schema = SAMPLE_SCHEMA;
      this.#oracle.holds.recordRefill();
    };
    const isEmpty = manager.connectCql(host).schema.tables.length === 0;
    this.#performAction([
      [3, 'empties the database', () => manager.emptyDatabase(host)],
      [1, 'replaces the database with an empty one', () => manager.replaceDatabase(host)],
      [
        isEmpty ? 0 : 1,
        'replaces the database with one of its size',
        () => manager.replaceDatabase(host, SAMPLE_SCHEMA),
      ],
      [isEmpty ? 3 : 0, 'puts the data back', refill],
    ]);
  }

  changeManager(): void {
    const { manager } = this.#context;
    const backups = this.#oracle.observeBackups();
    const [cluster] = listManagerClusters(manager);
    const task = this.#rng.pick(backups.filter(({ name }) => name !== 'unmanaged'));
    if (!cluster || !task) return;
    const path = `/cluster/${cluster.id}/task/backup/${task.id}`;
    const series = this.#oracle.retentions.observeTask(task);
    const edit = (changes: Partial<WireTask>): void => {
      series.pendingAct = EXTERNAL_ACTS.editedInManager;
      manager.call('PUT', path, { ...task, ...changes });
    };
    const lowerRetention = (): void => edit({ properties: { ...task.properties, retention: LOWERED_COUNT } });
    const speedUpSchedule = (): void => edit({ schedule: { ...task.schedule, cron: '55 2,14 * * *' } });
    const remove = (): void => {
      series.isDeletedAfterLowering =
        series.pendingAct === EXTERNAL_ACTS.editedInManager && task.properties.retention === LOWERED_COUNT;
      Object.assign(series, { isDeleted: true, pendingAct: EXTERNAL_ACTS.deletedInManager });
      series.isUnrecorded = !this.#oracle.retentions.findActiveDeclaration(series);
      manager.call('DELETE', path);
    };
    const start = (): void => {
      this.#oracle.manuallyStartedId = task.id;
      manager.call('PUT', `${path}/start`);
      this.#oracle.manuallyStartedId = undefined;
    };
    const addBackup = (): unknown =>
      manager.call('POST', `/cluster/${cluster.id}/tasks`, {
        type: 'backup',
        name: 'unmanaged',
        enabled: true,
        schedule: { cron: '50 2 * * *' },
        properties: { location: [LOCATION], retention: 2 },
      });
    const title = `${task.name} (${task.id.slice(0, 8)})`;
    this.#performAction([
      [4, `deletes ${title}`, remove],
      [2, `sets retention ${LOWERED_COUNT} on ${title}`, lowerRetention],
      [task.enabled ? 1 : 0, `speeds up ${title}`, speedUpSchedule],
      [1, `disables ${title}`, () => edit({ enabled: false })],
      [1, `starts ${title}`, start],
      [backups.some(({ name }) => name === 'unmanaged') ? 0 : 1, 'adds a backup', addBackup],
      [
        1,
        `removes the oldest snapshot of ${title} from the bucket`,
        () => this.#removeOldestSnapshot(task.id),
      ],
      [1, 'restarts Manager', () => manager.restart()],
      [0.2, "wipes Manager's database", () => manager.wipe()],
    ]);
  }

  #removeOldestSnapshot(taskId: string): void {
    const [oldestSnapshot] = this.#oracle.listSnapshots(taskId);
    if (oldestSnapshot) this.#context.incrementCounter(`purged by: ${EXTERNAL_ACTS.removedFromBucket}`);
    this.#context.manager.removeSnapshots((snapshot) => snapshot === oldestSnapshot);
  }

  #performAction(
    actions: readonly (readonly [weight: number, description: string, action: () => unknown])[],
  ): void {
    this.#rng.runWeightedAction(
      actions.map(([weight, description, action]) => [
        weight,
        () => {
          this.#context.addTrace('admin', description);
          action();
        },
      ]),
    );
  }
}
