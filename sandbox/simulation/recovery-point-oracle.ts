/** Rule 11: if the bucket has no recent complete snapshot of a cluster, `status` reports it as failing or unknown. */
import { createClientset } from '../../src/clientset/clientset.ts';
import { resolveRateLimit } from '../../src/cmd/options/connection.ts';
import { loadFleet } from '../../src/fleet/fleet.ts';
import { BucketChecker } from '../../src/fleet/status/bucket-checks.ts';
import { collectStatusRows } from '../../src/fleet/status/collect.ts';
import { readInstallationHealth } from '../../src/fleet/status/installation.ts';
import { isUnhealthy } from '../../src/fleet/status/row-state.ts';
import type { StatusRow } from '../../src/fleet/status/rows.ts';
import { ManagerClient } from '../../src/managerclient/client.ts';
import { DAY } from '../../src/util/time.ts';
import { getDefaultSettings } from '../settings.ts';
import { CONTROLLER_NAMESPACE, type SimulationContext, TIMING } from './context.ts';
import { listManagerClusters } from './wire.ts';

/** Reads as the command does, without faults. The daemon is not checked, since that would fail every cluster. */
async function readStatusRows({ kube, manager, clock }: SimulationContext): Promise<StatusRow[]> {
  const { signal } = new AbortController();
  const local = createClientset(kube.createTransport(), { ...resolveRateLimit(-1, 0), clock });
  const clients = { local, watched: local };
  const client = new ManagerClient({
    transport: manager.createTransport(),
    timeout: TIMING.read,
    writeTimeout: TIMING.write,
    clock,
  });
  const daemon = getDefaultSettings(CONTROLLER_NAMESPACE);
  const fleet = await loadFleet({ ...clients, manager: client }, { daemon }, { clock, signal });
  const options = { checksDaemon: false, isUnfiltered: false };
  const installation = await readInstallationHealth(fleet, clients, options, signal);
  const buckets = new BucketChecker(fleet, { mode: 'verify', isDaemonLeading: true });
  return collectStatusRows({ fleet, installation, buckets }, signal);
}

/** A problem of another kind, such as an unknown repair deadline, must not hide a missing one. */
const reportsBackupProblem = (row: StatusRow): boolean =>
  isUnhealthy(row) &&
  (row.task
    ? row.task.type === 'backup'
    : row.protection !== 'protected' || /complete snapshot/.test(row.detail ?? ''));

/** Call it last in a scenario: it deletes the recent snapshots of about half of the clusters. */
export async function checkRecoveryPoints(context: SimulationContext): Promise<void> {
  const { manager, clock } = context;
  const rng = context.createRng('bucket loss');
  const isRecent = ({ time }: { time: number }): boolean => time > clock.now() - DAY;
  for (const { id } of listManagerClusters(manager).filter(() => rng.nextBoolean(0.5)))
    manager.removeSnapshots((snapshot) => snapshot.clusterId === id && isRecent(snapshot));
  const restorableIds = new Set(
    manager
      .listSnapshots()
      .filter((snapshot) => isRecent(snapshot) && !snapshot.hasMissingFiles)
      .map(({ clusterId }) => clusterId),
  );

  for (const [id, rows] of Map.groupBy(await readStatusRows(context), ({ listed }) => listed?.id)) {
    const needsBackup = rows.some(({ protection }) => protection !== undefined && protection !== 'excused');
    if (id === undefined || !needsBackup || restorableIds.has(id)) continue;
    context.incrementCounter('no recovery point');
    if (!rows.some(reportsBackupProblem))
      context.reportViolation(
        'a cluster without a recovery point is not healthy',
        `${rows[0]?.cluster} has no recent snapshot, and its rows are ${rows.map(({ state }) => state).join(', ')}`,
      );
  }
}
