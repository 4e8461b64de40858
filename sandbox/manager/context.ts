import type { Clock } from '../../src/util/clock.ts';
import type { Database } from './database.ts';
import type { NodeRegistry } from './nodes.ts';
import type { BucketStore } from './snapshots.ts';
import type { TimerQueue } from './timer-queue.ts';
import type { SimulatedVersion } from './version.ts';

/** The state shared by the components of one simulator. */
export interface SimulatorContext {
  readonly clock: Clock;
  readonly timers: TimerQueue;
  readonly generateId: () => string;
  readonly managerVersion: SimulatedVersion;
  readonly db: Database;
  readonly nodes: NodeRegistry;
  readonly buckets: BucketStore;
}
