/** Computes a restore preview from the snapshot's manifests and Manager's dry run. */
import { isSystemKeyspace, type Snapshot } from '../../backup/snapshot.ts';
import type {
  BlockingReason,
  DesiredRestore,
  FoundSnapshot,
  ObservedTask,
  RestoreContent,
  RestoreRecord,
  RestoreSpec,
  SearchResult,
  SnapshotSelection,
} from '../../model/index.ts';
import { describeOwner } from '../../model/names.ts';
import { toRestoreArguments } from '../../model/restore-commands.ts';
import { observeAndPlan, type PlannedState } from '../../observer/observed/observed-state.ts';
import { searchSnapshot, toSearchResult } from '../../observer/observed/snapshot-searches.ts';
import { isUnfinishedRestore } from '../../planner/restore/state-machine.ts';
import { type BucketReader, mergeKeyspaces } from '../../snapshots/listing.ts';
import type { CompletedSearch } from '../../snapshots/restore-search.ts';
import {
  filterStatementsByTables,
  getStatementName,
  isViewStatement,
} from '../../snapshots/schema-statements.ts';
import { findUnmatchedGlobs } from '../../tasktypes/glob-match.ts';
import { getErrorMessage, quote } from '../../util/text.ts';
import { formatTimestamp } from '../../util/time.ts';
import { findClusterName, type Fleet } from '../fleet.ts';
import { listTablesPastGrace } from './deleted-rows.ts';
import { readRestoreFacts, type RestoreFacts } from './facts.ts';
import { findProblems, findVersionProblem, type PreviewProblem } from './problems.ts';
import { compareSchema } from './schema-comparison.ts';

export interface PreviewContext {
  readonly fleet: Fleet;
  /** Wraps a reader so that a command can display the progress of slow reads. */
  readonly wrapReader: (reader: BucketReader) => BucketReader;
  readonly signal: AbortSignal;
}

/** Plain data, which `-o json` prints as it is. */
export interface RestorePreview {
  readonly snapshot: {
    readonly tag: string;
    readonly takenAt: string;
    readonly clusterId: string;
    readonly clusterName: string | undefined;
    /** The relation of the snapshot's source cluster to the target cluster. */
    readonly origin: 'ThisCluster' | 'EarlierId' | 'AnotherCluster';
    readonly location: readonly string[];
    readonly datacenters: readonly string[];
    readonly nodes: number;
  };
  /** The time by which the snapshot was selected, if any. */
  readonly before: string | undefined;
  /** What it covers, and the newer snapshots that were passed over. Undefined if it was given by its tag. */
  readonly selection: SnapshotSelection | undefined;
  readonly notAfter: string | undefined;
  readonly steps: readonly RestoreContent[];
  readonly tables: readonly { readonly keyspace: string; readonly table: string; readonly size: number }[];
  readonly size: number;
  /** The views and indexes that are dropped while the tables load. Undefined if they cannot be known. */
  readonly views: readonly string[] | undefined;
  /** The tables whose tombstones since the snapshot may be gone, so that deleted rows can return. */
  readonly tablesPastGrace: readonly string[];
  readonly warnings: readonly string[];
  /** If not empty, the restore would fail. */
  readonly problems: readonly PreviewProblem[];
}

/** Manager ignores a `keyspace` item that matches nothing, as long as another one matches. */
function describeUnmatchedGlobs(globs: readonly string[], { keyspaces }: Snapshot): string[] {
  const names = keyspaces.flatMap(({ keyspace, tables }) => tables.map((table) => `${keyspace}.${table}`));
  return findUnmatchedGlobs(globs, 'keyspace', names).map(
    (glob) => `the keyspace item ${quote(glob)} matches no table in the snapshot, so it restores nothing`,
  );
}

function listSnapshotWarnings(
  { snapshot, tables }: RestoreFacts,
  globs: readonly string[] | undefined,
): string[] {
  if (globs) return describeUnmatchedGlobs(globs, snapshot);
  return tables.every(({ keyspace }) => isSystemKeyspace(keyspace))
    ? ["the snapshot has only ScyllaDB's own keyspaces, so it may be of a new, empty database"]
    : [];
}

/** A restore that resumes `unfinished` also recreates the views that are still dropped. */
function listAffectedViews(
  { tables, tablesDryRun, statements }: RestoreFacts,
  unfinished: ObservedTask | undefined,
  hasSchemaStep: boolean,
): string[] | undefined {
  if (tablesDryRun) {
    const liveViews = tablesDryRun.views.map(({ keyspace, name }) => `${keyspace}.${name}`);
    return [...new Set([...(unfinished?.restoreRun?.leftUndone?.droppedViews ?? []), ...liveViews])];
  }
  if (!hasSchemaStep || !statements) return undefined;
  const selected = mergeKeyspaces(tables.map(({ keyspace, table }) => ({ keyspace, tables: [table] })));
  return filterStatementsByTables(statements, selected).filter(isViewStatement).map(getStatementName);
}

