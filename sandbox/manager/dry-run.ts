/** `GET C/tasks/{type}/target`: a dry run of the task in the request body. Nothing is stored. */
import { computeBackupContents } from './backup-contents.ts';
import type { SimulatorContext } from './context.ts';
import type { Cluster, Properties } from './database.ts';
import { filterTables, matchesGlobList } from './globs.ts';
import type { Table } from './keyspaces.ts';
import { checkProperties } from './properties.ts';
import { resolveRestoreTarget, serializeView } from './restore-target.ts';
import { parseTask } from './task-wire.ts';
import {
  NIL_ID,
  HttpError,
  withDecodeErrorPrefix,
  createBadRequestError,
  quote,
  withErrorPrefix,
} from './wire.ts';

const sumTableSizes = (tables: readonly Table[]): number => tables.reduce((sum, { size }) => sum + size, 0);

function groupByKeyspace(tables: readonly Table[]): [string, Table[]][] {
  return [...Map.groupBy(tables, ({ keyspace }) => keyspace)];
}

function buildUnits(
  { nodes }: SimulatorContext,
  cluster: Cluster,
  selectedTables: readonly Table[],
): [string, string[], boolean][] {
  const excludedTables = nodes
    .getCqlSession(cluster)
    .schema.tables.filter((table) => !selectedTables.includes(table));
  return groupByKeyspace(selectedTables).map(([keyspace, tables]) => [
    keyspace,
    tables.map(({ name }) => name),
    excludedTables.every((table) => table.keyspace !== keyspace),
  ]);
}

const getSelectedDatacenters = (
  { nodes }: SimulatorContext,
  cluster: Cluster,
  { dc }: Properties,
): string[] =>
  nodes.getDatacenters(cluster).filter((name) => matchesGlobList((dc as string[] | null) ?? [], name));

function buildBackupTarget(context: SimulatorContext, cluster: Cluster, properties: Properties): object {
  const backupContents = [...computeBackupContents(context, cluster, properties).values()];
  const units = buildUnits(context, cluster, backupContents[0]?.tables ?? []);
  return {
    ...properties,
    units: units.map(([keyspace, tables, all]) => ({ keyspace, tables, all_tables: all })),
    dc: getSelectedDatacenters(context, cluster, properties),
    Size: backupContents.reduce((sum, { nodes, tables }) => sum + nodes.length * sumTableSizes(tables), 0),
  };
}

function buildRepairTarget(context: SimulatorContext, cluster: Cluster, properties: Properties): object {
  const { tables } = context.nodes.getCqlSession(cluster).schema;
  const units = buildUnits(
    context,
    cluster,
    filterTables(tables, (properties.keyspace as string[] | null) ?? []),
  );
  return {
    ...properties,
    units: units.map(([Keyspace, Tables, AllTables]) => ({ Keyspace, Tables, AllTables })),
    dc: getSelectedDatacenters(context, cluster, properties),
  };
}

function buildRestoreTarget(context: SimulatorContext, cluster: Cluster, properties: Properties): object {
  const { tables, views } = withErrorPrefix('get restore target, units and views', () =>
    resolveRestoreTarget(context, cluster, properties),
  );
  return {
    ...properties,
    Units: groupByKeyspace(tables).map(([keyspace, keyspaceTables]) => ({
      keyspace,
      size: sumTableSizes(keyspaceTables),
      tables: keyspaceTables.map(({ name, tombstoneGc, size }) => ({
        table: name,
        tombstone_gc: tombstoneGc,
        size,
      })),
    })),
    Views: views.length > 0 ? views.map((view) => serializeView(view)) : null,
    Size: sumTableSizes(tables),
  };
}

const TARGETS = new Map(
  Object.entries({ backup: buildBackupTarget, repair: buildRepairTarget, restore: buildRestoreTarget }),
);

export function handleDryRun(context: SimulatorContext, cluster: Cluster, body: string | undefined): object {
  const { id, type, spec } = withDecodeErrorPrefix(() => parseTask(body, context.managerVersion));
  if (id !== NIL_ID) throw createBadRequestError(`malformed request: unexpected ID ${quote(id)}`);
  const buildTarget = TARGETS.get(type);
  if (!buildTarget) throw createBadRequestError(`malformed request: invalid task type ${quote(type)}`);
  try {
    checkProperties(context, cluster, type, spec.properties);
  } catch (error) {
    throw error instanceof HttpError
      ? new HttpError(error.status, error.message.replace(/^create/, 'get'))
      : error;
  }
  return buildTarget(context, cluster, spec.properties ?? {});
}
