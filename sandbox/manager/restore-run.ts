/** The effects of a restore run on the database, by stage, and the state that remains if it ends early. */
import { MINUTE } from '../../src/util/time.ts';
import type { SimulatorContext } from './context.ts';
import type { Cluster, EndStatus, RestoreRunState, Run, Task } from './database.ts';
import { type CqlSession, getQualifiedName, type Schema, type Table } from './keyspaces.ts';
import type { ScyllaNode } from './nodes.ts';
import { parseRestoreMethods } from './restore-options.ts';
import { resolveRestoreTarget, serializeView } from './restore-target.ts';
import { createInternalError } from './wire.ts';

/**
 * The progress fraction at which each stage of a table restore starts. Dropping views and altering tables take no time.
 */
const REPAIR_START_FRACTION = 0.8;
const VIEWS_START_FRACTION = 0.95;
/** The progress fraction at which a run fails under a `failRuns` rule. */
const FAILURE_FRACTION = REPAIR_START_FRACTION / 2;

const isTableRestore = ({ activation }: Run): boolean => activation.properties.restore_tables === true;

function computeRestoreFraction(run: Run, { from, finalFraction }: RestoreRunState, now: number): number {
  if (finalFraction !== undefined) return finalFraction;
  const elapsed = now - run.start;
  if (run.duration === Infinity)
    return Math.max(from, (REPAIR_START_FRACTION * elapsed) / (elapsed + MINUTE));
  return Math.min(from + ((1 - from) * elapsed) / Math.max(run.duration, 1), 0.99);
}

function findUnfinishedRestore(task: Task, run: Run): RestoreRunState | undefined {
  const last = task.runs.find((candidate) => candidate !== run && candidate.restore)?.restore;
  return last?.finalFraction === 1 ? undefined : last;
}

/** Before 3.5, a run that inherits its tables does not check that their snapshot still exists. */
export const skipsSnapshotCheck = ({ managerVersion }: SimulatorContext, task: Task, run: Run): boolean =>
  !managerVersion.isAtLeast('3.5') && isTableRestore(run) && findUnfinishedRestore(task, run) !== undefined;

/**
 * Each run of a task inherits the original tables and views from the previous run, until one completes. A new task
 * reads them from the cluster, in whatever state an earlier task left it. Throws if the run fails its prechecks.
 */
export function beginRestore(
  context: SimulatorContext,
  cluster: Cluster,
  task: Task,
  run: Run,
  isSnapshotMissing: boolean,
): void {
  const { properties } = run.activation;
  const cql = context.nodes.getCqlSession(cluster);
  const unfinished = findUnfinishedRestore(task, run);
  const { tables, views, schema } = unfinished ?? resolveRestoreTarget(context, cluster, properties);
  const missingTable =
    unfinished && isTableRestore(run)
      ? tables.find((table) => !cql.getTable(getQualifiedName(table)))
      : undefined;
  if (missingTable) throw createInternalError(`table ${getQualifiedName(missingTable)} not found`);
  const from = properties.continue === false || task.discardProgress ? 0 : (unfinished?.finalFraction ?? 0);
  const maxLoadedFraction = isSnapshotMissing
    ? Math.min(from, unfinished?.maxLoadedFraction ?? 1)
    : undefined;
  run.restore = { tables, views, schema, from, maxLoadedFraction };
  if (!isTableRestore(run) || from >= VIEWS_START_FRACTION) return;
  for (const view of views) cql.dropView(getQualifiedName(view));
  for (const table of tables) cql.alterTable(getQualifiedName(table), { tombstoneGc: 'disabled' });
}

/** Returns the error message if applying the schema fails. Manager then drops the keyspaces that the run created. */
export function findSchemaConflict(
  context: SimulatorContext,
  cluster: Cluster,
  run: Run,
): string | undefined {
  const { keyspaces: existing } = context.nodes.getCqlSession(cluster).schema;
  for (const { name, datacenters } of run.restore?.schema?.keyspaces ?? []) {
    const statement = `create ${name} (${name}) with CREATE KEYSPACE ${name}`;
    if (existing.some((candidate) => candidate.name === name))
      return `${statement}: Cannot add existing keyspace "${name}"`;
    const unknown = datacenters.find((dc) => !context.nodes.getDatacenters(cluster).includes(dc));
    if (unknown)
      return `${statement}: Unrecognized strategy option {${unknown}} passed to NetworkTopologyStrategy for keyspace ${name}`;
  }
  return undefined;
}

/** Returns the error message if `tablet` is the only method and a table has vnodes. The views are dropped by then. */
export function findMethodConflict(
  context: SimulatorContext,
  cluster: Cluster,
  run: Run,
): string | undefined {
  if (run.activation.properties.method !== 'tablet') return undefined;
  const { keyspaces } = context.nodes.getCqlSession(cluster).schema;
  const hasVnodes = ({ keyspace }: Table): boolean =>
    keyspaces.some(({ name, tablets }) => name === keyspace && tablets === false);
  return run.restore?.tables.some(hasVnodes)
    ? "some tables can't be restored with any of the allowed methods"
    : undefined;
}

function applySchema(cql: CqlSession, { keyspaces, tables, views }: Schema): void {
  const live = cql.schema;
  const isNew = (name: string): boolean => !live.keyspaces.some((candidate) => candidate.name === name);
  cql.schema = {
    keyspaces: [...live.keyspaces, ...keyspaces.filter(({ name }) => isNew(name))],
    tables: [
      ...live.tables,
      ...tables.filter(({ keyspace }) => isNew(keyspace)).map((candidate) => ({ ...candidate, size: 0 })),
    ],
    views: [...live.views, ...views.filter(({ keyspace }) => isNew(keyspace))],
  };
}

