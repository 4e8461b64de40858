/** Tracks which snapshots must be held, from the users' declarations and the contents of the bucket. */
import { DAY } from '../../../src/util/time.ts';
import type { Snapshot } from '../../manager/simulator.ts';

export type HoldReason = 'restore' | 'legal' | 'anomaly';

export interface ExpectedHold {
  readonly reason: HoldReason;
  readonly snapshot: Snapshot;
  readonly until: number;
  /** False until the controller has had time to act. */
  isEnforced: boolean;
}

/** Over a longer time without a snapshot, the nodes may have been replaced in turn, so new host IDs are no anomaly. */
const MAX_HOST_COMPARISON_GAP = 8 * DAY;

const computeSize = ({ contents: { nodes, tables } }: Snapshot): number =>
  nodes.length * tables.reduce((sum, { size }) => sum + size, 0);

const sharesHost = (a: Snapshot, b: Snapshot): boolean =>
  a.contents.nodes.some(({ hostId }) => b.contents.nodes.some((node) => node.hostId === hostId));

export class HoldTracker {
  /** By reason and subject: a restore's tag, a legal hold's tag, or the task ID of an anomaly. */
  readonly #holds = new Map<string, ExpectedHold>();
  /** By task ID. */
  readonly #lastGoodSnapshots = new Map<string, Snapshot>();
  /** By task ID, the last good size when the data was put back, until the task's next snapshot. */
  readonly #sizesBeforeRefill = new Map<string, number>();
  /** Those of every task, in the order of their completion. */
  readonly #snapshots: Snapshot[] = [];

  list(): ExpectedHold[] {
    return [...this.#holds.values()];
  }

  add(reason: HoldReason, subject: string, snapshot: Snapshot, until = Infinity): void {
    this.#holds.getOrInsert(`${reason} ${subject}`, { reason, snapshot, until, isEnforced: false });
  }

  remove(reason: HoldReason, subject: string): void {
    this.#holds.delete(`${reason} ${subject}`);
  }

  /** Compares a new snapshot with its task's last good one, which is held if data may have been lost. */
  recordSnapshot(snapshot: Snapshot): void {
    const { taskId } = snapshot;
    this.#snapshots.push(snapshot);
    const sizeBeforeRefill = this.#sizesBeforeRefill.get(taskId) ?? 0;
    this.#sizesBeforeRefill.delete(taskId);
    // A run that began before the data was put back still shows the loss, so its snapshot is no reference.
    if (computeSize(snapshot) < sizeBeforeRefill / 2) return;
    const lastGood = this.#lastGoodSnapshots.get(taskId);
    if (
      lastGood &&
      (computeSize(snapshot) < computeSize(lastGood) / 2 || this.#isReplaced(snapshot, lastGood))
    ) {
      this.add('anomaly', taskId, lastGood);
      return;
    }
    this.remove('anomaly', taskId);
    this.#lastGoodSnapshots.set(taskId, snapshot);
  }

  /** Call when the data is put back. */
  recordRefill(): void {
    for (const [taskId, snapshot] of this.#lastGoodSnapshots)
      this.#sizesBeforeRefill.set(taskId, computeSize(snapshot));
    this.clearAnomalies();
  }

  /** Call when a user confirms the change. The next snapshots are the new reference. */
  clearAnomalies(): void {
    for (const taskId of this.#lastGoodSnapshots.keys()) this.remove('anomaly', taskId);
    this.#lastGoodSnapshots.clear();
  }

  #isReplaced(snapshot: Snapshot, lastGood: Snapshot): boolean {
    if (sharesHost(snapshot, lastGood)) return false;
    const index = this.#snapshots.findLastIndex((other) => sharesHost(other, lastGood));
    const [lastOld = lastGood, firstNew = snapshot] = this.#snapshots.slice(index);
    return firstNew.time - lastOld.time <= MAX_HOST_COMPARISON_GAP;
  }
}
