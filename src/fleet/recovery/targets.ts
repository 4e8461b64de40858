/** Matches the entries of a recovery file with the cluster objects to restore into. */
import { getObjectKey } from '../../informers/store.ts';
import { formatKey } from '../../model/names.ts';
import type { SourceObject } from '../../observer/desired/source.ts';
import { formatDidYouMean, quote } from '../../util/text.ts';
import type { Fleet } from '../fleet.ts';
import { matchesReference, parseObjectReference } from '../object-names.ts';
import type { RecoveryEntry } from './file.ts';

/** Why a cluster is not restored. `reason` is a stable identifier for scripts. */
export interface RecoveryProblem {
  readonly reason: string;
  readonly message: string;
}

export interface RecoveryTarget {
  readonly entry: RecoveryEntry;
  /** The objects that have the entry's name. Several may request one name in Manager. */
  readonly objects: readonly SourceObject[];
  /** Conflicts with other entries of the file. */
  readonly problems: readonly RecoveryProblem[];
}

export interface TargetFilter {
  /** If empty, every entry matches. */
  readonly clusterNames: readonly string[];
  readonly namespace: string | undefined;
}

/** Returns a lookup by name in Manager or, failing that, by `namespace/name`. It ignores `-l`. */
function createObjectLookup({ objectIndex }: Fleet): (name: string) => SourceObject[] {
  const objects = objectIndex.listSelected().filter((item) => objectIndex.getKind(item).role === 'cluster');
  const byManagerName = Map.groupBy(objects, (object) => formatKey(objectIndex.getKey(object)));
  const byObjectName = Map.groupBy(objects, getObjectKey);
  return (name) => byManagerName.get(name) ?? byObjectName.get(name) ?? [];
}

/** Compares all entries, so that restoring them one at a time does not hide a conflict. */
export function matchEntries(fleet: Fleet, entries: readonly RecoveryEntry[]): RecoveryTarget[] {
  const findObjects = createObjectLookup(fleet);
  const getTargetKey = ({ name }: RecoveryEntry): unknown => findObjects(name)[0] ?? name;
  const entriesByTarget = Map.groupBy(entries, getTargetKey);
  const entriesById = new Map<string, RecoveryEntry[]>();
  for (const entry of entries) for (const id of entry.clusterIds) entriesById.getOrInsert(id, []).push(entry);

  return entries.map((entry) => {
    const findOther = (group: readonly RecoveryEntry[] = []): RecoveryEntry | undefined =>
      group.find((other) => other !== entry);
    const problems = entry.clusterIds.flatMap((id) => {
      const other = findOther(entriesById.get(id));
      const message = `the file also gives its cluster ID ${id} to ${other?.name}; remove it from one of them`;
      return other ? { reason: 'DuplicateSource', message } : [];
    });
    if (findOther(entriesByTarget.get(getTargetKey(entry)))) {
      const message = 'the file has several entries for this cluster; keep one, or rename the others';
      problems.push({ reason: 'DuplicateTarget', message });
    }
    return { entry, objects: findObjects(entry.name), problems };
  });
}

/** A name without a namespace matches in every namespace. */
function matchesName({ entry, objects }: RecoveryTarget, clusterName: string): boolean {
  const reference = parseObjectReference(clusterName);
  return (
    entry.name.endsWith(`/${clusterName}`) ||
    entry.clusterIds.includes(clusterName) ||
    objects.some((object) => matchesReference(object, reference, undefined))
  );
}

/** Throws unless `clusterName` matches the entries of exactly one name. */
function findTargets(targets: readonly RecoveryTarget[], clusterName: string): RecoveryTarget[] {
  const exactMatches = targets.filter(({ entry }) => entry.name === clusterName);
  const matches =
    exactMatches.length > 0 ? exactMatches : targets.filter((item) => matchesName(item, clusterName));
  const names = [...new Set(matches.map(({ entry }) => entry.name))];
  if (names.length === 1) return matches;
  if (names.length > 1)
    throw new Error(`${quote(clusterName)} names several clusters; say ${names.join(' or ')}`);
  const hint = formatDidYouMean(
    clusterName,
    targets.map(({ entry }) => entry.name),
  );
  throw new Error(`no selected cluster of the file is named ${quote(clusterName)}${hint}`);
}

/**
 * The entries that match `filter` and the fleet's `-l`, highest priority first. An entry without an object has no
 * labels, so `-l` cannot rule it out, and it is kept.
 */
export function selectTargets(
  fleet: Fleet,
  entries: readonly RecoveryEntry[],
  { clusterNames, namespace }: TargetFilter,
): RecoveryTarget[] {
  const targets = matchEntries(fleet, entries).filter(({ entry, objects }) =>
    objects.length > 0
      ? objects.some((object) => fleet.objectFilter.matches(object))
      : namespace === undefined || entry.name.startsWith(`${namespace}/`),
  );
  const namedTargets = new Set(clusterNames.flatMap((name) => findTargets(targets, name)));
  return targets
    .filter((target) => clusterNames.length === 0 || namedTargets.has(target))
    .sort((a, b) => (b.entry.priority ?? 0) - (a.entry.priority ?? 0));
}
