/**
 * Records that a shard has seen cluster configs. When they cannot be listed after a restart, only this entry tells an
 * installation that depends on them from one that never had the CRD or the permission.
 */
import type { StateSection } from './section.ts';

export const getConfigUsageKey = (shard: string | undefined): string =>
  shard === undefined ? 'uses-cluster-configs' : `uses-cluster-configs.${shard}`;

export const CONFIG_USAGE_SECTION: StateSection<boolean> = {
  parse: (configMap, { shard }) => configMap?.data?.[getConfigUsageKey(shard)] !== undefined,
  reduce: (usesConfigs, changes) => ({ value: changes.usesConfigs ?? usesConfigs, applied: {} }),
  serialize: (usesConfigs, { shard }) => ({ [getConfigUsageKey(shard)]: usesConfigs ? 'true' : null }),
};
