/** Shared fixture values for a World's objects. */

export const HOST = '192.0.2.1';
export const TOKEN = 'token-of-vm';
/** For `sctool.addCluster`: the same database as the one that `putManagerCluster` declares. */
export const SAME_DATABASE = { host: HOST, auth_token: TOKEN };
export const clusterRef = { kind: 'ManagerCluster', name: 'vm' };
export const location = ['s3:backups'];
/** Lets a restore of tables start without a confirmation. */
export const notAfter = '2099-01-01T00:00:00Z';
/** The source of a snapshot that was seeded without a cluster ID. */
export const SEEDED_SOURCE = { clusterId: '00000000-0000-0000-0000-000000000000' };

/** A ScyllaCluster's backup entry that runs each day at 2:00. */
export const DAILY = { name: 'daily', cron: '0 2 * * *', location };

/** A ScyllaCluster's entries. They run each July, so a test can skip weeks of January without meeting a run. */
export const BACKUP = { name: 'backup', cron: '0 2 1 7 *', location, retention: 24 };
export const REPAIR = { name: 'repair', cron: '0 4 1 7 *' };
export const YEARLY_ENTRIES = { backups: [BACKUP], repairs: [REPAIR] };

/** The spec of a ManagerTask that runs when `BACKUP` does. */
export function buildYearlySpec(section, spec = {}) {
  const work = section === 'backup' ? { location, retention: BACKUP.retention } : {};
  return { schedule: { cron: BACKUP.cron }, [section]: work, ...spec };
}

/** The same in Manager's terms, for `sctool.addTask`. */
export function buildYearlyFields(type, fields = {}) {
  const properties = type === 'repair' ? {} : { location };
  if (type === 'backup') properties.retention = BACKUP.retention;
  return { type, schedule: { cron: BACKUP.cron }, properties, ...fields };
}

/** Metadata with these annotations, whose keys are without our prefix. */
export const buildAnnotatedMetadata = (values) => ({
  annotations: Object.fromEntries(
    Object.entries(values).map(([key, value]) => [`manager-controller.io/${key}`, value]),
  ),
});

/** `c0`, `c1` and so on. */
export const generateNames = (count, prefix = 'c') =>
  Array.from({ length: count }, (_, index) => `${prefix}${index}`);
