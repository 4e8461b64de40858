import type { OwnerKind, TraitsByKind } from '../model/index.ts';
import { isOnlyObserved, type SourceKind, type SourceKinds } from './desired/source-kind.ts';

const getControllerName = (kind: OwnerKind): string => kind.toLowerCase();

/** The names that `--controllers` takes. */
export const listControllerNames = (kinds: readonly OwnerKind[]): string[] => [
  ...kinds.map(getControllerName),
  'healthcheck',
  'orphans',
  'inventory',
];

/** The settings that affect a plan. The daemon and the subcommands share them. Durations are in milliseconds. */
export interface PlanSettings {
  readonly kinds: SourceKinds;
  /** The traits of `kinds`, in the planner's format. */
  readonly traits: TraitsByKind;
  /** Where the state ConfigMap lives. */
  readonly namespace: string;
  readonly watchNamespace: string | undefined;
  /** Whether this shard reconciles a cluster object with these labels. */
  readonly selects: (labels: Readonly<Record<string, string>>) => boolean;
  readonly shard: string | undefined;
  /** The URL of the watched API server, when it is not the one that holds the state. */
  readonly remoteServer: string | undefined;
  readonly controllers: ReadonlySet<string>;
  readonly scyllaClusterMode: 'auto' | 'manage' | 'observe';
  readonly pruneUnmanaged: boolean;
  readonly orphanGracePeriod: number;
  /** Set only while the ExternalSecretStores gate is on. */
  readonly secretStoreDir: string | undefined;
  /** Where drills may run. Undefined for wherever objects are watched. */
  readonly drillNamespaces: readonly string[] | undefined;
  readonly managerWriteTimeout: number;
}

export interface ControllerSettings extends PlanSettings {
  readonly concurrentSyncs: number;
  readonly syncTimeout: number;
  readonly resyncPeriod: number;
  /**
   * Overrides the informers' watch timeout, and raises to it the maximum backoff for an observed kind that is not
   * installed. It has no flag, since a longer watch hides a dead connection for longer.
   */
  readonly minWatchSeconds?: number;
  readonly pollInterval: number;
  readonly minPollInterval: number;
  readonly maxReconcileRate: number;
  readonly readinessPollInterval: number;
  readonly healthcheckInterval: number;
  readonly healthcheckConcurrentSyncs: number;
  readonly inventoryInterval: number;
  readonly serverSideApply: boolean;
}

/** The kinds that `--controllers` leaves on. */
export function getWatchedKinds({ kinds, controllers }: PlanSettings): SourceKind[] {
  return Object.values(kinds).filter(({ resource }) => controllers.has(getControllerName(resource.kind)));
}

/** The watched kinds that we stop managing, and only observe, once scylla-operator 1.18 or later is installed. */
export function getKindsDeferredToOperator(settings: PlanSettings): SourceKind[] {
  if (settings.scyllaClusterMode !== 'auto') return [];
  return getWatchedKinds(settings).filter((kind) => kind.traits.operatorMayManage && !isOnlyObserved(kind));
}

export const shouldProbeForOperator = (settings: PlanSettings): boolean =>
  getKindsDeferredToOperator(settings).length > 0;
