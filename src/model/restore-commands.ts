/** The command lines that messages about a restore suggest. */
import { asString, isRecord } from '../util/json.ts';
import type { OwnerRef } from './common.ts';
import type { FoundSnapshot, RestoreSpec } from './restores.ts';

/** A restore in the terms of the `restore` command. */
export interface RestoreArguments {
  readonly cluster: Pick<OwnerRef, 'namespace' | 'name'>;
  readonly tag: string;
  /** The snapshot's cluster ID, if it is not the target's. */
  readonly from: string | undefined;
  readonly location: readonly string[];
  readonly content: string;
  readonly keyspace: readonly string[] | undefined;
  readonly method: string | undefined;
  readonly dcMapping: ReadonlyMap<string, string> | undefined;
}

export function toRestoreArguments(
  cluster: RestoreArguments['cluster'],
  targetId: string | undefined,
  { steps }: RestoreSpec,
  { tag, clusterId, location }: FoundSnapshot,
): RestoreArguments {
  const { keyspace, method, dc_mapping: mapping } = steps.at(-1)?.properties ?? {};
  const mappedDatacenters = Object.entries(isRecord(mapping) ? mapping : {});
  return {
    cluster,
    tag,
    from: clusterId === targetId ? undefined : clusterId,
    location,
    content: steps.map(({ content }) => content).join('And'),
    keyspace: Array.isArray(keyspace) ? keyspace.map(asString) : undefined,
    method: asString(method) || undefined,
    dcMapping:
      mappedDatacenters.length > 0
        ? new Map(mappedDatacenters.map(([source, target]) => [source, asString(target)]))
        : undefined,
  };
}

export const quoteShellWord = (word: string): string =>
  /^[\w.,:=/@-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;

/** A flag whose value is undefined or empty is left out. */
function formatCommand(
  words: readonly string[],
  flags: Readonly<Record<string, string | readonly string[] | undefined>>,
): string {
  const flagWords = Object.entries(flags).flatMap(([name, value = []]) =>
    value.length > 0 ? [`--${name}`, [value].flat().join(',')] : [],
  );
  return ['manager-controller', ...words, ...flagWords].map(quoteShellWord).join(' ');
}

const formatMapping = (mapping: RestoreArguments['dcMapping'] = new Map()): string[] =>
  [...mapping].map(([source, target]) => `${source}=${target}`);

export function formatRestoreCommand(restore: RestoreArguments): string {
  const { cluster, tag, from, location, content, keyspace, method, dcMapping } = restore;
  return formatCommand(['restore', '-n', cluster.namespace, cluster.name], {
    snapshot: tag,
    from,
    location,
    content,
    keyspace,
    method,
    'dc-mapping': formatMapping(dcMapping),
  });
}

/** Lists the snapshots of the restore's source. */
export const formatListCommand = ({ cluster, from, location }: RestoreArguments): string =>
  formatCommand(['snapshots', '-n', cluster.namespace, cluster.name], { from, location });

/** Lists the snapshot's tables. */
export const formatTablesCommand = ({ cluster, tag, from, location }: RestoreArguments): string =>
  formatCommand(['snapshots', '-n', cluster.namespace, cluster.name, tag], { from, location });

/** Prints the CQL of the tables in `keyspace`, with the datacenters renamed by `dcMapping`. */
export function formatSchemaCommand(restore: RestoreArguments): string {
  const { cluster, tag, from, location, keyspace, dcMapping } = restore;
  return formatCommand(['snapshots', '-n', cluster.namespace, cluster.name, tag, '--schema'], {
    from,
    location,
    keyspace,
    'dc-mapping': formatMapping(dcMapping),
  });
}

export const formatDoctorCommand = ({ cluster }: RestoreArguments): string =>
  formatCommand(['doctor', '-n', cluster.namespace, cluster.name], {});
