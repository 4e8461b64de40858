/**
 * Retires the registration of a cluster whose object was created again, and so stands for a new database. It is renamed
 * to free its name, and from then on is an orphan like any other: its deletion policy and grace period apply.
 */
import { getCapabilities } from '../model/capabilities.ts';
import type {
  ClusterRegistration,
  DesiredCluster,
  ObservedCluster,
  OwnerRef,
  PlanInput,
} from '../model/index.ts';
import { buildUndeclaredTarget, formatTaskTitle } from '../model/names.ts';
import { buildOwnerLabels, LABELS } from './labels.ts';
import type { PlanBuilder } from './plan-builder.ts';
import { isBackup } from './purge-gate.ts';
import { planQuiesce } from './removal.ts';
import { isRunning } from './task-schedule.ts';

/** No Kubernetes name has an underscore. The namespace stays as the prefix, so that only its objects can adopt it. */
const getRetiredSuffix = ({ id }: ObservedCluster): string => `_retired_${id.slice(0, 8)}`;

export const isRetiredCluster = (cluster: ObservedCluster): boolean =>
  cluster.name.endsWith(getRetiredSuffix(cluster));

/** Returns false while any run, including an unmanaged task's, has not ended. */
export function planRetirement(
  builder: PlanBuilder,
  successor: DesiredCluster,
  registration: ClusterRegistration,
  { cluster, previousOwner }: { readonly cluster: ObservedCluster; readonly previousOwner: OwnerRef },
  input: PlanInput,
): boolean {
  const { tasks, version } = input.observed;
  const name = `${successor.name}${getRetiredSuffix(cluster)}`;
  const usedAdoptNote =
    successor.adopt === cluster.id ? ' Its adopt annotation has been used before, and is ignored.' : '';
  const explanation = `ID ${cluster.id} belongs to an earlier ${successor.owner.kind} of this name, and is retired as ${JSON.stringify(name)}.${usedAdoptNote} Snapshots under that ID can still be restored, and are never purged`;

  // The new database answers at the old address, and a backup of it under this ID would purge the old one's snapshots.
  // So every task is disabled, whoever made it and whatever the policy, before anything else is written.
  const firstActionIndex = builder.actions.length;
  for (const task of tasks.filter((item) => item.enabled || isRunning(item)))
    planQuiesce(builder, buildUndeclaredTarget(task, successor.owner), task, explanation, input);
  builder.actions.push(
    ...builder.actions.splice(firstActionIndex).map((action) => ({ ...action, blocking: true })),
  );

  const tombstone = input.missing.get(previousOwner.uid);
  if (tombstone) builder.stillMissing.push(previousOwner);
  const running = tasks.filter(isRunning).map(formatTaskTitle);
  if (running.length > 0) {
    builder.waitForRun(
      successor,
      `the old registration is retired when ${running.join(' and ')} has stopped`,
      input.now,
    );
    return false;
  }

  const { port, forceTlsDisabled, forceNonSslSessionPort } = cluster;
  // If Manager connects to the nodes for every update, only the new database's token passes.
  const { host, authToken } = getCapabilities(version).updatesClusterOffline ? cluster : registration;
  // If the cluster is adopted again, its backups run and these must be parked.
  const retiredBackupIds = tasks
    .filter(
      (task) =>
        isBackup(task) && !(LABELS.owner in task.labels) && !getCapabilities(version).keepsDisabledRetention,
    )
    .map(({ id }) => id);
  const labels = {
    ...cluster.labels,
    // Operator 1.17's labels identify the owner only together with the old name.
    ...buildOwnerLabels(previousOwner, input.instance),
    ...(retiredBackupIds.length > 0 && { [LABELS.retiredBackups]: retiredBackupIds.join(',') }),
    ...(tombstone?.policy && { [LABELS.deletionPolicy]: tombstone.policy }),
  };
  builder.actions.push({
    kind: 'updateCluster',
    cluster: {
      name,
      host,
      port,
      authToken,
      forceTlsDisabled,
      forceNonSslSessionPort,
      labels,
      credentials: {},
    },
    subject: successor,
    reason: 'ClusterReplaced',
    why: explanation,
    changes: [{ field: 'name', from: cluster.name, to: name }],
    blocking: true,
  });
  return true;
}
