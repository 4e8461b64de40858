/** Runs the checks that concern no single cluster. */
import { LEASES } from '../../leaderelection/lock.ts';
import type { ManagerClient } from '../../managerclient/client.ts';
import { getErrorMessage } from '../../util/text.ts';
import { readLeadership } from '../leadership.ts';
import { checkAlerts } from './alerts.ts';
import {
  buildFailure,
  buildPass,
  buildSkip,
  type CheckContext,
  type CheckResult,
  runCheck,
} from './check.ts';
import { checkCrds } from './crds.ts';
import { checkLeaders, checkStateConfigMap, type DaemonInstance, findDaemonInstances } from './daemon.ts';
import { checkManagerVersion } from './manager.ts';
import { checkPermissions } from './permissions.ts';

interface ServerResults {
  readonly isReachable: boolean;
  readonly results: readonly CheckResult[];
}

/** `check` fails with `reason`, and each of `dependentChecks` is skipped with it. */
function buildUnreachableResults(
  [check, ...dependentChecks]: readonly [string, ...string[]],
  reason: string,
  error: unknown,
  remedy: string,
): ServerResults {
  const results = [
    { check, ...buildFailure(reason, getErrorMessage(error), remedy) },
    ...dependentChecks.map((name) => ({ check: name, ...buildSkip(reason, `the ${check} check failed`) })),
  ];
  return { isReachable: false, results };
}

async function checkDaemon(
  serviceAccount: string | undefined,
  context: CheckContext,
): Promise<CheckResult[]> {
  const { local, settings, signal } = context;
  let instances: DaemonInstance[] = [];
  const leaderResults = await runCheck('leader', signal, async () => {
    instances = await findDaemonInstances(await readLeadership(local, settings, context), context);
    return checkLeaders(instances, context);
  });
  const permissionResults = await runCheck('permissions', signal, async () => {
    if (instances.length === 0) return buildSkip('LeaderUnknown', 'the leader check did not finish');
    return (
      await Promise.all(instances.map((instance) => checkPermissions(instance, serviceAccount, context)))
    ).flat();
  });
  const stateResults = await runCheck('state', signal, () =>
    instances.some(({ leadership }) => leadership.state === 'Leading')
      ? checkStateConfigMap(context)
      : buildSkip('NoLeader', 'no daemon is known to lead'),
  );
  return [...leaderResults, ...permissionResults, ...stateResults];
}

export async function checkKubernetes(
  serviceAccount: string | undefined,
  context: CheckContext,
): Promise<ServerResults> {
  const { local, watched, signal } = context;
  try {
    await Promise.all([...new Set([local, watched])].map((kube) => kube.isServed(LEASES, { signal })));
  } catch (error) {
    signal.throwIfAborted();
    const checks = ['kubernetes', 'crds', 'leader', 'permissions', 'state', 'alerts'] as const;
    const remedy = 'Check --kubeconfig and --context, and that "kubectl get --raw /api" works.';
    return buildUnreachableResults(checks, 'KubernetesUnreachable', error, remedy);
  }
  const results = await Promise.all([
    runCheck('kubernetes', signal, () => buildPass('the API server responds')),
    runCheck('crds', signal, () => checkCrds(context)),
    checkDaemon(serviceAccount, context),
    runCheck('alerts', signal, () => checkAlerts(context)),
  ]);
  return { isReachable: true, results: results.flat() };
}

export async function checkManager(
  connect: () => Promise<ManagerClient>,
  signal: AbortSignal,
): Promise<ServerResults> {
  try {
    const manager = await connect();
    // Only the list of clusters needs Manager's database.
    const [version] = await Promise.all([manager.getVersion(signal), manager.listClusters(signal)]);
    const results = [
      { check: 'manager', ...buildPass(`Manager ${version} responds`) },
      ...(await runCheck('version', signal, () => checkManagerVersion(version))),
    ];
    return { isReachable: true, results };
  } catch (error) {
    signal.throwIfAborted();
    const remedy =
      'Check that Manager and its own database run, and that --manager-url is its address and ends in /api/v1.';
    return buildUnreachableResults(['manager', 'version'], 'ManagerUnreachable', error, remedy);
  }
}
