/** Selects a snapshot by time. It does no I/O itself: its caller supplies the evidence, which it requests lazily. */
import type { PassedOverSnapshot, SnapshotSelection } from '../model/index.ts';
import { getGlobs, getTableGlobs } from '../tasktypes/glob-match.ts';
import { narrowsSelection } from '../tasktypes/glob-selection.ts';
import { formatTimestamp } from '../util/time.ts';
import { buildRejection, groupIdsByDatabase, type SnapshotChoice } from './choose-snapshot.ts';
import { type CoverageRequest, formatNames, GapFinder, type SnapshotEvidence } from './snapshot-gaps.ts';
import { listUserTables, type Snapshot, type SnapshotSource } from './snapshot.ts';

/** Keeps a restore's status small beside a frequent backup. */
const MAX_PASSED_OVER = 10;

/** What the chosen `snapshot` has of the request, and what it lacks although no other snapshot is better. */
async function describeCoverage(
  snapshot: Snapshot,
  gapFinder: GapFinder,
  request: CoverageRequest,
  evidence: SnapshotEvidence,
): Promise<Pick<SnapshotSelection, 'coverage' | 'warnings'>> {
  const { names } = await evidence.readTables(snapshot);
  const listAbsent = (tables: readonly string[]): string[] =>
    [...new Set(tables).difference(new Set(names))].filter(gapFinder.isRequested);
  const outline = await gapFinder.readOutline(snapshot);
  const omittedTables = listAbsent(outline?.tables ?? []);
  const taskGlobs = getGlobs(evidence.getTaskProperties(snapshot) ?? {}, 'keyspace');
  const mayOmitTables = !outline && narrowsSelection(getTableGlobs(request.keyspace), taskGlobs, 'tables');
  const gap =
    (omittedTables.length > 0 && `no backup includes ${formatNames(omittedTables)}`) ||
    (mayOmitTables && `its backup selects only ${formatNames(taskGlobs)}`);
  const droppedTables = listAbsent(listUserTables(snapshot));
  return {
    coverage: {
      tableCount: names.length,
      nodeCount: snapshot.nodes,
      datacenters: await evidence.readDatacenters(snapshot),
      gap: gap || undefined,
    },
    warnings: [
      gap && `the snapshot has only a part of what is requested: ${gap}`,
      droppedTables.length > 0 &&
        `the snapshot lacks ${formatNames(droppedTables)}, which earlier snapshots have; to restore a dropped table, name it in keyspace`,
    ].filter((warning) => typeof warning === 'string'),
  };
}

/** `newestFirst` are the snapshots of one database, and not empty. */
async function selectInDatabase(
  newestFirst: readonly Snapshot[],
  request: CoverageRequest,
  evidence: SnapshotEvidence,
): Promise<SnapshotChoice> {
  const gapFinder = new GapFinder(newestFirst, request, evidence);
  const passedOver: PassedOverSnapshot[] = [];
  for (const snapshot of newestFirst) {
    const gap = await gapFinder.findGap(snapshot);
    if (gap) {
      passedOver.push({ tag: snapshot.tag, ...gap });
      continue;
    }
    const selection = {
      ...(await describeCoverage(snapshot, gapFinder, request, evidence)),
      passedOver: passedOver.slice(0, MAX_PASSED_OVER),
      passedOverCount: passedOver.length,
    };
    return { kind: 'chosen', snapshot, selection };
  }
  // ScyllaDB before 6.0 keeps its schema in SSTables, so Manager can restore one that it cannot show.
  if (passedOver.some(({ reason }) => reason === 'MissingSchema'))
    return selectInDatabase(newestFirst, { ...request, needsSchema: false }, evidence);
  if (passedOver.every(({ reason }) => reason === 'Empty'))
    return buildRejection('none', 'the cluster has only snapshots of an empty database');
  const reasons = passedOver.map(({ tag, message }) => `${tag} (${message})`);
  return buildRejection(
    'incomplete',
    `no snapshot is complete and covers the request: ${formatNames(reasons)}`,
  );
}

export interface SelectionInput {
  /** All snapshots of the source's IDs up to `before`, newest first. */
  readonly snapshots: readonly Snapshot[];
  readonly source: SnapshotSource;
  readonly before: number | undefined;
  readonly request: CoverageRequest;
}

/**
 * The source's newest complete recovery point that covers the request. A cluster that is created again starts empty
 * and is soon backed up, so if several of its databases have snapshots, the user must specify one.
 *
 * The choice still has to pass `chooseByTag`, since another cluster may have the same tag.
 */
export async function selectRecoveryPoint(
  { snapshots, source, before, request }: SelectionInput,
  evidence: SnapshotEvidence,
): Promise<SnapshotChoice> {
  const databases = groupIdsByDatabase(source)
    .map((ids) => snapshots.filter(({ clusterId }) => ids.includes(clusterId)))
    .filter(({ length }) => length > 0);
  const [database, otherDatabase] = databases;
  if (!database) {
    const period = before === undefined ? '' : ` from ${formatTimestamp(before)} or earlier`;
    return buildRejection('none', `the cluster has no snapshot${period}`);
  }
  if (!otherDatabase) return selectInDatabase(database, request, evidence);
  const candidates: Snapshot[] = [];
  for (const newestFirst of databases) {
    const choice = await selectInDatabase(newestFirst, request, evidence);
    candidates.push(...(choice.kind === 'chosen' ? [choice.snapshot] : newestFirst.slice(0, 1)));
  }
  return buildRejection(
    'ambiguous',
    'the cluster has had several IDs, and its newest snapshot may be of a new, empty database',
    candidates,
  );
}
