/** One backup at 2:00 that keeps seven snapshots, declared in both ways. */
import { clusterRef, DAILY, location } from '../world/fixtures.ts';

/** As an entry of a ScyllaCluster. */
export const daily = { ...DAILY, retention: 7 };

/** As the spec of a ManagerTask on the ManagerCluster `vm`. Each call gives a copy that a test may alter. */
export const buildNightlySpec = () =>
  structuredClone({
    clusterRef,
    schedule: { cron: daily.cron, numRetries: 0 },
    backup: { location, retention: 7 },
  });
