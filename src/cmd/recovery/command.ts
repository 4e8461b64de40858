import type { Command, OptionGroup } from '../command.ts';
import { createChoiceType, createDurationType, createStringType, type Flags } from '../flag.ts';
import {
  clientFlags,
  clientOptionGroups,
  headerFlags,
  outputFlags,
  parallelType,
} from '../options/client.ts';
import { locationListType, timeType } from '../options/value-types.ts';
import { restoreFlags } from '../restore/command.ts';

const listTimeoutFlags = {
  'list-timeout': { type: createDurationType(1), default: '10m', help: 'Timeout of each bucket listing.' },
} as const satisfies Flags;

const manifestFlags = {
  manifests: {
    type: createStringType('dir'),
    help: "Read this local copy of the bucket's backup/meta, and connect to nothing.",
  },
  location: {
    type: locationListType,
    help: "With --manifests, the buckets that were copied. If unset, each target's own are read.",
  },
  namespace: { ...clientFlags.namespace, help: 'Export only this namespace.' },
  selector: { ...clientFlags.selector, help: 'Export only the clusters whose labels match.' },
} as const satisfies Flags;

export const exportFlags = {
  ...clientFlags,
  ...manifestFlags,
  'priorities-from': {
    type: createStringType('file'),
    help: 'An earlier recovery file, whose priorities are kept.',
  },
  ...listTimeoutFlags,
  output: { ...outputFlags.output, type: createChoiceType('yaml', 'json'), default: 'yaml' },
} as const satisfies Flags;

const manifestOptionGroup: OptionGroup<typeof manifestFlags> = {
  flags: manifestFlags,
  validate: ({ manifests, location, namespace, selector }) =>
    [
      location && !manifests && '--location needs --manifests',
      manifests &&
        (namespace ?? selector) &&
        '--manifests cannot go with --namespace or --selector; give them to "recovery run"',
    ].filter((problem) => typeof problem === 'string'),
};

export const recoveryExportCommand: Command<typeof exportFlags> = {
  name: 'recovery export',
  summary: 'Print the file from which the fleet can be recovered',
  examples: [
    ['recovery export > recovery.yaml', 'Write the file, to keep off site'],
    [
      'recovery export --manifests meta --location s3:backups',
      "Build it from a copy of a bucket's backup/meta",
    ],
  ],
  flags: exportFlags,
  optionGroups: [...clientOptionGroups, manifestOptionGroup],
  load: () => import('./export.ts'),
};

const fileFlags = {
  filename: {
    type: createStringType('file'),
    alias: 'f',
    help: 'The recovery file, or - for standard input. Required.',
  },
} as const satisfies Flags;

export const recoveryRunFlags = {
  ...fileFlags,
  parallel: { type: parallelType, default: '4', help: 'How many clusters to restore at a time.' },
  before: { type: timeType, help: restoreFlags.before.help },
  content: {
    type: createChoiceType('SchemaAndTables', 'Tables'),
    default: 'SchemaAndTables',
    help: 'Tables if the targets already have the schema.',
  },
  'dry-run': restoreFlags['dry-run'],
  yes: restoreFlags.yes,
  ...listTimeoutFlags,
  ...outputFlags,
  ...headerFlags,
  ...clientFlags,
  namespace: { ...clientFlags.namespace, help: 'Restore only this namespace.' },
  selector: { ...clientFlags.selector, help: 'Restore only the targets whose labels match.' },
} as const satisfies Flags;

const fileOptionGroup: OptionGroup<typeof fileFlags> = {
  flags: fileFlags,
  validate: ({ filename }) => (filename ? [] : ['give -f FILE, which "recovery export" prints']),
};

export const recoveryRunCommand: Command<typeof recoveryRunFlags> = {
  name: 'recovery run',
  summary: 'Restore every cluster of a recovery file',
  examples: [
    ['recovery run -f recovery.yaml --dry-run', 'Preview every cluster'],
    ['recovery run -f recovery.yaml -l tier=gold --parallel 8', 'Restore some, eight at a time'],
  ],
  flags: recoveryRunFlags,
  optionGroups: [...clientOptionGroups, fileOptionGroup],
  positional: {
    name: 'CLUSTER',
    help: 'a name in the file. All are restored by default.',
    many: true,
    optional: true,
    completes: 'clustersInView',
  },
  load: () => import('./run.ts'),
};
