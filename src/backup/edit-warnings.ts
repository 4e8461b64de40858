/** Describes the effect of a backup edit on snapshots, for `plan`, the webhook and the `SnapshotsAtRisk` Event. */
import { quote } from '../util/text.ts';
import { findCoverageGaps } from './coverage.ts';
import { evaluateBackupEdit, findScheduleRisk, formatPurgeRisk } from './purge-risk.ts';
import { type BackupSettings, isRecurring, takesSnapshots } from './retention-span.ts';
import { formatRetention, getRetention, shortensRetention } from './retention.ts';
import { getTaskLocations } from './snapshot.ts';

function describeShorterCoverage(before: BackupSettings, after: BackupSettings): string | undefined {
  if (!shortensRetention(before.properties, after.properties))
    return findScheduleRisk(before, after)?.description;
  const [from, to] = [before, after].map(({ properties }) => formatRetention(getRetention(properties)));
  return `retention gets shorter, from ${from} to ${to}, so the next backup purges snapshots that are kept now`;
}

function describeNarrowings(before: BackupSettings, after: BackupSettings): string[] {
  const [old, next] = [before.properties, after.properties];
  const excluded = [
    ...findCoverageGaps(old, next).map((gap) =>
      gap === 'tables' ? 'some keyspaces or tables' : 'some datacenters',
    ),
    ...(next.skip_schema === true && old.skip_schema !== true ? ['the schema'] : []),
  ];
  return excluded.map(
    (description) =>
      `new snapshots may leave out ${description}, and retention continues to purge the older, fuller ones`,
  );
}

/** By datacenter. The empty name is for all those that have no location of their own. */
function getBucketsByDatacenter(backup: BackupSettings): Map<string, string> {
  const segments = getTaskLocations(backup).map((location) => location.split(':'));
  return new Map(segments.map((item) => [item.slice(0, -2).join(':'), item.slice(-2).join(':')]));
}

function describeLocationChange(before: BackupSettings, after: BackupSettings): string | undefined {
  const [old, next] = [getBucketsByDatacenter(before), getBucketsByDatacenter(after)];
  for (const dc of [...old.keys(), ...next.keys()]) {
    const [from, to] = [old.get(dc) ?? old.get(''), next.get(dc) ?? next.get('')];
    if (from !== undefined && to !== undefined && from !== to)
      return `it moves from ${quote(from)} to ${quote(to)}; the snapshots taken so far stay behind, and a restore of one must name the old location`;
  }
  return undefined;
}

/** Each way in which the edit shortens the time that kept snapshots cover, narrows the backup or moves it. */
export function getBackupEditWarnings(before: BackupSettings, after: BackupSettings): string[] {
  return [
    describeShorterCoverage(before, after),
    ...(takesSnapshots(before) && takesSnapshots(after) ? describeNarrowings(before, after) : []),
    takesSnapshots(before) && !takesSnapshots(after) && 'it will only purge, and take no more snapshots',
    isRecurring(before.timing) &&
      !isRecurring(after.timing) &&
      'it loses its schedule, so it will not run again',
    describeLocationChange(before, after),
  ].filter((warning) => typeof warning === 'string');
}

/** What the purge gate blocks of an owner's edit if Manager has `before`, then the warnings about the rest. */
export function previewBackupEdit(
  before: BackupSettings,
  after: BackupSettings,
  { isEntry = false } = {},
): string[] {
  const { properties, retentionRisk, scheduleRisk } = evaluateBackupEdit({
    current: before,
    declared: after,
    previousRetention: getRetention(before.properties),
    isEntry,
  });
  return [
    ...[scheduleRisk, retentionRisk].filter((risk) => risk !== undefined).map(formatPurgeRisk),
    ...getBackupEditWarnings(before, { properties, timing: (scheduleRisk ? before : after).timing }),
  ];
}
