/** Faults that have a duration or occur between calls, including etcd rollbacks. Per-call faults are in network.ts. */
import { CONFIG_MAPS } from '../../src/clientset/types.ts';
import { DAY, MINUTE, SECOND } from '../../src/util/time.ts';
import { CONTROLLER_NAMESPACE, type SimulationContext } from './context.ts';
import type { Installation } from './installation.ts';
import { MAX_FAULT_DELAY, type NetworkState } from './network.ts';
import type { SeededRandom } from './seeded-random.ts';

/**
 * Backs up etcd, and returns a function that restores the backup. Returns undefined until the installation has stored
 * its identity.
 */
export function backUpEtcd(context: SimulationContext, networkState: NetworkState): (() => void) | undefined {
  const { kube, history, clock } = context;
  if (kube.list(CONFIG_MAPS, CONTROLLER_NAMESPACE).length === 0) return undefined;
  context.addTrace('fault', 'etcd is backed up');
  const restore = kube.backUp();
  const takenAt = clock.monotonic();
  const savedVersions = history.listLive();
  return () => {
    context.addTrace('fault', 'etcd is rolled back');
    context.incrementCounter('etcd rollback');
    const revision = context.revision + 1;
    restore();
    context.restoredEtcdBackupTimes.push(takenAt);
    context.epoch = { offset: revision - kube.version, began: clock.monotonic() };
    history.rollBackTo(savedVersions, revision, clock.monotonic());
    // The API server is stopped meanwhile.
    networkState.kubeDown = true;
    clock.after(
      context.createRng(`rollback ${revision}`).nextInt(0, 15 * SECOND),
      () => (networkState.kubeDown = false),
    );
  };
}

const STREAMS = [
  'scyllaclusters',
  'managerclusters',
  'managertasks',
  'managerrestores',
  'secrets',
  'operator secrets',
] as const;

/** Makes some backups fail, temporarily or permanently. */
function failBackups({ manager, clock }: SimulationContext, rng: SeededRandom): void {
  const nameSuffix = rng.pick(['-a', '-b', '-x', '-y', '-p', '']);
  const removeFailureRule = manager.failRuns(
    ({ type, name }) => type === 'backup' && name.endsWith(nameSuffix),
    'disk full',
  );
  if (rng.nextBoolean(0.5)) clock.after(rng.nextInt(MINUTE, 5 * MINUTE), removeFailureRule);
}

/** The skew is reset after `ms`, since a permanent ManagerClockSkewed alert would mask every missing alert. */
function skewManagerClock(context: SimulationContext, skewMs: number, ms: number): void {
  context.manager.clockSkew = skewMs;
  context.clock.after(ms, () => {
    if (context.manager.clockSkew !== 0) context.addTrace('fault', "Manager's clock skew ends");
    context.manager.clockSkew = 0;
  });
}

export function injectRandomFault(
  { context, networkState, replicas }: Installation,
  rng: SeededRandom,
): void {
  const { kube, manager, clock, variants } = context;
  const leader = rng.pick(replicas.filter(({ isLeader: leading }) => leading)) ?? rng.pick(replicas);
  const ms = rng.nextInt(2 * SECOND, MAX_FAULT_DELAY);
  const stream = rng.pick<string>([
    ...STREAMS,
    ...(variants.has('policies') ? ['managerpolicies'] : []),
    ...(variants.has('configs') ? ['managerclusterconfigs'] : []),
  ]);
  const skewMs = rng.pick([DAY, 10 * MINUTE, -10 * MINUTE, 20 * SECOND]);
  const list = rng.pick(['clusters', 'tasks', 'tasks', 'history']);
  const emptyListFault = { until: clock.monotonic() + ms / 2, body: rng.pick(['null', '[]'] as const) };
  const startOutage = (flag: 'managerDown' | 'kubeDown'): void => {
    networkState[flag] = true;
    if (flag === 'kubeDown') kube.resetWatches();
    clock.after(ms, () => {
      networkState[flag] = false;
      context.addTrace('fault', 'the outage ends');
    });
  };
  const buildFaultAction = (
    weight: number,
    name: string,
    inject: () => unknown,
    detail = '',
  ): [number, () => void] => [
    weight,
    () => {
      context.incrementCounter(name);
      context.addTrace('fault', `${name} ${detail}`);
      inject();
    },
  ];
  rng.runBiasedAction([
    buildFaultAction(2, 'cut watches', () => kube.resetWatches()),
    buildFaultAction(2, 'compacted history', () => (kube.resetWatches(), kube.compact())),
    buildFaultAction(2, 'silent watches', () => kube.stallWatches()),
    buildFaultAction(
      5,
      'stale cache',
      () => networkState.stalledUntil.set(stream, clock.monotonic() + ms),
      `of ${stream}, ${ms} ms`,
    ),
    buildFaultAction(1, 'API server outage', () => startOutage('kubeDown')),
    buildFaultAction(2, 'Manager outage', () => startOutage('managerDown')),
    buildFaultAction(2, 'Manager restart', () => manager.restart()),
    buildFaultAction(2, 'Manager wipe', () => manager.wipe()),
    buildFaultAction(1, 'SIGKILL', () => leader?.kill()),
    buildFaultAction(1, 'SIGTERM', () => leader?.terminate()),
    buildFaultAction(2, 'paused leader', () => leader?.pause(ms)),
    buildFaultAction(2, 'failing backups', () => failBackups(context, rng)),
    buildFaultAction(
      variants.has('skew') ? 6 : 0,
      'Manager clock skew',
      () => skewManagerClock(context, skewMs, 3 * ms),
      `${skewMs} ms`,
    ),
    buildFaultAction(
      variants.has('empty') ? 10 : 0,
      'empty lists',
      () => networkState.emptyListFaults.set(list, emptyListFault),
      `of ${list}, ${ms / 2} ms`,
    ),
  ]);
}