/** The planned state is that of the target cluster, whose ID is `targetId`. */
export async function previewRestore(
  { fleet, wrapReader, signal }: PreviewContext,
  { reconcileInput, plan, input: { observed } }: PlannedState,
  targetId: string,
  spec: RestoreSpec,
  snapshot: FoundSnapshot,
): Promise<RestorePreview> {
  const { tag, clusterId, location } = snapshot;
  const cluster = plan.owningCluster;
  if (!cluster) throw new Error(`no object owns the cluster ${targetId}`);
  const client = fleet.manager.forCluster(targetId);
  const restore = toRestoreArguments(cluster.owner, targetId, spec, snapshot);
  const readers = {
    client,
    reader: wrapReader(client.getBucketClient()),
    managerVersion: observed.version,
    signal,
  };
  const facts = await readRestoreFacts(readers, spec, restore, clusterId);

  const steps = spec.steps.map(({ content }) => content);
  const [hasSchemaStep, hasTablesStep] = [steps.includes('Schema'), steps.includes('Tables')];
  const unfinished = observed.tasks.find(
    (task) => isUnfinishedRestore(task) && task.properties.snapshot_tag === tag,
  );
  const { problems, warnings } =
    findVersionProblem(restore, spec.needs, observed.version) ??
    findProblems({
      restore,
      facts,
      comparison: compareSchema(facts),
      cluster,
      host: observed.cluster?.host ?? '',
      replaysSchema: hasSchemaStep && !(unfinished && hasTablesStep),
      hasPendingCredentials: plan.actions.some(
        (action) =>
          action.kind === 'updateCluster' && Object.values(action.cluster.credentials).some(Boolean),
      ),
    });
  const isPreviousId = fleet.stateStore.getPreviousIds(reconcileInput.key).some(({ id }) => id === clusterId);
  return {
    snapshot: {
      tag,
      takenAt: formatTimestamp(snapshot.takenAt),
      clusterId,
      clusterName: snapshot.clusterName ?? findClusterName(fleet, clusterId),
      origin: clusterId === targetId ? 'ThisCluster' : isPreviousId ? 'EarlierId' : 'AnotherCluster',
      location,
      datacenters: facts.datacenters,
      nodes: facts.snapshot.nodes,
    },
    before: spec.selector.kind === 'before' ? formatTimestamp(spec.selector.time) : undefined,
    selection: snapshot.selection,
    notAfter: formatTimestamp(spec.notAfter),
    steps,
    tables: facts.tables,
    size: facts.tables.reduce((sum, { size }) => sum + size, 0),
    views: hasTablesStep ? listAffectedViews(facts, unfinished, hasSchemaStep) : [],
    tablesPastGrace: hasTablesStep ? listTablesPastGrace(facts, fleet.clock.now()) : [],
    warnings: [...warnings, ...listSnapshotWarnings(facts, restore.keyspace)],
    problems,
  };
}

export function searchRestoreSnapshot(
  { fleet, wrapReader, signal }: PreviewContext,
  namespace: string,
  targetId: string,
  spec: RestoreSpec,
): Promise<CompletedSearch | BlockingReason> {
  const bucketReader = wrapReader(fleet.manager.forCluster(targetId).getBucketClient());
  return searchSnapshot(fleet, bucketReader, { namespace, spec, targetId }, signal);
}

/** A restore that has not begun. It has either a preview or the failure that it would end with. */
export interface PlannedRestore {
  readonly object: string;
  readonly preview?: RestorePreview;
  readonly failure?: RestoreRecord['outcome'];
}

export interface RestorePreviewResult {
  readonly plannedState: PlannedState;
  readonly restores: readonly PlannedRestore[];
  /** Errors from reads that failed. */
  readonly readErrors: readonly string[];
}

/** For `plan`. The daemon searches for a snapshot between two reconciles, so this searches and then plans again. */
export async function previewPendingRestores(
  context: PreviewContext,
  initialState: PlannedState,
): Promise<RestorePreviewResult> {
  const { fleet, signal } = context;
  const targetId = initialState.input.observed.cluster?.id;
  const isSelected = ({ owner }: DesiredRestore): boolean => {
    const object = initialState.reconcileInput.objects.get(owner.uid);
    return object !== undefined && fleet.objectFilter.matches(object);
  };
  const pendingRestores = (initialState.plan.owningCluster?.restores ?? []).filter(
    (item) => !item.record.outcome && item.record.steps.length === 0 && isSelected(item),
  );
  const readErrors: string[] = [];
  if (targetId === undefined || pendingRestores.length === 0)
    return { plannedState: initialState, restores: [], readErrors };
  const catchReadError = <T>({ owner }: DesiredRestore, pendingRead: Promise<T>): Promise<T | undefined> =>
    pendingRead.catch((error: unknown) => {
      signal.throwIfAborted();
      readErrors.push(`cannot preview ${describeOwner(owner)}: ${getErrorMessage(error)}`);
      return undefined;
    });

  const searches = new Map<string, SearchResult>();
  let plannedState = initialState;
  for (const restore of initialState.plan.searches.filter((item) => pendingRestores.includes(item))) {
    const { id, owner, spec } = restore;
    const result =
      spec.known &&
      (await catchReadError(restore, searchRestoreSnapshot(context, owner.namespace, targetId, spec.value)));
    if (!result) continue;
    searches.set(id, toSearchResult(result, fleet.clock.now()));
    plannedState =
      (await catchReadError(
        restore,
        observeAndPlan(initialState.reconcileInput, fleet, { searches }, signal),
      )) ?? plannedState;
  }

  const restores: PlannedRestore[] = [];
  for (const restore of pendingRestores) {
    const { snapshot, outcome } = plannedState.plan.restores.get(restore.id) ?? restore.record;
    const object = describeOwner(restore.owner);
    if (outcome && outcome.reason !== 'RestoreComplete') restores.push({ object, failure: outcome });
    else if (snapshot && restore.spec.known && !outcome) {
      const preview = await catchReadError(
        restore,
        previewRestore(context, plannedState, targetId, restore.spec.value, snapshot),
      );
      if (preview) restores.push({ object, preview });
    }
  }
  return { plannedState, restores, readErrors };
}
