/** Checks that a recovery file would find the snapshots of every cluster. */
import { getBuckets } from '../../backup/snapshot.ts';
import { formatCount } from '../../util/format.ts';
import type { Fleet } from '../fleet.ts';
import { type LiveSource, readLiveSources } from '../recovery/export.ts';
import type { RecoveryEntry } from '../recovery/file.ts';
import { matchEntries } from '../recovery/targets.ts';
import {
  buildFailure,
  buildWarning,
  type CheckResult,
  type Finding,
  formatList,
  runCheck,
  withDefaultPass,
} from './check.ts';

const EXPORT_REMEDY = 'Run "recovery export" again, with --priorities-from, and replace the copy off site.';

/** What `entry` lacks. An ID or a bucket that only `entry` has does no harm. */
function describeDifference(
  { name, clusterIds, buckets }: LiveSource,
  entry: RecoveryEntry | undefined,
): string[] {
  if (!entry) return [`${name} is missing`];
  const knownBuckets = getBuckets(entry.buckets ?? []);
  const missingItems = [
    ...clusterIds.filter((id) => !entry.clusterIds.includes(id)).map((id) => `the ID ${id}`),
    ...buckets.filter((bucket) => !knownBuckets.includes(bucket)).map((bucket) => `the bucket ${bucket}`),
  ];
  return missingItems.length > 0 ? [`${name} lacks ${missingItems.join(' and ')}`] : [];
}

/** `isWholeFleet` is false if `keys` are filtered, in which case an entry without a cluster is expected. */
export function checkRecoveryFile(
  fleet: Fleet,
  { keys, isWholeFleet }: { readonly keys: readonly string[]; readonly isWholeFleet: boolean },
  entries: readonly RecoveryEntry[],
  signal: AbortSignal,
): Promise<CheckResult[]> {
  return runCheck('recovery-file', signal, async () => {
    const { sources, errors } = await readLiveSources(fleet, keys, signal);
    const backedUpSources = sources.filter(({ buckets }) => buckets.length > 0);
    const targets = matchEntries(fleet, entries);
    const entriesByUid = new Map(
      targets.flatMap(({ entry, objects }) => objects.map(({ metadata }) => [metadata.uid, entry] as const)),
    );
    const differences = backedUpSources.flatMap((source) =>
      describeDifference(source, entriesByUid.get(source.owner.uid)),
    );
    const conflicts = targets.flatMap(({ entry, problems }) =>
      problems.map(({ message }) => `${entry.name}: ${message}`),
    );
    const removedNames = targets.filter(({ objects }) => objects.length === 0).map(({ entry }) => entry.name);

    const findings: Finding[] = [];
    if (differences.length > 0)
      findings.push(buildFailure('RecoveryFileStale', formatList(differences, '; '), EXPORT_REMEDY));
    if (conflicts.length > 0)
      findings.push(buildFailure('RecoveryFileConflict', formatList(conflicts, '; '), 'Edit the file.'));
    if (errors.length > 0) {
      const remedy = 'Fix that error, and run doctor again.';
      findings.push(buildWarning('RecoveryFileUnchecked', formatList(errors, '; '), remedy));
    }
    if (isWholeFleet && removedNames.length > 0) {
      const message = `no cluster has the name of ${formatList(removedNames)}`;
      findings.push(buildWarning('RecoveryTargetNotFound', message, 'Create them, or export again.'));
    }
    return withDefaultPass(findings, `it is current for ${formatCount(backedUpSources.length, 'cluster')}`);
  });
}
