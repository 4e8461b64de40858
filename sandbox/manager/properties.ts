/** The checks that every create, update and run makes against the live cluster and its buckets. */
import { isIP } from 'node:net';
import type { SimulatorContext } from './context.ts';
import type { Cluster, Properties } from './database.ts';
import { filterTables, matchesGlobList } from './globs.ts';
import { SYSTEM_TABLES } from './keyspaces.ts';
import {
  checkCqlSession,
  checkDcMappingTargets,
  checkRestoreLocations,
  checkTabletRestore,
  parseRestoreMethods,
} from './restore-options.ts';
import { parseTagTime, stripDatacenter } from './snapshots.ts';
import { parseSuspendProperties } from './suspend-properties.ts';
import {
  GoStructReader,
  createInternalError,
  createBadRequestError,
  quote,
  withErrorPrefix,
} from './wire.ts';

interface CheckInput extends SimulatorContext {
  readonly cluster: Cluster;
  readonly fields: GoStructReader;
  /** Returns the prefix of a parse error, which quotes the properties as the client sent them. */
  readonly getParseErrorPrefix: () => string;
}

const CHECKS: Readonly<Record<string, { target: string; check: (input: CheckInput) => void }>> = {
  backup: { target: 'backup target', check: checkBackup },
  repair: { target: 'repair target', check: checkRepair },
  tablet_repair: { target: 'tablet repair target', check: checkConnectivity },
  validate_backup: { target: 'backup validation target', check: checkValidation },
  restore: { target: 'restore target, units and views', check: checkRestore },
};

/** The first version that reads each property. Earlier versions store and ignore it. */
const FIRST_VERSION_BY_PROPERTY: Readonly<Record<string, Readonly<Record<string, string>>>> = {
  backup: {
    skip_schema: '3.3.2',
    transfers: '3.4',
    method: '3.6',
    retention_lock_mode: '3.11',
    override_retention_lock: '3.11',
  },
  repair: { incremental_mode: '3.7', keyspace_replication: '3.8', allow_empty: '3.8' },
  restore: {
    transfers: '3.4',
    rate_limit: '3.4',
    allow_compaction: '3.4',
    unpin_agent_cpu: '3.4',
    dc_mapping: '3.5',
    method: '3.7',
  },
};

/** Throws Manager's `HttpError`. `getSource` returns the properties as JSON text, for the errors that quote them. */
export function checkProperties(
  context: SimulatorContext,
  cluster: Cluster,
  type: string,
  properties: Properties | null | undefined,
  getSource = (): string => JSON.stringify(properties),
): void {
  if (type === 'suspend') {
    withErrorPrefix('create suspend properties', () =>
      parseSuspendProperties(properties, context.managerVersion),
    );
  }
  const entry = CHECKS[type];
  if (!entry) return;
  withErrorPrefix(`create ${entry.target}`, () => {
    // A tablet repair never parses its properties, so it takes any, or none.
    if (type === 'tablet_repair') properties = {};
    if (properties === undefined) {
      throw createBadRequestError(
        `${type === 'repair' ? 'parse task properties: : ' : ''}unexpected end of JSON input`,
      );
    }
    const allFields = new GoStructReader('taskProperties', properties);
    const supportedKeys = Object.keys(properties ?? {}).filter((key) =>
      context.managerVersion.isAtLeast(FIRST_VERSION_BY_PROPERTY[type]?.[key] ?? '0.0'),
    );
    const fields = new GoStructReader(
      'taskProperties',
      Object.fromEntries(supportedKeys.map((key) => [key, allFields.getRaw(key)])),
    );
    entry.check({
      ...context,
      cluster,
      fields,
      getParseErrorPrefix: () => `parse task properties: ${getSource()}`,
    });
  });
}

/** A validation without locations takes those of the enabled backups, on create and at each run. */
export function withDefaultLocations(
  { db }: SimulatorContext,
  clusterId: string,
  properties: Properties,
): Properties {
  if (properties.location !== undefined && properties.location !== null) return properties;
  const backups = db
    .listTasks(clusterId)
    .filter((task) => task.type === 'backup' && task.enabled && !task.deleted);
  return { ...properties, location: backups.flatMap((task) => task.properties?.location ?? []) };
}

function checkConnectivity({ nodes, cluster }: CheckInput): void {
  const connectionError = nodes.getConnectionError(cluster);
  if (connectionError) throw createInternalError(connectionError);
}

export function checkLocation(location: string, managerVersion: SimulatorContext['managerVersion']): void {
  const provider = /^(?:[\w.-]+:)?([a-z0-9]+):[a-z0-9.-]+$/.exec(location)?.[1];
  if (!provider) {
    const format = '[dc:]<provider>:<path> ex. s3:my-bucket, the path must be DNS compliant';
    throw createBadRequestError(`invalid location ${quote(location)}, the format is ${format}`);
  }
  if (
    !['s3', 'gcs', 'azure'].includes(provider) &&
    !(provider === 'localstorage' && managerVersion.isAtLeast('3.10'))
  ) {
    throw createBadRequestError(
      `invalid location ${quote(location)}: unrecognised provider ${quote(provider)}`,
    );
  }
}

