/** The checks of a registered cluster that Manager makes on its nodes. */
import { hasRetentionLock } from '../../backup/hold.ts';
import { pickRetention } from '../../backup/retention.ts';
import { getTaskLocations } from '../../backup/snapshot.ts';
import type { ClusterClient } from '../../managerclient/client.ts';
import { isManagerError } from '../../managerclient/errors.ts';
import type { ObservedNode, Plan, Properties } from '../../model/index.ts';
import type { OwnedCluster } from '../../observer/cluster-state.ts';
import { getTaskType } from '../../tasktypes/lookup.ts';
import { type Clock, DeadlineExceededError, runWithTimeout } from '../../util/clock.ts';
import { formatCount } from '../../util/format.ts';
import { getErrorMessage } from '../../util/text.ts';
import { buildFailure, buildPass, buildSkip, buildWarning, type Finding, formatList } from './check.ts';

const TOKEN_REMEDY =
  "Put the agents' auth_token in the cluster's token Secret, or restart the agents that still have an old one.";
const AGENT_REMEDY =
  'Check that the nodes and their scylla-manager-agent run, and that no firewall or NetworkPolicy keeps Manager from the agent port (10001 by default).';
const LOGIN_REMEDY =
  "Put a valid login in the Secret that cqlCredentialsSecretRef names, in the ManagerCluster or the cluster's ManagerClusterConfig.";

/** Manager pings only the nodes that are up and normal. */
const isPinged = ({ status }: ObservedNode): boolean => status === 'UN';

const describeNodes = (nodes: readonly ObservedNode[], getState: (node: ObservedNode) => string): string =>
  formatList(
    nodes.map(
      (node) => `${node.host} is ${getState(node) || 'unchecked'}${node.cause ? ` (${node.cause})` : ''}`,
    ),
    '; ',
  );

/** For an error of `listNodes`. */
export function diagnoseNodesError(error: unknown): Finding {
  const message = getErrorMessage(error);
  if (!isManagerError(error, 'rejected')) return buildFailure('NoResponse', message, AGENT_REMEDY);
  return message.includes('[HTTP 401]')
    ? buildFailure('TokenRejected', message, TOKEN_REMEDY)
    : buildFailure('AgentsUnreachable', message, `${AGENT_REMEDY} A wrong token can look the same.`);
}

export function checkAgents(nodes: readonly ObservedNode[]): Finding[] {
  if (nodes.length === 0) return [buildFailure('AgentsUnreachable', 'Manager lists no nodes', AGENT_REMEDY)];
  const nodesByReason = Map.groupBy(nodes, (node) => {
    if (!isPinged(node)) return node.status.startsWith('U') ? 'NodesMoving' : 'NodesDown';
    if (node.restStatus === 'UNAUTHORIZED') return 'TokenRejected';
    return node.restStatus === 'UP' ? 'OK' : 'AgentsUnreachable';
  });
  nodesByReason.delete('OK');
  if (nodesByReason.size === 0) return [buildPass(`${formatCount(nodes.length, 'agent')} up`)];
  return [...nodesByReason].map(([reason, group]) => {
    const states = describeNodes(group, (node) => (isPinged(node) ? node.restStatus : node.status));
    const message = `${group.length} of ${nodes.length} nodes: ${states}`;
    if (reason === 'NodesMoving')
      return buildWarning(reason, message, 'Run doctor again after the topology change.');
    if (reason === 'NodesDown') return buildFailure(reason, message, 'Start or replace these nodes.');
    return buildFailure(reason, message, reason === 'TokenRejected' ? TOKEN_REMEDY : AGENT_REMEDY);
  });
}

/** Without a stored login, Manager's ping does not authenticate. Only a backup then finds that a login is required. */
async function findMissingLoginError(
  { tasks }: OwnedCluster,
  client: ClusterClient,
  signal: AbortSignal,
): Promise<string | undefined> {
  for (const task of tasks.filter(
    ({ type, state }) => state === 'ERROR' && getTaskType(type).ownsSnapshots,
  )) {
    const [run] = await client.listRuns(task, 1, signal);
    if (run?.cause?.includes('requires CQL authentication')) return run.cause;
  }
  return undefined;
}

