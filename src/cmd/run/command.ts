import type { Command, OptionGroup } from '../command.ts';
import { booleanType, createDurationType, createStringType, type Flags, type FlagValues } from '../flag.ts';
import {
  clientFlags,
  clientOptionGroups,
  listOutputFlags,
  parallelType,
  taskArgument,
  taskFlags,
} from '../options/client.ts';

const selectionFlags = {
  selector: {
    ...clientFlags.selector,
    help: "Run every enabled task whose labels match. A task also has its cluster's.",
  },
  'all-namespaces': { ...clientFlags['all-namespaces'], help: 'Run the tasks of every namespace.' },
  type: {
    type: createStringType('type'),
    help: 'With -l or -A, the type of task to run, such as repair. backup if unset.',
  },
  parallel: {
    type: parallelType,
    help: 'With -l or -A, how many clusters run at a time. Implies --wait, with which the default is 16.',
  },
} as const satisfies Flags;

export const runFlags = {
  wait: { type: booleanType, default: 'false', help: 'Follow the run, and exit 2 if it does not succeed.' },
  timeout: { type: createDurationType(0), help: 'Timeout of --wait. The run continues.' },
  yes: {
    type: booleanType,
    alias: 'y',
    default: 'false',
    help: 'Do not ask if the run purges a snapshot early.',
  },
  ...selectionFlags,
  ...taskFlags,
  ...listOutputFlags,
} as const satisfies Flags;

const { wait, timeout } = runFlags;
const interdependentFlags = { wait, timeout, ...selectionFlags };

export const selectsTasks = (flags: FlagValues<typeof selectionFlags>): boolean =>
  flags.selector !== undefined || flags['all-namespaces'];

const runOptionGroup: OptionGroup<typeof interdependentFlags> = {
  flags: interdependentFlags,
  validate: (flags) => [
    ...(flags.timeout !== undefined && !flags.wait && !flags.parallel ? ['--timeout needs --wait'] : []),
    ...(['type', 'parallel'] as const)
      .filter((name) => flags[name] !== undefined && !selectsTasks(flags))
      .map((name) => `--${name} needs --selector or --all-namespaces`),
  ],
};

export const runCommand: Command<typeof runFlags> = {
  name: 'run',
  summary: 'Run a task now, or those of many clusters',
  examples: [
    ['run -n db nightly --wait', 'Take a backup now, and wait for it'],
    ['run -n db prod/daily', "Start a ScyllaCluster's own backup"],
    ['run -A -l tier=gold --parallel 2', 'Back up several clusters, two at a time'],
  ],
  flags: runFlags,
  optionGroups: [...clientOptionGroups, runOptionGroup],
  positional: { ...taskArgument, optional: true },
  load: () => import('./run.ts'),
};
