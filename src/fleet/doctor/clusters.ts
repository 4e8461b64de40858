/** Runs the checks of each cluster. A cluster that hangs delays no other. */
import type { DesiredCluster } from '../../model/index.ts';
import { formatKey } from '../../model/names.ts';
import { getOwnedCluster, type OwnedCluster } from '../../observer/cluster-state.ts';
import type { PlannedState } from '../../observer/observed/observed-state.ts';
import { mapParallel } from '../../util/concurrency.ts';
import { type Fleet, listSelectedClusters, readClusterStates } from '../fleet.ts';
import {
  buildFailure,
  buildPass,
  buildSkip,
  type CheckContext,
  type CheckResult,
  type Finding,
  runCheck,
} from './check.ts';
import { checkAgents, checkBuckets, checkCqlLogin, diagnoseNodesError } from './nodes.ts';
import { checkAnnotations, checkSync, diagnoseUnregistered, toBlockedFinding } from './objects.ts';

export interface ClusterCheckContext extends CheckContext {
  readonly fleet: Fleet;
  /** The timeout of one bucket check, in milliseconds. */
  readonly timeout: number;
}

const buildSkips = (checks: readonly string[], reason: string, message: string): CheckResult[] =>
  checks.map((check) => ({ check, ...buildSkip(reason, message) }));

function checkSecrets(desiredCluster: DesiredCluster, fleet: Fleet): Finding {
  const { mode, registration, credentials, owner } = desiredCluster;
  if (fleet.lacksSecretAccess(desiredCluster))
    return buildSkip('Forbidden', "you cannot read the cluster's Secrets or credential files");
  const resolved = mode === 'observe' ? credentials : registration;
  if (!resolved) return buildPass('scylla-operator supplies the token');
  if (resolved.known) return buildPass('the Secrets have the expected keys');
  return resolved.reason === 'SecretUnavailable'
    ? toBlockedFinding(resolved, owner)
    : buildSkip(resolved.reason, resolved.message);
}

async function checkNodes(
  owned: OwnedCluster,
  { plan }: PlannedState,
  context: ClusterCheckContext,
): Promise<CheckResult[]> {
  const { fleet, signal } = context;
  const client = fleet.manager.forCluster(owned.cluster.id);
  const listing = client.listNodes(signal);
  const agentResults = await runCheck('agents', signal, () => listing.then(checkAgents, diagnoseNodesError));
  signal.throwIfAborted();
  const nodes = await listing.catch(() => []);
  if (!nodes.some(({ restStatus }) => restStatus === 'UP'))
    return [...agentResults, ...buildSkips(['cql', 'buckets'], 'AgentsUnreachable', 'no agent responds')];
  return [
    ...agentResults,
    ...(await runCheck('cql', signal, () => checkCqlLogin(owned, nodes, client, signal))),
    ...(await runCheck('buckets', signal, () => checkBuckets(owned, plan, nodes, client, context))),
  ];
}

async function checkCluster(
  desiredCluster: DesiredCluster,
  plannedState: PlannedState,
  context: ClusterCheckContext,
): Promise<CheckResult[]> {
  const { fleet, signal } = context;
  const { plan, reconcileInput } = plannedState;
  const { uid } = desiredCluster.owner;
  const object = reconcileInput.objects.get(uid);
  if (!object) throw new Error(`the desired state has no object with UID ${uid}`);
  const objectResults = [
    ...(await runCheck('secrets', signal, () => checkSecrets(desiredCluster, fleet))),
    ...(await runCheck('annotations', signal, () => checkAnnotations(object, context))),
  ];
  const lacksSecretAccess = fleet.lacksSecretAccess(desiredCluster);
  const owned = getOwnedCluster(plannedState, uid);
  if (!owned.ok) {
    const blockedAction = plan.blockedActions.find(({ subject }) => subject.id === uid);
    // Without the Secrets, the plan's reason is the user's missing permission rather than the daemon's.
    const blockingReason =
      lacksSecretAccess && blockedAction?.reason === 'SecretUnavailable' ? undefined : blockedAction;
    return [
      ...objectResults,
      ...(await runCheck('registration', signal, () =>
        diagnoseUnregistered(object, desiredCluster, blockingReason, context),
      )),
      ...buildSkips(['sync', 'agents', 'cql', 'buckets'], 'NotRegistered', 'the cluster is not registered'),
    ];
  }
  const secretErrors = plan.blockedActions.filter(({ reason }) => reason === 'SecretUnavailable');
  return [
    ...objectResults,
    { check: 'registration', ...buildPass(`registered as ${owned.value.cluster.id}`) },
    ...(await runCheck('sync', signal, () =>
      secretErrors.length > 0
        ? buildSkip('SecretUnavailable', 'the plan needs the Secrets')
        : checkSync(plannedState, context),
    )),
    ...(await checkNodes(owned.value, plannedState, context)),
  ];
}

async function checkKey(key: string, context: ClusterCheckContext): Promise<CheckResult[]> {
  const { fleet, signal } = context;
  const withCluster = (cluster: string, results: CheckResult[]): CheckResult[] =>
    results.map((result) => ({ cluster, ...result }));
  const [state] = await readClusterStates(fleet, [key], signal);
  if (!state?.plannedState) {
    const remedy = "See Manager's log, and check that its own database is up.";
    const failure = buildFailure('ClusterUnreadable', `cannot read the cluster: ${state?.failure}`, remedy);
    return withCluster(formatKey(key), [{ check: 'registration', ...failure }]);
  }
  const { plannedState } = state;
  if (state.reconcileInput.desired.danglingReferences)
    return withCluster(
      formatKey(key),
      await runCheck('sync', signal, () => checkSync(plannedState, context)),
    );
  const desiredClusters = listSelectedClusters(state, fleet);
  if (desiredClusters.length === 0) {
    const message = 'no object declares this cluster, or it has opted out';
    return withCluster(formatKey(key), buildSkips(['registration'], 'NotDeclared', message));
  }
  const results = await Promise.all(
    desiredClusters.map(async (desiredCluster) => {
      const { namespace, name } = desiredCluster.owner;
      return withCluster(`${namespace}/${name}`, await checkCluster(desiredCluster, plannedState, context));
    }),
  );
  return results.flat();
}

export async function checkClusters(
  keys: readonly string[],
  context: ClusterCheckContext,
  onProgress: (checkedCount: number, totalCount: number) => void,
): Promise<CheckResult[]> {
  let checkedCount = 0;
  onProgress(checkedCount, keys.length);
  const results = await mapParallel(
    keys,
    async (key) => {
      const keyResults = await checkKey(key, context);
      onProgress(++checkedCount, keys.length);
      return keyResults;
    },
    context.clock,
  );
  return results.flat();
}
