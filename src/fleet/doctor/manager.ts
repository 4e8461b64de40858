/** Checks Manager's version against the known faults of its releases. */
import { CAPABILITY_VERSIONS, getCapabilities, isReleaseBefore } from '../../model/capabilities.ts';
import { buildFailure, buildSkip, buildWarning, type Finding, withDefaultPass } from './check.ts';

/** The faults that can cost data, each with the first release that fixes it. */
const KNOWN_FAULTS = [
  {
    reason: 'SharedSnapshotTags',
    fixedIn: CAPABILITY_VERSIONS.uniqueSnapshotTags,
    effect:
      'gives one tag to backups of two clusters that start in the same second, so neither can be restored from a shared bucket',
  },
  {
    reason: 'DisabledBackupsPurged',
    fixedIn: CAPABILITY_VERSIONS.keepsDisabledRetention,
    effect: "purges a disabled backup's snapshots after 30 days, whatever its retention",
  },
  {
    reason: 'SmallTablesNotRepaired',
    fixedIn: '3.12.1',
    effect: 'repairs a vnode table below smallTableThreshold on one replica set only, and reports success',
  },
  {
    reason: 'TruncatedListings',
    fixedIn: '3.13.0',
    effect: 'takes an interrupted bucket listing for a complete one, in restores, purges and validations',
  },
  {
    reason: 'ResumedBackupLacksSchema',
    fixedIn: '3.13.0',
    effect: 'stores no schema for a backup that is resumed at an early stage',
  },
];

export function checkManagerVersion(version: string): Finding[] {
  const { labels } = CAPABILITY_VERSIONS;
  const buildRemedy = (release: string): string => `Upgrade Manager and its agents to ${release} or later.`;
  if (isReleaseBefore(version, labels)) {
    const message = `Manager ${version} drops labels, so the daemon cannot tell which clusters and tasks it owns`;
    return [buildFailure('ManagerTooOld', message, buildRemedy(labels))];
  }
  if (!getCapabilities(version).labels)
    return [buildSkip('UnknownVersion', `${version} is not a release number`)];
  const findings = KNOWN_FAULTS.filter(({ fixedIn }) => isReleaseBefore(version, fixedIn)).map(
    ({ reason, fixedIn, effect }) =>
      buildWarning(reason, `Manager ${version} ${effect}`, buildRemedy(fixedIn)),
  );
  return withDefaultPass(
    findings,
    `no later release is known to fix a fault of Manager ${version} that costs data`,
  );
}
