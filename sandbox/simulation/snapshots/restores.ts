/** A user who restores the cluster's oldest snapshots into it, one at a time. Some restores fail halfway. */
import type { SimulationContext } from '../context.ts';
import type { ObjectRef } from '../history.ts';
import type { SeededRandom } from '../seeded-random.ts';
import { buildRestore } from './manifests.ts';
import type { ObjectStore } from '../object-store.ts';
import type { SnapshotOracle } from './oracle.ts';

const FAILURE_CAUSE = 'no space left on device';

export class RestoreUser {
  readonly #oracle: SnapshotOracle;
  readonly #objects: ObjectStore;
  readonly #rng: SeededRandom;
  /** The tags of the restores that failed halfway and have not been finished. */
  readonly #unfinishedTags = new Set<string>();
  #restore: { readonly name: string; readonly tag: string } | undefined;
  #isFailing = false;
  #serial = 0;

  constructor(context: SimulationContext, oracle: SnapshotOracle, objects: ObjectStore) {
    this.#oracle = oracle;
    this.#objects = objects;
    this.#rng = context.createRng('restores');
    const { manager } = context;
    manager.failRuns(({ type }) => type === 'restore' && this.#isFailing, FAILURE_CAUSE);
    manager.onRun(({ type, status, properties, cause }) => {
      const snapshot = manager
        .listSnapshots()
        .find(({ tag }) => type === 'restore' && tag === properties.snapshot_tag);
      if (!snapshot) return;
      const { tag } = snapshot;
      if (status === 'RUNNING' && tag === this.#restore?.tag) oracle.holds.add('restore', tag, snapshot);
      if (cause === FAILURE_CAUSE) this.#unfinishedTags.add(tag);
      if (status !== 'DONE') return;
      this.#unfinishedTags.delete(tag);
      oracle.holds.remove('restore', tag);
    });
  }

  performRandomAction(cluster: ObjectRef): void {
    const rng = this.#rng;
    this.#isFailing = rng.nextBoolean(0.7);
    if (!this.#restore) return this.#createRestore(cluster);
    if (rng.nextBoolean(0.5)) return this.deleteRestore();
    const value = String(++this.#serial);
    this.#objects.annotate(
      'ManagerRestore',
      cluster.namespace,
      this.#restore.name,
      'run-requested-at',
      value,
    );
  }

  deleteRestore(): void {
    if (!this.#restore) return;
    const { name, tag } = this.#restore;
    this.#restore = undefined;
    this.#objects.delete('ManagerRestore', name);
    if (!this.#unfinishedTags.has(tag)) this.#oracle.holds.remove('restore', tag);
  }

  #createRestore(cluster: ObjectRef): void {
    const task = this.#rng.pick(this.#oracle.observeBackups());
    const [oldestSnapshot] = task ? this.#oracle.listSnapshots(task.id) : [];
    if (!oldestSnapshot) return;
    this.#restore = { name: `restore-${++this.#serial}`, tag: oldestSnapshot.tag };
    this.#objects.apply(buildRestore(cluster, this.#restore.name, oldestSnapshot.tag));
  }
}
