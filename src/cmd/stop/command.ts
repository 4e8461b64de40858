import type { Command } from '../command.ts';
import { createDurationType, type Flags } from '../flag.ts';
import { clientOptionGroups, nameOutputFlags, taskArgument, taskFlags } from '../options/client.ts';

export const stopFlags = {
  timeout: {
    type: createDurationType(0),
    default: '10m',
    help: 'Timeout for the run to end. 0 disables it.',
  },
  ...taskFlags,
  ...nameOutputFlags,
} as const satisfies Flags;

export const stopCommand: Command<typeof stopFlags> = {
  name: 'stop',
  summary: "Stop a task's run, and wait for it to end",
  examples: [['stop -n db prod/weekly', 'Stop a repair. Its schedule stays']],
  flags: stopFlags,
  optionGroups: clientOptionGroups,
  positional: taskArgument,
  load: () => import('./run.ts'),
};
