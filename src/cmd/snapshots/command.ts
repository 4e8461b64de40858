import type { Command } from '../command.ts';
import { booleanType, createDurationType, createStringType, type Flags } from '../flag.ts';
import { clientOptionGroups, clusterFlags, listOutputFlags } from '../options/client.ts';
import { dcMappingType, globListType, locationListType, timeType } from '../options/value-types.ts';

export const snapshotsFlags = {
  before: {
    type: timeType,
    help: 'Only snapshots begun by this time, such as "2026-03-05 14:00" (UTC) or "6h ago".',
  },
  after: { type: timeType, help: 'Only snapshots begun at this time or later.' },
  keyspace: { type: globListType, help: 'Only these keyspaces or keyspace.tables, as globs; "!" excludes.' },
  location: { type: locationListType, help: "Buckets to read, if not those of the cluster's backups." },
  'all-sources': { type: booleanType, default: 'false', help: 'Show every cluster ID in the buckets.' },
  from: {
    type: createStringType('cluster|id'),
    completes: 'clusters',
    help: "Look under this cluster's ID, or this ID, instead of the cluster's own.",
  },
  schema: {
    type: booleanType,
    default: 'false',
    help: "With TAG or --before, print the snapshot's schema as CQL.",
  },
  'dc-mapping': {
    type: dcMappingType,
    help: "With --schema, rename these datacenters in the keyspaces' replication.",
  },
  timeout: { type: createDurationType(1), default: '10m', help: 'Timeout of each read of a bucket.' },
  ...listOutputFlags,
  ...clusterFlags,
} as const satisfies Flags;

export const snapshotsCommand: Command<typeof snapshotsFlags> = {
  name: 'snapshots',
  summary: "List a cluster's snapshots, or show the contents of one",
  examples: [
    ['snapshots -n db prod --after "2d ago"', 'List the last two days'],
    ['snapshots -n db prod sm_20260305020000UTC --schema', 'Print the CQL of its tables'],
    ['snapshots -n db new --location s3:backups --all-sources', 'List the cluster IDs in a bucket'],
  ],
  flags: snapshotsFlags,
  optionGroups: clientOptionGroups,
  positional: {
    name: 'CLUSTER',
    usage: 'CLUSTER [TAG]',
    help: "the name of a cluster's object, and then optionally a snapshot's TAG.",
    many: true,
    completes: 'clusters',
    onlyFirstCompletes: true,
  },
  load: () => import('./run.ts'),
};