function readLocations({ fields, managerVersion }: CheckInput): string[] {
  const locations = fields.getStrings('location', 'backupspec.Location') ?? [];
  for (const location of locations) checkLocation(location, managerVersion);
  return locations;
}

function readLimits(fields: GoStructReader, key: string): string[] {
  const limits = fields.getStrings(key, 'backup.DCLimit') ?? [];
  const invalidLimit = limits.find((limit) => !/^([\w.-]+:)?\d+$/.test(limit));
  if (invalidLimit !== undefined)
    throw createBadRequestError(`invalid limit ${quote(invalidLimit)}, the format is [dc:]<number>`);
  return limits;
}

function checkMethod(method: string | undefined): void {
  if (method !== undefined && !['rclone', 'native', 'auto'].includes(method))
    throw createInternalError(`unknown Method: ${method}`);
}

function checkBuckets({ buckets }: CheckInput, locations: string[]): void {
  if (!locations.every((location) => buckets.exists(location)))
    throw createInternalError('specified bucket does not exist');
}

function selectDatacenters({ nodes, cluster }: CheckInput, globs: string[] = []): readonly string[] {
  if (globs.length === 0) return nodes.getDatacenters(cluster);
  const selectedDatacenters = nodes.getDatacenters(cluster).filter((dc) => matchesGlobList(globs, dc));
  if (selectedDatacenters.length === 0)
    throw createBadRequestError(`no matching DCs found for filters [${globs.join(' ')}]`);
  return selectedDatacenters;
}

function checkKnownDatacenters(
  { nodes, cluster }: CheckInput,
  propertyName: string,
  dcs: (string | undefined)[],
): void {
  const unknown = dcs.find((dc) => dc !== undefined && !nodes.getDatacenters(cluster).includes(dc));
  if (unknown) throw createInternalError(`invalid ${propertyName}: no such datacenter ${unknown}`);
}

function checkRetentionLock({ fields, managerVersion }: CheckInput, locations: string[]): void {
  const mode = fields.getString('retention_lock_mode') ?? 'disabled';
  const isTimeBased = mode === 'unlocked' || mode === 'locked';
  if (!isTimeBased && fields.getBool('override_retention_lock'))
    throw createBadRequestError(`retention lock cannot be overridden in mode ${quote(mode)}`);
  if (mode === 'disabled') return;
  if (!isTimeBased && !(mode === 'event-based-hold' && managerVersion.isAtLeast('3.12'))) {
    throw createBadRequestError(`unknown retention lock mode: ${mode}`);
  }
  const provider = locations.map((location) => location.split(':').at(-2)).find((name) => name !== 'gcs');
  if (provider)
    throw createBadRequestError(
      `retention lock is not supported for ${provider} provider, it's supported only for gcs`,
    );
  if (isTimeBased && (!fields.getInt('retention_days') || fields.getInt('retention'))) {
    throw createBadRequestError('retention lock needs retention days and no retention count');
  }
}

function checkBackup(input: CheckInput): void {
  const { fields } = input;
  const locations = readLocations(input);
  const limits = ['rate_limit', 'snapshot_parallel', 'upload_parallel'].map(
    (key) => [key, readLimits(fields, key)] as const,
  );
  for (const key of ['purge_only', 'skip_schema', 'override_retention_lock', 'continue']) fields.getBool(key);
  // Any table list is sufficient to detect a malformed glob.
  filterTables(SYSTEM_TABLES, fields.getStrings('keyspace'));
  const [count = 0, days = 0, transfers = -1] = ['retention', 'retention_days', 'transfers'].map((key) =>
    fields.getInt(key),
  );
  checkConnectivity(input);
  const selectedDatacenters = selectDatacenters(input, fields.getStrings('dc'));
  if (locations.length === 0) throw createInternalError('missing location');
  if (count < 0) throw createInternalError('negative retention');
  if (days < 0) throw createInternalError('negative retention days');
  if (transfers !== -1 && transfers < 1) {
    const agent = 'set transfers to the value from scylla-manager-agent.yaml config';
    throw createInternalError(`transfers param has to be equal to -1 (${agent}) or greater than zero`);
  }
  const method = fields.getString('method');
  if (method !== '' || !input.managerVersion.isAtLeast('3.11')) checkMethod(method);
  checkRetentionLock(input, locations);
  const dcs = locations.map((location) => location.split(':').at(-3));
  checkKnownDatacenters(input, 'location', dcs);
  for (const [key, values] of limits) {
    checkKnownDatacenters(
      input,
      key.replace('_', '-'),
      values.map((limit) => limit.split(':').at(-2)),
    );
  }
  const uncovered = dcs.includes(undefined) ? undefined : selectedDatacenters.find((dc) => !dcs.includes(dc));
  if (uncovered) throw createInternalError(`invalid location: missing object for datacenter ${uncovered}`);
  checkBuckets(input, locations);
  const deniedNode = input.nodes
    .list(input.cluster)
    .find(({ dc, down, bucketError }) => bucketError && !down && selectedDatacenters.includes(dc));
  if (deniedNode)
    throw createBadRequestError(
      `location is not accessible: ${deniedNode.address}: ${deniedNode.bucketError}`,
    );
}