export async function checkCqlLogin(
  owned: OwnedCluster,
  nodes: readonly ObservedNode[],
  client: ClusterClient,
  signal: AbortSignal,
): Promise<Finding> {
  const reachableNodes = nodes.filter((node) => isPinged(node) && node.restStatus === 'UP');
  if (reachableNodes.length === 0) return buildSkip('AgentsUnreachable', 'no agent responds');
  const failedNodes = reachableNodes.filter(({ cqlStatus }) => cqlStatus !== 'UP');
  if (failedNodes.length > 0) {
    const message = `CQL on ${describeNodes(failedNodes, ({ cqlStatus }) => cqlStatus)}`;
    return failedNodes.some(({ cqlStatus }) => cqlStatus === 'UNAUTHORIZED')
      ? buildFailure('CqlLoginRejected', message, LOGIN_REMEDY)
      : buildFailure(
          'CqlUnreachable',
          message,
          'Check that Manager can connect to the CQL port of these nodes, and its TLS settings.',
        );
  }
  if (owned.cluster.credentials.cql) return buildPass('the nodes accept the CQL login');
  const loginError = await findMissingLoginError(owned, client, signal);
  return loginError
    ? buildFailure('CqlLoginMissing', `the last backup failed: ${loginError}`, LOGIN_REMEDY)
    : buildPass('CQL responds; only a backup run shows whether a login is required');
}

/** The properties that decide the result of a dry run. Backups that agree on them share one. */
const PROBED_PROPERTIES = [
  'location',
  'dc',
  'keyspace',
  'method',
  'retention_lock_mode',
  'override_retention_lock',
];

/** The enabled backups, as declared. So it includes one that Manager has rejected, and excludes one's old location. */
function listProbes({ desiredCluster, tasks }: OwnedCluster, { matches }: Plan): Properties[] {
  const declaredTasks = desiredCluster.tasks.flatMap(({ id, type, spec }) =>
    spec.known ? { ...spec.value, type, match: matches.get(id) } : [],
  );
  const otherTasks = tasks.filter((task) => !declaredTasks.some(({ match }) => match?.id === task.id));
  const probes = [...declaredTasks, ...otherTasks]
    .filter(({ type, enabled }) => enabled && getTaskType(type).ownsSnapshots)
    .map(({ properties }) => ({
      ...Object.fromEntries(PROBED_PROPERTIES.map((key) => [key, properties[key] ?? undefined])),
      // Manager rejects a retention lock without `retention_days`.
      ...(hasRetentionLock(properties) && pickRetention(properties)),
    }));
  return [...new Map(probes.map((probe) => [JSON.stringify(probe), probe])).values()];
}

function diagnoseDryRunError(error: unknown, locations: string): Finding {
  const message = `${locations}: ${getErrorMessage(error)}`;
  if (error instanceof DeadlineExceededError || !isManagerError(error, 'rejected')) {
    const remedy =
      "Check that the nodes can connect to the bucket's endpoint. For a large cluster, raise --timeout.";
    return buildFailure('NoResponse', message, remedy);
  }
  if (message.includes('bucket does not exist'))
    return buildFailure('BucketMissing', message, "Create the bucket, or correct the backup's location.");
  if (message.includes('location is not accessible')) {
    const remedy =
      "Give these nodes' agents credentials that may list, read, write and delete in the bucket, in scylla-manager-agent.yaml or through their service account.";
    return buildFailure('BucketInaccessible', message, remedy);
  }
  return buildFailure(
    'BackupRejected',
    message,
    "Fix any failed check of the nodes, or correct the backup's field that the message names.",
  );
}

/** Each dry run makes every live node write, read and delete a probe file. */
export async function checkBuckets(
  owned: OwnedCluster,
  plan: Plan,
  nodes: readonly ObservedNode[],
  client: ClusterClient,
  { clock, timeout, signal }: { clock: Clock; timeout: number; signal: AbortSignal },
): Promise<Finding[]> {
  const probes = listProbes(owned, plan);
  if (probes.length === 0) return [buildSkip('NoBackup', 'the cluster has no enabled backup')];
  const skippedHosts = nodes.filter((node) => !isPinged(node)).map(({ host }) => host);

  async function runProbe(properties: Properties): Promise<Finding> {
    const locations = getTaskLocations({ properties }).join(', ');
    try {
      await runWithTimeout(clock, timeout, signal, (deadline) =>
        client.getBucketClient().dryRunBackup(properties, deadline),
      );
    } catch (error) {
      signal.throwIfAborted();
      return diagnoseDryRunError(error, locations);
    }
    if (skippedHosts.length === 0) return buildPass(`every node of the backup can use ${locations}`);
    const message = `${locations} was not tried from ${formatList(skippedHosts)}`;
    return buildWarning('NodesNotProbed', message, 'Run doctor again when these nodes are up and normal.');
  }
  return Promise.all(probes.map(runProbe));
}
