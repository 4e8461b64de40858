/** Reads the inputs of health that are not part of a cluster's key: the daemon's Lease, drills and policies. */
import type { Clientset, KubeObject, Resource } from '../../clientset/types.ts';
import { MANAGER_DRILLS, type ManagerDrill } from '../../kinds/managerdrill/schema.ts';
import { MANAGER_POLICIES } from '../../kinds/managerpolicy/schema.ts';
import type { OwnerRef } from '../../model/index.ts';
import type { DrillFacts, HealthProblem } from '../../model/status-input.ts';
import { findCondition } from '../../status/conditions.ts';
import { evaluateDrillHealth } from '../../status/health.ts';
import { formatAge } from '../../util/format.ts';
import { MINUTE, parseTimestamp } from '../../util/time.ts';
import type { Fleet, FleetConnections } from '../fleet.ts';
import { type Leadership, readLeadership } from '../leadership.ts';
import { listOptionalObjects } from '../optional-objects.ts';

/** The threshold of the alert ManagerClockSkewed. */
const MAX_CLOCK_SKEW = MINUTE;

export interface InstallationHealth {
  /** False if a Lease is known to have no leader. */
  readonly isDaemonLeading: boolean;
  /** These apply to every cluster. */
  readonly daemonProblems: readonly HealthProblem[];
  /** These apply to no cluster that has a row. */
  readonly objectProblems: readonly HealthProblem[];
  readonly getDrills: (cluster: OwnerRef) => readonly DrillFacts[];
}

export interface InstallationOptions {
  readonly checksDaemon: boolean;
  /** No cluster name or label narrows the command, so objects without a cluster are checked too. */
  readonly isUnfiltered: boolean;
}

function evaluateLeadership({ state, message, problems }: Leadership): HealthProblem[] {
  if (state === 'Leading') return problems.map((problem) => ({ reason: 'DaemonFailing', message: problem }));
  return [{ reason: state === 'Unknown' ? 'Unverified' : 'NoDaemon', message }];
}

function evaluateClockSkew({ manager, clock }: Fleet): HealthProblem[] {
  const skew = Math.abs(manager.now() - clock.now());
  if (skew <= MAX_CLOCK_SKEW) return [];
  return [
    { reason: 'ClockSkewed', message: `Manager's clock differs from the local one by ${formatAge(skew)}` },
  ];
}

/** A kind that this user may not list is a problem, since its health is unknown. */
async function listObjects<T extends KubeObject>(
  kube: Clientset,
  resource: Resource<T>,
  fleet: Fleet,
  signal: AbortSignal,
): Promise<{ items: readonly T[]; problems: HealthProblem[] }> {
  const items = await listOptionalObjects(kube, resource, fleet, signal);
  if (items) return { items, problems: [] };
  return { items: [], problems: [{ reason: 'Unverified', message: `you may not list ${resource.plural}` }] };
}

function toDrillFacts(drill: ManagerDrill): DrillFacts {
  const result = drill.status?.results?.[0];
  return {
    name: `${drill.metadata.namespace}/${drill.metadata.name}`,
    ready: findCondition(drill, 'Ready'),
    healthy: findCondition(drill, 'Healthy'),
    lastResult: result && { outcome: result.outcome, finishedAt: parseTimestamp(result.finishedAt) ?? 0 },
  };
}

async function readPolicyProblems(
  kube: Clientset,
  fleet: Fleet,
  signal: AbortSignal,
): Promise<HealthProblem[]> {
  const { items, problems } = await listObjects(kube, MANAGER_POLICIES, fleet, signal);
  const notReady = items.flatMap((policy): HealthProblem[] => {
    const ready = findCondition(policy, 'Ready');
    if (ready?.status === 'True') return [];
    const cause = ready ? `${ready.reason}: ${ready.message}` : 'it has no status yet';
    return [{ reason: 'Blocked', message: `policy ${policy.metadata.name}: ${cause}` }];
  });
  return [...problems, ...notReady];
}

export async function readInstallationHealth(
  fleet: Fleet,
  { watched, local }: Omit<FleetConnections, 'manager'>,
  { checksDaemon, isUnfiltered }: InstallationOptions,
  signal: AbortSignal,
): Promise<InstallationHealth> {
  const { settings, clock, objectIndex } = fleet;
  // A policy has no namespace, so it is checked only with the whole fleet.
  const checksPolicies = isUnfiltered && settings.watchNamespace === undefined;
  const [leaderships, drills, policyProblems] = await Promise.all([
    checksDaemon ? readLeadership(local, settings, { clock, signal }) : [],
    listObjects(watched, MANAGER_DRILLS, fleet, signal),
    checksPolicies ? readPolicyProblems(watched, fleet, signal) : [],
  ]);
  const drillsByUid = Map.groupBy(
    drills.items,
    ({ metadata: { namespace = '' }, spec }) =>
      objectIndex.findByName({ ...spec.source.clusterRef, namespace })?.metadata.uid,
  );
  const danglingDrills = (isUnfiltered && drillsByUid.get(undefined)) || [];
  return {
    isDaemonLeading: leaderships.every(({ state }) => state === 'Leading' || state === 'Unknown'),
    daemonProblems: [...leaderships.flatMap(evaluateLeadership), ...evaluateClockSkew(fleet)],
    objectProblems: [
      ...drills.problems,
      ...danglingDrills.map(toDrillFacts).flatMap(evaluateDrillHealth),
      ...policyProblems,
    ],
    getDrills: ({ uid }) => drillsByUid.get(uid)?.map(toDrillFacts) ?? [],
  };
}
