/** Checks that a daemon leads, and finds the daemon's Pods. */
import { getIfExists, hasStatusCode } from '../../clientset/api-error.ts';
import { CONFIG_MAPS, type KubeObject, type Resource } from '../../clientset/types.ts';
import { listOnce } from '../../informers/pager.ts';
import { getLeaseName } from '../../leaderelection/lock.ts';
import { STATE_CONFIG_MAP_NAME } from '../../model/index.ts';
import { getLeaderHostname, type Leadership } from '../leadership.ts';
import {
  buildFailure,
  buildPass,
  buildSkip,
  buildWarning,
  type CheckContext,
  type Finding,
  formatList,
} from './check.ts';

const CONTAINER_NAME = 'manager-controller';

interface Pod extends KubeObject {
  readonly spec?: {
    readonly serviceAccountName?: string;
    readonly containers?: readonly { readonly name: string; readonly args?: readonly string[] }[];
  };
  readonly status?: {
    readonly phase?: string;
    readonly containerStatuses?: readonly {
      readonly ready?: boolean;
      readonly state?: { readonly waiting?: { readonly reason?: string } };
    }[];
  };
}

const PODS: Resource<Pod> = { apiVersion: 'v1', kind: 'Pod', plural: 'pods' };

export interface DaemonPod {
  readonly name: string;
  readonly serviceAccount: string;
  /** Why it is not ready, such as `CrashLoopBackOff`. */
  readonly problem: string | undefined;
  /** The arguments that have the form `--name=value`, which the chart uses. */
  readonly flags: ReadonlyMap<string, string>;
}

/** A Lease, and the Pods that compete for it. */
export interface DaemonInstance {
  readonly leadership: Leadership;
  /** The leader's is first. Empty if the user may not list Pods, or the daemon runs elsewhere. */
  readonly pods: readonly DaemonPod[];
}

function toDaemonPod({ metadata, spec, status }: Pod): DaemonPod {
  const unready = status?.containerStatuses?.find(({ ready }) => !ready);
  const args = spec?.containers?.flatMap((container) => container.args ?? []) ?? [];
  return {
    name: metadata.name,
    serviceAccount: spec?.serviceAccountName ?? 'default',
    problem: unready
      ? (unready.state?.waiting?.reason ?? 'not ready')
      : status?.phase === 'Running'
        ? undefined
        : status?.phase,
    flags: new Map(
      args.flatMap((arg) => {
        const [, name, value = ''] = /^--([\w-]+)=(.*)$/s.exec(arg) ?? [];
        return name ? [[name, value] as const] : [];
      }),
    ),
  };
}

export async function findDaemonInstances(
  leaderships: readonly Leadership[],
  { local, settings: { namespace }, clock, signal }: CheckContext,
): Promise<DaemonInstance[]> {
  const pods = await listOnce(local.resource(PODS), { selection: { namespace }, clock }, signal).catch(
    (error: unknown) => {
      if (hasStatusCode(error, 403)) return [];
      throw error;
    },
  );
  const candidates = pods
    .filter(({ spec }) => spec?.containers?.some(({ name }) => name === CONTAINER_NAME))
    .map(toDaemonPod);
  return leaderships.map((leadership) => {
    const leaderName = getLeaderHostname(leadership);
    const leaderPods = pods.filter(({ metadata }) => metadata.name === leaderName).map(toDaemonPod);
    const otherPods = candidates.filter(
      ({ name, flags }) => name !== leaderName && flags.get('shard') === leadership.shard,
    );
    return { leadership, pods: [...leaderPods, ...otherPods] };
  });
}

function evaluateInstance({ leadership, pods }: DaemonInstance, namespace: string): Finding {
  const { state, shard, message } = leadership;
  if (state === 'Unknown') return buildSkip('LeaderUnknown', message);
  const [pod] = pods;
  const logsCommand = `kubectl -n ${namespace} logs ${pod?.name}`;
  if (state === 'Leading') {
    return pod?.name === getLeaderHostname(leadership) && pod.problem
      ? buildFailure('LeaderNotReady', `${message}, but its Pod is ${pod.problem}`, `Run: ${logsCommand}`)
      : buildPass(message);
  }
  if (pod) {
    const podStates = pods.map(({ name, problem }) => `Pod ${name} is ${problem ?? 'running'}`);
    const remedy = `Fix any failed permission check, then run: kubectl -n ${namespace} describe pod ${pod.name}; ${logsCommand}`;
    return buildFailure('NoLeader', `${message}; ${formatList(podStates)}`, remedy);
  }
  const alternative = shard
    ? `If shard ${shard} is retired, run: kubectl -n ${namespace} delete lease ${getLeaseName(shard)}`
    : 'If it runs in another namespace, pass --controller-namespace.';
  const remedy = `Install the chart, or scale up the Deployment that "kubectl -n ${namespace} get deployments" shows. ${alternative}`;
  return buildFailure('NoLeader', message, remedy);
}

export function checkLeaders(instances: readonly DaemonInstance[], { settings }: CheckContext): Finding[] {
  const findings = instances.map((instance) => evaluateInstance(instance, settings.namespace));
  if (instances.length === 1 || instances.every(({ leadership }) => leadership.shard)) return findings;
  const message = 'a daemon without --shard leads beside the shards, so two daemons may write to one cluster';
  return [...findings, buildWarning('UnshardedLeader', message, 'Uninstall the release that has no shard.')];
}

/** Our daemon creates the state ConfigMap when it first leads, and scylla-operator's controller never does. */
export async function checkStateConfigMap({ local, settings, signal }: CheckContext): Promise<Finding> {
  const { namespace } = settings;
  const title = `the ConfigMap ${namespace}/${STATE_CONFIG_MAP_NAME}`;
  if (await getIfExists(local.resource(CONFIG_MAPS), { namespace, name: STATE_CONFIG_MAP_NAME }, signal))
    return buildPass(`${title} exists`);
  return buildFailure(
    'StateMissing',
    `${title} does not exist, so the leader cannot create it or is scylla-operator's own controller`,
    `Fix any failed permission check. If the old controller leads, run: kubectl -n ${namespace} scale deployment scylla-manager-controller --replicas=0`,
  );
}
