/**
 * Finds the runs that covered less than their task selects today. Only the controller's own tasks have a scope history,
 * so for one that `sctool` or scylla-operator edits, the evidence is the progress of each run.
 */
import { isSystemKeyspace } from '../../backup/snapshot.ts';
import type { ClusterClient } from '../../managerclient/client.ts';
import type { ObservedTask } from '../../model/index.ts';
import { parseOwnerLabel } from '../../planner/labels.ts';
import { isSnapshotTask } from '../../planner/task-health.ts';
import { canCompileGlobs, compileSelection, getGlobs } from '../../tasktypes/glob-match.ts';
import { flattenTables, formatTableName, getRecordsAt } from '../../tasktypes/run-progress.ts';
import { asString, isRecord } from '../../util/json.ts';
import type { RunLog, SchemaHistory, SchemaObservation, StartedRun } from './schema-history.ts';

export interface RunScope {
  /** As `keyspace.table`, without ScyllaDB's own. */
  readonly tables: ReadonlySet<string>;
  readonly datacenters: ReadonlySet<string>;
  /** The one node that a repair was limited to, or empty. */
  readonly host: string;
}

const getKeyspace = (table: string): string => table.slice(0, table.indexOf('.'));

export function parseRunScope(progress: unknown): RunScope {
  const fields = isRecord(progress) ? progress : {};
  // A repair lists its tables, and a backup those of each node.
  const tables = [...getRecordsAt(fields, 'tables'), ...getRecordsAt(fields, 'hosts').flatMap(flattenTables)];
  return {
    tables: new Set(
      tables.filter(({ keyspace }) => !isSystemKeyspace(asString(keyspace))).map(formatTableName),
    ),
    datacenters: new Set(getGlobs(fields, 'dcs')),
    host: asString(fields.host),
  };
}

const isSameScope = (a: RunScope, b: RunScope): boolean =>
  a.host === b.host &&
  a.tables.symmetricDifference(b.tables).size === 0 &&
  a.datacenters.symmetricDifference(b.datacenters).size === 0;

/** Returns the scope of each of `runs`. It bisects, and takes the runs between two of equal scope to have that too. */
async function readScopes(
  runs: readonly StartedRun[],
  readScope: (run: StartedRun) => Promise<RunScope>,
): Promise<RunScope[]> {
  const [first, last] = [runs[0], runs.at(-1)];
  if (!first || !last) return [];
  const [firstScope, lastScope] = [await readScope(first), await readScope(last)];
  if (isSameScope(firstScope, lastScope)) return runs.map(() => firstScope);
  const middle = Math.ceil(runs.length / 2);
  return [
    ...(await readScopes(runs.slice(0, middle), readScope)),
    ...(await readScopes(runs.slice(middle), readScope)),
  ];
}

/**
 * The tables that `task` selects today and its newest run should have. For a backup, only the keyspaces that the run
 * lacks altogether count.
 */
function listNewlySelectedTables(
  { type, properties }: ObservedTask,
  newest: RunScope,
  schema: SchemaObservation | undefined,
): string[] {
  const globs = getGlobs(properties, 'keyspace');
  // Such a repair omits the keyspaces of the other kind.
  if (!schema || !canCompileGlobs(globs) || (properties.keyspace_replication ?? 'all') !== 'all') return [];
  const isSelected = compileSelection(globs, 'keyspace');
  const explainedKeyspaces =
    type === 'repair' ? schema.unreplicatedKeyspaces : new Set(newest.tables.values().map(getKeyspace));
  return [...schema.tables].filter(
    (table) => isSelected(table) && !explainedKeyspaces.has(getKeyspace(table)),
  );
}

function listSelectedDatacenters(
  { properties }: ObservedTask,
  schema: SchemaObservation | undefined,
): string[] {
  const globs = getGlobs(properties, 'dc');
  return canCompileGlobs(globs) ? (schema?.datacenters?.filter(compileSelection(globs, 'dc')) ?? []) : [];
}

/**
 * A table or datacenter that a run lacks may have been created after it. A schema from before the run decides that. Without one, only
 * the lack of a whole keyspace counts, since creating a table is far more common than editing a task.
 */
async function isNarrowerRun(
  run: StartedRun,
  { tables, datacenters, host }: RunScope,
  expected: RunScope,
  schemas: SchemaHistory,
): Promise<boolean> {
  if (host !== expected.host) return true;
  const missingTables = expected.tables.difference(tables);
  const missingDatacenters = [...expected.datacenters.difference(datacenters)];
  if (missingTables.size === 0 && missingDatacenters.length === 0) return false;
  const schema = await schemas.readNearest(run.startTime);
  if (missingDatacenters.some((name) => schema?.datacenters?.includes(name) ?? true)) return true;
  const existingTables = schema ? missingTables.intersection(schema.tables) : missingTables;
  if (schema && schema.time <= run.startTime) return existingTables.size > 0;
  return !new Set(existingTables.values().map(getKeyspace)).isSubsetOf(
    new Set(tables.values().map(getKeyspace)),
  );
}

/** Returns the successful runs of `log` that were, or may have been, narrower than its task is now. */
export async function findNarrowerRuns(
  client: ClusterClient,
  { task, runs }: RunLog,
  { schemas, latestSchema }: { readonly schemas: SchemaHistory; readonly latestSchema?: SchemaObservation },
  signal: AbortSignal,
): Promise<StartedRun[]> {
  if (parseOwnerLabel(task.labels) || !(isSnapshotTask(task) || task.type === 'repair')) return [];
  const successes = runs.filter(({ status, id }) => status === 'DONE' && id);
  const scopesByRun = new Map<StartedRun, Promise<RunScope>>();
  const scopes = await readScopes(successes, (run) =>
    scopesByRun.getOrInsertComputed(run, async () =>
      parseRunScope((await client.getRawProgress(task, run.id, signal)).progress),
    ),
  );
  const [newest] = scopes;
  if (!newest) return [];
  const expected = {
    tables: newest.tables.union(new Set(listNewlySelectedTables(task, newest, latestSchema))),
    datacenters: newest.datacenters.union(new Set(listSelectedDatacenters(task, latestSchema))),
    host: asString(task.properties.host),
  };
  const narrowerRuns: StartedRun[] = [];
  for (const [index, run] of successes.entries())
    if (await isNarrowerRun(run, scopes[index] ?? newest, expected, schemas)) narrowerRuns.push(run);
  return narrowerRuns;
}
