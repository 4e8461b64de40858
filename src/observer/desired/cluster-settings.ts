/** Merges a cluster's object and its config into one `ClusterSettings`. The config takes precedence. */
import { ANNOTATIONS, formatFieldProblem } from '../../api/names.ts';
import type { KubeObject } from '../../clientset/types.ts';
import {
  type ClusterSettings,
  readMetadataSettings,
  type SettingsOverrides,
} from '../../model/cluster-settings.ts';
import {
  type BlockingReason,
  type ConfigRef,
  type Labels,
  type Owner,
  STATE_CONFIG_MAP_NAME,
} from '../../model/index.ts';
import { describeOwner } from '../../model/names.ts';
import { getConfigUsageKey } from '../../state/config-usage.ts';
import { compareStrings } from '../../util/format.ts';
import type { PlanSettings } from '../settings.ts';
import type { ClusterKind, ConfigKind, SourceKinds } from './source-kind.ts';
import { type SourceObject, type ValidatedCluster, type ValidatedSource, validateSource } from './source.ts';

/** The translation of one config. */
export interface ClusterConfig {
  readonly owner: Owner;
  readonly labels: Labels;
  /** Empty if `error` is set. */
  readonly overrides: SettingsOverrides;
  readonly error: BlockingReason | undefined;
}

/** The configs that are in effect for one cluster. */
export interface ConfigState {
  readonly configs: readonly ClusterConfig[];
  /** Set if configs are in use and cannot be read. `configs` is then stale or empty. */
  readonly readError?: BlockingReason;
}

/** Cached objects are immutable, and their settings are read for every selection. */
const configCache = new WeakMap<KubeObject, ClusterConfig>();
const ownSettingsCache = new WeakMap<KubeObject, ClusterSettings>();

export function translateConfig<T extends SourceObject>(kind: ConfigKind<T>, config: T): ClusterConfig {
  return configCache.getOrInsertComputed(config, () => {
    const { owner, errors } = validateSource(kind, config);
    const labels = config.metadata.labels ?? {};
    if (errors.length === 0) return { owner, labels, overrides: kind.translate(config), error: undefined };
    const message = `${describeOwner(owner)} is invalid: ${errors.map(formatFieldProblem).join('; ')}`;
    return { owner, labels, overrides: {}, error: { reason: 'InvalidSpec', message } };
  });
}

/** Translates those of `objects` that are configs. */
export function translateConfigs(kinds: SourceKinds, objects: readonly SourceObject[]): ClusterConfig[] {
  return objects.flatMap((object) => {
    const kind = kinds[object.kind];
    return kind?.role === 'config' ? translateConfig(kind, object) : [];
  });
}

const getConfigKindName = (kinds: SourceKinds): string | undefined =>
  Object.values(kinds).find(({ role }) => role === 'config')?.resource.kind;

/** `referrers` are the objects that refer to one cluster. */
export function findConfigRef(kinds: SourceKinds, referrers: readonly SourceObject[]): ConfigRef | undefined {
  const kind = getConfigKindName(kinds);
  return kind === undefined
    ? undefined
    : { kind, name: referrers.find((object) => object.kind === kind)?.metadata.name };
}

/** The `readError` of an installation that has had configs, and now cannot list them. */
export function buildConfigReadError({ kinds, namespace, shard }: PlanSettings): BlockingReason {
  return {
    reason: 'SyncFailed',
    message:
      `${getConfigKindName(kinds)}s are in use and cannot be listed: check their CRD, the RBAC rules and --controllers. If none is ` +
      `left, remove the entry ${getConfigUsageKey(shard)} from ConfigMap ${namespace}/${STATE_CONFIG_MAP_NAME}`,
  };
}

function findConfigError(configs: readonly ClusterConfig[]): BlockingReason | undefined {
  if (configs.length < 2) return configs[0]?.error;
  const names = configs.map(({ owner }) => describeOwner(owner)).join(' and ');
  return { reason: 'Conflict', message: `${names} refer to the same cluster: delete all but one` };
}

/**
 * If the configs are invalid, duplicated or unreadable, the result has `error`, and the labels of the oldest config, so
 * that the cluster stays in its shard.
 */
export function resolveClusterSettings(
  kind: Pick<ClusterKind, 'getSpecSettings'>,
  cluster: KubeObject,
  { configs, readError }: ConfigState,
): ClusterSettings {
  const ownSettings = ownSettingsCache.getOrInsertComputed(cluster, () => ({
    ...readMetadataSettings(cluster.metadata),
    ...kind.getSpecSettings?.(cluster as SourceObject),
  }));
  if (configs.length === 0 && !readError) return ownSettings;
  const sortedConfigs = configs.toSorted(
    ({ owner: a }, { owner: b }) => a.createdAt - b.createdAt || compareStrings(a.name, b.name),
  );
  const [config] = sortedConfigs;
  const labels = { ...ownSettings.labels, ...config?.labels };
  const error = readError ?? findConfigError(sortedConfigs);
  if (!error) return { ...ownSettings, ...config?.overrides, labels };
  // A snapshot hold is written despite `error`, so a paused config must still prevent that write.
  const paused = ownSettings.paused || configs.some(({ owner }) => owner.paused);
  // An opt-out starts a cleanup, and a deletion policy or scratch mark is recorded for one.
  return {
    ...ownSettings,
    labels,
    error,
    paused,
    register: true,
    deletionPolicy: undefined,
    scratch: undefined,
  };
}

/** An invalid annotation is no error once a config overrides it, since removing it would restart the Pods. */
export function toValidatedCluster(
  { owner: { scratch, ...owner }, errors, warnings }: ValidatedSource,
  cluster: KubeObject,
  settings: ClusterSettings,
  { configs }: ConfigState,
): ValidatedCluster {
  const overriddenKeys: unknown[] = Object.entries(ANNOTATIONS).flatMap(([name, key]) =>
    configs.some(({ overrides }) => name in overrides) ? key : [],
  );
  return {
    owner: {
      ...owner,
      paused: settings.paused || cluster.metadata.deletionTimestamp !== undefined,
      ...(settings.scratch && { scratch: true }),
    },
    settings,
    errors: errors.filter(({ path }) => !overriddenKeys.includes(path.at(-1))),
    warnings,
  };
}