function checkRepair(input: CheckInput): void {
  const { fields, nodes, cluster } = input;
  withErrorPrefix(input.getParseErrorPrefix, () => {
    for (const key of ['keyspace', 'dc']) fields.getStrings(key);
    for (const key of ['fail_fast', 'ignore_down_hosts', 'allow_empty', 'continue']) fields.getBool(key);
    for (const key of ['host', 'incremental_mode', 'keyspace_replication']) fields.getString(key);
    fields.getFloat('intensity');
    fields.getInt('parallel');
    fields.getInt('small_table_threshold', 'int64');
  });
  const host = fields.getString('host');
  if (host && !isIP(host)) {
    throw createBadRequestError(
      `parse host IP address: ParseAddr(${quote(host)}): unexpected character (at ${quote(host)})`,
    );
  }
  const mode = fields.getString('incremental_mode') ?? '';
  const modes = ['', 'incremental', 'full', 'disabled'];
  if (!modes.includes(mode)) {
    throw createBadRequestError(
      `unknown --incremental-mode: ${quote(mode)}, known incremental modes: [${modes.join(' ')}]`,
    );
  }
  const replication = fields.getString('keyspace_replication') ?? 'all';
  if (!['all', 'vnodes', 'tablets'].includes(replication)) {
    throw createBadRequestError(`unknown --keyspace-replication: ${quote(replication)}`);
  }
  checkConnectivity(input);
  const selectedDatacenters = selectDatacenters(input, fields.getStrings('dc'));
  const down = nodes.list(cluster).find((node) => node.down && selectedDatacenters.includes(node.dc));
  if (down && !fields.getBool('ignore_down_hosts'))
    throw createInternalError(`${down.address}: node is down`);
  const keyspaces = fields.getStrings('keyspace') ?? [];
  if (
    keyspaces.length > 0 &&
    keyspaces.every((glob) => glob.startsWith('!')) &&
    !fields.getBool('allow_empty')
  ) {
    throw createInternalError('no replicas to repair');
  }
}

function checkValidation(input: CheckInput): void {
  const locations = readLocations(input);
  input.fields.getBool('delete_orphaned_files');
  input.fields.getInt('parallel');
  if (locations.length === 0) throw createInternalError('missing location');
  checkConnectivity(input);
  checkBuckets(input, locations);
}

function checkRestore(input: CheckInput): void {
  const { fields, buckets, nodes, cluster } = input;
  const locations = readLocations(input);
  readLimits(fields, 'rate_limit');
  const dcMapping = fields.getMap('dc_mapping') ?? {};
  for (const key of ['allow_compaction', 'unpin_agent_cpu', 'continue']) fields.getBool(key);
  const [keyspaces, method] = [fields.getStrings('keyspace'), fields.getString('method')];
  const [schema = false, tables = false] = [
    fields.getBool('restore_schema'),
    fields.getBool('restore_tables'),
  ];
  const tag = fields.getString('snapshot_tag') ?? '';
  if (locations.length === 0) throw createInternalError('missing location');
  if (Number.isNaN(parseTagTime(tag))) {
    throw createInternalError('not a Scylla Manager snapshot tag, expected format is sm_20060102150405UTC');
  }
  const minimums = { batch_size: input.managerVersion.isAtLeast('3.4') ? 0 : 1, parallel: 0, transfers: -1 };
  for (const [key, minimum] of Object.entries(minimums)) {
    if ((fields.getInt(key) ?? minimum) < minimum)
      throw createInternalError(`${key} param has to be at least ${minimum}`);
  }
  if (schema === tables)
    throw createInternalError(
      "choose EXACTLY ONE restore type ('--restore-schema' or '--restore-tables' flag)",
    );
  if (schema && keyspaces) {
    throw createInternalError(
      "restore schema always restores 'system_schema.*' tables only, no need to specify '--keyspace' flag",
    );
  }
  const methods = parseRestoreMethods(method, input.managerVersion);
  if (schema && methods.join() !== 'rclone')
    throw createInternalError("restore schema does not support '--method' flag");
  checkConnectivity(input);
  checkCqlSession(input, cluster);
  checkRestoreLocations(input, cluster, locations, dcMapping);
  if (tables) checkDcMappingTargets(input, cluster, dcMapping);
  if (method !== 'auto' && methods.includes('tablet')) checkTabletRestore(input, cluster, dcMapping);
  const unavailableAddresses = nodes.list(cluster).flatMap(({ down, address }) => (down ? [address] : []));
  if (unavailableAddresses.length > 0)
    throw createInternalError(
      `init target: verify all nodes availability: unavailable nodes: [${unavailableAddresses.join(' ')}]`,
    );
  checkBuckets(input, locations);
  if (!locations.some((location) => buckets.has(stripDatacenter(location), tag)))
    throw createInternalError(`no snapshot with tag ${tag}`);
}
