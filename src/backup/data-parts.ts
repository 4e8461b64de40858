/**
 * Divides a cluster's data into parts that each task selects either wholly or not at all. Several tasks cover the
 * cluster together if each part is selected by one of them.
 */
import type { Properties, SchemaGrace, TableGroup } from '../model/index.ts';
import {
  canCompileGlobs,
  compileSelection,
  getGlobs,
  getTableGlobs,
  type GlobField,
  SYSTEM_KEYSPACES,
} from '../tasktypes/glob-match.ts';
import { EXCLUSION, partitionNames, UNMATCHED_NAME } from '../tasktypes/glob-selection.ts';
import { findSelectionIndex, hasSelections } from '../tasktypes/table-summary.ts';

/** What exists in a cluster. Where that is unknown, any name may exist. */
export interface ClusterContents {
  readonly schema?: SchemaGrace;
  readonly datacenters?: readonly string[];
}

export interface DataPart {
  /** Undefined if the schema is unknown. */
  readonly tables?: TableGroup;
  /** Undefined if the datacenters are unknown, or no task has `dc` globs. */
  readonly datacenter?: string;
  readonly isSelectedBy: (properties: Properties) => boolean;
}

type Slice = Omit<DataPart, 'isSelectedBy'> & { readonly isSelected: (globs: readonly string[]) => boolean };
type GlobLists = readonly (readonly string[])[];

/** Returns the distinct values of `field` in `selections`, except the empty list. */
export function listGlobLists(selections: readonly Properties[], field: GlobField): string[][] {
  const lists = selections
    .map((properties) => getGlobs(properties, field))
    .filter(({ length }) => length > 0);
  return [...new Map(lists.map((globs) => [JSON.stringify(globs), globs])).values()];
}

function listTableSlices(lists: GlobLists, schema: SchemaGrace | undefined): Slice[] {
  if (!schema?.summary || !hasSelections(schema, lists))
    return partitionNames(getTableGlobs([]), lists, 'tables').map((isSelected) => ({ isSelected }));
  // The tables that an empty database will get are taken to be those that its tasks select.
  if (schema.summary.groups.length === 0) return [{ isSelected: () => true }];
  return schema.summary.groups.map((tables) => ({
    tables,
    isSelected: (globs) =>
      globs.length === 0 || tables.selectedBy.includes(findSelectionIndex(schema, globs)),
  }));
}

function listDatacenterSlices(lists: GlobLists, datacenters: readonly string[] | undefined): Slice[] {
  if (!datacenters || lists.length === 0 || !lists.every(canCompileGlobs))
    return partitionNames(['*'], lists, 'datacenters').map((isSelected) => ({ isSelected }));
  return datacenters.map((datacenter) => ({
    datacenter,
    isSelected: (globs) => compileSelection(globs, 'dc')(datacenter),
  }));
}

/** `isSelectedBy` takes only the members of `selections`. ScyllaDB's own keyspaces are in no part. */
export function listDataParts(selections: readonly Properties[], contents: ClusterContents): DataPart[] {
  const datacenterSlices = listDatacenterSlices(listGlobLists(selections, 'dc'), contents.datacenters);
  return listTableSlices(listGlobLists(selections, 'keyspace'), contents.schema).flatMap((tableSlice) =>
    datacenterSlices.map(({ datacenter, isSelected }) => ({
      tables: tableSlice.tables,
      datacenter,
      isSelectedBy: (properties: Properties) =>
        tableSlice.isSelected(getGlobs(properties, 'keyspace')) && isSelected(getGlobs(properties, 'dc')),
    })),
  );
}

/** As `listDataParts`, without materialized views: a restore builds those from their base tables. */
export const listBackupParts = (selections: readonly Properties[], contents: ClusterContents): DataPart[] =>
  listDataParts(selections, contents).filter(({ tables }) => !tables?.isView);

/** `!system*` is written for ScyllaDB's own keyspaces, and matches a user's `system_events` by accident. */
function isIntendedExclusion(glob: string, field: GlobField): boolean {
  if (!EXCLUSION.test(glob) || !canCompileGlobs([glob])) return false;
  const matches = compileSelection([glob.replace(EXCLUSION, '')], field);
  return field === 'dc'
    ? !matches(UNMATCHED_NAME)
    : !SYSTEM_KEYSPACES.values().some((keyspace) => matches(`${keyspace}.${UNMATCHED_NAME}`));
}

/** What a backup accounts for: what it selects, and what it declares unneeded by an exclusion such as `!scratch`. */
export function getAccountedSelection(properties: Properties): Properties {
  const includeExclusions = (field: GlobField): string[] =>
    getGlobs(properties, field).map((glob) =>
      isIntendedExclusion(glob, field) ? glob.replace(EXCLUSION, '') : glob,
    );
  return { keyspace: includeExclusions('keyspace'), dc: includeExclusions('dc') };
}

/** The parts that none of `backups` selects or excludes on purpose. */
export function findOmittedParts(backups: readonly Properties[], contents: ClusterContents): DataPart[] {
  const selections = backups.map(getAccountedSelection);
  return listBackupParts(selections, contents).filter((part) => !selections.some(part.isSelectedBy));
}
