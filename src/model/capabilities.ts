/**
 * What each Manager version supports.
 *
 * A development build reports no version number (it reports `Snapshot`). The controller relies on none of its
 * capabilities, but never rejects it, or warns about it, as too old.
 */

/** The first Manager release that has each capability. */
export const CAPABILITY_VERSIONS = {
  /** Older releases drop labels, so our clusters and tasks could not be distinguished from others. */
  labels: '3.3.1',
  /** Older releases check that the snapshot exists only in the first run of a table restore. */
  restoreChecksEveryRun: '3.5.0',
  /** Older releases give the same tag to snapshots of different clusters that start in the same second. */
  uniqueSnapshotTags: '3.5.1',
  /** Manager reports the task type that a suspension allows. */
  suspensionDetails: '3.6.0',
  /** Older releases ignore Alternator keys, and interpret a request to remove them as deleting the cluster. */
  alternatorCredentials: '3.7.0',
  /** Manager returns the schema that is stored with a snapshot. */
  snapshotSchema: '3.7.0',
  /** Older releases connect to the nodes for every update of a cluster, even if its address and token are unchanged. */
  updatesClusterOffline: '3.7.0',
  /** A resume can start the runs that became due during the suspension. */
  startsMissedRuns: '3.8.0',
  /** Older releases take a list as a repeated parameter. Newer ones split the first at commas, and drop the repeats. */
  commaSeparatedLists: '3.9.1',
  /** Older releases treat a disabled task's snapshots as those of an unknown task. */
  keepsDisabledRetention: '3.11.0',
  /** Older releases repair a vnode table below `small_table_threshold` on one replica set only. */
  repairsSmallTablesFully: '3.12.1',
} as const;

export type Capabilities = Readonly<Record<keyof typeof CAPABILITY_VERSIONS, boolean>>;

/** Returns a number that orders releases, or NaN for a development build, for which every comparison is false. */
function parseVersion(version: string): number {
  const [, major, minor, patch = '0'] = /^v?(\d+)\.(\d+)(?:\.(\d+))?/.exec(version) ?? [];
  return Number(major) * 1e6 + Number(minor) * 1e3 + Number(patch) || NaN;
}

const PARSED_VERSIONS = Object.entries(CAPABILITY_VERSIONS).map(
  ([name, since]) => [name, parseVersion(since)] as const,
);

/** The capabilities that the controller may rely on. */
export function getCapabilities(version: string): Capabilities {
  const parsed = parseVersion(version);
  return Object.fromEntries(PARSED_VERSIONS.map(([name, since]) => [name, parsed >= since])) as Capabilities;
}

/** The condition for rejecting `version`, or warning about it, as too old. */
export function isReleaseBefore(version: string, since: string): boolean {
  return parseVersion(version) < parseVersion(since);
}
