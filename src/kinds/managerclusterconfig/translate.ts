import { parseInterval } from '../../api/annotations.ts';
import { ANNOTATIONS } from '../../api/names.ts';
import { readMetadataSettings, type SettingsOverrides } from '../../model/cluster-settings.ts';
import { unwrapValidated } from '../../observer/desired/source.ts';
import { translateSharedFields } from '../cluster-fields.ts';
import { toLegalHolds } from '../snapshot-holds.ts';
import type { ManagerClusterConfig } from './schema.ts';

/** The annotations of a config that act on its cluster, besides `paused`. The other settings are fields. */
export const CONFIG_ANNOTATIONS = ['adopt', 'pollInterval', 'suspendUntil', 'confirmPurge'] as const;

function translateAnnotations({ metadata }: ManagerClusterConfig): SettingsOverrides {
  const settings = readMetadataSettings(metadata);
  const presentNames = (['paused', ...CONFIG_ANNOTATIONS] as const).filter(
    (name) => metadata.annotations?.[ANNOTATIONS[name]] !== undefined,
  );
  return {
    ...Object.fromEntries(presentNames.map((name) => [name, settings[name]])),
    ...(presentNames.includes('adopt') && { adoptAttempt: settings.adoptAttempt }),
  };
}

/** Returns only the settings that a valid `config` declares, so the cluster's annotations supply the others. */
export function translateManagerClusterConfig(config: ManagerClusterConfig): SettingsOverrides {
  const { register, gcGrace, scratch, backupsRequired } = config.spec;
  const fields: SettingsOverrides = {
    ...translateSharedFields(config.spec),
    register,
    gcGrace: gcGrace === undefined ? undefined : unwrapValidated(parseInterval(gcGrace)),
    scratch,
    backupsRequired,
    legalHolds: toLegalHolds(config.spec.snapshotHolds),
  };
  return {
    ...translateAnnotations(config),
    ...Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)),
  };
}
