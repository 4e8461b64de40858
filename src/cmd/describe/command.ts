import type { Command } from '../command.ts';
import { booleanType, createIntegerType, type Flags } from '../flag.ts';
import { clientOptionGroups, taskArgument, taskFlags } from '../options/client.ts';

export const describeFlags = {
  follow: {
    type: booleanType,
    default: 'false',
    help: 'Follow the run in progress, and exit 2 if it does not succeed.',
  },
  runs: { type: createIntegerType(1, 100), default: '5', help: 'How many recent runs to show.' },
  ...taskFlags,
} as const satisfies Flags;

export const describeCommand: Command<typeof describeFlags> = {
  name: 'describe',
  summary: 'Show a task, cluster, restore or drill in detail',
  examples: [
    ['describe -n db nightly', 'See why a ManagerTask failed'],
    ['describe -n db prod/weekly --follow', 'Watch a repair to its end'],
    ['describe db/prod', "See a cluster's settings, tasks, holds and recent runs"],
  ],
  flags: describeFlags,
  optionGroups: clientOptionGroups,
  positional: {
    ...taskArgument,
    name: 'NAME',
    help: 'a task, cluster, restore or drill, as status prints it.',
  },
  load: () => import('./run.ts'),
};
