import { parseTagTime } from '../../api/values.ts';
import { RESTORE_METHODS } from '../../tasktypes/restore.ts';
import { fail, ok } from '../../util/result.ts';
import type { Command, OptionGroup } from '../command.ts';
import {
  booleanType,
  createChoiceType,
  createCommaListType,
  createDurationType,
  type Flags,
  type FlagType,
  createStringType,
} from '../flag.ts';
import { clientOptionGroups, clusterFlags, nameOutputFlags } from '../options/client.ts';
import { dcMappingType, globListType, locationListType, timeType } from '../options/value-types.ts';

const snapshotTagType: FlagType<string> = {
  name: 'tag',
  parse: (value) =>
    parseTagTime(value) === undefined ? fail('must be a tag such as sm_20260305020000UTC') : ok(value),
};

const methodType = createCommaListType<string>('method', (items) =>
  RESTORE_METHODS.includes(items.join(','))
    ? ok(items.join(','))
    : fail('must be auto, or one or more of tablet, native and rclone, each once'),
);

const contentChoiceType = createChoiceType('Schema', 'Tables', 'SchemaAndTables');
/** Case-insensitive, so that `tables` is accepted. */
const contentType: typeof contentChoiceType = {
  ...contentChoiceType,
  parse: (value) =>
    contentChoiceType.parse(
      contentChoiceType.choices?.find((item) => item.toLowerCase() === value.toLowerCase()) ?? value,
    ),
};

/** Flags that `restoreOptionGroup` validates together. */
const interdependentRestoreFlags = {
  latest: { type: booleanType, default: 'false', help: 'Restore the newest complete snapshot.' },
  before: {
    type: timeType,
    help: 'Restore the newest begun by this time, such as "2026-03-05 14:00" (UTC) or "6h ago".',
  },
  snapshot: { type: snapshotTagType, help: 'Restore this snapshot.' },
  content: {
    type: contentType,
    help: 'Tables, which must exist, or SchemaAndTables into an empty cluster. Required.',
  },
  keyspace: { type: globListType, help: 'Only these keyspaces or keyspace.tables, as globs; "!" excludes.' },
  'dry-run': { type: booleanType, default: 'false', help: 'Only show the preview.' },
  yes: { type: booleanType, default: 'false', alias: 'y', help: 'Do not ask. Required without a terminal.' },
  wait: { type: booleanType, default: 'false', help: 'Follow the restore, and exit 2 if it fails.' },
  timeout: { type: createDurationType(0), help: 'Timeout of --wait. The restore continues.' },
} as const satisfies Flags;

export const restoreFlags = {
  ...interdependentRestoreFlags,
  from: {
    type: createStringType('cluster|id'),
    completes: 'clusters',
    help: "Whose snapshot, if not the cluster's own: a cluster's name, or a cluster ID.",
  },
  location: { type: locationListType, help: "Buckets to read, if not those of the source's backups." },
  method: {
    type: methodType,
    help: 'How tables are loaded: rclone, native, tablet, a list of them, or auto. tablet and lists need Manager 3.14.',
  },
  'dc-mapping': {
    type: dcMappingType,
    help: 'Load only these datacenters of the snapshot, each through one of the cluster.',
  },
  'not-after': {
    type: timeType,
    default: 'in 6h',
    help: 'If the restore has not begun by this time, it fails.',
  },
  'list-timeout': {
    type: createDurationType(1),
    default: '10m',
    help: 'Timeout of each read of a bucket.',
  },
  ...nameOutputFlags,
  ...clusterFlags,
} as const satisfies Flags;

const restoreOptionGroup: OptionGroup<typeof interdependentRestoreFlags> = {
  flags: interdependentRestoreFlags,
  validate: ({ latest, before, snapshot, content, keyspace, wait, timeout }) =>
    [
      [latest, before, snapshot].filter(Boolean).length !== 1 &&
        'give exactly one of --latest, --before and --snapshot',
      !content && 'give --content: Tables if they exist, SchemaAndTables for an empty cluster, or Schema',
      content === 'Schema' &&
        keyspace &&
        '--keyspace cannot go with --content Schema, since a schema is restored whole',
      timeout !== undefined && !wait && '--timeout needs --wait',
    ].filter((problem) => typeof problem === 'string'),
};

export const restoreCommand: Command<typeof restoreFlags> = {
  name: 'restore',
  summary: 'Preview the restore of a snapshot into a cluster, and start it',
  examples: [
    ['restore -n db prod --before "6h ago" --content Tables --keyspace app.orders', 'Restore one table'],
    ['restore -n db staging --from prod --latest --content SchemaAndTables --wait', 'Fill an empty cluster'],
  ],
  flags: restoreFlags,
  optionGroups: [...clientOptionGroups, restoreOptionGroup],
  positional: { name: 'CLUSTER', help: 'the name of the cluster to restore into.', completes: 'clusters' },
  load: () => import('./run.ts'),
};