/** A run that ends early does not restore the settings and views of the stages that it did not reach. */
export function endRestore(
  context: SimulatorContext,
  cluster: Cluster | undefined,
  run: Run,
  status: EndStatus,
): void {
  const state = run.restore;
  if (!state) return;
  const fraction = computeRestoreFraction(run, state, context.clock.now());
  const failedAt = Math.max(state.from, Math.min(fraction, FAILURE_FRACTION));
  const finalFraction = status === 'DONE' ? 1 : status === 'ERROR' ? failedAt : fraction;
  state.finalFraction = finalFraction;
  if (!cluster) return;
  const cql = context.nodes.getCqlSession(cluster);
  if (state.schema && finalFraction === 1) applySchema(cql, state.schema);
  if (state.schema || finalFraction < VIEWS_START_FRACTION) return;
  for (const table of state.tables) {
    const live = cql.getTable(getQualifiedName(table));
    // Restored rows merge with existing ones, so duplicates do not increase the size.
    const size = Math.max(live?.size ?? 0, Math.floor(table.size / context.nodes.list(cluster).length));
    if (live) cql.alterTable(getQualifiedName(table), { tombstoneGc: table.tombstoneGc, size });
  }
  for (const view of finalFraction === 1 ? state.views : []) {
    if (cql.getTable(`${view.keyspace}.${view.baseTable}`)) cql.createView(view);
  }
}

function getRestoreStage(run: Run, fraction: number): string {
  if (fraction === 1) return 'DONE';
  if (!isTableRestore(run) || fraction < REPAIR_START_FRACTION) return 'DATA';
  return fraction < VIEWS_START_FRACTION ? 'REPAIR' : 'RECREATE_VIEWS';
}

type ByteCounts = Readonly<Record<'size' | 'restored' | 'downloaded' | 'failed', number>>;

/** Only work that the agents download counts as downloaded and streamed. */
function buildHostProgress(
  managerVersion: SimulatorContext['managerVersion'],
  nodes: readonly ScyllaNode[],
  { restored, downloaded }: ByteCounts,
): object[] {
  return nodes.map(({ address }) => ({
    host: address,
    shard_cnt: 2,
    restored_bytes: managerVersion.isAtLeast('3.5') ? Math.floor(restored / nodes.length) : undefined,
    downloaded_bytes: Math.floor(downloaded / nodes.length),
    streamed_bytes: Math.floor(downloaded / nodes.length),
  }));
}

/**
 * Returns null for a run that failed its prechecks. Views and `tombstone_gc` are reported as they were before the
 * restore.
 */
export function buildRestoreProgress(
  managerVersion: SimulatorContext['managerVersion'],
  run: Run,
  now: number,
  times: object,
  nodes: readonly ScyllaNode[],
): object | null {
  const state = run.restore;
  if (!state) return null;
  const fraction = computeRestoreFraction(run, state, now);
  const loaded = isTableRestore(run)
    ? Math.min(1, Math.min(fraction, state.maxLoadedFraction ?? 1) / REPAIR_START_FRACTION)
    : fraction;
  const requestedMethod = run.activation.properties.method as string | undefined;
  // `auto` selects `tablet` or `native` only on newer ScyllaDB versions than the simulated one.
  const [usedMethod] = parseRestoreMethods(
    requestedMethod === 'auto' || !managerVersion.isAtLeast('3.7') ? undefined : requestedMethod,
    managerVersion,
  );
  const method = managerVersion.isAtLeast('3.14') && isTableRestore(run) ? [usedMethod] : undefined;
  const buildByteCounts = (tables: RestoreRunState['tables']): ByteCounts => {
    const size = tables.reduce((sum, table) => sum + table.size, 0);
    const restored = Math.floor(size * loaded);
    return { size, restored, downloaded: usedMethod === 'rclone' ? restored : 0, failed: 0, ...times };
  };
  const totals = buildByteCounts(state.tables);
  const hasHosts = managerVersion.isAtLeast('3.4') && isTableRestore(run) && usedMethod !== 'tablet';
  const keyspaces = [...new Set(state.tables.map(({ keyspace }) => keyspace))].map((keyspace) => {
    const keyspaceTables = state.tables.filter((table) => table.keyspace === keyspace);
    const tables = keyspaceTables.map((table) => ({
      ...buildByteCounts([table]),
      table: table.name,
      tombstone_gc: table.tombstoneGc,
      method,
    }));
    return { ...buildByteCounts(keyspaceTables), keyspace, tables, method };
  });
  // Before 3.5, Manager queries the cluster for each view whenever progress is read.
  const droppedViewStatus = managerVersion.isAtLeast('3.5') ? '' : 'UNKNOWN';
  const views = state.views.map((view) =>
    serializeView(view, fraction === 1 ? 'SUCCESS' : droppedViewStatus),
  );
  return {
    ...totals,
    hosts: hasHosts ? buildHostProgress(managerVersion, nodes, totals) : undefined,
    repair_progress: null,
    snapshot_tag: run.activation.properties.snapshot_tag,
    keyspaces,
    views: views.length > 0 ? views : undefined,
    stage: getRestoreStage(run, fraction),
  };
}
